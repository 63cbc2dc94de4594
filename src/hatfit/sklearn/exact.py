"""Least squares and ridge regression, which can take more rows at any time."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs  # type: ignore[import-untyped]
from sklearn import linear_model

from hatfit.api.constraints import NONNEGATIVE
from hatfit.engines.panels import PANEL
from hatfit.engines.problem import Problem
from hatfit.errors import DataError, HatfitError, OptionError
from hatfit.model.fits import Fits
from hatfit.numerics.types import Indices, Vector
from hatfit.sklearn import rules
from hatfit.sklearn.answer import Answer
from hatfit.sklearn.inputs import estimator_remedies
from hatfit.sklearn.linear import LinearModel
from hatfit.sklearn.solving import minimise, strengths_of
from hatfit.sklearn.targets import for_all_targets
from hatfit.solvers.direct import EXACT
from hatfit.solvers.minimum_norm import singular_values
from hatfit.solvers.penalized.ridge import Prepared
from hatfit.solvers.routes import constrained
from hatfit.solvers.running import RunningSums
from hatfit.solvers.solution import Factorization, Solved

_MOST_PICKLED = 1_024  # Beyond so many targets, their sums would be most of a pickle.


class ExactModel(LinearModel):
    """A regressor that keeps the Gram matrix of its rows, to which more can be added."""

    tol: float
    positive: bool

    def _strengths(self, problem: Problem) -> list[float]:
        return strengths_of(getattr(self, "alpha", 0.0), problem)

    def _solve(self, problem: Problem, strengths: Sequence[float]) -> Solved:
        if not self.positive:
            return minimise(problem, strengths, self.tol, getattr(self, "max_iter", None))
        return constrained(Prepared.of(problem, step=EXACT).solve(strengths), NONNEGATIVE)

    @estimator_remedies()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit these rows, and forget any earlier ones.

        Parameters
        ----------
        X
            An array, a frame of numbers or a sparse matrix. It is never changed.
        y
            The target, or a column for each of several.
        sample_weight
            How much each row counts. A whole number is as good as so many copies of the row.
        """
        problem, _, _ = self._problem(X, y, sample_weight)
        strengths = self._strengths(problem)
        solved = for_all_targets(self._solve, problem, strengths, constrained=self.positive)
        self._adopt(answer := Answer.of(solved))
        if (found := solved.cross_products) is not None:
            if not found.exact and answer.is_delicate:  # Later rows could not be added to these.
                found = problem.cross_products()
            self._sums = RunningSums(problem.design, [found], problem.design.precision)
        self._sums_strengths = strengths
        return self

    @estimator_remedies()
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those of earlier calls and of `fit`. The result is the fit to them all.

        The equations are solved when a result is next used, so a small chunk costs little. If the
        chunk is refused, the estimator stays as it was.
        """
        is_first = not self.__sklearn_is_fitted__()
        problem, _, _ = self._problem(X, y, sample_weight, reset=is_first, chunk=True)
        strengths, earlier = self._strengths(problem), None if is_first else self._sums_so_far()
        sums = RunningSums.read(problem, earlier)
        self._sums, self._sums_strengths = _merged(earlier, sums) if earlier else sums, strengths
        self._forget()
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Sum the rows if the solver only put that off, since a pickle leaves them behind."""
        state, answer = dict(super().__getstate__()), vars(self).get("_answer")
        if self._sums is None and answer and answer.first._estimate.solution.is_refined:
            with suppress(HatfitError):  # If the rows have changed, the coefficients still serve.
                state["_sums"], state["_answer"] = self._sums_of_fit(), answer.settled
        elif self._sums is None and answer and PANEL < answer.rows.shape[1] <= _MOST_PICKLED:
            with suppress(HatfitError):
                state["_sums"] = self._sums_of_fit() if answer.factorization else None
        return state

    def _sums_so_far(self) -> RunningSums:
        """Return the sums. Those in float64 are made again, if the rows are still as they were."""
        sums = self._sums or self._sums_of_fit()
        if sums.panels[0].exact:
            return sums
        with suppress(HatfitError):
            return self._sums_of_fit()
        return sums

    def _sums_of_fit(self) -> RunningSums:
        """Read the rows of a fit again, whose solver did not need their exact Gram matrix."""
        answer = vars(self).get("_answer")
        if answer is None or answer.first._estimate.problem is None:
            raise HatfitError(
                "partial_fit cannot go on from this model, which holds neither its rows nor their "
                "sums.\n  Give the first rows to partial_fit too, in place of fit."
            )
        if isinstance(answer.fit, Fits):  # The fingerprint leaves out several targets.
            answer.fit._estimates.row_values(residuals=True)
        return RunningSums.read(answer.problem)


def _merged(earlier: RunningSums, later: RunningSums) -> RunningSums:
    """Add a chunk. Frames, arrays and sparse matrices may take turns, so the last one names X."""
    ours, theirs = earlier.design, later.design
    if ours.size != theirs.size:
        raise DataError(
            f"y has {len(theirs.response_names)} target(s), but the earlier rows had "
            f"{len(ours.response_names)}. Call fit to start again."
        )
    if ours.intercept != theirs.intercept:
        raise OptionError("fit_intercept has changed since the earlier rows. Call fit.")
    unnamed = [each._replace(sample=each.sample._replace(ranges={})) for each in earlier.panels]
    return later.merged(replace(earlier, panels=unnamed))


class LinearRegression(ExactModel):
    """Ordinary least squares. Of equally good coefficients, it gives those of least norm.

    Parameters
    ----------
    fit_intercept
        Whether to fit a constant too.
    copy_X
        Without effect, as X is never changed.
    tol
        The tolerance of `hatfit.CG`, for a sparse X with thousands of columns. It plays no part in
        the rank.
    n_jobs
        How many cores to use; by default all.
    positive
        Whether to keep every entry of `coef_` at zero or above.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    fit_
        The `hatfit.Fit`, with standard errors, tests and plots, or `Fits` for several targets.

    Examples
    --------
    >>> model = LinearRegression().fit([[0, 0], [1, 1]], [1, 3])
    >>> model.coef_, model.rank_
    (array([1., 1.]), 1)
    >>> model.partial_fit([[1, 0]], [4]).coef_
    array([ 3., -1.])
    """

    _keeps_single_column = True
    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        "fit_intercept": rules.FLAG,
        "copy_X": rules.FLAG,
        "tol": rules.SHARE,
        "n_jobs": rules.NONE | rules.Rule(lambda n: rules.WHOLE.accepts(n) and n, "a count"),
        "positive": rules.FLAG,
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept, self.copy_X, self.tol = fit_intercept, copy_X, tol
        self.n_jobs, self.positive = n_jobs, positive

    def _threads(self) -> int | None:
        return None if self.n_jobs in (None, -1) else int(effective_n_jobs(self.n_jobs))

    @property
    def _factorization(self) -> Factorization:
        if (factorization := self._answer.settled.factorization) is None:
            raise AttributeError("rank_ and singular_ are unknown, as X was too wide to factor.")
        return factorization

    @property
    def rank_(self) -> int:
        """The rank of X, centred if there is an intercept. It does not depend on X's units."""
        return int(np.count_nonzero(self._factorization.kept[1:]))

    @cached_property
    def singular_(self) -> Vector:
        """The singular values of X, weighted, and centred if there is an intercept."""
        values = singular_values(self._factorization)
        sample = self._answer.first._estimate.sample
        count = min(sample.rows + sample.zero_weight, self.n_features_in_)
        return np.pad(values, (0, count - len(values)))


# `RANSACRegressor` knows how many rows a fit needs only for an instance of scikit-learn's class.
linear_model.LinearRegression.register(LinearRegression)


class Ridge(ExactModel):
    """Least squares with the penalty alpha · ‖coef_‖².

    Parameters
    ----------
    alpha
        The penalty, or one for each target.
    max_iter, tol
        Those of `hatfit.CG`, for an X with too many columns to solve exactly.
    solver, random_state
        Without effect: scikit-learn's solvers all seek the minimiser that this one finds.
    fit_intercept, copy_X, positive
        As for `LinearRegression`.

    Attributes
    ----------
    coef_, intercept_, fit_, n_features_in_, feature_names_in_
        As for `LinearRegression`.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_
    array([1.])
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        "alpha": rules.PENALTIES,
        "fit_intercept": rules.FLAG,
        "copy_X": rules.FLAG,
        "max_iter": rules.NONE | rules.COUNT,
        "tol": rules.SHARE,
        "solver": rules.among("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga"),
        "positive": rules.FLAG,
        "random_state": rules.SEED,
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-6,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.copy_X = alpha, fit_intercept, copy_X
        self.max_iter, self.tol, self.solver = max_iter, tol, solver
        self.positive, self.random_state = positive, random_state

    @property
    def n_iter_(self) -> Indices:
        """The iterations for each target. A direct solution counts as one."""
        return np.array([max(1, fit.n_iter) for fit in self._answer.fits])

    @property
    def solver_(self) -> str:
        """The solver that ran: ``"direct"`` or ``"cg"``."""
        return self._answer.first.solver
