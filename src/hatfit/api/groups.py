"""Fitting one model to each group of rows."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np

from hatfit.api.covariance import covariance_of, with_covariance
from hatfit.api.fit import estimates_of, solve, with_levels
from hatfit.api.formulas import formula_model
from hatfit.api.options import RowOptions, engine_of, refuse_unknown
from hatfit.data.columns import library_of
from hatfit.data.containers import is_dask
from hatfit.data.source import Labels
from hatfit.design.design import Design
from hatfit.engines.grouping.group_tally import INCOMPLETE, USED, GroupTally, tally_groups
from hatfit.engines.grouping.keys import Keys, complete, labels_of, sorted_order
from hatfit.engines.grouping.members import Members
from hatfit.engines.problem import Problem
from hatfit.engines.rows import no_rows
from hatfit.errors import DataError, OptionError
from hatfit.inference.covariance.sandwich import Sandwich
from hatfit.inference.estimate import Estimate
from hatfit.inference.groups import GroupEstimates, Stacked
from hatfit.model.groups import GroupFits
from hatfit.solvers import direct, groups
from hatfit.solvers.penalty import penalty_of

if TYPE_CHECKING:
    from hatfit.inference.covariance.meat import Covariance


def fit_groups(
    formula: str,
    data: Any,
    by: Any = None,
    *,
    weights: Any = None,
    sigma: Any = None,
    ridge: Any = 0.0,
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
    weights, sigma, ridge, cov, missing, threads, progress, client
        As in `fit`. They apply within each group.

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
    options = RowOptions.of(engine_of(threads, progress), weights, sigma, missing, client)
    keys = _keys(by, options)
    penalty, robust = penalty_of(ridge), covariance_of(cov, options)

    def alone(problem: Problem) -> Estimate:
        return estimates_of(solve(problem, penalty, "direct"), None)[0]

    def first_pass(problem: Problem) -> GroupTally:
        _require_suitable(problem.design)
        return tally_groups(problem, keys)

    label, plain = partial(_labels, data, keys), penalty is None and not robust
    with options:
        problem, tally = with_levels(formula_model(formula, data, options), first_pass)
        return _fits(problem, keys, tally, label, alone, robust, plain=plain)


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


def _require_suitable(design: Design) -> None:
    if len(design.response_names) != 1:
        raise OptionError("fit_groups takes one response. Call it once for each.")
    direct.require_memory(design.size)


def _fits(
    problem: Problem,
    by: tuple[str, ...],
    tally: GroupTally,
    label: Callable[[Keys], list[Hashable]],
    alone: Callable[[Problem], Estimate],
    robust: "Covariance | None",
    *,
    plain: bool,
) -> GroupFits:
    """Solve all the groups together, and then those that need it from their own rows."""
    design, counts = problem.design, tally.counts
    named = np.flatnonzero(complete(tally.keys))
    named = named[sorted_order([column[named] for column in tally.keys])]
    used, empty = named[counts[named, USED] > 0], named[counts[named, USED] == 0]
    if not len(used):
        raise no_rows()
    keys = [column[used] for column in tally.keys]
    labels, members = label(keys), Members(problem, by, keys, counts[used].sum(axis=1))
    solutions = groups.solve(design, tally, used, problem.rows.engine)
    stacked, solved = (
        Stacked.of_solutions(design, solutions, counts[used, USED]),
        dict[int, Estimate](),
    )
    estimates = GroupEstimates(design, tally, used, solved, members)
    wanting, refusals = np.flatnonzero(~(solutions.settled & plain)), 0
    for k, rows in zip(wanting.tolist(), members.problems(wanting), strict=True):
        estimate = None
        try:
            estimate = alone(rows)
            (estimate,) = with_covariance(robust, [estimate], estimate.rows)
        except DataError:  # Such as a group with a single cluster.
            refusals += 1
            if plain or refusals == len(used):
                raise
            estimate = _without_inference(estimate or _unsolved(estimates.from_gram(k)))
        solved[k] = estimate.without_data()
        stacked.put(k, estimate)
    left_out = label([column[empty] for column in tally.keys])
    dropped, pandas = int(counts[:, INCOMPLETE].sum()), problem.from_pandas
    return GroupFits(labels, by, estimates, stacked, pandas=pandas, dropped=dropped, empty=left_out)


def _unsolved(estimate: Estimate) -> Estimate:
    """Return the plain estimate with its values struck out, where a penalty could not be fitted."""
    found = estimate.solution
    unknown = found._replace(coef=found.coef * nan, negated=found.negated * nan, digits=0.0)
    return replace(estimate, solution=unknown)


def _without_inference(estimate: Estimate) -> Estimate:
    return replace(estimate, sandwich=Sandwich.constant("undetermined", estimate.rank, nan, 0))
