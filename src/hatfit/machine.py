"""The memory and the cores that this process may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from math import ceil, inf
from pathlib import Path

_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# joblib sets both in its workers, to their share of the cores.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")
_THREAD_LIMIT = ContextVar[int | None]("thread_limit", default=None)


def usable_memory() -> float:
    """Return the bytes of the machine or its container, or infinity if the system does not say."""
    if not hasattr(os, "sysconf"):
        return inf
    limits = *_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")
    whole = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([whole, *(size for limit in limits for size in limit)])


def usable_cores(wanted: int | None = None) -> int:
    """Count the threads to run: as many as are wanted, or else as the process has cores for."""
    if limit := _THREAD_LIMIT.get():
        return min(wanted or limit, limit)
    if wanted:
        return wanted
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # OpenMP takes a list, with a count for each level of nesting.
    settings = (os.environ.get(name, "").split(",")[0].strip() for name in _THREAD_VARIABLES)
    counts = [int(setting) for setting in settings if setting.isdecimal() and int(setting)]
    return min([cores or 1, *counts, *_quotas()])


@contextmanager
def thread_limit(count: int | None) -> Iterator[None]:
    """Cap `usable_cores` for all the work that this thread starts meanwhile."""
    token = _THREAD_LIMIT.set(usable_cores(count) if count else _THREAD_LIMIT.get())
    try:
        yield
    finally:
        _THREAD_LIMIT.reset(token)


@cache
def _quotas() -> list[int]:
    """Return the container's quotas of processor time, each rounded up to whole cores."""
    limits = *_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return [ceil(quota / period) for quota, period in limits if quota > 0]


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """Yield the numbers in some files of this process's control group, and of those around it.

    Version 1 of cgroups has a folder for each controller. Version 2 names none.
    """
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents) if controller in controllers.split(",") else ():
                folder = _ALL_GROUPS / controller / group
                with suppress(OSError, ValueError):  # The group is hidden, or its limit is "max".
                    yield [int(n) for file in files for n in (folder / file).read_text().split()]
