"""Columns that are already in memory, as a source."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np

from hatfit.data.source import Batch, Column, Compressed, Labels, row_number
from hatfit.numerics.types import Indices

_FEW_ROWS = 4_096
_READY = frozenset((np.ndarray, Labels, Compressed))


class Sliceable(Protocol):
    """A column, or values that become one a slice at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Column: ...


@dataclass(slots=True)
class MemorySource:
    """Columns of equal length.

    Attributes
    ----------
    labels
        The pandas index that per-row results carry.
    convert
        Makes a `Sliceable` of each of `columns` when they are first read, unless they are such.
    origin
        What the user gave, with which any further columns must be aligned.
    locate
        Names a row, which may have come from a file.
    """

    columns: Mapping[str, Any]
    rows: int
    labels: Any = None
    convert: Callable[[Any, str], Sliceable] | None = None
    origin: Any = field(default=None, repr=False)
    locate: Callable[[int], str] = field(default=row_number, repr=False)
    in_memory: ClassVar[bool] = True
    _converted: Mapping[str, Any] | None = field(default=None, repr=False)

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
        columns = self._converted or self.columns
        if self.convert is not None and self._converted is None:
            columns = {name: self.convert(values, name) for name, values in columns.items()}
            if self.rows <= min(rows, _FEW_ROWS):
                columns = {name: column[0 : self.rows] for name, column in columns.items()}
            self._converted = columns
        whole = Batch(columns, range(self.rows), self.locate)
        if 0 < self.rows <= rows and _READY.issuperset(map(type, columns.values())):
            return iter((whole,))
        return (whole[start : min(start + rows, self.rows)] for start in range(0, self.rows, rows))

    def index(self, positions: Indices | None) -> Any | None:
        """Return the pandas index of these rows, if there is one."""
        return self.labels if self.labels is None or positions is None else self.labels[positions]
