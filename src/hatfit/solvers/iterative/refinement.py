"""Conjugate gradients to the last digit, for a sparse matrix that the direct solver is slow on.

Steps in float64 find about twelve digits. An exact pass then gives the gradient that is left, and
more steps remove it. The error is at most that gradient over the least curvature, so the result is
known to be right. Wherever that cannot be shown in good time, the direct solver is left to do it.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf, sqrt
from time import perf_counter

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.errors import DataError
from hatfit.numerics.double import Double
from hatfit.numerics.types import Mask, Vector
from hatfit.solvers.direct import MOST_DIGITS, InconclusiveError
from hatfit.solvers.iterative.cg import CG
from hatfit.solvers.iterative.coordinates import Diagonal
from hatfit.solvers.iterative.history import History
from hatfit.solvers.iterative.krylov import conjugate_steps
from hatfit.solvers.iterative.objective import Objective, Point
from hatfit.solvers.iterative.setting import Measured, Setting
from hatfit.solvers.iterative.vectors import dot, norm
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution, Solved

_TOLERANCE = 10**-MOST_DIGITS  # Of each coefficient's relative error.
_GAIN = 2e-13  # A round shrinks the gradient so far. Beyond that it holds only rounding.
_MOST_CORRECTIONS = 3
_SHORT = 1e-9  # Along a move of this share of the residuals, their sum of squares is linear.
_FLATTEST = 1e-7  # With less curvature than this, float64 steps gain too few digits.
# Rounding moves the steps along null directions, unseen, by about 1e-17 over the least curvature.
_FLATTEST_EVEN = 1e-4
_FORGOTTEN = 1e-8  # Also about the chance that a probe misses a flat direction.
_RANGE = 1e50  # Sizes within this factor of one keep every product of the steps in range.
_FAR = 4.0  # Further from zero than so many spreads, a column costs a float64 gradient digits.
_WHOLE = 2.0**52  # Beyond this the steps see an integer rounded, which can hide how it varies.


def solve(
    problem: Problem, penalty: Ridge | None, budget: int, *, shortest: bool = False
) -> Solved:
    """Find each response's minimiser, or give up if so many steps do not establish them.

    Without a penalty the columns must be independent, unless the `shortest` minimiser is wanted.
    """
    try:
        columns, steps = Measured.of(problem, problem.design), iter(range(budget))
    except DataError:  # The direct solver has the wider range, and refuses bad data itself.
        raise InconclusiveError from None
    problem = columns.panels.problem
    method, count = CG(precondition="diagonal"), len(problem.design.response_names)
    settings = [Setting(problem, method, k, penalty, None, columns, columns) for k in range(count)]
    with np.errstate(all="ignore"):
        for even in _scalings(settings[0], shortest) if _in_range(settings[0]) else ():
            with suppress(InconclusiveError):
                runs = [_Refinement.of(setting, steps, even) for setting in settings]
                curvature = None if even else runs[0].least_curvature()
                return Solved(problem, [run.solution(curvature) for run in runs])
    raise InconclusiveError


def _in_range(setting: Setting) -> bool:
    """Tell whether float64 steps see the data and the penalty as they are."""
    found = setting.working.scales
    sizes = np.r_[found.spreads(setting.problem.design.intercept), found.weight, setting.strength]
    within = (sizes == 0) | ((sizes > 1 / _RANGE) & (sizes < _RANGE))
    return bool(within.all() and np.abs(found.means).max() < _WHOLE)


def _scalings(setting: Setting, shortest: bool) -> list[bool]:
    """Return, for each attempt, whether it scales all columns alike.

    That finds the shortest of many minimisers, but slowly if the columns differ in size.
    """
    design, idle = setting.problem.design, _idle(setting)[1:]
    spreads = setting.working.scales.spreads(design.intercept)[1 : design.predictors][~idle]
    # Only the direct solver can alias a column, or weigh one that varies within its rounding.
    if not (len(spreads) and spreads.all()) or (idle.any() and not (setting.penalty or shortest)):
        return []
    if not shortest:
        return [False]
    flattest = (spreads.min() / spreads.max()) ** 2
    if flattest > 0.1:
        return [True]
    return [False, True] if flattest > _FLATTEST_EVEN else [False]


def _idle(setting: Setting) -> Mask:
    """Return which columns add nothing to the intercept, and so have the coefficient zero."""
    design, found = setting.problem.design, setting.working.scales
    idle: Mask = found.constant & ((found.means == 0) | design.intercept)
    idle[0] = False
    return idle[: design.predictors]


@dataclass(eq=False)
class _Refinement:
    """The rounds for one response.

    Attributes
    ----------
    steps
        What is left of the budget, which all responses share.
    floor, flattest
        The least curvature that is tolerated, and the least that the steps have met.
    """

    setting: Setting
    objective: Objective
    frame: Diagonal
    steps: Iterator[int]
    floor: float
    history: History
    flattest: float = inf

    @staticmethod
    def of(setting: Setting, steps: Iterator[int], even: bool) -> "_Refinement":
        objective = setting.objectives()[0]
        frame = objective.frame
        assert isinstance(frame, Diagonal)
        frame = replace(frame, scales=np.where(_idle(setting), 0.0, frame.scales))
        frame, floor = (frame.evened(), _FLATTEST_EVEN) if even else (frame, _FLATTEST)
        objective = replace(objective, frame=frame)
        return _Refinement(setting, objective, frame, steps, floor, History(perf_counter()))

    def least_curvature(self) -> float:
        """Return the least curvature in any direction. A penalty of some size bounds it."""
        roots, scales = self.objective.roots[1:], self.frame.scales[1:]
        shrinkage = float((roots * scales).min(where=scales > 0, initial=1.0)) ** 2
        return shrinkage if shrinkage >= _FLATTEST else self._probed()

    def _probed(self) -> float:
        """Descend to zero from a random point. That arrives only if no direction is flat."""
        z = np.random.default_rng(0).standard_normal(self.objective.size) * (self.frame.scales > 0)
        gradient = self.objective.bend(z)
        for point in self._descent(Point(z, gradient, dot(z, gradient) / 2)):
            if norm(point.z) <= _FORGOTTEN:
                return self._clear_of_rounding(point.curvature / 2)
        raise InconclusiveError

    def _clear_of_rounding(self, curvature: float) -> float:
        """Return a curvature, unless the rank rule might take it for rounding in the values."""
        found, m = self.setting.working.scales, self.objective.size
        lengths = found.spreads(False)[:m] * sqrt(found.weight) * self.frame.scales
        rounding = 32 * norm(lengths * self.setting.problem.design.precision[:m])
        _require(curvature > rounding * rounding)
        return curvature

    def _descent(self, start: Point) -> Iterator[Point]:
        """Yield the iterates of one round, while the budget lasts."""
        worn_out = _GAIN * norm(start.gradient)
        for point in conjugate_steps(self.objective, start):
            _require(next(self.steps, None) is not None and point.curvature > self.floor)
            yield point
            if not norm(point.gradient) > worn_out:
                return

    def _round(self, start: Point, goal: float) -> Point:
        """Descend until the gradient is as small as the goal, or as rounding allows."""
        for point in self._descent(start):
            self._record(point)
            self.flattest = min(self.flattest, point.curvature)
            if norm(point.gradient) <= goal:
                break
        return point

    def solution(self, curvature: float | None) -> Solution:
        """Correct the first round's result until a correction is short, and leaves no error.

        Without a `curvature`, the directions that the gradient never shows are taken as null.
        """
        objective, frame, unit = self.objective, self.frame, self.objective.unit
        self._record(first := objective.at(np.zeros(objective.size)))
        z = self._round(first, 0.0).z
        coef, moved = objective.coefficients(z), norm(z)
        for _ in range(_MOST_CORRECTIONS):
            start, products = self._exactly_at(coef)
            residual = sqrt(products[-1] / objective.rows)
            least = curvature or self._clear_of_rounding(self.flattest / 2)
            goal = self._allowed_error(coef.high, residual) * least
            if curvature is None:  # Any direction that the rank rule keeps shows in so much.
                goal = min(goal, 1e-16 * residual / sqrt(objective.rows))
            end = self._round(start, goal / 2)
            change = frame.change(end.z * unit)
            coef, z, before, moved = coef + change, z + end.z, moved, norm(end.z)
            allowed = self._allowed_error(coef.high, residual)
            # The moves shrink by the steps' own error, so the next would be about moved² / before.
            is_last = moved < _SHORT * residual and moved * moved <= allowed * before
            if is_last and norm(end.gradient) <= min(goal, allowed * least):
                squares = products[-1] + 2 * dot(products[: objective.size], change.high / unit)
                return self._solution(coef, unit * sqrt(squares), self._explained(first, z))
        raise InconclusiveError

    def _exactly_at(self, coef: Double) -> tuple[Point, Vector]:
        """Return the start of a round, and the data's Σ w r x and Σ w r² there."""
        objective, frame, m = self.objective, self.frame, self.objective.size
        products, slopes = objective.exact_products(coef), coef / objective.unit
        strengths = Double(np.where(objective.roots, self.setting.strength, 0.0))
        sums = products[:m] - products[0] * Double(frame.shifts[:m]) + slopes * strengths
        squares = products.high[-1] / objective.rows + norm(objective.roots * slopes.high) ** 2
        start = Point(np.zeros(m), frame.pull(sums.high / objective.rows), squares / 2)
        return start, products.high

    def _allowed_error(self, coef: Vector, residual: float) -> float:
        """Return the longest move that keeps each coefficient, and the RSS, within tolerance."""
        slopes = coef / self.objective.unit
        # At the minimiser the RSS is as steep as the penalty.
        steepness = 2 * norm(self.frame.pull_slopes(np.square(self.objective.roots) * slopes))
        lengths = np.r_[np.abs(slopes) / self.frame.reach(), np.divide(residual**2, steepness)]
        return _TOLERANCE * float(np.fmin.reduce(lengths, initial=1.0))

    def _explained(self, first: Point, z: Vector) -> float:
        """Return the root of the total sum of squares less the minimiser's, without subtracting."""
        objective, found = self.objective, self.setting.working.scales
        if (np.abs(found.means) > _FAR * found.spreads(True))[1 : objective.size].any():
            first = self._exactly_at(objective.coefficients(first.z))[0]
        squares = 2 * objective.penalty(z)[1] - dot(first.gradient[1:], z[1:])
        return objective.unit * sqrt(objective.rows * max(squares, 0.0))

    def _record(self, point: Point) -> None:
        unit = self.objective.unit
        self.history.add(point.loss * unit * unit, norm(point.gradient) * unit)

    def _solution(self, coef: Double, residual: float, explained: float) -> Solution:
        values = coef.high.copy()
        values[0] += 0.0 if self.setting.problem.design.intercept else np.nan
        return Solution(
            coef=values,
            negated=(-coef).stacked(),
            residual_norm=residual,
            explained_norm=explained,
            digits=MOST_DIGITS,
            geometry=None,
            solver=CG.name,
            n_iter=len(self.history.rows) - 1,
            history=self.history.columns(()),
            penalty=self.setting.solved_penalty,
            owes_geometry=True,
        )


def _require(condition: bool) -> None:
    if not condition:
        raise InconclusiveError
