"""Residuals against inputs. Where sigma is known they are pulls, which should be N(0, 1)."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hatfit.inference.clouds import Cloud, clouds, trend
from hatfit.inference.estimate import Estimate
from hatfit.inference.grid import Input, ReferenceGrid
from hatfit.inference.residuals import Visit
from hatfit.numerics.types import Vector
from hatfit.plots import downweighted, panels, style
from hatfit.plots.diagnostics import residual_name
from hatfit.plots.panels import Picture


def picture(estimate: Estimate, names: Any) -> Picture:
    """Return a panel for each named input."""
    unit = 1.0 if estimate.rows and estimate.solution.residual_norm else np.inf
    chosen = ReferenceGrid.of(estimate, absorbed=True).named(names)

    def coordinates(visit: Visit) -> list[tuple[Vector, Vector]]:
        visit = visit.original if downweighted.scale_of(estimate) else visit
        batch, residuals = visit.batch, visit.scaled(unit)
        return [(panels.jittered(x, x.positions(batch), batch), residuals) for x in chosen]

    pairs = zip(chosen, clouds(estimate, coordinates), strict=True)
    return Picture.of([partial(_draw, estimate, x, cloud) for x, cloud in pairs])


def _draw(estimate: Estimate, x: Input, cloud: Cloud, ax: Axes) -> None:
    panels.draw_cloud(ax, cloud, np.asarray if x.levels else x.shown)
    ax.axhline(0, color=style.GREY, linewidth=0.8, zorder=0.9)
    for reach in (1, 2) if estimate.known_noise else ():
        ax.axhspan(-reach, reach, color=style.SKY, alpha=0.13, linewidth=0, zorder=0)
    if not x.levels:
        smooth = trend(cloud)
        ax.plot(x.shown(smooth.x), smooth.y, color=style.VERMILION, linewidth=1.6)
    panels.label_input(ax, x)
    ax.set_ylabel(residual_name(estimate))
