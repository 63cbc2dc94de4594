"""Arrays of numbers from whatever the user gives: checked, and copied only where they must be."""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from hatfit.data.columns import column_of
from hatfit.data.containers import (
    header_of,
    is_foreign,
    is_series,
    is_sparse,
    is_tabular,
    library_of,
)
from hatfit.data.integers import EXACT_BELOW, from_python, in_one_type, with_gaps
from hatfit.data.objects import BOOLEANS
from hatfit.data.per_row import computed
from hatfit.data.source import Column, Compressed, Labels
from hatfit.data.sparse import checked_rows
from hatfit.errors import DataError
from hatfit.numerics.types import Array

_NUMBERS = "fiubmM"
_COMPLEX_REMEDIES = {
    "y": "If X is real, fit the real and imaginary parts of y as two responses.",
    "X": "For complex coefficients, fit np.block([[X.real, -X.imag], [X.imag, X.real]]) to\n"
    "  np.r_[y.real, y.imag] with intercept=False. That gives their real parts, then their "
    "imaginary ones.",
}


class Checked(np.ndarray):
    """Marks what `as_numbers` has returned, so that its pairs are not refused as complex."""


def as_numbers(values: Any, name: str, *, allow_masked: bool = False) -> Array:
    """Return real numbers or times as an array of at most two dimensions, with all their digits."""
    if type(values) is not np.ndarray or values.dtype.kind not in _NUMBERS:
        values = _converted(computed(values), name, allow_masked)
    if values.ndim > 2:
        raise DataError(f"{name} has shape {values.shape}, but it may have only rows and columns.")
    return values  # type: ignore[no-any-return]


def as_rows(values: Any, name: str, *, allow_masked: bool = False) -> Array:
    """Like `as_numbers`, but an array on a device stays there: see `DeviceColumn`."""
    if type(values) is not np.ndarray and is_foreign(values):
        from hatfit.data.device import DeviceColumn, left_in_place

        values = left_in_place(values, name)
        if isinstance(values, DeviceColumn):
            return values  # type: ignore[return-value]
    return as_numbers(values, name, allow_masked=allow_masked)


def as_compressed(matrix: Any, name: str, *, as_row: bool = False) -> Compressed:
    """Return a SciPy sparse matrix row by row. A vector is a column, unless `as_row`."""
    rows = checked_rows(matrix, name, as_row=as_row)
    return Compressed(rows.indptr, rows.indices, as_numbers(rows.data, name), rows.shape[1])


def numbers_in(column: Column, name: str) -> Array:
    """Return a column of a batch as numbers. Booleans are zeros and ones, and text is refused."""
    if isinstance(column, Compressed):
        return column.in_full()
    if not isinstance(column, Labels):
        return column
    truths = [BOOLEANS.index(level) if level in BOOLEANS else -1 for level in column.levels]
    values: Array = np.array([*truths, np.nan])[column.codes]
    if (text := values < 0).any():
        raise _not_numbers(name, column.levels[column.codes[text.argmax()]], text)
    return values


def side_by_side(columns: Sequence[Array]) -> Array:
    """Join vectors into a matrix, rounding none of them."""
    kinds = {column.dtype.kind for column in columns}
    if len(kinds) > 1 and not kinds.isdisjoint("mM"):
        raise DataError(
            "the columns of one array cannot mix times with other values.\n"
            "  Name them in a formula, as in cbind(a, b) ~ x + z."
        )
    return np.array(in_one_type(columns)).T


def holds_plain_numbers(frame: Any) -> bool:
    """Tell whether this is a pandas or Polars frame whose own `to_numpy` gives numbers."""
    if len(shape := getattr(frame, "shape", [])) != 2 or not shape[1]:
        return False
    if library_of(frame) == "polars":
        return all(
            each.is_float() or (each.is_integer() and not str(each).endswith("128"))
            for each in set(frame.dtypes)
        )
    return library_of(frame) == "pandas" and all(
        isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in set(frame.dtypes)
    )


def may_be_rounded(values: Array) -> bool:
    """Tell whether floats are so large that any integers they were made of have lost digits."""
    if values.dtype != np.float64 or not values.size:
        return False
    return bool(max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)) >= EXACT_BELOW)


def _converted(values: Any, name: str, allow_masked: bool) -> Array:
    if isinstance(values, Checked):
        return values.view(np.ndarray)
    if isinstance(values, Labels):
        return numbers_in(values, name)
    if is_series(values):
        return numbers_in(column_of(values, name), name)
    if is_tabular(values):
        return _from_frame(values, name)
    if hasattr(type(values), "mask") and np.ma.is_masked(values):
        return _from_masked(values, name, allow_masked)
    if is_sparse(values):
        return as_compressed(values, name).in_full().reshape(values.shape)
    if is_foreign(values):
        from hatfit.data.device import readable

        values = readable(values, name)
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise DataError(f"{name} is not an array with rows of equal length: {error}") from error
    if array.dtype.kind == "c":
        remedy = _COMPLEX_REMEDIES.get(name, "Give real numbers.")
        raise DataError(f"{name} holds complex numbers.\n  {remedy}")
    rounded = isinstance(values, list | tuple) and may_be_rounded(array)
    if array.dtype.kind in _NUMBERS and not rounded:
        return array
    return _from_objects(np.array(values, object), name)


def _from_frame(frame: Any, name: str) -> Array:
    """Return a frame's columns in their order, whatever they are called."""
    if hasattr(type(frame), "collect"):
        from hatfit.data.lazy import reading

        with reading("the lazy frame"):
            frame = frame.collect()
    frame = frame.read_all() if hasattr(type(frame), "read_all") else frame
    if holds_plain_numbers(frame):
        matrix: Array = frame.to_numpy()
        has_integers = any("int" in str(dtype).lower() for dtype in set(frame.dtypes))
        if not (has_integers and may_be_rounded(matrix)):
            return matrix
    match library_of(frame):
        case "pandas":
            columns = [column for _, column in frame.items()]
        case "polars":
            columns = frame.get_columns()
        case _:
            columns = frame.columns
    names = (f"column {label!r} of {name}" for label in header_of(frame))
    numbers = [numbers_in(column_of(c, n), n) for c, n in zip(columns, names, strict=True)]
    return side_by_side(numbers) if numbers else np.zeros((len(frame), 0))


def _from_masked(values: Any, name: str, allow_masked: bool) -> Array:
    mask = np.ma.getmaskarray(values)
    if not allow_masked:
        raise DataError(
            f"{name} has a masked entry in {_place(mask)}. "
            'Fill it, or pass missing="drop" to leave out such rows.'
        )
    numbers = as_numbers(values.data, name)
    if numbers.dtype.kind in "mM":
        return np.where(mask, np.array("NaT", numbers.dtype), numbers)
    return with_gaps(numbers, mask)


def _from_objects(cells: Array, name: str) -> Array:
    is_number = np.vectorize(_is_number, otypes=[bool])(cells)
    if not is_number.all():
        raise _not_numbers(name, cells[~is_number].flat[0], ~is_number)
    try:
        return from_python(cells.ravel().tolist()).reshape(cells.shape)
    except OverflowError as error:
        raise DataError(f"{name} holds a number beyond 1e308. Change its units.") from error


def _is_number(cell: object) -> bool:
    return cell is None or isinstance(cell, Real | Decimal | np.bool_)


def _not_numbers(name: str, cell: object, faulty: Array) -> DataError:
    kind = "text" if isinstance(cell, str | bytes) else f"a {type(cell).__name__}"
    where = f" in {_place(faulty)}" if faulty.ndim else ""
    return DataError(
        f"{name} holds {kind}{where}: {cell!r:.60}\n"
        "  Arrays must be numbers. For categories, give a table and a formula."
    )


def _place(mask: Array) -> str:
    index = np.argwhere(mask)[0]
    return f"row {index[0]}" + (f", column {index[1]}" if len(index) > 1 else "")
