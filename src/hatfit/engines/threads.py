"""The one primitive, on this machine: map a function over batches, and merge the results."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice
from typing import Generic, Protocol, TypeVar

from hatfit.data.source import Batch, Source
from hatfit.engines.progress import tracked
from hatfit.machine import thread_limit, usable_cores

T = TypeVar("T")
Item = TypeVar("Item")


class Engine(Protocol):
    """Where the work runs."""

    def reduce(
        self, source: Source, rows: int, function: Callable[[Batch], T], merge: Callable[[T, T], T]
    ) -> T | None:
        """Map a function over batches of about so many rows, and merge neighbouring results.

        The batches and the order of merging are fixed, so the result has the same bits on any
        number of workers. `merge` must leave its operands unchanged. No rows give None.
        """


def alone(function: Callable[[Item], T], item: Item) -> T:
    """Call a function that is to start no threads, since its neighbours have the other cores."""
    with thread_limit(1):
        return function(item)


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
            return _merged(map(function, source.batches(rows)), merge)
        with thread_limit(self.count):  # A source may read on threads of its own.
            batches = tracked(source, rows, self.progress)
            return _merged(self.map(function, batches, streamed=not source.in_memory), merge)

    def map(
        self, function: Callable[[Item], T], items: Iterable[Item], *, streamed: bool = False
    ) -> Iterator[T]:
        """Yield the results in order, with only a few items under way at any time.

        The calling thread is one of the workers, which saves waking it for each result, unless it
        has the work of reading `streamed` items.
        """
        first = list(islice(rest := iter(items), 2))
        if len(first) < 2 or (count := usable_cores(self.count)) == 1:
            yield from map(function, chain(first, rest))
            return
        pool, ahead = (_pool(count), count + 2) if streamed else (_pool(count - 1), 2 * count)
        pending = deque[_Task[T]]()

        def start(item: Item) -> None:
            call = partial(function, item)
            pending.append(_Task(pool.submit(call), None if streamed else call))

        try:
            while first:
                start(first.pop(0))
            for item in rest:
                start(item)
                if len(pending) >= ahead:
                    yield _oldest(pending)
            while pending:
                yield _oldest(pending)
        finally:
            for task in pending:
                task.future.cancel()


@dataclass(slots=True)
class _Task(Generic[T]):
    """A call that was given to the pool. With `call`, the waiting thread may take it back."""

    future: Future[T]
    call: Callable[[], T] | None


def _oldest(pending: deque[_Task[T]]) -> T:
    """Remove the first task and return its result. Meanwhile, run those that have not started."""
    for task in pending:
        if pending[0].future.done():
            break
        if task.call is not None and task.future.cancel():
            call, task.future, task.call = task.call, Future(), None
            try:
                task.future.set_result(call())
            except Exception as error:  # It is raised in its turn, so the first bad row is named.
                task.future.set_exception(error)
    return pending.popleft().future.result()


def local(engine: Engine) -> Threads:
    """Return the threads that an engine uses on this machine. Any other holds them as `here`."""
    return engine if isinstance(engine, Threads) else getattr(engine, "here", Threads())


def _merged(results: Iterator[T], merge: Callable[[T, T], T]) -> T | None:
    total = next(results, None)
    for result in results:
        total = merge(total, result)  # type: ignore[arg-type]
    return total


@cache
def _pool(count: int) -> ThreadPoolExecutor:
    # glibc keeps freed memory up to twice the size of the largest block that it has had to unmap.
    # After this one, which is never touched, a batch no longer pays for new pages to work in.
    bytes(15 << 20)
    return ThreadPoolExecutor(count, thread_name_prefix="hatfit")


if hasattr(os, "register_at_fork"):  # A child inherits the pools, but none of their threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
