"""What this machine can hold."""

import os
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from pathlib import Path

_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The file of the limit, by the controller: version 2 of cgroups names none.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def usable_memory() -> float:
    """Return the bytes of the machine or its container, or infinity if the system does not say."""
    if not hasattr(os, "sysconf"):
        return inf
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_limits()])


def _limits() -> Iterator[int]:
    """Yield the limits of this process's control group and of those around it."""
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents) if controller in _LIMIT_FILES else ():
                file = _ALL_GROUPS / controller / group / _LIMIT_FILES[controller]
                with suppress(OSError, ValueError):  # The group is hidden, or its limit is "max".
                    yield int(file.read_text())
