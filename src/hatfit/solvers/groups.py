"""The direct solutions of many groups at once, as far as their Gram matrices give them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np

from hatfit.design.design import Design
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.batched import Grams
from hatfit.numerics.error_bounds import COEF_ERROR, EXPLAINED, IMPROVABLE, RESIDUAL, RESIDUAL_ERROR
from hatfit.numerics.types import Array, Floats, Indices, Mask, Matrix, ParallelMap, Vector
from hatfit.solvers import direct
from hatfit.solvers.passes import Columns
from hatfit.solvers.penalized.augmented import unless_constant, users_columns
from hatfit.solvers.penalized.rows import PenaltyRows
from hatfit.solvers.penalty import Penalty
from hatfit.solvers.solution import Solution

_VALUES_PER_TASK = 1 << 16
LAST_DIGIT = 2.0**-52


def in_slices(
    function: Callable[[slice], Sequence[Array]], count: int, size: int, parallel: ParallelMap
) -> list[Array]:
    """Join the arrays that a function gives for slices of groups, whose matrices stay in cache."""
    step, joined = max(1, _VALUES_PER_TASK // size**2), list[Array]()
    slices = [slice(start, start + step) for start in range(0, count, step)]
    for at, parts in zip(slices, parallel(function, slices), strict=True):
        joined = joined or [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
        for whole, part in zip(joined, parts, strict=True):
            whole[at] = part
    return joined


class Solutions(NamedTuple):
    """Parts of each group's `Solution` and `Factorization`, with a row for each group.

    Attributes
    ----------
    inverse, user_inverse
        With zeros for aliased columns, and a last row for the residuals. They are empty unless
        they were asked for, and the second also if it would equal the first.
    error
        The relative error in the basis and the residuals.
    settled
        Whether the Gram matrix had digits enough. If not, the group must be solved from its rows.
    """

    coef: Matrix
    unscaled_se: Matrix
    negated: Floats
    residual_norm: Vector
    explained_norm: Vector
    model_df: Vector
    inverse: Floats
    user_inverse: Floats
    error: Vector
    settled: Mask


@dataclass(frozen=True, eq=False)
class GroupSolver:
    """Solves the Gram matrices of one design, with a ridge penalty of this strength or none."""

    design: Design
    strength: float = 0.0
    standardize: bool = False

    @property
    def penalty(self) -> Penalty | None:
        """The penalty, before any standardising."""
        return Penalty.of_ridge(self.design.predictors, self.strength, None)

    def solve(
        self, grams: Grams, rows: Indices, groups: Indices, parallel: ParallelMap, *, inverses: bool
    ) -> Solutions:
        """Solve some of the groups, given the number of rows of all."""

        def solved(at: slice) -> Solutions:
            return self._solved(grams[groups[at]], rows[groups[at]], inverses)

        return Solutions(*in_slices(solved, len(groups), self.design.size, parallel))

    def solution(self, grams: Grams, rows: Indices, group: int) -> Solution:
        """Return all of one group's solution, with the same bits as `solve` gives."""
        own, count = grams[np.array([group])], rows[group : group + 1]
        layout, augmented, more, scales = self._augmented(own)
        gram = augmented.gram(0, int(count[0]) + more)
        (solution,) = direct.solve(direct.NormalEquations(layout, gram, None))
        if scales is None:
            return solution
        found, standardized = (
            self._solved(own, count, False),
            scales[0] if self.standardize else None,
        )
        return solution._replace(
            residual_norm=float(found.residual_norm[0]),
            explained_norm=float(found.explained_norm[0]),
            penalty=Penalty.of_ridge(layout.predictors, self.strength, standardized),
            effective_rank=float(found.model_df[0]),
        )

    def _solved(self, grams: Grams, rows: Indices, inverses: bool) -> Solutions:
        design, m = self.design, self.design.predictors
        layout, augmented, more, scales = self._augmented(grams)
        factors = augmented.factors(
            rows + more, layout.precision, design.expansion, intercept=design.intercept
        )
        unscaled_se, found = factors.bounds[:, 0, :m], factors.bounds[:, 1]
        coef, residual, explained = found[:, :m], found[:, RESIDUAL], found[:, EXPLAINED]
        model_df = rank = np.count_nonzero(~np.isnan(coef), axis=1).astype(float)
        amplification, residual_error = factors.amplification, found[:, RESIDUAL_ERROR]
        # With no spare row the residual is zero, and no pass is needed to make sure of that.
        exact = (rows + more == rank) & (residual == 0) & (found[:, COEF_ERROR] <= LAST_DIGIT)
        settled = (found[:, IMPROVABLE] == 0) | (exact & (coef != 0).all(axis=1))
        with np.errstate(all="ignore"):  # What overflows is not settled.
            error = np.square(amplification + np.sqrt(residual_error))
            if scales is not None:
                roots = sqrt(self.strength) * scales
                squares, noise = grams.products(factors.inverse[:, :, m:])
                residual = np.sqrt(squares.high[:, 0, 0])
                explained = np.hypot(explained, np.hypot.reduce(roots * coef[:, 1:], axis=1))
                model_df = np.maximum(rank - np.square(roots * unscaled_se[:, 1:]).sum(axis=1), 0)
                settled &= (noise[:, 0] <= LAST_DIGIT * residual**2) & grams.unscaled
                settled &= np.isfinite(residual + explained)
            settled &= (amplification**2 <= direct.EXACT_TOLERANCE) & (residual_error <= 1e-6)
        settled &= ~np.isinf(coef).any(axis=1)
        if design.expansion is not None:  # A centred power may expand into an aliased column.
            settled &= rank == len(design.names)
        inverse = user_inverse = np.empty((len(coef), 0))
        if inverses:
            used = np.column_stack([~np.isnan(coef), np.ones(len(coef), bool)])[:, None, :, None]
            inverse = np.where(used, factors.inverse, 0.0)
            if design.expansion is not None:
                user_inverse = np.where(used, factors.user_inverse, 0.0)
        return Solutions(
            coef, unscaled_se, factors.inverse[:, :, m, :m], residual, explained, model_df,
            inverse, user_inverse, error, settled,
        )  # fmt: skip

    def _augmented(self, grams: Grams) -> tuple[direct.Layout, Grams, int, Matrix | None]:
        """Return the columns and sums with the penalty's rows, the number of those, and scales."""
        if self._penalized is None:
            return self.design, grams, 0, None
        (layout, rows), count = self._penalized, self.design.predictors - 1
        scales = self._deviations(grams) if self.standardize else np.ones((len(grams), count))
        return layout, grams.augmented(rows, scales), count, scales

    @cached_property
    def _penalized(self) -> tuple[Columns, Stack] | None:
        """The columns, which a penalty tells apart however they were rounded, and its rows."""
        design, m = self.design, self.design.predictors
        if (penalty := self.penalty) is None:
            return None
        rows = PenaltyRows(design, penalty).rows_of(penalty.blocks[0])
        precision = np.where(np.arange(design.size) % m, 0.0, design.precision)
        layout = Columns(design.size, m, design.intercept, precision, design.expansion)
        return layout, rows.rearranged(lambda part: np.pad(part, ((0, 0), (1, 0)))).stacked()

    def _deviations(self, grams: Grams) -> Matrix:
        """Return each group's `augmented.scales`."""
        design = self.design
        columns = users_columns(design)[:, 1 : design.predictors, : design.size]
        every = np.broadcast_to(columns, (len(grams), *columns.shape))
        squares = grams.products(every, centred=True)[0].high.diagonal(axis1=1, axis2=2)
        centred, means = np.sqrt(np.maximum(squares, 0.0)), grams.sheets[:, 0]
        lengths = np.hypot(centred, np.einsum("kj,ij->ki", means, columns[HIGH]))
        spreads = centred if design.intercept else lengths
        return unless_constant(spreads / means[:, :1], lengths / means[:, :1])
