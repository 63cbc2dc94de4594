"""What a fitted estimator knows, and the sums from which it can go on to more rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hatfit.api.accumulator import require_digits
from hatfit.api.fit import estimates_of, fit_or_fits
from hatfit.design.design import Design
from hatfit.engines.problem import Problem
from hatfit.engines.rows import no_rows
from hatfit.engines.tally import Tally
from hatfit.errors import DataError, OptionError
from hatfit.inference.estimate import Estimate
from hatfit.model.fit import Fit
from hatfit.model.fits import Fits
from hatfit.numerics.arithmetic import HIGH, LOW, Stack
from hatfit.numerics.types import Vector
from hatfit.solvers import direct
from hatfit.solvers.passes import Columns
from hatfit.solvers.penalized import least_norm, ridge
from hatfit.solvers.penalized.shortest import shortest
from hatfit.solvers.solution import Geometry, Solution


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
    def of(
        problem: Problem, solutions: Sequence[Solution], geometry: Geometry | None = None
    ) -> "Answer":
        """Read the solutions of a problem."""
        return _answer(estimates_of(problem, solutions, None), problem.from_pandas, geometry)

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
        problem = replace(self.fits[0]._estimate.rows, sample=None)
        solutions, geometry = least_norm.solve(problem)
        fit = _fit_of(estimates_of(problem, solutions, None), problem.from_pandas)
        return Answer(fit, self.rows, geometry)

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
        row[HIGH, 0], row[LOW] = np.nan_to_num(shortest(design, solution)), 0.0
    return row


@dataclass(frozen=True, eq=False)
class Sums:
    """All that is kept of the rows so far, with the penalties that were last asked for.

    Rows may have come as frames, arrays or sparse matrices, whose Gram matrices are alike.

    Attributes
    ----------
    precision
        The coarsest rounding that each column came in, which decides the rank.
    exact
        False for the float64 sums of a fit, until more rows are added.
    """

    design: Design
    tally: Tally
    precision: Vector
    strengths: Sequence[float]
    exact: bool = True

    @staticmethod
    def of(design: Design, tally: Tally, strengths: Sequence[float], exact: bool = True) -> "Sums":
        """Keep a tally, less the ranges of the inputs, which its Gram matrix has too."""
        unnamed = Tally(tally.gram, replace(tally.sample, ranges={}))
        return Sums(design, unnamed, design.precision, strengths, exact)

    @staticmethod
    def read(problem: Problem, strengths: Sequence[float]) -> "Sums":
        """Sum up some rows."""
        direct.require_memory(problem.design.size)
        return Sums.of(problem.design, problem.tally(), strengths)

    def agrees_with(self, other: "Sums") -> bool:
        """Tell whether each column has the same sum of squares in both, but for rounding."""
        grams = self.tally.gram, other.tally.gram
        ours, theirs = (gram.matrix[HIGH].diagonal()[: gram.size] for gram in grams if gram)
        return np.allclose(ours, theirs, rtol=1e-12, atol=0.0)

    def merged(self, later: "Sums") -> "Sums":
        """Return the sums of both sets of rows."""
        ours, theirs = self.design, later.design
        if ours.size != theirs.size:
            raise DataError(
                f"y has {len(theirs.response_names)} target(s), but the earlier rows had "
                f"{len(ours.response_names)}. Call fit to start again."
            )
        if ours.intercept != theirs.intercept:
            raise OptionError("fit_intercept has changed since the earlier rows. Call fit.")
        design = (
            theirs if theirs.weights or not ours.weights else replace(theirs, weights=ours.weights)
        )
        precision = np.maximum(self.precision, later.precision)
        return Sums(design, self.tally.merged(later.tally), precision, later.strengths)

    def answer(self) -> Answer:
        """Solve for all the rows so far."""
        design, gram = self.design, self.tally.gram
        if gram is None:
            raise no_rows()
        layout = Columns(design.size, design.predictors, design.intercept, self.precision)
        solutions = ridge.solve_gram(layout, gram, self.strengths)
        require_digits(solutions)
        sample = self.tally.full_sample(design)
        estimates = [Estimate(design, sample, each, k) for k, each in enumerate(solutions)]
        return _answer(estimates, False, solutions[0].geometry)
