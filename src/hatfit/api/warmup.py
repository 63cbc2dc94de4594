"""Compiling every kernel in advance, by small fits that between them call each one.

Only a call shows the types that a kernel is compiled for. The fits run while a wheel is built,
so they import no more than `hatch_build.py` asks for.
"""

import io
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import hatfit as hf
from hatfit.inference.symmetric import quadratic_forms
from hatfit.machine import usable_cores
from hatfit.numerics import cache
from hatfit.numerics.batched import Grams
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix, Vector

_ROWS = 240


def compile_kernels() -> list[Path]:
    """Compile the kernels that are missing, on all cores. Return the folders that hold kernels."""
    if cache.writable_folder() is None:
        tried = " or ".join(map(str, cache.folders()))
        raise hf.HatfitError(
            f"compiled kernels cannot be written to {tried}.\n"
            "  Set NUMBA_CACHE_DIR to a folder that you can write to."
        )
    # Numba compiles one function at a time in each process.
    with ProcessPoolExecutor(min(usable_cores(), len(JOBS)), get_context("spawn")) as pool:
        list(pool.map(_quietly, JOBS))
    return [folder for folder in (cache.SHIPPED, *cache.folders()) if any(folder.glob("*.kernel"))]


def _quietly(job: Callable[[], object]) -> None:
    with redirect_stderr(io.StringIO()):
        job()


def _table() -> dict[str, Any]:
    x, z, noise = np.random.default_rng(0).normal(size=(3, _ROWS))
    t = np.arange(_ROWS)
    factors = {"a": t % 4, "b": t // 7 % 30, "c": t * t % 31}
    return {"x": x, "z": z, "y": x + z + noise, "w": 1.0 + t % 3, "t": t, **factors}


def _arrays(columns: int, rows: int = _ROWS) -> tuple[Matrix, Vector]:
    random = np.random.default_rng(0)
    return random.normal(size=(rows, columns)), random.normal(size=rows)


def _inference() -> object:
    data = _table()
    fit = hf.fit("y ~ poly(x, 2, raw = TRUE) + factor(a)", data, weights="w", cov="HC3")
    return (
        fit.interval(data),
        fit.means("a"),
        hf.fit("y ~ x + factor(b)", data, cov="HC3").se,
        hf.fit("y ~ 0 + x + z", data, cov=hf.Cluster("b")).se,
        hf.fit("y ~ x", data, cov=hf.NeweyWest(2)).se,
        quadratic_forms(Double(np.ones((1, 1))), Double(np.ones((1, 1, 1))), 0.0),
    )


def _iterative_solvers() -> None:
    from scipy.sparse import csr_array

    # SciPy's indices have 32 bits, and ours 64. With so many columns, a probe shares each pass.
    X, y = _arrays(1030, rows=3000)
    X[abs(X) < 2.5] = 0.0
    for inputs in (X, csr_array(X)):
        hf.fit(inputs, y, solver="cg")
        hf.fit(inputs, y, solver=hf.SGD(max_iter=1, tol=0))


def _groups() -> object:
    data = _table()
    Grams.zeros(1, 2).absorb(Grams.zeros(1, 2), np.zeros(1, np.int64))  # As between batches.
    return (
        hf.fit_groups("y ~ x", data, by="a", ridge=1.0).predict(data),
        hf.fit_groups("y ~ x", data, by="a", cov="HC1").se,
    )


def _absorbed_effects() -> object:
    data = _table()
    # A chain of levels needs the preconditioner. Its first row is a singleton.
    t = data["t"]
    chain = {**data, "b": t // 4, "c": np.where(t, (t + 2) // 4, -1)}
    return hf.fit("y ~ x | b + c", data, cov=hf.Cluster("b")).se, hf.fit("y ~ x | b + c", chain).se


def _windows() -> object:
    return hf.fit_rolling("y ~ x", _table(), window=20, time="t").coef


def _wide_fits() -> object:
    X, y = _arrays(210)
    sums = hf.Accumulator()
    for _ in range(2):
        sums.update(X[:, :2], y)
    return hf.fit(X, y), hf.fit(X[:, :20], y, ridge="auto").se, hf.fit(X[:, :20], X[:, 20:]).coef


def _bases() -> None:
    data = _table()
    hf.fit("y ~ ns(x, 3) + fourier(t, 1, 12) + s(z, k = 5)", data)
    hf.fit(data["x"], data["y"], basis=hf.Gaussian(6))


def _noise_models() -> object:
    data = _table()
    correlations = 0.9 ** abs(data["t"] - data["t"][:, None])
    models = hf.Variance("~ z"), hf.AR1("t"), hf.Covariance(correlations)
    return [hf.fit("y ~ x", data, noise=model).se for model in models]


# The longest come first, so that the cores finish together.
JOBS = (
    _inference,
    _iterative_solvers,
    _groups,
    _absorbed_effects,
    _windows,
    _wide_fits,
    _bases,
    _noise_models,
)
