"""A table of plain text, from which every markup is written, and the numbers in its cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, isfinite, log10

from hatfit.model.summary import number

Row = Sequence[str]


@dataclass(frozen=True, slots=True)
class TableCells:
    """A finished table. No cell holds markup, so a writer escapes them all.

    Attributes
    ----------
    header
        One or more rows above the first rule.
    blocks
        Runs of rows, with a rule between them.
    sides
        For each column, ``<`` if it holds labels, and ``>`` or ``^`` if it holds figures.
    """

    header: Sequence[Row]
    blocks: Sequence[Sequence[Row]]
    sides: str
    notes: Sequence[str] = ()


def to_its_error(value: float, error: float, digits: int) -> str:
    """Round a value at the place of its standard error's last significant digit.

    Examples
    --------
    >>> to_its_error(1000.123456, 0.0234, 2), to_its_error(42134.7, 1230.0, 3)
    ('1000.123', '42135')
    """
    if not (isfinite(value) and isfinite(error) and value and error > 0):
        return number(value, digits + 1)
    places = digits - 1 - _exponent(error, digits)
    significant = _exponent(value, 15) + 1 + places
    if -6 <= places <= 7 and 0 < significant <= 15:
        return f"{value:.{max(places, 0)}f}"
    return number(value, min(max(significant, 1), 15))


def _exponent(value: float, digits: int) -> int:
    """Return the power of ten of a number's first digit, once it is rounded."""
    return floor(log10(abs(float(f"{value:.{digits - 1}e}"))))
