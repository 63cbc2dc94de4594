"""The four plots of residuals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from hatfit.inference.clouds import Cloud, normal_quantiles, trend
from hatfit.report import style
from hatfit.report.panels import draw_cloud, say, titled

_STANDARD = "standardised residual"


@dataclass(frozen=True, slots=True)
class Residuals:
    """What the plots show.

    Attributes
    ----------
    by_fitted, spread, by_leverage
        Residuals against fitted values, the root of the standardised ones' size against the same,
        and standardised ones against leverage.
    marked
        The label, leverage and standardised residual of each of the most influential rows.
    """

    response: str
    weighted: bool
    model_df: float
    by_fitted: Cloud
    spread: Cloud
    by_leverage: Cloud
    marked: list[tuple[str, float, float]]


def _with_trend(ax: Axes, cloud: Cloud, response: str) -> None:
    draw_cloud(ax, cloud)
    smooth = trend(cloud)
    ax.plot(smooth.x, smooth.y, color=style.VERMILION, linewidth=1.6)
    ax.set_xlabel(f"fitted {style.literal(response)}")


def _against_fitted(ax: Axes, residuals: Residuals) -> None:
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    _with_trend(ax, residuals.by_fitted, residuals.response)
    ax.set_ylabel("weighted residual" if residuals.weighted else "residual")
    titled(ax, "Residuals against fitted values")


def _normal(ax: Axes, residuals: Residuals) -> None:
    quantiles = normal_quantiles(residuals.by_leverage)
    draw_cloud(ax, quantiles)
    ax.axline((0, 0), slope=1, color=style.VERMILION, linewidth=1.2)
    ax.set(xlabel="normal quantile", ylabel=_STANDARD)
    titled(ax, "Normal quantiles")
    _explain_if_empty(ax, residuals)


def _scale(ax: Axes, residuals: Residuals) -> None:
    _with_trend(ax, residuals.spread, residuals.response)
    ax.set_ylabel(f"√|{_STANDARD}|")
    ax.set_ylim(bottom=0)
    titled(ax, "Spread against fitted values")
    _explain_if_empty(ax, residuals)


def _leverage(ax: Axes, residuals: Residuals) -> None:
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    draw_cloud(ax, residuals.by_leverage)
    for label, x, y in residuals.marked:
        ax.annotate(
            style.literal(label),
            (x, y),
            (-4, 3),
            textcoords="offset points",
            ha="right",
            fontsize="small",
        )
    ax.margins(y=0.1)
    right, heights = ax.get_xlim()[1], ax.get_ylim()
    h = np.linspace(0, min(1.0, right), 200)[1:]
    for distance, dashes in ((0.5, "--"), (1.0, ":")):
        reach = np.sqrt(distance * residuals.model_df * (1 - h) / h)
        if reach[-1] < max(-heights[0], heights[1]):
            lines = ax.plot(
                h, reach, h, -reach, color=style.VERMILION, linestyle=dashes, linewidth=1
            )
            lines[0].set_label(f"Cook's distance {distance:g}")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="x-small", framealpha=0.85, edgecolor="none")
    ax.set(xlim=(0, right), ylim=heights, xlabel="leverage", ylabel=_STANDARD)
    ax.locator_params(axis="x", nbins=5)
    ax.ticklabel_format(axis="x", scilimits=(-3, 3))
    titled(ax, "Residuals against leverage")
    _explain_if_empty(ax, residuals)


def _explain_if_empty(ax: Axes, residuals: Residuals) -> None:
    if not len(normal_quantiles(residuals.by_leverage).y):
        say(ax, "The fit is exact, so residuals\ncannot be standardised.")


PANELS: Mapping[str, Callable[[Axes, Residuals], None]] = {
    "residuals": _against_fitted,
    "qq": _normal,
    "scale": _scale,
    "leverage": _leverage,
}
