"""Writing a table as Markdown or HTML."""

from collections.abc import Iterable

from hatfit.model.summary import as_html
from hatfit.model.tables.cells import Row, TableCells
from hatfit.terminal import printable, width

# Pandoc and GitHub give a meaning to more characters than CommonMark does.
_IN_MARKDOWN = str.maketrans(
    {c: f"\\{c}" for c in "\\`*_[]|~^$@"} | {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
)
_ALIGNMENTS = {"<": "left", ">": "right", "^": "center"}
_RULE = "border-top:1px solid"


def markdown(table: TableCells) -> str:
    """Return a pipe table. Markdown has one row of headings, so any others begin the body."""
    every = [*table.header, *(row for block in table.blocks for row in block)]
    rows = [[_as_markdown(cell) for cell in row] for row in every]
    widths = [max(3, *map(width, column)) for column in zip(*rows, strict=True)]
    rule = [
        f"{'-' if side == '>' else ':'}{'-' * (full - 2)}{'-' if side == '<' else ':'}"
        for side, full in zip(table.sides, widths, strict=True)
    ]
    lines = (
        f"| {' | '.join(map(_padded, row, table.sides, widths))} |"
        for row in (rows[0], rule, *rows[1:])
    )
    return "\n\n".join(["\n".join(lines), *map(_as_markdown, table.notes)]) + "\n"


def _as_markdown(text: str) -> str:
    return printable(text).translate(_IN_MARKDOWN)


def _padded(cell: str, side: str, full: int) -> str:
    return format(cell, f"{side}{full - width(cell) + len(cell)}")


def html(table: TableCells) -> str:
    """Return a table element that needs no style sheet. It is ASCII, as it declares no encoding."""

    def line(row: Row, tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{_ALIGNMENTS[side]};padding:0.1em 0.7em">'
            f"{as_html(cell)}</{tag}>"
            for cell, side in zip(row, table.sides, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    def section(tag: str, rows: Iterable[str]) -> str:
        return "\n".join([f'<{tag} style="{_RULE}">', *rows, f"</{tag}>"])

    note = f'<tr><td colspan="{len(table.sides)}" style="text-align:left;font-size:smaller">'
    parts = [
        '<table class="hatfit tex2jax_ignore mathjax_ignore" style="border-collapse:collapse">',
        section("thead", (line(row, "th") for row in table.header)),
        *(section("tbody", (line(row, "td") for row in block)) for block in table.blocks),
        section("tfoot", (f"{note}{as_html(text)}</td></tr>" for text in table.notes)),
        "</table>\n",
    ]
    return "\n".join(parts).encode("ascii", "xmlcharrefreplace").decode()
