"""The cross-products of rows that are seen only once, to which more can be added."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Context, Decimal

import numpy as np

from hatfit.design.counts import COUNTS_KEY, OLDEST, Counts
from hatfit.design.design import Design
from hatfit.design.weights import SIGMA_KEY, WEIGHTS_KEY, Weights
from hatfit.engines.cross_products import CrossProducts, Sample
from hatfit.engines.panels import in_panels, panels
from hatfit.engines.problem import Problem
from hatfit.engines.rows import no_rows
from hatfit.errors import DataError
from hatfit.numerics.double import Double
from hatfit.numerics.scaling import NOISE
from hatfit.numerics.types import Vector
from hatfit.solvers import direct
from hatfit.solvers.direct import NormalEquations
from hatfit.solvers.passes import Columns
from hatfit.solvers.penalty import PenaltyBlock, PriorRows, Ridge
from hatfit.solvers.restrictions import Constrain
from hatfit.solvers.solution import Solution

_LEAST_DIGITS = 6
_TINY = 5e-324  # A sample with no copies at all would count each row once.


@dataclass(frozen=True, eq=False)
class RunningSums:
    """All that is kept of the rows so far.

    Attributes
    ----------
    panels
        The cross-products of each panel of responses.
    precision
        The coarsest rounding that each column came in, which decides the rank.
    whole
        Whether every value is a whole number, and no row has a weight.
    """

    design: Design
    panels: Sequence[CrossProducts]
    precision: Vector
    whole: bool = False

    @staticmethod
    def read(problem: Problem, earlier: "RunningSums | None" = None) -> "RunningSums":
        """Sum up some rows, which are to follow the `earlier` ones."""
        design = problem.design
        parts, left_out = in_panels(problem)
        direct.require_memory(parts[0].design.size)
        found = [part.cross_products() for part in parts]
        found[0] = found[0]._replace(sample=found[0].sample.merged(left_out))
        whole = (earlier is None or earlier.whole) and (not found[0].gram or _is_whole(problem))
        return RunningSums(design, found, design.precision, whole)

    def merged(self, later: "RunningSums") -> "RunningSums":
        """Return the sums of both sets of rows, which must have the same columns."""
        design, other = self.design, later.design
        if (later.precision > self.precision).any():
            design = replace(other, title=design.title, responses=design.responses)
            other = self.design
        if (weights := design.weights or other.weights) and design.weights != other.weights:
            key = SIGMA_KEY if weights.known else WEIGHTS_KEY  # No one rule serves a new row.
            design = replace(design, weights=Weights(key, weights.known))
        if (counts := design.counts or other.counts) and (
            not (design.counts and other.counts) or counts.source != other.counts.source
        ):
            design = replace(design, counts=Counts(COUNTS_KEY))
        sums = list(map(CrossProducts.merged, self.panels, later.panels))
        precision = np.maximum(self.precision, later.precision)
        return RunningSums(design, sums, precision, self.whole and later.whole)

    def aged(self, rows: int, halflife: float) -> "RunningSums":
        """Return the sums as they count after so many more rows."""
        context = Context(
            prec=40
        )  # The factors of many updates multiply, and so would their errors.
        exponent = max(context.divide(-rows, Decimal(halflife)), Decimal(-OLDEST))
        exact = context.power(2, context.divide(exponent, 2))
        root = Double(
            np.array(high := float(exact)), np.array(float(context.subtract(exact, Decimal(high))))
        )
        return replace(self, panels=[_faded(panel, root) for panel in self.panels])

    @property
    def sample(self) -> Sample:
        """The account of the rows."""
        return self.panels[0].full_sample(self.design)

    def solve(
        self,
        ridge: Ridge | Sequence[float] | None,
        prior: PriorRows | None = None,
        constraints: Constrain | None = None,
    ) -> list[Solution]:
        """Solve under a prior, one ridge, or one strength for each response."""
        block = None if prior is None else prior.block(self.design)
        solutions: list[Solution] = []
        for panel, sums in zip(panels(len(self.design.response_names)), self.panels, strict=True):
            own = ridge[panel] if isinstance(ridge, Sequence) else ridge
            design = self.design.of_responses(panel)
            equations = self._equations(design, sums)
            found = self._checked(self._solved(design, equations, sums.sample, block or own))
            if constraints is not None:
                from hatfit.solvers.penalized.augmented import remeasured

                found = remeasured(equations, constraints(design, found))
            solutions += found
        return solutions

    def _equations(self, design: Design, sums: CrossProducts) -> NormalEquations:
        if sums.gram is None:
            raise no_rows()
        size, precision = design.size, self.precision[: design.size]
        layout = Columns(size, design.predictors, design.intercept, precision, design.expansion)
        return NormalEquations(layout, sums.gram, None)

    def _checked(self, solutions: list[Solution]) -> list[Solution]:
        if (digits := min(solution.digits for solution in solutions)) < _LEAST_DIGITS:
            raise DataError(
                f"the columns are so nearly dependent that one pass gives only {digits:.0f} digits."
                "\n  Give all the rows to hf.fit, as arrays or as a file, which it can read again."
            )
        return list(map(_if_exact, solutions)) if self.whole else solutions

    @staticmethod
    def _solved(
        design: Design,
        equations: NormalEquations,
        sample: Sample,
        penalty: PenaltyBlock | Ridge | Sequence[float] | None,
    ) -> list[Solution]:
        if penalty is None and not design.smooths:
            return direct.solve(equations)
        from hatfit.solvers.penalized import evidence, ridge

        if sample.nobs < (gram := equations.gram).rows:  # Strengths are tuned to the faded rows.
            rows = min(max(sample.nobs, design.predictors), gram.rows)  # It also caps the rank.
            equations = equations._replace(gram=replace(gram, rows=rows))
        if penalty is None or isinstance(penalty, PenaltyBlock):
            return evidence.solve(design, equations, penalty)
        return ridge.from_sums_alone(equations, penalty, known=evidence.knows_sigma(design))


def _faded(sums: CrossProducts, root: Double) -> CrossProducts:
    """Multiply every row's count by the square of `root`."""
    if sums.gram is None:
        return sums
    gram, sample, share = sums.gram.copy(), sums.sample, root * root
    for at, factor in (slice(1), root), (slice(1, None), share):  # The top row holds a root.
        part = Double(*gram.matrix[:, at]) * factor
        gram.matrix[:, at] = part.high, part.low
    gram.facts[NOISE] *= share.high
    copies, logs = (float((share * each).high) for each in (sample.nobs, sample.log_weights))
    return sums._replace(
        gram=gram, sample=sample._replace(copies=copies or _TINY, log_weights=logs)
    )


def _is_whole(problem: Problem) -> bool:
    if problem.design.weights or problem.design.counts:
        return False
    for batch in problem.rows.source.batches(problem.design.slice_rows(copied=True)):
        for part in batch[:8], batch:  # Other data shows itself at once.
            block = problem.design.block(part)
            values = block.sparse.values, *(each.high for each in block.dense)
            if any((np.abs(each - np.rint(each)) > 0).any() for each in values):
                return False
    return True


def _if_exact(solution: Solution) -> Solution:
    """Give a residual too small to measure the value zero, if it can have no other.

    With whole data and coefficients in 256ths, the residuals are in 256ths too.
    """
    steps = np.nan_to_num(256 * solution.coef)
    on_grid = (steps == np.rint(steps)).all() and solution.explained_norm < 1e8
    if np.isnan(solution.residual_norm) and on_grid and solution.penalty is None:
        return solution._replace(residual_norm=0.0)
    return solution
