"""Weighted products of a few long columns, for which BLAS is slow."""

import numpy as np

from hatfit.numerics.compile import kernel
from hatfit.numerics.simd import LANES, broadcast, fma, lane_sum, load
from hatfit.numerics.types import Floats, Matrix, Vector

_RUN = 512  # So many rows stay in cache while all their products are summed.


def weighted_products(columns: Matrix, weights: Matrix) -> Floats:
    """Return Σ w x xᵀ for each row of weights. The data's rows run along the last axis."""
    lower = np.zeros((len(weights), len(columns), len(columns)))
    _add_products(
        np.ascontiguousarray(columns), np.ascontiguousarray(weights), np.empty(_RUN), lower
    )
    return np.asarray(lower + np.tril(lower, -1).transpose(0, 2, 1))


@kernel
def _add_products(columns: Matrix, weights: Matrix, scaled: Vector, lower: Floats) -> None:
    for start in range(0, columns.shape[1], _RUN):
        rows = min(_RUN, columns.shape[1] - start)
        whole = rows - rows % (4 * LANES)
        for k in range(len(weights)):
            for i in range(len(columns)):
                own, factors = columns[i, start:], weights[k, start:]
                for r in range(rows):
                    scaled[r] = own[r] * factors[r]
                for j in range(i + 1):
                    other = columns[j, start:]
                    a = b = c = d = broadcast(0.0)  # Four sums in turn hide the latency.
                    for r in range(0, whole, 4 * LANES):
                        a = fma(load(scaled, (r,)), load(other, (r,)), a)
                        b = fma(load(scaled, (r + LANES,)), load(other, (r + LANES,)), b)
                        c = fma(load(scaled, (r + 2 * LANES,)), load(other, (r + 2 * LANES,)), c)
                        d = fma(load(scaled, (r + 3 * LANES,)), load(other, (r + 3 * LANES,)), d)
                    total = lane_sum((a + b) + (c + d))
                    for r in range(whole, rows):
                        total += scaled[r] * other[r]
                    lower[k, i, j] += total
