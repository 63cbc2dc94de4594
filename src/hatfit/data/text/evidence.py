"""What each column of a text file holds, judged from its first values."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, islice
from typing import TypeAlias

from hatfit.data.names import shown
from hatfit.data.options import ReadOptions, number_in
from hatfit.data.text import dates
from hatfit.data.text.spelling import (
    EITHER,
    FEW_LEVELS,
    FEW_WORDS,
    GROUPED,
    MISSING_NUMBER,
    MISSING_TEXT,
    Kind,
    Spelling,
    are_gaps,
    decimal_mark,
    is_among,
    looks_numeric,
    thousands_mark,
)
from hatfit.errors import DataError

_MEASURED = re.compile(r"[-+]?\d[\d.,]*\s?[^\d\s]{1,6}")
# A point or a comma could be a decimal mark, unless another mark follows it.
_SURELY_GROUPED = re.compile(
    r"[-+−]?[1-9]\d{0,2}(?![.,]\d{3}$)(?P<mark>[,.\s'’])\d{3}"
    r"(?:(?P=mark)\d{3})*(?:(?!(?P=mark))[.,]\d+)?"
)
_INTEGER = re.compile(r"[-+]?\d+", re.A)
_BAND = re.compile(r"\d{1,3}(?:\+|-\d{1,3})")
_PLACES = frozenset(
    ("EU", "EUR", "EMEA", "APAC", "LATAM", "AF", "SA", "OC", "US", "GB", "FR", "ZA")
)
_OTHER_MARK: Mapping[str | None, str] = {",": ".", ".": ","}
_POLLED = 97
Cells: TypeAlias = Counter[str]


def needs_witnesses(cells: Cells) -> bool:
    """Tell whether the reading of a column depends on how the file's plain decimals are written.

    They may outvote its decimal commas, or show that a label such as NAN is a gap.
    """
    commas = (cell for cell in cells if "," in cell)
    return "NAN" in cells or "Nan" in cells or decimal_mark(commas) == ","


@dataclass(frozen=True)
class Evidence:
    """What a file's first rows and the user say about its columns.

    Attributes
    ----------
    sample
        The distinct cells of every column, by place, without outer spaces.
    used
        The place of each column that is wanted.
    text
        The columns that the model needs as labels.
    """

    options: ReadOptions
    separator: str
    sample: Sequence[Cells]
    used: Mapping[str, int]
    text: Sequence[str]

    @cached_property
    def decimal(self) -> str | None:
        """The file's decimal mark, for which the wanted columns are the better witnesses."""
        if self.options.decimal or self.options.thousands in (",", "."):
            return self.options.decimal or ("," if self.options.thousands == "." else ".")
        wanted = [self.sample[p] for name, p in self.used.items() if not self._is_text(name)]
        for columns in (wanted, self.sample):
            marked = filterfalse(_are_digits, columns)
            numeric = (cells for cells in marked if _mostly(looks_numeric, self.present(cells)))
            if mark := decimal_mark(cell for cells in numeric for cell in cells):
                return mark
        return None

    @cached_property
    def thousands(self) -> str | None:
        """The file's mark between groups of digits, if a wanted number leaves no doubt of it."""
        wanted = (self.sample[p] for name, p in self.used.items() if not self._is_text(name))
        numeric = (cells for cells in wanted if _mostly(looks_numeric, self.present(cells)))
        found = (_SURELY_GROUPED.fullmatch(cell) for cells in numeric for cell in cells)
        marks = {thousands_mark(each["mark"]) for each in found if each}
        return marks.pop() if len(marks) == 1 and self.decimal not in marks else None

    @cached_property
    def gaps(self) -> list[str]:
        """The spellings of a missing value that the file uses among numbers."""
        return sorted(
            gap
            for cells in self.sample
            if (found := (self._missing(MISSING_NUMBER) - {""}) & cells.keys())
            and _mostly(looks_numeric, self.present(cells))
            for gap in found
        )

    def judge(
        self, name: str, cells: Cells, locate: Callable[[str], str], *, final: bool
    ) -> Spelling | None:
        """Return a column's spelling, or None if these cells leave it open and more are to come."""
        present = self.present(cells)
        if self._is_text(name):
            return self._labels(name, cells, present, locate)
        if is_among(name, self.options.numbers):
            return self._numbers(name, present, locate)
        if not present and not final:
            return None
        if _are_numbers(present) or _has_units(present) or not present:
            if _are_codes(present) or _are_bands(present):
                return Spelling("text", self._missing(MISSING_NUMBER), trusted=True)
            return self._numbers(name, present, locate)
        if _mostly(dates.is_duration, present):
            return Spelling("duration", self._missing(MISSING_NUMBER))
        if _mostly(dates.is_date, present):
            return self._dates(name, present, locate, final=final)
        return self._labels(name, cells, present, locate)

    def _is_text(self, name: str) -> bool:
        return name in self.text or is_among(name, self.options.text)

    def _missing(self, usual: Iterable[str]) -> frozenset[str]:
        return frozenset(usual if self.options.na is None else ("", *self.options.na))

    def present(self, cells: Cells) -> Cells:
        """Return the cells that are not a spelling of missing."""
        gaps = self._missing(MISSING_NUMBER).intersection(cells)
        if numbers := self.options.missing_numbers:
            gaps |= {cell for cell in cells if number_in(cell) in numbers}
        present = cells.copy() if gaps else cells
        for gap in gaps:
            del present[gap]
        return present

    def _numbers(self, name: str, cells: Cells, locate: Callable[[str], str]) -> Spelling:
        digits = _are_digits(cells)
        grouped = not digits and any(map(GROUPED.fullmatch, cells))
        decimal = self.decimal or (None if digits else decimal_mark(cells))
        if grouped and not decimal:
            decimal = _OTHER_MARK.get(self.thousands) or self._conventional(name, cells, locate)
        kind: Kind = "number"
        if digits or all(map(_INTEGER.fullmatch, cells)):
            kind = "long" if abs(float(max(cells, key=len, default="0"))) >= 2**53 else "whole"
        thousands = self.options.thousands or (self.thousands if grouped else None)
        missing, numbers = self._missing(MISSING_NUMBER), self.options.missing_numbers
        return Spelling(kind, missing, decimal, thousands, missing_numbers=numbers)

    def _conventional(self, name: str, cells: Cells, locate: Callable[[str], str]) -> str | None:
        """Settle numbers like 1.234 by the custom that goes with the separator."""
        custom = "," if self.separator == ";" else "."
        doubtful = [cell for cell in cells if EITHER.fullmatch(cell)]
        # Beside 950, the custom is too weak a reason to take 1.234 for a small number.
        hundreds = self.separator != "," and any(len(c) == 3 and c.isdigit() for c in cells)
        for cell in doubtful:
            if custom not in cell or hundreds:
                mark = cell[-4]
                raise DataError(
                    f"column {name!r} holds {shown(cell)} in {locate(cell)}, where {mark!r} could "
                    "be a thousands separator or a decimal mark\n"
                    f"  Say which, with thousands={mark!r} or decimal={mark!r}."
                )
        return custom if doubtful else None

    def _dates(
        self, name: str, cells: Cells, locate: Callable[[str], str], *, final: bool
    ) -> Spelling | None:
        swappable = [cell for cell in cells if dates.is_swappable(cell)]
        day_first = self.options.day_first
        if day_first is None and swappable:
            if dates.year_comes_first(swappable):
                raise DataError(
                    f"column {name!r} holds dates such as {shown(swappable[0])} in "
                    f"{locate(swappable[0])}, which seem to start with a two-digit year\n"
                    f"  If so, give text=[{name!r}], and read them with a format, as in "
                    f'as.Date({name}, "%y-%m-%d"). If not, give day_first=True or day_first=False.'
                )
            day_first = dates.day_comes_first(swappable)
            if day_first is None and not final:
                return None
            if day_first is None:
                raise DataError(
                    f"column {name!r} holds the date {shown(swappable[0])} in "
                    f"{locate(swappable[0])}, whose day and month could be swapped\n"
                    "  No date in the file settles it. Give day_first=True or day_first=False."
                )
        kind: Kind = "moment" if any(":" in cell for cell in cells) else "date"
        return Spelling(
            kind,
            self._missing(MISSING_NUMBER),
            day_first=day_first,
            zoned=kind == "moment" and dates.has_zone(next(c for c in cells if ":" in c)),
            unit="ns" if kind == "moment" and dates.has_nanoseconds(" ".join(cells)) else "us",
            first_year=self.options.first_year,
        )

    def _labels(
        self, name: str, cells: Cells, present: Cells, locate: Callable[[str], str]
    ) -> Spelling:
        if is_among(name, self.options.text):
            return Spelling("text", self._missing([""]), trusted=True)
        if "NA" in cells and self.options.na is None and self._could_be_a_place(present):
            raise DataError(
                f"column {name!r} holds 'NA' in {locate('NA')}, among codes such as "
                f"{shown(next(iter(present)))}, so it could be a level or a missing value\n"
                f"  Say which: text=[{name!r}] keeps it, and na=['NA'] skips those rows."
            )
        if present and all(cell.lower() in ("true", "false") for cell in present):
            return Spelling("boolean", self._missing(MISSING_NUMBER), trusted=name in self.text)
        return Spelling(
            "text", self._missing({*MISSING_TEXT, *self.gaps}), trusted=name in self.text
        )

    def _could_be_a_place(self, present: Cells) -> bool:
        """Tell whether NA could be North America or Namibia, and occurs in no other column."""
        codes = all(re.fullmatch("[A-Z]{2,5}", cell) for cell in present)
        places = not _PLACES.isdisjoint(present)
        return codes and places and sum("NA" in other for other in self.sample) <= 1


def _mostly(test: Callable[[str], object], cells: Cells) -> bool:
    """Tell whether at least half of the cells pass, stopping as soon as that is certain."""
    if len(cells) > 10 * _POLLED:  # A unanimous poll spares thousands of tests.
        polled = islice(cells.elements(), 0, None, cells.total() // _POLLED)
        if len(votes := set(map(bool, map(test, polled)))) == 1:
            return votes.pop()
    half, passed, failed = cells.total() / 2, 0, 0
    for cell, times in cells.items():
        passed, failed = (passed + times, failed) if test(cell) else (passed, failed + times)
        if passed >= half or failed > half:
            break
    return passed >= half > 0


def _are_numbers(cells: Cells) -> bool:
    if _are_digits(cells) or _mostly(looks_numeric, cells):
        return True
    words = set(islice(filterfalse(looks_numeric, cells), FEW_WORDS + 1))
    return are_gaps(words, cells.keys() - words)


def _are_digits(cells: Cells) -> bool:
    return (joined := "".join(cells)).isdecimal() and joined.isascii()


def _has_units(cells: Cells) -> bool:
    """Tell whether cells are many different amounts with one unit, as in 3.7 kg."""
    if len(cells) <= FEW_LEVELS or not all(map(_MEASURED.fullmatch, cells)):
        return False
    return len({cell.lstrip("+-0123456789., ") for cell in cells}) == 1


def _are_codes(cells: Cells) -> bool:
    """Tell whether digits are names, such as 007, whose zeros a number would lose."""
    return _are_digits(cells) and any(c[0] == "0" and len(c) > 2 for c in cells if c)


def _are_bands(cells: Cells) -> bool:
    """Tell whether cells are a few counts and recurring bands, as in 0, 1, 2 and 3+."""
    bands = [cell for cell in cells if not cell.isdigit()] if len(cells) <= FEW_LEVELS else []
    return bool(bands) and all(_BAND.fullmatch(band) and cells[band] > 2 for band in bands)
