"""Weighted products of a few long columns, for which BLAS is slow."""

import numpy as np

from hatfit.numerics.compile import inline, kernel, read_only
from hatfit.numerics.simd import LANES, broadcast, fma, lane_sum, load
from hatfit.numerics.types import Floats, Matrix, Vector

_RUN = 512  # So many rows stay in cache while all their products are summed.


def weighted_products(columns: Matrix, weights: Matrix) -> Floats:
    """Return Σ w x xᵀ for each row of weights. The data's rows run along the last axis."""
    lower = np.zeros((len(weights), len(columns), len(columns)))
    _add_products(read_only(columns), read_only(weights), np.empty(_RUN), lower)
    return np.asarray(lower + np.tril(lower, -1).transpose(0, 2, 1))


@kernel
def _add_products(columns: Matrix, weights: Matrix, scaled: Vector, lower: Floats) -> None:
    for start in range(0, columns.shape[1], _RUN):
        rows = min(_RUN, columns.shape[1] - start)
        for k in range(len(weights)):
            for i in range(len(columns)):
                own, factors = columns[i, start:], weights[k, start:]
                for r in range(rows):
                    scaled[r] = own[r] * factors[r]
                for j in range(i + 1):
                    lower[k, i, j] += _dot(scaled, columns[j, start:], rows)


def lagged_products(
    columns: Matrix,
    before: Matrix,
    scales: Matrix,
    a: Vector,
    s: Vector,
    c: Matrix,
    e: Matrix,
    restricted: bool,
) -> tuple[Floats, Matrix]:
    """Whiten rows z as x = (z − a b) / s, once z and the rows b before them have their `scales`.

    Return Σ x xᵀ, followed by Σ (c x + e b) xᵀ for each row of c and e. Return also each row's x·x,
    x·b and b·b: over all the columns if the likelihood is `restricted`, or else over the last.
    """
    count, rows = columns.shape
    sums, dots = np.zeros((1 + len(c), count, count)), np.zeros((3, rows))
    factors = np.array([scales[0] / s, a / s, scales[1]])
    _add_lagged(
        read_only(columns), read_only(before), factors, c, e,
        0 if restricted else count - 1, np.empty((2 * count + 1, _RUN)), sums, dots,
    )  # fmt: skip
    sums[0] += np.tril(sums[0], -1).T
    return sums, dots


@kernel
def _add_lagged(
    columns: Matrix,
    before: Matrix,
    factors: Matrix,
    c: Matrix,
    e: Matrix,
    first_counted: int,
    scratch: Matrix,
    sums: Floats,
    dots: Matrix,
) -> None:
    count, change = len(columns), scratch[-1]
    for start in range(0, columns.shape[1], _RUN):
        rows = min(_RUN, columns.shape[1] - start)
        own, share, scale = factors[0, start:], factors[1, start:], factors[2, start:]
        xx, xb, bb = dots[0, start:], dots[1, start:], dots[2, start:]
        for i in range(count):
            z, earlier, x, b = columns[i, start:], before[i, start:], scratch[i], scratch[count + i]
            for r in range(rows):
                b[r] = earlier[r] * scale[r]
                x[r] = z[r] * own[r] - share[r] * b[r]
            for r in range(rows if i >= first_counted else 0):
                xx[r] += x[r] * x[r]
                xb[r] += x[r] * b[r]
                bb[r] += b[r] * b[r]
            for j in range(i + 1):
                sums[0, i, j] += _dot(x, scratch[j], rows)
        for k in range(len(c)):
            for i in range(count):
                x, b, of_x, of_b = scratch[i], scratch[count + i], c[k, start:], e[k, start:]
                for r in range(rows):
                    change[r] = of_x[r] * x[r] + of_b[r] * b[r]
                for j in range(count):
                    sums[1 + k, i, j] += _dot(change, scratch[j], rows)


@inline
def _dot(x: Vector, y: Vector, rows: int) -> float:
    whole = rows - rows % (4 * LANES)
    a = b = c = d = broadcast(0.0)  # Four sums in turn hide the latency.
    for r in range(0, whole, 4 * LANES):
        a = fma(load(x, (r,)), load(y, (r,)), a)
        b = fma(load(x, (r + LANES,)), load(y, (r + LANES,)), b)
        c = fma(load(x, (r + 2 * LANES,)), load(y, (r + 2 * LANES,)), c)
        d = fma(load(x, (r + 3 * LANES,)), load(y, (r + 3 * LANES,)), d)
    total: float = lane_sum((a + b) + (c + d))
    for r in range(whole, rows):
        total += x[r] * y[r]
    return total
