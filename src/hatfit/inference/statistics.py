"""The statistics of a fit, from a few numbers. They broadcast over a leading axis of fits."""

from math import inf, log, nan, pi, sqrt
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from hatfit.design.design import Design
from hatfit.inference import distributions
from hatfit.numerics.types import Floats
from hatfit.solvers.solution import total_norm

PerFit: TypeAlias = Any  # A number for one fit, or a vector for a stack of them.


class Statistics:
    """The formulas that `Estimate` and `Estimates` share. They supply these attributes.

    Attributes
    ----------
    coef, se
        The coefficients that the user sees and their standard errors, along the last axis.
    residual_norm, explained_norm
        As in `Solution`.
    nobs, log_weights
        The number of rows, and Σ log w.
    model_df
        The degrees of freedom that the fit uses up.
    robust_df
        Those of a robust covariance's tests, or None for the classical covariance.
    penalized
        Whether the coefficients are biased by a penalty, so that they have no tests.
    """

    if TYPE_CHECKING:  # Each is a field in one subclass, and a property in another.
        design: Design
        coef, se, residual_norm, explained_norm, nobs, log_weights = [cast(PerFit, None)] * 6
        model_df, robust_df, penalized = [cast(PerFit, None)] * 3

    @property
    def known_noise(self) -> bool:
        """Whether the user gave sigma, so that nothing is rescaled."""
        weights = self.design.weights
        return weights is not None and weights.known

    @property
    def df_resid(self) -> PerFit:
        """The degrees of freedom that are left."""
        return self.nobs - self.model_df

    @property
    def test_df(self) -> PerFit:
        """The degrees of freedom of tests and intervals."""
        if self.robust_df is not None:
            return self.robust_df
        return inf if self.known_noise else self.df_resid

    @property
    def residual_sd(self) -> PerFit:
        """The estimated standard deviation of a row of weight one."""
        return self.residual_norm / _sqrt(_if_positive(self.df_resid))

    @property
    def scale(self) -> PerFit:
        """The standard deviation of a row of weight one."""
        return 1.0 if self.known_noise else self.residual_sd

    @property
    def rss(self) -> PerFit:
        """Σ w r²."""
        with np.errstate(over="ignore"):
            return self.residual_norm * self.residual_norm

    @property
    def _measured_residual(self) -> PerFit:
        """The residual norm, or zero where it is too small for one pass to measure."""
        return np.fmax(self.residual_norm, 0.0)

    def _shares(self) -> tuple[PerFit, PerFit]:
        """Return the explained and the residual share of the total sum of squares."""
        explained, residual = self.explained_norm, self._measured_residual
        total = _if_positive(total_norm(explained, residual))
        return (explained / total) * abs(explained / total), (residual / total) * (residual / total)

    @property
    def r2(self) -> PerFit:
        """The share of the sum of squares that is explained: about the mean, or about zero."""
        return self._shares()[0]

    @property
    def adj_r2(self) -> PerFit:
        """R², with each sum of squares divided by its degrees of freedom."""
        total_df = self.nobs - (self.design.intercept or self.design.absorbed is not None)
        return 1.0 - self._shares()[1] * total_df / _if_positive(self.df_resid)

    @property
    def loglik(self) -> PerFit:
        """The log-likelihood, with σ known or at its estimate."""
        sigma = 1.0 if self.known_noise else None
        value = gaussian_loglik(self.residual_norm, self.nobs, self.log_weights, sigma)
        return value if self.known_noise else np.where(self.df_resid <= 0, nan, value)

    @property
    def parameters(self) -> PerFit:
        """The number of parameters, in which an estimated σ counts."""
        return self.model_df + (not self.known_noise)

    @property
    def aic(self) -> PerFit:
        """Akaike's criterion."""
        return 2.0 * self.parameters - 2.0 * self.loglik

    @property
    def bic(self) -> PerFit:
        """The Bayesian criterion."""
        return np.log(self.nobs) * self.parameters - 2.0 * self.loglik

    def testable(self, errors: Floats) -> Floats:
        """Return standard errors with NaN for those that are zero although the fit is not exact.

        Such an error is zero by a constraint or by construction, and says nothing of the noise.
        """
        return np.where((errors == 0) & _column(self._measured_residual != 0), nan, errors)

    @property
    def t(self) -> Floats:
        """Each coefficient over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.coef / (nan if self.penalized else self.testable(self.se)))

    @property
    def p(self) -> Floats:
        """The two-sided p-value for each coefficient being zero."""
        return distributions.two_sided_p(self.t, _column(self.test_df))

    def limits(self, level: float) -> tuple[Floats, Floats]:
        """Return each coefficient's lower confidence limit, and its upper one."""
        reach = _column(distributions.critical_t(level, self.test_df)) * self.testable(self.se)
        return self.coef - reach, self.coef + reach

    def table_columns(self, level: float) -> dict[str, Floats]:
        """Return the columns of a coefficient table that hold numbers."""
        lower, upper = self.limits(level)
        tests = {"t": self.t, "p": self.p}
        return {"coef": self.coef, "se": self.se, **tests, "lower": lower, "upper": upper}


def gaussian_loglik(norm: PerFit, n: PerFit, log_weights: PerFit, sigma: PerFit = None) -> PerFit:
    """Return −½ Σ [r² / σᵢ² + log 2πσᵢ²] from √RSS, with σᵢ² = σ² / wᵢ. By default σ² = RSS / n."""
    with np.errstate(divide="ignore", over="ignore"):
        if sigma is None:
            misfit = n * (1.0 + 2.0 * np.log(norm) - np.log(n))
        else:
            misfit = np.square(norm / sigma) + 2.0 * n * np.log(sigma)
    return -0.5 * (misfit + n * log(2.0 * pi) - log_weights)


def _column(values: PerFit) -> PerFit:
    """Let a number for each fit broadcast against its coefficients."""
    return values[..., None] if isinstance(values, np.ndarray) else values


def _if_positive(values: PerFit) -> PerFit:
    if isinstance(values, np.ndarray):
        return np.where(values > 0, values, nan)
    return values if values > 0 else nan


def _sqrt(values: PerFit) -> PerFit:
    return np.sqrt(values) if isinstance(values, np.ndarray) else sqrt(values)
