"""Where a file's bytes are: on disk, compressed, or in a copy of a stream."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from hatfit.data.folders import Keys, keys_in, members
from hatfit.errors import DataError, suggestion

_COPY_SIZE = 1 << 20
_DECOMPRESSORS: Mapping[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(?:1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}


@dataclass(frozen=True)
class File:
    """A file that can be read any number of times.

    Attributes
    ----------
    name
        What messages call it.
    content
        Its bytes, if it is text made in memory from the file at `path`.
    keys
        The columns that its folders give it, as ``year=2024`` does.
    """

    path: Path
    name: str
    content: bytes | None = None
    keys: Keys = ()

    def signature(self) -> bytes:
        """Return the first bytes, which tell the format."""
        with self._explaining(), self._open_raw() as raw:
            return raw.read(256)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open the file for reading, and decompress it if it is gzip, bzip2 or xz."""
        with self._explaining(), self._open_raw() as raw:
            yield _decompressed(raw)

    def size(self) -> int:
        """Estimate the number of bytes after decompression."""
        with self._explaining(), self._open_raw() as raw:
            stored = self.path.stat().st_size if self.content is None else len(self.content)
            stream = _decompressed(raw)
            return stored if stream is raw else stored * len(stream.read(_COPY_SIZE)) // raw.tell()

    def _open_raw(self) -> BinaryIO:
        return self.path.open("rb") if self.content is None else io.BytesIO(self.content)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if cause := getattr(error, "strerror", None):
                raise DataError(f"{self.name} cannot be read: {cause}") from None
            raise DataError(
                f"{self.name} is cut off or damaged: {error}\n  Copy or export it again."
            ) from None


def _decompressed(raw: BinaryIO) -> BinaryIO:
    start = raw.read(10)
    raw.seek(0)
    return next((f(raw) for magic, f in _DECOMPRESSORS.items() if re.match(magic, start)), raw)


def find_files(where: Any) -> tuple[File, ...]:
    """Return the files of a path, a folder, a glob, ``-``, an open file or a list of them."""
    if isinstance(where, list | tuple) and where:
        return tuple(file for each in where for file in find_files(each))
    if hasattr(where, "read"):
        name = getattr(where, "name", None)
        return (_spool(where, name if isinstance(name, str) else "the open file"),)
    if not isinstance(where, str | os.PathLike):
        raise DataError(f"expected a path or an open file, but got a {type(where).__name__}")
    name = os.fsdecode(where)
    if name == "-":
        return (_spool(getattr(sys.stdin, "buffer", sys.stdin), "standard input"),)
    try:
        return _on_disk(name)
    except DataError:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"{name[:200]!r} cannot be read: {cause}") from None


def _on_disk(name: str) -> tuple[File, ...]:
    path = Path(name).expanduser()
    if path.is_file():
        return (File(path.absolute(), name),)
    if path.is_dir():
        found, fixed = members(path), len(path.parts)
    elif path.exists():  # A pipe, which can be read only once.
        with path.open("rb") as stream:
            return (_spool(stream, name),)
    else:
        matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207 (it may be absolute)
        found = [match for match in map(Path, matches) if match.is_file()]
        fixed = next((k for k, part in enumerate(path.parts) if glob.escape(part) != part), 0)
    if not found:
        beside = (str(path.parent / other.name) for other in path.parent.glob("*.*"))
        raise DataError(f"there is no file {name[:200]!r}.{suggestion(name, beside)}")
    return tuple(File(p.absolute(), str(p), keys=keys_in(p.parts[fixed:-1])) for p in found)


def _spool(stream: Any, name: str) -> File:
    try:
        descriptor, path = tempfile.mkstemp(prefix="hatfit-")
        file = File(_unlinked(descriptor, Path(path)), name)
        weakref.finalize(file, _discard, descriptor, Path(path), os.getpid())
        with open(descriptor, "wb", closefd=False) as copy:
            while block := stream.read(_COPY_SIZE):
                copy.write(block.encode() if isinstance(block, str) else block)
    except UnicodeError as error:
        raise DataError(f"{name} cannot be decoded: {error}\n  Set its encoding=.") from None
    except (OSError, EOFError, ValueError) as error:
        raise DataError(f"{name} cannot be copied to a temporary file: {error}") from None
    return file


def _unlinked(descriptor: int, path: Path) -> Path:
    """Delete an open file if /proc can still reach it, so that no signal leaves it behind."""
    alias = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
    if not (alias.exists() and alias.samefile(path)):
        return path
    path.unlink()
    return alias


def _discard(descriptor: int, path: Path, owner: int) -> None:
    os.close(descriptor)
    if os.getpid() == owner:  # A forked worker leaves the copy to its parent.
        path.unlink(missing_ok=True)
