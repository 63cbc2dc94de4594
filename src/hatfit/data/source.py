"""What every kind of data looks like to the layers above: a source of batches of columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from hatfit.numerics.types import Array, Indices


@dataclass(frozen=True, slots=True)
class Labels:
    """A column of text, booleans or categories.

    Attributes
    ----------
    codes
        For each row, an integer index into `levels`, or -1 where the value is missing.
    levels
        The distinct labels. They may differ from batch to batch, and some may not occur.
        Booleans are ``"FALSE"`` and ``"TRUE"``.
    declared
        Whether the user chose the order of `levels`, as in a pandas ``Categorical``.
    """

    codes: Array
    levels: tuple[str, ...]
    declared: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Indices) -> "Labels":
        return Labels(self.codes[rows], self.levels, self.declared)


@dataclass(frozen=True, slots=True)
class Compressed:
    """A sparse matrix: row r has the entries from ``starts[r]`` to ``starts[r + 1]``."""

    starts: Array
    columns: Array
    values: Array
    width: int

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | Indices) -> "Compressed":
        if isinstance(rows, slice):
            first, stop, _ = rows.indices(len(self))
            starts = self.starts[first : stop + 1]
            entries: slice | Indices = slice(starts[0], starts[-1])
            starts = starts - starts[0]
        else:
            lengths = self.starts[rows + 1] - self.starts[rows]
            starts = np.concatenate([[0], np.cumsum(lengths)])
            entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        return Compressed(starts, self.columns[entries], self.values[entries], self.width)

    def in_full(self) -> Array:
        """Return the ordinary matrix."""
        matrix = np.zeros((len(self), self.width), self.values.dtype)
        matrix[np.repeat(np.arange(len(self)), np.diff(self.starts)), self.columns] = self.values
        return matrix


# An array holds integers, floats, datetime64 or timedelta64, with NaN or NaT where a value is
# missing. The predictors of an array fit are one two-dimensional column, which may be `Compressed`.
Column: TypeAlias = Array | Labels | Compressed


def row_number(position: int) -> str:
    """Name a row of data in memory as Python counts it, from zero."""
    return f"row {position}"


@dataclass(slots=True)
class Batch:
    """Some rows of a source, in order.

    Attributes
    ----------
    positions
        Where each row stands in the source, counting from zero.
    locate
        Names a position for an error message, such as ``"line 214 of penguins.csv"``.
    """

    columns: Mapping[str, Column]
    positions: range | Indices
    locate: Callable[[int], str] = row_number

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice | Indices) -> "Batch":
        positions = self.positions[rows] if isinstance(rows, slice) else self.position_array()[rows]
        columns = {name: _rows_of(column, rows) for name, column in self.columns.items()}
        return Batch(columns, positions, self.locate)

    def slices(self, rows: int) -> Iterator["Batch"]:
        """Yield the rows in order, at most so many at a time."""
        count = len(self.positions)
        for start in range(0, count, rows):
            yield self if count <= rows else self[start : start + rows]

    def position_array(self) -> Indices:
        """Return `positions` as an array."""
        where = self.positions
        return np.arange(where.start, where.stop) if isinstance(where, range) else where

    def place(self, row: int) -> str:
        """Name one of this batch's rows for an error message."""
        return self.locate(int(self.positions[row]))


class Source(Protocol):
    """Chosen columns of some data, which can be read any number of times."""

    @property
    def names(self) -> Sequence[str]:
        """The keys of each batch's columns."""

    @property
    def in_memory(self) -> bool:
        """Whether the rows are at hand, so that a further pass over them is cheap."""

    @property
    def rows(self) -> int | None:
        """The number of rows, if that is known without reading them."""

    @property
    def expected_rows(self) -> int:
        """The number of rows or an estimate of it, for a progress bar."""

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order, in batches that are the same on every call.

        Data in memory comes `rows` at a time. A file comes in whatever sizes suit its reader,
        bounded in bytes. No batch is empty, and a column is of the same kind in all of them.
        """

    def index(self, positions: Indices | None) -> Any | None:
        """Return the pandas index of these rows (or of all), or None if the data is not pandas."""


@dataclass(frozen=True, slots=True)
class Overlay:
    """The base of a source with the same rows as another, in batches of its own making."""

    source: Source

    @property
    def names(self) -> Sequence[str]:
        """The keys of each batch's columns."""
        return self.source.names

    @property
    def in_memory(self) -> bool:
        """Whether the rows are at hand."""
        return self.source.in_memory

    @property
    def rows(self) -> int | None:
        """The number of rows, if that is known without reading them."""
        return self.source.rows

    @property
    def expected_rows(self) -> int:
        """The number of rows, or an estimate of it."""
        return self.source.expected_rows

    def index(self, positions: Indices | None) -> Any | None:
        """Return the pandas index of these rows, if there is one."""
        return self.source.index(positions)


class Table(Protocol):
    """Data with named columns, before any are chosen."""

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> Source:
        """Return a source of the named columns, keyed by exactly those names.

        With `rest`, it has every column, in the table's order. A file's columns in `text` are
        read as labels, whatever they look like. A missing column raises `DataError`.
        """


def _rows_of(column: Column, rows: slice | Indices) -> Column:
    # `take` is faster and lets other threads run, but would first copy an array not in C order.
    if type(column) is np.ndarray and type(rows) is np.ndarray and rows.dtype.kind == "i":
        return column.take(rows, axis=0) if column.flags.c_contiguous else column[rows]
    return column[rows]
