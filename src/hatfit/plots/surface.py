"""The fitted mean over two inputs, as a map with contours."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from hatfit.errors import OptionError
from hatfit.inference.clouds import sample_of
from hatfit.inference.grid import Input, ReferenceGrid, has_grid
from hatfit.model.fit import Fit
from hatfit.numerics.types import Mask, Matrix, Vector
from hatfit.plots import centres, effects, panels, style
from hatfit.plots.labels import fit_labels
from hatfit.plots.panels import MOST_PANELS, Panel, Picture
from hatfit.plots.view import View

_SIDE = 120
_REACH = 0.15  # A cell so far from every row, as a share of the ranges, may be left blank.


def whole(fit: Fit, view: View) -> Picture:
    """Return a surface for each basis of two inputs, after the effects of the other inputs."""
    design = fit._estimate.design
    if view.x is not None or not (design.has_basis and has_grid(design)):
        return effects.whole(fit, view)
    grid = ReferenceGrid.of(fit._estimate)
    found = dict.fromkeys(tuple(own) for _, own in centres.joint_bases(design, grid))
    pairs = [own for own in found if len(own) == 2][: MOST_PANELS // 2]
    if not pairs:
        return effects.whole(fit, view)
    others = [x for x in grid.inputs if not any(x in pair for pair in pairs)]
    others = others[: MOST_PANELS - len(pairs)]
    extents = view.extents([*others, *dict.fromkeys(x for pair in pairs for x in pair)])
    maps = Picture.of([_panel(fit, grid, x, z, extents) for x, z in pairs])
    if not others:
        if view.draws:
            raise OptionError("draws needs a curve. Choose the input to draw it along with x.")
        return maps
    names = [x.name for x in others]
    own = {name: extents[name] for name in names if name in extents} or None
    curves = effects.picture(fit, replace(view, x=names, extent=own), grid)
    return replace(curves, title=curves.title.partition(" (")[0]).beside(maps)


def picture(fit: Fit, view: View) -> Picture:
    """Return the surface over two named inputs, or the first two, with the others held."""
    grid = ReferenceGrid.of(fit._estimate)
    chosen = [x for x in grid.inputs if x.extent][:2] if view.x is None else grid.named(view.x)
    if len(chosen) != 2 or chosen[0] == chosen[1] or not all(x.extent for x in chosen):
        raise OptionError('a surface needs two numeric inputs, as in x=["east", "north"].')
    held = "mid-range or baseline" if fit._estimate.problem is None else "typical values"
    title = f"Other inputs at {held}" if len(grid.inputs) > 2 else ""
    return Picture.of([_panel(fit, grid, chosen[0], chosen[1], view.extents(chosen))], title)


def _panel(
    fit: Fit, grid: ReferenceGrid, x: Input, z: Input, extents: Mapping[str, tuple[float, float]]
) -> Panel:
    estimate = fit._estimate
    across, up = (_steps(each, extents.get(each.name)) for each in (x, z))
    rows = grid.rows({x.name: across, z.name: up[:, None]})
    heights = fit._band(rows, 0.95)["fit"].reshape(len(up), len(across))
    batches = sample_of(estimate) if estimate.problem is not None else []
    points = np.hstack([np.zeros((2, 0)), *([x.positions(b), z.positions(b)] for b in batches)])
    if points.size and not extents:
        heights[_is_remote(across, up, points)] = np.nan

    def draw(ax: Axes) -> None:
        places = x.shown(across), z.shown(up)
        if np.fmin.reduce(heights, None) < np.fmax.reduce(heights, None):
            filled = ax.contourf(*places, heights, levels=12, cmap="viridis")
            ax.contour(filled, colors="white", linewidths=0.4, alpha=0.6)
            label = f"fitted {panels.response_of(estimate)}"
            bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=label)
            bar.ax.spines[:].set_visible(False)
            fit_labels(bar.ax)
        else:
            panels.say(ax, "This surface is flat, or the\ndata does not determine it.")
        look = panels.dot_style(points.shape[1])
        look["linewidths"] = look["s"] / 50
        ax.scatter(x.shown(points[0]), z.shown(points[1]), color=style.BLACK, ec="white", **look)
        ax.set(xlim=places[0][[0, -1]], ylim=places[1][[0, -1]])
        ax.grid(visible=False)
        panels.label_input(ax, x)
        panels.label_height(ax, z)

    return draw


def _steps(x: Input, extent: tuple[float, float] | None) -> Vector:
    assert x.extent is not None
    at = np.linspace(*(extent or panels.widened(x.extent)), _SIDE)
    return np.unique(np.round(at)) if x.kind == "date" else at


def _is_remote(across: Vector, up: Vector, points: Matrix) -> Mask:
    """Find the cells that no row is near, where a wild surface would take up all the colours."""
    from scipy.spatial import KDTree

    ranges = np.array([np.ptp(across), np.ptp(up)])
    places = np.unique(points.T / ranges, axis=0)
    tree, cells = KDTree(places), np.stack(np.meshgrid(across, up), axis=2) / ranges
    # Few rows, or rows on a coarse lattice, reach as far as their neighbours.
    spacing = np.median(tree.query(places, [4])[0])
    return np.asarray(tree.query(cells)[0] > max(_REACH, 2 * spacing))
