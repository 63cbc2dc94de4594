"""Further regressions on a fit's rows, or on its factor, made by the same direct solver."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hatfit.design.design import Design
from hatfit.inference.estimate import Estimate
from hatfit.inference.residuals import Visit, over_rows
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.types import Vector
from hatfit.solvers.passes import Blocks, Columns, Reduction
from hatfit.solvers.solution import Solution


def with_responses(block: Block, design: Design, columns: Sequence[Double]) -> Block:
    """Return a block of [1 Φ] followed by these columns, in place of the design's responses."""
    dense = [*block.dense[: -len(design.responses)], *columns]
    places, m = block.places, design.predictors
    if places is not None:
        at = m - block.sparse.width
        places = np.insert(places[places < m], at, m + np.arange(len(columns)))
    return replace(block, dense=dense, places=places)


def regression(blocks: Reduction, rounding: Vector, *, intercept: bool) -> Solution:
    """Solve for the last column of some blocks.

    `rounding` is the relative rounding in each of the other columns, the ones included.
    """
    layout = Columns(len(rounding) + 1, len(rounding), intercept, np.append(rounding, 2.0**-52))
    return Blocks(blocks).solve(layout)[0]


def on_fitted_rows(
    estimate: Estimate,
    make: Callable[[Visit], Block],
    *,
    intercept: bool,
    extra: int = 0,
    ordered: bool = False,
) -> Solution:
    """Solve for the blocks that `make` gives: the model's columns, `extra` more, and a response."""

    def blocks(function: Callable[[Block], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return over_rows(estimate, lambda visit: function(make(visit)), merge, ordered=ordered)

    own = estimate.design.precision[: estimate.design.predictors]
    return regression(blocks, np.append(own, np.full(extra, 2.0**-48)), intercept=intercept)
