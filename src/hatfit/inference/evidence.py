"""The marginal likelihood of a fit. Under a flat prior it is the restricted likelihood."""

from math import hypot, log, nan, pi

import numpy as np

from hatfit.inference.statistics import Statistics
from hatfit.numerics.arithmetic import HIGH
from hatfit.solvers.penalized.rows import PenaltyRows
from hatfit.solvers.penalized.whitening import log_pseudo_determinant
from hatfit.solvers.solution import Factorization, Solution


def log_evidence(
    fit: Statistics, solution: Solution, factorization: Factorization, absorbed_df: float
) -> float:
    """Return log ∫ p(y | β) p(β) dβ, in which a flat direction has the density 1.

    An unknown σ is set where this is greatest. Absorbed effects are flat in an orthonormal basis.
    """
    design = fit.design
    penalty, norm, volume, df = solution.penalty, fit.residual_norm, 0.0, fit.nobs
    if penalty is not None:
        if penalty.kind == "ridge":
            norm = hypot(norm, penalty.norm(solution.coef))
        else:
            residuals = solution.residual_row(design.size, 0)
            norm = hypot(norm, PenaltyRows(design, penalty).norms(residuals)[0])
        log_determinant, rank = log_pseudo_determinant(penalty)
        volume, df = -log_determinant, df + rank
    df -= factorization.rank + absorbed_df
    volume += 2 * np.log(factorization.root[HIGH].diagonal()[factorization.kept]).sum()
    if fit.known_noise:
        misfit = norm * norm
    elif df <= 0:
        misfit = nan
    elif penalty is not None and penalty.kind == "prior":
        variance = penalty.blocks[0].strength
        misfit = df * log(variance) + norm / variance * norm
    else:
        with np.errstate(divide="ignore"):
            misfit = df * (1.0 + 2 * np.log(norm) - log(df))
    return float(-0.5 * (misfit + df * log(2 * pi) + volume - fit.log_weights))
