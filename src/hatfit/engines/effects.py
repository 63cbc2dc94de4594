"""The effects Q'Y of many responses, where Q is an orthonormal basis of the weighted design.

The sums are anchored as in `hatfit.numerics.tiles`, but the lanes run across the responses, so
that a short response costs no more for each value than a long one.
"""

from dataclasses import dataclass

import numpy as np

from hatfit.numerics.arithmetic import (
    HIGH,
    LOW,
    Pair,
    Stack,
    add,
    add_product,
    entries,
    entry,
    multiply,
    set_entries,
    two_sum,
)
from hatfit.numerics.block import Block, take_roots
from hatfit.numerics.compile import inline, kernel, routine, variable
from hatfit.numerics.double import Double
from hatfit.numerics.packing import COLUMN_STRIDE, ROW_STRIDE, WIDTH, address_of, address_table
from hatfit.numerics.products import combinations
from hatfit.numerics.simd import (
    LANES,
    broadcast,
    fma,
    load,
    peek_lanes,
    peek_strided,
    prefetch,
    sqrt,
    store,
)
from hatfit.numerics.types import Indices, Matrix

# The sums have a column for each response z, a row for each basis vector, and then these two rows.
SQUARES, MAGNITUDE = -2, -1  # Σ z² and Σ |z|. The second shows whether the first is in range.

# A tile of Y stays in the first-level cache. Its four registers hide the latency of the sums, and
# no sum has more than 64 terms, as `EXACT_ERROR` assumes.
_TILE_ROWS, TILE_WIDTH = 64, 4 * LANES
_LINE = 64  # Bytes of cache.


def by_response(rows: int, responses: int) -> Stack:
    """Return a matrix of zeros with a column for each response, in whole tiles."""
    # The spare cache line keeps the rows from competing for cache sets.
    return np.zeros((2, rows, -(-responses // TILE_WIDTH) * TILE_WIDTH + 8))


@dataclass(frozen=True, slots=True, eq=False)
class Projector:
    """Some rows of Q, onto which any number of responses can be projected.

    Attributes
    ----------
    columns
        One to a row: √w, the weighted basis vectors, and for residuals the columns of [1 Φ].
    norms
        The norm of each basis vector within the rows of each tile.
    """

    rows: int
    columns: Stack
    norms: Matrix
    weighted: bool

    @staticmethod
    def of(block: Block, matrix: Stack, rank: int) -> "Projector":
        """Combine a block's columns by a spare row, `rank` basis vectors and any further rows."""
        columns, weights = combinations(block, matrix), block.weights
        columns[HIGH, 0] = 1.0
        if weights is not None:
            columns[HIGH, 0, : block.rows] = weights
        norms = np.zeros((rank, -(-block.rows // _TILE_ROWS)))
        _weigh(columns, block.rows, block.weighting, norms)
        return Projector(block.rows, columns, norms, weights is not None)

    def add(self, y: Double, negated: Stack, sums: Stack) -> None:
        """Add the sums of z = √w (y + [1 Φ] negated). If `negated` has no rows, z = √w y."""
        size = 2 * _TILE_ROWS * TILE_WIDTH
        scratch = np.empty(size + _LINE // 8)
        tile = scratch[-address_of(scratch) % _LINE // 8 :][:size].reshape(2, _TILE_ROWS, -1)
        line = address_table([y])[0][0]
        _project(line, self.rows, self.columns, self.norms, self.weighted, negated, tile, sums)


@kernel
def _weigh(columns: Stack, rows: int, weighting: int, norms: Matrix) -> None:
    take_roots(columns, rows, weighting)
    for k in range(len(norms)):
        for r in range(0, rows, LANES):
            weighted = multiply(entries(columns, 1 + k, r), entries(columns, 0, r))
            set_entries(columns, 1 + k, r, weighted)
        for number in range(norms.shape[1]):
            squares = 0.0
            for r in range(number * _TILE_ROWS, min(rows, (number + 1) * _TILE_ROWS)):
                squares = fma(columns[HIGH, 1 + k, r], columns[HIGH, 1 + k, r], squares)
            norms[k, number] = sqrt(squares)


@kernel
def _project(
    line: Indices,
    count: int,
    columns: Stack,
    norms: Matrix,
    weighted: bool,
    negated: Stack,
    tile: Stack,
    sums: Stack,
) -> None:
    down, across, width = line[ROW_STRIDE], line[COLUMN_STRIDE], line[WIDTH]
    with_low = weighted or line[LOW] != 0 or negated.shape[1] > 0
    tall, wide, by_rows = norms.shape[1], -(-width // TILE_WIDTH), across == 8
    for number in range(tall * wide):
        top, left = _corner(number, tall, wide, by_rows)
        rows, offset = min(_TILE_ROWS, count - top), top * down + left * across
        for part in range(1 + with_low):
            address = line[part] + offset if line[part] else 0
            _copy(address, down, across, rows, width - left, tile, variable(part))
        if with_low:
            _weighted_residuals(tile, rows, columns, top, negated, left)
        row, column = _corner(number + 1, tall, wide, by_rows)
        upcoming = line[HIGH] + row * down + column * across, down if by_rows else across, by_rows
        _add_tile(tile, rows, with_low, columns, norms, top, upcoming, sums, left)


@inline
def _corner(number: int, tall: int, wide: int, by_rows: bool) -> tuple[int, int]:
    """Return the first row and response of a tile. Tiles are numbered as they lie in memory."""
    i, j = (number // wide, number % wide) if by_rows else (number % tall, number // tall)
    return i * _TILE_ROWS, j * TILE_WIDTH


@routine
def _copy(
    address: int, down: int, across: int, rows: int, width: int, tile: Stack, part: int
) -> None:
    """Fill one part of the tile, with zeros if there is no address."""
    if not address or (across == 8 and width >= TILE_WIDTH):
        zero = broadcast(0.0, TILE_WIDTH)
        for r in range(rows):
            values = peek_lanes(address + r * down, TILE_WIDTH) if address else zero
            store(tile, (part, r, 0), values)
        return
    for j in range(0, TILE_WIDTH, LANES):
        first = min(j, width - 1)  # The last response is repeated to fill the tile.
        for r in range(rows):
            some = peek_strided(address + r * down + first * across, across, width - 1 - first)
            store(tile, (part, r, j), some)


@routine
def _weighted_residuals(
    tile: Stack, rows: int, columns: Stack, top: int, negated: Stack, left: int
) -> None:
    ones = columns.shape[1] - negated.shape[1]
    for r in range(rows):
        z = _row(tile, r, 0)
        for j in range(negated.shape[1]):
            if columns[HIGH, ones + j, top + r] != 0.0:
                z = add_product(z, _row(negated, j, left), entry(columns, ones + j, top + r))
        set_entries(tile, r, 0, multiply(two_sum(z[HIGH], z[LOW]), entry(columns, 0, top + r)))


@routine
def _add_tile(
    tile: Stack,
    rows: int,
    with_low: bool,
    columns: Stack,
    norms: Matrix,
    top: int,
    upcoming: tuple[int, int, bool],
    sums: Stack,
    left: int,
) -> None:
    """Add a tile to the sums. Meanwhile each basis vector fetches a strip of the next tile."""
    rank, zero = len(norms), broadcast(0.0, TILE_WIDTH)
    squares = magnitude = zero
    for r in range(rows):
        z = load(tile, (HIGH, r, 0), TILE_WIDTH)
        squares, magnitude = fma(z, z, squares), magnitude + max(z, -z)
    _add_to(sums, rank + 1, left, (magnitude, zero))
    total, error = 3.0 * squares, zero
    for r in range(rows):
        z = load(tile, (HIGH, r, 0), TILE_WIDTH)
        updated = fma(z, z, total)
        lost = fma(z, z, total - updated)
        if with_low:
            lost = fma(z + z, load(tile, (LOW, r, 0), TILE_WIDTH), lost)
        total, error = updated, error + lost
    _add_to(sums, rank, left, (total - 3.0 * squares, error))
    (ahead, stride, by_rows), lengths = upcoming, 3.0 * sqrt(squares)
    runs, run_bytes = (_TILE_ROWS, 8 * TILE_WIDTH) if by_rows else (TILE_WIDTH, 8 * _TILE_ROWS)
    for k in range(rank):
        anchor, step = lengths * norms[k, top // _TILE_ROWS], stride * (_LINE * k < run_bytes)
        total, error = anchor, zero
        for r in range(rows):
            prefetch(ahead + (r & (runs - 1)) * step + _LINE * k)
            z, q = load(tile, (HIGH, r, 0), TILE_WIDTH), entry(columns, 1 + k, top + r)
            updated = fma(z, q[HIGH], total)
            lost = fma(z, q[LOW], fma(z, q[HIGH], total - updated))
            if with_low:
                lost = fma(load(tile, (LOW, r, 0), TILE_WIDTH), q[HIGH], lost)
            total, error = updated, error + lost
        _add_to(sums, k, left, (total - anchor, error))


@inline
def _row(matrix: Stack, i: int, left: int) -> Pair:
    return load(matrix, (HIGH, i, left), TILE_WIDTH), load(matrix, (LOW, i, left), TILE_WIDTH)


@inline
def _add_to(sums: Stack, i: int, left: int, values: Pair) -> None:
    set_entries(sums, i, left, add(_row(sums, i, left), values))
