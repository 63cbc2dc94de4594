"""Many responses to one design: factor once, solve many times.

The factorization gives an orthonormal basis Q of the columns. One pass sums each response's effects
Q'y and its sum of squares, from which its solution follows. Where that leaves too few digits, the
same pass over its residuals is a Newton step.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hatfit.design.design import Design
from hatfit.engines.effects import MAGNITUDE, SQUARES, TILE_WIDTH, Projector, by_response
from hatfit.engines.problem import Piece, Problem
from hatfit.numerics.arithmetic import HIGH, Stack, add, add_product, entries, scaled
from hatfit.numerics.block import Block
from hatfit.numerics.compile import kernel, routine
from hatfit.numerics.double import Double
from hatfit.numerics.error_bounds import EXPLAINED, IMPROVABLE, appraise_into
from hatfit.numerics.factor import BLUR, FLOOR, REMAINDER, STATUS
from hatfit.numerics.gram import EXACT_ERROR, ROUNDING
from hatfit.numerics.products import added, matmul
from hatfit.numerics.simd import BLOCK_ROWS, LANES, broadcast, fma, load, sqrt, store
from hatfit.numerics.types import Floats, Indices, Matrix, ParallelMap, Vector
from hatfit.solvers.solution import Factorization

# Two more values of `IMPROVABLE`: a response too large or small to square, or not finite.
OUT_OF_RANGE, NOT_FINITE = 2.0, 3.0
LEAST, MOST = 1e-90, 1e90

_MOST_CORRECTIONS = 3
_PANEL_VALUES, _TASK_VALUES = 1 << 19, 1 << 22  # Of Y, in one call of the kernel and in one task.


class _Panel(NamedTuple):
    """Some responses, the design that reads just them, and their coefficients if they have any."""

    chosen: slice | Indices
    width: int
    design: Design
    negated: Stack


@dataclass(frozen=True, eq=False)
class SharedFactor:
    """The factored columns of a problem, ready for all the responses of a `design`.

    Attributes
    ----------
    problem
        That of a few of the responses. It knows its sample.
    penalty
        The rows below the data's, if any. They are part of the `factorization`.
    """

    design: Design
    problem: Problem
    factorization: Factorization
    penalty: Sequence[Double] = ()

    def solve(self) -> tuple[Matrix, Floats]:
        """Return each response's row of `appraise`, and its column of negated coefficients.

        A response is solved only if its `IMPROVABLE` is zero.
        """
        count, m = len(self.design.response_names), self.design.predictors
        found, negated = np.empty((count, m + 5)), np.empty((2, m, count))
        self._step(np.arange(count), found, negated, corrects=False)
        for _ in range(_MOST_CORRECTIONS):
            if not len(wanting := np.flatnonzero(found[:, IMPROVABLE] == 1.0)):
                break
            self._step(wanting, found, negated, corrects=True)
        return found, negated

    def _step(self, chosen: Indices, found: Matrix, negated: Floats, *, corrects: bool) -> None:
        panels = list(self._panels(chosen, negated if corrects else negated[:, :0]))

        def finish(task: tuple[_Panel, Stack]) -> None:
            found[task[0].chosen], negated[:, :, task[0].chosen] = self._solved(*task)

        list(self.problem.parallel(finish, zip(panels, self._sums(panels), strict=True)))

    def _panels(self, chosen: Indices, negated: Floats) -> Iterator[_Panel]:
        widest = _PANEL_VALUES // min(max(self.problem.expected_rows, 256), BLOCK_ROWS)
        if self._by_responses(len(chosen)):  # There must be enough of them to share out.
            widest = min(widest, max(128, len(chosen) // 16))
        width = widest // TILE_WIDTH * TILE_WIDTH
        bare = replace(self.design, terms=(), weights=None, counts=None)
        for first in range(0, len(chosen), width):
            own = chosen[first : first + width]
            at = slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own
            start = by_response(negated.shape[1], len(own))
            start[:, :, : len(own)] = negated[:, :, at]
            yield _Panel(at, len(own), bare.of_responses(at), start)

    def _task_rows(self, count: int) -> int:
        return max(4, _TASK_VALUES // (max(count, 128) * BLOCK_ROWS)) * BLOCK_ROWS

    def _by_responses(self, count: int) -> bool:
        """Tell whether threads share out the responses in place of the rows."""
        few = max(count, 4 * self._task_rows(count))
        return self.problem.in_memory and self.problem.expected_rows < few

    def _sums(self, panels: Sequence[_Panel]) -> list[Stack]:
        """Make the pass, and return the sums of each panel."""
        problem, rank = self.problem, self.factorization.rank
        count = sum(panel.width for panel in panels)
        matrix = self._combinations[:, : 1 + rank + panels[0].negated.shape[1]]
        parallel: ParallelMap = map
        rows = self._task_rows(count)
        if self._by_responses(count):
            parallel, rows = problem.parallel, problem.expected_rows

        def on_pieces(pieces: Iterator[Piece]) -> list[Stack] | None:
            projectors = [(Projector.of(block, matrix, rank), batch) for block, batch in pieces]

            def on_panel(panel: _Panel) -> Stack:
                sums = by_response(rank + 2, panel.width)
                for projector, batch in projectors:
                    y = Double.side_by_side(panel.design.block(batch).dense)
                    projector.add(y, panel.negated, sums)
                return sums

            return list(parallel(on_panel, panels)) if projectors else None

        return problem.reduce_pieces(
            on_pieces, _merged, width=count // 4 + rank, ordered=False, rows_per_task=rows
        )

    @cached_property
    def _basis(self) -> Stack:
        return self.factorization.inverse[:, self.factorization.kept, : self.design.predictors]

    @cached_property
    def _combinations(self) -> Stack:
        """The rows that a `Projector` takes: a spare one, the basis vectors, and each column."""
        m, rank = self.design.predictors, self.factorization.rank
        matrix = np.zeros((2, 1 + rank + m, self.problem.design.size))
        matrix[:, 1 : 1 + rank, :m], matrix[HIGH, 1 + rank :, :m] = self._basis, np.eye(m)
        return matrix

    @cached_property
    def _penalty_projectors(self) -> list[Projector]:
        matrix = self._combinations.copy()
        matrix[:, :, 0] = 0.0  # These rows have a zero in place of the one.
        blocks = (Block(len(rows.high), [rows]) for rows in self.penalty)
        return [Projector.of(block, matrix, self.factorization.rank) for block in blocks]

    def _penalty_sums(self, negated: Stack, width: int) -> Stack:
        """Return the sums over the penalty's rows, in which every response is zero."""
        sums = by_response(self.factorization.rank + 2, width)
        for projector in self._penalty_projectors:
            projector.add(Double(np.broadcast_to(0.0, (projector.rows, width))), negated, sums)
        return sums

    @cached_property
    def _errors(self) -> tuple[Vector, float, float]:
        """The columns' norms, how far Q is from orthonormal, and the rounding in its entries."""
        lengths = np.hypot.reduce(
            self.factorization.root[HIGH, :, : self.design.predictors], axis=0
        )
        perturbation = ROUNDING * float((np.abs(self._basis[HIGH]) * lengths).sum(axis=1).max())
        departure = self.factorization.amplification**2 + perturbation + EXACT_ERROR
        return lengths, departure**0.5, perturbation

    @property
    def covariance_error(self) -> float:
        """The relative error of the unit standard errors."""
        return 0.5 * self.factorization.amplification**2 + self._errors[2]

    def _solved(self, panel: _Panel, sums: Stack) -> tuple[Matrix, Floats]:
        factorization, m, width = self.factorization, self.design.predictors, panel.width
        corrects, expansion = bool(panel.negated.size), self.problem.design.expansion
        if corrects and self.penalty:
            sums = added(sums, self._penalty_sums(panel.negated, width))
        effects, negated = sums, matmul(-self._basis.mT, sums)
        if corrects:
            negated = added(negated, panel.negated)
            effects = matmul(-factorization.root[:, factorization.kept, :m], negated)
        user = negated if expansion is None else matmul(expansion[:, :m, :m].mT, negated)
        penalized = self._penalty_sums(negated, width) if self.penalty else by_response(0, 0)
        # These are the parts of a `Factor` that `appraise` reads.
        size = m + width + LANES
        root, inverse, report = np.zeros((2, m, size)), np.empty((2, size, m)), np.empty((4, size))
        root[HIGH, factorization.kept, m : m + width] = effects[HIGH, : factorization.rank, :width]
        inverse[:, :m], report[STATUS, :m] = (
            factorization.user_inverse[:, :, :m],
            factorization.kept,
        )
        found = np.zeros((1 + width, m + 5))
        _appraise(
            sums, penalized, negated, user, *self._errors, corrects, root, inverse, report, found
        )
        return found[1:], negated[:, :, :width]


def _merged(ours: list[Stack], theirs: list[Stack]) -> list[Stack]:
    return list(map(added, ours, theirs))


@kernel
def _appraise(
    sums: Stack,
    penalized: Stack,
    negated: Stack,
    user: Stack,
    lengths: Vector,
    amplification: float,
    perturbation: float,
    corrects: bool,
    root: Stack,
    inverse: Stack,
    report: Matrix,
    found: Matrix,
) -> None:
    m, width = len(lengths), len(found) - 1
    _report(sums, penalized, negated, lengths, amplification, width, report)
    for j in range(width):
        for i in range(m):
            inverse[HIGH, m + j, i] = user[HIGH, i, j]
    appraise_into(root, inverse, report, m, amplification, perturbation, found)
    for j in range(width):
        if penalized.shape[1]:  # What the penalty adds to the sum of squares is not residual.
            explained = found[1 + j, EXPLAINED]
            found[1 + j, EXPLAINED] = sqrt(fma(explained, explained, penalized[HIGH, SQUARES, j]))
        magnitude = sums[HIGH, MAGNITUDE, j]
        if not (corrects or magnitude == 0.0 or LEAST < magnitude < MOST):
            found[1 + j, IMPROVABLE] = OUT_OF_RANGE if magnitude < np.inf else NOT_FINITE


@routine
def _report(
    sums: Stack,
    penalized: Stack,
    negated: Stack,
    lengths: Vector,
    amplification: float,
    width: int,
    report: Matrix,
) -> None:
    """Write the norm of each response's residual, and its errors, as `Factor.report` has them."""
    m, rank, zero = len(lengths), sums.shape[1] - 2, broadcast(0.0)
    for j in range(0, width, LANES):
        removed, squares = (zero, zero), entries(sums, rank, j)
        for k in range(rank):
            removed = add_product(removed, entries(sums, k, j), entries(sums, k, j))
        bulk = sqrt(squares[HIGH])
        for i in range(m):
            coefficient = load(negated, (HIGH, i, j))
            bulk = fma(max(coefficient, -coefficient), lengths[i], bulk)
        left, floor = add(squares, scaled(removed, -1.0)), ROUNDING * bulk
        blur = sqrt(amplification * amplification * removed[HIGH] + EXACT_ERROR * squares[HIGH])
        if penalized.shape[1]:  # Unlike the minimum, this part moves with any error in β.
            penalty = entries(penalized, rank, j)
            left = add(left, scaled(penalty, -1.0))
            blur = sqrt(blur * blur + 2.0 * sqrt(penalty[HIGH]) * (amplification * blur + floor))
        store(report, (REMAINDER, m + j), sqrt(max(left[HIGH], zero)))
        store(report, (BLUR, m + j), blur)
        store(report, (FLOOR, m + j), floor)
