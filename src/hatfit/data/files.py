"""Files as tables."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol, TypeAlias

from hatfit.data.options import ReadOptions, separator_of, strings_of
from hatfit.data.source import Batch, Source
from hatfit.data.storage import File, find_files
from hatfit.errors import DataError, OptionError

if TYPE_CHECKING:
    import polars as pl

Location: TypeAlias = str | os.PathLike[str] | IO[Any]

_FORMATS = {
    b"PAR1": "Parquet",
    b"PK\x03\x04": "a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
}


class FileSource(Source, Protocol):
    """Chosen columns of one or more files."""

    def dialect(self) -> tuple[str, bool]:
        """Return the separator, and whether numbers have decimal commas."""

    def parts(self) -> Sequence["FileSource"]:
        """Return a picklable source for each file, whose positions count from zero."""

    def batches_with_input(self) -> Iterator[tuple[Batch, "pl.DataFrame"]]:
        """Yield each batch with all the columns of its rows; a text file's are as written."""


@dataclass(frozen=True)
class FileTable:
    """One or more files of one format, of which nothing is read until columns are chosen."""

    files: tuple[File, ...]
    options: ReadOptions

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files' absolute paths, in the order in which they are read."""
        return tuple(file.path for file in self.files)

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> FileSource:
        """Return a source of the named columns, or with `rest` of all."""
        options, files = self.options, self.files
        if self._format == "a workbook":
            from hatfit.data.text.workbook import sheet_as_text

            options = replace(options, separator=",", encoding="utf-8")
            files = tuple(sheet_as_text(file, options, names) for file in files)
        elif options.sheet is not None:
            raise OptionError(f"sheet= is for workbooks, and {files[0].name} is {self._format}")
        if self._format == "Parquet":
            from hatfit.data.parquet import ParquetSource

            return ParquetSource.open(files, names, rest=rest, text=(*text, *options.text))
        from hatfit.data.text.delimited import DelimitedSource

        return DelimitedSource.open(files, options, names, rest=rest, text=text)

    @cached_property
    def _format(self) -> str:
        formats = {_FORMATS.get(file.signature()[:4], "text"): file.name for file in self.files}
        if len(formats) > 1:
            listed = " and ".join(f"{name} is {kind}" for kind, name in formats.items())
            raise DataError(f"the files differ in format: {listed}\n  Narrow the pattern.")
        return next(iter(formats))


def read(
    path: Location | Sequence[Location],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = "utf-8",
    sheet: str | int | None = None,
    skip: int | None = None,
    footer: int | None = None,
    day_first: bool | None = None,
    na: str | Sequence[str] | None = None,
    text: str | Sequence[str] = (),
    numbers: str | Sequence[str] = (),
) -> FileTable:
    r"""Name a file to be streamed, and say what cannot be told from its content.

    A bare path serves wherever this does. Options are needed only where a file is ambiguous, and
    then the error names the one to give.

    Parameters
    ----------
    path
        A CSV, TSV (also gzip), Parquet or xlsx file, a glob, ``"-"`` for standard input, an open
        file, or a list of these.
    separator
        The character between fields. A space stands for any run of blanks.
    decimal
        The decimal mark: ``"."`` or ``","``.
    thousands
        The mark between groups of digits: ``","``, ``"."``, ``" "`` or ``"'"``.
    encoding
        The text's encoding.
    sheet
        A workbook's sheet, by name or by position from 0. By default, the first with the columns.
    skip
        The number of lines above the header.
    footer
        The number of lines at the end to leave out, not counting blank ones. With 0, the last
        row is data even if it looks like a total or seems cut off.
    day_first
        Whether 01/02/2024 is the first of February.
    na
        The spellings of a missing value, in place of the usual ones. An empty cell is always one.
    text
        Columns that hold labels, to be taken as they are written.
    numbers
        Columns that hold numbers, though they look like codes such as 007.

    Returns
    -------
    FileTable
        Data for a fit or a prediction.

    Examples
    --------
    >>> import io
    >>> import hatfit as hf
    >>> export = io.StringIO("price;area\n1.250,5;30\n2.250,5;50\n")
    >>> hf.fit("price ~ area", hf.read(export, thousands=".")).coef
    array([-249.5,   50. ])
    """
    options = ReadOptions(
        separator=separator_of(separator),
        decimal=decimal,
        thousands=thousands,
        encoding=encoding or "utf-8",
        sheet=sheet,
        skip=skip,
        footer=footer,
        day_first=day_first,
        na=None if na is None else strings_of(na, "na"),
        text=strings_of(text, "text"),
        numbers=strings_of(numbers, "numbers"),
    )
    return FileTable(find_files(path), options)
