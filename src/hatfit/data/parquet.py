"""Parquet files as a source."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import polars as pl

from hatfit.data.lazy import columns_of, frames_of, in_batches, most_at_once, reading
from hatfit.data.names import choose
from hatfit.data.objects import label_of
from hatfit.data.source import Batch, Column, Labels
from hatfit.data.storage import File
from hatfit.errors import DataError
from hatfit.numerics.types import Indices

_SMALL_SIZE = 8 << 20  # Counting the rows of such a file would add much to reading them.


@dataclass(frozen=True, slots=True)
class _Part:
    """So many `rows` of a file from the `first`, and the names of the wanted columns in it.

    `unread` holds those columns, if they were read on opening, until the first pass takes them.
    """

    file: File
    stored: Mapping[str, str]
    schema: pl.Schema
    rows: int
    first: int = 0
    unread: list[pl.DataFrame] = field(default_factory=list)

    def frames(self, *, everything: bool) -> Iterable[pl.DataFrame]:
        """Read the wanted columns, or all."""
        if self.unread and not everything:
            return in_batches(self.unread.pop())
        query = _scan(self.file)
        query = query if everything else _wanted(query, self.schema, self.stored)
        return frames_of(query, self.file.name, self.rows, self.first)


@dataclass(frozen=True, slots=True)
class ParquetSource:
    """Chosen columns of one or more Parquet files.

    Attributes
    ----------
    types
        The type to which a column is converted in files where it is all null.
    """

    _parts: Sequence[_Part]
    types: Mapping[str, pl.DataType]
    text: Sequence[str]
    in_memory: bool = False

    @classmethod
    def open(
        cls, files: Sequence[File], names: Sequence[str], *, rest: bool, text: Sequence[str]
    ) -> "ParquetSource":
        """Find the columns in each file. With `rest`, the first file says which there are."""
        parts, is_small = [], len(files) == 1 and files[0].size() <= _SMALL_SIZE
        for file in files:
            with reading(file.name):
                query = _scan(file)
                schema = query.collect_schema()
                header = schema.names()
                used = choose(header, names, rest=rest, owner=file.name, loosely=True)
                stored = {name: header[place] for name, place in used.items()}
                unread = _if_few(_wanted(query, schema, stored), len(stored)) if is_small else []
                rows = unread[0].height if unread else query.select(pl.len()).collect().item()
            parts.append(_Part(file, stored, schema, rows, unread=unread))
            names, rest = tuple(used), False
        return cls(parts, {name: _common_type(parts, name) for name in names}, tuple(text))

    @property
    def names(self) -> Sequence[str]:
        """The keys of each batch's columns."""
        return tuple(self.types)

    @property
    def rows(self) -> int:
        """The number of rows."""
        return sum(part.rows for part in self._parts)

    @property
    def expected_rows(self) -> int:
        """The number of rows."""
        return self.rows

    def index(self, positions: Indices | None) -> None:
        """Return None: only pandas has an index."""

    def dialect(self) -> tuple[str, bool]:
        """Return that of a plain CSV file, as there is no text to follow."""
        return ",", False

    def parts(self) -> "list[ParquetSource]":
        """Return a source for each file."""
        return [replace(self, _parts=[replace(part, unread=[])]) for part in self._parts]

    def windows(self, rows: int) -> "list[ParquetSource]":
        """Return sources of at most so many rows each, so that workers can share a large file."""
        cuts = (
            replace(part, first=part.first + start, rows=min(rows, part.rows - start), unread=[])
            for part in self._parts
            for start in range(0, max(1, part.rows), rows)
        )
        return [replace(self, _parts=[cut]) for cut in cuts]

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order, reading only the chosen columns."""
        for batch, _ in self._read(everything=False):
            yield batch

    def batches_with_input(self) -> Iterator[tuple[Batch, pl.DataFrame]]:
        """Yield each batch with all of its rows' values, in the first file's columns."""
        titles = self._parts[0].schema
        for batch, frame in self._read(everything=True):
            gaps = {
                name: pl.lit(None, dtype) for name, dtype in titles.items() if name not in frame
            }
            yield batch, frame.with_columns(**gaps)[titles.names()]

    def _read(self, *, everything: bool) -> Iterator[tuple[Batch, pl.DataFrame]]:
        start = 0
        for part in self._parts:
            for frame in part.frames(everything=everything):
                positions = range(start, start + frame.height)
                yield Batch(self._columns(part, frame), positions, self._locate), frame
                start = positions.stop

    def _columns(self, part: _Part, frame: pl.DataFrame) -> dict[str, Column]:
        for name, stored in part.stored.items():
            if isinstance(part.schema[stored], pl.Null):
                frame = frame.with_columns(frame[stored].cast(self.types[name]))
        columns = columns_of(frame, part.stored)
        for name in self.text:
            if name in columns and not isinstance(columns[name], Labels):
                columns[name] = _as_labels(frame[part.stored[name]])
        return columns

    def _locate(self, position: int) -> str:
        starts = [0, *accumulate(part.rows for part in self._parts[:-1])]
        which = bisect_right(starts, position) - 1
        part = self._parts[which]
        return f"row {part.first + position - starts[which] + 1} of {part.file.name}"


def _scan(file: File) -> pl.LazyFrame:
    return pl.scan_parquet(file.path, glob=False, hive_partitioning=False)


def _wanted(query: pl.LazyFrame, schema: pl.Schema, stored: Mapping[str, str]) -> pl.LazyFrame:
    names = set(stored.values())
    if len(names) == len(schema):
        return query
    return query.select(pl.nth([place for place, name in enumerate(schema) if name in names] or 0))


def _if_few(query: pl.LazyFrame, width: int) -> list[pl.DataFrame]:
    """Read the rows, unless they turn out to be many."""
    frame = query.head(limit := most_at_once(width)).collect()
    return [frame] if frame.height < limit else []


def _as_labels(values: pl.Series) -> Labels:
    values = values.fill_nan(None) if values.dtype.is_float() else values
    codes = values.rank("dense").cast(pl.Int32).fill_null(0) - 1
    return Labels(codes.to_numpy(), tuple(map(label_of, values.drop_nulls().unique().sort())))


def _kind(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return "text"
    return "numbers" if dtype.is_numeric() else f"{dtype.base_type()} values"


def _common_type(parts: Sequence[_Part], name: str) -> pl.DataType:
    if len(parts) == 1:
        return parts[0].schema[parts[0].stored[name]]
    typed = [(part.schema[part.stored[name]], part.file.name) for part in parts]
    typed = [(dtype, file) for dtype, file in typed if dtype != pl.Null] or typed
    first, first_file = typed[0]
    for dtype, file in typed:
        if _kind(dtype) != _kind(first):
            raise DataError(
                f"column {name!r} holds {_kind(first)} in {first_file}, but {_kind(dtype)} in "
                f"{file}\n  Save it with one type in all the files."
            )
    return first
