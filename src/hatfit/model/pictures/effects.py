"""What the plots of a fit and of its partial effects need: curves, and the rows about them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.terms import Term
from hatfit.design.weights import Weights
from hatfit.formula.syntax import columns_of
from hatfit.inference.clouds import Cloud, Points, clouds, scattered
from hatfit.inference.residuals import Visit, each_row
from hatfit.model.inputs import Input
from hatfit.model.pictures.scene import MOST_LEVELS, Scene, axis_of
from hatfit.numerics.products import combine
from hatfit.numerics.types import Vector
from hatfit.report.effects import Curve, Effect

_MOST_CURVES = 8


def whole_effect(scene: Scene, x: Input, by: Input | None, level: float) -> Effect:
    """Return the data and the curve of a model with no other inputs than these."""
    effect = Effect(axis_of(x), [])
    if scene.has_rows:
        effect = _with_data(scene, effect, x)
    if by is not None:
        return _grouped(scene, effect, x, by, level)
    noise = scene.fit._estimate.design.weights or Weights(1.0, known=False)
    uniform = not isinstance(noise.source, str)
    return replace(effect, curves=[scene.curve(x, level, noise if uniform else None)])


def _with_data(scene: Scene, effect: Effect, x: Input) -> Effect:
    estimate = scene.fit._estimate
    design, row = estimate.design, estimate.solution.fitted_row(estimate.design.size)

    def coordinates(visit: Visit) -> list[tuple[Vector, Vector]]:
        y = design.with_offset(combine(visit.block, row)[:, 0] + visit.residuals, visit.batch)
        return [(_spread_out(x, x.positions(visit.batch), visit.batch), y)]

    (cloud,) = clouds(estimate, coordinates)
    effect, weights = replace(effect, cloud=cloud), design.weights
    if not isinstance(cloud, Points) or weights is None:
        return effect
    values = each_row(estimate, lambda visit: weights.values(visit.batch))
    return replace(effect, sigmas=values) if weights.known else replace(effect, weights=values)


def _grouped(scene: Scene, effect: Effect, x: Input, by: Input, level: float) -> Effect:
    """Give a panel a curve for each level of a factor, which spans that level's points."""
    if isinstance(effect.cloud, Points):
        groups = each_row(scene.fit._estimate, lambda visit: by.positions(visit.batch))
        effect = replace(effect, groups=groups)
    numbers = range(len(by.levels))
    curves = [scene.curve_of_level(_where_seen(x, effect, k), by, k, level) for k in numbers]
    return replace(effect, curves=curves, grouping=by.name)


def partial_effects(scene: Scene, chosen: Sequence[Input], level: float) -> list[Effect]:
    """Return each input's curves with the others held, and the residuals placed about them."""
    panels, effects = [_panel(scene, x, level) for x in chosen], []
    found: Sequence[Cloud | None] = [None] * len(panels)
    if scene.has_rows:
        found = clouds(scene.fit._estimate, lambda visit: [p.points(visit) for p in panels])
    for panel, cloud in zip(panels, found, strict=True):
        effect = Effect(axis_of(panel.x), panel.curves, cloud=cloud)
        effects.append(_grouped(scene, effect, panel.x, panel.by, level) if panel.by else effect)
    return effects


def _panel(scene: Scene, x: Input, level: float) -> "_Panel":
    if (by := _partner(scene, x)) is None:
        return _Panel(x, None, [scene.curve(x, level)])
    return _Panel(x, by, [scene.curve_of_level(x, by, k, level) for k in range(len(by.levels))])


def _partner(scene: Scene, x: Input) -> Input | None:
    """Return the first factor of few levels that shares a term with an input."""
    terms = map(_columns_in, scene.fit._estimate.design.terms)
    shared = {name for names in terms if x.name in names for name in names} - {x.name}
    return next((by for by in scene.inputs if by.name in shared and has_few_levels(by)), None)


@dataclass(frozen=True, eq=False)
class _Panel:
    """An input's curve, or its curve at each level of a factor that it interacts with."""

    x: Input
    by: Input | None
    curves: Sequence[Curve]

    @cached_property
    def _knots(self) -> list[tuple[Vector, Vector]]:
        return list(map(_corners, self.curves))

    def points(self, visit: Visit) -> tuple[Vector, Vector]:
        """Return the partial residuals: each row's residual, added to its own curve."""
        at = self.x.positions(visit.batch)
        means = [np.interp(at, *knots) for knots in self._knots]
        if self.by is not None:
            groups = self.by.positions(visit.batch)
            means = [np.select([groups == k for k in range(len(means))], means, np.nan)]
        return _spread_out(self.x, at, visit.batch), means[0] + visit.residuals.high


def has_few_levels(x: Input) -> bool:
    """Tell whether an input is a factor whose levels can each have a curve."""
    return 0 < len(x.levels) <= _MOST_CURVES


def _columns_in(term: Term) -> set[str]:
    return {name for v in term.variables for each in v.inputs for name in columns_of(each)}


def _spread_out(x: Input, positions: Vector, batch: Batch) -> Vector:
    """Spread the rows of a level sideways, so that they do not hide one another."""
    if not x.levels:
        return positions
    return np.where(positions < MOST_LEVELS, positions + (scattered(batch) - 0.5) / 2, np.nan)


def _where_seen(x: Input, effect: Effect, group: int) -> Input:
    """Narrow a numeric input to the range that one group's points cover."""
    if x.levels or not isinstance(effect.cloud, Points):
        return x
    own = effect.cloud.x[effect.groups == group]
    return replace(x, extent=(own.min(), own.max())) if len(np.unique(own)) > 1 else x


def _corners(curve: Curve) -> tuple[Vector, Vector]:
    """Return the points to interpolate between. Two are quicker, and enough for a line."""
    ends = curve.x[[0, -1]], curve.mean[[0, -1]]
    bend = np.abs(np.interp(curve.x, *ends) - curve.mean).max()
    return ends if bend <= 1e-6 * abs(ends[1][1] - ends[1][0]) else (curve.x, curve.mean)
