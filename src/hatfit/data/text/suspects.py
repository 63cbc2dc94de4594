"""Rows and labels that parse, but are probably not what their author meant as data."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeGuard

import numpy as np

from hatfit.data.names import shown
from hatfit.data.source import Column, Labels
from hatfit.data.text.chunks import FIRST_BYTES, LAST_BYTES, Chunk
from hatfit.data.text.layout import is_blank, split
from hatfit.data.text.records import Records
from hatfit.data.text.spelling import Spelling, looks_numeric
from hatfit.errors import DataError
from hatfit.numerics.types import Array

TOTAL = re.compile(
    r"\W*(?:(?:grand|sub)[- ]?)?(?:totals?|totale|totaal|sum|summe|suma|gesamt|gesamtsumme"
    r"|insgesamt|合计|合計|итого)\W*",
    re.IGNORECASE,
)
_SUMMARY = re.compile(r"\b(?:totals?|sum|all|overall|mean|average|avg)\b", re.IGNORECASE)
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+", re.IGNORECASE)  # In AA, Aa and aa, case is the meaning.
_EDGE_ROWS = 3
_TRACKED_LEVELS = 200_000  # Beyond this the labels are identifiers, and memory must stay flat.
_ENOUGH_ROWS = 20


@dataclass(slots=True)
class LevelWatch:
    """Follows a column of labels through the data."""

    name: str
    spelling: Spelling
    _spelt: dict[str, str] = field(default_factory=dict)
    _votes: dict[str, int] = field(default_factory=dict)  # 1 for a number, and -1 for text.
    _surplus_of_numbers: int = 0
    _first_text: Callable[[], str] | None = None

    def see(self, labels: Labels, place: Callable[[int], str]) -> None:
        """Refuse a level that differs from an earlier one only in case."""
        if self.spelling.verbatim or len(self._spelt) > _TRACKED_LEVELS:
            return
        for code, level in enumerate(labels.levels):
            if level in self._votes:
                continue
            self._votes[level] = 1 if looks_numeric(level) else -1
            known = self._spelt.setdefault(level.casefold(), level)
            if known != level and not _GENOTYPE.fullmatch(level):
                raise DataError(
                    f"column {self.name!r} has levels that differ only in case: {shown(known)}, "
                    f"and {shown(level)} in {place(int(np.argmax(labels.codes == code)))}\n"
                    f"  Spell them alike, or keep them apart with text=[{self.name!r}]."
                )
        if not self.spelling.trusted and labels.levels:
            self._count_numbers(labels, place)

    def _count_numbers(self, labels: Labels, place: Callable[[int], str]) -> None:
        votes = np.array([*map(self._votes.__getitem__, labels.levels), 0])
        self._surplus_of_numbers += int(votes[labels.codes].sum())
        if self._first_text is None and (votes < 0).any():
            row = int(np.argmax(votes[labels.codes] < 0))
            level = labels.levels[labels.codes[row]]
            self._first_text = lambda: f"{place(row)}: {shown(level)}"

    def finish(self) -> None:
        """Refuse a column that began as text, but has turned out to be mostly numbers."""
        if (
            self._surplus_of_numbers > 0
            and self._first_text
            and len(self._spelt) <= _TRACKED_LEVELS
        ):
            raise DataError(
                f"column {self.name!r} is mostly numbers, but holds text in {self._first_text()}\n"
                f"  Correct such cells, or read the column as labels with text=[{self.name!r}]."
            )


@dataclass(slots=True)
class EndWatch:
    """Follows one file, to tell whether it has a row of units or totals, or is cut off."""

    records: Records
    used: Mapping[str, int]
    _sums: dict[str, float] = field(default_factory=dict)
    _rows: int = 0

    def see(self, chunk: Chunk, columns: Mapping[str, Column], rows: int) -> None:
        """Take in the next chunk's columns."""
        if self.records.footer == 0:
            return
        numbers = {name: c for name, c in columns.items() if _is_numeric(c)}
        first, self._rows = not self._rows, self._rows + rows
        for name, values in numbers.items():
            self._sums[name] = self._sums.get(name, 0.0) + _sum(values)
        if first and numbers and rows > 1 and all(np.isnan(c[0]) for c in numbers.values()):
            self._check_units(chunk, numbers)
        if first or chunk.last:
            self._check_labels(chunk, first=first)
        if chunk.last:
            self._check_sums(chunk, numbers, rows)
            self._check_cut(chunk, columns, rows)

    def _fields(self, line: bytes) -> list[str]:
        lines = [line.decode(errors="replace")]
        return [cell.strip() for cell in next(split(lines, self.records.layout.separator), [])]

    def _last_lines(self, chunk: Chunk, count: int) -> list[bytes]:
        lines = self.records.trimmed(chunk.data[-LAST_BYTES:]).rsplit(b"\n", count)
        if len(lines) <= count:  # The tail usually holds them, and is far quicker to copy.
            lines = self.records.trimmed(chunk.data).rsplit(b"\n", count)
        return lines[-count:]

    def _check_units(self, chunk: Chunk, numbers: Mapping[str, Array]) -> None:
        """Look for units that parse as missing: dashes, in the first row and nowhere else."""
        line, fields = next(self.records.split(chunk))
        dashes = all(fields[self.used[name]].strip() in ("-", "–", "—") for name in numbers)
        complete = not any(np.isnan(values[1:]).any() for values in numbers.values())
        if dashes and complete and len(numbers) > 1 and not any(map(looks_numeric, fields)):
            raise DataError(
                f"{self.records.line(chunk, line)} looks like a row of units, as it has only dashes"
                " for numbers\n  Remove it. If it is a row of missing values, give footer=0."
            )

    def _check_labels(self, chunk: Chunk, *, first: bool) -> None:
        """Look in any column for a subtotal, or a total at either end. A level would recur."""
        data = chunk.data
        edges = [data[: data.find(b"\n") + 1]] if first else []
        start = 0 if first else max(0, len(data) - FIRST_BYTES)
        if (inside := data[start:].lower().find(b"subtotal")) >= 0:
            inside += start
            edges.append(data[data.rfind(b"\n", 0, inside) + 1 :].partition(b"\n")[0])
        for line in edges + (self._last_lines(chunk, _EDGE_ROWS) if chunk.last else []):
            for cell in self._fields(line):
                if TOTAL.fullmatch(cell) and (data.count(cell.encode()) == 1 or _is_subtotal(cell)):
                    number = data.count(b"\n", 0, data.rfind(line))
                    raise _totals(self.records.line(chunk, number), f"it says {shown(cell)}")

    def _check_sums(self, chunk: Chunk, numbers: Mapping[str, Array], rows: int) -> None:
        """Look for a last row that is the sum or the mean of the others, labelled or not."""
        last = {name: float(values[-1]) for name, values in numbers.items()}
        above = {name: self._sums[name] - value for name, value in last.items() if value}
        *_, before, fields = [[], *map(self._fields, self._last_lines(chunk, 2))]
        labels = [cell for cell in fields if _SUMMARY.search(cell)]
        if labels and self._rows > 3:
            averaged = any(re.search("mean|av", label, re.IGNORECASE) for label in labels)
            once = all(chunk.data.count(label.encode()) == 1 for label in labels)
            shares = (
                (1, 2, self._rows - 1) if averaged and once else (1, 2) if self._rows > 6 else (1,)
            )
            found = [n for n in above for k in shares if _near(k * last[n], above[n], 2e-3)]
        else:
            found = [name for name in above if _near(last[name], above[name], 1e-6)]
            # A value that recurs is no sum, as in an indicator that is 1 in just one other row.
            found = [name for name in found if last[name] not in numbers[name][:-1]]
            # In a very short table, a row may equal the sums by chance: 1, 2, 3, 4, 10.
            unlabelled = sum(map(bool, fields)) < sum(map(bool, before))
            found = found if len(found) > 1 and self._rows > (3 if unlabelled else 7) else []
        if found:
            where = self.records.place(chunk, rows - 1)
            raise _totals(where, f"its {found[0]!r} sums up the rows above")

    def _check_cut(self, chunk: Chunk, columns: Mapping[str, Column], rows: int) -> None:
        """Look for a last line that has all its fields, but stops short of the last one's end."""
        place = len(self.records.layout.header) - 1
        name = next((name for name, at in self.used.items() if at == place), None)
        if name is None or chunk.data.endswith(b"\n") or rows <= _ENOUGH_ROWS:
            return
        tail = map(self._fields, chunk.data.rsplit(b"\n", 1000)[-1000:])
        *others, cell = (fields[-1] if not is_blank(fields) else None for fields in tail)
        if cell is not None and _stops_short(
            cell, {c for c in others if c is not None}, columns[name]
        ):
            raise DataError(
                f"the file seems cut off in {self.records.place(chunk, rows - 1)}: column {name!r} "
                f"ends with {shown(cell)}, and no line end follows\n"
                "  Leave the line out with footer=1, or accept it with footer=0."
            )


def _stops_short(cell: str, others: set[str], column: Column) -> bool:
    if cell in others or not cell:  # An empty cell is missing, and so is counted and shown.
        return False
    if isinstance(column, Labels):
        return len(others) <= _ENOUGH_ROWS and any(other.startswith(cell) for other in others)
    decimals = {_decimals(other) for other in others if looks_numeric(other)}
    return len(others) >= _ENOUGH_ROWS and len(decimals) == 1 and _decimals(cell) < min(decimals)


def _decimals(cell: str) -> int:
    return len(cell.replace(",", ".").partition(".")[2])


def _is_numeric(column: Column) -> TypeGuard[Array]:
    return isinstance(column, np.ndarray) and column.dtype.kind in "if"


def _is_subtotal(label: str) -> bool:
    return "sub" in label.lower()


def _sum(values: Array) -> float:
    with np.errstate(all="ignore"):
        total = float(values.sum(dtype=np.float64))
        return total if total == total else float(np.nansum(values))


def _near(value: float, target: float, tolerance: float) -> bool:
    return abs(value - target) < tolerance * abs(target)


def _totals(where: str, reason: str) -> DataError:
    return DataError(
        f"{where} looks like a totals row: {reason}\n"
        "  Remove it, or leave out the last line with footer=1 (or more lines with more).\n"
        "  If it is data, give footer=0."
    )
