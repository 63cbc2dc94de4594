"""The rows that a fit is confined to: those that meet a condition, or that a mask marks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from reprlib import repr as brief
from typing import Any

import numpy as np

from hatfit.data.columns import column_of
from hatfit.data.containers import is_scalar
from hatfit.data.per_row import PerRow
from hatfit.data.source import Batch, Labels
from hatfit.design.comparison import by_level
from hatfit.design.evaluate import evaluate
from hatfit.design.named import array_places, with_named
from hatfit.errors import DataError, FormulaError, OptionError
from hatfit.formula.parser import parse_expression
from hatfit.formula.syntax import Expression, Name, columns_of
from hatfit.numerics.types import Mask

SUBSET_KEY = "(subset)"


@dataclass(frozen=True, slots=True)
class Subset:
    """A condition on the rows.

    Attributes
    ----------
    source
        Its text, or the key of the column that holds its values.
    expression, places
        The condition, unless it is a column, and where the columns that it reads lie in an array X.
    """

    source: str
    expression: Expression | None = None
    places: tuple[tuple[str, int], ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that are read."""
        return (self.source,) if self.expression is None else columns_of(self.expression)

    def in_array(self, names: Sequence[str]) -> "Subset":
        """Return the subset of a model whose X has these columns."""
        if self.expression is None:
            return self
        return replace(self, places=tuple(array_places(names, self.columns).items()))

    def holds(self, batch: Batch) -> Mask:
        """Tell which rows are in the subset. As in R, one whose condition is missing is not."""
        columns = with_named(batch, dict(self.places)).columns
        value = evaluate(self.expression or Name(self.source), columns)
        if isinstance(value, Labels):
            truths = by_level(value, [_TRUTHS.get(level, -1.0) for level in value.levels])
        else:
            truths = value.high
        if (others := (truths != 0) & (truths != 1) & ~np.isnan(truths)).any():
            row = int(others.argmax())
            found = repr(value.levels[value.codes[row]]) if isinstance(value, Labels) else None
            raise DataError(
                f"subset is {found or f'{truths[row]:g}'} in {batch.place(row)}. It must be true "
                'or false.\n  Give a condition such as "age >= 18", or a boolean for each row.'
            )
        return np.equal(truths, 1)


_TRUTHS = {"FALSE": 0.0, "TRUE": 1.0}


def subset_of(given: Any) -> tuple[Subset, dict[str, PerRow]]:
    """Return the rule for the `subset` option, and any values under their key."""
    if isinstance(given, str):
        try:
            expression = parse_expression(given)
        except FormulaError as error:
            raise FormulaError(f"in subset, {error}") from None
        if not columns_of(expression):
            raise OptionError(f"subset={given!r} reads no column, so it cannot choose rows.")
        is_column = isinstance(expression, Name) and expression.call is None
        return Subset(expression.name) if is_column else Subset(given, expression), {}  # type: ignore[union-attr]
    if is_scalar(given) or callable(given) or isinstance(given, slice | range):
        raise OptionError(
            f'subset must be a condition such as "age >= 18", or a boolean for each row, not '
            f"{brief(given)}."
        )
    return Subset(SUBSET_KEY), {SUBSET_KEY: PerRow.of(given, partial(column_of, name="subset"))}
