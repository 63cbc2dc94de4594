"""Least squares as a picture: the response, its projection and the residual."""

from math import atan2, cos, degrees, sin

from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from hatfit.errors import HatfitError
from hatfit.inference.estimate import Estimate
from hatfit.model.summary import number
from hatfit.plots import style
from hatfit.plots.panels import Picture, response_of, titled


def picture(estimate: Estimate) -> Picture:
    """Return the right triangle, to scale. With an intercept, its corner is at the mean."""
    if estimate.solution.penalty:
        raise HatfitError('a penalised fit is not a projection. Try kind="ridge".')
    explained, residual = max(estimate.solution.explained_norm, 0.0), estimate.residual_norm
    size = style.SIZE[0], 1.4 + 3.2 * max(0.5, sin(atan2(residual, explained)))
    return Picture(lambda ax: _draw(ax, estimate, explained, residual), size=size)


def _draw(ax: Axes, estimate: Estimate, explained: float, residual: float) -> None:
    angle, mean = atan2(residual, explained), " − ȳ" if estimate.design.intercept else ""
    x, y = cos(angle), sin(angle)
    plane = [(-0.42, -0.2), (1.22, -0.2), (1.52, 0.16), (-0.12, 0.16)]
    ax.add_patch(Polygon(plane, facecolor=style.SKY, edgecolor="none", alpha=0.2))
    span = f"the span of the model's {estimate.rank:,} column{'s' * (estimate.rank != 1)}"
    ax.text(-0.33, -0.175, span, color=style.SLATE, fontsize="small")
    _arrow(ax, (0, 0), (x, y), style.BLACK)
    _arrow(ax, (0, 0), (x, 0), style.BLUE)
    _arrow(ax, (x, 0), (x, y), style.VERMILION)
    side = min(0.05, x / 3, y / 3)
    ax.plot([x - side, x - side, x], [0, side, side], color=style.GREY, linewidth=0.8)
    total = number(abs(complex(explained, residual)), 4)
    ax.text(x / 2 - 0.03, y / 2 + 0.03, f"‖y{mean}‖ = {total}", ha="right", va="bottom")
    fitted = f"‖ŷ{mean}‖ = {number(explained, 4)}"
    ax.text(x / 2, -0.035, fitted, ha="center", va="top", color=style.BLUE)
    left_over = f"‖y − ŷ‖ = {number(residual, 4)}"
    ax.text(x + 0.03, y / 2, left_over, va="center", color=style.VERMILION)
    ax.set(xlim=(-0.5, 1.6), ylim=(-0.24, max(y, 0.5) + 0.06), aspect="equal")
    ax.set_axis_off()
    r2 = f"R² = cos² {degrees(angle):.3g}° = {x * x:.4f}"
    verdict = r2 if explained or residual else "no variation"
    titled(ax, f"{response_of(estimate)} and its projection: {verdict}")


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float], colour: str) -> None:
    look = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.8, "shrinkA": 0, "shrinkB": 0}
    if abs(complex(*end) - complex(*start)) > 0.01:
        ax.annotate("", end, start, arrowprops=look)
