"""Taking the routes that `choose` gives, until one arrives."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hatfit.arguments import one_of
from hatfit.design.design import Design
from hatfit.engines.panels import PANEL
from hatfit.engines.problem import Problem
from hatfit.errors import HatfitError, OptionError
from hatfit.solvers import choose, direct
from hatfit.solvers.choose import Route, Shape
from hatfit.solvers.direct import InconclusiveError
from hatfit.solvers.penalty import PenaltyBlock, Ridge
from hatfit.solvers.restrictions import Restrictions
from hatfit.solvers.solution import Solution, Solved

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
    restrictions: Restrictions | Ridge | None,
    solver: "str | Method" = "auto",
    *,
    minimum_norm: bool = False,
    fallback: "Method | None" = None,
) -> Solved:
    """Return a solution for each response. `fallback` is the CG to use if a plan iterates."""
    if not isinstance(restrictions, Restrictions):
        restrictions = Restrictions(restrictions)
    if problem.design.absorbed and problem.row_map is None:
        raise OptionError("absorbed effects are for hf.fit and hf.fit_groups. Here, use factor().")
    if problem.row_map is None and problem.design.size - problem.design.predictors > PANEL:
        from hatfit.solvers import responses

        return responses.solve(solve, problem, restrictions, solver, minimum_norm, fallback)
    if (constraints := restrictions.constraints) is not None:
        free = solve(problem, replace(restrictions, constraints=None), "direct")
        design = free.problem.design
        solutions = [  # The N × N form leaves them without a factor.
            each if each.geometry else completing(each, design, free.problem, k)
            for k, each in enumerate(free.solutions)
        ]
        return free._replace(solutions=constraints(design, solutions))
    ridge, mapped = restrictions.ridge, problem.row_map is not None
    if mapped and not isinstance(solver, str):
        raise OptionError("an iterative solver cannot read mapped rows. Use the direct solver.")
    if not isinstance(solver, str):
        from hatfit.solvers.iterative import driver

        return driver.solve(problem, solver, ridge)
    shape, prior = Shape.of(problem), restrictions.prior
    block = None if prior is None else prior.block(problem.design)
    if block is not None or problem.design.smooths:
        return _by_evidence(problem, shape, block)
    if mapped:  # The other routes read the data's own columns.
        return _take(Route.DIRECT, problem, ridge, minimum_norm, None, None)
    if ridge is not None and ridge.strength == "evidence":  # It needs no more than a number does.
        *quick, last = choose.choose(shape, replace(ridge, strength=1.0), exact=True)
    else:
        exact = solver == "direct"
        *quick, last = choose.choose(shape, ridge, exact=exact, minimum_norm=minimum_norm)
    for route in quick:
        with suppress(InconclusiveError):
            return _take(route, problem, ridge, minimum_norm, fallback, shape.patience)
    return _take(last, problem, ridge, minimum_norm, fallback, None)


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


def _take(
    route: Route,
    problem: Problem,
    ridge: Ridge | None,
    minimum_norm: bool,
    fallback: "Method | None",
    patience: int | None,
) -> Solved:
    if ridge is None and route in _STEPS:
        problem, sums, equations = direct.summed(problem, _STEPS[route])
        return Solved(problem, direct.solve(equations), sums)
    if route is Route.CG:
        from hatfit.solvers.iterative import cg, driver

        method = fallback or cg.CG()
        if patience is None or method.max_iter:
            return driver.solve(problem, method, ridge)
        solved = driver.solve(
            problem, replace(method, max_iter=min(patience, method.budget)), ridge
        )
        if not all(each.converged for each in solved.solutions):
            raise InconclusiveError
        return solved
    if route is Route.REFINED:
        from hatfit.solvers.iterative import refinement

        solved = refinement.solve(problem, ridge, Shape.of(problem).steps, shortest=minimum_norm)
        rows = replace(problem.rows, source=deepcopy(problem.rows.source))
        return solved._replace(problem=replace(solved.problem, rows=rows))
    if ridge is None:
        from hatfit.solvers.minimum_norm import by_dual_form

        return by_dual_form(problem)
    from hatfit.solvers.penalized.ridge import Prepared

    prepared = Prepared.of(problem, ridge.standardize, _STEPS.get(route))
    if isinstance(ridge.strength, str):
        return prepared.solve(prepared.best_strengths(ridge.strength))
    return prepared.solve([ridge.strength] * (problem.design.size - problem.design.predictors))


def completing(
    solution: Solution, design: Design, problem: Problem | None, response: int
) -> Solution:
    """Return the direct solution, for the geometry that another lacks, or say why there is none."""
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
        found = solve(problem, None, "direct").solutions[response]
    else:  # The N × N form would give no geometry.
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
