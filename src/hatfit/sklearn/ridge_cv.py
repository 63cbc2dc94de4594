"""Ridge regression that chooses its penalty from a list."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV

from hatfit.engines.panels import in_panels
from hatfit.engines.problem import Problem
from hatfit.errors import DataError, OptionError
from hatfit.numerics.types import Array, Matrix, Vector
from hatfit.sklearn import rules
from hatfit.sklearn.answer import Answer
from hatfit.sklearn.exact import Ridge
from hatfit.sklearn.inputs import estimator_remedies
from hatfit.sklearn.linear import LinearModel
from hatfit.sklearn.targets import for_all_targets
from hatfit.solvers.penalized.ridge import Prepared
from hatfit.solvers.solution import Solved


class RidgeCV(LinearModel):
    """`Ridge` with the best of some penalties, by exact leave-one-out or by folds.

    Parameters
    ----------
    alphas
        The penalties to try.
    fit_intercept
        Whether to fit a constant too.
    scoring
        A scorer or its name. By default it is minus the mean squared error, or R² with `cv`.
    cv
        None for leave-one-out, a number of folds, a splitter, or a list of splits.
    gcv_mode
        Without effect: the shape of X decides.
    store_cv_results
        Whether to keep `cv_results_`, which has for each row, target and penalty the weighted
        squared leave-one-out error, or with `scoring` the prediction. Not with `cv`.
    alpha_per_target
        Whether each target gets its own penalty. Not with `cv`.

    Attributes
    ----------
    alpha_, best_score_
        The penalty that was chosen, and its score.
    coef_, intercept_, fit_, n_features_in_, feature_names_in_
        As for `LinearRegression`.

    Examples
    --------
    >>> RidgeCV([0.01, 0.1, 10]).fit([[1], [2], [3], [4]], [2.4, 3.5, 6.6, 7.5]).alpha_
    0.1
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        "alphas": rules.PENALTIES,
        "fit_intercept": rules.FLAG,
        "scoring": rules.NONE
        | rules.Rule(lambda value: isinstance(value, str) or callable(value), "a scorer"),
        "gcv_mode": rules.among(None, "auto", "svd", "eigen"),
        "store_cv_results": rules.FLAG,
        "alpha_per_target": rules.FLAG,
    }

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas, self.fit_intercept, self.scoring = alphas, fit_intercept, scoring
        self.cv, self.gcv_mode = cv, gcv_mode
        self.store_cv_results, self.alpha_per_target = store_cv_results, alpha_per_target

    @estimator_remedies()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty, and fit all the rows with it. `groups` is for a `cv` that asks."""
        problem, y, weights = self._problem(X, y, sample_weight)
        alphas = np.ravel(self.alphas).astype(float)
        weights = None if weights is None else np.broadcast_to(weights.ravel(), len(y))
        if self.cv is not None:
            return self._adopt(self._by_folds(X, y, weights, groups, alphas))
        if groups is not None:
            raise OptionError("leave-one-out takes no groups. Give cv=GroupKFold() or its like.")
        return self._adopt(self._by_leave_one_out(problem, y, weights, alphas))

    def _by_folds(
        self, X: Any, y: Array, weights: Vector | None, groups: Any, alphas: Vector
    ) -> Answer:
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise OptionError(f"{name}=True is for leave-one-out. Leave it out, or cv.")
        model, grid = Ridge(fit_intercept=self.fit_intercept), {"alpha": alphas.tolist()}
        search = GridSearchCV(model, grid, scoring=self.scoring, cv=self.cv, error_score="raise")
        weighted = {} if weights is None else {"sample_weight": weights}
        with config_context(enable_metadata_routing=False):  # All of it has arrived by now.
            search.fit(X, y, groups=groups, **weighted)
        self.alpha_, self.best_score_ = search.best_params_["alpha"], search.best_score_
        return search.best_estimator_._answer  # type: ignore[no-any-return]

    def _by_leave_one_out(
        self, problem: Problem, y: Array, weights: Vector | None, alphas: Vector
    ) -> Answer:
        y, parts = y.reshape(len(y), -1), in_panels(problem)[0]
        keep, found = self.store_cv_results or self.scoring is not None, []
        for prepared in map(Prepared.of, parts):
            if prepared.equations.gram.rows < 2:
                raise DataError("1 sample is too few to leave one out. Use Ridge, with one alpha.")
            found.append(prepared.leave_one_out(alphas, keep=keep))
        each = self.alpha_per_target and y.shape[1] > 1
        if keep:
            errors = np.concatenate(
                [own.residuals for own in found if own.residuals is not None], 1
            )
            results = self._row_results(errors.transpose(2, 1, 0), y, weights)
        if self.scoring is None:
            # As in scikit-learn, rows of weight zero count in the mean.
            scores = -np.hstack([own.scores for own in found]) * (found[0].rows / len(y))
            scores = scores if each else scores.mean(axis=1, keepdims=True)
        else:
            scores = self._scores(results, y, weights, each)
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
        chosen, score = alphas[best], scores[best, np.arange(len(best))]
        self.alpha_, self.best_score_ = (chosen, score) if each else (chosen.item(), score.item())
        if self.store_cv_results:
            self.cv_results_ = results if self._target_shape else results[:, 0]
        strengths = np.broadcast_to(chosen, y.shape[1]).tolist()
        if len(parts) == 1:
            return Answer.of(prepared.solve(strengths))
        return Answer.of(for_all_targets(_exactly, problem, strengths))

    def _row_results(self, errors: Array, y: Matrix, weights: Vector | None) -> Array:
        """Turn √w·e of the rows that were used into `cv_results_`, as rows by targets by alphas."""
        used = slice(None) if weights is None else weights > 0
        results = np.full((len(y), *errors.shape[1:]), 0.0 if self.scoring is None else np.nan)
        if self.scoring is None:
            results[used] = np.square(errors)
        else:
            roots = 1.0 if weights is None else np.sqrt(weights[used, None, None], dtype=float)
            results[used] = y[used, :, None] - errors / roots
        return results

    def _scores(self, predictions: Array, y: Matrix, weights: Vector | None, each: bool) -> Matrix:
        """Score each penalty, in a row of its own: on each target, or on all together."""
        scorer, weighted = check_scoring(self, self.scoring), {}
        if weights is not None:
            used = weights > 0
            predictions, y, weighted = predictions[used], y[used], {"sample_weight": weights[used]}
        columns = range(y.shape[1]) if each or not self._target_shape else [slice(None)]
        with config_context(enable_metadata_routing=False):
            return np.array(
                [
                    [scorer(_Echo(), guess[:, k], y[:, k], **weighted) for k in columns]
                    for guess in predictions.transpose(2, 0, 1)
                ]
            )


def _exactly(problem: Problem, strengths: Sequence[float]) -> Solved:
    return Prepared.of(problem).solve(strengths)


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer the predictions that it is given in place of X."""

    def predict(self, X: Array) -> Array:
        return X
