"""Covariances that are measured from the rows' scores, w r x, instead of assumed.

Each is the sum of the outer products of some scores: of rows, of clusters or of windows of rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, nan

import numpy as np

from hatfit.data.source import Batch
from hatfit.errors import DataError
from hatfit.inference.diagnostics.leverage import Leverage, basis_rows, is_tame
from hatfit.inference.estimate import Estimate, Sandwich
from hatfit.inference.residuals import visitor
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import ROOTS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import matmul, transformed
from hatfit.numerics.scaling import SCALE
from hatfit.numerics.types import Matrix, Spread, Vector

_LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}


@dataclass(frozen=True, eq=False)
class Rotation:
    """Carries sums of outer products into the orthonormal basis.

    It is cheapest to rotate the sum once. That squares the condition number, so where it would
    cost digits each row is rotated `early`.
    """

    basis: Stack
    early: bool

    def prepared(self, block: Block) -> Block:
        """Return the block whose Gram matrix `meat` needs."""
        return transformed(block, self.basis) if self.early else block

    def meat(self, gram: Gram, spread: Spread = map) -> Matrix:
        """Return the sum in the orthonormal basis."""
        if self.early:
            return products(gram)[1:, 1:]
        size, rank = gram.size, self.basis.shape[1]
        along = matmul(self.basis, Double.rows_of(gram.matrix, size)[0, :, None].stacked())
        scaled = Double.rows_of(self.basis, size)[:, 1:]
        basis = scaled.rearranged(lambda part: part / gram.facts[SCALE, 1:size]).stacked()
        # With the products as L + Lᵀ, every factor is triangular. Reversed, the rows of (BL)ᵀ end
        # in their zeros, which then cost nothing.
        half = Double.columns_of(matmul(basis, _lower_half(gram).stacked(), spread), size - 1)
        both = Double.rows_of(matmul(basis, half[:, ::-1].stacked(), spread), rank)[:, ::-1]
        centred = both + both.rearranged(np.transpose)
        return np.asarray(centred.high + np.outer(along[HIGH, :, 0], along[HIGH, :, 0]))


def _lower_half(gram: Gram) -> Double:
    """Return the lower triangular L for which L + Lᵀ holds the centred, scaled products."""
    count = gram.size - 1
    below = np.tri(count, dtype=bool)
    lower = np.where(below, gram.matrix[:, 1 : gram.size, 1 : gram.size].transpose(0, 2, 1), 0.0)
    return Double(*lower * (1.0 - np.eye(count) / 2))


def products(gram: Gram) -> Matrix:
    """Return the plain products of all a Gram matrix's columns, which must be of moderate size."""
    means, scales = gram.matrix[HIGH, 0, : gram.size], gram.facts[SCALE, 1 : gram.size]
    total, lower = np.outer(means, means), _lower_half(gram).high
    total[1:, 1:] += (lower + lower.T) / scales / scales[:, None]
    return total


def scorer(estimate: Estimate) -> Callable[[Block, Batch], Vector]:
    """Return the function that gives each row's w r, in units of the noise. It holds no data."""
    visit_of, scale = visitor(estimate), estimate.scale

    def factors(block: Block, batch: Batch) -> Vector:
        scaled = visit_of(block, batch).scaled(scale)
        return scaled if block.weights is None else scaled * block.roots()

    return factors


def has_scores(estimate: Estimate) -> bool:
    """Tell whether there are residuals to measure a covariance by, and coefficients to have one."""
    return bool(estimate.df_resid > 0 and estimate.residual_norm and estimate.rank)


def sandwich(
    estimate: Estimate, name: str, meat: Matrix | None, df: float | None = None
) -> Sandwich:
    """Wrap a meat. Without one it is zero for an exact fit, and NaN if nothing is left over."""
    if meat is None:
        meat = np.full((estimate.rank, estimate.rank), 0.0 if estimate.df_resid > 0 else nan)
    if df is None:
        df = inf if estimate.known_noise else estimate.df_resid
    return Sandwich(name, meat / 2 + meat.T / 2, df)


def heteroskedastic(kind: str, estimate: Estimate) -> Sandwich:
    """Return HC0, HC1, HC2 or HC3, which let each row have its own variance."""
    if not has_scores(estimate):
        return sandwich(estimate, kind, None)
    rotation, scores = Rotation(basis_rows(estimate), not is_tame(estimate)), scorer(estimate)
    power = _LEVERAGE_POWERS[kind]
    leverage = Leverage.of(estimate) if power else None

    def reweighted(block: Block, batch: Batch) -> Block:
        roots = np.abs(scores(block, batch))
        if leverage is not None:
            roots /= _below_one(leverage(block), batch, kind) ** power
        return rotation.prepared(replace(block, weights=roots, weighting=ROOTS))

    width = estimate.rank if rotation.early else 4 if leverage is None else leverage.width
    meat = rotation.meat(estimate.rows.gram_of(reweighted, width=width), estimate.rows.spread)
    if kind == "HC1":
        meat *= estimate.sample.rows / estimate.df_resid
    return sandwich(estimate, kind, meat)


def _below_one(leverage: Vector, batch: Batch, kind: str) -> Vector:
    """Return 1 − h, which must not be zero."""
    if leverage[row := int(leverage.argmax())] == 1.0:
        raise DataError(
            f"{kind} is undefined, as {batch.place(row)} has leverage 1: it decides a coefficient "
            'alone, as the only row of a level does.\n  Leave out that row, or use cov="HC1".'
        )
    return 1.0 - leverage
