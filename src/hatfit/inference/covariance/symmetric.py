"""Symmetric matrices in double-double, with a leading axis of responses."""

import numpy as np

from hatfit.numerics.arithmetic import Stack, add_product, product, stack, two_sum
from hatfit.numerics.compile import kernel
from hatfit.numerics.double import Double
from hatfit.numerics.factor import Factor, factorise
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import matmul
from hatfit.numerics.scaling import FACTS, NOISE, SCALE
from hatfit.numerics.types import Floats, Indices, Matrix, Spread, Vector


def congruent(outer: Stack, matrices: Double, spread: Spread = map) -> Double:
    """Return A M Aᵀ for each matrix M. If A and M are lower triangular, their zeros are free."""
    count, inner, _ = matrices.high.shape
    rows = outer.shape[1]
    half = matmul(outer, _side_by_side(matrices), spread)
    # Reversed, the rows of (AM)ᵀ end in their zeros, which `matmul` skips.
    turned = _apart(half, count, inner).rearranged(lambda part: part[:, ::-1].swapaxes(1, 2))
    both = _apart(matmul(outer, _side_by_side(turned), spread), count, rows)
    return both.rearranged(lambda part: part.swapaxes(1, 2)[:, ::-1])


def quadratic_forms(vectors: Double, matrices: Double, most_cancellation: float) -> Matrix:
    """Return vᵀMv, with a row for each matrix and a column for each vector.

    The vectors are the rows of one matrix, or of one for each M. Those whose terms cancel by no
    more than `most_cancellation` are found in float64.
    """
    v = vectors.high
    forms = ((v @ matrices.high) * v).sum(axis=2)
    cancelled = most_cancellation * forms < (np.square(v) @ diagonals(matrices)[:, :, None])[..., 0]
    if cancelled.any():
        each = vectors if v.ndim == 3 else vectors[None]
        _exact_forms(*_parts(each), *_parts(matrices), np.argwhere(cancelled).copy(), forms)
    return np.asarray(forms)


def diagonals(matrices: Double) -> Matrix:
    """Return each matrix's diagonal, as a row."""
    return np.diagonal(matrices.high, axis1=1, axis2=2)


def cholesky(matrix: Double, noise: Vector) -> Factor:
    """Factor one matrix, as the columns after the first. A pivot within the `noise` is dropped."""
    size = len(noise) + 1
    products = stack(size + 3, size)
    products[:, 1:size, 1:size] = matrix.rearranged(np.triu).stacked()[:, :, : size - 1]
    facts = np.zeros((FACTS, products.shape[2]))
    facts[SCALE], facts[NOISE, 1:size] = 1.0, noise
    return factorise(Gram(size, size, products, facts), size, np.zeros(size), intercept=True)


def _side_by_side(matrices: Double) -> Stack:
    rows = matrices.high.shape[1]
    return matrices.rearranged(lambda part: part.swapaxes(0, 1).reshape(rows, -1)).stacked()


def _apart(joined: Stack, count: int, columns: int) -> Double:
    """Undo `_side_by_side`."""
    every = Double.rows_of(joined, count * columns)
    return every.rearranged(lambda part: part.reshape(-1, count, columns).swapaxes(0, 1))


def _parts(values: Double) -> tuple[Floats, Floats]:
    low = np.zeros_like(values.high) if values.low is None else values.low
    return np.ascontiguousarray(values.high), np.ascontiguousarray(low)


@kernel
def _exact_forms(
    v: Floats, v_low: Floats, m: Floats, m_low: Floats, wanted: Indices, out: Matrix
) -> None:
    """Write vᵀMv for some pairs of a matrix and a vector, from the upper triangle."""
    for pair in range(len(wanted)):
        k, i = wanted[pair, 0], wanted[pair, 1]
        own, size, total = min(k, len(v) - 1), v.shape[2], (0.0, 0.0)
        for a in range(size):
            if v[own, i, a] != 0.0:
                factor = v[own, i, a], v_low[own, i, a]
                row = product(factor, (m[k, a, a] / 2, m_low[k, a, a] / 2))
                for b in range(a + 1, size):
                    entry = m[k, a, b], m_low[k, a, b]
                    row = add_product(row, (v[own, i, b], v_low[own, i, b]), entry)
                total = add_product(total, factor, two_sum(row[0], row[1]))
        out[k, i] = 2 * (total[0] + total[1])
