"""A sample of rows, of bounded size, that does not depend on how the rows are batched."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hatfit.basis.base import Scan
from hatfit.numerics.types import Indices, Matrix

Keys: TypeAlias = NDArray[np.uint64]


class _Draw(NamedTuple):
    keys: Keys
    rows: Matrix


def sample(scan: Scan, size: int) -> Matrix:
    """Return the `size` rows whose positions have the smallest hashes, in order of hash."""

    def smallest(keys: Keys, rows: Matrix) -> _Draw:
        kept = np.argpartition(keys, min(size, len(keys)) - 1)[:size]
        return _Draw(keys[kept], rows[kept])

    def merge(a: _Draw, b: _Draw) -> _Draw:
        return smallest(np.concatenate([a.keys, b.keys]), np.concatenate([a.rows, b.rows]))

    draw = scan(lambda rows, positions: smallest(scrambled(positions), rows), merge)
    return draw.rows[np.argsort(draw.keys)]


def scrambled(positions: Indices) -> Keys:
    """Hash positions. Each step can be undone, so no two rows share a key."""
    keys = positions.astype(np.uint64) + np.uint64(1)
    for _ in range(2):
        keys *= np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
        keys ^= keys >> np.uint64(32)
    return keys
