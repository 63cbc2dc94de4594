"""Solving for many responses, in time and memory that are linear in their number.

The direct solver factors the columns once for all of them. Any other solver, and any response that
the shared factor cannot vouch for, takes a panel of them at a time.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hatfit.engines.cross_products import Sample
from hatfit.engines.panels import PANEL, narrowed, panels, screened
from hatfit.engines.problem import Problem
from hatfit.numerics.error_bounds import (
    COEF_ERROR,
    EXPLAINED,
    IMPROVABLE,
    RESIDUAL,
    RESIDUAL_ERROR,
)
from hatfit.numerics.types import Vector
from hatfit.solvers import choose, direct
from hatfit.solvers.choose import Shape
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.restrictions import Restrictions
from hatfit.solvers.shared_factor import LEAST, MOST, NOT_FINITE, SharedFactor
from hatfit.solvers.solution import Solved, UnfinishedError
from hatfit.solvers.stacked import StackedSolutions

if TYPE_CHECKING:
    from hatfit.solvers.iterative.method import Method

# With more than one response, the rows' fingerprint leaves them all out, and so suits any other.
_FEW = slice(2)


def solve(
    ordinary: Callable[..., Solved],
    problem: Problem,
    restrictions: Restrictions,
    solver: "str | Method",
    minimum_norm: bool,
    fallback: "Method | None",
) -> Solved:
    """Do what the `ordinary` solver does, for more responses than a panel holds."""
    shape, exact, ridge = Shape.of(problem), solver == "direct", restrictions.ridge
    is_plain = not (replace(restrictions, ridge=None) or problem.design.smooths or problem.row_map)
    may_share = is_plain and isinstance(solver, str)
    if may_share and choose.shares_factor(shape, ridge, exact=exact, minimum_norm=minimum_norm):
        return (_directly if choose.sums_all_responses(shape) else by_shared_factor)(problem, ridge)

    def on_panel(part: Problem, panel: slice) -> Solved:
        own, last_resort = (_starting(each, panel, shape.responses) for each in (solver, fallback))
        return ordinary(part, restrictions, own, minimum_norm=minimum_norm, fallback=last_resort)

    return by_panels(problem, on_panel, choose.panel_width(ridge))


def _starting(method: Any, panel: slice, count: int) -> Any:
    """Give an iterative method only a panel's rows of a `start` that has one for each response."""
    start = getattr(method, "start", None)
    start = getattr(start, "coef", start)
    has_rows = np.ndim(start) == 2 and len(start) == count  # type: ignore[arg-type]
    return replace(method, start=np.asarray(start)[panel]) if has_rows else method


def by_panels(
    problem: Problem, solve: Callable[[Problem, slice], Solved], width: int = PANEL
) -> Solved:
    """Solve a panel of responses at a time. The function is also told which they are."""
    design, (kept, left_out) = problem.design, screened(problem)
    solved, failure = list[Solved](), None
    for panel in panels(len(design.response_names), width):
        try:
            solved.append(solve(narrowed(kept, panel), panel))
        except UnfinishedError as error:
            solved.append(error.solved)
            failure = failure or error
        kept = replace(kept, sample=solved[0].problem.sample)
    # A solver may work in the user's own columns, and then all the solutions must.
    if len({each.problem.design.expansion is None for each in solved}) > 1:
        terms = design.of_responses(_FEW).plain.terms
        return by_panels(replace(problem, design=replace(design, terms=terms)), solve, width)
    solutions = [solution for each in solved for solution in each.solutions]
    first = solved[0]
    whole = Solved(
        _whole(problem, first.problem, left_out), solutions, None, first.dual_factorization
    )
    if failure is not None:
        raise UnfinishedError(failure.args[0], whole)
    return whole


def by_shared_factor(problem: Problem, ridge: Ridge | None) -> Solved:
    """Solve directly, under a penalty whose strength is given."""
    # Looking for gaps in memory would take longer than the fit, which notices them.
    if problem.in_memory and (solved := _shared(problem, ridge, trusting=True)):
        return solved
    kept, left_out = screened(problem)
    solved = _shared(kept, ridge, trusting=False)
    assert solved is not None
    return solved._replace(problem=_whole(problem, solved.problem, left_out))


def _shared(problem: Problem, ridge: Ridge | None, *, trusting: bool) -> Solved | None:
    """Solve, or return None if `trusting` that no row is left out proves wrong."""
    design, m = problem.design, problem.design.predictors
    few = _without_other_responses(problem) if trusting else narrowed(problem, _FEW)
    solved = _directly(few, ridge)
    few, first, sample = solved.problem, solved.solutions[0], solved.problem.sample
    assert sample is not None
    assert first.factorization is not None
    if trusting and sample.left_out:
        return None
    if not _suits(few, first.factorization.unscaled_se):
        return None if trusting else by_panels(problem, lambda panel, _: _directly(panel, ridge))
    rows = []
    if first.penalty is not None:
        from hatfit.solvers.penalized.rows import PenaltyRows

        rows = list(map(PenaltyRows(few.design, first.penalty).rows_of, first.penalty.blocks))
    shared = SharedFactor(design, few, first.factorization, rows)
    found, negated = shared.solve()
    if trusting and (found[:, IMPROVABLE] == NOT_FINITE).any():
        return None
    errors = np.maximum(found[:, COEF_ERROR], found[:, RESIDUAL_ERROR])
    errors = np.clip(errors, max(shared.covariance_error, 10**-direct.MOST_DIGITS), 1.0)
    digits: Vector = np.round(np.abs(np.log10(errors)), 1).astype(np.float64, copy=False)
    norms = found[:, RESIDUAL], found[:, EXPLAINED]
    which = np.zeros(len(found), np.int64)
    stacked = StackedSolutions([first], found[:, :m], negated.mT, *norms, digits, which)
    whole = replace(problem, sample=sample, device=None)
    if len(unsolved := np.flatnonzero(found[:, IMPROVABLE])):
        for panel in panels(len(unsolved)):
            others = _directly(narrowed(whole, unsolved[panel]), ridge).solutions
            stacked.put(unsolved[panel], StackedSolutions.of(others))
    return Solved(whole, stacked)


def _without_other_responses(problem: Problem) -> Problem:
    """Return the problem of a few responses, with no search for gaps in the others' columns."""
    design, screen = problem.design.of_responses(_FEW), problem.screen
    unread = {each.column for each in problem.design.responses} - design.reads
    screen = replace(screen, columns=tuple(name for name in screen.columns if name not in unread))
    return replace(problem, design=design, screen=screen)


def _suits(problem: Problem, unscaled_se: Vector) -> bool:
    """Tell whether the coefficients are in range, and follow from the working ones alone."""
    errors = unscaled_se[problem.design.shown]
    aliased = np.isnan(errors)
    if aliased.all() or (aliased.any() and problem.design.expansion is not None):
        return False
    return bool(LEAST**2 < errors[~aliased].min() <= errors[~aliased].max() < MOST**2)


def _directly(problem: Problem, ridge: Ridge | None) -> Solved:
    problem, _, equations = direct.summed(problem)
    if ridge is None:
        return Solved(problem, direct.solve(equations))
    from hatfit.solvers.penalized import augmented

    strength, standardize = float(ridge.strength), ridge.standardize
    penalty = augmented.ridge_penalty(problem.design, equations.gram, strength, standardize)
    return Solved(problem, augmented.solve(equations, penalty))


def _whole(problem: Problem, part: Problem, left_out: Sample) -> Problem:
    """Return the problem of all the responses and rows, as the solver of a part has left it."""
    assert part.sample is not None
    design, sample = problem.design, problem.sample or part.sample.merged(left_out)
    if part.design.terms is not design.terms:
        design = replace(design, terms=part.design.terms)
    return replace(problem, design=design, sample=sample, device=None)
