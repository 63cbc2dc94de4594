"""Exact quantiles of data that need not fit in memory.

A pass counts the values between some edges, and keeps those that may be wanted. If they all fit,
the answer is among them. Otherwise it keeps a sample, which gives closer edges for the next pass.
The counts are exact, so a misleading sample can cost a pass but never change the answer.
"""

from dataclasses import dataclass

import numpy as np

from hatfit.basis.base import Scan, with_counts
from hatfit.basis.bspline import locate
from hatfit.basis.sample import Keys, scrambled
from hatfit.errors import DataError
from hatfit.numerics.compile import kernel
from hatfit.numerics.types import Indices, Mask, Matrix, Vector

CAPACITY = 2**18
_NO_COPIES = np.zeros(0, np.int64)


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
    """The count in each slot, and the wanted values whose keys are at most `limit`, in pieces.

    A piece has the keys, the values, and how many copies of each value there are.
    """

    counts: Indices
    pieces: tuple[tuple[Keys, Vector, Indices], ...]
    limit: int = 2**64 - 1

    def merge(self, other: "_Tally", capacity: int) -> "_Tally":
        limit = min(self.limit, other.limit)
        pieces = self._thinned(limit).pieces + other._thinned(limit).pieces
        merged = _Tally(self.counts + other.counts, pieces, limit)
        while sum(len(keys) for keys, *_ in merged.pieces) > capacity:
            merged = merged._thinned(merged.limit // 2)
        return merged

    def _thinned(self, limit: int) -> "_Tally":
        if limit == self.limit:
            return self
        keys, values, copies = map(np.concatenate, zip(*self.pieces, strict=True))
        kept = np.flatnonzero(keys <= limit)
        return _Tally(self.counts, ((keys[kept], values[kept], copies[kept]),), limit)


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

    def tally(self, column: Vector, positions: Indices, copies: Indices) -> _Tally:
        values, rows = np.array(column), np.zeros(len(column), dtype=np.int64)
        counts = np.zeros(len(self.wanted), dtype=np.int64)
        locate(values, np.zeros(len(values)), self.edges, rows)
        kept = rows[: _sift(values, self.edges, self.wanted, copies, rows, counts)]
        copies = copies[kept] if len(copies) else np.ones(len(kept), np.int64)
        return _Tally(counts, ((scrambled(positions[kept]), values[kept], copies),))


@kernel
def _sift(
    values: Vector, edges: Vector, wanted: Mask, copies: Indices, rows: Indices, counts: Indices
) -> int:
    """Count the values in each slot, and return how many are wanted.

    `rows` comes with the number of edges at or below each value, and leaves with the wanted rows.
    """
    found = 0
    for i in range(len(values)):
        slot = 2 * rows[i] - (values[i] == edges[rows[i] - 1])
        counts[slot] += copies[i] if len(copies) else 1
        rows[found] = i
        found += wanted[slot]
    return found


def _tally(scan: Scan, searches: list[_Search], capacity: int) -> list[_Tally]:
    def of(rows: Matrix, positions: Indices, counts: Vector | None) -> list[_Tally]:
        copies = _NO_COPIES if counts is None else counts.astype(np.int64)
        return [s.tally(x, positions, copies) for s, x in zip(searches, rows.T, strict=True)]

    def merged(first: list[_Tally], second: list[_Tally]) -> list[_Tally]:
        return [a.merge(b, capacity) for a, b in zip(first, second, strict=True)]

    return with_counts(scan, of, merged)


def _bracket(search: _Search, tally: _Tally, ranks: Indices) -> tuple[Matrix, bool]:
    """Return likely bounds on the value of each rank, and whether all are the values themselves."""
    through = tally.counts.cumsum() - tally.counts[0]
    _, kept, copies = map(np.concatenate, zip(*tally.pieces, strict=True))
    if copies.sum() > len(copies):
        copies = copies[kept.argsort()]
    kept, before = np.sort(kept), np.append(0, copies.cumsum())
    bounds, known = np.empty((2, len(ranks))), True
    for j, slot in enumerate(through.searchsorted(ranks, "right")):
        least, greatest = search.edges[(slot - 1) // 2], search.edges[slot // 2]
        if least == greatest:
            bounds[:, j] = least
            continue
        first, end = kept.searchsorted(least, "right"), kept.searchsorted(greatest)
        rank, size = ranks[j] - through[slot - 1], tally.counts[slot]
        held = before[end] - before[first]
        sought = before[first] + (rank if held == size else int(rank / size * held))
        place = before.searchsorted(sought, "right") - 1
        if held == size:
            bounds[:, j] = kept[place]
        else:
            bounds[:, j], known = _around(place - first, kept[first:end], least, greatest), False
    return bounds, known


def _around(middle: int, sample: Vector, least: float, greatest: float) -> tuple[float, float]:
    """Bound a quantile by four standard deviations of its place in a sorted sample."""
    margin = int(2 * len(sample) ** 0.5) + 1
    return (
        sample[middle - margin] if middle >= margin else least,
        sample[middle + margin] if middle + margin < len(sample) else greatest,
    )
