"""The flags that lay out a table, and say in which markup and to which file it goes."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from hatfit.cli.flags import flag, given, number_or_name
from hatfit.cli.questions import AnswerTable
from hatfit.data.atomic import replacing
from hatfit.errors import OptionError
from hatfit.terminal import aligned, encodable, printable

if TYPE_CHECKING:
    from hatfit.model.tables.cells import TableCells

_FORMATS = {".csv": "csv", ".tsv": "tsv", ".md": "markdown", ".tex": "latex", ".html": "html"}


@dataclass(frozen=True)
class SideBySide:
    """The options of `hatfit.compare`."""

    keep: Annotated[list[str] | None, flag("Show only these; repeatable.", "TERM")] = None
    drop: Annotated[list[str] | None, flag("Leave these out; repeatable.", "TERM")] = None
    label: Annotated[list[str] | None, flag("Rename a row; repeatable.", "NAME=TEXT")] = None
    stars: Annotated[bool, flag("Mark small p-values.", None, "--stars")] = False
    stars_at: Annotated[str | None, flag("Mark those below these.", "0.1,0.05,0.01")] = None

    def options(self) -> dict[str, Any]:
        """Return the library's options."""
        stars = self.stars_at and list(map(number_or_name, self.stars_at.split(",")))
        labels = dict(map(_renaming, self.label or ()))
        options = {"keep": self.keep, "drop": self.drop, "labels": labels}
        return {k: v for k, v in (options | {"stars": stars or self.stars}).items() if v}


def _renaming(text: str) -> tuple[str, str]:
    """Split at the first equals sign outside brackets, as a name may be ``bs(x, df = 5)1``."""
    for k, character in enumerate(text):
        if character == "=" and text.count("(", 0, k) == text.count(")", 0, k):
            return text[:k].strip(), text[k + 1 :].strip()
    raise OptionError(f'--label takes a name and its label, as in "x=Dose", not {text!r}.')


@dataclass(frozen=True)
class Markup:
    """How tables are written, and where."""

    format: Annotated[
        str | None, flag("Give only tables, in this form.", "csv|tsv|markdown|latex|html")
    ] = None
    output: Annotated[
        Path | None,
        flag("Write them here: .csv, .tsv, .md, .tex, .html.", "FILE", "--output", "-o"),
    ] = None
    digits: Annotated[int | None, flag("A table's digits of a standard error.", "N")] = None

    @property
    def kind(self) -> str | None:
        """The form that is asked for, or that the file's name implies."""
        return self.format or (_FORMATS.get(self.output.suffix.lower()) if self.output else None)

    @property
    def has_numbers(self) -> bool:
        """Whether the tables are for another program, and so keep every digit."""
        return self.kind in ("csv", "tsv")

    def check(self, *, as_json: bool) -> None:
        """Refuse a form that does not exist, before any work is done."""
        from hatfit.arguments import one_of, whole

        if self.format is not None:
            one_of("--format", self.format, _FORMATS.values())
        if self.digits is not None:
            whole("--digits", self.digits, 1, 15)
        if self.output and not self.kind:
            raise OptionError(f"-o needs a name that ends in {', '.join(_FORMATS)}, or --format.")
        if as_json and self.format and not self.output:
            raise OptionError("--json and --format both print. Send the table to a file with -o.")

    def text(self, answers: Sequence[AnswerTable]) -> list[str]:
        """Return each table as a terminal shows it."""
        tables = (self._cells(answer) for answer in answers)
        return [
            "\n".join([answer.title, *aligned([*cells.header, *cells.blocks[0]], cells.sides)])
            for answer, cells in zip(answers, tables, strict=True)
        ]

    def _cells(self, answer: AnswerTable) -> "TableCells":
        from hatfit.model.tables.columns import cells_of

        return cells_of(answer.columns, notes=[f"{answer.title}."], **given(digits=self.digits))

    def write(self, answers: Sequence[AnswerTable], laid_out: "Sequence[TableCells]" = ()) -> bool:
        """Write the tables, after any that are already laid out. Tell whether that printed them."""
        from hatfit.model.tables import latex, markup

        if self.has_numbers:
            text = self._delimited(answers)
        else:
            writers = {"latex": latex.latex, "markdown": markup.markdown, "html": markup.html}
            text = "\n".join(map(writers[str(self.kind)], [*laid_out, *map(self._cells, answers)]))
        if self.output:
            with replacing(self.output) as file:
                file.write(text.encode())
        elif sys.stdout.isatty():
            print(encodable("\n".join(map(printable, text.splitlines()))))
        else:
            sys.stdout.buffer.write(text.encode())
        return not self.output

    def _delimited(self, answers: Sequence[AnswerTable]) -> str:
        from hatfit.data.frames import make_table
        from hatfit.data.text.writing import write_rows

        if len(answers) > 1:
            keys = " and ".join(answer.key for answer in answers)
            raise OptionError(
                f"a {self.kind} file holds one table, not {keys}. Ask for each apart."
            )
        frame, file = make_table(answers[0].columns, pandas=False), BytesIO()
        write_rows([frame], file, "\t" if self.kind == "tsv" else ",", decimal_comma=False)
        return file.getvalue().decode()
