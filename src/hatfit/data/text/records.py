"""Splitting chunks into cells: by Polars where a chunk is regular, and line by line where not."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from hatfit.data.names import shown
from hatfit.data.options import BLANKS
from hatfit.data.text.chunks import Chunk, FileText, count
from hatfit.data.text.layout import Dialect, is_blank, lines_of, split
from hatfit.data.text.quotes import (
    are_rows,
    count_unquoted,
    enclose_only_values,
    follows_a_space,
    opens_a_field,
)
from hatfit.data.text.spelling import is_value
from hatfit.errors import DataError

# Polars takes bytes that start like this for a compressed stream, and drops a byte-order mark.
_NOT_PLAIN = re.compile(rb"x[\x01^\x9c\xda]|\x1f\x8b|\(\xb5|\xef\xbb\xbf")


@dataclass(frozen=True, slots=True)
class Request:
    """The fields to read, by place, and how Polars may parse them.

    Attributes
    ----------
    gap
        The file's spelling of a missing number.
    """

    types: Mapping[int, pl.DataType]
    decimal_comma: bool = False
    gap: str | None = None

    @classmethod
    def as_text(cls, places: Iterable[int]) -> "Request":
        """Ask for these fields as they are written."""
        return cls(dict.fromkeys(places, pl.String()))

    def is_met_by(self, cells: pl.DataFrame) -> bool:
        """Tell whether all of a chunk's fields, parsed with decimal points, are as asked for."""
        dtypes = cells.dtypes
        return not self.decimal_comma and all(dtypes[k] == t for k, t in self.types.items())


@dataclass(frozen=True, slots=True)
class Records:
    """The records below a file's header. Blank lines and comments are not records."""

    text: FileText
    layout: Dialect
    footer: int | None

    def chunks(self) -> Iterator[Chunk]:
        """Yield the text between the header and the footer."""
        for chunk in self.text.chunks():
            above = max(0, self.layout.start - chunk.offset)
            data = chunk.data[above:]
            for _ in range(min(self.footer or 0, len(data)) if chunk.last else 0):
                data = self.trimmed(data)
                data = data[: data.rfind(b"\n") + 1]
            if data:
                yield Chunk(data, chunk.offset + above, chunk.last)

    def trimmed(self, data: bytes) -> bytes:
        """Remove the blanks and separators at the end."""
        return data.rstrip(b' \t\r\n"' + self.layout.separator.encode())

    def cells(self, chunk: Chunk, request: Request) -> pl.DataFrame:
        """Return a chunk's fields, named by place: in the types asked for, or else as text."""
        data, as_text = chunk.data, Request.as_text(request.types)
        # Told of decimal commas, Polars still takes 1.234 for a decimal.
        typed = request != as_text and not (request.decimal_comma and b"." in data)
        frame = self._regular(data, request if typed else as_text)
        if frame is None and b'"' not in data:
            data = self._tidied(data)
            if typed and len(data) != len(chunk.data):
                frame = self._regular(data, request)
        if frame is None and (typed or data is not chunk.data):
            frame = self._regular(data, as_text)
        return self._line_by_line(chunk, as_text) if frame is None else frame

    def glance(self, chunk: Chunk, lines: int) -> Iterator[list[str]]:
        """Yield the fields of the records in a chunk's first lines, as far as they are readable."""
        end = 0
        for _ in range(lines):
            end = chunk.data.find(b"\n", end) + 1 or len(chunk.data)
        with suppress(DataError):  # The cut may lie inside quotes. A real fault shows in `cells`.
            for _, fields in self.split(Chunk(chunk.data[:end], chunk.offset, last=False)):
                yield fields

    def place(self, chunk: Chunk, row: int) -> str:
        """Name the line on which one of a chunk's records starts."""
        line, _ = next(islice(self.split(chunk), row, None), (0, None))
        return self.line(chunk, line)

    def line(self, chunk: Chunk, line: int) -> str:
        """Name one of a chunk's lines, counted from zero."""
        return self.text.place(self.text.line_at(chunk.offset) + line)

    def split(self, chunk: Chunk) -> Iterator[tuple[int, list[str]]]:
        """Yield each record's line within the chunk, and its fields."""
        header = self.layout.header
        named = max((place + 1 for place, name in enumerate(header) if name), default=1)
        room = len(header) - self.layout.padded
        lines = [*lines_of(self.text.decode(chunk)), "\n"]
        reader, end = split(lines, self.layout.separator), 0
        for fields in reader:
            start, end = end, reader.line_num
            if end - start > 1:
                self._check_quotes(chunk, lines[start:end], start)
            if is_blank(fields):
                continue
            if len(fields) >= named and is_blank(fields[room:]):
                yield start, fields
            elif not fields[0].startswith("#") or fields[0].startswith("#N/A"):
                raise self._ragged(chunk, lines, start, fields)

    def _line_by_line(self, chunk: Chunk, request: Request) -> pl.DataFrame:
        columns: dict[int, list[str | None]] = {place: [] for place in request.types}
        for _, fields in self.split(chunk):
            for place, cells in columns.items():
                cells.append(fields[place] or None if place < len(fields) else None)
        return pl.DataFrame([pl.Series(str(p), cells, pl.String) for p, cells in columns.items()])

    def _regular(self, data: bytes, request: Request) -> pl.DataFrame | None:
        """Parse with Polars, unless it fails or cannot be trusted to agree with `split`."""
        layout = self.layout
        width, quoted = len(layout.header), opens_a_field(data, layout.separator)
        if _NOT_PLAIN.match(data) or (b'"' in data and self._has_space_before_quote(data)):
            return None
        numeric = [str(place) for place, dtype in request.types.items() if dtype != pl.String]
        places = sorted({*request.types, *([width - 1] if layout.padded else [])})
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=layout.separator,
                quote_char='"' if quoted else None,
                schema={str(place): request.types.get(place, pl.String) for place in range(width)},
                columns=places if len(places) < width else None,
                decimal_comma=request.decimal_comma,
                null_values=dict.fromkeys(numeric, request.gap) if request.gap else None,
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return None
        if layout.padded and frame[str(width - 1)].null_count() < frame.height:
            return None
        if not self._is_rectangular(data, frame, quoted=quoted):
            return None
        # Polars takes any two quotes for a pair, even inch marks that lie many rows apart.
        joined = quoted and frame.height != count(data, "\n") + (not data.endswith(b"\n"))
        if joined and not enclose_only_values(data, layout.separator):
            return None
        maybe_blank = all(frame[key].has_nulls() for key in numeric)
        return None if maybe_blank and self._blank_lines().search(b"\n" + _ended(data)) else frame

    def _is_rectangular(self, data: bytes, frame: pl.DataFrame, *, quoted: bool) -> bool:
        # Polars pads short rows, and overlooks long ones unless it reads every field.
        width, separator = len(self.layout.header), self.layout.separator
        if frame.width == width and not quoted and not frame[str(width - 1)].has_nulls():
            return True
        expected = frame.height * (width - 1)
        if count(data, separator) == expected:
            return True
        return quoted and count_unquoted(data, separator) == expected

    def _has_space_before_quote(self, data: bytes) -> bool:
        separator = re.escape(self.layout.separator.encode())
        if self.layout.separator == BLANKS:
            return b"\t" in data
        return follows_a_space(data) and bool(re.search(rb'[\n%s] +"' % separator, b"\n" + data))

    def _blank_lines(self) -> re.Pattern[bytes]:
        return re.compile(rb'\n[ \t\r"%s]*+(?=\n)' % re.escape(self.layout.separator.encode()))

    def _tidied(self, data: bytes) -> bytes:
        """Remove blank lines and alignment from text without quotes."""
        if self.layout.separator == BLANKS:
            codes = np.frombuffer(b"\n" + data.replace(b"\t", b" ").replace(b"\r", b""), np.uint8)
            follows_gap = (codes[:-1] == ord(" ")) | (codes[:-1] == ord("\n"))
            single = codes[1:][(codes[1:] != ord(" ")) | ~follows_gap].tobytes()
            data = _ended(single).replace(b" \n", b"\n")
        return self._blank_lines().sub(b"", b"\n" + _ended(data))[1:]

    def _check_quotes(self, chunk: Chunk, lines: list[str], start: int) -> None:
        try:
            next(split(lines, self.layout.separator, strict=True))
        except csv.Error:
            raise DataError(
                f"a quote opens in {self.line(chunk, start)} and does not close: "
                f"{shown(lines[0].strip())}\n  Remove it, or check whether the file is cut off."
            ) from None
        if are_rows(lines, self.layout.separator):
            raise DataError(
                f"a quote opens in {self.line(chunk, start)} and encloses {len(lines) - 1} further "
                f"row{'s' * (len(lines) > 2)}: {shown(lines[0].strip())}\n"
                '  Remove it, or write a quote that is part of a value twice, as in "12"" pipe".'
            )

    def _ragged(self, chunk: Chunk, lines: list[str], start: int, fields: list[str]) -> DataError:
        found, expected = len(fields), len(self.layout.header) - self.layout.padded
        first = chunk.offset == self.layout.start and not "".join(lines[:start]).strip()
        if first and not any(is_value(cell.strip()) for cell in fields):
            remedy = "If this is a row of units, leave it out with skip_after_header=1."
        elif found > expected:
            remedy = "Put quotes around a value that holds the separator, such as 1,234 or 1,5."
        elif chunk.last and not "".join(lines[start + 1 :]).strip():
            remedy = "The file may be cut off. If this line is a note, leave it out with footer=1."
        else:
            remedy = "Complete or remove the line. Leave out notes below the data with footer=."
        return DataError(
            f"{self.line(chunk, start)} has {found} field{'s' * (found != 1)}, but the header has "
            f"{expected}: {shown(lines[start].strip())}\n  {remedy}"
        )


def _ended(data: bytes) -> bytes:
    return data if data.endswith(b"\n") else data + b"\n"
