"""Data that lies in partitions, each of which a Dask task produces, as a source."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, islice
from math import prod
from typing import Any
from uuid import uuid4

from dask.task_spec import DataNode, Task, TaskRef

from hatfit.data.containers import index_of
from hatfit.data.dask.parcels import Parcel
from hatfit.data.dask.partition import Partition, UncountedError, counting_within
from hatfit.data.dates import Dated
from hatfit.data.per_row import PerRow, unequal_rows
from hatfit.data.source import Batch, Column, Source
from hatfit.data.task_graphs import Graph, Scheduler, fused
from hatfit.numerics.types import Indices

_ROWS_GUESS = 1 << 18  # For a partition that has not been counted.
_HEAD_VALUES = 1 << 20


@dataclass(slots=True, eq=False)
class Strand:
    """One input, as the tasks of its pieces or else as `values` that the caller holds.

    Attributes
    ----------
    convert
        Makes a source or a column of a piece.
    lengths
        The rows of each piece, once they are known.
    """

    keys: Sequence[Hashable]
    convert: Callable[[Any], Any]
    lengths: list[int] | None
    values: Any = None
    _starts: list[int] = field(default_factory=list)

    @staticmethod
    def held(argument: PerRow) -> "Strand":
        """Return the strand of an argument in memory. A pandas one travels with its index."""
        assert argument.column is not None
        lengths = [len(argument.column)]
        if index_of(argument.given) is None:
            return Strand((), _itself, lengths, argument.column)
        return Strand((), argument.convert, lengths, argument.given.iloc)

    @property
    def starts(self) -> list[int]:
        """The position of each piece, and then the end."""
        assert self.lengths is not None
        self._starts = self._starts or [0, *accumulate(self.lengths)]
        return self._starts

    def cuts(self, start: int, stop: int) -> list[tuple[Any, slice]]:
        """Return the pieces that hold some rows, and which rows of each those are."""
        if self.values is not None:
            return [(DataNode(None, self.values[start:stop]), slice(None))]
        starts = self.starts
        first = min(bisect_right(starts, start), len(self.keys)) - 1
        last = max(first, bisect_right(starts, stop - 1) - 1)
        return [
            (TaskRef(self.keys[k]), slice(max(0, start - starts[k]), stop - starts[k]))
            for k in range(first, last + 1)
            if k == first or starts[k] < starts[k + 1]
        ]


@dataclass(eq=False)
class Partitioned:
    """The partitions of the `lead`, with the same rows of some columns `beside` it.

    Attributes
    ----------
    owner
        What messages call the lead.
    collections
        What the graph came from. Workers keep persisted data only while something refers to it.
    files
        The files that the partitions are read from, as the caller would read them.
    dates
        The columns of date-times that each partition converts to dates.
    """

    own_names: Sequence[str]
    owner: str
    graph: Graph
    lead: Strand
    beside: Mapping[str, Strand]
    scheduler: Scheduler
    collections: Sequence[Any] = ()
    files: Source | None = None
    pandas: bool = False
    in_memory: bool = False
    dates: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self._require_same_rows()

    @property
    def names(self) -> Sequence[str]:
        """The keys of each batch's columns."""
        return (*self.own_names, *self.beside)

    @property
    def rows(self) -> int | None:
        """The number of rows, if they have been counted."""
        return None if self.lead.lengths is None else self.lead.starts[-1]

    @property
    def expected_rows(self) -> int:
        """The number of rows, or a guess."""
        if self.rows is not None:
            return self.rows
        return self.files.expected_rows if self.files else _ROWS_GUESS * len(self.lead.keys)

    def index(self, positions: Indices | None) -> Any | None:
        """Return the rows' numbers for a data frame, whose own index stays with the workers."""
        if not self.pandas:
            return None
        import pandas as pd

        return pd.RangeIndex(self.rows or 0) if positions is None else pd.Index(positions)

    def batches(self, rows: int) -> Iterator[Batch]:
        """Bring all rows to this process, one partition at a time."""
        if self._near is not None:
            yield from self._near.batches(rows)
            return
        self.count()
        for number in range(len(self.lead.keys)):
            yield from self._fetched(partial(_all_batches, rows), [number])

    def head(self, rows: int) -> Batch | None:
        """Return the first rows of the first partition that has any."""
        if self._near is not None:
            return next(self._near.batches(rows), None)
        numbers, done = range(len(self.lead.keys)), 0
        while chosen := numbers[done : 2 * done + 1]:
            try:
                if found := self._fetched(partial(_first_rows, rows), chosen):
                    return found[0]
                done += len(chosen)
            except UncountedError:
                self.count()
        return None

    def count(self) -> None:
        """Count the rows of every piece, unless that is known. It takes a pass over them."""
        unknown = [each for each in (self.lead, *self.beside.values()) if each.lengths is None]
        name = f"hatfit-count-{uuid4().hex}"
        leaves = [
            Task((name, j, k), Parcel.outcome, partial(_length, each.convert, k), TaskRef(key))
            for j, each in enumerate(unknown)
            for k, key in enumerate(each.keys)
        ]
        lengths = iter(self._values(leaves))
        for each in unknown:
            each.lengths = list(islice(lengths, len(each.keys)))
        self._require_same_rows()

    def note(self, lengths: list[int]) -> None:
        """Take the partitions' lengths from a pass, which has shown that its pieces match them."""
        for each in (self.lead, *self.beside.values()):
            each.lengths = lengths if each.lengths is None else each.lengths

    def tasks(self, work: Any, numbers: Iterable[int], *, first: bool = False) -> list[Any]:
        """Return tasks that call `work` with a `Partition` and its source, and pack the outcome.

        With `first`, no rows come before each of them.
        """
        lead, name = self.lead, f"hatfit-partition-{uuid4().hex}"
        if not all(self._is_paired(each) or self._can_cut(each) for each in self.beside.values()):
            self.count()
        on_trust = any(each.lengths is None for each in (lead, *self.beside.values()))
        paired = {key for key, each in self.beside.items() if self._is_paired(each)}
        tasks = []
        for k in numbers:
            start = 0 if first or not k else None
            start, length = (lead.starts[k], lead.lengths[k]) if lead.lengths else (start, None)
            inputs, beside = [TaskRef(lead.keys[k])], {}
            for key, each in self.beside.items():
                if key in paired:
                    cuts = [(TaskRef(each.keys[k]), slice(None))]
                else:
                    cuts = each.cuts(*lead.starts[k : k + 2])
                inputs += [piece for piece, _ in cuts]
                beside[key] = each.convert, [rows for _, rows in cuts]
            partition = Partition(k, start, length, lead.convert, beside, on_trust, self.dates)
            tasks.append(Task((name, k), Parcel.outcome, _visit, work, partition, *inputs))
        return tasks

    @property
    def _near(self) -> Source | None:
        if self.beside or self.files is None:
            return None
        return Dated(self.files, self.dates) if self.dates else self.files

    def _is_paired(self, other: Strand) -> bool:
        """Tell whether the pieces match the partitions, or may be presumed to until one fails."""
        lengths = self.lead.lengths, other.lengths
        alike = None in lengths or lengths[0] == lengths[1]
        return alike and len(other.keys) == len(self.lead.keys)

    def _can_cut(self, other: Strand) -> bool:
        return self.lead.lengths is not None and other.lengths is not None

    def _require_same_rows(self) -> None:
        for key, each in self.beside.items():
            if self._can_cut(each) and each.starts[-1] != self.rows:
                raise unequal_rows(self.owner, self.lead.starts[-1], key, each.starts[-1])

    def _fetched(self, work: Callable[..., list[Batch]], numbers: Sequence[int]) -> list[Batch]:
        parts = self._values(self.tasks(work, numbers, first=True))
        return [batch for part in parts for batch in part]

    def _values(self, leaves: Sequence[Any]) -> list[Any]:
        if not leaves:
            return []
        parcels = self.scheduler.results(fused(self.graph, leaves), [leaf.key for leaf in leaves])
        return [parcel.open() for parcel in parcels]


def _itself(column: Column) -> Column:
    return column


def _visit(work: Any, partition: Partition, *values: Any) -> Any:
    source = partition.source(*values)
    return (work.open() if isinstance(work, Parcel) else work)(partition, source)


def _length(convert: Callable[[Any], Any], number: int, piece: Any) -> int:
    with counting_within(number):
        found = convert(piece)
    if hasattr(found, "batches"):
        return sum(map(len, found.batches(_ROWS_GUESS))) if found.rows is None else int(found.rows)
    return len(found)


def _all_batches(rows: int, partition: Partition, source: Source) -> list[Batch]:
    return list(partition.batches(source, rows))


def _first_rows(rows: int, partition: Partition, source: Source) -> list[Batch]:
    for batch in partition.batches(source, rows):
        width = sum(prod(getattr(each, "shape", ())[1:]) for each in batch.columns.values())
        return [batch[: max(1, _HEAD_VALUES // max(1, width))]]
    return []
