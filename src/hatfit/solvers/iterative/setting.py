"""Preparing a problem for an iterative solver: its scales, its coordinates and its start."""

from collections.abc import Sequence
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
from hatfit.numerics.types import Vector
from hatfit.solvers import choose, passes, routes
from hatfit.solvers.choose import Shape
from hatfit.solvers.direct import NormalEquations, solve
from hatfit.solvers.iterative.coefficients import in_working_columns
from hatfit.solvers.iterative.coordinates import Corner, Diagonal, Whitened
from hatfit.solvers.iterative.method import Method
from hatfit.solvers.iterative.objective import Objective
from hatfit.solvers.iterative.panels import Panels
from hatfit.solvers.iterative.scales import Scales, scales_of
from hatfit.solvers.penalized import augmented
from hatfit.solvers.penalty import Penalty, Ridge
from hatfit.solvers.solution import Solution

# With more sparse columns than this, a stochastic step must cost only its own entries.
_FEW_SPARSE_COLUMNS = 128
_LEAST_NOISE = 1e-6  # Residuals below this share of the response need exact arithmetic.


@dataclass(frozen=True, eq=False)
class Measured:
    """A design's panels, with their scales."""

    panels: Panels
    scales: Scales

    @staticmethod
    def of(problem: Problem, design: Design, gram: Gram | None = None) -> "Measured":
        """Measure a design's columns, unless their `gram` tells."""
        scales, panels = scales_of(Panels(problem, design), gram)
        return Measured(panels, scales)


def settings(problem: Problem, method: Method, penalty: Ridge | None) -> list["Setting"]:
    """Prepare for each response. The columns are factored if that is cheap and of use."""
    design = problem.design
    automatic = penalty is not None and penalty.strength == "auto"
    if automatic and min(design.size, problem.expected_rows) > choose.MOST_COLUMNS:
        raise OptionError(
            f'ridge="auto" needs the direct solver, and {design.predictors - 1:,} columns are too '
            "many for it.\n  Give the penalty as a number."
        )
    useful = (method.tol or method.precondition is True) and not (
        penalty and Shape.of(problem).is_wide
    )
    found: Sequence[Solution | None] = [None] * len(design.response_names)
    gram = None
    if automatic or (useful and design.size <= choose.CHEAP_COLUMNS):
        problem, found, sums, _ = routes.solve(problem, penalty, "direct")
        design, gram = problem.design, sums and sums.gram  # The N × N form has its own design.
    working = plain = Measured.of(problem, design, gram or None)
    problem = working.panels.problem
    if design.plain is not design and (penalty or method.precondition is False):
        plain = Measured.of(problem, design.plain)
    chosen = [replace(penalty, strength=f.ridge) if penalty and f else penalty for f in found]
    return [
        Setting(problem, method, response, chosen[response], factored, working, plain)
        for response, factored in enumerate(found)
    ]


@dataclass(frozen=True, eq=False)
class Setting:
    """All that is settled before the iterations for one response.

    Attributes
    ----------
    factored
        Where the columns are few, what the direct solver makes of them. Its orthonormal basis is
        the preconditioner and the measure of the error, and it decides the rank.
    working, plain
        The columns that the solution is expressed in, and the user's own if they are needed.
    """

    problem: Problem
    method: Method
    response: int
    penalty: Ridge | None
    factored: Solution | None
    working: Measured
    plain: Measured

    @cached_property
    def rows(self) -> int:
        """N."""
        sample = self.problem.sample
        assert sample is not None
        return sample.rows

    @property
    def strength(self) -> float:
        """λ."""
        return float(self.penalty.strength) if self.penalty else 0.0

    @property
    def standardize(self) -> bool:
        """Whether the penalty is on standardised columns."""
        return self.penalty is not None and self.penalty.standardize

    @cached_property
    def roots(self) -> Vector:
        """The root of each coefficient's penalty in J."""
        design = self.problem.design
        roots = np.zeros(design.predictors)
        roots[1:] = sqrt(self.strength / self.rows)
        if self.standardize:
            spreads = self.plain.scales.spreads(design.intercept)[: design.predictors]
            roots *= np.where(spreads > 0, spreads, 1.0)
        return roots

    @property
    def solved_penalty(self) -> Penalty | None:
        """The penalty as a solution records it."""
        scaled = self.standardize and self.strength
        scales = self.roots[1:] / sqrt(self.strength / self.rows) if scaled else None
        return Penalty.of_ridge(self.problem.design.predictors, self.strength, scales)

    @cached_property
    def spread(self) -> float:
        """The weighted root mean square of what there is to explain in the response."""
        design, found = self.problem.design, self.working.scales
        y = design.predictors + self.response
        return float(found.spreads(design.intercept)[y]) * sqrt(found.weight)

    @cached_property
    def unit(self) -> float:
        """A power of two near the size of the residuals at the start."""
        found = self.working.scales
        mean = abs(found.means[self.problem.design.predictors + self.response]) * sqrt(found.weight)
        return ldexp(1.0, frexp(self.spread or mean or 1.0)[1])

    def objectives(self) -> tuple[Objective, Objective]:
        """Return the loss as the solver sees it, and in the best coordinates that there are."""
        design, method, start = self.problem.design, self.method, self._start()
        whitened = self._whitened()
        if whitened is None:
            columns, frame = self._standardised(through_intercept=True)
            judge = self._objective(columns, replace(frame, corner=self._corner(columns)), start)
        else:
            judge = self._objective(self.working, whitened, start)
        if method.precondition is False:
            plain = Diagonal.plain(design.size, design.predictors, design.intercept)
            return self._objective(self.plain, plain, start), judge
        sparse = Shape.of(self.problem).sparse and design.size > _FEW_SPARSE_COLUMNS
        local = method.local_steps and (sparse or whitened is None)
        if local or method.precondition is not True:
            columns, frame = self._standardised(through_intercept=not method.local_steps)
            return self._objective(columns, frame, start), judge
        return judge, judge

    def _objective(self, columns: Measured, frame: Diagonal | Whitened, start: Vector) -> Objective:
        origin = in_working_columns(columns.panels.design, Double(start))
        trace = frame.trace(columns.scales)
        return Objective(
            columns.panels, frame, self.response, origin, self.roots, self.rows, self.unit, trace
        )

    def _standardised(self, *, through_intercept: bool) -> tuple[Measured, Diagonal]:
        # The penalty is diagonal only in the user's own columns.
        columns = self.working if self.penalty is None else self.plain
        intercept = self.problem.design.intercept
        return columns, Diagonal.standardising(
            columns.scales, self.roots, intercept, through_intercept=through_intercept
        )

    def _corner(self, columns: Measured) -> Corner | None:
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
        penalty = augmented.ridge_penalty(layout, gram, self.strength, self.standardize)
        geometry = solve(augmented.augmented(NormalEquations(layout, gram, None), penalty))[
            0
        ].geometry
        assert geometry is not None
        return Corner.of(geometry, places, design.predictors, self.rows)

    def _whitened(self) -> Whitened | None:
        if (factored := self.factored) is None or factored.geometry is None:
            return None
        total = factored.total_norm
        delicate = factored.residual_norm < _LEAST_NOISE * total
        return Whitened.of(factored.geometry, self.working.scales, self.rows, delicate)

    def _start(self) -> Vector:
        design, given = self.problem.design, self.method.start
        start = np.zeros(design.predictors)
        if given is None:
            if design.intercept and self.method.precondition:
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
