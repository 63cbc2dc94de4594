"""Keeping what a file has given, so that one call need not parse it twice."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from hatfit.data.source import Batch, Overlay

MOST_CELLS = 1 << 23


@dataclass(slots=True)
class _Memory:
    batches: list[Batch] = field(default_factory=list)
    reader: Iterator[Batch] | None = None
    forgotten: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Remembered(Overlay):
    """A source that keeps its batches until it is told to `forget`.

    Of a source with more than `MOST_CELLS` it keeps only the first, until a pass goes beyond that.
    """

    _memory: _Memory = field(default_factory=_Memory)

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order."""
        memory, done = self._memory, 0
        while not memory.forgotten:
            if done == len(memory.batches):
                reader = memory.reader = memory.reader or self.source.batches(rows)
                if done and self._is_too_large():
                    self.forget()
                    yield from reader
                    return
                if not self._read_one(reader):
                    return
            yield memory.batches[done]
            done += 1
        yield from islice(self.source.batches(rows), done, None)

    def forget(self) -> None:
        """Let go of the rows. From now on, each pass reads them anew."""
        memory = self._memory
        memory.batches, memory.reader, memory.forgotten = [], None, True

    def _is_too_large(self) -> bool:
        rows = max(self.expected_rows, sum(map(len, self._memory.batches)))
        return rows * len(self.names) > MOST_CELLS

    def _read_one(self, reader: Iterator[Batch]) -> bool:
        try:
            batch = next(reader, None)
        except BaseException:  # A reader that has failed would pass for one that has ended.
            self.forget()
            raise
        if batch is not None:
            self._memory.batches.append(batch)
        return batch is not None
