"""Sums of the design's columns over groups of rows, in double-double."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.design import Design
from hatfit.design.terms import Term
from hatfit.design.variables import Known, Numeric
from hatfit.numerics.arithmetic import HIGH, LOW, two_sum
from hatfit.numerics.block import Block
from hatfit.numerics.compile import kernel
from hatfit.numerics.double import Double
from hatfit.numerics.products import residual_products
from hatfit.numerics.types import Floats, Indices, Vector

_NONE, _NO_PLACES = np.zeros(0), np.zeros(0, np.int64)


class Placed(NamedTuple):
    """A term, and the first of the entries of L that it adds to."""

    term: Term
    start: int


def placed_terms(design: Design) -> list[Placed]:
    """Return the terms. An offset is one that adds to the constant."""
    offsets = (Term((Numeric(x, (str(x),)),), (False,)) for x in design.offsets)
    terms = [Placed(term, columns.start) for term, columns in design.placed() if columns]
    return terms + [Placed(term, design.predictors) for term in offsets]


def totals(
    terms: Iterable[Placed],
    batch: Batch,
    known: Known,
    groups: Indices,
    shape: tuple[int, int],
    weights: Vector | None = None,
) -> Double:
    """Return a matrix with a row for each group: the sums of the terms' columns over its rows."""
    out = np.zeros((2, *shape))
    for term, start in terms:
        if term.has_factor:
            entries = term.entries(batch, known)
            values, columns = entries.values or Double(np.ones(len(batch))), entries.columns
        else:
            values, columns = term.numbers(batch, known) or Double(_NONE), None
        values = Double.side_by_side([values])
        values = values if weights is None else values * Double(weights[:, None])
        if shape[0] == 1 and columns is None:  # Products with a residual of one are sums, in SIMD.
            block, ones = Block(len(batch), [values]), Double(np.eye(1, term.width + 1)).stacked()
            values = Double.rows_of(residual_products(block, ones), term.width + 1)[:, 1:]
        for j in range(values.high.shape[1]):
            own = values[:, j].rearranged(np.ascontiguousarray)
            places = _NO_PLACES if columns is None else np.ascontiguousarray(columns[:, j])
            first = start + j * (columns is None)
            _add(own.high, _NONE if own.low is None else own.low, groups, places, first, out)
    return Double(out[HIGH]) + Double(np.nan_to_num(out[LOW]))


@kernel
def _add(
    high: Vector, low: Vector, groups: Indices, places: Indices, first: int, out: Floats
) -> None:
    for i in range(len(high)):
        place = places[i] if len(places) else 0
        if place >= 0:  # A row at a baseline has no column.
            g, j = np.uint64(groups[i]), np.uint64(first + place)
            out[HIGH, g, j], error = two_sum(out[HIGH, g, j], high[i])
            out[LOW, g, j] += error + low[i] if len(low) else error
