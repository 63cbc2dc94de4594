"""Dates and times as people write them."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

import polars as pl

TimeUnit: TypeAlias = Literal["us", "ns"]

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_SWAPPABLE = r"\d\d?[-/.] ?\d\d?[-/.] ?\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_SWAPPABLE}|\d{{4}}[- ]{_MONTH}[- ]\d\d?"
    rf"|{_DAY}\.?[-/ ]?{_MONTH}\.?,?[-/ ]?(?:\d{{4}}|\d\d)|{_MONTH}\.?[- ]{_DAY},?[- ]\d{{4}}"
)
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"\s?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone>\d\d):?(?P<zone_minute>\d\d)?)?"
)
# Python and Polars both read this pattern.
_MOMENT = (
    rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{_DATE})(?:(?:t|,? +){_CLOCK})?$"
)
_ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:[0-5]\d(?:\.\d{1,9})?)?$"
ZONED = r"(?i):\d\d.*(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)$"
_DURATION = r"^(?P<days>-?\d+) days?(?: \+?(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>[\d.]+))?$"

_USUAL_FIRST_YEAR = 1970
_DOUBTFUL_YEAR = 2050  # From here on, two digits more often mean the century before.


def is_date(cell: str) -> bool:
    """Tell whether a cell is written like a date, with or without a time."""
    # The first test spares files without dates the cost of compiling the pattern.
    return len(cell) > 5 and any(map(str.isdigit, cell)) and bool(re.match(_MOMENT, cell))


def is_duration(cell: str) -> bool:
    """Tell whether a cell is a span of time as pandas writes it, such as 1 days 06:00:00."""
    return " day" in cell and ":" in cell and bool(re.match(_DURATION, cell))


def has_zone(cell: str) -> bool:
    """Tell whether a time ends with its zone."""
    return bool(re.search(ZONED, cell))


def is_swappable(cell: str) -> bool:
    """Tell whether a date is all numbers with the year last, as in 01/02/2024."""
    return bool(re.match(rf"(?:\w+,? )?(?:{_SWAPPABLE})(?!\d)", cell))


def day_comes_first(cells: Iterable[str]) -> bool | None:
    """Tell from the first date that can be read only one way, or return None if there is none."""
    for cell in cells:
        first, second = map(int, re.findall(r"\d+", cell)[:2])
        if (first > 12) != (second > 12):
            return first > 12
    return None


def year_comes_first(cells: Iterable[str]) -> bool:
    """Tell whether dates such as 20-12-31 are in order only if they start with the year."""
    found = [re.findall(r"\d+", cell)[:3] for cell in cells]
    if any(len(first) != 2 or len(last) != 2 for first, _, last in found):
        return False
    dates = list(dict.fromkeys(tuple(map(int, each)) for each in found))

    def in_order(year: int, month: int, day: int) -> bool:
        keys = [((d[year] - _USUAL_FIRST_YEAR) % 100, d[month], d[day]) for d in dates]
        return all(m <= 12 and 0 < d <= 31 for _, m, d in keys) and sorted(keys) in (
            keys,
            keys[::-1],
        )

    return len(dates) > 5 and in_order(0, 1, 2) and not (in_order(2, 1, 0) or in_order(2, 0, 1))


def has_nanoseconds(text: str) -> bool:
    """Tell whether any time in some text has digits beyond the microsecond."""
    return bool(re.search(r":\d\d\.\d{6}0*[1-9]", text))


def parse_moments(
    cells: pl.Series, *, day_first: bool | None, first_year: int | None, unit: TimeUnit
) -> tuple[pl.Series, int | None]:
    """Return date-times in UTC, with null wherever a cell is not one.

    Return also the first row whose century is in doubt, if `first_year` does not settle it.
    """
    if cells.str.contains(_ISO).all():
        for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"):
            moments = cells.str.to_datetime(form, time_unit=unit, strict=False)
            if moments.null_count() == cells.null_count():
                return moments, None
    parts = cells.str.to_lowercase().str.extract_groups(_MOMENT).struct.unnest()
    first = first_year or _USUAL_FIRST_YEAR
    date = pl.col("date")
    short = pl.when(~date.str.contains(r"\d{4}")).then(date.str.slice(-2))
    parts = parts.with_columns(year=first + (short.cast(pl.Int32, strict=False) - first) % 100)
    in_full = pl.coalesce(date.str.head(-2) + pl.col("year").cast(pl.String), date)
    moment = _day(in_full, day_first=day_first).cast(pl.Datetime(unit), strict=False)
    moment += _time_of_day(unit)
    doubtful = (parts["year"] >= _DOUBTFUL_YEAR).arg_true()
    return parts.select(moment).to_series(), None if first_year else next(iter(doubtful), None)


def parse_durations(cells: pl.Series) -> pl.Series:
    """Return spans of time, with null wherever a cell is not one."""
    parts = cells.str.extract_groups(_DURATION).struct.unnest()
    days = pl.duration(days=pl.col("days").cast(pl.Int32, strict=False), time_unit="us")
    return parts.select(days + _duration(60 * _part("hour") + _part("minute"))).to_series()


def _day(date: pl.Expr, *, day_first: bool | None) -> pl.Expr:
    words = (
        date.str.replace(r"(\d)(?:st|nd|rd|th)", "${1}")
        .str.replace(r"([a-z]{3})[a-z]*", " ${1} ")
        .str.replace_all(r"[-/., ]+", " ")
        .str.strip_chars()
    )
    forms = {
        r"^\d{4} \d": "%Y %m %d",
        r"^\d{4} [a-z]": "%Y %b %d",
        r"^\d\d? [a-z]+ \d{4}$": "%d %b %Y",
        r"^[a-z]": "%b %d %Y",
    }
    if day_first is not None:
        forms[r"^\d\d? \d+ \d{4}$"] = "%d %m %Y" if day_first else "%m %d %Y"
    days = (
        pl.when(words.str.contains(shape)).then(words).str.to_date(form, strict=False)
        for shape, form in forms.items()
    )
    return pl.coalesce(days)


def _time_of_day(unit: TimeUnit) -> pl.Expr:
    half = pl.col("half")
    of_twelve = _part("hour") % 12 + 12 * (half == "pm").cast(pl.Int8)
    hour = pl.when(half.is_null()).then(_part("hour")).otherwise(of_twelve)
    ahead = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    zone = ahead * (60 * _part("zone") + _part("zone_minute"))
    return _duration(60 * hour + _part("minute") - zone, unit)


def _duration(minutes: pl.Expr, unit: TimeUnit = "us") -> pl.Expr:
    ticks = (60 * minutes + _part("second")) * (1e6 if unit == "us" else 1e9)
    return ticks.round().cast(pl.Int64).cast(pl.Duration(unit))


def _part(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
