"""A fit read as a posterior: its evidence, draws from it, and its effective degrees of freedom."""

from math import nan

import numpy as np

from hatfit.inference.estimate import Estimate
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.penalized import augmented


def log_evidence(estimate: Estimate) -> float:
    """Return the log marginal likelihood, or NaN if the noise model has no likelihood."""
    if estimate.noise is not None and estimate.noise.likelihood is None:
        return nan
    return estimate.marginal_loglik


def deviations(estimate: Estimate, count: int, seed: int) -> Matrix:
    """Return Gaussian draws of the error along each kept basis vector, one draw to a row."""
    normal = np.random.default_rng(seed).standard_normal((count, estimate.factorization.rank))
    if estimate.sandwich is not None:
        variances, axes = np.linalg.eigh(estimate.sandwich.meat.high)
        normal = (normal * np.sqrt(np.maximum(variances, 0.0))) @ axes.T
    return np.asarray(estimate.scale * normal)


def sample(estimate: Estimate, count: int, seed: int) -> Matrix:
    """Return draws of the coefficients from N(coef, cov), one to a row."""
    return np.asarray(
        estimate.coef + deviations(estimate, count, seed) @ estimate.loadings().high.T
    )


def column_edf(estimate: Estimate) -> Vector:
    """Return the effective degrees of freedom of each column of [1 Φ]."""
    if (penalty := estimate.solution.penalty) is None:
        return estimate.factorization.kept.astype(float)
    return augmented.column_edf(estimate.factorization, penalty)


def edf(estimate: Estimate) -> dict[str, float]:
    """Return those of each term. A term that holds several smooths gives way to them."""
    design, each = estimate.design, column_edf(estimate)
    parts = {smooth.columns: smooth.name for smooth in design.smooths}
    smoothed = {j for columns in parts for j in columns}
    parts |= {span.columns: span.name for span in design.spans if smoothed.isdisjoint(span.columns)}
    if design.intercept:
        parts[range(1)] = design.names[0]
    return {parts[at]: float(each[at].sum()) for at in sorted(parts, key=lambda at: at.start)}
