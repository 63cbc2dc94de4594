"""From X and y to a problem. X is an array, a table or a Dask collection."""

from dataclasses import replace
from functools import lru_cache, partial
from reprlib import repr as brief
from typing import Any

import numpy as np

from hatfit.api.formulas import TableModel, read_by
from hatfit.api.options import RowOptions, require_same_order
from hatfit.arguments import flag
from hatfit.basis.base import Basis
from hatfit.basis.custom import Custom
from hatfit.data.arrays import (
    ArraySource,
    as_compressed,
    as_numbers,
    as_rows,
    is_sparse,
    require_rows,
)
from hatfit.data.columns import library_of
from hatfit.data.deferred import Deferred, computed, is_dask
from hatfit.data.source import Column, Compressed, Labels, Table
from hatfit.data.tables import is_table, open_table
from hatfit.design.design import X_KEY, Y_KEY, Design, Kind, kind_of
from hatfit.design.learning import Learner
from hatfit.design.of_bases import design_of_bases, title_of
from hatfit.design.of_formula import Outline
from hatfit.design.screen import Screen
from hatfit.design.terms import Term
from hatfit.design.variables import Numeric
from hatfit.design.weights import Weights
from hatfit.engines.problem import Problem
from hatfit.engines.rows import Rows
from hatfit.errors import DataError, OptionError
from hatfit.formula.syntax import Name
from hatfit.formula.terms import Formula
from hatfit.numerics.types import Array

_ON_HOST = frozenset((np.ndarray, Compressed, Labels))


def array_model(
    x: Any, y: Any, basis: Any, intercept: object, options: RowOptions
) -> Problem | TableModel:
    """Open ``hf.fit(X, y)``, where X is an array or a table."""
    intercept = intercept is True or flag("intercept", intercept)
    if type(x) is not np.ndarray and library_of(x) and not is_table(x):
        name = getattr(x, "name", None)
        table = open_table({"x" if name in (None, "") else str(name): x})
        return _table_model(table, getattr(x, "index", None), y, basis, intercept, options)
    if is_table(x):
        return _table_model(open_table(x), None, y, basis, intercept, options)
    if (lazy := type(x) is not np.ndarray and is_dask(x)) and hasattr(x, "to_frame"):
        table = open_table(x.to_frame("x" if x.name in (None, "") else str(x.name)))
        return _table_model(table, (), y, basis, intercept, options)
    if options.named or isinstance(y, str):
        name = y if isinstance(y, str) else options.named[0]
        raise OptionError(f"{name!r} names a column, but X is an array. Give the values instead.")
    return (_dask_problem if lazy else _matrix_problem)(x, y, basis, intercept, options)


def _matrix_problem(x: Any, y: Any, basis: Any, intercept: bool, options: RowOptions) -> Problem:
    drop = options.drops(table=False)
    matrix: Array | Compressed
    if type(x) is not np.ndarray and is_sparse(x):
        matrix, width = as_compressed(x, "X"), x.shape[-1] if x.ndim == 2 else 1
    else:
        matrix = _with_rows(as_rows(x, "X", allow_masked=drop), "X")
        width = matrix.shape[1] if matrix.ndim == 2 else None
    responses, values = _responses(y, drop)
    columns: dict[str, Column] = {Y_KEY: values, X_KEY: matrix, **options.arrays}
    if options.deferred:
        columns |= computed(options.deferred)
    require_rows(len(matrix), "X", columns)
    index = y.index if type(y) is not np.ndarray and library_of(y) == "pandas" else None
    if options.given:
        require_same_order(index, options.given)
    source = ArraySource(columns, len(matrix), index)
    model = width, kind_of(matrix), responses, basis, intercept, options
    if _ON_HOST.issuperset(map(type, columns.values())):
        return _problem_of(Rows(source, options.engine), *model)
    from hatfit.engines.gpu.device import copying, placed

    return placed(_problem_of(Rows(copying(source), options.engine), *model), columns)


def _dask_problem(x: Any, y: Any, basis: Any, intercept: bool, options: RowOptions) -> Problem:
    from hatfit.engines.dask import spread

    drop, width = options.drops(table=False), _dask_width(x, "X")
    convert = partial(as_numbers, name="X", allow_masked=drop)
    lead = Deferred(x, partial(as_compressed, name="X") if is_sparse(x._meta) else convert)
    kind = "sparse" if is_sparse(x._meta) else kind_of(convert(np.empty(0, x.dtype)))
    responses, values = _lazy_responses(y, drop)
    beside = {Y_KEY: values, **options.arrays, **options.deferred}
    rows = spread((X_KEY, lead), beside, options.engine, options.client)
    return _problem_of(rows, width, kind, responses, basis, intercept, options)


def _dask_width(array: Any, name: str) -> int | None:
    if array.ndim not in (1, 2):
        raise DataError(f"{name} has shape {array.shape}, but it needs rows, and at most columns.")
    if array.ndim == 2 and np.isnan(array.shape[1]):
        raise DataError(f"{name} has an unknown width. Call {name}.compute_chunk_sizes() first.")
    return int(array.shape[1]) if array.ndim == 2 else None


def _problem_of(
    rows: Rows,
    width: int | None,
    kind: Kind,
    responses: tuple[str, ...],
    basis: Any,
    intercept: bool,
    options: RowOptions,
) -> Problem:
    drop = options.drops(table=False)
    design, screen = _plain_design(
        width, kind, responses, intercept, options.weights, drop, options.others
    )
    if basis is not None:
        if kind == "sparse":
            raise OptionError("a basis needs a dense X. Pass X.toarray(), or leave out the basis.")
        learner, bases = Learner(rows, screen, like_r=False), _bases(basis, flat=width is None)
        inputs, names = (Name(X_KEY),), design.array_names
        design = design_of_bases(bases, inputs, names, responses, learner, intercept=intercept)
    return Problem(design, rows, screen)


@lru_cache(maxsize=64)
def _plain_design(
    width: int | None,
    kind: Kind,
    responses: tuple[str, ...],
    intercept: bool,
    weights: Weights | None,
    drop: bool,
    others: tuple[str, ...],
) -> tuple[Design, Screen]:
    """Return the design of an array's own columns. A loop of small fits shares one."""
    names = ("x",) if width is None else tuple(f"x{j + 1}" for j in range(width))
    x, y = Numeric(Name(X_KEY), names), Numeric(Name(Y_KEY), responses)
    title, terms = title_of(responses, names, intercept), (Term((x,), (False,)),)
    design = Design(title, {X_KEY: kind}, terms, intercept, (y,), (), weights, names)
    keys = [X_KEY, Y_KEY]
    return design, Screen.of(map(Name, keys), keys, weights, drop=drop, others=others)


def _table_model(
    table: Table, index: Any, y: Any, basis: Any, intercept: bool, options: RowOptions
) -> Problem | TableModel:
    named = [y, *options.named] if isinstance(y, str) else options.named
    source = table.select(named, rest=True)
    inputs = tuple(Name(name) for name in source.names if name not in named)
    if hasattr(index, "equals"):
        source.labels = index  # type: ignore[attr-defined]
    responses: tuple[str, ...]
    if isinstance(y, str):
        response, responses, arrays = Name(y), (y,), {}
    else:
        responses, values = _lazy_responses(y, options.drops(table=True))
        response, arrays = Name(Y_KEY), {Y_KEY: values}
    require_same_order(source.index(None), {Y_KEY: y, **options.given})
    formula = Formula((response,), tuple((x,) for x in inputs), intercept)
    rows = options.rows_of(source, arrays)
    read, drop = read_by([formula]), options.drops(table=True)
    screen = Screen.of(read, rows.source.names, options.weights, drop=drop, others=options.others)
    names = tuple(x.name for x in inputs)
    if basis is None:
        title = title_of(responses, names, intercept)
        return TableModel(Outline(title, formula, screen, responses), rows)
    learner, bases = Learner(rows, screen, like_r=False), _bases(basis, flat=index is not None)
    design = design_of_bases(bases, inputs, names, responses, learner, intercept=intercept)
    design = replace(design, responses=(Numeric(response, responses),), positional=True)
    return Problem(design, rows, screen)


def _with_rows(values: Array, name: str) -> Array:
    if not values.ndim:
        raise DataError(f"{name} is a single value, but it needs one row for each observation.")
    return values


def _lazy_responses(y: Any, drop: bool) -> tuple[tuple[str, ...], Array | Deferred]:
    """Like `_responses`, but a Dask collection is not computed."""
    if not is_dask(y):
        return _responses(y, drop)
    if hasattr(y, "chunks"):
        width = _dask_width(y, "y")
        empty = np.empty(0 if width is None else (0, width))
    else:
        empty = y._meta
    return _responses(empty, drop)[0], Deferred(y, lambda piece: _responses(piece, drop)[1])


def _responses(y: Any, drop: bool) -> tuple[tuple[str, ...], Array]:
    """Return the names and the values of the responses."""
    if type(y) is np.ndarray and y.ndim == 1:
        return ("y",), as_numbers(y, "y")
    if y is None:
        raise OptionError("y is missing. Call hf.fit(X, y), or hf.fit(formula, data).")
    if is_table(y):
        source = open_table(y).select([], rest=True)
        parts = [
            np.column_stack([as_numbers(batch.columns[name], name) for name in source.names])
            for batch in source.batches(max(1, source.expected_rows))
        ]
        return tuple(source.names), np.concatenate(parts or [np.zeros((0, len(source.names)))])
    values = _with_rows(as_rows(y, "y", allow_masked=drop), "y")
    if values.ndim == 2 and values.shape[1] != 1:
        if not values.shape[1]:
            raise DataError("y has no columns.")
        return tuple(f"y{k + 1}" for k in range(values.shape[1])), values
    name = getattr(y, "name", None)
    return (name if name and isinstance(name, str) else "y",), values.reshape(-1)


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
