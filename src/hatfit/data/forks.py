"""Refusing to use Polars where it would hang: in a fork of a process that has used it."""

import io
import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from hatfit.errors import HatfitError

_IMPORTED_IN = os.getpid()
_PF_FORKNOEXEC = 0x40  # Linux's mark on a process that was forked, and has run no new program.
_PATIENCE_SECONDS = 3


def require_polars() -> None:
    """Raise an error if Polars' thread pools were lost in a fork."""
    probe = _probe(os.getpid())
    if probe is not None and probe.is_alive():
        raise HatfitError(
            "Polars, which reads this data, hangs in a process that was forked after it was used\n"
            "  Start the workers with multiprocessing.get_context('spawn'), or use threads."
        )


@cache
def _probe(process: int) -> threading.Thread | None:
    """Try Polars in a thread that can be abandoned. A fork made before its first use works."""
    if process == _IMPORTED_IN and not _is_marked_as_fork():
        return None
    thread = threading.Thread(target=_use_every_pool, daemon=True)
    thread.start()
    thread.join(_PATIENCE_SECONDS)
    return thread


def _is_marked_as_fork() -> bool:
    with suppress(OSError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _PF_FORKNOEXEC)
    return False


def _use_every_pool() -> None:
    file = io.BytesIO()
    pl.read_csv(b"a\n2\n1\n").sort("a").write_parquet(file)
    pl.scan_parquet(file.getvalue()).collect()
