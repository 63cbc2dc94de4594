"""From a text file's cells to columns."""

import re
from typing import cast

import numpy as np
import polars as pl

from hatfit.data.dates import zoned
from hatfit.data.integers import from_python, with_gaps
from hatfit.data.names import shown, tidy
from hatfit.data.objects import BOOLEANS
from hatfit.data.polars_series import labels_of
from hatfit.data.source import Column, Labels
from hatfit.data.text import dates
from hatfit.data.text.spelling import (
    GROUPED,
    TO_ASCII,
    TOTAL,
    Spelling,
    decimal_mark,
    looks_numeric,
    thousands_mark,
)
from hatfit.data.text.tallies import Place
from hatfit.errors import DataError
from hatfit.numerics.types import Array

_TOTALS = "If this is a totals row, remove it, or leave it out with footer=1."
_YEAR_9999 = np.datetime64("9999-01-01", "us").astype(np.int64)


def convert(cells: pl.Series, name: str, spelling: Spelling, place: Place) -> Column:
    """Return cells as a column, or raise an error that names the first one that does not belong."""
    if cells.dtype != pl.String:
        return _array(cells, spelling)
    if spelling.kind in ("text", "boolean"):
        return _labels(cells, spelling)
    cells = cells.str.strip_chars()
    cells = cells.set(cells.is_in(list(spelling.missing)).fill_null(False), None)
    if spelling.kind == "duration":
        return _required(dates.parse_durations(cells), cells, name, place, "durations").to_numpy()
    if spelling.kind in ("date", "moment"):
        return _dates(cells, name, spelling, place)
    return _numbers(cells, name, spelling, place)


def _labels(cells: pl.Series, spelling: Spelling) -> Labels:
    written = labels_of(cells)
    labels = [tidy(level) for level in written.levels]
    if spelling.kind == "boolean":
        labels = [label.upper() if label.upper() in BOOLEANS else label for label in labels]
    levels = tuple(label for label in dict.fromkeys(labels) if label not in spelling.missing)
    if levels == written.levels:
        return written
    code = {level: i for i, level in enumerate(levels)}
    renumber = np.array([*(code.get(label, -1) for label in labels), -1], np.int32)
    return Labels(renumber[written.codes], levels)


def _numbers(cells: pl.Series, name: str, spelling: Spelling, place: Place) -> Array:
    plain = cells.str.replace_many(TO_ASCII)
    if plain.str.ends_with("-").any():  # Ledgers put the sign last.
        plain = plain.str.replace(r"^(\d.*[.,]\d+)-$", "-${1}")
    if spelling.thousands:
        plain = _ungrouped(plain, spelling.thousands)
    decimal = spelling.decimal or decimal_mark(plain.filter(plain.str.contains("[.,]")))
    if decimal == ",":
        # A point that is left is a thousands separator or a slip, and must not parse.
        plain = plain.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count():
        row = _first_failure(cells, values)
        raise _not_a_number(name, cells[row], place(row), first=row == 0, decimal=decimal or ".")
    if spelling.kind == "long" or is_rounded(values, spelling):
        exact = plain.cast(pl.Int64, strict=False)
        if exact.null_count() > cells.null_count():
            both = zip(plain.cast(pl.Int128, strict=False), values.fill_null(np.nan), strict=True)
            return _named_gaps(from_python([v if k is None else k for k, v in both]), spelling)
        values = exact
    return _array(values, spelling)


def is_rounded(cells: pl.Series, spelling: Spelling) -> bool:
    """Tell whether integers that were parsed as floats have grown too long for that."""
    if spelling.kind != "whole" or cells.dtype != pl.Float64:
        return False
    return max(-cast(float, cells.min() or 0), cast(float, cells.max() or 0)) >= 2**53


def _array(values: pl.Series, spelling: Spelling) -> Array:
    if values.dtype.is_integer() and values.has_nulls():
        numbers = with_gaps(values.fill_null(0).to_numpy(), values.is_null().to_numpy())
    else:
        numbers = values.to_numpy()
    return _named_gaps(numbers, spelling)


def _named_gaps(numbers: Array, spelling: Spelling) -> Array:
    """Make the numbers that the user named in ``na`` missing."""
    named = spelling.missing_numbers
    return with_gaps(numbers, np.isin(numbers, named)) if named else numbers


def _ungrouped(cells: pl.Series, thousands: str) -> pl.Series:
    mark = {" ": r"\s", "'": "['’]", ".": r"\."}.get(thousands, thousands)
    grouped = cells.str.contains(rf"^[-+]?\d{{1,3}}(?:{mark}\d{{2,3}})*{mark}\d{{3}}(?:[.,]\d*)?$")
    return cells.str.replace_all(mark, "").zip_with(grouped.fill_null(False), cells)


def _first_failure(cells: pl.Series, values: pl.Series) -> int:
    return int((values.is_null() & cells.is_not_null()).arg_true()[0])


def _not_a_number(name: str, cell: str, where: str, *, first: bool, decimal: str) -> DataError:
    mark = re.search(r"(?<=\d)[^\d]", cell)
    if mark and mark[0] != decimal and GROUPED.fullmatch(cell):
        return DataError(
            f"column {name!r} holds a number with a thousands separator in {where}: {shown(cell)}\n"
            f"  If that is what it is, give thousands={thousands_mark(mark[0])!r}."
        )
    if re.fullmatch(r"[-+]?[0-9]*[.,][0-9]+", cell):
        remedy = f"The file's other numbers have the decimal mark {decimal!r}. Correct the cell."
    elif looks_numeric(cell) and cell.endswith(("-", ")")):
        remedy = "Save the column with each minus sign before its number."
    elif looks_numeric(cell):
        remedy = "Save the column as plain numbers, in ASCII digits without % or currency signs."
    elif TOTAL.fullmatch(cell):
        remedy = _TOTALS
    elif first and not cell[-1].isdigit() and not re.match(r"[-+$€£¥]?\d|#", cell):
        remedy = (
            "If this is a row of units, leave it out with skip_after_header=1. If the cell means "
            f"missing, give na={shown(cell)}."
        )
    else:
        remedy = (
            "The column holds numbers. Correct the cell, or if it means missing give "
            f"na={shown(cell)}."
        )
    return DataError(
        f"column {name!r} holds text in {where}: {shown(cell)}\n  {remedy}\n"
        f"  To read the whole column as labels, give text=[{name!r}]."
    )


def _required(values: pl.Series, cells: pl.Series, name: str, place: Place, what: str) -> pl.Series:
    if values.null_count() > cells.null_count():
        row = _first_failure(cells, values)
        remedy = f"Correct the cell, or if it means missing give na={shown(cells[row])}."
        if TOTAL.fullmatch(cells[row]):
            remedy = _TOTALS
        elif dates.is_swappable(cells[row]) and what == "dates":
            remedy = "Say which comes first, with day_first=True or day_first=False."
        elif row == 0:
            remedy += " Leave out a row of units with skip_after_header=1."
        raise DataError(
            f"column {name!r} holds {shown(cells[row])} in {place(row)}, among {what}\n  {remedy}\n"
            f"  To read the whole column as labels, give text=[{name!r}]."
        )
    return values


def _dates(cells: pl.Series, name: str, spelling: Spelling, place: Place) -> Array:
    day_first = spelling.day_first
    moments, doubtful = dates.parse_moments(
        cells, day_first=day_first, first_year=spelling.first_year, unit=spelling.unit
    )
    order = "" if day_first is None else f" with the {'day' if day_first else 'month'} first"
    values = _required(moments, cells, name, place, f"dates{order}").to_numpy()
    if doubtful is not None:
        raise DataError(
            f"column {name!r} holds {shown(cells[doubtful])} in {place(doubtful)}, whose century "
            "is in doubt\n  Give the first of the hundred years that two digits stand for, such as "
            "first_year=1930."
        )
    if len(coded := np.flatnonzero(values.view(np.int64) >= _YEAR_9999)) and spelling.unit == "us":
        cell = shown(cells[int(coded[0])])
        raise DataError(
            f"column {name!r} holds {cell} in {place(int(coded[0]))}, which databases write for "
            f"no date\n  If it means missing, give na={cell}. To keep it, give text=[{name!r}] "
            f"and write as.Date({name})."
        )
    if spelling.kind == "moment":
        _require_zones_alike(cells, name, spelling, place)
        return zoned(values) if spelling.zoned else values
    days = values.astype("datetime64[D]")
    if len(timed := np.flatnonzero(values > days)):
        raise DataError(
            f"column {name!r} holds dates, but has a time of day in {place(int(timed[0]))}\n"
            "  Dates count days and times count seconds, so write the whole column one way."
        )
    return days


def _require_zones_alike(cells: pl.Series, name: str, spelling: Spelling, place: Place) -> None:
    """Refuse times with a zone beside times without, which would be taken for UTC."""
    if len(odd := (cells.str.contains(dates.ZONED) != spelling.zoned).arg_true()):
        has, others = ("no", "have one") if spelling.zoned else ("a", "have none")
        raise DataError(
            f"column {name!r} holds {shown(cells[odd[0]])} in {place(odd[0])}, which has {has} "
            f"time zone, though its first times {others}\n  Write the whole column one way."
        )
