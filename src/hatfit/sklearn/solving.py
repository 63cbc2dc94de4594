"""Solving for an estimator that promises the minimiser itself."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import hatfit
from hatfit.engines.problem import Problem
from hatfit.errors import OptionError
from hatfit.solvers import routes
from hatfit.solvers.choose import CHEAP_COLUMNS
from hatfit.solvers.solution import Solved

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
    """Solve as ``solver="auto"`` does. `tol` and `max_iter` apply if it is too wide to be exact."""
    method = None  # Making one takes as long as a small fit.
    if problem.design.size > CHEAP_COLUMNS:
        method = hatfit.CG(tol=max(tol, _LEAST_TOL), max_iter=max_iter)
    solved = routes.solve_each(problem, strengths, method)
    if max_iter and not all(each.converged for each in solved.solutions):
        warn_unfinished(max_iter)
    return solved


def warn_unfinished(max_iter: int | None) -> None:
    """Say that the iterations ran out, as scikit-learn's estimators do."""
    warnings.warn(
        f"the solver had not converged after max_iter={max_iter} iterations. "
        "Raise max_iter, or tol.",
        ConvergenceWarning,
        stacklevel=5,
    )
