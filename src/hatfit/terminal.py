"""Text as a terminal shows it."""

import unicodedata
from collections.abc import Iterable, Sequence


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
    table = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(_padded, row, sides, widths)).rstrip() for row in table]


def _padded(cell: str, side: str, full: int) -> str:
    gap = " " * (full - width(cell))
    return cell + gap if side == "<" else gap + cell
