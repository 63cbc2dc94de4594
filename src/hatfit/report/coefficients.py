"""Coefficients with their intervals."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from hatfit.numerics.types import Matrix, Vector
from hatfit.report import style
from hatfit.report.summary import number


def figure_size(count: int) -> tuple[float, float]:
    """Return the inches that so many coefficients need."""
    return style.SIZE[0], 1.3 + 0.27 * count


def draw_coefficients(ax: Axes, names: Sequence[str], coef: Vector, limits: Matrix) -> None:
    """Draw a row for each coefficient, with its value beside it, since their units may differ."""
    rows = np.arange(len(names))
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    ax.errorbar(coef, rows, xerr=np.abs(limits.T - coef), fmt="o", color=style.BLUE, markersize=4.5)
    ax.set_yticks(rows, [style.literal(name) for name in names])
    ax.set_ylim(max(1, len(names)) - 0.4, -0.6)
    beside = ax.get_yaxis_transform()
    for row, value in enumerate(coef):
        text = "aliased" if np.isnan(value) else number(value, 4)
        ax.text(1.02, row, text, transform=beside, va="center", fontsize="small", color=style.SLATE)
