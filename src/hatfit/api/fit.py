"""Fitting a model."""

from collections.abc import Sequence
from typing import Any

from hatfit.api.formulas import TableModel, formula_model
from hatfit.api.options import RowOptions, engine_of, refuse_unknown
from hatfit.api.pipeline import (
    Pipeline,
    fit_or_fits,
    with_levels,
)
from hatfit.api.problems import array_model
from hatfit.api.small import quick_when_small
from hatfit.data.containers import is_table
from hatfit.engines.problem import Problem
from hatfit.errors import OptionError
from hatfit.inference.estimate import Estimate
from hatfit.inference.estimates import Estimates, Listed


@quick_when_small
def fit(
    X: Any = None,
    y: Any = None,
    *,
    formula: str | None = None,
    data: Any = None,
    basis: Any = None,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    counts: Any = None,
    subset: Any = None,
    ridge: Any = 0.0,
    prior: Any = None,
    constraints: Any = None,
    solver: Any = "auto",
    noise: Any = None,
    cov: Any = "classical",
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    client: Any = None,
    **unknown: Any,
) -> Any:
    """Fit a linear model by least squares: ``fit(X, y)`` or ``fit(formula, data)``.

    Parameters
    ----------
    X, y
        The inputs and the response. X is an array with a row for each observation, a sparse
        matrix or a table. A y with several columns gives a fit for each.
    formula, data
        In their place, also by position: a formula as in R, and a table or the path of a file.
    basis
        Functions of X to fit in place of its columns: `Polynomial`, `Gaussian`, `Sigmoid`,
        `Spline`, `Fourier`, a callable from rows to columns, or a list of these.
    intercept
        Whether to fit a constant too. A formula leaves it out with ``0 +``.
    weights
        Each row's relative precision, the name of a column of them, or an expression such as
        ``"1 / x^2"``. The noise scale is estimated, and a zero weight removes the row. Several
        responses may each have their own, as a matrix of y's shape or a list of names. All this
        goes for `sigma` too.
    sigma
        The known standard deviation of the noise: one number, one for each row, or a column's
        name. Nothing is rescaled, tests use z in place of t, and the fit has a `chi2`.
    counts
        Frequency weights: how many times each row occurred, given as `weights` are. Every
        statistic equals that of the repeated rows.
    subset
        The rows to fit: a condition such as ``"age >= 18"``, or a boolean for each row. Lags are
        formed first. Everything else, such as levels and knots, is learned from these rows alone.
    ridge
        The λ in Σ w r² + λ‖β‖², which leaves out the intercept. ``"auto"`` chooses it by
        leave-one-out error, and ``"evidence"`` by marginal likelihood. `Ridge` can put it on
        standardised columns.
    prior
        A Gaussian `Prior` on the coefficients, or an earlier `Fit`, whose posterior is carried on.
    constraints
        Text such as ``"a + b = 1, a >= 0"``, ``"nonnegative"``, a `Through`, SciPy's ``Bounds`` or
        ``LinearConstraint``, or a list of these.
    solver
        ``"auto"``, ``"direct"``, ``"gd"``, ``"sgd"``, ``"cg"``, or a `GD`, `SGD` or `CG`.
    noise
        A model of noise that is correlated, of varying size or wild: `AR1`, `Variance` or a list
        of those two, `Covariance`, `Huber` or `Bisquare`.
    cov
        ``"classical"``, ``"HC0"`` to ``"HC3"``, a `Cluster` or a `NeweyWest`.
    missing
        ``"drop"`` incomplete rows, the default for tables, or ``"error"``, the default for arrays.
        With ``"each"``, every response keeps its own complete rows.
    threads
        How many cores to use; by default all. It never changes the result.
    progress
        Whether to show a progress bar; by default only for long work that someone is watching.
    client
        A ``dask.distributed.Client``, whose workers read the files or hold the Dask collections.
        Without one, a Dask collection is computed by Dask's current scheduler.

    Returns
    -------
    Fit or Fits
        `Fits` if there are several responses.

    Examples
    --------
    >>> import hatfit as hf
    >>> hf.fit([1, 2, 3], [3, 5, 7]).coef
    array([1., 2.])
    >>> data = {"y": [1, 3, 4, 6], "dose": [0, 1, 0, 1], "site": ["a", "a", "b", "b"]}
    >>> fit = hf.fit("y ~ dose + site", data)
    >>> fit.names, fit.coef
    (['(Intercept)', 'dose', 'siteb'], array([1., 2., 3.]))
    """
    if unknown:
        refuse_unknown(fit, unknown)
    engine = engine_of(threads, progress)
    options = RowOptions.of(
        engine, weights, sigma, missing, client, separate=True, subset=subset, counts=counts
    )
    pipeline = Pipeline.of(
        options,
        solver=solver,
        ridge=ridge,
        prior=prior,
        constraints=constraints,
        cov=cov,
        noise=noise,
    )
    first, second = X if formula is None else formula, y if data is None else data
    with options:
        model = pipeline.opened(
            lambda own: open_model(first, second, own, intercept, options), basis
        )
        estimates: Sequence[Estimate] | Estimates
        if (model.design if isinstance(model, Problem) else model.outline).separate:
            from hatfit.api.groups import separate_estimates

            problem, estimates = with_levels(model, lambda own: separate_estimates(own, pipeline))
        else:
            problem, estimates = with_levels(model, pipeline.estimates)
            if pipeline.noise is not None:
                estimates = Listed(problem.design, estimates)
    numbered = len(estimates) > 1 and not (isinstance(first, str) or is_table(second))
    return fit_or_fits(estimates, numbered=numbered, pandas=problem.from_pandas)


def open_model(
    first: Any, second: Any, basis: Any, intercept: bool, options: RowOptions
) -> Problem | TableModel:
    """Open either form of the call."""
    if not isinstance(first, str):
        if first is None:
            raise OptionError(
                "there is nothing to fit. Call hf.fit(X, y), or hf.fit(formula, data)."
            )
        if isinstance(second, str) and "~" in second:
            raise OptionError("the formula comes first: hf.fit(formula, data).")
        return array_model(first, second, basis, intercept, options)
    if basis is not None:
        raise OptionError(
            "basis= is for arrays. In a formula, write poly(x, 3), bs(x, 6) and so on."
        )
    if intercept is not True:
        raise OptionError('intercept= is for arrays. In a formula, write "y ~ 0 + x".')
    if second is None:
        raise OptionError("a formula needs its data: hf.fit(formula, data).")
    if isinstance(second, str) and "~" not in first and "~" in second:
        raise OptionError("the formula comes first: hf.fit(formula, data).")
    return formula_model(first, second, options)
