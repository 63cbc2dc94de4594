"""The regressor that descends the gradient of all the rows at once."""

from collections.abc import Mapping
from typing import ClassVar

from hatfit.numerics.types import Matrix
from hatfit.sklearn import rules
from hatfit.sklearn.descent import DescentModel
from hatfit.solvers.iterative.gd import GD
from hatfit.solvers.iterative.method import Method


class GDRegressor(DescentModel):
    """Least squares by batch gradient descent: see `hatfit.GD`.

    Parameters
    ----------
    loss, penalty, alpha, fit_intercept, verbose, warm_start
        As for `SGDRegressor`, but by default there is no penalty.
    max_iter, tol
        Stop after so many iterations, or when the fitted values are within ``tol * ‖residuals‖``
        of the minimiser's. With None, run them all.
    learning_rate, eta0
        By default the columns are preconditioned and the step is chosen. ``"constant"``, or any
        `eta0`, asks for the textbook method in X's own units, with `eta0` as its step.
    momentum
        The share of the last move that is added to each step.

    Attributes
    ----------
    coef_, intercept_, fit_, n_features_in_, feature_names_in_
        As for `LinearRegression`. ``fit_.history`` has the loss after each iteration.
    n_iter_
        The number of iterations.

    Examples
    --------
    >>> GDRegressor().fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9)
    array([2.])
    """

    _keeps_single_column = True
    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **DescentModel._rules,
        "learning_rate": rules.among("auto", "constant"),
        "momentum": rules.NONE | rules.SHARE,
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-9,
        learning_rate: str = "auto",
        eta0: float | None = None,
        momentum: float | None = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self.loss, self.penalty, self.alpha = loss, penalty, alpha
        self.fit_intercept, self.max_iter, self.tol = fit_intercept, max_iter, tol
        self.learning_rate, self.eta0, self.momentum = learning_rate, eta0, momentum
        self.verbose, self.warm_start = verbose, warm_start

    def _method(self, start: Matrix | None) -> Method:
        textbook = self.learning_rate == "constant" or self.eta0 is not None
        return GD(
            step=self.eta0,
            momentum=0.0 if textbook and self.momentum is None else self.momentum,
            precondition=not textbook,
            tol=self.tol or 0.0,
            max_iter=self.max_iter,
            start=start,
            callback=self._report,
        )
