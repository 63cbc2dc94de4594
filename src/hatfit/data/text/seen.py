"""What the guards are shown of a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeGuard

import numpy as np

from hatfit.data.options import ReadOptions
from hatfit.data.source import Column, Labels
from hatfit.data.text.chunks import LAST_BYTES, Chunk
from hatfit.data.text.heading import Heading
from hatfit.data.text.layout import split
from hatfit.data.text.records import Records
from hatfit.data.text.spelling import (
    Spelling,
    is_among,
)
from hatfit.data.text.tallies import LevelTally, NumberTally, Place
from hatfit.numerics.types import Array


@dataclass(frozen=True)
class ChunkRows:
    """A chunk's `count` rows, below the `above` earlier ones of its file."""

    records: Records
    used: Mapping[str, int]
    chunk: Chunk
    columns: Mapping[str, Column]
    count: int
    above: int

    @cached_property
    def numbers(self) -> dict[str, Array]:
        """The columns of numbers."""
        return {name: c.real for name in self.used if _is_numeric(c := self.columns[name])}

    def fields(self, line: bytes) -> list[str]:
        """Return the cells of one line."""
        lines = [line.decode(errors="replace")]
        return [cell.strip() for cell in next(split(lines, self.records.layout.separator), [])]

    def last_lines(self, count: int) -> list[bytes]:
        """Return the last lines that are not blank."""
        lines = self.records.trimmed(self.chunk.data[-LAST_BYTES:]).rsplit(b"\n", count)
        if len(lines) <= count:  # The tail usually holds them, and is far quicker to copy.
            lines = self.records.trimmed(self.chunk.data).rsplit(b"\n", count)
        return lines[-count:]

    def line_at(self, byte: int) -> str:
        """Name the line that holds one of the chunk's bytes."""
        return self.records.line(self.chunk, self.chunk.data.count(b"\n", 0, byte))

    def last_place(self) -> str:
        """Name the last row."""
        return self.records.place(self.chunk, self.count - 1)


@dataclass
class ChunkFacts:
    """A header, or how some labels are `spelt`, or the latest `rows` and each column's tally."""

    options: ReadOptions
    heading: Heading | None = None
    rows: ChunkRows | None = None
    numbers: dict[str, NumberTally] = field(default_factory=dict)
    labels: dict[str, LevelTally] = field(default_factory=dict)
    spelt: Mapping[str, Sequence[str]] = field(default_factory=dict)
    finished: bool = False

    @property
    def top(self) -> ChunkRows | None:
        """The latest rows, if they open a file whose edges are to be guarded."""
        return self.rows if self.rows and not self.rows.above and self.options.footer != 0 else None

    @property
    def bottom(self) -> ChunkRows | None:
        """The latest rows, if they end a file whose edges are to be guarded."""
        rows = self.rows
        return rows if rows and rows.chunk.last and self.options.footer != 0 else None

    def add(self, rows: ChunkRows, spellings: Mapping[str, Spelling], place: Place) -> None:
        """Take in a chunk."""
        for tally in () if rows.above else self.numbers.values():
            tally.total = 0.0
        for name, spelling in spellings.items():
            self.tally(name, rows.columns[name], place, trusted=spelling.trusted)
        self.rows = rows

    def tally(self, name: str, column: Column, place: Place, *, trusted: bool = True) -> None:
        """Take in more of one column."""
        if isinstance(column, Labels):
            if name in self.labels or not is_among(name, self.options.text):
                self.labels[name] = tally = self.labels.get(name) or LevelTally(trusted)
                tally.add(column, place)
        elif _is_numeric(column):
            self.numbers[name] = numbers = self.numbers.get(name) or NumberTally()
            numbers.add(column.real, place)

    def whole(self) -> "ChunkFacts":
        """Return the tallies, once there are no more rows."""
        return replace(self, rows=None, finished=True)


def _is_numeric(column: Column) -> TypeGuard[Array]:
    return isinstance(column, np.ndarray) and column.dtype.kind in "iufc"
