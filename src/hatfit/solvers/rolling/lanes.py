"""Solving the normal equations of several windows at once, one in each lane of a register.

The rank rule and the error bounds are those of `numerics.factor` and `numerics.error_bounds`. A
window that these sums cannot give to 13 digits is left unsettled, for the direct solver.
"""

from math import nan
from typing import NamedTuple

from hatfit.numerics.arithmetic import (
    HIGH,
    Stack,
    add,
    add_product,
    divide,
    entries,
    entry,
    multiply,
    product,
    scaled,
    set_entries,
)
from hatfit.numerics.compile import inline
from hatfit.numerics.simd import Lanes as Register
from hatfit.numerics.simd import broadcast, load, sqrt, store
from hatfit.numerics.types import Mask, Matrix, Vector

# The rows of `Lanes.facts`. A window's weights are too large by 1 / DECAY, and COUNT is its number
# of ROWS, each counted by its decayed share. Each column then has three rows of its own.
ROWS, COUNT, DECAY, _AMPLIFICATION, _MARGIN, _BLUR, _EXPLAINED, _FORECAST, FACTS = range(9)
_SQUARES, _COEF, _VARIANCE = range(3)
_TOLERANCE = 1e-13


class Model(NamedTuple):
    """What the kernels need of a design: see `Design` for each."""

    intercept: bool
    precision: Vector
    expansion: Stack


class Lanes(NamedTuple):
    """Matrices whose entry (i, j) is row ``i * size + j``, with a window in each lane.

    `following` is the next row.
    """

    gram: Stack
    inverse: Stack
    origin: Stack
    following: Stack
    loadings: Stack
    facts: Matrix


class WindowResults(NamedTuple):
    """A row for each window. `shares` is its COUNT, and `forecast` is for the next row."""

    coef: Matrix
    unscaled_se: Matrix
    residual_norm: Vector
    explained_norm: Vector
    rows: Vector
    shares: Vector
    forecast: Vector
    settled: Mask


@inline
def solve_lanes(
    model: Model, lanes: Lanes, first: int, filled: int, results: WindowResults
) -> None:
    """Write the results of so many windows, from row `first` on."""
    size = len(model.precision)
    for i in range(size):
        store(lanes.facts, (_fact(i, _SQUARES), 0), load(lanes.gram, (HIGH, i * size + i, 0)))
        for k in range(i + 1):
            set_entries(lanes.inverse, i * size + k, 0, (broadcast(1.0 * (k == i)), broadcast(0.0)))
    _eliminate(model, lanes)
    for column in range(1 - model.intercept, size - 1):
        _coefficient(model, lanes, column)
    _forecast(model, lanes)
    for lane in range(filled):
        _report(model, lanes, lane, first + lane, results)


@inline
def _fact(column: int, which: int) -> int:
    return FACTS + 3 * column + which


@inline
def _eliminate(model: Model, lanes: Lanes) -> None:
    """Factor as LDLᵀ. Row j of `inverse` then combines the columns into what is new in column j."""
    gram, inverse, size = lanes.gram, lanes.inverse, len(model.precision)
    amplification = explained = broadcast(0.0)
    margin = broadcast(1.0)  # It falls to zero or below at a column that is clearly aliased.
    for j in range(1 - model.intercept, size - 1):
        remainder, (blur, rounding) = entries(gram, j * size + j, 0), _errors(model, lanes, j)
        aliased = max(remainder[HIGH] - rounding - blur, blur - 1e4 * rounding)
        margin = min(max(amplification - 1e-6, aliased), margin)
        amplification = amplification + blur / max(remainder[HIGH], -remainder[HIGH])
        reciprocal = divide((broadcast(-1.0), broadcast(0.0)), remainder)
        for k in range(j + 1, size):
            factor = multiply(entries(gram, j * size + k, 0), reciprocal)
            for i in range(k, size):
                _add_multiple(gram, k * size + i, factor, j * size + i)
            for i in range(j + 1):
                _add_multiple(inverse, k * size + i, factor, j * size + i)
        if j:
            along = load(gram, (HIGH, j * size + size - 1, 0))
            explained = explained + along * (along / remainder[HIGH])
    store(lanes.facts, (_AMPLIFICATION, 0), amplification)
    store(lanes.facts, (_MARGIN, 0), margin)
    store(lanes.facts, (_BLUR, 0), _errors(model, lanes, size - 1)[0])
    store(lanes.facts, (_EXPLAINED, 0), explained)


@inline
def _add_multiple(matrix: Stack, target: int, factor: tuple[Register, Register], k: int) -> None:
    term = product(factor, entries(matrix, k, 0))
    set_entries(matrix, target, 0, add(entries(matrix, target, 0), term))


@inline
def _errors(model: Model, lanes: Lanes, j: int) -> tuple[Register, Register]:
    """Return what the sums' rounding, and the values' own, may leave of column j's square."""
    size, blur, rounding = len(model.precision), broadcast(0.0), broadcast(0.0)
    weight = load(lanes.facts, (_fact(0, _SQUARES), 0))
    for i in range(1 - model.intercept, j + 1):
        share = load(lanes.inverse, (HIGH, j * size + i, 0))
        squares, origin = (
            load(lanes.facts, (_fact(i, _SQUARES), 0)),
            load(lanes.origin, (HIGH, i, 0)),
        )
        blur = blur + share * share * squares
        share = share * (34.0 * model.precision[i])
        rounding = rounding + share * share * (squares + weight * origin * origin)
    return blur * ((load(lanes.facts, (ROWS, 0)) + 64.0) * 2.0**-106), rounding


@inline
def _coefficient(model: Model, lanes: Lanes, column: int) -> None:
    """Find one of the user's coefficients, and its variance for noise of variance one."""
    size, loadings, zero = len(model.precision), lanes.loadings, broadcast(0.0)
    constant, last = entry(model.expansion, 0, column), (size - 1) * size
    coef, variance = product(entries(lanes.origin, size - 1, 0), constant), zero
    for j in range(1 - model.intercept, size - 1):
        moved = product(entries(lanes.origin, j, 0), scaled(constant, -1.0))
        set_entries(loadings, j, 0, add(moved, entry(model.expansion, j, column)))
        if j < column and column:  # The user's column has no part in earlier working ones.
            continue
        coef = add_product(
            coef, scaled(entries(lanes.inverse, last + j, 0), -1.0), entries(loadings, j, 0)
        )
        along = zero, zero
        for i in range(column, j + 1):
            along = add_product(
                along, entries(lanes.inverse, j * size + i, 0), entries(loadings, i, 0)
            )
        total = along[0] + along[1]
        variance = variance + total * (total / load(lanes.gram, (HIGH, j * size + j, 0)))
    store(lanes.facts, (_fact(column, _COEF), 0), coef[0] + coef[1])
    store(lanes.facts, (_fact(column, _VARIANCE), 0), variance)


@inline
def _forecast(model: Model, lanes: Lanes) -> None:
    size = len(model.precision)
    total = entries(lanes.origin, size - 1, 0)
    for j in range(1 - model.intercept, size - 1):
        back = add(entries(lanes.origin, j, 0), scaled(entries(lanes.following, j, 0), -1.0))
        total = add_product(total, entries(lanes.inverse, (size - 1) * size + j, 0), back)
    store(lanes.facts, (_FORECAST, 0), total[0] + total[1])


@inline
def _report(model: Model, lanes: Lanes, lane: int, row: int, results: WindowResults) -> None:
    """Write one window's results, and say whether they have their digits."""
    facts, size, first = lanes.facts, len(model.precision), 1 - model.intercept
    rows, blur, root = facts[ROWS, lane], facts[_BLUR, lane], sqrt(facts[DECAY, lane])
    singular = rows < size - 1 - first or facts[_MARGIN, lane] <= 0.0
    residual = lanes.gram[HIGH, size * size - 1, lane] if rows > size - 1 - first else 0.0
    settled = facts[_AMPLIFICATION, lane] <= _TOLERANCE
    settled &= rows == size - 1 - first or blur <= _TOLERANCE * residual
    slack = facts[_AMPLIFICATION, lane] * blur / (_TOLERANCE * _TOLERANCE)
    for j in range(first, size - 1):
        coef, variance = facts[_fact(j, _COEF), lane], facts[_fact(j, _VARIANCE), lane]
        settled &= slack * variance <= coef * coef
        results.coef[row, j - first] = nan if singular else coef
        results.unscaled_se[row, j - first] = nan if singular else sqrt(variance) / root
    results.residual_norm[row] = nan if singular else sqrt(residual) * root
    results.explained_norm[row] = sqrt(facts[_EXPLAINED, lane]) * root
    results.rows[row], results.shares[row] = rows, facts[COUNT, lane]
    results.forecast[row] = nan if singular else facts[_FORECAST, lane]
    results.settled[row] = settled or singular
