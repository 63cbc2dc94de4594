"""The cross-products of every window, from two running sums.

Nothing is ever subtracted, since a spike would then spoil all later windows. Successive windows
that share a pivot row each consist of a tail before the pivot and a head from it on. One sweep back
gives all the tails, and one sweep forward all the heads. Values are taken about the pivot row, so
that offsets cost no digits.
"""

from math import exp2
from typing import NamedTuple

import numpy as np

from hatfit.engines.aligned import in_cache_lines
from hatfit.numerics.arithmetic import (
    HIGH,
    LOW,
    Pair,
    Stack,
    add,
    entries,
    entry,
    multiply,
    product,
    scaled,
    set_entries,
    set_entry,
)
from hatfit.numerics.compile import inline, kernel, variable
from hatfit.numerics.packing import whole_registers
from hatfit.numerics.simd import LANES, broadcast, peek_strided
from hatfit.numerics.types import Indices, Matrix, Vector
from hatfit.solvers.rolling.lanes import (
    COUNT,
    DECAY,
    ROWS,
    Lanes,
    Model,
    WindowResults,
    solve_lanes,
)

_ROW, _WEIGHTED, _ORIGIN = range(3)  # The rows of `Scratch.values`.


class SortedRows(NamedTuple):
    """The rows, in the order of their series and times.

    Attributes
    ----------
    values
        [1 Φ y], with a row for each column.
    weights
        Zero for a row that is left out.
    times
        High parts above low parts.
    starts
        The first row of the window that ends at each row.
    halflife
        The time in which a row's weight halves, or infinity.
    """

    values: Stack
    weights: Vector
    times: Matrix
    starts: Indices
    halflife: float


class Scratch(NamedTuple):
    """Room for sums of products. Each has its upper triangle's rows in turn, in whole registers.

    Attributes
    ----------
    sums, counts
        The running sum comes first, and then the tails. Each counts its rows, and their shares.
    windows, origins
        A row for each lane.
    """

    sums: Stack
    counts: Matrix
    windows: Stack
    origins: Stack
    values: Stack

    @staticmethod
    def width(size: int) -> int:
        """Return the length of a sum, for so many columns."""
        return sum(-(-length // LANES) * LANES for length in range(1, size + 1))

    @staticmethod
    def of(size: int, tails: int) -> "Scratch":
        """Make room for so many columns and tails."""
        width, padded = Scratch.width(size), size + 2 * LANES - size % LANES
        shapes = (1 + tails, width), (LANES, width), (LANES, padded), (3, padded)
        sums, *others = (in_cache_lines((2, *shape)) for shape in shapes)
        return Scratch(sums, np.zeros((1 + tails, 2)), *others)


@kernel
def first_rows(times: Matrix, bounds: Indices, span: float, starts: Indices) -> None:
    """Move each of the `starts` on to the first row of its series that is less than `span` old."""
    for series in range(len(bounds) - 1):
        first = bounds[series]
        for row in range(bounds[series], bounds[series + 1]):
            while _elapsed(times, first, row) >= span:
                first += 1
            starts[row] = max(starts[row], first)


@kernel
def roll(
    rows: SortedRows,
    model: Model,
    first: int,
    stop: int,
    scratch: Scratch,
    lanes: Lanes,
    results: WindowResults,
) -> None:
    """Solve the windows that end at the rows from `first` to `stop`."""
    pivot, filled, starts = first, 0, rows.starts
    while pivot < stop:
        end = pivot + 1
        while end < stop and starts[end] <= pivot:
            end += 1
        _choose_origin(rows, model, pivot, end, scratch)
        _clear(scratch)
        for row in range(pivot, starts[pivot] - 1, -1):
            if row < pivot:
                _add_row(rows, row, pivot, scratch)
            if row <= starts[end - 1]:
                _keep_tail(scratch, 1 + row - starts[pivot])
        _clear(scratch)
        for row in range(pivot, end):
            _add_row(rows, row, pivot, scratch)
            _fill_lane(rows, row, pivot, scratch, lanes, filled)
            filled += 1
            if filled == LANES or row == stop - 1:
                _transpose(rows, row + 2 - filled, scratch, lanes)
                solve_lanes(model, lanes, row + 1 - filled, filled, results)
                filled = 0
        pivot = end


@inline
def _elapsed(times: Matrix, earlier: int, later: int) -> float:
    ends = times[HIGH, later], times[LOW, later]
    return add(ends, (-times[HIGH, earlier], -times[LOW, earlier]))[HIGH]  # type: ignore[no-any-return]


@inline
def _growth(rows: SortedRows, pivot: int, row: int) -> float:
    """Return how many times a row outweighs the pivot for being later."""
    return exp2(_elapsed(rows.times, pivot, row) / rows.halflife) if rows.halflife < 1e300 else 1.0


@inline
def _choose_origin(rows: SortedRows, model: Model, pivot: int, end: int, scratch: Scratch) -> None:
    """Take the last row that counts up to the pivot, or else the first after it."""
    row = pivot
    while row >= rows.starts[pivot] and rows.weights[row] == 0.0:
        row -= 1
    if row < rows.starts[pivot]:
        row = pivot
        while row < end - 1 and rows.weights[row] == 0.0:
            row += 1
    for j in range(1, rows.values.shape[1]):
        origin = entry(rows.values, j, row) if model.intercept else (0.0, 0.0)
        set_entry(scratch.values, _ORIGIN, j, origin)


@inline
def _clear(scratch: Scratch) -> None:
    scratch.counts[0, 0] = scratch.counts[0, 1] = 0.0
    for k in range(0, scratch.sums.shape[2], LANES):
        set_entries(scratch.sums, 0, k, (broadcast(0.0), broadcast(0.0)))


@inline
def _gathered(matrix: Stack, i: int, j: int, axis: int, last: int) -> Pair:
    """Read a register from entry (i, j) on, down (1) or across (2), but not past number `last`."""
    strides = matrix.strides
    address = variable(matrix.ctypes.data) + i * strides[1] + j * strides[2]
    step, last = variable(strides[axis]), variable(last)
    return peek_strided(address, step, last), peek_strided(address + strides[0], step, last)


@inline
def _add_row(rows: SortedRows, row: int, pivot: int, scratch: Scratch) -> None:
    if rows.weights[row] == 0.0:
        return
    growth, size, values = _growth(rows, pivot, row), rows.values.shape[1], scratch.values
    scratch.counts[0, 0] += 1.0
    scratch.counts[0, 1] += growth
    for j in range(0, size, LANES):
        back = scaled(entries(values, _ORIGIN, j), -1.0)
        shifted = add(_gathered(rows.values, j, row, 1, size - 1 - j), back)
        set_entries(values, _ROW, j, shifted)
        set_entries(values, _WEIGHTED, j, multiply(shifted, (rows.weights[row] * growth, 0.0)))
    k = 0
    for i in range(size):
        for j in range(i, size, LANES):
            term = product(entries(values, _ROW, j), entry(values, _WEIGHTED, i))
            set_entries(scratch.sums, 0, k, add(entries(scratch.sums, 0, k), term))
            k += LANES


@inline
def _keep_tail(scratch: Scratch, tail: int) -> None:
    scratch.counts[tail, 0], scratch.counts[tail, 1] = scratch.counts[0, 0], scratch.counts[0, 1]
    for k in range(0, scratch.sums.shape[2], LANES):
        set_entries(scratch.sums, tail, k, entries(scratch.sums, 0, k))


@inline
def _fill_lane(
    rows: SortedRows, row: int, pivot: int, scratch: Scratch, lanes: Lanes, lane: int
) -> None:
    """Add a window's head and its tail, for one lane."""
    sums, counts = scratch.sums, scratch.counts
    tail, decay = 1 + rows.starts[row] - rows.starts[pivot], 1 / _growth(rows, pivot, row)
    lanes.facts[ROWS, lane], lanes.facts[DECAY, lane] = counts[0, 0] + counts[tail, 0], decay
    lanes.facts[COUNT, lane] = (counts[0, 1] + counts[tail, 1]) * decay
    for k in range(0, sums.shape[2], LANES):
        set_entries(scratch.windows, lane, k, add(entries(sums, 0, k), entries(sums, tail, k)))
    for j in range(0, rows.values.shape[1], LANES):
        set_entries(scratch.origins, lane, j, entries(scratch.values, _ORIGIN, j))


@inline
def _transpose(rows: SortedRows, following: int, scratch: Scratch, lanes: Lanes) -> None:
    """Put each window in its lane, with the row after it. That of the first is `following`."""
    size, last, k = rows.values.shape[1], len(rows.starts) - 1, 0
    following = min(following, last)
    for i in range(size):
        set_entries(lanes.origin, i, 0, _gathered(scratch.origins, 0, i, 1, LANES))
        set_entries(
            lanes.following, i, 0, _gathered(rows.values, i, following, 2, last - following)
        )
        for j in range(size - i):
            set_entries(
                lanes.gram, i * size + i + j, 0, _gathered(scratch.windows, 0, k + j, 1, LANES)
            )
        k += whole_registers(size - i)
