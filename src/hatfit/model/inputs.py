"""A model's inputs as things to vary: their ranges or levels, and made-up values of them."""

from dataclasses import dataclass

import numpy as np

from hatfit.data.source import Batch, Column, Labels
from hatfit.design.design import X_KEY, Design, Kind
from hatfit.design.variables import Factor
from hatfit.formula.syntax import Name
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
        Its column, if the model was fitted to an array.
    """

    name: str
    kind: Kind
    extent: tuple[float, float] | None
    levels: tuple[str, ...] = ()
    place: int | None = None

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
        return self._level_values()[codes]

    def positions(self, batch: Batch) -> Vector:
        """Return where each row of some fitted data lies."""
        column = batch.columns[self.name if self.place is None else X_KEY]
        if isinstance(column, Labels):
            numbering = {level: number for number, level in enumerate(self.levels)}
            places = [numbering.get(level, np.nan) for level in column.levels]
            return np.array([*places, np.nan]).take(column.codes, mode="wrap")
        assert isinstance(column, np.ndarray)
        values = Double.of(column[:, self.place] if column.ndim == 2 else column).high
        if not self.levels:
            return values
        known = Double.of(self._level_values()).high
        order = np.argsort(known)  # Levels are spelt to 15 digits, so the nearest is the one.
        between = (known[order][1:] + known[order][:-1]) / 2
        return order[np.searchsorted(between, values)].astype(np.float64)

    def _level_values(self) -> Array:
        types = {"date": "datetime64[D]", "time": "datetime64[us]"}
        return np.array(self.levels).astype(types.get(self.kind, "float64"))


def inputs_of(estimate: Estimate) -> list[Input]:
    """Return the inputs, in the order of the model."""
    design, ranges = estimate.design, estimate.sample.ranges

    def extent(key: str, place: int = 0) -> tuple[float, float] | None:
        known = key in ranges and design.inputs[key] not in ("text", "sparse")
        return (float(ranges[key][0, place]), float(ranges[key][1, place])) if known else None

    if X_KEY in design.inputs:
        kind, names = design.inputs[X_KEY], enumerate(design.array_names)
        return [Input(name, kind, extent(X_KEY, j), place=j) for j, name in names]
    levels = _levels(design)
    return [
        Input(name, kind, None, levels[name]) if name in levels else Input(name, kind, extent(name))
        for name, kind in design.inputs.items()
    ]


def _levels(design: Design) -> dict[str, tuple[str, ...]]:
    factors = (v for term in design.terms for v in term.variables if isinstance(v, Factor))
    return {f.expression.name: f.levels for f in factors if isinstance(f.expression, Name)}
