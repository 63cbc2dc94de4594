"""A solution read as a statistical estimate: what all further statistics start from."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan, log, nan, sqrt
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hatfit.design.design import Design
from hatfit.engines.cross_products import Sample
from hatfit.engines.problem import Problem
from hatfit.engines.threads import Threads
from hatfit.errors import DataError, HatfitError
from hatfit.inference.sandwich import Sandwich, normalised
from hatfit.inference.statistics import Statistics
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.double import Double
from hatfit.numerics.products import times_transposed
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers import choose, routes
from hatfit.solvers.solution import Factorization, Solution, explained_norm

if TYPE_CHECKING:
    from hatfit.absorb.effects import Absorbed

if TYPE_CHECKING:
    from hatfit.noise.model import FittedNoise

_ALL_CORES = Threads()


class Averages(NamedTuple):
    """What a model keeps of its rows for estimands.

    Attributes
    ----------
    means
        Of the numeric inputs.
    residuals
        If the response is transformed, their quadrature rule: nodes above weights.
    mean_meat
        With absorbed effects and a robust covariance, what `absorbed.mean_meat` returns.
    """

    means: Mapping[str, float] = {}
    residuals: Matrix | None = None
    mean_meat: Vector | None = None


_NO_AVERAGES = Averages()


@dataclass(frozen=True, eq=False)
class Estimate(Statistics):
    """One response's fit.

    Attributes
    ----------
    response
        Which of the design's responses it is.
    problem
        The rows, or None if they are no longer at hand.
    threads
        Those that predictions run on.
    noise
        Any noise model. The problem's rows are then those that it whitened.
    absorbed
        The effects of any absorbed factors. The solution is then that of the within rows.
    minimiser
        The direct solution, if an iteration gave the `solution` and the rows are no longer at hand.
    """

    design: Design
    sample: Sample
    solution: Solution
    response: int = 0
    sandwich: Sandwich | None = None
    problem: Problem | None = None
    threads: Threads = _ALL_CORES
    noise: "FittedNoise | None" = None
    absorbed: "Absorbed | None" = None
    minimiser: Solution | None = None
    averages: Averages = _NO_AVERAGES

    if TYPE_CHECKING:  # For one fit these are numbers.
        df_resid = test_df = residual_sd = scale = rss = r2 = adj_r2 = aic = 0.0

    @property
    def rows(self) -> Problem:
        """The rows, for a statistic that reads them again."""
        if self.problem is None:
            raise HatfitError(
                "this model holds no data, as it was loaded, unpickled or accumulated.\n  It can "
                "predict and report. For residuals and their like, fit it to the data again."
            )
        return self.problem

    def without_data(self) -> "Estimate":
        """Return the estimate as it is saved or pickled."""
        solution = self.solution
        if solution.factorization is None and self.cheap_factorization() is not None:
            trace = self.columns_df if solution.penalty else solution.effective_rank
            solution = solution._replace(factorization=self.factorization, effective_rank=trace)
        elif self._lacks_rank:
            with suppress(HatfitError):
                rank = vars(self).get("_exact_rank") or self._probed_rank
                solution = solution._replace(effective_rank=rank)
        minimiser = self.minimiser
        if solution.history and solution.factorization and self._is_cheap_to_factor:
            with suppress(HatfitError):
                minimiser = self._factored._replace(factorization=solution.factorization)
        return replace(self, solution=solution, problem=None, minimiser=minimiser)

    @cached_property
    def _factored(self) -> Solution:
        found = self.minimiser
        return found or routes.completing(self.solution, self.design, self.problem, self.response)

    @property
    def _lacks_rank(self) -> bool:
        found = self.solution
        return (
            found.factorization is None and found.effective_rank is None and found.penalty is None
        )

    @cached_property
    def _probed_rank(self) -> int | None:
        return (
            self.factorization.rank
            if "_factored" in vars(self)
            else routes.probed_rank(self.problem)
        )

    @cached_property
    def _exact_rank(self) -> int:
        return routes.exact_rank(self.problem)

    @property
    def factorization(self) -> Factorization:
        """The orthonormal basis of the model's columns. If the solver made none, it is made now."""
        factorization = self.solution.factorization or self._factored.factorization
        assert factorization is not None
        return factorization

    @property
    def _is_cheap_to_factor(self) -> bool:
        is_due = self.solution.is_refined or self.design.size <= choose.CHEAP_COLUMNS
        return is_due or "_factored" in vars(self)

    def cheap_factorization(self) -> Factorization | None:
        """Return the factorization if it is at hand, or can be made in a moment."""
        if self._is_cheap_to_factor:
            with suppress(HatfitError):
                return self.factorization
        return self.solution.factorization

    @property
    def coef(self) -> Vector:
        """The coefficients that the user sees."""
        return self.solution.coef[self.design.shown]

    @cached_property
    def se(self) -> Vector:
        """The standard error of each coefficient, or NaN where it is aliased."""
        if self.sandwich is not None:
            return np.where(np.isnan(self.coef), nan, self.errors_of(self.loadings()))
        return np.asarray(self.factorization.unscaled_se[self.design.shown] * self.scale)

    @property
    def nobs(self) -> int:
        """The number of rows, with all their copies."""
        return self.sample.nobs

    @property
    def log_weights(self) -> float:
        """Σ log w."""
        return self.sample.log_weights

    @property
    def penalized(self) -> bool:
        """Whether a ridge or a prior biases the coefficients. Smooths leave the others alone."""
        penalty = self.solution.penalty
        return penalty is not None and penalty.shrinks

    @property
    def constrained(self) -> bool:
        """Whether there are constraints."""
        return self.solution.binding is not None

    @property
    def restricted(self) -> bool:
        """Whether `loglik` is the restricted likelihood."""
        return self.noise is not None and self.noise.likelihood == "REML"

    @property
    def loglik(self) -> float:
        """The log-likelihood that the fit reports, or NaN if its noise model has none."""
        if self.restricted:
            return self.marginal_loglik
        return nan if self.noise and self.noise.likelihood is None else float(super().loglik)

    @property
    def marginal_loglik(self) -> float:
        """The log-likelihood with the coefficients integrated out, over any prior."""
        from hatfit.inference.evidence import log_evidence

        if self.constrained:
            raise HatfitError(
                "a fit with constraints has no evidence, as its prior is not Gaussian."
            )
        absorbed_df = self.absorbed.df if self.absorbed else 0
        return log_evidence(self, self.solution, self.factorization, absorbed_df)

    @property
    def parameters(self) -> float:
        """The number of parameters, in which those of the noise count."""
        return float(super().parameters + (self.noise.count if self.noise else 0))

    @property
    def bic(self) -> float:
        """The Bayesian criterion. A restricted likelihood has only the residual rows."""
        return log(self.nobs - self.restricted * self.rank) * self.parameters - 2.0 * self.loglik

    @property
    def robust_df(self) -> float | None:
        """The degrees of freedom of a robust covariance's tests."""
        return None if self.sandwich is None else self.sandwich.df

    @property
    def rank(self) -> int:
        """The number of independent columns. If the solver did not find it, it is found now."""
        solution = self.solution
        if solution.factorization is not None:
            return solution.factorization.rank
        if solution.penalty is not None:
            return int(np.count_nonzero(~np.isnan(solution.coef)))
        if solution.effective_rank is not None:
            return round(solution.effective_rank)
        return self._probed_rank or self._exact_rank

    @property
    def model_df(self) -> float:
        """The degrees of freedom that the fit uses up, with those of absorbed effects."""
        return self.columns_df + (self.absorbed.df if self.absorbed else 0)

    @property
    def columns_df(self) -> float:
        """Those that the columns use up. They are NaN if it is too wide to tell."""
        solution = self.solution
        if solution.effective_rank is not None:
            return solution.effective_rank
        with suppress(HatfitError):
            return self.rank if solution.penalty is None else self._factored.effective_rank or 0.0
        return nan

    @property
    def explained_norm(self) -> float:
        """See `Solution`. It includes what absorbed effects explain."""
        if self.absorbed is None:
            return self.solution.explained_norm
        return explained_norm(self.absorbed.total_norm, self.solution.residual_norm)

    @property
    def _measured_residual(self) -> float:
        return 0.0 if isnan(self.solution.residual_norm) else self.solution.residual_norm

    @property
    def residual_norm(self) -> float:
        """The root of the weighted residual sum of squares."""
        if isnan(self.solution.residual_norm):
            raise DataError(
                "the residuals are so small beside the response that one pass cannot measure "
                "them to 6 digits.\n  The coefficients are sound. For the rest, give all the rows "
                "to hf.fit, as arrays or as a file, which it can read again."
            )
        return self.solution.residual_norm

    @cached_property
    def basis(self) -> Stack:
        """The combinations of working columns that give the kept basis vectors, one to a row."""
        return np.ascontiguousarray(self.factorization.inverse[:, self.factorization.kept])

    @cached_property
    def exact_effects(self) -> Double:
        """The fitted values' component along each basis vector, or zero where aliased."""
        m = self.design.predictors
        every = times_transposed(self.solution.fitted_row(m), self.factorization.root, m)
        return Double.rows_of(every, m)[0]

    @property
    def effects(self) -> Vector:
        """The same, rounded."""
        return self.exact_effects.high

    @property
    def digits(self) -> float:
        """How many digits of the coefficients, their errors and the residual norm are right."""
        digits = self.solution.digits
        return digits if self.sandwich is None else min(digits, self.sandwich.digits)

    def loadings(self) -> Double:
        """Return each coefficient, one to a row, as a combination of the kept basis vectors."""
        factorization, shown = self.factorization, self.design.shown
        parts = factorization.user_inverse[:, factorization.kept, shown].transpose(0, 2, 1)
        return Double(*np.where(factorization.estimable[shown, None], parts, nan))

    def errors_of(self, combinations: Double) -> Vector:
        """Return the standard error of each row's combination of the kept basis vectors."""
        if self.sandwich is not None:
            return self.scale * self.sandwich.standard_errors(combinations)
        vectors, units = normalised(combinations)
        return np.asarray(self.scale * units * np.sqrt(np.square(vectors.high).sum(axis=1)))

    def covariance(self) -> Matrix:
        """Return the covariance matrix of the coefficients, with NaN for those that are aliased."""
        aliased = np.isnan(self.coef)
        return np.where(aliased | aliased[:, None], nan, self._covariance())

    def _covariance(self) -> Matrix:
        if self.sandwich is not None:
            return self.sandwich.covariance(self.loadings(), self.scale)
        with np.errstate(over="ignore", invalid="ignore"):
            loadings = self.scale * self.loadings().high
            covariance = loadings @ loadings.T
            return np.asarray(covariance / 2 + covariance.T / 2)

    def condition(self) -> float:
        """Return the condition number of the kept, weighted columns, each scaled to length one."""
        binding, m = self.solution.binding, self.design.predictors
        factorization = (binding and binding.free.factorization) or self.factorization
        kept = np.ix_(factorization.kept, factorization.kept)
        inverse, root = (
            factorization.user_inverse[HIGH, :, :m][kept],
            factorization.root[HIGH, :, :m][kept],
        )
        if not len(root):
            return nan
        if factorization.user_inverse is not factorization.inverse:
            from scipy.linalg import solve_triangular

            root = solve_triangular(inverse.T, np.eye(len(root)), check_finite=False)
        # The smallest singular value comes from the inverse, where it is the largest, and accurate.
        lengths = np.hypot.reduce(root, axis=0)
        return _norm(root / lengths) * _norm(inverse * lengths)


def _norm(matrix: Matrix) -> float:
    return sqrt(np.linalg.eigvalsh(matrix @ matrix.T)[-1])
