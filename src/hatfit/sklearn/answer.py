"""What a fitted estimator knows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hatfit.api.accumulator import running_estimates
from hatfit.api.constraints import NONNEGATIVE
from hatfit.api.pipeline import estimates_of, fit_or_fits
from hatfit.engines.panels import panels
from hatfit.engines.problem import Problem
from hatfit.engines.threads import Threads
from hatfit.inference.estimate import Estimate
from hatfit.inference.responses import Responses
from hatfit.model.fit import Fit
from hatfit.model.fits import Fits
from hatfit.numerics.arithmetic import HIGH, LOW, Stack
from hatfit.solvers.minimum_norm import minimum_norms
from hatfit.solvers.restrictions import Restrictions
from hatfit.solvers.routes import solve
from hatfit.solvers.running import RunningSums
from hatfit.solvers.solution import Factorization, Solution, Solved
from hatfit.solvers.stacked import StackedSolutions


@dataclass(frozen=True, eq=False)
class Answer:
    """A fit, and its coefficients of least norm.

    Attributes
    ----------
    rows
        The coefficients of [1 X] in double-double, with a row for each target.
    factorization
        One that has the singular values of X, if the solver made any.
    """

    fit: Fit | Fits
    rows: Stack
    factorization: Factorization | None = None

    @staticmethod
    def of(solved: Solved) -> "Answer":
        """Read the solutions of a problem."""
        factorization = solved.dual_factorization or _free_factorization(solved.solutions[0])
        return _answer(estimates_of(solved, None), solved.problem.from_pandas, factorization)

    @staticmethod
    def of_sums(
        sums: RunningSums, strengths: Sequence[float], threads: Threads, *, positive: bool
    ) -> "Answer":
        """Solve for all the rows so far."""
        constraints = NONNEGATIVE if positive else None
        estimates = running_estimates(sums, strengths, threads, constraints=constraints)
        return _answer(estimates, False, _free_factorization(estimates[0].solution))

    @property
    def is_settled(self) -> bool:
        """Whether the fit is the one to show. After refined CG, the aliased columns are unknown."""
        estimate = self.first._estimate
        return estimate.problem is None or estimate.penalized or not estimate.solution.is_refined

    @cached_property
    def _factored(self) -> "Answer":
        solved = solve(self.problem, Restrictions(), "direct", minimum_norm=True)
        return replace(Answer.of(solved), rows=self.rows)

    @property
    def settled(self) -> "Answer":
        """The same coefficients, with the fit and the factorization to show."""
        return self if self.is_settled else self._factored

    @property
    def fits(self) -> list[Fit]:
        """The fit of each target."""
        return [self.fit] if isinstance(self.fit, Fit) else list(self.fit.values())

    @property
    def first(self) -> Fit:
        """The fit of the first target."""
        return self.fit if isinstance(self.fit, Fit) else self.fit._first

    @property
    def problem(self) -> Problem:
        """The rows with all their targets. It is an error if they are no longer at hand."""
        several = None if isinstance(self.fit, Fit) else self.fit._estimates
        whole = several.problem if isinstance(several, Responses) else None
        return whole or self.first._estimate.rows

    @property
    def is_delicate(self) -> bool:
        """Whether a coefficient or a residual is too small to be had from float64 sums alone."""
        return any(_is_delicate(fit._estimate.solution) for fit in self.fits)


def _is_delicate(solution: Solution) -> bool:
    assert solution.factorization is not None
    total, errors = solution.total_norm, solution.factorization.unscaled_se
    has_tiny_coef = bool((np.abs(solution.coef) < 1e-6 * total * errors).any())
    return has_tiny_coef or solution.residual_norm < 1e-4 * total


def _free_factorization(solution: Solution) -> Factorization | None:
    return (solution.binding.free if solution.binding else solution).factorization


def _answer(
    estimates: Sequence[Estimate], pandas: bool, factorization: Factorization | None
) -> Answer:
    first = estimates[0]
    several = estimates.solutions if isinstance(estimates, Responses) else None
    solutions = several or StackedSolutions.of([first.solution])
    rows = 0.0 - solutions.negated  # Unlike a negation, this gives no −0.
    for own, targets in solutions.by_factorization():
        if own is not None and first.solution.binding is None and not own.kept[1:].all():
            for at in (targets[panel] for panel in panels(len(targets))):
                shortest = minimum_norms(first.design, own, solutions.negated[:, at])
                rows[HIGH, at], rows[LOW, at] = np.nan_to_num(shortest), 0.0
    return Answer(fit_or_fits(estimates, numbered=True, pandas=pandas), rows, factorization)
