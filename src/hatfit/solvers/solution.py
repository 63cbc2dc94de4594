"""What every solver returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import copysign, nan, sqrt
from typing import NamedTuple

import numpy as np

from hatfit.engines.cross_products import CrossProducts
from hatfit.engines.problem import Problem
from hatfit.errors import ConvergenceError
from hatfit.numerics.arithmetic import HIGH, Stack, stack
from hatfit.numerics.types import Array, Floats, Mask, Vector
from hatfit.solvers.penalty import Penalty

# Past this the direct solver takes seconds on a sparse matrix, and conjugate gradients far less.
MOST_SPARSE_COLUMNS = 2_048


@dataclass(frozen=True, slots=True, eq=False)
class Factorization:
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
    unscaled_se
        Each coefficient's standard error if the noise had variance one.
    amplification
        That of its `Factor`, or NaN if that is no longer known.
    given
        The columns whose coefficients follow from the others by constraints. They are not kept.
    """

    kept: Mask
    root: Stack
    inverse: Stack
    user_inverse: Stack
    unscaled_se: Vector
    amplification: float = nan
    given: Mask | None = None

    @property
    def estimable(self) -> Mask:
        """The columns that have a coefficient."""
        return self.kept if self.given is None else self.kept | self.given

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return int(np.count_nonzero(self.kept))


class Binding(NamedTuple):
    """Some constraints: which are equalities, which bind, and the solution without them."""

    names: tuple[str, ...]
    equal: Mask
    active: Mask
    free: "Solution"


class Solution(NamedTuple):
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
    factorization
        None if the solver did not need it.
    penalty, effective_rank
        What was added to the sum of squares, and the trace of the hat matrix.
    binding
        Any constraints. The factorization is then that of the plane on which the active ones hold.
    """

    coef: Vector
    negated: Stack
    residual_norm: float
    explained_norm: float
    digits: float
    factorization: Factorization | None
    solver: str = "direct"
    converged: bool = True
    n_iter: int = 0
    history: Mapping[str, Array] | None = None
    penalty: Penalty | None = None
    effective_rank: float | None = None
    binding: Binding | None = None

    @property
    def is_refined(self) -> bool:
        """Whether conjugate gradients found every digit, in place of an affordable factor."""
        is_exact = self.solver == "cg" and self.digits >= 15
        return is_exact and self.factorization is None and len(self.coef) <= MOST_SPARSE_COLUMNS

    @property
    def ridge(self) -> float:
        """The λ of a ridge penalty, or zero."""
        return self.penalty.ridge if self.penalty else 0.0

    @property
    def standardized(self) -> bool:
        """Whether a ridge penalty is on standardised columns."""
        return self.penalty is not None and self.penalty.standardized

    @property
    def total_norm(self) -> float:
        """The root of the response's sum of squares, about its mean if there is an intercept."""
        return float(total_norm(self.explained_norm, np.fmax(self.residual_norm, 0.0)))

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


def explained_norm(total: float, residual: float) -> float:
    """Return the root of TSS − RSS, with its sign: a fit can be worse than no model at all."""
    return copysign(sqrt(abs(total - residual)) * sqrt(total + residual), total - residual)


def total_norm(explained: Floats | float, residual: Floats | float) -> Floats:
    """Return the root of the sum of two squares, of which the explained one may be negative."""
    with np.errstate(invalid="ignore"):
        less = np.sqrt(np.maximum(residual + explained, 0.0)) * np.sqrt(residual - explained)
    return np.where(np.less(explained, 0), less, np.hypot(explained, residual))


class Solved(NamedTuple):
    """A problem with a solution for each response.

    Attributes
    ----------
    problem
        It knows its sample, and its design is the one whose working columns the solutions use.
    cross_products
        If the solver made them. More rows can be added to them.
    dual_factorization
        That of the N × N form, which has the problem's rank and singular values.
    """

    problem: Problem
    solutions: Sequence[Solution]
    cross_products: CrossProducts | None = None
    dual_factorization: Factorization | None = None


class UnfinishedError(ConvergenceError):
    """An iteration that failed, with where it got to."""

    def __init__(self, message: str, solved: Solved) -> None:
        super().__init__(message)
        self.solved = solved
