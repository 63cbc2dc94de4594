"""Products of a vector with shifted dense columns, in float64 and in any memory order."""

from hatfit.numerics.compile import inline, routine
from hatfit.numerics.packing import COLUMN_STRIDE, ROW_STRIDE, WIDTH
from hatfit.numerics.simd import (
    LANES,
    Lanes,
    broadcast,
    fma,
    lane_sum,
    load,
    peek,
    peek_lanes,
    peek_strided,
    prefetch,
    store,
)
from hatfit.numerics.types import Indices, Vector


@inline
def _lanes(address: int, stride: int) -> Lanes:
    return peek_lanes(address) if stride == 8 else peek_strided(address, stride)


@inline
def _row_dot(at: int, stride: int, first: int, width: int, shifts: Vector, v: Vector) -> float:
    whole, lanes = width - width % LANES, broadcast(0.0)
    for j in range(0, whole, LANES):
        x = _lanes(at + j * stride, stride) - load(shifts, (first + j,))
        lanes = fma(x, load(v, (first + j,)), lanes)
    total: float = lane_sum(lanes)
    for j in range(whole, width):
        total += (peek(at + j * stride) - shifts[first + j]) * v[first + j]
    return total


@inline
def _add_row(
    at: int, stride: int, first: int, width: int, shifts: Vector, factor: float, out: Vector
) -> None:
    whole = width - width % LANES
    for j in range(0, whole, LANES):
        x = _lanes(at + j * stride, stride) - load(shifts, (first + j,))
        store(out, (first + j,), fma(x, factor, load(out, (first + j,))))
    for j in range(whole, width):
        out[first + j] += (peek(at + j * stride) - shifts[first + j]) * factor


@inline
def _four_row_dots(
    at: int, down: int, first: int, width: int, shifts: Vector, v: Vector, r: Vector, i: int
) -> None:
    """Add the products of four contiguous rows, which share each load of v and of the shifts."""
    whole = width - width % LANES
    a = b = c = d = broadcast(0.0)
    for j in range(0, whole, LANES):
        shift, factor, x = load(shifts, (first + j,)), load(v, (first + j,)), at + 8 * j
        a = fma(peek_lanes(x) - shift, factor, a)
        b = fma(peek_lanes(x + down) - shift, factor, b)
        c = fma(peek_lanes(x + 2 * down) - shift, factor, c)
        d = fma(peek_lanes(x + 3 * down) - shift, factor, d)
    for k, total in enumerate((lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d))):
        rest = _row_dot(at + k * down + 8 * whole, 8, first + whole, width - whole, shifts, v)
        r[i + k] += total + rest


@inline
def _add_four_rows(
    at: int, down: int, first: int, width: int, shifts: Vector, r: Vector, i: int, out: Vector
) -> None:
    """Add four contiguous rows, which are in cache by now. Meanwhile memory fetches the next."""
    whole, a, b, c, d = width - width % LANES, r[i], r[i + 1], r[i + 2], r[i + 3]
    for j in range(0, whole, LANES):
        shift, x = load(shifts, (first + j,)), at + 8 * j
        total = fma(peek_lanes(x) - shift, a, load(out, (first + j,)))
        total = fma(peek_lanes(x + down) - shift, b, total)
        total = fma(peek_lanes(x + 2 * down) - shift, c, total)
        store(out, (first + j,), fma(peek_lanes(x + 3 * down) - shift, d, total))
        prefetch(x + 4 * down)
        prefetch(x + 5 * down)
    for k in range(4):
        _add_row(at + k * down + 8 * whole, 8, first + whole, width - whole, shifts, r[i + k], out)


@inline
def _column_dot(at: int, stride: int, rows: int, shift: float, r: Vector) -> float:
    whole, lanes = rows - rows % LANES, broadcast(0.0)
    for i in range(0, whole, LANES):
        lanes = fma(_lanes(at + i * stride, stride) - shift, load(r, (i,)), lanes)
    total: float = lane_sum(lanes)
    for i in range(whole, rows):
        total += (peek(at + i * stride) - shift) * r[i]
    return total


@inline
def _add_column(at: int, stride: int, rows: int, shift: float, factor: float, r: Vector) -> None:
    whole = rows - rows % LANES
    for i in range(0, whole, LANES):
        store(r, (i,), fma(_lanes(at + i * stride, stride) - shift, factor, load(r, (i,))))
    for i in range(whole, rows):
        r[i] += (peek(at + i * stride) - shift) * factor


@routine
def dense_product(
    table: Indices, start: int, rows: int, shifts: Vector, v: Vector, r: Vector, transposed: bool
) -> None:
    """Add X v to r, or if `transposed` Xᵀr to v. Memory is read in the order in which it lies."""
    first = 0
    for line in range(len(table)):
        down, across = table[line, ROW_STRIDE], table[line, COLUMN_STRIDE]
        at, width = table[line, 0] + start * down, table[line, WIDTH]
        if width >= LANES and abs(across) < abs(down):
            grouped = rows - rows % 4 if across == 8 else 0
            for i in range(0, grouped, 4):
                if transposed:
                    _add_four_rows(at + i * down, down, first, width, shifts, r, i, v)
                else:
                    _four_row_dots(at + i * down, down, first, width, shifts, v, r, i)
            for i in range(grouped, rows):
                if transposed:
                    _add_row(at + i * down, across, first, width, shifts, r[i], v)
                else:
                    r[i] += _row_dot(at + i * down, across, first, width, shifts, v)
        else:
            for j in range(first, first + width):
                column = at + (j - first) * across
                if transposed:
                    v[j] += _column_dot(column, down, rows, shifts[j], r)
                else:
                    _add_column(column, down, rows, shifts[j], v[j], r)
        first += width
