"""A least-squares problem: a design, its rows, and the passes that solvers make over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Protocol, TypeAlias, TypeVar

import numpy as np

from hatfit.data.rebatch import Rebatched
from hatfit.data.source import Batch
from hatfit.design.design import Design
from hatfit.design.screen import Screen
from hatfit.engines.cross_products import CrossProducts, Sample, hashing, sum_up
from hatfit.engines.rows import Placeless, Rows, no_rows, skipping_none
from hatfit.engines.threads import local
from hatfit.errors import DataError
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.block import Block
from hatfit.numerics.fingerprint import Fingerprint, fingerprint_of
from hatfit.numerics.gram import Gram, GramBuilder
from hatfit.numerics.products import added, residual_products, transformed
from hatfit.numerics.simd import BLOCK_ROWS
from hatfit.numerics.types import Array, ParallelMap

T = TypeVar("T")
Piece: TypeAlias = tuple[Block, Batch]
# Turns the block of some rows into the one that is summed in its place. It holds no `Problem`.
RowMap: TypeAlias = Callable[[Block, Batch], Block]

_LEAST_TASK, _LONGEST_TASK = 5e5, 1e8  # In cycles.
_WIDE = 150  # Beyond so many columns, a merge for each of a file's own batches would be felt.


class Passes(Protocol):
    """The later passes that the direct solver may need. A `Problem` explains each."""

    @property
    def parallel(self) -> ParallelMap: ...  # noqa: D102
    def transformed_gram(self, matrix: Stack) -> Gram: ...  # noqa: D102
    def residual_products(self, matrix: Stack) -> Stack: ...  # noqa: D102


class Accelerator(Protocol):
    """The same rows on a device, such as a GPU."""

    def summed(self, problem: "Problem") -> tuple[CrossProducts, Passes] | None:
        """Make the first pass there and offer the later ones, unless the rows need the host."""


def data_changed() -> DataError:
    """Return the error for data that is no longer what was fitted."""
    return DataError(
        "the data has changed since it was fitted. hatfit keeps no copy of it, and reads it "
        "again for some results.\n  Fit again, or give hatfit a copy that you do not modify. A "
        "lazy query must give the same rows in the same order each time: collect or persist it."
    )


def rows_moved() -> DataError:
    """Return the error for the same rows in another order."""
    return DataError(
        "the order of the rows has changed since they were first read, and this result depends on "
        "it.\n  Do not shuffle or sort the data in place. A lazy join, merge or group_by may give "
        "another order each time: sort, collect or persist it."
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


@dataclass(frozen=True, slots=True, eq=False)
class Problem:
    """A design and its rows.

    Attributes
    ----------
    sample
        What the first pass found, once it is made. Later passes must find the same rows.
    row_map
        What later passes do to each block first: the one home of reweighting and whitening.
    device
        Where the rows lie, unless a first pass has been made on the host.
    watched
        Whether the user has had the chance to change rows in memory since the first pass.
    gram
        That of the mapped rows, if whoever made the map could derive it without a pass.
    """

    design: Design
    rows: Rows
    screen: Screen
    sample: Sample | None = None
    row_map: RowMap | None = None
    device: Accelerator | None = None
    watched: bool = False
    gram: Gram | None = None

    @property
    def expected_rows(self) -> int:
        """The number of rows, or an estimate of it."""
        return self.rows.source.expected_rows

    @property
    def in_memory(self) -> bool:
        """Whether a further pass is cheap."""
        return self.rows.source.in_memory

    @property
    def parallel(self) -> ParallelMap:
        """How to share out work on large matrices, which is done on this machine."""
        return local(self.rows.engine).map

    @property
    def from_pandas(self) -> bool:
        """Whether tables of results should be pandas frames."""
        return self.rows.source.index(None) is not None

    def cross_products(self, *, exact: bool = True) -> CrossProducts:
        """Make the first pass. If it was made before, the rows must still be the same."""
        design, screen, before = self.design, self.screen, self.sample
        if self.row_map is not None:
            gram = self.gram or self._gram()
            if before is not None and before.is_counted:
                gram = replace(gram, rows=before.nobs)
            return CrossProducts(gram, before or Sample(gram.rows))
        like = (before and before.fingerprint) or hashing(design)
        found = self._run(
            Placeless(partial(sum_up, design, screen, exact, like)), CrossProducts.merged
        )
        if found is None:
            raise DataError("the data has no rows.")
        if before is not None:
            self._verify(found.sample, ordered=False)
        return found

    def after(self, found: CrossProducts) -> "Problem":
        """Return the problem that knows what its first pass found, which must be some rows."""
        if found.gram is None:
            raise no_rows(self.screen.emptiest(self.rows.head))
        return self.counted(found.full_sample(self.design))

    def counted(self, sample: Sample) -> "Problem":
        """Return the problem that knows its sample. If it knew one, this must be the same."""
        if self.sample is not None:
            self._verify(sample, ordered=False)
            return self
        return Problem(self.design, self.rows, self.screen, sample, self.row_map)

    def released(self) -> "Problem":
        """Return the problem as a fit keeps it, while the user can change its rows."""
        fields = self.design, self.rows, self.screen, self.sample, self.row_map, self.device
        return Problem(*fields, watched=True)

    def mapped(self, row_map: RowMap) -> "Problem":
        """Return the problem whose later passes see the blocks that a function makes of these."""
        if (first := self.row_map) is None:
            return replace(self, row_map=row_map)
        return replace(
            self, row_map=lambda block, batch: row_map(first(block, batch), batch), gram=None
        )

    def transformed_gram(self, matrix: Stack) -> Gram:
        """Return the Gram matrix of the ones and of each combination of columns in `matrix`."""
        return self.gram_of(lambda block, _: transformed(block, matrix), width=matrix.shape[1])

    def gram_of(self, row_map: RowMap, *, width: int = 1, ordered: bool = False) -> Gram:
        """Return the Gram matrix of the blocks that a function makes of the design's."""
        return self.mapped(row_map)._gram(width, ordered)

    def _gram(self, width: int = 1, ordered: bool = False) -> Gram:
        def on_pieces(pieces: Iterator[Piece]) -> Gram | None:
            builder = GramBuilder()
            if not all(builder.add(block) for block, _ in pieces):
                raise data_changed()
            return builder.finish()

        return self.reduce_pieces(on_pieces, Gram.merged, width=width, ordered=ordered)

    def residual_products(self, matrix: Stack) -> Stack:
        """Return Σ w r x for each column x, then Σ w r², for each combination r in `matrix`."""
        return self.reduce(
            lambda block, _: residual_products(block, matrix), added, width=0, ordered=False
        )

    def reduce(
        self,
        function: Callable[[Block, Batch], T],
        merge: Callable[[T, T], T],
        *,
        width: int = 1,
        ordered: bool = True,
    ) -> T:
        """Map a function over the blocks of the rows that are used, and merge the results.

        It is also given the block's rows of data. `width` is how many numbers it computes for
        each row, which sets the size of the blocks. Unless the result is `ordered`, as a sum is
        not, the rows may come in another order than in the first pass.
        """

        def on_pieces(pieces: Iterator[Piece]) -> T | None:
            return reduce(skipping_none(merge), (function(*piece) for piece in pieces), None)

        return self.reduce_pieces(on_pieces, merge, width=width, ordered=ordered)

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
        ordered: bool = True,
        rows_per_task: int | None = None,
    ) -> T:
        """Like `reduce`, for a function that carries state across all the blocks of one task."""
        design, screen, sample, row_map = self.design, self.screen, self.sample, self.row_map
        all_used = sample is not None and not sample.left_out
        rows = design.slice_rows(copied=not all_used, width=width)
        like = sample.fingerprint if sample and (self.watched or not self.in_memory) else None
        merged = skipping_none(merge)

        def on_batch(batch: Batch) -> tuple[T | None, Sample]:
            seen: list[Sample] = []

            def pieces() -> Iterator[Piece]:
                for part in batch.slices(rows):
                    if len(used := part if all_used else screen.apply(part).batch):
                        block = design.block(used)
                        seen.append(_seen(block, like))
                        yield block if row_map is None else row_map(block, used), used

            return function(pieces()), reduce(Sample.merged, seen) if seen else Sample()

        found = self._run(
            on_batch, lambda a, b: (merged(a[0], b[0]), a[1].merged(b[1])), rows_per_task
        )
        if found is None or found[0] is None:
            raise no_rows() if sample is None else data_changed()
        self._verify(found[1], ordered=ordered)
        return found[0]

    def _verify(self, seen: Sample, *, ordered: bool) -> None:
        """Refuse rows that are not those of the first pass."""
        if (first := self.sample) is None:
            return
        ours, theirs = first.fingerprint, seen.fingerprint
        if seen.rows != first.rows or (ours and theirs and ours.content != theirs.content):
            raise data_changed()
        if ordered and ours and theirs and ours.order != theirs.order:
            raise rows_moved()

    def _run(
        self, function: Callable[[Batch], T], merge: Callable[[T, T], T], rows: int | None = None
    ) -> T | None:
        source, design = self.rows.source, self.design
        rows = rows or task_rows(source.expected_rows, design.size, design.dense_size)
        if design.size > _WIDE and not source.in_memory:
            source = Rebatched(source, rows)
        return self.rows.engine.reduce(source, rows, function, merge)


def _seen(block: Block, like: Fingerprint | None) -> Sample:
    return Sample(block.rows, fingerprint=like and fingerprint_of(block, like))
