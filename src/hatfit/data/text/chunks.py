"""A text file as chunks of UTF-8 that end where a record ends."""

import codecs
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, BinaryIO

import numpy as np

from hatfit.data.storage import File
from hatfit.errors import DataError

LINE_LIMIT = 4 << 20
CHUNK_BYTES = 8 << 20
FIRST_BYTES = 256 << 10  # The first chunk is studied cell by cell, so it is kept small.
LAST_BYTES = 64 << 10  # The last chunk is at least this long, so that it holds the whole footer.

_BEFORE_A_FIELD = (b"\n", b",", b";", b"\t", b" ", b"|")
_FEWEST_CHUNKS, _ENOUGH_ROWS = 2, 4_096
_QUOTE_LIMIT = 1 << 20
_CACHED_BYTES = 1 << 19
_DOS_END = b"\x1a"


@dataclass(frozen=True, slots=True)
class Chunk:
    """Whole records, whose lines end in LF or CRLF.

    Attributes
    ----------
    offset
        The number of bytes of text that come before it.
    """

    data: bytes
    offset: int
    last: bool


@dataclass(frozen=True, slots=True)
class FileText:
    """The text of a file."""

    file: File
    encoding: str

    def chunks(self) -> Iterator[Chunk]:
        """Yield all of the text, in at least one chunk."""
        carried, offset = b"", 0
        for block, last in self._blocks():
            if last:
                break
            end = _last_line_end(block) + 1
            data = _with_line_feeds(carried + block[:end]) if end else b""
            carried = block[end:] if end else carried + block
            if (cut := _end_of_records(data)) < len(data):
                data, carried = data[:cut], data[cut:] + carried
            self._check_length(data or carried, offset)
            if data:
                yield Chunk(data, offset, last=False)
            offset += len(data)
        data = _with_line_feeds(carried + block).removesuffix(_DOS_END)
        self._check_length(data, offset)
        yield Chunk(data, offset, last=True)

    def line_at(self, offset: int) -> int:
        """Return the number of the line that holds a byte, by reading up to it."""
        line, before = 1, b""
        for block, _ in self._blocks():
            part = block[:offset]
            line += part.count(b"\n") + part.count(b"\r") - (before + part).count(b"\r\n")
            before, offset = part[-1:], offset - len(part)
            if not offset:
                break
        return line

    def place(self, line: int) -> str:
        """Name a line for a message."""
        return f"{'line' if self.file.content is None else 'row'} {line} of {self.file.name}"

    def decode(self, chunk: Chunk) -> str:
        """Return a chunk as a string."""
        try:
            return chunk.data.decode()
        except UnicodeDecodeError as error:
            where = self.place(self.line_at(chunk.offset + error.start))
            if chunk.last and error.reason == "unexpected end of data":
                where += ", where it may be cut off"
            raise self.undecodable(f"in {where}") from None

    def undecodable(self, where: str) -> DataError:
        """Return the error for bytes that are not text in the stated encoding."""
        return DataError(
            f"the bytes {where} are not {self.encoding.upper()} text\n"
            "  Give the file's encoding, such as encoding='cp1252' or encoding='utf-16'."
        )

    def _blocks(self) -> Iterator[tuple[bytes, bool]]:
        """Yield the text in blocks, and say which is the last."""
        with self.file.open() as stream:
            if codecs.lookup(self.encoding).name not in ("utf-8", "utf-8-sig"):
                blocks = _streamed(io.TextIOWrapper(stream, self.encoding, newline=""))
            else:
                blocks = _sought(stream) if type(stream) is io.BufferedReader else _streamed(stream)
            try:
                first, last = next(blocks)
                yield first.removeprefix(codecs.BOM_UTF8), last
                yield from blocks
            except UnicodeError:
                raise self.undecodable(f"of {self.file.name}") from None

    def _check_length(self, data: bytes, offset: int) -> None:
        start = 0
        while len(data) - start > LINE_LIMIT:
            end = data.rfind(b"\n", start, start + LINE_LIMIT + 1)
            if end < 0:
                raise DataError(
                    f"{self.place(self.line_at(offset + start))} is longer than the limit of "
                    f"{LINE_LIMIT >> 20} MiB\n  Check that the file is a table, one row to a line."
                )
            start = end + 1


def _sought(file: BinaryIO) -> Iterator[tuple[bytes, bool]]:
    """Cut a plain file at line ends, so that each block becomes a chunk without being copied."""
    total, start, size, usual = file.seek(0, io.SEEK_END), 0, FIRST_BYTES, 0
    while True:
        file.seek(start + size)
        size += len(file.readline(LAST_BYTES))
        file.seek(start)
        if total - start - size < LAST_BYTES:
            break
        yield (block := file.read(size)), False
        usual = usual or _block_size(total - size, block)
        start, size = start + size, usual
    yield file.read(), True


def _block_size(rest: int, first: bytes) -> int:
    """Share out a file evenly, in blocks whose memory is reused unless they would have few rows."""
    line = len(first) // max(1, count(first, "\n"))
    most = min(CHUNK_BYTES, max(CHUNK_BYTES // 2, _ENOUGH_ROWS * line))
    blocks = max(_FEWEST_CHUNKS, math.ceil(rest / most))
    return max(min(2 * FIRST_BYTES, most), rest // blocks)


def _streamed(stream: IO[Any]) -> Iterator[tuple[bytes, bool]]:
    """Cut text whose length is not known, by reading a block ahead."""
    block, size = b"", FIRST_BYTES
    while read := stream.read(size):
        following = read.encode() if isinstance(read, str) else read
        if block and len(following) >= LAST_BYTES:
            yield block, False
            block = b""
        block, size = block + following, min(2 * size, CHUNK_BYTES)
    yield block, True


def _last_line_end(block: bytes) -> int:
    # A CR in the very last place is passed over: the next block may begin with its LF.
    feed = block.rfind(b"\n")
    return feed if feed >= 0 else block.rfind(b"\r", 0, -1)


def _with_line_feeds(data: bytes) -> bytes:
    """Turn each CR that ends a line by itself into LF, which moves no byte."""
    if b"\r" not in data:
        return data
    codes = np.frombuffer(data, np.uint8)
    returns = np.flatnonzero(codes == ord("\r"))
    alone = returns[codes.take(returns + 1, mode="clip") != ord("\n")]
    if not len(alone):
        return data
    codes = codes.copy()
    codes[alone] = ord("\n")
    return codes.tobytes()


def count(data: bytes, character: str) -> int:
    """Count a character, ten times as fast as ``bytes.count``."""
    codes = np.frombuffer(data, np.uint8)
    pieces = (codes[k : k + _CACHED_BYTES] for k in range(0, len(data), _CACHED_BYTES))
    return sum(int(np.count_nonzero(piece == ord(character))) for piece in pieces)


def _end_of_records(data: bytes) -> int:
    """Return the end of the last line that does not end inside quotes."""
    if b'"' not in data or not count(data, '"') % 2:
        return len(data)
    cut = len(data)
    while (quote := data.rfind(b'"', max(0, len(data) - _QUOTE_LIMIT), cut)) >= 0:
        start = data.rfind(b"\n", 0, quote) + 1
        if data.count(b'"', start, cut) % 2:
            opens = any(before + b'"' in b"\n" + data[start:cut] for before in _BEFORE_A_FIELD)
            return start if opens else len(data)
        cut = start
    return len(data)  # The odd quote is a stray one, as in 5'10".
