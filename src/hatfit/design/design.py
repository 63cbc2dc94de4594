"""A model's terms with all that they learned: the map from rows of data to rows of [1 Φ Y].

Columns are numbered with the ones at 0, whether or not the model has an intercept.

Beside an intercept, a polynomial is taken about a centre, where it is well conditioned. These
*working* columns span the same space as the user's. Everything is computed in them, and
`Design.expansion` carries coefficients back.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from hatfit.data.source import Batch, Column, Compressed, Labels
from hatfit.design.centring import about_zero, lone_powers
from hatfit.design.counts import Counts, all_copies
from hatfit.design.responses import Numbered, some_responses
from hatfit.design.smooths import SmoothTerm, smooths_of
from hatfit.design.subset import Subset
from hatfit.design.terms import Term, sparse_of_compressed, sparse_of_entries
from hatfit.design.variables import (
    Expansion,
    Factor,
    Known,
    Numeric,
    Variable,
    inner_values,
    numbers,
)
from hatfit.design.weights import Weights
from hatfit.formula.absorbed import Joined
from hatfit.formula.syntax import Expression, columns_of
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.simd import BLOCK_ROWS
from hatfit.numerics.types import Indices, Vector

INTERCEPT = "(Intercept)"
X_KEY, Y_KEY = "(X)", "(y)"  # The keys of an array fit's two columns.

Kind: TypeAlias = Literal[
    "number", "whole", "float32", "float16", "date", "time", "duration", "text", "sparse"
]

_SLICE_VALUES, _LEAST_SLICE = 3 << 16, 2048
_OF_PREDICTORS = ("_starts", "_by_storage", "names", "direct", "indirect")  # Cached properties.
_EPSILONS = {"float32": 2.0**-23, "float16": 2.0**-10}


def kind_of(column: Column) -> Kind:
    """Say what a column holds, as far as it matters for rank and for prediction."""
    if isinstance(column, Labels):
        return "text"
    if isinstance(column, Compressed):
        return "sparse"
    if column.dtype.kind == "M":
        return "date" if np.datetime_data(column.dtype)[0] in "YMWD" else "time"
    if column.dtype.kind == "m":
        return "duration"
    if column.dtype.kind == "f" and column.dtype.itemsize < 8:
        return "float32" if column.dtype.itemsize == 4 else "float16"
    return "number" if column.dtype == np.float64 else "whole"


@dataclass(frozen=True, slots=True)
class Span:
    """The columns of one term. Each column of an array counts as a term."""

    name: str
    columns: range
    variables: frozenset[str]


class Absorbing(NamedTuple):
    """The factors after ``|``, and what is known once they have been projected out of the rows.

    Attributes
    ----------
    rank
        That of their indicators: the degrees of freedom that they use up.
    left
        The share of each column of [Φ Y] that is left. Its rounding is left whole.
    """

    factors: tuple[Joined, ...]
    rank: int = 0
    left: Vector | float = 1.0


@dataclass(frozen=True, eq=False)
class Design:
    """Everything needed to turn a batch of data into a block.

    Attributes
    ----------
    title
        The model in a line, such as its formula.
    inputs
        The columns of the data that the terms and offsets read, and what each held.
    array_names
        The names of the columns of `array_input`.
    positional
        Whether the inputs were given in an order, so that an array can stand for them.
    inner
        Transforms inside other expressions, in the order in which to evaluate them.
    separate
        Whether there are several responses, each with its own complete rows or its own weights.
    response_kinds
        What the columns of dates, times or durations that the responses read held.
    absorbed
        Any absorbed factors. They have no columns here, and leave none of the others sparse.
    counts, subset
        How many copies each row stands for, and the rows that the fit was confined to.
    """

    title: str
    inputs: Mapping[str, Kind]
    terms: tuple[Term, ...]
    intercept: bool
    responses: tuple[Numeric, ...]
    offsets: tuple[Expression, ...] = ()
    weights: Weights | None = None
    array_names: tuple[str, ...] = ()
    positional: bool = False
    inner: tuple[tuple[Expression, Expansion], ...] = ()
    separate: bool = False
    response_kinds: Mapping[str, Kind] = field(default_factory=dict)
    absorbed: Absorbing | None = None
    counts: Counts | None = None
    subset: Subset | None = None

    @cached_property
    def array_input(self) -> str | None:
        """The input that has several columns, if the model was fitted to an array."""
        return X_KEY if X_KEY in self.inputs else None

    @cached_property
    def sparse_input(self) -> str | None:
        """That input, if it was a sparse matrix."""
        return self.array_input if "sparse" in self.inputs.values() else None

    def input_columns(self, name: str) -> tuple[str, ...]:
        """Return what the columns of an input are called."""
        return self.array_names if name == self.array_input else (name,)

    def of_responses(self, chosen: slice | Indices) -> "Design":
        """Return the design of some columns of Y, at a cost that the others do not affect."""
        responses = some_responses(self.responses, chosen)
        several = len(responses) > 1 or len(responses[0].names) > 1
        left = "Y" if several else responses[0].names[0]
        narrow = replace(
            self,
            title=f"{left} ~{self.title.partition('~')[2]}",
            responses=responses,
            weights=self.weights and self.weights.of_responses(chosen),
            separate=self.separate and several,
        )
        vars(narrow).update((name, getattr(self, name)) for name in _OF_PREDICTORS)
        return narrow

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((term.width for term in self.terms), initial=1))

    @cached_property
    def predictors(self) -> int:
        """The number of columns in [1 Φ]."""
        return self._starts[-1]

    @cached_property
    def response_names(self) -> tuple[str, ...] | Numbered:
        """The name of each column of Y."""
        if len(self.responses) == 1 and isinstance(
            names := self.responses[0].names, Numbered | tuple
        ):
            return names
        return tuple(name for response in self.responses for name in response.names)

    @cached_property
    def size(self) -> int:
        """The number of columns in [1 Φ Y]."""
        return self.predictors + len(self.response_names)

    @cached_property
    def shown(self) -> slice:
        """The columns of [1 Φ] that are in the model."""
        return slice(0 if self.intercept else 1, self.predictors)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each coefficient."""
        return (INTERCEPT, *(name for term in self.terms for name in term.names()))[self.shown]

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        """The columns of each term, other than the intercept."""
        spans = []
        for term, columns in self.placed():
            if self.array_input and term.column:
                pairs = zip(term.names(), columns, strict=True)
                spans += [Span(name, range(j, j + 1), frozenset([name])) for name, j in pairs]
            elif columns:
                spans.append(Span(term.name, columns, frozenset(v.label for v in term.variables)))
        return tuple(spans)

    @cached_property
    def smooths(self) -> tuple[SmoothTerm, ...]:
        """The penalties of the smooths among the terms."""
        return tuple(smooths_of(self.placed())) if self.has_basis else ()

    def placed(self) -> list[tuple[Term, range]]:
        """Return each term with its columns."""
        return list(zip(self.terms, map(range, self._starts, self._starts[1:]), strict=True))

    def is_sparse(self, term: Term) -> bool:
        """Tell whether a term's columns are stored by their non-zero entries."""
        is_matrix = self.inputs.get(term.column or "") == "sparse"
        return is_matrix or (term.has_factor and self.absorbed is None)

    @cached_property
    def _by_storage(self) -> tuple[list[Term], list[Term]]:
        terms = [term for term in self.terms if term.width]
        return [t for t in terms if not self.is_sparse(t)], [t for t in terms if self.is_sparse(t)]

    @cached_property
    def dense_size(self) -> int:
        """The number of columns of [1 Φ Y] that are stored in full."""
        return self.size - sum(term.width for term in self._by_storage[1])

    @cached_property
    def has_basis(self) -> bool:
        """Whether any term holds basis functions, which overlap and so are ill conditioned."""
        return any(isinstance(v, Expansion) for term in self.terms for v in term.variables)

    @cached_property
    def direct(self) -> dict[str, slice]:
        """The inputs that are dense columns of the design just as they stand, and where."""
        dense = ((term, at) for term, at in self.placed() if not self.is_sparse(term))
        return {term.column: slice(at.start, at.stop) for term, at in dense if term.column}

    @cached_property
    def is_raw(self) -> bool:
        """Whether all the columns are the data's own, so that a NaN can only be a missing value."""
        columns = (*(term.column for term in self.terms), *(y.column for y in self.responses))
        return all(columns) and not (self.indirect or self.offsets or self.weights or self.counts)

    @cached_property
    def reads(self) -> frozenset[str]:
        """All the columns of the data that a block with responses is made of."""
        responses = (name for y in self.responses for name in columns_of(y.expression))
        weights = (name for each in (self.weights, self.counts) if each for name in each.columns)
        return frozenset([*self.inputs, *responses, *weights])

    @cached_property
    def indirect(self) -> tuple[str, ...]:
        """The other inputs."""
        return tuple(name for name in self.inputs if name not in self.direct)

    def slice_rows(self, *, copied: bool, width: int = 0) -> int:
        """Return how many rows to make a block of, so that what is computed stays in cache.

        That is the columns that need converting, or all if rows are `copied`, and `width` results.
        """
        rows = self._slice_rows[copied]
        return min(rows, max(BLOCK_ROWS, _SLICE_VALUES // width)) if width else rows

    @cached_property
    def _slice_rows(self) -> tuple[int, int]:
        viewed = (at for name, at in self.direct.items() if self.inputs.get(name) == "number")
        computed = self.dense_size - sum(at.stop - at.start for at in viewed)
        entries = 4 * len(self._by_storage[1])
        return (
            max(_LEAST_SLICE, _SLICE_VALUES // (computed + entries)),
            max(_LEAST_SLICE, _SLICE_VALUES // (self.dense_size + entries)),
        )

    @cached_property
    def _places(self) -> tuple[Indices, Indices] | None:
        """Where the columns of a block belong: without the responses, and with them."""
        if not self._by_storage[1]:
            return None
        dense, sparse = [0], list[int]()
        for term, columns in self.placed():
            (sparse if self.is_sparse(term) else dense).extend(columns)
        responses = np.arange(self.predictors, self.size)
        return np.array(dense + sparse), np.concatenate([dense, responses, sparse])

    @property
    def packed_order(self) -> Indices:
        """Where each column of a block with responses belongs in [1 Φ Y]."""
        return np.arange(self.size) if self._places is None else self._places[1]

    @cached_property
    def precision(self) -> Vector:
        """The relative rounding in each column's values, which the rank rule allows for."""
        precision = np.full(self.size, np.finfo(np.float64).eps)
        for term, columns in self.placed():
            first, own = term.variables[0], precision[columns.start : columns.stop]
            plain = [v for v in term.variables if isinstance(v, Numeric)]
            own[:] = max(map(self._epsilon, plain), default=precision[0])
            if (powers := lone_powers(term)) is not None:
                own[:] = powers.precision(self._epsilon(first))
        if self.absorbed is not None:
            precision[1 : self.predictors] /= np.resize(self.absorbed.left, self.predictors - 1)
        return precision

    def _epsilon(self, variable: Variable) -> float:
        read = (name for part in variable.inputs for name in columns_of(part, self.inputs))
        kinds = (self.inputs.get(name, "number") for name in read if name not in self._reused)
        return max((_EPSILONS.get(kind, 2.0**-52) for kind in kinds), default=2.0**-52)

    @cached_property
    def _reused(self) -> set[str]:
        """The narrow inputs that several terms compute with, as in x + I(x^2) or x * z.

        Those share one rounded value, so its rounding does not blur the differences between them.
        """
        narrow = {name for name, kind in self.inputs.items() if kind in _EPSILONS}
        products = {
            tuple(part for v in term.variables if not isinstance(v, Factor) for part in v.inputs)
            for term in (self.terms if narrow else ())
        }
        read = ({n for part in each for n in columns_of(part, self.inputs)} for each in products)
        readers = Counter(name for names in read for name in names)
        return {name for name in narrow if readers[name] > 1}

    @cached_property
    def expansion(self) -> Stack | None:
        """Each working column, one to a row, in terms of the user's; None if they are the same."""
        centred = [
            (powers, at) for term, at in self.placed() if (powers := lone_powers(term)) and at
        ]
        if not any(powers.centers.any() for powers, _ in centred):
            return None
        matrix = Double(np.eye(self.size)).stacked()
        for powers, at in centred:
            rows = powers.binomial_expansion().stacked()[:, :, : len(at) + 1]
            matrix[:, at.start : at.stop, [0, *at]] = rows
        return matrix

    @cached_property
    def plain(self) -> "Design":
        """The same model in the user's own columns."""
        if self.expansion is None:
            return self
        return replace(self, terms=tuple(map(about_zero, self.terms)))

    def known(self, batch: Batch) -> Known:
        """Evaluate the transforms that stand inside other expressions."""
        return inner_values(self.inner, batch)

    def offset(self, batch: Batch, known: Known) -> Double | None:
        """Return the part of the response whose coefficient is fixed at one."""
        values = [numbers(expression, batch, known) for expression in self.offsets]
        return sum(values[1:], values[0]) if values else None

    def with_offset(self, values: Double, batch: Batch) -> Vector:
        """Add any offset to a combination of the columns, and round the result."""
        offset = self.offset(batch, self.known(batch)) if self.offsets else None
        return (values if offset is None else values + offset).high

    def block(self, batch: Batch, *, responses: bool = True) -> Block:
        """Return the batch's rows of [1 Φ Y] with their weights, or only of [1 Φ].

        A row in which an input is missing holds a NaN.
        """
        known = self.known(batch) if self.inner else {}
        dense_terms, sparse_terms = self._by_storage
        dense = [x for term in dense_terms if (x := term.in_full(batch, known)) is not None]
        block = Block(len(batch.positions), dense)
        if self._places is not None:
            block.places = self._places[responses]
            if isinstance(matrix := batch.columns.get(self.sparse_input or ""), Compressed):
                block.sparse = sparse_of_compressed(matrix)
            else:
                block.sparse = sparse_of_entries([t.entries(batch, known) for t in sparse_terms])
        if responses:
            offset = self.offset(batch, known) if self.offsets else None
            for response in self.responses:
                y = response.values(batch, known)
                dense.append(y if offset is None else y - offset)
            return self.weighted(block, batch)
        return block

    def weighted(self, block: Block, batch: Batch) -> Block:
        """Give a block the weights of its rows, each times its count."""
        if self.weights is not None:
            block.weights, block.weighting = self.weights.values(batch), self.weights.weighting
        return block if self.counts is None else all_copies(block, self.counts.values(batch))

    def copies(self, batch: Batch) -> Vector | None:
        """Return how many copies each row stands for, or None if there are no counts."""
        return None if self.counts is None else self.counts.values(batch)
