"""The fitted curve along an input, with its bands and the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from hatfit.inference.clouds import Cloud, Points
from hatfit.numerics.types import Array, Matrix, Vector
from hatfit.report import style
from hatfit.report.panels import dot_style, draw_cloud, legend_on_top, say


@dataclass(frozen=True, slots=True)
class Axis:
    """An input along the bottom of a panel.

    Attributes
    ----------
    shown
        Turns positions into what the axis displays, such as dates.
    levels
        A factor's labels, which stand at 0, 1 and so on.
    """

    label: str
    shown: Callable[[Vector], Array]
    levels: Sequence[str] = ()

    def dress(self, ax: Axes) -> None:
        """Label the axis, and mark it with levels or dates."""
        ax.set_xlabel(style.literal(self.label))
        if self.levels:
            crowded = len(self.levels) * (2 + max(map(len, self.levels))) > 36
            turned: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            step = 1 + len(self.levels) // 16
            labels = [style.literal(level) for level in self.levels[::step]]
            ax.set_xticks(range(0, len(self.levels), step), labels, **(turned if crowded else {}))
            ax.set_xlim(-0.6, len(self.levels) - 0.4)
        elif self.shown(np.zeros(1)).dtype.kind == "M":
            locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


@dataclass(frozen=True, slots=True)
class Curve:
    """The fitted mean. Each band is a row of lower limits and a row of upper ones."""

    x: Vector
    mean: Vector
    confidence: Matrix
    prediction: Matrix | None = None
    label: str = ""


@dataclass(frozen=True, slots=True)
class Effect:
    """One panel.

    Attributes
    ----------
    curves, grouping
        One curve, or one for each level of the factor that is named.
    groups, sigmas, weights
        For each point: the number of its curve, its error bar and its weight.
    """

    axis: Axis
    curves: Sequence[Curve]
    grouping: str = ""
    cloud: Cloud | None = None
    groups: Vector | None = None
    sigmas: Vector | None = None
    weights: Vector | None = None


def draw_fit(ax: Axes, effect: Effect, response: str, level: float) -> None:
    """Draw the data with the curve, and a legend."""
    _draw(ax, effect, f"{100 * level:g}%")
    ax.set_ylabel(style.literal(response))
    legend_on_top(ax, columns=4, title=effect.grouping)


def draw_effects(axes: Sequence[Axes], effects: Sequence[Effect], response: str) -> None:
    """Draw each input's effect with its partial residuals, all on one scale."""
    for ax, effect in zip(axes, effects, strict=True):
        _draw(ax, effect, "")
        ax.set_ylabel(style.literal(response))
    drawn = [ax for ax, effect in zip(axes, effects, strict=True) if _is_drawn(effect)]
    _share_heights(axes, drawn)
    for ax, effect in zip(axes, effects, strict=True):
        if effect.grouping:
            legend_on_top(ax, columns=4, title=effect.grouping)
    _share_heights(axes, drawn)  # A legend has made room for itself.


def _share_heights(axes: Sequence[Axes], drawn: Sequence[Axes]) -> None:
    limits = np.array([ax.get_ylim() for ax in drawn])
    for ax in axes if drawn else ():
        ax.set_ylim(limits.min(), limits.max())


def _is_drawn(effect: Effect) -> bool:
    return any(np.isfinite(curve.mean).sum() > (not effect.axis.levels) for curve in effect.curves)


def _draw(ax: Axes, effect: Effect, coverage: str) -> None:
    if isinstance(effect.cloud, Points):
        _draw_points(ax, effect, effect.cloud)
    elif effect.cloud is not None:
        draw_cloud(ax, effect.cloud, effect.axis.shown)
    for number, curve in enumerate(effect.curves):
        x = _placed(effect, curve.x, number)
        if effect.axis.levels and effect.grouping:
            look = {"color": style.colour(number), "fmt": style.marker(number), "mec": style.BLACK}
            _draw_means(ax, x, curve, label=style.literal(curve.label), **look)
        elif effect.axis.levels:
            label = f"mean, with its {coverage} interval"
            _draw_means(ax, x, curve, label=label, color=style.VERMILION, fmt="D")
        elif effect.grouping:
            _draw_group(ax, x, curve, number)
        else:
            _draw_curve(ax, x, curve, coverage)
    if not _is_drawn(effect):
        say(ax, "The data does not determine\nthis effect on its own.")
    effect.axis.dress(ax)


def _placed(effect: Effect, positions: Vector, number: int) -> Array:
    """Return where some of one curve's positions are drawn. At a level, curves stand abreast."""
    if not (effect.axis.levels and effect.grouping):
        return effect.axis.shown(positions)
    level = np.round(positions)
    return level + 0.8 * ((number + 0.5 + positions - level) / len(effect.curves) - 0.5)


def _draw_points(ax: Axes, effect: Effect, points: Points) -> None:
    groups = np.zeros(len(points.x)) if effect.groups is None else effect.groups
    for number in range(len(effect.curves)):
        own, look = groups == number, dot_style(len(points.x))
        x, y = _placed(effect, points.x[own], number), points.y[own]
        colour = style.colour(number) if effect.grouping else style.SLATE
        if effect.sigmas is not None:
            bars = {"ecolor": colour, "elinewidth": 0.8, "alpha": 0.7 * look["alpha"]}
            ax.errorbar(x, y, effect.sigmas[own], fmt="none", zorder=1, **bars)
        if effect.weights is not None:
            look["s"] *= np.clip(effect.weights[own] / np.median(effect.weights), 0.15, 8)
        ax.scatter(x, y, color=colour, marker=style.marker(number), **look)


def _draw_curve(ax: Axes, x: Array, curve: Curve, coverage: str) -> None:
    # A curve of many waves would paint over the data at full width.
    turns = np.count_nonzero(np.diff(np.diff(curve.mean) > 0))
    colour, width = style.VERMILION, 0.7 if turns > 30 else 1.6
    ax.plot(x, curve.mean, color=colour, linewidth=width, label="fit", zorder=3)
    if np.isfinite(curve.confidence).any():
        label = f"{coverage} for the mean"
        ax.fill_between(x, *curve.confidence, color=colour, alpha=0.25, linewidth=0, label=label)
    if curve.prediction is not None and np.isfinite(curve.prediction).any():
        lines = ax.plot(x, curve.prediction.T, color=colour, linewidth=width / 2, linestyle="--")
        lines[0].set_label(f"{coverage} for a new observation")


def _draw_group(ax: Axes, x: Array, curve: Curve, number: int) -> None:
    colour, label = style.colour(number), style.literal(curve.label)
    ax.plot(x, curve.mean, color=colour, linestyle=style.dashes(number), label=label, zorder=3)
    ax.fill_between(x, *curve.confidence, color=colour, alpha=0.18, linewidth=0)


def _draw_means(ax: Axes, x: Vector, curve: Curve, **look: Any) -> None:
    reach = np.abs(curve.confidence - curve.mean)
    ax.errorbar(x, curve.mean, reach, markersize=5, capsize=4, zorder=3, **look)
