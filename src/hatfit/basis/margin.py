"""The cubic splines of one input that a smooth is made of, and their roughness.

They are B-splines with the conditions at the ends folded in. So they stay local, which keeps them
well conditioned, and they sum to one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hatfit.basis.bspline import bsplines, linear_beyond
from hatfit.numerics.types import Matrix, Vector


@dataclass(frozen=True, eq=False)
class Margin:
    """Natural splines on rising `knots`, or with a `period` cyclic ones.

    The last knot of a cycle is one period after the first. Two natural knots give a line.
    """

    knots: Vector
    period: float = 0.0

    @property
    def size(self) -> int:
        """The number of functions."""
        return len(self.knots) - bool(self.period)

    def wrapped(self, high: Vector, low: Vector | float = 0.0) -> Vector:
        """Return the distance from the first knot, within one period if there is one."""
        if not self.period:
            return (high - float(self.knots[0])) + low
        # Each remainder is exact, however many cycles have passed.
        phase = np.fmod(high, self.period) - np.fmod(self.knots[0], self.period) + low
        return np.asarray(phase - self.period * np.floor(phase / self.period))

    def values(self, high: Vector, low: Vector) -> Matrix:
        """Return functions by rows. Beyond its knots, a natural spline goes on straight."""
        if self.period:
            values = bsplines(self.wrapped(high, low), np.zeros(len(high)), self._padded, 3)
            for j in range(self.size, len(values)):
                values[j % self.size] += values[j]
            return values[: self.size]
        if self.size == 2:
            share = self.wrapped(high, low) / (self.knots[1] - self.knots[0])
            return np.array([1.0 - share, share])
        values, knots = linear_beyond(high, low, self._padded), self.knots
        # Zero curvature at an end ties the outermost coefficient to the next two.
        for end, step in (0, 1), (-1, -1):
            ratio = (knots[end + step] - knots[end]) / (knots[end + 2 * step] - knots[end])
            values[end + step] += (1.0 + ratio) * values[end]
            values[end + 2 * step] -= ratio * values[end]
        return values[1:-1]

    @cached_property
    def _padded(self) -> Vector:
        """The knots and three more at each end. A cycle's are measured from its first."""
        if not self.period:
            return np.concatenate([self.knots[[0, 0, 0]], self.knots, self.knots[[-1, -1, -1]]])
        turns, places = np.divmod(np.arange(-3, self.size + 4), self.size)
        return np.asarray((self.knots[places] - self.knots[0]) + turns * self.period)

    def at_knots(self) -> Matrix:
        """Return the matrix that takes coefficients to the spline's values at its knots."""
        return self.values(self.knots[: self.size], np.zeros(self.size)).T

    def roughness(self) -> Matrix:
        """Return L, of full row rank, with ‖Lβ‖² = ∫f″² if the knots span an interval of one."""
        size, span = self.size, self.knots[-1] - self.knots[0]
        if size == 2 and not self.period:
            return np.zeros((0, 2))
        t, gaps = self._padded, np.diff(self.knots) / span
        # A spline's derivative is a spline, whose coefficients are divided differences of its own.
        # A natural one has no curvature at its ends, so its outermost coefficients are not needed.
        each = np.arange(len(t) - 4)
        places = each % size if self.period else (each - 1).clip(0, size - 1)
        slopes = 3 * np.diff(np.eye(size)[places], axis=0) / ((t[4:-1] - t[1:-4]) / span)[:, None]
        curvatures = 2 * np.diff(slopes, axis=0) / ((t[4:-2] - t[2:-4]) / span)[:, None]
        # f″ is linear between the knots, so its square integrates to a tridiagonal form.
        mass = np.diag(np.append(gaps, 0.0) + np.append(0.0, gaps)) / 3
        mass += (np.diag(gaps, 1) + np.diag(gaps, -1)) / 6
        if not self.period:
            return np.asarray(np.linalg.cholesky(mass[1:-1, 1:-1]).T @ curvatures[1:-1])
        # Only a constant is free of curvature, so the columns sum to zero, and one is redundant.
        root = np.linalg.qr(np.linalg.cholesky(mass).T @ curvatures[:, 1:]).R
        return np.column_stack([-root.sum(axis=1), root])
