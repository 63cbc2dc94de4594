"""How numbers and missing values are spelt in text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from hatfit.data.names import fold
from hatfit.data.text import dates

# "None", "-" and "Na" are fair names for a level, but no number is spelt so.
MISSING_TEXT = frozenset(
    (
        "",
        "NA",
        "N/A",
        "n/a",
        "N.A.",
        "n.a.",
        "#N/A",
        "<NA>",
        "NaN",
        "nan",
        "NULL",
        "null",
        "\\N",
        ".",
    )
)
MISSING_NUMBER = MISSING_TEXT | {
    spell(word)
    for word in ("na", "n/a", "nan", "nat", "null", "none", "nil", "missing", "#na", "(null)")
    for spell in (str.lower, str.upper, str.title)
} | {"NaT", "-", "--", "---", "–", "—", "?", "..", "...", "…"}  # fmt: skip

TO_ASCII = dict(zip("−０１２３４５６７８９．，－＋", "-0123456789.,-+", strict=True))
_TO_ASCII = str.maketrans(TO_ASCII)
TOTAL = re.compile(
    r"\W*(?:(?:grand|sub)[- ]?)?(?:totals?|totale|totaal|sum|summe|suma|gesamt|gesamtsumme"
    r"|insgesamt|合计|合計|итого)\W*",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"[-+−]?(?:(?:\d++[.,]?\d*+|[.,]\d+)(?:e[-+−]?\d+)?|inf|infinity)", re.I | re.A
)
_DRESSED = re.compile(
    r"[-+−(]?[$€£¥]?\s?-?(?:\d{1,3}(?:[,.\s'’]\d{3})+|\d+)(?:[.,]\d+)?\s?[%$€£)]?"
    r"|\d[\d.,]*[.,]\d+-"  # Ledgers put the sign last.
)
_FORTRAN = re.compile(r"[-+]?\d?\.\d+[dD][-+]?\d+")
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}(?:[,.\s'’]\d{3})+(?:[.,]\d+)?")
EITHER = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
FEW_LEVELS = 20
FEW_WORDS = 3

Kind: TypeAlias = Literal[
    "number", "whole", "long", "date", "moment", "duration", "text", "boolean"
]


@dataclass(frozen=True, slots=True)
class Spelling:
    """How to read one column.

    Attributes
    ----------
    kind
        ``"whole"`` is for numbers that begin as integers, and ``"long"`` for those that begin as
        integers too long for a float.
    missing, missing_numbers
        The cells and the values that stand for a missing one.
    decimal
        The decimal mark, or None if no value has shown it yet.
    day_first
        None if no date has needed it yet.
    trusted
        Whether the user said that the column is text, so that digits in it are no surprise.
    zoned
        Whether times state their zone.
    unit
        That of times. Nanoseconds reach only from 1678 to 2261, so they are not the default.
    """

    kind: Kind
    missing: frozenset[str]
    decimal: str | None = None
    thousands: str | None = None
    day_first: bool | None = None
    trusted: bool = False
    zoned: bool = False
    unit: dates.TimeUnit = "us"
    first_year: int | None = None
    missing_numbers: tuple[float, ...] = ()


def looks_numeric(cell: str) -> bool:
    """Tell whether a cell is a number, even one with separators or a currency sign."""
    if cell.replace(".", "", 1).isdecimal() and cell.isascii():
        return True
    cell = cell if cell.isascii() else cell.translate(_TO_ASCII)
    bare = cell.strip("='\"")  # Spreadsheets protect a number as '12 or ="12".
    return bool(_NUMBER.fullmatch(bare) or _DRESSED.fullmatch(bare) or _FORTRAN.fullmatch(bare))


def is_value(cell: str) -> bool:
    """Tell whether a cell is a number or a date."""
    return looks_numeric(cell) or dates.is_date(cell)


def are_gaps(words: Collection[str], numbers: Collection[str]) -> bool:
    """Tell whether a few words, however often they recur, mark the gaps in a column of numbers."""
    if len(words) > FEW_WORDS or len(numbers) < 2:
        return False
    measured = len(numbers) > FEW_LEVELS or sum(not n.isdigit() for n in numbers) > 4
    return measured or not any(map(str.isalnum, "".join(words)))


def is_decimal(cell: str) -> bool:
    """Tell whether a cell is a plain number with a point that cannot be a thousands separator."""
    return "." in cell and bool(_NUMBER.fullmatch(cell)) and not EITHER.fullmatch(cell)


def thousands_mark(character: str) -> str:
    """Return the value of ``thousands=`` for any kind of space or apostrophe."""
    return " " if character.isspace() else character.replace("’", "'")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark used by most of the numbers that can be read only one way."""
    votes: Counter[str] = Counter()
    for cell in cells:
        mark = max(cell.rfind("."), cell.rfind(","))
        if mark >= 0 and cell.count(cell[mark]) == 1 and looks_numeric(cell):
            votes[cell[mark]] += not EITHER.fullmatch(cell)
            if votes[cell[mark]] > 100:
                break
    return max(+votes, key=votes.__getitem__, default=None)


def is_among(name: str, names: Sequence[str]) -> bool:
    """Tell whether an option names a column, in whatever case."""
    return any(fold(name) == fold(other) for other in names)
