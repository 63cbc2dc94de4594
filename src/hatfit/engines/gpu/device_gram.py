"""The Gram matrix of rows on a device, to about 18 digits from three matrix products.

The shifted columns Z are cut into a slice H and a rest L that is a million times smaller. Then
ZᵀZ = HᵀH + HᵀL + LᵀH + LᵀL, where the first term is exact and only the small ones round.
"""

from math import log2

import numpy as np

from hatfit.data.device import Tensor, to_host
from hatfit.engines.gpu.device_arithmetic import (
    block_rows,
    block_total,
    chunks,
    in_blocks,
    power_above,
    rounder,
    take_slice,
)
from hatfit.engines.gpu.device_rows import ColumnRanges, DeviceRows
from hatfit.numerics.arithmetic import stack
from hatfit.numerics.double import Double
from hatfit.numerics.gram import EXACT_ERROR, Gram, centre
from hatfit.numerics.scaling import FACTS, HIGHEST, LOWEST, SCALE, SHIFT
from hatfit.numerics.types import Array, Vector

_UNIT = 2.0**-53
_WEIGHTING_ERROR = 6 * _UNIT  # Each factor of a product rounds in its shift, in √w and in √w z.


def gram_of(rows: DeviceRows, survey: ColumnRanges) -> Gram:
    """Return the Gram matrix of [1 X Y], with an estimate of its error."""
    size, shift = rows.size, survey.exact_shift
    if survey.means is not None:  # Weighted values round anyway, so any shift will do.
        shift = np.append(0.0, survey.means[1:])
    high, low, mixed, rest = _products(rows, shift, survey.reach(shift) * survey.largest_root)
    total = Double(high) + Double(low) + Double(mixed + mixed.T + rest)
    error = _error(len(rows), total.high.diagonal(), rest.diagonal())
    error += 0.0 if survey.means is None else _WEIGHTING_ERROR

    sums = stack(size + 3, size)
    sums[:, :size] = (total * rows.common_weight).rearranged(np.triu).stacked()
    facts = np.zeros((FACTS, sums.shape[2]))
    facts[SCALE], facts[SHIFT, :size] = 1.0, shift
    facts[LOWEST : HIGHEST + 1, :size] = survey.extent
    centre(sums, facts, size, error)
    return Gram(size, len(rows), sums, facts)


def _products(rows: DeviceRows, shift: Vector, reach: Vector) -> Array:
    """Return HᵀH in two parts, HᵀL and LᵀL. The host waits only once, for these."""
    device, xp, block = rows.device, rows.device.xp, block_rows(rows.size)
    tops = power_above(reach)
    slicing = device.put(rounder(tops, int(53 - log2(block)) // 2))
    summing = device.put(rounder(block * np.outer(tops, tops), 26))

    def of_chunk(matrix: Tensor, given: Tensor | None) -> Tensor:
        if given is not None:
            matrix *= rows.roots(given)
        high, rest = take_slice(in_blocks(device, matrix, rows.size), slicing)
        high_t, rest_t = xp.matrix_transpose(high), xp.matrix_transpose(rest)
        small = xp.stack([xp.sum(high_t @ rest, axis=0), xp.sum(rest_t @ rest, axis=0)])
        return xp.concat([block_total(device, high_t @ high, summing), small])

    return to_host(sum(of_chunk(*chunk) for chunk in rows.shifted(shift)))


def _error(rows: int, squares: Vector, rest_squares: Vector) -> float:
    """Return the error of a sum of products, relative to the two columns' norms.

    It allows for a device that adds in sequence, and for roundings that all lean one way. Each is
    then about half a unit, of a partial sum that is about half the total.
    """
    block = block_rows(len(squares))
    lengths = [chunk.stop - chunk.start for chunk in chunks(rows, len(squares))]
    additions = 3 + (min(rows, block) + lengths[0] // block + len(lengths)) / 4
    share = float(np.sqrt(np.max(rest_squares[squares > 0] / squares[squares > 0])))
    return float(additions * _UNIT * share * (2 + 3 * share) + EXACT_ERROR)
