"""``lag`` and ``diff``: columns made from other rows of the same series.

They are computed when a table is opened, so the rest of hatfit sees ordinary columns. That needs
the rows in memory.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from hatfit.data.memory import MemorySource
from hatfit.data.source import Batch, Column, Labels, Source, Table
from hatfit.design.conversion import as_numbers, exact
from hatfit.design.evaluate import evaluate
from hatfit.design.units import measured, time_kinds
from hatfit.engines.dates import with_dates
from hatfit.engines.grouping.keys import complete, keys_of, places_among
from hatfit.engines.rows import Rows
from hatfit.engines.series import Series, all_rows, time_column
from hatfit.engines.threads import Threads
from hatfit.errors import DataError, FormulaError
from hatfit.formula.constants import constant
from hatfit.formula.parser import parse_expression
from hatfit.formula.syntax import LAGS, Call, Expression, Name, Vector, columns_of, ungrouped
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Indices
from hatfit.spans import seconds_in

_PARAMETERS = ("x", "k", "time", "by")
_OPENINGS = tuple(f"{function}(" for function in LAGS)
_MONTHS = {"mo": 1, "q": 3, "y": 12}


def has_lags(names: Sequence[str]) -> bool:
    """Tell whether any of some columns is made from other rows."""
    return any(name.startswith(_OPENINGS) for name in names)


@dataclass(frozen=True, slots=True)
class Lagging:
    """A table that also has the columns that ``lag(...)`` and ``diff(...)`` name."""

    table: Table

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> Source:
        """Return a source of the named columns. A table's own column of such a name comes first."""
        if not has_lags(names):
            return self.table.select(names, rest=rest, text=text)
        with suppress(DataError):
            return self.table.select(names, rest=rest, text=text)
        read, labels = _plain_columns(names), _plain_columns(text, only_x=True)
        source = self.table.select(read, rest=rest, text=labels)
        batch = all_rows(with_dates(Rows(source, Threads(progress=False))))
        columns = dict(batch.columns)
        for name in names:
            _derive(name, columns, batch)
        wanted = dict.fromkeys([*(source.names if rest else ()), *names])
        origin = getattr(source, "origin", None)
        chosen = {name: columns[name] for name in wanted}
        return MemorySource(chosen, len(batch), source.index(None), None, origin, batch.locate)


@dataclass(frozen=True, slots=True)
class _Lag:
    """The arguments of a call. `step` is a number, or a span of time as text."""

    call: Call
    x: Expression
    step: float | str
    time: Expression | None
    by: tuple[Expression, ...]

    @staticmethod
    def named(name: str) -> "_Lag | None":
        parsed = parse_expression(name) if name.startswith(_OPENINGS) else None
        if not isinstance(parsed, Name) or (call := parsed.call) is None:
            return None
        given = {"k" if key in ("n", "lag") else key: value for key, value in call.keywords}
        free = [key for key in _PARAMETERS if key not in given]
        given |= dict(zip(free, call.arguments, strict=False))
        if "x" not in given or len(call.arguments) > len(free) or given.keys() - {*_PARAMETERS}:
            raise FormulaError(f"the arguments of {call} do not match (x, k = 1, time, by).")
        step, time = constant(given["k"]) if "k" in given else 1.0, given.get("time")
        if time is None and not (isinstance(step, float | int) and float(step).is_integer()):
            raise FormulaError(f"k must be one whole number of rows in {call}, or needs time =.")
        if not isinstance(step, float | int | str):
            raise FormulaError(f"k must be one number or span in {call}. Write a term for each.")
        by = ungrouped(given.get("by", Vector(())))
        return _Lag(call, given["x"], step, time, by.items if isinstance(by, Vector) else (by,))

    def reads(self, *, only_x: bool = False) -> Iterator[str]:
        parts = [self.x] if only_x else [self.x, *filter(None, [self.time]), *self.by]
        return (name for part in parts for name in columns_of(part))


def _plain_columns(names: Sequence[str], *, only_x: bool = False) -> list[str]:
    """Return the columns of the table that some columns are, or are made from."""
    found: list[str] = []
    for name in names:
        if (lag := _Lag.named(name)) is None:
            found.append(name)
        elif not only_x or isinstance(lag.x, Name):
            found += _plain_columns(list(lag.reads(only_x=only_x)), only_x=only_x)
    return list(dict.fromkeys(found))


def _derive(name: str, columns: dict[str, Column], batch: Batch) -> None:
    """Add a column, after any that it is made from."""
    if name in columns or (lag := _Lag.named(name)) is None:
        return
    for inner in lag.reads():
        _derive(inner, columns, batch)
    values = _values(lag.x, columns)
    clock = {} if lag.time is None else {str(lag.time): _values(lag.time, columns)}
    keys = {str(each): _values(each, columns) for each in lag.by}
    sources = _sources(lag, Batch(keys | clock, batch.positions, batch.locate), list(keys))
    earlier = _taken(values, sources)
    if lag.call.function == "diff":
        now, then = (
            as_numbers(each, lag.x) if isinstance(each, Labels) else Double.of(np.asarray(each))
            for each in (values, earlier)
        )
        earlier = exact(now - then)
    columns[name] = earlier


def _values(expression: Expression, columns: dict[str, Column]) -> Column:
    if isinstance(expression, Name) and expression.name in columns:
        return columns[expression.name]
    converted, unit = measured(expression, dict(time_kinds(columns)))
    value = evaluate(converted, columns)
    if isinstance(value, Labels):
        return value
    if unit and unit.instant and unit.seconds > 1 and unit.scale == 1:
        with np.errstate(invalid="ignore"):
            return np.asarray(value.high.astype("datetime64[D]"))
    return exact(value)


def _sources(lag: _Lag, batch: Batch, by: Sequence[str]) -> Indices:
    """Return, for each row, the row that it takes its value from, or -1."""
    time = None if lag.time is None else str(lag.time)
    sources, labels = np.full(len(batch), -1), list(batch.columns.values())
    rows = np.flatnonzero(complete(labels)) if labels else np.arange(len(batch))
    if not len(rows):
        return sources
    batch = batch if len(rows) == len(batch) else batch[rows]
    series = Series.of(batch, time, by)  # This also refuses a repeated time.
    if time is None:
        places = np.arange(len(rows))
        earlier, lengths = (
            places - int(np.clip(float(lag.step), -len(rows), len(rows))),
            np.diff(series.bounds),
        )
        inside = (earlier >= series.bounds[:-1].repeat(lengths)) & (
            earlier < series.bounds[1:].repeat(lengths)
        )
        sources[rows[series.rows_at(places[inside])]] = rows[series.rows_at(earlier[inside])]
        return sources
    now, then = _stepped(time_column(batch.columns[time], time), lag)
    found = places_among([*keys_of(batch, by), now], [*keys_of(batch, by), then])
    if (found < 0).all() and np.isfinite(series.gaps).any() and lag.step:
        raise DataError(
            f"{lag.call} is missing in every row, as no two times in a series are {lag.step!r} "
            "apart.\n  Give k in the unit of the times. For dates it counts days, or is a span "
            'such as "1mo", "1q", "1y" or "7d".'
        )
    sources[rows] = np.where(found < 0, -1, rows[found])
    return sources


def _stepped(times: Array, lag: _Lag) -> tuple[Array, Array]:
    """Return each row's time and the time one step earlier, in a form that can be compared."""
    step, kind = lag.step, times.dtype.kind
    if kind not in "mM":
        if isinstance(step, str):
            raise FormulaError(f"k is a span in {lag.call}, but the times are plain numbers.")
        if kind in "iu" and float(step).is_integer():
            return times.astype(np.int64), times.astype(np.int64) - int(step)
        # Decimal times such as 2001.1 are not exactly a step apart in binary.
        steps = (Double.of(times) - Double.of(times[:1])).high / (abs(step) or 1.0)
        return np.round(steps, 6), np.round(steps - np.sign(step), 6)
    if (
        isinstance(step, str)
        and (match := re.fullmatch(r"(-?\d+) ?(mo|q|y)", step))
        and kind == "M"
    ):
        months = times.astype("datetime64[M]")
        if len(places := np.unique(times)) > len(np.unique(places.astype(months.dtype))):
            raise DataError(f"{lag.call} counts months, but some month has several times.")
        return months, months - int(match[1]) * _MONTHS[match[2]]
    if not isinstance(step, str):
        if np.datetime_data(times.dtype)[0] not in "YMWD" or not float(step).is_integer():
            raise FormulaError(f'{lag.call} needs a span of time, such as k = "1h".')
        step = f"{int(step)}d"
    nanoseconds = round(seconds_in("k", step.removeprefix("-")) * 10**9) * (
        -1 if step[0] == "-" else 1
    )
    whole = np.timedelta64(nanoseconds // 10**9, "s")
    then = times - (np.timedelta64(nanoseconds, "ns") if nanoseconds % 10**9 else whole)
    return times.astype(then.dtype), then


def _taken(column: Column, sources: Indices) -> Column:
    """Return a column's values in some rows, and a missing value for each −1."""
    if isinstance(column, Labels):
        return replace(
            column, codes=np.where(sources < 0, -1, column.codes[sources].astype(np.int64))
        )
    values = np.asarray(column)
    taken = (values if values.dtype.kind in "fcmM" else exact(Double.of(values)))[sources]
    taken[sources < 0] = "NaT" if taken.dtype.kind in "mM" else np.nan
    return taken
