"""Least squares in exact arithmetic: the oracle for hatfit's accuracy. It shares no code with it.

Every float is a fraction, so the normal equations can be formed with no rounding at all. Narrow
problems are then solved in rationals. For wide ones that would take hours, so their coefficients
are refined against the exact equations until the correction is below 1e-30 of each. Their standard
errors come from an exact change of basis to nearly orthonormal columns, good to about 15 digits.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from flint import arb, ctx, fmpq, fmpq_mat

BITS = 20
BASE = 2.0**BITS
ROWS = 4096  # so many products of two limbs sum to less than 2**53
MOST_RATIONAL_COLUMNS = 24


@dataclass(frozen=True)
class Solution:
    """The answer, rounded to float64. With a ridge, `se` and `residual_sd` are NaN."""

    coef: np.ndarray
    se: np.ndarray
    residual_sd: float
    rss: float
    r2: float


def score(value, truth):
    """Return NIST's log relative error, from 0 to 15: the digits of the least accurate entry."""
    value, truth = np.asarray(value, float), np.asarray(truth, float)
    assert value.shape == truth.shape
    error = np.max(np.abs(value - truth) / np.where(truth == 0, 1, np.abs(truth)))
    return float(-np.log10(max(error, 1e-15))) if error < 1 else 0.0


def scores(fit, truth):
    """Return the score of the coefficients, the standard errors and the residual sd."""
    names = ("coef", "se", "residual_sd")
    return {name: score(getattr(fit, name), getattr(truth, name)) for name in names}


def solve(X, y, *, intercept=True, weights=None, sigma=None, ridge=0.0, degree=None):
    """Solve a problem of full rank. With `degree`, the columns are the exact powers of a 1-D X."""
    equations = Equations(X, y, intercept, weights, sigma, ridge, degree)
    narrow = equations.columns <= MOST_RATIONAL_COLUMNS
    coef, variance, rss, total = (_in_rationals if narrow else _by_refinement)(equations)
    *x_units, y_unit = (fmpq(2) ** int(exponent) for exponent in equations.exponents)
    df = equations.rows - equations.columns
    with ctx.workprec(200):
        sd = arb(rss / df).sqrt() * y_unit if df and not ridge else arb("nan")
        noise = sd if sigma is None or ridge else arb(1)
        se = [noise * arb(v).sqrt() / unit for v, unit in zip(variance, x_units, strict=True)]
        coef = [arb(b * y_unit / unit) for b, unit in zip(coef, x_units, strict=True)]
        r2 = arb(1 - rss / total) if total else arb("nan")
        rss = arb(rss * y_unit**2)
        return Solution(
            np.array(coef, float), np.array(se, float), float(sd), float(rss), float(r2)
        )


@dataclass(frozen=True)
class Fixed:
    """An exact array, Σ limbs[k] · BASE**(low + k). The limbs are small, so BLAS is exact too."""

    limbs: np.ndarray
    low: int

    @classmethod
    def of(cls, values, exponents=0):
        """Hold floats or integers, divided by 2**exponents."""
        values = np.asarray(values)
        if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
            tail = values % 2**32
            return cls.of((values - tail).astype(float), exponents) + cls.of(
                tail.astype(float), exponents
            )
        values = np.ldexp(values.astype(float), -exponents)
        assert np.isfinite(values).all()
        top = -(-int(_exponents(values.ravel())) // BITS)
        rest, limbs = np.ldexp(values, -BITS * top), []
        while not limbs or rest.any():
            rest = rest * BASE
            limbs.append(np.rint(rest))
            rest -= limbs[-1]
        return cls(np.stack(limbs[::-1]), top - len(limbs))

    @classmethod
    def carried(cls, sums, low):
        """Turn int64 sums, with room left at the top, back into small limbs."""
        for k in range(len(sums) - 1):
            carry = (sums[k] + 2 ** (BITS - 1)) >> BITS
            sums[k] -= carry << BITS
            sums[k + 1] += carry
        used = [k for k, limb in enumerate(sums) if limb.any()] or [0]
        return cls(np.array(sums[used[0] : used[-1] + 1], float), low + used[0])

    @classmethod
    def side_by_side(cls, parts):
        limbs, low = _aligned(parts)
        return cls(np.concatenate(limbs, axis=-1), low)

    @property
    def T(self):
        return Fixed(self.limbs.swapaxes(1, 2), self.low)

    def __getitem__(self, index):
        return Fixed(self.limbs[:, *index], self.low)

    def __neg__(self):
        return Fixed(-self.limbs, self.low)

    def __add__(self, other):
        (a, b), low = _aligned([self, other], spare=1)
        return Fixed.carried((a + b).astype(np.int64), low)

    def __mul__(self, other):
        return self._convolve(other, np.multiply)

    def __matmul__(self, other):
        assert other.limbs.shape[1] <= ROWS
        return self._convolve(other, np.matmul)

    def _convolve(self, other, product):
        sums = [np.int64(0)] * (len(self.limbs) + len(other.limbs) + 2)
        for i, a in enumerate(self.limbs):
            for j, b in enumerate(other.limbs):
                sums[i + j] = sums[i + j] + product(a, b).astype(np.int64)
        return Fixed.carried(sums, self.low + other.low)

    def floats(self):
        return sum(limb * BASE ** (self.low + k) for k, limb in enumerate(self.limbs))

    def rationals(self):
        limbs = self.limbs.astype(np.int64).astype(object)
        whole = sum(limb << (BITS * k) for k, limb in enumerate(limbs))
        return whole * np.array(fmpq(2) ** (BITS * self.low), object)


def _aligned(parts, spare=0):
    low = min(part.low for part in parts)
    top = max(part.low + len(part.limbs) for part in parts) + spare
    padded = [np.zeros((top - low, *part.limbs.shape[1:])) for part in parts]
    for limbs, part in zip(padded, parts, strict=True):
        limbs[part.low - low :][: len(part.limbs)] = part.limbs
    return padded, low


def _exponents(values):
    return np.frexp(np.abs(values.astype(float)).max(axis=0))[1]


def _total(parts):
    parts = iter(parts)
    return sum(parts, next(parts))


def _inverse_square(sigma):
    """Return 1 / σ² to 200 bits: the one input that is not a binary fraction."""
    square, guess = Fixed.of(sigma) * Fixed.of(sigma), sigma**-2.0
    weights, one = Fixed.of(guess), Fixed.of(np.ones_like(guess))
    for _ in range(3):
        weights += Fixed.of(guess * (one + -(square * weights)).floats())
    return weights


class Equations:
    """The rows of Z = [Φ y] and their weights, with column j divided by 2**exponents[j]."""

    def __init__(self, X, y, intercept, weights, sigma, ridge, degree):
        used = slice(None) if weights is None else np.asarray(weights) > 0
        self.x, self.y = (np.reshape(a, (len(y), -1))[used] for a in (X, y))
        self.weights = None if weights is None else np.asarray(weights)[used, None]
        self.sigma = None if sigma is None else np.broadcast_to(sigma, len(y))[:, None] * 1.0
        self.intercept, self.degree = intercept, degree
        self.x_exponents, self.y_exponent = _exponents(self.x), _exponents(self.y)
        powers = 1 if degree is None else np.arange(1, degree + 1)
        self.exponents = np.r_[[0] * intercept, self.x_exponents * powers, self.y_exponent]
        self.exponents = self.exponents.astype(int)
        self.rows, self.columns = len(self.y), len(self.exponents) - 1
        penalty = np.ldexp(float(ridge), -2 * self.exponents[:-1])
        penalty[: int(intercept)] = 0
        self.penalty = Fixed.of(penalty[:, None])

    def blocks(self):
        """Yield a few thousand rows of Z at a time, with their weights or None."""
        for start in range(0, self.rows, ROWS):
            rows = slice(start, start + ROWS)
            x = Fixed.of(self.x[rows], self.x_exponents)
            parts = [] if self.degree == 0 else [x]
            while len(parts) < (self.degree or 0):
                parts.append(parts[-1] * x)
            ones = [Fixed.of(np.ones(self.y[rows].shape))] * self.intercept
            y = Fixed.of(self.y[rows], self.y_exponent)
            yield Fixed.side_by_side([*ones, *parts, y]), self._weights(rows)

    def _weights(self, rows):
        if self.sigma is not None:
            return _inverse_square(self.sigma[rows])
        return None if self.weights is None else Fixed.of(self.weights[rows])

    def total_squares(self, first, last):
        """Return the sum of squares that R² refers to, from two columns of ZᵀWZ."""
        return last[-1] - last[0] ** 2 / first[0] if self.intercept else last[-1]


def _weighted(weights, values):
    return values if weights is None else weights * values


def _in_rationals(equations):
    gram = _total(z.T @ _weighted(w, z) for z, w in equations.blocks()).rationals()
    penalty = np.diag(equations.penalty.rationals()[:, 0])
    inverse = np.array(fmpq_mat((gram[:-1, :-1] + penalty).tolist()).inv().tolist(), object)
    coef = inverse @ gram[:-1, -1]
    v = np.append(coef, -1)
    return coef, inverse.diagonal(), v @ gram @ v, equations.total_squares(gram[0], gram[-1])


def _orthonormal_basis(blocks, penalty):
    """Return T, and the Cholesky factor of Tᵀ(ΦᵀWΦ + Λ)T, which is well conditioned."""

    def stacked(transform):
        rows = [transform(z[:, :-1]) * (1 if w is None else w.floats() ** 0.5) for z, w in blocks]
        return np.vstack(rows)

    ridge_rows = np.diagflat(penalty**0.5)[penalty[:, 0] > 0]
    inverse = np.linalg.inv(np.linalg.qr(np.vstack([stacked(Fixed.floats), ridge_rows]), "r"))
    # Any T near the inverse will do, so it is cut to three limbs.
    t = Fixed.of(np.rint(np.ldexp(inverse, 3 * BITS - 1 - _exponents(inverse))))
    basis = np.vstack([stacked(lambda phi: (phi @ t).floats()), ridge_rows @ t.floats()])
    gram = basis.T @ basis
    norms = gram.diagonal() ** 0.5
    assert np.linalg.eigvalsh(gram / np.outer(norms, norms))[0] > 0.25, "too nearly singular"
    return t, np.linalg.cholesky(gram)


def _by_refinement(equations):
    blocks, penalty = list(equations.blocks()), equations.penalty

    def gram_times(v):
        return _total(z.T @ _weighted(w, z @ v) for z, w in blocks)

    t, factor = _orthonormal_basis(blocks, penalty.floats())
    coef = Fixed.of(np.zeros((equations.columns, 1)))
    for _ in range(8):
        v = Fixed.side_by_side([-coef.T, Fixed.of([[1.0]])]).T
        moments = gram_times(v)
        gradient = t.T @ (moments[:-1, :] + -(penalty * coef))
        step = t @ Fixed.of(scipy.linalg.cho_solve((factor, True), gradient.floats()))
        if (np.abs(step.floats()) <= 1e-30 * np.abs(coef.floats())).all():
            break
        coef += step
    else:
        raise AssertionError("the refinement did not converge; is a coefficient exactly zero?")
    root = scipy.linalg.solve_triangular(factor, t.floats().T, lower=True)
    variance = (root.astype(np.longdouble) ** 2).sum(axis=0).astype(float)
    ends = gram_times(Fixed.of(np.eye(equations.columns + 1)[:, [0, -1]])).rationals()
    rss = (v.T @ moments).rationals().item()
    return coef.rationals()[:, 0], variance, rss, equations.total_squares(*ends.T)
