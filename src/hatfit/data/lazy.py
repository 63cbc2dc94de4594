"""Polars queries as sources. The streaming calls that Polars marks unstable are all here."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from hatfit.data.forks import require_polars
from hatfit.data.names import choose
from hatfit.data.polars_series import from_polars
from hatfit.data.source import Batch, Column, Source
from hatfit.errors import DataError
from hatfit.numerics.types import Indices

_BATCH_CELLS = 500_000
_ROWS_GUESS = 1_000_000


@contextmanager
def reading(owner: str) -> Iterator[None]:
    """Turn a failure inside Polars into an error that names the data."""
    require_polars()
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).strip().partition("\n")[0]
        remedy = ""
        if odd_type := re.search(r"time zone: '[^']*'|precision must be between 1 and 38", cause):
            cause = f"it has a type that Polars lacks ({odd_type[0]})"
            remedy = "\n  Give hatfit the file's path, or the Arrow table itself."
        raise DataError(f"{owner} cannot be read: {cause}{remedy}") from error


def frames_of(query: pl.LazyFrame, owner: str) -> Iterator[pl.DataFrame]:
    """Run a query and yield its rows in frames of a fixed, bounded size."""
    with reading(owner):
        rows = batch_rows(len(query.collect_schema()))
        yield from (frame for frame in query.collect_batches(chunk_size=rows) if frame.height)


def in_batches(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Cut a frame as `frames_of` does."""
    return frame.iter_slices(batch_rows(frame.width))


def batch_rows(width: int) -> int:
    """Return how many rows of so many columns make a batch."""
    # Each column of a batch has a fixed cost, so a wide table's batches are allowed to be larger.
    return max(1, _BATCH_CELLS // max(4, min(width, 32), width // 8))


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
            with reading("the lazy frame"):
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
