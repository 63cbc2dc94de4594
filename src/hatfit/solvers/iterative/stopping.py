"""The one stopping rule: the fitted values are within `tol` · ‖r‖ of the minimiser's.

That distance, the *error*, is √(gᵀH⁻¹g) for gradient g and Hessian H. The loss then exceeds its
minimum by a share of tol². A small step or a small gradient proves nothing of the kind.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from math import inf, sqrt

from hatfit.numerics.types import Vector
from hatfit.solvers.iterative.krylov import conjugate_steps
from hatfit.solvers.iterative.objective import Objective, Point
from hatfit.solvers.iterative.vectors import dot, norm

_LONGEST_SEARCH = 200
EXACT_FIT = 1e-12  # An exact fit leaves no residual to compare with, so this share of y stands in.


@dataclass(frozen=True, slots=True)
class ErrorEstimate:
    """What a fresh pass at an iterate found, in the units of the objective.

    Attributes
    ----------
    curvature
        A lower bound, in the reference's coordinates, or 0 if none is known.
    proves_rank
        Whether that bound holds in every direction, and not only in the span of the rows.
    """

    error: float
    loss: float
    curvature: float
    converged: bool
    proves_rank: bool = False


def allowed_error(tol: float, loss: float, rms: float) -> float:
    """Return the error to stop at, given the response's root mean square."""
    return max(tol * sqrt(2 * loss), max(tol * tol, min(tol, EXACT_FIT)) * rms)


@dataclass(eq=False)
class Stopping:
    """Guesses the error from each gradient at no cost, and measures it before believing it.

    Attributes
    ----------
    reference
        Returns the loss in the best coordinates that there are, and where an iterate is in them.
    certify
        Returns a lower bound on the curvature there, if it can. That costs passes.
    rms
        The root mean square of the response, in the units of the objective.
    """

    objective: Objective
    reference: Callable[[Vector], tuple[Objective, Vector]]
    certify: Callable[[], float | None]
    tol: float
    rms: float
    _curvature: float = inf  # The least met, in the solver's coordinates.
    _flattest: float = inf  # The least known, in the reference's.

    def reached(self, point: Point, iteration: int) -> ErrorEstimate | None:
        """Return the estimate if the iterate has converged."""
        if not self.tol:
            return None
        if point.curvature > 0:
            self._curvature = min(self._curvature, point.curvature)
        squares = dot(point.gradient, point.gradient)
        curvature = 1.0 if self.objective.is_orthonormal else self._curvature
        # Rounding can make a curvature look too small, so now and then the guess is ignored.
        is_due = iteration >= 64 and not iteration & (iteration - 1)
        # CG's recurrence for the loss ends in rounding, so only its gradient tells of an exact fit.
        loss = inf if point.is_ritz else point.loss
        if _bound(squares, curvature, loss) > self._goal(point.loss) and not is_due:
            return None
        found = self.measure(point)
        if not found.converged and squares and found.error:
            self._curvature = min(self._curvature, squares / found.error / found.error / 2)
        return found if found.converged else None

    def measure(self, point: Point) -> ErrorEstimate:
        """Estimate the error from the data. One that seems small enough is then certified."""
        reference, z = self.reference(point.z)
        is_ritz = reference is self.objective and point.is_ritz
        fresh = point if reference is self.objective and not is_ritz else reference.at(z)
        goal, met = self._goal(fresh.loss), point.curvature if is_ritz else None
        if reference.is_orthonormal:
            error = norm(fresh.gradient)
            return ErrorEstimate(error, fresh.loss, 1.0, bool(self.tol) and error <= goal)
        error, bound = self._error(reference, fresh, met), None
        if self.tol and error <= goal and (bound := self.certify()) and bound < self._flattest:
            self._flattest = bound
            error = self._error(reference, fresh, met)
        converged = bool(self.tol) and error <= goal
        return ErrorEstimate(error, fresh.loss, bound or 0.0, converged, converged and bool(bound))

    def _error(self, reference: Objective, fresh: Point, met: float | None) -> float:
        squares, goal = dot(fresh.gradient, fresh.gradient), self._goal(fresh.loss)
        if met or not squares:
            return _bound(squares, min(met or inf, self._flattest), fresh.loss)
        if not self.tol or not goal < sqrt(2 * fresh.loss) < inf:
            return sqrt(2 * fresh.loss)
        return self._remaining(reference, fresh, goal)

    def _remaining(self, reference: Objective, start: Point, goal: float) -> float:
        """Measure the error by how far conjugate gradients can still lower the loss."""
        gained, previous, left = 0.0, start, inf
        first = dot(start.gradient, start.gradient)
        for point in islice(conjugate_steps(reference, start), _LONGEST_SEARCH):
            gained -= dot(point.z - previous.z, previous.gradient)
            previous, squares = point, dot(point.gradient, point.gradient)
            if not 0 < point.curvature < inf:
                break
            left = squares / min(self._flattest, point.curvature)
            is_settled = squares <= 1e-6 * first and left <= max(gained, goal * goal / 4)
            if is_settled or gained > goal * goal:
                break
        return sqrt(min(max(gained, 0.0) + left, 2 * start.loss))

    def _goal(self, loss: float) -> float:
        return allowed_error(self.tol, loss, self.rms)


def _bound(squares: float, curvature: float, loss: float) -> float:
    """Return the largest error that a gradient allows. The loss cannot fall below zero."""
    if curvature == inf:
        return sqrt(2 * loss) if squares else 0.0
    return sqrt(min(squares / curvature, 2 * loss))
