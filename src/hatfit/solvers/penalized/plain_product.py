"""A float64 matrix product for use within a pass.

BLAS would start threads of its own beside the engine's, which is slower than using none, and its
bits depend on how many it has.
"""

import numpy as np

from hatfit.numerics.compile import inline, kernel
from hatfit.numerics.simd import LANES, Lanes, broadcast, fma, load, store
from hatfit.numerics.types import Matrix

_SPAN = 2 * LANES


def times(a: Matrix, b: Matrix) -> Matrix:
    """Return a @ b, fastest where b has many columns."""
    if b.shape[1] < _SPAN:
        return np.asarray(np.einsum("ik,kj->ij", a, b))
    out = np.empty((len(a), b.shape[1]))
    _times(np.ascontiguousarray(a), np.ascontiguousarray(b), out)
    return out


@inline
def _step(sums: tuple[Lanes, Lanes], left: Lanes, right: Lanes, x: float) -> tuple[Lanes, Lanes]:
    return fma(left, x, sums[0]), fma(right, x, sums[1])


@kernel
def _times(a: Matrix, b: Matrix, out: Matrix) -> None:
    """Fill tiles of four rows by two registers. The last tiles overlap their neighbours."""
    last, zero = len(a) - 1, broadcast(0.0)
    for start in range(0, b.shape[1], _SPAN):
        j = min(start, b.shape[1] - _SPAN)
        for i in range(0, len(a), 4):
            rows = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
            p = q = r = s = zero, zero
            for k in range(len(b)):
                left, right = load(b, (k, j)), load(b, (k, j + LANES))
                p, q = _step(p, left, right, a[rows[0], k]), _step(q, left, right, a[rows[1], k])
                r, s = _step(r, left, right, a[rows[2], k]), _step(s, left, right, a[rows[3], k])
            for place, sums in enumerate((p, q, r, s)):
                store(out, (rows[place], j), sums[0])
                store(out, (rows[place], j + LANES), sums[1])
