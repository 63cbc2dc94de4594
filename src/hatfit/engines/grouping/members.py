"""The rows of single groups, each as a source of its own that counts them from zero."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from hatfit.data.rebatch import joined
from hatfit.data.source import Batch, Source
from hatfit.engines.grouping.keys import Keys, keys_of, places_among
from hatfit.engines.problem import Problem, data_changed
from hatfit.engines.rows import Rows
from hatfit.engines.threads import Threads
from hatfit.numerics.numbering import Runs
from hatfit.numerics.types import Indices

_HELD_VALUES = 1 << 23  # No more of a file than this is gathered in one pass.
_PASS_ROWS = 1 << 18


@dataclass(frozen=True, eq=False)
class Groups:
    """Finds the rows of groups, which have these `keys` and so many rows each."""

    whole: Problem
    by: Sequence[str]
    keys: Keys
    sizes: Indices

    def problem(self, group: int) -> Problem:
        """Return one group's problem. Nothing is read until it is used."""
        return self._problem(_Group(self, group))

    def problems(self, groups: Indices) -> Iterator[Problem]:
        """Yield the problems of some groups. A file is read once for as many as memory holds."""
        if not len(groups) or self.in_memory:
            yield from map(self.problem, groups.tolist())
            return
        most = _HELD_VALUES // len(self.source.names)
        turns = np.cumsum(self.sizes[groups]) // most
        for chosen in np.split(groups, np.flatnonzero(np.diff(turns)) + 1):
            if self.sizes[chosen[0]] > most:
                yield self.problem(int(chosen[0]))
                chosen = chosen[1:]
            if len(chosen):
                held = self._gathered(chosen)
                for k, group in enumerate(chosen.tolist()):
                    yield self._problem(_Group(self, group, held.of(k)))

    def _problem(self, source: Source) -> Problem:
        engine = self.whole.rows.engine
        quiet = replace(engine, progress=False) if isinstance(engine, Threads) else engine
        return Problem(self.whole.design, Rows(source, quiet), self.whole.screen)

    @property
    def source(self) -> Source:
        """The rows of all the groups."""
        return self.whole.rows.source

    @property
    def in_memory(self) -> bool:
        """Whether rows can be picked out without reading the others."""
        return self.whole.in_memory

    @cached_property
    def partition(self) -> "_Partition":
        """All the rows of data in memory, which are indexed once and not copied."""
        batch = next(self.source.batches(self.source.expected_rows))
        return _Partition.by_keys(batch, self.by, self.keys)

    @cached_property
    def runs(self) -> tuple[Indices, Indices]:
        """The position of every row, group by group, and where each group starts among them."""
        batches = self.source.batches(_PASS_ROWS)
        groups = np.concatenate([places_among(self.keys, keys_of(b, self.by)) for b in batches])
        order = np.argsort(groups, kind="stable")
        return order, np.searchsorted(groups[order], np.arange(len(self.sizes) + 1))

    def positions(self, group: int) -> Indices:
        """Return where a group's rows stand in the data."""
        order, starts = self.runs
        return order[starts[group] : starts[group + 1]]

    def _gathered(self, groups: Indices) -> "_Partition":
        keys = [column[groups] for column in self.keys]
        pick = partial(_picked, self.by, keys)
        parts = self.whole.rows.engine.reduce(self.source, _PASS_ROWS, pick, list.__add__)
        if not parts:
            raise data_changed()
        return _Partition.by_keys(joined(parts), self.by, keys)


def _picked(by: Sequence[str], keys: Keys, batch: Batch) -> list[Batch]:
    rows = np.flatnonzero(places_among(keys, keys_of(batch, by)) >= 0)
    return [batch[rows]] if len(rows) else []


@dataclass(frozen=True, slots=True, eq=False)
class _Partition:
    """A batch, and which of its rows each group has."""

    batch: Batch
    order: Indices
    bounds: Indices

    @staticmethod
    def by_keys(batch: Batch, by: Sequence[str], keys: Keys) -> "_Partition":
        runs = Runs.of(places_among(keys, keys_of(batch, by)) + 1, len(keys[0]) + 1)
        batch = replace(batch, positions=batch.position_array())
        return _Partition(batch, runs.arranged(np.arange(len(batch))), runs.bounds[1:])

    def of(self, group: int) -> tuple[Batch, Indices]:
        return self.batch, self.order[self.bounds[group] : self.bounds[group + 1]]


@dataclass(frozen=True, slots=True, eq=False)
class _Group:
    """The source of one group: picked from a batch that is at hand, or else filtered as read."""

    members: Groups
    group: int
    held: tuple[Batch, Indices] | None = None

    @property
    def names(self) -> Sequence[str]:
        return self.members.source.names

    @property
    def in_memory(self) -> bool:
        return self.held is not None or self.members.in_memory

    @property
    def rows(self) -> int:
        return self.expected_rows

    @property
    def expected_rows(self) -> int:
        return int(self.members.sizes[self.group])

    def batches(self, rows: int) -> Iterator[Batch]:
        start = 0
        for batch in self._as_placed(rows):
            locate = partial(_locate, batch.locate, batch.position_array(), start)
            yield Batch(batch.columns, range(start, start + len(batch)), locate)
            start += len(batch)

    def _as_placed(self, rows: int) -> Iterator[Batch]:
        members = self.members
        if not self.in_memory:
            keys = [column[self.group : self.group + 1] for column in members.keys]
            for batch in members.source.batches(_PASS_ROWS):
                yield from _picked(members.by, keys, batch)
        else:
            batch, chosen = self.held or members.partition.of(self.group)
            yield from (batch[chosen[k : k + rows]] for k in range(0, len(chosen), rows))

    def index(self, positions: Indices | None) -> Any | None:
        if not self.members.in_memory or self.members.source.index(None) is None:
            return None
        chosen = self.members.partition.of(self.group)[1]
        return self.members.source.index(chosen if positions is None else chosen[positions])


def _locate(locate: Callable[[int], str], positions: Indices, start: int, position: int) -> str:
    return locate(int(positions[position - start]))
