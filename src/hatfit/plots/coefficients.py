"""Coefficients with their intervals."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from hatfit.model.fit import Fit
from hatfit.model.summary import number
from hatfit.numerics.types import Matrix, Vector
from hatfit.plots import event_study, style
from hatfit.plots.panels import Picture

_MOST_ROWS = 40


def picture(fit: Fit, level: float = 0.95, keep: object = None) -> Picture:
    """Return the coefficients. The intercept, which would dwarf them, shows only if alone.

    So do those of smooths, which mean nothing one at a time.
    """
    names, limits = fit.names, fit.conf_int(level)
    design = fit._estimate.design
    rows = np.arange(int(design.intercept and len(names) > 1), len(names))
    smoothed = [j - design.shown.start for smooth in design.smooths for j in smooth.columns]
    rows = plain if len(plain := np.setdiff1d(rows, smoothed)) else rows
    rows = rows if keep is None else event_study.kept(fit, keep)
    if (study := event_study.picture(fit, rows, level)) is not None:
        return study
    label = f"coefficient, with its {100 * level:g}% interval"
    if len(rows) > _MOST_ROWS:
        label += f": the {_MOST_ROWS} clearest of {len(rows):,}"
        with np.errstate(all="ignore"):
            rows = np.sort(rows[np.argsort(-np.abs(fit.coef / fit.se)[rows])[:_MOST_ROWS]])

    def draw(ax: Axes) -> None:
        ax.axvline(0, color=style.GREY, linewidth=0.8)
        draw_intervals(ax, [names[j] for j in rows], fit.coef[rows], limits[rows].T)
        ax.set_xlabel(label)
        beside = ax.get_yaxis_transform()  # Units may differ, so each value is also written out.
        for y, value in enumerate(fit.coef[rows]):
            text = "aliased" if np.isnan(value) else number(value, 4)
            ax.text(1.02, y, text, transform=beside, va="center", size="small", color=style.SLATE)

    return Picture(draw, size=(style.SIZE[0], 1.3 + 0.27 * len(rows)))


def draw_intervals(ax: Axes, labels: Sequence[object], values: Vector, limits: Matrix) -> None:
    """Draw a labelled row for each value, given a row of lower limits and one of upper limits."""
    rows = np.arange(len(labels))
    ax.errorbar(values, rows, xerr=abs(limits - values), fmt="o", color=style.BLUE, markersize=4.5)
    ax.set_yticks(rows, [style.literal(label) for label in labels])
    ax.set_ylim(max(1, len(labels)) - 0.4, -0.6)
