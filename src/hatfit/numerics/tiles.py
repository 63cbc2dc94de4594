"""The inner loops: all products of a packed block's columns, a tile at a time.

Lanes run down the rows, so a narrow block wastes none of them.
"""

from typing import Any

from hatfit.numerics.arithmetic import HIGH, LOW, Pair, Stack, two_sum
from hatfit.numerics.compile import inline, routine, variable
from hatfit.numerics.packing import Share, next_share
from hatfit.numerics.simd import (
    BLOCK_ROWS,
    LANES,
    REGISTERS,
    Lanes,
    fma,
    load_like,
    only,
    over_tile,
    prefetch,
    store,
    tile_sums,
    zero_tile,
)
from hatfit.numerics.types import Indices

# The shapes of the tiles: the largest whose running sums and operands stay in registers.
EXACT = 2
PLAIN_HEIGHT, PLAIN_WIDTH = (4, 4) if LANES == 2 else (3, LANES)
_EXACT_SUMS, _PLAIN_SUMS = EXACT * EXACT, PLAIN_HEIGHT * PLAIN_WIDTH


def _needed(height: int, width: int) -> tuple[int, int]:
    """Return the sums that a tile needs on the diagonal, and where half of it overhangs, as bits.

    LLVM drops the others from each copy of the tile's loop.
    """
    places = [divmod(k, width) for k in range(height * width)]
    triangle = sum(1 << k for k, (i, j) in enumerate(places) if i <= j)
    return triangle, sum(1 << k for k, (_, j) in enumerate(places) if j < width // 2)


_TRIANGLE, _EDGE = _needed(EXACT, EXACT)
_PLAIN_TRIANGLE, _PLAIN_EDGE = _needed(PLAIN_HEIGHT, PLAIN_WIDTH)
# So many packed columns stay in the second-level cache while the others pass by.
_PANEL = 96 if REGISTERS == 32 else 48
_CACHED_SUMS = 192  # With more columns, the sums do not stay there from one block to the next.


@inline
def count_tiles(width: int, exact: bool) -> int:
    """Return how many tiles cover the upper triangle, or a few more."""
    down, across = (EXACT, EXACT) if exact else (PLAIN_HEIGHT, PLAIN_WIDTH)
    panels = (width + across - 1) // across
    return (panels * (panels + 1) // 2 * across + panels * (down - 1) * (across > down)) // down


@routine
def add_products(
    block: Stack,
    rows: int,
    width: int,
    exact: bool,
    with_low: bool,
    sums: Stack,
    ahead: Indices,
    position: int,
    pace: int,
) -> None:
    """Add the block's Gram matrix to the upper triangle of `sums`.

    Meanwhile each tile fetches its share of the next block, from a `position` in `ahead` on.
    """
    down, across = (EXACT, EXACT) if exact else (PLAIN_HEIGHT, PLAIN_WIDTH)
    for panel in range(0, width, _PANEL):
        for j in range(panel, width, across):
            for i in range(panel, min(j + across, width, panel + _PANEL), down):
                upcoming, position = next_share(ahead, position, pace)
                if width > _CACHED_SUMS and not exact:
                    _prefetch_sums(sums, i, j + across - 1)
                overhangs = j + across // 2 >= width
                if not exact:
                    if i == j:
                        total = only(_plain_tile(block, rows, i, j, upcoming), _PLAIN_TRIANGLE)
                    elif overhangs:
                        total = only(_plain_tile(block, rows, i, j, upcoming), _PLAIN_EDGE)
                    else:
                        total = _plain_tile(block, rows, i, j, upcoming)
                    total = tile_sums(total, PLAIN_WIDTH)
                    _add_rectangle(sums, i, j, total, only(total, 0))
                elif i == j:
                    high, low = _exact_tile(block, rows, i, j, with_low, upcoming)
                    _add_pair(sums, i, j, only(high, _TRIANGLE), only(low, _TRIANGLE))
                elif overhangs:
                    high, low = _exact_tile(block, rows, i, j, with_low, upcoming)
                    _add_pair(sums, i, j, only(high, _EDGE), only(low, _EDGE))
                else:
                    high, low = _exact_tile(block, rows, i, j, with_low, upcoming)
                    _add_pair(sums, i, j, high, low)


@inline
def _exact_tile(block: Stack, rows: int, i: int, j: int, with_low: bool, upcoming: Share) -> Pair:
    if with_low:
        return _anchored(_add_with_low, block, rows, i, j, upcoming)
    return _anchored(_add_exactly, block, rows, i, j, upcoming)


@inline
def _anchored(step: Any, block: Stack, rows: int, i: int, j: int, upcoming: Share) -> Pair:
    # The register after each packed column holds its norm. By Cauchy-Schwarz, a sum that starts
    # at the anchor stays within a third of it, so the difference of two successive sums is exact,
    # and a second fma recovers what the first one rounded away.
    zero = zero_tile(_EXACT_SUMS)
    anchor = over_tile(_add_plainly, block, (i, j, BLOCK_ROWS), (zero,), EXACT)[0] * 3.0
    sums = other = anchor, zero
    unrolled = rows - rows % (4 * LANES) if REGISTERS == 32 else 0
    # Four sums are too few to hide the latency, so where there is room, two sets take turns.
    for first in range(0, unrolled, 4 * LANES):
        prefetch(upcoming[0] + upcoming[1] * first)
        prefetch(upcoming[0] + upcoming[1] * first + 64)
        for k in range(4):
            sums, other = other, over_tile(step, block, (i, j, first + k * LANES), sums, EXACT)
    for r in range(unrolled, rows, LANES):
        prefetch(upcoming[0] + upcoming[1] * r)
        sums = over_tile(step, block, (i, j, r), sums, EXACT)
    return (sums[0] - anchor) + (other[0] - anchor), sums[1] + other[1]


@inline
def _plain_tile(block: Stack, rows: int, i: int, j: int, upcoming: Share) -> Lanes:
    sums = (zero_tile(_PLAIN_SUMS),)
    for r in range(0, rows, LANES):
        prefetch(upcoming[0] + upcoming[1] * r)
        sums = over_tile(_add_plainly, block, (i, j, r), sums, PLAIN_WIDTH)
    return sums[0]


@inline
def _add_plainly(total: Lanes, a: Lanes, b: Lanes) -> tuple[Lanes]:
    return (fma(a, b, total),)


@inline
def _add_exactly(total: Lanes, error: Lanes, a: Lanes, b: Lanes) -> Pair:
    updated = fma(a, b, total)
    return updated, error + fma(a, b, total - updated)


@inline
def _add_with_low(
    total: Lanes, error: Lanes, a: Lanes, a_low: Lanes, b: Lanes, b_low: Lanes
) -> Pair:
    updated = fma(a, b, total)
    return updated, fma(a_low, b, error) + fma(a, b_low, fma(a, b, total - updated))


@inline
def _prefetch_sums(sums: Stack, i: int, j: int) -> None:
    for k in range(i, i + PLAIN_HEIGHT):
        address = variable(sums.ctypes.data) + k * sums.strides[1] + 8 * j
        prefetch(address)
        prefetch(address + sums.strides[0])


@inline
def _add_pair(sums: Stack, i: int, j: int, highs: Lanes, lows: Lanes) -> None:
    _add_rectangle(sums, i, j, tile_sums(highs, EXACT), tile_sums(lows, EXACT))


@inline
def _add_rectangle(sums: Stack, i: int, j: int, high: Lanes, low: Lanes) -> None:
    total, carry = two_sum(load_like(sums, (HIGH, i, j), high), high)
    store(sums, (LOW, i, j), load_like(sums, (LOW, i, j), high) + (carry + low))
    store(sums, (HIGH, i, j), total)
