"""An iterative solver's path over the contours of the loss."""

import numpy as np
from matplotlib.axes import Axes

from hatfit.errors import OptionError
from hatfit.inference.estimate import Estimate
from hatfit.numerics.arithmetic import HIGH
from hatfit.plots import style
from hatfit.plots.convergence import MOST_MARKERS, progress
from hatfit.plots.panels import Picture
from hatfit.solvers import routes
from hatfit.solvers.iterative.history import PATH_PREFIX

_CONTOURS = 12


def picture(estimate: Estimate) -> Picture:
    """Return the path of two coefficients, over ellipses of equal loss."""
    (history, title), design, best = progress(estimate), estimate.design, estimate.solution
    names = design.names
    if len(names) != 2:
        raise OptionError(
            f"contours need exactly two coefficients, and this fit has {len(names):,}. "
            'Use plot("convergence").'
        )
    if PATH_PREFIX + names[0] not in history:
        raise OptionError("the coefficients' path was not kept. Fit again with path=True.")
    if not best.converged or best.geometry is None:
        best = routes.completing(best, design, estimate.problem, estimate.response)
    if best.geometry is None or best.geometry.rank < 2:
        raise OptionError("one of the two columns is aliased, so the loss has no closed contours.")
    path = np.column_stack([history[PATH_PREFIX + name] for name in names])
    path, minimiser = path[np.isfinite(path).all(axis=1)], best.coef[design.shown]
    # The inverse of the Cholesky factor takes circles to the contours.
    inverse = best.geometry.user_inverse[HIGH, design.shown, design.shown]

    def draw(ax: Axes) -> None:
        marker = "o" if len(path) <= MOST_MARKERS else None
        ax.plot(*path.T, color=style.VERMILION, marker=marker, markersize=3.5, label="iterates")
        ax.plot(*path[0], "s", color=style.BLACK, markersize=6, label="start")
        ax.plot(*minimiser, "*", color=style.BLUE, markersize=13, label="minimiser")
        ax.margins(0.25)
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # The ellipses are not to widen the view.
        corners = np.array([(x, y) for x in ax.get_xlim() for y in ax.get_ylim()])
        farthest = np.hypot(*np.linalg.solve(inverse.T, (corners - minimiser).T)).max()
        angles = np.linspace(0, 2 * np.pi, 2001)
        ellipse = np.column_stack([np.cos(angles), np.sin(angles)]) @ inverse
        for radius in farthest * np.linspace(0, 1, _CONTOURS + 2)[1:-1] ** 2:
            ax.plot(*(minimiser + radius * ellipse).T, color=style.GREY, linewidth=0.7, zorder=1)
        ax.set(xlabel=style.literal(names[0]), ylabel=style.literal(names[1]), title=title)
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))

    return Picture(draw)
