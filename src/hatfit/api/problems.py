"""From X and y to a problem. X is an array, a table or a Dask collection."""

from functools import partial
from reprlib import repr as brief
from typing import Any

import numpy as np

from hatfit.api.formulas import TableModel
from hatfit.api.options import RowOptions
from hatfit.arguments import flag
from hatfit.basis.base import Basis
from hatfit.basis.custom import Custom
from hatfit.data.arrays import (
    as_compressed,
    as_numbers,
    as_rows,
    holds_plain_numbers,
    numbers_in,
    side_by_side,
)
from hatfit.data.containers import (
    header_of,
    index_of,
    is_dask,
    is_series,
    is_sparse,
    is_table,
    may_be_paths,
)
from hatfit.data.memory import MemorySource
from hatfit.data.per_row import PerRow
from hatfit.data.rebatch import joined
from hatfit.data.source import Compressed, Source
from hatfit.data.tables import open_table
from hatfit.design.builder import design_of, design_of_numbers
from hatfit.design.design import X_KEY, Y_KEY, kind_of
from hatfit.design.outline import Inputs, Names, model_plan
from hatfit.design.responses import Numbered
from hatfit.design.units import time_kinds
from hatfit.engines.problem import Problem
from hatfit.errors import DataError, OptionError
from hatfit.numerics.types import Array


def array_model(
    x: Any, y: Any, basis: Any, intercept: object, options: RowOptions
) -> Problem | TableModel:
    """Open ``hf.fit(X, y)``, where X is an array or a table."""
    intercept = intercept is True or flag("intercept", intercept)
    is_array = type(x) is np.ndarray and not x.dtype.names
    if not is_array and (is_series(x) or is_table(x) or (isinstance(y, str) and may_be_paths(x))):
        return _table_model(x, y, basis, intercept, options)
    if options.named or isinstance(y, str):
        name = y if isinstance(y, str) else options.named[0]
        raise OptionError(f"{name!r} names a column, but X is an array. Give the values instead.")
    return _array_problem(x, y, basis, intercept, options)


def _array_problem(x: Any, y: Any, basis: Any, intercept: bool, options: RowOptions) -> Problem:
    rule = options.rule(table=False)
    drop, lazy = rule.missing != "error", type(x) is not np.ndarray and is_dask(x)
    matrix = _matrix(_without_rows(x, "X") if lazy else x, drop)
    shape = x.shape if isinstance(matrix, Compressed) else matrix.shape
    responses, response, timed = _responses(y, drop, options)
    lead: Source | tuple[str, PerRow]
    if lazy:
        lead = X_KEY, PerRow(x, partial(_matrix, drop=drop), None)
    else:
        lead = MemorySource(
            {X_KEY: matrix}, len(matrix), None if type(y) is np.ndarray else index_of(y)
        )
    kind = kind_of(matrix)
    timeless = kind != "time" and not timed
    rows = options.rows_of(lead, response, "X", timeless=timeless)
    times = () if timeless else time_kinds(rows.head.columns)
    model = Inputs(int(shape[1]) if len(shape) == 2 else ("x",), responses, intercept)
    if computed := rule.computes:
        names = Numbered("x", model.array)[:] if isinstance(model.array, int) else ("x",)
        rule = rule.in_array(names)
    (outline,) = model_plan(model, None, rule, times).outlines
    if basis is None:
        design = design_of_numbers(outline, (kind,)) if timeless else design_of(outline, rows)
    elif isinstance(matrix, Compressed):
        raise OptionError("a basis needs a dense X. Pass X.toarray(), or leave out the basis.")
    else:
        design = design_of(outline, rows, _bases(basis, flat=len(shape) == 1))
    problem = Problem(design, rows, outline.screen)
    if type(matrix) not in (np.ndarray, Compressed) and not (design.separate or computed):
        from hatfit.engines.gpu.device import placed

        if isinstance(rows.source, MemorySource):
            return placed(problem, rows.source.columns)
    return problem


def _table_model(
    x: Any, y: Any, basis: Any, intercept: bool, options: RowOptions
) -> Problem | TableModel:
    table = x
    if flat := is_series(x):
        name = "x" if getattr(x, "name", None) in (None, "") else str(x.name)
        table = x.to_frame(name) if is_dask(x) else {name: x}
    options.look_in(table := open_table(table))
    rule = options.rule(table=True)
    source = table.select((y, *rule.needed) if isinstance(y, str) else rule.needed, rest=True)
    if flat and isinstance(source, MemorySource):
        source.labels, source.origin = index_of(x), x
    responses, response, _ = (
        (y, None, False) if isinstance(y, str) else _responses(y, rule.missing != "error", options)
    )
    rows = options.rows_of(source, response, "X" if flat else "the data")
    model, times = Inputs(None, responses, intercept), time_kinds(rows.head.columns)
    (outline,) = model_plan(model, tuple(source.names), rule, times).outlines
    if basis is None:
        return TableModel(outline, rows)
    return Problem(design_of(outline, rows, _bases(basis, flat=flat)), rows, outline.screen)


def _matrix(x: Any, drop: bool) -> Array | Compressed:
    if type(x) is np.ndarray and x.ndim in (1, 2) and x.dtype.kind == "f":
        return x
    if is_sparse(x):
        return as_compressed(x, "X")
    return _with_rows(as_rows(x, "X", allow_masked=drop), "X")


def _with_rows(values: Array, name: str) -> Array:
    if not values.ndim:
        raise DataError(f"{name} is a single value, but it needs one row for each observation.")
    return values


def _without_rows(collection: Any, name: str) -> Any:
    from hatfit.data.dask.collections import without_rows

    return without_rows(collection, name)


def _responses(
    y: Any, drop: bool, options: RowOptions
) -> tuple[Names | int, dict[str, PerRow], bool]:
    """Return the responses' names (or an array's width), y, and whether it holds times."""
    names: Names | int
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind == "f":
        return ("y",), {Y_KEY: PerRow(y, np.asarray, y)}, False
    if y is None:
        raise OptionError("y is missing. Call hf.fit(X, y), or hf.fit(formula, data).")
    lazy = is_dask(y)
    names, values = _named_values(_without_rows(y, "y") if lazy else y, drop)
    if isinstance(names, tuple):
        options.require_order_of(names)
    given = PerRow(y, partial(_values, drop=drop), None if lazy else values)
    return names, {Y_KEY: given}, values.dtype.kind in "mM"


def _values(y: Any, drop: bool) -> Array:
    return _named_values(y, drop)[1]


def _named_values(y: Any, drop: bool) -> tuple[Names | int, Array]:
    names: Names | int
    if is_table(y):
        names, values = _table_values(y)
    else:
        values = _with_rows(as_rows(y, "y", allow_masked=drop), "y")
        name = getattr(y, "name", None)
        names = (name if name and isinstance(name, str) else "y",)
        names = names if values.shape[1:] in ((), (1,)) else values.shape[1]
    if not names:
        raise DataError("y has no columns.")
    return names, values.reshape(-1) if values.shape[1:] == (1,) else values


def _table_values(y: Any) -> tuple[Names, Array]:
    if holds_plain_numbers(y):  # Thousands of columns are not opened one by one.
        names = tuple(map(str, header_of(y)))
        if all(names) and len(set(names)) == len(names):
            return names, as_numbers(y, "y")
    source = open_table(y).select([], rest=True)
    names, batches = tuple(source.names), list(source.batches(max(1, source.expected_rows)))
    columns = joined(batches).columns if batches else dict.fromkeys(names, np.zeros(0))
    return names, side_by_side([numbers_in(columns[name], name) for name in names])


def _bases(basis: Any, *, flat: bool) -> list[Basis]:
    bases = []
    for each in basis if isinstance(basis, list | tuple) else [basis]:
        if isinstance(each, type) or not (isinstance(each, Basis) or callable(each)):
            raise OptionError(
                "basis must be hf.Polynomial(...), hf.Gaussian(...), hf.Sigmoid(...), "
                f"hf.Spline(...), hf.Fourier(...), a callable or a list, not {brief(each)}."
            )
        bases.append(each if isinstance(each, Basis) else Custom(each, flat))
    return bases
