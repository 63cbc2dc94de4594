"""The functions of an input that the model adds up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from hatfit.numerics.types import Matrix, Vector
from hatfit.report import style
from hatfit.report.effects import Axis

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
    scaled = len(heights) > 0 and heights.max() > max(1.0, 10 * heights.min())
    values, named = family.values / (heights if scaled else 1.0), len(heights) <= _MOST_NAMED
    for k, name in enumerate(family.names):
        look = {"color": style.colour(k), "linestyle": style.dashes(k) if named else "-"}
        ax.plot(family.axis.shown(family.x), values[:, k], label=style.literal(name), **look)
    family.axis.dress(ax)
    ax.set_ylabel("φ, over its greatest size" if scaled else "φ")
    if named and len(heights):
        ax.legend(fontsize="x-small", framealpha=0.85, edgecolor="none")
