"""What a fitted estimator knows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hatfit.api.accumulator import running_estimates
from hatfit.api.fit import estimates_of, fit_or_fits
from hatfit.design.design import Design
from hatfit.engines.threads import Threads
from hatfit.inference.estimate import Estimate
from hatfit.model.fit import Fit
from hatfit.model.fits import Fits
from hatfit.numerics.arithmetic import HIGH, LOW, Stack
from hatfit.solvers.minimum_norm import minimum_norm
from hatfit.solvers.routes import solve
from hatfit.solvers.running import RunningSums
from hatfit.solvers.solution import Geometry, Solution, Solved


@dataclass(frozen=True, eq=False)
class Answer:
    """A fit, and its coefficients of least norm.

    Attributes
    ----------
    rows
        The coefficients of [1 X] in double-double, with a row for each target.
    geometry
        One that has the singular values of X, if the solver made any.
    """

    fit: Fit | Fits
    rows: Stack
    geometry: Geometry | None = None

    @staticmethod
    def of(solved: Solved) -> "Answer":
        """Read the solutions of a problem."""
        geometry = solved.dual_geometry or solved.solutions[0].geometry
        return _answer(estimates_of(solved, None), solved.problem.from_pandas, geometry)

    @staticmethod
    def of_sums(sums: RunningSums, strengths: Sequence[float], threads: Threads) -> "Answer":
        """Solve for all the rows so far."""
        estimates = running_estimates(sums, strengths, threads)
        return _answer(estimates, False, estimates[0].solution.geometry)

    @property
    def settled(self) -> "Answer":
        """The answer whose fit and geometry are the ones to show."""
        return self

    @property
    def fits(self) -> list[Fit]:
        """The fit of each target."""
        return [self.fit] if isinstance(self.fit, Fit) else list(self.fit.values())

    @property
    def is_delicate(self) -> bool:
        """Whether a coefficient or a residual is too small to be had from float64 sums alone."""
        return any(_is_delicate(fit._estimate.solution) for fit in self.fits)


def _is_delicate(solution: Solution) -> bool:
    assert solution.geometry is not None
    total, errors = solution.total_norm, solution.geometry.unit_errors
    has_tiny_coef = bool((np.abs(solution.coef) < 1e-6 * total * errors).any())
    return has_tiny_coef or solution.residual_norm < 1e-4 * total


class Provisional(Answer):
    """Exact coefficients of least norm, from a solver that did not find the rank.

    The direct solver finds it when it is first needed, or before the rows are left behind.
    """

    @cached_property
    def settled(self) -> Answer:
        """The same coefficients, with the direct solver's fit."""
        solved = solve(self.fits[0]._estimate.rows, None, "direct", minimum_norm=True)
        return replace(Answer.of(solved), rows=self.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Answer, (self.settled.fit, self.rows, self.settled.geometry)


def _fit_of(estimates: Sequence[Estimate], pandas: bool) -> Fit | Fits:
    return fit_or_fits(estimates, numbered=True, pandas=pandas)


def _answer(estimates: Sequence[Estimate], pandas: bool, geometry: Geometry | None) -> Answer:
    rows = np.concatenate([_shortest_row(each.design, each.solution) for each in estimates], axis=1)
    return Answer(_fit_of(estimates, pandas), rows, geometry)


def _shortest_row(design: Design, solution: Solution) -> Stack:
    m, geometry = design.predictors, solution.geometry
    row = solution.fitted_row(m)[:, :, :m] + 0.0  # The sum turns −0 into 0.
    if geometry is not None and not geometry.kept[1:].all():
        row[HIGH, 0], row[LOW] = np.nan_to_num(minimum_norm(design, solution)), 0.0
    return row
