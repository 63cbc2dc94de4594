"""The textbook formulas in exact fractions, and data that is large enough to span many blocks."""

import numpy as np
import polars as pl
from flint import fmpq, fmpq_mat

from tests import reference


def rational(matrix):
    rows = np.asarray(matrix, float).reshape(len(matrix), -1).tolist()
    return fmpq_mat([[fmpq(*value.as_integer_ratio()) for value in row] for row in rows])


def rounded(matrix):
    return np.array([[float(value) for value in row] for row in matrix.tolist()])


def filip():
    """Return x, y, the hat matrix, the map from y to the coefficients, and the residuals."""
    y, x = np.loadtxt(reference.folder("nist") / "Filip.csv", delimiter=",", skiprows=1).T
    design = fmpq_mat([[value**k for k in range(11)] for value in rational(x).entries()])
    solver = (design.transpose() * design).solve(design.transpose())
    hat = design * solver
    return x, y, rounded(hat), rounded(solver), rounded(rational(y) - hat * rational(y))[:, 0]


def table(rows, levels=4, seed=0):
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, rows))
    g = random.permutation(np.arange(rows) % levels)
    y = 1 + a - 2 * b + np.sin(g) + noise * np.exp(a / 3)
    columns = {"y": y, "a": a, "b": a + b, "w": random.uniform(0.2, 5, rows)}
    return pl.DataFrame({**columns, "g": [f"L{k:03}" for k in g]})


def pieces(fit, data, weights=None):
    """Return Φ, the map from y to the coefficients, and the residuals, in plain float64."""
    design = fit.design(data)
    design = design.toarray() if hasattr(design, "toarray") else np.asarray(design)
    weighted = design.T if weights is None else design.T * data[weights].to_numpy()
    solver, y = np.linalg.solve(weighted @ design, weighted), data["y"].to_numpy()
    return design, solver, y - design @ (solver @ y)


def close(ours, theirs, tolerance=1e-10):
    """Compare relative to the largest entry."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.nanmax(np.abs(theirs)))
