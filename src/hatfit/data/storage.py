"""Where a file's bytes are: on disk, compressed, or in a copy of a stream."""

import glob
import gzip
import io
import os
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

from hatfit.errors import DataError, suggestion

_COPY_SIZE = 1 << 20


@dataclass(frozen=True)
class File:
    """A file that can be read any number of times.

    Attributes
    ----------
    name
        What messages call it.
    content
        Its bytes, if it is text made in memory from the file at `path`.
    """

    path: Path
    name: str
    content: bytes | None = None

    def signature(self) -> bytes:
        """Return the first bytes, which tell the format."""
        with self._explaining(), self._open_raw() as raw:
            return raw.read(8)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open the file for reading, and decompress it if it is gzip."""
        with self._explaining(), self._open_raw() as raw:
            packed = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=raw)) if packed else raw

    def size(self) -> int:
        """Estimate the number of bytes after decompression."""
        stored = self.path.stat().st_size if self.content is None else len(self.content)
        with self.open() as stream:
            if not isinstance(stream, gzip.GzipFile) or stream.fileobj is None:
                return stored
            unpacked = len(stream.read(_COPY_SIZE))
            return stored * unpacked // cast(BinaryIO, stream.fileobj).tell()

    def _open_raw(self) -> BinaryIO:
        return self.path.open("rb") if self.content is None else io.BytesIO(self.content)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(
                f"{self.name} is cut off or damaged: {error}\n  Copy or export it again."
            ) from None
        except OSError as error:
            raise DataError(f"{self.name} cannot be read: {error.strerror or error}") from None


def find_files(where: Any) -> tuple[File, ...]:
    """Return the files that a path, a glob, ``-``, an open file or a list of them stands for."""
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
    except (OSError, RuntimeError, ValueError) as error:
        if isinstance(error, DataError):
            raise
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"{name[:200]!r} cannot be read: {cause}") from None


def _on_disk(name: str) -> tuple[File, ...]:
    path = Path(name).expanduser()
    if path.is_file():
        return (File(path.absolute(), name),)
    if path.is_dir():
        raise DataError(f"{name!r} is a folder\n  Name a file, or several: '{path / '*.csv'}'.")
    if path.exists():  # A pipe, which can be read only once.
        with path.open("rb") as stream:
            return (_spool(stream, name),)
    matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207 (it may be absolute)
    files = tuple(File(Path(m).absolute(), m) for m in matches if Path(m).is_file())
    if not files:
        beside = (str(path.parent / other.name) for other in path.parent.glob("*.*"))
        raise DataError(f"there is no file {name[:200]!r}.{suggestion(name, beside)}")
    return files


def _spool(stream: Any, name: str) -> File:
    folder = tempfile.mkdtemp(prefix="hatfit-")
    file = File(Path(folder, "data"), name)
    weakref.finalize(file, shutil.rmtree, folder, ignore_errors=True)
    try:
        with file.path.open("wb") as copy:
            while block := stream.read(_COPY_SIZE):
                copy.write(block.encode() if isinstance(block, str) else block)
    except UnicodeError as error:
        raise DataError(f"{name} cannot be decoded: {error}\n  Set its encoding=.") from None
    except (OSError, EOFError, ValueError) as error:
        raise DataError(f"{name} cannot be copied to a temporary file: {error}") from None
    return file
