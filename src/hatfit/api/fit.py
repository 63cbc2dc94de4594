"""Fitting a model."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from hatfit.api.covariance import covariance_of, with_covariance
from hatfit.api.formulas import TableModel, formula_model
from hatfit.api.options import RowOptions, engine_of, refuse_unknown
from hatfit.api.problems import array_model
from hatfit.data.tables import is_table
from hatfit.design.levels import LevelError
from hatfit.engines.problem import Problem
from hatfit.engines.threads import local
from hatfit.errors import ConvergenceError, OptionError
from hatfit.inference.estimate import Estimate
from hatfit.model.fit import Fit
from hatfit.model.fits import Fits
from hatfit.solvers import routes
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.restrictions import Restrictions
from hatfit.solvers.routes import solver_of
from hatfit.solvers.solution import Solved, UnfinishedError

if TYPE_CHECKING:
    from hatfit.inference.covariance.meat import Covariance
    from hatfit.solvers.iterative.method import Method

T = TypeVar("T")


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
    ridge: Any = 0.0,
    solver: Any = "auto",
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
        Each row's relative precision, or the name of a column of them. The noise scale is
        estimated, and a zero weight removes the row.
    sigma
        The known standard deviation of the noise: one number, one for each row, or a column's
        name. Nothing is rescaled, tests use z in place of t, and the fit has a `chi2`.
    ridge
        The λ in Σ w r² + λ‖β‖², which leaves out the intercept. ``"auto"`` chooses it, and
        `Ridge` can put it on standardised columns.
    solver
        ``"auto"``, ``"direct"``, ``"gd"``, ``"sgd"``, ``"cg"``, or a `GD`, `SGD` or `CG`.
    cov
        ``"classical"``, ``"HC0"`` to ``"HC3"``, a `Cluster` or a `NeweyWest`.
    missing
        ``"drop"`` incomplete rows, the default for tables, or ``"error"``, the default for arrays.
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
    options = RowOptions.of(engine_of(threads, progress), weights, sigma, missing, client)
    method, robust = solver_of(solver), covariance_of(cov, options)
    restrictions = Restrictions.of(ridge)
    first, second = X if formula is None else formula, y if data is None else data
    with options:
        model = open_model(first, second, basis, intercept, options)
        solved = with_levels(model, lambda problem: solve(problem, restrictions, method))[1]
        estimates = estimates_of(solved, robust)
    numbered = len(estimates) > 1 and not (isinstance(first, str) or is_table(second))
    return fit_or_fits(estimates, numbered=numbered, pandas=solved.problem.from_pandas)


def solve(
    problem: Problem,
    restrictions: Restrictions | Ridge | None,
    solver: "str | Method" = "auto",
    *,
    fallback: "Method | None" = None,
) -> Solved:
    """Solve a problem. An iteration that fails raises an error that holds its unfinished fit."""
    try:
        return routes.solve(problem, restrictions, solver, fallback=fallback)
    except UnfinishedError as unfinished:
        error, estimates = ConvergenceError(*unfinished.args), estimates_of(unfinished.solved, None)
        numbered = problem.design.array_input is not None
        error.fit = fit_or_fits(estimates, numbered=numbered, pandas=problem.from_pandas)
        raise error from None


def with_levels(model: Problem | TableModel, work: Callable[[Problem], T]) -> tuple[Problem, T]:
    """Do some work that reads all the rows, at first with only the levels of the first rows.

    That is usually all of them, and it saves a pass.
    """
    if isinstance(model, Problem):
        return model, work(model)
    try:
        problem = model.problem(hasty=True)
        return problem, work(problem)
    except LevelError:
        problem = model.problem()
        return problem, work(problem)


def estimates_of(solved: Solved, robust: "Covariance | None") -> list[Estimate]:
    """Pair each response's solution with its rows and its covariance."""
    problem = solved.problem
    design, sample, kept = problem.design, problem.sample, problem.released()
    assert sample is not None
    estimates = [
        Estimate(design, sample, solution, response, None, kept, local(problem.rows.engine))
        for response, solution in enumerate(solved.solutions)
    ]
    return with_covariance(robust, estimates, problem)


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


def fit_or_fits(estimates: Sequence[Estimate], *, numbered: bool, pandas: bool) -> Fit | Fits:
    """Wrap the estimates of a design's responses, labelled by number or by name."""
    if len(estimates) == 1:
        return Fit(estimates[0], pandas=pandas)
    names = estimates[0].design.response_names
    labels: Sequence[Hashable] = range(len(names)) if numbered else names
    return Fits({k: Fit(each, pandas=pandas) for k, each in zip(labels, estimates, strict=True)})
