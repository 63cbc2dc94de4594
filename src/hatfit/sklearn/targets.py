"""Any number of targets, in time and memory that are linear in it."""

from collections.abc import Callable, Sequence

from hatfit.engines.panels import PANEL
from hatfit.engines.problem import Problem
from hatfit.solvers.choose import Shape, shares_factor
from hatfit.solvers.penalty import penalty_of
from hatfit.solvers.responses import by_panels, by_shared_factor
from hatfit.solvers.solution import Solved


def for_all_targets(
    solve: Callable[[Problem, Sequence[float]], Solved],
    problem: Problem,
    strengths: Sequence[float],
    *,
    constrained: bool = False,
) -> Solved:
    """Solve under a penalty for each target. `solve` is given at most a panel of them."""
    if len(strengths) <= PANEL:
        return solve(problem, strengths)
    penalty, alike = penalty_of(strengths[0]), not constrained and len(set(strengths)) == 1
    if alike and shares_factor(Shape.of(problem), penalty, minimum_norm=not penalty):
        return by_shared_factor(problem, penalty)
    return by_panels(problem, lambda part, panel: solve(part, strengths[panel]))
