"""Results for each row. They read the data again, and check that it is still what was fitted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hatfit.data.source import Batch
from hatfit.engines.problem import data_changed
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Array, Vector
from hatfit.stats.estimate import Estimate


@dataclass(frozen=True, slots=True)
class Visit:
    """Some of the fitted rows, with their unweighted residuals."""

    block: Block
    batch: Batch
    residuals: Double


def each_row(estimate: Estimate, function: Callable[[Visit], Array], *, width: int = 1) -> Array:
    """Return a function's values for all the fitted rows, computing `width` numbers for each."""
    solution, problem = estimate.solution, estimate.rows
    row = solution.residual_row(estimate.design.size, estimate.response)
    unit = solution.residual_norm or solution.explained_norm or 1.0

    def visit(block: Block, batch: Batch) -> list[tuple[Array, float]]:
        residuals = combine(block, row)[:, 0]
        with np.errstate(all="ignore"):
            relative = residuals.high / unit
            if block.weights is not None:
                relative *= block.roots()
            squares = float(np.einsum("i,i", relative, relative))
        return [(function(Visit(block, batch, residuals)), squares)]

    parts = problem.reduce(visit, list.__add__, width=width)
    values = np.concatenate([part for part, _ in parts])
    expected = 1.0 if solution.residual_norm else 0.0
    tolerance = max(1e-11, 10.0 ** (2 - solution.digits)) if expected else 1e-24
    unchanged = abs(sum(squares for _, squares in parts) - expected) <= tolerance
    if not unchanged or len(values) != estimate.sample.rows:
        raise data_changed()
    return values


def residuals(estimate: Estimate) -> Vector:
    """Return y − ŷ, unweighted."""
    values = each_row(estimate, lambda visit: visit.residuals.high)
    return values if estimate.solution.residual_norm else np.zeros_like(values)


def fitted(estimate: Estimate) -> Vector:
    """Return ŷ, with any offset."""
    design = estimate.design
    row = estimate.solution.fitted_row(design.size)

    def on_rows(visit: Visit) -> Vector:
        return design.with_offset(combine(visit.block, row)[:, 0], visit.batch)

    return each_row(estimate, on_rows)
