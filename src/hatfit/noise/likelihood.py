"""The likelihood of Gaussian noise whose size and correlation have parameters, and its maximum.

With the coefficients and σ profiled out, −2 log L is ν log RSS + log |V|, and the restricted
likelihood adds log |ΦᵀV⁻¹Φ|. All three depend on the rows only through the Gram matrix T of the
whitened [Φ r]. So one pass that sums T with its derivatives gives a Newton step. The columns are
kept nearly orthonormal, so that float64 is enough.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import frexp, inf, ldexp, sqrt
from typing import NamedTuple

import numpy as np

from hatfit.errors import ConvergenceError
from hatfit.noise.model import Pilot
from hatfit.noise.products import lagged_products, weighted_products
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.types import Floats, Matrix, Vector
from hatfit.solvers.newton import Quadratic, minimise

# The most by which log σ may differ between rows: in a step that is tried, and in an answer.
_WIDEST_TRIAL, _WIDEST = 60.0, 25.0
_ASKEW = 0.03  # Columns that spoil the Hessian by more than this share are summed again.
_UNFINISHED = 1e-2  # The gain in −2 log L that a further step may still promise.


class Correlations(NamedTuple):
    """Each row's correlation a with the row before, √(1 − a²), and the derivatives of atanh a."""

    a: Vector
    s: Vector
    slope: Vector
    bend: Vector


class Lagged(NamedTuple):
    """The rows before some others. Each pair stands for `counts` pairs of the data."""

    columns: Matrix
    covariates: Matrix
    correlations: Correlations
    counts: Vector | float = 1.0


class Sums(NamedTuple):
    """What the likelihood needs of some rows.

    Attributes
    ----------
    products, slopes
        T, and its derivative by each parameter.
    log_determinant
        log |V|, and its first and second derivatives by the correlation's parameter.
    hessian
        The second derivatives of T's trace, over the columns that count.
    least, greatest
        The range of log σ.
    """

    products: Matrix
    slopes: Floats
    log_determinant: Vector
    hessian: Matrix
    least: float
    greatest: float

    def merged(self, other: "Sums") -> "Sums":
        """Return the sums over both sets of rows."""
        return Sums(
            self.products + other.products,
            self.slopes + other.slopes,
            self.log_determinant + other.log_determinant,
            self.hessian + other.hessian,
            min(self.least, other.least),
            max(self.greatest, other.greatest),
        )

    def times(self, factor: float) -> "Sums":
        """Return the sums over so many copies of the rows."""
        sums = self.products, self.slopes, self.log_determinant, self.hessian
        products, slopes, log_determinant, hessian = (factor * each for each in sums)
        return Sums(products, slopes, log_determinant, hessian, self.least, self.greatest)


def sums_of(
    columns: Matrix, g: Matrix, gamma: Vector, lagged: Lagged | None, restricted: bool
) -> Sums:
    """Sum over rows, which run along the last axis. log σ is ``gamma @ g``, and averages zero."""
    logs = (gamma[:, None] * g).sum(axis=0)
    extent = float(logs.min()), float(logs.max())
    if lagged is None:
        weights = np.exp(-2.0 * logs)
        every = weighted_products(columns, np.vstack([weights, -2.0 * weights * g]))
        counted = columns if restricted else columns[-1:]
        squares = np.einsum("ji,ji->i", counted, counted)
        hessian = weighted_products(g, 4.0 * (weights * squares)[None])[0]
        return Sums(every[0], every[1:], np.zeros(3), hessian, *extent)
    (a, s, slope, bend), h = lagged.correlations, lagged.covariates
    # Each derivative of a whitened row x is c x + e times the row before.
    c, e = np.vstack([-g, slope * a]), np.vstack([(h - g) * (a / s), -slope * s])
    scales = np.exp(-np.array([logs, (gamma[:, None] * h).sum(axis=0)]))
    every, (xx, xb, bb) = lagged_products(columns, lagged.columns, scales, a, s, c, e, restricted)
    own, mixed = xx + a / s * xb, (c * xb) @ e.T
    hessian = (c * xx) @ c.T + mixed + mixed.T + (e * bb) @ e.T
    hessian[:-1, :-1] += (g * own) @ g.T - (h * (a / s * xb)) @ h.T
    hessian[:-1, -1] += h @ (slope * xb / s) - g @ (slope * a * own)
    hessian[-1, :-1] = hessian[:-1, -1]
    hessian[-1, -1] += np.sum(slope**2 * xx + bend * (a * xx - s * xb))
    logs = np.array([np.log(s), -a * slope, -np.square(slope * s) - a * bend])
    log_determinant = 2.0 * (logs * lagged.counts).sum(axis=1)
    slopes = every[1:] + every[1:].transpose(0, 2, 1)
    return Sums(every[0], slopes, log_determinant, 2.0 * hessian, *extent)


class CollapseError(Exception):
    """The likelihood keeps rising as some σ falls, here at these parameters."""

    def __init__(self, parameters: Vector) -> None:
        self.parameters = parameters


class Maximum(NamedTuple):
    """The parameters of greatest likelihood. The covariance has a last row for log σ."""

    parameters: Vector
    covariance: Matrix


@dataclass(eq=False)
class Deviance:
    """−2 log L as a function of the parameters.

    Attributes
    ----------
    summed
        Gives the sums at some parameters, of these combinations of the rows of `basis`.
    known
        Whether σ is one, and so is not profiled out.
    penalised
        The rank of any penalty, whose rows are then among the sums.
    """

    pilot: Pilot
    summed: Callable[[Vector, Matrix], Sums]
    restricted: bool
    known: bool
    penalised: int = 0
    _combinations: Matrix = field(init=False)
    _best: tuple[Quadratic, Vector, Vector] | None = None

    def __post_init__(self) -> None:
        self._combinations = np.eye(self.pilot.factorization.rank + 1)
        length, exponent = frexp(self.pilot.solution.residual_norm)
        self._combinations[-1, -1] = ldexp(1.0, exponent) if self.known else self._root / length

    @staticmethod
    def basis(pilot: Pilot) -> Stack:
        """Return the combinations of [1 Φ y] that are orthonormal, the residual last."""
        factorization, design = pilot.factorization, pilot.problem.design
        residual = pilot.solution.residual_row(design.size, 0)
        basis = np.zeros((2, factorization.rank + 1, residual.shape[2]))
        basis[:, :-1, : design.predictors] = factorization.inverse[
            :, factorization.kept, : design.predictors
        ]
        # A power of two scales exactly, so that the response still cancels against its fit.
        basis[:, -1:] = np.ldexp(residual, -frexp(pilot.solution.residual_norm)[1])
        return basis

    @property
    def _df(self) -> int:
        return self.pilot.nobs - self.restricted * (self.pilot.factorization.rank - self.penalised)

    @property
    def _root(self) -> float:
        return sqrt(self._df)

    def __call__(self, parameters: Vector) -> Quadratic:
        """Return the value and its derivatives. It is infinite where it cannot be computed."""
        for _ in range(4):
            used = self._combinations
            with np.errstate(all="ignore"):
                sums = self.summed(parameters, used)
            if (factor := _cholesky(sums)) is None:
                return Quadratic(inf, 0 * parameters, np.eye(len(parameters)))
            turn = np.tril(np.linalg.inv(factor))
            turn[-1] *= factor[-1, -1] if self.known else self._root
            self._combinations = turn @ used
            if self._askew(turn) < _ASKEW:
                break
        assert factor is not None
        lengths = 2.0 * np.log(factor.diagonal() / used.diagonal())
        misfit = factor[-1, -1] ** 2 if self.known else self._df * lengths[-1]
        value = float(misfit + sums.log_determinant[0] + self.restricted * lengths[:-1].sum())
        slopes = turn @ sums.slopes @ turn.T
        here = Quadratic(value, *self._derivatives(sums, slopes, turn[-1, -1]))
        if self._best is None or value < self._best[0].value:
            self._best = here, parameters, slopes[:, -1, -1] / (2 * self._df)
            if sums.greatest - sums.least > _WIDEST:
                raise CollapseError(parameters)
        return here

    def _askew(self, turn: Matrix) -> float:
        """Return about the relative error in a Hessian whose columns needed this correction."""
        change = np.abs(turn / turn[-1, -1] - np.eye(len(turn)))
        share = max(len(turn) / self._df, 1e-4)  # That of the determinant in the Hessian.
        return float(share * change[:-1].max(initial=0.0) + change[-1].max() / self._root)

    def _derivatives(self, sums: Sums, slopes: Floats, unit: float) -> tuple[Vector, Matrix]:
        """Differentiate where the columns of Φ are orthonormal, and σ is one."""
        own, crossed, columns = slopes[:, -1, -1], slopes[:, -1, :-1], slopes[:, :-1, :-1]
        gradient, hessian = own.copy(), unit * unit * sums.hessian - 2.0 * crossed @ crossed.T
        gradient[-1:] += sums.log_determinant[1]
        hessian[-1:, -1:] += sums.log_determinant[2]
        if not self.known:
            hessian -= np.outer(own, own) / self._df
        if self.restricted:
            gradient += np.einsum("kii->k", columns)
            hessian -= np.einsum("kij,lij->kl", columns, columns)
        return gradient, hessian

    def maximum(self, starts: list[Vector], lower: Vector, upper: Vector) -> Maximum:
        """Climb from each of a row of starts that is likelier than its neighbours."""
        values = [inf, *(self(at).value if len(starts) > 1 else 0.0 for at in starts), inf]
        # The last step is Newton's, which squares the error. Rounding grows with the rows.
        tolerance = min(1e-9 * self.pilot.nobs, _UNFINISHED / 10) + 1e-13 * self.pilot.nobs
        found, best = starts[0], None
        for k, start in enumerate(starts):
            if values[k] > values[k + 1] <= values[k + 2]:
                self._best = None
                end = minimise(self, start, lower, upper, longest=1.0, tolerance=tolerance)
                if self._best and (best is None or self._best[0].value < best[0].value):
                    found, best = end, self._best
        if best is None:
            raise CollapseError(found)
        (_, gradient, hessian), last, scale_slopes = best
        free = np.flatnonzero((lower < last) & (last < upper))
        curvatures, directions = np.linalg.eigh(hessian[np.ix_(free, free)])
        inverse = np.zeros_like(hessian)
        inverse[np.ix_(free, free)] = directions / np.maximum(curvatures, 1e-12) @ directions.T
        if (curvatures > _UNFINISHED).all() and gradient @ inverse @ gradient > _UNFINISHED:
            raise ConvergenceError(
                "the parameters of the noise did not converge.\n  Simplify the noise model, or "
                "look for outliers and missing terms with an ordinary fit's check()."
            )
        with_scale = np.vstack([np.eye(len(found)), scale_slopes])
        covariance = 2.0 * with_scale @ inverse @ with_scale.T
        covariance[-1, -1] += 0.5 / self._df
        return Maximum(found, covariance)


def _cholesky(sums: Sums) -> Matrix | None:
    if not (sums.greatest - sums.least < _WIDEST_TRIAL and np.isfinite(sums.products).all()):
        return None
    # The least of ridges lets a wild step be factored, and its columns be put right.
    ridge = 1e-15 * np.diag(sums.products.diagonal())
    try:
        return np.asarray(np.linalg.cholesky(sums.products + ridge), np.float64)
    except np.linalg.LinAlgError:
        return None
