"""Taking the routes that `choose` gives, until one arrives."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hatfit.arguments import one_of
from hatfit.design.design import Design
from hatfit.engines.panels import PANEL
from hatfit.engines.problem import Problem
from hatfit.errors import DataError, HatfitError, OptionError
from hatfit.solvers import choose, direct
from hatfit.solvers.choose import Route, Shape
from hatfit.solvers.direct import InconclusiveError, NormalEquations
from hatfit.solvers.penalty import PenaltyBlock, Ridge, penalty_of
from hatfit.solvers.restrictions import Constrain, Restrictions
from hatfit.solvers.solution import Solution, Solved
from hatfit.solvers.stacked import StackedSolutions

if TYPE_CHECKING:
    from hatfit.solvers.iterative.method import Method

_NAMES = ("auto", "direct", "gd", "sgd", "cg")
_STEPS = {Route.DEVICE: direct.ON_DEVICE, Route.FLOAT64: direct.PLAIN, Route.DIRECT: direct.EXACT}


def solver_of(solver: object) -> "str | Method":
    """Check the `solver` option. The name of an iterative solver gives that solver."""
    if isinstance(solver, str) and solver in _NAMES[:2]:
        return solver
    from hatfit.solvers.iterative import cg, gd, method, sgd

    if isinstance(solver, method.Method):
        return solver
    name = one_of("solver", solver, _NAMES, "hf.GD(...)", "hf.SGD(...)", "hf.CG(...)")
    return gd.GD() if name == "gd" else sgd.SGD() if name == "sgd" else cg.CG()


def solve(
    problem: Problem,
    restrictions: Restrictions,
    solver: "str | Method" = "auto",
    *,
    minimum_norm: bool = False,
    fallback: "Method | None" = None,
) -> Solved:
    """Return a solution for each response. `fallback` is the CG to use if a plan iterates."""
    if problem.design.absorbed and problem.row_map is None:
        raise OptionError("absorbed effects are for hf.fit and hf.fit_groups. Here, use factor().")
    is_many = problem.row_map is None and problem.design.size - problem.design.predictors > PANEL
    is_penalised = restrictions.ridge or restrictions.prior or problem.design.smooths
    # Constraints serve all the responses at once, unless a penalty makes them need a panel's sums.
    if is_many and (is_penalised or restrictions.constraints is None):
        from hatfit.solvers import responses

        return responses.solve(solve, problem, restrictions, solver, minimum_norm, fallback)
    if (constraints := restrictions.constraints) is not None:
        free = solve(problem, replace(restrictions, constraints=None), "direct")
        return constrained(free, constraints)
    ridge = restrictions.ridge
    if not isinstance(solver, str):
        from hatfit.solvers.iterative import driver

        measures = bool(solver.tol or solver.adapts or solver.preconditioning == "full")
        needed = choose.needs_factor(Shape.of(problem), ridge, measures=measures)
        factored = solve(problem, Restrictions(ridge), "direct") if needed else None
        return driver.solve(problem, solver, ridge, factored)
    shape, prior = Shape.of(problem), restrictions.prior
    block = None if prior is None else prior.block(problem.design)
    if block is not None or problem.design.smooths:
        return _by_evidence(problem, shape, block)
    for route in choose.choose(shape, ridge, exact=solver == "direct", minimum_norm=minimum_norm):
        with suppress(InconclusiveError):
            if route in (Route.REFINED, Route.CG):
                return _iterate(route, problem, shape, ridge, minimum_norm, fallback)
            return _factor(route, problem, ridge)
    raise DataError(
        f"some of the {problem.design.predictors - 1:,} columns are combinations of others, or "
        "nearly so, and they are too many for an exact solver.\n  Absorb large factors, as in "
        f'"y ~ x | unit + town", or give {"a larger " * bool(ridge)}ridge=. With solver="cg" you '
        "get coefficients that fit, but are not the only ones."
    )


def constrained(free: Solved, constraints: Constrain) -> Solved:
    """Move the free solutions to where they meet the constraints."""
    problem, design, solutions = free.problem, free.problem.design, free.solutions
    if isinstance(solutions, list):  # The N × N form leaves them without a factor.
        solutions = [
            each if each.factorization else completing(each, design, problem, k)
            for k, each in enumerate(solutions)
        ]
    found = constraints(design, solutions)
    if any(each.penalty for each in StackedSolutions.of(found).records):
        from hatfit.solvers.penalized.augmented import remeasured

        gram = (free.cross_products and free.cross_products.gram) or direct.summed(problem)[2].gram
        found = remeasured(NormalEquations(design, gram, problem), found)
    return free._replace(solutions=found)


def _by_evidence(problem: Problem, shape: Shape, prior: PenaltyBlock | None) -> Solved:
    """Solve under a prior or the design's smooths. Only the M × M form takes those."""
    from hatfit.solvers.penalized import evidence

    def solved(step: direct.Step) -> Solved:
        counted, sums, equations = direct.summed(problem, step)
        return Solved(counted, evidence.solve(counted.design, equations, prior), sums)

    if Route.FLOAT64 in choose.choose(shape, None, exact=True):
        with suppress(InconclusiveError):
            return solved(direct.PLAIN)
    return solved(direct.EXACT)


def _iterate(
    route: Route,
    problem: Problem,
    shape: Shape,
    ridge: Ridge | None,
    minimum_norm: bool,
    fallback: "Method | None",
) -> Solved:
    from hatfit.solvers.iterative import certified, cg, driver

    method = fallback or cg.CG()
    if route is Route.CG and method.max_iter is not None:  # The user accepts an unfinished fit.
        return driver.solve(problem, method, ridge, None)
    tol, minimum_norm = method.tol if route is Route.CG else 0.0, minimum_norm or shape.is_wide
    return certified.solve(problem, ridge, tol, shape.budget(route), minimum_norm=minimum_norm)


def _factor(route: Route, problem: Problem, ridge: Ridge | None) -> Solved:
    if ridge is None and route in _STEPS:
        problem, sums, equations = direct.summed(problem, _STEPS[route])
        return Solved(problem, direct.solve(equations), sums)
    if ridge is None:
        from hatfit.solvers.minimum_norm import by_dual_form

        return by_dual_form(problem)
    from hatfit.solvers.penalized.ridge import Prepared

    prepared = Prepared.of(problem, ridge.standardize, _STEPS.get(route))
    if isinstance(ridge.strength, str):
        return prepared.solve(prepared.best_strengths(ridge.strength))
    return prepared.solve([ridge.strength] * (problem.design.size - problem.design.predictors))


def solve_each(problem: Problem, strengths: Sequence[float], fallback: "Method | None") -> Solved:
    """Solve under a ridge penalty for each response. Zero asks for the minimum norm."""
    if len(set(strengths)) == 1:
        ridge = penalty_of(strengths[0])
        return solve(problem, Restrictions(ridge), minimum_norm=not ridge, fallback=fallback)
    from hatfit.solvers.penalized.ridge import Prepared, each_with

    if choose.is_affordable(Shape.of(problem), Ridge(max(strengths))):
        return Prepared.of(problem).solve(strengths)
    found = {each: solve_each(problem, [each], fallback) for each in dict.fromkeys(strengths)}
    solutions = each_with(strengths, lambda each: found[each].solutions)
    return Solved(found[strengths[0]].problem, solutions)


def probed_rank(problem: Problem | None) -> int | None:
    """Return the rank if it takes a moment to find, or a probe shows that it is full."""
    if problem is None:
        return None
    if problem.design.size <= choose.CHEAP_COLUMNS:
        return exact_rank(problem)
    from hatfit.solvers.iterative import certified

    return certified.full_rank(problem, choose.PROBE_STEPS)


def exact_rank(problem: Problem | None) -> int:
    """Return the rank by an exact solver, or say why it is not known."""
    if problem is None or min(problem.design.size, problem.expected_rows) > choose.MOST_COLUMNS:
        reason = "the model no longer holds its data" if problem is None else "they are too many"
        raise HatfitError(
            f"the rank is not known: the solver did not show the columns to be independent, and "
            f'{reason} to factor.\n  Fit with solver="direct", or absorb large factors with |.'
        )
    solved = solve(problem, Restrictions(), "direct", minimum_norm=True)
    factorization = solved.dual_factorization or solved.solutions[0].factorization
    assert factorization is not None
    return factorization.rank


def completing(
    solution: Solution, design: Design, problem: Problem | None, response: int
) -> Solution:
    """Return the direct solution, for the factorization that another lacks, or say why not."""
    if design.size > (most := choose.MOST_COLUMNS):
        raise _unavailable(
            f"{design.predictors - 1:,} columns are too many for the M × M matrix that they need",
            f"Coefficients, predictions and residuals need none. Up to {most:,} columns it "
            'is made on demand, and solver="direct" makes it whenever it fits in memory.',
        )
    if problem is None:
        raise _unavailable(
            "the solver did not need them, and this model no longer holds its data",
            "Ask for fit.se before saving or pickling the fit.",
        )
    if solution.penalty is None:
        found = solve(problem, Restrictions(), "direct").solutions[response]
    else:  # The N × N form would give no factorization.
        from hatfit.solvers.penalized.ridge import Prepared

        prepared = Prepared.of(problem, solution.standardized, direct.EXACT)
        found = prepared.solve([solution.ridge] * (response + 1)).solutions[response]
    if (np.isnan(found.coef) != np.isnan(solution.coef)).any():
        raise _unavailable(
            "some columns are combinations of others, so these coefficients are not the only ones",
            'Add a ridge penalty, or use solver="direct", which leaves such columns out.',
        )
    return found


def _unavailable(cause: str, remedy: str) -> HatfitError:
    return HatfitError(f"standard errors and their like are not available: {cause}.\n  {remedy}")
