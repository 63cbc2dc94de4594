"""Choosing the solver for an estimator that promises the minimiser itself."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import hatfit
from hatfit.api.fit import solve
from hatfit.engines.problem import Problem
from hatfit.errors import OptionError
from hatfit.solvers import routes
from hatfit.solvers.choose import Route, Shape, choose
from hatfit.solvers.penalized import ridge
from hatfit.solvers.penalty import Ridge, penalty_of
from hatfit.solvers.solution import Solved

_EVEN_STEPS = 2_000
_LEAST_TOL = 1e-14


def strengths_of(alpha: Any, problem: Problem) -> list[float]:
    """Return the penalty of each target."""
    strengths: list[float] = np.ravel(alpha).astype(float).tolist()
    count = len(problem.design.response_names)
    if len(strengths) not in (1, count):
        raise OptionError(
            f"alpha has {len(strengths)} values, but y has {count} target(s). "
            "Give one value, or one for each target."
        )
    return strengths * (count // len(strengths))


def minimise(
    problem: Problem, strengths: Sequence[float], tol: float, max_iter: int | None = None
) -> Solved:
    """Solve exactly if that is affordable, and otherwise by conjugate gradients to `tol`."""
    penalty, shape = penalty_of(max(strengths)), Shape.of(problem)
    if Route.CG not in choose(shape, penalty, minimum_norm=not penalty):
        if len(set(strengths)) == 1:
            return routes.solve(problem, penalty, minimum_norm=not penalty)
        return ridge.Prepared.of(problem).solve(strengths)
    tol = max(tol, _LEAST_TOL)
    found = {each: _iterated(problem, each, tol, max_iter) for each in dict.fromkeys(strengths)}
    solutions = ridge.each_with(strengths, lambda each: found[each].solutions)
    if not all(each.converged for each in solutions):
        warn_unfinished(max_iter)
    return Solved(found[strengths[0]].problem, solutions)


def _iterated(problem: Problem, strength: float, tol: float, limit: int | None) -> Solved:
    if strength:
        return solve(problem, Ridge(strength), fallback=hatfit.CG(tol=tol, max_iter=limit))
    from hatfit.solvers.iterative.even_cg import EvenCG

    found = solve(problem, None, EvenCG(tol=tol, max_iter=limit or _EVEN_STEPS))
    if limit or all(each.converged for each in found.solutions):
        return found
    # The columns' units are too uneven for that method. The fit matters more than the norm.
    start = np.array([each.coef[problem.design.shown] for each in found.solutions])
    return solve(problem, None, fallback=hatfit.CG(tol=tol, start=start))


def warn_unfinished(max_iter: int | None) -> None:
    """Say that the iterations ran out, as scikit-learn's estimators do."""
    warnings.warn(
        f"the solver had not converged after max_iter={max_iter} iterations. "
        "Raise max_iter, or tol.",
        ConvergenceWarning,
        stacklevel=5,
    )
