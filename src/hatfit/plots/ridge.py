"""The ridge path: each coefficient against the penalty."""

import numpy as np
from matplotlib.axes import Axes

from hatfit.inference.estimate import Estimate
from hatfit.plots import style
from hatfit.plots.panels import Picture
from hatfit.solvers.penalized.path import ridge_path

_MOST_LINES, _TICKS = 200, 7
_READABLE, _BELOW, _ABOVE = 30.0, 1e4, 1e5  # Ratios to the fit's penalty.


def picture(estimate: Estimate) -> Picture:
    """Return the path. The largest coefficients are named, and the fit's penalty is marked."""
    solution, names = estimate.solution, estimate.design.names[estimate.design.intercept :]
    path = ridge_path(estimate.rows, solution, estimate.response)
    x, coef, own = path.strengths, path.coefficients, solution.ridge
    # Far below the fit's penalty the coefficients can be vast, and would flatten all the rest.
    near = coef[x >= own / _READABLE]
    order = np.argsort(-np.abs(near).max(axis=0), kind="stable")[:_MOST_LINES]
    shown = np.flatnonzero((x >= own / _BELOW) & (x <= (own * _ABOVE or np.inf)))
    shown = shown if len(shown) >= _TICKS else np.arange(len(x))
    room = 0.08 * np.ptp(np.append(near, 0.0))
    named, others = np.split(order, [len(style.PALETTE)])

    def draw(ax: Axes) -> None:
        ax.axhline(0.0, color=style.GREY, linewidth=0.6)
        if len(others):
            ax.plot(x, coef[:, others], color=style.GREY, linewidth=0.6, alpha=0.4)
        for k, j in enumerate(named):
            label = style.literal(names[j])
            ax.plot(x, coef[:, j], label=label, color=style.colour(k), linestyle=style.dashes(k))
        if own:
            ax.axvline(own, color=style.BLACK, linewidth=0.8, label=f"λ = {own:.3g}")
        ax.set(xscale="log", xlabel="ridge penalty λ", xlim=x[shown[[0, -1]]])
        if room:
            ax.set_ylim(min(near.min(), 0.0) - room, max(near.max(), 0.0) + room)
        ax.set_ylabel("coefficient" + " × its column's spread" * solution.standardized)
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        top, at = (
            ax.secondary_xaxis("top"),
            np.linspace(shown[0], shown[-1], _TICKS + 1)[1:].astype(int),
        )
        top.set_xticks(x[at], [f"{df:.1f}" for df in path.dfs[at]])
        top.minorticks_off()
        ax.yaxis.offsetText.set_horizontalalignment("right")  # Clear of those numbers.
        top.set_xlabel("effective degrees of freedom")

    return Picture(draw)
