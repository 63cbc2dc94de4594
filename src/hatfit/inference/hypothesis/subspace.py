"""Subspaces of a model's column space, in the coordinates of its orthonormal basis.

Every F test asks whether the fitted values have a component in some such subspace. The factor's
columns are the design's own in these coordinates, so no test reads the data.
"""

from dataclasses import dataclass
from math import inf, isnan, nan

import numpy as np

from hatfit.errors import HatfitError
from hatfit.inference.auxiliary import regression
from hatfit.inference.estimate import Estimate
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Indices, Mask, Vector

_EXACT = 2.0**-100  # The rounding in vectors that are known to be independent.


@dataclass(frozen=True, eq=False)
class Orthonormal:
    """Gram-Schmidt on some vectors, in order.

    Attributes
    ----------
    kept
        Which of them are independent of the earlier ones.
    vectors, combinations
        A row for each of those: its unit vector, and how that combines the given vectors.
    remainders
        The length of what was new in each of those.
    """

    kept: Mask
    vectors: Stack
    combinations: Stack
    remainders: Vector


def orthonormal(columns: Double, rounding: Vector | None = None) -> Orthonormal:
    """Orthonormalise a matrix's columns. Without their `rounding`, they are all independent."""
    rows, count = columns.high.shape
    block = Block(rows, [columns, Double(np.zeros(rows))])
    rounding = np.full(count, _EXACT) if rounding is None else rounding
    found = regression(lambda each, _: each(block), np.append(0.0, rounding), intercept=False)
    factorization = found.factorization
    assert factorization is not None
    inverse = factorization.inverse[:, factorization.kept]
    return Orthonormal(
        factorization.kept[1:],
        combine(block, inverse).rearranged(np.transpose).stacked(),
        Double.rows_of(inverse, count + 1)[:, 1:].stacked(),
        np.diagonal(factorization.root[HIGH])[factorization.kept],
    )


def columns_of(matrix: Stack, rows: Mask, columns: Indices | range) -> Double:
    """Return part of one of the factorization's matrices."""
    return Double(*np.ascontiguousarray(matrix[:, :, columns][:, rows]))


def effects(estimate: Estimate) -> Stack:
    """Return the fitted values' coordinates, as one row, without rounding them."""
    return estimate.exact_effects[estimate.factorization.kept].stacked()


def entangled(estimate: Estimate, *, as_shown: bool = False) -> Mask:
    """Return which columns of [1 Φ] take part in a relation that aliases one of them.

    They are the working columns or, `as_shown`, the user's.
    """
    design, factorization, m = estimate.design, estimate.factorization, estimate.design.predictors
    aliased = np.append(False, ~factorization.kept[1:])
    lengths = np.hypot.reduce(factorization.root[HIGH, :, :m], axis=0)
    weights = np.abs(factorization.inverse[HIGH, aliased, :m])
    # A share that is no more than the rounding in the whole relation is no share at all.
    rounding = 32 * (weights * lengths * design.precision[:m]).sum(axis=1, keepdims=True)
    least = np.divide(rounding, lengths, out=np.zeros_like(weights), where=lengths > 0)
    if as_shown and design.expansion is not None:
        weights = np.abs(factorization.user_inverse[HIGH, aliased, :m])
        least = least @ np.abs(design.expansion[HIGH, :m, :m])
    return np.asarray(aliased | (weights > least).any(axis=0))


def f_statistic(estimate: Estimate, components: Double, directions: Double | slice) -> float:
    """Return the F statistic for some components being zero, under the fit's covariance.

    `directions` holds their unit vectors, one to a row, or picks their basis vectors.
    """
    count, scale = len(components.high), estimate.scale
    if not count or isnan(scale):
        return nan
    if scale == 0:
        return inf if length(components.high) > 1e-15 * length(estimate.effects) else nan
    if estimate.sandwich is None:
        standard = length(components.high) / scale
        return standard * standard / count
    return estimate.sandwich.wald(components / scale, directions) / count


def length(vector: Vector) -> float:
    """Return the Euclidean length, without overflow."""
    largest = float(np.abs(vector).max(initial=0.0))
    return largest * float(np.sqrt(np.square(vector / largest).sum())) if largest else 0.0


def refuse_constraints(estimate: Estimate, what: str) -> None:
    """Refuse a statistic that takes terms out of the model, which constraints may tie together."""
    if estimate.constrained:
        raise HatfitError(
            f"{what} does not hold for a fit with constraints, as its terms are not free.\n"
            "  Use fit.test, or give hf.compare the fits with and without a term."
        )


def refuse_penalty(estimate: Estimate, what: str) -> None:
    """Refuse a statistic that holds only for coefficients that no penalty biases."""
    if estimate.penalized:
        fit, option = ("ridge fit", "ridge") if estimate.solution.ridge else ("posterior", "prior")
        raise HatfitError(
            f"{what} does not hold for a {fit}, as the penalty biases the coefficients.\n"
            f"  Fit without {option}=, or choose among penalised fits with hf.select."
        )
