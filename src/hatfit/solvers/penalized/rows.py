"""The rows that stand for a penalty: √λ [L Lm] for each block, below the data's [1 Φ Y]."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import sqrt

import numpy as np

from hatfit.numerics.arithmetic import HIGH, LOW, Stack, stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import EXACT_ERROR, Gram
from hatfit.numerics.products import matmul, times_transposed
from hatfit.numerics.scaling import FACTS, FIRST_SCALE, HIGHEST, LOWEST, NOISE, SCALE
from hatfit.numerics.types import Vector
from hatfit.solvers.direct import Layout
from hatfit.solvers.passes import gram_of, overflow
from hatfit.solvers.penalty import Penalty, PenaltyBlock

_UNSCALED = 1e-70, 1e70  # A Gram matrix holds squares within this range as they are.


@dataclass(frozen=True, eq=False)
class PenaltyRows:
    """The passes over those rows."""

    layout: Layout
    penalty: Penalty

    @cached_property
    def matrix(self) -> Stack:
        """The rows in full, in the working columns."""
        size, m, expansion = self.layout.size, self.layout.predictors, self.layout.expansion
        rows = np.concatenate([users_rows(block, m, size) for block in self.penalty.blocks], axis=1)
        return rows if expansion is None else times_transposed(rows, expansion, size)

    def rows_of(self, block: PenaltyBlock) -> Double:
        """Return the rows of one block, in the working columns that follow the ones."""
        matrix = PenaltyRows(self.layout, Penalty((block,))).matrix
        return Double(*np.ascontiguousarray(matrix[:, :, 1 : self.layout.size]))

    def gram(self) -> Gram:
        """Return the Gram matrix. That of a ridge is written down at once if it is in range."""
        size, block, (least, most) = self.layout.size, self.penalty.blocks[0], _UNSCALED
        if self.penalty.kind == "ridge" and self.layout.expansion is None:
            squares = Double(np.array(block.strength))
            if block.rows is not None:
                squares = squares * Double(block.rows) * Double(block.rows)
            if least < squares.high.min() <= squares.high.max() < most:
                gram, j = empty_gram(size, len(block.columns)), np.array(block.columns)
                gram.matrix[HIGH, j, j] = squares.high
                gram.matrix[LOW, j, j] = 0.0 if squares.low is None else squares.low
                gram.facts[SCALE, j], gram.facts[NOISE, j] = 1.0, EXACT_ERROR * squares.high
                return gram
        return _gram_of(self.matrix[:, :, :size])

    def transformed_gram(self, matrix: Stack) -> Gram:
        """Return the Gram matrix of the first column and of each combination in `matrix`."""
        columns = self.applied(matrix).transpose(0, 2, 1)
        return _gram_of(np.concatenate([self.matrix[:, :, :1], columns], axis=2))

    def residual_products(self, matrix: Stack) -> Stack:
        """Return Σ r x for each column x, then Σ r², for each combination r in `matrix`."""
        size, residuals = self.layout.size, self.applied(matrix)
        products = stack(matrix.shape[1], size + 1)
        products[:, :, :size] = matmul(residuals, self.matrix)[:, :, :size]
        squares = times_transposed(residuals, residuals, residuals.shape[2])
        products[:, :, size] = squares.diagonal(axis1=1, axis2=2)
        return products

    def applied(self, matrix: Stack) -> Stack:
        """Return the values on these rows of each combination in `matrix`, one to a row."""
        inner = min(self.layout.size, matrix.shape[2])
        return times_transposed(matrix, self.matrix, inner)[:, :, : self.matrix.shape[1]]

    def norms(self, matrix: Stack) -> Vector:
        """Return the norm of each combination. That of a residual is the root of the penalty."""
        return np.asarray(np.hypot.reduce(self.applied(matrix)[HIGH], axis=1, initial=0.0))


def users_rows(block: PenaltyBlock, predictors: int, size: int) -> Stack:
    """Return the rows of one block, in the user's columns."""
    high = sqrt(block.strength)
    low = float(Fraction(block.strength) / Fraction(high) - Fraction(high)) / 2  # Newton's step.
    own = Double(np.ones(len(block.columns)) if block.rows is None else block.rows, block.low)
    own = own * Double(np.array(high), np.array(low))
    if own.high.ndim == 1:
        used = np.flatnonzero(own.high)
        rows = stack(len(used), size)
        rows[:, np.arange(len(used)), block.columns.start + used] = own.stacked()[:, 0, used]
    else:
        rows = stack(len(own.high), size)
        rows[:, :, block.at] = own.stacked()[:, :, : len(block.columns)]
    if block.mean is not None:
        targets = times_transposed(rows[:, :, block.at], block.mean.stacked(), len(block.columns))
        rows[:, :, predictors:size] = targets[:, :, :1]
    return rows


def empty_gram(size: int, rows: int) -> Gram:
    """Return a Gram matrix of zeros, to be filled in."""
    matrix = stack(size + 3, size)
    facts = np.zeros((FACTS, matrix.shape[2]))
    facts[SCALE], facts[LOWEST], facts[HIGHEST] = FIRST_SCALE, np.inf, -np.inf
    return Gram(size, rows, matrix, facts)


def _gram_of(rows: Stack) -> Gram:
    """Return the Gram matrix of rows whose first column is zero below the first row.

    A Gram matrix has its first column eliminated, and so such a first row is its own first row.
    """
    count, size = rows.shape[1:]
    touches, rest = bool(rows[HIGH, 0, 0]), rows[:, :, 1:].copy()
    if touches:
        rest[:, 0] = 0.0
    gram = gram_of(Block(count, [Double(*rest)]), overflow).uncentred()
    if touches:
        gram.matrix[:, 0, :size] = rows[:, 0] * np.sign(rows[HIGH, 0, 0])
    return gram
