"""Repairing a covariance that is not positive, as one of several ways of clustering can be."""

import numpy as np

from hatfit.inference.covariance.meat import Products
from hatfit.inference.orthonormal_fit import OrthonormalFit
from hatfit.inference.symmetric import congruent
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.double import Double
from hatfit.numerics.products import times_transposed
from hatfit.numerics.types import Matrix
from hatfit.solvers.penalized.spectrum import decomposed

_ROUNDING = 1e-14  # Of an eigenvalue, relative to the greatest.


def repaired(products: Products, fit: OrthonormalFit) -> tuple[Products, float] | None:
    """Set the negative eigenvalues of the coefficients' covariance to zero. None if it has none.

    Also return the relative error that this leaves in the standard errors, as it is in float64.
    """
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
    error = 0.0
    for k in np.flatnonzero(negative):
        positive = _positive_part(sums[k], loadings)
        high[k], low[k] = positive.high, positive.low
        noise[k] += _ROUNDING**2 * high[k].trace()
        error = max(error, _error(sums.high[k], high[k], loadings))
    return Products(Double(high, low), noise), error


def _error(before: Matrix, after: Matrix, loadings: Matrix) -> float:
    """Allow for nearly parallel loadings, and for variances that the repair has all but removed."""
    loadings = loadings[:, loadings.any(axis=0)]
    directions = loadings / np.hypot.reduce(loadings, axis=0)
    least = np.abs((directions * (after @ directions)).sum(axis=0)).min()
    with np.errstate(divide="ignore"):
        return float(2.0**-52 * (np.linalg.cond(directions) + np.abs(before).max() / least))


def _positive_part(meat: Double, loadings: Matrix) -> Double:
    """Return the meat M⁺ for which LᵀM⁺L is the positive part of the covariance LᵀML."""
    from scipy.linalg import eigh

    # Along L's singular vectors the covariance is graded, with its largest entries first. The QR
    # algorithm then finds its small eigenvalues too, which an offset in a column would swamp.
    axes, sizes, *_ = decomposed(loadings)
    graded = sizes[:, None] * congruent(Double(axes.T).stacked(), meat).high * sizes
    order = np.argsort(-np.abs(graded.diagonal()))
    axes, sizes = axes[:, order], sizes[order]
    values, vectors = eigh(graded[np.ix_(order, order)], driver="ev")
    roots = Double(axes @ (vectors * np.sqrt(np.maximum(values, 0.0)) / sizes[:, None])).stacked()
    return Double.rows_of(times_transposed(roots, roots, len(sizes)), len(sizes))
