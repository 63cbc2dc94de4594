"""The approximate test for a smooth being zero everywhere, after Wood (2013).

It is a Wald test of the smooth's values at the rows, under their Bayesian covariance. Directions
that the penalty has shrunk away carry no information, so only the best determined ones are tested.
"""

from math import floor, sqrt

import numpy as np

from hatfit.design.penalties import SmoothPenalty
from hatfit.inference.estimate import Estimate
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix

_NEGLIGIBLE = 0.05  # A fraction of a degree of freedom that does not round up.


def tested_components(estimate: Estimate, smooth: SmoothPenalty) -> tuple[Double, Double]:
    """Return the fitted values' components that are tested, and their unit vectors as rows."""
    factorization, at = estimate.factorization, np.array(smooth.columns)
    present, m = factorization.kept[at], estimate.design.predictors
    own, loadings = at[present], factorization.user_inverse[HIGH, factorization.kept, :m].T
    if not len(own):
        return Double(np.zeros(0)), Double(np.zeros((0, factorization.rank)))
    # With own covariance TᵀT, the coefficients T⁻ᵀβ are independent, and of variance one.
    directions, root = np.linalg.qr(loadings[own].T)
    penalty = _rows(estimate, smooth)[:, present]
    both, penalised = (
        factorization.root[HIGH, factorization.kept][:, own] @ root.T,
        penalty @ root.T,
    )
    axes = np.linalg.eigh(both.T @ both - penalised.T @ penalised)[1][:, ::-1]
    # The rank is the smooth's part of tr(2F − F²), where F = I − (G + S)⁻¹S.
    others = [_rows(estimate, each) @ loadings[each.columns] for each in estimate.design.smooths]
    freedom = len(own) - np.square(penalty @ loadings[own] @ np.vstack(others).T).sum()
    axes = axes[:, : max(1, floor(freedom + 1 - _NEGLIGIBLE))]
    standard = np.linalg.solve(root.T, estimate.solution.coef[own])
    return Double(standard @ axes), Double(np.ascontiguousarray((directions @ axes).T))


def _rows(estimate: Estimate, smooth: SmoothPenalty) -> Matrix:
    """Return √λ L for each of a smooth's penalties, one below the other."""
    penalty = estimate.solution.penalty
    blocks = [
        each for each in (penalty.blocks if penalty else ()) if each.columns == smooth.columns
    ]
    rows = (sqrt(each.strength) * each.rows for each in blocks if each.rows is not None)
    return np.vstack([np.zeros((0, len(smooth.columns))), *rows])
