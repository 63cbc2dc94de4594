"""What leaving out each row would change, in closed form."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from math import inf, nan, sqrt
from typing import TypeVar

import numpy as np

from hatfit.inference import residuals
from hatfit.inference.auxiliary import on_fitted_rows, with_responses
from hatfit.inference.estimate import Estimate
from hatfit.inference.leverage import HatDiagonal, Leverage, coordinates
from hatfit.inference.orthonormal_fit import OrthonormalFit, to_full_accuracy
from hatfit.inference.residuals import Visit, each_row, over_rows
from hatfit.numerics.block import ROOTS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul
from hatfit.numerics.types import Indices, Matrix, Vector

T = TypeVar("T")

# A row that leaves less than this share of RSS to the others has them refitted without it.
_LEAST_SHARE, _MOST_REFITS = 1e-3, 4


@dataclass(frozen=True, slots=True)
class Deletion:
    """The measures of some rows. All but the leverage h are NaN where that is one."""

    leverage: Vector
    complement: Vector  # 1 − h, with its own digits.
    cooks_distance: Vector
    rstandard: Vector


@dataclass(frozen=True, eq=False)
class Influence:
    """Measures a block of rows at a time."""

    fit: OrthonormalFit
    leverage: Leverage
    scale: float
    model_df: float

    @staticmethod
    def of(estimate: Estimate, fit: OrthonormalFit | None = None) -> "Influence":
        """Prepare for a fit. An exact fit has no noise to measure residuals by."""
        fit = fit or OrthonormalFit.of_one(estimate)
        leverage = Leverage.of(fit, estimate.rows)
        return Influence(fit, leverage, estimate.scale or nan, estimate.model_df)

    def __call__(self, visit: Visit) -> Deletion:
        """Return the measures of some rows."""
        return self.given(visit, self.leverage(self.fit.predictors(visit.block), visit.batch))

    def given(self, visit: Visit, diagonal: HatDiagonal) -> Deletion:
        """Return the measures of some rows whose leverages are known."""
        fit, scale = self.fit, self.scale
        if fit.refined:
            visit = replace(visit, residuals=next(fit.residuals(visit.block)))
            scale /= fit.units[0]
        h, complement = diagonal.leverage, diagonal.complement
        with np.errstate(all="ignore"):
            free = np.where(complement > 0, complement, nan)
            standard = visit.scaled(scale) / np.sqrt(free)
            return Deletion(h, complement, standard * standard * h / free / self.model_df, standard)


@dataclass(frozen=True, slots=True)
class _Accuracy:
    error: float


def over_deletions(
    estimate: Estimate,
    function: Callable[[Visit, Deletion, Influence], T],
    merge: Callable[[T, T], T],
) -> tuple[T, OrthonormalFit]:
    """Map a function over the rows' measures, and return the fit that gave them their digits."""

    def compute(fit: OrthonormalFit) -> tuple[T, float]:
        measure = Influence.of(estimate, fit)

        def on_rows(visit: Visit) -> tuple[T, float]:
            diagonal = measure.leverage(fit.predictors(visit.block), visit.batch)
            return function(visit, measure.given(visit, diagonal), measure), diagonal.inflation

        return over_rows(
            estimate,
            on_rows,
            lambda a, b: (merge(a[0], b[0]), max(a[1], b[1])),
            width=measure.leverage.width,
        )

    def judge(found: tuple[T, float], fit: OrthonormalFit) -> _Accuracy:
        measurable = estimate.residual_norm and estimate.df_resid > 0
        own = fit.residual_errors[0] if measurable else 0.0
        return _Accuracy(float(found[1] * (fit.basis_error + own)))

    found, _, fit = to_full_accuracy(OrthonormalFit.of_one(estimate), estimate.rows, compute, judge)
    return found[0], fit


def _deletions(estimate: Estimate) -> tuple[Deletion, Vector, OrthonormalFit]:
    """Return the measures of all the rows, and their studentised residuals."""
    parts, fit = over_deletions(estimate, lambda _, rows, __: [rows], list.__add__)
    columns = ([getattr(part, field.name) for part in parts] for field in fields(Deletion))
    rows = Deletion(*map(np.concatenate, columns))
    return rows, studentised(estimate, rows.rstandard, lambda: residuals.positions(estimate)), fit


def influence(estimate: Estimate) -> dict[str, Vector]:
    """Return the columns of the table of influence."""
    rows, student, _ = _deletions(estimate)
    with np.errstate(all="ignore"):
        dffits = student * np.sqrt(rows.leverage / rows.complement)
    return {
        "leverage": rows.leverage,
        "cooks_distance": rows.cooks_distance,
        "rstandard": rows.rstandard,
        "rstudent": student,
        "dffits": dffits,
    }


def studentised(estimate: Estimate, standard: Vector, positions: Callable[[], Indices]) -> Vector:
    """Measure standardised residuals by the noise that the other rows show, unless it is known."""
    df = estimate.df_resid
    if estimate.known_noise:
        return standard.copy()
    if df <= 1:
        return np.full_like(standard, nan)
    others = df - standard * standard
    with np.errstate(all="ignore"):
        student = standard * np.sqrt((df - 1) / others)
    # Beside a gross outlier, that subtraction leaves nothing but rounding.
    gross = np.flatnonzero(others < _LEAST_SHARE * df)
    student[gross[others[gross] < 1e-14 * df]] = nan
    refits = 0 if estimate.solution.penalty or estimate.absorbed else _MOST_REFITS
    for row in gross[np.argsort(others[gross])][:refits]:
        noise = _residual_norm_without(estimate, positions()[row]) / sqrt(df - 1)
        student[row] = standard[row] * (estimate.scale / noise if noise else inf)
    return student


def _residual_norm_without(estimate: Estimate, position: int) -> float:
    design = estimate.design

    def without(visit: Visit) -> Block:
        left_out, counts = visit.batch.position_array() == position, visit.counts
        roots = visit.single.roots() * np.sqrt((1.0 if counts is None else counts) - left_out)
        block = with_responses(visit.block, design, [visit.residuals])
        return replace(block, weights=roots, weighting=ROOTS)

    norm = on_fitted_rows(estimate, without, intercept=design.intercept, ordered=True).residual_norm
    return norm if norm > 1e-26 * estimate.residual_norm else 0.0


def dfbetas(estimate: Estimate) -> Matrix:
    """Return how much each row raises each coefficient, in standard errors without that row."""
    (rows, student, fit), shown = _deletions(estimate), estimate.design.shown
    kept, errors = (
        estimate.factorization.estimable[shown],
        estimate.factorization.unscaled_se[shown],
    )
    with np.errstate(all="ignore"):
        unit = estimate.loadings() / Double(errors[:, None])
        directions = matmul(unit.rearranged(np.nan_to_num).stacked(), fit.dual)
        table = each_row(
            estimate, lambda v: coordinates(fit.predictors(v.single), directions), width=len(kept)
        )
        table *= (student / np.sqrt(rows.complement))[:, None]
    table[:, ~kept] = nan
    return table
