"""The numbers that a fit reports without reading its data again."""

from functools import cached_property
from math import nan
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from hatfit.arguments import whole
from hatfit.data.frames import make_table
from hatfit.inference import distributions
from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis.overall import overall_df, overall_f
from hatfit.numerics.types import Array, Matrix, Vector

if TYPE_CHECKING:
    from hatfit.model.bases import Bases

A = TypeVar("A", bound=Array)


def frozen(array: A) -> A:
    """Make an array read-only, so that a result cannot be changed by accident."""
    array.setflags(write=False)
    return array


class Results:
    """Estimates, measures of quality, and facts about the sample and the solver."""

    _estimate: Estimate
    _pandas: bool

    def __init__(self, estimate: Estimate, *, pandas: bool = False) -> None:
        vars(self).update(_estimate=estimate, _pandas=pandas)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"a fit is immutable, so its {name!r} cannot be changed")

    __delattr__ = __setattr__

    @cached_property
    def coef(self) -> Vector:
        """The coefficients, intercept first. An aliased one is NaN."""
        return frozen(self._estimate.coef)

    @property
    def names(self) -> list[str]:
        """The name of each coefficient."""
        return list(self._estimate.design.names)

    @property
    def basis(self) -> "Bases":
        """What each basis learned, by its label: its `centers`, `widths`, `knots` and so on.

        Examples
        --------
        >>> import hatfit as hf
        >>> fit = hf.fit([0, 1, 2, 3, 4], [1, 3, 2, 5, 4], basis=hf.Gaussian(3))
        >>> fit.basis["gaussian(x)"].centers, fit.basis.widths
        (array([0., 2., 4.]), array([2., 2., 2.]))
        """
        from hatfit.model.bases import bases_of

        return bases_of(self._estimate.design)

    @cached_property
    def se(self) -> Vector:
        """The standard errors of the coefficients."""
        return frozen(self._estimate.se)

    @cached_property
    def t(self) -> Vector:
        """Each coefficient over its standard error: z if sigma is known, and NaN with a penalty."""
        return frozen(self._estimate.t)

    @cached_property
    def p(self) -> Vector:
        """The two-sided p-value for each coefficient being zero."""
        return frozen(self._estimate.p)

    @cached_property
    def cov(self) -> Matrix:
        """The covariance matrix of the coefficients."""
        return frozen(self._estimate.covariance())

    def conf_int(self, level: float = 0.95) -> Matrix:
        """Return a lower and an upper confidence limit for each coefficient.

        Examples
        --------
        >>> import hatfit as hf
        >>> hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8]).conf_int().round(2)
        array([[-0.92,  1.22],
               [ 1.55,  2.33]])
        """
        return np.column_stack(self._estimate.limits(level))

    def table(self, level: float = 0.95) -> Any:
        """Return a table of `term`, `coef`, `se`, `t`, `p`, `lower` and `upper`."""
        columns: dict[str, Any] = {"term": self.names, **self._estimate.table_columns(level)}
        return make_table(columns, pandas=self._pandas)

    @property
    def rss(self) -> float:
        """The residual sum of squares, Σ w r²."""
        return float(self._estimate.rss)

    @property
    def mse(self) -> float:
        """The mean squared error, RSS / N."""
        return self.rss / self.nobs

    @property
    def residual_sd(self) -> float:
        """The root of RSS over its degrees of freedom."""
        return float(self._estimate.residual_sd)

    @property
    def sigma2_ml(self) -> float:
        """The maximum-likelihood estimate of the noise variance, RSS / N."""
        return self.mse

    @property
    def r2(self) -> float:
        """The share of the variation that is explained. Without an intercept it is uncentred."""
        return float(self._estimate.r2)

    @property
    def adj_r2(self) -> float:
        """R², adjusted for the number of coefficients."""
        return float(self._estimate.adj_r2)

    @property
    def r2_within(self) -> float:
        """The share that the columns explain of what absorbed effects leave. NaN without any."""
        solution = self._estimate.solution
        if self._estimate.absorbed is None or not solution.total_norm:
            return nan
        return (solution.explained_norm / solution.total_norm) ** 2

    @property
    def n_singletons(self) -> int:
        """The number of rows left out for being alone in a level of an absorbed factor."""
        absorbed = self._estimate.absorbed
        return absorbed.singletons if absorbed else 0

    @property
    def fixed_effects(self) -> dict[str, Any]:
        """For each absorbed factor, a table of its levels with their `effect` and their `rows`.

        The first factor includes the constant. Each other is zero at the first level of each
        connected component.

        Examples
        --------
        >>> import hatfit as hf
        >>> data = {"y": [1, 3, 11, 15], "x": [0, 1, 0, 2], "firm": ["a", "a", "b", "b"]}
        >>> hf.fit("y ~ x | firm", data).fixed_effects["firm"].rows()
        [('a', 1.0, 2), ('b', 11.0, 2)]
        """
        estimate, absorbed = self._estimate, self._estimate.absorbed
        tables = absorbed.tables(estimate.design, estimate.solution) if absorbed else {}
        return {name: make_table(own, pandas=self._pandas) for name, own in tables.items()}

    @property
    def f(self) -> float:
        """The F statistic for all coefficients but the intercept being zero."""
        return overall_f(self._estimate)

    @property
    def f_p(self) -> float:
        """The p-value of `f`."""
        tested = overall_df(self._estimate)
        return float(distributions.f_p(self.f, tested, self._estimate.test_df))

    @property
    def loglik(self) -> float:
        """The Gaussian log-likelihood."""
        return float(self._estimate.loglik)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return float(self._estimate.aic)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return float(self._estimate.bic)

    @property
    def chi2(self) -> float:
        """Σ (r / σ)² if sigma is known, and otherwise NaN."""
        return self.rss if self._estimate.known_noise else nan

    @property
    def chi2_p(self) -> float:
        """The chance of a `chi2` this large if the model and the sigmas are right."""
        return float(distributions.chi2_p(self.chi2, self.df_resid))

    @property
    def nobs(self) -> int:
        """The number of rows that were used, with all the copies that `counts` stand for."""
        return self._estimate.nobs

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._estimate.sample.incomplete

    @property
    def rank(self) -> int:
        """The number of independent columns, with those that absorbed factors stand for."""
        absorbed = self._estimate.absorbed
        return self._estimate.rank + (absorbed.df if absorbed else 0)

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom."""
        return self._estimate.df_resid

    @property
    def aliased(self) -> list[str]:
        """The names of the columns that are combinations of earlier ones."""
        return [self._estimate.design.names[j] for j in np.flatnonzero(np.isnan(self.coef))]

    @cached_property
    def condition(self) -> float:
        """The condition number of the weighted design, with each kept column of length one."""
        return self._estimate.condition()

    @property
    def digits(self) -> float:
        """How many digits are right in the worst of `coef`, `se` and `residual_sd`: at most 15."""
        return self._estimate.digits

    @property
    def ridge(self) -> float:
        """The penalty λ, as given or as chosen. It is 0 without one."""
        return float(self._estimate.solution.ridge)

    @cached_property
    def log_evidence(self) -> float:
        """The log marginal likelihood, log ∫ p(y | β) p(β) dβ.

        The prior is `prior`, or the one that a ridge or the smooths stand for. Flat directions
        have the density 1, so compare only fits that leave the same ones flat. An unknown sigma
        is set where the evidence is greatest.
        """
        from hatfit.inference import posterior

        return posterior.log_evidence(self._estimate)

    @property
    def edf(self) -> dict[str, float]:
        """The effective degrees of freedom of each term. They add up to ``nobs - df_resid``."""
        from hatfit.inference import posterior

        return posterior.edf(self._estimate)

    def sample(self, n: int, seed: int = 0) -> Matrix:
        """Return `n` draws of the coefficients from N(`coef`, `cov`), one to a row.

        Examples
        --------
        >>> import hatfit as hf
        >>> fit = hf.fit([0, 1], [1, 3], sigma=0.5, prior=hf.Prior(sd=2))
        >>> fit.sample(1000).shape
        (1000, 2)
        """
        from hatfit.inference import posterior

        count, seed = whole("n", n, 0, 2**40), whole("seed", seed, 0, 2**63 - 1)
        return posterior.sample(self._estimate, count, seed)

    @property
    def solver(self) -> str:
        """The solver that ran."""
        return self._estimate.solution.solver

    @property
    def converged(self) -> bool:
        """Whether the coefficients are near the minimiser."""
        return self._estimate.solution.converged

    @property
    def n_iter(self) -> int:
        """The number of iterations, which is zero for the direct solver."""
        return self._estimate.solution.n_iter

    @property
    def history(self) -> Any:
        """A table of the start and of each iteration, or None for the direct solver.

        It has `iteration`, `loss`, `gradient_norm` and `seconds`, and with ``path=True`` a column
        ``coef_NAME`` for each coefficient.
        """
        history = self._estimate.solution.history
        return None if history is None else make_table(history, pandas=self._pandas)
