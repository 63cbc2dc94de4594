"""Reading the rows to predict for, in the shape and the units that the model was fitted in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hatfit.data.arrays import as_compressed, as_numbers, numbers_in, side_by_side
from hatfit.data.containers import (
    header_of,
    index_of,
    is_series,
    is_sparse,
    is_table,
    is_tabular,
    may_be_paths,
)
from hatfit.data.memory import MemorySource
from hatfit.data.source import Batch, Column, Compressed, Labels, Source
from hatfit.data.tables import open_table
from hatfit.design.calendar import times_of
from hatfit.design.comparison import is_boolean
from hatfit.design.design import Design, Kind, kind_of
from hatfit.engines.lags import Lagging
from hatfit.errors import DataError
from hatfit.formula.syntax import Name
from hatfit.numerics.types import Array

_NEW = "the new data"
_FIRST_LEVEL = np.zeros(1, np.int32)
_PLAIN = frozenset(("number", "whole", "float32", "float16", "duration"))


def input_names(design: Design) -> list[str]:
    """Return the columns that a table of new rows needs. An array's are x, or x1, x2 and so on."""
    return list(design.array_names if design.array_input else design.inputs)


def text_inputs(design: Design) -> list[str]:
    """Return the inputs that held labels, which a new file must not read as numbers."""
    return [name for name, kind in design.inputs.items() if kind == "text"]


def source_of(
    design: Design, new: Any, also: Sequence[str] = (), *, text: Sequence[str] = ()
) -> Source:
    """Return the model's inputs: by name from a table, or by position from an array.

    A table must have the columns in `also` too, of which those in `text` hold labels. Each batch
    is yet to be `conformed`.
    """
    if is_table(new) or (may_be_paths(new) and not _takes_text(design)):
        return _table_source(design, new, also, text)
    if type(new) is not np.ndarray and is_record(new, input_names(design)):
        return _table_source(design, dict(new), also, text)
    if also:
        raise DataError(f"{also[0]!r} names a column, but {_NEW} is not a table.")
    if new is None:
        raise DataError("give the rows to predict for. For the fitted rows, see fit.fitted.")
    if design.array_input:
        return _matrix_source(design.array_input, len(design.array_names), new)
    names = list(design.inputs)
    if not names or (isinstance(new, list | tuple) and not new):
        return MemorySource({}, len(np.atleast_1d(new)), index_of(new), origin=new)
    if len(names) == 1 and (is_series(new) or _is_one_column(new)):
        source = open_table({names[0]: new}).select(names)
        assert isinstance(source, MemorySource)
        source.labels = index_of(new)
        return source
    if not design.positional and len(names) > 1:
        raise DataError(f"give a table or a dict with the columns {', '.join(map(repr, names))}.")
    matrix = _rows_by_inputs(as_numbers(new, _NEW, allow_masked=True), len(names))
    return MemorySource(dict(zip(names, matrix.T, strict=True)), len(matrix))


def _takes_text(design: Design) -> bool:
    """Tell whether a list of text may be the values of the model's input, and so is not paths."""
    kinds = list(design.inputs.values())
    return len(kinds) < 2 and all(kind in ("text", "date", "time") for kind in kinds)


def _is_one_column(new: Any) -> bool:
    if isinstance(new, list | tuple):
        return not isinstance(new[0], list | tuple | np.ndarray)
    return np.ndim(new) < 2 or np.shape(new)[1:] == (1,)


def is_record(new: Any, names: Sequence[str]) -> bool:
    """Tell whether this is one row of a pandas frame, as ``frame.iloc[0]`` is, with some names."""
    if (index := index_of(new)) is None or index.dtype.kind != "O":
        return False
    return bool(names) and all(name in index for name in names)


def _table_source(design: Design, new: Any, also: Sequence[str], text: Sequence[str]) -> Source:
    names = input_names(design)
    key = design.array_input
    if key and is_tabular(new) and not also and not set(names) <= set(header_of(new)):
        return _matrix_source(key, len(names), new)
    if type(new) is dict and names and not also and (row := _one_row(new, names)):
        return MemorySource(row, 1)
    text = [*text, *text_inputs(design)]
    wanted = names + [name for name in also if name not in names]
    source = Lagging(open_table(new)).select(wanted, text=text, rest=not wanted)
    if not wanted and source.rows is not None:
        return MemorySource({}, source.rows, source.index(None), origin=new)
    if source.rows != 1 or not isinstance(source, MemorySource):
        return source
    row = _one_row(source.columns, wanted)
    return MemorySource(row, 1, source.labels, origin=source.origin) if row else source


def _one_row(table: Mapping[str, Any], names: Sequence[str]) -> dict[str, Column] | None:
    """Read a single row of plain values directly, several times faster than as columns."""
    columns: dict[str, Column] = {}
    for name in names:
        values = table.get(name)
        cell = values if type(values) in (float, int, str) else _only_cell(values)
        if type(cell) is str:
            columns[name] = Labels(_FIRST_LEVEL, (cell,))
        elif type(cell) is float or (type(cell) is int and abs(cell) < 2**63):
            columns[name] = np.array([cell])
        else:
            return None
    return columns


def _only_cell(values: Any) -> object:
    """Return the value in a column of one row, or None if that is not quick to do."""
    if type(values) is list:
        return values[0] if len(values) == 1 else None
    if type(values) is np.ndarray:
        return values.item() if values.shape == (1,) and values.dtype.kind in "fi" else None
    by_position = is_tabular(values) and not hasattr(type(values), "iloc")
    return values[0] if by_position and getattr(values, "shape", None) == (1,) else None


def _matrix_source(key: str, inputs: int, new: Any) -> Source:
    rows: Array | Compressed
    if type(new) is not np.ndarray and is_sparse(new):
        rows = as_compressed(new, _NEW, as_row=inputs > 1)
        _require_width(rows.width, inputs)
        return MemorySource({key: rows}, len(rows))
    rows = _rows_by_inputs(as_numbers(new, _NEW, allow_masked=True), inputs)
    index = None if type(new) is np.ndarray else index_of(new)
    if index is None or len(index) != len(rows):  # A series may hold the inputs of a single row.
        return MemorySource({key: rows}, len(rows))
    return MemorySource({key: rows}, len(rows), index, origin=new)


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
    if (key := design.array_input) and key not in columns:
        columns = {**columns, key: _side_by_side(design, design.inputs[key], batch)}
    changed = {
        name: _as_kind(columns[name], name, kind)
        for name, kind in design.inputs.items()
        if kind != (found := kind_of(columns[name])) and not (kind in _PLAIN and found in _PLAIN)
    }
    if not changed and columns is batch.columns:
        return batch
    return Batch({**columns, **changed}, batch.positions, batch.locate)


def _side_by_side(design: Design, kind: Kind, batch: Batch) -> Array:
    """Join a table's columns into the matrix that the model was fitted to."""
    kind = "number" if kind == "sparse" else kind
    columns, names = batch.columns, design.array_names
    return side_by_side([numbers_in(_as_kind(columns[name], name, kind), name) for name in names])


def _as_kind(column: Column, name: str, kind: Kind) -> Column:
    if isinstance(column, Compressed):
        return column.in_full()
    if kind == "sparse":
        from scipy.sparse import csr_array

        assert not isinstance(column, Labels)
        rows = csr_array(column, dtype=column.dtype if column.dtype.kind in "iuc" else np.float64)
        return Compressed(rows.indptr, rows.indices, rows.data, rows.shape[1])
    # A column with no value has no type of its own.
    if isinstance(column, Labels) and column.codes.max() < 0:
        return column if kind == "text" else np.full(len(column), np.nan)
    if kind in ("date", "time"):
        return _as_times(column, name, kind)
    if isinstance(column, Labels):
        return numbers_in(column, name) if kind in _PLAIN and is_boolean(column) else column
    if kind == "text" and np.isnan(column).all():
        return Labels(np.full(len(column), -1), ())
    if column.dtype.kind == "M" and kind != "text":  # Factors and as.Date read dates too.
        raise DataError(f"column {name!r} holds dates or times, but the model was fitted without.")
    return column


def _as_times(column: Array | Labels, name: str, kind: Kind) -> Array:
    """Return dates or times in the fit's unit. Plain numbers are taken to be in it already."""
    if isinstance(column, Labels):
        column = times_of(column, Name(name), None)
    if column.dtype.kind != "M":
        return column
    if kind == "time":
        return column if kind_of(column) == "time" else column.astype("datetime64[s]")
    days = column.astype("datetime64[D]")
    if ((days == column) | np.isnat(column)).all():
        return days
    return np.asarray((column - np.datetime64(0, "s")) / np.timedelta64(1, "D"))
