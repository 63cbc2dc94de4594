"""Correct digits on NIST's linear least-squares sets, for hatfit and the peers.

The .dat files are at https://www.itl.nist.gov/div898/strd/, under linear regression.
"""

import argparse
import re
import warnings
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

import hatfit as hf
from benchmarks import peers, timing

MOST_DIGITS = 15  # as many as NIST certifies
QUANTITIES = ["Coefficients", "Standard errors", "Residual sd"]


@dataclass(frozen=True)
class Dataset:
    X: np.ndarray
    y: np.ndarray
    intercept: bool
    degree: int | None
    certified: list[list[str]]  # for each of the quantities

    @property
    def columns(self):
        return self.X if self.degree is None else self.X ** np.arange(1, self.degree + 1)


def read(path):
    text = path.read_text()
    first, last = map(int, re.search(r"Data\s+\(lines (\d+) to (\d+)\)", text).groups())
    table = np.loadtxt(text.splitlines()[first - 1 : last])
    index, coef, se = zip(*re.findall(r"^ *B(\d+) +(\S+) +(\S+) *$", text, re.M), strict=True)
    sd = re.search(r"Residual\s+Standard Deviation +(\S+)", text)[1]
    degree = int(index[-1]) if table.shape[1] == 2 else None
    return Dataset(table[:, 1:], table[:, 0], index[0] == "0", degree, [coef, se, [sd]])


def digits(values, certified):
    """Return the log relative error of the worst value."""
    if not np.isfinite(values).all():
        return 0.0
    pairs = zip(map(Decimal, values), map(Decimal, certified), strict=True)
    error = max(abs(value - truth) / (abs(truth) or 1) for value, truth in pairs)
    return min(max(0.0, -float(error.log10())), MOST_DIGITS)


def estimates(name, data):
    """Return as many of the quantities as a contender gives."""
    if name == timing.OURS:
        basis = None if data.degree is None else hf.Polynomial(data.degree)
        fit = hf.fit(data.X, data.y, basis=basis, intercept=data.intercept)
        return [fit.coef, fit.se, [fit.residual_sd]]
    with warnings.catch_warnings(record=True):  # the score tells of the peers' trouble
        if name == "statsmodels":
            fit = peers.statsmodels_fit(data.columns, data.y, intercept=data.intercept)()
            return [fit.params, fit.bse, [fit.scale**0.5]]
        return [peers.PEERS[name](data.columns, data.y, intercept=data.intercept)()]


def cell(name, data):
    try:
        pairs = zip(estimates(name, data), data.certified, strict=False)
    except ModuleNotFoundError:
        return timing.NOT_INSTALLED
    return " / ".join(f"{digits(values, certified):.1f}" for values, certified in pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of NIST's .dat files")
    folder = parser.parse_args().folder
    paths = sorted(folder.glob("*.dat"))
    if not paths:
        parser.error(f"there is no .dat file in {folder}")
    names = [timing.OURS, *peers.PEERS]
    timing.header("Set", *names)
    for path in paths:
        data = read(path)
        timing.row(path.stem, *(cell(name, data) for name in names))
    print(f"\nDigits of the worst entry, out of {MOST_DIGITS}: {' / '.join(QUANTITIES).lower()}.")
    print(timing.machine())


if __name__ == "__main__":
    main()
