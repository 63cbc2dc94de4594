"""Searching a curve of one variable, for many targets at once."""

from collections.abc import Callable

import numpy as np

from hatfit.numerics.types import Array, Mask, Matrix, Vector

_POINTS_PER_STEP = 2048
_SIGN = np.uint64(1 << 63)
_OCTAVES = np.exp2(np.arange(-60, 181) / 6)  # From a thousandth to a billion.


def boundary(holds: Callable[[Matrix], Mask], start: Vector, stop: Vector) -> Matrix:
    """Return neighbouring floats between which a test that holds at `start` first fails.

    It is taken to fail at `stop`, which may lie on either side. The test is given a row of points
    for each search. Dividing the floats by rank, not by value, bounds the steps at any magnitude.

    Examples
    --------
    >>> boundary(lambda x: x * x < 2, np.zeros(1), np.full(1, 1e150)).tolist()
    [[1.414213562373095], [1.4142135623730951]]
    """
    sign, searches = np.where(stop < start, -1.0, 1.0), np.arange(len(start))
    low, high = _ranks(sign * start), _ranks(sign * stop)
    sections = np.uint64(np.clip(_POINTS_PER_STEP // max(1, len(start)), 2, 256))
    while (high > low + np.uint64(1)).any():
        step = np.maximum((high - low) // sections, np.uint64(1))
        points = low[:, None] + step[:, None] * np.arange(sections + 1, dtype=np.uint64)
        points = np.minimum(points, high[:, None])
        points[:, -1] = high
        failed = points == high[:, None]
        failed[:, 1:-1] |= ~holds(sign[:, None] * _floats(points[:, 1:-1]))
        first = failed[:, 1:].argmax(axis=1) + 1
        low, high = points[searches, first - 1], points[searches, first]
    return np.asarray(sign * _floats(np.array([low, high])))


def _ranks(values: Vector) -> Array:
    bits = (values + 0.0).view(np.uint64)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _floats(ranks: Array) -> Array:
    return np.where(ranks >= _SIGN, ranks ^ _SIGN, ~ranks).view(np.float64)


def spaced(least: float, greatest: float, count: int) -> Vector:
    """Return even steps across a range, and even ratios too if it spans orders of magnitude."""
    points = np.linspace(least, greatest, count)
    if 0 < 30 * least < greatest:
        points = np.concatenate([points, np.geomspace(least, greatest, count // 2)])
    return np.unique(points)


def search_grid(
    curve: Callable[[Array], Array], least: float, greatest: float, count: int
) -> Vector:
    """Return points, dense in a range and sparser beyond, between which a curve is monotone."""
    with np.errstate(over="ignore"):
        steps = ((greatest - least) or abs(least) or 1.0) * _OCTAVES
        grid = np.concatenate(
            [least - steps, spaced(least, greatest, count), greatest + steps, [0]]
        )
    grid = np.unique(grid[np.isfinite(grid)])
    grid = np.union1d(grid, _domain_edges(curve, grid))
    return np.union1d(grid, _turning_points(curve, grid))


def _domain_edges(curve: Callable[[Array], Array], grid: Vector) -> Vector:
    """Return points that close in on where the curve stops, as a logarithm does at zero."""
    defined = np.isfinite(curve(grid))
    cells = np.flatnonzero(defined[:-1] != defined[1:])
    inside, outside = grid[cells + ~defined[cells]], grid[cells + defined[cells]]
    edges = boundary(lambda x: np.isfinite(curve(x)), inside, outside)[0]
    return np.append(edges, edges + np.multiply.outer(0.5 ** np.arange(1, 53), inside - edges))


def _turning_points(curve: Callable[[Array], Array], grid: Vector) -> Vector:
    """Return the peaks and troughs. Two roots on either side of one could share a cell."""
    with np.errstate(all="ignore"):
        slopes = np.sign(np.diff(curve(grid)))
    turns = np.flatnonzero(slopes[:-1] * slopes[1:] < 0)
    best, left, right = grid[turns + 1], grid[turns], grid[turns + 2]
    for _ in range(7 if len(turns) else 0):
        points = np.linspace(left, right, 33, axis=1)
        heights = np.nan_to_num(slopes[turns, None] * curve(points), nan=-np.inf)
        best, step = points[np.arange(len(turns)), heights.argmax(axis=1)], (right - left) / 32
        left, right = best - step, best + step
    return best
