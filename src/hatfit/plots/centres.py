"""A map of where the functions of several inputs sit: Gaussians' centres, or a tensor's knots."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from hatfit.basis.gaussian import Gaussians
from hatfit.basis.smooths import Smooths
from hatfit.design.design import Design
from hatfit.design.variables import Expansion, numbers
from hatfit.formula.syntax import columns_of
from hatfit.inference.clouds import sample_of
from hatfit.inference.estimate import Estimate
from hatfit.inference.grid import Input, ReferenceGrid
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix
from hatfit.plots import panels, style
from hatfit.plots.panels import Panel

_MOST_OUTLINES = 150


def joint_bases(design: Design, grid: ReferenceGrid) -> list[tuple[Expansion, list[Input]]]:
    """Return each basis whose functions depend on several inputs at once, with those inputs."""
    variables = {v.label: v for term in design.terms for v in term.variables}.values()
    found = []
    for variable in variables:
        if isinstance(variable, Expansion) and _is_joint(variable):
            names = dict.fromkeys(_coordinates(design, variable, read=True))
            found.append((variable, [x for x in grid.named(list(names)) if x.extent]))
    return found


def _is_joint(variable: Expansion) -> bool:
    functions = variable.functions
    if isinstance(functions, Gaussians):
        return len(functions.widths) > 1
    return isinstance(functions, Smooths) and functions.joint and len(functions.knots) > 1


def _coordinates(design: Design, variable: Expansion, *, read: bool = False) -> list[str]:
    """Name what a basis is a function of, or with `read` the inputs that those are made of."""
    if design.array_input:
        return list(design.array_names)
    if read:
        return [name for each in variable.inputs for name in columns_of(each, design.inputs)]
    return [getattr(each, "name", str(each)) for each in variable.inputs]


def panel(
    estimate: Estimate,
    variable: Expansion,
    grid: ReferenceGrid,
    chosen: Sequence[Input],
    extents: Mapping[str, tuple[float, float]],
) -> Panel:
    """Return the map over two of a basis's coordinates: the chosen ones, or else the first."""
    design, functions = estimate.design, variable.functions
    names, inputs = _coordinates(design, variable), {x.name: x for x in grid.inputs}
    wanted = [names.index(x.name) for x in chosen if x.name in names]
    pair = wanted[:2] if len(wanted) > 1 else sorted([*dict.fromkeys([*wanted, 0, 1])][:2])
    x, z = (inputs.get(names[k]) or Input(names[k], "number", None) for k in pair)
    rows = [
        Double.side_by_side([numbers(e, batch, design.known(batch)) for e in variable.inputs]).high
        for batch in (sample_of(estimate) if estimate.problem is not None else [])
    ]
    widths: Matrix | None = None
    if isinstance(functions, Gaussians):
        centres, widths = functions.centers[:, pair], functions.each_width[:, pair]
    else:
        assert isinstance(functions, Smooths)
        centres = np.reshape(np.meshgrid(*(functions.knots[k] for k in pair)), (2, -1)).T

    def draw(ax: Axes) -> None:
        if rows:
            a, b = np.vstack(rows)[:, pair].T
            look = panels.dot_style(len(a))
            look["alpha"] = 0.3
            ax.scatter(x.shown(a), z.shown(b), color=style.SLATE, label="rows", **look)
        label = "knots" if widths is None else "centres"
        a, b = x.shown(centres[:, 0]), z.shown(centres[:, 1])
        ax.plot(a, b, "+", color=style.VERMILION, markeredgewidth=1.5, label=label, zorder=3)
        ax.margins(0.08)
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # The outlines are not to widen the view.
        for each, limit in (x, ax.set_xlim), (z, ax.set_ylim):
            if each.name in extents:
                limit(*each.shown(np.array(extents[each.name])))
        if widths is not None and len(centres) <= _MOST_OUTLINES:
            _draw_widths(ax, x, z, centres, widths)
        panels.label_input(ax, x)
        panels.label_height(ax, z)
        look = {"fontsize": "small", "frameon": False, "borderaxespad": 0, "columnspacing": 1}
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, **look)

    return draw


def _draw_widths(ax: Axes, x: Input, z: Input, centres: Matrix, widths: Matrix) -> None:
    """Outline each Gaussian at one width from its centre, and the middle one boldly."""
    angles = np.linspace(0, 2 * np.pi, 65)[:, None]
    a = x.shown(centres[:, 0] + widths[:, 0] * np.cos(angles))
    b = z.shown(centres[:, 1] + widths[:, 1] * np.sin(angles))
    lines = ax.plot(a, b, color=style.BLUE, linewidth=0.7, alpha=min(0.5, 5 / len(centres)))
    middle = np.hypot.reduce((centres - centres.mean(axis=0)) / widths, axis=1).argmin()
    lines[middle].set(alpha=1.0, linewidth=1.4, label="one width")
