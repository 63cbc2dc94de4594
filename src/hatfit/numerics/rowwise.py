"""One number for each row of a matrix. A row's bits do not depend on its neighbours."""

from math import inf

import numpy as np

from hatfit.numerics.arithmetic import HIGH, Stack, padded
from hatfit.numerics.block import Block
from hatfit.numerics.compile import kernel, variable
from hatfit.numerics.double import Double
from hatfit.numerics.packing import address_table, pack, scratch_for
from hatfit.numerics.products import combinations
from hatfit.numerics.simd import BLOCK_ROWS, LANES, aligned, broadcast, fma, load, sqrt, store
from hatfit.numerics.types import Floats, Indices, Mask, Matrix


def lengths(block: Block, matrix: Stack, count: int) -> Floats:
    """Return √(a · b), for a row's first `count` combinations a and its last `count` ones b."""
    out = np.empty((1, padded(block.rows)))
    _lengths(combinations(block, matrix), count, block.rows, out)
    return out[0, : block.rows]


def outside(values: Double, extent: Matrix) -> Mask:
    """Return the rows in which a column is below the first row of `extent`, or above the second."""
    table, width = address_table([values])
    rows = len(values.high)
    excess = np.empty((1, padded(rows)))
    _excess(table, width, rows, scratch_for(width), np.array(extent, order="C"), excess)
    return excess[0, :rows] > 0


@kernel
def _lengths(columns: Stack, count: int, rows: int, out: Matrix) -> None:
    gap = columns.shape[1] - count
    for r in range(0, rows, LANES):
        largest, total = broadcast(1e-300), broadcast(0.0)  # Unscaled, squares could overflow.
        for k in range(count):
            a = load(columns, (HIGH, k, r))
            largest = max(largest, max(a, -a))
        unit = 1.0 / largest
        for k in range(count):
            a, b = load(columns, (HIGH, k, r)), load(columns, (HIGH, k + gap, r))
            total = fma(a * unit, b * unit, total)
        store(out, (0, r), largest * sqrt(max(broadcast(0.0), total)))


@kernel
def _excess(
    table: Indices, width: int, count: int, scratch: Floats, extent: Matrix, out: Matrix
) -> None:
    block = aligned(scratch, width)
    for start in range(0, count, BLOCK_ROWS):
        rows = min(BLOCK_ROWS, count - start)
        pack(table, start, rows, block, count < 0, variable(0))
        for r in range(0, rows, LANES):
            worst = broadcast(-inf)
            for j in range(width):
                x = load(block, (HIGH, j, r))
                worst = max(extent[0, j] - x, max(x - extent[1, j], worst))  # NaN never wins.
            store(out, (0, start + r), worst)
