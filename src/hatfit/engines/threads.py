"""The one primitive, on this machine: map a function over batches, and merge the results."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Protocol, TypeVar

from hatfit.data.source import Batch, Source
from hatfit.engines.progress import tracked

T = TypeVar("T")
Item = TypeVar("Item")

_ALONE = ContextVar("alone", default=False)


class Engine(Protocol):
    """Where the work runs."""

    def reduce(
        self, source: Source, rows: int, function: Callable[[Batch], T], merge: Callable[[T, T], T]
    ) -> T | None:
        """Map a function over batches of about so many rows, and merge neighbouring results.

        The batches and the order of merging are fixed, so the result has the same bits on any
        number of workers. `merge` must leave its operands unchanged. No rows give None.
        """


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def alone(function: Callable[[Item], T], item: Item) -> T:
    """Call a function that is to start no threads, since its neighbours have the other cores."""
    token = _ALONE.set(True)
    try:
        return function(item)
    finally:
        _ALONE.reset(token)


@dataclass(frozen=True, slots=True)
class Threads:
    """Runs on a pool of threads. Kernels release the GIL, so they run side by side."""

    count: int | None = None
    progress: bool | None = None

    def reduce(
        self, source: Source, rows: int, function: Callable[[Batch], T], merge: Callable[[T, T], T]
    ) -> T | None:
        """Map a function over batches, and merge the results from left to right."""
        if source.in_memory and source.expected_rows <= rows and not self.progress:
            results: Iterator[T] = map(function, source.batches(rows))
        else:
            results = self.map(function, tracked(source, rows, self.progress))
        total = next(results, None)
        for result in results:
            total = merge(total, result)  # type: ignore[arg-type]
        return total

    def map(self, function: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
        """Yield the results in order, with only a few items under way at any time."""
        count, rest = self.count or usable_cores(), iter(items)
        first = [item for _, item in zip(range(2), rest, strict=False)]
        if count == 1 or len(first) < 2 or _ALONE.get():
            yield from map(function, chain(first, rest))
            return
        pool, pending = _pool(count), deque[Future[T]]()
        try:
            while first:
                pending.append(pool.submit(function, first.pop(0)))
            for item in rest:
                pending.append(pool.submit(function, item))
                if len(pending) > count + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


@cache
def _pool(count: int) -> ThreadPoolExecutor:
    # glibc keeps freed memory up to twice the size of the largest block that it has had to unmap.
    # After this one, which is never touched, a batch no longer pays for new pages to work in.
    bytes(15 << 20)
    return ThreadPoolExecutor(count, thread_name_prefix="hatfit")


if hasattr(os, "register_at_fork"):  # A child inherits the pools, but none of their threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
