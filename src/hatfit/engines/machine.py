"""What this machine can hold."""

import os
from math import inf


def physical_memory() -> float:
    """Return the bytes of memory, or infinity if the system does not say."""
    if not hasattr(os, "sysconf"):
        return inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
