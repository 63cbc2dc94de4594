"""The rows that stand for a penalty: √λ L for each block, with a zero in place of the 1."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import sqrt

import numpy as np

from hatfit.numerics.arithmetic import HIGH, LOW, Stack, stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import EXACT_ERROR, Gram
from hatfit.numerics.products import matmul
from hatfit.numerics.scaling import FACTS, FIRST_SCALE, HIGHEST, LOWEST, NOISE, SCALE
from hatfit.solvers.direct import Layout
from hatfit.solvers.passes import Blocks
from hatfit.solvers.penalty import Penalty, PenaltyBlock

_UNSCALED = 1e-70, 1e70  # A Gram matrix holds squares within this range as they are.


@dataclass(frozen=True, eq=False)
class PenaltyRows:
    """The passes over those rows."""

    layout: Layout
    penalty: Penalty

    def gram(self) -> Gram:
        """Return the Gram matrix. It is written down at once if it is diagonal and in range."""
        size, (block, *others), (least, most) = self.layout.size, self.penalty.blocks, _UNSCALED
        if others or self.layout.expansion is not None or np.ndim(block.rows) == 2:  # type: ignore[arg-type]
            return self._held.gram().uncentred()
        squares = Double(np.array(block.strength))
        if block.rows is not None:
            squares = squares * Double(block.rows) * Double(block.rows)
        if not least < squares.high.min() <= squares.high.max() < most:
            return self._held.gram().uncentred()
        matrix, j = stack(size + 3, size), np.arange(block.columns.start, block.columns.stop)
        matrix[HIGH, j, j] = squares.high
        if squares.low is not None:
            matrix[LOW, j, j] = squares.low
        facts = np.zeros((FACTS, matrix.shape[2]))
        facts[SCALE], facts[LOWEST], facts[HIGHEST] = FIRST_SCALE, np.inf, -np.inf
        facts[SCALE, j], facts[NOISE, j] = 1.0, EXACT_ERROR * squares.high
        return Gram(size, len(j), matrix, facts)

    def transformed_gram(self, matrix: Stack) -> Gram:
        """Return the Gram matrix of the first column and of each combination in `matrix`."""
        return self._held.transformed_gram(_without_ones(matrix)).uncentred()

    def residual_products(self, matrix: Stack) -> Stack:
        """Return Σ r x for each column x, then Σ r², for each combination r in `matrix`."""
        return _without_ones(self._held.residual_products(_without_ones(matrix)))

    @cached_property
    def _held(self) -> Blocks:
        """The rows in full, in the working columns."""
        blocks = [Block(len(rows.high), [rows]) for rows in map(self.rows_of, self.penalty.blocks)]
        return Blocks.held(lambda: blocks)

    def rows_of(self, block: PenaltyBlock) -> Double:
        """Return the rows of one block, in the working columns that follow the ones."""
        size, expansion, columns = self.layout.size, self.layout.expansion, block.columns
        if (
            expansion is None
        ):  # Each of these rows takes a user's coefficient from the working ones.
            rows = Double(np.eye(len(columns), size - 1, columns.start - 1))
        else:
            rows = Double.columns_of(expansion[:, 1:size], columns.stop)[columns.start :]
        if block.rows is not None and block.rows.ndim == 2:
            rows = Double.rows_of(matmul(Double(block.rows).stacked(), rows.stacked()), size - 1)
        high = sqrt(block.strength)
        low = (
            float(Fraction(block.strength) / Fraction(high) - Fraction(high)) / 2
        )  # Newton's step.
        roots = Double(np.full((len(rows.high), 1), high), np.full((len(rows.high), 1), low))
        if block.rows is not None and block.rows.ndim == 1:
            roots = roots * Double(block.rows[:, None])
        return rows * roots


def _without_ones(matrix: Stack) -> Stack:
    matrix = matrix.copy()
    matrix[:, :, 0] = 0.0
    return matrix
