"""Double-double arithmetic for kernels, on floats and on vector registers alike.

A number is a pair (high, low) that stands for their exact sum. A matrix of them is a `Stack`:
the high parts on top of the low parts, with rows padded so that a loop over whole registers
never needs a remainder.
"""

from typing import TypeAlias

import numpy as np

from hatfit.numerics.compile import inline, routine
from hatfit.numerics.simd import LANES, Lanes, fma, load, sqrt, store
from hatfit.numerics.types import Floats

Pair: TypeAlias = tuple[Lanes, Lanes]
Stack: TypeAlias = Floats

HIGH, LOW = 0, 1


def padded(columns: int) -> int:
    """Return a row length with room for a register that starts at the last column."""
    length = (columns + 14) // 8 * 8
    # With an even number of cache lines in each row, a column would crowd into a few cache sets.
    return length if length <= 64 else length | 8


def stack(rows: int, columns: int) -> Stack:
    """Return a matrix of zeros."""
    return np.zeros((2, rows, padded(columns)))


@inline
def two_sum(a: Lanes, b: Lanes) -> Pair:
    """Return the rounded sum and its exact error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inline
def settle(high: Lanes, low: Lanes) -> Pair:
    """Round a pair whose low part is the smaller, so that the high part is its nearest float."""
    total = high + low
    return total, low - (total - high)


@inline
def product(a: Pair, b: Pair) -> Pair:
    """Return a * b, not yet settled."""
    high = a[0] * b[0]
    return high, fma(a[0], b[1], fma(a[1], b[0], fma(a[0], b[0], -high)))


@inline
def add_multiple(total: Pair, a: Lanes, b: Pair) -> Pair:
    """Return total + a * b, not yet settled: a sum of many terms settles once, at its end."""
    # This is `two_sum` on the rounded product, with one fma in place of two of its additions.
    high = total[0] + a * b[0]
    part = high - total[0]
    error = fma(a, b[1], fma(a, b[0], -part))
    return high, total[1] + ((total[0] - (high - part)) + error)


@inline
def add_product(total: Pair, a: Pair, b: Pair) -> Pair:
    """Like `add_multiple`, where a has a low part too."""
    high, low = add_multiple(total, a[0], b)
    return high, fma(a[1], b[0], low)


@inline
def add(a: Pair, b: Pair) -> Pair:
    """Return a + b."""
    high, carry = two_sum(a[0], b[0])
    return two_sum(high, carry + (a[1] + b[1]))


@inline
def multiply(a: Pair, b: Pair) -> Pair:
    """Return a * b."""
    high, low = product(a, b)
    return settle(high, low)


@inline
def scaled(a: Pair, factor: float) -> Pair:
    """Return a * factor, where the factor is plus or minus a power of two."""
    return a[0] * factor, a[1] * factor


@inline
def divide(a: Pair, b: Pair) -> Pair:
    """Return a / b."""
    high = a[0] / b[0]
    rest = fma(-high, b[1], fma(-high, b[0], a[0]) + a[1])
    return settle(high, rest / b[0])


@inline
def square_root(a: Pair) -> Pair:
    """Return the square root of a positive number."""
    high = sqrt(a[0])
    return settle(high, (fma(-high, high, a[0]) + a[1]) / (high + high))


@inline
def entry(matrix: Stack, i: int, j: int) -> Pair:
    """Read one number."""
    return matrix[HIGH, i, j], matrix[LOW, i, j]


@inline
def set_entry(matrix: Stack, i: int, j: int, value: Pair) -> None:
    """Write one number."""
    matrix[HIGH, i, j], matrix[LOW, i, j] = value


@inline
def entries(matrix: Stack, i: int, j: int) -> Pair:
    """Read one register of numbers along row i."""
    return load(matrix, (HIGH, i, j)), load(matrix, (LOW, i, j))


@inline
def set_entries(matrix: Stack, i: int, j: int, values: Pair) -> None:
    """Write one register of numbers along row i."""
    store(matrix, (HIGH, i, j), values[0])
    store(matrix, (LOW, i, j), values[1])


@routine
def add_row(
    target: Stack, i: int, factor: Pair, source: Stack, k: int, start: int, stop: int
) -> None:
    """Add factor * source[k] to target[i], on the registers that cover start to stop."""
    for j in range(start - start % LANES, stop, LANES):
        set_entries(target, i, j, add_product(entries(target, i, j), entries(source, k, j), factor))


@routine
def scale_row(matrix: Stack, i: int, factor: Pair, stop: int) -> None:
    """Settle row i and multiply it by a factor."""
    for j in range(0, stop, LANES):
        high, low = entries(matrix, i, j)
        set_entries(matrix, i, j, multiply(two_sum(high, low), factor))
