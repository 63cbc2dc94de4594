"""Results for each row. They read the data again, and check that it is still what was fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.counts import one_copy
from hatfit.engines.problem import data_changed
from hatfit.inference.estimate import Estimate
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Array, Floats, Indices, Vector
from hatfit.solvers.solution import Solution, total_norm
from hatfit.solvers.stacked import StackedSolutions

T = TypeVar("T")


@dataclass(frozen=True)
class Visit:
    """Some of the fitted rows as they were summed, with their unweighted residuals.

    If there are `counts`, each row of the block weighs as much as all its copies.
    """

    block: Block
    batch: Batch
    residuals: Double
    restore: "Callable[[Batch], Visit] | None" = None
    counts: Vector | None = None

    @property
    def single(self) -> Block:
        """The block with one copy of each row."""
        return one_copy(self.block, self.counts)

    @property
    def original(self) -> "Visit":
        """The same rows as the data has them, before any noise model mapped them."""
        return self._restored or self

    @cached_property
    def _restored(self) -> "Visit | None":
        # A visit that cached itself would be a cycle, which keeps its block until a collection.
        return self.restore(self.batch) if self.restore else None

    def scaled(self, unit: float) -> Vector:
        """Return √w r for one copy of each row, in some unit."""
        with np.errstate(all="ignore"):
            relative = self.residuals.high / unit
            return relative if self.block.weights is None else relative * self.single.roots()


def visitor(estimate: Estimate) -> Callable[[Block, Batch], Visit]:
    """Return the function that finds a block's residuals. It holds no data."""
    row = estimate.solution.residual_row(estimate.design.size, estimate.response)
    design = estimate.design

    def visit(block: Block, batch: Batch, restore: Callable[[Batch], Visit] | None = None) -> Visit:
        return Visit(block, batch, combine(block, row)[:, 0], restore, design.copies(batch))

    if estimate.noise is None:
        return visit
    return partial(visit, restore=lambda batch: visit(design.block(batch), batch))


def over_rows(
    estimate: Estimate,
    function: Callable[[Visit], T],
    merge: Callable[[T, T], T],
    *,
    width: int = 1,
    ordered: bool = True,
) -> T:
    """Map a function over the fitted rows, and merge the results of neighbouring blocks.

    The residual sum of squares is checked on the way, for what the fingerprint leaves out.
    """
    solution, problem, visit_of = estimate.solution, estimate.rows, visitor(estimate)
    unit = float(unit_of(solution))

    def on_block(block: Block, batch: Batch) -> tuple[T, float]:
        visit = visit_of(block, batch)
        relative = visit.scaled(unit)
        repeated = relative if visit.counts is None else relative * visit.counts
        return function(visit), float(np.einsum("i,i", relative, repeated))

    result, squares = problem.reduce(
        on_block, lambda a, b: (merge(a[0], b[0]), a[1] + b[1]), width=width, ordered=ordered
    )
    require_unchanged(squares, solution, iterated=bool(solution.n_iter))
    return result


def unit_of(solution: Solution | StackedSolutions) -> Floats:
    """Return the unit in which each response's residuals are squared, so that none overflows."""
    residual, explained = solution.residual_norm, solution.explained_norm
    return np.where(residual, residual, np.where(explained, explained, 1.0))


def require_unchanged(
    squares: Vector | float, solution: Solution | StackedSolutions, *, iterated: bool
) -> None:
    """Refuse residuals whose sum of squares, in that unit, is not the solution's."""
    residual = solution.residual_norm
    tolerance = np.maximum(1e-11, 10.0 ** (2 - solution.digits))
    if iterated:  # Its residuals are measured well, however far it got.
        # This is all of the residual, if it interpolates.
        rounding = 1e-10 * total_norm(solution.explained_norm, residual) / unit_of(solution)
        tolerance = np.minimum(tolerance, 1e-8) + rounding
    if not np.where(residual, abs(squares - 1.0) <= tolerance, squares <= 1e-24).all():
        raise data_changed()


def each_row(estimate: Estimate, function: Callable[[Visit], Array], *, width: int = 1) -> Array:
    """Return a function's values for all the fitted rows, computing `width` numbers for each."""
    parts = over_rows(estimate, lambda visit: [function(visit)], list.__add__, width=width)
    return np.concatenate(parts)


def positions(estimate: Estimate) -> Indices:
    """Return where each fitted row stands in the data."""
    sample = estimate.sample
    dropped = sample.left_out or estimate.absorbed
    if estimate.problem is not None and not dropped:
        return np.arange(sample.rows)
    return each_row(estimate, lambda visit: visit.batch.position_array())


def roots(estimate: Estimate) -> Vector:
    """Return √w, where w includes any count."""
    return each_row(estimate, lambda visit: visit.block.roots())


def residuals(estimate: Estimate) -> Vector:
    """Return y − ŷ, unweighted."""
    values = each_row(estimate, lambda visit: visit.original.residuals.high)
    return values if estimate.solution.residual_norm else np.zeros_like(values)


def fitted(estimate: Estimate) -> Vector:
    """Return ŷ, with any offset."""
    return each_row(estimate, fitted_values(estimate))


def fitted_values(estimate: Estimate) -> Callable[[Visit], Vector]:
    """Return the function that finds ŷ in some rows."""
    design, response = estimate.design, estimate.design.predictors + estimate.response
    row = estimate.solution.fitted_row(design.size)

    def on_rows(visit: Visit) -> Vector:
        if design.absorbed is None:
            return design.with_offset(combine(visit.original.block, row)[:, 0], visit.batch)
        y = combine(design.block(visit.batch), Double(np.eye(1, design.size, response)).stacked())
        return design.with_offset(y[:, 0] - visit.residuals, visit.batch)

    return on_rows


def noise_weights(estimate: Estimate) -> Callable[[Visit], Vector]:
    """Return the function that finds what a noise model multiplied some rows' weights by."""
    parts, fitted_of = estimate.noise.parts if estimate.noise else (), fitted_values(estimate)

    def on_rows(visit: Visit) -> Vector:
        weights, values = np.ones(visit.block.rows), fitted_of(visit)
        for part in parts:
            weights *= part.weights(visit.batch, values, visit.original.scaled(1.0))
        return weights

    return on_rows
