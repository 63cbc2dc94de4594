"""What the regressors that descend the gradient share: their loss, their start and their fit."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, ClassVar, Self

import numpy as np

from hatfit.api.pipeline import solve
from hatfit.engines.problem import Problem
from hatfit.errors import DataError, OptionError
from hatfit.numerics.types import Array, Matrix
from hatfit.sklearn import rules
from hatfit.sklearn.answer import Answer
from hatfit.sklearn.inputs import estimator_remedies
from hatfit.sklearn.linear import LinearModel
from hatfit.sklearn.solving import minimise, warn_unfinished
from hatfit.sklearn.targets import for_all_targets
from hatfit.solvers.iterative.history import Progress
from hatfit.solvers.iterative.method import Method
from hatfit.solvers.restrictions import Restrictions
from hatfit.solvers.solution import Solution


class DescentModel(LinearModel):
    """A regressor that minimises Σ w r² / 2Σw + alpha · ‖coef_‖² / 2 by iterations."""

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        "loss": rules.among("squared_error").because("hatfit does least squares only"),
        "penalty": rules.among("l2", None).because("hatfit has no L1 penalty"),
        "alpha": rules.NUMBER,
        "fit_intercept": rules.FLAG,
        "max_iter": rules.COUNT,
        "tol": rules.NONE | rules.SHARE,
        "eta0": rules.NONE | rules.POSITIVE,
        "verbose": rules.WHOLE,
        "warm_start": rules.FLAG,
    }

    penalty: str | None
    alpha: float
    max_iter: int
    tol: float | None
    verbose: int
    warm_start: bool

    @abstractmethod
    def _method(self, start: Matrix | None) -> Method:
        """Return the solver that the parameters describe."""

    @property
    def _report(self) -> Callable[[Progress], None] | None:
        return _print_loss if self.verbose else None

    @estimator_remedies()
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit these rows, starting from any coefficients that are given or that are warm."""
        if self.warm_start and self.__sklearn_is_fitted__():
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        problem, _, weights = self._problem(X, y, sample_weight)
        method = self._method(start_of(problem, coef_init, intercept_init))
        self._descend(problem, weights, method, seen=0.0)
        unfinished = any(f.n_iter == self.max_iter and not f.converged for f in self._answer.fits)
        if unfinished and self.tol:
            warn_unfinished(self.max_iter)
        return self

    def _descend(
        self, problem: Problem, weights: Array | None, method: Method, seen: float
    ) -> None:
        rows = problem.expected_rows
        total = rows if weights is None else np.broadcast_to(weights.ravel(), rows).sum(dtype=float)
        # A total that is not valid comes from a weight that the solver is about to refuse.
        strength = float(self.alpha * total) if self.penalty and 0 < total < inf else 0.0
        solved = solve(problem, Restrictions.of(strength), method)
        answer = Answer.of(solved)
        if all(map(_may_be_one_of_many, solved.solutions)):
            with suppress(DataError):  # The descent's minimiser stands if no other is in reach.
                zeros, shortest = [0.0] * len(solved.solutions), partial(minimise, tol=method.tol)
                answer = replace(
                    answer, rows=Answer.of(for_all_targets(shortest, problem, zeros)).rows
                )
        self._adopt(answer)
        fits = self._answer.fits
        self.n_iter_ = max(fit.n_iter for fit in fits)
        self.t_ = 1.0 + seen + self.n_iter_ * fits[0].nobs


def _may_be_one_of_many(solution: Solution) -> bool:
    """Tell whether it is a minimiser, with neither a factor nor a proof that it is unique."""
    is_unique = solution.penalty or solution.factorization or solution.effective_rank
    return solution.converged and not is_unique


def start_of(problem: Problem, coef: Any, intercept: Any) -> Matrix | None:
    """Return each target's starting coefficients, intercept first."""
    if coef is None and intercept is None:
        return None
    design = problem.design
    start = np.zeros((len(design.response_names), design.predictors))
    try:
        start[:, 1:] = 0.0 if coef is None else np.reshape(coef, start[:, 1:].shape)
        start[:, 0] = 0.0 if intercept is None else intercept
    except ValueError as error:
        raise OptionError(
            f"the starting coefficients do not suit {design.predictors - 1} features and "
            f"{len(start)} target(s).\n  Correct coef_init and intercept_init, or turn off "
            "warm_start."
        ) from error
    return start[:, design.shown]


def _print_loss(progress: Progress) -> None:
    print(f"iteration {progress.iteration}: loss {progress.loss:.6g}")
