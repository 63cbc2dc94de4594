"""Each coefficient of a rolling fit over time."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from hatfit.engines.grouping.keys import complete, groups_of, labels_of
from hatfit.engines.series import time_column
from hatfit.errors import OptionError, suggestion
from hatfit.model.rolling import RollingFit
from hatfit.numerics.types import Array, Indices, Vector
from hatfit.plots import style
from hatfit.plots.panels import MOST_PANELS, Picture, legend_on_top

_MOST_SERIES, _MOST_POINTS = 7, 2_000


def picture(fit: RollingFit, x: Any, level: float) -> Picture:
    """Return a panel for each coefficient, with a line and a band for each of the first series."""
    names = fit.names[:MOST_PANELS] if x is None else [x] if isinstance(x, str) else list(x)
    for name in names:
        if name not in fit.names:
            raise OptionError(f"there is no coefficient {name!r}.{suggestion(name, fit.names)}")
    times = np.arange(len(fit.coef))
    if fit._time is not None:
        times = np.real(time_column(fit._columns[fit._time], fit._time))
    (series, total), (lower, upper) = _series(fit, times), fit._estimates.limits(level)

    def draw(j: int, ax: Axes) -> None:
        for k, (label, rows) in enumerate(series.items()):
            at = times[rows] if fit._time or not fit._by else np.arange(len(rows))
            _line(ax, k, label, at, fit.coef[rows, j], lower[rows, j], upper[rows, j])
        ax.set_xlabel(style.literal((fit._time or "row").strip("()")))
        ax.set_ylabel(style.literal(fit.names[j]))
        if times.dtype.kind == "M":
            ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        if fit._by and fit.names[j] == names[0]:
            legend_on_top(ax, columns=4)

    cut = f"; the first {len(series)} of {total:,} series" * (total > len(series))
    panels = [partial(draw, fit.names.index(name)) for name in names]
    return Picture.of(panels, title=f"Coefficients in {fit._window}, with {level:.0%} bands{cut}")


def _series(fit: RollingFit, times: Array) -> tuple[dict[str, Indices], int]:
    """Return the rows of the first series in the order of time, and the number of series."""
    order = np.argsort(times, kind="stable")
    if not fit._by:
        return {"": order}, 1
    codes, keys = groups_of([fit._columns[name] for name in fit._by])
    named = np.flatnonzero(complete(keys))
    shown = named[:_MOST_SERIES]
    labels = labels_of([column[shown] for column in keys], fit._by)
    pairs = zip(labels, shown, strict=True)
    return {str(label): order[codes[order] == k] for label, k in pairs}, len(named)


def _line(ax: Axes, k: int, label: str, at: Array, coef: Vector, low: Vector, high: Vector) -> None:
    """Draw a long series by one row of each stretch, in a band that holds all of the stretch's."""
    firsts = np.arange(0, len(at), 1 + len(at) // _MOST_POINTS)
    band = np.fmin.reduceat(low, firsts), np.fmax.reduceat(high, firsts)
    ax.fill_between(at[firsts], *band, color=style.colour(k), alpha=0.18, linewidth=0)
    look = {"color": style.colour(k), "linestyle": style.dashes(k), "linewidth": 1.2}
    ax.plot(at[firsts], coef[firsts], label=style.literal(label), **look)
