"""What all the regressors share: their attributes, and their predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from hatfit.design.weights import Weights
from hatfit.engines.problem import Problem
from hatfit.engines.threads import Threads
from hatfit.model.fit import Fit
from hatfit.model.fits import Fits
from hatfit.model.new_rows import source_of
from hatfit.model.predicting import for_new_rows
from hatfit.numerics.arithmetic import HIGH, LOW, Stack, stack
from hatfit.numerics.products import combine
from hatfit.numerics.types import Array, Matrix, Vector
from hatfit.sklearn import inputs
from hatfit.sklearn.answer import Answer
from hatfit.sklearn.rules import Rule, enforce
from hatfit.solvers.running import RunningSums

_UNIT_WEIGHT = Weights(1.0, known=False)
_RESULTS = ("_answer", "coef_", "intercept_", "fit_", "singular_")


class LinearModel(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regressor whose results come from an `Answer`, or on first use from its sums."""

    _rules: ClassVar[Mapping[str, Rule]]
    _keeps_single_column: ClassVar[bool] = False  # Whether a y of one column gives a 2-D `coef_`.

    fit_intercept: bool
    _sums: RunningSums | None = None
    _sums_strengths: Sequence[float] = ()
    _target_shape: tuple[int, ...] = ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._sums is not None or "coef_" in vars(self)

    @cached_property
    def _answer(self) -> Answer:
        check_is_fitted(self)
        if self._sums is None:
            raise AttributeError(f"this {type(self).__name__} has coefficients, but no fit.")
        threads, positive = Threads(self._threads()), bool(getattr(self, "positive", False))
        return Answer.of_sums(self._sums, self._sums_strengths, threads, positive=positive)

    @cached_property
    def coef_(self) -> Array:
        """The coefficient of each feature, with a row for each target if there are several."""
        slopes = self._answer.rows[HIGH, :, 1:].copy()
        has_rows = len(slopes) > 1 or (self._keeps_single_column and self._target_shape)
        return slopes if has_rows else slopes[0]

    @cached_property
    def intercept_(self) -> Any:
        """The intercept, or one for each column of y."""
        constants = self._answer.rows[HIGH, :, 0].copy()
        return (constants if self._target_shape else constants[0]) if self.fit_intercept else 0.0

    @cached_property
    def fit_(self) -> Fit | Fits:
        """The full `Fit`, or `Fits` if there are several targets."""
        return self._answer.settled.fit

    def _threads(self) -> int | None:
        return None

    def _forget(self, *also: str) -> None:
        for name in (*_RESULTS, *also):
            self.__dict__.pop(name, None)

    def _problem(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool = True, chunk: bool = False
    ) -> tuple[Problem, Array, Array | None]:
        """Check the parameters and the shapes. Return the problem, with its y and its weights."""
        enforce(self, self._rules)
        if reset:
            self._forget("_sums", "cv_results_")
        X = inputs.features(self, X, reset=reset, matrix=chunk)
        y, weights = inputs.targets(self, y), inputs.row_weights(sample_weight)
        intercept, threads = bool(self.fit_intercept), self._threads()
        problem = inputs.problem_of(X, y, weights, intercept=intercept, threads=threads)
        if hasattr(self, "feature_names_in_") and problem.design.array_input:
            design = inputs.renamed(problem.design, tuple(self.feature_names_in_))
            problem = replace(problem, design=design)
        if reset:
            self._target_shape = y.shape[1:]
        return problem, y, weights

    def _adopt(self, answer: Answer) -> Self:
        self._forget()
        self._answer = answer
        _ = self.coef_, self.intercept_
        if answer.is_settled:
            _ = self.fit_
        return self

    def _coefficient_rows(self) -> Stack:
        """Return `intercept_` and `coef_`, with the low parts of those that the user left alone."""
        slopes = np.atleast_2d(self.coef_)
        count, width = slopes.shape
        rows = stack(count, width + 1)
        rows[HIGH, :, 0], rows[HIGH, :, 1 : width + 1] = self.intercept_, slopes
        answer, own = vars(self).get("_answer"), rows[:, :, : width + 1]
        if answer is not None and answer.rows.shape == own.shape:
            own[LOW] = np.where(own[HIGH] == answer.rows[HIGH], answer.rows[LOW], 0.0)
        return rows

    @inputs.estimator_remedies()
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return ``X @ coef_.T + intercept_``, without the rounding of that expression.

        Parameters
        ----------
        X
            Rows of features.
        return_std
            Whether to return also the standard deviation of a new observation of weight one about
            each prediction: the noise and the uncertainty of the fit together. It is infinite
            where the fitted rows do not determine it.
        """
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        X = inputs.features(self, X, reset=False)
        if hasattr(X, "columns") and not hasattr(self, "feature_names_in_"):
            X = np.asarray(X)  # The fit would look for its own names.
        inputs.require_width(X, np.shape(self.coef_)[-1])
        means = _means(X, self._coefficient_rows(), Threads(self._threads()))
        shape = means.shape if np.ndim(self.coef_) == 2 else means.shape[:1]
        if not return_std:
            return means.reshape(shape)
        spreads = np.column_stack([deviations(fit, X) for fit in self._answer.settled.fits])
        return means.reshape(shape), spreads.reshape(shape)


def _means(X: Any, rows: Stack, threads: Threads) -> Matrix:
    (design, source), count = inputs.new_rows(X), rows.shape[1]
    means = for_new_rows(
        design, source, lambda b, _: combine(b, rows).high, (count,), width=count, threads=threads
    )
    if not np.isfinite(means).all():  # A bad input always shows here.
        inputs.require_finite(X)
    return means


def deviations(fit: Fit, X: Any) -> Vector:
    """Return the standard deviation of a new observation of weight one about each prediction."""
    if fit.df_resid <= 0:
        return np.full(X.shape[0], np.inf)
    source = source_of(fit._estimate.design, X)
    errors = fit._intervals(source, 0.95, _UNIT_WEIGHT, warn=False)["se"]
    return np.where(np.isnan(errors), np.inf, errors)
