"""What leaving out each row would change, in closed form."""

from dataclasses import dataclass, replace
from math import inf, nan, sqrt

import numpy as np

from hatfit.inference import residuals
from hatfit.inference.auxiliary import on_fitted_rows, with_responses
from hatfit.inference.diagnostics.leverage import Leverage, basis_rows, coordinates
from hatfit.inference.estimate import Estimate
from hatfit.inference.residuals import Visit, each_row, over_rows
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.block import ROOTS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul
from hatfit.numerics.types import Matrix, Vector

# A row that leaves less than this share of RSS to the others has them refitted without it.
_LEAST_SHARE, _MOST_REFITS = 1e-5, 4


@dataclass(frozen=True, slots=True)
class Deletion:
    """The measures of some rows. All but the leverage are NaN where that is one."""

    leverage: Vector
    cooks_distance: Vector
    rstandard: Vector


@dataclass(frozen=True, eq=False)
class Influence:
    """Measures a block of rows at a time."""

    leverage: Leverage
    scale: float
    model_df: float

    @staticmethod
    def of(estimate: Estimate) -> "Influence":
        """Prepare for a fit. An exact fit has no noise to measure residuals by."""
        return Influence(Leverage.of(estimate), estimate.scale or nan, estimate.model_df)

    def __call__(self, visit: Visit) -> Deletion:
        """Return the measures of some rows."""
        h = self.leverage(visit.block)
        with np.errstate(all="ignore"):
            free = np.where(h < 1.0, 1.0 - h, nan)
            standard = visit.scaled(self.scale) / np.sqrt(free)
            return Deletion(h, standard * standard * h / free / self.model_df, standard)


def influence(estimate: Estimate) -> dict[str, Vector]:
    """Return the columns of the table of influence."""
    measure = Influence.of(estimate)
    parts = over_rows(
        estimate, lambda visit: [measure(visit)], list.__add__, width=measure.leverage.width
    )
    names = ("leverage", "cooks_distance", "rstandard")
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    h, standard = columns["leverage"], columns["rstandard"]
    with np.errstate(all="ignore"):
        student = standard.copy() if estimate.known_noise else _studentised(estimate, standard)
        return {**columns, "rstudent": student, "dffits": student * np.sqrt(h / (1.0 - h))}


def _studentised(estimate: Estimate, standard: Vector) -> Vector:
    """Measure each residual by the noise that the other rows show."""
    df = estimate.df_resid
    if df <= 1:
        return np.full_like(standard, nan)
    others = df - standard * standard
    student = standard * np.sqrt((df - 1) / others)
    # Beside a gross outlier, that subtraction leaves nothing but rounding.
    gross = np.flatnonzero(others < _LEAST_SHARE * df)
    student[gross[others[gross] < 1e-14 * df]] = nan
    for row in gross[: 0 if estimate.solution.ridge else _MOST_REFITS]:
        noise = _residual_norm_without(estimate, row) / sqrt(df - 1)
        student[row] = standard[row] * (estimate.scale / noise if noise else inf)
    return student


def _residual_norm_without(estimate: Estimate, row: int) -> float:
    design, position = estimate.design, residuals.positions(estimate)[row]

    def without(visit: Visit) -> Block:
        roots = visit.block.roots() * (visit.batch.position_array() != position)
        block = with_responses(visit.block, design, [visit.residuals])
        return replace(block, weights=roots, weighting=ROOTS)

    norm = on_fitted_rows(estimate, without, intercept=design.intercept).residual_norm
    return norm if norm > 1e-26 * estimate.residual_norm else 0.0


def dfbetas(estimate: Estimate) -> Matrix:
    """Return how much each row raises each coefficient, in standard errors without that row."""
    geometry, design, rows = estimate.geometry, estimate.design, influence(estimate)
    kept = geometry.kept[design.shown]
    loadings = geometry.user_inverse[HIGH, geometry.kept, design.shown].T
    with np.errstate(all="ignore"):
        unit = np.where(kept[:, None], loadings / geometry.unit_errors[design.shown, None], 0.0)
        directions = matmul(Double(unit).stacked(), basis_rows(estimate))
        table = each_row(estimate, lambda v: coordinates(v.block, directions), width=len(unit))
        table *= (rows["rstudent"] / np.sqrt(1.0 - rows["leverage"]))[:, None]
    table[:, ~kept] = nan
    return table
