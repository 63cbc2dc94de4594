"""The projection onto two columns, drawn in the three dimensions that they span with y."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, Polygon

from hatfit.inference.estimate import Estimate
from hatfit.model.summary import number
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.products import times_transposed
from hatfit.numerics.types import Array, Vector
from hatfit.plots import style
from hatfit.plots.labels import tag
from hatfit.plots.panels import Picture, response_of, titled
from hatfit.solvers.penalized.augmented import users_columns

# A point of the plane is a complex number, in units of ‖y‖. So is a point of the page.
_AWAY = 0.36 + 0.3j  # Where a step away from the viewer goes on the page.
_SHORTEST, _LONGEST = 0.25, 1.5  # A column outside these lengths is drawn rescaled.
_COLOURS = style.GREEN, style.PURPLE


def picture(estimate: Estimate) -> Picture:
    """Return the columns in their plane, with y above it, and ŷ as the sum of their multiples."""
    design, factorization = estimate.design, estimate.factorization
    m, kept = design.predictors, np.flatnonzero(factorization.kept)
    users = times_transposed(users_columns(design)[:, kept], factorization.root[:, kept], m)
    fitted, residual = complex(*estimate.effects[kept]), estimate.residual_norm
    length = np.hypot(abs(fitted), residual)
    # The plane is turned so that ŷ points to the right.
    turn = np.exp(-1j * np.angle(fitted)) / length
    columns = users[HIGH, :, :2] @ np.array([1, 1j]) * turn
    if np.sin(np.angle(columns)).sum() > 0:  # Behind ŷ, they would be seen through the triangle.
        columns = columns.conj()
    coef, names = estimate.solution.coef[kept], [design.names[j - design.shown.start] for j in kept]
    symbols = ["₀", "₁"] if kept[0] == 0 else ["₁", "₂"]
    stretches = [1.0 if _SHORTEST <= abs(c) <= _LONGEST else _round(0.7 / abs(c)) for c in columns]
    arrows, parts = columns * stretches, columns * coef
    foot, top = abs(fitted) / length + 0j, (abs(fitted) + 1j * residual) / length

    def draw(ax: Axes) -> None:
        corners = _draw_plane(ax, np.array([0, foot, *arrows, *parts[abs(parts) < 2.5]]))
        y = f"y, of length {number(length, 4)}"
        arrow(ax, 0, top, style.BLACK, y)
        terms = (f"{number(b, 4)} φ{k}" for b, k in zip(coef, symbols, strict=True))
        arrow(ax, 0, foot, style.BLUE, "ŷ = " + " + ".join(terms).replace("+ -", "− "))
        arrow(ax, foot, top, style.VERMILION, f"y − ŷ, of length {number(residual, 4)}")
        right_angle(ax, top)
        tag(ax, "y", _xy(top), 1j, fontsize="large")
        tag(ax, "ŷ", _xy(foot), 1, color=style.BLUE, fontsize="large")
        if top.imag > 0.15:
            tag(ax, "y − ŷ", _xy((foot + top) / 2), 1, color=style.VERMILION)
        for k, (colour, symbol) in enumerate(zip(_COLOURS, symbols, strict=True)):
            tip, part, name = _seen(arrows[k]), _seen(parts[k]), f"φ{symbol}"
            arrow(ax, 0, tip, colour, f"{name}: {style.literal(names[k])}")
            for start in 0, _seen(parts[1 - k]):  # Two sides of the parallelogram.
                (line,) = ax.plot(*_xy(np.array([start, start + part])), "--", color=colour, lw=1)
                line.set_clip_path(ax.patches[0])
            name = name if stretches[k] == 1 else f"{stretches[k]:g} {name}"
            tag(ax, name, _xy(tip), tip, color=colour, fontsize="large")
            if 0.1 < abs(parts[k]) < 2.5:
                ax.plot(*_xy(part), "o", color=colour, markersize=4)
                tag(ax, f"β{symbol}φ{symbol}", _xy(part), 1j * np.sign(part.imag), color=colour)
        x, height = _xy(np.append(corners, top + 0.12j))
        ax.set(xlim=(x.min(), x.max()), ylim=(height.min(), height.max()), aspect="equal")
        ax.set_axis_off()
        ax.legend(
            loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, fontsize="small"
        )
        titled(ax, f"{response_of(estimate)} and its projection: R² = {estimate.r2:.4f}")

    return Picture(draw, size=(style.SIZE[0], 4.6))


def _round(value: float) -> float:
    return float(f"{value:.1g}")


def _seen(point: Any) -> Any:
    """Return where points of the plane are on the page."""
    return np.real(point) + _AWAY * np.imag(point)


def _xy(point: Any) -> tuple[Vector, Vector]:
    return np.real(point), np.imag(point)


def _draw_plane(ax: Axes, points: Array) -> Array:
    """Draw a piece of the plane that holds some points, and return its corners on the page."""
    left, right = points.real.min() - 0.25, points.real.max() + 0.3
    near, far = 1j * (points.imag.min() - 0.35), 1j * (points.imag.max() + 0.35)
    corners = np.asarray(_seen(np.array([left + near, right + near, right + far, left + far])))
    ax.add_patch(Polygon(np.column_stack(_xy(corners)), facecolor=style.SKY, alpha=0.2))
    return corners


def arrow(ax: Axes, start: complex, end: complex, colour: str, label: str = "") -> None:
    """Draw a vector on the page, and give it an entry in any legend."""
    look: dict[str, Any] = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
    ends = np.column_stack(_xy(np.array([start, end], complex)))
    ax.plot(*ends.T, color=colour, linewidth=1.0, label=label)
    if abs(end - start) > 0.02:
        ax.add_patch(FancyArrowPatch(*ends, mutation_scale=12, linewidth=1.8, zorder=3, **look))


def right_angle(ax: Axes, top: complex) -> None:
    """Mark where the residual meets the projection, given where y ends."""
    x, side = top.real, min(0.05, top.real / 3, top.imag / 3)
    ax.plot([x - side, x - side, x], [0, side, side], color=style.GREY, linewidth=0.8)
