"""Inner products in float64. BLAS's bits depend on its threads, and `einsum` is slow to call."""

from math import sqrt

from hatfit.numerics.compile import kernel
from hatfit.numerics.types import Vector


@kernel
def dot(a: Vector, b: Vector) -> float:
    """Return a · b. Four sums at once hide the latency."""
    whole = len(a) - len(a) % 4
    p = q = r = s = 0.0
    for j in range(0, whole, 4):
        p, q = p + a[j] * b[j], q + a[j + 1] * b[j + 1]
        r, s = r + a[j + 2] * b[j + 2], s + a[j + 3] * b[j + 3]
    for j in range(whole, len(a)):
        p += a[j] * b[j]
    return (p + q) + (r + s)


def norm(vector: Vector) -> float:
    """Return a vector's length."""
    return sqrt(dot(vector, vector))
