"""Choosing a solver and running it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from hatfit.arguments import one_of
from hatfit.design.design import X_KEY
from hatfit.engines.problem import Problem
from hatfit.errors import ConvergenceError
from hatfit.solvers import closed_form, direct
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution

if TYPE_CHECKING:
    from hatfit.solvers.descent.method import Method

_NAMES = ("auto", "direct", "gd", "sgd", "cg")
# Past this the direct solver takes seconds on a sparse matrix, and conjugate gradients far less.
_MOST_SPARSE_COLUMNS = 2_048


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
        solver = "direct" if affordable(problem, penalty) else "cg"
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
    """Tell whether the direct solver, which is exact, is worth its time and memory."""
    design = problem.design
    most = (
        _MOST_SPARSE_COLUMNS if design.inputs.get(X_KEY) == "sparse" else closed_form.MOST_COLUMNS
    )
    if design.size <= most and direct.fits_in_memory(design.size):
        return True
    rows, dense = problem.expected_rows, 2 * design.dense_size > design.size
    if penalty is not None and (penalty.strength == "auto" or rows <= closed_form.CHEAP_COLUMNS):
        return penalty.strength == "auto" or (dense and problem.in_memory)
    return dense and rows >= design.size and direct.fits_in_memory(design.size)


def _unfinished(failure: str, problem: Problem, solutions: list[Solution]) -> ConvergenceError:
    from hatfit.api.fit import estimates_of, fit_or_fits

    error, estimates = ConvergenceError(failure), estimates_of(problem, solutions, None)
    numbered = X_KEY in problem.design.inputs
    error.fit = fit_or_fits(estimates, numbered=numbered, pandas=problem.from_pandas)
    return error
