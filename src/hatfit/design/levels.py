"""Finding the levels of a factor."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

import numpy as np

from hatfit.data.integers import python_numbers, require_unrounded
from hatfit.data.objects import label_of
from hatfit.data.source import Batch, Labels
from hatfit.design.calendar import read_time
from hatfit.design.comparison import is_boolean
from hatfit.design.conversion import Value, exact
from hatfit.design.evaluate import evaluate
from hatfit.errors import DataError
from hatfit.formula.syntax import Expression, Name
from hatfit.numerics.types import Array

MAX_LEVELS = 20_000
_DATES_TRIED = 100


class LevelError(DataError):
    """A row has a level that the design lacks, or the first rows have too few levels.

    A fit that took its levels from the first rows catches this, and learns them from all the rows.
    Whatever is then still wrong with them is a plain `DataError`.
    """


def as_labels(expression: Expression, batch: Batch, known: Mapping[Expression, Value]) -> Labels:
    """Evaluate an expression as categories, whatever its values are."""
    return labels_of(raw_values(expression, batch, known))


def labels_of(values: Array | Labels) -> Labels:
    """Return values as categories."""
    if isinstance(values, Labels):
        return values
    distinct, codes = distinct_values(values)
    if distinct.dtype.kind == "M":
        levels = np.datetime_as_string(distinct, unit="auto").tolist()
    elif distinct.dtype.kind in "iu":
        levels = list(map(str, distinct.tolist()))
    else:
        levels = [label_of(value) for value in python_numbers(distinct)]
    if len(distinct) and np.isnan(distinct[-1]):  # Missing values sort last.
        codes[codes == len(distinct) - 1] = -1
        levels.pop()
    return Labels(codes, tuple(levels))


def raw_values(
    expression: Expression, batch: Batch, known: Mapping[Expression, Value]
) -> Array | Labels:
    """Keep a column's own type, so that long identifiers and dates keep their spelling."""
    column = batch.columns.get(expression.name) if isinstance(expression, Name) else None
    if isinstance(column, np.ndarray) and column.dtype.kind in "iucM":
        return column
    value = evaluate(expression, batch.columns, known)
    return value if isinstance(value, Labels) else exact(value)


def distinct_values(values: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values and each row's index in them."""
    if values.dtype.kind in "iuf" and len(values) > 256:
        least, greatest = values.min(), values.max()
        # Whole numbers in a narrow range, the usual case, need no sorting.
        if -(2**31) < least <= greatest < 2**31 and int(greatest) - int(least) < 4 * len(values):
            whole = values.astype(np.int64)
            if values.dtype.kind != "f" or (whole == values).all():
                whole -= int(least)
                present = np.bincount(whole) > 0
                return np.flatnonzero(present) + int(least), (np.cumsum(present) - 1)[whole]
    return np.unique(values, return_inverse=True)


@dataclass(frozen=True, slots=True)
class Seen:
    """The levels that occur in some rows.

    Attributes
    ----------
    order
        The order that the data declares, if it does.
    numeric
        Whether the levels are numbers, and sort as such.
    """

    name: str
    rows: int
    levels: frozenset[str]
    order: tuple[str, ...]
    numeric: bool

    def __post_init__(self) -> None:
        if len(self.levels) > MAX_LEVELS:
            raise self._too_many(f"more than {MAX_LEVELS:,} levels, which is the limit")

    @staticmethod
    def of(expression: Expression, batch: Batch, known: Mapping[Expression, Value]) -> "Seen":
        """Find the levels in a batch."""
        values = raw_values(expression, batch, known)
        if isinstance(values, np.ndarray) and isinstance(expression, Name):
            require_unrounded(values, f"the factor {expression}")
        labels = labels_of(values)
        present = np.flatnonzero(np.bincount(labels.codes[labels.codes >= 0]))
        levels = frozenset(map(labels.levels.__getitem__, present[: MAX_LEVELS + 1].tolist()))
        if len(batch) and is_boolean(labels):
            levels = frozenset(("FALSE", "TRUE"))
        numeric = isinstance(values, np.ndarray) and values.dtype.kind != "M"
        order = labels.levels if labels.declared else ()
        return Seen(str(expression), len(batch), levels, order, numeric)

    def merge(self, other: "Seen") -> "Seen":
        """Return the levels of both sets of rows."""
        order = self.order
        if order != other.order:
            order = tuple(dict.fromkeys(order + other.order))
        rows, levels = self.rows + other.rows, self.levels | other.levels
        return Seen(self.name, rows, levels, order, self.numeric)

    def in_order(self) -> list[str]:
        """Return the levels as declared, or else sorted."""
        if len(self.levels) > max(1000, 0.9 * self.rows):
            raise self._too_many(f"{len(self.levels):,} levels in {self.rows:,} rows")
        if self.order:
            return [level for level in self.order if level in self.levels]
        return sorted(self.levels, key=Decimal) if self.numeric else sorted(self.levels)

    def refuse_a_date_for_each_row(self) -> None:
        """Refuse text that spells dates, if as a factor it would fit every row exactly."""
        if 2 < self.rows == len(self.levels) and self._spells_dates():
            raise self._too_many(f"a level for each of its {self.rows:,} rows")

    def _spells_dates(self) -> bool:
        levels = islice(sorted(self.levels), _DATES_TRIED)
        return not self.numeric and all(read_time(level) is not None for level in levels)

    def _too_many(self, how_many: str) -> DataError:
        remedy = (
            f"They spell dates, such as {min(self.levels)!r}. For a trend in time, write "
            f"as.Date({self.name})."
            if self._spells_dates()
            else f"To absorb their effects instead, end the formula with | {self.name}. If it "
            "names the rows, as an ID does, leave it out of the model."
        )
        return DataError(
            f"the factor {self.name} has {how_many}.\n  Each level gets a column. {remedy}"
        )
