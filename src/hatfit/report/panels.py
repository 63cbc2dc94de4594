"""Laying out several panels, and drawing the rows in one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure

from hatfit.errors import OptionError
from hatfit.inference.clouds import Cloud, Points
from hatfit.numerics.types import Array, Vector
from hatfit.report import style

# Even the palest cell stands out from the page, so that a lone outlier among millions shows.
_SHADES = LinearSegmentedColormap.from_list("rows", ["#B4C2CE", "#8CA0B2", "#4A5F74"])


def _shape(count: int) -> tuple[int, int]:
    columns = count if count < 4 else 2 if count == 4 else 3
    return -(-count // columns), columns


@dataclass(frozen=True, slots=True)
class Picture:
    """A plot that is ready to be drawn, given axes for each of its `count` panels."""

    draw: Callable[[Sequence[Axes]], object]
    count: int = 1
    size: tuple[float, float] | None = None
    title: str = ""

    def show(self, ax: Any) -> Figure:
        """Draw in the caller's axes, or else in a new figure."""
        if ax is None:
            return self.fill(style.new_figure)
        given = list(np.ravel(np.array(ax, object)))
        if len(given) != 1 and len(given) < self.count:
            raise OptionError(f"ax must be one Axes, or one for each of the {self.count} panels.")
        figure, *_ = (style.canvas(each)[0] for each in given)
        self.draw(given[: self.count] if len(given) >= self.count else _parts(given[0], self.count))
        return figure

    def fill(self, make: Callable[[tuple[float, float]], Figure]) -> Figure:
        """Draw in a figure that is made to size."""
        rows, columns = _shape(self.count)
        size = style.SIZE if self.count == 1 else (min(4.2 * columns, 10.2), 2.7 * rows + 0.7)
        figure = make(self.size or size)
        places = range(1, self.count + 1)
        self.draw([style.dressed(figure.add_subplot(rows, columns, k)) for k in places])
        if self.title:
            figure.suptitle(self.title, x=0.01, ha="left", fontsize="medium")
        return figure


def _parts(ax: Axes, count: int) -> list[Axes]:
    """Divide the room of one axes among several panels."""
    rows, columns = _shape(count)
    ax.set_axis_off()
    corners = (
        ((k % columns + 0.2) / columns, 1 - (k // columns + 0.8) / rows) for k in range(count)
    )
    boxes = ((*corner, 0.76 / columns, 0.68 / rows) for corner in corners)
    return [style.dressed(ax.inset_axes(box)) for box in boxes]


def dot_style(count: int) -> dict[str, Any]:
    """Return a size and an opacity at which so many points stay distinct."""
    size = np.clip(300 / max(count, 1) ** 0.55, 4, 24)
    alpha = np.clip(8 / max(count, 1) ** 0.45, 0.3, 0.8)
    return {"s": float(size), "alpha": float(alpha), "linewidths": 0}


def draw_cloud(ax: Axes, cloud: Cloud, shown: Callable[[Vector], Array] = np.asarray) -> None:
    """Draw each row, or their density. `shown` turns x into what the axis displays."""
    if isinstance(cloud, Points):
        ax.scatter(shown(cloud.x), cloud.y, color=style.SLATE, **dot_style(len(cloud.x)))
    elif cloud.counts.any():
        counts, norm = np.ma.masked_equal(cloud.counts, 0), LogNorm(1, max(2, cloud.counts.max()))
        mesh = ax.pcolormesh(
            shown(cloud.x), cloud.y, counts, cmap=_SHADES, norm=norm, rasterized=True
        )
        mesh.sticky_edges.x.clear()
        mesh.sticky_edges.y.clear()


def legend_on_top(ax: Axes, *, columns: int, title: str = "") -> None:
    """Add any legend in a strip that is cleared for it, so that it hides no data."""
    labels = ax.get_legend_handles_labels()[1]
    if not labels:
        return
    width, height = np.divide(ax.bbox.size, ax.figure.dpi)  # Inches, before any layout adds some.
    columns = max(1, min(columns, int(17 * width / (7 + max(map(len, labels))))))
    lines, (bottom, top) = -(-len(labels) // columns) + bool(title), ax.get_ylim()
    share = min(0.6, (0.05 + 0.19 * lines) / height)
    ax.set_ylim(bottom, top + (top - bottom) * share / (1 - share))
    heading = style.literal(title) or None
    look: dict[str, Any] = {"fontsize": "small", "frameon": False, "alignment": "left"}
    ax.legend(title=heading, loc="upper left", ncols=columns, borderaxespad=0.1, **look)


def say(ax: Axes, message: str) -> None:
    """Explain why a panel is empty."""
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", color=style.GREY)


def titled(ax: Axes, title: str) -> None:
    """Give a panel its heading."""
    ax.set_title(title, loc="left", fontsize="medium")
