"""Choosing a solver and running it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from hatfit.arguments import one_of
from hatfit.design.design import X_KEY
from hatfit.engines.problem import Problem
from hatfit.errors import ConvergenceError
from hatfit.solvers import closed_form, costs, direct
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution

if TYPE_CHECKING:
    from hatfit.solvers.descent.method import Method

_NAMES = ("auto", "direct", "gd", "sgd", "cg")
# Past this the direct solver takes seconds on a sparse matrix, and conjugate gradients far less.
_MOST_SPARSE_COLUMNS = 2_048
_USUAL_STEPS = 45  # For all the digits of a well-conditioned problem. Its rank takes half as many.
_LEAST_STEPS = 200  # Conjugate gradients get so many before an exact solver takes over.
_MOST_PRODUCTS = 1e12  # Of an exact solver that nobody asked for: a minute or two.


def solver_of(solver: object) -> "str | Method":
    """Check the `solver` option."""
    if not isinstance(solver, str):
        from hatfit.solvers.descent.method import Method

        if isinstance(solver, Method):
            return solver
    return one_of("solver", solver, _NAMES, "hf.GD(...)", "hf.SGD(...)", "hf.CG(...)")


def solve(problem: Problem, solver: "str | Method", penalty: Ridge | None) -> list[Solution]:
    """Return a solution for each response, and leave the account of the rows in the problem."""
    if solver == "auto":
        if affordable(problem, penalty):
            return refined(problem, penalty) or _exactly(problem, penalty)
        return iterated(problem, penalty, _default_method("cg"))
    if solver == "direct":
        return closed_form.solve(problem, penalty)
    from hatfit.solvers.descent import iterative

    method = _default_method(solver) if isinstance(solver, str) else solver
    solutions, failure = iterative.solve(problem, method, penalty)
    if failure is not None:
        raise _unfinished(failure, problem, solutions)
    return solutions


def _default_method(name: str) -> "Method":
    from hatfit.solvers.descent import cg, gd, sgd

    methods: dict[str, Callable[[], Method]] = {"gd": gd.GD, "sgd": sgd.SGD, "cg": cg.CG}
    return methods[name]()


def affordable(problem: Problem, penalty: Ridge | None) -> bool:
    """Tell whether the exact answer is worth its time and memory."""
    design = problem.design
    most = _MOST_SPARSE_COLUMNS if costs.is_sparse(problem) else closed_form.MOST_COLUMNS
    if design.size <= most and direct.fits_in_memory(design.size):
        return True
    if penalty is not None and penalty.strength == "auto":
        return True
    rows, dense = problem.expected_rows, 2 * design.dense_size > design.size
    if rows <= closed_form.CHEAP_COLUMNS:
        return dense and problem.in_memory
    return dense and rows >= design.size and direct.fits_in_memory(design.size)


def refined(
    problem: Problem, penalty: Ridge | None, *, shortest: bool = False
) -> list[Solution] | None:
    """Return the exact answer by conjugate gradients, if they find it before a factor would."""
    design = problem.design
    if not (costs.is_sparse(problem) and problem.in_memory):
        return None
    if penalty is None:
        usual = _USUAL_STEPS if shortest else _USUAL_STEPS * 3 // 2
        suits = problem.expected_rows > design.size
    else:
        usual = _USUAL_STEPS
        suits = not (penalty.standardize or penalty.strength == "auto")
    budget = costs.steps_in_exact_time(problem) if suits else 0
    if budget < usual * len(design.response_names):
        return None
    from hatfit.solvers.descent import refinement

    return refinement.solve(problem, penalty, budget, shortest=shortest)


def iterated(problem: Problem, penalty: Ridge | None, method: "Method") -> list[Solution]:
    """Iterate. If an exact solver is within reach, it takes over once that has taken as long."""
    size = problem.design.size
    side = min(problem.expected_rows, size)
    if method.max_iter or side * side * size > _MOST_PRODUCTS or not direct.fits_in_memory(side):
        return solve(problem, method, penalty)
    budget = min(max(costs.steps_in_exact_time(problem), _LEAST_STEPS), method.budget)
    found = solve(problem, replace(method, max_iter=budget), penalty)
    return found if all(each.converged for each in found) else _exactly(problem, penalty)


def _exactly(problem: Problem, penalty: Ridge | None) -> list[Solution]:
    """Solve directly. Too many columns for the M × M form get the shortest minimiser."""
    size = problem.design.size
    if penalty is not None or (size <= closed_form.MOST_COLUMNS and direct.fits_in_memory(size)):
        return closed_form.solve(problem, penalty)
    from hatfit.solvers.shrinkage import least_norm

    return least_norm.solve(problem)[0]


def _unfinished(failure: str, problem: Problem, solutions: list[Solution]) -> ConvergenceError:
    from hatfit.api.fit import estimates_of, fit_or_fits

    error, estimates = ConvergenceError(failure), estimates_of(problem, solutions, None)
    numbered = X_KEY in problem.design.inputs
    error.fit = fit_or_fits(estimates, numbered=numbered, pandas=problem.from_pandas)
    return error
