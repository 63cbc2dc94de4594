"""Solving all the windows: in compiled loops where those keep the digits, and else one by one."""

from math import inf, nan

import numpy as np

from hatfit.design.design import Design
from hatfit.engines.aligned import in_cache_lines
from hatfit.engines.threads import Threads
from hatfit.errors import DataError
from hatfit.machine import usable_memory
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.block import WEIGHTS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.simd import LANES
from hatfit.numerics.types import Mask
from hatfit.solvers.passes import Blocks
from hatfit.solvers.rolling.lanes import FACTS, Lanes, Model, WindowResults
from hatfit.solvers.rolling.sums import Scratch, SortedRows, roll
from hatfit.solvers.solution import Solution

_TASK_ROWS = 1 << 15
_FEW_WINDOWS = 200
_SAFE = 1e-50, 1e50  # Weighted squares of values within this range stay in range.


def solve_windows(
    design: Design, rows: SortedRows, wanted: Mask, threads: Threads
) -> WindowResults:
    """Return the results of the window that ends at each row. Only those `wanted` are right."""
    results = _compiled(design, rows, threads)
    if np.count_nonzero(wanted & ~results.settled) > _FEW_WINDOWS:
        _about_a_pilot(design, rows, wanted, threads, results)
    for row in np.flatnonzero(wanted & ~results.settled).tolist():
        _directly(design, rows, row, results)
    return results


def _compiled(design: Design, rows: SortedRows, threads: Threads) -> WindowResults:
    size, count, starts = design.size, len(rows.starts), rows.starts
    longest = int((np.arange(count) - starts).max()) + 1
    step = max(_TASK_ROWS, 4 * longest)
    slides = ((np.diff(starts) > 0) & (starts[1:] < np.arange(1, count))).any()
    depth, width = longest if slides else 1, 2 + 2 * Scratch.width(size)
    if 8 * (depth * width + 4 * count * size) > usable_memory():
        raise DataError(
            f"windows of {longest:,} rows and {size - 1:,} coefficients do not fit in memory.\n"
            "  Use fewer columns, or a shorter window."
        )
    expansion = Double(np.eye(size)).stacked() if design.expansion is None else design.expansion
    model, shown = Model(design.intercept, design.precision, expansion), len(design.names)
    coef, errors = np.empty((2, count, shown))
    residual, explained, used, shares, forecast = np.empty((5, count))
    results = WindowResults(
        coef, errors, residual, explained, used, shares, forecast, np.empty(count, bool)
    )

    def task(first: int) -> None:
        scratch = Scratch.of(size, depth)
        gram, inverse = in_cache_lines((2, 2, size * size, LANES))
        origin, following, loadings = in_cache_lines((3, 2, size, LANES))
        facts = in_cache_lines((FACTS + 3 * size, LANES))
        lanes = Lanes(gram, inverse, origin, following, loadings, facts)
        roll(rows, model, first, min(count, first + step), scratch, lanes, results)

    list(threads.map(task, range(0, count, step)))
    least, most = (
        np.fmin.reduce(rows.values[HIGH], axis=1),
        np.fmax.reduce(rows.values[HIGH], axis=1),
    )
    sizes = np.append(np.fmax(-least, most), rows.weights.max())
    if ((sizes > 0) & (sizes < _SAFE[0])).any() or (sizes > _SAFE[1]).any():
        results.settled[:] = False
    return results


def _about_a_pilot(
    design: Design, rows: SortedRows, wanted: Mask, threads: Threads, results: WindowResults
) -> None:
    """Settle nearly exact fits, by fitting what one of them leaves of the response."""
    unsettled = wanted & ~results.settled
    pilot = _solution(design, rows, int(np.flatnonzero(unsettled)[-1]))
    if np.isnan(pilot.coef[design.shown]).any():
        return
    block = Block(len(wanted), [Double.columns_of(rows.values[:, 1:], len(wanted))])
    residuals, values = combine(block, pilot.residual_row(design.size, 0))[:, 0], rows.values.copy()
    visible = ~(np.abs(residuals.high) <= 1e-29 * np.abs(values[HIGH, -1]))
    values[:, -1] = np.array([residuals.high, residuals.low]) * visible
    found = _compiled(design, rows._replace(values=values), threads)
    predicted = combine(
        Block(len(wanted), [block.dense[0][:, :-1]]), pilot.fitted_row(design.predictors)
    )
    coef = found.coef + pilot.coef[design.shown]
    # A sum that cancels has lost the digits of its terms.
    mended = unsettled & found.settled & (np.abs(found.coef) <= 100 * np.abs(coef)).all(axis=1)
    mended &= found.residual_norm < 1e-8 * results.explained_norm
    results.coef[mended], results.residual_norm[mended] = coef[mended], found.residual_norm[mended]
    results.forecast[mended] = (found.forecast + np.roll(predicted.high[:, 0], -1))[mended]
    results.settled[mended] = True


def _solution(design: Design, rows: SortedRows, row: int) -> Solution:
    used = rows.starts[row] + np.flatnonzero(rows.weights[rows.starts[row] : row + 1])
    weights = rows.weights[used]
    if rows.halflife < inf:
        times = Double(*rows.times[:, used]) - Double(*rows.times[:, row : row + 1])
        weights = weights * np.exp2(times.high / rows.halflife)
    columns = Double.columns_of(np.ascontiguousarray(rows.values[:, 1:, used]), len(used))
    return Blocks.held(lambda: [Block(len(used), [columns], weights, WEIGHTS)]).solve(design)[0]


def _directly(design: Design, rows: SortedRows, row: int, results: WindowResults) -> None:
    solution, m = _solution(design, rows, row), design.predictors
    assert solution.factorization is not None
    known = nan if np.isnan(solution.coef[design.shown]).any() else 1.0
    following = Double.columns_of(rows.values[:, 1:m, min(row + 1, len(rows.starts) - 1) :], 1)
    results.coef[row] = known * solution.coef[design.shown]
    results.unscaled_se[row] = known * solution.factorization.unscaled_se[design.shown]
    results.residual_norm[row] = known * solution.residual_norm
    results.explained_norm[row] = solution.explained_norm
    results.forecast[row] = (
        known * combine(Block(1, [following]), solution.fitted_row(m)).high[0, 0]
    )
