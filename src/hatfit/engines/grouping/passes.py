"""The passes over divided rows: the first sums up each group, and later ones verify it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias, TypeVar

import numpy as np

from hatfit.data.rebatch import Rebatched, joined_column
from hatfit.data.source import Batch
from hatfit.design.counts import one_copy
from hatfit.design.design import Design
from hatfit.engines.cross_products import CrossProducts, Sample, hashing
from hatfit.engines.grouping.keys import Keys, groups_of, places_among
from hatfit.engines.grouping.splits import Piece, Split, unusable
from hatfit.engines.problem import Problem, data_changed, rows_moved
from hatfit.engines.rows import Placeless
from hatfit.errors import DataError
from hatfit.machine import usable_memory
from hatfit.numerics.batched import Grams, no_fingerprints
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.fingerprint import CONTENT, NEXT_POWER, ORDER, Fingerprint, hash_runs, start_of
from hatfit.numerics.types import Floats, Indices, ParallelMap, Vector

T = TypeVar("T")
# Given the sums of a batch so far, returns the function that adds a piece to them.
_Visitor: TypeAlias = Callable[["GroupSums"], Callable[[Piece], T]]

_NO_ROWS = Fingerprint()
_TALLIES = "sizes", "rows", "zero_weight", "excluded", "repeats"
_FILE_VALUES = 8 << 20  # A task holds no more of a file.


@dataclass(frozen=True, eq=False)
class GroupSums:
    """The `CrossProducts` of each group, in arrays with a row for each.

    Attributes
    ----------
    sizes
        Its rows in all.
    rows, zero_weight, excluded, log_weights
        As in `Sample`.
    repeats
        The copies that the used rows' counts stand for, beyond the first of each.
    ranges
        For each input whose range the Gram matrix does not know, its least and greatest values.
    order
        Tells how the rows of different groups alternate.
    """

    keys: Keys
    grams: Grams
    sizes: Indices
    rows: Indices
    zero_weight: Indices
    excluded: Indices
    repeats: Indices
    log_weights: Vector
    ranges: dict[str, Floats]
    fingerprints: Indices
    order: Fingerprint = _NO_ROWS

    @staticmethod
    def empty(keys: Keys, size: int, widths: dict[str, int], fingerprint: Indices) -> "GroupSums":
        """Return the sums of no rows, with `size` columns and the ranges of some inputs."""
        count = len(keys[0])
        _require_memory(count, size)
        ranges = {name: np.full((count, 2, width), np.nan) for name, width in widths.items()}
        sizes, rows, zero_weight, excluded, repeats = np.zeros((5, count), np.int64)
        grams, hashes = Grams.zeros(count, size), np.tile(fingerprint, (count, 1))
        return GroupSums(
            keys,
            grams,
            sizes,
            rows,
            zero_weight,
            excluded,
            repeats,
            np.zeros(count),
            ranges,
            hashes,
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def incomplete(self) -> Indices:
        """Each group's rows that have a missing value."""
        return self.sizes - self.rows - self.zero_weight - self.excluded

    @cached_property
    def nobs(self) -> Indices:
        """Each group's observations, once all its rows are summed."""
        return self.rows + self.repeats

    def of(self, group: int) -> CrossProducts:
        """Return the sums of one group."""
        size, rows, zero_weight, excluded, repeats = (
            int(getattr(self, n)[group]) for n in _TALLIES
        )
        ranges = {name: extents[group] for name, extents in self.ranges.items()}
        logs, fingerprint = self.log_weights[group], Fingerprint.read(self.fingerprints[group])
        incomplete, copies = size - rows - zero_weight - excluded, repeats and rows + repeats
        sample = Sample(
            rows, incomplete, zero_weight, float(logs), ranges, fingerprint, excluded, copies
        )
        return CrossProducts(self.grams.gram(group, sample.nobs), sample)

    def _widen(self, name: str, groups: Indices, least: Floats, greatest: Floats) -> None:
        extents = self.ranges[name]
        extents[groups, 0] = np.fmin(extents[groups, 0], least)
        extents[groups, 1] = np.fmax(extents[groups, 1], greatest)

    def _absorb(self, later: "GroupSums", groups: Indices) -> None:
        if self.grams.size:
            self.grams.absorb(later.grams, groups)
        for name in (*_TALLIES, "log_weights"):
            getattr(self, name)[groups] += getattr(later, name)
        for name, extents in later.ranges.items():
            self._widen(name, groups, extents[:, 0], extents[:, 1])
        hashes, added = self.fingerprints, later.fingerprints  # As in `Fingerprint.followed_by`.
        hashes[groups, CONTENT] += added[:, CONTENT]
        hashes[groups, ORDER] += hashes[groups, NEXT_POWER] * added[:, ORDER]
        hashes[groups, NEXT_POWER] *= added[:, NEXT_POWER]


def sum_groups(problem: Problem, split: Split) -> GroupSums:
    """Make the first pass."""
    design = split.design_of(0)
    inputs = [name for name in design.indirect if design.inputs[name] not in ("text", "sparse")]
    widths = {name: int(np.prod(problem.rows.head.columns[name].shape[1:])) for name in inputs}  # type: ignore[union-attr]
    visitor = partial(partial, _add, split, design)
    return _over_pieces(problem, split, design.size, widths, visitor)[0]


def _add(split: Split, design: Design, sums: GroupSums, piece: Piece) -> None:
    block, first, bounds, batch, rows = piece
    run = sums.grams[piece.groups].add(block, bounds, sums.fingerprints[piece.groups])
    if run is not None:
        raise unusable(split, piece, run)
    present = np.flatnonzero(np.diff(bounds))
    groups, starts = first + present, bounds[present]
    for name in sums.ranges:
        values = Double.of(np.asarray(batch.columns[name])).high.reshape(len(batch), -1)[rows]
        sums._widen(
            name, groups, np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        )
    if (counts := design.copies(batch)) is not None:
        counts = counts[rows]
        sums.repeats[groups] += np.add.reduceat(counts.astype(np.int64) - 1, starts)
    if design.weights is not None and (weights := one_copy(block, counts).weights) is not None:
        logs = design.weights.logs(weights)
        sums.log_weights[groups] += np.add.reduceat(
            logs if counts is None else logs * counts, starts
        )


@dataclass(frozen=True, slots=True, eq=False)
class Summed:
    """Divided rows after their first pass. Later passes must find the same rows.

    They number the groups by their place in `groups`, which lists all those with a used row.
    """

    problem: Problem
    split: Split
    sums: GroupSums
    groups: Indices

    def grams_of(
        self, function: Callable[[Block, Indices], tuple[Block, T]], size: int
    ) -> tuple[Grams, Indices, list[T]]:
        """Sum the block of `size` columns that a function makes of a block and its rows' groups.

        Also return where each group is among the sums, and what else the function gives.
        """

        def add(sums: GroupSums, piece: Piece, groups: Indices) -> T:
            block, result = function(piece.block, groups)
            unread = no_fingerprints(len(piece.bounds))
            if sums.grams[piece.groups].add(block, piece.bounds, unread) is not None:
                raise data_changed()
            return result

        again, places, results = self._again(add, size, ordered=False)
        return again.grams, places, results

    def collect(self, function: Callable[[Piece, Indices], T]) -> list[T]:
        """Return what a function makes of each piece and its rows' groups."""
        return self._again(lambda _, *rows: function(*rows), 0, ordered=True)[2]

    def _again(
        self, function: Callable[[GroupSums, Piece, Indices], T], size: int, *, ordered: bool
    ) -> tuple[GroupSums, Indices, list[T]]:
        """Return the new sums, where each of the `groups` is in them, and the results."""
        first = self.sums
        keys = [column[self.groups] for column in first.keys]

        def visitor(sums: GroupSums) -> Callable[[Piece], T]:
            numbers = places_among(keys, sums.keys)

            def visit(piece: Piece) -> T:
                hash_runs(piece.block, piece.bounds, sums.fingerprints[piece.groups])
                return function(sums, piece, piece.by_row(numbers))

            return visit

        again, results = _over_pieces(self.problem, self.split, size, {}, visitor, placed=ordered)
        places = places_among(again.keys, keys)
        same = again.fingerprints[places] == first.fingerprints[self.groups]
        if again.rows.sum() != first.rows.sum() or not same[:, CONTENT].all() or places.min() < 0:
            raise data_changed()
        if ordered and not (same[:, ORDER].all() and again.order == first.order):
            raise rows_moved() if again.order.content == first.order.content else data_changed()
        return again, places, results


def _over_pieces(
    problem: Problem,
    split: Split,
    size: int,
    widths: dict[str, int],
    visitor: _Visitor[T],
    *,
    placed: bool = False,
) -> tuple[GroupSums, list[T]]:
    """Make a pass. Its results are `placed` if they use the positions of the rows."""
    rows, source = split.task_rows(problem), problem.rows.source
    start = start_of(hashing(split.design_of(0)))
    # A single task leaves the threads free to share out its groups.
    parallel: ParallelMap = (
        problem.parallel if source.in_memory and rows >= source.expected_rows else map
    )

    def on_batch(batch: Batch) -> tuple[list[GroupSums], list[T]]:
        keys, sizes, zero_weight, excluded, tasks, order = split.divided(batch, parallel)
        sums = replace(GroupSums.empty(keys, size, widths, start), order=order)
        sums.sizes[:], sums.zero_weight[:], sums.excluded[:] = sizes, zero_weight, excluded
        visit = visitor(sums)

        def on_piece(piece: Piece) -> T:
            sums.rows[piece.groups] += np.diff(piece.bounds)
            return visit(piece)

        done = parallel(lambda task: [on_piece(piece) for piece in task()], tasks)
        return [sums], [result for results in done for result in results]

    def merged(parts: Sequence[GroupSums]) -> GroupSums:
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(part.keys for part in parts), strict=True)
        codes, keys = groups_of([joined_column(each) for each in columns])
        total, order = GroupSums.empty(keys, size, widths, start), Fingerprint()
        ends = np.cumsum([len(part) for part in parts])
        for part, groups in zip(parts, np.split(codes, ends[:-1]), strict=True):
            total._absorb(part, groups)
            order = order.followed_by(part.order)
        return replace(total, order=order)

    def piled(
        earlier: tuple[list[GroupSums], list[T]], later: tuple[list[GroupSums], list[T]]
    ) -> tuple[list[GroupSums], list[T]]:
        """Put off merging, which copies the first sums, until the others are as large."""
        parts = earlier[0] + later[0]
        is_due = sum(map(len, parts[1:])) >= len(parts[0])
        return [merged(parts)] if is_due else parts, earlier[1] + later[1]

    source = source if source.in_memory else Rebatched(source, rows, _FILE_VALUES)
    found = problem.rows.engine.reduce(
        source, rows, on_batch if placed else Placeless(on_batch), piled
    )
    if found is None:
        raise DataError("the data has no rows.")
    return merged(found[0]), found[1]


def _require_memory(count: int, size: int) -> None:
    needed = 3 * 8 * count * size * (size + 5)  # Two tasks' matrices, and those they merge into.
    if needed > 1e9 and needed > (memory := usable_memory()):
        raise DataError(
            f"{count:,} fits of {size - 1:,} coefficients need {needed / 1e9:,.0f} GB, and "
            f"this machine has {memory / 1e9:,.0f} GB.\n  Use fewer groups or fewer columns."
        )
