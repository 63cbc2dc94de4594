"""The seam for robust covariances: each gives the meat of a sandwich, and the rest is done here.

A meat is a sum of the outer products of some scores, w r x: of rows, of clusters or of windows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, nan
from typing import Protocol

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.inference.estimate import Estimate
from hatfit.inference.orthonormal_fit import OrthonormalFit, to_full_accuracy
from hatfit.inference.sandwich import Sandwich, normalised
from hatfit.inference.symmetric import diagonals, quadratic_forms, rotated
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.double import Double
from hatfit.numerics.gram import ROUNDING, Gram
from hatfit.numerics.types import Matrix, ParallelMap, Vector

FAR = 16.0  # A row is far from the others if 1 / (1 − h) exceeds this.
_ROUGH_CANCELLATION = 1e10  # Up to this, float64 gives a variance well enough to judge it.
_NEGLIGIBLE = 1e-24  # A variance that is surely below this share of the greatest counts as zero.


@dataclass(frozen=True, eq=False)
class Products:
    """For each response, a sum of outer products in the orthonormal basis, and its rounding."""

    sums: Double
    noise: Matrix

    @staticmethod
    def of(
        grams: Sequence[Gram], basis: Stack | None = None, parallel: ParallelMap = map
    ) -> "Products":
        """Take the Gram matrices of scores whose columns a `basis` combines into its vectors.

        Without one, the columns after the ones are in the orthonormal basis already.
        """
        if basis is None:
            basis = Double(np.eye(grams[0].size)[1:]).stacked()
        sums, noise = rotated(grams, basis, parallel)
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
        If given, they are also multiplied by (N − `adjusted`) / (df + `nested_df`).
    df
        The degrees of freedom of tests, if they are not the fit's own.
    inflation
        The most that a score magnifies the rounding in its residual and its leverage.
    far_residuals
        Each response's least |√w r| among the rows that magnify it by more than `FAR`.
    leverage_error
        The greatest relative error in 1 − h, as far as it was known during the pass.
    rounding
        A relative error that no refinement of the fit removes.
    note
        What the summary should say about it.
    """

    name: str
    products: Products | None
    factor: float = 1.0
    adjusted: int | None = None
    df: int | None = None
    inflation: float = 1.0
    far_residuals: Vector | float = inf
    leverage_error: float = inf
    nested_df: int = 0
    note: str = ""
    rounding: float = 0.0

    def correction(self, estimate: Estimate) -> float:
        """Return the whole small-sample factor."""
        if self.adjusted is None:
            return self.factor
        return self.factor * (estimate.nobs - self.adjusted) / (estimate.df_resid + self.nested_df)


class CovarianceEstimator(Protocol):
    """A way to measure the covariance from the residuals."""

    def meat(self, fit: OrthonormalFit, problem: Problem) -> Meat:
        """Make one pass over the rows, for all of `fit.responses`. There may be none."""
        ...


def sandwiches(
    covariance: CovarianceEstimator, estimates: Sequence[Estimate], problem: Problem
) -> list[Sandwich]:
    """Return the covariance of each of a problem's responses: one pass for each factorisation."""
    sharing: dict[tuple[int, bool], list[int]] = {}
    for k, estimate in enumerate(estimates):
        sharing.setdefault((id(estimate.factorization), _has_scores(estimate)), []).append(k)
    found: dict[int, Sandwich] = {}
    for (_, has_scores), responses in sharing.items():
        own = [estimates[k] for k in responses]
        measure = _measured if has_scores else _unmeasured
        found.update(zip(responses, measure(covariance, own, problem, responses), strict=True))
    return [found[k] for k in range(len(estimates))]


def _has_scores(estimate: Estimate) -> bool:
    return bool(estimate.df_resid > 0 and estimate.residual_norm and estimate.rank)


def _unmeasured(
    covariance: CovarianceEstimator,
    estimates: Sequence[Estimate],
    problem: Problem,
    _: Sequence[int],
) -> list[Sandwich]:
    first = estimates[0]
    meat = covariance.meat(OrthonormalFit.of(estimates[:1], problem, []), problem)
    value = 0.0 if first.df_resid > 0 else nan
    constant = Sandwich.constant(meat.name, first.rank, value, _df(meat, first))
    correction = meat.correction(first) if first.df_resid > 0 else nan
    return [replace(constant, estimator=covariance, correction=correction)] * len(estimates)


def _measured(
    covariance: CovarianceEstimator,
    estimates: Sequence[Estimate],
    problem: Problem,
    places: Sequence[int],
) -> list[Sandwich]:
    first = estimates[0]
    loadings = normalised(
        first.loadings()[first.factorization.unscaled_se[first.design.shown] > 0]
    )[0]

    def compute(fit: OrthonormalFit) -> tuple[Meat, Matrix]:
        meat = covariance.meat(fit, problem)
        assert meat.products is not None
        return meat, quadratic_forms(loadings, meat.products.sums, _ROUGH_CANCELLATION)

    def judge(found: tuple[Meat, Matrix], fit: OrthonormalFit) -> _Accuracy:
        return _accuracy(*found, np.square(loadings.high).T, fit)

    fit = OrthonormalFit.of(estimates, problem, places)
    found, accuracy, fit = to_full_accuracy(fit, problem, compute, judge)
    meat = found[0]
    assert meat.products is not None
    correction, errors = meat.correction(first), np.maximum(accuracy.errors, meat.rounding)
    factors = correction * np.square(fit.units / [each.scale for each in estimates])
    digits = 0.0 - np.round(np.log10(np.clip(errors, 1e-15, 1.0)), 1)
    sums, noise, df = meat.products.sums, accuracy.noise, _df(meat, first)
    sums *= Double(factors[:, None, None])
    shared = meat.note, covariance, correction
    return [
        Sandwich(meat.name, sums[k].rearranged(np.copy), factors[k] * noise[k], df, own, *shared)
        for k, own in enumerate(digits.tolist())
    ]


def _df(meat: Meat, estimate: Estimate) -> float:
    if meat.df is not None:
        return meat.df
    return inf if estimate.known_noise else estimate.df_resid


@dataclass(frozen=True, slots=True)
class _Accuracy:
    """How sure a meat is, with a row for each response.

    Attributes
    ----------
    noise
        The variance along each basis vector that rounding alone could give.
    errors
        The relative error of the worst standard error that is not zero.
    error
        The greatest of those, or 1 if a variance is within its noise and that is not negligible.
    """

    noise: Matrix
    errors: Vector
    error: float


def _accuracy(meat: Meat, variances: Matrix, squares: Matrix, fit: OrthonormalFit) -> _Accuracy:
    """Judge the coefficients' variances. `squares` has a column of squared loadings for each."""
    assert meat.products is not None
    greatest, lengths = diagonals(meat.products.sums).max(axis=1), squares.sum(axis=0)
    # So far can the fit's own rounding move the standard error along a unit vector.
    drift = fit.basis_error * np.sqrt(greatest) + fit.residual_errors * min(meat.inflation, FAR)
    noise = meat.products.noise + np.square(drift)[:, None]
    least, doubtful = noise @ squares, False
    if (zero := variances <= least).any():
        doubtful = bool((least > _NEGLIGIBLE * fit.rank * greatest[:, None] * lengths)[zero].any())
        variances = np.where(zero, inf, variances)
    sensitivity = np.sqrt((lengths / variances).max(axis=1))
    errors = (meat.products.noise @ squares / variances).max(axis=1) / 2 + drift * sensitivity
    if meat.inflation == inf:
        return _Accuracy(noise, errors, inf)
    if meat.inflation > 1:  # A far row's share is as accurate as its own residual and 1 − h.
        with np.errstate(divide="ignore"):
            gain = np.minimum(np.divide(1.0, meat.far_residuals), meat.inflation * sensitivity)
        in_leverage = min(meat.leverage_error, fit.basis_error * meat.inflation)
        errors = np.maximum(errors, in_leverage + fit.residual_errors * gain)
    return _Accuracy(noise, errors, 1.0 if doubtful else float(errors.max()))
