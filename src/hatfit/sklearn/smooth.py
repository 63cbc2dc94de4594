"""An additive model of penalised smooths as a regressor."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from hatfit.api.fit import fit
from hatfit.arguments import is_count
from hatfit.basis.smooth import MIN_KNOTS, Lenient
from hatfit.design.smooths import functions_of
from hatfit.inference.posterior import column_edf
from hatfit.model.fit import Fit
from hatfit.model.new_rows import source_of
from hatfit.model.predicting import for_new_rows
from hatfit.numerics.products import combine
from hatfit.sklearn import inputs, rules
from hatfit.sklearn.linear import deviations


class SmoothRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A sum of curves, one in each feature, each as smooth as the data supports.

    It is ``hf.fit(X, y, basis=hf.Smooth())``. A feature with fewer than three distinct values
    enters as a line.

    Parameters
    ----------
    k
        The most knots for each feature. One with fewer distinct values has a knot at each.

    Attributes
    ----------
    fit_
        The full `Fit`, with its summary, intervals and plots.
    edf_
        The effective degrees of freedom of each feature's curve: about 1 for a line.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(0, 6, (300, 2))
    >>> model = SmoothRegressor().fit(X, np.sin(X[:, 0]) + X[:, 1])
    >>> model.predict([[1.5, 2.0]]).round(2)
    array([3.])
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        "k": rules.Rule(lambda k: is_count(k, MIN_KNOTS), f"a whole number from {MIN_KNOTS} up")
    }

    def __init__(self, k: int = 20) -> None:
        self.k = k

    @inputs.estimator_remedies()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose each curve's smoothness by REML, and fit them all."""
        rules.enforce(self, self._rules)
        self.__dict__.pop("fit_", None)
        X = inputs.features(self, X, reset=True, matrix=True)
        y = column_or_1d(inputs.targets(self, y), warn=True)
        X, weights = self._named(X), inputs.row_weights(sample_weight)
        self.fit_: Fit = fit(X, y, basis=Lenient(self.k), weights=weights, missing="error")
        estimate = self.fit_._estimate
        edf, functions = (
            column_edf(estimate)[1:],
            functions_of(estimate.design.terms[0].variables[0]),
        )
        assert functions is not None
        self.edf_ = np.array([edf[part.columns].sum() for part in functions.parts])
        return self

    def _named(self, X: Any) -> Any:
        names = getattr(self, "feature_names_in_", None)
        return X if names is None else dict(zip(names, X.T, strict=True))

    @inputs.estimator_remedies()
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the fitted mean, and with `return_std` a new observation's deviation about it."""
        check_is_fitted(self, "fit_")
        X = inputs.features(self, X, reset=False, matrix=True)
        inputs.require_finite(X)
        design = self.fit_._estimate.design
        row = self.fit_._estimate.solution.fitted_row(design.predictors)
        # A feature that was constant counts for nothing, where `fit_` would predict NaN.
        source = source_of(design, self._named(X))
        means = for_new_rows(design, source, lambda block, _: combine(block, row).high[:, 0])
        return (means, deviations(self.fit_, self._named(X))) if return_std else means
