"""Where compiled kernels are kept, and when they may be used again."""

import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from hatfit.version import __version__

_PACKAGE = Path(__file__).parents[1]
# A wheel brings the kernels that were compiled when it was built. Nothing is written here.
SHIPPED = _PACKAGE / "kernels"


def folders() -> list[Path]:
    """Return the cache's folders. All are read, and the first writable one is written."""
    own = f"hatfit-{sha256(bytes(_PACKAGE)).hexdigest()[:16]}"  # Installs keep apart.
    chosen = numba.config.CACHE_DIR
    first = Path(chosen, own) if chosen else _PACKAGE / "__pycache__"
    return [first, Path(user_cache_dir("numba", False), own)]


def writable_folder() -> Path | None:
    """Return the folder for new kernels, or None if each process must compile for itself."""
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
            return folder
    return None


class KernelCache(NullCache):  # type: ignore[misc]
    """A cache for Numba with one file for each kernel and signature, sealed by a checksum.

    Numba's own format is an index of numbered files. It writes the index first and reuses the
    numbers, so after a failed write the index names another version's machine code. Here the
    checksum covers the code and all that it was made from and for. So a file that is stale,
    damaged, half written or meant for another processor is a miss, and is never loaded.
    """

    def __init__(self, function: Any) -> None:
        self._function, self._own_source = function, _digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel, or None if it must be compiled."""
        # Numba's cache first imports every implementation that Numba has, which takes longer
        # than the rest of a small fit's process. Finished machine code needs none of them.
        name, origin = self._entry(signature, context.codegen())
        for folder in (SHIPPED, *folders()):
            with suppress(OSError):
                content = (folder / name).read_bytes()
                checksum, code = content[:32], content[32:]
                if checksum == sha256(origin + code).digest():
                    return CompileResult._rebuild(context, *pickle.loads(code))
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Keep a kernel for later processes. A full disk costs them time, but no result."""
        # After an upgrade under a running process, its kernels belong to neither version.
        if compiled.library.has_dynamic_globals or _shared_sources() != _SHARED_SOURCES:
            return
        if folder := writable_folder():
            name, origin = self._entry(signature, compiled.codegen)
            code = dumps(compiled._reduce())
            with suppress(OSError):
                (folder / name).unlink(missing_ok=True)
                with (folder / name).open("xb") as file:
                    file.write(sha256(origin + code).digest() + code)

    def _entry(self, signature: Any, codegen: Any) -> tuple[str, bytes]:
        """Return the name of a kernel's file, and all that its machine code depends on."""
        function, config = self._function, numba.config
        python = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        versions = python, __version__, numba.__version__, llvmlite.__version__
        target = codegen.magic_tuple(), config.OPT, config.BOUNDSCHECK  # It names the processor.
        key = repr((function.__module__, function.__qualname__, signature, target, versions))
        sources = self._own_source, _SHARED_SOURCES, list(_ingredients(function, set()))
        name = f"{function.__name__}-{sha256(key.encode()).hexdigest()[:16]}.kernel"
        return name, repr((key, sources)).encode()


def _ingredients(function: Any, seen: set[Any]) -> Iterator[object]:
    """Yield a function's code, and the numbers and steps that it takes from any file."""
    code = function.__code__
    yield code.co_code, code.co_consts, code.co_names
    for value in map(function.__globals__.get, code.co_names):
        if isinstance(value, int | float):
            yield value
        elif (step := getattr(value, "py_func", None)) and step not in seen:
            seen.add(step)
            yield from _ingredients(step, seen)


def _digest(path: Path) -> bytes:
    with suppress(OSError):  # A frozen program has no sources, and the version speaks for them.
        return sha256(path.read_bytes()).digest()
    return b""


def _shared_sources() -> bytes:
    """Hash this package, from which kernels in any file take their instructions."""
    return sha256(b"".join(map(_digest, sorted(Path(__file__).parent.glob("*.py"))))).digest()


_SHARED_SOURCES = _shared_sources()


@cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("hatfit: compiling for this processor (once, a few seconds)", file=sys.stderr)
