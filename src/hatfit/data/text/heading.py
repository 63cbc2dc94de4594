"""Telling a true header from a caption, and from a row of data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

from hatfit.data.options import BLANKS
from hatfit.data.text.spelling import is_value

Span: TypeAlias = tuple[int, int]

# A word of a sentence, a unit that stands alone, or one end of a remark in brackets.
_PROSE = re.compile(
    r"of|the|and|for|vs\.?|versus|against|with|per|is|are|[(\[].*|[^(\[]*[)\]]|.*[:,]|[=~]"
)


@dataclass(frozen=True, slots=True)
class Heading:
    """The line that was taken for the header, and its surroundings.

    Attributes
    ----------
    number
        Its number in the file, from 1.
    above, below
        The line before it, and the first line of data with that line's `cells`.
    fits
        Whether it has as many fields as the rows have.
    matched, foreign
        How many of the wanted names it has, and whether it has none though some are wanted.
    """

    place: str
    number: int
    line: str
    names: Sequence[str]
    separator: str
    above: str
    below: str
    cells: Sequence[str]
    fits: bool
    matched: int
    foreign: bool

    def is_data(self) -> bool:
        """Tell whether it has numbers and dates where the next row has them, or nothing else."""
        if self.matched:
            return False
        values = [is_value(name) for name in self.names]
        alike = values == [is_value(cell.strip()) for cell in self.cells]
        bare = all(map(is_value, self.line.split()))
        return bare or all(values) or (self.foreign and any(values) and alike)

    def is_caption(self) -> bool:
        """Tell whether it is a comment that only happens to have the names among its words."""
        if not self.line.lstrip().startswith("#") or not self.cells:
            return False
        if self.separator != BLANKS:
            return not self.fits and self.line.startswith("# ")
        if self.names[0] in ("#", "") and self.cells[0] not in ("0", "1"):
            return True  # The mark would have to be a name, and is not over the rows' numbers.
        prose = any(map(_PROSE.fullmatch, self.names))
        prose = prose or ("in" in self.names[1:] and "out" not in self.names)
        return prose or not self.fits or self._is_misplaced()

    def _is_misplaced(self) -> bool:
        """Tell whether the words were lined up with the columns, but not each with its own."""
        words, columns = _spans(self.line.replace("#", " ", 1)), _spans(self.below)
        under = [[k for k, column in enumerate(columns) if _overlap(w, column)] for w in words]
        if len(words) != len(columns) or all(not ks or k in ks for k, ks in enumerate(under)):
            return False
        gaps = {min(2, b[0] - a[1]) for a, b in pairwise(words)}
        indented = words[0][0] > max(3, columns[0][1])
        spread = all(under) and len(columns) - 1 in under[-1]
        stacked = bool(re.match(r"\s*#\s{2,}\w", self.above))
        # Narrow gaps beside wide ones join words into phrases.
        return (len(gaps) > 1 and (indented or spread)) or (stacked and indented)


def _spans(line: str) -> list[Span]:
    return [word.span() for word in re.finditer(r"\S+", line.expandtabs())]


def _overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]
