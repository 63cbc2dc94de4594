"""The order of rows in time, within each of several series. It needs the rows in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hatfit.data.options import number_in
from hatfit.data.rebatch import joined
from hatfit.data.source import Batch, Column, Labels
from hatfit.design.calendar import packed_dates, times_of
from hatfit.design.conversion import exact, parsed_labels
from hatfit.design.screen import shown
from hatfit.engines.grouping.keys import Keys, groups_of, keys_of
from hatfit.engines.rows import Rows
from hatfit.errors import DataError
from hatfit.formula.syntax import Name
from hatfit.numerics.double import Double
from hatfit.numerics.numbering import Runs
from hatfit.numerics.types import Array, Indices, Vector

_PASS_ROWS = 1 << 18


def all_rows(rows: Rows) -> Batch:
    """Return the rows as one batch, before any is left out. Data in memory is not copied."""
    source = rows.source
    size = max(1, source.expected_rows) if source.in_memory else _PASS_ROWS
    if (parts := rows.engine.reduce(source, size, lambda batch: [batch], list.__add__)) is None:
        raise DataError("the data has no rows.")
    return joined(parts)


def time_column(column: Column, key: str) -> Array:
    """Return a column of times as numbers, dates or durations.

    Text is read as dates. So are numbers such as 202012 and 202101, which are not 89 apart.
    """
    if isinstance(column, Labels):
        if all(number_in(level) is not None for level in column.levels):
            return time_column(exact(parsed_labels(column, Name(key))), key)
        return times_of(column, Name(key), None)
    if not isinstance(column, np.ndarray) or column.ndim != 1:
        raise DataError(f"{shown(key)} must hold one time for each row.")
    if (dates := packed_dates(column)) is None:
        return column
    # A counter could look like one year's months, or like one month of each year.
    is_counter = not np.ptp(column // 100) or not (np.ptp(column % 100) or column[0] > 1e6)
    return column if is_counter else dates


@dataclass(frozen=True, eq=False)
class Series:
    """Some rows, sorted by series and then by time.

    Attributes
    ----------
    order
        The rows in that order, or None if they already are.
    bounds
        Series k has the sorted rows from ``bounds[k]`` to ``bounds[k + 1]``.
    keys
        The values of `by` in each series. Series are numbered as they appear.
    times
        The time of each sorted row: dates count days, and other times count seconds.
    """

    order: Indices | None
    bounds: Indices
    keys: Keys
    times: Double

    @staticmethod
    def of(
        batch: Batch, time: str | None, by: Sequence[str] = (), *, ties: bool = False
    ) -> "Series":
        """Sort rows in which no time is missing. Without `time`, each series counts its rows.

        A time that repeats within a series is an error, unless `ties` are allowed.
        """
        count, keys, order = len(batch), keys_of(batch, by), None
        bounds, codes = np.array([0, count]), None
        if by:
            codes, keys = groups_of(keys)
            runs = Runs.of(codes, len(keys[0]))
            bounds, order = runs.bounds, runs.arranged(np.arange(count))
            order = None if runs.places is None else order
        if time is None:
            steps = np.arange(count, dtype=np.float64)
            steps -= np.repeat(bounds[:-1], np.diff(bounds)) if by else 0.0
            return Series(order, bounds, keys, Double(steps))
        column = time_column(batch.columns[time], time)
        times = Double.of(column)
        series = Series(order, bounds, keys, times if order is None else times[order])
        if (series.gaps < 0).any():
            order = np.lexsort((column,) if codes is None else (column, codes))
            series = Series(order, bounds, keys, times[order])
        if not ties and not series.gaps.all():
            raise series._repeated(batch, time, by)
        return series

    def only(self, rows: Indices) -> "Series":
        """Return the series of some of the rows, given in rising order. They keep their times."""
        numbers = np.full(self.bounds[-1], -1)
        numbers[rows] = np.arange(len(rows))
        numbers = numbers if self.order is None else numbers[self.order]
        kept = np.flatnonzero(numbers >= 0)
        bounds = np.searchsorted(kept, self.bounds)
        filled = np.flatnonzero(np.diff(bounds))
        keys, bounds = [key[filled] for key in self.keys], np.append(bounds[filled], len(kept))
        return Series(None if self.order is None else numbers[kept], bounds, keys, self.times[kept])

    def rows_at(self, places: Indices) -> Indices:
        """Return the rows that have these places in the order."""
        return places if self.order is None else self.order[places]

    @cached_property
    def gaps(self) -> Vector:
        """The time since the sorted row before. It is infinite where a series starts."""
        high, low = self.times.high, self.times.low
        gaps = np.empty(len(high))
        np.subtract(high[1:], high[:-1], out=gaps[1:])
        if low is not None:
            gaps[1:] += np.diff(low)
        gaps[self.bounds[:-1]] = np.inf
        return gaps

    def _repeated(self, batch: Batch, time: str, by: Sequence[str]) -> DataError:
        first, second = self.rows_at(np.argmin(self.gaps) + np.array([-1, 0])).tolist()
        value = time_column(batch.columns[time], time)[second]
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        remedy = "" if by else ". For several series, give by=, or hf.Cluster in place of NeweyWest"
        return DataError(
            f"{shown(time)} has the time {value} twice in one series: in {batch.place(first)} and "
            f"in {batch.place(second)}.\n  Average such rows{remedy}."
        )
