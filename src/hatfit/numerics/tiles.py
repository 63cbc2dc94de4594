"""The inner loops: all products of a packed block's columns, a square tile at a time.

Lanes run down the rows, so a narrow block wastes none of them.
"""

from hatfit.numerics.arithmetic import HIGH, LOW, Stack, two_sum
from hatfit.numerics.compile import inline, routine
from hatfit.numerics.simd import (
    LANES,
    REGISTERS,
    Lanes,
    fma,
    load_left,
    load_right,
    load_square,
    prefetch,
    store,
    tile_sums,
)
from hatfit.numerics.types import Indices

# The sides of the tiles: the largest whose running sums and operands stay in registers.
EXACT, PLAIN = 2, 4 if REGISTERS == 32 else 3

_PANEL = 96  # So many packed columns stay in the second-level cache while the others pass by.


@routine
def add_products(
    block: Stack, rows: int, width: int, exact: bool, with_low: bool, sums: Stack, ahead: Indices
) -> None:
    """Add the block's Gram matrix to the upper triangle of `sums`.

    Meanwhile memory is idle, so each tile fetches one of the stretches that start at `ahead`.
    """
    side, fetched = EXACT if exact else PLAIN, 0
    for panel in range(0, width, _PANEL):
        for j in range(panel, width, side):
            for i in range(panel, min(j + 1, panel + _PANEL), side):
                upcoming = ahead[min(fetched, len(ahead) - 1)]
                fetched += 1
                if exact:
                    _exact_tile(block, rows, i, j, with_low, sums, upcoming)
                else:
                    _plain_tile(block, rows, i, j, sums, upcoming)


@inline
def _exact_tile(
    block: Stack, rows: int, i: int, j: int, with_low: bool, sums: Stack, upcoming: int
) -> None:
    # The spare register of each packed column holds its norm. By Cauchy-Schwarz, a sum that starts
    # at the anchor stays within a third of it, so the difference of two successive sums is exact,
    # and a second fma recovers what the first one rounded away.
    spare = block.shape[2] - LANES
    anchor = load_left(block, (HIGH, i, spare), EXACT) * load_right(block, (HIGH, j, spare), EXACT)
    total = anchor = anchor * 3.0
    error = anchor * 0.0
    for r in range(0, rows, LANES):
        prefetch(upcoming + 8 * r)
        a, b = load_left(block, (HIGH, i, r), EXACT), load_right(block, (HIGH, j, r), EXACT)
        updated = fma(a, b, total)
        lost = fma(a, b, total - updated)
        if with_low:
            lost = fma(a, load_right(block, (LOW, j, r), EXACT), lost)
            lost = fma(load_left(block, (LOW, i, r), EXACT), b, lost)
        total, error = updated, error + lost
    _add_square(sums, i, j, tile_sums(total - anchor), tile_sums(error))


@inline
def _plain_tile(block: Stack, rows: int, i: int, j: int, sums: Stack, upcoming: int) -> None:
    total = load_left(block, (HIGH, i, 0), PLAIN) * load_right(block, (HIGH, j, 0), PLAIN)
    for r in range(LANES, rows, LANES):
        prefetch(upcoming + 8 * r)
        a, b = load_left(block, (HIGH, i, r), PLAIN), load_right(block, (HIGH, j, r), PLAIN)
        total = fma(a, b, total)
    _add_square(sums, i, j, tile_sums(total), -0.0)


@inline
def _add_square(sums: Stack, i: int, j: int, high: Lanes, low: Lanes) -> None:
    total, carry = two_sum(load_square(sums, (HIGH, i, j), high), high)
    store(sums, (LOW, i, j), load_square(sums, (LOW, i, j), high) + (carry + low))
    store(sums, (HIGH, i, j), total)
