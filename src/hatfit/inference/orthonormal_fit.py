"""A fit as robust covariances and influence read it, refined where they need more digits.

The solver stops when the coefficients and their classical errors have 15 digits. That is too few
for 1 − h beside a far row, or for a robust error that is much smaller than the others. Such results
go through `to_full_accuracy`, which measures the fit's rounding and, if need be, corrects it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Protocol, TypeVar

import numpy as np

from hatfit.design.design import Design
from hatfit.engines.problem import Problem
from hatfit.inference.auxiliary import with_responses
from hatfit.inference.estimate import Estimate
from hatfit.inference.likelihood import unconstrained
from hatfit.numerics.arithmetic import HIGH, Stack, stack
from hatfit.numerics.block import Block, take_roots
from hatfit.numerics.compile import kernel
from hatfit.numerics.double import Double
from hatfit.numerics.gram import EXACT_ERROR, ROUNDING
from hatfit.numerics.products import added, combine, matmul, residual_products, times_transposed
from hatfit.numerics.types import Matrix, Vector

T = TypeVar("T")

_MOST_CANCELLATION, _LONGEST = 1e7, 1e100  # Up to these, double-double can square the columns.
_MARGIN = 8.0  # The solver's error bounds exceed its errors by this, and so do those measured here.
_WORST_BASIS = 2e-13  # The direct solver accepts no worse, whatever found the coefficients.
# Refining takes N × rank operations even on sparse rows, so a wide design settles for 12 digits.
_WIDE, _WIDE_TOLERANCE = 100, 1e-12


@dataclass(frozen=True, eq=False)
class OrthonormalFit:
    """Some responses' fits in one orthonormal basis Q, a block at a time. It holds no data.

    Attributes
    ----------
    responses, rows
        Which of the design's responses they are, and how many rows were fitted.
    basis, dual
        The combinations of [1 Φ] that give Q, and Q(QᵀWQ)⁻¹ for the solver's own Q. They differ
        only after refinement.
    residual_rows
        For each response, the combination of [1 Φ y] that gives its residuals, in `units`.
    units, residual_sds
        Powers of two near each response's noise scale, and its residual sd in those.
    basis_error, residual_errors
        How far QᵀWQ is from the identity, and each QᵀWr from zero.
    lengths, cancellation
        Each column's length, and how many times longer the terms of a basis vector are than it.
    tolerance
        The relative error that the fit's `digits` allow.
    final
        Whether no further pass can make it more accurate.
    vector_errors
        After refinement, the rounding in each basis vector. Some may have far less than others.
    """

    design: Design
    responses: Sequence[int]
    rows: int
    basis: Stack
    dual: Stack
    residual_rows: Stack
    units: Vector
    residual_sds: Vector
    basis_error: float
    residual_errors: Vector
    lengths: Vector
    cancellation: float
    tolerance: float
    final: bool
    vector_errors: Vector | None = None

    @staticmethod
    def of(
        estimates: Sequence[Estimate], problem: Problem, responses: Sequence[int]
    ) -> "OrthonormalFit":
        """Take estimates that share a factorisation, with the errors that their solver allows."""
        if estimates[0].solution.n_iter and estimates[0].solution.penalty:
            # This is never refined, and an iteration's error would make small variances zero.
            estimates = list(map(unconstrained, estimates))
        first, m = estimates[0], problem.design.predictors
        factorization, basis = first.factorization, first.basis
        units = np.ldexp(1.0, np.frexp([each.scale for each in estimates])[1])
        rows = stack(len(estimates), m + 1)
        rows[:, :, :m] = np.concatenate([each.solution.negated[:, :, :m] for each in estimates], 1)
        rows[HIGH, :, m] = 1.0
        rows /= units[:, None]

        root = factorization.root[HIGH, :, :m]
        centred = np.hypot.reduce(root[1:], axis=0, initial=0.0)
        lengths, peaks = np.hypot(root[0], centred), np.abs(basis[HIGH, :, :m]).max(0, initial=0.0)
        in_range = lengths.max() < _LONGEST and (lengths[factorization.kept] > 1 / _LONGEST).all()
        cancellation = float((peaks * lengths).max()) if in_range else inf

        allowed = 10.0 ** -np.array([each.solution.digits for each in estimates])
        noise = EXACT_ERROR * (peaks * centred).max() * centred + ROUNDING * lengths
        residual_errors = np.abs(rows[HIGH, :, :m]) @ noise
        if first.solution.n_iter or problem.device:  # These stop at the coefficients' digits.
            residual_errors += allowed / _MARGIN * (np.abs(rows[HIGH, :, :m]) @ lengths)
        return OrthonormalFit(
            problem.design,
            responses,
            first.nobs,
            basis,
            basis,
            rows,
            units,
            np.array([each.residual_sd for each in estimates]) / units,
            min(float(allowed.min()), _WORST_BASIS) / _MARGIN,
            residual_errors,
            lengths,
            cancellation,
            float(allowed.min()),
            final=bool(first.solution.penalty),  # Its basis is orthonormal only with the penalty.
        )

    @staticmethod
    def of_one(estimate: Estimate) -> "OrthonormalFit":
        """Take a single estimate."""
        return OrthonormalFit.of([estimate], estimate.rows, [estimate.response])

    @property
    def rank(self) -> int:
        """The number of basis vectors."""
        return len(self.basis[HIGH])

    @property
    def is_wide(self) -> bool:
        """Whether refining it is too dear for the sake of the last few digits."""
        return self.rank > _WIDE

    @property
    def refined(self) -> bool:
        """Whether it is more accurate than the solver left it."""
        return self.vector_errors is not None

    @property
    def may_square(self) -> bool:
        """Whether products may be summed in the design's own columns, which may be sparse."""
        return self.cancellation < _MOST_CANCELLATION and not self.refined

    def predictors(self, block: Block) -> Block:
        """Return a block's [1 Φ]."""
        return with_responses(block, self.design, [])

    def residuals(self, block: Block) -> Iterator[Double]:
        """Yield each response's unweighted residuals, in `units`."""
        for own, row in self._by_response(block):
            yield combine(own, row)[:, 0]

    def weighted_residuals(self, block: Block) -> Iterator[Double]:
        """Yield each response's w r, in `units`. A row's score is that times its predictors."""
        if block.weights is None:
            return self.residuals(block)
        roots = Double.rows_of(exact_roots(block), block.rows)[0]
        return (residuals * roots * roots for residuals in self.residuals(block))

    def _by_response(self, block: Block) -> Iterator[tuple[Block, Stack]]:
        parts = block.dense[-len(self.design.responses) :]
        columns = [(y, j) for y in parts for j in range(y.high.shape[1] if y.high.ndim > 1 else 1)]
        for k, response in enumerate(self.responses):
            y, j = columns[response]
            own = with_responses(block, self.design, [y[:, j] if y.high.ndim > 1 else y])
            yield own, self.residual_rows[:, k : k + 1]


class Judged(Protocol):
    """A verdict on a result's accuracy."""

    @property
    def error(self) -> float:
        """Its relative error. Infinity means that it must be computed again to tell."""


J = TypeVar("J", bound=Judged)


def to_full_accuracy(
    fit: OrthonormalFit,
    problem: Problem,
    compute: Callable[[OrthonormalFit], T],
    judge: Callable[[T, OrthonormalFit], J],
) -> tuple[T, J, OrthonormalFit]:
    """Compute something from a fit, and again from a better one if its error is too large."""
    result = compute(fit)
    if (verdict := judge(result, fit)).error <= fit.tolerance or fit.final:
        return result, verdict, fit
    fit = _measured(fit, problem)
    if verdict.error == inf:
        result = compute(fit)
    if (verdict := judge(result, fit)).error <= max(fit.tolerance, _WIDE_TOLERANCE * fit.is_wide):
        return result, verdict, fit
    fit = _measured(_refined(fit, problem), problem)
    result = compute(fit)
    return result, judge(result, fit), fit


def _measured(fit: OrthonormalFit, problem: Problem) -> OrthonormalFit:
    """Replace the bounds by the errors themselves, as one arbitrary vector z shows QᵀWQz − z."""
    probe = np.cos(np.square(np.arange(1.0, fit.rank + 1)))[None]
    errors = _MARGIN * np.hypot.reduce(_defects(fit, problem, probe), axis=1, initial=0.0)
    errors += ROUNDING
    return replace(fit, basis_error=float(errors[0]), residual_errors=errors[1:])


def _refined(fit: OrthonormalFit, problem: Problem) -> OrthonormalFit:
    """Take a Newton step on the coefficients, and a Newton-Schulz step on the basis."""
    defects = _defects(fit, problem, np.eye(fit.rank))
    m, steps = fit.design.predictors, matmul(Double(-defects).stacked(), fit.basis)
    rows = fit.residual_rows.copy()
    rows[:, :, :m] = added(rows[:, :, :m], steps[:, fit.rank :, :m])
    step = steps[:, : fit.rank]
    basis, dual = added(fit.basis, step / 2), added(fit.basis, step)
    left = np.square(defects[: fit.rank]).sum()  # The step converges quadratically.
    errors = left + ROUNDING * (np.abs(basis[HIGH, :, :m]) @ fit.lengths)
    return replace(
        fit, basis=basis, dual=dual, residual_rows=rows, final=True, vector_errors=errors
    )


def _defects(fit: OrthonormalFit, problem: Problem, probes: Matrix) -> Matrix:
    """Return a row QᵀWQz − z for each probe z, and then a row QᵀWr for each response."""
    m, vectors = fit.design.predictors, matmul(Double(probes).stacked(), fit.basis)

    def on_block(block: Block, _: object) -> Stack:
        pairs = [(fit.predictors(block), vectors), *fit._by_response(block)]
        return np.concatenate([residual_products(*pair)[:, :, :m] for pair in pairs], axis=1)

    products = problem.reduce(on_block, added, width=0, ordered=False)
    components = Double.rows_of(times_transposed(products, fit.basis, m), fit.rank)
    return (components - Double(np.pad(probes, ((0, len(fit.responses)), (0, 0))))).high


def exact_roots(block: Block) -> Stack:
    """Return each row's √w in double-double, as one row."""
    roots = stack(1, block.rows)
    roots[HIGH, 0, : block.rows] = 1.0 if block.weights is None else block.weights
    if block.weights is not None:
        _take_roots(roots, block.rows, block.weighting)
    return roots


@kernel
def _take_roots(weights: Stack, rows: int, weighting: int) -> None:
    take_roots(weights, rows, weighting)
