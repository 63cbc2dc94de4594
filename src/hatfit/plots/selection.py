"""The plot of a selection: training error against validation error."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hatfit.model.standings import RIDGE, Standings
from hatfit.numerics.types import Vector
from hatfit.plots import style
from hatfit.plots.panels import Picture

_MOST_TICKS, _MOST_LEGEND = 24, 8


def plot(standings: Standings, ax: Axes | None = None) -> Figure:
    """Draw the scores along the setting that varies most, with a line for each of the others."""
    return Picture(lambda ax: _draw(ax, standings)).show(ax)


def _draw(ax: Axes, standings: Standings) -> None:
    entries, axis = standings.entries, _axis(standings)
    x = np.array([entry.settings[axis] if axis else k for k, entry in enumerate(entries)], float)
    score, se, training = np.array([(e.score, e.se, e.training) for e in entries]).T
    score, se = (np.where(np.isfinite(values), values, np.nan) for values in (score, se))
    series, line = _series(standings, axis), "-" if axis else "none"
    names = ("validation", "training") if standings.is_error else (standings.title, "−2 log L")
    for k, (name, members) in enumerate(series.items()):
        at, colour = np.array(sorted(members, key=x.__getitem__)), style.colour(k)
        label = style.literal(name) if len(series) > 1 else names[0]
        ax.errorbar(
            x[at], score[at], se[at], color=colour, marker=style.marker(k), markersize=4,
            linestyle=line, elinewidth=0.7, label=label if k < _MOST_LEGEND else None,
        )  # fmt: skip
        shade = colour if len(series) > 1 else style.GREY
        ax.plot(x[at], training[at], "--" if axis else "x", color=shade, linewidth=1)
    best = standings.chosen
    ring = ax.plot(x[best], score[best], "o", ms=13, mfc="none", mec=style.BLACK, label="best")
    dashed = Line2D([], [], color=style.GREY, ls="--" if axis else "", marker="" if axis else "x")
    dashed.set_label(names[1])
    labelled = [each for each in ax.containers if not str(each.get_label()).startswith("_")]
    ax.legend(handles=[*labelled, dashed, *ring], frameon=False, fontsize="small")
    _horizontal(ax, standings, axis, x)
    _vertical(ax, standings, score, training)
    ax.set_title(f"Best by {standings.title}: {style.literal(entries[best].label)}", size="medium")


def _axis(standings: Standings) -> str | None:
    """Return the setting that all candidates have and that varies most, if it tells them apart."""
    varied, entries = standings.varied(), standings.entries
    shared = [name for name in varied if all(name in entry.settings for entry in entries)]
    axis = max(shared, key=lambda name: len(varied[name]), default=None)
    places = {(entry.family, *entry.settings.items()) for entry in entries}
    return axis if len(places) == len(entries) else None


def _series(standings: Standings, axis: str | None) -> dict[str, list[int]]:
    """Group the candidates that differ only along the axis."""
    varied, series = standings.varied(), dict[str, list[int]]()
    for k, entry in enumerate(standings.entries):
        others = (f"{n} {v:g}" for n, v in entry.settings.items() if n in varied and n != axis)
        name = ", ".join(filter(None, [entry.family, *others])) if axis else ""
        series.setdefault(name, []).append(k)
    return series


def _horizontal(ax: Axes, standings: Standings, axis: str | None, x: Vector) -> None:
    if axis is None:
        step = -(-len(x) // _MOST_TICKS)
        labels = [style.literal(entry.label) for entry in standings.entries[::step]]
        ax.set_xticks(x[::step], labels, rotation=30, ha="right", size="small")
        ax.margins(x=0.1)
        return
    ax.set_xlabel("ridge penalty λ" if axis == RIDGE else axis)
    if x.max() > 50 * (least := x[x > 0].min()):
        if x.min() > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=least)
            ax.set_xlim(-0.3 * least, 2 * x.max())
    elif (x == x.round()).all():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def _vertical(ax: Axes, standings: Standings, score: Vector, training: Vector) -> None:
    ax.set_ylabel("mean squared error" if standings.is_error else standings.title)
    positive = np.r_[score[score > 0], training[training > 0]]
    if standings.is_error and len(positive) and positive.max() > 20 * positive.min():
        ax.set_yscale("log")
        # An error bar that reaches zero would otherwise stretch the axis without end.
        ax.set_ylim(positive.min() / 1.5, positive.max() * 2)
