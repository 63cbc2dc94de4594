"""An iterative solver's path over the contours of the loss."""

import numpy as np
from matplotlib.axes import Axes

from hatfit.errors import OptionError
from hatfit.inference.estimate import Estimate
from hatfit.numerics.arithmetic import HIGH
from hatfit.plots import style
from hatfit.plots.convergence import MOST_MARKERS, Run, progress
from hatfit.plots.panels import Picture
from hatfit.solvers import routes
from hatfit.solvers.iterative.history import PATH_PREFIX

_CONTOURS = 12
_CONTOUR = "hatfit-contour"


def picture(estimate: Estimate, label: str | None = None) -> Picture:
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
    if not best.converged or best.factorization is None:
        best = routes.completing(best, design, estimate.problem, estimate.response)
    if best.factorization is None or best.factorization.rank < 2:
        raise OptionError("one of the two columns is aliased, so the loss has no closed contours.")
    path = np.column_stack([history[PATH_PREFIX + name] for name in names])
    path, minimiser = path[(np.abs(path) < 1e150).all(axis=1)], best.coef[design.shown]
    # The inverse of the Cholesky factor takes circles to the contours.
    inverse = best.factorization.user_inverse[HIGH, design.shown, design.shown]

    def draw(ax: Axes) -> None:
        run = Run.next_on(ax, estimate, label)
        for line in [line for line in ax.lines if (line.get_gid() or "").startswith(_CONTOUR)]:
            line.remove()  # They are drawn again, to suit the view of all the runs.
        is_short = len(path) <= MOST_MARKERS
        ax.plot(
            *path.T, color=style.colour(run.number), label=run.label, gid=run.gid,
            marker=style.marker(run.number) if is_short else None, markersize=3.5,
            linewidth=1.5 if history["iteration"].dtype.kind == "i" else 0.8,
        )  # fmt: skip
        start, end = (None, None) if run.number else ("start", "minimiser")
        ax.plot(*path[0], "s", color=style.BLACK, markersize=6, label=start)
        ax.plot(*minimiser, "*", color=style.BLACK, markersize=11, label=end)
        ax.relim()
        ax.autoscale()
        ax.margins(0.25)
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # The ellipses are not to widen the view.
        corners = np.array([(x, y) for x in ax.get_xlim() for y in ax.get_ylim()])
        farthest = np.hypot(*np.linalg.solve(inverse.T, (corners - minimiser).T)).max()
        angles = np.linspace(0, 2 * np.pi, 2001)
        ellipse = np.column_stack([np.cos(angles), np.sin(angles)]) @ inverse
        for k, radius in enumerate(farthest * np.linspace(0, 1, _CONTOURS + 2)[1:-1] ** 2):
            points, gid = (minimiser + radius * ellipse).T, f"{_CONTOUR}-{k}"
            ax.plot(*points, color=style.GREY, linewidth=0.7, zorder=1, gid=gid)
        ax.set(xlabel=style.literal(names[0]), ylabel=style.literal(names[1]))
        ax.set_title("" if run.number else title)
        handles = [line for line in ax.lines if not str(line.get_label()).startswith("_")]
        handles.sort(key=lambda line: line.get_gid() is None)  # The runs come first.
        ax.legend(handles=handles, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))

    return Picture(draw)
