"""The variables of a model: numbers, basis functions of numbers, and factors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import TypeAlias

import numpy as np

from hatfit.basis.base import Functions
from hatfit.data.source import Batch, Labels
from hatfit.design.comparison import by_level, is_boolean
from hatfit.design.conversion import Value
from hatfit.design.evaluate import evaluate
from hatfit.design.levels import LevelError, labels_of, raw_values
from hatfit.errors import DataError
from hatfit.formula.syntax import Expression, Name, columns_of
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Indices

Known: TypeAlias = Mapping[Expression, Value]

MISSING, _UNSEEN = -1, -2
_TABLE_SLACK = 100  # A table of numbered levels may have so many entries for each.


def numbers(expression: Expression, batch: Batch, known: Known) -> Double:
    """Evaluate an expression that must be numeric. Truths count as 0 and 1."""
    value = evaluate(expression, batch.columns, known)
    if isinstance(value, Double):
        return value
    present = np.flatnonzero(value.codes >= 0)
    if is_boolean(value) or not len(present):
        return Double(by_level(value, [level == "TRUE" for level in value.levels]))
    raise DataError(
        f"{str(expression)!r} must be numbers, but it holds text in {batch.place(present[0])}: "
        f"{value.levels[value.codes[present[0]]]!r:.60}"
    )


@dataclass(frozen=True)
class Numeric:
    """Numbers that enter as they are: one column, or all the columns of an array."""

    expression: Expression
    names: Sequence[str]

    @property
    def label(self) -> str:
        """What the variable is called as a whole."""
        return self.names[0] if len(self.names) == 1 else str(self.expression)

    @property
    def inputs(self) -> tuple[Expression, ...]:
        """What the variable is computed from."""
        return (self.expression,)

    @cached_property
    def column(self) -> str | None:
        """The data's column, if the variable is just that."""
        return self.expression.name if isinstance(self.expression, Name) else None

    def values(self, batch: Batch, known: Known) -> Double:
        """Return a vector, or rows by columns."""
        if self.column and type(stored := batch.columns.get(self.column)) is np.ndarray:
            return Double.of(stored)  # There is nothing to evaluate, which small fits notice.
        return numbers(self.expression, batch, known)


@dataclass(frozen=True)
class Expansion:
    """Basis functions of one or more inputs."""

    label: str
    inputs: tuple[Expression, ...]
    functions: Functions
    names: tuple[str, ...]

    def values(self, batch: Batch, known: Known) -> Double:
        """Return rows by functions."""
        return self.functions(Double.side_by_side([numbers(x, batch, known) for x in self.inputs]))


def inner_values(inner: Iterable[tuple[Expression, Expansion]], batch: Batch) -> Known:
    """Evaluate the transforms that stand inside other expressions. Each may use earlier ones.

    New rows have no response, so a transform of it is passed over.
    """
    known: dict[Expression, Value] = {}
    for expression, variable in inner:
        read = (name for x in variable.inputs for name in columns_of(x, batch.columns))
        if all(name in batch.columns for name in read):
            known[expression] = variable.values(batch, known)[:, 0]
    return known


@dataclass(frozen=True)
class Factor:
    """Categories. The first of `levels` is the baseline."""

    label: str
    expression: Expression
    levels: tuple[str, ...]

    @property
    def inputs(self) -> tuple[Expression, ...]:
        """What the variable is computed from."""
        return (self.expression,)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each level's column."""
        return tuple(self.label + level for level in self.levels)

    @cached_property
    def _numbering(self) -> dict[str, int]:
        return {level: number for number, level in enumerate(self.levels)}

    @cached_property
    def _by_number(self) -> tuple[int, Indices] | None:
        """The least level and a table of places from it, if the levels are close whole numbers."""
        try:
            whole = list(map(int, self.levels))
        except ValueError:
            return None
        least, most = min(whole, default=0), max(whole, default=0)
        is_close = max(-least, most) < 2**31 and most - least < _TABLE_SLACK * len(whole)
        if not is_close or tuple(map(str, whole)) != self.levels:
            return None
        table = np.full(most - least + 1, _UNSEEN)
        table[np.subtract(whole, least)] = np.arange(len(whole))
        return least, table

    def _looked_up(self, values: Array) -> Indices | None:
        """Return the places of numbers that are all levels, without spelling each as text."""
        if values.dtype.kind not in "iuf" or not len(values) or self._by_number is None:
            return None
        least, table = self._by_number
        if not least <= values.min().item() <= values.max().item() < least + len(table):
            return None
        whole = values.astype(np.int64)
        codes: Indices = table.take(whole - least)
        is_whole = values.dtype.kind != "f" or (whole == values).all()
        return codes if is_whole and codes.min() != _UNSEEN else None

    def codes(self, batch: Batch, known: Known) -> Indices:
        """Return each row's place in `levels`, or `MISSING`."""
        values = raw_values(self.expression, batch, known)
        if not isinstance(values, Labels) and (found := self._looked_up(values)) is not None:
            return found
        labels = labels_of(values)
        places = list(map(self._numbering.get, labels.levels, repeat(_UNSEEN)))
        codes: Indices = np.array([*places, MISSING]).take(labels.codes, mode="wrap")
        if _UNSEEN in places and codes.min() == _UNSEEN:
            raise self._unseen(labels, batch, int(codes.argmin()))
        return codes

    def _unseen(self, labels: Labels, batch: Batch, row: int) -> LevelError:
        listed = ", ".join(map(repr, self.levels[:12])) + (", …" if len(self.levels) > 12 else "")
        return LevelError(
            f"{self.label} has the level {labels.levels[labels.codes[row]]!r:.60} in "
            f"{batch.place(row)}, which is not in the model.\n  Its levels are {listed}."
        )


Variable: TypeAlias = Numeric | Expansion | Factor
