"""Residuals and their products with the columns, on a device, to about 28 digits.

The matrix is cut into two wide slices and a rest, since each cut of it is seven passes over
memory. The vectors that it multiplies are cheap to cut, and take the bits that are left.
"""

from math import ceil, log2

import numpy as np

from hatfit.data.device import Device, Tensor, to_host
from hatfit.engines.gpu.device_arithmetic import (
    Pair,
    block_rows,
    block_total,
    in_blocks,
    over,
    power_above,
    rounder,
    summed_on_host,
    take_slice,
    times,
    two_sum,
)
from hatfit.engines.gpu.device_rows import ColumnRanges, DeviceRows
from hatfit.numerics.arithmetic import HIGH, LOW, Stack, stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Array, Vector

_MATRIX_BITS = 26
_EXACT_BITS = 48  # A term that is this many bits below the largest may round.


def residual_products(rows: DeviceRows, survey: ColumnRanges, matrix: Stack) -> Stack:
    """Return Σ w r x for each column x, then Σ w r², for each combination r in `matrix`."""
    device, size, shift = rows.device, rows.size, survey.exact_shift
    tops = power_above(survey.reach(shift))
    about_shift = matrix[:, :, :size].copy()
    at_shift = combine(Block(1, [Double(shift[None, 1:])]), matrix)
    about_shift[HIGH, :, 0], about_shift[LOW, :, 0] = at_shift.high, at_shift.low
    combinations = [device.put(_cut(row, tops)) for row in about_shift.swapaxes(0, 1)]
    roundings = [device.put(rounder(tops, depth)) for depth in (_MATRIX_BITS, 2 * _MATRIX_BITS)]

    def of_chunk(rest: Tensor, given: Tensor | None) -> list[Double]:
        first, rest = take_slice(rest, roundings[0])
        slices = [first, *take_slice(rest, roundings[1])]
        return [_products(rows, slices, tops, each, given) for each in combinations]

    found = [of_chunk(*chunk) for chunk in rows.shifted(shift)]
    out = stack(len(combinations), size + 1)
    for k, (first, *others) in enumerate(zip(*found, strict=True)):
        total = sum(others, first)
        unshifted = total + total[:1] * Double(np.append(shift, 0.0))
        out[:, k : k + 1] = (unshifted * rows.common_weight).stacked()
    return out


def _depths(terms: int) -> range:
    """Return how many bits down each slice of a vector starts, for exact sums of so many terms."""
    bits = 53 - _MATRIX_BITS - ceil(log2(terms))
    return range(0, _EXACT_BITS + bits, bits)


def _slices(vector: Pair, roundings: list[Tensor]) -> list[Tensor]:
    """Cut a double-double vector, overwriting its high part. The rest comes last."""
    slices, rest = [], vector[0]
    for rounding in roundings:
        high, rest = take_slice(rest, rounding)
        slices.append(high)
    return [*slices, rest + vector[1]]


def _cut(combination: Array, tops: Vector) -> Array:
    """Slice a combination so that its products with all the columns share one grid."""
    own_tops = power_above(np.abs(combination[HIGH] * tops).max()) / tops
    roundings = [rounder(own_tops, depth) for depth in _depths(len(tops))[1:]]
    return np.array(_slices((combination[HIGH].copy(), combination[LOW]), roundings))


def _residuals(slices: list[Tensor], combination: Tensor) -> Pair:
    large, low = [], 0.0
    for level, part in enumerate(slices):
        terms = combination @ part.T
        for k, depth in enumerate(_depths(part.shape[1])):
            if level * _MATRIX_BITS + depth < _EXACT_BITS:
                large.append(terms[k, :])
            else:
                low = terms[k, :] + low
    high = large[0]
    for term in large[1:]:
        high, error = two_sum(high, term)
        low = error + low
    return two_sum(high, low)


def _products(
    rows: DeviceRows, slices: list[Tensor], tops: Vector, combination: Tensor, given: Tensor | None
) -> Double:
    """Return one chunk's Σ w r z for each shifted column z, then its Σ w r²."""
    device, xp, size, block = rows.device, rows.device.xp, rows.size, block_rows(rows.size)
    weighted = residuals = _residuals(slices, combination)
    if given is not None:
        own = given[:, 0]
        weighted = over(over(residuals, own), own) if rows.are_sigmas else times(residuals, own)
    squares = weighted[0] * residuals[0]
    peaks = to_host(xp.stack([xp.max(xp.abs(weighted[0])), xp.max(squares)]))
    (top, top_square), depths = power_above(peaks), _depths(block)

    cut = _slices(weighted, [float(rounder(top, depth)) for depth in depths[1:]])
    vectors = xp.matrix_transpose(in_blocks(device, xp.stack(cut, axis=1), size))
    bounds = block * np.outer(np.ldexp(top, -np.array(depths)), tops)
    sums = [
        block_total(
            device,
            vectors @ in_blocks(device, part, size),
            device.put(rounder(bounds, 26 + level * _MATRIX_BITS)),
        )
        for level, part in enumerate(slices)
    ]
    products = summed_on_host(xp.reshape(xp.stack(sums), (-1, size)))
    return Double.side_by_side([products[None, :], _total(device, squares, top_square)])[0]


def _total(device: Device, values: Tensor, top: Array) -> Double:
    return summed_on_host(block_total(device, values, float(rounder(top, 26)))[:, None])
