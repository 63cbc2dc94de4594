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
    if all(part.levels is parts[0].levels for part in parts):
        return replace(parts[0], codes=np.concatenate([part.codes for part in parts]))
    numbers: dict[str, int] = {}
    codes = [
        np.array([*(numbers.setdefault(x, len(numbers)) for x in part.levels), -1])[part.codes]
        for part in parts
    ]
    return Labels(np.concatenate(codes), tuple(numbers), parts[0].declared)


@dataclass(frozen=True, slots=True)
class Rebatched(Overlay):
    """A source whose batches have at least `least` rows, or else `most_cells` values."""

    least: int
    most_cells: int = 1 << 22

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
