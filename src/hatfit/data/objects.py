"""Columns from Python values and NumPy arrays."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from hatfit.data.dates import zoned
from hatfit.data.integers import from_python, with_gaps
from hatfit.data.source import Labels
from hatfit.errors import DataError
from hatfit.numerics.types import Array

BOOLEANS = ("FALSE", "TRUE")

# A boolean is also a number, and a date-time also a date, so the order matters.
_KINDS: tuple[tuple[str, Any], ...] = (
    ("text", str),
    ("booleans", (bool, np.bool_)),
    ("durations", (timedelta, np.timedelta64)),
    ("numbers", (Real, Decimal)),
    ("dates", (date, np.datetime64)),
)


def unusable(name: str, holds: object) -> DataError:
    """Return the error for a column of a type that no model can use."""
    return DataError(
        f"column {name!r} holds {holds} values, which cannot be fitted\n"
        "  A column holds real numbers, text, booleans, categories or dates, one to a row."
    )


def label_of(value: object) -> str:
    """Spell a category as R does: 4.0 is ``4``, 0.1 + 0.2 is ``0.3``, and true is ``TRUE``."""
    if isinstance(value, bool | np.bool_):
        return BOOLEANS[bool(value)]
    if isinstance(value, float | np.floating):
        whole = abs(float(value)) < 1e18 and float(value).is_integer()
        return str(int(value)) if whole else f"{float(str(value)):.15g}"
    return str(value)


def from_array(values: Array, name: str) -> Array | Labels:
    """Return an array as a column, without a copy if it holds numbers or dates."""
    if values.ndim != 1:
        if values.shape[1:] not in ((), (1,)):
            raise unusable(name, "nested")
        values = values.reshape(-1)
    kind = values.dtype.kind
    if type(values) is not np.ndarray and np.ma.isMaskedArray(values):
        return _blank_out(from_array(np.ma.getdata(values), name), np.ma.getmaskarray(values))
    if kind in "iufM":
        return values
    if kind == "m":
        return _of_fixed_length(values, name)
    if kind == "b":
        return Labels(values.astype(np.int8), BOOLEANS)
    if kind == "S":
        values = np.char.decode(values, errors="backslashreplace")
    elif kind not in "OUT":
        raise unusable(name, values.dtype)
    return from_objects(values.tolist(), name)


def _of_fixed_length(durations: Array, name: str) -> Array:
    if np.datetime_data(durations.dtype)[0] in ("Y", "M"):
        raise DataError(
            f"column {name!r} holds durations in months or years, which have no fixed length\n"
            "  Give them as plain numbers."
        )
    return durations


def _blank_out(column: Array | Labels, missing: Array) -> Array | Labels:
    if isinstance(column, Labels):
        return Labels(np.where(missing, -1, column.codes), column.levels)
    if column.dtype.kind in "Mm":
        return np.where(missing, np.array("NaT", column.dtype), column)
    return with_gaps(column, missing)


def from_objects(values: Sequence[Any], name: str) -> Array | Labels:
    """Return Python values, all of one kind or missing, as a column."""
    types = set(map(type, values))
    if types == {str}:
        return _labels(values)
    if types <= {float}:
        return np.array(values, np.float64)
    if types <= {float, int}:
        return _numbers(values, name, whole=types == {int})
    cells = [None if _is_missing(value) else value for value in values]
    match _common_kind(cells, name):
        case "text":
            return _labels(cells)
        case "booleans":
            return Labels(np.array([-1 if v is None else v for v in cells], np.int8), BOOLEANS)
        case "durations":
            return _of_fixed_length(np.array(list(map(_to_nanoseconds, cells)), "m8"), name)
        case "dates":
            return _dates(cells)
        case _:
            whole = all(isinstance(value, int | np.integer) for value in cells)
            return _numbers([math.nan if v is None else v for v in cells], name, whole=whole)


def _is_missing(value: object) -> bool:
    if isinstance(value, Decimal):
        return value.is_nan()
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _common_kind(cells: Sequence[Any], name: str) -> str:
    kinds = {
        cls: next((kind for kind, bases in _KINDS if issubclass(cls, bases)), "")
        for cls in dict.fromkeys(map(type, cells))
        if cls is not type(None)
    }
    for cls, kind in kinds.items():
        if not kind:
            raise unusable(name, cls.__name__)
    if len(set(kinds.values())) < 2:
        return next(iter(kinds.values()), "numbers")
    found = [kinds.get(type(value)) for value in cells]
    usual, *_, rare = sorted(dict.fromkeys(kinds.values()), key=found.count, reverse=True)
    row = found.index(rare)
    raise DataError(
        f"column {name!r} mixes {usual} with {rare}: row {row} holds {cells[row]!r}\n"
        "  Correct the value, or set it to None to skip the row."
    )


def _labels(values: Sequence[str | None]) -> Labels:
    levels = [level for level in dict.fromkeys(values) if level is not None]
    code: dict[str | None, int] = {level: i for i, level in enumerate(levels)}
    code[None] = -1
    codes = np.fromiter(map(code.__getitem__, values), np.int32, len(values))
    return Labels(codes, tuple(map(str.__str__, levels)))


def _numbers(values: Sequence[Any], name: str, *, whole: bool) -> Array:
    if whole:
        with suppress(OverflowError):
            return np.array(values, np.int64)
    try:
        return from_python(values)
    except OverflowError:
        raise DataError(f"column {name!r} holds a number beyond 1e308; rescale it") from None


def _dates(cells: Sequence[Any]) -> Array:
    def has_zone(value: Any) -> bool:
        return isinstance(value, datetime) and value.tzinfo is not None

    in_utc = (v.astimezone(UTC).replace(tzinfo=None) if has_zone(v) else v for v in cells)
    times = np.array(list(map(_to_nanoseconds, in_utc)), "datetime64")
    return zoned(times) if any(map(has_zone, cells)) else times


def _to_nanoseconds(value: Any) -> Any:
    """Unwrap a pandas time that has nanoseconds, since NumPy would read it as a Python one."""
    finer = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
    return value.to_numpy() if finer else value
