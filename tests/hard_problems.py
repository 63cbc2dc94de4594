"""Seeded problems on which float64 least squares loses digits. Each has full rank.

`make(family, rows, columns, seed)` builds one. A family needs at least three columns; those that
do not carry its fault are ordinary noise.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.optimize import brentq

import hatfit as hf
from tests import exact


@dataclass(frozen=True)
class Problem:
    X: np.ndarray
    y: np.ndarray
    intercept: bool = True
    weights: np.ndarray | None = None
    sigma: np.ndarray | None = None
    degree: int | None = None

    @property
    def _options(self):
        return {"intercept": self.intercept, "weights": self.weights, "sigma": self.sigma}

    @cached_property
    def truth(self):
        return exact.solve(self.X, self.y, degree=self.degree, **self._options)

    def fit(self, **options):
        basis = None if self.degree is None else hf.Polynomial(self.degree)
        return hf.fit(self.X, self.y, basis=basis, **self._options, **options)


def make(family, rows, columns, seed=0):
    return FAMILIES[family](np.random.default_rng([seed, *family.encode()]), rows, columns)


def _response(rng, X, noise=1.0, units=1.0):
    coef = rng.choice([-1, 1], X.shape[1]) * rng.uniform(0.5, 2, X.shape[1])
    return 3 + X @ (coef / units) + noise * rng.normal(size=len(X))


def ordinary(rng, rows, columns, noise=1.0):
    X = rng.normal(size=(rows, columns))
    return Problem(X, _response(rng, X, noise))


def correlated(rng, rows, columns, correlation):
    shared, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, columns))
    X = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own
    return Problem(X, _response(rng, X))


def unrelated_response(rng, rows, columns):
    """Some coefficients are tiny by chance, and need more digits than the rest."""
    return Problem(rng.normal(size=(rows, columns)), rng.normal(size=rows))


def unix_seconds(rng, rows, columns):
    problem = ordinary(rng, rows, columns)
    seconds = np.sort(rng.uniform(0, 3600, rows))
    problem.X[:, 0] = 1.7e9 + seconds
    return replace(problem, y=problem.y + seconds / 1000)


def unix_nanoseconds(rng, rows, columns, dtype):
    X = rng.integers(-1000, 1000, (rows, columns))
    y = _response(rng, X, units=500)
    elapsed = np.sort(rng.integers(0, 60 * 10**9, rows))
    X[:, 0] = 17 * 10**17 + elapsed
    return Problem(X.astype(dtype), y + elapsed / 1e10)


def calendar_powers(rng, rows, columns):
    problem = ordinary(rng, rows, columns)
    year = rng.integers(1950, 2026, rows)
    problem.X[:, :3] = year[:, None] ** np.arange(1, 4)
    return replace(problem, y=problem.y + ((year - 1980) / 20) ** 3)


def calendar_polynomial(rng, rows, columns):
    year = rng.uniform(1950, 2026, rows)
    y = np.exp((year - 1950) / 30) + 0.1 * rng.normal(size=rows)
    return Problem(year, y, degree=min(columns, 5))


def uneven_units(rng, rows, columns):
    problem = ordinary(rng, rows, columns)
    return replace(problem, X=problem.X * rng.permutation(np.logspace(-9, 12, columns)))


def _orthonormal(rng, rows, columns):
    return np.linalg.qr(rng.normal(size=(rows, columns)))[0]


def _spread_spectrum(rng, columns, condition):
    return np.geomspace(1, 1 / condition, columns)[:, None] * _orthonormal(rng, columns, columns)


def _healthy_pivots(rng, columns, condition):
    """Return a triangle with a unit diagonal, whose inverse grows like (1 + c)**columns."""

    def excess(c):
        return np.log((1 + c * columns / 2) / condition) + (columns - 1) * np.log1p(c)

    return np.eye(columns) - brentq(excess, 0, condition) * np.triu(np.ones((columns, columns)), 1)


def conditioned(rng, rows, columns, condition, mixing=_spread_spectrum, residual=1e-6):
    """The residual is orthogonal to the columns, so that its size costs κ² in a QR solver."""
    q = _orthonormal(rng, rows, columns + 1) * rows**0.5
    X = q[:, :-1] @ mixing(rng, columns, condition)
    return Problem(X, _response(rng, X, noise=0) + residual * q[:, -1])


def nearly_exact(rng, rows, columns):
    return ordinary(rng, rows, columns, noise=1e-10 * columns**0.5)


def offset_response(rng, rows, columns):
    problem = ordinary(rng, rows, columns)
    return replace(problem, y=problem.y + 1e13)


def offsets_without_intercept(rng, rows, columns):
    X = rng.normal(size=(rows, columns)) + 1e8 * rng.uniform(1, 2, columns)
    return Problem(X, _response(rng, X), intercept=False)


def spread_weights(rng, rows, columns):
    weights = rng.permutation(np.logspace(-12, 12, rows))
    return replace(ordinary(rng, rows, columns, noise=weights**-0.5), weights=weights)


def two_heavy_rows(rng, rows, columns):
    weights = 1e-12 * rng.uniform(1, 2, rows)
    weights[rng.choice(rows, 2, replace=False)] = 1e12
    return replace(ordinary(rng, rows, columns), weights=weights)


def spread_sigma(rng, rows, columns):
    sigma = rng.permutation(np.logspace(-6, 6, rows))
    return replace(ordinary(rng, rows, columns, noise=sigma), sigma=sigma)


def zero_weights_over_garbage(rng, rows, columns):
    problem, weights = ordinary(rng, rows, columns), rng.uniform(0.5, 2, rows)
    garbage = np.r_[: rows // 10, rows // 10 + 1 : rows : 11, rows - 1]
    weights[garbage] = 0
    problem.X[garbage] = rng.choice([-1e300, -9999, 1e30, 1e300], (len(garbage), columns))
    problem.y[garbage] = 1e300
    return replace(problem, weights=weights)


def extreme_values(rng, rows, columns, x_units, y_unit):
    problem = ordinary(rng, rows, columns)
    return Problem(problem.X * np.resize(x_units, columns), problem.y * y_unit)


def single_precision(rng, rows, columns):
    X = rng.normal(size=(rows, columns)) + 30
    return Problem(X.astype(np.float32), _response(rng, X).astype(np.float32))


def constant_at_first(rng, rows, columns):
    X = rng.normal(size=(rows, columns))
    X[: rows * 9 // 10, :3] = [0, 0.1, 1e6]
    X[rows * 9 // 10 :, 2] += 1e6
    return Problem(X, _response(rng, X))


def huge_row(rng, rows, columns, position):
    X = rng.normal(size=(rows, columns))
    X[position] *= 1e10
    return Problem(X, _response(rng, X))


def rare_dummies(rng, rows, columns):
    X = rng.normal(size=(rows, columns))
    count = columns // 2
    X[:, -count:] = 0
    X[rng.choice(rows, 2 * count, replace=False), -1 - np.arange(2 * count) % count] = 1
    X[:, -1] = 1 - X[:, -1]
    return Problem(X, _response(rng, X))


def one_spare_row(rng, rows, columns):
    return ordinary(rng, columns + 2, columns)


CONDITIONS = {f"1e{power}": 10.0**power for power in (4, 7, 10, 13)}
CONDITIONED = {
    "condition": conditioned,
    "hidden_condition": partial(conditioned, mixing=_healthy_pivots),
    "large_residual_condition": partial(conditioned, residual=1e3),
}
FAMILIES = {
    "ordinary": ordinary,
    "unrelated_response": unrelated_response,
    "correlation_0.9": partial(correlated, correlation=0.9),
    "correlation_0.9999": partial(correlated, correlation=0.9999),
    "unix_seconds": unix_seconds,
    "unix_nanoseconds": partial(unix_nanoseconds, dtype=np.float64),
    "unix_nanoseconds_int64": partial(unix_nanoseconds, dtype=np.int64),
    "calendar_powers": calendar_powers,
    "calendar_polynomial": calendar_polynomial,
    "uneven_units": uneven_units,
    **{
        f"{kind}_{label}": partial(family, condition=condition)
        for kind, family in CONDITIONED.items()
        for label, condition in CONDITIONS.items()
    },
    "nearly_exact": nearly_exact,
    "offset_response": offset_response,
    "offsets_without_intercept": offsets_without_intercept,
    "spread_weights": spread_weights,
    "two_heavy_rows": two_heavy_rows,
    "spread_sigma": spread_sigma,
    "zero_weights_over_garbage": zero_weights_over_garbage,
    "huge_values": partial(extreme_values, x_units=1e160, y_unit=1e160),
    "tiny_values": partial(extreme_values, x_units=1e-160, y_unit=1e-160),
    "huge_and_tiny_columns": partial(extreme_values, x_units=[1e160, 1e-160], y_unit=1.0),
    "single_precision": single_precision,
    "constant_at_first": constant_at_first,
    "huge_first_row": partial(huge_row, position=0),
    "huge_last_row": partial(huge_row, position=-1),
    "rare_dummies": rare_dummies,
    "one_spare_row": one_spare_row,
}
