"""What the plots along an input need: curves through made-up rows, and the fitted rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hatfit.basis.fourier import Harmonics
from hatfit.data.source import Batch, Labels
from hatfit.design.terms import Term
from hatfit.design.variables import Expansion, Factor, Numeric
from hatfit.design.weights import Weights
from hatfit.errors import HatfitError
from hatfit.formula.syntax import Name, columns_of
from hatfit.model.inputs import Input, inputs_of
from hatfit.model.new_rows import batch_of
from hatfit.model.predicting import Predicting
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Matrix, Vector
from hatfit.report.basis_functions import Family
from hatfit.report.effects import Axis, Curve, Effect
from hatfit.stats.clouds import Cloud, Points, clouds, sample_of, scattered
from hatfit.stats.residuals import Visit, each_row
from hatfit.stats.roots import spaced

_POINTS = 1000
_MOST_LEVELS, _MOST_CURVES = 60, 8
_MOST_FUNCTIONS = 200


@dataclass(frozen=True, eq=False)
class Scene:
    """A fit with its inputs, and a typical position along each.

    That is the median or the commonest level. Without the data, it is the middle of the range or
    the baseline.
    """

    fit: Predicting
    inputs: Sequence[Input]
    typical: Mapping[str, float]

    @staticmethod
    def of(fit: Predicting) -> "Scene":
        """Find the typical row."""
        sample = sample_of(fit._estimate) if fit._estimate.problem is not None else []
        inputs = [_with_levels(each, sample) for each in inputs_of(fit._estimate)]
        for each in inputs:
            if each.extent is None and not each.levels:
                raise HatfitError(
                    f"the model does not record what values {each.name!r} took, so it cannot be "
                    'drawn along its inputs.\n  Try kind="coefficients".'
                )
        return Scene(fit, inputs, {each.name: _typical(each, sample) for each in inputs})

    @property
    def has_rows(self) -> bool:
        """Whether the fitted rows can be drawn."""
        return self.fit._estimate.problem is not None

    def rows_along(self, x: Input, at: Vector) -> Batch:
        """Return rows that differ only in one input."""
        positions = {name: np.full(len(at), held) for name, held in self.typical.items()}
        positions[x.name] = at
        columns = {each.name: each.column(positions[each.name]) for each in self.inputs}
        return batch_of(self.fit._estimate.design, columns, len(at))

    def curve(self, x: Input, level: float, noise: Weights | None = None) -> Curve:
        """Return the mean along an input, with a band for a new observation of this noise."""
        at = _grid(x)
        rows = self.rows_along(x, at)

        def band(own: Weights | None) -> tuple[Vector, Matrix]:
            columns = self.fit._intervals(rows, level, own, warn=False)
            return columns["fit"], np.array([columns["lower"], columns["upper"]])

        return Curve(at, *band(None), None if noise is None else band(noise)[1])

    def _curve_of_level(self, x: Input, by: Input, number: int, level: float) -> Curve:
        held = replace(self, typical={**self.typical, by.name: number})
        return replace(held.curve(x, level), label=by.levels[number])

    def whole(self, x: Input, by: Input | None, level: float) -> Effect:
        """Return the data and the curve of a model with no other inputs than these."""
        effect = Effect(_axis(x), [])
        if self.has_rows:
            effect = self._with_data(effect, x)
        if by is not None:
            return self._grouped(effect, x, by, level)
        noise = self.fit._estimate.design.weights or Weights(1.0, known=False)
        uniform = not isinstance(noise.source, str)
        return replace(effect, curves=[self.curve(x, level, noise if uniform else None)])

    def _with_data(self, effect: Effect, x: Input) -> Effect:
        estimate = self.fit._estimate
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

    def _grouped(self, effect: Effect, x: Input, by: Input, level: float) -> Effect:
        """Give a panel a curve for each level of a factor, which spans that level's points."""
        if isinstance(effect.cloud, Points):
            groups = each_row(self.fit._estimate, lambda visit: by.positions(visit.batch))
            effect = replace(effect, groups=groups)
        numbers = range(len(by.levels))
        curves = [self._curve_of_level(_where_seen(x, effect, k), by, k, level) for k in numbers]
        return replace(effect, curves=curves, grouping=by.name)

    def partial(self, chosen: Sequence[Input], level: float) -> list[Effect]:
        """Return each input's curves with the others held, and the residuals placed about them."""
        panels, effects = [self._panel(x, level) for x in chosen], []
        found: Sequence[Cloud | None] = [None] * len(panels)
        if self.has_rows:
            found = clouds(self.fit._estimate, lambda visit: [p.points(visit) for p in panels])
        for panel, cloud in zip(panels, found, strict=True):
            effect = Effect(_axis(panel.x), panel.curves, cloud=cloud)
            effects.append(self._grouped(effect, panel.x, panel.by, level) if panel.by else effect)
        return effects

    def _panel(self, x: Input, level: float) -> "_Panel":
        if (by := self._partner(x)) is None:
            return _Panel(x, None, [self.curve(x, level)])
        return _Panel(x, by, [self._curve_of_level(x, by, k, level) for k in range(len(by.levels))])

    def _partner(self, x: Input) -> Input | None:
        """Return the first factor of few levels that shares a term with an input."""
        terms = map(_columns_in, self.fit._estimate.design.terms)
        shared = {name for names in terms if x.name in names for name in names} - {x.name}
        return next((by for by in self.inputs if by.name in shared and has_few_levels(by)), None)

    def families(self, x: Input) -> list[Family]:
        """Return the functions that vary with a numeric input: each basis, then all the rest."""
        terms = self.fit._estimate.design.plain.terms
        variables = {v.label: v for term in terms for v in term.variables}.values()
        bases: list[list[Numeric | Expansion]]
        bases = [[v] for v in variables if isinstance(v, Expansion) and len(v.names) > 1]
        rest = [v for v in variables if not isinstance(v, Factor) and [v] not in bases]
        found = (self._family(x, group) for group in (*bases, rest) if group)
        return [family for family in found if family.names]

    def _family(self, x: Input, variables: Sequence[Numeric | Expansion]) -> Family:
        at = _grid(_first_periods(x, variables[0]))
        rows = self.rows_along(x, at)
        known = self.fit._estimate.design.known(rows)
        values = Double.side_by_side([each.values(rows, known) for each in variables]).high
        varying = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
        varying = varying[:: 1 + len(varying) // _MOST_FUNCTIONS]
        names = [name for each in variables for name in each.names]
        return Family(_axis(x), at, values[:, varying], [names[j] for j in varying])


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


def _first_periods(x: Input, variable: Numeric | Expansion) -> Input:
    """Narrow an input to two periods of its waves, since more would be a blur."""
    waves = variable.functions if isinstance(variable, Expansion) else None
    if not isinstance(waves, Harmonics) or not x.extent or not isinstance(variable.inputs[0], Name):
        return x
    return replace(x, extent=(x.extent[0], min(x.extent[1], x.extent[0] + 2 * waves.periods[0])))


def _with_levels(x: Input, sample: Sequence[Batch]) -> Input:
    """Find the levels of text that the model only compares, as in ``I(kind == "a")``."""
    if x.levels or x.kind != "text":
        return x
    columns = [c for batch in sample if isinstance(c := batch.columns[x.name], Labels)]
    seen = {c.levels[code] for c in columns for code in np.unique(c.codes) if code >= 0}
    return replace(x, levels=tuple(sorted(seen)))


def _typical(x: Input, sample: Sequence[Batch]) -> float:
    positions = np.concatenate([np.zeros(0), *(x.positions(batch) for batch in sample)])
    positions = np.sort(positions[~np.isnan(positions)])
    if x.extent is None:
        return float(np.bincount(positions.astype(np.intp), minlength=1).argmax())
    if len(positions):
        return float(positions[len(positions) // 2])
    middle = x.extent[0] / 2 + x.extent[1] / 2
    return (
        float(np.floor(middle)) if x.kind in ("whole", "date") and x.extent[0] % 1 == 0 else middle
    )


def _grid(x: Input) -> Vector:
    if x.extent is None:
        return np.arange(float(min(len(x.levels), _MOST_LEVELS)))
    at = spaced(*x.extent, _POINTS)
    return np.unique(np.round(at)) if x.kind == "date" else at


def _axis(x: Input) -> Axis:
    if not x.levels:
        return Axis(x.name, x.shown)
    cut = f" (first {_MOST_LEVELS} of {len(x.levels):,})" if len(x.levels) > _MOST_LEVELS else ""
    return Axis(x.name + cut, np.asarray, x.levels[:_MOST_LEVELS])


def _spread_out(x: Input, positions: Vector, batch: Batch) -> Vector:
    """Spread the rows of a level sideways, so that they do not hide one another."""
    if not x.levels:
        return positions
    return np.where(positions < _MOST_LEVELS, positions + (scattered(batch) - 0.5) / 2, np.nan)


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
