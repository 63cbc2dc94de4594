"""The moments of one input, in a form that merges without losing digits.

Sums of powers lose digits exponentially with the degree. The Jacobi matrix, which holds the
three-term recurrence of the data's orthogonal polynomials, carries the same information stably.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hatfit.numerics.types import Vector


@dataclass(frozen=True)
class Moments:
    """The Jacobi matrix of ``x - origin``, of one more row than the degree.

    ``diagonal[0]`` is the mean of ``x - origin``, and ``beside[0]`` its root mean square deviation.
    """

    count: int
    least: float
    greatest: float
    origin: float
    diagonal: Vector
    beside: Vector

    @staticmethod
    def of(x: Vector, degree: int, counts: Vector | None = None) -> "Moments":
        """Summarise some values, each perhaps repeated, up to the power ``2 * degree + 1``."""
        least, greatest = float(x.min()), float(x.max())
        with np.errstate(over="ignore"):  # Any origin within the range will do.
            origin = min(max(float(np.average(x, weights=counts)), least), greatest)
        unit = _unit(greatest - least)
        scaled = (x - origin) / unit
        start = np.ones(len(x)) if counts is None else np.sqrt(counts)
        diagonal, beside = _lanczos(lambda v: scaled * v, start, degree)
        count = len(x) if counts is None else int(counts.sum())
        return Moments(count, least, greatest, origin, unit * diagonal, unit * beside)

    def merge(self, other: "Moments") -> "Moments":
        """Summarise both sets of values. Each matrix stands in for the values that it came from."""
        count, size = self.count + other.count, len(self.diagonal)
        least, greatest = min(self.least, other.least), max(self.greatest, other.greatest)
        origin = self.origin + (other.origin - self.origin) * (other.count / count)
        unit = _unit(greatest - least)
        both = np.concatenate([m.diagonal + (m.origin - origin) for m in (self, other)]) / unit
        links = np.concatenate([self.beside, [0.0], other.beside]) / unit

        def times(v: Vector) -> Vector:
            product = both * v
            product[1:] += links * v[:-1]
            product[:-1] += links * v[1:]
            return product

        start = np.zeros(2 * size)
        start[::size] = np.sqrt([float(self.count), float(other.count)])
        diagonal, beside = _lanczos(times, start, size - 1)
        return Moments(count, least, greatest, origin, unit * diagonal, unit * beside)


def _unit(spread: float) -> float:
    """Return a power of two near `spread`: dividing by it is exact, and keeps squares in range."""
    return float(np.ldexp(0.5, np.frexp(spread)[1]))


def _lanczos(
    times: Callable[[Vector], Vector], start: Vector, degree: int
) -> tuple[Vector, Vector]:
    """Return the two diagonals of a symmetric operator's tridiagonal form, begun at `start`."""
    diagonal, beside = np.zeros(degree + 1), np.zeros(degree)
    current = start / np.sqrt(np.square(start).sum())
    following = times(current)
    for k in range(degree + 1):
        diagonal[k] = (current * following).sum()
        if k == degree:
            break
        following -= diagonal[k] * current
        beside[k] = np.sqrt(np.square(following).sum())
        if beside[k] == 0:
            break
        following /= beside[k]
        current, following = following, times(following) - beside[k] * current
    return diagonal, beside
