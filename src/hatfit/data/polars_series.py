"""Columns from Polars and Arrow data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hatfit.data.dates import zoned
from hatfit.data.forks import require_polars
from hatfit.data.integers import from_python, is_large, with_gaps
from hatfit.data.objects import BOOLEANS, from_objects, label_of, unusable
from hatfit.data.source import Column, Labels
from hatfit.numerics.types import Array

_FEW_ROWS = 200  # Up to here, Python labels text faster than Polars plans a query.
_SAMPLE_ROWS, _ROWS_PER_LEVEL = 20_000, 16
_BEYOND_NUMPY = (pl.Decimal, pl.Int128, pl.UInt128)


@dataclass(frozen=True, slots=True)
class Pieces:
    """Numbers that are not one plain buffer, so that only a slice at a time is copied."""

    series: pl.Series

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: slice) -> Array:
        return numbers_of(self.series[rows])


def numbers_of(series: pl.Series) -> Array:
    """Return a numeric series as an array, with NaN for null and every digit of an integer."""
    if series.dtype.is_float():
        if series.null_count() and len(series) > _SAMPLE_ROWS:
            # It takes a query, but is five times as fast for each row.
            series = _filled(series, np.nan)
        return series.to_numpy()
    beyond_numpy = isinstance(series.dtype, _BEYOND_NUMPY)
    if not (beyond_numpy or series.has_nulls()):
        return series.to_numpy()
    # A decimal goes by way of text, which is the one correctly rounded route.
    readable = series.cast(pl.String) if series.dtype.is_decimal() else series
    floats = numbers_of(readable.cast(pl.Float64))
    if not is_large(floats).any():
        return floats
    if beyond_numpy:
        return from_python(series.to_list())
    return with_gaps(_filled(series, 0).to_numpy(), np.isnan(floats))


def _filled(series: pl.Series, value: float) -> pl.Series:
    require_polars()
    return series.fill_null(value)


def from_polars(series: pl.Series, name: str) -> Column | Pieces:
    """Return a Polars series as a column, sharing its memory if it holds numbers."""
    dtype = series.dtype
    if dtype.is_numeric():
        pieced = series.n_chunks() > 1 or series.has_nulls() or isinstance(dtype, _BEYOND_NUMPY)
        return Pieces(series) if pieced else series.to_numpy()
    match dtype:
        case pl.String():
            return labels_of(series)
        case pl.Categorical():
            return _categories(series)
        case pl.Enum():
            return Labels(_codes(series), tuple(dtype.categories), declared=True)
        case pl.Boolean():
            return Labels(_codes(series), BOOLEANS)
        case pl.Datetime(time_zone=str()):
            return zoned(series.to_numpy())
        case pl.Date() | pl.Datetime() | pl.Duration():
            return series.to_numpy()
        case pl.Time():
            return series.cast(pl.Duration("ns")).to_numpy()
        case pl.Null() | pl.Object():
            return from_objects(series.to_list(), name)
    raise unusable(name, dtype)


def labels_of(text: pl.Series) -> Labels:
    """Return a series of text as codes and levels."""
    if len(text) <= _FEW_ROWS:
        column = from_objects(text.to_list(), text.name)
        return column if isinstance(column, Labels) else Labels(np.full(len(text), -1), ())
    require_polars()
    # Looking values up among known levels runs on every core, and finding the levels does not.
    # A sample usually has them all.
    levels = _distinct(text.gather_every(1 + len(text) // _SAMPLE_ROWS))
    if (enough := _ROWS_PER_LEVEL * len(levels)) > _SAMPLE_ROWS:
        levels = _distinct(text.gather_every(1 + len(text) // enough))
    coded = _look_up(text, levels)
    codes = _codes(coded)
    if coded.null_count() > text.null_count():
        missed = np.flatnonzero(codes < 0)
        rest, codes = text.gather(missed), codes.copy()
        further = _distinct(rest)
        found = _codes(_look_up(rest, further))
        codes[missed] = np.where(found < 0, -1, found + len(levels))
        levels = pl.concat([levels, further])
    return Labels(codes, tuple(levels.to_list()))


def _distinct(text: pl.Series) -> pl.Series:
    return text.unique(maintain_order=True).drop_nulls()


def _look_up(text: pl.Series, levels: pl.Series) -> pl.Series:
    coded = pl.first().cast(pl.Enum(levels), strict=False)
    return text.to_frame().lazy().select(coded).collect(engine="streaming").to_series()


def _codes(series: pl.Series) -> Array:
    codes = series.to_physical()
    if codes.has_nulls():
        return _filled(codes.cast(pl.Int32), -1).to_numpy()
    return codes.to_numpy().astype(np.int32)


def _categories(series: pl.Series) -> Labels:
    require_polars()
    # Polars numbers categories across all columns, so only those in use are kept.
    used = series.unique().drop_nulls().sort()
    numbers = _codes(used)
    renumber = np.full(numbers.max(initial=0) + 2, -1, np.int32)
    renumber[numbers] = np.arange(len(used))
    return Labels(renumber.take(_codes(series)), tuple(used.to_list()))


def from_arrow(values: Any, name: str) -> Column | Pieces:
    """Return an Arrow array as a column; an ordered dictionary keeps its order."""
    import pyarrow as pa

    from hatfit.data.arrow import plain

    kind, types = values.type, pa.types
    pieces = (values.chunks or [values.combine_chunks()]) if hasattr(values, "chunks") else [values]
    if types.is_dictionary(kind) and kind.ordered:
        coded = pa.chunked_array(pieces).combine_chunks()
        levels = tuple(map(label_of, coded.dictionary.to_pylist()))
        return Labels(_codes(pl.Series(coded.indices)), levels, declared=True)
    odd_decimal = types.is_decimal(kind) and (types.is_decimal256(kind) or kind.scale < 0)
    if odd_decimal or types.is_run_end_encoded(kind):  # Python reads these with every digit.
        return from_objects(values.to_pylist(), name)
    pieces = list(map(plain, pieces))
    kind = pieces[0].type
    if types.is_nested(kind) or types.is_interval(kind) or isinstance(kind, pa.BaseExtensionType):
        raise unusable(name, kind)
    return from_polars(pl.concat(map(pl.Series, pieces), rechunk=False), name)
