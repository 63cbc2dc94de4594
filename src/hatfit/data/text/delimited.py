"""Delimited text files as a source."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
import polars as pl

from hatfit.data.names import choose
from hatfit.data.options import ReadOptions
from hatfit.data.source import Batch, Column, Labels
from hatfit.data.storage import File
from hatfit.data.text.cells import convert
from hatfit.data.text.chunks import Chunk, Text, count
from hatfit.data.text.layout import find_layout
from hatfit.data.text.plan import Part, Plan, make_plan
from hatfit.data.text.records import Records, Request
from hatfit.data.text.spelling import Spelling
from hatfit.data.text.suspects import EndWatch, LevelWatch
from hatfit.numerics.types import Indices

_READERS = 3  # Polars spreads each chunk over the cores; a few at once fill the gaps between.


@dataclass(frozen=True, slots=True)
class _Parsed:
    chunk: Chunk
    cells: pl.DataFrame
    columns: dict[str, Column]


@dataclass
class DelimitedSource:
    """Chosen columns of one or more text files."""

    _parts: Sequence[Part]
    options: ReadOptions
    text: Sequence[str]
    in_memory: bool = False
    _plan: Plan | None = field(default=None, repr=False)
    _watched: bool = field(default=False, repr=False)
    _opening: list[pl.DataFrame] = field(default_factory=list, repr=False, init=False)

    @classmethod
    def open(
        cls,
        files: Sequence[File],
        options: ReadOptions,
        names: Sequence[str],
        *,
        rest: bool,
        text: Sequence[str],
    ) -> "DelimitedSource":
        """Find the columns in each file. With `rest`, the first file says which there are."""
        parts = []
        for file in files:
            content = Text(file, options.encoding)
            layout = find_layout(content, options, names)
            locate = partial(choose, layout.header, owner=file.name, loosely=True)
            used = locate(names, rest=rest)
            locate([*options.text, *options.numbers], rest=False)
            parts.append(Part(Records(content, layout, options.footer), used))
            names, rest = tuple(used), False
        return cls(parts, options, tuple(text))

    @property
    def names(self) -> Sequence[str]:
        """The keys of each batch's columns."""
        return tuple(self._parts[0].used)

    @property
    def rows(self) -> None:
        """None: the rows cannot be counted without reading them."""

    @cached_property
    def expected_rows(self) -> int:
        """The number of rows, estimated from the first lines."""
        head = next(self._parts[0].records.chunks(), Chunk(b"\n", 0, last=True)).data
        size = sum(p.records.text.file.size() - p.records.layout.start for p in self._parts)
        return max(1, round(size * count(head, "\n") / len(head)))

    def index(self, positions: Indices | None) -> None:
        """Return None: only pandas has an index."""

    def dialect(self) -> tuple[str, bool]:
        """Return the first file's separator, and whether the chosen numbers have decimal commas."""
        commas = any(each.decimal == "," for each in self._planned().spellings.values())
        return self._parts[0].records.layout.separator, commas

    def parts(self) -> "list[DelimitedSource]":
        """Return a source for each file. They agree on what every column holds."""
        plan = self._planned()
        return [replace(self, _parts=[part], _plan=plan) for part in self._parts]

    @property
    def watched(self) -> list[str]:
        """The columns whose levels must be compared, if the `parts` are read apart."""
        spellings = {} if self._watched or len(self._parts) < 2 else self._planned().spellings
        return [name for name, each in spellings.items() if each.kind == "text"]

    def compare_levels(self, found: Sequence[Mapping[str, Sequence[str]]]) -> None:
        """Refuse levels that differ only in case, given those of each of the `parts`."""
        for name in self.watched:
            watch = LevelWatch(name, self._planned().spellings[name])
            for part, levels in zip(self._parts, found, strict=True):
                labels = Labels(np.arange(len(levels[name])), tuple(levels[name]))
                watch.see(labels, partial(_file_name, part))
        self._watched = True

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order, a chunk of text at a time."""
        return (batch for batch, _, _ in self._read(self._planned().request))

    def batches_with_input(self) -> Iterator[tuple[Batch, pl.DataFrame]]:
        """Yield each batch with all of its rows' cells, as they are written.

        The frames have the first file's columns; a later file's are matched by name.
        """
        everything = self._read(
            lambda part: Request.as_text(range(len(part.records.layout.header)))
        )
        wanted = _titles(self._parts[0].records.layout.header)
        for batch, part, cells in everything:
            places = _titles(part.records.layout.header)
            alike = {title.casefold(): place for title, place in places.items()}
            found = {title: places.get(title, alike.get(title.casefold())) for title in wanted}
            gap = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
            yield (
                batch,
                pl.DataFrame({t: gap if p is None else cells[str(p)] for t, p in found.items()}),
            )

    def _read(
        self, request: Callable[[Part], Request]
    ) -> Iterator[tuple[Batch, Part, pl.DataFrame]]:
        spellings = self._planned().spellings
        # What has passed once need not be watched again.
        watching = not self._watched
        levels = {name: LevelWatch(name, spelling) for name, spelling in spellings.items()}
        starts: list[int] = []
        places: list[Callable[[int], str]] = []

        def locate(position: int) -> str:
            chunk = bisect_right(starts, position) - 1
            return places[chunk](position - starts[chunk])

        start, opening, self._opening = 0, self._opening, []
        for part in self._parts:
            end = EndWatch(part.records, part.used)
            parse = partial(_parse, part, request(part), spellings, opening)
            for parsed in _ahead(parse, part.records.chunks()):
                if not (rows := parsed.cells.height):
                    continue
                starts.append(start)
                places.append(partial(part.place, parsed.chunk.offset))
                if watching:
                    end.see(parsed.chunk, parsed.columns, rows)
                    for name, column in parsed.columns.items():
                        if isinstance(column, Labels):
                            levels[name].see(column, places[-1])
                yield Batch(parsed.columns, range(start, start + rows), locate), part, parsed.cells
                start += rows
        for watch in levels.values():
            watch.finish()
        self._watched = True

    def _planned(self) -> Plan:
        if self._plan is None:
            self._plan, self._opening = make_plan(self._parts, self.options, self.text)
        return self._plan


def _file_name(part: Part, row: int) -> str:
    return part.records.text.file.name


def _parse(
    part: Part,
    request: Request,
    spellings: Mapping[str, Spelling],
    opening: list[pl.DataFrame],
    chunk: Chunk,
) -> _Parsed:
    """Convert a chunk. The first may be in `opening`, as it was parsed for the plan."""
    cells = opening.pop() if opening else None
    if cells is None or not request.is_met_by(cells):
        cells = part.records.cells(chunk, request)
    place = partial(part.records.place, chunk)
    columns = {
        name: convert(cells[str(part.used[name])], name, spelling, place)
        for name, spelling in spellings.items()
    }
    return _Parsed(chunk, cells, columns)


def _ahead(parse: Callable[[Chunk], _Parsed], chunks: Iterator[Chunk]) -> Iterator[_Parsed]:
    """Parse a few chunks ahead of the consumer, so that no core waits for the disk."""
    yield from map(parse, islice(chunks, 1))  # Often there is no other, or none is wanted.
    waiting: deque[Future[_Parsed]] = deque()
    with ThreadPoolExecutor(_READERS) as pool:
        for chunk in chunks:
            waiting.append(pool.submit(parse, chunk))
            if len(waiting) > _READERS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _titles(header: Sequence[str]) -> dict[str, int]:
    """Give each field a distinct title, and leave out the nameless ones at the end."""
    titles: dict[str, int] = {}
    for place in range(max((p + 1 for p, name in enumerate(header) if name), default=1)):
        title = header[place]
        while title in titles:
            title = f"{title}_{place + 1}"
        titles[title] = place
    return titles
