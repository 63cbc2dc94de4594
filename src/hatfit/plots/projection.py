"""Least squares as a picture: the response, its projection and the residual."""

from math import atan2, cos, degrees, sin

from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from hatfit.errors import HatfitError
from hatfit.inference.estimate import Estimate
from hatfit.inference.likelihood import is_off_peak
from hatfit.model.summary import number
from hatfit.plots import plane, style
from hatfit.plots.labels import tag
from hatfit.plots.panels import Picture, response_of, titled


def picture(estimate: Estimate) -> Picture:
    """Return the right triangle, to scale. With an intercept, its corner is at the mean.

    Two columns span a plane, and are themselves drawn.
    """
    if estimate.solution.penalty:
        raise HatfitError('a penalised fit is not a projection. Try kind="ridge".')
    if estimate.absorbed is not None:
        raise HatfitError('absorbed effects have no columns to draw. Try kind="coefficients".')
    if is_off_peak(estimate):
        cause = "is held by constraints" if estimate.constrained else "has not converged"
        raise HatfitError(f'a fit that {cause} is not a projection. Try kind="likelihood".')
    if estimate.rank == 2 and estimate.solution.total_norm:
        return plane.picture(estimate)
    explained, residual = max(estimate.solution.explained_norm, 0.0), estimate.residual_norm
    size = style.SIZE[0], 1.4 + 3.2 * max(0.5, sin(atan2(residual, explained)))
    return Picture(lambda ax: _draw(ax, estimate, explained, residual), size=size)


def _draw(ax: Axes, estimate: Estimate, explained: float, residual: float) -> None:
    angle, mean = atan2(residual, explained), " − ȳ" if estimate.design.intercept else ""
    x, y = cos(angle), sin(angle)
    corners = [(-0.42, -0.2), (1.22, -0.2), (1.52, 0.16), (-0.12, 0.16)]
    ax.add_patch(Polygon(corners, facecolor=style.SKY, edgecolor="none", alpha=0.2))
    span = f"the span of the model's {estimate.rank:,} column{'s' * (estimate.rank != 1)}"
    ax.text(-0.33, -0.175, span, color=style.SLATE, fontsize="small")
    plane.arrow(ax, 0, complex(x, y), style.BLACK)
    plane.arrow(ax, 0, x, style.BLUE)
    plane.arrow(ax, x, complex(x, y), style.VERMILION)
    plane.right_angle(ax, complex(x, y))
    total = number(abs(complex(explained, residual)), 4)
    tag(ax, f"‖y{mean}‖ = {total}", (x / 2, y / 2), complex(-y, x))
    fitted = f"‖ŷ{mean}‖ = {number(explained, 4)}"
    tag(ax, fitted, (x / 2, -0.02), -1j, color=style.BLUE)
    left_over = f"‖y − ŷ‖ = {number(residual, 4)}"
    tag(ax, left_over, (x + 0.02, y / 2), 1, color=style.VERMILION)
    ax.set(xlim=(-0.5, 1.6), ylim=(-0.24, max(y, 0.5) + 0.06), aspect="equal")
    ax.set_axis_off()
    r2 = f"R² = cos² {degrees(angle):.3g}° = {x * x:.4f}"
    verdict = r2 if explained or residual else "no variation"
    titled(ax, f"{response_of(estimate)} and its projection: {verdict}")
