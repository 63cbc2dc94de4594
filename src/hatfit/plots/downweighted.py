"""Marking the rows that an M-estimate gave little weight."""

import numpy as np
from matplotlib.axes import Axes

from hatfit.inference.estimate import Estimate
from hatfit.inference.residuals import each_row, noise_weights
from hatfit.noise.robust import RobustScale
from hatfit.numerics.types import Array, Mask
from hatfit.plots import style

_LABEL = "under half weight"


def scale_of(estimate: Estimate) -> RobustScale | None:
    """Return the robust scale, if the fit is an M-estimate."""
    return estimate.noise.part(RobustScale) if estimate.noise else None


def rows(estimate: Estimate) -> Mask | None:
    """Tell which rows kept under half their weight, if the fit is an M-estimate."""
    if scale_of(estimate) is None:
        return None
    return np.asarray(each_row(estimate, noise_weights(estimate)) < 0.5)


def mark(ax: Axes, x: Array, y: Array, marked: Mask) -> None:
    """Ring some points."""
    if marked.any():
        label = "" if _LABEL in ax.get_legend_handles_labels()[1] else _LABEL
        ax.scatter(x[marked], y[marked], 70, "none", edgecolors=style.VERMILION, label=label)
