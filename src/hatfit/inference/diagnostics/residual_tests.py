"""Tests of what least squares assumes about the residuals. Each takes flat memory."""

from dataclasses import dataclass, replace
from math import asinh, cbrt, exp, log1p, nan, sqrt

import numpy as np

from hatfit.inference import distributions
from hatfit.inference.auxiliary import on_fitted_rows, with_responses
from hatfit.inference.diagnostics.influence import Influence
from hatfit.inference.diagnostics.leverage import basis_rows, coordinates
from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis.subspace import length
from hatfit.inference.residuals import Visit, each_row, over_rows
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.block import ROOTS, Block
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


@dataclass(frozen=True, slots=True)
class Survey:
    """What one pass learns about a run of weighted residuals, in units of their overall length.

    Attributes
    ----------
    powers
        The sums of their powers, from the 0th to the 4th.
    steps
        The sum of the squared differences between neighbours.
    ends, end_leverages
        The residuals and the leverages of the first and the last row.
    overlap, pairs
        The sum of the hat matrix's entries between neighbours, and how many pairs it covers.
    worst, place
        The greatest Cook's distance, or -1, and the name of its row.
    alone
        How many rows have leverage one.
    """

    powers: Vector
    steps: float
    ends: tuple[float, float]
    end_leverages: tuple[float, float]
    overlap: float
    pairs: int
    worst: float
    place: str
    alone: int

    def merged(self, later: "Survey") -> "Survey":
        """Return the survey of these rows and the ones that follow them."""
        worse = later if later.worst > self.worst else self
        return Survey(
            self.powers + later.powers,
            self.steps + later.steps + (later.ends[0] - self.ends[1]) ** 2,
            (self.ends[0], later.ends[1]),
            (self.end_leverages[0], later.end_leverages[1]),
            self.overlap + later.overlap,
            self.pairs + later.pairs,
            worse.worst,
            worse.place,
            self.alone + later.alone,
        )


def survey(estimate: Estimate) -> Survey:
    """Make the pass."""
    measure, unit = Influence.of(estimate), estimate.residual_norm or 1.0

    def on_rows(visit: Visit) -> Survey:
        e, rows = visit.scaled(unit), measure(visit)
        squares, h = e * e, rows.leverage
        sums = len(e), e.sum(), squares.sum(), (squares * e).sum(), (squares * squares).sum()
        distances = np.fmax(rows.cooks_distance, -1.0)
        worst = int(distances.argmax())
        return Survey(
            np.array(sums),
            float(np.square(np.diff(e)).sum()),
            (float(e[0]), float(e[-1])),
            (float(h[0]), float(h[-1])),
            float(measure.leverage.beside(measure.fit.predictors(visit.block)).sum()),
            len(e) - 1,
            float(distances[worst]),
            visit.batch.place(worst),
            int(np.count_nonzero(h == 1.0)),
        )

    return over_rows(estimate, on_rows, Survey.merged, width=measure.leverage.width)


def durbin_watson(estimate: Estimate, found: Survey) -> Outcome:
    """Test for correlation of either sign between neighbouring rows.

    The p-value is from the beta distribution that has the statistic's mean and variance.
    """
    n, df, statistic = estimate.sample.rows, estimate.df_resid, found.steps / float(found.powers[2])
    # The steps of the basis vectors are lost to the residuals. Pairs that straddle two blocks are
    # taken to be like the others.
    overlap = found.overlap * (n - 1) / max(found.pairs, 1)
    lost = 2 * estimate.model_df - sum(found.end_leverages) - 2 * overlap
    mean = (2 * (n - 1) - lost) / df
    variance = 2 * _step_variance(estimate, mean) / (df + 2)
    if variance < 1e-12:
        return Outcome()
    return Outcome(statistic, distributions.beta_p(statistic / 4, mean / 4, variance / 16))


def _step_variance(estimate: Estimate, mean: float) -> float:
    """Return the variance of the eigenvalues of the squared steps, on the space of the residuals.

    A design that is not small is taken to leave them spread over 0 to 4 as a constant does.
    """
    n, rank, df = estimate.sample.rows, estimate.rank, estimate.df_resid
    if n * rank > _SMALL or estimate.solution.ridge:
        return 2 * (df - 1) / df
    basis = basis_rows(estimate)
    steps = np.diff(each_row(estimate, lambda visit: coordinates(visit.block, basis)), axis=0)
    bends = np.diff(steps, axis=0, prepend=0.0, append=0.0)
    within = np.square(np.einsum("ti,tj->ij", steps, steps)).sum()
    return float((6 * n - 8 - 2 * np.square(bends).sum() + within) / df - mean * mean)


def normality(found: Survey) -> Outcome:
    """Return D'Agostino and Pearson's K², which tests the skewness and the kurtosis together."""
    n = float(found.powers[0])
    _, mean, second, third, fourth = (found.powers / n).tolist()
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
    design, unit, n = estimate.design, estimate.residual_norm, estimate.sample.rows

    def squares(visit: Visit) -> Block:
        block = with_responses(visit.block, design, [Double(np.square(visit.scaled(unit)))])
        return replace(block, weights=None, weighting=ROOTS)

    solution = on_fitted_rows(estimate, squares, intercept=True)
    assert solution.geometry is not None
    df, total = solution.geometry.rank - 1, solution.total_norm
    if not df or total < 1e-12 / sqrt(n):  # The residuals are all of one size.
        return Outcome()
    statistic = n * (solution.explained_norm / total) ** 2
    return Outcome(statistic, float(distributions.chi2_p(statistic, df)))


def curvature(estimate: Estimate) -> Outcome:
    """Return Ramsey's RESET: the F test for adding the fitted values' squares and cubes."""
    design, solution, m = estimate.design, estimate.solution, estimate.design.predictors
    if (
        estimate.rank == design.intercept
        or solution.explained_norm < 1e-12 * solution.residual_norm
    ):
        return Outcome()
    # Centred and scaled, the powers span the same space, and are far from collinear.
    row, unit = solution.fitted_row(design.size), solution.residual_norm
    centre = estimate.effects[0] / estimate.geometry.root[HIGH, 0, 0] if design.intercept else 0.0
    spread = solution.explained_norm / exp(estimate.sample.log_weights / (2 * estimate.sample.rows))

    def powers(visit: Visit) -> Block:
        x = (combine(visit.block, row)[:, 0] - float(centre)).high / spread
        columns = x * x, x * x * x, visit.residuals.high / unit
        return with_responses(visit.block, design, [*map(Double, columns)])

    wider = on_fitted_rows(estimate, powers, intercept=design.intercept, extra=2)
    assert wider.geometry is not None
    added, df = int(wider.geometry.kept[m:].sum()), estimate.sample.rows - wider.geometry.rank
    if not added or df < 1:
        return Outcome()
    gain = times_transposed(wider.fitted_row(m + 2), wider.geometry.root[:, m:], m + 2)[HIGH, 0, :2]
    statistic = (length(gain) / (wider.residual_norm or 1e-100)) ** 2 * df / added
    return Outcome(statistic, float(distributions.f_p(statistic, added, df)))
