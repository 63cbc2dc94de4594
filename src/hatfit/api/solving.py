"""Choosing a solver and running it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from hatfit.arguments import one_of
from hatfit.design.design import X_KEY
from hatfit.engines.problem import Problem
from hatfit.errors import ConvergenceError
from hatfit.solvers import automatic, closed_form
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution

if TYPE_CHECKING:
    from hatfit.solvers.iterative.method import Method

_NAMES = ("auto", "direct", "gd", "sgd", "cg")


def solver_of(solver: object) -> "str | Method":
    """Check the `solver` option."""
    if not isinstance(solver, str):
        from hatfit.solvers.iterative.method import Method

        if isinstance(solver, Method):
            return solver
    return one_of("solver", solver, _NAMES, "hf.GD(...)", "hf.SGD(...)", "hf.CG(...)")


def solve(problem: Problem, solver: "str | Method", penalty: Ridge | None) -> list[Solution]:
    """Return a solution for each response, and leave the account of the rows in the problem."""
    if solver == "auto":
        if automatic.affordable(problem, penalty):
            return automatic.refined(problem, penalty) or automatic.factored(problem, penalty)
        return iterated(problem, penalty, _default_method("cg"))
    if solver == "direct":
        return closed_form.solve(problem, penalty)
    from hatfit.solvers.iterative import driver

    method = _default_method(solver) if isinstance(solver, str) else solver
    solutions, failure = driver.solve(problem, method, penalty)
    if failure is not None:
        raise _unfinished(failure, problem, solutions)
    return solutions


def _default_method(name: str) -> "Method":
    from hatfit.solvers.iterative import cg, gd, sgd

    methods: dict[str, Callable[[], Method]] = {"gd": gd.GD, "sgd": sgd.SGD, "cg": cg.CG}
    return methods[name]()


def iterated(problem: Problem, penalty: Ridge | None, method: "Method") -> list[Solution]:
    """Iterate. Unless `max_iter` is set, an exact solver takes over from a descent that stalls."""
    if method.max_iter or (steps := automatic.patience(problem)) is None:
        return solve(problem, method, penalty)
    found = solve(problem, replace(method, max_iter=min(steps, method.budget)), penalty)
    return found if all(each.converged for each in found) else automatic.factored(problem, penalty)


def _unfinished(failure: str, problem: Problem, solutions: list[Solution]) -> ConvergenceError:
    from hatfit.api.fit import estimates_of, fit_or_fits

    error, estimates = ConvergenceError(failure), estimates_of(problem, solutions, None)
    numbered = X_KEY in problem.design.inputs
    error.fit = fit_or_fits(estimates, numbered=numbered, pandas=problem.from_pandas)
    return error
