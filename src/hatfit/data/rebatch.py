"""Joining a file's small batches, for work that has a large fixed cost for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hatfit.data.integers import in_one_type
from hatfit.data.source import Batch, Column, Labels, Overlay


def joined(batches: Sequence[Batch]) -> Batch:
    """Return neighbouring batches of dense columns as one."""
    first, last = batches[0], batches[-1]
    if first is last:
        return first
    columns = {
        name: joined_column([batch.columns[name] for batch in batches]) for name in first.columns
    }
    if all(isinstance(batch.positions, range) for batch in batches):
        return Batch(columns, range(first.positions[0], last.positions[-1] + 1), last.locate)
    return Batch(columns, np.concatenate([b.position_array() for b in batches]), last.locate)


def joined_column(parts: Sequence[Any]) -> Column:
    """Return the rows of several batches of a dense column as one."""
    if not isinstance(parts[0], Labels):
        return np.concatenate(in_one_type(parts))
    first = parts[0]
    if all(part.levels is first.levels or part.levels == first.levels for part in parts):
        return replace(first, codes=np.concatenate([part.codes for part in parts]))
    numbers: dict[str, int] = {}
    codes, start = np.empty(sum(map(len, parts)), np.int32), 0
    for part in parts:
        # A few rows may carry many levels, most of which they lack.
        few = len(part) < len(part.levels) and not part.declared
        used = np.unique(part.codes[part.codes >= 0]) if few else np.arange(len(part.levels))
        renumbered = np.full(len(part.levels) + 1, -1, np.int32)
        renumbered[used] = [numbers.setdefault(part.levels[k], len(numbers)) for k in used.tolist()]
        renumbered.take(part.codes, out=codes[start : start + len(part)], mode="wrap")
        start += len(part)
    return Labels(codes, tuple(numbers), first.declared)


@dataclass(frozen=True, slots=True)
class Rebatched(Overlay):
    """A source whose batches have at least `least` rows, or else `most_cells` values."""

    least: int
    most_cells: int = 1 << 21

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order."""
        waiting: list[Batch] = []
        for batch in self.source.batches(rows):
            waiting.append(batch)
            if sum(map(len, waiting)) >= min(self.least, self.most_cells // len(batch.columns)):
                yield joined(waiting)
                waiting = []
        if waiting:
            yield joined(waiting)
