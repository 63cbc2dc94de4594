"""A fit as its plots see it: its inputs, a typical row, and curves through that row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hatfit.data.source import Batch, Labels
from hatfit.design.weights import Weights
from hatfit.errors import HatfitError
from hatfit.inference.clouds import sample_of
from hatfit.inference.roots import spaced
from hatfit.model.inputs import Input, inputs_of
from hatfit.model.new_rows import batch_of
from hatfit.model.predicting import Predicting
from hatfit.numerics.types import Matrix, Vector
from hatfit.report.effects import Axis, Curve

_POINTS = 1000
MOST_LEVELS = 60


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
        at = grid_along(x)
        rows = self.rows_along(x, at)

        def band(own: Weights | None) -> tuple[Vector, Matrix]:
            columns = self.fit._intervals(rows, level, own, warn=False)
            return columns["fit"], np.array([columns["lower"], columns["upper"]])

        return Curve(at, *band(None), None if noise is None else band(noise)[1])

    def curve_of_level(self, x: Input, by: Input, number: int, level: float) -> Curve:
        """Return the mean along an input, with a factor held at one of its levels."""
        held = replace(self, typical={**self.typical, by.name: number})
        return replace(held.curve(x, level), label=by.levels[number])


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


def grid_along(x: Input) -> Vector:
    """Return the positions at which a curve is drawn."""
    if x.extent is None:
        return np.arange(float(min(len(x.levels), MOST_LEVELS)))
    at = spaced(*x.extent, _POINTS)
    return np.unique(np.round(at)) if x.kind == "date" else at


def axis_of(x: Input) -> Axis:
    """Return how an input is labelled."""
    if not x.levels:
        return Axis(x.name, x.shown)
    cut = f" (first {MOST_LEVELS} of {len(x.levels):,})" if len(x.levels) > MOST_LEVELS else ""
    return Axis(x.name + cut, np.asarray, x.levels[:MOST_LEVELS])
