"""Further regressions on a fit's rows, or on its factor, made by the same direct solver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hatfit.design.design import Design
from hatfit.engines.problem import data_changed
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram, GramBuilder
from hatfit.numerics.products import added, residual_products, transformed
from hatfit.numerics.types import Vector
from hatfit.solvers import direct
from hatfit.solvers.solution import Solution
from hatfit.stats.estimate import Estimate
from hatfit.stats.residuals import Visit, over_rows

# Maps a function over some blocks, and merges the results.
Blocks = Callable[[Callable[[Block], Any], Callable[[Any, Any], Any]], Any]


def gram_of(block: Block) -> Gram:
    """Return the Gram matrix of one block."""
    builder = GramBuilder()
    if not builder.add(block) or (gram := builder.finish()) is None:
        raise data_changed()
    return gram


def with_responses(block: Block, design: Design, columns: Sequence[Double]) -> Block:
    """Return a block of [1 Φ] followed by these columns, in place of the design's responses."""
    dense = [*block.dense[: -len(design.responses)], *columns]
    places, m = block.places, design.predictors
    if places is not None:
        at = m - block.sparse.width
        places = np.insert(places[places < m], at, m + np.arange(len(columns)))
    return replace(block, dense=dense, places=places)


@dataclass(frozen=True, eq=False)
class Regression:
    """Blocks whose last column is the response: both the solver's `Layout` and its `Passes`.

    `rounding` is the relative rounding in each of the other columns, the ones included.
    """

    blocks: Blocks
    rounding: Vector
    intercept: bool
    expansion: None = None

    @property
    def predictors(self) -> int:
        """The number of columns before the response."""
        return len(self.rounding)

    @property
    def size(self) -> int:
        """The number of columns."""
        return self.predictors + 1

    @property
    def precision(self) -> Vector:
        """The relative rounding in each column."""
        return np.append(self.rounding, 2.0**-52)

    def gram(self, *, exact: bool) -> Gram:
        """Return the Gram matrix, which is always exact."""
        gram: Gram = self.blocks(gram_of, Gram.merged)
        return gram

    def transformed_gram(self, matrix: Stack) -> Gram:
        """Return the Gram matrix of some combinations of the columns."""
        gram: Gram = self.blocks(lambda block: gram_of(transformed(block, matrix)), Gram.merged)
        return gram

    def residual_products(self, matrix: Stack) -> Stack:
        """Return the products of the columns with some combinations of them."""
        products: Stack = self.blocks(lambda block: residual_products(block, matrix), added)
        return products

    def solve(self) -> Solution:
        """Return the solution, with its geometry."""
        return direct.solve(self, self)[0]


def on_fitted_rows(
    estimate: Estimate, make: Callable[[Visit], Block], *, intercept: bool, extra: int = 0
) -> Solution:
    """Solve for the blocks that `make` gives: the model's columns, `extra` more, and a response."""

    def blocks(function: Callable[[Block], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return over_rows(estimate, lambda visit: function(make(visit)), merge)

    own = estimate.design.precision[: estimate.design.predictors]
    return Regression(blocks, np.append(own, np.full(extra, 2.0**-48)), intercept).solve()
