"""Deciding how to read each column, from as little of the text as will settle it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from hatfit.data.options import ReadOptions, number_in
from hatfit.data.text.chunks import Chunk
from hatfit.data.text.evidence import Cells, Evidence, needs_witnesses
from hatfit.data.text.records import Records, Request
from hatfit.data.text.spelling import Spelling, is_decimal

_FIRST_LINES = 4
_TYPES: Mapping[str, pl.DataType] = {
    "number": pl.Float64(),
    "whole": pl.Float64(),
    "long": pl.Int64(),
}


@dataclass(frozen=True, slots=True)
class FilePart:
    """One file, the place of each wanted column in it, and the keys that its folders give."""

    records: Records
    used: Mapping[str, int]
    keys: Mapping[str, pl.Series]

    def place(self, offset: int, row: int) -> str:
        """Name a row of the chunk at an offset. It is read again, so that no batch holds text."""
        chunk = next((c for c in self.records.chunks() if c.offset == offset), None)
        return self.records.place(chunk, row) if chunk else self.records.text.file.name


@dataclass(frozen=True, slots=True)
class Plan:
    """The spelling of each wanted column, and the usual spelling of a missing number."""

    spellings: Mapping[str, Spelling]
    gap: str | None

    def request(self, part: FilePart) -> Request:
        """Ask for numbers to be parsed, wherever Polars would read them as `convert` does."""
        types: dict[int, pl.DataType] = {}
        marks = {s.decimal for s in self.spellings.values() if s.kind in _TYPES}
        for name, spelling in self.spellings.items():
            typed = _TYPES.get(spelling.kind, pl.String())
            plain = not spelling.thousands and not {".", ","} <= marks
            types[part.used[name]] = typed if plain else pl.String()
        return Request(types or {0: pl.String()}, decimal_comma="," in marks, gap=self.gap)


def make_plan(
    parts: Sequence[FilePart], options: ReadOptions, text: Sequence[str]
) -> tuple[Plan, list[pl.DataFrame]]:
    """Judge each column from the first chunk, and read on only for those that it leaves open.

    Return that chunk's cells too.
    """
    names = list(parts[0].used)
    chunks = ((part, chunk) for part in parts for chunk in part.records.chunks())
    part, chunk = next(chunks, (parts[0], Chunk(b"", 0, last=True)))
    decimals = _first_decimals(part.records, chunk, options.missing_numbers)
    opening, sample = _sample(part.records, chunk, decimals)
    evidence = Evidence(options, part.records.layout.separator, sample, part.used, text)
    seen = {name: (part, chunk, sample[part.used[name]]) for name in names}
    spellings: dict[str, Spelling] = {}

    def judge(*, final: bool) -> None:
        for name, (part, chunk, cells) in list(seen.items()):
            locate = partial(_locate, part, chunk, name)
            if spelling := evidence.judge(name, cells, locate, final=final):
                spellings[name] = spelling
                del seen[name]

    judge(final=False)
    while seen and (following := next(chunks, None)):
        part, chunk = following
        frame = part.records.cells(chunk, Request.as_text(part.used[name] for name in seen))
        for name in seen:
            if evidence.present(cells := _distinct(frame[str(part.used[name])])):
                seen[name] = (part, chunk, cells)
        judge(final=False)
    judge(final=True)
    plan = Plan({name: spellings[name] for name in names}, next(iter(evidence.gaps), None))
    return plan, [opening]


def _sample(
    records: Records, chunk: Chunk, decimals: Mapping[int, str]
) -> tuple[pl.DataFrame, list[Cells]]:
    """Return a chunk's cells, and the distinct ones of each column.

    The columns in `decimals` are parsed as numbers. If that works, the one cell that is given
    stands for them all, unless another column needs them as witnesses.
    """
    width, number, text = len(records.layout.header), pl.Float64(), pl.String()
    types = {place: number if place in decimals else text for place in range(width)}
    frame = records.cells(chunk, Request(types))
    sample = [
        _distinct(cells) if cells.dtype == text else Counter([decimals[place]])
        for place, cells in enumerate(frame.get_columns())
    ]
    if number in frame.dtypes and any(map(needs_witnesses, sample)):
        return _sample(records, chunk, {})
    return frame, sample


def _first_decimals(records: Records, chunk: Chunk, gaps: Sequence[float]) -> dict[int, str]:
    """Return a plain decimal from each column that has one in the first lines."""
    decimals: dict[int, str] = {}
    for fields in records.glance(chunk, _FIRST_LINES):
        for place, cell in enumerate(fields):
            if place not in decimals and is_decimal(cell) and number_in(cell) not in gaps:
                decimals[place] = cell
    return decimals


def _distinct(cells: pl.Series) -> Cells:
    return Counter(map(str.strip, filter(None, cells.to_list())))


def _locate(part: FilePart, chunk: Chunk, name: str, cell: str) -> str:
    rows = part.records.split(chunk)
    line = next((line for line, fields in rows if fields[part.used[name]].strip() == cell), 0)
    return part.records.line(chunk, line)
