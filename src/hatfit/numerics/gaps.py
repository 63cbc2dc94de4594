"""Leaving incomplete rows out of a packed block, so that the user's columns need no copy."""

from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.compile import routine
from hatfit.numerics.simd import LANES, broadcast, load, store, unordered, where


@routine
def skip_gaps(block: Stack, rows: int, width: int, with_low: bool) -> int:
    """Give weight zero to each row that holds a NaN, and count them. The weights must be ones.

    Such a row takes the values of a complete one, so that it widens no column's range. If there
    is none, the NaNs stay.
    """
    for r in range(0, rows, LANES):
        gap = broadcast(0.0)
        for j in range(1, width):
            gap = max(gap, unordered(load(block, (HIGH, j, r))))
        store(block, (HIGH, 0, r), 1.0 - gap)
    skipped = complete = 0
    for r in range(rows):
        skipped += block[HIGH, 0, r] == 0.0
    while complete < rows and block[HIGH, 0, complete] == 0.0:
        complete += 1
    for j in range(1, width if 0 < skipped < rows else 0):
        for part in range(1 + with_low):
            filler = block[part, j, complete]
            for r in range(0, rows, LANES):
                values = where(load(block, (HIGH, 0, r)), load(block, (part, j, r)), filler)
                store(block, (part, j, r), values)
    return skipped
