"""What ``solver="auto"`` weighs: whether to solve exactly, by which route, and how soon."""

from copy import deepcopy
from dataclasses import replace

from hatfit.engines.problem import Problem
from hatfit.solvers import closed_form, costs, direct
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution

# Past this the direct solver takes seconds on a sparse matrix, and conjugate gradients far less.
_MOST_SPARSE_COLUMNS = 2_048
_USUAL_STEPS = 45  # For all the digits of a well-conditioned problem. Its rank takes half as many.
_LEAST_STEPS = 200  # Conjugate gradients get so many before an exact solver takes over.
_MOST_PRODUCTS = 1e12  # Of an exact solver that nobody asked for: a minute or two.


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
    """Return the exact answer by conjugate gradients, if they find it before a factor would.

    The problem then has a copy of its rows, so the factor can be made whatever becomes of them.
    """
    design = problem.design
    if not (costs.is_sparse(problem) and problem.in_memory and costs.is_cheap_to_copy(problem)):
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
    from hatfit.solvers.iterative import refinement

    if found := refinement.solve(problem, penalty, budget, shortest=shortest):
        problem.rows = replace(problem.rows, source=deepcopy(problem.rows.source))
    return found


def patience(problem: Problem) -> int | None:
    """Return how many steps to try before solving exactly, or None if that is out of reach."""
    size = problem.design.size
    side = min(problem.expected_rows, size)
    if side * side * size > _MOST_PRODUCTS or not direct.fits_in_memory(side):
        return None
    return max(costs.steps_in_exact_time(problem), _LEAST_STEPS)


def factored(problem: Problem, penalty: Ridge | None) -> list[Solution]:
    """Solve directly. Too many columns for the M × M form get the shortest minimiser."""
    size = problem.design.size
    if penalty is not None or (size <= closed_form.MOST_COLUMNS and direct.fits_in_memory(size)):
        return closed_form.solve(problem, penalty)
    from hatfit.solvers.penalized import least_norm

    return least_norm.solve(problem)[0]
