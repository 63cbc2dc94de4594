"""Stand-ins for a `Problem`, which let the direct solver work on other rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

from hatfit.errors import DataError
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.block import Block
from hatfit.numerics.gram import Gram, GramBuilder
from hatfit.numerics.products import added, residual_products, transformed
from hatfit.numerics.types import Vector
from hatfit.solvers.direct import Layout, Passes


@dataclass(frozen=True, slots=True, eq=False)
class Columns:
    """A `Layout` that is not a design's."""

    size: int
    predictors: int
    intercept: bool
    precision: Vector
    expansion: Stack | None = None

    @staticmethod
    def taken_as_exact(layout: Layout) -> "Columns":
        """Return a layout in which no column is aliased for being within rounding of others."""
        exact = 0.0 * layout.precision
        return Columns(layout.size, layout.predictors, layout.intercept, exact, layout.expansion)


@dataclass(frozen=True, slots=True, eq=False)
class Held:
    """Passes over rows in memory, whose blocks a function gives. `each` maps over them in order."""

    blocks: Callable[[], Iterable[Block]]
    each: Callable[[Callable[[Block], Gram], Iterable[Block]], Iterable[Gram]] = map

    def gram(self, *, exact: bool = True) -> Gram:
        """Return the Gram matrix, always in double-double."""
        return reduce(Gram.merged, self.each(_gram_of, self.blocks()))

    def transformed_gram(self, matrix: Stack) -> Gram:
        """Return the Gram matrix of the ones and of each combination in `matrix`."""
        grams = self.each(lambda block: _gram_of(transformed(block, matrix)), self.blocks())
        return reduce(Gram.merged, grams)

    def residual_products(self, matrix: Stack) -> Stack:
        """Return Σ w r x for each column x, then Σ w r², for each combination r in `matrix`."""
        return reduce(added, (residual_products(block, matrix) for block in self.blocks()))


@dataclass(frozen=True, slots=True, eq=False)
class Summed:
    """Passes whose first has been made already."""

    first: Gram
    passes: Passes

    def gram(self, *, exact: bool = True) -> Gram:
        """Return the Gram matrix."""
        return self.first

    def transformed_gram(self, matrix: Stack) -> Gram:
        """Make this pass over the rows."""
        return self.passes.transformed_gram(matrix)

    def residual_products(self, matrix: Stack) -> Stack:
        """Make this pass over the rows."""
        return self.passes.residual_products(matrix)


def _gram_of(block: Block) -> Gram:
    builder = GramBuilder()
    if not builder.add(block) or (gram := builder.finish()) is None:
        raise DataError("the penalised values overflow. Measure the columns in larger units.")
    return gram
