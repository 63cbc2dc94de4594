"""Reading the rows to predict for, in the shape and the units that the model was fitted in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hatfit.data.arrays import ArraySource, as_compressed, as_numbers, is_sparse
from hatfit.data.columns import library_of
from hatfit.data.memory import MemorySource
from hatfit.data.source import Batch, Column, Compressed, Labels, Source
from hatfit.data.tables import is_table, open_table
from hatfit.design.design import X_KEY, Design, Kind, kind_of
from hatfit.errors import DataError
from hatfit.numerics.types import Array

_NEW = "the new data"
_FIRST_LEVEL = np.zeros(1, np.int32)
_PLAIN = frozenset(("number", "whole", "float32", "float16"))


def input_names(design: Design) -> list[str]:
    """Return the columns that a table of new rows needs. An array's are x, or x1, x2 and so on."""
    return list(design.array_names if X_KEY in design.inputs else design.inputs)


def source_of(design: Design, new: Any, also: Sequence[str] = ()) -> Source:
    """Return the model's inputs: by name from a table, or by position from an array.

    A table must have the columns in `also` too. Each batch is yet to be `conformed`.
    """
    if is_table(new):
        return _table_source(design, new, also)
    if type(new) is not np.ndarray and is_record(new, input_names(design)):
        return _table_source(design, dict(new), also)
    if also:
        raise DataError(f"{also[0]!r} names a column, but {_NEW} is not a table.")
    if new is None:
        raise DataError("give the rows to predict for. For the fitted rows, see fit.fitted.")
    if X_KEY in design.inputs:
        return _matrix_source(design, new)
    names = list(design.inputs)
    if not names or (isinstance(new, list | tuple) and not new):
        return ArraySource({}, len(np.atleast_1d(new)), _index(new))
    if len(names) == 1 and (library_of(new) or _is_one_column(new)):
        source = open_table({names[0]: new}).select(names)
        assert isinstance(source, MemorySource)
        source.labels = _index(new)
        return source
    if not design.positional and len(names) > 1:
        raise DataError(f"give a table or a dict with the columns {', '.join(map(repr, names))}.")
    matrix = _rows_by_inputs(as_numbers(new, _NEW, allow_masked=True), len(names))
    return ArraySource(dict(zip(names, matrix.T, strict=True)), len(matrix))


def _index(new: Any, rows: int | None = None) -> Any:
    """Return the pandas index, unless it labels the inputs of a single row."""
    index = getattr(new, "index", None) if library_of(new) == "pandas" else None
    return index if index is None or rows in (None, len(index)) else None


def _is_one_column(new: Any) -> bool:
    if isinstance(new, list | tuple):
        return not isinstance(new[0], list | tuple | np.ndarray)
    return np.ndim(new) < 2 or np.shape(new)[1:] == (1,)


def is_record(new: Any, names: Sequence[str]) -> bool:
    """Tell whether this is one row of a pandas frame, as ``frame.iloc[0]`` is, with some names."""
    if (index := _index(new)) is None or index.dtype.kind != "O":
        return False
    return bool(names) and all(name in index for name in names)


def _table_source(design: Design, new: Any, also: Sequence[str]) -> Source:
    names = input_names(design)
    if X_KEY in design.inputs and library_of(new) and not also and not _has_columns(new, names):
        return _matrix_source(design, new.collect() if hasattr(type(new), "collect") else new)
    text = [name for name, kind in design.inputs.items() if kind == "text"]
    wanted = names + [name for name in also if name not in names]
    source = open_table(new).select(wanted, text=text, rest=not wanted)
    if not wanted and source.rows is not None:
        return ArraySource({}, source.rows, source.index(None))
    return _unboxed(source) if source.rows == 1 and isinstance(source, MemorySource) else source


def _unboxed(row: MemorySource) -> Source:
    """Read a single row of plain values directly, several times faster than as columns."""
    columns: dict[str, Column] = {}
    for name, values in row.values.items():
        cell = values if type(values) in (float, int, str) else _only_cell(values)
        if type(cell) is str:
            columns[name] = Labels(_FIRST_LEVEL, (cell,))
        elif type(cell) is float or (type(cell) is int and abs(cell) < 2**63):
            columns[name] = np.array([cell])
        else:
            return row
    return ArraySource(columns, 1, row.labels)


def _only_cell(values: Any) -> object:
    """Return the value in a column of one row, or None if that is not quick to do."""
    if type(values) is list:
        return values[0]
    if type(values) is np.ndarray:
        return values.item() if values.shape == (1,) and values.dtype.kind in "fi" else None
    by_position = library_of(values) and not hasattr(type(values), "iloc")
    return values[0] if by_position and getattr(values, "shape", None) == (1,) else None


def _has_columns(frame: Any, names: Sequence[str]) -> bool:
    match library_of(frame):
        case "polars":
            header = frame.collect_schema()
        case "pandas":
            header = frame.columns
        case _:
            header = frame.schema.names
    return set(names) <= set(header)


def _matrix_source(design: Design, new: Any) -> Source:
    inputs = len(design.array_names)
    rows: Array | Compressed
    if is_sparse(new):
        rows = as_compressed(new.reshape(1, -1) if new.ndim == 1 and inputs > 1 else new, _NEW)
        _require_width(rows.width, inputs)
        return ArraySource({X_KEY: rows}, len(rows))
    rows = _rows_by_inputs(as_numbers(new, _NEW, allow_masked=True), inputs)
    return ArraySource({X_KEY: rows}, len(rows), _index(new, len(rows)))


def _rows_by_inputs(values: Array, inputs: int) -> Array:
    """Read a flat array as many rows of one input, or else as one row of many."""
    if values.ndim < 2:
        one_row = inputs != 1 and values.size
        values = values.reshape(1, -1) if one_row else values.reshape(values.size, inputs)
    _require_width(values.shape[1], inputs)
    return values


def _require_width(given: int, inputs: int) -> None:
    if given != inputs:
        raise DataError(f"{_NEW} has {given} column(s), but the model was fitted to {inputs}.")


def conformed(design: Design, batch: Batch) -> Batch:
    """Give each input the kind that it had in the fit, since dates count days and times seconds."""
    columns = batch.columns
    if X_KEY in design.inputs and X_KEY not in columns:
        columns = {**columns, X_KEY: _side_by_side(design, batch)}
    changed = {
        name: _as_kind(columns[name], name, kind)
        for name, kind in design.inputs.items()
        if kind != (found := kind_of(columns[name])) and not (kind in _PLAIN and found in _PLAIN)
    }
    if not changed and columns is batch.columns:
        return batch
    return Batch({**columns, **changed}, batch.positions, batch.locate)


def _side_by_side(design: Design, batch: Batch) -> Array:
    """Join a table's columns into the matrix that the model was fitted to."""
    kind: Kind = "number" if design.inputs[X_KEY] == "sparse" else design.inputs[X_KEY]
    parts = [as_numbers(_as_kind(batch.columns[n], n, kind), n) for n in design.array_names]
    return np.array(parts).T


def _as_kind(column: Column, name: str, kind: Kind) -> Column:
    if isinstance(column, Compressed):
        return column.in_full()
    if kind == "sparse":
        from scipy.sparse import csr_array

        return as_compressed(csr_array(column, dtype=np.float64), _NEW)
    # A column with no value has no type of its own.
    if isinstance(column, Labels) and column.codes.max() < 0:
        return column if kind == "text" else np.full(len(column), np.nan)
    if kind in ("date", "time"):
        return _as_times(column, name, kind)
    if isinstance(column, Labels):
        return column
    if kind == "text" and np.isnan(column).all():
        return Labels(np.full(len(column), -1), ())
    if column.dtype.kind == "M":
        raise DataError(f"column {name!r} holds dates or times, but the model was fitted without.")
    return column


def _as_times(column: Array | Labels, name: str, kind: Kind) -> Array:
    """Return dates or times in the fit's unit. Plain numbers are taken to be in it already."""
    if isinstance(column, Labels):
        try:
            times = np.array(column.levels, "datetime64" if column.levels else "datetime64[D]")
            column = np.append(times, np.array("NaT", times.dtype))[column.codes]
        except ValueError as error:
            raise DataError(
                f"column {name!r} must hold dates such as 2024-03-31: {error}"
            ) from error
    if column.dtype.kind != "M":
        return column
    if kind == "time":
        return column if kind_of(column) == "time" else column.astype("datetime64[s]")
    days = column.astype("datetime64[D]")
    if ((days == column) | np.isnat(column)).all():
        return days
    return np.asarray((column - np.datetime64(0, "s")) / np.timedelta64(1, "D"))


def batch_of(design: Design, columns: Mapping[str, Column], rows: int) -> Batch:
    """Return made-up rows, given by the names in `input_names`."""
    return conformed(design, Batch(columns, range(rows)))
