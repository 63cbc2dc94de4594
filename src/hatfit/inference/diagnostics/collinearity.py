"""Variance inflation and near aliasing, from the factor alone."""

from math import inf

import numpy as np

from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis.subspace import columns_of, entangled, length, orthonormal
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.double import Double
from hatfit.numerics.types import Vector

_ROUNDED = 1e-6


def log_inflation(estimate: Estimate) -> Vector:
    """Return the logarithm of each term's generalised variance inflation factor.

    That is the determinant of the term's block of the Gram matrix, centred if there is an
    intercept, times that of the same block of its inverse. It is infinite for an aliased term.
    """
    factorization, tied = estimate.factorization, entangled(estimate)
    varying = np.append(False, factorization.kept[1:])
    logs = []
    for span in estimate.design.spans:
        if tied[span.columns].any():
            logs.append(inf)
        else:
            own = columns_of(factorization.root, varying, span.columns)
            dual = columns_of(factorization.inverse, varying, span.columns)
            logs.append(2.0 * np.log(_remainders(own) * _remainders(dual)).sum())
    return np.maximum(logs, 0.0)


def tied_to_aliased(estimate: Estimate) -> list[str]:
    """Return the coefficients whose values depend on which columns were dropped as aliased."""
    tied = entangled(estimate, as_shown=True) & estimate.factorization.kept
    return [estimate.design.names[j] for j in np.flatnonzero(tied[estimate.design.shown])]


def nearly_aliased(estimate: Estimate) -> list[str]:
    """Return the kept columns whose own share of their variation is as small as a rounding error.

    A value that passed through float32, or was printed to seven digits, does not say so. The rank
    rule cannot tell its rounding from information, so it keeps the column, and the user is told.
    """
    design, factorization = estimate.design, estimate.factorization
    root = factorization.root[HIGH, :, : design.predictors]
    own, variation = np.abs(root.diagonal()), np.hypot.reduce(root[1:], axis=0)
    slight = factorization.kept & (own < _ROUNDED * variation)
    return [design.names[j] for j in np.flatnonzero(slight[design.shown])]


def _remainders(columns: Double) -> Vector:
    """Return the lengths whose product is the volume that some columns span."""
    if columns.high.shape[1] == 1:
        return np.array([length(columns.high[:, 0])])
    return orthonormal(columns).remainders
