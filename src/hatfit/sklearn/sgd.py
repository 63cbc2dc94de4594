"""The regressor that descends the gradient of a few rows at a time."""

from collections.abc import Mapping
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from hatfit.errors import OptionError
from hatfit.numerics.types import Matrix
from hatfit.sklearn import rules
from hatfit.sklearn.answer import Answer
from hatfit.sklearn.descent import DescentModel, start_of
from hatfit.sklearn.inputs import estimator_remedies
from hatfit.solvers.iterative.method import Method
from hatfit.solvers.iterative.schedule import Schedule, ScheduledSGD
from hatfit.solvers.iterative.sgd import SGD

_ETA0 = 0.01  # scikit-learn's own.


class SGDRegressor(DescentModel):
    """Least squares by stochastic gradient descent: see `hatfit.SGD`.

    By default it needs no scaling and no step, and converges to the minimiser itself. Giving
    `learning_rate` or `eta0` asks for scikit-learn's method, with its rule for stopping.

    Parameters
    ----------
    loss
        Only ``"squared_error"``.
    penalty, alpha
        ``"l2"`` adds alpha · ‖coef_‖² / 2 to half the mean squared error. None adds nothing.
    fit_intercept
        Whether to fit a constant too.
    max_iter
        The most epochs.
    tol, n_iter_no_change
        By default, stop when the fitted values are within ``tol * ‖residuals‖`` of the
        minimiser's. In scikit-learn's method, stop when so many epochs in a row have not lowered
        the loss by `tol`. With None, run all the epochs.
    shuffle, random_state
        Whether each epoch takes the rows in a new order, and the source of those orders.
    verbose
        Whether to print the loss after each epoch.
    learning_rate, eta0, power_t
        The step for row t is `eta0` if ``"constant"``, and ``eta0 / t**power_t`` if
        ``"invscaling"``. ``"adaptive"`` divides it by 5 whenever the loss stalls. `eta0` alone
        means ``"invscaling"``, and a schedule alone starts from 0.01.
    warm_start
        Whether `fit` starts from the present coefficients.
    average
        Whether to report the mean of the iterates.
    early_stopping
        Only False.
    l1_ratio, epsilon, validation_fraction
        Without effect, as in scikit-learn with this loss, this penalty and no early stopping.

    Attributes
    ----------
    coef_, intercept_, fit_, n_features_in_, feature_names_in_
        As for `LinearRegression`, but `intercept_` is always an array.
    n_iter_, t_
        The epochs of the last call, and one more than the rows visited since the start.

    Examples
    --------
    >>> model = SGDRegressor(penalty=None, random_state=0).fit([[1], [2], [3]], [3, 5, 7])
    >>> model.coef_.round(6), model.intercept_.round(6)
    (array([2.]), array([1.]))
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **DescentModel._rules,
        "shuffle": rules.FLAG,
        "random_state": rules.SEED,
        "learning_rate": rules.among("auto", "constant", "invscaling", "adaptive"),
        "power_t": rules.NUMBER,
        "early_stopping": rules.FALSE.because("for fewer epochs, lower max_iter"),
        "n_iter_no_change": rules.COUNT,
        "average": rules.FLAG,
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-9,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "auto",
        eta0: float | None = None,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool = False,
    ) -> None:
        self.loss, self.penalty, self.alpha, self.l1_ratio = loss, penalty, alpha, l1_ratio
        self.fit_intercept, self.max_iter, self.tol = fit_intercept, max_iter, tol
        self.shuffle, self.verbose, self.epsilon = shuffle, verbose, epsilon
        self.random_state, self.learning_rate = random_state, learning_rate
        self.eta0, self.power_t, self.early_stopping = eta0, power_t, early_stopping
        self.validation_fraction, self.n_iter_no_change = validation_fraction, n_iter_no_change
        self.warm_start, self.average = warm_start, average

    @estimator_remedies()
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take one epoch of scikit-learn's method on these rows, from the present coefficients.

        The default step is scikit-learn's, shortened where it would be unstable. `fit_` describes
        these rows alone.
        """
        is_first = not self.__sklearn_is_fitted__()
        problem, _, weights = self._problem(X, y, sample_weight, reset=is_first)
        if self.average:
            raise OptionError("average=True is for fit. With partial_fit, leave it out.")
        start = None if is_first else start_of(problem, self.coef_, self.intercept_)
        seen = 0.0 if is_first else getattr(self, "t_", 1.0) - 1.0
        self._descend(problem, weights, self._scheduled(start, 1, seen), seen)
        return self

    def _adopt(self, answer: Answer) -> Self:
        super()._adopt(answer)
        self.intercept_ = np.full(len(answer.fits), self.intercept_)
        return self

    @property
    def _is_automatic(self) -> bool:
        return self.learning_rate == "auto" and self.eta0 is None

    def _order(self, seen: float = 0.0) -> dict[str, Any]:
        """Return the options for visiting the rows. Each chunk gets an order of its own."""
        seed = int(check_random_state(self.random_state).randint(2**31)) + int(seen)
        return {"average": bool(self.average), "shuffle": bool(self.shuffle), "seed": seed}

    def _method(self, start: Matrix | None) -> Method:
        if not self._is_automatic:
            return self._scheduled(start, self.max_iter, 0.0)
        tol, limit = self.tol or 0.0, self.max_iter
        return SGD(tol=tol, max_iter=limit, start=start, callback=self._report, **self._order())

    def _scheduled(self, start: Matrix | None, epochs: int, seen: float) -> Method:
        schedule = Schedule(
            self.eta0 or _ETA0,
            self.power_t if self.learning_rate in ("auto", "invscaling") else 0.0,
            seen,
            capped=self._is_automatic,
            tol=-inf if self.tol is None else self.tol,
            patience=self.n_iter_no_change,
            adaptive=self.learning_rate == "adaptive",
            report=self._report,
        )
        return ScheduledSGD.of(schedule, epochs, start, **self._order(seen))
