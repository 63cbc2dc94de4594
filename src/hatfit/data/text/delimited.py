"""Delimited text files as a source."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
import polars as pl

from hatfit.data.columns import column_of
from hatfit.data.forks import require_polars
from hatfit.data.keys import key_columns
from hatfit.data.names import choose
from hatfit.data.options import ReadOptions
from hatfit.data.source import Batch, Column, Labels
from hatfit.data.storage import File
from hatfit.data.text.cells import convert, is_rounded
from hatfit.data.text.chunks import Chunk, FileText, count
from hatfit.data.text.guards import check
from hatfit.data.text.layout import find_layout
from hatfit.data.text.plan import FilePart, Plan, make_plan
from hatfit.data.text.records import Records, Request
from hatfit.data.text.seen import ChunkFacts, ChunkRows
from hatfit.data.text.spelling import Spelling
from hatfit.machine import usable_cores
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

    _parts: Sequence[FilePart]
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
        for file, keys in zip(files, key_columns(files, {*text, *options.text}), strict=True):
            content = FileText(file, options.encoding)
            layout, heading = find_layout(content, options, [n for n in names if n not in keys])
            check(ChunkFacts(options, heading))
            keys = {name: key for name, key in keys.items() if name not in layout.header}
            header, width = [*layout.header, *keys], len(layout.header)
            locate = partial(choose, header, owner=file.name, loosely=True)
            places = locate(names, rest=rest)
            locate([*options.text, *options.numbers], rest=False)
            used = {name: place for name, place in places.items() if place < width}
            keys = {name: keys[header[place]] for name, place in places.items() if place >= width}
            parts.append(FilePart(Records(content, layout, options.footer), used, keys))
            names, rest = tuple(places), False
        return cls(parts, options, tuple(text))

    @property
    def names(self) -> Sequence[str]:
        """The keys of each batch's columns."""
        return (*self._parts[0].used, *self._parts[0].keys)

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
        """Refuse two spellings of one level, given the levels of each of the `parts`."""
        seen = ChunkFacts(self.options)
        for name in self.watched:
            for part, levels in zip(self._parts, found, strict=True):
                labels = Labels(np.arange(len(levels[name])), tuple(levels[name]))
                seen.tally(name, labels, partial(_file_name, part))
        check(seen.whole())
        self._watched = True

    def require_labels(self, names: Collection[str]) -> None:
        """Refuse columns of labels that numbers would merge, as far as the first rows show."""
        part, spellings = self._parts[0], self._planned().spellings
        for name in (n for n in spellings if n in names and spellings[n].kind == "number"):
            for chunk in islice(part.records.chunks(), 1):
                cells = part.records.cells(chunk, Request.as_text([part.used[name]])).to_series()
                check(ChunkFacts(self.options, spelt={name: cells.drop_nulls().unique().to_list()}))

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
            columns = {t: gap if p is None else cells[str(p)] for t, p in found.items()}
            keys = part.records.text.file.keys
            yield batch, pl.DataFrame({**columns, **{k: v for k, v in keys if k not in columns}})

    def _read(
        self, request: Callable[[FilePart], Request]
    ) -> Iterator[tuple[Batch, FilePart, pl.DataFrame]]:
        require_polars()
        spellings = self._planned().spellings
        # One pass is enough for the guards.
        seen = None if self._watched else ChunkFacts(self.options)
        starts: list[int] = []
        places: list[Callable[[int], str]] = []

        def locate(position: int) -> str:
            chunk = bisect_right(starts, position) - 1
            return places[chunk](position - starts[chunk])

        start, opening, self._opening = 0, self._opening, []
        for part in self._parts:
            top = start
            parse = partial(_parse, part, request(part), spellings, opening)
            for parsed in _ahead(parse, part.records.chunks()):
                if not (rows := parsed.cells.height):
                    continue
                starts.append(start)
                places.append(partial(part.place, parsed.chunk.offset))
                if seen:
                    latest = ChunkRows(
                        part.records, part.used, parsed.chunk, parsed.columns, rows, start - top
                    )
                    seen.add(latest, spellings, places[-1])
                    check(seen)
                yield Batch(parsed.columns, range(start, start + rows), locate), part, parsed.cells
                start += rows
        if seen:
            check(seen.whole())
        self._watched = True

    def _planned(self) -> Plan:
        if self._plan is None:
            self._plan, self._opening = make_plan(self._parts, self.options, self.text)
        return self._plan


def _file_name(part: FilePart, row: int) -> str:
    return part.records.text.file.name


def _parse(
    part: FilePart,
    request: Request,
    spellings: Mapping[str, Spelling],
    opening: list[pl.DataFrame],
    chunk: Chunk,
) -> _Parsed:
    """Convert a chunk. The first may be in `opening`, as it was parsed for the plan."""
    cells, records = opening.pop() if opening else None, part.records
    if cells is None or not request.is_met_by(cells):
        cells = records.cells(chunk, request)
    converted, place = {}, partial(records.place, chunk)
    for name, spelling in spellings.items():
        at = part.used[name]
        column = cells[str(at)]
        if is_rounded(column, spelling):
            column = records.cells(chunk, Request.as_text([at])).to_series()
        converted[name] = convert(column, name, spelling, place)
    for name, key in part.keys.items():
        converted[name] = column_of(key.new_from_index(0, cells.height), name)
    return _Parsed(chunk, cells, converted)


def _ahead(parse: Callable[[Chunk], _Parsed], chunks: Iterator[Chunk]) -> Iterator[_Parsed]:
    """Parse a few chunks ahead of the consumer, so that no core waits for the disk."""
    yield from map(parse, islice(chunks, 1))  # Often there is no other, or none is wanted.
    if usable_cores() == 1:
        yield from map(parse, chunks)
        return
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
