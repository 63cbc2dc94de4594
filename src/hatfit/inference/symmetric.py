"""Symmetric matrices in double-double, with a leading axis of responses."""

from collections.abc import Sequence

import numpy as np

from hatfit.numerics.arithmetic import (
    HIGH,
    LOW,
    Stack,
    add,
    add_product,
    entries,
    entry,
    multiply,
    product,
    scaled,
    set_entries,
    set_entry,
    stack,
    two_sum,
)
from hatfit.numerics.compile import kernel
from hatfit.numerics.double import Double
from hatfit.numerics.factor import Factor, factorise
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import matmul
from hatfit.numerics.scaling import FACTS, NOISE, SCALE
from hatfit.numerics.simd import LANES, broadcast
from hatfit.numerics.types import Floats, Indices, Matrix, ParallelMap, Vector


def congruent(outer: Stack, matrix: Double) -> Double:
    """Return A M Aᵀ for one symmetric matrix."""
    rows, inner = outer.shape[1], len(matrix.high)
    half = Double.columns_of(matmul(outer, matrix.stacked()), inner)
    return Double.rows_of(matmul(outer, half.stacked()), rows)


def rotated(
    grams: Sequence[Gram], basis: Stack, parallel: ParallelMap = map
) -> tuple[Double, Matrix]:
    """Return B P Bᵀ for the products P about zero of each Gram matrix, and its diagonal's noise.

    The means are rotated on their own, so that an offset costs no digits. With the centred products
    as L + Lᵀ, all other factors are triangular, and their zeros are free.
    """
    count, size, rank = len(grams), grams[0].size, basis.shape[1]
    lower, means, noise = stack(size, count * size), stack(size, count), np.zeros((count, size))
    for k, gram in enumerate(grams):
        _unpack(gram.matrix, gram.facts, size, k, lower, means, noise)
    half, turned = matmul(basis, lower, parallel), stack(size, count * rank)
    # Reversed, the rows of (BL)ᵀ end in their zeros, which `matmul` skips.
    apart = half[:, ::-1, : count * size].reshape(2, rank, count, size)
    turned[:, :, : count * rank] = apart.transpose(0, 3, 2, 1).reshape(2, size, -1)
    out = np.empty((2, count, rank, rank))
    _assemble(matmul(basis, turned, parallel), matmul(basis, means), out)
    return Double(*out), noise @ np.square(basis[HIGH, :, :size]).T


def quadratic_forms(vectors: Double, matrices: Double, most_cancellation: float) -> Matrix:
    """Return vᵀMv, with a row for each matrix and a column for each vector.

    The vectors are the rows of one matrix, or of one for each M. Those whose terms cancel by no
    more than `most_cancellation` are found in float64.
    """
    v = vectors.high
    forms = ((v @ matrices.high) * v).sum(axis=2)
    cancelled = most_cancellation * forms < (np.square(v) @ diagonals(matrices)[:, :, None])[..., 0]
    if cancelled.any():
        size, wanted = v.shape[-1], np.argwhere(cancelled).copy()
        flat_vectors, flat_matrices = (
            each.rearranged(lambda part: part.reshape(-1, size)).stacked()
            for each in (vectors, matrices)
        )
        _exact_forms(flat_vectors, flat_matrices, size, v.ndim == 3, wanted, stack(1, LANES), forms)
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


@kernel
def _unpack(
    matrix: Stack, facts: Matrix, size: int, k: int, lower: Stack, means: Stack, noise: Matrix
) -> None:
    """Write Gram matrix k's L beside those of the others, in the columns' own units."""
    for i in range(size):
        set_entry(means, i, k, entry(matrix, 0, i))
    for i in range(1, size):
        unit = 1.0 / facts[SCALE, i]
        noise[k, i] = facts[NOISE, i] * unit * unit
        for j in range(i, size):
            value = scaled(entry(matrix, i, j), unit / 2 if i == j else unit)
            set_entry(lower, j, k * size + i, scaled(value, 1.0 / facts[SCALE, j]))


@kernel
def _assemble(reversed_halves: Stack, means: Stack, out: Floats) -> None:
    """Add each BLBᵀ, whose columns are in reverse order, to its transpose and the means' part."""
    count, rank = out.shape[1:3]
    for k in range(count):
        last = (k + 1) * rank - 1
        for a in range(rank):
            for b in range(a + 1):
                both = add(entry(reversed_halves, a, last - b), entry(reversed_halves, b, last - a))
                high, low = add(both, product(entry(means, a, k), entry(means, b, k)))
                out[HIGH, k, a, b] = out[HIGH, k, b, a] = high
                out[LOW, k, a, b] = out[LOW, k, b, a] = low


@kernel
def _exact_forms(
    vectors: Stack,
    matrices: Stack,
    size: int,
    own_vectors: bool,
    wanted: Indices,
    lanes: Stack,
    out: Matrix,
) -> None:
    """Write vᵀMv for some pairs of a matrix and a vector, from the matrix's upper triangle."""
    for pair in range(len(wanted)):
        k, i = wanted[pair, 0], wanted[pair, 1]
        v = i + own_vectors * k * out.shape[1]
        total, above = (0.0, 0.0), (broadcast(0.0), broadcast(0.0))
        for a in range(size):
            factor, m = entry(vectors, v, a), k * size + a
            if factor[0] != 0.0:
                total = add_product(total, multiply(factor, factor), entry(matrices, m, a))
                row = broadcast(0.0), broadcast(0.0)
                for b in range(a + 1, size, LANES):
                    row = add_product(row, entries(vectors, v, b), entries(matrices, m, b))
                above = add_product(above, two_sum(row[0], row[1]), factor)
        set_entries(lanes, 0, 0, scaled(above, 2.0))
        for lane in range(LANES):
            total = add(total, entry(lanes, 0, lane))
        out[k, i] = total[0]
