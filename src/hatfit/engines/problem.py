"""A least-squares problem: a design, its rows, and the passes that solvers make over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from hatfit.data.rebatch import Rebatched
from hatfit.data.source import Batch
from hatfit.design.design import Design
from hatfit.design.screen import Screen
from hatfit.engines.rows import Placeless, Rows, no_rows, skipping_none
from hatfit.engines.tally import Sample, Tally, may_trust, tally
from hatfit.engines.threads import Threads
from hatfit.errors import DataError
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.block import Block
from hatfit.numerics.gram import Gram, GramBuilder
from hatfit.numerics.products import added, residual_products, transformed
from hatfit.numerics.simd import BLOCK_ROWS
from hatfit.numerics.types import Array, Spread

T = TypeVar("T")
Piece = tuple[Block, Batch]

_LEAST_TASK, _LONGEST_TASK = 5e5, 1e8  # In cycles.
_WIDE = 150  # Beyond so many columns, a merge for each of a file's own batches would be felt.


def data_changed() -> DataError:
    """Return the error for data that is no longer what was fitted."""
    return DataError(
        "the data has changed since it was fitted. hatfit keeps no copy of it, and reads it again "
        "for per-row results.\n  Fit again, or give hatfit a copy that you do not modify."
    )


def task_rows(rows: int, size: int, dense: int) -> int:
    """Choose the rows of a task from the shape alone, so that threads cannot change any bit.

    More tasks balance the load, and each costs a merge of `size` squared numbers.
    """
    cycles = dense * (dense / 4 + 3) + (size > dense) * 50
    if rows * cycles < 4 * _LEAST_TASK:
        return max(rows, 1)
    tasks = 1 << int(np.log2(rows * cycles / _LEAST_TASK) / 2)
    least = max(BLOCK_ROWS, 12 * size if size == dense else size * size * 100 / cycles)
    while rows / tasks * cycles > _LONGEST_TASK:
        tasks *= 2
    while tasks > 1 and rows / tasks < (least if tasks > 2 else least / 8):
        tasks //= 2
    return -(-rows // (tasks * BLOCK_ROWS)) * BLOCK_ROWS


@dataclass(slots=True, eq=False)
class Problem:
    """A design and its rows. The first pass leaves an account of them in `sample`.

    With `keeps_gram`, it also leaves its Gram matrix in `summed`.
    """

    design: Design
    rows: Rows
    screen: Screen
    sample: Sample | None = None
    keeps_gram: bool = field(default=False, kw_only=True)
    summed: Gram | None = field(default=None, init=False)
    summed_exactly: bool = field(default=False, init=False)

    @property
    def expected_rows(self) -> int:
        """The number of rows, or an estimate of it."""
        return self.rows.source.expected_rows

    @property
    def in_memory(self) -> bool:
        """Whether a further pass is cheap."""
        return self.rows.source.in_memory

    @property
    def on_device(self) -> bool:
        """Whether a Gram matrix that need not be exact is summed on a device, such as a GPU."""
        return False

    @property
    def spread(self) -> Spread:
        """How to share out work on large matrices, which is done on this machine."""
        engine = self.rows.engine
        return engine.map if isinstance(engine, Threads) else map

    @property
    def from_pandas(self) -> bool:
        """Whether tables of results should be pandas frames."""
        return self.rows.source.index(None) is not None

    def tally(self, *, exact: bool = True) -> Tally:
        """Make the first pass."""
        design, screen = self.design, self.screen
        trusting = may_trust(design, screen)
        on_batch = partial(tally, design, screen, exact=exact, trusting=trusting)
        found = self._run(Placeless(on_batch), Tally.merged)
        if found is None:
            raise DataError("the data has no rows.")
        return found

    def gram(self, *, exact: bool = True) -> Gram:
        """Return the Gram matrix of [1 Φ Y]."""
        found = self.tally(exact=exact)
        if found.gram is None:
            raise no_rows(self.screen.emptiest(self.rows.head))
        self.sample = found.full_sample(self.design)
        if self.keeps_gram:
            self.summed, self.summed_exactly = found.gram, exact
        return found.gram

    def transformed_gram(self, matrix: Stack) -> Gram:
        """Return the Gram matrix of the ones and of each combination of columns in `matrix`."""
        return self.gram_of(lambda block, _: transformed(block, matrix), width=matrix.shape[1])

    def gram_of(self, function: Callable[[Block, Batch], Block], *, width: int = 1) -> Gram:
        """Return the Gram matrix of the blocks that a function makes of the design's."""

        def on_pieces(pieces: Iterator[Piece]) -> Gram | None:
            builder = GramBuilder()
            if not all(builder.add(function(block, batch)) for block, batch in pieces):
                raise data_changed()
            return builder.finish()

        return self.reduce_pieces(on_pieces, Gram.merged, width=width)

    def residual_products(self, matrix: Stack) -> Stack:
        """Return Σ w r x for each column x, then Σ w r², for each combination r in `matrix`."""
        return self.reduce(lambda block, _: residual_products(block, matrix), added, width=0)

    def reduce(
        self, function: Callable[[Block, Batch], T], merge: Callable[[T, T], T], *, width: int = 1
    ) -> T:
        """Map a function over the blocks of the rows that are used, and merge the results.

        It is also given the block's rows of data. `width` is how many numbers it computes for
        each row, which sets the size of the blocks.
        """

        def on_pieces(pieces: Iterator[Piece]) -> T | None:
            return reduce(skipping_none(merge), (function(*piece) for piece in pieces), None)

        return self.reduce_pieces(on_pieces, merge, width=width)

    def collect(self, function: Callable[[Block, Batch], Array], *, width: int = 1) -> Array:
        """Return a function's values for all the rows that are used, in order."""
        parts = self.reduce(lambda *piece: [function(*piece)], list.__add__, width=width)
        return np.concatenate(parts)

    def reduce_pieces(
        self,
        function: Callable[[Iterator[Piece]], T | None],
        merge: Callable[[T, T], T],
        *,
        width: int = 1,
    ) -> T:
        """Like `reduce`, for a function that carries state across the blocks of one task."""
        design, screen, sample = self.design, self.screen, self.sample
        all_used = sample is not None and not sample.incomplete and not sample.weightless
        rows = design.slice_rows(copied=not all_used, width=width)

        def pieces(batch: Batch) -> Iterator[Piece]:
            for part in batch.slices(rows):
                if len(used := part if all_used else screen.apply(part).batch):
                    yield design.block(used), used

        result = self._run(lambda batch: function(pieces(batch)), skipping_none(merge))
        if result is None:
            raise no_rows() if sample is None else data_changed()
        return result

    def _run(self, function: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T | None:
        source, design = self.rows.source, self.design
        rows = task_rows(source.expected_rows, design.size, design.dense_size)
        if design.size > _WIDE and not source.in_memory:
            source = Rebatched(source, rows)
        return self.rows.engine.reduce(source, rows, function, merge)
