"""Laying out several panels, and drawing the rows in one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

from hatfit.data.source import Batch
from hatfit.errors import DataError, OptionError
from hatfit.inference.clouds import Cloud, Points, scattered
from hatfit.inference.estimate import Estimate
from hatfit.inference.grid import Input
from hatfit.inference.resolution import resolving_points
from hatfit.inference.roots import spaced
from hatfit.numerics.types import Array, Vector
from hatfit.plots import style
from hatfit.plots.labels import SpacedTicks, fit_labels, shortened, wrapped

Panel: TypeAlias = Callable[[Axes], object]

MOST_PANELS, MOST_LEVELS = 12, 60
_POINTS, _MOST_POINTS = 1000, 256_000
# Even the palest cell stands out from the page, so that a lone outlier among millions shows.
_SHADES = LinearSegmentedColormap.from_list("rows", ["#B4C2CE", "#8CA0B2", "#4A5F74"])


def shape(count: int) -> tuple[int, int]:
    """Return the rows and the columns in which so many panels stand."""
    columns = count if count < 4 else 2 if count == 4 else 3
    return -(-count // columns), columns


@dataclass(frozen=True, slots=True)
class Picture:
    """A plot that is ready to be drawn, given axes for each of its `count` panels."""

    draw: Callable[..., object]
    count: int = 1
    size: tuple[float, float] | None = None
    title: str = ""

    @staticmethod
    def of(panels: Sequence[Panel], title: str = "") -> "Picture":
        """Return a picture of panels that are drawn apart."""

        def draw(*axes: Axes) -> None:
            for panel, ax in zip(panels, axes, strict=True):
                panel(ax)

        return Picture(draw, len(panels), title=title)

    def show(self, ax: Any) -> Figure:
        """Draw in the caller's axes, or else in a new figure."""
        if ax is None:
            return self.fill(style.new_figure)
        given = list(np.ravel(np.array(ax, object)))
        if len(given) != 1 and len(given) < self.count:
            raise OptionError(f"ax must be one Axes, or one for each of the {self.count} panels.")
        if others := [each for each in given if not isinstance(each, Axes)]:
            raise DataError(f"ax must be one Matplotlib Axes, not {type(others[0]).__name__}.")
        axes = given[: self.count] if len(given) >= self.count else _parts(given[0], self.count)
        self._draw_in(axes)
        figure: Figure = given[0].get_figure(root=True)
        return figure

    def fill(self, make: Callable[[tuple[float, float]], Figure]) -> Figure:
        """Draw in a figure that is made to size."""
        rows, columns = shape(self.count)
        size = style.SIZE if self.count == 1 else (min(4.2 * columns, 10.2), 2.7 * rows + 0.7)
        figure = make(self.size or size)
        places = range(1, self.count + 1)
        self._draw_in([style.dressed(figure.add_subplot(rows, columns, k)) for k in places])
        if self.title:
            title = figure.suptitle(self.title, x=0.01, ha="left", fontsize="medium")
            title.set_text(wrapped(title, 80 * figure.get_figwidth()))
        return figure

    def _draw_in(self, axes: Sequence[Axes]) -> None:
        for ax in axes:
            if type(ax.xaxis.get_major_locator()) is AutoLocator:
                ax.xaxis.set_major_locator(SpacedTicks())
        self.draw(*axes)
        for ax in axes:
            fit_labels(ax)

    def beside(self, other: "Picture") -> "Picture":
        """Return these panels, followed by those of another picture."""

        def draw(*axes: Axes) -> None:
            self.draw(*axes[: self.count])
            other.draw(*axes[self.count :])

        return Picture(draw, self.count + other.count, title=self.title)


def _parts(ax: Axes, count: int) -> list[Axes]:
    """Divide the room of one axes among several panels."""
    rows, columns = shape(count)
    ax.set_axis_off()
    corners = (
        ((k % columns + 0.2) / columns, 1 - (k // columns + 0.8) / rows) for k in range(count)
    )
    boxes = ((*corner, 0.76 / columns, 0.68 / rows) for corner in corners)
    return [style.dressed(ax.inset_axes(box)) for box in boxes]


def widened(extent: tuple[float, float]) -> tuple[float, float]:
    """Return an input's range, or some room on either side if all the rows have one value."""
    least, greatest = extent
    room = 0.0 if least < greatest else max(1.0, 1e-6 * abs(least))
    return least - room, greatest + room


def along(x: Input, curve: Callable[[Vector], Vector] | None = None) -> Vector:
    """Return the positions along an input at which to draw, and more if a curve has many waves."""
    if x.extent is None:
        return np.arange(float(min(len(x.levels), MOST_LEVELS)))
    count = resolving_points(curve, *x.extent, _POINTS, _MOST_POINTS) if curve else _POINTS
    at = spaced(*x.extent, count or _MOST_POINTS)
    return np.unique(np.round(at)) if x.kind == "date" else at


def label_input(ax: Axes, x: Input) -> None:
    """Label the bottom of a panel with an input, and mark it with levels or dates."""
    levels = x.levels[:MOST_LEVELS]
    cut = f" (first {MOST_LEVELS} of {len(x.levels):,})" if len(x.levels) > MOST_LEVELS else ""
    ax.set_xlabel(style.literal(x.name + cut))
    if levels:
        crowded, step = len(levels) * (2 + max(map(len, levels))) > 36, 1 + len(levels) // 16
        turned: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        labels = [style.literal(level) for level in levels[::step]]
        ax.set_xticks(range(0, len(levels), step), labels, **(turned if crowded else {}))
        ax.set_xlim(-0.6, len(levels) - 0.4)
    elif x.is_time:
        _mark_dates(ax.xaxis)


def label_height(ax: Axes, x: Input) -> None:
    """Label the side of a panel with a numeric input."""
    ax.set_ylabel(style.literal(x.name))
    if x.is_time:
        _mark_dates(ax.yaxis)


def _mark_dates(axis: Axis) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def jittered(x: Input, at: Vector, batch: Batch) -> Vector:
    """Spread the rows of a level sideways, so that they do not hide one another."""
    return np.where(at < MOST_LEVELS, at + (scattered(batch) - 0.5) / 2, np.nan) if x.levels else at


def response_of(estimate: Estimate) -> str:
    """Return the response's name as a label."""
    return style.literal(estimate.design.response_names[estimate.response])


def dot_style(count: int) -> dict[str, Any]:
    """Return a size and an opacity at which so many points stay distinct."""
    size = np.clip(300 / max(count, 1) ** 0.55, 4, 24)
    alpha = np.clip(8 / max(count, 1) ** 0.45, 0.3, 0.8)
    return {"s": float(size), "alpha": float(alpha), "linewidths": 0}


def relative_areas(values: Vector) -> Vector:
    """Return how much larger each point is than usual, given its weight or its count."""
    return np.asarray(np.clip(values / np.median(values), 0.15, 8))


def draw_cloud(ax: Axes, cloud: Cloud, shown: Callable[[Vector], Array] = np.asarray) -> None:
    """Draw each row, or their density. `shown` turns x into what the axis displays."""
    if isinstance(cloud, Points):
        look = dot_style(len(cloud.x))
        if cloud.copies is not None:
            look["s"] *= relative_areas(cloud.copies)
        ax.scatter(shown(cloud.x), cloud.y, color=style.SLATE, **look)
    elif cloud.counts.any():
        counts, norm = np.ma.masked_equal(cloud.counts, 0), LogNorm(1, max(2, cloud.counts.max()))
        mesh = ax.pcolormesh(
            shown(cloud.x), cloud.y, counts, cmap=_SHADES, norm=norm, rasterized=True
        )
        mesh.sticky_edges.x.clear()
        mesh.sticky_edges.y.clear()


def legend_on_top(ax: Axes, *, columns: int, title: str = "") -> None:
    """Add any legend in a strip that is cleared for it, so that it hides no data."""
    handles, labels = ax.get_legend_handles_labels()
    if not labels:
        return
    width, height = np.divide(ax.bbox.size, ax.figure.dpi)  # Inches, before any layout adds some.
    # Labels are shortened only if they would leave the panel, or take more than four lines.
    columns = max(-(-len(labels) // 4), min(columns, int(17 * width / (7 + max(map(len, labels))))))
    labels = [shortened(label, max(10, int(17 * width / columns) - 7)) for label in labels]
    lines, (bottom, top) = -(-len(labels) // columns) + bool(title), ax.get_ylim()
    share = min(0.6, (0.05 + 0.19 * lines) / height)
    ax.set_ylim(bottom, top + (top - bottom) * share / (1 - share))
    heading = style.literal(title) or None
    look: dict[str, Any] = {"fontsize": "small", "frameon": False, "alignment": "left"}
    look |= {"loc": "upper left", "borderaxespad": 0.1, "columnspacing": 1.2}
    ax.legend(handles, labels, title=heading, ncols=columns, **look).set_in_layout(False)


def say(ax: Axes, message: str) -> None:
    """Explain why a panel is empty."""
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", color=style.GREY)


def titled(ax: Axes, title: str) -> None:
    """Give a panel its heading."""
    heading = ax.set_title(title, loc="left", fontsize="medium")
    heading.set_text(wrapped(heading, 80 * ax.bbox.width / ax.figure.dpi))
