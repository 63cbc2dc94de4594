"""Preparing a problem for an iterative solver: its scales, its coordinates and its start."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import frexp, ldexp, sqrt

import numpy as np

from hatfit.data.arrays import as_numbers
from hatfit.design.design import Design
from hatfit.engines.problem import Problem
from hatfit.errors import OptionError
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.types import Mask, Vector
from hatfit.solvers import choose, passes
from hatfit.solvers.direct import NormalEquations, solve
from hatfit.solvers.iterative.coefficients import in_working_columns
from hatfit.solvers.iterative.method import Method
from hatfit.solvers.iterative.objective import Objective
from hatfit.solvers.iterative.panels import Panels
from hatfit.solvers.iterative.preconditioners import DenseBlock, Diagonal, Whitened
from hatfit.solvers.iterative.scales import Scales, scales_of
from hatfit.solvers.penalized import augmented
from hatfit.solvers.penalty import Penalty, Ridge
from hatfit.solvers.solution import Solution, Solved

_LEAST_NOISE = 1e-6  # Residuals below this share of the response need exact arithmetic.


@dataclass(frozen=True, eq=False)
class MeasuredPanels:
    """A design's panels, with their scales."""

    panels: Panels
    scales: Scales

    @staticmethod
    def of(problem: Problem, design: Design, gram: Gram | None = None) -> "MeasuredPanels":
        """Measure a design's columns, unless their `gram` tells."""
        scales, panels = scales_of(Panels(problem, design), gram)
        return MeasuredPanels(panels, scales)


def prepare(
    problem: Problem, method: Method, ridge: Ridge | None, factored: Solved | None = None
) -> list["ResponseProblem"]:
    """Measure the columns, and return the problem of each response."""
    problem, sums = (factored.problem, factored.cross_products) if factored else (problem, None)
    design = problem.design
    working = plain = MeasuredPanels.of(problem, design, sums.gram if sums else None)
    problem = working.panels.problem
    if design.plain is not design and (ridge or method.preconditioning is False):
        plain = MeasuredPanels.of(problem, design.plain)
    parts = []
    for k in range(len(design.response_names)):
        direct = factored.solutions[k] if factored else None
        chosen = replace(ridge, strength=direct.ridge) if ridge and direct else ridge
        parts.append(ResponseProblem(problem, method, k, chosen, direct, working, plain))
    return parts


@dataclass(frozen=True, eq=False)
class ResponseProblem:
    """The problem of one response, with all that is settled before the iterations.

    Attributes
    ----------
    factored
        Where the columns are few, what the direct solver makes of them. Its orthonormal basis
        measures the error, decides the rank, and is the strongest preconditioner.
    working, plain
        The columns that the solution is expressed in, and the user's own if they are needed.
    """

    problem: Problem
    method: Method
    response: int
    ridge: Ridge | None
    factored: Solution | None
    working: MeasuredPanels
    plain: MeasuredPanels

    @cached_property
    def rows(self) -> int:
        """N."""
        sample = self.problem.sample
        assert sample is not None
        return sample.nobs

    @property
    def strength(self) -> float:
        """λ."""
        return float(self.ridge.strength) if self.ridge else 0.0

    @cached_property
    def _penalty_scales(self) -> Vector | None:
        """What a standardised penalty multiplies each coefficient of Φ by."""
        if self.ridge is None or not self.ridge.standardize:
            return None
        design = self.problem.design
        rms = self.plain.scales.rms(design.intercept)[1 : design.predictors]
        return np.where(rms > 0, rms, 1.0)

    @property
    def penalty(self) -> Penalty | None:
        """The penalty as a solution records it."""
        return Penalty.of_ridge(self.problem.design.predictors, self.strength, self._penalty_scales)

    @cached_property
    def _penalty_units(self) -> Vector:
        units = np.ones(self.problem.design.predictors)
        units[0], units[1:] = 0.0, 1.0 if self._penalty_scales is None else self._penalty_scales
        return units

    @property
    def strengths(self) -> Vector:
        """The λ of each coefficient."""
        return self.strength * np.square(self._penalty_units)

    @property
    def _roots(self) -> Vector:
        return sqrt(self.strength / self.rows) * self._penalty_units

    @cached_property
    def idle(self) -> Mask:
        """Which columns are empty, or are constant beside an intercept."""
        design, found = self.problem.design, self.working.scales
        idle: Mask = found.constant & ((found.means == 0) | design.intercept)
        idle[0] = False
        return idle[: design.predictors]

    @cached_property
    def rms(self) -> float:
        """The weighted root mean square of what there is to explain in the response."""
        design, found = self.problem.design, self.working.scales
        y = design.predictors + self.response
        return float(found.rms(design.intercept)[y]) * sqrt(found.weight)

    @cached_property
    def unit(self) -> float:
        """A power of two near the size of the residuals at the start."""
        found = self.working.scales
        mean = abs(found.means[self.problem.design.predictors + self.response]) * sqrt(found.weight)
        return ldexp(1.0, frexp(self.rms or mean or 1.0)[1])

    @cached_property
    def nulls(self) -> dict[int, Double]:
        """For each column that the factor calls aliased, the combination that vanishes."""
        if self.factored is None or (factorization := self.factored.factorization) is None:
            return {}
        inverse = Double.rows_of(factorization.inverse, len(factorization.kept))
        return {j: inverse[j] for j in np.flatnonzero(~factorization.kept).tolist() if j}

    def objectives(self) -> tuple[Objective, Objective]:
        """Return the loss as the solver first sees it, and in the best coordinates there are."""
        design, method, reference = self.problem.design, self.method, self._reference
        if method.preconditioning is False:
            plain = Diagonal.plain(design.size, design.predictors, design.intercept)
            return self._objective(self.plain, plain), reference
        is_best = not (self._has_stronger or method.local_steps)
        if is_best or (self._has_stronger and method.preconditioning == "full"):
            return reference, reference
        diagonal = self._diagonal(self._columns, through_intercept=not method.local_steps)
        return self._objective(self._columns, diagonal), reference

    @property
    def may_switch(self) -> bool:
        """Whether the solver is to move to the best coordinates if its progress is slow."""
        return self.method.adapts and self._has_stronger

    def scaled(self, *, uniform: bool = False) -> Objective:
        """Return the loss on centred columns, with one scale for all or the best for each."""
        columns = self._columns
        if uniform and columns.panels.design.expansion is not None:  # The norm is of plain powers.
            columns = MeasuredPanels.of(self.problem, self.problem.design.plain)
        diagonal = self._diagonal(columns, through_intercept=True)
        if self.method.start is None:  # Their coefficients are zero, where they start.
            diagonal = replace(diagonal, scales=np.where(self.idle, 0.0, diagonal.scales))
        if uniform:
            return self._objective(columns, diagonal.uniform())
        return self._objective(columns, replace(diagonal, block=self._dense_block(columns)))

    @cached_property
    def _reference(self) -> Objective:
        if (factored := self.factored) is None or factored.factorization is None:
            return self.scaled()
        exact = factored.residual_norm < _LEAST_NOISE * factored.total_norm
        whitened = Whitened.of(factored.factorization, self.working.scales, self.rows, exact)
        return self._objective(self.working, whitened)

    @property
    def _has_stronger(self) -> bool:
        """Whether the method can step in better coordinates than the diagonal's."""
        best = self._reference.preconditioner
        return isinstance(best, Whitened) or not (best.block is None or self.method.local_steps)

    @property
    def _columns(self) -> MeasuredPanels:
        """The columns to scale. A penalty is diagonal only in the user's own."""
        return self.working if self.ridge is None else self.plain

    def _diagonal(self, columns: MeasuredPanels, *, through_intercept: bool) -> Diagonal:
        intercept = self.problem.design.intercept
        return Diagonal.standardising(
            columns.scales, self._roots, intercept, through_intercept=through_intercept
        )

    def _objective(self, columns: MeasuredPanels, preconditioner: Diagonal | Whitened) -> Objective:
        origin = in_working_columns(columns.panels.design, Double(self._start()))
        rest = self.response, origin, self._roots, self.rows, self.unit
        return Objective(columns.panels, columns.scales, preconditioner, *rest)

    def _dense_block(self, columns: MeasuredPanels) -> DenseBlock | None:
        """Factor the dense columns beside a large factor: timestamps and bases need that."""
        design = columns.panels.design
        order = design.packed_order[: design.dense_size]
        places = order[order < design.predictors]
        if len(places) < 3 or not len(order) <= choose.CHEAP_COLUMNS < design.size:
            return None
        gram = Problem(design, self.problem.rows, self.problem.screen).gram_of(
            lambda block, _: Block(block.rows, block.dense, block.weights, block.weighting)
        )
        layout = passes.Columns(len(order), len(places), design.intercept, design.precision[order])
        standardize = self._penalty_scales is not None
        penalty = augmented.ridge_penalty(layout, gram, self.strength, standardize)
        equations = augmented.augmented(NormalEquations(layout, gram, None), penalty)
        factorization = solve(equations)[0].factorization
        assert factorization is not None
        return DenseBlock.of(factorization, places, design.predictors, self.rows)

    def _start(self) -> Vector:
        design, given = self.problem.design, self.method.start
        start = np.zeros(design.predictors)
        if given is None:
            if design.intercept and self.method.preconditioning:
                start[0] = self.working.scales.means[design.predictors + self.response]
            return start
        values = as_numbers(getattr(given, "coef", given), "start").astype(float)
        shape = len(design.response_names), len(start[design.shown])
        if values.shape not in (shape, shape[1:]) or np.isinf(values).any():
            raise OptionError(
                f"start must be {shape[1]:,} finite numbers, one for each coefficient"
                f"{', intercept first' * design.intercept}, but its shape is {values.shape}."
            )
        start[design.shown] = np.nan_to_num(np.broadcast_to(values, shape)[self.response])
        return start
