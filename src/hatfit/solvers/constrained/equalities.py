"""Least squares on the plane where some equations hold.

The equations give some coefficients in terms of the others: β = β₀ + Zγ. The sum of squares exceeds
its free minimum by ‖R(β − β̂)‖², so the rows of the factor R stand in for the data, and γ is the
solution of a small least-squares problem.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hatfit.design.design import Design
from hatfit.numerics.arithmetic import HIGH, stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul
from hatfit.numerics.types import Mask
from hatfit.solvers.constrained.elimination import Echelon
from hatfit.solvers.passes import Blocks, Columns
from hatfit.solvers.solution import Factorization


def times(a: Double, b: Double) -> Double:
    """Return the product of two matrices."""
    return Double.rows_of(matmul(a.stacked(), b.stacked()), b.high.shape[1])


def transposed(matrix: Double) -> Double:
    """Return a matrix's transpose."""
    return matrix.rearranged(np.transpose)


@dataclass(frozen=True, eq=False)
class Plane:
    """The working coefficients that satisfy some equations, given the `free` factorization."""

    design: Design
    free: Factorization
    echelon: Echelon

    @cached_property
    def root(self) -> Double:
        """R, without the rows of aliased columns."""
        return Double.rows_of(self.free.root, self.design.predictors)[self.free.kept]

    @cached_property
    def _unknown(self) -> Mask:
        """The columns whose coefficients make up γ."""
        unknown: Mask = np.arange(self.design.predictors) >= self.design.shown.start
        unknown[self.echelon.pivots] = False
        return unknown

    @cached_property
    def _directions(self) -> Double:
        """Zᵀ: how all the coefficients change with each of γ."""
        unknown, echelon = self._unknown, self.echelon
        parts = np.array([np.eye(len(unknown))[unknown], np.zeros((unknown.sum(), len(unknown)))])
        moved = -transposed(echelon.rows[:, unknown])
        parts[:, :, echelon.pivots] = moved.high, moved.low
        return Double(*parts)

    @cached_property
    def _factored(self) -> tuple[Mask, Double]:
        """Which of γ are kept, and the rows that combine [1 Φ] into their basis or into zero."""
        directions, count = self._directions, int(self._unknown.sum())
        columns = times(self.root, transposed(directions))
        is_full_rank = self.free.rank == self.design.predictors - self.design.shown.start
        precision = self.design.precision[: self.design.predictors] * (not is_full_rank)
        terms = np.abs(directions.high) @ (np.hypot.reduce(self.root.high, initial=0.0) * precision)
        vanishes = np.hypot.reduce(columns.high, initial=0.0) <= 32 * terms
        rows = max(1, len(columns.high))
        dense = np.zeros((2, rows, count + 1))  # The direct solver wants a response, and a row.
        dense[:, : len(columns.high), :count] = np.array([columns.high, columns.low]) * ~vanishes
        layout = Columns(count + 2, count + 1, False, np.r_[0.0, precision[self._unknown], 0.0])
        small = Blocks.held(lambda: [Block(rows, [Double(*dense)])]).solve(layout)[0].factorization
        assert small is not None
        return small.kept[1:], times(Double.rows_of(small.inverse, count + 1)[1:, 1:], directions)

    @cached_property
    def factorization(self) -> Factorization:
        """The basis of the columns that are still free. Its root is that of all the columns."""
        m, expansion, (kept_unknown, rows) = (
            len(self._unknown),
            self.design.expansion,
            self._factored,
        )
        kept, inverse = self._unknown.copy(), stack(m, m)
        kept[self._unknown] = kept_unknown
        inverse[:, self._unknown] = rows.stacked()
        user = inverse if expansion is None else matmul(inverse, expansion[:, :m])
        if expansion is not None:  # What is left of a coefficient that the equations fix.
            terms = np.abs(inverse[HIGH, :, :m]) @ np.abs(expansion[HIGH, :m])
            user *= np.abs(user[HIGH]) > 1e-26 * terms
        given = np.zeros(m, bool)
        given[self.echelon.pivots] = True
        errors = np.hypot.reduce(user[HIGH, kept, :m], initial=0.0)
        errors = np.where(kept | given, errors, np.nan)
        return Factorization(
            kept, self.free.root, inverse, user, errors, self.free.amplification, given
        )

    def nearest(self, free: Double) -> tuple[Double, Double]:
        """Return the best coefficients on the plane for each row of free ones, and R(β̂ − β)."""
        start = np.zeros((2, *free.high.shape))
        start[:, :, self.echelon.pivots] = np.array(
            [self.echelon.limits.high, self.echelon.limits.low]
        )[:, None]
        coef, root = Double(*start), transposed(self.root)
        basis = self._factored[1][self._factored[0]]
        vectors = transposed(times(basis, root))
        for _ in range(2):  # The second step removes what the basis lacks of being orthonormal.
            coef = coef + times(times(times(free - coef, root), vectors), basis)
        return coef, times(free - coef, root)
