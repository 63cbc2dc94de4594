"""Entries of the hat matrix, a block of rows at a time.

With q a row's weighted coordinates in the orthonormal basis, they are the products qᵢ·qⱼ. A row of
a factor has few entries but as many coordinates as there are levels, so there they are taken as
xᵢᵀ(ΦᵀWΦ)⁻¹xⱼ instead.
"""

from dataclasses import dataclass

import numpy as np

from hatfit.inference.estimate import Estimate
from hatfit.inference.residuals import each_row
from hatfit.numerics.arithmetic import HIGH, LOW, Pair, Stack, add_product, entry, stack, two_sum
from hatfit.numerics.block import Block
from hatfit.numerics.compile import inline, kernel
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine, matmul
from hatfit.numerics.types import Floats, Indices, Matrix, Vector

_NEARLY_ONE = 1.0 - 1e-12  # Above this, 1 − h is little more than rounding.
_TAME_CONDITION, _TAME_LENGTH = 1e7, 1e100


def basis_rows(estimate: Estimate) -> Stack:
    """Return the basis vectors as combinations of all the columns of [1 Φ Y]."""
    m, rows = estimate.design.predictors, stack(estimate.rank, estimate.design.size)
    rows[:, :, :m] = estimate.basis[:, :, :m]
    return rows


def coordinates(block: Block, basis: Stack) -> Matrix:
    """Return each weighted row's coordinates, which are accurate whatever the condition."""
    unweighted = combine(block, basis).high
    return unweighted if block.weights is None else unweighted * block.roots()[:, None]


def is_tame(estimate: Estimate) -> bool:
    """Tell whether double-double has the digits and the range to square the design's columns."""
    m, kept = estimate.design.predictors, estimate.geometry.kept
    lengths = np.hypot.reduce(estimate.geometry.root[HIGH, :, :m], axis=0)
    in_range = (lengths < _TAME_LENGTH).all() and (lengths[kept] > 1 / _TAME_LENGTH).all()
    cancelling = np.abs(estimate.basis[HIGH, :, :m] * lengths).max(initial=0.0)
    return bool(in_range and cancelling < _TAME_CONDITION)


@dataclass(frozen=True, eq=False)
class Leverage:
    """Finds the diagonal of the symmetric hat matrix, and the entries beside it.

    `matrix` is the basis or, if `squared`, the inverse of the Gram matrix.
    """

    matrix: Stack
    squared: bool
    width: int

    @staticmethod
    def of(estimate: Estimate) -> "Leverage":
        """Prepare for a fit, by the cheaper way if that loses no digits."""
        design, basis = estimate.design, basis_rows(estimate)
        if estimate.rank < 2 * design.dense_size + 8 or not _squares_in_range(estimate):
            return Leverage(basis, False, estimate.rank + 1)
        transposed = Double.columns_of(basis, design.size).stacked()
        return Leverage(matmul(transposed, basis), True, design.dense_size)

    def __call__(self, block: Block) -> Vector:
        """Return each row's leverage."""
        values = self.products(block, 0)
        values[values > _NEARLY_ONE] = 1.0
        return values

    def products(self, block: Block, lag: int) -> Vector:
        """Return the product of each row's coordinates with those `lag` rows later."""
        count = block.rows - lag
        if not self.squared:
            q = coordinates(block, self.matrix)
            return np.asarray(np.einsum("ij,ij->i", q[:count], q[lag:]))
        dense = Double.side_by_side([Double(np.ones(block.rows)), *block.dense]).stacked()
        sparse, out, roots = block.sparse, np.empty(count), block.roots()
        places = np.arange(self.matrix.shape[1]) if block.places is None else block.places
        _bilinear(
            dense, len(places) - sparse.width, sparse.starts, sparse.columns, sparse.values,
            places, self.matrix, lag, out,
        )  # fmt: skip
        return out * roots[:count] * roots[lag:]


def _squares_in_range(estimate: Estimate) -> bool:
    typical_log_weight = estimate.sample.log_weights / estimate.sample.rows
    return abs(typical_log_weight) < 100 and is_tame(estimate)


def leverage(estimate: Estimate) -> Vector:
    """Return the diagonal of the hat matrix."""
    of_block = Leverage.of(estimate)
    return each_row(estimate, lambda visit: of_block(visit.block), width=of_block.width)


@inline
def _row_product(
    dense: Stack,
    width: int,
    starts: Indices,
    columns: Indices,
    values: Floats,
    places: Indices,
    matrix: Stack,
    i: int,
    r: int,
) -> Pair:
    """Return row i of the matrix times row r of the block."""
    total = (0.0, 0.0)
    for j in range(width):
        total = add_product(total, entry(dense, r, j), entry(matrix, i, places[j]))
    for a in range(starts[r], starts[r + 1]):
        if columns[a] >= 0:
            value = values[HIGH, a], values[LOW, a]
            total = add_product(total, value, entry(matrix, i, places[width + columns[a]]))
    return two_sum(total[0], total[1])


@kernel
def _bilinear(
    dense: Stack,
    width: int,
    starts: Indices,
    columns: Indices,
    values: Floats,
    places: Indices,
    matrix: Stack,
    lag: int,
    out: Vector,
) -> None:
    for r in range(len(out)):
        total = (0.0, 0.0)
        for k in range(width + starts[r + 1] - starts[r]):
            a = starts[r] + k - width
            if k < width or columns[a] >= 0:
                i = places[k if k < width else width + columns[a]]
                value = entry(dense, r, k) if k < width else (values[HIGH, a], values[LOW, a])
                row = _row_product(
                    dense, width, starts, columns, values, places, matrix, i, r + lag
                )
                total = add_product(total, value, row)
        out[r] = total[0] + total[1]
