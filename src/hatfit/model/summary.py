"""The summary of a fit, as text for a terminal and as HTML for a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from math import isfinite, isnan

from hatfit.terminal import aligned, encodable, printable

_MOST_ROWS = 120


@dataclass(frozen=True, slots=True)
class Sheet:
    """What a summary says, already put into words.

    Attributes
    ----------
    rows
        A name, then a cell under each of the other `header` entries.
    figures
        Pairs of a label and its value.
    further
        A second table, whose first row is its header.
    whole
        Whether every row is shown, however many there are.
    """

    title: str
    subtitle: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
    further: Sequence[Sequence[str]] = ()
    whole: bool = False


class Summary(str):
    """Text that shows without quotes at a prompt, and as a table in a notebook."""

    html: str

    @staticmethod
    def of(*sheets: Sheet) -> "Summary":
        """Lay out one or more sheets."""
        summary = Summary(encodable("\n\n".join(map(_text, sheets))))
        summary.html = "\n".join(map(_html, sheets))
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


class Summarised(ABC):
    """A result that shows as its summary, at a prompt and in a notebook."""

    @abstractmethod
    def summary(self) -> Summary:
        """Return the result as text."""

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html


def number(value: float, digits: int = 6) -> str:
    """Write a number to so many significant digits."""
    if not isfinite(value) or value == 0:
        return "NaN" if isnan(value) else f"{abs(value) if value == 0 else value:g}"
    return f"{value:#.{digits}g}".removesuffix(".").replace(".e", "e")


def p_value(p: float) -> str:
    """Write a p-value, with no more precision than it deserves."""
    if isnan(p):
        return "NaN"
    return "<1e-300" if p < 1e-300 else f"{p:.1e}" if p < 1e-4 else f"{p:.4f}"


def _abridged(sheet: Sheet) -> list[Sequence[str]]:
    rows, half = list(sheet.rows), _MOST_ROWS // 4
    if sheet.whole or len(rows) <= _MOST_ROWS:
        return rows
    gap = [f"... {len(rows) - 2 * half:,} more rows", *[""] * (len(sheet.header) - 1)]
    return [*rows[:half], gap, *rows[-half:]]


def _text(sheet: Sheet) -> str:
    lines = aligned([sheet.header, *_abridged(sheet)], "<" + ">" * (len(sheet.header) - 1))
    figures = [(encodable(printable(label)), value) for label, value in sheet.figures]
    indent = max((len(label) for label, _ in figures), default=0)
    paragraphs = (
        [printable(line) for line in (sheet.title, sheet.subtitle) if line],
        lines if sheet.rows else [],
        aligned(sheet.further, "<" + ">" * (len(sheet.further[0]) - 1)) if sheet.further else [],
        [f"{label:{indent}}  {printable(value)}" for label, value in figures],
        [printable(note) for note in sheet.notes],
    )
    return "\n\n".join("\n".join(paragraph) for paragraph in paragraphs if paragraph)


def as_html(text: str) -> str:
    """Escape text for a page."""
    # A dollar sign in its own element cannot open a formula in a notebook's MathJax.
    return escape(printable(text)).replace("$", "<span>$</span>")


def _html_row(cells: Sequence[str], tag: str, align: str = "right") -> str:
    sides = ["left", *[align] * (len(cells) - 1)]
    inside = (
        f'<{tag} style="text-align:{side}">{as_html(cell)}</{tag}>'
        for cell, side in zip(cells, sides, strict=True)
    )
    return f"<tr>{''.join(inside)}</tr>"


def _html_table(header: Sequence[str], *rows: Sequence[str]) -> str:
    body = "".join(_html_row(row, "td") for row in rows)
    return f"<table><thead>{_html_row(header, 'th')}</thead><tbody>{body}</tbody></table>"


def _html(sheet: Sheet) -> str:
    tables = _html_table(sheet.header, *_abridged(sheet))
    tables += _html_table(*sheet.further) if sheet.further else ""
    figures = "".join(_html_row(pair, "td", "left") for pair in sheet.figures)
    notes = "".join(f"<p>{as_html(note)}</p>" for note in sheet.notes)
    return (
        '<div class="hatfit tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{as_html(sheet.title)}</strong><br>{as_html(sheet.subtitle)}</p>"
        f"{tables}<table><tbody>{figures}</tbody></table>{notes}</div>"
    )
