"""Products of a block with a matrix, and of two matrices, in double-double."""

import numpy as np

from hatfit.numerics.arithmetic import (
    HIGH,
    LOW,
    Pair,
    Stack,
    add,
    add_multiple,
    add_product,
    add_row,
    entries,
    entry,
    multiply,
    padded,
    product,
    scale_row,
    set_entries,
    set_entry,
    stack,
    two_sum,
)
from hatfit.numerics.block import Block, take_roots
from hatfit.numerics.compile import inline, kernel, routine, variable
from hatfit.numerics.double import Double
from hatfit.numerics.fetching import fetch, lines_for, list_columns
from hatfit.numerics.packing import scratch_for
from hatfit.numerics.simd import BLOCK_ROWS, LANES, SPAN, aligned, broadcast, fma, load, store
from hatfit.numerics.types import Floats, Indices, ParallelMap

_WORK_PER_CALL = 1 << 26  # Ctrl-C is noticed between calls.


def matmul(a: Stack, b: Stack, parallel: ParallelMap = map) -> Stack:
    """Return a @ b. Zeros in `a`, and those that end a row of `b`, cost nothing."""
    out = np.zeros((2, a.shape[1], b.shape[2]))
    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    step = max(16, _WORK_PER_CALL // max(1, b[HIGH].size))

    def fill(first: int) -> None:
        matmul_into(a, b, first, min(a.shape[1], first + step), np.empty(b.shape[1], np.int64), out)

    list(parallel(fill, range(0, a.shape[1], step)))
    return out


def times_transposed(a: Stack, b: Stack, inner: int) -> Stack:
    """Return a @ b.T, over the first `inner` columns of each."""
    combinations = np.zeros((2, a.shape[1], inner + 1))
    combinations[:, :, 1:] = a[:, :, :inner]
    product = combine(Block(b.shape[1], [Double.rows_of(b, inner)]), combinations)
    return product.rearranged(np.transpose).stacked()


def combine(block: Block, matrix: Stack) -> Double:
    """Return one column for each row of `matrix`: that combination of the block's columns.

    Weights play no part. Each row of the result depends on that row of the block alone.
    """
    return Double.columns_of(combinations(block, matrix), block.rows)


def combinations(block: Block, matrix: Stack) -> Stack:
    """Return what `combine` does, as the rows of a stack."""
    table, width = block.table(weighted=False)
    sparse, out = block.sparse, np.empty((2, matrix.shape[1], padded(block.rows + LANES)))
    _combine(
        table, block.rows, block.has_low, sparse.starts, sparse.columns, sparse.values,
        scratch_for(width), lines_for(width), _in_packed_order(matrix, block), out,
    )  # fmt: skip
    return out


def transformed(block: Block, matrix: Stack) -> Block:
    """Return the block whose columns, after the ones, are these combinations of a block's."""
    return Block(block.rows, [combine(block, matrix)], block.weights, block.weighting)


def added(a: Stack, b: Stack) -> Stack:
    """Return a + b."""
    total = Double(a[HIGH], a[LOW]) + Double(b[HIGH], b[LOW])
    return np.array([total.high, total.low])


def residual_products(block: Block, matrix: Stack) -> Stack:
    """Return Σ w r x for each column x of the block, and then Σ w r².

    The result has a row for each row of `matrix`, which combines the block's columns into r.
    """
    table, width = block.table(weighted=True)
    sparse, count = block.sparse, matrix.shape[1]
    size = width + sparse.width
    out, lanes = stack(count, size + 1), np.zeros((2, count, (width + 1) * LANES))
    _residual_products(
        table, block.rows, block.has_low, sparse.starts, sparse.columns, sparse.values,
        scratch_for(width + 2), lines_for(width),
        _in_packed_order(matrix, block), block.weighting, size, lanes, out,
    )  # fmt: skip
    if block.places is not None:
        out[:, :, block.places] = out[:, :, :size].copy()
    return out


def _in_packed_order(matrix: Stack, block: Block) -> Stack:
    return np.ascontiguousarray(matrix if block.places is None else matrix[:, :, block.places])


@kernel
def matmul_into(a: Stack, b: Stack, first: int, last: int, lengths: Indices, out: Stack) -> None:
    """Add rows `first` to `last` of a @ b to `out`."""
    inner = min(a.shape[2], b.shape[1])
    for k in range(inner):
        lengths[k] = _length(b, k, b.shape[2])
    for panel in range(first, last, 16):
        for k in range(inner):
            for i in range(panel, min(last, panel + 16)):
                if a[HIGH, i, k] != 0.0:
                    add_row(out, i, entry(a, i, k), b, k, variable(0), lengths[k])
    for i in range(first, last):
        scale_row(out, i, (1.0, 0.0), out.shape[2])


@inline
def _length(matrix: Stack, k: int, stop: int) -> int:
    while stop > 0 and matrix[HIGH, k, stop - 1] == 0.0:
        stop -= 1
    return stop


@routine
def combine_block(
    lines: Indices,
    start: int,
    rows: int,
    with_low: bool,
    starts: Indices,
    columns: Indices,
    values: Floats,
    block: Stack,
    matrix: Stack,
    k: int,
    out: Stack,
    target: int,
    first: int,
) -> None:
    """Write combination k of some rows to ``out[target, first:]``.

    The last combination must be asked for first. It fetches every column, so that a NaN in any of
    them shows, and packs them for the others if the `block` has room.
    """
    width, is_last, packing = len(lines), k + 1 == matrix.shape[1], block.shape[1] > 0
    length = width if is_last else _length(matrix, k, width)
    for r in range(0, rows, SPAN):
        high, low = broadcast(matrix[HIGH, k, 0], SPAN), broadcast(matrix[LOW, k, 0], SPAN)
        for j in range(1, length if is_last else 0):
            x = fetch(lines, HIGH, j, start + r, start + rows)
            high, low = add_multiple((high, low), x, entry(matrix, k, j))
            if packing:
                store(block, (HIGH, j, r), x)
        for j in range(1, 0 if is_last else length):
            x = load(block, (HIGH, j, r), SPAN)
            high, low = add_multiple((high, low), x, entry(matrix, k, j))
        for j in range(1, length if with_low else 0):
            if lines[j, LOW]:
                low = fma(fetch(lines, LOW, j, start + r, start + rows), matrix[HIGH, k, j], low)
        set_entries(out, target, first + r, two_sum(high, low))
    for r in range(rows if len(starts) else 0):
        for a in range(starts[start + r], starts[start + r + 1]):
            if columns[a] >= 0:
                value = values[HIGH, a], values[LOW, a]
                term = product(value, entry(matrix, k, width + columns[a]))
                set_entry(out, target, first + r, add(entry(out, target, first + r), term))


@kernel
def _combine(
    table: Indices,
    count: int,
    with_low: bool,
    starts: Indices,
    columns: Indices,
    values: Floats,
    scratch: Floats,
    lines: Indices,
    matrix: Stack,
    out: Stack,
) -> None:
    block = aligned(scratch, len(lines) if matrix.shape[1] > 1 else 0)
    list_columns(table, lines)
    for start in range(0, count, BLOCK_ROWS):
        rows = min(BLOCK_ROWS, count - start)
        for k in range(matrix.shape[1] - 1, -1, -1):
            combine_block(
                lines, start, rows, with_low, starts, columns, values,
                block, matrix, k, out, k, start,
            )  # fmt: skip


@kernel
def _residual_products(
    table: Indices,
    count: int,
    with_low: bool,
    starts: Indices,
    columns: Indices,
    values: Floats,
    scratch: Floats,
    lines: Indices,
    matrix: Stack,
    weighting: int,
    size: int,
    lanes: Stack,
    out: Stack,
) -> None:
    width = len(lines)
    block = aligned(scratch, width + 2)
    residual, weighted = width, width + 1
    list_columns(table, lines)
    for start in range(0, count, BLOCK_ROWS):
        rows = min(BLOCK_ROWS, count - start)
        for r in range(0, rows, SPAN):
            store(block, (HIGH, 0, r), fetch(lines, HIGH, 0, start + r, count))
        take_roots(block, rows, weighting)
        for k in range(matrix.shape[1] - 1, -1, -1):
            combine_block(
                lines, start, rows, with_low, starts, columns, values,
                block, matrix, k, block, residual, variable(0),
            )  # fmt: skip
            total = squares = broadcast(0.0), broadcast(0.0)
            for r in range(0, rows, LANES):
                root, value = entries(block, 0, r), entries(block, residual, r)
                force = multiply(multiply(value, root), root)
                set_entries(block, weighted, r, force)
                total, squares = (
                    add_multiple(total, broadcast(1.0), force),
                    add_product(squares, force, value),
                )
            _add_lanes(lanes, k, 0, total)
            _add_lanes(lanes, k, residual, squares)
            for j in range(1, width):
                high = low = broadcast(0.0)
                for r in range(0, rows, LANES):
                    x = load(block, (HIGH, j, r))
                    high, low = add_multiple((high, low), x, entries(block, weighted, r))
                for r in range(0, rows if lines[j, LOW] else 0, SPAN):
                    store(block, (LOW, j, r), fetch(lines, LOW, j, start + r, count))
                for r in range(0, rows if lines[j, LOW] else 0, LANES):
                    low = fma(load(block, (LOW, j, r)), load(block, (HIGH, weighted, r)), low)
                _add_lanes(lanes, k, j, (high, low))
            for r in range(start, start + rows if len(starts) else 0):
                for a in range(starts[r], starts[r + 1]):
                    if columns[a] >= 0:
                        j, value_a = width + columns[a], (values[HIGH, a], values[LOW, a])
                        term = product(value_a, entry(block, weighted, r - start))
                        set_entry(out, k, j, add(entry(out, k, j), term))
    for k in range(matrix.shape[1]):
        for lane in range(lanes.shape[2]):
            j = lane // LANES if lane < residual * LANES else size
            set_entry(out, k, j, add(entry(out, k, j), entry(lanes, k, lane)))


@inline
def _add_lanes(lanes: Stack, k: int, j: int, values: Pair) -> None:
    set_entries(lanes, k, j * LANES, add(entries(lanes, k, j * LANES), values))
