"""Tests of what least squares assumes about the residuals. Each takes flat memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import asinh, cbrt, exp, inf, log1p, nan, sqrt

import numpy as np

from hatfit.absorb.absorption import absorption_of
from hatfit.inference import distributions, residuals
from hatfit.inference.auxiliary import on_fitted_rows, with_responses
from hatfit.inference.diagnostics.influence import studentised
from hatfit.inference.diagnostics.survey import Neighbours, Survey
from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis.subspace import length
from hatfit.inference.leverage import basis_rows, coordinates
from hatfit.inference.residuals import Visit, each_row
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.block import ROOTS, WEIGHTS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine, times_transposed
from hatfit.numerics.types import Vector

_LEAST_FOR_NORMALITY = 8
_SMALL = 100_000  # So many coordinates may be held at once.


@dataclass(frozen=True, slots=True)
class Outcome:
    """A statistic and its p-value. Both are NaN where the test does not apply."""

    statistic: float = nan
    p: float = nan


def durbin_watson(estimate: Estimate, found: Survey) -> Outcome:
    """Test for correlation of either sign between neighbouring rows.

    The p-value is from the beta distribution that has the statistic's mean and variance.
    """
    n, df, near = estimate.nobs, estimate.df_resid, found.neighbours
    statistic = near.steps / float(found.powers[2])
    # The steps of the basis vectors are lost to the residuals.
    lost = 2 * estimate.model_df - sum(near.end_leverages) - 2 * _overlap(estimate, near)
    mean = (2 * (n - 1) - lost) / df
    variance = 2 * _step_variance(estimate, mean) / (df + 2)
    if variance < 1e-12:
        return Outcome()
    return Outcome(statistic, distributions.beta_p(statistic / 4, mean / 4, variance / 16))


def _overlap(estimate: Estimate, near: Neighbours) -> float:
    """Return Σ hᵢ,ᵢ₊₁. Pairs that straddle two blocks are taken to be like the others."""
    return near.overlap * (estimate.nobs - 1) / max(near.pairs, 1)


def _step_variance(estimate: Estimate, mean: float) -> float:
    """Return the variance of the eigenvalues of the squared steps, on the space of the residuals.

    A design that is not small is taken to leave them spread over 0 to 4 as a constant does.
    """
    n, rank, df = estimate.nobs, estimate.rank, estimate.df_resid
    if n * rank > _SMALL or estimate.solution.penalty or estimate.absorbed:
        return 2 * (df - 1) / df
    basis = basis_rows(estimate)
    steps = np.diff(each_row(estimate, lambda visit: coordinates(visit.block, basis)), axis=0)
    bends = np.diff(steps, axis=0, prepend=0.0, append=0.0)
    within = np.square(np.einsum("ti,tj->ij", steps, steps)).sum()
    return float((6 * n - 8 - 2 * np.square(bends).sum() + within) / df - mean * mean)


def breusch_godfrey(estimate: Estimate, found: Survey) -> tuple[Outcome, Outcome]:
    """Test the residuals on the model's columns and the residual before, which is 0 at first.

    The first outcome is the usual N R². Fitting leaves some correlation in the residuals of even
    independent noise, and much if a factor has many short runs. The second is an F test without it.
    """
    n, df, near = estimate.nobs, estimate.df_resid, found.neighbours
    total, m = float(found.powers[2]), estimate.design.predictors
    along = times_transposed(near.lagged, estimate.basis, m)[HIGH, 0, : estimate.rank]
    # Frisch-Waugh: only the part of the lagged residuals outside the model's columns counts.
    outside = 1 - (near.ends[1] ** 2 + float(np.square(along).sum())) / total
    if estimate.absorbed:
        outside -= _absorbed_share_of_lagged(estimate)
    if outside < 1e-10:
        return Outcome(), Outcome()
    correlation = near.products / total
    statistic = n * correlation**2 / outside
    share = (correlation + _overlap(estimate, near) / df) ** 2 / outside
    f = share * (df - 1) / (1 - share) if share < 1 else inf
    usual = Outcome(statistic, float(distributions.chi2_p(statistic, 1)))
    return usual, Outcome(f, float(distributions.f_p(f, 1, df - 1)))


def _absorbed_share_of_lagged(estimate: Estimate) -> float:
    """Return the share of RSS that the absorbed effects explain of the residuals before."""
    e = each_row(estimate, lambda visit: visit.scaled(estimate.residual_norm))
    roots = residuals.roots(estimate)
    lagged = np.append(0.0, e[:-1]) / roots
    return length(absorption_of(estimate.rows).projected(lagged[:, None])[:, 0] * roots) ** 2


def greatest_outlier(estimate: Estimate, found: Survey) -> Outcome:
    """Return the greatest |rstudent|, with Bonferroni's p-value for its being the greatest."""
    if not found.outlying:
        return Outcome()
    row = found.outlying[0]
    size = studentised(estimate, np.array([row.size]), lambda: np.array([row.position]))
    p = distributions.two_sided_p(size, inf if estimate.known_noise else estimate.df_resid - 1)
    judged = estimate.nobs - found.alone
    return Outcome(float(size[0]), float(np.minimum(p[0] * judged, 1.0)))


def normality(powers: Vector) -> Outcome:
    """Return D'Agostino and Pearson's K², which tests the skewness and the kurtosis together."""
    n = float(powers[0])
    _, mean, second, third, fourth = (powers / n).tolist()
    variance = second - mean**2
    if n < _LEAST_FOR_NORMALITY or variance <= 1e-6 * second:
        return Outcome()
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    statistic = _skewness_z(skewness, n) ** 2 + _kurtosis_z(kurtosis, n) ** 2
    return Outcome(statistic, float(distributions.chi2_p(statistic, 2)))


def _skewness_z(skewness: float, n: float) -> float:
    """Make a normal deviate of the skewness, by a Johnson curve with its variance and kurtosis."""
    standard = skewness * sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    excess = 36 * (n - 7) * (n * n + 2 * n - 5) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    shape = excess / (sqrt(1 + excess / 2) + 1)
    return asinh(standard * sqrt(shape / 2)) / sqrt(log1p(shape) / 2)


def _kurtosis_z(kurtosis: float, n: float) -> float:
    """Make a normal deviate of the kurtosis, by Anscombe and Glynn's cube root."""
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    standard = (kurtosis - 3 * (n - 1) / (n + 1)) / sqrt(variance)
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    skew *= sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    df = 6 + 8 / skew * (2 / skew + sqrt(1 + 4 / skew**2))
    root = cbrt((1 - 2 / df) / (1 + standard * sqrt(2 / (df - 4)) or 1e-300))
    return (1 - 2 / (9 * df) - root) / sqrt(2 / (9 * df))


def breusch_pagan(estimate: Estimate) -> Outcome:
    """Return N R² of the squared weighted residuals on the model's columns and a constant."""
    design, unit, n = estimate.design, estimate.residual_norm, estimate.nobs

    def squares(visit: Visit) -> Block:
        given = design.block(visit.batch) if design.absorbed else visit.original.block
        block = with_responses(given, design, [Double(np.square(visit.scaled(unit)))])
        return replace(
            block, weights=visit.counts, weighting=ROOTS if visit.counts is None else WEIGHTS
        )

    solution = on_fitted_rows(estimate, squares, intercept=True)
    assert solution.factorization is not None
    df, total = solution.factorization.rank - 1, solution.total_norm
    if not df or total < 1e-12 / sqrt(n):  # The residuals are all of one size.
        return Outcome()
    statistic = n * (solution.explained_norm / total) ** 2
    return Outcome(statistic, float(distributions.chi2_p(statistic, df)))


def curvature(estimate: Estimate) -> Outcome:
    """Return Ramsey's RESET: the F test for adding the fitted values' squares and cubes."""
    design, unit, m = estimate.design, estimate.residual_norm, estimate.design.predictors
    if estimate.rank == design.intercept or estimate.solution.explained_norm < 1e-12 * unit:
        return Outcome()
    powers = _absorbed_powers(estimate) if estimate.absorbed else _powers(estimate)

    def widened(visit: Visit) -> Block:
        columns = *powers(visit), visit.residuals.high / unit
        return with_responses(visit.block, design, [*map(Double, columns)])

    wider = on_fitted_rows(estimate, widened, intercept=design.intercept, extra=2)
    assert wider.factorization is not None
    added = int(wider.factorization.kept[m:].sum())
    df = (
        estimate.nobs
        - wider.factorization.rank
        - (estimate.absorbed.df if estimate.absorbed else 0)
    )
    if not added or df < 1:
        return Outcome()
    gain = times_transposed(wider.fitted_row(m + 2), wider.factorization.root[:, m:], m + 2)[
        HIGH, 0, :2
    ]
    statistic = (length(gain) / (wider.residual_norm or 1e-100)) ** 2 * df / added
    return Outcome(statistic, float(distributions.f_p(statistic, added, df)))


def _spread(estimate: Estimate) -> float:
    return estimate.explained_norm / exp(estimate.sample.log_weights / (2 * estimate.nobs))


def _powers(estimate: Estimate) -> Callable[[Visit], Sequence[Vector]]:
    """Centred and scaled, the powers span the same space, and are far from collinear."""
    row, spread = estimate.solution.fitted_row(estimate.design.size), _spread(estimate)
    root = estimate.factorization.root[HIGH, 0, 0]
    centre = float(estimate.effects[0] / root) if estimate.design.intercept else 0.0

    def powers(visit: Visit) -> Sequence[Vector]:
        x = (combine(visit.original.block, row)[:, 0] - centre).high / spread
        return x * x, x * x * x

    return powers


def _absorbed_powers(estimate: Estimate) -> Callable[[Visit], Sequence[Vector]]:
    """Include the effects in the fitted values, and then absorb them from the powers."""
    design, absorption = estimate.design, absorption_of(estimate.rows)
    assert estimate.absorbed is not None
    response = Double(np.eye(1, design.size, design.predictors + estimate.response)).stacked()
    centre = estimate.absorbed.means[-1:]

    def centred(visit: Visit) -> Vector:
        return (combine(design.block(visit.batch), response)[:, 0] - visit.residuals - centre).high

    powers = (each_row(estimate, centred)[:, None] / _spread(estimate)) ** np.array([2, 3])
    left = powers - absorption.projected(powers)
    left *= np.abs(left).max(axis=0) > 1e-9 * np.abs(powers).max(axis=0)  # The rest is rounding.
    return lambda visit: list(left[absorption.rows_of(visit.batch)].T)
