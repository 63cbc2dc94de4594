"""Fitting one model to each group of rows, or to each response on rows of its own."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from math import nan
from typing import Any

import numpy as np

from hatfit.api.combinations import features_of, require_compatible
from hatfit.api.covariance import with_covariance
from hatfit.api.formulas import formula_model
from hatfit.api.options import RowOptions, engine_of, refuse_unknown
from hatfit.api.pipeline import Pipeline, with_levels
from hatfit.data.containers import is_dask, library_of
from hatfit.data.source import Labels
from hatfit.design.design import Design
from hatfit.design.levels import LevelError
from hatfit.engines.grouping.keys import Keys, complete, labels_of, sorted_order
from hatfit.engines.grouping.members import Groups
from hatfit.engines.grouping.passes import Summed, sum_groups
from hatfit.engines.grouping.responses import ByResponse, ResponseProblems
from hatfit.engines.grouping.splits import ByKeys
from hatfit.engines.problem import Problem
from hatfit.engines.rows import no_rows
from hatfit.errors import ConvergenceError, DataError, OptionError
from hatfit.inference.covariance.heteroskedastic import Heteroskedastic
from hatfit.inference.estimate import Estimate
from hatfit.inference.estimates import Estimates
from hatfit.inference.groups import GroupEstimates, Members, SeparateEstimates
from hatfit.inference.sandwich import Sandwich
from hatfit.model.groups import GroupFits
from hatfit.numerics.types import Indices, Mask
from hatfit.solvers import direct
from hatfit.solvers.groups import GroupSolver

_MOST_STACKED = 200  # With more columns than this, a fit takes far longer than calling it does.


def fit_groups(
    formula: str,
    data: Any,
    by: Any = None,
    *,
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
) -> GroupFits:
    """Fit a formula to each group of rows, in one pass over the data.

    Levels and knots are learned from all the rows, so the groups have the same columns. A group
    that is too small or singular is marked in the result, and does not stop the others.

    Parameters
    ----------
    formula, data
        As in `fit`, with one response.
    by
        The name of a column, a list of names, or an array with a label for each row.
    weights, sigma, counts, subset, ridge, prior, constraints, solver, noise, cov, missing
        As in `fit`. They apply within each group.
    threads, progress, client
        As in `fit`.

    Returns
    -------
    GroupFits
        A mapping from each group's label to its `Fit`, with stacked `coef` and `se`.

    Examples
    --------
    >>> import hatfit as hf
    >>> data = {"site": list("aaabbb"), "x": [0, 1, 2, 0, 1, 2], "y": [1, 3, 5, 4, 3, 2]}
    >>> fits = hf.fit_groups("y ~ x", data, by="site")
    >>> list(fits), fits.coef.tolist()
    (['a', 'b'], [[1.0, 2.0], [4.0, -1.0]])
    >>> fits.predict({"site": ["b", "a"], "x": [10, 10]})
    array([-6., 21.])
    """
    if unknown:
        refuse_unknown(fit_groups, unknown)
    if not isinstance(formula, str) or (
        isinstance(data, str) and "~" not in formula and "~" in data
    ):
        raise OptionError("the formula comes first: hf.fit_groups(formula, data, by=...).")
    options = RowOptions.of(
        engine_of(threads, progress), weights, sigma, missing, client, subset=subset, counts=counts
    )
    keys = _keys(by, options)
    pipeline = Pipeline.of(
        options,
        solver="direct" if solver == "auto" else solver,
        ridge=ridge,
        prior=prior,
        constraints=constraints,
        cov=cov,
        noise=noise,
    )
    with options:
        model = pipeline.opened(lambda _: formula_model(formula, data, options))
        rows = with_levels(model, lambda problem: _summed(problem, keys))[1]
        problem, sums, used = rows.problem, rows.sums, rows.groups
        own = [column[used] for column in sums.keys]
        labels, members = _labels(data, keys, own), Groups(problem, keys, own, sums.sizes[used])
        estimates, wanting = _together(rows, members, pipeline)
        estimates.amend(_marking_refusals(estimates, members, wanting, pipeline))
    empty = _in_order(
        sums.keys, complete(sums.keys) & (sums.rows == 0) & (sums.sizes > sums.excluded)
    )
    return GroupFits(
        labels,
        keys,
        estimates,
        pandas=problem.from_pandas,
        dropped=int(sums.incomplete.sum()),
        empty=_labels(data, keys, [column[empty] for column in sums.keys]),
    )


def separate_estimates(problem: Problem, pipeline: Pipeline) -> Estimates:
    """Fit responses that have their own rows or their own weights."""
    design, members = problem.design, ResponseProblems(problem)

    def alone(k: int) -> Estimate:
        try:
            return pipeline.estimates(members.problem(k))[0]
        except LevelError:
            raise
        except DataError as error:
            raise DataError(f"for the response {design.response_names[k]}, {error}") from error

    every = np.arange(len(design.response_names))
    if not _stackable(pipeline, design) or (design.predictors > _MOST_STACKED):
        return SeparateEstimates(design, list(map(alone, every.tolist())))
    split = ByResponse(design, problem.screen)
    sums = sum_groups(problem, split)
    if not sums.rows.all():
        alone(int(sums.rows.argmin()))  # This refuses it.
    estimates, wanting = _together(Summed(problem, split, sums, every), members, pipeline)
    estimates.amend((k, alone(k)) for k in wanting.tolist())
    return estimates


def _keys(by: Any, options: RowOptions) -> tuple[str, ...]:
    """Check the `by` option, and return the keys of its columns."""
    listed = isinstance(by, list | tuple) and all(isinstance(name, str) for name in by)
    if not hasattr(by, "__len__") or not len(by):
        raise OptionError('by must name the column or columns of the groups, as in by="site".')
    return tuple(
        options.add_labels("group", each) for each in (dict.fromkeys(by) if listed else [by])
    )


def _labels(data: Any, by: tuple[str, ...], keys: Keys) -> list[Hashable]:
    """Label some groups. The numbers of a pandas Categorical, read as text, are numbers again."""
    columns = list(keys)
    for k, (name, column) in enumerate(zip(by, keys, strict=True)):
        if (
            isinstance(column, Labels)
            and column.declared
            and (library_of(data) == "pandas" or is_dask(data))
        ):
            categories = np.asarray(getattr(data.dtypes.get(name), "categories", [""]))
            columns[k] = categories[column.codes] if categories.dtype.kind in "iuf" else column
    return labels_of(columns, by)


def _summed(problem: Problem, by: tuple[str, ...]) -> Summed:
    require_compatible(["fit_groups", *features_of(problem.design)])
    direct.require_memory(problem.design.size)
    split = ByKeys(problem.design, problem.screen, by)
    sums = sum_groups(problem, split)
    if not sums.rows.any():
        raise no_rows(problem.screen.emptiest(problem.rows.head))
    return Summed(problem, split, sums, _in_order(sums.keys, sums.rows > 0))


def _in_order(keys: Keys, wanted: Mask) -> Indices:
    groups = np.flatnonzero(wanted)
    return groups[sorted_order([column[groups] for column in keys])] if len(groups) else groups


def _stackable(pipeline: Pipeline, design: Design) -> bool:
    """Tell whether the compiled loops serve these options."""
    restrictions, robust = pipeline.restrictions, pipeline.covariance
    if restrictions.prior or restrictions.constraints or not isinstance(pipeline.solver, str):
        return False
    if pipeline.noise is not None or design.smooths or design.absorbed:
        return False
    is_fixed = restrictions.ridge is None or not isinstance(restrictions.ridge.strength, str)
    return is_fixed and (
        robust is None or (isinstance(robust, Heteroskedastic) and not design.counts)
    )


def _together(rows: Summed, members: Members, pipeline: Pipeline) -> tuple[GroupEstimates, Indices]:
    """Solve all the fits from their sums, and list those that must be solved from their rows."""
    solver = GroupSolver(rows.split.design_of(0))
    stackable = _stackable(pipeline, solver.design)
    penalty, robust = pipeline.restrictions.ridge, pipeline.covariance
    if stackable and penalty is not None:
        solver = GroupSolver(solver.design, float(penalty.strength), penalty.standardize)
    kind = robust.kind if stackable and isinstance(robust, Heteroskedastic) else None
    estimates, settled = GroupEstimates.of(rows, members, solver, kind)
    return estimates, np.flatnonzero(~(settled & stackable))


def _marking_refusals(
    stack: GroupEstimates,
    members: Groups,
    groups: Indices,
    pipeline: Pipeline,
) -> Iterator[tuple[int, Estimate]]:
    """Fit some groups from their rows. One that an option cannot serve gets no inference."""
    refusals, robust = 0, pipeline.covariance
    for k, problem in zip(groups.tolist(), members.problems(groups), strict=True):
        estimate, own = None, pipeline._replace(covariance=None)
        if own.noise is not None and "hf.Covariance" in own.noise.features:
            within = members.source, len(members.runs[0]), members.positions(k)
            own = own._replace(noise=replace(own.noise, within=within))  # type: ignore[type-var]
            (estimate,) = own.estimates(problem)  # A fault in C is not the group's.
        try:
            (estimate,) = [estimate] if estimate else own.estimates(problem)
            (estimate,) = with_covariance(robust, [estimate], estimate.rows)
        except (DataError, ConvergenceError):  # Such as a group with a single cluster.
            refusals += 1
            if not (pipeline.restrictions or robust or pipeline.noise) or refusals == len(stack):
                raise
            estimate = estimate or _unsolved(stack.from_sums(k))
            unknown = Sandwich.constant("undetermined", estimate.rank, nan, 0)
            estimate = replace(estimate, sandwich=unknown)
        yield k, estimate


def _unsolved(estimate: Estimate) -> Estimate:
    """Return an estimate with its values struck out, where a penalty could not be fitted."""
    found = estimate.solution
    unknown = found._replace(coef=found.coef * nan, negated=found.negated * nan, digits=0.0)
    norm = float(np.fmax(found.residual_norm, 0.0))  # The sums cannot measure an exact fit's.
    return replace(estimate, solution=unknown._replace(residual_norm=norm))
