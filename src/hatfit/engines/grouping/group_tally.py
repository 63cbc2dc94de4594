"""The pass of a grouped fit: each group's Gram matrix, and an account of its rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hatfit.data.rebatch import Rebatched, joined_column
from hatfit.data.source import Batch, Column, Labels
from hatfit.design.design import Design
from hatfit.design.screen import Screen
from hatfit.engines.cross_products import CrossProducts, Sample, not_finite
from hatfit.engines.grouping.keys import Keys, groups_of, keys_of
from hatfit.engines.problem import Problem
from hatfit.engines.rows import Placeless
from hatfit.errors import DataError
from hatfit.machine import usable_memory
from hatfit.numerics.batched import Grams
from hatfit.numerics.double import Double
from hatfit.numerics.numbering import Runs
from hatfit.numerics.types import Floats, Indices, Vector

USED, INCOMPLETE, WEIGHTLESS = range(3)

_LEAST_SPLIT, _ROWS_EACH = 1 << 16, 200
_LEAST_VALUES, _MOST_VALUES = 2 << 20, 16 << 20  # Of a task, which sorts a copy of its rows.


@dataclass(frozen=True, slots=True, eq=False)
class GroupTally:
    """A `Tally` for each group. Rows whose key is missing form groups too, with none used.

    Attributes
    ----------
    counts
        Each group's rows: `USED`, `INCOMPLETE` and `WEIGHTLESS`.
    ranges
        For each input whose range the Gram matrix does not know, each group's least and greatest.
    """

    keys: Keys
    grams: Grams
    counts: Indices
    log_weights: Vector
    ranges: dict[str, Floats]

    @staticmethod
    def empty(keys: Keys, size: int, inputs: Sequence[str]) -> "GroupTally":
        """Return the tally of groups with no rows yet."""
        count = len(keys[0])
        _require_memory(count, size)
        ranges = {name: np.full((count, 2), np.nan) for name in inputs}
        counts = np.zeros((count, 3), np.int64)
        return GroupTally(keys, Grams.zeros(count, size), counts, np.zeros(count), ranges)

    def __len__(self) -> int:
        return len(self.counts)

    def of(self, group: int) -> CrossProducts:
        """Return one group's tally."""
        used, incomplete, weightless = self.counts[group].tolist()
        ranges = {name: extents[group, :, None] for name, extents in self.ranges.items()}
        sample = Sample(used, incomplete, weightless, float(self.log_weights[group]), ranges)
        return CrossProducts(self.grams.gram(group, used), sample)

    def widen(self, name: str, groups: Indices, least: Vector, greatest: Vector) -> None:
        """Extend an input's range in some distinct groups."""
        extents = self.ranges[name]
        extents[groups, 0] = np.fmin(extents[groups, 0], least)
        extents[groups, 1] = np.fmax(extents[groups, 1], greatest)


def tally_groups(problem: Problem, by: Sequence[str]) -> GroupTally:
    """Sum up every group in one pass."""
    rows, task = problem.rows, _task_rows(problem, by)
    on_batch = Placeless(partial(_tally_batch, problem.design, problem.screen, by))
    source = rows.source if problem.in_memory else Rebatched(rows.source, task, _MOST_VALUES // 2)
    parts = rows.engine.reduce(source, task, on_batch, _piled)
    if parts is None:
        raise DataError("the data has no rows.")
    return _merged(parts)


def _task_rows(problem: Problem, by: Sequence[str]) -> int:
    """Give a task many rows of each group that it meets, as each has a matrix to merge."""
    rows, width = max(1, problem.expected_rows), problem.design.dense_size
    tasks = 1 if rows < _LEAST_SPLIT else 2
    if rows * width > tasks * _LEAST_VALUES:
        codes = groups_of(keys_of(problem.rows.head, by))[0]
        seen = int(codes.max()) + 1
        met = seen * len(codes) // (len(codes) - seen + 1)  # Few repeats mean many more groups.
        most = max(width, _LEAST_VALUES, min(met * _ROWS_EACH * width, _MOST_VALUES))
        while rows * width > tasks * most:
            tasks *= 2
    return -(-rows // tasks)


def _tally_batch(
    design: Design, screen: Screen, by: Sequence[str], batch: Batch
) -> list[GroupTally]:
    codes, keys = groups_of(keys_of(batch, by))
    numeric = [name for name in design.indirect if isinstance(batch.columns[name], np.ndarray)]
    found, used = GroupTally.empty(keys, design.size, numeric), screen.apply(batch).batch
    counts = found.counts
    if len(used) < len(batch):
        counts[:, INCOMPLETE] = np.bincount(codes)
        if screen.weights is not None:
            zeros = codes[screen.weights.zeros(batch)]
            counts[:, WEIGHTLESS] = np.bincount(zeros, minlength=len(found))
        codes = codes[np.searchsorted(batch.position_array(), used.position_array())]
    runs = Runs.of(codes, len(found))
    counts[:, USED] = np.diff(runs.bounds)
    if len(used) < len(batch):
        counts[:, INCOMPLETE] -= counts[:, USED] + counts[:, WEIGHTLESS]
    if runs.places is not None:
        unread = () if screen.expressions else set(by).difference(screen.columns)
        used = _arranged(used, runs, unread)
    start = 0
    for part in used.slices(design.slice_rows(copied=False)):
        _add(found, design, part, runs.bounds - start)
        start += len(part)
    return [found]


def _arranged(batch: Batch, runs: Runs, unread: Collection[str]) -> Batch:
    """Sort a batch by group, without the columns that are no longer needed."""

    def arranged(column: Column) -> Column:
        if isinstance(column, Labels):
            return replace(column, codes=runs.arranged(column.codes))
        return runs.arranged(np.asarray(column))

    columns = {name: arranged(each) for name, each in batch.columns.items() if name not in unread}
    return Batch(
        columns, range(len(batch)), lambda k: batch.place(int(np.argmax(runs.places == k)))
    )


def _add(found: GroupTally, design: Design, part: Batch, bounds: Indices) -> None:
    """Add rows that are sorted by group. The `bounds` of other groups lie outside them."""
    first, last = bounds.searchsorted(0, "right") - 1, bounds.searchsorted(len(part))
    bounds, block = bounds[first : last + 1].clip(0, len(part)), design.block(part)
    if not found.grams.add(block, bounds, int(first)):
        raise not_finite(design, part)
    present = np.flatnonzero(np.diff(bounds))
    groups, starts = first + present, bounds[present]
    for name in found.ranges:
        values = Double.of(np.asarray(part.columns[name])).high
        found.widen(
            name, groups, np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        )
    if design.weights is not None and block.weights is not None:
        logs = np.add.reduceat(np.log(block.weights), starts)
        found.log_weights[groups] += -2.0 * logs if design.weights.known else logs


def _piled(earlier: list[GroupTally], later: list[GroupTally]) -> list[GroupTally]:
    """Put off merging, which copies the first tally, until the others are as large as it."""
    parts = earlier + later
    return [_merged(parts)] if sum(map(len, parts[1:])) >= len(parts[0]) else parts


def _merged(parts: list[GroupTally]) -> GroupTally:
    if len(parts) == 1:
        return parts[0]
    codes, keys = groups_of(
        [joined_column(each) for each in zip(*(p.keys for p in parts), strict=True)]
    )
    total = GroupTally.empty(keys, parts[0].grams.size, list(parts[0].ranges))
    ends = np.cumsum([len(part) for part in parts])
    for part, groups in zip(parts, np.split(codes, ends[:-1]), strict=True):
        total.grams.absorb(part.grams, groups)
        total.counts[groups] += part.counts
        total.log_weights[groups] += part.log_weights
        for name, extents in part.ranges.items():
            total.widen(name, groups, *extents.T)
    return total


def _require_memory(count: int, size: int) -> None:
    needed = 3 * 16 * count * size * (size + 3)  # Two tallies, and the one they merge into.
    if needed > 1e9 and needed > (memory := usable_memory()):
        raise DataError(
            f"{count:,} groups of {size - 1:,} coefficients need {needed / 1e9:,.0f} GB, and "
            f"this machine has {memory / 1e9:,.0f} GB.\n  Use fewer groups or fewer columns."
        )
