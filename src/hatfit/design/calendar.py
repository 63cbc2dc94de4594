"""Dates and times from text, for ``as.Date`` and ``as.POSIXct``, and their parts."""

import re
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from hatfit.data.source import Labels
from hatfit.errors import DataError, FormulaError
from hatfit.formula.syntax import Call, Expression, Text
from hatfit.numerics.types import Array, Vector

PARTS = ("year", "quarter", "month", "day", "weekday", "hour")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_CLOCK = r"(?:[T ](?P<clock>\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)Z?)?"
# Only the spellings that cannot be read in two ways.
_SPELLINGS = (
    rf"(?P<year>\d{{4}})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?){_CLOCK}",
    r"(?P<year>\d{4})(?:[-/]|[- ]?M)(?P<month>\d\d?)",
    r"(?P<month>\d\d?)[-/](?P<year>\d{4})",
    r"(?P<year>\d{4})[- /]?Q(?P<quarter>[1-4])",
    r"Q(?P<quarter>[1-4])[- /]?(?P<year>\d{4})",
    r"(?:(?P<day>\d\d?)[- ])?(?P<name>[a-z]{3,9})[- ](?P<year>\d{4})",
    r"(?P<name>[a-z]{3,9}) (?P<day>\d\d?), (?P<year>\d{4})",
    r"(?P<year>\d{4})[- ](?P<name>[a-z]{3,9})",
)


@lru_cache(maxsize=1 << 15)  # Every batch has much the same levels.
def read_time(text: str, form: str | None = None) -> np.datetime64 | None:
    """Return the date or time that some text spells, if any. A month or quarter is its first day.

    `form` is a format of `datetime.strptime`.

    Examples
    --------
    >>> print(read_time("2020Q3"), read_time("2020-01"), read_time("1/2/2020", "%d/%m/%Y"))
    2020-07-01 2020-01-01 2020-02-01T00:00:00.000000
    """
    try:
        return _spelt(text.strip()) if form is None else _formatted(text.strip(), form)
    except (ValueError, re.error):
        return None


def _spelt(text: str) -> np.datetime64 | None:
    matches = (re.fullmatch(each, text, re.IGNORECASE | re.ASCII) for each in _SPELLINGS)
    if (match := next(filter(None, matches), None)) is None:
        return None
    parts = match.groupdict()
    if name := parts.get("name"):
        month = [full.startswith(name.lower()) for full in _MONTHS].index(True) + 1
    else:
        month = 3 * int(parts["quarter"]) - 2 if "quarter" in parts else int(parts["month"])
    day = f"{parts['year']}-{month:02}-{int(parts.get('day') or 1):02}"
    return np.datetime64(f"{day}T{parts['clock']}" if parts.get("clock") else day)


def _formatted(text: str, form: str) -> np.datetime64:
    time = datetime.strptime(text, form)
    return np.datetime64(time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time)


def quoted_time(text: str, form: str | None = None) -> Array:
    """Return a date or time in a formula as a single row."""
    if (time := read_time(text, form)) is None:
        raise FormulaError(
            f'{Text(text)} is not a date. Write "2024-03-31" or "2024-03-31 14:30:00".'
        )
    return np.array([time])


def times_of(labels: Labels, source: Expression, form: str | None) -> Array:
    """Return the times that labels spell. Levels that do not occur may be anything."""
    times: list[np.datetime64 | None] = [None] * len(labels.levels)
    for code in np.unique(labels.codes[labels.codes >= 0]).tolist():
        times[code] = read_time(labels.levels[code], form)
        if times[code] is None:
            raise _not_a_date(labels.levels[code], source, form)
    values: Array = np.array([*times, np.datetime64("NaT", "D")], "datetime64")[labels.codes]
    return values


def packed_dates(numbers: Array) -> Array | None:
    """Return the months or days that numbers such as 202012 or 20201231 spell, if they all do.

    Examples
    --------
    >>> packed_dates(np.array([202012, 202101]))
    array(['2020-12', '2021-01'], dtype='datetime64[M]')
    """
    if numbers.dtype.kind not in "iuf" or not len(numbers):
        return None
    scale = 1 if numbers[0] < 1e6 else 100
    least, most = 1700_00 * scale, 2200_00 * scale
    if not (least < numbers[0] < most and least < numbers.min() and numbers.max() < most):
        return None
    whole = numbers.astype(np.int64)
    years, months = np.divmod(whole // scale, 100)
    if (whole != numbers).any() or not ((months >= 1) & (months <= 12)).all():
        return None
    starts: Array = (12 * (years - 1970) + months - 1).astype("datetime64[M]")
    if scale == 1:
        return starts
    days: Array = starts.astype("datetime64[D]") + (whole % 100 - 1)
    return days if (days.astype(starts.dtype) == starts).all() else None


def _not_a_date(text: str, source: Expression, form: str | None) -> DataError:
    remedy = (
        "Dates are read from text such as 2024-03-31, 2024-03 or 2024Q1. For another spelling, "
        f'give its format, as in as.Date({source}, "%d/%m/%Y").'
        if form is None
        else f"It does not match the format {Text(form)}. Correct the value or the format."
    )
    return DataError(f"{source} holds {text!r:.60}, which is not a date.\n  {remedy}")


def part_of(times: Array, call: Call, zone: str | None) -> Vector:
    """Return one of the `PARTS` of some dates or times. Monday is weekday 1."""
    import polars as pl

    if times.dtype.metadata and zone is None:
        raise FormulaError(
            f"{call} depends on the time zone, and hatfit holds times with a zone in UTC.\n"
            f'  Name the zone, as in {call.function}(t, tz = "Europe/Paris").'
        )
    series = pl.Series(times.astype("datetime64[s]").astype("datetime64[ms]"))
    if zone is not None:
        try:
            series = series.dt.convert_time_zone(zone)
        except pl.exceptions.PolarsError:
            raise FormulaError(
                f'there is no time zone {zone!r}. Write one like "Asia/Tokyo".'
            ) from None
    return np.asarray(getattr(series.dt, call.function)().cast(pl.Float64).to_numpy())
