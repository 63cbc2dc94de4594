"""Files as tables."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol, TypeAlias

from hatfit.arguments import unknown_option
from hatfit.data.options import ReadOptions, separator_of, strings_of
from hatfit.data.source import Batch, Source
from hatfit.data.storage import File, find_files
from hatfit.errors import DataError, OptionError

if TYPE_CHECKING:
    import polars as pl

    from hatfit.data.typed import FileReader

Location: TypeAlias = str | os.PathLike[str] | IO[Any]

_WORKBOOK, _TEXT = "a workbook", "text"
_SIGNATURES = {
    "Parquet": rb"PAR1",
    "Arrow": rb"ARROW1\0\0|\xff\xff\xff\xff",
    "Feather 1": rb"FEA1\0",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    _WORKBOOK: rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]@",
    "SPSS portable": rb".{40}ASCII SPSS PORT FILE",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
}
_FORMAT = re.compile(b"|".join(b"(%s)" % each for each in _SIGNATURES.values()), re.DOTALL)
_PYREADSTAT = {
    "Stata": "read_dta",
    "SPSS": "read_sav",
    "SPSS portable": "read_por",
    "SAS": "read_sas7bdat",
    "SAS transport": "read_xport",
}
_ONLY_FOR_LINES = ("names", "skip", "skip_after_header", "footer")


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
        from hatfit.data.forks import require_polars

        require_polars()
        options, files, kind = self.options, self.files, self._format
        if options.sheet is not None and kind != _WORKBOOK:
            raise OptionError(f"sheet= is for workbooks, and {files[0].name} is {kind}")
        if kind not in (_WORKBOOK, _TEXT):
            from hatfit.data.typed import TypedSource

            if stray := next((name for name in _ONLY_FOR_LINES if getattr(options, name)), None):
                raise OptionError(f"{stray}= is for text, and {files[0].name} is {kind}")
            return TypedSource.open(files, self._opener(text), options, names, rest=rest, text=text)
        if kind == _WORKBOOK:
            from hatfit.data.text.workbook import sheet_as_text

            options = replace(options, separator=",", encoding="utf-8")
            files = tuple(sheet_as_text(file, options, names) for file in files)
        from hatfit.data.text.delimited import DelimitedSource

        return DelimitedSource.open(files, options, names, rest=rest, text=text)

    def _opener(self, text: Sequence[str]) -> Callable[[File], "FileReader"]:
        if self._format == "Parquet":
            from hatfit.data.parquet import open_parquet

            return partial(open_parquet, alone=len(self.files) == 1)
        if self._format == "Arrow":
            from hatfit.data.arrow_files import ArrowReader

            return ArrowReader
        if function := _PYREADSTAT.get(self._format):
            from hatfit.data.statistical import StatisticalReader

            return partial(StatisticalReader, function=function, options=self.options, text=text)
        if self._format == "Zstandard":
            raise DataError(
                f"{self.files[0].name} is compressed with Zstandard\n"
                "  Unpack it, or pipe it in with zstdcat. gzip, bzip2 and xz are read as they are."
            )
        raise DataError(
            f"{self.files[0].name} is {self._format}, which Arrow has retired\n"
            "  Save it again with a current version of Arrow, pandas or Polars."
        )

    @cached_property
    def _format(self) -> str:
        formats = {_format_of(file): file.name for file in self.files}
        if len(formats) > 1:
            listed = " and ".join(f"{name} is {kind}" for kind, name in formats.items())
            raise DataError(f"the files differ in format: {listed}\n  Narrow the pattern.")
        return next(iter(formats))


def _format_of(file: File) -> str:
    found = _FORMAT.match(file.signature())
    return list(_SIGNATURES)[found.lastindex - 1] if found and found.lastindex else _TEXT


def read(
    path: Location | Sequence[Location],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = "utf-8",
    sheet: str | int | None = None,
    skip: int | None = None,
    names: Sequence[str] | None = None,
    skip_after_header: int | None = None,
    footer: int | None = None,
    day_first: bool | None = None,
    first_year: int | None = None,
    na: str | float | Sequence[str | float] | None = None,
    text: str | Sequence[str] = (),
    numbers: str | Sequence[str] = (),
    **unknown: Any,
) -> FileTable:
    r"""Name a file to be streamed, and say what cannot be told from its content.

    A bare path serves wherever this does. Options are needed only where a file is ambiguous, and
    then the error names the one to give.

    Parameters
    ----------
    path
        A file of delimited text (also gzip, bzip2 or xz), Parquet, Arrow, Feather, xlsx, Stata,
        SPSS or SAS; a folder of parts; a glob; ``"-"`` for standard input; an open file; or a
        list of these.
    separator
        The character between fields. A space stands for any run of blanks.
    decimal
        The decimal mark: ``"."`` or ``","``.
    thousands
        The mark between groups of digits: ``","``, ``"."``, ``" "`` or ``"'"``.
    encoding
        The text's encoding.
    sheet
        A workbook's sheet, by name or by position from 0. By default, the first visible one
        with the columns.
    skip
        The number of lines above the header, or with `names` above the data.
    names
        A name for each column, if the file has no header.
    skip_after_header
        The number of lines between the header and the data, such as a row of units.
    footer
        The number of lines at the end to leave out, not counting blank ones. With 0, the last
        row is data even if it looks like a total or seems cut off.
    day_first
        Whether 01/02/2024 is the first of February.
    first_year
        The first of the hundred years that two digits stand for. By default 1970, but the years
        50 to 69 are then refused.
    na
        The spellings of a missing value, in place of the usual ones. An empty cell is always one.
        A number matches by value, so -999 covers -999.00.
    text
        Columns that hold labels, to be taken as they are written.
    numbers
        Columns that hold numbers, though they look like codes such as 007 or -999, or have value
        labels.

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
    for name in unknown:
        raise unknown_option("read()", name, list(read.__kwdefaults__ or ()))
    options = ReadOptions(
        separator=separator_of(separator),
        decimal=decimal,
        thousands=thousands,
        encoding=encoding or "utf-8",
        sheet=sheet,
        skip=skip,
        names=None if names is None else strings_of(names, "names"),
        skip_after_header=skip_after_header,
        footer=footer,
        day_first=day_first,
        first_year=first_year,
        na=None if na is None else strings_of(na, "na"),
        text=strings_of(text, "text"),
        numbers=strings_of(numbers, "numbers"),
    )
    return FileTable(find_files(path), options)
