"""A robust covariance, and the standard errors and Wald statistics that follow from it."""

from dataclasses import dataclass
from functools import cached_property
from math import nan

import numpy as np

from hatfit.inference.symmetric import cholesky, congruent, quadratic_forms
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.double import Double
from hatfit.numerics.products import times_transposed
from hatfit.numerics.types import Matrix, Vector

_FLOAT_CANCELLATION = 3.0  # A variance whose terms cancel by no more keeps 15 digits in float64.


@dataclass(frozen=True, eq=False)
class Sandwich:
    """A covariance other than the classical one, in units of `Estimate.scale`.

    Its methods take combinations of the kept basis vectors, one to a row.

    Attributes
    ----------
    meat
        The covariance of the response's components along the kept basis vectors. Classically it
        is the identity. It is in double-double, since a precise estimate may be the difference of
        two noisy components.
    noise
        The rounding in each of its variances. A variance within its rounding is zero by
        construction, as that of a cluster's own dummy can be.
    df
        The degrees of freedom of tests and intervals.
    digits
        How many digits of the coefficients' standard errors are right.
    note
        What the summary should say about it.
    estimator, correction
        The `CovarianceEstimator` that measured it, and the small-sample factor. They are not saved.
    """

    name: str
    meat: Double
    noise: Vector
    df: float
    digits: float = 15.0
    note: str = ""
    estimator: object = None
    correction: float = 1.0

    @staticmethod
    def constant(name: str, rank: int, value: float, df: float) -> "Sandwich":
        """Return that of an exact fit, which is 0, or of one with nothing left over, NaN."""
        return Sandwich(name, Double(np.full((rank, rank), value)), np.zeros(rank), df)

    def standard_errors(self, combinations: Double) -> Vector:
        """Return the standard error of each combination."""
        return np.asarray(standard_errors(combinations, self.meat[None], self.noise[None])[0])

    def covariance(self, combinations: Double, scale: float) -> Matrix:
        """Return the covariance matrix of some combinations, for a noise scale."""
        vectors, units = normalised(combinations)
        variances, v = _variances(vectors, self.meat[None], self.noise[None])[0], vectors.high
        if (_FLOAT_CANCELLATION * variances < np.square(v) @ self.meat.high.diagonal()).any():
            products = congruent(vectors.stacked(), self.meat).high
        else:
            products = v @ self.meat.high @ v.T
        with np.errstate(over="ignore", invalid="ignore"):
            units = scale * units * (variances != 0)
            products = products * units * units[:, None]
            return np.asarray(products / 2 + products.T / 2)

    def wald(self, values: Double, directions: Double | slice) -> float:
        """Return vᵀC⁻¹v, where C is the covariance along some unit vectors or basis vectors.

        It is NaN if C is singular, as it is with too few clusters.
        """
        if isinstance(directions, slice):
            covariance, noise = self.meat[directions, directions], self.noise[directions]
        else:
            covariance = congruent(directions.stacked(), self.meat)
            noise = np.square(directions.high) @ self.noise
        if not np.isfinite(covariance.high).all():
            return nan
        factor, count = cholesky(covariance, noise), len(noise)
        if not factor.kept[1:].all():
            return nan
        whitened = times_transposed(values.stacked(), factor.inverse[:, 1 : count + 1, 1:], count)
        return float(np.square(whitened[HIGH, 0, :count]).sum())

    @cached_property
    def is_singular(self) -> bool:
        """Whether some combination's variance is within its rounding."""
        is_finite = np.isfinite(self.meat.high).all()
        return bool(is_finite and not cholesky(self.meat, self.noise).kept[1:].all())

    @cached_property
    def root(self) -> Stack:
        """A matrix F for which FᵀF is the meat, so that a standard error is a length.

        A singular meat has its rounding added. Dropping a pivot would cost the root of that.
        """
        if not np.isfinite(self.meat.high).all():
            return self.meat.stacked()
        meat = self.meat + Double(np.diag(self.noise)) if self.is_singular else self.meat
        factor = cholesky(meat, self.noise / 2)
        return Double.rows_of(factor.root, factor.size)[1 : factor.size, 1:].stacked()


def standard_errors(combinations: Double, meats: Double, noise: Matrix) -> Matrix:
    """Return a row of standard errors for each meat. Each may have its own combinations."""
    vectors, units = normalised(combinations)
    return np.asarray(units * np.sqrt(_variances(vectors, meats, noise)))


def _variances(vectors: Double, meats: Double, noise: Matrix) -> Matrix:
    variances = quadratic_forms(vectors, meats, _FLOAT_CANCELLATION)
    return np.where(
        variances <= (np.square(vectors.high) @ noise[..., None])[..., 0], 0.0, variances
    )


def normalised(combinations: Double) -> tuple[Double, Vector]:
    """Divide each row by a power of two, so that its squares stay in range. Return those too."""
    units = np.ldexp(0.5, np.frexp(np.abs(combinations.high).max(axis=-1, initial=0.0))[1])
    return combinations.rearranged(lambda part: part / units[..., None]), units
