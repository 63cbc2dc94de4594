"""Parquet files. Polars reads them, and PyArrow adds what Polars loses or cannot read."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import polars as pl

from hatfit.data.lazy import in_batches
from hatfit.data.pandas_metadata import PandasMetadata, pandas_metadata
from hatfit.data.storage import File
from hatfit.data.typed import FileReader, FileSchema

_SMALL_SIZE = 8 << 20  # Counting the rows of such a file would add much to reading them.
_WINDOW_CELLS = 8_000_000
_LONGEST_GROUP, _LONGEST_CUT = (
    8,
    3,
)  # In windows: a row group that is read whole, and a part of one.
_DECIMAL_DIGITS = 38
_OFFSET = re.compile(rb"[-+]\d\d:(?!00)\d\d\0")  # Polars panics at a time zone such as +05:30.


def open_parquet(file: File, *, alone: bool) -> FileReader:
    """Return the fastest reader that understands a file's types."""
    metadata = pl.read_parquet_metadata(file.path)
    if not _OFFSET.search(_arrow_schema(metadata)):
        schema = _scan(file).collect_schema()
        if not any(map(_is_foreign, schema.dtypes())):
            small = alone and file.size() <= _SMALL_SIZE
            pandas = pandas_metadata(metadata.get("pandas"))
            return _PolarsReader(file, schema, schema.names(), pandas, small)
    from hatfit.data.arrow_files import ArrowReader

    return ArrowReader(file, parquet=True)


def _arrow_schema(metadata: Mapping[str, str]) -> bytes:
    with suppress(ValueError):  # Polars reports a damaged one.
        return base64.b64decode(metadata.get("ARROW:schema", ""))
    return b""


def _is_foreign(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Decimal):
        return dtype.precision > _DECIMAL_DIGITS
    return isinstance(dtype, pl.Extension)


def _window_rows(width: int) -> int:
    return max(1, _WINDOW_CELLS // max(4, width))


def _scan(file: File) -> pl.LazyFrame:
    return pl.scan_parquet(file.path, glob=False, hive_partitioning=False)


@dataclass
class _PolarsReader:
    """`unread` holds the wanted columns of a small file, until the first pass takes them."""

    file: File
    schema: pl.Schema
    header: Sequence[str]
    pandas: PandasMetadata
    small: bool
    unread: pl.DataFrame | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"unread": None}

    def survey(self, columns: Sequence[str]) -> FileSchema:
        """Count the rows, and find the order of the categories."""
        limit = _window_rows(len(columns))
        if self.small and (frame := self._query(columns).head(limit).collect()).height < limit:
            self.unread, rows = frame, frame.height
        else:
            rows = _scan(self.file).select(pl.len()).collect().item()
        categories = {}
        coded = {name for name in columns if isinstance(self.schema[name], pl.Categorical)}
        if coded := coded | self.pandas.categorical.intersection(columns):
            from hatfit.data.arrow_files import ArrowReader

            categories = ArrowReader(self.file, parquet=True).categories(sorted(coded))
        return FileSchema(rows, self.schema, categories, divisible=True)

    def frames(self, columns: Sequence[str], rows: range) -> Iterable[pl.DataFrame]:
        """Read some rows of some columns."""
        frame, self.unread = self.unread, None
        if frame is not None and frame.shape == (len(rows), len(columns)):
            return in_batches(frame)
        query, windows = self._query(columns), self._windows(rows, _window_rows(len(columns)))
        parts = (query.slice(each.start, len(each)).collect() for each in windows)
        return chain.from_iterable(map(in_batches, parts))

    def _windows(self, rows: range, size: int) -> Iterator[range]:
        """Cut rows into runs to read one at a time. Left to stream, Polars reads gigabytes ahead.

        A cut inside a row group has that group decoded twice, so each moves to the nearest end.
        """
        start, ends = rows.start, [rows.stop]
        if len(rows) > 2 * size:  # A shorter file would not repay the import.
            from hatfit.data.arrow_files import ArrowReader

            ends = ArrowReader(self.file, parquet=True).group_ends()
        while start < rows.stop:
            near = (end for end in ends if start < end <= start + _LONGEST_GROUP * size)
            stop = min(
                near, key=lambda end: abs(end - start - size), default=start + _LONGEST_CUT * size
            )
            yield range(start, min(stop, rows.stop))
            start = stop

    def _query(self, columns: Sequence[str]) -> pl.LazyFrame:
        if len(columns) == len(self.header):
            return _scan(self.file)
        wanted = set(columns)  # They go by place, since Polars takes ^.*$ for a pattern.
        places = [place for place, name in enumerate(self.header) if name in wanted]
        return _scan(self.file).select(pl.nth(places))
