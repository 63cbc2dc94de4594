"""The one primitive, on Dask: map a function over partitions, and merge the results in a tree."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from reprlib import repr as brief
from typing import Any, Generic, TypeVar
from uuid import uuid4

from dask.task_spec import DataNode, Task, TaskRef

from hatfit.data.containers import is_table
from hatfit.data.dask import collections
from hatfit.data.dask.mapping import mapped
from hatfit.data.dask.parcels import Parcel
from hatfit.data.dask.partition import Partition, UncountedError
from hatfit.data.dask.partitioned import Partitioned
from hatfit.data.per_row import PerRow, attached
from hatfit.data.rebatch import Rebatched
from hatfit.data.source import Batch, Labels, Source
from hatfit.data.task_graphs import Graph, Scheduler, fused, simplified
from hatfit.design.levels import MAX_LEVELS
from hatfit.engines.progress import with_bar
from hatfit.engines.rows import Placeless, Rows, skipping_none
from hatfit.engines.threads import Threads, alone
from hatfit.errors import OptionError

T = TypeVar("T")

_BRANCHES = 8
_SMALL_JOB = 1 << 20  # In bytes. A larger function is sent once, and not with every task.


@dataclass(frozen=True, slots=True)
class Workers:
    """Runs partitioned data on its Dask scheduler, and any other on the threads `here`."""

    here: Threads

    def reduce(
        self, source: Source, rows: int, function: Callable[[Batch], T], merge: Callable[[T, T], T]
    ) -> T | None:
        """Map a function over batches, and merge neighbours in a tree that the partitions fix."""
        data, least = (
            (source.source, source.least) if isinstance(source, Rebatched) else (source, 0)
        )
        if not isinstance(data, Partitioned):
            return self.here.reduce(source, rows, function, merge)
        if not isinstance(function, Placeless):
            data.count()
        watched = getattr(data.files, "watched", ())
        job = _Job(function, skipping_none(merge), rows, least, watched)
        try:
            found = self._pass(data, job)
        except UncountedError:
            data.count()
            found = self._pass(data, job)
        if watched:
            data.files.compare_levels(found.levels)  # type: ignore[union-attr]
        data.note(found.lengths)
        return found.value

    def _pass(self, data: Partitioned, job: "_Job[T]") -> "_Totals[T]":
        # A function may reach the data through something that it holds, but never reads it so.
        work, shared = Parcel.of(job, without=(Rows, Partitioned)), {}
        if len(work.content) > _SMALL_JOB:
            key = f"hatfit-function-{uuid4().hex}"
            work, shared = TaskRef(key), {key: DataNode(key, work)}
        leaves = data.tasks(work, range(len(data.lead.keys)))
        graph, name = fused(data.graph, leaves) | shared, f"hatfit-merge-{uuid4().hex}"
        branches = _branches(range(len(leaves)))
        tops = [_tree(graph, name, work, leaves, branch) for branch in branches]
        with closing(data.scheduler.results(graph, tops)) as parcels:
            done = with_bar(parcels, len(tops), self.here.progress, lambda _: 1)
            return reduce(job.merged, (parcel.open() for parcel in done))


@dataclass(frozen=True, slots=True)
class _Totals(Generic[T]):
    """All that leaves some partitions: a result, and each one's length and watched levels."""

    value: T | None
    lengths: list[int]
    levels: list[Mapping[str, Sequence[str]]]


@dataclass(frozen=True, slots=True)
class _Job(Generic[T]):
    """The work of one pass. It changes nothing, so a task that is run again does no harm."""

    function: Callable[[Batch], T]
    merge: Callable[[T | None, T | None], T | None]
    rows: int
    least: int
    watched: Sequence[str]

    def __call__(self, partition: Partition, source: Source) -> _Totals[T]:
        value, length = None, 0
        levels = {name: dict[str, None]() for name in self.watched}
        for batch in partition.batches(source, self.rows, self.least):
            value, length = self.merge(value, self.function(batch)), length + len(batch)
            for name, seen in levels.items():
                if isinstance(column := batch.columns[name], Labels) and len(seen) < MAX_LEVELS:
                    seen.update(dict.fromkeys(column.levels))
        return _Totals(value, [length], [{name: tuple(seen) for name, seen in levels.items()}])

    def merged(self, a: _Totals[T], b: _Totals[T]) -> _Totals[T]:
        return _Totals(self.merge(a.value, b.value), a.lengths + b.lengths, a.levels + b.levels)


def _branches(numbers: range) -> list[range]:
    """Cut some partitions into a few runs of neighbours, as few as keep the tree shallow."""
    count = len(numbers) if len(numbers) <= _BRANCHES else -(-len(numbers) // _BRANCHES)
    count = min(count, _BRANCHES)
    return [numbers[a:b] for a, b in pairwise(len(numbers) * k // count for k in range(count + 1))]


def _tree(graph: Graph, name: str, work: Any, leaves: Sequence[Any], numbers: range) -> Hashable:
    """Add the tasks that merge some partitions' summaries, and return the key of their total."""
    if len(numbers) == 1:
        return leaves[numbers[0]].key  # type: ignore[no-any-return]
    parts = [TaskRef(_tree(graph, name, work, leaves, branch)) for branch in _branches(numbers)]
    key = name, numbers.start, numbers.stop
    graph[key] = Task(key, Parcel.outcome, _merged, work, *parts)
    return key


def _merged(work: Parcel, *parts: Parcel) -> Any:
    return reduce(work.open().merged, map(Parcel.open, parts))


@dataclass(frozen=True, eq=False)
class _PartitionedRows(Rows):
    """Rows whose head is cut on a worker, so that no whole partition travels."""

    source: Partitioned

    def _first(self, rows: int) -> Batch | None:
        return self.source.head(rows)


def partitioned_rows(
    lead: Source | tuple[str, PerRow], beside: collections.Beside, here: Threads, client: Any
) -> Rows:
    """Return the rows of a table or of a keyed Dask array, with some columns beside them.

    Data that is neither Dask's nor in files is already in this process, and is fitted here.
    """
    scheduler = Scheduler(client, here.count)
    if isinstance(lead, tuple):
        source = collections.of_array(*lead, beside, scheduler)
    elif isinstance(lead, collections.FrameSource):
        source = collections.of_frame(lead, beside, scheduler)
    elif hasattr(lead, "parts"):
        source = collections.of_files(lead, beside, scheduler)
    else:
        return Rows(attached(lead, beside), here)
    return _PartitionedRows(source, Workers(here))


def lazily(
    predict: Callable[[Any], Any], new: Any, inputs: list[str], labels: Sequence[Any] | None = None
) -> Any:
    """Return the Dask collection of predictions: one for each row, or for each row and label."""
    if is_table(new) and inputs and set(inputs) <= set(new.columns):
        narrow = new[[name for name in new.columns if name in inputs]]
        new = new if simplified(narrow) is None else narrow  # Dask then reads no other column.
    return mapped(partial(alone, predict), new, labels)


def connect(address: str) -> Any:
    """Return a client of the scheduler at an address."""
    from distributed import Client

    try:
        return Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise OptionError(
            f"no Dask scheduler answers at {brief(address)}: {error}\n"
            "  Give the address that the scheduler prints when it starts, as in tcp://HOST:8786."
        ) from None
