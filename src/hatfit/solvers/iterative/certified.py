"""Conjugate gradients whose answer is proved, as `solver="auto"` requires.

This is iterative refinement: steps in float64 find up to twelve digits, an exact pass gives the
gradient that is left, and more steps remove it. The error is at most that gradient over the least
curvature. Where that cannot be shown within the budget, the result is an `InconclusiveError`.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, sqrt

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.errors import DataError
from hatfit.numerics.double import Double
from hatfit.numerics.types import Mask
from hatfit.solvers.direct import MOST_DIGITS, InconclusiveError
from hatfit.solvers.iterative import curvature
from hatfit.solvers.iterative.cg import CG
from hatfit.solvers.iterative.coefficients import in_user_columns
from hatfit.solvers.iterative.curvature import CurvatureBound
from hatfit.solvers.iterative.history import History
from hatfit.solvers.iterative.objective import Objective, Point
from hatfit.solvers.iterative.preconditioners import Diagonal
from hatfit.solvers.iterative.preparation import ResponseProblem, prepare
from hatfit.solvers.iterative.result import solution_at
from hatfit.solvers.iterative.stopping import ErrorEstimate, allowed_error
from hatfit.solvers.iterative.vectors import dot, norm
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution, Solved

_GAIN = 2e-13  # A round shrinks the gradient so far. Beyond that it holds only rounding.
_MOST_CORRECTIONS = 4
_SHORT = 1e-9  # Along a move of this share of the residuals, their sum of squares is linear.
_RANGE = 1e50  # Sizes within this factor of one keep every product of the steps in range.
_DOMINANT = 100.0  # A column whose squared length is so many times a usual row's.
_SIMILAR = 0.1  # Of variances: a uniform scale then costs few more steps than each column's own.


def solve(
    problem: Problem, ridge: Ridge | None, tol: float, steps: int, *, minimum_norm: bool
) -> Solved:
    """Find each response's minimiser to `tol`, or with 0 to its last digit, in so many steps.

    Without a penalty the columns must be independent, unless the `minimum_norm` is wanted.
    """
    try:
        parts = prepare(problem, CG(), ridge)
    except DataError:  # The direct solver has the wider range, and refuses bad data itself.
        if tol:
            raise
        raise InconclusiveError from None
    with np.errstate(all="ignore"):
        for uniform in _scalings(parts[0], tol, minimum_norm) if _in_range(parts[0]) else ():
            objectives = [part.scaled(uniform=uniform) for part in parts]
            bound = None if uniform and ridge is None else CurvatureBound(objectives[0])
            with suppress(InconclusiveError):
                solutions = [
                    _Refinement(part, replace(each, probe=bound), tol, bound, steps).solution()
                    for part, each in zip(parts, objectives, strict=True)
                ]
                return Solved(parts[0].problem, solutions)
    raise InconclusiveError


def full_rank(problem: Problem, steps: int) -> int | None:
    """Return the rank if a probe of so many steps shows all the rows or the columns to count."""
    part = prepare(problem, CG(), None)[0]
    objective = part.scaled()
    assert isinstance(objective.preconditioner, Diagonal)
    if (columns := int(np.count_nonzero(objective.preconditioner.active))) > part.rows:
        return part.rows if curvature.interpolates_noise(objective, steps) else None
    return columns if CurvatureBound(objective).within(steps) else None


def _in_range(part: ResponseProblem) -> bool:
    """Tell whether float64 steps see the data and the penalty as they are."""
    found, idle = part.working.scales, part.idle
    rms = found.rms(part.problem.design.intercept)
    sizes = np.r_[rms, found.weight, part.strength]
    within = (sizes == 0) | ((sizes > 1 / _RANGE) & (sizes < _RANGE))
    # Only a factor can weigh a column that varies within its rounding, as a large integer may.
    unseen: Mask = (rms[: len(idle)] == 0) & ~(idle & (np.abs(found.means[: len(idle)]) < 2.0**52))
    return bool(within.all() and not unseen[1:].any())


def _scalings(part: ResponseProblem, tol: float, minimum_norm: bool) -> list[bool]:
    """Return, for each attempt, whether it scales all columns alike.

    The steps then stay in the span of the rows, but are many if the columns differ in size.
    """
    design = part.problem.design
    rms = part.working.scales.rms(design.intercept)[1 : design.predictors][~part.idle[1:]]
    if not len(rms):
        return []
    ratio, is_wide = (rms.min() / rms.max()) ** 2, len(rms) >= part.rows
    if part.ridge is not None:
        if not is_wide or ratio > _SIMILAR:
            return [is_wide]
        # Such steps meet only the curvatures of XXᵀ + λ, which are alike unless a column dominates.
        row = dot(rms, rms) + part.strength / part.working.scales.weight
        return [True] * bool(part.rows * rms.max() ** 2 < _DOMINANT * row) + [False]
    if not minimum_norm:
        return [False]
    if not tol and ratio > _SIMILAR:  # The last digit then costs less than a probe would.
        return [True]
    if is_wide and tol:  # How long the steps take then depends on the rows, not on the columns.
        return [True]
    return [False] * (not is_wide) + [True] * bool(ratio > (1e-9 if tol else 1e-4))


@dataclass(eq=False)
class _Refinement:
    """The rounds for one response.

    Attributes
    ----------
    curvatures
        Without them, directions that no gradient shows are taken as null: the minimum norm.
    bound, least_met
        The least curvature once it is known, and the least that the steps have met.
    """

    part: ResponseProblem
    objective: Objective
    tol: float
    curvatures: CurvatureBound | None
    budget: int
    bound: float | None = None
    least_met: float = inf

    def solution(self) -> Solution:
        objective, history = self.objective, History(self.objective.unit)
        coef, unit = objective.origin, objective.unit
        start, first = self._at(coef, exact=not self.tol)
        history.add(start)
        self.bound = self.curvatures.by_penalty if self.curvatures else None
        move = self._round(start, 0.0, history).z
        if self.curvatures is not None:
            self.bound = self.curvatures.within(self.budget)
            if self.bound is None:
                raise InconclusiveError
        coef = coef + objective.preconditioner.change(move * unit)
        coef, end, squares = self._corrected(coef, norm(move), history)
        least = self.bound or min(1.0, self.least_met) / 2
        if not (self.bound or least > curvature.rounding_curvature(objective)):
            raise InconclusiveError
        error = norm(end.gradient) / sqrt(least)
        estimate = ErrorEstimate(error, end.loss, least, True, proves_rank=bool(self.bound))
        residual = unit * sqrt(squares.high)
        found = solution_at(self.part, objective, coef, estimate, history, residual)
        if self.tol:
            return found
        return found._replace(digits=MOST_DIGITS, explained_norm=self._explained(first, squares))

    def _corrected(
        self, coef: Double, moved: float, history: History
    ) -> tuple[Double, Point, Double]:
        """Correct coefficients until they are proved. Return them, their gradient and Σ w r²."""
        objective, rounding = self.objective, 1e-14 * (1 + moved)
        if self.tol and not self._cancels:  # A pass in float64 can then show that they are right.
            start, sums = self._at(coef, exact=False)
            is_near = norm(start.gradient) + rounding <= self._goal(None, start.loss)
            if is_near or self._interpolates(start.loss):
                return coef, start, sums[-1]
        for _ in range(_MOST_CORRECTIONS):
            start, sums = self._at(coef, exact=True)
            mse = sums.high[-1] / objective.rows
            goal = self._goal(coef, start.loss, mse)
            if norm(start.gradient) <= goal or self._interpolates(start.loss):
                return coef, start, sums[-1]
            end = self._round(start, goal / 2, history)
            change = objective.preconditioner.change(end.z * objective.unit)
            coef, before, moved = coef + change, moved, norm(end.z)
            # The moves shrink by the steps' own error, so the next would be about moved² / before.
            is_last = moved < _SHORT * sqrt(mse) and moved**2 <= before * self._allowed_move(
                coef, mse
            )
            if is_last and norm(end.gradient) <= min(goal, self._goal(coef, end.loss, mse)):
                slope = 2 * dot(sums.high[: objective.size], change.high / objective.unit)
                return coef, end, sums[-1] + Double(np.array(slope))
        raise InconclusiveError

    @property
    def _cancels(self) -> bool:
        """Whether a gradient in float64 may lose digits, to large integers or to a dense block."""
        preconditioner = self.objective.preconditioner
        assert isinstance(preconditioner, Diagonal)
        return preconditioner.block is not None or np.abs(self.objective.scales.means).max() > 2**52

    def _round(self, start: Point, goal: float, history: History) -> Point:
        """Descend until the gradient is as small as the goal, or as rounding allows."""
        # Rounding moves the steps along null directions by 1e-17 over the least curvature.
        floors = (curvature.LEAST_CURVATURE, 1e-7) if self.curvatures else (1e-9, 1e-4)
        for point in self.part.method.iterates(self.objective, start):
            is_flat = not point.curvature > floors[not self.tol]
            has_failed = self.curvatures is not None and self.curvatures.has_failed
            if is_flat or has_failed or history.iterations >= self.budget:
                raise InconclusiveError
            history.add(point)
            self.least_met = min(self.least_met, point.curvature)
            if (
                self.tol and self.curvatures
            ):  # A probe's bound is about half of what the steps meet.
                goal = self._allowed(point.loss) * sqrt(self.bound or self.least_met / 2.5) / 1.1
            # The recurrence for the loss is good to about 1e-14 of where it began.
            is_exact = self._interpolates(4 * point.loss + 1e-14 * start.loss)
            if is_exact or not norm(point.gradient) > max(goal, _GAIN * norm(start.gradient)):
                break
        return point

    def _allowed(self, loss: float) -> float:
        return allowed_error(self.tol, loss, self.part.rms / self.objective.unit or 1.0)

    def _interpolates(self, loss: float) -> bool:
        """Tell whether the loss itself is within the tolerance, whatever the curvature."""
        return bool(self.tol) and self.curvatures is None and sqrt(2 * loss) <= self._allowed(0.0)

    def _goal(self, coef: Double | None, loss: float, mse: float = 0.0) -> float:
        """Return the longest gradient that proves the answer, or 0 if that is not yet known."""
        if self.tol and self.bound:
            return self._allowed(loss) * sqrt(self.bound)
        if coef is None:
            return 0.0
        least = self.bound or self.least_met / 2
        goal = inf if self.tol else least * self._allowed_move(coef, mse)
        # Any direction that the rank rule would keep shows in the gradient by more than this.
        return (
            goal
            if self.bound
            else min(goal, 1e-16 * self._shortest * sqrt(mse / self.objective.rows))
        )

    @cached_property
    def _shortest(self) -> float:
        """The length of the shortest column, where a uniform scale gives the longest length one."""
        objective = self.objective
        rms = objective.scales.rms(objective.panels.design.intercept)[1 : objective.size]
        return float(rms[rms > 0].min() / rms.max())

    def _allowed_move(self, coef: Double, mse: float) -> float:
        """Return the longest move that changes no coefficient, nor the RSS, in its 15th digit."""
        objective = self.objective
        user = in_user_columns(objective.panels.design, coef).high / objective.unit
        # At the minimiser the RSS is as steep as the penalty.
        slopes = np.square(objective.penalty_roots) * user
        steepness = 2 * norm(objective.preconditioner.slopes_adjoint(slopes))
        lengths = np.r_[np.abs(user) / objective.sensitivities, np.divide(mse, steepness)]
        return 10**-MOST_DIGITS * float(np.fmin.reduce(lengths, initial=1.0))

    def _at(self, coef: Double, *, exact: bool) -> tuple[Point, Double]:
        """Return the start of a round, and the pass's Σ w r x for each column and then Σ w r²."""
        objective, m = self.objective, self.objective.size
        preconditioner, scaled = objective.preconditioner, coef / objective.unit
        if exact:
            products = objective.exact_products(coef)
            sums = products[:m] - products[0] * Double(preconditioner.shifts[:m])
            sums = sums + scaled * Double(self.part.strengths)
        else:
            base = replace(objective, origin=coef).base
            products = Double(np.append(*objective.panels.products(preconditioner.shifts, base)))
            sums = Double(products.high[:m] + scaled.high * self.part.strengths)
        penalty = norm(objective.penalty_roots * scaled.high) ** 2
        gradient = preconditioner.adjoint(sums.high / objective.rows)
        loss = (products.high[-1] / objective.rows + penalty) / 2
        return Point(np.zeros(m), gradient, loss), products

    def _explained(self, first: Double, last: Double) -> float:
        """Return the root of the total sum of squares less the RSS, from two exact passes."""
        objective = self.objective
        squares = float((first[-1] - last).high)
        if objective.panels.design.intercept:  # The first pass was about a rounded mean.
            squares -= first.high[0] ** 2 / (objective.scales.weight * objective.rows)
        if not squares > 1e-15 * first.high[-1]:
            raise InconclusiveError
        return objective.unit * sqrt(squares)
