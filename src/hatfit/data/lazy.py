"""Polars queries as sources. The streaming calls that Polars marks unstable are all here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from hatfit.data.names import choose
from hatfit.data.polars_series import from_polars
from hatfit.data.source import Batch, Column, Source
from hatfit.errors import DataError
from hatfit.numerics.types import Indices

_BATCH_CELLS = 500_000
_WINDOW_BATCHES = 48
_ROWS_GUESS = 1_000_000


@contextmanager
def reading(owner: str) -> Iterator[None]:
    """Turn a failure inside Polars into an error that names the data."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise DataError(f"{owner} cannot be read: {cause}") from error


def frames_of(
    query: pl.LazyFrame, owner: str, total: int | None = None, first: int = 0
) -> Iterator[pl.DataFrame]:
    """Run a query and yield its rows in frames of a fixed, bounded size.

    Polars reads ahead by up to a share of the machine's memory. Given the `total` number of rows
    from the `first` on, it is asked for a window at a time, which it cannot read past.
    """
    with reading(owner):
        rows = max(1, _BATCH_CELLS // max(8, len(query.collect_schema())))
        window = rows * _WINDOW_BATCHES
        stop = first + (total or 0)
        if total:  # Often there is no other frame, or none is wanted, so nothing is read ahead.
            yield query.slice(first, min(rows, total)).collect()
        slices = (query.slice(k, min(window, stop - k)) for k in range(first + rows, stop, window))
        for part in [query] if total is None else slices:
            yield from (frame for frame in part.collect_batches(chunk_size=rows) if frame.height)


def columns_of(frame: pl.DataFrame, stored: Mapping[str, str]) -> dict[str, Column]:
    """Convert a frame's columns, given the name under which each is stored."""
    rows = slice(0, frame.height)
    return {name: from_polars(frame.get_column(key), name)[rows] for name, key in stored.items()}


@dataclass(frozen=True, slots=True)
class LazySource:
    """Chosen columns of a query, which runs again at every reading."""

    query: pl.LazyFrame
    names: Sequence[str]
    rows: None = None
    expected_rows: int = _ROWS_GUESS
    in_memory: bool = False

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order."""
        start = 0
        for frame in frames_of(self.query, "the lazy frame"):
            columns = columns_of(frame, {name: name for name in self.names})
            yield Batch(columns, range(start, start + frame.height))
            start += frame.height

    def index(self, positions: Indices | None) -> None:
        """Return None: only pandas has an index."""


@dataclass(frozen=True, slots=True)
class LazyTable:
    """A Polars lazy frame."""

    query: pl.LazyFrame

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> Source:
        """Return a source of the named columns."""
        with reading("the lazy frame"):
            chosen = choose(self.query.collect_schema().names(), names, rest=rest)
        # With no column at all, the rows could not be counted.
        return LazySource(self.query.select(pl.nth(list(chosen.values()) or 0)), tuple(chosen))
