"""Reading an iterate as a `Solution`."""

from collections.abc import Mapping
from math import log10, sqrt

import numpy as np

from hatfit.numerics.double import Double
from hatfit.numerics.types import Mask, Vector
from hatfit.solvers.iterative.coefficients import (
    carried,
    exact_dot,
    in_user_columns,
    with_intercept,
    without_aliased,
)
from hatfit.solvers.iterative.history import History
from hatfit.solvers.iterative.objective import Objective
from hatfit.solvers.iterative.preconditioners import Diagonal
from hatfit.solvers.iterative.preparation import ResponseProblem
from hatfit.solvers.iterative.stopping import EXACT_FIT, ErrorEstimate
from hatfit.solvers.solution import Solution, explained_norm

_ROUNDING = 2e-15  # What a float64 gradient cannot see, as a share of the response's rms.


def solution_at(
    part: ResponseProblem,
    objective: Objective,
    coefficients: Double,
    estimate: ErrorEstimate,
    history: History,
    residual: float,
) -> Solution:
    """Return the solution of an objective's coefficients. The estimate is in its coordinates."""
    design, factored = part.problem.design, part.factored
    working = carried(coefficients, objective.panels.design, design)
    working, user, kept = _identified(part, objective, working, estimate)
    coef, total = np.where(kept, user.high, np.nan), part.rms * sqrt(part.rows)
    factorization, rank = factored and factored.factorization, factored and factored.effective_rank
    if part.penalty is None and (factorization or estimate.proves_rank):
        rank = factorization.rank if factorization else int(np.count_nonzero(kept))
    if factorization is not None and not np.array_equal(factorization.kept, kept):
        factorization = None
    return Solution(
        coef=coef,
        negated=(-working).stacked(),
        residual_norm=residual,
        explained_norm=explained_norm(total, residual),
        digits=min(_digits(part, objective, coef, estimate), factored.digits if factored else 15.0),
        factorization=factorization,
        solver=part.method.name,
        converged=estimate.converged,
        n_iter=history.iterations,
        history=history.columns(design.names if history.path else ()),
        penalty=part.penalty,
        effective_rank=None if factorization and part.penalty is None else rank,
    )


def _identified(
    part: ResponseProblem, objective: Objective, working: Double, estimate: ErrorEstimate
) -> tuple[Double, Double, Mask]:
    """Return the working and the user's coefficients, and which columns have one.

    A minimiser is rewritten without the columns that are known to be aliased. An unfinished
    iterate is left as it is, so that it can be continued, and so is one of minimum norm.
    """
    design, preconditioner = part.problem.design, objective.preconditioner
    kept = np.arange(design.predictors) >= design.shown.start
    nulls: Mapping[int, Double] = {}
    if estimate.converged and part.factored and (factorization := part.factored.factorization):
        kept, nulls = factorization.kept, part.nulls
    elif estimate.converged and isinstance(preconditioner, Diagonal) and part.ridge is None:
        nulls = preconditioner.block.nulls if preconditioner.block else {}
        varies, means = preconditioner.scales > 0, part.working.scales.means[: len(kept)]
        varies[list(nulls)] = True  # The others are constant, and join the intercept.
        constant = exact_dot(working, np.where(varies, 0.0, means))
        working = with_intercept(working, working[0] + constant) * Double(varies.astype(float))
        kept = kept if preconditioner.is_uniform else preconditioner.active
    user_nulls = {j: in_user_columns(design, null) for j, null in nulls.items()}
    user = without_aliased(in_user_columns(design, working), user_nulls)
    return without_aliased(working, nulls) * Double(kept.astype(float)), user, kept


def _digits(
    part: ResponseProblem, objective: Objective, coef: Vector, estimate: ErrorEstimate
) -> float:
    """Count the digits that the error leaves in the worst coefficient."""
    if not estimate.curvature:
        return 0.0
    rms = part.rms / objective.unit
    error = estimate.error + _ROUNDING * rms
    errors = objective.sensitivities * (error * objective.unit / sqrt(estimate.curvature))
    # The residual of an exact fit is rounding, and has no digits to count.
    is_exact = sqrt(2 * estimate.loss) <= EXACT_FIT * rms
    with np.errstate(all="ignore"):
        in_residual = 0.0 if is_exact else error * error / (2 * estimate.loss)
        worst = np.fmax.reduce(errors / np.abs(coef), initial=in_residual)
    return round(max(0.0, -log10(max(worst, 1e-15))), 1)
