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
from hatfit.solvers.iterative.vectors import dot

_LONGEST_PROBE = 200
FLOOR = 1e-12  # An exact fit leaves no residual to compare with, so this share of y stands in.


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a fresh look at an iterate found, in the units of the objective.

    Attributes
    ----------
    curvature
        The least that is known, in the judge's coordinates.
    """

    error: float
    loss: float
    curvature: float
    converged: bool


@dataclass(eq=False)
class Stopping:
    """Guesses the error from each gradient at no cost, and measures it before believing it.

    Attributes
    ----------
    judge
        Returns the loss in the best coordinates that there are, and where an iterate is in them.
    spread
        The root mean square of the response, in the units of the objective.
    """

    objective: Objective
    judge: Callable[[Vector], tuple[Objective, Vector]]
    tol: float
    spread: float
    _curvature: float = inf  # The least met, in the solver's coordinates.
    _flattest: float = inf  # The least that a probe has met, in the judge's.

    def reached(self, point: Point, iteration: int) -> Verdict | None:
        """Return the verdict if the iterate has converged."""
        if not self.tol:
            return None
        if point.curvature > 0:
            self._curvature = min(self._curvature, point.curvature)
        squares = dot(point.gradient, point.gradient)
        curvature = 1.0 if self.objective.whitened else self._curvature
        guess = _bound(squares, curvature, point.loss)
        # Rounding can make a curvature look too small, so now and then a guess is not needed.
        if guess > self._goal(point.loss) and (iteration < 64 or iteration & (iteration - 1)):
            return None
        verdict = self.measure(point)
        if not verdict.converged and squares and verdict.error:
            self._curvature = min(self._curvature, squares / verdict.error / verdict.error / 2)
        return verdict if verdict.converged else None

    def measure(self, point: Point) -> Verdict:
        """Estimate the error from the data. The search ends early if it is clearly too large."""
        judge, z = self.judge(point.z)
        own = judge is self.objective
        fresh = point if own and not point.explored else judge.at(z)
        squares, goal = dot(fresh.gradient, fresh.gradient), self._goal(fresh.loss)
        if judge.whitened or not squares:
            error, curvature = sqrt(squares), 1.0
        elif own and point.explored and point.curvature > 0:
            error, curvature = _bound(squares, point.curvature, fresh.loss), point.curvature
        elif self.tol and sqrt(2 * fresh.loss) > goal:
            error, curvature = _probe(judge, fresh, goal, self._flattest)
            self._flattest = curvature or self._flattest
        else:
            error, curvature = sqrt(2 * fresh.loss), 0.0
        return Verdict(error, fresh.loss, curvature, bool(self.tol) and error <= goal)

    def _goal(self, loss: float) -> float:
        return max(self.tol * sqrt(2 * loss), min(self.tol, FLOOR) * self.spread)


def _bound(squares: float, curvature: float, loss: float) -> float:
    """Return the largest error that a gradient allows. The loss cannot fall below zero."""
    if curvature == inf:
        return sqrt(2 * loss) if squares else 0.0
    return sqrt(min(squares / curvature, 2 * loss))


def _probe(judge: Objective, start: Point, goal: float, known: float) -> tuple[float, float]:
    """Measure the error by how far conjugate gradients can still lower the loss."""
    gained, previous, left, curvature = 0.0, start, inf, 0.0
    first = dot(start.gradient, start.gradient)
    for point in islice(conjugate_steps(judge, start), _LONGEST_PROBE):
        gained -= dot(point.z - previous.z, previous.gradient)
        previous, squares = point, dot(point.gradient, point.gradient)
        if not 0 < point.curvature < inf:
            break
        curvature = min(known, point.curvature)
        left = squares / curvature
        if squares <= 1e-6 * first and left <= max(gained, goal * goal / 4):
            break
        if gained > goal * goal:
            return sqrt(min(gained + left, 2 * start.loss)), 0.0
    return sqrt(min(max(gained, 0.0) + left, 2 * start.loss)), curvature
