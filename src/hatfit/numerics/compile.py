"""How kernels are compiled and cached."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

# Kernels never allocate, so they need no reference counts. Fast math would delete the error
# terms that double-double arithmetic consists of.
_OPTIONS = {"_nrt": False, "fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Numba compiles a step anew for each integer constant that it is given, unless that is wrapped so.
variable = cast(Callable[[int], int], np.intp)


def kernel(function: F) -> F:
    """Compile a function on its first call, and cache it on disk. It runs without the GIL."""
    compiled = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile a step that only kernels call."""
    return cast(F, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def routine(function: F) -> F:
    """Compile a step that only kernels call, and that is too large to copy into each caller."""
    return cast(F, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, made aware of the steps that a kernel takes from other files."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _fingerprint()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports every implementation that Numba has, which takes longer
        # than the rest of a small fit's process. Finished machine code needs none of them.
        found = None
        with suppress(OSError):
            found = self._load_overload(signature, context)
        if found is None:
            _announce()
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs the next process time, but no result.
            super().save_overload(signature, compiled)


@cache
def _fingerprint() -> int:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))


@cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("hatfit: compiling for this processor (once, a few seconds)", file=sys.stderr)
