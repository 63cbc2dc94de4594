"""Products of powers in double-double. Rounding them to float64 would cost half the digits."""

import numpy as np

from hatfit.numerics.arithmetic import Stack, add, entries, multiply, padded, set_entries
from hatfit.numerics.compile import kernel, variable
from hatfit.numerics.double import Double
from hatfit.numerics.packing import address_table, pack, scratch_for
from hatfit.numerics.simd import BLOCK_ROWS, LANES, aligned
from hatfit.numerics.types import Floats, Indices, Vector


def monomials(x: Double, centers: Vector, recipe: Indices) -> Double:
    """Return products of the columns of ``x - centers``.

    Those columns come first. Each row of `recipe` names two earlier results to multiply.
    """
    rows, inputs = x.high.shape
    out = np.empty((2, inputs + len(recipe), padded(rows)))
    _monomials(address_table([x])[0], rows, scratch_for(inputs), centers, recipe, out)
    return Double.columns_of(out, rows)


@kernel
def _monomials(
    table: Indices,
    count: int,
    scratch: Floats,
    centers: Vector,
    recipe: Indices,
    out: Stack,
) -> None:
    inputs = len(centers)
    block = aligned(scratch, inputs)
    for start in range(0, count, BLOCK_ROWS):
        rows = min(BLOCK_ROWS, count - start)
        pack(table, start, rows, block, count > 0, variable(0))
        for j in range(inputs):
            for r in range(0, rows, LANES):
                set_entries(out, j, start + r, add(entries(block, j, r), (-centers[j], 0.0)))
        for k in range(len(recipe)):
            a, b = recipe[k, 0], recipe[k, 1]
            for r in range(start, start + rows, LANES):
                set_entries(out, inputs + k, r, multiply(entries(out, a, r), entries(out, b, r)))
