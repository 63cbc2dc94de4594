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
    fma,
    load,
    peek,
    prefetch,
    store,
)
from hatfit.numerics.types import Array, Indices, Matrix, Vector
from hatfit.solvers.iterative.dense import dense_product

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
def add_rows_gradient(
    panel: Panel, start: int, stop: int, shifts: Vector, shifted: bool, v: Vector, r: Vector,
    out: Vector,
) -> float:  # fmt: skip
    """Add Σ w r x over some rows to `out`, where r = x · v. Return Σ w r². `r` is scratch."""
    squares = 0.0
    for top in range(start, stop, len(r)):
        rows = min(len(r), stop - top)
        for i in range(rows):
            r[i] = 0.0
        dense_product(panel.table, top, rows, shifts, v, r, False)
        if shifted:  # Each case is compiled apart, so that the test leaves the inner loops.
            squares += _sparse_rows(panel, top, rows, shifts, True, v, r, out)
        else:
            squares += _sparse_rows(panel, top, rows, shifts, False, v, r, out)
        dense_product(panel.table, top, rows, shifts, out, r, True)
    return squares


@kernel
def add_gradient(
    panel: Panel, shifts: Vector, shifted: bool, v: Vector, scratch: Vector, out: Vector
) -> None:
    """Add Σ w r x for each column x, and then Σ w r², where r is the combination v.

    `shifted` tells whether any sparse column has a shift.
    """
    out[-1] += add_rows_gradient(panel, variable(0), panel.rows, shifts, shifted, v, scratch, out)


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
            dense_product(panel.table, top, rows, shifts, dense_v[k], r[k], False)
        if shifted:
            squares += _sparse_pairs(panel, top, rows, shifts, True, v, r, out)
        else:
            squares += _sparse_pairs(panel, top, rows, shifts, False, v, r, out)
        for k in range(2):
            dense_product(panel.table, top, rows, shifts, dense_out[k], r[k], True)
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
