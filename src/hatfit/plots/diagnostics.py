"""The four plots of residuals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from hatfit.inference.clouds import Cloud, Points, clouds, normal_quantiles, trend
from hatfit.inference.diagnostics.influence import Influence
from hatfit.inference.estimate import Estimate
from hatfit.inference.leverage import has_leverage
from hatfit.inference.residuals import Visit, fitted_values, positions
from hatfit.numerics.types import Vector
from hatfit.plots import downweighted, style
from hatfit.plots.labels import tag
from hatfit.plots.panels import Picture, draw_cloud, response_of, say, titled

_STANDARD = "standardised residual"
_MARKED = 3


@dataclass(frozen=True, slots=True)
class Residuals:
    """Residuals and the root of their standardised size by fitted value, and those by leverage."""

    estimate: Estimate
    by_fitted: Cloud
    spread: Cloud
    by_leverage: Cloud


def picture(estimate: Estimate, names: Sequence[str] = ()) -> Picture:
    """Return these `PANELS`, or all of them."""
    # Where absorbed effects leave the leverages unknown, their mean standardises the residuals.
    measure = Influence.of(estimate) if has_leverage(estimate) or "leverage" in names else None
    if measure is None and not names:
        names = ["residuals", "qq", "scale"]
    typical = estimate.scale * np.sqrt(max(estimate.df_resid, 0) / estimate.nobs) or np.nan
    fitted_in, robust = fitted_values(estimate), downweighted.scale_of(estimate)
    unit = 1.0 if estimate.solution.residual_norm else np.inf  # An exact fit leaves only rounding.

    def coordinates(visit: Visit) -> list[tuple[Vector, Vector]]:
        fitted, own = fitted_in(visit), measure and measure(visit)
        along, standard = (own.leverage, own.rstandard) if own else (fitted, visit.scaled(typical))
        if robust is not None:  # Its own residuals are those of the pseudo-observations.
            visit = visit.original
            with np.errstate(all="ignore"):
                standard = visit.scaled(robust.scale) / np.sqrt(1.0 - along)
        return [(fitted, visit.scaled(unit)), (fitted, np.sqrt(abs(standard))), (along, standard)]

    width = measure.leverage.width if measure else 1
    found = Residuals(estimate, *clouds(estimate, coordinates, width=width))
    return Picture.of([partial(PANELS[name], residuals=found) for name in names or PANELS])


def residual_name(estimate: Estimate) -> str:
    """Return what √w r is called."""
    if estimate.noise is not None and estimate.noise.likelihood:
        return "whitened residual"
    if estimate.known_noise:
        return "pull: residual / σ"
    return "weighted residual" if estimate.design.weights else "residual"


def _with_trend(ax: Axes, cloud: Cloud, estimate: Estimate) -> None:
    draw_cloud(ax, cloud)
    smooth = trend(cloud)
    ax.plot(smooth.x, smooth.y, color=style.VERMILION, linewidth=1.6)
    ax.set_xlabel(f"fitted {response_of(estimate)}")


def _against_fitted(ax: Axes, residuals: Residuals) -> None:
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    _with_trend(ax, residuals.by_fitted, residuals.estimate)
    points = residuals.by_fitted
    if isinstance(points, Points) and (marked := downweighted.rows(residuals.estimate)) is not None:
        downweighted.mark(ax, points.x, points.y, marked)
        if marked.any():
            ax.legend(fontsize="x-small", framealpha=0.85, edgecolor="none")
    ax.set_ylabel(residual_name(residuals.estimate))
    titled(ax, "Residuals against fitted values")


def _normal(ax: Axes, residuals: Residuals) -> None:
    quantiles = normal_quantiles(residuals.by_leverage)
    draw_cloud(ax, quantiles)
    ax.axline((0, 0), slope=1, color=style.VERMILION, linewidth=1.2)
    ax.set(xlabel="normal quantile", ylabel=_STANDARD)
    titled(ax, "Normal quantiles")
    _explain_if_empty(ax, residuals)


def _scale(ax: Axes, residuals: Residuals) -> None:
    _with_trend(ax, residuals.spread, residuals.estimate)
    ax.set_ylabel(f"√|{_STANDARD}|")
    ax.set_ylim(bottom=0)
    titled(ax, "Spread against fitted values")
    _explain_if_empty(ax, residuals)


def _leverage(ax: Axes, residuals: Residuals) -> None:
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    draw_cloud(ax, residuals.by_leverage)
    if isinstance(residuals.by_leverage, Points):
        _name_most_influential(ax, residuals.estimate, residuals.by_leverage)
    ax.margins(y=0.1)
    right, heights = ax.get_xlim()[1], ax.get_ylim()
    h = np.linspace(0, min(1.0, right), 200)[1:]
    bounded = residuals.estimate.noise is not None and not residuals.estimate.noise.likelihood
    for distance, dashes in () if bounded else ((0.5, "--"), (1.0, ":")):
        reach = np.sqrt(distance * residuals.estimate.model_df * (1 - h) / h)
        if reach[-1] < max(-heights[0], heights[1]):
            lines = ax.plot(h, reach, h, -reach, color=style.VERMILION, linestyle=dashes, lw=1)
            lines[0].set_label(f"Cook's distance {distance:g}")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="x-small", framealpha=0.85, edgecolor="none")
    ax.set(xlim=(0, right), ylim=heights, xlabel="leverage", ylabel=_STANDARD)
    ax.locator_params(axis="x", nbins=5)
    ax.ticklabel_format(axis="x", scilimits=(-3, 3))
    titled(ax, "Residuals against leverage")
    _explain_if_empty(ax, residuals)


def _name_most_influential(ax: Axes, estimate: Estimate, points: Points) -> None:
    """Name the rows of greatest Cook's distance, by their index or else their position."""
    with np.errstate(all="ignore"):
        distances = points.y**2 * points.x / (1 - points.x)
    worst = np.argsort(-distances)[:_MARKED]
    worst = worst[np.isfinite(distances[worst])]
    places = positions(estimate)[worst]
    index = estimate.rows.rows.source.index(places)
    for k, label in zip(worst, places if index is None else index, strict=True):
        tag(ax, style.literal(label), (points.x[k], points.y[k]), fontsize="small")


def _explain_if_empty(ax: Axes, residuals: Residuals) -> None:
    if not len(normal_quantiles(residuals.by_leverage).y):
        say(ax, "The fit is exact, so residuals\ncannot be standardised.")


PANELS: Mapping[str, Callable[..., None]] = {
    "residuals": _against_fitted,
    "qq": _normal,
    "scale": _scale,
    "leverage": _leverage,
}
