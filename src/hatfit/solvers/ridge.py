"""Ridge regression by the direct solver."""

from hatfit.engines.problem import Problem
from hatfit.solvers import direct, penalised
from hatfit.solvers.passes import Summed
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution


def solve(problem: Problem, penalty: Ridge) -> list[Solution]:
    """Return the solution for each response."""
    direct.require_memory(problem.design.size)
    rows = Summed(problem.gram(), problem)
    return penalised.solve(problem.design, rows, float(penalty.strength), penalty.standardize)
