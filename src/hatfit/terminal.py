"""Text as a terminal shows it."""

import codecs
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TextIO

_IN_ASCII = {"²": "^2", "…": "...", "×": "x", "−": "-", "′": "'", "±": "+/-", "√": "sqrt"}
_IN_ASCII |= {"λ": "lambda", "σ": "sigma", "χ": "chi", "≤": "<=", "≥": ">=", "·": "*"}


def encodable(text: str, stream: TextIO | None = None) -> str:
    """Spell out the characters that a stream cannot encode. By default that is standard output."""
    encoding = getattr(stream or sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "hatfit.spell").decode(encoding)


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_IN_ASCII.get(c) or ascii(c)[1:-1] for c in lacking), error.end


codecs.register_error("hatfit.spell", _spell)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def width(text: str) -> int:
    """Return the cells that some text fills: none for an accent, and two for a wide character."""
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
        if not unicodedata.combining(c)
    )


def aligned(rows: Iterable[Sequence[str]], sides: str) -> list[str]:
    """Return the lines of a table. Each column keeps to its side: ``<`` or ``>``."""
    table = [[encodable(printable(cell)) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(_padded, row, sides, widths)).rstrip() for row in table]


def _padded(cell: str, side: str, full: int) -> str:
    gap = " " * (full - width(cell))
    return cell + gap if side == "<" else gap + cell
