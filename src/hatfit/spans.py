"""Spans of time that options take, such as ``"365.25d"`` or ``timedelta(hours=12)``."""

import re
from datetime import timedelta
from fractions import Fraction

import numpy as np

from hatfit.errors import OptionError

SECONDS_PER_DAY = 86_400

_LENGTHS: dict[str, int | str] = {
    "w W week weeks": 7 * SECONDS_PER_DAY,
    "d D day days": SECONDS_PER_DAY,
    "h H hour hours": 3600,
    "m min minute minutes": 60,
    "s sec second seconds": 1,
    "ms": "1e-3",
    "us µs": "1e-6",
    "ns": "1e-9",
}
_UNITS = {name: Fraction(length) for names, length in _LENGTHS.items() for name in names.split()}
_PART = re.compile(r"\s*([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})\s*([^\W\d]+)\s*")


def is_span(value: object) -> bool:
    """Tell whether a value is meant as a span of time, and not as a plain number."""
    return isinstance(value, str | timedelta | np.timedelta64)


def seconds_in(option: str, span: object) -> Fraction:
    """Return the exact length of a positive span. Months and years have none, and are refused.

    Examples
    --------
    >>> seconds_in("period", "1h30m"), seconds_in("period", timedelta(milliseconds=1))
    (Fraction(5400, 1), Fraction(1, 1000))
    """
    text = _as_text(span)
    parts = _PART.findall(text)
    known = not _PART.sub("", text) and all(unit in _UNITS for _, unit in parts)
    seconds = sum((Fraction(count) * _UNITS[unit] for count, unit in parts if known), Fraction())
    if not seconds:
        raise OptionError(
            f'{option} must be a positive span of time such as "7d" or "1h30m", not {span!r:.60}.\n'
            '  The units are w, d, h, m, s, ms, us and ns. A mean year is "365.25d".'
        )
    return seconds


def _as_text(span: object) -> str:
    if isinstance(span, np.timedelta64):
        unit, count = np.datetime_data(span.dtype)
        return f"{count * int(span.astype(np.int64))}{unit}"
    if isinstance(span, timedelta):
        nanoseconds = getattr(span, "nanoseconds", 0)  # Those of a pandas Timedelta.
        return f"{span.days}d {span.seconds}s {span.microseconds}us {nanoseconds}ns"
    return span if isinstance(span, str) else ""
