"""Running the iterative solver that the user asked for, to its end."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from math import isfinite, sqrt

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.numerics.double import Double
from hatfit.numerics.types import Vector
from hatfit.solvers import choose
from hatfit.solvers.iterative.coefficients import carried, in_user_columns, without_aliased
from hatfit.solvers.iterative.curvature import CurvatureBound
from hatfit.solvers.iterative.history import History, Progress
from hatfit.solvers.iterative.method import Method
from hatfit.solvers.iterative.objective import Objective, Point
from hatfit.solvers.iterative.preparation import ResponseProblem, prepare
from hatfit.solvers.iterative.result import solution_at
from hatfit.solvers.iterative.stopping import ErrorEstimate, Stopping
from hatfit.solvers.iterative.vectors import norm
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution, Solved, UnfinishedError

_DIVERGED = 1e8  # An unstable run is followed until its loss is so many times the first.
_LEAST_PROBE = 500
_REREAD_WINDOW = 2  # Slow progress is not waited for if each iteration must read a file again.


def solve(problem: Problem, method: Method, ridge: Ridge | None, factored: Solved | None) -> Solved:
    """Solve for each response, or raise `UnfinishedError` if one is not to be relied on.

    `factored` is the direct solver's result, where `choose.needs_factor` asks for it.
    """
    parts, bounds = prepare(problem, method, ridge, factored), dict[float, CurvatureBound]()
    solutions, failures = [], []
    for part in parts:
        objective, reference = part.objectives()
        is_wide = part.ridge is None and np.count_nonzero(~part.idle[1:]) > part.rows
        if method.tol and not (reference.is_orthonormal or is_wide or part.strength in bounds):
            bounds[part.strength] = CurvatureBound(reference)
        probed = replace(reference, probe=(bound := bounds.get(part.strength)))
        run = _Run(part, probed if objective is reference else objective, probed, bound)
        solutions.append(run.solution())
        failures += [run.failure] if run.failure else []
    solved = Solved(parts[0].problem, solutions)
    if failures:
        raise UnfinishedError(failures[0], solved)
    return solved


@dataclass(eq=False)
class _Run:
    """The iterations for one response.

    Attributes
    ----------
    objective, reference
        The loss in the coordinates of the steps, and in the best that there are.
    curvatures
        What bounds the reference's curvature, if that is needed and possible.
    """

    part: ResponseProblem
    objective: Objective
    reference: Objective
    curvatures: CurvatureBound | None
    failure: str = ""
    history: History = field(init=False)
    stopping: Stopping = field(init=False)

    def solution(self) -> Solution:
        self.history = History(self.objective.unit)
        with np.errstate(all="ignore"):
            point, estimate = self._iterate()
            coef = self._in_reference(point.z)
            coef = without_aliased(coef, self.part.nulls) if estimate.converged else coef
            residual = self._residual_norm(coef, estimate)
            return solution_at(self.part, self.reference, coef, estimate, self.history, residual)

    def _iterate(self) -> tuple[Point, ErrorEstimate]:
        method, estimate, halted = self.part.method, None, False
        self._record(point := self._begin())
        limit = _DIVERGED * max(point.loss, 1.0)
        budget = method.budget if method.planned is None else method.planned
        for iteration, found in enumerate(islice(self._iterates(point), budget), 1):
            halted, point = self._record(found), found if isfinite(found.loss) else point
            if found.instability and not self.failure:
                self.failure = f"{method.name} diverged in iteration {iteration:,}. "
                self.failure += found.instability
            estimate = None if self.failure else self.stopping.reached(point, iteration)
            if estimate or halted or (self.failure and not found.loss < limit):
                break
        estimate = estimate or self.stopping.measure(point)
        if not (estimate.converged or halted or self.failure or method.planned is not None):
            self.failure = self._exhausted(estimate)
        return point, estimate

    def _begin(self) -> Point:
        """Return the objective's origin, and start to watch for convergence from there."""
        objective, part = self.objective, self.part
        rms = part.rms / objective.unit or 1.0
        self.stopping = Stopping(objective, self._measured, self._bound, part.method.tol, rms)
        return objective.at(np.zeros(objective.size))

    def _iterates(self, start: Point) -> Iterator[Point]:
        """Yield the method's iterates, and move to the reference's coordinates if they are slow."""
        method = self.part.method
        may_switch, before = self.part.may_switch, norm(start.gradient)
        window = _REREAD_WINDOW if self.objective.panels.rereads else method.window
        for iteration, point in enumerate(method.iterates(self.objective, start), 1):
            yield point
            if may_switch and not iteration % window:
                if not norm(point.gradient) < before / 10:
                    break
                before = norm(point.gradient)
        self.objective = self.reference = self._measured(point.z)[0]
        self.history.switched = len(self.history.rows)
        yield from method.iterates(self.objective, self._begin())

    def _in_reference(self, z: Vector) -> Double:
        designs = self.objective.panels.design, self.reference.panels.design
        return carried(self.objective.coefficients(z), *designs)

    def _measured(self, z: Vector) -> tuple[Objective, Vector]:
        """Return the reference, and where an iterate is in its coordinates."""
        if self.reference is self.objective:
            return self.reference, z
        origin = without_aliased(self._in_reference(z), self.part.nulls)
        return replace(self.reference, origin=origin), np.zeros(len(z))

    def _bound(self) -> float | None:
        steps = max(_LEAST_PROBE, 2 * self.history.iterations)
        return self.curvatures.within(steps) if self.curvatures else None

    def _record(self, point: Point) -> bool:
        """Add an iterate to the history, and tell whether the callback asks to stop."""
        objective, method, history = self.objective, self.part.method, self.history
        design = objective.panels.design
        keeps = design.predictors + design.intercept == 3 if method.path is None else method.path
        shown = partial(_shown, objective)
        for k, update in enumerate(point.updates, 1):
            history.add(update, shown(update), share=k / (len(point.updates) + 1))
        row = history.add(point, shown(point) if keeps else None)
        if method.callback is None or not history.iterations:
            return False
        answer = method.callback(Progress(history.iterations, *row, shown(point)))
        return answer is True or answer is np.True_

    def _exhausted(self, estimate: ErrorEstimate) -> str:
        method = self.part.method
        share = estimate.error * estimate.error / (2 * estimate.loss) if estimate.loss else 0.0
        return (
            f"{method.name} did not converge in {self.history.iterations:,} iterations: an "
            f"estimated {share:.2g} of the loss is still to be gained.\n  {method.remedy()}. To "
            "accept an unfinished fit, set max_iter or a larger tol. This error's .fit holds one."
        )

    def _residual_norm(self, coef: Double, estimate: ErrorEstimate) -> float:
        reference = self.reference
        if reference.size <= choose.MOST_COLUMNS:
            return reference.unit * sqrt(reference.exact_products(coef).high[-1])
        penalty = norm(reference.penalty_roots * coef.high / reference.unit) ** 2
        if penalty <= estimate.loss:
            return reference.unit * sqrt(reference.rows * (2 * estimate.loss - penalty))
        there = replace(reference, origin=coef)  # The difference would cancel.
        return there.unit * sqrt(there.passes.products(there.preconditioner.shifts, there.base)[1])


def _shown(objective: Objective, point: Point) -> Vector:
    """Return an iterate's coefficients as the user sees them."""
    design = objective.panels.design
    return in_user_columns(design, objective.coefficients(point.z)).high[design.shown].copy()
