"""R's `lm`, in one process that answers every request."""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.real_data.cases import is_text


@dataclass(frozen=True)
class Answer:
    """R's fit. `predicted` is for the first few `rows`, which are those that it used."""

    names: list[str]
    coef: np.ndarray
    se: np.ndarray
    r2: float
    predicted: np.ndarray
    rows: np.ndarray
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray


@contextmanager
def session(folder):
    """Yield a function from a case to R's `Answer`, or to its error message."""
    command = ["Rscript", "--vanilla", Path(__file__).with_suffix(".R")]
    env = os.environ | {"LC_ALL": "C.UTF-8", "OPENBLAS_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as process:
        yield partial(_ask, process, folder)


def _ask(process, folder, case, untie=False):
    kinds, columns = zip(*(_column(column) for _, column in case.data.items()), strict=True)
    model = case.formula, case.weights or "", "untie" * untie
    heading = _texts(model), _texts(case.data.columns), _texts(kinds)
    (folder / "request").write_bytes(b"".join([*heading, *columns]))
    print(folder, file=process.stdin, flush=True)
    if (reply := process.stdout.readline().strip()) != "done":
        return reply
    names = (folder / "names").read_bytes().decode().split("\0")[:-1]
    coef, se, r2, predicted, rows, X, y, weights = _vectors(np.fromfile(folder / "numbers"))
    X = X.reshape(len(names), len(rows)).T
    return Answer(names, coef, se, r2.item(), predicted, rows.astype(int), X, y, weights)


def _vectors(numbers):
    numbers = np.where(np.isnan(numbers), np.nan, numbers)  # R's NA can be a signalling NaN.
    while len(numbers):
        vector, numbers = np.split(numbers[1:], [int(numbers[0])])
        yield vector


def _numbers(values):
    return np.r_[float(len(values)), values].tobytes()


def _texts(values):
    return np.float64(len(values)).tobytes() + "".join(f"{v}\0" for v in values).encode()


def _column(column):
    if is_text(column):
        codes, levels = pd.factorize(column)
        return "text", _numbers(np.where(codes < 0, np.nan, codes + 1)) + _texts(levels)
    kind = {"b": "boolean", "M": "time", "O": "date"}.get(column.dtype.kind, "number")
    if kind in ("time", "date"):
        unit = pd.Timedelta(1, "s" if kind == "time" else "D")
        column = (pd.to_datetime(column) - pd.Timestamp("1970-01-01")) / unit
    return kind, _numbers(column.to_numpy(float, na_value=np.nan))
