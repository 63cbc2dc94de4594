"""The estimates of several responses that were fitted to the same rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.design import Design
from hatfit.engines.cross_products import Sample
from hatfit.engines.panels import PANEL, in_panels, narrowed
from hatfit.engines.problem import Problem
from hatfit.engines.threads import Threads
from hatfit.inference.estimate import Estimate
from hatfit.inference.estimates import Estimates
from hatfit.inference.prediction import by_response
from hatfit.inference.residuals import require_unchanged, unit_of
from hatfit.inference.sandwich import Sandwich
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Floats, Matrix, Vector
from hatfit.solvers.stacked import StackedSolutions

if TYPE_CHECKING:
    from hatfit.inference.covariance.meat import CovarianceEstimator

_FEW_ROWS = 2_048


@dataclass(frozen=True, eq=False)
class Responses(Estimates, Sequence[Estimate]):
    """The fields of `Estimate`, for all the responses of a design."""

    design: Design
    sample: Sample
    solutions: StackedSolutions
    sandwiches: Sequence[Sandwich] | None
    problem: Problem | None
    threads: Threads

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, k: int) -> Estimate:  # type: ignore[override]
        k = range(len(self))[k]
        own = slice(k, k + 1)
        problem = self.problem and narrowed(self.problem, own)
        design = problem.design if problem else self.design.of_responses(own)
        sandwich = self.sandwiches[k] if self.sandwiches else None
        return Estimate(design, self.sample, self.solutions[k], 0, sandwich, problem, self.threads)

    @cached_property
    def _first(self) -> Estimate:
        return self[0]

    @cached_property
    def _alike(self) -> bool:
        """Whether all have the factorization of the first, or will have once it is made."""
        records = self.solutions.records
        if any(each.factorization for each in records):
            return len({each.factorization for each in records}) == 1
        return len({each.ridge for each in records}) == 1 and not np.isnan(self.coef).any()

    @property
    def shares_covariance(self) -> bool:
        """Whether their covariances differ only in scale."""
        return self._alike and self.sandwiches is None

    def _by_factor(self, function: Callable[[Estimate], Any]) -> Array:
        """Return, for each response, a value that depends on its factorization alone."""
        found: list[Any] = [None] * len(self)
        for factorization, places in self.solutions.by_factorization():
            shared = None if factorization is None else function(self[places[0]])
            for k in places.tolist():
                found[k] = function(self[k]) if shared is None else shared
        return np.array(found)

    @cached_property
    def coef(self) -> Matrix:
        """The coefficients that the user sees."""
        return np.ascontiguousarray(self.solutions.coef[:, self.design.shown])

    @cached_property
    def se(self) -> Matrix:
        """Their standard errors."""
        if self.sandwiches is not None:
            return np.array([each.se for each in self])

        def unscaled(estimate: Estimate) -> Vector:
            return estimate.factorization.unscaled_se[self.design.shown]

        errors = unscaled(self._first) if self._alike else self._by_factor(unscaled)
        with np.errstate(over="ignore"):
            return np.asarray(np.broadcast_to(self.scale, len(self))[:, None] * errors)

    @property
    def negated(self) -> Floats:
        """See `Estimates`."""
        return self.solutions.negated

    @property
    def residual_norm(self) -> Vector:
        """The root of each residual sum of squares. It is an error if one pass lost any."""
        norms = self.solutions.residual_norm
        for k in np.flatnonzero(np.isnan(norms))[:1].tolist():
            _ = self[k].residual_norm
        return norms

    @property
    def _measured_residual(self) -> Vector:
        return np.fmax(self.solutions.residual_norm, 0.0)

    @property
    def explained_norm(self) -> Vector:
        """See `Solution`."""
        return self.solutions.explained_norm

    @property
    def nobs(self) -> int:
        """The number of rows, with all their copies."""
        return self.sample.nobs

    @property
    def log_weights(self) -> float:
        """Σ log w."""
        return self.sample.log_weights

    @cached_property
    def model_df(self) -> Vector | float:
        """The degrees of freedom that each fit uses up."""
        return self._first.model_df if self._alike else self._by_factor(lambda e: e.model_df)

    @cached_property
    def robust_df(self) -> Vector | None:
        """The degrees of freedom of each robust covariance's tests."""
        return np.array([each.df for each in self.sandwiches], float) if self.sandwiches else None

    @property
    def penalized(self) -> bool:
        """Whether any has a penalty."""
        having = (k for k, each in enumerate(self.solutions.records) if each.penalty)
        return self[next(having, 0)].penalized

    def with_covariance(self, covariance: "CovarianceEstimator", problem: Problem) -> "Responses":
        """Measure a robust covariance, in one pass for each panel of responses."""
        from hatfit.inference.covariance.meat import sandwiches

        found: list[Sandwich] = []
        # Each task has a cost for each response, and a wide panel of many rows has many tasks.
        is_tall = problem.in_memory and self.sample.rows > _FEW_ROWS
        for part in in_panels(problem, PANEL // 4 if is_tall else PANEL)[0]:
            own = self.solutions[len(found) : len(found) + len(part.design.response_names)]
            estimates = [
                Estimate(part.design, self.sample, solution, k, None, part)
                for k, solution in enumerate(own)
            ]
            found += sandwiches(covariance, estimates, part)
        return replace(self, sandwiches=found)

    def without_data(self) -> "Responses":
        """Return the estimates as they are saved or pickled."""
        records = self.solutions.records
        if all(each.factorization for each in records):
            return replace(self, problem=None)
        if self._alike:
            first = self._first.without_data().solution
            shared = {"factorization": first.factorization, "effective_rank": first.effective_rank}
            records = [each._replace(**shared) for each in records]  # type: ignore[arg-type]
        else:
            records = [self[k].without_data().solution for k in range(len(self))]
        return replace(self, solutions=replace(self.solutions, records=records), problem=None)

    def row_values(self, *, residuals: bool) -> Matrix:
        """Return the residuals or the fitted values of all the responses, from one pass."""
        solutions, design, negated = self.solutions, self.design, self.negated
        bare = replace(design, terms=(), weights=None, counts=None)
        units = unit_of(solutions)

        def on_block(block: Block, batch: Batch) -> tuple[list[Matrix], Vector]:
            values, squares = np.empty((len(units), block.rows)), np.empty(len(units))
            offset, roots = design.offset(batch, design.known(batch)), block.roots()[:, None]
            for panel, fitted in by_response(design.block(batch, responses=False), negated):
                y = Double.side_by_side(bare.of_responses(panel).block(batch).dense)
                # Where the high parts cancel, their difference is exact.
                assert fitted.low is not None
                left = (y.high - fitted.high) - (
                    fitted.low if y.low is None else fitted.low - y.low
                )
                with np.errstate(all="ignore"):
                    relative = left / units[panel] * roots
                squares[panel] = np.einsum("ij,ij->j", relative, relative)
                whole = fitted if offset is None else fitted + offset[:, None]
                values[panel] = (left if residuals else whole.high).T
            return [values], squares

        parts, squares = self._first.rows.reduce(
            on_block, lambda a, b: (a[0] + b[0], a[1] + b[1]), width=len(units)
        )
        require_unchanged(squares, solutions, iterated=any(s.n_iter for s in solutions.records))
        values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        if residuals:
            values[solutions.residual_norm == 0] = 0.0
        return values.T
