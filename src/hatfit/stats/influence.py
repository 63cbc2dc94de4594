"""What leaving out each row would change, in closed form. Nothing is refitted."""

from dataclasses import dataclass
from math import nan

import numpy as np

from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul
from hatfit.numerics.types import Matrix, Vector
from hatfit.stats.estimate import Estimate
from hatfit.stats.leverage import Leverage, basis_rows, coordinates
from hatfit.stats.residuals import Visit, each_row, over_rows

MEASURES = ("leverage", "cooks_distance", "rstandard", "rstudent", "dffits")


@dataclass(frozen=True, slots=True)
class Deletion:
    """The measures of some rows. All but the leverage are NaN where that is one."""

    leverage: Vector
    cooks_distance: Vector
    rstandard: Vector
    rstudent: Vector
    dffits: Vector


@dataclass(frozen=True, eq=False)
class Influence:
    """Measures a block of rows at a time."""

    leverage: Leverage
    scale: float
    known_noise: bool
    model_df: float
    df_resid: float

    @staticmethod
    def of(estimate: Estimate) -> "Influence":
        """Prepare for a fit. An exact fit has no noise to measure residuals by."""
        scale, dfs = estimate.scale or nan, (estimate.model_df, estimate.df_resid)
        return Influence(Leverage.of(estimate), scale, estimate.known_noise, *dfs)

    def __call__(self, visit: Visit) -> Deletion:
        """Return the measures of some rows."""
        h = self.leverage(visit.block)
        with np.errstate(all="ignore"):
            free = np.where(h < 1.0, 1.0 - h, nan)
            standard, odds = visit.scaled(self.scale) / np.sqrt(free), h / free
            student = standard if self.known_noise else self._studentised(standard)
            cooks = standard * standard * odds / self.model_df
            return Deletion(h, cooks, standard, student, student * np.sqrt(odds))

    def _studentised(self, standard: Vector) -> Vector:
        """Measure each residual by the noise that the other rows show."""
        df = self.df_resid
        others = df - standard * standard
        others[others < 1e-14 * df] = 0.0  # The other rows fit exactly, to within rounding.
        return standard * np.sqrt((df - 1 if df > 1 else nan) / others)


def influence(estimate: Estimate) -> dict[str, Vector]:
    """Return each of the `MEASURES` for all the fitted rows."""
    measure = Influence.of(estimate)
    parts = over_rows(
        estimate, lambda visit: [measure(visit)], list.__add__, width=measure.leverage.width
    )
    return {name: np.concatenate([getattr(part, name) for part in parts]) for name in MEASURES}


def dfbetas(estimate: Estimate) -> Matrix:
    """Return how much each row raises each coefficient, in standard errors without that row."""
    geometry, design, measure = estimate.geometry, estimate.design, Influence.of(estimate)
    loadings = geometry.user_inverse[HIGH, geometry.kept, : design.predictors].T
    with np.errstate(invalid="ignore", divide="ignore"):
        unit = loadings / np.hypot.reduce(loadings, axis=1, initial=0.0)[:, None]
    kept = geometry.kept[design.shown]
    unit = np.where(kept[:, None], unit[design.shown], 0.0)
    directions = matmul(Double(unit).stacked(), basis_rows(estimate))

    def on_rows(visit: Visit) -> Matrix:
        rows = measure(visit)
        with np.errstate(all="ignore"):
            pull = rows.rstudent / np.sqrt(1.0 - rows.leverage)
            return np.where(kept, coordinates(visit.block, directions) * pull[:, None], nan)

    return each_row(estimate, on_rows, width=len(unit) + measure.leverage.width)
