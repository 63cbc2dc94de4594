"""Error-free arithmetic in the operators that every array library has.

The array API has no fused multiply-add, and each elementwise step is a pass over memory. So a
matrix is cut into *slices*: whole multiples of a power of two, with so few bits that an ordinary
matrix product of two slices does not round, in whatever order the device sums it (Ozaki's scheme).
"""

from collections.abc import Iterator
from math import ceil, log2

import numpy as np

from hatfit.data.device import Device, Tensor, to_host
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array

Pair = tuple[Tensor, Tensor]

CHUNK_VALUES = 1 << 25  # Enough to hide the cost of a launch: 256 MB for each working copy.
_LEAST_BLOCK, _LONGEST_BLOCK = 2048, 8192
_NARROWEST = 16  # Narrower chunks are no longer, since many vectors of their length are made.


def block_rows(size: int) -> int:
    """Return the rows of one matrix product: so many that its result is small beside them."""
    return min(_LONGEST_BLOCK, max(_LEAST_BLOCK, 1 << ceil(log2(16 * size))))


def chunks(rows: int, size: int) -> Iterator[slice]:
    """Divide the rows into runs of whole blocks, and perhaps a last run of less than one."""
    block = block_rows(size)
    step = max(1, CHUNK_VALUES // (max(size, _NARROWEST) * block)) * block
    whole = rows - rows % block
    yield from (slice(start, min(start + step, whole)) for start in range(0, whole, step))
    if whole < rows:
        yield slice(whole, rows)


def in_blocks(device: Device, matrix: Tensor, size: int) -> Tensor:
    """View a chunk's matrix as a stack of its blocks."""
    rows, columns = matrix.shape
    block = min(rows, block_rows(size))
    return device.xp.reshape(matrix, (rows // block, block, columns))


def power_above(values: Array | float) -> Array:
    """Return the least power of two beyond each magnitude, or one for a zero."""
    return np.asarray(np.ldexp(1.0, np.frexp(values)[1]))


def rounder(top: Array, bits: int) -> Array:
    """Return the number whose addition rounds values up to `top` to multiples of top / 2**bits."""
    return top * (1.5 * 2.0 ** (52 - bits))


def take_slice(values: Tensor, rounding: Tensor) -> Pair:
    """Return the slice that a `rounder` selects, and the rest, which overwrites the values."""
    high = values + rounding
    high -= rounding
    values -= high
    return high, values


def block_total(device: Device, blocks: Tensor, rounding: Tensor) -> Tensor:
    """Sum over the first axis in two parts, overwriting it. `rounding` is a `rounder` of 26 bits.

    Both parts are exact for products of slices, and up to 2**26 of them add without error.
    """
    xp = device.xp
    return xp.stack([xp.sum(part, axis=0) for part in take_slice(blocks, rounding)])


def summed_on_host(parts: Tensor) -> Double:
    """Copy an array to the host, and sum over its first axis in double-double."""
    first, *others = (Double(part) for part in to_host(parts))
    return sum(others, first)


def two_sum(a: Tensor, b: Tensor) -> Pair:
    """Return a + b and its rounding error."""
    total = a + b
    b_share = total - a
    return total, (a - (total - b_share)) + (b - b_share)


def times(pair: Pair, factor: Tensor) -> Pair:
    """Multiply a double-double vector by a plain one."""
    high, error = _two_product(pair[0], factor)
    return high, error + pair[1] * factor


def over(pair: Pair, divisor: Tensor) -> Pair:
    """Divide a double-double vector by a plain one."""
    high = pair[0] / divisor
    back, error = _two_product(high, divisor)
    return high, (((pair[0] - back) - error) + pair[1]) / divisor


def _two_product(a: Tensor, b: Tensor) -> Pair:
    (a1, a2), (b1, b2), product = _halves(a), _halves(b), a * b
    return product, (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2


def _halves(values: Tensor) -> Pair:
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high
