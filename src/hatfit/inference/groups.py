"""The estimates of many groups: a few numbers of each in arrays, and the rest on demand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, nan
from typing import Protocol

import numpy as np

from hatfit.design.design import Design
from hatfit.engines.grouping.group_tally import GroupTally
from hatfit.engines.grouping.members import Members
from hatfit.inference import distributions
from hatfit.inference.estimate import Estimate
from hatfit.numerics.types import Array, Floats, Indices, Matrix, Vector
from hatfit.solvers import direct
from hatfit.solvers.groups import Solutions

OK, TOO_SMALL, SINGULAR = "ok", "too small", "singular"


@dataclass(slots=True, eq=False)
class Stacked:
    """A row for each group. `negated` is that of its `Solution`, and `df` that of its tests."""

    coef: Matrix
    se: Matrix
    negated: Floats
    nobs: Indices
    df: Vector
    penalised: bool = False

    @staticmethod
    def of_solutions(design: Design, solutions: Solutions, nobs: Indices) -> "Stacked":
        """Give least-squares solutions their classical standard errors."""
        coef, se = solutions.coef[:, design.shown], solutions.unit_errors[:, design.shown]
        df = np.full(len(nobs), inf)
        if design.weights is None or not design.weights.known:
            df = nobs - np.count_nonzero(~np.isnan(coef), axis=1).astype(np.float64)
            with np.errstate(over="ignore"):
                se = se * (solutions.residual_norm / np.sqrt(np.where(df > 0, df, nan)))[:, None]
        return Stacked(coef.copy(), se.copy(), solutions.negated, nobs, df)

    @staticmethod
    def of_estimates(estimates: Sequence[Estimate]) -> "Stacked":
        """Stack estimates that share a design."""
        count, design = len(estimates), estimates[0].design
        coef, se = np.empty((2, count, len(design.names)))
        negated = np.empty((count, 2, design.predictors))
        stacked = Stacked(coef, se, negated, np.empty(count, np.int64), np.empty(count))
        for k, estimate in enumerate(estimates):
            stacked.put(k, estimate)
        return stacked

    def put(self, k: int, estimate: Estimate) -> None:
        """Fill in one group's row."""
        solution, design = estimate.solution, estimate.design
        self.coef[k], self.se[k] = solution.coef[design.shown], estimate.se
        self.negated[k] = solution.negated[:, 0, : design.predictors]
        self.nobs[k], self.df[k] = estimate.sample.rows, estimate.test_df
        self.penalised |= bool(solution.ridge)

    def status(self) -> Array:
        """Say of each group whether it has too few rows for inference, or aliased columns."""
        aliased = np.isnan(self.coef)
        unsure = (np.isnan(self.se) & ~aliased).any(axis=1)
        short = aliased.any(axis=1) & (self.nobs <= np.count_nonzero(~aliased, axis=1))
        short |= aliased.all(axis=1) & (
            self.nobs <= aliased.shape[1]
        )  # No penalty could be chosen.
        return np.select([unsure | short, aliased.any(axis=1)], [TOO_SMALL, SINGULAR], OK)

    def inference(self, level: float) -> dict[str, Matrix]:
        """Return the columns of `Fit.table` that hold numbers."""
        with np.errstate(divide="ignore", invalid="ignore"):
            t = self.coef / (nan if self.penalised else self.se)
        p, reach, order = np.empty_like(t), np.empty_like(t), np.argsort(self.df)
        distinct, starts = np.unique(self.df[order], return_index=True)
        for df, at in zip(distinct.tolist(), np.split(order, starts[1:]), strict=True):
            p[at] = distributions.two_sided_p(t[at], df)
            reach[at] = distributions.critical_t(level, df) * self.se[at]
        limits = {"lower": self.coef - reach, "upper": self.coef + reach}
        return {"coef": self.coef, "se": self.se, "t": t, "p": p, **limits}


class Estimates(Protocol):
    """An estimate for each number from zero, such as a list holds."""

    def __getitem__(self, k: int, /) -> Estimate: ...


@dataclass(frozen=True, slots=True, eq=False)
class GroupEstimates:
    """Builds a group's estimate from its Gram matrix, unless it was `solved` from its rows.

    Attributes
    ----------
    groups
        Where each group stands in the tally.
    members
        The rows, or None if they are no longer at hand.
    """

    design: Design
    tally: GroupTally
    groups: Indices
    solved: Mapping[int, Estimate]
    members: Members | None

    def __getitem__(self, k: int) -> Estimate:
        estimate = self.solved.get(k) or self.from_gram(k)
        if self.members is None:
            return estimate
        problem = self.members.problem(k).counted(estimate.sample).released()
        return replace(estimate, problem=problem)

    def from_gram(self, k: int) -> Estimate:
        """Return a group's plain estimate, without its rows."""
        tally = self.tally.of(int(self.groups[k]))
        assert tally.gram is not None
        (solution,) = direct.solve(direct.NormalEquations(self.design, tally.gram, None))
        return Estimate(self.design, tally.full_sample(self.design), solution)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return GroupEstimates, (self.design, self.tally, self.groups, self.solved, None)
