"""Stand-ins for a `Problem`, which let the direct solver work on other rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Protocol, TypeVar

from hatfit.engines.problem import data_changed
from hatfit.errors import DataError
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.block import Block
from hatfit.numerics.gram import Gram, GramBuilder
from hatfit.numerics.products import added, residual_products, transformed
from hatfit.numerics.types import ParallelMap, Vector
from hatfit.solvers import direct
from hatfit.solvers.direct import Layout, NormalEquations
from hatfit.solvers.solution import Solution

T = TypeVar("T")


@dataclass(frozen=True, slots=True, eq=False)
class Columns:
    """A `Layout` that is not a design's."""

    size: int
    predictors: int
    intercept: bool
    precision: Vector
    expansion: Stack | None = None


def gram_of(block: Block, refusal: Callable[[], DataError] = data_changed) -> Gram:
    """Return the Gram matrix of one block, or raise the `refusal` if a value is not finite."""
    builder = GramBuilder()
    if not builder.add(block) or (gram := builder.finish()) is None:
        raise refusal()
    return gram


class Reduction(Protocol):
    """Maps a function over some blocks, and merges the results."""

    def __call__(self, function: Callable[[Block], T], merge: Callable[[T, T], T], /) -> T: ...  # noqa: D102


@dataclass(frozen=True, slots=True, eq=False)
class Blocks:
    """Passes over any blocks."""

    reduce: Reduction
    refusal: Callable[[], DataError] = data_changed
    parallel: ParallelMap = map

    @staticmethod
    def held(blocks: Callable[[], Iterable[Block]], parallel: ParallelMap = map) -> "Blocks":
        """Return passes over blocks that a function computes in memory."""
        return Blocks(
            lambda each, merge: reduce(merge, parallel(each, blocks())), overflow, parallel
        )

    def gram(self) -> Gram:
        """Return the Gram matrix."""
        return self.reduce(lambda block: gram_of(block, self.refusal), Gram.merged)

    def solve(self, layout: Layout) -> list[Solution]:
        """Return the least-squares solution for each response."""
        direct.require_memory(layout.size)
        return direct.solve(NormalEquations(layout, self.gram(), self))

    def transformed_gram(self, matrix: Stack) -> Gram:
        """Return the Gram matrix of the ones and of each combination in `matrix`."""
        return self.reduce(
            lambda block: gram_of(transformed(block, matrix), self.refusal), Gram.merged
        )

    def residual_products(self, matrix: Stack) -> Stack:
        """Return Σ w r x for each column x, then Σ w r², for each combination r in `matrix`."""
        return self.reduce(lambda block: residual_products(block, matrix), added)


def overflow() -> DataError:
    """Return the error for rows of a penalty, or of the N × N form, that are not finite."""
    return DataError("the penalised values overflow. Measure the columns in larger units.")
