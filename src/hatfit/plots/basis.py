"""The functions of an input that the model adds up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from hatfit.basis.fourier import Harmonics
from hatfit.design.design import Design
from hatfit.design.variables import Expansion, Factor, Numeric
from hatfit.errors import HatfitError
from hatfit.formula.syntax import Name
from hatfit.inference.estimate import Estimate
from hatfit.inference.grid import Input, ReferenceGrid, without_effects
from hatfit.model.new_rows import conformed
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix, Vector
from hatfit.plots import centres, style
from hatfit.plots.panels import (
    MOST_PANELS,
    Panel,
    Picture,
    along,
    label_input,
    legend_on_top,
    widened,
)
from hatfit.plots.view import View

_MOST_FUNCTIONS, _MOST_NAMED = 200, 8


def picture(estimate: Estimate, view: View) -> Picture:
    """Return the basis functions of the inputs that a view names, or of those that have any."""
    grid, design = ReferenceGrid.of(estimate), without_effects(estimate.design)
    numeric = [each for each in grid.inputs if each.extent is not None]
    default = [each for each in numeric if each.name not in design.direct] or numeric
    chosen = default[:MOST_PANELS] if view.x is None else grid.named(view.x)
    extents = view.extents(chosen)
    joint = [(v, own) for v, own in centres.joint_bases(design, grid) if set(own) & set(chosen)]
    panels = [centres.panel(estimate, v, grid, chosen, extents) for v, _ in joint]
    for each in chosen:
        if each.extent:
            shown = replace(each, extent=extents.get(each.name) or widened(each.extent))
            panels += _panels(design, grid, shown, [v.label for v, _ in joint])
    if not panels:
        raise HatfitError("the model has no functions of a numeric input to draw.")
    return Picture.of(panels[:MOST_PANELS], title="Basis functions")


def _panels(design: Design, grid: ReferenceGrid, x: Input, mapped: list[str]) -> Iterator[Panel]:
    """Yield the functions that vary with an input: a panel for each basis, and one for the rest."""
    labelled = {v.label: v for term in design.plain.terms for v in term.variables}
    variables = [v for label, v in labelled.items() if label not in mapped]
    bases: list[list[Numeric | Expansion]]
    bases = [[v] for v in variables if isinstance(v, Expansion) and len(v.names) > 1]
    rest = [v for v in variables if not isinstance(v, Factor) and [v] not in bases]
    for family in filter(None, [*bases, rest]):
        at = along(_first_periods(x, family[0]))
        rows = conformed(design, grid.rows({x.name: at}))
        values = Double.side_by_side([v.values(rows, design.known(rows)) for v in family]).high
        varying = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
        varying = varying[:: 1 + len(varying) // _MOST_FUNCTIONS]
        names = [name for each in family for name in each.names]
        if len(varying):
            yield partial(_draw, x, at, values[:, varying], [names[j] for j in varying])


def _first_periods(x: Input, variable: Numeric | Expansion) -> Input:
    """Narrow an input to two periods of its waves, since more would be a blur."""
    waves = variable.functions if isinstance(variable, Expansion) else None
    if not isinstance(waves, Harmonics) or not x.extent or not isinstance(variable.inputs[0], Name):
        return x
    return replace(x, extent=(x.extent[0], min(x.extent[1], x.extent[0] + 2 * waves.periods[0])))


def _draw(x: Input, at: Vector, values: Matrix, names: Sequence[str], ax: Axes) -> None:
    """Draw the functions, each scaled to one height if some would dwarf the others."""
    heights = np.fmax.reduce(np.abs(values))
    scaled, named = heights.max() > 20 * heights.min(), len(names) <= _MOST_NAMED
    for k, column in enumerate((values / heights if scaled else values).T):
        label, dashes = style.literal(names[k]), style.dashes(k) if named else "-"
        ax.plot(x.shown(at), column, label=label, color=style.colour(k), linestyle=dashes)
    label_input(ax, x)
    ax.set_ylabel("φ, over its greatest size" if scaled else "φ")
    if named:
        legend_on_top(ax, columns=2)
