"""Conjugate gradients, and what its steps reveal about the curvature of the loss."""

from collections.abc import Iterator
from math import inf, sqrt

import numpy as np

from hatfit.numerics.types import Vector
from hatfit.solvers.iterative.objective import Objective, Point
from hatfit.solvers.iterative.vectors import dot, norm

# Once the squared gradient has fallen so far, its recurrence holds only rounding.
_RESTART = 1e-26
_FLATTEST = 1e-16  # A curvature below this share of another cannot be told from zero.
_BY_INDEX = 2


class Recurrence:
    """Conjugate gradients from one point, for a caller that multiplies `direction` by H.

    `is_spent` tells when they must start again, from a gradient that is computed afresh.
    """

    def __init__(self, point: Point, least: float = inf) -> None:
        self.point, self.least, self.direction = point, least, -point.gradient
        self.is_spent = False
        self._squares = self._first = dot(point.gradient, point.gradient)
        # The step lengths and ratios give Lanczos's tridiagonal matrix, and so the Ritz values.
        self._carried, self._diagonal, self._off_diagonal = 0.0, list[float](), list[float]()

    def advance(self, product: Vector) -> Point:
        """Take the step along the direction, given the Hessian times it."""
        point, squares, diagonal = self.point, self._squares, self._diagonal
        if not (curvature := dot(self.direction, product)) > 0:
            self.is_spent = True
            return point
        step = squares / curvature
        z, gradient = point.z + step * self.direction, point.gradient + step * product
        diagonal.append(1 / step + self._carried)
        if len(diagonal) < 32 or not len(diagonal) % 8:
            least = min(self.least, _eigenvalue(diagonal, self._off_diagonal, 0))
            self.least = max(_FLATTEST * diagonal[0], least)
        loss = max(point.loss - step * squares / 2, 0.0)
        self.point, self._squares = (
            Point(z, gradient, loss, self.least, True),
            dot(gradient, gradient),
        )
        ratio, self.is_spent = self._squares / squares, self._squares <= _RESTART * self._first
        self.direction, self._carried = ratio * self.direction - gradient, ratio / step
        self._off_diagonal.append(sqrt(ratio) / step)
        return self.point


def conjugate_steps(objective: Objective, point: Point) -> Iterator[Point]:
    """Yield the iterates of conjugate gradients, each from one pass."""
    steps = Recurrence(point)
    while True:
        yield steps.advance(objective.hessian_product(steps.direction))
        if steps.is_spent:
            steps = Recurrence(objective.at(steps.point.z), steps.least)


def largest_curvature(objective: Objective, precision: float = 1e-2) -> float:
    """Return the largest eigenvalue of the Hessian, by Lanczos's method."""
    if objective.is_orthonormal:
        return 1.0
    vector = np.random.default_rng(0).standard_normal(objective.size)
    length, previous = norm(vector), np.zeros(objective.size)
    largest, diagonal, off_diagonal = 0.0, [], list[float]()
    for k in range(min(objective.size, 200)):
        vector = vector / length
        product = objective.hessian_product(vector)
        diagonal.append(dot(vector, product))
        before, largest = largest, _eigenvalue(diagonal, off_diagonal, k)
        vector, previous = product - diagonal[-1] * vector - length * previous, vector
        length = norm(vector)
        if not length > 1e-12 * largest or (k >= 5 and largest - before <= precision * largest):
            break
        off_diagonal.append(length)
    return largest or 1.0


def _eigenvalue(diagonal: list[float], off_diagonal: list[float], k: int) -> float:
    """Return the k-th smallest eigenvalue of a symmetric tridiagonal matrix."""
    if not off_diagonal or not np.isfinite(diagonal[-1] + off_diagonal[-1]):
        return diagonal[-1]
    # SciPy's wrapper of this routine takes longer than an iteration of a small problem.
    from scipy.linalg.lapack import dstebz

    unit = max(diagonal)
    scaled = np.divide(diagonal, unit), np.divide(off_diagonal, unit)
    return unit * float(dstebz(*scaled, _BY_INDEX, 0.0, 0.0, k + 1, k + 1, 0.0, "E")[1][0])
