"""The rows that stand for a penalty: √λ·eⱼ for each coefficient, with a zero in place of the 1."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import sqrt

import numpy as np

from hatfit.numerics.arithmetic import HIGH, LOW, Stack, stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import EXACT_ERROR, Gram
from hatfit.numerics.scaling import FACTS, FIRST_SCALE, HIGHEST, LOWEST, NOISE, SCALE
from hatfit.numerics.types import Vector
from hatfit.solvers.direct import Layout
from hatfit.solvers.passes import Blocks

_UNSCALED = 1e-70, 1e70  # A Gram matrix holds squares within this range as they are.


@dataclass(frozen=True, eq=False)
class PenaltyRows:
    """The passes over those rows.

    Attributes
    ----------
    scales
        What each of the user's coefficients of Φ is multiplied by in the penalty, or None for 1.
    """

    layout: Layout
    strength: float
    scales: Vector | None

    @property
    def roots(self) -> Vector | float:
        """The root of each coefficient's penalty, in float64."""
        return sqrt(self.strength) if self.scales is None else sqrt(self.strength) * self.scales

    def gram(self) -> Gram:
        """Return the Gram matrix. It is written down at once if it is diagonal and in range."""
        size, m, (least, most) = self.layout.size, self.layout.predictors, _UNSCALED
        squares = Double(np.array(self.strength))
        if self.scales is not None:
            squares = squares * Double(self.scales) * Double(self.scales)
        in_range = least < squares.high.min() and squares.high.max() < most
        if self.layout.expansion is not None or not in_range:
            return self._held.gram().uncentred()
        matrix, j = stack(size + 3, size), np.arange(1, m)
        matrix[HIGH, j, j] = squares.high
        if squares.low is not None:
            matrix[LOW, j, j] = squares.low
        facts = np.zeros((FACTS, matrix.shape[2]))
        facts[SCALE], facts[LOWEST], facts[HIGHEST] = FIRST_SCALE, np.inf, -np.inf
        facts[SCALE, 1:m], facts[NOISE, 1:m] = 1.0, EXACT_ERROR * squares.high
        return Gram(size, m - 1, matrix, facts)

    def transformed_gram(self, matrix: Stack) -> Gram:
        """Return the Gram matrix of the first column and of each combination in `matrix`."""
        return self._held.transformed_gram(_without_ones(matrix)).uncentred()

    def residual_products(self, matrix: Stack) -> Stack:
        """Return Σ r x for each column x, then Σ r², for each combination r in `matrix`."""
        return _without_ones(self._held.residual_products(_without_ones(matrix)))

    @cached_property
    def _held(self) -> Blocks:
        """The rows in full. Each takes a user's coefficient from the working ones."""
        size, m, expansion = self.layout.size, self.layout.predictors, self.layout.expansion
        high = sqrt(self.strength)
        low = float(Fraction(self.strength) / Fraction(high) - Fraction(high)) / 2  # Newton's step.
        roots = Double(np.full(m - 1, high), np.full(m - 1, low))
        if self.scales is not None:
            roots = roots * Double(self.scales)
        if expansion is None:
            rows = roots.rearranged(lambda part: np.eye(m - 1, size - 1) * part[:, None])
        else:
            rows = Double.columns_of(expansion[:, 1:size], m)[1:] * roots[:, None]
        return Blocks.held(lambda: [Block(m - 1, [rows])])


def _without_ones(matrix: Stack) -> Stack:
    matrix = matrix.copy()
    matrix[:, :, 0] = 0.0
    return matrix
