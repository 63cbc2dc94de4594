"""An iterative solver's progress against its iterations."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hatfit.errors import OptionError
from hatfit.inference.estimate import Estimate
from hatfit.numerics.types import Array
from hatfit.plots import style
from hatfit.plots.panels import Picture

MOST_MARKERS = 60


def picture(estimate: Estimate) -> Picture:
    """Return the loss and the length of its gradient, which falls to zero at the minimiser."""
    history, title = progress(estimate)

    def draw(ax: Axes) -> None:
        for k, name in enumerate(["loss", "gradient_norm"]):
            values = history[name]
            ax.plot(
                np.where((values > 0) & np.isfinite(values), values, np.nan),
                color=style.colour(k),
                linestyle=style.dashes(k),
                marker=style.marker(k) if len(values) <= MOST_MARKERS else None,
                markersize=4,
                label=name.replace("_", " "),
            )
        ax.set(xlabel="iteration", yscale="log", title=title)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.legend(frameon=False)

    return Picture(draw)


def progress(estimate: Estimate) -> tuple[Mapping[str, Array], str]:
    """Return the solver's history, and a title that says how it ended."""
    solution = estimate.solution
    if solution.history is None:
        raise OptionError('the direct solver has no iterations to plot. Fit with solver="gd".')
    end = "converged" if solution.converged else "not converged"
    return solution.history, f"{solution.solver.upper()}, {end} at iteration {solution.n_iter:,}"
