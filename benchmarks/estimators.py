"""The speed of `hatfit.sklearn`: beside `hf.fit` on large data, and scikit-learn on the rest."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import linear_model

import hatfit as hf
from benchmarks import timing
from benchmarks.iterative import scattered
from hatfit import sklearn as estimators

FORMS = {
    "NumPy": np.asarray,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": pl.DataFrame,
}
LARGE = [(5_000_000, 5), (2_000_000, 20), (500_000, 100)]
SMALL = [(100, 5), (1_000, 20)]
SPARSE_COLUMNS = [300, 1_000, 2_000, 5_000]
TEN_PERCENT_OVER = round(1 / 1.1, 3)
# What each estimator asks of the core by default, given the number of rows.
OPTIONS = {
    "LinearRegression": lambda rows: {},
    "Ridge": lambda rows: {"ridge": 1.0},
    "GDRegressor": lambda rows: {"solver": hf.GD(tol=1e-9)},
    "SGDRegressor": lambda rows: {"solver": hf.SGD(tol=1e-9), "ridge": 1e-4 * rows},
}


def data(rows, columns, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return FORMS[form](X), 1 + X @ rng.normal(size=columns) + rng.normal(size=rows)


def fitting(library, name, X, y):
    return lambda: getattr(library, name)().fit(X, y)


def predicting(library, name, X, y):
    return partial(fitting(library, name, X, y)().predict, X)


def core(name, X, y):
    return partial(hf.fit, X, y, **OPTIONS[name](len(y)))


def large_races(words):
    cases = [(name, shape, "NumPy") for name in ["LinearRegression", "Ridge"] for shape in LARGE]
    cases += [("LinearRegression", LARGE[1], form) for form in ["pandas", "Polars"]]
    cases += [(name, (500_000, 20), "NumPy") for name in ["GDRegressor", "SGDRegressor"]]
    for name, (rows, columns), form in cases:
        if timing.chosen(work := f"large, {name}, {rows // 1000}k x {columns}, {form}", words):
            X, y = data(rows, columns, form)
            ours, peers = partial(fitting, estimators, name, X, y), partial(core, name, X, y)
            yield work, timing.Race(ours, {"hf.fit": peers}, TEN_PERCENT_OVER)


def small_races(words):
    cases = [
        (name, "fit", "NumPy") for name in ["LinearRegression", "Ridge", "RidgeCV", "SGDRegressor"]
    ]
    cases += [("LinearRegression", "fit", "pandas")]
    cases += [("LinearRegression", "predict", form) for form in ["NumPy", "pandas"]]
    for name, method, form in cases:
        for rows, columns in SMALL:
            if timing.chosen(work := f"small, {name} {method}, {rows} x {columns}, {form}", words):
                setup, given = fitting if method == "fit" else predicting, data(rows, columns, form)
                ours, theirs = (
                    partial(setup, each, name, *given) for each in (estimators, linear_model)
                )
                yield work, timing.Race(ours, {"scikit-learn": theirs}, 1, loops=10)


def one_hot(shape, factors=4):
    rng, (rows, columns) = np.random.default_rng(0), shape
    levels = sparse.eye_array(columns // factors, format="csr")
    parts = [levels[rng.integers(levels.shape[0], size=rows)] for _ in range(factors)]
    X = sparse.hstack(parts, format="csr")
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows)


def peer_races(words):
    """Up to 2,048 sparse columns hatfit finds every digit, and the peer stops at four to six."""
    kinds = {"random": scattered, "skewed": partial(scattered, skewed=True), "one-hot": one_hot}
    cases = [
        (f"sparse, {name}, 20k x {columns}, {kind}", name, partial(make, (20_000, columns)))
        for name in ["Ridge", "LinearRegression"]
        for kind, make in kinds.items()
        for columns in SPARSE_COLUMNS
    ]
    cases += [
        (f"wide, Ridge, {rows // 1000}k x 130", "Ridge", partial(data, rows, 130, "NumPy"))
        for rows in (100_000, 750_000)
    ]
    for work, name, make in cases:
        if timing.chosen(work, words):
            given = make()
            ours, theirs = (
                partial(fitting, each, name, *given) for each in (estimators, linear_model)
            )
            yield work, timing.Race(ours, {"scikit-learn": theirs}, 1)


def races(words):
    yield from large_races(words)
    yield from small_races(words)
    yield from peer_races(words)


if __name__ == "__main__":
    timing.compare(races(timing.parser(__doc__).parse_args().words), repeats=3)
