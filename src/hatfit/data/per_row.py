"""Arguments with a value for each row, such as y or the weights, and how they join the data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hatfit.data.alignment import require_aligned
from hatfit.data.containers import is_dask
from hatfit.data.memory import MemorySource
from hatfit.data.source import Batch, Column, Overlay, Source
from hatfit.errors import DataError


@dataclass(slots=True, eq=False)
class PerRow:
    """An argument as the user gave it, and as a column.

    Attributes
    ----------
    convert
        Makes a column of it, or of any of its partitions.
    column
        None for a Dask collection, which is not computed until its rows are read.
    """

    given: Any
    convert: Callable[[Any], Column]
    column: Column | None

    @staticmethod
    def of(given: Any, convert: Callable[[Any], Column]) -> "PerRow":
        """Check and convert an argument, unless it is a Dask collection."""
        return PerRow(given, convert, None if is_dask(given) else convert(given))


def computed(values: Any) -> Any:
    """Return a Dask collection's values in this process, and anything else as it is."""
    if not is_dask(values):
        return values
    from hatfit.data.task_graphs import gathered

    return gathered(values)


def attached(source: Source, arguments: Mapping[str, PerRow], owner: str = "the data") -> Source:
    """Return a source in this process with some arguments as further columns.

    They must have its length, and any index that it or another of them has.
    """
    if not arguments:
        return source
    if hasattr(source, "beside"):  # A Dask frame's index is compared partition by partition.
        return source.beside(arguments)  # type: ignore[no-any-return]
    rows, columns, given = source.rows, {}, {}
    for key, each in arguments.items():
        values, column = each.given, each.column
        if column is None:
            column = each.convert(values := computed(values))
        if rows is not None and len(column) != rows:
            raise unequal_rows(owner, rows, key, len(column))
        if values is not column:
            given[key.strip("()")] = values
        columns[key] = column
    if given:
        require_aligned({owner: getattr(source, "origin", None), **given})
    if type(source) is MemorySource and source.convert is None:
        return MemorySource(
            {**columns, **source.columns}, source.rows, source.labels, locate=source.locate
        )
    return JoinedSource(source, columns)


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


@dataclass(frozen=True, slots=True)
class JoinedSource(Overlay):
    """A table's columns, with arrays of one value for each of its rows."""

    arrays: Mapping[str, Column]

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
