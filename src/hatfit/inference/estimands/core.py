"""From rows L to Lβ, its errors and its table.

A row has an entry for each working column of [1 Φ], and then a constant to add.
"""

from dataclasses import dataclass, replace
from math import exp, nan, sqrt

import numpy as np

from hatfit.design.design import Design
from hatfit.inference.estimands.multiplicity import Family
from hatfit.inference.estimate import Estimate
from hatfit.inference.prediction import Predictor
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine, times_transposed
from hatfit.numerics.types import Mask, Matrix, Vector

_FIXED = 2.0**-45  # An error that constraints cut to this share of itself is only rounding.


@dataclass(frozen=True, eq=False)
class Estimands:
    """Some combinations of a fit's coefficients.

    Attributes
    ----------
    loadings
        Each one, as a combination of the kept basis vectors. The cancellation happens here, in
        double-double, so that its standard error is the length of a vector.
    defects
        What each makes of every relation that held among the fitted columns. Unless all of these
        are zero, the data cannot determine it.
    shares
        With absorbed effects, how much of their average over the fitted rows each one has.
    """

    estimate: Estimate
    values: Double
    loadings: Double
    defects: Matrix
    shares: Vector | None = None

    @staticmethod
    def of(estimate: Estimate, rows: Double) -> "Estimands":
        """Evaluate rows over the working columns."""
        m, predictor = estimate.design.predictors, Predictor.of(estimate)
        rows, constants = rows[:, :m], rows[:, m]
        given, shares = rows.high, None
        if estimate.absorbed is not None and given[:, 0].any():  # That average is ȳ − x̄β.
            means, shares = estimate.absorbed.means, given[:, 0]
            rows, constants = rows - rows[:, :1] * means[:m], constants + rows[:, 0] * means[m:]
        combined, loadings = _times(rows, predictor.rows), _times(rows, estimate.basis)
        if (binding := estimate.solution.binding) and (free := binding.free.factorization):
            unbound = _times(rows, free.inverse[:, free.kept])
            is_fixed = _lengths(loadings) <= _FIXED * _lengths(unbound)
            loadings = loadings.rearranged(lambda part: np.where(is_fixed[:, None], 0.0, part))
        defects = combined.high[:, :-1]
        if defects.size:
            allowed = _sizes(estimate, given)[:, None] * predictor.tolerances
            defects = np.where(np.abs(defects) > allowed, defects, 0.0)
        return Estimands(estimate, combined[:, -1] + constants, loadings, defects, shares)

    @property
    def undetermined(self) -> Mask:
        """Which of them the data cannot determine."""
        return np.asarray(self.defects.any(axis=1))

    @property
    def estimates(self) -> Vector:
        """Their values, or NaN where undetermined."""
        return np.where(self.undetermined, nan, self.values.high)

    @property
    def se(self) -> Vector:
        """Their standard errors, under the fit's covariance."""
        estimate, errors = self.estimate, self.estimate.errors_of(self.loadings)
        if self.shares is not None and estimate.absorbed is not None and estimate.scale:
            from hatfit.inference.covariance.absorbed import mean_meat

            meat, own = mean_meat(estimate), self.shares / estimate.absorbed.root_weight
            added = own * (2 * self.loadings.high @ meat[:-1] + own * meat[-1])
            variances = np.maximum(np.square(errors / estimate.scale) + added, 0.0)
            errors = estimate.scale * np.sqrt(variances)
        return np.where(np.isnan(self.estimates), nan, errors)


def inferred(
    estimate: Estimate, values: Vector, se: Vector, level: float, family: Family | None = None
) -> dict[str, Vector]:
    """Return the columns that every table of estimands has.

    With a `family`, the values are one such after another. Each counts only what can be tested.
    """
    df, reach, p = estimate.test_df, np.empty(len(se)), np.empty(len(se))
    # A value that constraints fix has no test, and nor has one that a penalty biases.
    is_fixed = (se == 0) & (estimate.scale != 0)
    size = family.comparisons if family else max(len(se), 1)
    with np.errstate(all="ignore"):
        t = np.where(is_fixed | estimate.penalized, nan, values / se)
        for own in (slice(start, start + size) for start in range(0, len(se), size)):
            count = int(np.count_nonzero(~(is_fixed[own] | np.isnan(se[own]))))
            tested = replace(family, comparisons=count) if family else Family()
            reach[own], p[own] = tested.critical(level, df) * se[own], tested.p(t[own], df)
    reach[se == 0] = 0.0
    return {"estimate": values, "se": se, "lower": values - reach, "upper": values + reach, "p": p}


def working_rows(design: Design, rows: Double) -> Double:
    """Turn rows over the user's coefficients, each with its constant, into working ones."""
    m = design.predictors
    if not design.intercept:
        rows = Double.side_by_side([Double(np.zeros(len(rows.high))), rows])
    if design.expansion is None:
        return rows
    working = times_transposed(rows.stacked(), design.expansion[:, :m], m)
    return Double.side_by_side([Double.rows_of(working, m), rows[:, m]])


def _times(rows: Double, combinations: Stack) -> Double:
    """Return rows @ combinationsᵀ."""
    count, m = rows.high.shape
    if not combinations.shape[1]:
        return Double(np.zeros((count, 0)))
    shifted = np.zeros((2, combinations.shape[1], m + 1))  # A block starts with its own ones.
    shifted[:, :, 1:] = combinations[:, :, :m]
    return combine(Block(count, [rows]), shifted)


def _lengths(rows: Double) -> Vector:
    return np.asarray(np.hypot.reduce(rows.high, axis=1, initial=0.0))


def _sizes(estimate: Estimate, rows: Matrix) -> Vector:
    """Return how many times larger each row is than a fitted one, whose rounding it is allowed."""
    sample, absorbed = estimate.sample, estimate.absorbed
    lengths = np.hypot.reduce(estimate.factorization.root[HIGH, :, : rows.shape[1]], axis=0)
    lengths = lengths if absorbed is None else absorbed.rounding * 2.0**52
    typical = lengths / (sqrt(sample.nobs) * exp(sample.log_weights / (2 * sample.nobs)))
    shares = np.divide(np.abs(rows), typical, out=np.zeros(rows.shape), where=typical > 0)
    return np.asarray(shares.max(axis=1))
