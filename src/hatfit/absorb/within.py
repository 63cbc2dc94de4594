"""The within transformation: each column less its projection Dα on the absorbed indicators.

The effects α are found by iterative refinement. Each round subtracts them in double-double, sums
what is left by level, and solves for a correction in float64. So neither an offset nor a poorly
connected graph costs digits, and the size of a correction measures the error that it removes.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from hatfit.absorb.equations import TOLERANCE, Equations
from hatfit.absorb.levels import Levels
from hatfit.data.source import Batch
from hatfit.design.design import Design
from hatfit.engines.aligned import in_cache_lines
from hatfit.errors import ConvergenceError
from hatfit.numerics.arithmetic import HIGH, LOW, Pair, Stack, add, entries, set_entries, two_sum
from hatfit.numerics.block import Block
from hatfit.numerics.compile import inline, kernel, variable
from hatfit.numerics.double import Double
from hatfit.numerics.packing import address_table, clear, list_upcoming, pack, scratch_for
from hatfit.numerics.simd import (
    BLOCK_ROWS,
    LANES,
    PITCH,
    Lanes,
    aligned,
    broadcast,
    fma,
    load,
    peek_strided,
    prefetch,
    store,
)
from hatfit.numerics.types import Array, Floats, Indices, Mask, ParallelMap, Vector

CODES = "(absorbed)"  # The key of the column that holds `Levels.codes`.

_EPSILON = 2.0**-52
_ALIASED = 34.0  # The rank rule of the direct solver, in units of a column's rounding.
_EXACT = 2.0**-96  # A response is fitted exactly if no more than this share of it is left.
_MOST_ROUNDS, _AHEAD = 12, 48
_BLOCK_VALUES = 1 << 19


@dataclass(frozen=True, slots=True, eq=False)
class Within:
    """The row map that subtracts each column's effects.

    Attributes
    ----------
    effects
        A row for each level, and a column for each of [Φ Y].
    absorbed
        The columns of which only rounding is left. They are made zero, and so are aliased.
    """

    effects: Stack
    absorbed: Mask

    def __call__(self, block: Block, batch: Batch) -> Block:
        """Return what is left of a block's columns."""
        rows = _subtracted(block, np.asarray(batch.columns[CODES]), self.effects)
        rows[:, :, np.flatnonzero(self.absorbed)] = 0.0
        dense, start, whole = [], 0, Double(*rows)
        for part in block.dense:
            stop = start + (part.high.shape[1] if part.high.ndim > 1 else 1)
            dense.append(whole[:, start:stop] if part.high.ndim > 1 else whole[:, start])
            start = stop
        return replace(block, dense=dense)


class LearnedMap(NamedTuple):
    """A row map, with the share of each column's length that is left, and the error in that."""

    within: Within
    left: Vector
    errors: Vector


def learn(
    design: Design,
    batch: Batch,
    levels: Levels,
    weights: Vector | None,
    sizes: Vector,
    parallel: ParallelMap,
) -> LearnedMap:
    """Find the effects of the columns of [Φ Y], whose root mean squares are `sizes`."""
    count, width = len(sizes), -(-len(sizes) // LANES) * LANES
    units = np.ones(width)  # In these, squares stay in range.
    units[:count] = np.ldexp(1.0, np.frexp(sizes)[1].clip(-1000, 1000))
    lengths = sizes / units[:count] * np.sqrt(len(batch) if weights is None else weights.sum())
    least = lengths * _ALIASED * design.precision[1:]
    least[design.predictors - 1 :] = lengths[design.predictors - 1 :] * _EXACT
    effects, sums = (in_cache_lines((2, len(levels.counts), width)) for _ in range(2))
    rows, scratch = max(BLOCK_ROWS, _BLOCK_VALUES // width), _scratch(width)

    def block_of(start: int) -> Block:
        return design.block(batch[start : start + rows])

    def add_up(*, refining: bool) -> Vector:
        """Sum what is left of the rows by level, and return each column's sum of squares."""
        squares, starts = np.zeros(width), range(0, len(batch), rows)
        for start, block in zip(starts, parallel(block_of, starts), strict=True):
            own = np.zeros(0) if weights is None else weights[start : start + rows]
            _add_up(
                *address_table(block.dense), block.has_low, levels.codes[start : start + rows], own,
                effects, refining, 1.0 / units, *scratch, sums, squares,
            )  # fmt: skip
        if refining:
            sums[HIGH] += sums[LOW]
        return squares

    # Each of these keeps one core busy, so they run side by side.
    jobs = partial(add_up, refining=False), partial(Equations, levels, weights)
    (before, equations), last = parallel(call, jobs), None
    for _ in range(_MOST_ROUNDS):
        removed, missing = (np.abs(each[:count]) for each in equations.solve(sums[HIGH]))
        _advance(effects, sums, units)
        step, left = np.sqrt(removed), np.sqrt(np.maximum(before[:count] - removed, 0.0))
        absorbed = left + 1e-6 * step <= least  # The second term bounds the rounding in the first.
        if last is not None:
            rate = np.divide(step, last, out=np.zeros(count), where=last > 0).clip(TOLERANCE, 1.0)
            errors = np.where(absorbed, 0.0, np.maximum(rate * step, np.sqrt(missing)))
            if (errors <= _EPSILON * left).all():
                shares = np.divide(
                    [left, errors], lengths, out=np.zeros((2, count)), where=~absorbed
                )
                return LearnedMap(Within(effects, absorbed), *shares)
        last, before = step, add_up(refining=True)
    raise ConvergenceError(
        "the absorbed effects could not be found to full precision.\n  This happens if weights "
        "span more than about 14 powers of ten. Leave out the rows of negligible weight."
    )


def _scratch(width: int) -> tuple[Floats, Indices]:
    return scratch_for(width), np.zeros(width, np.int64)


def _subtracted(block: Block, codes: Array, effects: Stack) -> Stack:
    """Return a block's rows less their levels' effects."""
    table, width = address_table(block.dense)
    out = in_cache_lines((2, block.rows, effects.shape[2]), cleared=False)
    _subtract(table, width, block.has_low, codes, effects, *_scratch(out.shape[2]), out)
    return out


@inline
def _fetch_ahead(by_level: Stack, codes: Array, r: int, k: int, j: int, parts: int) -> None:
    """Levels come in any order, so each is fetched some rows before its turn."""
    level = codes[min(r + _AHEAD, len(codes) - 1), k]
    address = variable(by_level.ctypes.data) + level * by_level.strides[1] + 8 * j
    for part in range(parts):
        prefetch(address + part * by_level.strides[0])


@inline
def _fetch_next_block(upcoming: Indices, r: int, j: int) -> None:
    """Fetch a little of it with each row of this one, so that packing never waits for memory."""
    prefetch(upcoming[j + (r & (LANES - 1))] + 8 * (r & -LANES))


@inline
def _across(block: Stack, part: int, j: int, r: int) -> Lanes:
    """Read a register of one row of a packed block, from column j on."""
    place = (part * block.shape[1] + j) * PITCH + r
    return peek_strided(variable(block.ctypes.data) + 8 * place, variable(8 * PITCH))


@inline
def _clear_spare(block: Stack, width: int) -> None:
    """Zero the columns of a packed block that only fill its last register."""
    for part in range(2):
        clear(block, part, width, block.shape[1], BLOCK_ROWS)


@inline
def _less_effects(
    block: Stack, has_low: bool, start: int, codes: Array, effects: Stack, r: int, j: int
) -> Pair:
    """Return a register of row r, of a block that begins at `start`, less its levels' effects."""
    zero = broadcast(0.0)
    high = _across(block, HIGH, j, r - start)
    low = _across(block, LOW, j, r - start) if has_low else zero
    for k in range(codes.shape[1]):
        _fetch_ahead(effects, codes, r, k, j, 2)
        effect = entries(effects, variable(codes[r, k]), j)
        high, carry = two_sum(high, zero - effect[HIGH])
        low = low + (carry - effect[LOW])
    return high, low


@kernel
def _subtract(
    table: Indices,
    width: int,
    has_low: bool,
    codes: Array,
    effects: Stack,
    scratch: Floats,
    upcoming: Indices,
    out: Stack,
) -> None:
    block = aligned(scratch, out.shape[2])
    _clear_spare(block, width)
    for start in range(0, len(codes), BLOCK_ROWS):
        rows = min(BLOCK_ROWS, len(codes) - start)
        pack(table, start, rows, block, has_low, variable(0))
        list_upcoming(table, start + BLOCK_ROWS, upcoming)
        for j in range(0, width, LANES):
            for r in range(start, start + rows):
                _fetch_next_block(upcoming, r - start, j)
                high, low = _less_effects(block, has_low, start, codes, effects, r, j)
                set_entries(out, r, j, two_sum(high, low))


@kernel
def _add_up(
    table: Indices,
    width: int,
    has_low: bool,
    codes: Array,
    weights: Vector,
    effects: Stack,
    refining: bool,
    scales: Vector,
    scratch: Floats,
    upcoming: Indices,
    sums: Stack,
    squares: Vector,
) -> None:
    """Add the weighted rows, less their effects, to their levels' sums and to the sums of squares.

    Only when `refining` are there effects, and only then do the sums cancel and need to be exact.
    """
    block = aligned(scratch, len(scales))
    _clear_spare(block, width)
    for start in range(0, len(codes), BLOCK_ROWS):
        rows = min(BLOCK_ROWS, len(codes) - start)
        pack(table, start, rows, block, has_low, variable(0))
        list_upcoming(table, start + BLOCK_ROWS, upcoming)
        for j in range(0, width, LANES):
            scale, total = load(scales, (j,)), broadcast(0.0)
            for r in range(start, start + rows):
                _fetch_next_block(upcoming, r - start, j)
                if refining:
                    high, low = _less_effects(block, has_low, start, codes, effects, r, j)
                    value = (high + low) * scale
                else:
                    value = _across(block, HIGH, j, r - start) * scale
                weighted = value * (weights[r] if len(weights) else 1.0)
                total = fma(weighted, value, total)
                for k in range(codes.shape[1]):
                    level = variable(codes[r, k])
                    if refining:
                        _fetch_ahead(sums, codes, r, k, j, 2)
                        high, low = entries(sums, level, j)
                        high, carry = two_sum(high, weighted)
                        set_entries(sums, level, j, (high, low + carry))
                    else:
                        _fetch_ahead(sums, codes, r, k, j, 1)
                        store(sums, (HIGH, level, j), load(sums, (HIGH, level, j)) + weighted)
            store(squares, (j,), load(squares, (j,)) + total)


@kernel
def _advance(effects: Stack, corrections: Stack, units: Vector) -> None:
    """Add the corrections to the effects, and clear them for the next round."""
    zero = broadcast(0.0)
    for level in range(effects.shape[1]):
        for j in range(0, len(units), LANES):
            step = load(corrections, (HIGH, level, j)) * load(units, (j,))
            set_entries(effects, level, j, add(entries(effects, level, j), (step, zero)))
            set_entries(corrections, level, j, (zero, zero))
