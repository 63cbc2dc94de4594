"""How much each row counts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any, Self

import numpy as np

from hatfit.data.arrays import as_numbers, as_rows
from hatfit.data.containers import is_dask
from hatfit.data.per_row import PerRow
from hatfit.data.source import Batch, Column, Labels
from hatfit.design.named import X_KEY, array_places, with_named
from hatfit.design.responses import Chosen
from hatfit.design.variables import numbers
from hatfit.errors import DataError, FormulaError, OptionError
from hatfit.formula.parser import parse_expression
from hatfit.formula.syntax import Expression, Name, columns_of
from hatfit.numerics.block import SIGMAS, WEIGHTS
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Indices, Mask, Vector

# The keys under which arrays of the user's join the columns of the data.
WEIGHTS_KEY, SIGMA_KEY = "(weights)", "(sigma)"
_MANY = 4_096  # Rows.


@dataclass(frozen=True, slots=True)
class Weights:
    """Relative precisions, or with `known` the standard deviations themselves.

    Attributes
    ----------
    source
        A column's name, or one number for all rows.
    count
        How many there are in each row: one for all responses, or one for each.
    chosen
        Which columns of the source, if that is a matrix that serves other responses too.
    names
        The column for each response, if several are named. The first is the `source`.
    expression, places
        The `source` as an expression, unless it is a column's name, and where the columns that it
        reads lie in an array X.
    stated
        Whether it was given for some new rows, and is not the fit's own.
    """

    source: str | float
    known: bool
    count: int = 1
    chosen: Chosen | None = None
    names: tuple[str, ...] = ()
    expression: Expression | None = None
    places: tuple[tuple[str, int], ...] = ()
    stated: bool = False

    @staticmethod
    def of_columns(names: Sequence[str], known: bool) -> "Weights":
        """Return the weights in one named column, or in one for each response."""
        return Weights(names[0], known, len(names), names=tuple(names) if len(names) > 1 else ())

    @classmethod
    def of_text(cls, text: str, known: bool) -> Self:
        """Read an expression of some columns, or else a column's name."""
        if not text.isidentifier():
            with suppress(FormulaError):
                if (expression := parse_expression(text)) != Name(text) and columns_of(expression):
                    return cls(text, known, expression=expression)
        return cls(text, known)

    def in_array(self, names: Sequence[str]) -> Self:
        """Return the weights of a model whose X has these columns."""
        if self.expression is None:
            return self
        return replace(self, places=tuple(array_places(names, self.columns).items()))

    @property
    def per_response(self) -> bool:
        """Whether each response has its own."""
        return self.count > 1

    @property
    def columns(self) -> tuple[str, ...]:
        """The keys of the columns that are read."""
        if self.expression is not None:
            return (X_KEY,) if self.places else tuple(columns_of(self.expression))
        return self.names or ((self.source,) if isinstance(self.source, str) else ())

    @property
    def option(self) -> str:
        """The option that the user gave."""
        return "sigma" if self.known else "weights"

    @property
    def weighting(self) -> int:
        """What kernels call this kind of weight."""
        return SIGMAS if self.known else WEIGHTS

    def values(self, batch: Batch) -> Vector:
        """Return each row's weight or sigma as given: a matrix, if each response has its own."""
        if self.names:
            return np.array([numbers(Name(name), batch, {}).high for name in self.names]).T
        if not isinstance(self.source, str):
            return np.broadcast_to(self.source, len(batch))
        if self.expression is not None and self.source not in batch.columns:
            with np.errstate(all="ignore"):
                return numbers(self.expression, with_named(batch, dict(self.places)), {}).high
        if self.chosen is not None:
            return Double.of(self.chosen.of_matrix(batch.columns[self.source])).high
        return numbers(Name(self.source), batch, {}).high

    def of_responses(self, chosen: slice | Indices) -> "Weights":
        """Return the weights of some of the responses."""
        if not self.per_response:
            return self
        if self.names:
            places = Chosen.of(self.count, chosen).places
            return Weights.of_columns([self.names[k] for k in places], self.known)
        columns = Chosen.of(self.count, chosen, self.chosen)
        return replace(self, count=len(columns.places), chosen=columns)

    def require_count(self, responses: int) -> None:
        """Refuse weights for another number of responses."""
        if self.count != responses and self.names:
            raise OptionError(
                f"{self.option}= names {self.count:,} columns, but the model has {responses:,} "
                "response(s).\n  Name one column, or one for each response."
            )
        if self.count != responses:
            raise DataError(
                f"{self.option} has {self.count:,} columns, but the model has {responses:,} "
                "response(s).\n  Give one number for each row, or one for each row and response."
            )

    def log_total(self, values: Vector) -> float:
        """Return Σ log w, which is finite only if all the values are valid and none is zero."""
        if len(values) > _MANY and 2.0**-60 < values.min() <= values.max() < 2.0**60:
            # Without AVX-512, a logarithm for each row would be a fifth of a narrow fit.
            products = values[len(values) % 16 :].reshape(16, -1).prod(axis=0)
            values = np.concatenate([values[: len(values) % 16], products])
        with np.errstate(all="ignore"):
            return float(np.log(values).sum()) * (-2.0 if self.known else 1.0)

    def logs(self, values: Vector) -> Vector:
        """Return each log w."""
        return np.log(values) * (-2.0 if self.known else 1.0)

    def zeros(self, batch: Batch, among: Mask | bool = True) -> Mask:
        """Return the rows `among` some that a zero weight removes, and refuse any invalid value."""
        values = self.values(batch)
        invalid, rule = self._invalid(values)
        if self.expression is not None and (gaps := np.isnan(values)).any():
            for column in filter(batch.columns.__contains__, self.columns):
                gaps &= _is_present(batch.columns[column])
            invalid |= gaps
        if (invalid := invalid & among).any():
            row = int(invalid.argmax())
            raise DataError(
                f"{self.option} is {values[row]:g} in {batch.place(row)}. It must be {rule}."
            )
        return np.equal(values, 0) & among

    def _invalid(self, values: Array) -> tuple[Mask, str]:
        """Mark the values that break the rule, and state it."""
        invalid = ((values <= 0) if self.known else (values < 0)) | np.isinf(values)
        return invalid, "finite, and " + ("positive" if self.known else "zero or positive")


def _is_present(column: Column) -> Mask | bool:
    if isinstance(column, Labels):
        return column.codes >= 0
    if not isinstance(column, np.ndarray):
        return True
    return np.asarray(~np.isnan(column).reshape(len(column), -1).any(axis=1))


_IN_ARRAYS = Weights(WEIGHTS_KEY, known=False), Weights(SIGMA_KEY, known=True)


def weights_of(
    weights: Any, sigma: Any, *, per_response: bool = False, on_host: bool = False
) -> tuple[Weights, dict[str, PerRow]]:
    """Return the rule for whichever option was given, and any values under their key.

    Unless `on_host`, an array stays on its device.
    """
    if weights is not None and sigma is not None:
        raise OptionError(
            "give weights or sigma, not both. Use sigma if the standard deviations are known, "
            "and weights if only their ratios are."
        )
    known = sigma is not None
    key, given = (SIGMA_KEY, sigma) if known else (WEIGHTS_KEY, weights)
    if isinstance(given, str):
        return Weights.of_text(given, known), {}
    listed = per_response and isinstance(given, list | tuple) and len(given) > 0
    if listed and all(isinstance(each, str) for each in given):
        return Weights.of_columns(given, known), {}
    if type(given) is np.ndarray and given.ndim == 1 and given.dtype.kind == "f":
        return _IN_ARRAYS[known], {key: PerRow(given, np.asarray, given)}
    convert = partial(one_for_each_row, name=key.strip("()"), matrix=per_response, on_host=on_host)
    if is_dask(given) and given.ndim:
        count = int(given.shape[1]) if per_response and given.ndim == 2 else 1
        return Weights(key, known, count), {key: PerRow(given, convert, None)}
    values = convert(given)
    if values.ndim:
        count = values.shape[1] if values.ndim == 2 else 1
        return Weights(key, known, count), {key: PerRow(given, convert, values)}
    if not 0 < (value := float(values.real)) < inf:
        raise DataError(f"{key.strip('()')} is {value:g}. It must be finite, and positive.")
    return Weights(value, known), {}


def one_for_each_row(given: Any, name: str, matrix: bool, on_host: bool) -> Array:
    """Convert an option's numbers. They may be a `matrix`, or a single one."""
    values = (as_numbers if on_host else as_rows)(given, name, allow_masked=True)
    if values.ndim < 2 or (matrix and values.shape[1] > 1):
        return values
    if values.shape[1] != 1:
        raise DataError(f"{name} has shape {values.shape}, but must be one number for each row.")
    return values.reshape(-1)
