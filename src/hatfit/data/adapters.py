"""Dicts, and the frames of pandas, Polars and Arrow, as tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from hatfit.data.alignment import require_aligned
from hatfit.data.columns import sliceable
from hatfit.data.containers import is_scalar
from hatfit.data.memory import MemorySource
from hatfit.data.names import choose
from hatfit.data.pandas_metadata import pandas_metadata
from hatfit.data.per_row import computed
from hatfit.errors import DataError

_TESTED_PANDAS = "3.1."
_UNINDEXED = frozenset((list, np.ndarray, float, int, str))


@dataclass(frozen=True, slots=True)
class DictTable:
    """A mapping from names to sequences. A single value stands for every row."""

    data: Mapping[Any, Any]

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> MemorySource:
        """Return a source of the named columns."""
        data = self.data
        if names and not rest and all(map(data.__contains__, names)):
            values = {name: data[name] for name in names}
        else:
            every = list(data.values())
            chosen = choose([str(key) for key in data], names, rest=rest)
            values = {name: every[place] for name, place in chosen.items()}
        if not _UNINDEXED.issuperset(map(type, values.values())):
            values = {name: computed(each) for name, each in values.items()}
            require_aligned({"the data": values})
        lengths = {name: _length(value, name) for name, value in (values or data).items()}
        rows = _common_length(lengths)
        if rows != 1:
            values = {k: [v] * rows if lengths[k] is None else v for k, v in values.items()}
        return MemorySource(values, rows, None, sliceable, values)


def _length(values: Any, name: str) -> int | None:
    if isinstance(values, list) or (type(values) is np.ndarray and values.ndim):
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
    """A pandas frame. The levels of its index serve as columns where they are named."""

    frame: Any

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> MemorySource:
        """Return a source of the named columns."""
        frame, fetch = self.frame, _column_fetcher()
        header = [str(name) for name in frame.columns.tolist()]
        levels = [name for name in frame.index.names if name in names and name not in header]
        chosen = choose([*header, *levels], names, rest=rest)
        values = {
            name: frame.index.get_level_values(name) if name in levels else fetch(frame, place)
            for name, place in chosen.items()
        }
        return MemorySource(values, len(frame.index), frame.index, sliceable, frame)


@cache
def _column_fetcher() -> Callable[[Any, int], Any]:
    """Return the function that gives the column at a place in a pandas frame.

    The public way builds a Series, at 20 times the cost, which small fits notice. The private one
    is taken only in the minor version that it was tested with.
    """
    import pandas as pd

    if pd.__version__.startswith(_TESTED_PANDAS):
        return pd.DataFrame._get_column_array  # type: ignore[no-any-return]
    return lambda frame, place: frame.iloc[:, place]


@dataclass(frozen=True, slots=True)
class PolarsTable:
    """A Polars frame."""

    frame: Any

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> MemorySource:
        """Return a source of the named columns."""
        from hatfit.data.polars_series import from_polars

        frame, fetch = self.frame, self.frame.to_series
        chosen = choose(frame.columns, names, rest=rest)
        if 3 * len(chosen) > frame.width:
            fetch = frame.get_columns().__getitem__  # All at once take a third of the time each.
        values = {name: fetch(place) for name, place in chosen.items()}
        return MemorySource(values, frame.height, None, from_polars)


@dataclass(frozen=True, slots=True)
class ArrowTable:
    """An Arrow table or record batch. If pandas made it, it keeps its index and its categories."""

    table: Any

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> MemorySource:
        """Return a source of the named columns."""
        table = self.table
        noted = pandas_metadata((table.schema.metadata or {}).get(b"pandas"))
        chosen = choose(table.column_names, names, rest=rest, index=noted.index)
        values = {name: table.column(place) for name, place in chosen.items()}
        for name in values.keys() & noted.categorical:
            values[name] = _in_declared_order(values[name])
        return MemorySource(values, len(table), None, sliceable)


def _in_declared_order(column: Any) -> Any:
    import pyarrow as pa

    if not pa.types.is_dictionary(column.type):
        return column
    whole = column.combine_chunks() if hasattr(column, "chunks") else column
    return pa.DictionaryArray.from_arrays(whole.indices, whole.dictionary, ordered=True)
