"""Terms: every product of one column from each of some variables, the first varying fastest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from hatfit.data.source import Batch, Compressed
from hatfit.design.variables import MISSING, Factor, Known, Numeric, Variable
from hatfit.numerics.block import Sparse
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices


@dataclass(frozen=True, slots=True)
class Entries:
    """The entries of a term with factors: the same number in each row, most columns being zero.

    A negative column marks a row at a baseline. `values` of None stands for ones.
    """

    width: int
    columns: Indices
    values: Double | None


@dataclass(frozen=True)
class Term:
    """A main effect or an interaction. `full` tells which factors keep their baseline's column."""

    variables: tuple[Variable, ...]
    full: tuple[bool, ...]

    @property
    def name(self) -> str:
        """The term as R writes it."""
        return ":".join(variable.label for variable in self.variables)

    @cached_property
    def _column_names(self) -> list[Sequence[str]]:
        return [
            variable.names[1:] if isinstance(variable, Factor) and not full else variable.names
            for variable, full in zip(self.variables, self.full, strict=True)
        ]

    @cached_property
    def width(self) -> int:
        """The number of columns."""
        return prod(map(len, self._column_names))

    @cached_property
    def has_factor(self) -> bool:
        """Whether most of its columns are zero in each row."""
        return any(isinstance(variable, Factor) for variable in self.variables)

    @cached_property
    def column(self) -> str | None:
        """The data's column, if the term is just that."""
        first, *others = self.variables
        return first.column if isinstance(first, Numeric) and not others else None

    def names(self) -> list[str]:
        """Return the name of each column."""
        return [":".join(reversed(names)) for names in product(*reversed(self._column_names))]

    def numbers(self, batch: Batch, known: Known) -> Double | None:
        """Return the products of the variables that are not factors, or None if there are none."""
        result = None
        for variable in self.variables:
            if not isinstance(variable, Factor):
                values = variable.values(batch, known)
                result = values if result is None else _all_products(result, values)
        return result

    def entries(self, batch: Batch, known: Known) -> Entries:
        """Return the columns that may be non-zero in each row, and their values."""
        (steps, offsets), values = self._layout, self.numbers(batch, known)
        first = np.zeros((len(batch), 1), np.int64)
        for factor, own in steps:
            codes = factor.codes(batch, known)
            first += own.take(codes, axis=0)
            if codes[codes.argmin()] == MISSING:
                gaps = Double(np.where(codes == MISSING, np.nan, 1.0))
                values = gaps if values is None else _all_products(gaps, values)
        if values is not None:  # A missing value must show, even in a row at a baseline.
            values = Double.side_by_side([values])
            if np.count_nonzero(missing := np.isnan(values.high)):
                first[missing.any(axis=1)] = 0
        return Entries(self.width, first + offsets if len(offsets) > 1 else first, values)

    def in_full(self, batch: Batch, known: Known) -> Double | None:
        """Return all the columns as an ordinary matrix, those of factors too."""
        if not self.has_factor:
            return self.numbers(batch, known)
        sparse = sparse_of_entries([self.entries(batch, known)])
        matrix, used = np.zeros((2, len(batch), self.width)), np.flatnonzero(sparse.columns >= 0)
        matrix[:, used // sparse.starts[1], sparse.columns[used]] = sparse.values[:, used]
        return Double(*matrix)

    @cached_property
    def _layout(self) -> tuple[list[tuple[Factor, Indices]], Indices]:
        """How far each factor's levels move a row's first column, and the others from that."""
        steps, offsets, stride = [], np.zeros(1, np.int64), 1
        for variable, names in zip(self.variables, self._column_names, strict=True):
            if isinstance(variable, Factor):
                dropped = len(variable.levels) - len(names)
                own = stride * np.arange(-dropped, len(names))
                own[:dropped] = -(1 << 40)
                steps.append((variable, own[:, None]))
            else:
                offsets = np.add.outer(stride * np.arange(len(names)), offsets).ravel()
            stride *= len(names)
        return steps, offsets


def _all_products(left: Double, right: Double) -> Double:
    if left.high.ndim == right.high.ndim == 1:
        return left * right
    left, right = Double.side_by_side([left]), Double.side_by_side([right])
    products = left[:, :, None] * right[:, None, :]
    return products.rearranged(lambda part: part.reshape(len(part), -1, order="F"))


def sparse_of_entries(terms: Sequence[Entries]) -> Sparse:
    """Join the entries of several terms, row by row."""
    rows, each = len(terms[0].columns), sum(term.columns.shape[1] for term in terms)
    columns, values = np.empty((rows, each), np.int64), np.zeros((2, rows, each))
    width = start = 0
    for term in terms:
        own = slice(start, start + term.columns.shape[1])
        np.add(term.columns, width, out=columns[:, own])
        values[0, :, own] = 1.0 if term.values is None else term.values.high
        if term.values is not None and term.values.low is not None:
            values[1, :, own] = term.values.low
        width, start = width + term.width, own.stop
    starts = np.arange(0, rows * each + 1, each)
    return Sparse(width, starts, columns.reshape(-1), values.reshape(2, -1))


def sparse_of_compressed(matrix: Compressed) -> Sparse:
    """Convert some rows of a user's sparse matrix."""
    exact, values = Double.of(matrix.values), np.zeros((2, len(matrix.values)))
    values[0], values[1] = exact.high, 0.0 if exact.low is None else exact.low
    starts, columns = matrix.starts.astype(np.int64), matrix.columns.astype(np.int64)
    return Sparse(matrix.width, starts, columns, values)
