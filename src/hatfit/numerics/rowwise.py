"""One number for each row of a matrix. A row's bits do not depend on its neighbours."""

from collections.abc import Sequence
from math import inf

import numpy as np

from hatfit.numerics.arithmetic import HIGH, Stack, padded
from hatfit.numerics.block import Block
from hatfit.numerics.compile import kernel
from hatfit.numerics.double import Double
from hatfit.numerics.fetching import fetch, lines_for, list_columns
from hatfit.numerics.packing import address_table
from hatfit.numerics.products import combinations
from hatfit.numerics.simd import LANES, SPAN, broadcast, fma, load, sqrt, store
from hatfit.numerics.types import Indices, Mask, Matrix, Vector


def lengths(
    block: Block, matrix: Stack, count: int, scale: float, beside: Vector | float
) -> Vector:
    """Return √(scale² a · b + beside²).

    A row's first `count` combinations are a, and its last `count` ones are b.
    """
    out = np.zeros((1, padded(block.rows)))
    out[0, : block.rows] = beside
    _lengths(combinations(block, matrix), count, block.rows, scale, out)
    return out[0, : block.rows]


def outside(columns: Sequence[Double], extent: Matrix) -> Mask:
    """Return the rows in which a column is below the first row of `extent`, or above the second."""
    (table, width), rows = address_table(columns), len(columns[0].high)
    excess = np.empty((1, rows + SPAN))
    _excess(table, rows, lines_for(width), extent, excess)
    return excess[0, :rows] > 0


@kernel
def _lengths(columns: Stack, count: int, rows: int, scale: float, out: Matrix) -> None:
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
        own, other = scale * (largest * sqrt(max(broadcast(0.0), total))), load(out, (0, r))
        long, short = max(other, own), min(own, other)  # A NaN in either one goes on.
        ratio = short / max(long, 5e-324)
        store(out, (0, r), long * sqrt(fma(ratio, ratio, 1.0)))


@kernel
def _excess(table: Indices, count: int, lines: Indices, extent: Matrix, out: Matrix) -> None:
    list_columns(table, lines)
    for r in range(0, count, SPAN):
        worst = broadcast(-inf, SPAN)
        for j in range(len(lines)):
            x = fetch(lines, HIGH, j, r, count)
            worst = max(extent[0, j] - x, max(x - extent[1, j], worst))  # NaN never wins.
        store(out, (0, r), worst)
