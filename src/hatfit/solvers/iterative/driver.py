"""Running an iterative solver to its end, and reading the result as a `Solution`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import copysign, log10, sqrt
from time import perf_counter

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.numerics.double import Double
from hatfit.numerics.types import Mask, Vector
from hatfit.solvers import choose
from hatfit.solvers.iterative.coefficients import (
    carried,
    exact_dot,
    in_user_columns,
    with_intercept,
    without_aliased,
)
from hatfit.solvers.iterative.coordinates import Diagonal
from hatfit.solvers.iterative.history import History, Progress
from hatfit.solvers.iterative.method import Method, UnstableError
from hatfit.solvers.iterative.objective import Objective, Point
from hatfit.solvers.iterative.setting import Setting, settings
from hatfit.solvers.iterative.stopping import FLOOR, Stopping, Verdict
from hatfit.solvers.iterative.vectors import norm
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution, Solved, UnfinishedError

_ROUNDING = 2e-15  # What a float64 gradient cannot see, as a share of the response's spread.


def solve(problem: Problem, method: Method, penalty: Ridge | None) -> Solved:
    """Solve for each response, or raise `UnfinishedError` if one is not to be relied on."""
    began, solutions, failures = perf_counter(), [], []
    for setting in settings(problem, method, penalty):
        run = _Run(setting, *setting.objectives(), History(began))
        point, verdict = run.iterate()
        solutions.append(run.solution(point, verdict))
        failures += run.failures
        began = perf_counter()
    if failures:
        raise UnfinishedError(failures[0], Solved(setting.problem, solutions))
    return Solved(setting.problem, solutions)


@dataclass(eq=False)
class _Run:
    """The iterations for one response."""

    setting: Setting
    objective: Objective
    judge: Objective
    history: History
    failures: list[str] = field(default_factory=list)

    def iterate(self) -> tuple[Point, Verdict]:
        objective, method = self.objective, self.setting.method
        spread = self.setting.spread / objective.unit
        stopping = Stopping(objective, self._judged, method.tol, spread or 1.0)
        point, budget = objective.at(np.zeros(objective.size)), method.max_iter or method.budget
        self._record(point)
        iterates, verdict, halted = method.iterates(objective, point), None, False
        for iteration in range(1, budget + 1):
            try:
                with np.errstate(all="ignore"):
                    point = next(iterates)
            except UnstableError as error:
                self.failures.append(f"{method.name} diverged in iteration {iteration:,}. {error}")
                break
            verdict, halted = stopping.reached(point, iteration), self._record(point)
            if verdict or halted:
                break
        verdict = verdict or stopping.measure(point)
        if not (verdict.converged or halted or method.max_iter):
            self.failures.append(self._exhausted(verdict))
        return point, verdict

    def _judged(self, z: Vector) -> tuple[Objective, Vector]:
        objective, judge = self.objective, self.judge
        if judge is objective:
            return judge, z
        designs = objective.columns.design, judge.columns.design
        origin = carried(objective.coefficients(z), *designs)
        return judge.starting_from(origin), np.zeros(len(z))

    def _record(self, point: Point) -> bool:
        """Add an iterate to the history, and tell whether the callback asks to stop."""
        objective, method, history = self.objective, self.setting.method, self.history
        design, unit, iteration = objective.columns.design, objective.unit, len(history.rows)
        row = history.add(point.loss * unit * unit, norm(point.gradient) * unit)
        keeps = design.predictors + design.intercept == 3 if method.path is None else method.path
        if not keeps and method.callback is None:
            return False
        coef = in_user_columns(design, objective.coefficients(point.z)).high[design.shown]
        if keeps:
            history.path.append(coef.copy())
        if method.callback is None or not iteration:
            return False
        answer = method.callback(Progress(iteration, *row, coef))
        return answer is True or answer is np.True_

    def _exhausted(self, verdict: Verdict) -> str:
        method = self.setting.method
        share = verdict.error * verdict.error / (2 * verdict.loss) if verdict.loss else 0.0
        return (
            f"{method.name} did not converge in {len(self.history.rows) - 1:,} iterations: an "
            f"estimated {share:.2g} of the loss is still to be gained.\n  {method.remedy()}. To "
            "accept an unfinished fit, set max_iter or a larger tol. This error's .fit holds one."
        )

    def solution(self, point: Point, verdict: Verdict) -> Solution:
        setting, objective, design = self.setting, self.objective, self.setting.problem.design
        factored = setting.factored
        working = carried(objective.coefficients(point.z), objective.columns.design, design)
        working, user, kept = self._identified(working, verdict.converged)
        coef = np.where(kept, user.high, np.nan)
        geometry = factored.geometry if factored else None
        residual, total = self._residual_norm(working, verdict), setting.spread * sqrt(setting.rows)
        return Solution(
            coef=coef,
            negated=(-working).stacked(),
            residual_norm=residual,
            explained_norm=copysign(
                sqrt(abs(total - residual)) * sqrt(total + residual), total - residual
            ),
            digits=self._digits(coef, verdict, total),
            geometry=geometry if geometry and np.array_equal(geometry.kept, kept) else None,
            solver=setting.method.name,
            converged=verdict.converged,
            n_iter=len(self.history.rows) - 1,
            history=self.history.columns(design.names if self.history.path else ()),
            penalty=setting.solved_penalty,
            effective_rank=factored.effective_rank if factored else None,
        )

    def _identified(self, working: Double, converged: bool) -> tuple[Double, Double, Mask]:
        """Return the working and the user's coefficients, and which columns have one.

        A minimiser is rewritten without the columns that are known to be aliased. An unfinished
        iterate is left as it is, so that it can be continued.
        """
        design, factored = self.setting.problem.design, self.setting.factored
        kept = np.arange(design.predictors) >= design.shown.start
        nulls: Mapping[int, Double] = {}
        if converged and factored and (geometry := factored.geometry):
            kept, inverse = geometry.kept, Double.rows_of(geometry.inverse, len(kept))
            nulls = {j: inverse[j] for j in np.flatnonzero(~kept).tolist() if j}
        elif converged and isinstance(frame := self.judge.frame, Diagonal):
            nulls = frame.corner.nulls if frame.corner else {}
            kept, means = frame.scales > 0, self.setting.working.scales.means[: len(kept)]
            kept[list(nulls)] = True  # Those that remain are constant, and join the intercept.
            constant = exact_dot(working, np.where(kept, 0.0, means))
            working = with_intercept(working, working[0] + constant) * Double(kept.astype(float))
            kept[list(nulls)] = False
        user_nulls = {j: in_user_columns(design, null) for j, null in nulls.items()}
        user = without_aliased(in_user_columns(design, working), user_nulls)
        return without_aliased(working, nulls) * Double(kept.astype(float)), user, kept

    def _residual_norm(self, working: Double, verdict: Verdict) -> float:
        problem, objective = self.setting.problem, self.objective
        unit = objective.unit
        if problem.design.size <= choose.MOST_COLUMNS:
            return unit * sqrt(objective.exact_products(working).high[-1])
        if not objective.penalised:
            return unit * sqrt(2 * objective.rows * verdict.loss)
        there = objective.starting_from(carried(working, problem.design, objective.columns.design))
        return unit * sqrt(there.passes.products(there.frame.shifts, there.base)[1])

    def _digits(self, coef: Vector, verdict: Verdict, total: float) -> float:
        """Count the digits that the estimated error leaves in the worst coefficient."""
        judge, factored = self.judge, self.setting.factored
        if not verdict.curvature:
            return 0.0
        spread = total / (judge.unit * sqrt(judge.rows))
        error = verdict.error + _ROUNDING * spread
        # The residual of an exact fit is rounding, and has no digits to count.
        exact = sqrt(2 * verdict.loss) <= FLOOR * spread
        errors = judge.frame.reach() * (error * judge.unit / sqrt(verdict.curvature))
        if isinstance(judge.frame, Diagonal) and judge.columns.design.expansion is not None:
            expansion = judge.columns.design.expansion[0, : judge.size, : judge.size]
            errors = np.einsum("k,kj->j", errors, np.abs(expansion))
        with np.errstate(all="ignore"):
            in_residual = 0.0 if exact else error * error / (2 * verdict.loss)
            worst = np.fmax.reduce(errors / np.abs(coef), initial=in_residual)
        digits = -log10(max(worst, 1e-15))
        return round(max(0.0, min(digits, factored.digits if factored else 15.0)), 1)
