"""Choosing the solver for an estimator that promises the minimiser itself."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import hatfit
from hatfit.api import solving
from hatfit.engines.problem import Problem
from hatfit.errors import OptionError
from hatfit.sklearn.answer import Answer, Provisional
from hatfit.solvers import automatic
from hatfit.solvers.penalized import dual, least_norm, ridge
from hatfit.solvers.penalty import Ridge, penalty_of
from hatfit.solvers.solution import Solution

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
) -> Answer:
    """Solve exactly if that is affordable, and otherwise by conjugate gradients to `tol`."""
    design, penalty = problem.design, penalty_of(max(strengths))
    is_dense_and_wide = design.dense_size == design.size and dual.pays(problem)
    if not penalty and (is_dense_and_wide or automatic.affordable(problem, None)):
        return _shortest(problem)
    if automatic.affordable(problem, penalty):
        if len(set(strengths)) == 1:
            return Answer.of(problem, solving.solve(problem, "auto", penalty))
        return Answer.of(problem, ridge.Prepared.of(problem).solve(strengths))
    tol = max(tol, _LEAST_TOL)
    solutions = ridge.each_with(strengths, lambda each: _iterated(problem, each, tol, max_iter))
    if not all(each.converged for each in solutions):
        warn_unfinished(max_iter)
    return Answer.of(problem, solutions)


def _shortest(problem: Problem) -> Answer:
    if solutions := automatic.refined(problem, None, shortest=True):
        answer = Answer.of(problem, solutions)
        return Provisional(answer.fit, answer.rows)
    return Answer.of(problem, *least_norm.solve(problem))


def _iterated(problem: Problem, strength: float, tol: float, limit: int | None) -> list[Solution]:
    if strength:
        return solving.iterated(problem, Ridge(strength), hatfit.CG(tol=tol, max_iter=limit))
    from hatfit.solvers.iterative.even_cg import EvenCG

    found = solving.solve(problem, EvenCG(tol=tol, max_iter=limit or _EVEN_STEPS), None)
    if limit or all(each.converged for each in found):
        return found
    # The columns' units are too uneven for that method. The fit matters more than the norm.
    start = np.array([each.coef[problem.design.shown] for each in found])
    return solving.iterated(problem, None, hatfit.CG(tol=tol, start=start))


def warn_unfinished(max_iter: int | None) -> None:
    """Say that the iterations ran out, as scikit-learn's estimators do."""
    warnings.warn(
        f"the solver had not converged after max_iter={max_iter} iterations. "
        "Raise max_iter, or tol.",
        ConvergenceWarning,
        stacklevel=5,
    )
