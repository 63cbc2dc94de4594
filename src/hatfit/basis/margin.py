"""The cubic splines of one input that a smooth is made of, and their roughness.

They are B-splines with the conditions at the ends folded in. So they stay local, which keeps them
well conditioned, and they sum to one. They are tabulated as a cubic for each gap between knots.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hatfit.basis.bspline import bsplines, locate
from hatfit.numerics.compile import kernel
from hatfit.numerics.types import Floats, Indices, Matrix, Vector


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

    def values(self, high: Vector, low: Vector, less: Vector | None = None) -> Matrix:
        """Return functions by rows, each `less` a constant."""
        values = np.empty((self.size, len(high)))
        values[:] = 0.0 if less is None else -less[:, None]
        self._add(high, low, values)
        if (missing := np.isnan(high)).any():
            values[:, missing] = np.nan
        return values

    def slopes(self, high: Vector, low: Vector) -> Matrix:
        """Return the derivatives, as functions by rows."""
        values, (places, _, cubics) = np.zeros((self.size, len(high))), self._pieces
        rates = np.roll(cubics * np.arange(4), -1, axis=2) / places[:, 1, None, None]
        self._add(high, low, values, rates)
        values[:, np.isnan(high)] = np.nan
        return values

    def totals(self, x: Vector) -> Vector:
        """Return each function's sum over some values."""
        totals = np.zeros((self.size, 1))
        self._add(np.array(x), np.zeros(len(x)), totals)
        return totals[:, 0]

    def _add(self, high: Vector, low: Vector, out: Matrix, cubics: Floats | None = None) -> None:
        if self.period:
            high, low = self.wrapped(high, low), np.zeros(len(high))
        piece = np.zeros(len(high), np.int64)
        locate(high, low, self._padded[3:-3], piece)
        places, slots, own = self._pieces
        _add_cubics(high, low, piece, places, slots, own if cubics is None else cubics, out)

    @cached_property
    def _padded(self) -> Vector:
        """The knots and three more at each end. A cycle's are measured from its first."""
        if not self.period:
            return np.concatenate([self.knots[[0, 0, 0]], self.knots, self.knots[[-1, -1, -1]]])
        turns, places = np.divmod(np.arange(-3, self.size + 4), self.size)
        return np.asarray((self.knots[places] - self.knots[0]) + turns * self.period)

    def _widths(self, count: int) -> Matrix:
        """Return the length of each run of so many gaps, as a column, if the knots span one."""
        t = self._padded
        return np.asarray((t[4 : count - 4] - t[4 - count : -4]) / (t[-4] - t[3]))[:, None]

    def _bspline_coefficients(self) -> Matrix:
        """Return each function, one to a column, in terms of the B-splines."""
        size, knots = self.size, self.knots
        if self.period:
            return np.eye(size)[np.arange(size + 3) % size]
        if size == 2:
            return np.linspace([1.0, 0.0], [0.0, 1.0], 4)
        matrix = np.eye(size + 2, size, -1)
        # Zero curvature at an end ties the outermost coefficient to the next two.
        for end, step in (0, 1), (-1, -1):
            ratio = (knots[end + step] - knots[end]) / (knots[end + 2 * step] - knots[end])
            matrix[end, [end, end + step]] = 1.0 + ratio, -ratio
        return matrix

    @cached_property
    def _derivatives(self) -> tuple[Matrix, Matrix, Matrix]:
        """The functions, their slopes and their curvatures, with a row for each knot."""
        coefficients, knots = self._bspline_coefficients(), self._padded[3:-3]
        values = bsplines(knots, np.zeros(len(knots)), self._padded, 3).T @ coefficients
        # A spline's derivative is a spline, whose coefficients are divided differences of its own.
        first = 3 * np.diff(coefficients, axis=0) / self._widths(3)
        curvatures = 2 * np.diff(first, axis=0) / self._widths(2)
        if not self.period:
            curvatures[[0, -1]] = 0.0
        before = np.diff(self._padded[2:-3])[:, None] / (knots[-1] - knots[0])
        return values, first[:-1] + curvatures * before / 2, curvatures

    @cached_property
    def _pieces(self) -> tuple[Matrix, Indices, Floats]:
        """Each piece's start and width, the functions that are not zero on it, and their cubics.

        The first and last pieces are the tangents beyond the knots.
        """
        (values, slopes, curvatures), knots = self._derivatives, self._padded[3:-3]
        at = np.append(0, np.arange(len(knots)))
        gap = at.clip(max=len(knots) - 2)
        h = self._widths(1)[gap]
        bend, following = curvatures[at] * h * h, curvatures[gap + 1] * h * h
        cubics = np.stack([values[at], slopes[at] * h, bend / 2, (following - bend) / 6], axis=2)
        cubics[[0, -1], :, 2:] = 0.0
        slots = np.argsort(-np.abs(cubics).sum(axis=2), kind="stable")[:, :4].copy()
        own = np.take_along_axis(cubics, slots[:, :, None], axis=1)
        return np.column_stack([knots[at], np.diff(knots)[gap]]), slots, np.ascontiguousarray(own)

    def at_knots(self) -> Matrix:
        """Return the matrix that takes coefficients to the spline's values at its knots."""
        return self._derivatives[0][: self.size]

    def roughness(self) -> Matrix:
        """Return L, of full row rank, with ‖Lβ‖² = ∫f″² if the knots span an interval of one."""
        gaps, curvatures = self._widths(1)[:, 0], self._derivatives[2]
        # f″ is linear between the knots, so its square integrates to a tridiagonal form.
        mass = np.diag(np.append(gaps, 0.0) + np.append(0.0, gaps)) / 3
        mass += (np.diag(gaps, 1) + np.diag(gaps, -1)) / 6
        if not self.period:
            return np.asarray(np.linalg.cholesky(mass[1:-1, 1:-1]).T @ curvatures[1:-1])
        # Only a constant is free of curvature, so the columns sum to zero, and one is redundant.
        root = np.linalg.qr(np.linalg.cholesky(mass).T @ curvatures[:, 1:]).R
        return np.column_stack([-root.sum(axis=1), root])


@kernel
def _add_cubics(
    high: Vector,
    low: Vector,
    piece: Indices,
    places: Matrix,
    slots: Indices,
    cubics: Floats,
    out: Matrix,
) -> None:
    """Add each row's non-zero functions to its own column of `out`, or to the only one."""
    step = int(out.shape[1] > 1)
    for i in range(len(high)):
        p, column = np.uint64(piece[i]), np.uint64(i * step)
        u = ((high[i] - places[p, 0]) + low[i]) / places[p, 1]
        for r in range(slots.shape[1]):
            upper = cubics[p, r, 2] + u * cubics[p, r, 3]
            value = cubics[p, r, 0] + u * (cubics[p, r, 1] + u * upper)
            out[np.uint64(slots[p, r]), column] += value
