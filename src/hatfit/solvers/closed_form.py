"""The direct solution with or without a penalty, and how wide a design may be to ask for it."""

from math import isclose

import numpy as np

from hatfit.design.design import Design
from hatfit.engines.problem import Problem, data_changed
from hatfit.errors import HatfitError
from hatfit.solvers import direct
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution

# The factor of M columns takes M³ operations: well under a second up to the first of these
# sizes, so that it is made unasked, and up to a minute at the second.
CHEAP_COLUMNS, MOST_COLUMNS = 1_024, 5_000


def solve(problem: Problem, penalty: Ridge | None) -> list[Solution]:
    """Return the solution for each response."""
    if penalty is not None:
        from hatfit.solvers.penalized import ridge

        return ridge.solve(problem, penalty)
    return direct.solve(problem.design, problem, direct.first_step(problem))


def completing(
    solution: Solution, design: Design, problem: Problem | None, response: int
) -> Solution:
    """Return the direct solution, for the geometry that another lacks, or say why there is none."""
    if design.size > MOST_COLUMNS:
        raise _unavailable(
            f"{design.predictors - 1:,} columns are too many for the M × M matrix that they need",
            f"Coefficients, predictions and residuals need none. Up to {MOST_COLUMNS:,} columns it "
            'is made on demand, and solver="direct" makes it whenever it fits in memory.',
        )
    if problem is None:
        raise _unavailable(
            "the solver did not need them, and this model no longer holds its data",
            "Ask for fit.se before saving or pickling the fit.",
        )
    found = _factored(Problem(problem.design, problem.rows, problem.screen), solution)[response]
    totals = solution.total_norm, found.total_norm
    if solution.converged and found.explained_norm and not isclose(*totals, rel_tol=1e-6):
        raise data_changed()
    if (np.isnan(found.coef) != np.isnan(solution.coef)).any():
        raise _unavailable(
            "some columns are combinations of others, so these coefficients are not the only ones",
            'Add a ridge penalty, or use solver="direct", which leaves such columns out.',
        )
    return found


def _factored(problem: Problem, like: Solution) -> list[Solution]:
    if not like.ridge:
        return solve(problem, None)
    from hatfit.solvers import passes
    from hatfit.solvers.penalized import penalised

    direct.require_memory(problem.design.size)  # The N × N form would give no geometry.
    rows = passes.Summed(problem.gram(), problem)
    return penalised.solve(problem.design, rows, like.ridge, like.standardized)


def _unavailable(cause: str, remedy: str) -> HatfitError:
    return HatfitError(f"standard errors and their like are not available: {cause}.\n  {remedy}")
