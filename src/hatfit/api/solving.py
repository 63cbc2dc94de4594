"""Choosing a solver and running it."""

from hatfit.api.options import one_of
from hatfit.engines.problem import Problem
from hatfit.solvers import direct
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution


def solver_of(solver: object) -> str:
    """Check the `solver` option."""
    return one_of("solver", solver, ("auto", "direct"))


def solve(problem: Problem, solver: str, penalty: Ridge | None) -> list[Solution]:
    """Return a solution for each response, and leave the account of the rows in the problem."""
    if penalty is not None:
        from hatfit.solvers import ridge

        return ridge.solve(problem, penalty)
    return direct.solve(problem.design, problem, try_plain=direct.plain_pays(problem))
