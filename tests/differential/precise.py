"""Arrays of numbers with 120 digits, and the few operations on them that the oracle needs."""

from functools import reduce
from operator import mul

import numpy as np
from flint import acb_mat, arb, arb_mat, ctx

BITS = 400
VANISHED = 1e-70  # A pivot below this share of its diagonal entry is zero but for rounding.

exact = np.frompyfunc(arb, 1, 1)


def precision():
    """Return the context in which all of these are to be used."""
    return ctx.workprec(BITS)


def rounded(values):
    return np.array(values, float)


def zeros(*shape):
    return np.full(shape, arb(0), object)


def _matrix(a):
    return arb_mat(*a.shape, a.ravel().tolist())


def _array(matrix):
    return np.array(matrix.mid().entries(), object).reshape(matrix.nrows(), matrix.ncols())


def dot(*factors):
    """Multiply matrices. The last may be a vector."""
    if factors[-1].ndim == 1:
        return dot(*factors[:-1], factors[-1][:, None])[:, 0]
    return _array(reduce(mul, map(_matrix, factors)))


def solve(a, b):
    return _array(_matrix(a).solve(_matrix(b), algorithm="approx")) if len(a) else b


def inverse(a):
    return solve(a, np.eye(len(a)))


def log_determinant(a):
    return _matrix(a).mid().det().log()


def cholesky(a):
    """Return L, with LLᵀ = A, and the columns that are independent of the earlier ones."""
    root, kept = zeros(*a.shape), []
    for j in range(len(a)):
        column = a[j:, j] - root[j:, :j] @ root[j, :j]
        if float(column[0]) > VANISHED * float(a[j, j]) > 0:
            root[j:, j] = column / column[0].sqrt()
            kept.append(j)
    return root[:, kept], kept


def positive_part(a):
    """Return a symmetric matrix with its negative eigenvalues set to zero."""
    values, left, right = acb_mat(_matrix(a)).eig(left=True, right=True, algorithm="approx")
    clipped = np.diag([max(value.real.mid(), arb(0)) for value in values])
    return _array((right * acb_mat(_matrix(clipped)) * left).real)
