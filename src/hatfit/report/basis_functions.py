"""The functions of an input that the model adds up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from hatfit.numerics.types import Matrix, Vector
from hatfit.report import style
from hatfit.report.effects import Axis
from hatfit.report.panels import legend_on_top

_MOST_NAMED = 8


@dataclass(frozen=True, slots=True)
class Family:
    """Basis functions along an input: a column of `values` for each name."""

    axis: Axis
    x: Vector
    values: Matrix
    names: Sequence[str]


def draw_family(ax: Axes, family: Family) -> None:
    """Draw the functions, each scaled to one height if some would dwarf the others."""
    heights = np.fmax.reduce(np.abs(family.values), axis=0, initial=0.0)
    scaled = len(heights) > 0 and heights.max() > 20 * heights.min()
    values, named = family.values / (heights if scaled else 1.0), len(heights) <= _MOST_NAMED
    for k, name in enumerate(family.names):
        x, dashes = family.axis.shown(family.x), style.dashes(k) if named else "-"
        ax.plot(x, values[:, k], label=style.literal(name), color=style.colour(k), linestyle=dashes)
    family.axis.dress(ax)
    ax.set_ylabel("φ, over its greatest size" if scaled else "φ")
    if named and len(heights):
        legend_on_top(ax, columns=2)
