"""The values of B-splines, and of natural cubic splines, on given knots.

Each function takes the knots with both boundary knots repeated ``degree + 1`` times, and returns
functions by rows.
"""

import numpy as np

from hatfit.numerics.compile import kernel
from hatfit.numerics.types import Indices, Matrix, Vector


def bsplines(high: Vector, low: Vector, knots: Vector, degree: int) -> Matrix:
    """Return every B-spline. Beyond the boundary, the end polynomials continue."""
    rows = len(high)
    first, local = np.zeros(rows, dtype=np.int64), np.empty((degree + 1, rows))
    values = np.zeros((len(knots) - degree - 1, rows))
    locate(high, low, knots[degree + 1 : -degree - 1], first)
    _de_boor(high, low, knots, first, np.empty((2 * degree, rows)), local, values)
    values[:, np.isnan(high)] = np.nan
    return values


def linear_beyond(high: Vector, low: Vector, knots: Vector) -> Matrix:
    """Return every cubic B-spline, continued beyond the boundary along its tangent."""
    start, end = knots[0], knots[-1]
    before, after = np.minimum((high - start) + low, 0.0), np.maximum((high - end) + low, 0.0)
    values = bsplines(high.clip(start, end), np.where(before == after, low, 0.0), knots, 3)
    # Only the two outermost B-splines have a slope at each end.
    for j, rise in (0, 3 * before / (knots[4] - start)), (-2, 3 * after / (end - knots[-5])):
        values[j] -= rise
        values[j + 1] += rise
    return values


def curvature_normals(knots: Vector, skipped: int) -> Matrix:
    """Return two Householder vectors that move the curvature at the ends into two functions.

    The functions are the cubic B-splines after the first `skipped`. Once they are reflected, all
    but the first two are natural. The signs are those of R's QR, so the coefficients are R's.
    """
    left = (knots[4] - knots[0]) / (knots[5] - knots[0])
    right = (knots[-1] - knots[-5]) / (knots[-1] - knots[-6])
    curvatures = np.zeros((2, len(knots) - 4))
    curvatures[0, :3] = 1.0, -1.0 - left, left
    curvatures[1, -3:] = right, -1.0 - right, 1.0
    normals = curvatures[:, skipped:].copy()
    for j, normal in enumerate(normals):
        normal[:j] = 0.0
        normal /= np.sqrt(np.square(normal).sum()) * (-1.0 if normal[j] < 0 else 1.0)
        normal[j] += 1.0
        normal /= np.sqrt(normal[j])  # Its squared length is now 2.
        for later in normals[j + 1 :]:
            later -= (normal * later).sum() * normal
    return normals


@kernel
def reflect(normal: Vector, values: Matrix, dot: Vector) -> None:
    """Multiply `values` by I − vvᵀ, where v is the mostly zero `normal`. `dot` starts at zero."""
    for j in range(len(normal)):
        if normal[j] != 0.0:
            for i in range(len(dot)):
                dot[i] += normal[j] * values[j, i]
    for j in range(len(normal)):
        if normal[j] != 0.0:
            for i in range(len(dot)):
                values[j, i] -= normal[j] * dot[i]


@kernel
def locate(high: Vector, low: Vector, interior: Vector, count: Indices) -> None:
    """Count the interior knots at or below each x, by bisecting for all rows in step."""
    left = len(interior)
    while left:
        step = (left + 1) // 2
        for i in range(len(high)):
            knot = interior[np.uint64(count[i] + step - 1)]
            count[i] += step * ((high[i] - knot) + low[i] >= 0.0)
        left -= step


@kernel
def _de_boor(
    high: Vector,
    low: Vector,
    knots: Vector,
    first: Indices,
    near: Matrix,
    local: Matrix,
    out: Matrix,
) -> None:
    """Write each row's nonzero B-splines into `out`, starting at function `first`.

    `near` is scratch for the knots around each row, and `local` for its nonzero values. Rows are
    the inner loop, so that the divisions are vectorised.
    """
    degree, rows = len(local) - 1, len(high)
    for r in range(2 * degree):
        for i in range(rows):
            near[r, i] = knots[np.uint64(first[i] + r + 1)]
    for i in range(rows):
        local[0, i] = 1.0
    for d in range(1, degree + 1):
        for i in range(rows):
            local[d, i] = 0.0
        # Each spline of degree d − 1 is shared between the two of degree d that overlap it.
        for r in range(d - 1, -1, -1):
            starts, ends = near[degree - d + r], near[degree + r]
            own, following = local[r], local[r + 1]
            for i in range(rows):
                share = own[i] / (ends[i] - starts[i])
                following[i] += share * ((high[i] - starts[i]) + low[i])
                own[i] = share * ((ends[i] - high[i]) - low[i])
    for r in range(degree + 1):
        for i in range(rows):
            out[np.uint64(first[i] + r), i] = local[r, i]
