"""The sum of squares and the likelihood at any coefficients, from the factor alone.

With b the minimiser and R the factor, RSS + penalty exceeds its least value by ‖R(β − b)‖², and
its gradient is 2RᵀR(β − b). Neither has a term that cancels, however large the response's mean.
"""

from dataclasses import dataclass, replace

import numpy as np

from hatfit.errors import HatfitError
from hatfit.inference.estimate import Estimate
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.double import Double
from hatfit.numerics.products import added, matmul, times_transposed
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.penalized.augmented import users_columns
from hatfit.solvers.penalized.rows import PenaltyRows

_ARRIVED_DIGITS = 12.0  # An iteration with so many stands in for the minimiser.


def unconstrained(estimate: Estimate) -> Estimate:
    """Return the estimate at which J's gradient is zero, with the classical covariance."""
    solution = estimate.solution
    if solution.binding is not None:
        solution = solution.binding.free
    elif solution.history is not None or solution.n_iter:
        if estimate.problem is not None or estimate.minimiser is not None:
            solution = estimate._factored
        elif not (solution.converged and solution.digits >= _ARRIVED_DIGITS):
            raise HatfitError(
                "the likelihood is not available: the iteration stopped short of the minimiser, "
                "and this model no longer holds its data.\n  Ask the fit before it is saved, or "
                'fit with solver="direct".'
            )
    elif solution.factorization is None:
        solution = estimate._factored
    return replace(estimate, solution=solution, sandwich=None, minimiser=None)


def has_likelihood(estimate: Estimate) -> bool:
    """Tell whether the noise is Gaussian, which an M-estimate does not assume."""
    return estimate.noise is None or estimate.noise.likelihood is not None


def is_off_peak(estimate: Estimate) -> bool:
    """Tell whether a constraint or an unfinished iteration keeps a fit from J's minimiser."""
    binding = estimate.solution.binding
    return not estimate.solution.converged or (binding is not None and bool(binding.active.any()))


@dataclass(frozen=True, eq=False)
class SumOfSquares:
    """RSS and J as functions of the user's coefficients.

    Attributes
    ----------
    best
        The estimate at the minimiser.
    users
        Each of the user's columns in terms of the working ones, or None if they are the same.
    """

    best: Estimate
    users: Stack | None

    @staticmethod
    def of(estimate: Estimate) -> "SumOfSquares":
        """Prepare for a fit."""
        design, best = estimate.design, unconstrained(estimate)
        blocks = best.solution.penalty.blocks if best.solution.penalty else ()
        if any(block.rows is not None and np.isnan(block.rows).any() for block in blocks):
            raise HatfitError(
                "the likelihood is not available: this model was saved without the scales of its "
                "standardised ridge.\n  Fit it to the data again."
            )
        if design.expansion is None:
            return SumOfSquares(best, None)
        return SumOfSquares(best, users_columns(design)[:, : design.predictors])

    def __call__(self, coef: Matrix) -> tuple[Vector, Matrix]:
        """Return √RSS and J's gradient for each row of coefficients."""
        best, design, users = self.best, self.best.design, self.users
        m, factorization = design.predictors, best.factorization
        rows = Double(np.pad(coef, ((0, 0), (design.shown.start, 0)))).stacked()
        rows = (rows if users is None else matmul(rows, users))[:, :, :m]
        steps = added(rows, best.solution.negated[:, :, :m])
        root = factorization.root[:, factorization.kept]
        moves = times_transposed(steps, root, m)[:, :, : factorization.rank]
        slopes = matmul(moves, root)
        slopes = slopes if users is None else times_transposed(slopes, users, m)
        gradient = (Double.rows_of(slopes, m) / float(best.nobs)).high[:, design.shown]

        least = Double(np.full((len(coef), 1), best.residual_norm))
        gains, losses = [least, Double(*moves)], []
        if best.solution.penalty is not None:  # Its rows are among the factor's.
            gains.append(self._penalty_terms(-best.solution.negated[:, :, :m].repeat(len(coef), 1)))
            losses.append(self._penalty_terms(rows))
        return _root_of_squares(gains, losses), gradient

    def _penalty_terms(self, working: Stack) -> Double:
        """Return √λ L(m − β) for each row of working coefficients."""
        design, penalty = self.best.design, self.best.solution.penalty
        assert penalty is not None
        residuals = np.zeros((2, working.shape[1], design.size))
        residuals[:, :, : design.predictors] = -working
        residuals[HIGH, :, design.predictors] = 1.0
        return Double(*PenaltyRows(design, penalty).applied(residuals))


def _root_of_squares(gains: list[Double], losses: list[Double]) -> Vector:
    """Return, for each row, the root of the sum of squares of some terms less that of others."""
    terms = Double.side_by_side(gains + losses)
    signs = np.ones(terms.high.shape[1])
    signs[sum(each.high.shape[1] for each in gains) :] = -1.0
    units = np.ldexp(1.0, np.frexp(np.abs(terms.high).max(axis=1))[1] - 1)
    terms = terms.rearranged(lambda part: part / units[:, None])
    total = times_transposed((terms * terms).stacked(), Double(signs).stacked(), len(signs))
    return np.asarray(units * np.sqrt(np.maximum(total[HIGH, :, 0], 0.0)))
