"""Exact quantiles of data that need not fit in memory.

A pass keeps a bounded sketch of the values. While they all fit, it answers exactly. Otherwise it
brackets each wanted value, and the next pass sketches only what lies inside the brackets.
"""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from hatfit.basis.base import Scan
from hatfit.errors import DataError
from hatfit.numerics.types import Indices, Mask, Matrix, Vector

CAPACITY = 2**18


def quantiles(
    scan: Scan, probabilities: Vector, within: tuple[float, float] = (-np.inf, np.inf)
) -> Matrix:
    """Return R's default (type 7) quantiles of the values `within` a range, a row per input."""
    # With this much room for each quantile, the brackets hold under half of what was sketched.
    capacity = max(CAPACITY // len(scan.inputs), CAPACITY // 64, 128 * len(probabilities))
    searches = [_Search(np.array([-np.inf, np.inf]), np.array([True]))] * len(scan.inputs)
    while True:
        tallies = _tally(scan, searches, within, capacity)
        totals = np.array([tally.through[-1] for tally in tallies])
        if not totals.all():
            raise DataError(
                f"no value of {scan.inputs[int(totals.argmin())]!r} lies between {within[0]:g} and "
                f"{within[1]:g}, so knots cannot be placed. Widen the boundary, or give the knots."
            )
        # Counted from one, so that it rounds as in R.
        places = 1 + (totals[:, None] - 1) * probabilities
        ranks = np.hstack([np.floor(places), np.ceil(places)]).astype(np.int64) - 1
        lower, upper = np.stack(list(map(_bracket, searches, tallies, ranks)), axis=1)
        if (lower == upper).all():
            before, after = np.hsplit(lower, 2)
            share = places % 1
            return np.where(before == after, before, (1 - share) * before + share * after)
        searches = list(map(_Search.between, lower, upper))


@dataclass(frozen=True)
class _Sketch:
    """Values, in pieces by level: one at level k stands for 2ᵏ of the data.

    The number of values below any point is known to within `slack`.
    """

    levels: tuple[tuple[Vector, ...], ...]
    slack: int = 0

    def merge(self, other: "_Sketch", capacity: int) -> "_Sketch":
        levels, slack = [], self.slack + other.slack
        carried: tuple[Vector, ...] = ()
        for k, (own, others) in enumerate(zip_longest(self.levels, other.levels, fillvalue=())):
            pieces, carried = own + others + carried, ()
            if sum(map(len, pieces)) > capacity:
                pieces, carried = (), (np.sort(np.concatenate(pieces))[::2].copy(),)
                slack += 2**k
            levels.append(pieces)
        return _Sketch((*levels, carried) if carried else tuple(levels), slack)

    def bracket(self, ranks: Indices) -> tuple[Vector, Vector]:
        """Return values that are surely no more, and no less, than those of these ranks."""
        pieces = [(piece, 2**k) for k, level in enumerate(self.levels) for piece in level]
        values = np.concatenate([piece for piece, _ in pieces])
        if not self.slack:
            exact = np.sort(values)[ranks]
            return exact, exact
        order = np.argsort(values)
        through = np.concatenate([np.full(len(piece), weight) for piece, weight in pieces])
        through = np.append(0, through[order].cumsum())
        padded = np.concatenate([[-np.inf], values[order], [np.inf]])
        lower, upper = np.searchsorted(through, [ranks - self.slack, ranks + self.slack], "right")
        return padded[lower], padded[upper]


@dataclass(frozen=True)
class _Tally:
    """How many values lie `below` each edge, how many up to and `through` it, and a sketch."""

    below: Indices
    through: Indices
    sketch: _Sketch

    def merge(self, other: "_Tally", capacity: int) -> "_Tally":
        sketch = self.sketch.merge(other.sketch, capacity)
        return _Tally(self.below + other.below, self.through + other.through, sketch)


@dataclass(frozen=True)
class _Search:
    """Sorted `edges`, and whether the open cell after each may hold a `wanted` value.

    Values on an edge are counted and not kept, so ties cost nothing.
    """

    edges: Vector
    wanted: Mask

    @staticmethod
    def between(lower: Vector, upper: Vector) -> "_Search":
        edges = np.unique(np.concatenate([lower, upper, [-np.inf, np.inf]]))
        opened, closed = (np.sort(ends).searchsorted(edges, "right") for ends in (lower, upper))
        return _Search(edges, (opened > closed)[:-1])

    def tally(self, values: Vector, within: tuple[float, float]) -> _Tally:
        values = np.sort(values)
        values = values[values.searchsorted(within[0]) : values.searchsorted(within[1], "right")]
        below, through = values.searchsorted(self.edges), values.searchsorted(self.edges, "right")
        cells = zip(through[:-1][self.wanted], below[1:][self.wanted], strict=True)
        kept = np.concatenate([values[:0], *(values[start:stop] for start, stop in cells)])
        return _Tally(below, through, _Sketch(((kept,),)))


def _tally(
    scan: Scan, searches: list[_Search], within: tuple[float, float], capacity: int
) -> list[_Tally]:
    return scan(
        lambda rows, _: [search.tally(rows[:, k], within) for k, search in enumerate(searches)],
        lambda first, second: [a.merge(b, capacity) for a, b in zip(first, second, strict=True)],
    )


def _bracket(search: _Search, tally: _Tally, ranks: Indices) -> Matrix:
    """Return a lower and an upper bound on the value of each rank, counted from zero."""
    edge = np.searchsorted(tally.through, ranks, "right")
    bounds = np.tile(search.edges[edge], (2, 1))
    inside = ranks < tally.below[edge]
    cell = edge[inside] - 1
    sketched = np.where(search.wanted, tally.below[1:] - tally.through[:-1], 0)
    sketched_before = (sketched.cumsum() - sketched)[cell]
    found = tally.sketch.bracket(ranks[inside] - tally.through[cell] + sketched_before)
    bounds[:, inside] = np.clip(found, search.edges[cell], search.edges[cell + 1])
    return bounds
