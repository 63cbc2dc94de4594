"""What every solver returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import hypot, sqrt

import numpy as np

from hatfit.numerics.arithmetic import HIGH, Stack, stack
from hatfit.numerics.types import Array, Mask, Vector


@dataclass(slots=True, eq=False)
class Geometry:
    """An orthonormal basis of the weighted columns of [1 Φ], shared by all responses.

    Each matrix has a row for each column of [1 Φ], and what lies further right is not part of it.

    Attributes
    ----------
    kept
        The columns in the model: not the aliased ones, nor the ones without an intercept.
    root
        Upper triangular: ``root[k, j]`` is working column j's component along basis vector k.
    inverse
        Lower triangular: row k combines the working columns into basis vector k, or into zero if
        column k is aliased.
    user_inverse
        The same, as combinations of the user's columns.
    unit_errors
        Each coefficient's standard error if the noise had variance one.
    """

    kept: Mask
    root: Stack
    inverse: Stack
    user_inverse: Stack
    unit_errors: Vector

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return int(np.count_nonzero(self.kept))


@dataclass(slots=True, eq=False)
class Solution:
    """The minimiser for one response.

    Attributes
    ----------
    coef
        The user's coefficients of [1 Φ]: NaN where aliased, and first of all without an intercept.
    negated
        One row: minus the coefficients of the working columns, which are zero where aliased.
    residual_norm
        √RSS. Norms are kept in place of squares, which overflow at 1e154. It is NaN if the rows
        could not be read again, and too few of its digits are known.
    explained_norm
        The root of the sum of squares that the model explains, beyond the intercept if it has one.
        It is negative if an unfinished iteration is worse than no model at all.
    digits
        How many digits of the coefficients, their errors and the residual norm are right.
    geometry
        None if the solver did not need it.
    ridge, standardized, effective_rank
        The penalty λ, whether it is on standardised columns, and the trace of the hat matrix.
    owes_geometry
        Whether this stands in for the direct solver's, so that it is shown and saved with one.
    """

    coef: Vector
    negated: Stack
    residual_norm: float
    explained_norm: float
    digits: float
    geometry: Geometry | None
    solver: str = "direct"
    converged: bool = True
    n_iter: int = 0
    history: Mapping[str, Array] | None = None
    ridge: float = 0.0
    standardized: bool = False
    effective_rank: float | None = None
    owes_geometry: bool = False

    @property
    def total_norm(self) -> float:
        """The root of the response's sum of squares, about its mean if there is an intercept."""
        explained, residual = self.explained_norm, self.residual_norm
        if explained < 0:
            return sqrt(max(residual + explained, 0.0)) * sqrt(residual - explained)
        return hypot(explained, residual)

    def fitted_row(self, size: int) -> Stack:
        """Return the combination of `size` columns, [1 Φ] first, that gives the fitted values."""
        row = stack(1, size)
        row[:, :, : len(self.coef)] = -self.negated[:, :, : len(self.coef)]
        return row

    def residual_row(self, size: int, response: int) -> Stack:
        """Return the combination of [1 Φ Y] that gives the residuals of one response."""
        row = -self.fitted_row(size)
        row[HIGH, 0, len(self.coef) + response] = 1.0
        return row
