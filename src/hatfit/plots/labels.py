"""Text that keeps clear of other text."""

import re
from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation, Text
from matplotlib.ticker import AutoLocator
from matplotlib.transforms import Bbox

from hatfit.numerics.types import Vector

_LETTER = 0.6  # The width of an average letter, as a share of the font's size.
_SHORT = 6  # A label of so many letters leaves room beside it, even in a narrow panel.
_TURNS = np.exp(1j * np.radians([0, 45, -45, 90, -90, 135, -135, 180]))
_GAPS = (3.0, 12.0, 22.0)  # Points.


class Tag(Annotation):
    """A point's name, on a side where it covers no line or earlier text, and stays in the panel.

    The side is chosen when it is drawn, as only then is the panel's size known.
    """

    side: complex

    def draw(self, renderer: RendererBase) -> None:
        """Choose the side, and draw."""
        ax = self.axes
        assert isinstance(ax, Axes)
        texts = list(ax.texts)
        earlier = [text.get_window_extent(renderer) for text in texts[: texts.index(self)]]
        size = np.divide(self.get_window_extent(renderer).size, ax.figure.dpi / 72)
        lines = [line.get_transform().transform_path(line.get_path()) for line in ax.lines]

        def cost(offset: tuple[float, float]) -> float:
            self.xyann = offset
            box = self.get_window_extent(renderer).padded(1)
            outside = _area(box, [box]) - _area(box, [ax.bbox])
            crossings = sum(line.intersects_bbox(box, filled=False) for line in lines)
            return round(outside + 4 * _area(box, earlier)) + crossings

        ways = _TURNS * self.side / (abs(self.side) or 1.0)
        offsets = [
            (way.real * (gap + size[0] / 2), way.imag * (gap + size[1] / 2))
            for gap in _GAPS
            for way in ways / np.fmax(abs(ways.real), abs(ways.imag))
        ]
        self.xyann = min(offsets, key=cost)
        super().draw(renderer)


def _area(box: Bbox, others: Sequence[Bbox]) -> float:
    """Return how much of a box the others cover."""
    common = (Bbox.intersection(box, other) for other in others)
    return sum(each.width * each.height for each in common if each is not None)


def tag(ax: Axes, text: str, at: Any, side: complex = -1 + 1j, **look: Any) -> None:
    """Name a point, by preference on one side of it."""
    label = Tag(text, tuple(at), (0, 0), textcoords="offset points", ha="center", va="center")
    label.side = side or 1j
    label.set(in_layout=False, clip_on=False, zorder=5, **look)
    ax.add_artist(label)


class SpacedTicks(AutoLocator):
    """Matplotlib's usual ticks, thinned out where their numbers would run together."""

    def __call__(self) -> Any:
        """Return the ticks."""
        ticks, axis = np.asarray(super().__call__()), self.axis
        assert isinstance(axis, XAxis)
        if len(ticks) < 2:
            return ticks
        step, size = ticks[1] - ticks[0], float(axis.majorTicks[0].label1.get_fontsize())
        room = step / np.ptp(axis.get_view_interval()) * _size(axis.axes)[0]
        letters = max(map(len, axis.get_major_formatter().format_ticks(ticks.tolist())))
        every = np.ceil((letters + 1) * _LETTER * size / room)
        return ticks[np.round(ticks / step) % every == 0]


def _size(ax: Axes) -> Vector:
    """Return a panel's width and height in points."""
    return np.divide(ax.bbox.size, ax.figure.dpi / 72)


def fit_labels(ax: Axes) -> None:
    """Break a panel's long labels into lines, and keep the lower one clear of a power of ten."""
    (width, height), axis = _size(ax), ax.xaxis
    axis.label.set_text(wrapped(axis.label, 1.15 * width))
    ax.yaxis.label.set_text(wrapped(ax.yaxis.label, 0.9 * height))
    formatter, size = axis.get_major_formatter(), float(axis.label.get_fontsize())
    formatter.set_locs(axis.get_majorticklocs().tolist())
    if formatter.get_offset() and len(ax.get_xlabel()) > _SHORT:
        axis.labelpad = 4 + 1.2 * size


def shortened(label: str, letters: int) -> str:
    """Return a label with its middle left out if it is too long. An escaped sign is one letter."""
    parts = re.findall(r"\\\$|.", label)
    if len(parts) <= letters:
        return label
    return "".join([*parts[: letters // 2], "…", *parts[1 - letters // 2 :]])


def wrapped(label: Text, room: float) -> str:
    """Return a label's text in lines of at most so many points."""
    text, letters = label.get_text(), max(12, int(room / _LETTER / float(label.get_fontsize())))
    if "\n" in text or len(text) <= letters:
        return text
    return fill(text, letters).replace("\\\n$", "\n\\$")  # An escape stays with its sign.
