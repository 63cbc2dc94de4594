"""The reference grid: made-up rows in which some inputs vary, and the others are typical."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from reprlib import repr as brief

import numpy as np
from numpy.typing import ArrayLike

from hatfit.data.arrays import numbers_in
from hatfit.data.source import Batch, Column, Labels
from hatfit.design.contrasts import factor_in
from hatfit.design.design import Design, Kind
from hatfit.design.levels import as_labels
from hatfit.errors import HatfitError, OptionError, suggestion
from hatfit.formula.syntax import Name, columns_of
from hatfit.inference.clouds import sample_of
from hatfit.inference.estimate import Estimate
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Vector


@dataclass(frozen=True, slots=True)
class Input:
    """One column of the data. A position along it is a number, or the index of a level.

    Attributes
    ----------
    extent
        The least and greatest value in the fit, if it is numeric and they are known.
    levels
        The categories, if it is a factor and they are known.
    place
        The array's key and its column there, if the model was fitted to an array.
    """

    name: str
    kind: Kind
    extent: tuple[float, float] | None
    levels: tuple[str, ...] = ()
    place: tuple[str, int] | None = None

    @property
    def is_time(self) -> bool:
        """Whether it holds dates or times."""
        return self.kind in ("date", "time")

    def shown(self, positions: Array) -> Array:
        """Return numeric positions as the user knows them: as times, if they count from 1970."""
        if not self.is_time:
            return positions
        ticks = np.round(positions * (86_400e6 if self.kind == "date" else 1e6))
        return np.where(np.abs(ticks) < 2.0**62, ticks, np.nan).astype("datetime64[us]")

    def column(self, positions: Vector) -> Column:
        """Return these positions as a column of data."""
        if not self.levels:
            return self.shown(positions) if self.is_time else positions
        codes = positions.astype(np.intp)
        if self.kind == "text":
            return Labels(codes, self.levels)
        if self.is_time:
            return np.array(self.levels, "datetime64")[codes]
        for exact in (np.int64, np.uint64):  # As floats, long identifiers would merge.
            with suppress(ValueError, OverflowError):
                return np.array(self.levels).astype(exact)[codes]
        return np.array(self.levels).astype(np.float64)[codes]

    def positions(self, batch: Batch) -> Vector:
        """Return where each row of some fitted data lies."""
        if self.levels:
            labels = as_labels(Name(self.name), batch, {})
            numbering = {level: number for number, level in enumerate(self.levels)}
            places = [numbering.get(level, np.nan) for level in labels.levels]
            return np.array([*places, np.nan]).take(labels.codes, mode="wrap")
        key, j = self.place or (self.name, 0)
        column = numbers_in(batch.columns[key], self.name)
        return Double.of(column[:, j] if column.ndim == 2 else column).high


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    """A model's inputs, and a typical position along each.

    That is the median or the commonest level. Without the data, it is the middle of the range or
    the baseline.
    """

    inputs: Sequence[Input]
    typical: Mapping[str, float]

    @staticmethod
    def of(estimate: Estimate, *, absorbed: bool = False) -> "ReferenceGrid":
        """Find the typical row, from a sample of the fitted ones."""
        sample = sample_of(estimate) if estimate.problem is not None else []
        inputs = [_with_levels(each, sample) for each in inputs_of(estimate, absorbed=absorbed)]
        for each in inputs:
            if each.extent is None and not each.levels:
                raise HatfitError(
                    f"the model does not record what values {each.name!r} took, so it cannot be "
                    'drawn along its inputs.\n  Try kind="coefficients".'
                )
        return ReferenceGrid(inputs, {each.name: _typical(each, sample) for each in inputs})

    def named(self, names: object) -> list[Input]:
        """Return the inputs that a user's name, or list of names, stands for."""
        return [self.inputs[k] for k in places_of(names, list(self.typical), "input")]

    def rows(self, at: Mapping[str, ArrayLike]) -> Batch:
        """Return new rows, with some inputs at these positions and the others typical.

        The positions broadcast, so those from `numpy.ix_` give every combination.
        """
        positions = np.broadcast_arrays(*(at.get(n, held) for n, held in self.typical.items()))
        pairs = zip(self.inputs, positions, strict=True)
        columns = {x.name: x.column(own.astype(np.float64).ravel()) for x, own in pairs}
        return Batch(columns, range(positions[0].size))


def places_of(names: object, known: Sequence[str], noun: str) -> list[int]:
    """Return where a user's name, or each of a list of names, stands among the known ones."""
    wanted = list(names) if isinstance(names, list | tuple) and names else [names]
    for name in wanted:
        if not isinstance(name, str) or name not in known:
            raise OptionError(
                f"the model has no {noun} {brief(name)}.{suggestion(str(name), known)}\n"
                f"  Its {noun}s are {', '.join(map(repr, known[:20]))}."
            )
    return [known.index(name) for name in wanted]


def has_grid(design: Design) -> bool:
    """Tell whether a model has inputs that can be varied one at a time."""
    inputs = without_effects(design).inputs
    return bool(inputs) and "sparse" not in inputs.values()


def without_effects(design: Design) -> Design:
    """Return a design that reads no column which is only absorbed."""
    if design.absorbed is None:
        return design
    parts = [x for term in design.terms for variable in term.variables for x in variable.inputs]
    read = {name for x in (*parts, *design.offsets) for name in columns_of(x, design.inputs)}
    return replace(design, inputs={n: kind for n, kind in design.inputs.items() if n in read})


def partners(design: Design, x: Input, inputs: Sequence[Input]) -> list[Input]:
    """Return the other inputs that share a term with one."""
    terms = (
        {name for variable in term.variables for e in variable.inputs for name in columns_of(e)}
        for term in design.terms
    )
    shared = {name for names in terms if x.name in names for name in names} - {x.name}
    return [each for each in inputs if each.name in shared]


def inputs_of(estimate: Estimate, *, absorbed: bool = False) -> list[Input]:
    """Return the inputs in the order of the model, and if asked those that are only absorbed."""
    design = estimate.design if absorbed else without_effects(estimate.design)
    ranges = estimate.sample.ranges

    def extent(key: str, place: int = 0) -> tuple[float, float] | None:
        known = key in ranges and design.inputs[key] not in ("text", "sparse")
        return (float(ranges[key][0, place]), float(ranges[key][1, place])) if known else None

    if key := design.array_input:
        kind, names = design.inputs[key], enumerate(design.array_names)
        return [Input(name, kind, extent(key, j), place=(key, j)) for j, name in names]
    levels = _levels(design)
    return [
        Input(name, kind, None, levels[name]) if name in levels else Input(name, kind, extent(name))
        for name, kind in design.inputs.items()
    ]


def _levels(design: Design) -> dict[str, tuple[str, ...]]:
    factors = (factor_in(variable) for term in design.terms for variable in term.variables)
    return {
        f.expression.name: getattr(f, "order", f.levels)  # i() puts its reference first.
        for f in factors
        if f and isinstance(f.expression, Name)
    }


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
    is_whole = x.kind in ("whole", "date") and x.extent[0] % 1 == 0
    return float(np.floor(middle)) if is_whole else middle
