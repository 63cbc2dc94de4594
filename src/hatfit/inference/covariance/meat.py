"""The seam for robust covariances: each gives the meat of a sandwich, and the rest is done here.

A meat is a sum of the outer products of some scores, w r x: of rows, of clusters or of windows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, nan
from typing import Protocol

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.inference.covariance.sandwich import Sandwich, normalised
from hatfit.inference.covariance.symmetric import congruent, diagonals, quadratic_forms
from hatfit.inference.estimate import Estimate
from hatfit.inference.orthonormal_fit import OrthonormalFit, to_full_accuracy
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.double import Double
from hatfit.numerics.gram import ROUNDING, Gram
from hatfit.numerics.products import times_transposed
from hatfit.numerics.scaling import NOISE, SCALE
from hatfit.numerics.types import Matrix, Spread, Vector

FAR = 16.0  # A row is far from the others if 1 / (1 − h) exceeds this.
_ROUGH_CANCELLATION = 1e10  # Up to this, float64 gives a variance well enough to judge it.
_NEGLIGIBLE = 1e-24  # A variance that is surely below this share of the greatest counts as zero.


@dataclass(frozen=True, eq=False)
class Products:
    """For each response, a sum of outer products in the orthonormal basis, and its rounding."""

    sums: Double
    noise: Matrix

    @staticmethod
    def of(grams: Sequence[Gram], basis: Stack | None = None, spread: Spread = map) -> "Products":
        """Take the Gram matrices of scores whose columns a `basis` combines into its vectors.

        Without one, the columns after the ones are in the orthonormal basis already.
        """
        size = grams[0].size
        if basis is None:
            basis = Double(np.eye(size - 1, size, 1)).stacked()
        matrices = np.stack([gram.matrix[:, :size, :size] for gram in grams], axis=1)
        facts = np.stack([gram.facts[:, :size] for gram in grams], axis=1)
        means = Double.rows_of(times_transposed(matrices[:, :, 0], basis, size), basis.shape[1])
        scales = facts[SCALE]
        # With the centred products as L + Lᵀ, every factor of the rotation is triangular.
        halved = np.tri(size) - np.eye(size) / 2
        halved[:, 0] = 0.0
        lower = np.where(halved > 0, matrices.swapaxes(2, 3), 0.0)
        lower *= halved / scales[:, None]
        lower /= scales[:, :, None]
        half = congruent(basis, Double(*lower), spread)
        sums = half + half.rearranged(lambda part: part.swapaxes(1, 2))
        sums += means[:, None] * means[:, :, None]
        noise = (facts[NOISE] / scales / scales)[:, 1:] @ np.square(basis[HIGH, :, 1:size]).T
        return Products(sums, noise + 4 * ROUNDING * diagonals(sums))


@dataclass(frozen=True, eq=False)
class Meat:
    """What a covariance measures.

    Attributes
    ----------
    products
        None if there were no responses to measure.
    factor
        What they are to be multiplied by.
    adjusted
        If given, they are also multiplied by (N − `adjusted`) / df.
    df
        The degrees of freedom of tests, if they are not the fit's own.
    inflation
        The most that a score magnifies the rounding in its residual and its leverage.
    far_residuals
        Each response's least |√w r| among the rows that magnify it by more than `FAR`.
    """

    name: str
    products: Products | None
    factor: float = 1.0
    adjusted: int | None = None
    df: int | None = None
    inflation: float = 1.0
    far_residuals: Vector | float = inf


class Covariance(Protocol):
    """A way to measure the covariance from the residuals."""

    def meat(self, fit: OrthonormalFit, problem: Problem) -> Meat:
        """Make one pass over the rows, for all of `fit.responses`. There may be none."""
        ...


def sandwiches(
    covariance: Covariance, estimates: Sequence[Estimate], problem: Problem
) -> list[Sandwich]:
    """Return the covariance of each of a problem's responses: one pass for each factorisation."""
    sharing: dict[tuple[int, bool], list[int]] = {}
    for k, estimate in enumerate(estimates):
        sharing.setdefault((id(estimate.geometry), _has_scores(estimate)), []).append(k)
    found: dict[int, Sandwich] = {}
    for (_, has_scores), responses in sharing.items():
        own = [estimates[k] for k in responses]
        measure = _measured if has_scores else _unmeasured
        found.update(zip(responses, measure(covariance, own, problem, responses), strict=True))
    return [found[k] for k in range(len(estimates))]


def _has_scores(estimate: Estimate) -> bool:
    return bool(estimate.df_resid > 0 and estimate.residual_norm and estimate.rank)


def _unmeasured(
    covariance: Covariance, estimates: Sequence[Estimate], problem: Problem, _: Sequence[int]
) -> list[Sandwich]:
    first = estimates[0]
    meat = covariance.meat(OrthonormalFit.of(estimates[:1], problem, []), problem)
    value = 0.0 if first.df_resid > 0 else nan
    return [Sandwich.constant(meat.name, first.rank, value, _df(meat, first))] * len(estimates)


def _measured(
    covariance: Covariance, estimates: Sequence[Estimate], problem: Problem, places: Sequence[int]
) -> list[Sandwich]:
    first = estimates[0]
    loadings = normalised(first.loadings()[first.geometry.kept[first.design.shown]])[0]

    def compute(fit: OrthonormalFit) -> _Variances:
        return _Variances.of(covariance.meat(fit, problem), loadings)

    fit = OrthonormalFit.of(estimates, problem, places)
    found, fit = to_full_accuracy(fit, problem, compute, _Variances.worst_error)
    meat, noise = found.meat, found.noise(fit)
    factors = meat.factor * np.square(fit.units / [each.scale for each in estimates])
    if meat.adjusted is not None:
        factors *= (first.sample.rows - meat.adjusted) / first.df_resid
    sums, df = found.products.sums * Double(factors[:, None, None]), _df(meat, first)
    digits = np.round(-np.log10(np.clip(found.errors(fit), 1e-15, 1.0)), 1).tolist()
    return [
        Sandwich(meat.name, sums[k].rearranged(np.copy), factors[k] * noise[k], df, digits[k] + 0.0)
        for k in range(len(estimates))
    ]


def _df(meat: Meat, estimate: Estimate) -> float:
    if meat.df is not None:
        return meat.df
    return inf if estimate.known_noise else estimate.df_resid


@dataclass(frozen=True, eq=False)
class _Variances:
    """The coefficients' variances under a meat, a row for each response, and how sure they are."""

    meat: Meat
    products: Products
    values: Matrix
    squared_loadings: Matrix

    @staticmethod
    def of(meat: Meat, loadings: Double) -> "_Variances":
        assert meat.products is not None
        values = quadratic_forms(loadings, meat.products.sums, _ROUGH_CANCELLATION)
        return _Variances(meat, meat.products, values, np.square(loadings.high).T)

    def _drift(self, fit: OrthonormalFit) -> Matrix:
        """Return how far the fit's rounding can move the standard error along a unit vector."""
        greatest = np.sqrt(diagonals(self.products.sums).max(axis=1))
        drift = fit.basis_error * greatest + fit.residual_errors * min(self.meat.inflation, FAR)
        return np.asarray(drift[:, None])

    def noise(self, fit: OrthonormalFit) -> Matrix:
        """Return the variance along each basis vector that rounding alone could give."""
        return np.asarray(self.products.noise + np.square(self._drift(fit)))

    def errors(self, fit: OrthonormalFit) -> Vector:
        """Return the relative error of each response's worst standard error that is not zero."""
        squares = self.squared_loadings
        values = np.where(self.values > self.noise(fit) @ squares, self.values, inf)
        errors = self.products.noise @ squares / (2 * values)
        sensitivity, inflation = np.sqrt(squares.sum(axis=0) / values), self.meat.inflation
        errors += self._drift(fit) * sensitivity
        # A far row's share of a variance is as accurate as its own residual and 1 − h.
        with np.errstate(divide="ignore"):
            gain = np.minimum(
                np.divide(1.0, self.meat.far_residuals), inflation * sensitivity.max(1)
            )
        own = fit.basis_error * inflation + fit.residual_errors * gain
        return np.asarray(np.maximum(errors.max(axis=1), own))

    def worst_error(self, fit: OrthonormalFit) -> float:
        """Return the greatest of those, or more if a variance that looks like zero may not be."""
        if self.meat.inflation == inf:
            return inf
        squares = self.squared_loadings
        noise = self.noise(fit) @ squares
        greatest = diagonals(self.products.sums).max(axis=1)[:, None] * squares.sum(axis=0)
        doubtful = (self.values <= noise) & (noise > _NEGLIGIBLE * fit.rank * greatest)
        return 1.0 if doubtful.any() else float(self.errors(fit).max())
