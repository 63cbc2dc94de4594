"""Tables that are already in memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from hatfit.data.columns import Sliceable, is_scalar, sliceable
from hatfit.data.names import choose
from hatfit.data.source import Batch, Column, Source
from hatfit.errors import DataError
from hatfit.numerics.types import Indices

_FEW_ROWS = 4_096


@dataclass(slots=True)
class MemorySource:
    """Columns in memory. They are converted when first read, and then kept."""

    values: Mapping[str, Any]
    rows: int
    labels: Any = None
    convert: Callable[[Any, str], Sliceable] = sliceable
    in_memory: ClassVar[bool] = True
    _columns: dict[str, Sliceable] | None = field(default=None, repr=False)
    _whole: dict[str, Column] | None = field(default=None, repr=False)

    @property
    def names(self) -> Sequence[str]:
        """The keys of each batch's columns."""
        return tuple(self.values)

    @property
    def expected_rows(self) -> int:
        """The number of rows."""
        return self.rows

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order, `rows` at a time."""
        if self._columns is None:
            self._columns = {name: self.convert(v, name) for name, v in self.values.items()}
        if 0 < self.rows <= min(rows, _FEW_ROWS):
            whole = slice(0, self.rows)
            self._whole = self._whole or {name: each[whole] for name, each in self._columns.items()}
            yield Batch(self._whole, range(self.rows))
            return
        for start in range(0, self.rows, rows):
            part = slice(start, min(start + rows, self.rows))
            columns = {name: column[part] for name, column in self._columns.items()}
            yield Batch(columns, range(start, part.stop))

    def index(self, positions: Indices | None) -> Any | None:
        """Return the pandas index of these rows, if there is one."""
        return self.labels if self.labels is None or positions is None else self.labels[positions]


@dataclass(frozen=True, slots=True)
class DictTable:
    """A mapping from names to sequences. A single value stands for every row."""

    data: Mapping[Any, Any]

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> Source:
        """Return a source of the named columns."""
        data = self.data
        if names and not rest and all(name in data for name in names):
            values = {name: data[name] for name in names}
        else:
            every = list(data.values())
            chosen = choose([str(key) for key in data], names, rest=rest)
            values = {name: every[place] for name, place in chosen.items()}
        lengths = {name: _length(value, name) for name, value in (values or data).items()}
        rows = _common_length(lengths)
        if rows != 1:
            values = {k: [v] * rows if lengths[k] is None else v for k, v in values.items()}
        return MemorySource(values, rows)


def _length(values: Any, name: str) -> int | None:
    if isinstance(values, list):
        return len(values)
    if is_scalar(values) or (isinstance(values, np.ndarray) and not values.ndim):
        return None
    if not hasattr(values, "__len__"):
        raise DataError(f"column {name!r} is a {type(values).__name__}; make it a list")
    return len(values)


def _common_length(lengths: Mapping[str, int | None]) -> int:
    named = {length: name for name, length in lengths.items() if length is not None}
    if len(named) > 1:
        listed = " and ".join(f"{name!r} has {length}" for length, name in named.items())
        raise DataError(f"the columns differ in length: {listed} rows")
    return next(iter(named), 1 if lengths else 0)


@dataclass(frozen=True, slots=True)
class PandasTable:
    """A pandas frame."""

    frame: Any

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> Source:
        """Return a source of the named columns."""
        frame = self.frame
        chosen = choose([str(name) for name in frame.columns.tolist()], names, rest=rest)
        # Building a Series costs 20 times as much as fetching its array, which one row notices.
        fetch = getattr(frame, "_get_column_array", None) or (lambda place: frame.iloc[:, place])
        values = {name: fetch(place) for name, place in chosen.items()}
        return MemorySource(values, len(frame.index), frame.index)


@dataclass(frozen=True, slots=True)
class ColumnarTable:
    """A Polars frame, or an Arrow table or record batch. `convert` makes a column."""

    frame: Any
    header: Sequence[str]
    convert: Callable[[Any, str], Sliceable] = sliceable

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> Source:
        """Return a source of the named columns."""
        frame, chosen = self.frame, choose(self.header, names, rest=rest)
        fetch = getattr(frame, "to_series", None) or frame.column
        if hasattr(frame, "get_columns") and 3 * len(chosen) > len(self.header):
            fetch = frame.get_columns().__getitem__  # All at once take a third of the time each.
        values = {name: fetch(place) for name, place in chosen.items()}
        return MemorySource(values, len(frame), convert=self.convert)
