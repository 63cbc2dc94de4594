"""Robust errors of what includes absorbed effects: their average, and those of given levels.

They are those of the fit with dummies, with one exception. The residuals of a level that is nested
in a cluster add up to zero, so a sandwich finds no error in its effect. It gets the classical
one.
"""

from dataclasses import dataclass, replace
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array, hstack

from hatfit.absorb.absorption import absorption_of
from hatfit.absorb.variance import EffectsVariance
from hatfit.data.source import Batch
from hatfit.engines.grouping.keys import groups_of
from hatfit.errors import HatfitError
from hatfit.inference import residuals
from hatfit.inference.covariance.clusters import Clustered
from hatfit.inference.covariance.heteroskedastic import LEVERAGE_POWERS, Heteroskedastic
from hatfit.inference.covariance.meat import CovarianceEstimator
from hatfit.inference.estimate import Estimate
from hatfit.inference.leverage import basis_rows, coordinates, leverage
from hatfit.inference.orthonormal_fit import OrthonormalFit
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import Block
from hatfit.numerics.products import combine
from hatfit.numerics.types import Array, Indices, Matrix, Vector

_MOST_PAIRS = 50_000_000  # Of levels that share a cluster.
_MEAN_MEATS = WeakKeyDictionary[Estimate, Vector]()  # Each takes a pass.


def mean_meat(estimate: Estimate) -> Vector:
    """Return the row that the constant would have in the meat, with its own variance last."""
    if (saved := estimate.averages.mean_meat) is not None:
        return saved
    if estimate not in _MEAN_MEATS:
        _MEAN_MEATS[estimate] = _measured(estimate)
    return _MEAN_MEATS[estimate]


def _measured(estimate: Estimate) -> Vector:
    sandwich, absorbed = estimate.sandwich, estimate.absorbed
    assert absorbed is not None
    classical = np.append(np.zeros(estimate.rank), 1.0)
    if sandwich is None or not estimate.scale > 0:
        return classical
    if sandwich.estimator is None:  # A group whose rows leave this covariance undefined.
        return np.full(len(classical), np.nan)
    fit, problem = OrthonormalFit.of_one(estimate), estimate.rows
    basis = np.pad(fit.basis, ((0, 0), (0, 1), (0, 0)))
    basis[HIGH, -1, 0] = 1 / absorbed.root_weight  # The within columns are orthogonal to it.
    estimator = cast(CovarianceEstimator, sandwich.estimator)
    meat = estimator.meat(replace(fit, basis=basis, dual=basis), problem)
    assert meat.products is not None
    if meat.nested_df:
        return classical
    factor = meat.correction(estimate) * (fit.units[0] / estimate.scale) ** 2
    return np.asarray(factor * meat.products.sums.high[0, -1])


@dataclass(frozen=True, eq=False)
class RobustEffects:
    """The robust variance of predictions at given levels.

    A prediction is Σ wᵢ aᵢ yᵢ, with aᵢ = z·zᵢ + [row i is in its group] / (the group's weight).
    Here z holds a row's coordinates in the orthonormal basis, and then its Rᵀu.

    Attributes
    ----------
    meat, crossed, squares
        The products of the clusters' total scores: in z with z, in each group with the basis and
        the other levels, and in each group with itself.
    nested
        The variance of each level that is nested in a cluster, and zero for the others.
    """

    effects: EffectsVariance
    basis: Stack
    meat: Matrix
    crossed: Any
    squares: Vector
    nested: Vector

    @staticmethod
    def of(estimate: Estimate) -> "RobustEffects":
        """Sum the scores of the basis vectors and of all the indicators."""
        absorption, sandwich = absorption_of(estimate.rows), estimate.sandwich
        assert sandwich is not None
        clusters, power = _clusters(sandwich.estimator, absorption.batch)
        effects, levels, basis = absorption.variance, absorption.levels, basis_rows(estimate)
        scores = residuals.each_row(estimate, lambda visit: visit.scaled(estimate.scale or np.inf))
        scores *= np.sqrt(sandwich.correction) / ((1 - leverage(estimate)) ** power if power else 1)
        counts = estimate.design.copies(absorption.batch)
        if counts is not None and isinstance(sandwich.estimator, Clustered):
            scores *= np.sqrt(counts)  # A row's copies share its cluster. Its weight has the rest.
        rows = residuals.each_row(estimate, lambda v: coordinates(v.block, basis), width=len(basis))
        own = _totals(clusters, np.arange(len(rows))[:, None], scores, len(rows)) @ rows
        weights = np.ones(len(rows)) if absorption.weights is None else absorption.weights
        scores *= np.sqrt(weights)

        nested, (groups, others) = np.zeros(len(levels.counts)), effects.split(levels.codes)
        for k in (k for k in range(len(levels)) if levels.is_nested(k, clusters)):
            totals = np.bincount(levels.codes[:, k], weights, len(nested))
            np.divide(1.0, totals, out=nested, where=totals > 0)
        by_group = _totals(clusters, groups[:, None], scores, len(effects.reciprocals))
        if nested[levels.span(effects.largest)].any():
            by_group = csr_array(by_group.shape)
        if np.square(np.diff(by_group.indptr), dtype=float).sum() > _MOST_PAIRS:
            raise _refusal("clusters that each hold so many absorbed levels")

        # The other indicators are less their groups' means. Forming those would fill them in.
        raw = hstack([csr_array(own), _totals(clusters, others, scores, len(effects.root))], "csr")
        means = hstack([csr_array((len(effects.reciprocals), estimate.rank)), effects.means], "csr")
        within, mixed = by_group.T @ by_group, by_group.T @ raw
        crossed = csr_array(mixed - within @ means)
        meat = (raw.T @ raw - mixed.T @ means - means.T @ crossed).toarray()
        return RobustEffects(effects, estimate.basis, meat, crossed, within.diagonal(), nested)

    def __call__(self, block: Block, codes: Array) -> Vector:
        """Return the standard errors at some within rows and levels, in units of the scale."""
        effects, unit = self.effects, self.effects.absorption.unit
        rows, variances = combine(block, self.basis).high * unit, self.nested[codes].max(axis=1)
        for start, groups, v in effects.coordinates(codes):
            own, shares = slice(start, start + len(groups)), effects.reciprocals[groups]
            z = np.hstack([rows[own], v @ effects.root.T])
            linear = z @ self.meat + 2 * shares[:, None] * self.crossed[groups].toarray()
            variances[own] += (linear * z).sum(axis=1) + shares * shares * self.squares[groups]
        return np.asarray(np.sqrt(np.maximum(variances, 0.0)) / unit)


def _clusters(estimator: object, batch: Batch) -> tuple[Indices, float]:
    """Return each row's cluster, and the power of 1 − h that divides its score."""
    if isinstance(estimator, Heteroskedastic):
        return np.arange(len(batch)), LEVERAGE_POWERS[estimator.kind]
    if isinstance(estimator, Clustered) and len(estimator.columns) == 1:
        return groups_of([batch.columns[estimator.columns[0]]])[0], 0.0
    raise _refusal("several ways of clustering, or Newey-West errors")


def _refusal(case: str) -> HatfitError:
    return HatfitError(
        f"there is no interval at given absorbed levels with {case}.\n"
        "  Cluster by the absorbed unit alone, or use fit.means, which averages over the levels."
    )


def _totals(clusters: Indices, columns: Array, scores: Vector, width: int) -> Any:
    """Add each row's score to its cluster's entry in each of its columns."""
    count = columns.shape[1]
    places = clusters.repeat(count), columns.ravel()
    return csr_array((scores.repeat(count), places), (int(clusters.max()) + 1, width))
