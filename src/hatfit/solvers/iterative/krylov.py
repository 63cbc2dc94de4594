"""Conjugate gradients, and what its steps reveal about the curvature of the loss."""

from collections.abc import Iterator
from itertools import count
from math import inf, sqrt

import numpy as np

from hatfit.solvers.iterative.objective import Objective, Point
from hatfit.solvers.iterative.vectors import dot, norm

# Once the squared gradient has fallen so far, its recurrence holds only rounding.
_RESTART = 1e-26
_FLATTEST = 1e-16  # A curvature below this share of another cannot be told from zero.
_BY_INDEX = 2


def conjugate_steps(objective: Objective, point: Point) -> Iterator[Point]:
    """Yield the iterates of conjugate gradients, each from one pass."""
    least = inf
    while True:
        z, gradient, loss = point.z, point.gradient, point.loss
        direction, squares = -gradient, dot(gradient, gradient)
        floor, carried, diagonal, off_diagonal = _RESTART * squares, 0.0, [], list[float]()
        for k in count(1):
            product = objective.hessian_product(direction)
            if not (curvature := dot(direction, product)) > 0:
                yield point
                break
            step = squares / curvature
            z, gradient = z + step * direction, gradient + step * product
            loss = max(loss - step * squares / 2, 0.0)
            # The step lengths and ratios are those of Lanczos's tridiagonal matrix.
            diagonal.append(1 / step + carried)
            if k < 32 or not k % 8:
                least = min(least, _eigenvalue(diagonal, off_diagonal, 0))
                least = max(_FLATTEST * diagonal[0], least)
            yield (point := Point(z, gradient, loss, least, is_ritz=True))
            ratio = dot(gradient, gradient) / squares
            if (squares := squares * ratio) <= floor:
                break
            direction, carried = ratio * direction - gradient, ratio / step
            off_diagonal.append(sqrt(ratio) / step)
        point = objective.at(point.z)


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
