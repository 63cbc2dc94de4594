"""How the rows of a batch are divided among groups."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from hatfit.data.source import Batch, Labels
from hatfit.design.design import Design
from hatfit.design.screen import Screen
from hatfit.engines.cross_products import not_finite
from hatfit.engines.grouping.keys import Keys, groups_of, keys_of
from hatfit.engines.problem import Problem
from hatfit.errors import DataError
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.fingerprint import Fingerprint, fingerprint_of
from hatfit.numerics.numbering import Runs
from hatfit.numerics.types import Indices, Mask, ParallelMap

_LEAST_SPLIT = 1 << 16
_ROWS_EACH = 200  # With so many rows of a group in a task, merging its matrix costs little.
_LEAST_VALUES, _MOST_ROWS, _MOST_COPIED = 2 << 20, 4 << 20, 16 << 20  # Of a task.
_MOST_RUNS = 1 << 17  # Copying rows to the ends of more runs than this misses the cache.


class Piece(NamedTuple):
    """The used rows of some neighbouring groups, sorted by group.

    Attributes
    ----------
    first, bounds
        Group ``first + k`` has the block's rows from ``bounds[k]`` to ``bounds[k + 1]``.
    batch, rows
        The block was made of these rows of the batch.
    """

    block: Block
    first: int
    bounds: Indices
    batch: Batch
    rows: Indices | slice = slice(None)

    @property
    def groups(self) -> slice:
        """Its groups."""
        return slice(self.first, self.first + len(self.bounds) - 1)

    def by_row(self, numbers: Indices) -> Indices:
        """Given a number for every group, return that of each row."""
        return numbers[self.groups].repeat(np.diff(self.bounds))


class Division(NamedTuple):
    """A batch, divided.

    Attributes
    ----------
    sizes, zero_weight, excluded
        Each group's rows, used or not, and how many of them have weight zero or are excluded.
    tasks
        Each yields the pieces of some groups that are in no other task.
    order
        Tells how the rows of different groups alternate.
    """

    keys: Keys
    sizes: Indices
    zero_weight: Indices
    excluded: Indices
    tasks: Sequence[Callable[[], Iterator[Piece]]]
    order: Fingerprint = Fingerprint()


class Split(Protocol):
    """A way to divide rows. It holds no data."""

    def design_of(self, group: int) -> Design:
        """Return the design of one group, which has a single response."""

    def task_rows(self, problem: Problem) -> int:
        """Return how many rows to divide at a time. It depends on the data alone."""

    def divided(self, batch: Batch, parallel: ParallelMap) -> Division:
        """Divide a batch."""


@dataclass(frozen=True, slots=True)
class ByKeys:
    """Divides rows by their values in some columns. A missing key is a group with no used row."""

    design: Design
    screen: Screen
    by: Sequence[str]

    def design_of(self, group: int) -> Design:
        """Return the design, which all the groups share."""
        return self.design

    def task_rows(self, problem: Problem) -> int:
        """Give a task many rows of each group that it meets, as each has a matrix to merge."""
        rows = max(1, problem.expected_rows)
        if rows < _LEAST_SPLIT:
            return rows
        codes = groups_of(keys_of(problem.rows.head, self.by))[0]
        seen = int(codes.max()) + 1
        met = seen * len(codes) // (len(codes) - seen + 1)  # Few repeats mean many more groups.
        most = max(1, _LEAST_VALUES // self.design.dense_size, min(met * _ROWS_EACH, _MOST_ROWS))
        tasks = 1 << ((rows - 1) // most).bit_length()
        return -(-rows // tasks)

    def divided(self, batch: Batch, parallel: ParallelMap) -> Division:
        """Sort the used rows by group, and cut them between groups into tasks."""
        design, screen = self.design, self.screen
        codes, keys = groups_of(keys_of(batch, self.by))
        count, step = len(keys[0]), design.slice_rows(copied=True)
        left_out = np.flatnonzero(~passing(screen, batch, 4 * step))
        unused = np.bincount(codes[left_out], minlength=count)
        zero_weight, excluded = np.zeros((2, count), int)
        if len(left_out):
            included = screen.included(batch)
            excluded = np.bincount(codes[~included], minlength=count)
            if screen.weights is not None:
                zeros = screen.weights.zeros(batch, included)
                zero_weight = np.bincount(codes[zeros], minlength=count)
        codes[left_out] = count
        runs = Runs.of(codes, count + 1)
        bounds = runs.bounds[:-1]
        columns = {name: each for name, each in batch.columns.items() if name in design.reads}
        rows = _sorted(Batch(columns, batch.positions, batch.locate), runs, parallel)

        def pieces(first: int, end: int) -> Iterator[Piece]:
            own = bounds[first : end + 1]
            for start in range(own[0], own[-1], 2 * step):
                part = rows(slice(start, stop := min(own[-1], start + 2 * step)))
                yield Piece(design.block(part), first, own.clip(start, stop) - start, part)

        cuts = np.unique([*bounds.searchsorted(np.arange(0, bounds[-1], step)), count]).tolist()
        tasks = [partial(pieces, *pair) for pair in pairwise(cuts)]
        others = (each for name, each in columns.items() if name not in design.inputs)
        response = [Double.of(each) for each in others if isinstance(each, np.ndarray)]
        order = fingerprint_of(Block(len(batch), response))
        return Division(keys, np.diff(bounds) + unused, zero_weight, excluded, tasks, order)


def _sorted(batch: Batch, runs: Runs, parallel: ParallelMap) -> Callable[[slice], Batch]:
    """Return the function that gives a slice of the sorted rows.

    Sorting a copy is up to four times as fast as picking each slice's rows, and takes memory.
    """
    if runs.places is None:
        return batch.__getitem__
    if len(batch) * len(batch.columns) > _MOST_COPIED or len(runs.bounds) > _MOST_RUNS:
        order = runs.arranged(np.arange(len(batch)))
        return lambda rows: picked(batch, order[rows])

    def arranged(column: Any) -> Any:
        if isinstance(column, Labels):
            return replace(column, codes=runs.arranged(column.codes))
        return runs.arranged(column)

    if len(batch) < _LEAST_SPLIT:  # Handing a column to a thread would take longer.
        parallel = map
    positions, *columns = parallel(arranged, [batch.position_array(), *batch.columns.values()])
    return Batch(
        dict(zip(batch.columns, columns, strict=True)), positions, batch.locate
    ).__getitem__


def passing(screen: Screen, batch: Batch, step: int) -> Mask:
    """Tell which rows pass a screen, which copies no more than `step` of them at a time."""
    passed = np.zeros(len(batch), bool)
    numbered = Batch(batch.columns, range(len(batch)), batch.place)
    for part in numbered.slices(step):
        rows = screen.apply(part).batch.positions
        passed[slice(rows.start, rows.stop) if isinstance(rows, range) else rows] = True
    return passed


def picked(batch: Batch, rows: Indices) -> Batch:
    """Return ``batch[rows]``, at a cost that does not grow with the batch."""
    if not isinstance(batch.positions, range):
        return batch[rows]
    columns = {name: column[rows] for name, column in batch.columns.items()}
    return Batch(columns, rows + batch.positions.start, batch.locate)


def unusable(split: Split, piece: Piece, run: int) -> DataError:
    """Return the error for a run of rows that holds a value which is not finite."""
    rows = np.arange(len(piece.batch))[piece.rows][piece.bounds[run] : piece.bounds[run + 1]]
    return not_finite(split.design_of(piece.first + run), piece.batch[rows])
