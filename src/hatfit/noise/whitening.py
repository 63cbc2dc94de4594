"""Whitened rows as blocks.

The ones of a block are implicit. So a whitened row [c, z] is stored as the columns z / c with the
root c, in double-double. Rounding the root only scales the whole row, which costs no digits.
"""

import numpy as np

from hatfit.numerics.arithmetic import add, product
from hatfit.numerics.block import NO_SPARSE, ROOTS, Block, Sparse
from hatfit.numerics.compile import kernel, read_only
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices, Matrix, Vector


def differenced(block: Block, before: Block, a: Vector, s: Vector) -> Block:
    """Return each weighted row less `a` times its weighted partner, over `s`."""
    roots = block.roots()
    share = a * before.roots() / roots
    share[share == 1.0] = np.nextafter(1.0, 0.0)  # The ones must not vanish.
    ones = 1.0 - Double(share)
    own = 1.0 / ones
    other = own * Double(-share)
    factors = np.array([own.high, own.low, other.high, other.low])
    dense = [_mixed(x, y, factors) for x, y in zip(block.dense, before.dense, strict=True)]
    sparse = block.sparse
    if sparse is not NO_SPARSE:
        sparse = _sparse_sum(sparse, own, before.sparse, other)
    return Block(block.rows, dense, roots * ones.high / s, ROOTS, sparse, block.places)


def _mixed(x: Double, y: Double, factors: Matrix) -> Double:
    """Return a x + b y, given the high and low parts of each row's a and b."""
    shape = x.high.T.shape
    parts = [
        read_only(np.zeros(shape) if part is None else np.asarray(part.T, np.float64))
        for part in (x.high, x.low, y.high, y.low)
    ]
    high, low = np.empty(shape), np.empty(shape)
    _mix(factors, *(part.reshape(-1, shape[-1]) for part in (*parts, high, low)))
    return Double(high.T, low.T)


@kernel
def _mix(
    factors: Matrix, x: Matrix, x_low: Matrix, y: Matrix, y_low: Matrix, high: Matrix, low: Matrix
) -> None:
    for j in range(len(x)):
        for r in range(x.shape[1]):
            first = product((x[j, r], x_low[j, r]), (factors[0, r], factors[1, r]))
            second = product((y[j, r], y_low[j, r]), (factors[2, r], factors[3, r]))
            high[j, r], low[j, r] = add(first, second)


def _entries(sparse: Sparse, factors: Double) -> tuple[Indices, Double]:
    """Return each entry's place, counted row by row, and its value times its row's factor."""
    rows = np.repeat(np.arange(len(sparse.starts) - 1), np.diff(sparse.starts))
    used = np.flatnonzero(sparse.columns >= 0)
    values = Double(*sparse.values[:, used]) * factors[rows[used]]
    return rows[used] * sparse.width + sparse.columns[used], values


def _sparse_sum(a: Sparse, a_factors: Double, b: Sparse, b_factors: Double) -> Sparse:
    """Add two matrices, whose rows are first multiplied by some factors."""
    both = _entries(a, a_factors), _entries(b, b_factors)
    places = np.union1d(both[0][0], both[1][0])
    parts = np.zeros((2, 2, len(places)))
    for part, (own, values) in zip(parts, both, strict=True):
        part[:, np.searchsorted(places, own)] = values.high, values.low
    total = Double(*parts[0]) + Double(*parts[1])
    starts = np.searchsorted(places, np.arange(len(a.starts)) * a.width)
    return Sparse(a.width, starts, places % max(a.width, 1), np.array([total.high, total.low]))


def over_ones(whitened: Double) -> tuple[Vector, Double]:
    """Return the roots and the columns that stand for a whitened [1 Φ Y]."""
    ones = np.array([whitened.high[:, 0], whitened[:, 0].low])
    least = 2.0**-110 * np.abs(ones[0]).max()
    ones[:, np.abs(ones[0]) < least] = [[least], [0.0]]  # The ones must not vanish.
    return ones[0], whitened[:, 1:] / Double(*ones)[:, None]
