"""Date-times that are really dates: those without a zone that are all at midnight.

pandas has no type for dates, so this is how it holds the column that a file has as 2024-03-31.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from hatfit.data.source import Batch, Column, Overlay
from hatfit.errors import DataError
from hatfit.numerics.types import Array

_DATE = np.dtype("datetime64[D]")


def zoned(times: Array) -> Array:
    """Mark times in UTC as having had a zone. They count seconds, whatever their time of day."""
    return times.view(np.dtype(times.dtype.str, metadata={"zoned": True}))


def may_be_dates(column: Column) -> bool:
    """Tell whether a column is of a type for date-times without a zone."""
    dtype = getattr(column, "dtype", None)
    if dtype is None or dtype.kind != "M" or dtype.metadata:
        return False
    return np.datetime_data(dtype)[0] in ("h", "m", "s", "ms", "us", "ns")


def as_dates(times: Array) -> Array | None:
    """Return date-times as dates, or None if any has a time of day."""
    # Dividing the ticks is several times as fast as NumPy's conversion by the calendar.
    unit, step = np.datetime_data(times.dtype)
    per_day, uneven = divmod(np.timedelta64(1, "D"), np.array(step, f"m8[{unit}]"))
    if uneven or not times.dtype.isnative:
        return as_dates(times.astype("datetime64[ns]" if unit == "ns" else "datetime64[us]"))
    ticks = times.view(np.int64)
    days: Array = ticks // per_day
    if (timed := days * per_day != ticks).any():
        if not np.isnat(times[timed]).all():
            return None
        days[timed] = ticks[timed]  # NaT is the same integer in every unit.
    return days.view(_DATE)


def at_midnight(batch: Batch, names: Collection[str]) -> frozenset[str]:
    """Return those of some date-time columns that have no time of day in a batch."""
    return frozenset(n for n in names if as_dates(np.asarray(batch.columns[n])) is not None)


@dataclass(frozen=True, slots=True)
class Dated(Overlay):
    """A source in which the date-times of the columns in `dates` become dates."""

    dates: frozenset[str]

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order."""
        return (dated(batch, self.dates) for batch in self.source.batches(rows))


def dated(batch: Batch, names: Collection[str]) -> Batch:
    """Convert columns that were found to be dates."""
    columns = dict(batch.columns)
    for name in names:
        if (days := as_dates(np.asarray(columns[name]))) is None:
            raise DataError(
                f"the data has changed: column {name!r} held dates, and now has a time of day.\n"
                "  Fit again, or give hatfit a copy that you do not modify."
            )
        columns[name] = days
    return Batch(columns, batch.positions, batch.locate)
