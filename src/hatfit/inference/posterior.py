"""A fit read as a posterior: its evidence, draws from it, and its effective degrees of freedom."""

from math import hypot, log, nan, pi

import numpy as np

from hatfit.errors import HatfitError
from hatfit.inference.estimate import Estimate
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.penalized import augmented
from hatfit.solvers.penalized.rows import PenaltyRows
from hatfit.solvers.penalized.whitening import log_pseudo_determinant


def log_evidence(estimate: Estimate) -> float:
    """Return log ∫ p(y | β) p(β) dβ, in which a flat direction has the density 1.

    An unknown σ is set where this is greatest. Absorbed effects are flat in an orthonormal basis.
    """
    if estimate.constrained:
        raise HatfitError("a fit with constraints has no evidence, as its prior is not Gaussian.")
    if estimate.noise is not None and estimate.noise.likelihood is None:
        return nan
    solution, factorization, design = estimate.solution, estimate.factorization, estimate.design
    penalty, norm, volume, df = solution.penalty, estimate.residual_norm, 0.0, estimate.nobs
    if penalty is not None:
        if penalty.kind == "ridge":
            norm = hypot(norm, penalty.norm(solution.coef))
        else:
            residuals = solution.residual_row(design.size, 0)
            norm = hypot(norm, PenaltyRows(design, penalty).norms(residuals)[0])
        log_determinant, rank = log_pseudo_determinant(penalty)
        volume, df = -log_determinant, df + rank
    df -= factorization.rank + (estimate.absorbed.df if estimate.absorbed else 0)
    volume += 2 * np.log(factorization.root[HIGH].diagonal()[factorization.kept]).sum()
    if estimate.known_noise:
        misfit = norm * norm
    elif df <= 0:
        misfit = nan
    elif penalty is not None and penalty.kind == "prior":
        variance = penalty.blocks[0].strength
        misfit = df * log(variance) + norm / variance * norm
    else:
        with np.errstate(divide="ignore"):
            misfit = df * (1.0 + 2 * np.log(norm) - log(df))
    return float(-0.5 * (misfit + df * log(2 * pi) + volume - estimate.log_weights))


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
