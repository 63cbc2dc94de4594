"""Reading the user's arrays a `SPAN` at a time, for kernels that use each value only once.

Packing a block first would leave memory idle during the arithmetic, and the reverse.
"""

import numpy as np

from hatfit.numerics.arithmetic import HIGH, LOW
from hatfit.numerics.compile import inline, routine
from hatfit.numerics.packing import COLUMN_STRIDE, ROW_STRIDE, WIDTH
from hatfit.numerics.simd import SPAN, Lanes, peek_lanes, peek_strided, prefetch
from hatfit.numerics.types import Indices

# A column's line has the first three fields of the table, and then where to read ahead.
_AHEAD = 3


def lines_for(width: int) -> Indices:
    """Return memory for `list_columns`."""
    return np.empty((width, 4), np.int64)


@routine
def list_columns(table: Indices, lines: Indices) -> None:
    """Give each column of an address table a line of its own."""
    j, lead = 0, max(32, 1024 // len(lines))
    for part in table:
        down, across = part[ROW_STRIDE], part[COLUMN_STRIDE]
        for k in range(part[WIDTH]):
            lines[j, HIGH], lines[j, ROW_STRIDE] = part[HIGH] + k * across, down
            lines[j, LOW] = part[LOW] + k * across if part[LOW] else 0
            # Where rows lie together, the columns share out the cache lines of the rows ahead.
            lines[j, _AHEAD] = part[HIGH] + lead * down + k * (8 * SPAN if across == 8 else across)
            j += 1


@inline
def fetch(lines: Indices, part: int, j: int, row: int, count: int) -> Lanes:
    """Read column j from a row on. The last of the `count` rows is repeated to fill a `SPAN`."""
    down, last = lines[j, ROW_STRIDE], count - 1 - row
    address = lines[j, part] + row * down
    for line in range(0, 8 * SPAN, 64):
        prefetch(lines[j, _AHEAD] + row * down + line)
    if last < SPAN - 1:
        return peek_strided(address, down, last, SPAN)
    return peek_lanes(address, SPAN) if down == 8 else peek_strided(address, down, None, SPAN)
