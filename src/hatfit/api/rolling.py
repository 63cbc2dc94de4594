"""Fitting a model to the window that ends at each row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf, nan
from typing import Any

import numpy as np

from hatfit.api.combinations import features_of, require_compatible
from hatfit.api.formulas import formula_model
from hatfit.api.options import RowOptions, engine_of, refuse_unknown
from hatfit.arguments import invalid, is_count, is_number
from hatfit.data.source import Batch
from hatfit.design.design import kind_of
from hatfit.design.screen import Screen
from hatfit.design.units import UNITS
from hatfit.engines.cross_products import not_finite
from hatfit.engines.grouping.keys import complete, keys_of
from hatfit.engines.problem import Problem
from hatfit.engines.rows import no_rows
from hatfit.engines.series import Series, all_rows, time_column
from hatfit.errors import HatfitError, OptionError
from hatfit.model.rolling import RollingEstimates, RollingFit
from hatfit.numerics.arithmetic import HIGH, LOW, Stack
from hatfit.numerics.block import NO_SPARSE, Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combinations
from hatfit.numerics.types import Indices, Mask, Matrix, Vector
from hatfit.solvers.rolling.sums import SortedRows, first_rows
from hatfit.solvers.rolling.windows import solve_windows
from hatfit.spans import is_span, seconds_in

_FORGOTTEN = 256  # After so many half-lives a row weighs 1e-77, and is left out.


def fit_rolling(
    formula: str,
    data: Any,
    window: Any = None,
    halflife: Any = None,
    time: Any = None,
    by: Any = None,
    min_rows: int | None = None,
    *,
    weights: Any = None,
    sigma: Any = None,
    subset: Any = None,
    missing: str | None = None,
    threads: int | None = None,
    **unknown: Any,
) -> RollingFit:
    """Fit a formula to the window that ends at each row.

    Parameters
    ----------
    formula, data
        As in `fit`, with one response. The columns that are used are held in memory.
    window
        A number of rows, a span of `time` such as ``"30d"``, or None for all the rows so far.
    halflife
        The number of rows, or the span of `time`, after which a row counts half as much.
    time
        The column that orders the rows. Without it they are taken as they come.
    by
        A column, or a list of columns, whose values tell several series apart.
    min_rows
        The fewest complete rows that give a result. By default the window must be full.
    subset
        As in `fit`. The windows are made of its rows alone, and the other rows get NaN.
    weights, sigma, missing, threads
        As in `fit`.

    Examples
    --------
    >>> import hatfit as hf
    >>> data = {"x": [0, 1, 2, 3, 4], "y": [0, 1, 2, 5, 8]}
    >>> rolling = hf.fit_rolling("y ~ x", data, window=3)
    >>> rolling.coef[:, 1]
    array([nan, nan,  1.,  2.,  3.])
    >>> rolling.forecast.round(2)
    array([ nan,  nan,  nan, 3.  , 6.67])
    """
    if unknown:
        refuse_unknown(fit_rolling, unknown)
    if not isinstance(formula, str):
        raise OptionError("the formula comes first: hf.fit_rolling(formula, data, window=...).")
    _check(window, halflife, time, min_rows)
    options = RowOptions.of(engine_of(threads, False), weights, sigma, missing, subset=subset)
    clock = None if time is None else options.add_labels("time", time)
    listed = isinstance(by, list | tuple) and all(isinstance(name, str) for name in by)
    names = () if by is None else by if listed else [by]
    keys = tuple(options.add_labels("series", each) for each in names)
    with options:
        problem = formula_model(formula, data, options).problem()
        batch = all_rows(problem.rows)
    design = problem.design
    require_compatible(["fit_rolling", *features_of(design)])
    labels = (*keys, *filter(None, [clock]))
    series, order = _sorted(batch, clock, keys, problem.screen)
    values, precisions = _columns(problem, batch)
    if order is not None:
        values, precisions = np.ascontiguousarray(values[:, :, order]), precisions[order]

    clocks = _Clocks(series, batch, clock)
    starts, full = _windows(clocks, window, halflife)
    times, decay = (clocks.rows, inf) if halflife is None else clocks.measure("halflife", halflife)
    counts = np.append(0, np.cumsum(precisions > 0))
    counts = counts[1:] - counts[starts]
    wanted = (counts >= (min_rows or 1)) & (full | (min_rows is not None))
    rows = SortedRows(values, precisions, times, starts, decay)
    results = solve_windows(design, rows, wanted, options.engine)
    estimates = RollingEstimates.of(design, results, wanted, series.bounds, order, len(batch))
    columns = {key: batch.columns[key] for key in labels}
    title = _described(window, halflife)
    return RollingFit(estimates, title, columns, keys, clock, problem.rows.source.index(None))


def _sorted(
    batch: Batch, time: str | None, by: Sequence[str], screen: Screen
) -> tuple[Series, Indices | None]:
    """Sort the included rows that have a series and a time. Return them, unless all is in order."""
    labels = keys_of(batch, [*by, *filter(None, [time])])
    if (placed := screen.included(batch) & (complete(labels) if labels else True)).all():
        series = Series.of(batch, time, by)
        return series, series.order
    if not len(rows := np.flatnonzero(placed)):
        raise no_rows(screen.emptiest(batch))
    series = Series.of(batch[rows], time, by)
    return series, rows[series.rows_at(np.arange(len(rows)))]


def _check(window: Any, halflife: Any, time: Any, min_rows: Any) -> None:
    if not (window is None or is_count(window) or is_span(window)):
        raise invalid("window", 'a number of rows, a span such as "30d", or None', window)
    if not (halflife is None or is_span(halflife) or (is_number(halflife, 0) and halflife > 0)):
        raise invalid("halflife", 'a number of rows, a span such as "30d", or None', halflife)
    if not (min_rows is None or is_count(min_rows)):
        raise invalid("min_rows", "a whole number from 1 up", min_rows)
    if min_rows and is_count(window) and min_rows > window:
        raise OptionError(f"a window of {window:,} rows never has min_rows={min_rows:,}.")
    if time is None and (is_span(window) or is_span(halflife)):
        raise OptionError("a span of time needs time=, the column of dates or times.")


def _columns(problem: Problem, batch: Batch) -> tuple[Stack, Vector]:
    """Return [1 Φ y] with a row for each column, and each row's weight.

    A row that is left out has weight zero. It keeps its inputs, from which it can be forecast.
    """
    design, used = problem.design, problem.screen.apply(batch).batch
    if not len(used):
        raise no_rows(problem.screen.emptiest(batch))
    values, weights = np.zeros((2, design.size, len(batch))), np.zeros(len(batch))
    at: slice | Indices = slice(None)
    if len(used) < len(batch):
        at = np.searchsorted(batch.position_array(), used.position_array())
        others = np.setdiff1d(np.arange(len(batch)), at, assume_unique=True)
        values[HIGH, 1:, others] = nan
        with suppress(HatfitError), np.errstate(all="ignore"):  # Such as a level never fitted.
            _copy(design.block(batch[others], responses=False), values[:, :-1], others)
    block = design.block(used)
    _copy(block, values, at)
    if not np.isfinite(values[HIGH][:, at]).all():
        raise not_finite(design, used)
    weights[at] = 1.0 if block.weights is None else np.square(block.roots())
    return values, weights


def _copy(block: Block, values: Stack, at: slice | Indices) -> None:
    if block.sparse is not NO_SPARSE:
        identity = Double(np.eye(values.shape[1])).stacked()
        values[:, :, at] = combinations(block, identity)[:, :, : block.rows]
        return
    values[HIGH, 0, at], j = 1.0, 1
    for part in block.dense:
        columns = part.rearranged(lambda each: np.atleast_2d(each.T))
        own, j = slice(j, j + len(columns.high)), j + len(columns.high)
        values[HIGH][own, at] = columns.high
        if columns.low is not None:
            values[LOW][own, at] = columns.low


@dataclass(frozen=True, eq=False)
class _Clocks:
    """The two measures of age: in rows, and in the time of a column."""

    series: Series
    batch: Batch
    time: str | None

    @property
    def rows(self) -> Matrix:
        times = np.zeros((2, self.series.bounds[-1]))
        times[HIGH] = np.arange(times.shape[1])
        return times

    def measure(self, option: str, length: Any) -> tuple[Matrix, float]:
        """Return each row's time, and a length in the same unit."""
        if self.time is None or not is_span(length):
            return self.rows, float(length)
        column, times = time_column(self.batch.columns[self.time], self.time), self.series.times
        if column.dtype.kind not in "mM":
            raise OptionError(
                f"{option} is a span of time, but {self.time!r} holds plain numbers.\n"
                "  Give a number of rows, or a column of dates or times."
            )
        unit = UNITS["date"].seconds if kind_of(column) == "date" else 1
        if (span := float(seconds_in(option, length) / unit)) < 1 < unit:
            raise OptionError(
                f"{option}={length!r} is less than a day, but {self.time!r} holds dates.\n"
                '  The unit m is minutes. For six months, write "183d".'
            )
        low = np.zeros(len(times.high)) if times.low is None else times.low
        return np.array([times.high, low]), span


def _windows(clocks: _Clocks, window: Any, halflife: Any) -> tuple[Indices, Mask]:
    """Return the first row of each window, and whether a longer history would add no row to it."""
    bounds = clocks.series.bounds
    firsts = np.repeat(bounds[:-1], np.diff(bounds))
    starts, full = firsts.copy(), np.ones(len(firsts), bool)
    if window is not None:
        times, span = clocks.measure("window", window)
        first_rows(times, bounds, span, starts)
        # The row before the first is taken to be as far from it as the second is.
        step = np.repeat(np.append(np.diff(times[HIGH]), 0.0)[bounds[:-1]], np.diff(bounds))
        full = (starts > firsts) | (times[HIGH] - times[HIGH, firsts] + step >= span * (1 - 1e-9))
        full &= (np.arange(len(firsts)) > firsts) | (window == 1)
    if halflife is not None:
        times, span = clocks.measure("halflife", halflife)
        first_rows(times, bounds, _FORGOTTEN * span, starts)
    return starts, full


def _described(window: Any, halflife: Any) -> str:
    def length(value: Any) -> str:
        return str(value) if is_span(value) else f"{value:,g} rows"

    words = "an expanding window" if window is None else f"a window of {length(window)}"
    return words if halflife is None else f"{words}, with a half-life of {length(halflife)}"
