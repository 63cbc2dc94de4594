"""Entries of the hat matrix, a block of rows at a time.

With q a row's weighted coordinates in the orthonormal basis, they are the products qᵢ·qⱼ. A row of
a factor has few entries but as many coordinates as there are levels, so there they are taken as
xᵢᵀ(ΦᵀWΦ)⁻¹xⱼ instead. They are in double-double, so that 1 − h keeps its digits.
"""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.counts import one_copy
from hatfit.engines.problem import Problem
from hatfit.errors import HatfitError
from hatfit.inference.estimate import Estimate
from hatfit.inference.orthonormal_fit import OrthonormalFit, exact_roots
from hatfit.inference.residuals import each_row
from hatfit.numerics.arithmetic import (
    HIGH,
    LOW,
    Pair,
    Stack,
    add_product,
    entries,
    entry,
    multiply,
    set_entries,
    set_entry,
    stack,
    two_sum,
)
from hatfit.numerics.block import Block
from hatfit.numerics.compile import inline, kernel
from hatfit.numerics.double import Double
from hatfit.numerics.gram import ROUNDING
from hatfit.numerics.products import combinations, combine, matmul
from hatfit.numerics.simd import LANES, broadcast
from hatfit.numerics.types import Floats, Indices, Matrix, Vector

if TYPE_CHECKING:
    from hatfit.absorb.variance import EffectsVariance

# A leverage that is surely this close to one counts as one, in a narrow and in a wide design.
_NEGLIGIBLE, _NEGLIGIBLE_IF_WIDE = 1e-28, 1e-18
_MARGIN = 16  # 1 − h must be so many times its rounding to count as more than zero.


def basis_rows(estimate: Estimate) -> Stack:
    """Return the basis vectors as combinations of all the columns of [1 Φ Y]."""
    basis, m = estimate.basis, estimate.design.predictors
    rows = stack(estimate.rank, estimate.design.size)
    rows[:, :, :m] = basis[:, :, :m]
    return rows


def coordinates(block: Block, basis: Stack) -> Matrix:
    """Return each weighted row's coordinates, which are accurate whatever the condition."""
    unweighted = combine(block, basis).high
    return unweighted if block.weights is None else unweighted * block.roots()[:, None]


@dataclass(frozen=True, slots=True)
class HatDiagonal:
    """Some rows' leverages h, and 1 − h. Within rounding of one, they are exactly 1 and 0.

    Attributes
    ----------
    inflation, error
        The greatest 1 / (1 − h) that is defined, and the greatest relative error in those. The
        inflation is infinite if a more accurate fit might not find the same leverages of one.
    """

    leverage: Vector
    complement: Vector
    inflation: float
    error: float


@dataclass(frozen=True, eq=False)
class Leverage:
    """Finds the diagonal of the symmetric hat matrix, and the entries beside it, from [1 Φ].

    Attributes
    ----------
    matrix
        The basis or, if `squared`, the inverse of the Gram matrix.
    error
        The most rounding in a leverage.
    effects
        Gives the part of any absorbed effects.
    """

    fit: OrthonormalFit
    matrix: Stack
    squared: bool
    width: int
    error: float
    effects: "EffectsVariance | None" = None

    @staticmethod
    def of(fit: OrthonormalFit, problem: Problem) -> "Leverage":
        """Prepare for a fit, by the cheaper way if that loses no digits."""
        design, basis = fit.design, fit.basis
        if design.absorbed:
            basis = basis.copy()
            basis[:, :, 0] = 0.0  # The effects' part includes that of a constant.
            return Leverage(fit, basis, False, fit.rank + 1, fit.basis_error, _effects(problem))
        dense = design.dense_size - len(design.response_names) + 1
        if fit.rank < 2 * dense + 8 or not fit.may_square:
            return Leverage(fit, basis, False, fit.rank + 1, fit.basis_error)
        inverse = matmul(Double.columns_of(basis, design.predictors).stacked(), basis)
        return Leverage(fit, inverse, True, dense, fit.basis_error + ROUNDING * fit.cancellation**2)

    def __call__(self, block: Block, batch: Batch) -> HatDiagonal:
        """Return each row's leverage: that of one copy, if it has a count."""
        block = one_copy(block, counts := self.fit.design.copies(batch))
        fit, (high, low) = self.fit, self._products(block, 0)[:, 0, : block.rows]
        complement, errors = 1.0 - high - low, np.array(self.error)
        if fit.vector_errors is not None:
            own = np.abs(coordinates(block, fit.basis)) * fit.vector_errors
            errors = np.minimum(errors, own.sum(axis=1))
        if self.effects is not None:
            own = self.effects.hat(batch)[0] / (1.0 if counts is None else counts)
            high, complement, errors = high + own, complement - own, errors + self.effects.error
        if not errors.ndim and (least := float(complement.min())) > _MARGIN * errors:
            return HatDiagonal(high, complement, 1 / least, float(errors) / least)
        alone = complement <= _MARGIN * errors
        inflations = 1 / np.where(alone, inf, complement)
        high[alone], complement[alone] = 1.0, 0.0
        is_sure = fit.final or self.error < (_NEGLIGIBLE_IF_WIDE if fit.is_wide else _NEGLIGIBLE)
        inflation = float(inflations.max(initial=1.0)) if is_sure else inf
        return HatDiagonal(high, complement, inflation, float((errors * inflations).max()))

    def beside(self, block: Block, batch: Batch) -> Vector:
        """Return the entry between each row and the next."""
        entries = self._products(block, 1)[HIGH, 0, : block.rows - 1]
        return entries if self.effects is None else entries + self.effects.hat(batch)[1, :-1]

    def _products(self, block: Block, lag: int) -> Stack:
        """Return the product of each row's coordinates with those `lag` rows later."""
        count, roots, out = block.rows - lag, exact_roots(block), stack(1, block.rows)
        if not self.squared:
            weighted = block.weights is not None
            _inner_products(combinations(block, self.matrix), lag, count, weighted, roots, out)
            return out
        dense = Double.side_by_side([Double(np.ones(block.rows)), *block.dense]).stacked()
        sparse = block.sparse
        places = np.arange(self.matrix.shape[1]) if block.places is None else block.places
        _bilinear(
            dense, len(places) - sparse.width, sparse.starts, sparse.columns, sparse.values,
            places, self.matrix, lag, count, roots, out,
        )  # fmt: skip
        return out


def leverage(estimate: Estimate) -> Vector:
    """Return the diagonal of the hat matrix."""
    fit = OrthonormalFit.of_one(estimate)
    of_rows = Leverage.of(fit, estimate.rows)
    return each_row(
        estimate, lambda v: of_rows(fit.predictors(v.block), v.batch).leverage, width=of_rows.width
    )


def has_leverage(estimate: Estimate) -> bool:
    """Tell whether the leverages can be found. Absorbed factors may have too many levels."""
    problem = estimate.rows
    try:
        return estimate.absorbed is None or _effects(problem) is not None
    except HatfitError:
        return False


def _effects(problem: Problem) -> "EffectsVariance":
    from hatfit.absorb.absorption import absorption_of

    return absorption_of(problem).variance


@kernel
def _inner_products(
    coordinates: Stack, lag: int, count: int, weighted: bool, roots: Stack, out: Stack
) -> None:
    for r in range(0, count, LANES):
        total = broadcast(0.0), broadcast(0.0)
        for k in range(coordinates.shape[1]):
            a, b = entries(coordinates, k, r), entries(coordinates, k, r + lag)
            if weighted:  # Before the product, which could otherwise overflow.
                a, b = multiply(a, entries(roots, 0, r)), multiply(b, entries(roots, 0, r + lag))
            total = add_product(total, a, b)
        set_entries(out, 0, r, two_sum(total[0], total[1]))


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
    count: int,
    roots: Stack,
    out: Stack,
) -> None:
    for r in range(count):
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
        weight = multiply(entry(roots, 0, r), entry(roots, 0, r + lag))
        set_entry(out, 0, r, multiply(two_sum(total[0], total[1]), weight))
