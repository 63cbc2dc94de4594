"""The plot of a ridge path: each coefficient against the penalty."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hatfit.numerics.types import Matrix, Vector
from hatfit.report import style

_MOST_LINES = 200


@dataclass(frozen=True, slots=True, eq=False)
class Path:
    """Coefficients, as penalties by columns, and the degrees of freedom under each penalty."""

    names: Sequence[str]
    strengths: Vector
    coefficients: Matrix
    dfs: Vector
    chosen: float
    standardized: bool


def draw(path: Path, ax: Axes | None = None) -> Figure:
    """Draw the path. The largest coefficients are named, and the fit's own penalty is marked."""
    figure, ax = style.canvas(ax)
    order = np.argsort(-np.abs(path.coefficients).max(axis=0), kind="stable")[:_MOST_LINES]
    named, others = np.split(order, [len(style.PALETTE)])
    ax.axhline(0.0, color=style.GREY, linewidth=0.6)
    if len(others):
        ax.plot(path.strengths, path.coefficients[:, others], color=style.GREY, lw=0.6, alpha=0.4)
    for k, j in enumerate(named):
        look = {"color": style.colour(k), "linestyle": style.dashes(k)}
        ax.plot(path.strengths, path.coefficients[:, j], label=style.literal(path.names[j]), **look)
    if path.chosen:
        ax.axvline(path.chosen, color=style.BLACK, linewidth=0.8, label=f"λ = {path.chosen:.3g}")
    ax.set(xscale="log", xlabel="ridge penalty λ", xlim=path.strengths[[0, -1]])
    ax.set_ylabel("coefficient × its column's spread" if path.standardized else "coefficient")
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    top, at = ax.secondary_xaxis("top"), np.linspace(0, len(path.dfs) - 1, 7).astype(int)
    top.set_xticks(path.strengths[at], [f"{df:.1f}" for df in path.dfs[at]])
    top.minorticks_off()
    top.set_xlabel("effective degrees of freedom")
    return figure
