"""A sample of rows, of bounded size, that does not depend on how the rows are batched."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hatfit.basis.base import Scan, with_counts
from hatfit.numerics.types import Indices, Matrix, Vector

Keys: TypeAlias = NDArray[np.uint64]


class InputSample(NamedTuple):
    """Some of the `total` rows with their `keys`, and the least values above the greatest.

    The total includes the copies of a row that has a count.
    """

    keys: Keys
    rows: Matrix
    extent: Matrix
    total: int

    def values(self, k: int) -> Vector:
        """Return the sample of one input, with its least and its greatest value."""
        return np.append(self.rows[:, k], self.extent[:, k])


def survey(scan: Scan, size: int) -> InputSample:
    """Find the `size` rows whose positions have the smallest hashes, in the data's order."""

    def smallest(keys: Keys, rows: Matrix, ends: Matrix, count: int) -> InputSample:
        extent = np.array([ends.min(axis=0), ends.max(axis=0)])
        if len(keys) <= size:
            return InputSample(keys, rows, extent, count)
        kept = np.flatnonzero(keys <= np.partition(keys, size - 1)[size - 1])
        return InputSample(keys[kept], rows[kept], extent, count)

    def merge(a: InputSample, b: InputSample) -> InputSample:
        keys, rows = np.concatenate([a.keys, b.keys]), np.concatenate([a.rows, b.rows])
        return smallest(keys, rows, np.vstack([a.extent, b.extent]), a.total + b.total)

    def of(rows: Matrix, positions: Indices, counts: Vector | None) -> InputSample:
        count = len(rows) if counts is None else int(counts.sum())
        return smallest(scrambled(positions), rows, rows, count)

    return with_counts(scan, of, merge)


def sample(scan: Scan, size: int) -> Matrix:
    """Return those rows, in order of hash."""
    found = survey(scan, size)
    return found.rows[np.argsort(found.keys)]


def scrambled(positions: Indices) -> Keys:
    """Hash positions. Each step can be undone, so no two rows share a key."""
    keys = positions.astype(np.uint64) + np.uint64(1)
    for _ in range(2):
        keys *= np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
        keys ^= keys >> np.uint64(32)
    return keys
