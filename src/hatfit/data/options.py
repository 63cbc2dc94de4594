"""What a user can say about a file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from hatfit.errors import OptionError

BLANKS = " "
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": BLANKS, "\\s+": BLANKS}
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?inf", re.I | re.A)


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The options of `read`, checked. None leaves a choice to the reader."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    sheet: str | int | None = None
    skip: int | None = None
    names: tuple[str, ...] | None = None
    skip_after_header: int | None = None
    footer: int | None = None
    day_first: bool | None = None
    first_year: int | None = None
    na: tuple[str, ...] | None = None
    text: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        separator = self.separator
        _require(
            separator is None or (_is_mark(separator) and separator.isascii()),
            "separator",
            separator,
            "one character, such as ',', ';', '\\t', or ' ' for runs of blanks",
        )
        _require(self.decimal in (None, ".", ","), "decimal", self.decimal, "'.' or ','")
        _require(
            self.thousands is None
            or (self.thousands in (",", ".", " ", "'") and self.thousands != self.decimal),
            "thousands",
            self.thousands,
            "',', '.', ' ' or \"'\", and not the decimal mark",
        )
        _require(self.day_first in (None, True, False), "day_first", self.day_first, "a boolean")
        year, names = self.first_year, self.names
        _require(year is None or _is_year(year), "first_year", year, "a year, such as 1950")
        _require(names is None or any(names), "names", names, "a name for each column")
        for name in ("skip", "skip_after_header", "footer"):
            count = getattr(self, name)
            _require(count is None or _is_count(count), name, count, "a number of lines")
        _require(
            self.sheet is None or isinstance(self.sheet, str) or _is_count(self.sheet),
            "sheet",
            self.sheet,
            "a name, or a position counted from 0",
        )
        _require(_is_encoding(self.encoding), "encoding", self.encoding, "one such as 'cp1252'")

    @property
    def missing_numbers(self) -> tuple[float, ...]:
        """The numbers among `na`, which are missing however they are spelt."""
        return tuple(number for number in map(number_in, self.na or ()) if number is not None)


def number_in(text: str) -> float | None:
    """Return the value of a plain number with either decimal mark, or else None."""
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def separator_of(word: Any) -> Any:
    """Return the separator that a word such as ``tab`` stands for, or else the word."""
    return _SEPARATOR_WORDS.get(word, word) if isinstance(word, str) else word


def strings_of(value: Any, option: str) -> tuple[str, ...]:
    """Return one string or several as a tuple. In ``na``, a number stands for its spelling."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    strings = tuple(value) if several else (value,)
    if option == "na":
        strings = tuple(str(each) if isinstance(each, Real) else each for each in strings)
    _require(all(isinstance(s, str) for s in strings), option, value, "text or a list of text")
    return strings


def _require(valid: bool, option: str, value: object, expected: str) -> None:
    if not valid:
        raise OptionError(f"{option}={value!r} is not valid; it must be {expected}")


def _is_mark(value: object) -> bool:
    return isinstance(value, str) and len(value) == 1 and value not in '"\r\n\0'


def _is_count(value: object) -> bool:
    return isinstance(value, int) and value >= 0


def _is_year(value: object) -> bool:
    return isinstance(value, int) and 1000 <= value <= 9900


def _is_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True
