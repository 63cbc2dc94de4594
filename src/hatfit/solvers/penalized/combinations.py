"""The norms of combinations of columns, such as residuals: from a Gram matrix, or from the rows."""

import numpy as np

from hatfit.engines.problem import Passes
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.double import Double
from hatfit.numerics.gram import ROUNDING, Gram
from hatfit.numerics.products import matmul
from hatfit.numerics.scaling import NOISE, SCALE
from hatfit.numerics.types import Vector


def norms(gram: Gram, matrix: Stack, *, centred: bool = False) -> tuple[Vector, Vector]:
    """Return the weighted norm of each combination in `matrix`, and its relative error."""
    size, count = gram.size, matrix.shape[1]
    weights = matrix[:, :, 1:size] / gram.facts[SCALE, 1:size]
    upper = gram.matrix[:, 1:size, 1:size]
    products = np.where(np.tri(size - 1, dtype=bool), upper.transpose(0, 2, 1), upper)
    # Each combination is measured in its own unit, so that its square stays in range.
    lengths = np.sqrt(np.abs(products[HIGH].diagonal()) + gram.facts[NOISE, 1:size])
    weights = np.where(lengths > 0, weights, 0.0)
    units = np.ldexp(1.0, np.frexp(np.abs(weights[HIGH]) @ lengths)[1])
    scaled = Double(*weights / units[:, None])
    image = Double.rows_of(matmul(scaled.stacked(), Double(*products).stacked()), size - 1)
    spread = units * np.sqrt(np.maximum(row_sums(image * scaled).high, 0.0))
    blur = units * np.sqrt(np.square(scaled.high) @ gram.facts[NOISE, 1:size])
    mean, floor = np.zeros(count), np.zeros(count)
    if not centred:
        terms = Double.rows_of(matrix, size) * Double.rows_of(gram.matrix[:, :1], size)
        mean, floor = row_sums(terms).high, ROUNDING * np.abs(terms.high).sum(axis=1)
    norm = np.hypot(spread, mean)
    with np.errstate(all="ignore"):
        errors = np.square(blur / norm) + floor / norm
    return norm, np.where(blur + floor > 0, np.fmin(errors, 1.0), 0.0)


def exact_norms(gram: Gram, passes: Passes, matrix: Stack, tolerance: float) -> Vector:
    """Return the same norms, from another pass if the Gram matrix cannot give them."""
    found, errors = norms(gram, matrix)
    if (errors <= tolerance).all():
        return found
    count = matrix.shape[1]
    return norms(passes.transformed_gram(matrix), Double(np.eye(count + 1)[1:]).stacked())[0]


def row_sums(terms: Double) -> Double:
    """Return the sum of each row of a matrix."""
    ones = np.zeros((2, terms.high.shape[1], 8))
    ones[HIGH, :, 0] = 1.0
    return Double(*matmul(terms.stacked(), ones)[:, :, 0])
