"""The cross-products of every window, from two running sums.

Nothing is ever subtracted, since a spike would then spoil all later windows. Successive windows
that share a pivot row each consist of a tail before the pivot and a head from it on. One sweep back
gives all the tails, and one sweep forward all the heads. Values are taken about the pivot row, so
that offsets cost no digits.
"""

from math import exp2
from typing import NamedTuple

from hatfit.numerics.arithmetic import (
    HIGH,
    LOW,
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
from hatfit.numerics.compile import inline, kernel
from hatfit.numerics.simd import LANES
from hatfit.numerics.types import Indices, Matrix, Vector
from hatfit.solvers.rolling.lanes import COUNT, DECAY, ROWS, Lanes, Model, Results, solve_lanes

_ROW, _ORIGIN = 0, 1  # The rows of `Scratch.values`.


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
    """Room for a running sum, its two counts, the tails, and a row with its origin."""

    sums: Stack
    counts: Vector
    tails: Matrix
    values: Stack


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
    results: Results,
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
                _keep_tail(scratch, row - starts[pivot])
        _clear(scratch)
        for row in range(pivot, end):
            _add_row(rows, row, pivot, scratch)
            _fill_lane(rows, row, pivot, scratch, lanes, filled)
            filled += 1
            if filled == LANES or row == stop - 1:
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
    scratch.counts[0] = scratch.counts[1] = 0.0
    for k in range(scratch.sums.size):
        scratch.sums.flat[k] = 0.0


@inline
def _shifted(rows: SortedRows, row: int, j: int, scratch: Scratch) -> tuple[float, float]:
    return add(entry(rows.values, j, row), scaled(entry(scratch.values, _ORIGIN, j), -1.0))


@inline
def _add_row(rows: SortedRows, row: int, pivot: int, scratch: Scratch) -> None:
    if rows.weights[row] == 0.0:
        return
    growth, size, sums, values = (
        _growth(rows, pivot, row),
        rows.values.shape[1],
        scratch.sums,
        scratch.values,
    )
    scratch.counts[0] += 1.0
    scratch.counts[1] += growth
    for j in range(size):
        set_entry(values, _ROW, j, _shifted(rows, row, j, scratch))
    for i in range(size):
        weighted = multiply(entry(values, _ROW, i), (rows.weights[row] * growth, 0.0))
        for j in range(i - i % LANES, size, LANES):
            term = product(entries(values, _ROW, j), weighted)
            set_entries(sums, i, j, add(entries(sums, i, j), term))


@inline
def _keep_tail(scratch: Scratch, place: int) -> None:
    size, tail, k = scratch.sums.shape[1], scratch.tails[place], 2
    tail[0], tail[1] = scratch.counts[0], scratch.counts[1]
    for i in range(size):
        for j in range(i, size):
            tail[k], tail[k + 1] = entry(scratch.sums, i, j)
            k += 2


@inline
def _fill_lane(
    rows: SortedRows, row: int, pivot: int, scratch: Scratch, lanes: Lanes, lane: int
) -> None:
    """Put a window's head, its tail and the row after it in one lane."""
    size, k = scratch.sums.shape[1], 2
    tail, decay = (
        scratch.tails[rows.starts[row] - rows.starts[pivot]],
        1 / _growth(rows, pivot, row),
    )
    lanes.facts[ROWS, lane], lanes.facts[DECAY, lane] = scratch.counts[0] + tail[0], decay
    lanes.facts[COUNT, lane] = (scratch.counts[1] + tail[1]) * decay
    following = min(row + 1, len(rows.starts) - 1)
    for i in range(size):
        set_entry(lanes.origin, i, lane, entry(scratch.values, _ORIGIN, i))
        set_entry(lanes.following, i, lane, entry(rows.values, i, following))
        for j in range(i, size):
            set_entry(lanes.gram, i * size + j, lane, entry(scratch.sums, i, j))
            set_entry(lanes.inverse, i * size + j, lane, (tail[k], tail[k + 1]))
            k += 2
