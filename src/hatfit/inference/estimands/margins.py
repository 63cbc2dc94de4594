"""Rows L for marginal means: some inputs are set, other factors averaged, the rest at their mean.

Each term is averaged over its own factors alone, so the whole grid is never formed.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np

from hatfit.data.objects import label_of
from hatfit.data.source import Batch, Labels
from hatfit.design.calendar import quoted_time
from hatfit.design.contrasts import factor_in
from hatfit.design.derivatives import Differentiator
from hatfit.design.design import Design
from hatfit.design.outline import plain_name
from hatfit.design.screen import walk
from hatfit.design.terms import Term
from hatfit.errors import HatfitError, OptionError, suggestion
from hatfit.formula.absorbed import parts_of
from hatfit.formula.syntax import Call, Expression, Name, columns_of
from hatfit.inference.estimands.totals import Placed, placed_terms, totals
from hatfit.inference.estimate import Estimate
from hatfit.inference.grid import Input, ReferenceGrid, inputs_of, places_of
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Vector

_MOST_ENTRIES = 1 << 27
_CALENDAR = ("year", "month", "weekday", "hour", "as.Date", "as.POSIXct")


class Categories(NamedTuple):
    """What a factor is made from, its levels in order, and how the formula writes it."""

    expression: Expression
    levels: Sequence[str]
    label: str


def factors_of(design: Design) -> dict[str, Categories]:
    """Return the factors, by the column or the expression that each is made from."""
    found = (factor_in(variable) for term in design.terms for variable in term.variables)
    return {
        plain_name(f.expression): Categories(f.expression, getattr(f, "order", f.levels), f.label)
        for f in found
        if f is not None
    }


def listed(names: object) -> list[Any]:
    """Return a user's one name, several, or None as a list."""
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]


def resolved(name: object, factors: Mapping[str, Categories], inputs: Sequence[str]) -> str:
    """Return the factor or the input that a user means. ``factor(cyl)`` and ``cyl`` are one."""
    for key, factor in factors.items():
        if str(name).replace(" ", "") in (key.replace(" ", ""), factor.label.replace(" ", "")):
            return name if name in inputs else key  # type: ignore[return-value]
    known = list(dict.fromkeys([*inputs, *factors]))
    return known[places_of([name], known, "input")[0]]


@dataclass(frozen=True, eq=False)
class Margins:
    """A reference grid.

    Attributes
    ----------
    axes
        The inputs, and the factors that are `derived` from them, such as ``cut(x, ...)``.
    positions
        Where each axis is set, if not at its mean. Means are taken over these.
    means
        Gives the numeric inputs' means. It may read the data, so it is called only at need.
    chosen
        The axes that were set at values of the user's choice.
    """

    design: Design
    axes: Mapping[str, Input]
    derived: Mapping[Expression, str]
    positions: Mapping[str, Vector]
    means: Callable[[], Mapping[str, float]]
    chosen: tuple[str, ...] = ()

    @staticmethod
    def of(estimate: Estimate, means: Callable[[], Mapping[str, float]]) -> "Margins":
        """Set each factor at all of its levels."""
        design, factors = estimate.design, factors_of(estimate.design)
        if design.sparse_input:
            raise HatfitError("a sparse matrix has no reference grid. Give fit.estimate a matrix.")
        axes = {x.name: x for x in inputs_of(estimate)}
        derived: dict[Expression, str] = {
            f.expression: k for k, f in factors.items() if not isinstance(f.expression, Name)
        }
        for name, factor in factors.items():
            kind = axes[name].kind if name in axes else "text"
            axes[name] = Input(name, kind, None, tuple(factor.levels))
        margins = Margins(design, axes, derived, {}, means)
        read = {name for term, _ in placed_terms(design) for name in margins.read_by(term)}
        if unlisted := {n for n in read if axes[n].kind == "text" and not axes[n].levels}:
            axes |= {x.name: x for x in ReferenceGrid.of(estimate).inputs if x.name in unlisted}
        every = {
            name: np.arange(len(x.levels), dtype=float) for name, x in axes.items() if x.levels
        }
        return replace(margins, positions=every)

    def named(self, names: object) -> list[str]:
        """Return the axes that a user names. A column that is only cut up stands for its factor."""
        factors, found = factors_of(self.design), []
        self.require_unabsorbed([n for n in map(str, listed(names)) if n not in self.axes])
        for name in listed(names):
            key = resolved(name, factors, list(self.axes))
            made = [axis for x, axis in self.derived.items() if columns_of(x) == (key,)]
            found.append(made[0] if len(made) == 1 and key not in self.positions else key)
        return found

    def at(self, settings: object) -> "Margins":
        """Set some inputs at a user's values."""
        if settings is None:
            return self
        if not isinstance(settings, Mapping):
            raise OptionError(f'at is a dict, such as {{"age": [30, 50]}}, not {brief(settings)}.')
        factors = factors_of(self.design)
        given = {resolved(name, factors, list(self.axes)): v for name, v in settings.items()}
        return self.placed({name: positions_of(self.axes[name], v) for name, v in given.items()})

    def placed(self, positions: Mapping[str, Vector]) -> "Margins":
        """Set some axes. A factor that is made from one of them then follows from it."""
        derived = {x: n for x, n in self.derived.items() if not positions.keys() & columns_of(x)}
        gone = set(self.derived.values()) - set(derived.values())
        kept = {name: own for name, own in self.positions.items() if name not in gone}
        chosen = (*self.chosen, *positions)
        return replace(self, derived=derived, positions=kept | dict(positions), chosen=chosen)

    def is_absorbed(self, name: str) -> bool:
        """Tell whether an absorbed factor is made from the same column as an axis."""
        made = [column for x, n in self.derived.items() if n == name for column in columns_of(x)]
        parts = parts_of(self.design.absorbed.factors) if self.design.absorbed else ()
        return any(column in (name, *made) for part in parts for column in columns_of(part))

    def require_unabsorbed(self, names: Sequence[str]) -> None:
        """Refuse axes along which the absorbed effects vary, since means average over those."""
        for name in filter(self.is_absorbed, names):
            raise OptionError(
                f"{name!r} is absorbed, and means are averaged over the absorbed effects.\n  See "
                "fit.fixed_effects, predict at its levels, or make it a term with factor()."
            )

    def labels(self, focal: Sequence[str]) -> dict[str, Array]:
        """Return the value of each axis in each combination, the first varying fastest."""
        labels = {}
        for name, places in zip(focal, self._cells(focal), strict=True):
            x, at = self.axes[name], self.positions[name][places]
            labels[name] = np.array(x.levels)[at.astype(np.intp)] if x.levels else x.shown(at)
        return labels

    def rows(
        self, focal: Sequence[str], along: Differentiator | None = None, *, level: bool = True
    ) -> Double:
        """Return L for each combination: of the mean, or of its slope `along` an input.

        Without the `level`, the rows lack the constant, and serve only for differences.
        """
        if level := level and along is None:
            self.require_unabsorbed([*focal, *self.chosen])
        for name in focal:
            if name not in self.positions:
                raise OptionError(
                    f"{name!r} is numeric, so it has no levels.\n  Give its values, as in "
                    f"at={{{name!r}: [1, 2]}}, or make it a factor() in the formula."
                )
        if len(set(focal)) < len(focal):
            raise OptionError(f"an input is named twice in {', '.join(focal)}. Remove one.")
        cells, m = dict(zip(focal, self._cells(focal), strict=True)), self.design.predictors
        rows = np.zeros((2, prod(self._sizes(focal)), m + 1))
        rows[0, :, 0] = level
        for term, start in placed_terms(self.design):
            read = self.read_by(term)
            own = [name for name in focal if name in read]
            places = (
                np.ravel_multi_index([cells[n] for n in own], self._sizes(own), order="F")
                if own
                else 0
            )
            columns = slice(start, start + term.width)
            total = Double(*rows[:, :, columns]) + self._averaged(term, own, read, along)[places]
            rows[0, :, columns], rows[1, :, columns] = total.high, total.low
        return Double(*rows)

    def _sizes(self, names: Sequence[str]) -> list[int]:
        return [len(self.positions[name]) for name in names]

    def _cells(self, names: Sequence[str]) -> tuple[Array, ...]:
        sizes = self._sizes(names)
        if prod(sizes) * self.design.predictors > _MOST_ENTRIES:
            raise OptionError(
                f"{', '.join(names)} have {prod(sizes):,} combinations, which is too many.\n"
                "  Choose some of their levels with at=."
            )
        return np.unravel_index(np.arange(prod(sizes)), sizes, order="F") if names else ()

    def read_by(self, term: Term) -> list[str]:
        """Return the axes that a term depends on."""
        if self.design.array_input:
            return list(self.axes)
        read: list[str] = []
        for x in (x for variable in term.variables for x in variable.inputs):
            read += [self.derived[x]] if x in self.derived else columns_of(x, self.axes)
        return list(dict.fromkeys(read))

    def _averaged(
        self, term: Term, focal: Sequence[str], read: Sequence[str], along: Differentiator | None
    ) -> Double:
        """Return a term's columns for each combination of `focal`, averaged over its other axes."""
        varied = [*focal, *(name for name in read if name in self.positions and name not in focal)]
        at = {n: self.positions[n][k] for n, k in zip(varied, self._cells(varied), strict=True)}
        held = {name: 0.0 if name in at else self._mean(name) for name in read}
        batch = self._batch(term, ReferenceGrid([self.axes[name] for name in read], held), at)
        made = ((x, batch.columns.get(name)) for x, name in self.derived.items())
        known = {
            **(along or self.design).known(batch),
            **{x: c for x, c in made if isinstance(c, Labels)},
        }
        count = prod(self._sizes(focal))
        groups = np.arange(len(batch)) % count
        parts = [Placed(part, 0) for part in (along.terms(term) if along else [term])]
        found = totals(parts, batch, known, groups, (count, term.width))
        return found / float(len(batch) // count)

    def _batch(self, term: Term, grid: ReferenceGrid, at: Mapping[str, Vector]) -> Batch:
        """Return a grid's rows in the form that was fitted.

        Times stay numbers, which keep a mean's fraction of a day, unless a calendar reads them.
        """
        parts = (part for v in term.variables for x in v.inputs for part in walk(x))
        calls = (part for part in parts if isinstance(part, Call) and part.function in _CALENDAR)
        dated = {name for call in calls for name in columns_of(call)}
        inputs = [
            x if x.levels or x.name in dated else replace(x, kind="number") for x in grid.inputs
        ]
        batch = replace(grid, inputs=inputs).rows(at)
        columns = dict(batch.columns)
        for name in (x.name for x in inputs if x.kind == "date"):
            columns[name] = np.asarray(columns[name], "datetime64[D]")
        if key := self.design.array_input:
            columns = {key: np.array(list(columns.values())).T}
        return Batch(columns, batch.positions)

    def _mean(self, name: str) -> float:
        if (mean := self.means().get(name)) is None:
            raise HatfitError(
                f"this model holds neither its data nor the mean of {name!r}.\n"
                f"  Give a value, as in at={{{name!r}: 1}}, or fit it to the data again."
            )
        return mean


def positions_of(x: Input, values: object) -> Vector:
    """Read one or more of a user's values of an input."""
    given = list(np.ravel(np.array(values, object if x.levels else None)))
    if not given:
        raise OptionError(f"no value is given for {x.name!r}.")
    if x.levels:
        wanted = list(map(label_of, given))
        for level in (each for each in wanted if each not in x.levels):
            raise OptionError(
                f"{x.name} has no level {level!r}.{suggestion(level, x.levels)}\n"
                f"  Its levels are {', '.join(map(repr, x.levels[:20]))}."
            )
        return np.array([x.levels.index(level) for level in wanted], float)
    positions = np.array([_number(x, each) for each in given])
    if not np.isfinite(positions).all():
        raise OptionError(f"{x.name!r} must be set to finite numbers, not {brief(values)}.")
    return positions


def _number(x: Input, value: Any) -> float:
    try:
        if x.is_time and not isinstance(value, np.number | int | float):
            time = quoted_time(value, None)[0] if isinstance(value, str) else np.datetime64(value)
            unit = np.timedelta64(1, "D" if x.kind == "date" else "s")
            return float((time - np.datetime64(0, "s")) / unit)
        return float(value)
    except (TypeError, ValueError):
        return np.nan
