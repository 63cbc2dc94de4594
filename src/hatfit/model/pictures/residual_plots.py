"""What the plots of residuals need."""

import numpy as np

from hatfit.inference.clouds import Points, clouds
from hatfit.inference.diagnostics.influence import Influence
from hatfit.inference.estimate import Estimate
from hatfit.inference.residuals import Visit, positions
from hatfit.numerics.products import combine
from hatfit.numerics.types import Vector
from hatfit.report.diagnostics import Residuals

_MARKED = 3


def residuals_of(estimate: Estimate) -> Residuals:
    """Measure the fitted rows."""
    design = estimate.design
    measure, row = Influence.of(estimate), estimate.solution.fitted_row(design.size)
    unit = 1.0 if estimate.solution.residual_norm else np.inf  # An exact fit leaves only rounding.

    def coordinates(visit: Visit) -> list[tuple[Vector, Vector]]:
        fitted, own = (
            design.with_offset(combine(visit.block, row)[:, 0], visit.batch),
            measure(visit),
        )
        spread = np.sqrt(np.abs(own.rstandard))
        return [(fitted, visit.scaled(unit)), (fitted, spread), (own.leverage, own.rstandard)]

    found = clouds(estimate, coordinates, width=measure.leverage.width)
    marked = _most_influential(estimate, found[2]) if isinstance(found[2], Points) else []
    response, weighted = design.response_names[estimate.response], design.weights is not None
    return Residuals(response, weighted, estimate.model_df, found[0], found[1], found[2], marked)


def _most_influential(estimate: Estimate, points: Points) -> list[tuple[str, float, float]]:
    """Name the rows of greatest Cook's distance, by their index or else their position."""
    with np.errstate(all="ignore"):
        distances = points.y**2 * points.x / (1 - points.x)
    worst = np.argsort(-distances)[:_MARKED]
    worst = worst[np.isfinite(distances[worst])]
    places = positions(estimate)[worst]
    index = estimate.rows.rows.source.index(places)
    labels = map(str, places if index is None else index)
    return list(zip(labels, points.x[worst].tolist(), points.y[worst].tolist(), strict=True))
