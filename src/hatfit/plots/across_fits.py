"""Each coefficient across many fits: of several responses, or of groups."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hatfit.inference.grid import places_of
from hatfit.numerics.types import Matrix, Vector
from hatfit.plots import style
from hatfit.plots.coefficients import draw_intervals
from hatfit.plots.panels import MOST_PANELS, Picture, say, shape, titled

_MOST_ROWS = 30
_MOST_STEPS = 400  # A panel is about so many pixels wide.


def plot(
    labels: Sequence[Any],
    names: Sequence[str],
    coef: Matrix,
    lower: Matrix,
    upper: Matrix,
    *,
    ax: Any = None,
    x: Any = None,
    level: float = 0.95,
    noun: str = "response",
    ordered: bool = True,
) -> Figure:
    """Draw a panel for each coefficient. The arrays have a row for each label.

    Few fits get a point and an interval each, and many a line in a band.

    Parameters
    ----------
    x
        The name of a coefficient, or a list of them. By default the first few are drawn.
    noun
        What a label names.
    ordered
        Whether neighbours belong together, as the channels of a spectrum do. If not, the line is
        of the sorted values, which shows their distribution.
    """
    chosen = range(len(names))[:MOST_PANELS] if x is None else places_of(x, names, "coefficient")
    (rows, columns), few = shape(len(chosen)), len(labels) <= _MOST_ROWS
    stacked = np.array([each[:, chosen].T for each in (coef, lower, upper)])
    stacked[~np.isfinite(stacked)] = np.nan

    def draw(*axes: Axes) -> None:
        for k, (ax, own) in enumerate(zip(axes, stacked.swapaxes(0, 1), strict=True)):
            if few:
                draw_intervals(ax, labels, own[0], own[1:])
                ax.tick_params(labelleft=k % columns == 0)
                ax.locator_params(axis="x", nbins=4)
            elif ordered:
                _draw_in_order(ax, labels, own, noun)
            else:
                _draw_sorted(ax, own, noun)
            _draw_zero(ax, vertical=few)
            lacking = np.count_nonzero(np.isnan(own[0]))
            note = f" (not estimated in {lacking:,})" if lacking else ""
            titled(ax, style.literal(names[chosen[k]]) + note)

    title = f"Coefficients of {len(labels):,} {noun}{'s' * (len(labels) != 1)}, with "
    title += f"{'typical ' * (len(labels) > _MOST_STEPS)}{100 * level:g}% intervals"
    if len(chosen) < len(names):
        title += f" ({len(chosen)} of {len(names):,} coefficients)"
    size = min(3.4 * columns + 3.4, 10.2), rows * (0.9 + 0.22 * len(labels)) + 0.5
    return Picture(draw, len(chosen), size if few else None, title).show(ax)


def _draw_in_order(ax: Axes, labels: Sequence[Any], own: Matrix, noun: str) -> None:
    """Draw along the labels if they are numbers, and else along their places."""
    ax.set_xlabel(noun)
    if all(isinstance(label, Real) for label in labels):
        at = np.array(labels, np.float64)
        order = np.argsort(at)
        _draw_line(ax, at[order], own[:, order])
        return

    def label(place: float, _: object) -> str:
        return style.literal(labels[int(place)]) if 0 <= place < len(labels) else ""

    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.xaxis.set_major_formatter(label)
    if max(len(str(labels[k])) for k in (0, -1)) > 7:
        ax.tick_params(axis="x", labelrotation=30, labelrotation_mode="xtick")
    _draw_line(ax, np.arange(float(len(labels))), own)


def _draw_sorted(ax: Axes, own: Matrix, noun: str) -> None:
    """Draw the quantile function of the estimates."""
    count = int(np.count_nonzero(~np.isnan(own[0])))
    _draw_line(ax, (np.arange(count) + 0.5) / (count or 1), own[:, np.argsort(own[0])[:count]])
    ax.xaxis.set_major_formatter(PercentFormatter(1.0))
    ax.set_xlabel(f"{noun}s, from lowest to highest")


def _draw_line(ax: Axes, at: Vector, own: Matrix) -> None:
    """Draw estimates in their band.

    Fits that share a step span their least and greatest estimate, so that one outlier still shows.
    The band extends that by their median reach, so that one wide interval hides nothing.
    """
    if np.isnan(own[0]).all():
        say(ax, "No fit determines\nthis coefficient.")
        return
    each = -(-len(at) // _MOST_STEPS)
    rows = np.vstack([at, own[0], own[1:] - own[0]])
    padded = np.pad(rows, [(0, 0), (0, -len(at) % each)], constant_values=np.nan)
    steps = np.ma.masked_invalid(padded).reshape(4, -1, each)
    at, least, greatest = steps[0].mean(axis=1), steps[1].min(axis=1), steps[1].max(axis=1)
    below, above = np.ma.median(steps[2:], axis=2)  # type: ignore[no-untyped-call]
    ax.fill_between(at, least + below, greatest + above, color=style.BLUE, alpha=0.25, linewidth=0)
    ax.fill_between(at, least, greatest, color=style.BLUE, linewidth=1.2)


def _draw_zero(ax: Axes, *, vertical: bool) -> None:
    """Mark zero if it is in view. The differences matter here, and bringing it in may hide them."""
    least, greatest = ax.get_xlim() if vertical else ax.get_ylim()
    if least < 0 < greatest:
        (ax.axvline if vertical else ax.axhline)(0, color=style.GREY, linewidth=0.8, zorder=1)
