"""Estimates with a Gram matrix each: those of groups, or of separate responses."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from math import nan
from typing import TYPE_CHECKING, Protocol

import numpy as np

from hatfit.design.design import Design
from hatfit.engines.grouping.members import Groups
from hatfit.engines.grouping.passes import GroupSums, Summed
from hatfit.engines.grouping.splits import Piece, Split
from hatfit.engines.problem import Problem
from hatfit.engines.threads import Threads, local
from hatfit.inference import residuals as per_row
from hatfit.inference.estimate import Estimate
from hatfit.inference.estimates import Estimates, Listed
from hatfit.numerics.batched import combine_each
from hatfit.numerics.types import Array, Floats, Indices, Mask, Matrix, Vector
from hatfit.solvers.groups import GroupSolver

if TYPE_CHECKING:
    from hatfit.inference.covariance.grouped import Sandwiches

_STACKED = ("coef", "se", "residual_norm", "explained_norm", "model_df", "nobs", "log_weights")


class Members(Protocol):
    """The rows of each single fit."""

    def problem(self, k: int, /) -> Problem:
        """Return one fit's problem. Nothing is read until it is used."""

    def problems(self, chosen: Indices, /) -> Iterator[Problem]:
        """Yield the problems of some fits, which are about to be used."""


@dataclass(eq=False)
class GroupEstimates(Estimates):
    """A few numbers of each fit in arrays. Its `Estimate` is built from its sums when asked for.

    Attributes
    ----------
    groups
        Where each fit stands in the `sums`.
    alone
        The estimates that were made from their own rows instead.
    rows, members
        All the rows and each fit's own, or None if they are no longer at hand.
    """

    design: Design
    split: Split
    solver: GroupSolver
    sums: GroupSums
    groups: Indices
    rows: Summed | None
    members: Members | None
    threads: Threads
    sandwiches: "Sandwiches | None" = None
    alone: dict[int, Estimate] = field(default_factory=dict)

    @staticmethod
    def of(
        rows: Summed, members: Members, solver: GroupSolver, robust: str | None
    ) -> tuple["GroupEstimates", Mask]:
        """Solve all at once, perhaps with an HC covariance. Also tell which results are settled."""
        problem, sums, groups = rows.problem, rows.sums, rows.groups
        found = solver.solve(sums.grams, sums.nobs, groups, problem.parallel, inverses=bool(robust))
        design, threads = problem.design, local(problem.rows.engine)
        fits = GroupEstimates(design, rows.split, solver, sums, groups, rows, members, threads)
        fits.nobs, fits.log_weights = sums.nobs[groups], sums.log_weights[groups]
        fits.coef, fits.negated = found.coef[:, design.shown], found.negated.transpose(1, 0, 2)
        fits.residual_norm, fits.explained_norm = found.residual_norm, found.explained_norm
        fits.model_df, fits.robust_df = found.model_df, None
        fits.penalized = solver.penalty is not None
        with np.errstate(over="ignore", invalid="ignore"):
            fits.se = found.unscaled_se[:, design.shown] * np.reshape(fits.scale, (-1, 1))
        if robust is None:
            return fits, found.settled
        from hatfit.inference.covariance.grouped import heteroskedastic

        fits.sandwiches = sandwiches = heteroskedastic(robust, rows, found, fits)
        fits.se, fits.robust_df = sandwiches.se, sandwiches.df
        return fits, found.settled & sandwiches.settled

    def amend(self, estimates: Iterable[tuple[int, Estimate]]) -> None:
        """Put in the estimates of fits that were not settled."""
        for k, estimate in estimates:
            self.alone[k] = estimate if _is_mapped(estimate) else estimate.without_data()
            for name in _STACKED:
                getattr(self, name)[k] = getattr(estimate, name)
            self.negated[:, k] = estimate.solution.negated[:, 0, : self.design.predictors]
            self.penalized |= estimate.penalized
            if estimate.sandwich is not None:
                if self.robust_df is None:
                    self.robust_df = np.zeros(len(self)) + self.test_df
                self.robust_df[k] = estimate.robust_df

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, k: int) -> Estimate:
        estimate = self.alone.get(k) or self.from_sums(k)
        if self.members is None or _is_mapped(estimate):
            return estimate
        problem = replace(self.members.problem(k), sample=estimate.sample).released()
        return replace(estimate, problem=problem, threads=self.threads)

    def from_sums(self, k: int) -> Estimate:
        """Return one estimate as its sums give it, without its rows."""
        sums, group = self.sums, int(self.groups[k])
        design, solution = (
            self.split.design_of(k),
            self.solver.solution(sums.grams, sums.nobs, group),
        )
        sandwich = None if self.sandwiches is None else self.sandwiches[k]
        return Estimate(design, sums.of(group).full_sample(design), solution, sandwich=sandwich)

    def without_data(self) -> "GroupEstimates":
        """Return the estimates as they are pickled."""
        bare = replace(self)
        alone = {k: estimate.without_data() for k, estimate in self.alone.items()}
        vars(bare).update(vars(self), rows=None, members=None, alone=alone)
        return bare

    def row_values(self, *, residuals: bool) -> Array:
        """Return the residual or the fitted value of each used row, in the order of the data.

        Separate responses have a column each, with NaN in the rows that they leave out.
        """
        if self.rows is None:
            return super().row_values(residuals=residuals)
        if self.design.absorbed:
            assert isinstance(self.members, Groups)
            return _of_mapped_rows(self.members, self.alone, residuals)
        combinations = np.zeros((len(self), 2, 1, self.design.predictors + 1))
        combinations[:, :, 0, :-1] = self.negated.transpose(1, 0, 2) * (1 if residuals else -1)
        combinations[:, 0, 0, -1] = residuals
        if residuals:
            combinations[self.residual_norm == 0] = 0.0
        parts = self.rows.collect(partial(_values, self.design, combinations, residuals))
        if self.design.separate:
            return _side_by_side(parts, int(self.sums.sizes[0]), len(self))
        positions, _, values = map(np.concatenate, zip(*parts, strict=True))
        every, used = np.empty(self.sums.sizes.sum()), np.zeros(self.sums.sizes.sum(), bool)
        every[positions], used[positions] = values, True
        return np.asarray(every[used])


def _of_mapped_rows(members: Groups, estimates: dict[int, Estimate], residuals: bool) -> Vector:
    """Return what each group's own estimate gives for its rows, in the order of the data."""
    places = [members.positions(k)[per_row.positions(each)] for k, each in estimates.items()]
    values = map(per_row.residuals if residuals else per_row.fitted, estimates.values())
    return np.concatenate(list(values))[np.argsort(np.concatenate(places))]


def _is_mapped(estimate: Estimate) -> bool:
    """Tell whether an estimate's rows cannot be made again from the group's own."""
    return bool(estimate.absorbed or estimate.noise)


def _values(
    design: Design, combinations: Floats, residuals: bool, piece: Piece, fits: Indices
) -> tuple[Indices, Indices, Vector]:
    """Return each row's position in the data, its fit and its value."""
    values, batch = combine_each(piece.block, fits, combinations)[:, 0], piece.batch
    if not residuals and (offset := design.offset(batch, design.known(batch))) is not None:
        values += offset[piece.rows]
    return batch.position_array()[piece.rows], fits, values.high.copy()


def _side_by_side(parts: Iterable[tuple[Indices, Indices | int, Vector]], *shape: int) -> Matrix:
    matrix = np.full(shape, nan)
    for positions, columns, values in parts:
        matrix[positions, columns] = values
    return matrix


class SeparateEstimates(Listed):
    """Separate responses that were each fitted alone."""

    def row_values(self, *, residuals: bool) -> Array:
        """Return a column for each response, with NaN in the rows that it leaves out."""
        values = per_row.residuals if residuals else per_row.fitted
        parts = ((per_row.positions(each), k, values(each)) for k, each in enumerate(self.each))
        first = self.each[0].sample
        return _side_by_side(parts, first.rows + first.left_out, len(self))
