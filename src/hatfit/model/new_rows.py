"""Reading the rows to predict for, in the shape and the units that the model was fitted in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hatfit.data.arrays import ArraySource, as_compressed, as_numbers, is_sparse
from hatfit.data.columns import library_of
from hatfit.data.source import Batch, Column, Compressed, Labels, Source
from hatfit.data.tables import is_table, open_table
from hatfit.design.design import X_KEY, Design, Kind, kind_of
from hatfit.errors import DataError
from hatfit.numerics.types import Array


def source_of(design: Design, new: Any, also: Sequence[str] = ()) -> Source:
    """Return the model's inputs: by name from a table, or by position from an array."""
    if X_KEY in design.inputs:
        return _matrix_source(design, new)
    names = list(design.inputs)
    if is_table(new):
        text = [name for name, kind in design.inputs.items() if kind == "text"]
        wanted = [*names, *also]
        return open_table(new).select(wanted, text=text, rest=not wanted)
    if len(names) == 1 and (library_of(new) or np.ndim(new) < 2):
        return open_table({names[0]: new}).select(names)
    if not design.positional:
        raise DataError(f"give a table or a dict with the columns {', '.join(map(repr, names))}.")
    matrix = _rows_by_inputs(as_numbers(new, "the new data", allow_masked=True), len(names))
    return ArraySource(dict(zip(names, matrix.T, strict=True)), len(matrix))


def _matrix_source(design: Design, new: Any) -> Source:
    names, matrix = design.array_names, new
    if isinstance(new, dict):
        matrix = np.column_stack([open_table(new).select([n]).values[n] for n in names])  # type: ignore[attr-defined]
    rows: Array | Compressed
    if design.inputs[X_KEY] == "sparse" and not is_sparse(matrix):
        from scipy.sparse import csr_array

        matrix = csr_array(_rows_by_inputs(as_numbers(matrix, "the new data"), len(names)))
    if is_sparse(matrix):
        rows = as_compressed(matrix, "the new data")
        _require_width(rows.width, len(names))
    else:
        rows = _rows_by_inputs(as_numbers(matrix, "the new data", allow_masked=True), len(names))
    return ArraySource({X_KEY: rows}, len(rows), new.index if library_of(new) == "pandas" else None)


def _rows_by_inputs(values: Array, inputs: int) -> Array:
    """Read a flat array as many rows of one input, or else as one row of many."""
    if values.ndim < 2:
        values = values.reshape(-1, 1) if inputs == 1 else values.reshape(1, -1)
    _require_width(values.shape[1], inputs)
    return values


def _require_width(given: int, inputs: int) -> None:
    if given != inputs:
        raise DataError(
            f"the new data has {given} column(s), but the model was fitted to {inputs}."
        )


def conformed(design: Design, batch: Batch) -> Batch:
    """Give each input the kind that it had in the fit, since dates count days and times seconds."""
    changed = {
        name: _as_kind(batch, name, kind)
        for name, kind in design.inputs.items()
        if kind != (found := kind_of(batch.columns[name])) and {kind, found} & _SPECIAL
    }
    return Batch({**batch.columns, **changed}, batch.positions, batch.locate) if changed else batch


_SPECIAL = frozenset(("date", "time", "sparse"))


def _as_kind(batch: Batch, name: str, kind: Kind) -> Column:
    column = batch.columns[name]
    if isinstance(column, Compressed):
        return column.in_full()
    if kind not in ("date", "time"):
        raise DataError(f"column {name!r} holds dates or times, but the model was fitted without.")
    if isinstance(column, Labels):
        try:
            column = np.array([*column.levels, "NaT"], "datetime64")[column.codes]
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
