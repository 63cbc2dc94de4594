"""How kernels are compiled and cached."""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba import njit
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from hatfit.version import __version__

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
    """Numba's cache, with one file for each kernel and signature, sealed by a checksum.

    Numba's own format is an index of numbered files. It writes the index first and reuses the
    numbers, so after a failed write the index names another version's machine code. Here the
    checksum covers the code and all that it was made from, so a file that is stale, damaged or
    half written is a miss, and is replaced. Numba has no public way to change its cache.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._own_source = self._impl.locator.get_source_stamp()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports every implementation that Numba has, which takes longer
        # than the rest of a small fit's process. Finished machine code needs none of them.
        path, origin = self._entry(signature, context.codegen())
        with suppress(OSError):
            content = path.read_bytes()
            checksum, code = content[:32], content[32:]
            if checksum == sha256(origin + code).digest():
                return self._impl.rebuild(context, pickle.loads(code))
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path, origin = self._entry(signature, compiled.codegen)
        with suppress(OSError):  # A full disk costs the next process time, but no result.
            # After an upgrade under a running process, its kernels belong to neither version.
            if self._impl.check_cachable(compiled) and _shared_sources() == _SHARED_SOURCES:
                code = dumps(self._impl.reduce(compiled))
                self._impl.locator.ensure_cache_path()
                path.unlink(missing_ok=True)
                with path.open("xb") as file:
                    file.write(sha256(origin + code).digest() + code)

    def _entry(self, signature: Any, codegen: Any) -> tuple[Path, bytes]:
        """Return a kernel's file, and all that its machine code depends on."""
        versions = __version__, numba.__version__, llvmlite.__version__
        key = repr((self._impl.filename_base, self._index_key(signature, codegen), versions))
        name = f"{self._py_func.__name__}-{sha256(key.encode()).hexdigest()[:16]}.kernel"
        return Path(self.cache_path, name), repr((key, self._own_source, _SHARED_SOURCES)).encode()


def _shared_sources() -> bytes:
    """Hash this package, from which kernels in any file take their steps."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return sha256(b"".join(path.read_bytes() for path in sources)).digest()


_SHARED_SOURCES = _shared_sources()


@cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("hatfit: compiling for this processor (once, a few seconds)", file=sys.stderr)
