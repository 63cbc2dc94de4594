"""The fitted curve along an input, with its bands and the rows: alone, or as partial effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hatfit.data.source import Batch
from hatfit.design.weights import Weights
from hatfit.errors import HatfitError
from hatfit.inference import posterior
from hatfit.inference.clouds import Cloud, Points, clouds
from hatfit.inference.estimate import Estimate
from hatfit.inference.grid import Input, ReferenceGrid, has_grid, partners, without_effects
from hatfit.inference.residuals import Visit, each_row
from hatfit.model.fit import Fit
from hatfit.model.new_rows import conformed
from hatfit.model.observations import is_known_from_inputs
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine, matmul
from hatfit.numerics.types import Array, Mask, Matrix, Vector
from hatfit.plots import coefficients, downweighted, panels, style
from hatfit.plots.panels import MOST_PANELS, Picture
from hatfit.plots.view import View

_MOST_CURVES = 8
_DRAWS = 6  # So many curves are drawn from a posterior, unless the user says otherwise.


@dataclass(frozen=True, eq=False)
class _Curve:
    """The fitted mean. Each band is a row of lower limits and a row of upper ones.

    `draws` has a column for each curve of sampled coefficients.
    """

    at: Vector
    mean: Vector
    confidence: Matrix
    prediction: Matrix | None
    draws: Matrix

    @cached_property
    def knots(self) -> tuple[Vector, Vector]:
        """The points to interpolate between. Two are quicker, and enough for a line."""
        ends = self.at[[0, -1]], self.mean[[0, -1]]
        bend = np.abs(np.interp(self.at, *ends) - self.mean).max()
        return ends if bend <= 1e-6 * abs(ends[1][1] - ends[1][0]) else (self.at, self.mean)


@dataclass(frozen=True, eq=False)
class _Effect:
    """One panel: an input's curve, or its curve at each level of the factor `by`.

    `groups`, `sigmas` and `weights` give each point the number of its curve, its error bar and
    its area. `extent` is the range to show, if that is not the data's.
    """

    x: Input
    by: Input | None
    extent: tuple[float, float] | None = None
    curves: Sequence[_Curve] = ()
    cloud: Cloud | None = None
    groups: Vector | None = None
    sigmas: Vector | None = None
    weights: Vector | None = None
    marked: Mask | None = None

    @property
    def is_determined(self) -> bool:
        return any(np.isfinite(curve.mean).sum() > (not self.x.levels) for curve in self.curves)

    def partial_residuals(self, visit: Visit) -> tuple[Vector, Vector]:
        """Return each row's place along the axis, and its residual added to its own curve."""
        at = self.x.positions(visit.batch)
        means = [np.interp(at, *curve.knots) for curve in self.curves]
        if self.by is not None:
            groups = self.by.positions(visit.batch)
            means = [np.select([groups == k for k in range(len(means))], means, np.nan)]
        return panels.jittered(self.x, at, visit.batch), means[0] + visit.original.residuals.high


def whole(fit: Fit, view: View) -> Picture:
    """Return the fullest view of a fit: the data with the curve, if its inputs allow that."""
    estimate = fit._estimate
    if not has_grid(estimate.design):
        if view != View(level=view.level):
            raise HatfitError("the model has no inputs along which to draw a curve.")
        return coefficients.picture(fit, view.level)
    grid = ReferenceGrid.of(estimate)
    x, *others = sorted(grid.inputs, key=lambda each: bool(each.levels))
    by = others[0] if len(others) == 1 and not x.levels and _has_few_levels(others[0]) else None
    if (
        (others and not by)
        or estimate.absorbed
        or (view.x is not None and grid.named(view.x) != [x])
    ):
        return picture(fit, view, grid)
    effect = _Effect(x, by) if estimate.problem is None else _with_data(estimate, x, by)
    effect = replace(effect, extent=view.extents([x]).get(x.name))
    noise = estimate.design.weights or Weights(1.0, known=False)
    has_band = not by and is_known_from_inputs(estimate, noise)
    effect = _with_curves(fit, grid, effect, view, noise if has_band else None)

    def draw(ax: Axes) -> None:
        _draw(ax, effect, panels.response_of(estimate), f"{100 * view.level:g}%")
        panels.legend_on_top(ax, columns=4, title=by.name if by else "")

    return Picture(draw)


def picture(fit: Fit, view: View, grid: ReferenceGrid | None = None) -> Picture:
    """Return each input's effect with the others held, and its partial residuals, on one scale."""
    estimate, grid = fit._estimate, grid or ReferenceGrid.of(fit._estimate)
    if not grid.inputs:
        raise HatfitError('the model has no inputs. Try kind="coefficients".')
    chosen = grid.inputs[:MOST_PANELS] if view.x is None else grid.named(view.x)
    effects, extents = [], view.extents(chosen)
    for x in chosen:
        by = next(filter(_has_few_levels, partners(estimate.design, x, grid.inputs)), None)
        effects.append(_with_curves(fit, grid, _Effect(x, by, extents.get(x.name)), view))
    if estimate.problem is not None:
        found = clouds(estimate, lambda visit: [each.partial_residuals(visit) for each in effects])
        effects = [_with_cloud(estimate, *pair) for pair in zip(effects, found, strict=True)]
        effects = [_with_curves(fit, grid, each, view) if each.by else each for each in effects]

    def draw(*axes: Axes) -> None:
        pairs = list(zip(axes, effects, strict=True))
        for ax, effect in pairs:
            _draw(ax, effect, panels.response_of(estimate), "")
        determined = [ax for ax, effect in pairs if effect.is_determined]
        _share_heights(axes, determined)
        for ax, effect in pairs:
            if effect.by:
                panels.legend_on_top(ax, columns=4, title=effect.by.name)
        _share_heights(axes, determined)  # A legend has made room for itself.

    held = "mid-range or baseline" if estimate.problem is None else "typical values"
    title = f"Partial effects, with {100 * view.level:g}% bands: other inputs at {held}"
    if estimate.absorbed is not None:
        title = title.replace("other inputs", "absorbed effects at their mean, other inputs")
        title = title.partition(", other")[0] if len(grid.inputs) == 1 else title
    if len(effects) < len(grid.inputs):
        title += f" ({len(effects)} of {len(grid.inputs):,} inputs)"
    return Picture(draw, len(effects), title=title)


def _has_few_levels(x: Input) -> bool:
    return 0 < len(x.levels) <= _MOST_CURVES


def _with_data(estimate: Estimate, x: Input, by: Input | None) -> _Effect:
    """Return a panel of the response against the one input."""
    design, weights = estimate.design, estimate.design.weights
    row = estimate.solution.fitted_row(design.size)

    def coordinates(visit: Visit) -> list[tuple[Vector, Vector]]:
        visit = visit.original
        y = design.with_offset(combine(visit.block, row)[:, 0] + visit.residuals, visit.batch)
        return [(panels.jittered(x, x.positions(visit.batch), visit.batch), y)]

    effect = _with_cloud(estimate, _Effect(x, by), *clouds(estimate, coordinates))
    if not isinstance(effect.cloud, Points) or weights is None:
        return effect
    if estimate.noise is not None and estimate.noise.is_given:  # The sigmas are in C.
        return effect
    values = each_row(estimate, lambda visit: weights.values(visit.batch))
    return replace(effect, sigmas=values) if weights.known else replace(effect, weights=values)


def _with_cloud(estimate: Estimate, effect: _Effect, cloud: Cloud) -> _Effect:
    if (by := effect.by) and isinstance(cloud, Points):
        effect = replace(effect, groups=each_row(estimate, lambda visit: by.positions(visit.batch)))
    marked = downweighted.rows(estimate) if isinstance(cloud, Points) else None
    return replace(effect, cloud=cloud, marked=marked)


def _with_curves(
    fit: Fit,
    grid: ReferenceGrid,
    effect: _Effect,
    view: View,
    noise: Weights | None = None,
) -> _Effect:
    """Add the curves, each across its own points, with a band for an observation of this noise."""
    estimate, level = fit._estimate, view.level
    penalty = estimate.solution.penalty
    draws = _DRAWS * bool(penalty and penalty.kind == "prior") if view.draws is None else view.draws

    def curve(number: int) -> _Curve:
        x, held = effect.x, {effect.by.name: number} if effect.by else {}
        if x.extent is not None:  # It covers the rows too, whose partial residuals start from it.
            ends = (*x.extent, *(effect.extent or ()))
            x = replace(x, extent=panels.widened((min(ends), max(ends))))
        if held and not (x.levels or effect.extent) and isinstance(effect.cloud, Points):
            own = effect.cloud.x[effect.groups == number]
            x = replace(x, extent=(own.min(), own.max())) if len(np.unique(own)) > 1 else x

        def band(at: Vector, noise: Weights | None = None) -> tuple[Vector, Matrix]:
            columns = fit._band(grid.rows({**held, x.name: at}), level, noise)
            return columns["fit"], np.array([columns["lower"], columns["upper"]])

        at = panels.along(x, lambda at: band(at)[0])
        if effect.extent is not None:
            at = np.union1d(at, panels.along(replace(x, extent=effect.extent)))
        (mean, confidence), rows = band(at), grid.rows({**held, x.name: at})
        sampled = mean[:, None] + _deviations(estimate, rows, 0 if x.levels else draws)
        return _Curve(at, mean, confidence, None if noise is None else band(at, noise)[1], sampled)

    count = len(effect.by.levels) if effect.by else 1
    return replace(effect, curves=[curve(number) for number in range(count)])


def _deviations(estimate: Estimate, rows: Batch, count: int) -> Matrix:
    """Return how far the curves of `Fit.sample` lie from the fitted one: a column for each."""
    if not count:
        return np.zeros((len(rows), 0))
    design = without_effects(estimate.design)
    normal = np.nan_to_num(posterior.deviations(estimate, count, 0))
    block = design.block(conformed(design, rows), responses=False)
    drawn = matmul(Double(normal).stacked(), estimate.basis)
    if estimate.absorbed is not None:  # The effects move with them, so the curves turn about x̄.
        centre = estimate.absorbed.means.high[: design.predictors]
        drawn[HIGH, :, 0] = -drawn[HIGH, :, : len(centre)] @ centre
    return combine(block, drawn).high


def _share_heights(axes: Sequence[Axes], drawn: Sequence[Axes]) -> None:
    limits = np.array([ax.get_ylim() for ax in drawn])
    for ax in axes if drawn else ():
        ax.set_ylim(limits.min(), limits.max())


def _draw(ax: Axes, effect: _Effect, response: str, coverage: str) -> None:
    if isinstance(effect.cloud, Points):
        _draw_points(ax, effect, effect.cloud)
    elif effect.cloud is not None:
        panels.draw_cloud(ax, effect.cloud, np.asarray if effect.x.levels else effect.x.shown)
    for k, curve in enumerate(effect.curves):
        x, colour = _placed(effect, curve.at, k), style.colour(k)
        label = style.literal(effect.by.levels[k]) if effect.by else ""
        if effect.x.levels and effect.by:
            _draw_means(ax, x, curve, label, color=colour, fmt=style.marker(k), mec=style.BLACK)
        elif effect.x.levels:
            label = f"mean, with its {coverage} interval"
            _draw_means(ax, x, curve, label, color=style.VERMILION, fmt="D")
        elif effect.by:
            ax.plot(x, curve.mean, color=colour, linestyle=style.dashes(k), label=label, zorder=3)
            ax.fill_between(x, *curve.confidence, color=colour, alpha=0.18, linewidth=0)
        else:
            _draw_curve(ax, x, curve, coverage)
        if curve.draws.size:
            lines = ax.plot(x, curve.draws, color=colour, linewidth=0.7, alpha=0.6, zorder=1.5)
            lines[0].set_label("" if effect.by else "sampled curves")
    if effect.extent is not None:
        _show_extent(ax, effect.x, effect.extent)
    if not effect.is_determined:
        panels.say(ax, "The data does not determine\nthis effect on its own.")
    panels.label_input(ax, effect.x)
    ax.set_ylabel(response)


def _show_extent(ax: Axes, x: Input, extent: tuple[float, float]) -> None:
    """Show a range of the user's choice, and shade the parts that lie beyond the data."""
    assert x.extent is not None
    for ends in (extent[0], x.extent[0]), (x.extent[1], extent[1]):
        if ends[0] < ends[1] and x.extent[0] < x.extent[1]:
            ax.axvspan(*x.shown(np.array(ends)), color=style.GREY, alpha=0.08, linewidth=0)
    ax.set_xlim(*x.shown(np.array(extent)))


def _placed(effect: _Effect, positions: Vector, number: int) -> Array:
    """Return where some of one curve's positions are drawn. At a level, curves stand abreast."""
    if not (effect.x.levels and effect.by):
        return positions if effect.x.levels else effect.x.shown(positions)
    level = np.round(positions)
    return level + 0.8 * ((number + 0.5 + positions - level) / len(effect.curves) - 0.5)


def _draw_points(ax: Axes, effect: _Effect, points: Points) -> None:
    groups = np.zeros(len(points.x)) if effect.groups is None else effect.groups
    for number in range(len(effect.curves)):
        own, look = groups == number, panels.dot_style(len(points.x))
        x, y = _placed(effect, points.x[own], number), points.y[own]
        colour = style.colour(number) if effect.by else style.SLATE
        if effect.sigmas is not None:
            bars = {"ecolor": colour, "elinewidth": 0.8, "alpha": 0.7 * look["alpha"]}
            ax.errorbar(x, y, effect.sigmas[own], fmt="none", zorder=1, **bars)
        if effect.weights is not None or points.copies is not None:
            weights = points.counts * (1.0 if effect.weights is None else effect.weights)
            look["s"] *= panels.relative_areas(weights)[own]
        ax.scatter(x, y, color=colour, marker=style.marker(number), **look)
        if effect.marked is not None:
            downweighted.mark(ax, x, y, effect.marked[own])


def _draw_curve(ax: Axes, x: Array, curve: _Curve, coverage: str) -> None:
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


def _draw_means(ax: Axes, x: Vector, curve: _Curve, label: str, **look: Any) -> None:
    reach = np.abs(curve.confidence - curve.mean)
    ax.errorbar(x, curve.mean, reach, label=label, markersize=5, capsize=4, zorder=3, **look)
