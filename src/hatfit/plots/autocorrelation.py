"""The autocorrelation of the residuals, before and after any whitening."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hatfit.inference.diagnostics.autocorrelation import autocorrelation
from hatfit.inference.distributions import critical_t
from hatfit.inference.estimate import Estimate
from hatfit.numerics.types import Vector
from hatfit.plots import style
from hatfit.plots.panels import Picture, titled


def picture(estimate: Estimate, level: float) -> Picture:
    """Return a panel for the residuals, and another for the whitened ones if those differ."""
    found = autocorrelation(estimate)
    lags, reach = np.arange(1, len(found.pairs) + 1), critical_t(level, np.inf) / found.pairs**0.5
    every = np.concatenate([found.whitened, reach, -reach, [] if found.raw is None else found.raw])

    def draw(ax: Axes, values: Vector, title: str, *, independent: bool) -> None:
        ax.axhline(0, color=style.GREY, linewidth=0.8)
        ax.vlines(lags, 0, values, color=style.SLATE, linewidth=1.2)
        ax.plot(lags, values, "o", color=style.SLATE, markersize=3.5)
        if independent:
            edges, band = np.append(lags, lags[-1] + 1) - 0.5, np.append(reach, reach[-1])
            label = f"{100 * level:g}% for independent noise"
            look = {"color": style.VERMILION, "alpha": 0.15, "linewidth": 0, "label": label}
            ax.fill_between(edges, -band, band, step="post", **look)  # type: ignore[arg-type]
        elif found.modelled is not None:
            ax.plot(lags, found.modelled, color=style.VERMILION, linewidth=1.6, label="AR(1)")
        if ax.get_legend_handles_labels()[0]:
            ax.legend(loc="upper right", fontsize="small", frameon=False)
        ax.set(xlabel="lag, in rows", ylabel="autocorrelation", xlim=(0.5, lags[-1] + 0.5))
        ax.set_ylim(1.15 * every.min(), 1.35 * every.max())
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        titled(ax, title)

    if found.raw is None:
        return Picture(partial(draw, values=found.whitened, title="Residuals", independent=True))
    return Picture.of(
        [
            partial(draw, values=found.raw, title="Residuals", independent=False),
            partial(draw, values=found.whitened, title="Whitened residuals", independent=True),
        ]
    )
