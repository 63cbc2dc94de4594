"""What is remembered of each column as its rows go by, for the guards to judge."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from hatfit.data.source import Labels
from hatfit.data.text.spelling import looks_numeric
from hatfit.numerics.types import Array

Place: TypeAlias = Callable[[int], str]
Where: TypeAlias = Callable[[], str]  # Naming a line reads the file again, so it is put off.

# The numbers that surveys, loggers, well logs, integer types and netCDF write for a missing value.
_CODE = re.compile(
    r"-9(?:\.99+)?|-?99+(?:\.9+)?|-?99+[78]|-(?:77+|88+)(?:\.[78]+)?|777+|888+|-999\.25|-3276[78]"
    r"|-?[67]999|65535|-?214748364[78]|4294967295|-?1e\+20"
    r"|-?9\.96921e\+36|-?3\.40282\d?e\+38|-?1e\+3\d|-?9\.9+e\+\d+|-?9{7,}"
)
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+", re.IGNORECASE)  # In AA, Aa and aa, case is the meaning.
_UNSEEN = re.compile(r"[\xad\u200b\u200e\u200f\u2060\ufeff]|\x1b\[[\d;]*m")
_TRACKED_LEVELS = 200_000  # Beyond this the labels are identifiers, and memory must stay flat.


def spelt(number: float) -> str:
    """Spell a number to the digits of a float32, in which codes are often stored."""
    return str(int(number)) if abs(number) < 1e15 and number.is_integer() else f"{number:.7g}"


@dataclass(slots=True)
class NumberTally:
    """A column of numbers.

    Attributes
    ----------
    total
        The sum over the current file.
    codes
        How often each usual code for a missing value was the least or the greatest value.
    rows, low, high
        The number and the range of the other values.
    """

    total: float = 0.0
    codes: Counter[float] = field(default_factory=Counter)
    where: dict[float, Where] = field(default_factory=dict)
    rows: int = 0
    low: float = math.inf
    high: float = -math.inf

    def add(self, values: Array, place: Place) -> None:
        """Take in more rows."""
        with np.errstate(all="ignore"):
            total = float(values.sum(dtype=np.float64))
            self.total += total if total == total else float(np.nansum(values))
        rest = values
        while len(rest):
            low, high = float(np.fmin.reduce(rest)), float(np.fmax.reduce(rest))
            ends = () if self.low <= low and high <= self.high else (low, high)
            code = next((end for end in ends if _CODE.fullmatch(spelt(end))), None)
            if code is None:
                self.low, self.high = min(self.low, low), max(self.high, high)
                self.rows += len(rest)
                return
            found = values == code
            self.codes[code] += int(np.count_nonzero(found))
            self.where.setdefault(code, partial(place, int(np.argmax(found))))
            rest = rest[rest != code]


@dataclass(slots=True)
class LevelTally:
    """A column of labels.

    Attributes
    ----------
    trusted
        Whether digits in it are no surprise.
    twins
        The first two levels that look like spellings of one, and where the second is.
    numbers, words
        The levels that look like numbers, and the others.
    surplus
        By how many rows the numbers lead.
    """

    trusted: bool
    twins: tuple[str, str, Where] | None = None
    numbers: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    first_word: tuple[str, Where] | None = None
    surplus: int = 0
    _spellings: dict[str, str] = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        """Whether every level has been counted."""
        return len(self._spellings) <= _TRACKED_LEVELS

    def add(self, labels: Labels, place: Place) -> None:
        """Take in more rows."""
        if not self.is_complete:
            return

        def where(code: int) -> Where:
            return partial(place, int(np.argmax(labels.codes == code)))

        for code, level in enumerate(labels.levels):
            if level in self.words or level in self.numbers:
                continue
            numeric = not self.trusted and not level[:1].isalpha() and looks_numeric(level)
            (self.numbers if numeric else self.words).add(level)
            if not numeric and self.first_word is None:
                self.first_word = level, where(code)
            known = self._spellings.setdefault(_essence(level), level)
            if known != level and not self.twins and not _are_genotypes(known, level):
                self.twins = known, level, where(code)
        self.surplus -= int(np.count_nonzero(labels.codes >= 0))
        if self.numbers:
            among = np.array([*map(self.numbers.__contains__, labels.levels), False])
            self.surplus += 2 * int(np.count_nonzero(among[labels.codes]))


def _essence(level: str) -> str:
    """Drop case, spacing, a final period, and the width of forms such as Ａ and ｱ."""
    if not (level.isascii() and level.isprintable()):
        level = _UNSEEN.sub("", unicodedata.normalize("NFKC", level)).removesuffix("。")
    return " ".join(level.casefold().split()).removesuffix(".")


def _are_genotypes(one: str, other: str) -> bool:
    return bool(_GENOTYPE.fullmatch(one) and _GENOTYPE.fullmatch(other))
