"""Guards against files that parse, but probably not as their author meant.

A guard takes the `ChunkFacts` so far, and yields a message if it has a doubt. All of them run
when a header is found, after each chunk of the first pass, and at its end.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np

from hatfit.data.names import shown
from hatfit.data.options import number_in
from hatfit.data.source import Column, Labels
from hatfit.data.text.chunks import FIRST_BYTES
from hatfit.data.text.layout import is_blank
from hatfit.data.text.records import Request
from hatfit.data.text.seen import ChunkFacts
from hatfit.data.text.spelling import (
    TOTAL,
    are_gaps,
    is_among,
    is_value,
    looks_numeric,
)
from hatfit.data.text.tallies import NumberTally, spelt
from hatfit.errors import DataError

_SUMMARY = re.compile(r"\b(?:totals?|sum|all|overall|mean|average|avg)\b", re.IGNORECASE)
_COMMENT = re.compile(rb"\n(#(?!N/A)[^\n]*)")
_PRICE = re.compile(r"\d+9|\d+\.9[59]")
_EDGE_ROWS = 3
_ENOUGH_ROWS = 20


def check(seen: ChunkFacts) -> None:
    """Raise an error at the first doubt."""
    for guard in GUARDS:
        for message in guard(seen):
            raise DataError(message)


def no_header(seen: ChunkFacts) -> Iterator[str]:
    """Look for a header that is the first row of data."""
    if seen.heading and seen.heading.is_data():
        yield (
            f"{seen.heading.place} holds values, and no header was found above it: "
            f"{shown(seen.heading.line.strip())}\n  Name the columns with names=[...]. "
            f"If this line does name them, give skip={seen.heading.number - 1}."
        )


def caption(seen: ChunkFacts) -> Iterator[str]:
    """Look for a header that is a comment whose words do not name the columns one by one."""
    if seen.heading and seen.heading.is_caption():
        yield (
            f"{seen.heading.place} looks like a caption, and not a name for each column: "
            f"{shown(seen.heading.line.strip())}\n  Name the columns with names=[...]. "
            f"If this line does name them, give skip={seen.heading.number - 1}."
        )


def dashes_as_units(seen: ChunkFacts) -> Iterator[str]:
    """Look for units that parse as missing: dashes, in the first row and nowhere else."""
    rows = seen.top
    if not rows or rows.count < 2 or len(rows.numbers) < 2:
        return
    if not all(np.isnan(values[0]) for values in rows.numbers.values()):
        return
    line, fields = next(rows.records.split(rows.chunk))
    cells = rows.records.cells(rows.chunk, Request.as_text(rows.used[n] for n in rows.numbers))
    dashes = (column.str.strip_chars().is_in(("-", "–", "—")) for column in cells)
    if all(each[0] and each.sum() == 1 for each in dashes) and not any(map(is_value, fields)):
        yield (
            f"{rows.records.line(rows.chunk, line)} looks like a row of units, as it has only "
            "dashes for numbers\n  Leave it out with skip_after_header=1. If it is a row of "
            "missing values, give footer=0."
        )


def commented_row(seen: ChunkFacts) -> Iterator[str]:
    """Look for a row behind a comment mark, which an unused first column would let through."""
    rows = seen.rows
    if not rows or 0 in rows.used.values() or b"#" not in rows.chunk.data:
        return
    data, header = rows.chunk.data, rows.records.layout.header
    if is_among(header[0], seen.options.text):
        return
    usual = next((f[0] for f in rows.records.glance(rows.chunk, 20) if f[0][:1] != "#"), "")
    for found in _COMMENT.finditer(b"\n" + data) if is_value(usual.strip()) else ():
        if len(fields := rows.fields(found[1])) == len(header) and is_value(fields[0][1:].strip()):
            yield (
                f"{rows.line_at(found.start())} is a row that starts with '#': {shown(fields[0])}\n"
                "  Remove the line to leave it out, or the mark to keep it."
            )


def labelled_total(seen: ChunkFacts) -> Iterator[str]:
    """Look in any column for a subtotal, or a total at either end. A level would recur."""
    if not (rows := seen.top or seen.bottom):
        return
    data = rows.chunk.data
    lines = [data[: data.find(b"\n") + 1]] if seen.top else []
    start = 0 if seen.top else max(0, len(data) - FIRST_BYTES)
    if (inside := data[start:].lower().find(b"subtotal")) >= 0:
        lines.append(data[data.rfind(b"\n", 0, start + inside) + 1 :].partition(b"\n")[0])
    for line in lines + (rows.last_lines(_EDGE_ROWS) if seen.bottom else []):
        for cell in filter(TOTAL.fullmatch, rows.fields(line)):
            if "sub" in cell.lower() or data.count(cell.encode()) == 1:
                yield _totals(rows.line_at(data.rfind(line)), f"it says {shown(cell)}")


def summed_total(seen: ChunkFacts) -> Iterator[str]:
    """Look for a last row that is the sum or the mean of the others, labelled or not."""
    if not (rows := seen.bottom):
        return
    count = rows.above + rows.count
    last = {name: float(values[-1]) for name, values in rows.numbers.items()}
    above = {name: seen.numbers[name].total - value for name, value in last.items() if value}
    *_, before, fields = [[], *map(rows.fields, rows.last_lines(2))]
    if count > 3 and (labels := list(filter(_SUMMARY.search, fields))):
        averaged = any(re.search("mean|av", label, re.IGNORECASE) for label in labels)
        once = all(rows.chunk.data.count(label.encode()) == 1 for label in labels)
        shares = (1, 2, count - 1) if averaged and once else (1, 2) if count > 6 else (1,)
        found = [n for n in above for k in shares if _near(k * last[n], above[n], 2e-3)]
    else:
        found = [name for name in above if _near(last[name], above[name], 1e-6)]
        # A value that recurs is no sum, as in an indicator that is 1 in just one other row.
        found = [name for name in found if last[name] not in rows.numbers[name][:-1]]
        # In a very short table, a row may equal the sums by chance: 1, 2, 3, 4, 10.
        unlabelled = sum(map(bool, fields)) < sum(map(bool, before))
        found = found if len(found) > 1 and count > (3 if unlabelled else 7) else []
    if found:
        yield _totals(rows.last_place(), f"its {found[0]!r} sums up the rows above")


def cut_value(seen: ChunkFacts) -> Iterator[str]:
    """Look for a last line that has all its fields, but stops short of the last one's end."""
    rows = seen.bottom
    if not rows or rows.chunk.data.endswith(b"\n") or rows.count <= _ENOUGH_ROWS:
        return
    for name in (n for n, at in rows.used.items() if at == len(rows.records.layout.header) - 1):
        tail = map(rows.fields, rows.chunk.data.rsplit(b"\n", 1000)[-1000:])
        *others, cell = ("" if is_blank(fields) else fields[-1] for fields in tail)
        if cell and _stops_short(cell, set(others) - {""}, rows.columns[name]):
            yield (
                f"the file seems cut off in {rows.last_place()}: column {name!r} ends with "
                f"{shown(cell)}, and no line end follows\n"
                "  Leave the line out with footer=1, or accept it with footer=0."
            )


def twin_levels(seen: ChunkFacts) -> Iterator[str]:
    """Look for two spellings of one level."""
    for name, tally in seen.labels.items():
        if tally.twins:
            one, other, where = tally.twins
            how = "case" if one.casefold() == other.casefold() else "width, spacing or a period"
            yield (
                f"column {name!r} has levels that differ only in {how}: {shown(one)}, and "
                f"{shown(other)} in {where()}\n"
                f"  Spell them alike, or keep them apart with text=[{name!r}]."
            )


def labels_as_numbers(seen: ChunkFacts) -> Iterator[str]:
    """Look for labels such as 1.1 and 1.10, which are one number. 1 and 1.0 are one label too."""
    for name, cells in seen.spelt.items():
        first: dict[float, str] = {}
        for cell in () if is_among(name, seen.options.numbers) else sorted(map(str.strip, cells)):
            value = number_in(cell)
            if (
                value
                and (value % 1 or "e" in cell.lower())
                and first.setdefault(value, cell) != cell
            ):
                yield (
                    f"column {name!r} names groups, and holds both {shown(first[value])} and "
                    f"{shown(cell)}\n  Keep them apart with text=[{name!r}], or take them for one "
                    f"number with numbers=[{name!r}]."
                )


def numbers_as_labels(seen: ChunkFacts) -> Iterator[str]:
    """Look for a column that began as text, but has turned out to be one of numbers."""
    for name, tally in seen.labels.items() if seen.finished else ():
        if not tally.first_word or not tally.is_complete:
            continue
        if tally.surplus > 0 or are_gaps(tally.words, tally.numbers):
            word, where = shown(tally.first_word[0]), tally.first_word[1]
            yield (
                f"column {name!r} is mostly numbers, but holds text in {where()}: {word}"
                f"\n  Correct such cells. If they mean missing, give na={word}. To read the column "
                f"as labels, give text=[{name!r}]."
            )


def code_for_missing(seen: ChunkFacts) -> Iterator[str]:
    """Look for codes such as -999 that recur, far from the rest of their column."""
    for name, tally in seen.numbers.items() if seen.finished and seen.options.na != () else ():
        far = {code: count for code, count in tally.codes.items() if _is_far(code, tally)}
        for code, count in far.items():
            if sum(far.values()) > 1 and not is_among(name, seen.options.numbers):
                exact, rows = repr(code).removesuffix(".0"), "row" + "s" * (count > 1)
                yield (
                    f"column {name!r} holds {spelt(code)} in {count:,} {rows}, first in "
                    f"{tally.where[code]()}, far from its other values ({tally.low:g} to "
                    f"{tally.high:g})\n  If it means missing, give na={exact!r}, with any other "
                    f"spelling of missing in the file. To keep it, give numbers=[{name!r}]."
                )


GUARDS: tuple[Callable[[ChunkFacts], Iterator[str]], ...] = (
    no_header,
    caption,
    dashes_as_units,
    commented_row,
    labelled_total,
    summed_total,
    cut_value,
    twin_levels,
    labels_as_numbers,
    numbers_as_labels,
    code_for_missing,
)


def _is_far(code: float, tally: NumberTally) -> bool:
    width = tally.high - tally.low
    if width < 0:
        return False
    if code == -9:
        return tally.low - code > 2 * width
    if code < 0:  # An amount that is otherwise never negative needs no distance.
        return tally.low - code > width / 2 or tally.low >= 0
    # Beside 19 and 29, 99 is a price.
    price = _PRICE.fullmatch(f"{tally.high:g}") and _PRICE.fullmatch(spelt(code))
    return code - tally.high > 2 * width > 0 and tally.rows >= _ENOUGH_ROWS / 2 and not price


def _stops_short(cell: str, others: set[str], column: Column) -> bool:
    if cell in others:
        return False
    if isinstance(column, Labels):
        return len(others) <= _ENOUGH_ROWS and any(other.startswith(cell) for other in others)
    decimals = {_decimals(other) for other in others if looks_numeric(other)}
    return len(others) >= _ENOUGH_ROWS and len(decimals) == 1 and _decimals(cell) < min(decimals)


def _decimals(cell: str) -> int:
    return len(cell.replace(",", ".").partition(".")[2])


def _near(value: float, target: float, tolerance: float) -> bool:
    return abs(value - target) < tolerance * abs(target)


def _totals(where: str, reason: str) -> str:
    return (
        f"{where} looks like a totals row: {reason}\n"
        "  Remove it, or leave out the last line with footer=1 (or more lines with more).\n"
        "  If it is data, give footer=0."
    )
