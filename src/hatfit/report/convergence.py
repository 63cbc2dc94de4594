"""An iterative solver's progress: against the iterations, and over the contours of the loss."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hatfit.numerics.types import Matrix, Vector
from hatfit.report import style

_MOST_MARKERS, _CONTOURS = 60, 12


def draw_convergence(ax: Axes, loss: Vector, gradient_norm: Vector, title: str) -> None:
    """Draw the loss and the length of its gradient, which falls to zero at the minimiser."""
    for index, (label, values) in enumerate({"loss": loss, "gradient norm": gradient_norm}.items()):
        ax.plot(
            np.where((values > 0) & np.isfinite(values), values, np.nan),
            color=style.colour(index),
            linestyle=style.dashes(index),
            marker=style.marker(index) if len(values) <= _MOST_MARKERS else None,
            markersize=4,
            label=label,
        )
    ax.set(xlabel="iteration", yscale="log", title=title)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)


def draw_contours(
    ax: Axes, names: Sequence[str], path: Matrix, minimiser: Vector, axes: Matrix, title: str
) -> None:
    """Draw a path over ellipses of equal loss, which are circles in the rows of `axes`."""
    marker = "o" if len(path) <= _MOST_MARKERS else None
    ax.plot(*path.T, color=style.VERMILION, marker=marker, markersize=3.5, label="iterates")
    ax.plot(*path[0], "s", color=style.BLACK, markersize=6, label="start")
    ax.plot(*minimiser, "*", color=style.BLUE, markersize=13, label="minimiser")
    ax.margins(0.25)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # The ellipses are not to widen the view.
    corners = np.array([(x, y) for x in ax.get_xlim() for y in ax.get_ylim()])
    farthest = np.hypot(*np.linalg.solve(axes.T, (corners - minimiser).T)).max()
    angles = np.linspace(0, 2 * np.pi, 2001)
    ellipse = np.column_stack([np.cos(angles), np.sin(angles)]) @ axes
    for radius in farthest * np.linspace(0, 1, _CONTOURS + 2)[1:-1] ** 2:
        ax.plot(*(minimiser + radius * ellipse).T, color=style.GREY, linewidth=0.7, zorder=1)
    ax.set(xlabel=style.literal(names[0]), ylabel=style.literal(names[1]), title=title)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
