"""Arrays as a source: checked, never copied, and perhaps joined to the columns of a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from hatfit.data.columns import column_of, is_foreign, library_of
from hatfit.data.source import Batch, Column, Compressed, Labels, Overlay, Source
from hatfit.errors import DataError
from hatfit.numerics.types import Array, Indices

_NUMBERS = "fiubmM"


def as_numbers(values: Any, name: str, *, allow_masked: bool = False) -> Array:
    """Return real numbers or times as an array of at most two dimensions, in their own dtype."""
    if type(values) is not np.ndarray or values.dtype.kind not in _NUMBERS:
        values = _converted(values, name, allow_masked)
    if values.ndim > 2:
        raise DataError(f"{name} has shape {values.shape}, but it may have only rows and columns.")
    return values  # type: ignore[no-any-return]


def as_rows(values: Any, name: str, *, allow_masked: bool = False) -> Array:
    """Like `as_numbers`, but an array on a device stays there: see `device.DeviceColumn`."""
    if type(values) is np.ndarray or not is_foreign(values):
        return as_numbers(values, name, allow_masked=allow_masked)
    from hatfit.data.device import left_in_place

    return left_in_place(values, name)  # type: ignore[return-value]


def is_sparse(values: object) -> bool:
    """Tell whether this is a SciPy sparse matrix or array, without importing SciPy."""
    return type(values).__module__.startswith("scipy.sparse")


def as_compressed(matrix: Any, name: str) -> Compressed:
    """Return a SciPy sparse matrix row by row, sharing its memory if it is already stored so."""
    rows = (matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix).tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return Compressed(rows.indptr, rows.indices, as_numbers(rows.data, name), rows.shape[1])


def _converted(values: Any, name: str, allow_masked: bool) -> Array:
    if isinstance(values, Labels) or (library_of(values) and not hasattr(values, "columns")):
        column = values if isinstance(values, Labels) else column_of(values, name)
        if isinstance(column, Labels):
            truths = {"FALSE": 0.0, "TRUE": 1.0}
            cells = np.array([truths.get(level, level) for level in column.levels] + [None], object)
            return _from_objects(cells[column.codes], name)
        return np.asarray(column)
    if hasattr(values, "mask") and np.ma.is_masked(values):
        if not allow_masked:
            raise DataError(
                f"{name} has a masked entry in {_place(np.ma.getmaskarray(values))}. "
                'Fill it, or pass missing="drop" to leave out such rows.'
            )
        return np.where(values.mask, np.nan, as_numbers(values.data, name))
    if is_sparse(values):
        return np.asarray(values.toarray())
    if is_foreign(values):
        from hatfit.data.device import readable

        values = readable(values, name)
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise DataError(f"{name} is not an array with rows of equal length: {error}") from error
    if array.dtype.kind == "c":
        raise DataError(f"{name} holds complex numbers. Fit the real and imaginary parts apart.")
    return array if array.dtype.kind in _NUMBERS else _from_objects(np.array(values, object), name)


def _from_objects(cells: Array, name: str) -> Array:
    is_number = np.vectorize(_is_number, otypes=[bool])(cells)
    if not is_number.all():
        cell = cells[~is_number].flat[0]
        kind = "text" if isinstance(cell, str | bytes) else f"a {type(cell).__name__}"
        where = f" in {_place(~is_number)}" if cells.ndim else ""
        raise DataError(
            f"{name} holds {kind}{where}: {cell!r:.60}\n"
            "  Arrays must be numbers. For categories, give a table and a formula."
        )
    try:
        return cells.astype(np.float64)
    except OverflowError as error:
        raise DataError(f"{name} holds a number beyond 1e308. Change its units.") from error


def _is_number(cell: object) -> bool:
    return cell is None or isinstance(cell, Real | Decimal | np.bool_)


def _place(mask: Array) -> str:
    index = np.argwhere(mask)[0]
    return f"row {index[0]}" + (f", column {index[1]}" if len(index) > 1 else "")


def require_rows(rows: int, owner: str, columns: Mapping[str, Column]) -> None:
    """Refuse columns that are not as long as their owner."""
    for name, column in columns.items():
        if len(column) != rows:
            raise unequal_rows(owner, rows, name, len(column))


def unequal_rows(owner: str, rows: int, name: str, length: int) -> DataError:
    """Return the error for a column that is not as long as its owner."""
    return DataError(
        f"{owner} has {rows:,} rows, but {name.strip('()')} has {length:,}. "
        "Each needs one row for each observation."
    )


@dataclass(slots=True)
class ArraySource:
    """Arrays of equal length."""

    columns: Mapping[str, Column]
    rows: int
    labels: Any = None
    in_memory: ClassVar[bool] = True

    @property
    def names(self) -> Sequence[str]:
        """The keys of each batch's columns."""
        return tuple(self.columns)

    @property
    def expected_rows(self) -> int:
        """The number of rows."""
        return self.rows

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order, `rows` at a time."""
        return Batch(self.columns, range(self.rows)).slices(rows)

    def index(self, positions: Indices | None) -> Any | None:
        """Return the pandas index of these rows, if there is one."""
        return self.labels if self.labels is None or positions is None else self.labels[positions]


@dataclass(frozen=True, slots=True)
class JoinedSource(Overlay):
    """A table's columns, with arrays of one value for each of its rows."""

    arrays: Mapping[str, Column]

    def __post_init__(self) -> None:
        if self.source.rows is not None:
            require_rows(self.source.rows, "the data", self.arrays)

    @property
    def names(self) -> Sequence[str]:
        """The keys of each batch's columns."""
        return (*self.source.names, *self.arrays)

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order."""
        stop = 0
        for batch in self.source.batches(rows):
            start, stop = stop, stop + len(batch)
            arrays = {name: column[start:stop] for name, column in self.arrays.items()}
            if all(len(column) == len(batch) for column in arrays.values()):
                yield Batch({**batch.columns, **arrays}, batch.positions, batch.locate)
        require_rows(stop, "the data", self.arrays)


def with_arrays(source: Source, arrays: Mapping[str, Column]) -> Source:
    """Return a source with some arrays beside its columns. With none, it is the source itself."""
    return JoinedSource(source, arrays) if arrays else source
