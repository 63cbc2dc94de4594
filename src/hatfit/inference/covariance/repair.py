"""Repairing a covariance that is not positive, as one of several ways of clustering can be."""

import numpy as np

from hatfit.inference.covariance.meat import Products
from hatfit.inference.orthonormal_fit import OrthonormalFit
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix

_ROUNDING = 1e-14  # Of an eigenvalue, relative to the greatest.


def repaired(products: Products, fit: OrthonormalFit) -> Products | None:
    """Set the negative eigenvalues of the coefficients' covariance to zero. None if it has none."""
    sums, m = products.sums, fit.design.predictors
    eigenvalues = np.linalg.eigvalsh(sums.high)
    largest = np.abs(eigenvalues).max(axis=1)
    negative = eigenvalues[:, 0] < -(_ROUNDING * largest + products.noise.sum(axis=1))
    if not negative.any():
        return None
    loadings, expansion = fit.basis[HIGH, :, :m], fit.design.expansion
    if expansion is not None:
        first = int(fit.design.absorbed is not None)  # The effects take the constant of powers.
        loadings = np.c_[loadings[:, :first], loadings @ expansion[HIGH, :m, first:m]]
    loadings = loadings / np.abs(loadings).max()
    high, low, noise = sums.high.copy(), np.array(sums.low), products.noise.copy()
    for k in np.flatnonzero(negative):
        high[k], low[k] = _positive_part(high[k], loadings), 0.0
        noise[k] += _ROUNDING * high[k].diagonal()
    return Products(Double(high, low), noise)


def _positive_part(meat: Matrix, loadings: Matrix) -> Matrix:
    """Return the meat M⁺ for which LᵀM⁺L is the positive part of the covariance LᵀML."""
    from scipy.linalg import eigh

    # With the largest variances first, the QR algorithm also finds the small eigenvalues well.
    order = np.argsort(-np.square(loadings).sum(axis=0))
    loadings = loadings[:, order]
    values, vectors = eigh(loadings.T @ meat @ loadings, driver="ev")
    # An eigenvector u of LᵀML is Lᵀ(M L u) / λ. The signs of the λ are those of M's (Sylvester).
    count = np.count_nonzero(np.linalg.eigvalsh(meat) > 0)
    kept = np.flatnonzero((values > 0) & (np.arange(len(values)) >= len(values) - count))
    roots = meat @ loadings @ vectors[:, kept] / np.sqrt(values[kept])
    return np.asarray(roots @ roots.T)
