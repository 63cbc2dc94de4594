"""Calibration: the inputs at which a fitted curve takes a measured value, with their intervals.

The interval holds every x whose prediction interval holds the measurement. For a line that is
Fieller's interval, and for any curve it covers exactly as often as the prediction interval does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hatfit.inference.roots import boundary, search_grid
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Indices, Mask, Matrix, Vector

_VALUES_PER_STEP = 1 << 21


@dataclass(frozen=True, eq=False)
class Calibration:
    """A fitted curve, ready to be inverted.

    Attributes
    ----------
    mean, error
        The curve and its standard error, at points in an array of any shape.
    least, greatest
        Where to look for roots.
    beyond
        Whether to look further out for a value that has none there.
    points
        How many points resolve the curve within that range.
    spread
        What each measurement's noise is multiplied by at some points.
    """

    mean: Callable[[Array], Double]
    error: Callable[[Array], Array]
    least: float
    greatest: float
    beyond: bool
    points: int
    spread: Callable[[Array], Array] = np.ones_like

    @cached_property
    def _grid(self) -> Vector:
        return search_grid(lambda x: self.mean(x).high, self.least, self.greatest, self.points)

    @cached_property
    def _on_grid(self) -> tuple[Double, Array, Array]:
        return self._at(self._grid)

    def _at(self, x: Array) -> tuple[Double, Array, Array]:
        return self.mean(x), self.error(x), self.spread(x)

    def invert(self, y: Vector, noise: Vector, critical: float) -> dict[str, Array]:
        """Return a row for each root of each measurement, or a row of NaN if it has none.

        `noise` is each measurement's standard deviation.
        """
        step = max(1, _VALUES_PER_STEP // len(self._grid))
        starts = range(0, max(1, len(y)), step)
        with np.errstate(all="ignore"):
            parts = [self._rows(y[i : i + step], noise[i : i + step], critical) for i in starts]
        for start, part in zip(starts, parts, strict=True):
            part["row"] += start
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _rows(self, y: Vector, noise: Vector, critical: float) -> dict[str, Array]:
        owner, x = self._roots(y)
        counts = np.bincount(owner, minlength=len(y))
        row = np.repeat(np.arange(len(y)), np.maximum(counts, 1))
        limits = self._limits(x, owner, y, noise, critical)
        found = np.full((4, len(row)), np.nan)
        found[:, counts[row] > 0] = x, self._standard_errors(x, noise[owner]), *limits
        named = dict(zip(("x", "se", "lower", "upper"), found, strict=True))
        return {"row": row, "y": y[row], "roots": counts[row], **named}

    def _roots(self, y: Vector) -> tuple[Indices, Vector]:
        """Return the roots in order, each with the number of its measurement."""
        gaps = _gap(self._on_grid[0], y[:, None])
        gaps[np.isinf(gaps)] = np.nan
        signs, grid = np.sign(gaps), self._grid
        # Where the curve is level at the value, only the first point counts.
        exact_owner, exact = np.nonzero(np.diff((signs == 0).view(np.int8), prepend=0) == 1)
        owner, cell = np.nonzero(signs[:, :-1] * signs[:, 1:] < 0)
        # Far out, a wave crosses without end. Only the nearest crossings can be reported.
        wanted = self._nearest(owner, grid[cell] / 2 + grid[cell + 1] / 2, 3)
        owner, cell = owner[wanted], cell[wanted]
        x = self._crossings(y[owner], cell, gaps[owner, cell], gaps[owner, cell + 1])
        owner, x = np.append(owner, exact_owner), np.append(x, grid[exact])
        order = np.lexsort((x, owner))
        order = order[~np.isnan(x[order])]
        owner, x = owner[order], x[order]
        inside = (self.least <= x) & (x <= self.greatest)
        homeless = np.bincount(owner[inside], minlength=len(y))[owner] == 0
        kept = inside | (self.beyond & homeless & self._nearest(owner, x, 1))
        return owner[kept], x[kept]

    def _nearest(self, owner: Indices, x: Vector, count: int) -> Mask:
        """Of sorted roots, mark those in the range and so many on each side of it."""
        group = 3 * owner + (x >= self.least) + (x > self.greatest)
        place = np.arange(len(x))
        from_first = place - np.searchsorted(group, group)
        from_last = np.searchsorted(group, group, side="right") - 1 - place
        return np.asarray(np.choose(group % 3, [from_last, 0, from_first]) < count)

    def _crossings(self, y: Vector, cell: Indices, before: Vector, after: Vector) -> Vector:
        """Return the float nearest to the root in each cell, or NaN if the curve jumps there."""
        left, right = self._grid[cell], self._grid[cell + 1]

        def not_yet(x: Matrix) -> Mask:
            return np.asarray(np.sign(before)[:, None] * _gap(self.mean(x), y[:, None]) > 0)

        pair = boundary(not_yet, left, right)
        misses = np.abs(_gap(self.mean(pair), y))
        continuous = misses.min(axis=0) < np.abs(after - before) / 1000
        continuous |= right - left < 4000 * np.spacing(np.abs(left))
        return np.where(continuous, np.where(misses[0] < misses[1], *pair), np.nan)

    def _limits(
        self, x: Vector, owner: Indices, y: Vector, noise: Vector, critical: float
    ) -> list[Vector]:
        """Walk out from each root until its measurement leaves the prediction interval."""

        def plausible(
            mean: Double, error: Array, spread: Array, of: Indices | slice = owner
        ) -> Mask:
            reach = critical * np.hypot(error, noise[of, None] * spread)
            return np.asarray(np.abs(_gap(mean, y[of, None])) <= reach)

        grid, refuted, limits = self._grid, ~plausible(*self._on_grid, slice(None)), []
        # A modelled noise may have no size at a root, as a power of x has none below zero.
        unknown = np.isnan(critical * noise[owner] * self.spread(x))
        for side in (-1, 1):
            # With the measurements' rows end to end, one search finds each root's next refutation.
            points, row = grid[::side], owner * len(grid)
            places = np.append(np.flatnonzero(refuted[:, ::side]), refuted.size)
            ahead = row + np.searchsorted(side * points, side * x, side="right")
            first = places[np.searchsorted(places, ahead)] - row
            first *= (bounded := first < len(grid))
            start = side * np.maximum(side * points[np.maximum(first - 1, 0)], side * x)
            stop = np.where(bounded, points[first], start)
            edge = boundary(lambda at: plausible(*self._at(at)), start, stop)[0]
            limit = np.where(bounded, edge, side * np.inf)
            limits.append(np.where(unknown, np.nan, limit))
        return limits

    def _standard_errors(self, x: Vector, noise: Vector) -> Vector:
        """Return the delta method's: the error in y, over the slope."""
        cell = np.clip(np.searchsorted(self._grid, x), 2, len(self._grid) - 2)
        step = (self._grid[cell + 1] - self._grid[cell - 2]) / 1024 + np.spacing(np.abs(x))
        left, right = x - step, x + step
        slope = (self.mean(right) - self.mean(left)).high / (right - left)
        return np.asarray(np.hypot(self.error(x), noise * self.spread(x)) / np.abs(slope))


def _gap(mean: Double, y: Array) -> Array:
    """Return ŷ − y. Near a root the first difference is exact, and the low part decides."""
    return np.asarray((mean.high - y) + (0.0 if mean.low is None else mean.low))
