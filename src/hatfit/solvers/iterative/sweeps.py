"""The float64 kernels of the iterative solvers. They read the user's arrays where they lie.

Vectors are in packed order: the ones, the dense columns and responses, then the sparse columns.
Each value has its column's shift subtracted as it is read, so an offset costs no digits. A sparse
column may be shifted only if it has an entry in every row.
"""

from typing import NamedTuple

import numpy as np

from hatfit.numerics.compile import inline, kernel, routine, variable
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
from hatfit.numerics.types import Array, Indices, Matrix, Vector

# The columns of the result of `add_moments`: Σ w, Σ w x, Σ w x² and Σ w |x| over the entries.
WEIGHT, SUM, SQUARES, ABSOLUTE = range(4)
_AHEAD = 256  # In sparse entries.


class Panel(NamedTuple):
    """Some rows of [1 Φ Y].

    Attributes
    ----------
    table, dense
        The addresses of the dense columns, and their number. Both include the ones.
    weights
        Each row's w, or nothing.
    starts, columns, values
        The sparse entries, as in `Sparse` but with none to skip, or nothing.
    """

    rows: int
    table: Indices
    dense: int
    weights: Vector
    starts: Indices
    columns: Array
    values: Vector


class EpochState(NamedTuple):
    """The state of an epoch of stochastic steps, each z ← z − step · (G + K z + offset).

    G is the batch's gradient at the combination `base` + `move`, where `move` is z in the
    panel's columns. Steps use either the matrices or, if those are empty, the diagonals.

    Attributes
    ----------
    matrix, transposed, scales
        What carries z to `move`.
    penalty_hessian, penalty_diagonal
        K, the curvature of the penalty.
    total, stamps, steps
        The sum of z over the steps so far, the step up to which each entry of z and of that sum
        is current, and the number of steps.
    """

    z: Vector
    base: Vector
    move: Vector
    offset: Vector
    matrix: Matrix
    transposed: Matrix
    penalty_hessian: Matrix
    scales: Vector
    penalty_diagonal: Vector
    total: Vector
    stamps: Indices
    steps: Indices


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
def _dense_product(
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


@inline
def _value(panel: Panel, a: int, shifts: Vector, shifted: bool) -> tuple[np.uintp, float]:
    """Return an entry's column and value. Unsigned indices spare the test for negative ones."""
    j, x = np.uintp(panel.dense + panel.columns[np.uintp(a)]), panel.values[np.uintp(a)]
    return j, x - shifts[j] if shifted else x


@inline
def _fetch_ahead(panel: Panel, a: int) -> None:
    """Ask for the entries of a later row. Among scattered reads, the processor does not."""
    values, columns = panel.values, panel.columns
    prefetch(values.ctypes.data + 8 * (a + _AHEAD))
    prefetch(values.ctypes.data + 8 * (a + _AHEAD + 8))
    prefetch(columns.ctypes.data + columns.itemsize * (a + _AHEAD))


@inline
def _sparse_rows(
    panel: Panel, top: int, rows: int, shifts: Vector, shifted: bool, v: Vector, r: Vector,
    out: Vector,
) -> float:  # fmt: skip
    """Complete each residual in r and weight it, and add its products with the row's entries."""
    squares, starts, weights = 0.0, panel.starts, panel.weights
    at, one = np.uintp(top), np.uintp(1)
    for k in range(np.uintp(rows)):
        residual = r[k]
        if len(starts):
            _fetch_ahead(panel, starts[at + k])
            for a in range(starts[at + k], starts[at + k + one]):
                j, x = _value(panel, a, shifts, shifted)
                residual = fma(x, v[j], residual)
        r[k] = weighted = residual * weights[at + k] if len(weights) else residual
        squares += weighted * residual
    for k in range(np.uintp(rows * (len(starts) > 0))):
        weighted = r[k]
        for a in range(starts[at + k], starts[at + k + one]):
            j, x = _value(panel, a, shifts, shifted)
            out[j] = fma(x, weighted, out[j])
    return squares


@routine
def _add_gradient(
    panel: Panel, start: int, stop: int, shifts: Vector, shifted: bool, v: Vector, r: Vector,
    out: Vector,
) -> float:  # fmt: skip
    """Add Σ w r x over some rows to `out`, where r = x · v. Return Σ w r². `r` is scratch."""
    squares = 0.0
    for top in range(start, stop, len(r)):
        rows = min(len(r), stop - top)
        for i in range(rows):
            r[i] = 0.0
        _dense_product(panel.table, top, rows, shifts, v, r, False)
        if shifted:  # Each case is compiled apart, so that the test leaves the inner loops.
            squares += _sparse_rows(panel, top, rows, shifts, True, v, r, out)
        else:
            squares += _sparse_rows(panel, top, rows, shifts, False, v, r, out)
        _dense_product(panel.table, top, rows, shifts, out, r, True)
    return squares


@kernel
def add_gradient(
    panel: Panel, shifts: Vector, shifted: bool, v: Vector, scratch: Vector, out: Vector
) -> None:
    """Add Σ w r x for each column x, and then Σ w r², where r is the combination v.

    `shifted` tells whether any sparse column has a shift.
    """
    out[-1] += _add_gradient(panel, variable(0), panel.rows, shifts, shifted, v, scratch, out)


@inline
def _sparse_pairs(
    panel: Panel, top: int, rows: int, shifts: Vector, shifted: bool, v: Vector, r: Matrix,
    out: Vector,
) -> float:  # fmt: skip
    """Do as `_sparse_rows` for two interleaved vectors, which share each miss of the cache."""
    squares, starts, weights, both = 0.0, panel.starts, panel.weights, r[2:].reshape(-1)
    at, one = np.uintp(top), np.uintp(1)
    # Each stage has a loop of its own, since a pair that is read just after its halves are written
    # stalls the processor.
    for k in range(np.uintp(rows)):
        both[k + k], both[k + k + one] = r[0, k], r[1, k]
    for k in range(np.uintp(rows * (len(starts) > 0))):
        pair = load(both, (k + k,), 2)
        _fetch_ahead(panel, starts[at + k])
        for a in range(starts[at + k], starts[at + k + one]):
            j, x = _value(panel, a, shifts, shifted)
            pair = fma(load(v, (j + j,), 2), x, pair)
        store(both, (k + k,), pair)
    for k in range(np.uintp(rows)):
        p, q, weight = both[k + k], both[k + k + one], weights[at + k] if len(weights) else 1.0
        squares += p * weight * p
        r[0, k] = both[k + k] = p * weight
        r[1, k] = both[k + k + one] = q * weight
    for k in range(np.uintp(rows * (len(starts) > 0))):
        pair = load(both, (k + k,), 2)
        for a in range(starts[at + k], starts[at + k + one]):
            j, x = _value(panel, a, shifts, shifted)
            store(out, (j + j,), fma(pair, x, load(out, (j + j,), 2)))
    return squares


@kernel
def add_two_gradients(
    panel: Panel, shifts: Vector, shifted: bool, dense_v: Matrix, v: Vector, r: Matrix,
    dense_out: Matrix, out: Vector,
) -> None:  # fmt: skip
    """Do as `add_gradient` for two vectors, but for the second's Σ w r².

    The dense columns have a row for each vector, and the sparse ones have them interleaved. `r` is
    scratch: a row of residuals for each vector, and two more.
    """
    squares = 0.0
    for top in range(0, panel.rows, r.shape[1]):
        rows = min(r.shape[1], panel.rows - top)
        for k in range(2):
            for i in range(rows):
                r[k, i] = 0.0
            _dense_product(panel.table, top, rows, shifts, dense_v[k], r[k], False)
        if shifted:
            squares += _sparse_pairs(panel, top, rows, shifts, True, v, r, out)
        else:
            squares += _sparse_pairs(panel, top, rows, shifts, False, v, r, out)
        for k in range(2):
            _dense_product(panel.table, top, rows, shifts, dense_out[k], r[k], True)
    out[-2] += squares


@kernel
def add_moments(panel: Panel, shifts: Vector, scales: Vector, moved: bool, out: Matrix) -> None:
    """Add to each column's sums. If `moved`, its entries are shifted and then scaled."""
    table, weights = panel.table, panel.weights
    for top in range(0, panel.rows, 16):
        rows, j = range(top, min(top + 16, panel.rows)), 0
        for line in range(len(table)):
            for k in range(table[line, WIDTH]):
                at = table[line, 0] + k * table[line, COLUMN_STRIDE]
                weight = total = squares = absolute = 0.0
                for i in rows:
                    x = (peek(at + i * table[line, ROW_STRIDE]) - shifts[j]) * scales[j]
                    w = weights[i] if len(weights) else 1.0
                    weight, total, squares = weight + w, total + w * x, squares + w * x * x
                    absolute += w * abs(x)
                for moment, value in enumerate((weight, total, squares, absolute)):
                    out[j, moment] += value
                j += 1
    for i in range(len(panel.starts) - 1):
        w = weights[i] if len(weights) else 1.0
        for a in range(panel.starts[i], panel.starts[i + 1]):
            c, x = _value(panel, a, shifts, moved)
            x = x * scales[c] if moved else x
            out[c, WEIGHT] += w
            out[c, SUM] += w * x
            out[c, SQUARES] += w * x * x
            out[c, ABSOLUTE] += w * abs(x)


@routine
def _catch_up(state: EpochState, j: int, step: float) -> None:
    """Take at once the steps in which column j had no entry: each is z ← (1 − c) z − b."""
    k = float(state.steps[0] - state.stamps[j])
    c, b, z = step * state.penalty_diagonal[j], step * state.offset[j], state.z[j]
    if c * k < 1e-4:  # The closed forms would cancel, so take their series.
        series = k * (1.0 - c * (k - 1.0) / 2.0 * (1.0 - c * (k - 2.0) / 3.0))
        summed = k * (k + 1.0) / 2.0 * (1.0 - c * (k - 1.0) / 3.0)
    else:
        series = (1.0 - (1.0 - c) ** k) / c
        summed = (k - (1.0 - c) * series) / c
    state.total[j] += z * (1.0 - c) * series - b * summed
    state.z[j], state.stamps[j] = z - (c * z + b) * series, state.steps[0]
    state.move[j] = state.base[j] + state.scales[j] * state.z[j]


@inline
def _step_one(state: EpochState, j: int, step: float, share: float, sums: Vector) -> None:
    if state.stamps[j] < state.steps[0]:
        slope = state.scales[j] * sums[j] * share + state.penalty_diagonal[j] * state.z[j]
        state.z[j] -= step * (slope + state.offset[j])
        state.total[j] += state.z[j]
        state.move[j] = state.base[j] + state.scales[j] * state.z[j]
        state.stamps[j], sums[j] = state.steps[0], 0.0


@routine
def _add_rows(matrix: Matrix, factors: Vector, scale: float, out: Vector) -> None:
    for k in range(len(matrix)):
        factor = scale * factors[k]
        for j in range(matrix.shape[1]):
            out[j] += factor * matrix[k, j]


@routine
def _step_all(state: EpochState, step: float, share: float, sums: Vector) -> None:
    z, move = state.z, state.move
    for k in range(len(z)):  # `move` is made anew below, so it can hold the slope until then.
        move[k] = state.offset[k]
    _add_rows(state.transposed, sums, share, move)
    _add_rows(state.penalty_hessian, z, 1.0, move)
    for k in range(len(z)):
        z[k] -= step * move[k]
        state.total[k] += z[k]
    for j in range(len(move)):
        move[j], sums[j] = state.base[j], 0.0
    _add_rows(state.matrix, z, 1.0, move)


@kernel
def descend(
    panel: Panel, first: int, last: int, shifts: Vector, shifted: bool, state: EpochState,
    step: float, batch: int, even: bool, scratch: Vector, sums: Vector,
) -> None:  # fmt: skip
    """Take a step for each batch of some rows. If `even`, a short batch takes a shorter step.

    With diagonals, a step touches the dense columns and the batch's own entries, and no others.
    """
    lazy, columns = not len(state.matrix), panel.columns
    for start in range(first, last, batch):
        stop, entries = min(start + batch, last), range(0)
        if lazy and len(panel.starts):
            entries = range(panel.starts[start], panel.starts[stop])
        for a in entries:
            _catch_up(state, panel.dense + columns[a], step)
        _add_gradient(panel, start, stop, shifts, shifted, state.move, scratch, sums)
        state.steps[0] += 1
        share = 1.0 / (batch if even else stop - start)
        if not lazy:
            _step_all(state, step, share, sums)
        for j in range(panel.dense * lazy):
            _step_one(state, j, step, share, sums)
        for a in entries:
            _step_one(state, panel.dense + columns[a], step, share, sums)


@kernel
def finish_epoch(state: EpochState, step: float) -> None:
    """Bring every column up to date."""
    for j in range(len(state.scales)):
        _catch_up(state, j, step)
