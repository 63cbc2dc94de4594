"""An iterative solver's progress against its iterations."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hatfit.errors import OptionError
from hatfit.inference.estimate import Estimate
from hatfit.numerics.types import Array
from hatfit.plots import style
from hatfit.plots.panels import Picture
from hatfit.solvers.iterative.history import switched_after

MOST_MARKERS = 60
_RUN = "hatfit-run"  # In the id of each run's first line, before its solver's name.


def picture(estimate: Estimate, label: str | None = None) -> Picture:
    """Return the loss and the length of its gradient, which falls to zero at the minimiser."""
    history, title = progress(estimate)
    iterations = history["iteration"]

    def draw(ax: Axes) -> None:
        run = Run.next_on(ax, estimate, label)
        for k, name in enumerate(["loss", "gradient_norm"]):
            values = history[name]
            (line,) = ax.plot(
                iterations,
                np.where((values > 0) & (values < 1e300), values, np.nan),
                color=style.colour(run.number),
                linestyle=style.dashes(k),
                linewidth=1.5 if iterations.dtype.kind == "i" else 0.8,
                marker=style.marker(run.number) if len(values) <= MOST_MARKERS else None,
                markersize=4,
                label=f"{run.label}: {name.replace('_', ' ')}",
            )
            line.set_gid(None if k else run.gid)
        if (at := switched_after(history)) is not None:
            look = f"{run.label}: orthonormal from here"
            ax.axvline(at, color=style.colour(run.number), linestyle=":", linewidth=1, label=look)
        ax.set(xlabel="iteration", yscale="log", title="" if run.number else title)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.legend(frameon=False, fontsize="small")

    return Picture(draw)


class Run(NamedTuple):
    """How a run is told from the others on its axes. Its first line must be given the `gid`."""

    number: int
    label: str
    gid: str

    @staticmethod
    def next_on(ax: Axes, estimate: Estimate, label: str | None) -> "Run":
        """Count the runs so far. Without a label, one is named by its solver and numbered."""
        earlier = [gid for line in ax.lines if (gid := line.get_gid() or "").startswith(_RUN)]
        name = estimate.solution.solver.upper()
        alike = sum(gid.endswith(f"-{name}") for gid in earlier)
        default = f"{name} {alike + 1}" if alike else name
        shown = default if label is None else style.literal(label)
        return Run(len(earlier), shown, f"{_RUN}-{len(earlier)}-{name}")


def progress(estimate: Estimate) -> tuple[Mapping[str, Array], str]:
    """Return the solver's history, and a title that says how it ended."""
    solution = estimate.solution
    if solution.history is None:
        raise OptionError('the direct solver has no iterations to plot. Fit with solver="gd".')
    end = "converged" if solution.converged else "not converged"
    return solution.history, f"{solution.solver.upper()}, {end} at iteration {solution.n_iter:,}"
