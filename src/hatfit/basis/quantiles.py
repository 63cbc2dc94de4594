"""Exact quantiles of data that need not fit in memory.

A pass counts the values between some edges, and keeps those that may be wanted. If they all fit,
the answer is among them. Otherwise it keeps a sample, which gives closer edges for the next pass.
The counts are exact, so a misleading sample can cost a pass but never change the answer.
"""

from dataclasses import dataclass

import numpy as np

from hatfit.basis.base import Scan
from hatfit.basis.bspline import locate
from hatfit.basis.sample import Keys, scrambled
from hatfit.errors import DataError
from hatfit.numerics.compile import kernel
from hatfit.numerics.types import Indices, Mask, Matrix, Vector

CAPACITY = 2**18


def quantiles(
    scan: Scan, probabilities: Vector, within: tuple[float, float] = (-np.inf, np.inf)
) -> Matrix:
    """Return R's default (type 7) quantiles of the values `within` a range, a row per input."""
    # With this much room for each quantile, every pass narrows the search.
    capacity = max(CAPACITY // len(scan.inputs), CAPACITY // 64, 256 * len(probabilities))
    # Two edges make five slots, of which the middle one is wanted.
    searches = [_Search(np.array(within), np.arange(5) == 2)] * len(scan.inputs)
    while True:
        tallies = _tally(scan, searches, capacity)
        totals = np.array([tally.counts[1:-1].sum() for tally in tallies])
        if not totals.all():
            raise DataError(
                f"no value of {scan.inputs[int(totals.argmin())]!r} lies between {within[0]:g} and "
                f"{within[1]:g}, so knots cannot be placed. Widen the boundary, or give the knots."
            )
        # Counted from one, so that it rounds as in R.
        places = 1 + (totals[:, None] - 1) * probabilities
        ranks = np.hstack([np.floor(places), np.ceil(places)]).astype(np.int64) - 1
        bounds, known = zip(*map(_bracket, searches, tallies, ranks), strict=True)
        if all(known):
            before, after = np.hsplit(np.array(bounds)[:, 0], 2)
            share = places % 1
            return np.where(before == after, before, (1 - share) * before + share * after)
        searches = list(map(_Search.narrowed, searches, bounds))


@dataclass(frozen=True)
class _Tally:
    """The count in each slot, and the wanted values whose keys are at most `limit`, in pieces."""

    counts: Indices
    pieces: tuple[tuple[Keys, Vector], ...]
    limit: int = 2**64 - 1

    def merge(self, other: "_Tally", capacity: int) -> "_Tally":
        limit = min(self.limit, other.limit)
        pieces = self._thinned(limit).pieces + other._thinned(limit).pieces
        merged = _Tally(self.counts + other.counts, pieces, limit)
        while sum(len(keys) for keys, _ in merged.pieces) > capacity:
            merged = merged._thinned(merged.limit // 2)
        return merged

    def _thinned(self, limit: int) -> "_Tally":
        if limit == self.limit:
            return self
        keys, values = map(np.concatenate, zip(*self.pieces, strict=True))
        kept = np.flatnonzero(keys <= limit)
        return _Tally(self.counts, ((keys[kept], values[kept]),), limit)


@dataclass(frozen=True)
class _Search:
    """Sorted `edges`, and which of the slots that they make hold `wanted` values.

    Slot 2e is the open interval below edge e, and slot 2e + 1 is that edge itself. Values on an
    edge are counted and not kept, so ties cost nothing.
    """

    edges: Vector
    wanted: Mask

    def narrowed(self, bounds: Matrix) -> "_Search":
        # The old edges stay, so a value that the bounds miss is still confined as it was.
        edges = np.union1d(bounds, self.edges)
        opened, closed = (np.sort(ends).searchsorted(edges) for ends in bounds)
        wanted = np.zeros(2 * len(edges) + 1, dtype=np.bool_)
        wanted[:-1:2] = opened > closed
        return _Search(edges, wanted)

    def tally(self, column: Vector, positions: Indices) -> _Tally:
        values, rows = np.array(column), np.zeros(len(column), dtype=np.int64)
        counts = np.zeros(len(self.wanted), dtype=np.int64)
        locate(values, np.zeros(len(values)), self.edges, rows)
        kept = rows[: _sift(values, self.edges, self.wanted, rows, counts)]
        return _Tally(counts, ((scrambled(positions[kept]), values[kept]),))


@kernel
def _sift(values: Vector, edges: Vector, wanted: Mask, rows: Indices, counts: Indices) -> int:
    """Count the values in each slot, and return how many are wanted.

    `rows` comes with the number of edges at or below each value, and leaves with the wanted rows.
    """
    found = 0
    for i in range(len(values)):
        slot = 2 * rows[i] - (values[i] == edges[rows[i] - 1])
        counts[slot] += 1
        rows[found] = i
        found += wanted[slot]
    return found


def _tally(scan: Scan, searches: list[_Search], capacity: int) -> list[_Tally]:
    return scan(
        lambda rows, where: [s.tally(x, where) for s, x in zip(searches, rows.T, strict=True)],
        lambda first, second: [a.merge(b, capacity) for a, b in zip(first, second, strict=True)],
    )


def _bracket(search: _Search, tally: _Tally, ranks: Indices) -> tuple[Matrix, bool]:
    """Return likely bounds on the value of each rank, and whether all are the values themselves."""
    through = tally.counts.cumsum() - tally.counts[0]
    kept = np.sort(np.concatenate([values for _, values in tally.pieces]))
    bounds, known = np.empty((2, len(ranks))), True
    for j, slot in enumerate(through.searchsorted(ranks, "right")):
        least, greatest = search.edges[(slot - 1) // 2], search.edges[slot // 2]
        inside = kept[kept.searchsorted(least, "right") : kept.searchsorted(greatest)]
        rank, size = ranks[j] - through[slot - 1], tally.counts[slot]
        if least == greatest:
            bounds[:, j] = least
        elif len(inside) == size:
            bounds[:, j] = inside[rank]
        else:
            bounds[:, j], known = _around(rank / size, inside, least, greatest), False
    return bounds, known


def _around(share: float, sample: Vector, least: float, greatest: float) -> tuple[float, float]:
    """Bound a quantile by four standard deviations of its place in a sorted sample."""
    middle, margin = int(share * len(sample)), int(2 * len(sample) ** 0.5) + 1
    return (
        sample[middle - margin] if middle >= margin else least,
        sample[middle + margin] if middle + margin < len(sample) else greatest,
    )
