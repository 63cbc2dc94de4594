"""Leaving incomplete rows out of a packed block, so that the user's columns need no copy."""

from hatfit.numerics.arithmetic import HIGH, LOW, Stack
from hatfit.numerics.compile import routine
from hatfit.numerics.simd import LANES, broadcast, lane_sum, load, store, unordered


@routine
def skip_gaps(block: Stack, rows: int, width: int) -> int:
    """Give weight zero to each row that holds a NaN, and count them. The weights must be ones.

    Such a row takes the values of a complete one, so that it widens no column's range. If there
    is none, the NaNs stay.
    """
    for r in range(0, rows, LANES):
        gap = broadcast(0.0)
        for j in range(1, width):
            gap = max(gap, unordered(load(block, (HIGH, j, r))))
        store(block, (HIGH, 0, r), 1.0 - gap)
    complete, skipped = 0, 0
    while complete < rows and block[HIGH, 0, complete] == 0.0:
        complete += 1
    for first in range(0, rows if complete < rows else 0, LANES):
        if lane_sum(load(block, (HIGH, 0, first))) < LANES:
            for r in range(first, first + LANES):
                if block[HIGH, 0, r] == 0.0:
                    skipped += r < rows
                    for j in range(1, width):
                        block[HIGH, j, r] = block[HIGH, j, complete]
                        block[LOW, j, r] = block[LOW, j, complete]
    return skipped
