"""The strengths of greatest restricted likelihood (REML), which is also called the evidence.

With D = RSS + βᵀSβ at its least, and n the rows less the unpenalised directions, minus twice its
logarithm is n log σ² + D / σ² + log|G + S| − log|S|₊. It is minimised over ρ = log λ by Newton's
method. It can have several minima, so each ρ is also scanned over its whole range, and the search
starts again wherever that finds a lower value.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from math import log
from typing import NamedTuple, TypeAlias

import numpy as np

from hatfit.numerics.types import Floats, Matrix, Vector
from hatfit.solvers.newton import Quadratic, minimise
from hatfit.solvers.penalized.spectrum import decomposed
from hatfit.solvers.penalized.whitening import StandardForm, triangle

_ROUNDING = 1e-10  # Residuals count as at least this part of the response, so that D is not zero.
_SATURATION = 1e6  # A strength so far beyond what the data tells leaves no degrees of freedom.
_SCAN_STEP, _MOST_SCAN_POINTS, _MOST_RESTARTS = 0.5, 400, 8
_LOG_RANGE = 690.0  # Of float64.


class Sigma(Enum):
    """What σ² is."""

    KNOWN = auto()  # One, as the rows have been divided by their sigma.
    PROFILED = auto()  # D / n, where the evidence is greatest. The prior scales with it.
    STRENGTH = auto()  # λ itself: the prior is in the coefficients' own units.


def best_strengths(problem: StandardForm, noise: Sigma) -> Matrix:
    """Return λ, with a row for each response and a column for each block."""
    responses, count = problem.effects.shape[1], problem.loads.shape[1]
    rotation = None
    if count == 1:
        left, values, *_ = decomposed(problem.columns, jacobi_below=1e-8)
        rotation = left, values
    found = [_search(problem, noise, k, rotation) for k in range(responses)]
    return np.exp(np.clip(found, -_LOG_RANGE, _LOG_RANGE))


def _search(
    problem: StandardForm, noise: Sigma, response: int, rotation: tuple[Matrix, Vector] | None
) -> Vector:
    effects, residual = problem.effects[:, response], float(problem.residual_norms[response])
    unit = max(float(np.hypot.reduce(effects, initial=residual)), problem.total_norms[response])
    unit = unit or 1.0
    # The effects are measured from a prior's mean, which may be far larger than the response.
    least = max(_ROUNDING * problem.total_norms[response] / unit, 2.0**-52)
    rss, effects = max(residual / unit, least) ** 2, effects / unit
    spare = problem.df - len(effects)
    noise_level = rss / spare if spare > 0 else 1e-4
    if noise is Sigma.KNOWN:
        noise_level = float(np.exp(min(0.0, -2 * log(unit))))
    margin = log(np.clip(1e-4 * noise_level, 1e-20, 1e-6))  # Precise data wants a very small λ.
    terms: _Terms
    if rotation is None:
        terms = _SeveralStrengths(problem.columns, effects, np.log(problem.loads + 1e-300))
        lower, upper = _range(problem)
    else:
        terms = OneStrength(2 * np.log(rotation[1]), np.square(rotation[0].T @ effects))
        ends = terms.log_squares if len(effects) else _range(problem)[1]
        lower, upper = ends.min(keepdims=True), ends.max(keepdims=True)
    lower, upper = lower + margin, upper + log(_SATURATION)
    if noise is Sigma.STRENGTH:  # σ² = RSS / (N − edf) is no more than the whole sum of squares.
        upper = np.array([2 * log(unit) + 1.0])
        floor = upper + log(rss / problem.df) - 2.0 if spare > 0 else lower
        lower = np.minimum(floor, upper - 20.0)
    if problem.df <= 0 or not (len(effects) or noise is Sigma.STRENGTH):
        return upper  # The data say nothing about the penalised directions.
    return _Criterion(terms, rss, problem.df, 2 * log(unit), noise).least(lower, upper)


def _range(problem: StandardForm) -> tuple[Vector, Vector]:
    """Return the least and the greatest ρ at which each block weighs as much as the data."""
    lower, upper = [], []
    for loads in problem.loads.T:
        used = (loads > 1e-20 * loads.max()) & (problem.lengths > 0)
        ratios = 2 * np.log(problem.lengths[used]) - np.log(loads[used]) if used.any() else [0.0]
        lower.append(np.min(ratios) - log(len(loads)))
        upper.append(np.logaddexp.reduce(ratios))
    return np.array(lower), np.array(upper)


class OneStrength(NamedTuple):
    """The terms under one strength, from the logarithms of s² and from c², as in `Spectrum`."""

    log_squares: Vector
    effects: Vector

    def at(self, rho: Vector) -> tuple[Quadratic, Quadratic]:
        """Return D less the RSS, and log|G + S| − log|S|₊."""
        logs = np.logaddexp(0.0, self.log_squares - rho)
        shrunk, left = np.exp(-logs), -np.expm1(-logs)
        slopes, bends = shrunk * left, shrunk * left * (left - shrunk)
        misfit = self.effects @ shrunk, self.effects @ slopes, self.effects @ bends
        volume = logs.sum(), -left.sum(), slopes.sum()
        a, b = (Quadratic(float(x), np.array([y]), np.array([[z]])) for x, y, z in (misfit, volume))
        return a, b

    def along(self, rho: Vector, block: int, grid: Vector) -> tuple[Vector, Vector]:
        """Return the values of those two as one block's ρ runs over a grid."""
        logs = np.logaddexp(0.0, self.log_squares - grid[:, None])
        return np.exp(-logs) @ self.effects, logs.sum(axis=1)


class _Fitted(NamedTuple):
    """The fit at some ρ, in coordinates where the penalty is ‖b‖².

    Attributes
    ----------
    shares
        The part of each coordinate's penalty that is due to each block.
    """

    misfit: float
    volume: float
    coef: Vector
    covariance: Matrix
    shares: Matrix


@dataclass(frozen=True, eq=False)
class _SeveralStrengths:
    """The same terms under several strengths, from a QR decomposition for each ρ."""

    columns: Matrix
    effects: Vector
    log_loads: Matrix
    _fits: dict[bytes, _Fitted] = field(default_factory=dict)

    def _fitted(self, rho: Vector) -> _Fitted:
        if (key := rho.tobytes()) not in self._fits:
            (n, p), logs = self.columns.shape, self.log_loads + rho
            totals = np.logaddexp.reduce(logs, axis=1)
            rows = np.eye(n + p + 1, p + 1, -n)
            rows[:n, :p], rows[:n, p] = self.columns * np.exp(-totals / 2), self.effects
            root = triangle(rows[:-1])
            inverse = np.linalg.inv(root[:p, :p])
            self._fits.clear()
            self._fits[key] = _Fitted(
                float(root[p, p]) ** 2,
                2 * np.log(np.abs(root.diagonal()[:p])).sum(),
                inverse @ root[:p, p],
                inverse @ inverse.T,
                np.exp(logs - totals[:, None]),
            )
        return self._fits[key]

    def at(self, rho: Vector) -> tuple[Quadratic, Quadratic]:
        """Differentiate by the logarithm of each coordinate's penalty, and use the chain rule."""
        misfit, volume, coef, covariance, shares = self._fitted(rho)
        variances, pulls = covariance.diagonal(), shares * coef[:, None]
        first, second = np.square(coef) @ shares, (variances - 1.0) @ shares
        bends = shares.T @ shares - shares.T @ np.square(covariance) @ shares
        return (
            Quadratic(misfit, first, np.diag(first) - 2 * pulls.T @ covariance @ pulls),
            Quadratic(volume, second, np.diag(second) + bends),
        )

    def along(self, rho: Vector, block: int, grid: Vector) -> tuple[Vector, Vector]:
        """Use Woodbury's identity, in the eigenvectors of the block's part of the covariance."""
        misfit, volume, coef, covariance, shares = self._fitted(rho)
        own = shares[:, block] > 1e-100
        share = shares[own, block]
        roots = np.sqrt(share)
        variances, axes = np.linalg.eigh(roots[:, None] * covariance[own][:, own] * roots)
        variances = np.clip(variances, 1e-15, 1.0 - 1e-15)
        ratios = np.exp(grid - rho[block])[:, None]
        gains = (1.0 - variances) + ratios * variances
        misfits = misfit + ((ratios - 1.0) / gains) @ np.square((roots * coef[own]) @ axes)
        growth = np.log(gains / ((1.0 - share) + ratios * share)).sum(axis=1)
        return np.maximum(misfits, 1e-14 * misfit), volume + growth


_Terms: TypeAlias = OneStrength | _SeveralStrengths


class _Criterion(NamedTuple):
    """Minus twice the log evidence. The sums of squares are in units of exp(`log_unit`)."""

    terms: _Terms
    rss: float
    df: int
    log_unit: float
    noise: Sigma

    def _value(self, rho: Floats, misfit: Floats | float, volume: Floats | float) -> Floats:
        if self.noise is Sigma.PROFILED:
            return np.asarray(self.df * np.log(self.rss + misfit) + volume)
        if self.noise is Sigma.KNOWN:
            return np.asarray(self._precision(0.0) * misfit + volume)
        return np.asarray(self.df * rho + self._precision(rho) * (self.rss + misfit) + volume)

    def _precision(self, log_variance: Floats | float) -> Floats:
        return np.asarray(np.exp(np.minimum(self.log_unit - log_variance, _LOG_RANGE)))

    def at(self, rho: Vector) -> Quadratic:
        (misfit, slope, bend), volume = self.terms.at(rho)
        total = self.rss + misfit
        if self.noise is Sigma.PROFILED:
            weight, bend = self.df / total, bend - np.outer(slope, slope) / total
        elif self.noise is Sigma.KNOWN:
            weight = float(self._precision(0.0))
        else:
            weight = float(self._precision(rho[0]))
            slope, bend = slope - total + self.df / weight, bend - 2 * slope + total
        value = float(self._value(rho[0], misfit, volume.value))
        return Quadratic(value, weight * slope + volume.gradient, weight * bend + volume.hessian)

    def _scanned(self, rho: Vector, lower: Vector, upper: Vector) -> tuple[Vector, Vector]:
        """Return where each ρ is best while the others stay, and the criterion there."""
        places, values = rho.copy(), np.empty(len(rho))
        for block, (least, most) in enumerate(zip(lower, upper, strict=True)):
            count = min(_MOST_SCAN_POINTS, int((most - least) / _SCAN_STEP) + 2)
            grid = np.linspace(most, least, count)  # Among equals, the smoothest comes first.
            scores = self._value(grid, *self.terms.along(rho, block, grid))
            places[block], values[block] = grid[scores.argmin()], scores.min()
        return places, values

    def least(self, lower: Vector, upper: Vector) -> Vector:
        """Return the ρ of the least value."""
        start = self._scanned(np.maximum(upper - 20.0, (lower + upper) / 2), lower, upper)[0]
        best = minimise(self.at, start, lower, upper)
        for _ in range(_MOST_RESTARTS if len(best) > 1 else 0):
            value = self.at(best).value
            places, values = self._scanned(best, lower, upper)
            if values.min() > value - 1e-4:
                break
            start = np.where(values == values.min(), places, best)
            other = minimise(self.at, start, lower, upper)
            if not self.at(other).value < value:
                break
            best = other
        return best
