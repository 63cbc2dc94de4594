"""Dask's task graphs: taking them out of collections, fusing them, and running them."""

from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import dask.threaded
from dask._task_spec import convert_legacy_graph  # It has no public name.
from dask.base import get_scheduler
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task

from hatfit.errors import DataError, HatfitError

Graph: TypeAlias = dict[Hashable, Any]

_MOST_FUSED = 64  # A partition that takes more tasks than this is worth spreading over workers.


@contextmanager
def computing() -> Iterator[None]:
    """Turn a failure in Dask, or in the user's own tasks, into an error that names its cause."""
    try:
        yield
    except (HatfitError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n\n")[0]
        raise DataError(
            f"Dask could not compute the data. {type(error).__name__}: {cause:.500}\n"
            "  Check that the collection computes by itself, and that its workers are running."
        ) from error


def simplified(frame: Any) -> Any | None:
    """Return a frame after Dask's optimiser, or None where that fails on a sound query.

    It does on a categorised frame whose columns are then chosen in another order.
    """
    try:
        return frame.optimize()
    except (ValueError, AttributeError, KeyError):
        return None


@computing()
def optimised(collections: Sequence[Any]) -> tuple[Graph, list[Any]]:
    """Return one graph for some collections, and them with whole rows in each partition."""
    ready = list(map(_with_whole_rows, collections))
    graph: Graph = {}
    for frame in filter(_is_frame, ready):
        graph.update(frame.__dask_graph__())
    # Arrays are optimised together, so that a y which is made from X does not make X again.
    if arrays := [each for each in ready if not _is_frame(each)]:
        layers = HighLevelGraph.merge(*(each.__dask_graph__() for each in arrays))
        graph.update(arrays[0].__dask_optimize__(layers, list(map(keys_of, arrays))))
    return convert_legacy_graph(graph), ready


@computing()
def gathered(collection: Any) -> Any:
    """Return all of a collection's values in this process."""
    if not _is_frame(collection) or simplified(collection) is not None:
        return collection.compute()
    import pandas as pd

    graph, (ready,) = optimised([collection])
    return pd.concat(Scheduler().results(graph, keys_of(ready)))


def _with_whole_rows(collection: Any) -> Any:
    if not _is_frame(collection):
        return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return collection if (found := simplified(collection)) is None else found


def _is_frame(collection: Any) -> bool:
    return hasattr(type(collection), "map_partitions")


def keys_of(collection: Any) -> list[Hashable]:
    """Return the key of each partition."""
    return list(flatten(collection.__dask_keys__()))


def lengths_of(collection: Any) -> list[int] | None:
    """Return the rows of each partition, if they are known without computing it."""
    if _is_frame(collection) or any(rows != rows for rows in collection.chunks[0]):
        return None
    return list(map(int, collection.chunks[0]))


def fused(graph: Mapping[Hashable, Any], leaves: Sequence[Any]) -> Graph:
    """Return what some tasks need, each joined with all the tasks that serve it alone.

    A partition is then made, read and freed within one task, so it never waits or travels.
    """
    owners: dict[Hashable, Hashable] = {}  # None marks a task that must stay apart.
    for leaf in leaves:
        waiting = [(key, leaf.key) for key in leaf.dependencies]
        while waiting:
            key, owner = waiting.pop()
            if key not in graph or (key in owners and owners[key] in (None, owner)):
                continue  # A key that the graph lacks is held by a worker.
            owners[key] = owner = None if key in owners or graph[key].block_fusion else owner
            waiting += ((needed, owner) for needed in graph[key].dependencies)
    own: dict[Hashable, Graph] = defaultdict(dict)
    for key, owner in owners.items():
        own[owner][key] = graph[key]
    result = own[None]
    for leaf in leaves:
        if 0 < len(own[leaf.key]) <= _MOST_FUSED:
            result[leaf.key] = Task.fuse(*own[leaf.key].values(), leaf, key=leaf.key)
        else:
            result |= own[leaf.key] | {leaf.key: leaf}
    return result


@dataclass(frozen=True, slots=True)
class Scheduler:
    """A client's cluster, or else whichever scheduler Dask would use, with so many `threads`."""

    client: Any = None
    threads: int | None = None

    def _client_or_function(self) -> Any:
        get = self.client or get_scheduler() or dask.threaded.get
        client = getattr(get, "__self__", get)
        if getattr(client, "status", None) in ("closing", "closed"):
            raise DataError(
                "the Dask client is closed, so the data cannot be read. hatfit keeps no copy of "
                "it.\n  Ask for per-row results before closing the client, or fit again."
            )
        return client if hasattr(client, "gather") else get

    def results(self, graph: Graph, keys: list[Hashable]) -> Generator[Any, None, None]:
        """Yield the values of some keys in order. Closing the iterator cancels the rest."""
        runner = self._client_or_function()
        with computing():
            if not hasattr(runner, "gather"):
                options = {"num_workers": self.threads} if self.threads else {}
                yield from runner(graph, keys, **options)
                return
            futures = runner.get(graph, keys, sync=False)
            try:
                for future in futures:
                    yield future.result()
            finally:
                for future in futures:
                    future.release()
