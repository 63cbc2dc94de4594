"""One partition of the data, as the worker that holds it sees it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from hatfit.data.alignment import require_aligned_pieces
from hatfit.data.containers import index_of
from hatfit.data.dates import Dated
from hatfit.data.per_row import JoinedSource, require_rows
from hatfit.data.rebatch import Rebatched, joined_column
from hatfit.data.source import Batch, Column, Source, row_number
from hatfit.errors import DataError, HatfitError


class UncountedError(HatfitError):
    """The work cannot be done until the rows of all partitions have been counted."""


@dataclass(frozen=True, slots=True)
class Partition:
    """How to read a partition, and where it stands.

    Attributes
    ----------
    start, length
        The position of its first row, and how many it has. None until the rows are counted.
    open
        Makes a source of the value of the partition's own task.
    beside
        For each further column, its conversion and the rows to take from each of its pieces.
    on_trust
        Whether those pieces are only presumed to match the partition.
    dates
        The columns of date-times to convert to dates.
    """

    number: int
    start: int | None
    length: int | None
    open: Callable[[Any], Source]
    beside: Mapping[str, tuple[Callable[[Any], Column], Sequence[slice]]]
    on_trust: bool = False
    dates: frozenset[str] = frozenset()

    def source(self, own: Any, *pieces: Any) -> Source:
        """Put together the values of the partition's tasks."""
        rest, arrays = iter(pieces), {}
        taken = {key: [(next(rest), cut) for cut in self.beside[key][1]] for key in self.beside}
        with counting_within(self.number):
            source = self.open(own)
            for key, (convert, _) in self.beside.items():
                parts = [convert(piece)[cut] for piece, cut in taken[key]]
                arrays[key] = parts[0] if len(parts) == 1 else joined_column(parts)
        if self.on_trust and any(len(column) != source.rows for column in arrays.values()):
            raise UncountedError
        if source.rows is not None:
            self._require_length(source.rows)
            require_rows(source.rows, "the data", arrays)
        named = {"the data": [(own, slice(None))]} | {k.strip("()"): v for k, v in taken.items()}
        require_aligned_pieces(
            {
                name: [piece.index[cut] for piece, cut in cuts]
                for name, cuts in named.items()
                if index_of(cuts[0][0]) is not None
            }
        )
        source = JoinedSource(source, arrays) if arrays else source
        return Dated(source, self.dates) if self.dates else source

    def batches(self, source: Source, rows: int, least: int = 0) -> Iterator[Batch]:
        """Yield the rows at their positions in all the data, or from zero if those are unknown."""
        start, stop, is_file = self.start or 0, 0, not source.in_memory
        batches = (Rebatched(source, least) if is_file and least else source).batches(rows)
        while True:
            with counting_within(None if is_file else self.number):
                batch = next(batches, None)
            if batch is None:
                break
            first, stop = stop, stop + len(batch)
            locate = _uncounted if self.start is None else row_number
            if is_file:
                locate = partial(_in_file, batch.locate, range(start, start + stop))
            yield Batch(batch.columns, range(start + first, start + stop), locate)
        self._require_length(stop)

    def _require_length(self, rows: int) -> None:
        if self.length not in (None, rows):
            raise DataError(
                f"the data has changed: partition {self.number} has {rows:,} rows, where "
                f"{self.length:,} were expected.\n  It is computed for each pass. If it can come "
                "out differently, persist() it or save it first."
            )


@contextmanager
def counting_within(number: int | None) -> Iterator[None]:
    """Tell the reader of an error that its row is counted from the start of a partition."""
    try:
        yield
    except DataError as error:
        if not number or not re.search(r"\brow \d", str(error)):
            raise
        raise DataError(f"{error}\n  Rows are counted within partition {number}.") from None


def _uncounted(position: int) -> str:
    raise UncountedError


def _in_file(locate: Callable[[int], str], own: range, position: int) -> str:
    # A batch that is joined from several files keeps only the last one's way of naming rows.
    return locate(position - own.start) if position in own else row_number(position)
