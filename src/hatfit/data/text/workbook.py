"""A sheet of a workbook as delimited text, so that both are read by the same rules."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import fastexcel
import polars as pl

from hatfit.data.names import fold
from hatfit.data.options import ReadOptions
from hatfit.data.storage import File
from hatfit.data.text.chunks import Text
from hatfit.data.text.layout import find_layout
from hatfit.errors import DataError


def sheet_as_text(file: File, options: ReadOptions, names: Sequence[str]) -> File:
    """Return a sheet as comma-separated text: by default, the first that has these columns."""
    wanted = set(map(fold, names))
    best, most = File(file.path, file.name, b""), -1
    for sheet in _sheets(file, options.sheet):
        if options.sheet is not None:
            return sheet
        with suppress(DataError):  # A sheet that is empty, or holds no table.
            header = find_layout(Text(sheet, options.encoding), options, names).header
            if (found := len(wanted.intersection(map(fold, header)))) > most:
                best, most = sheet, found
        if most == len(wanted):
            break
        if not best.content:
            best = sheet
    return best


def _sheets(file: File, sheet: str | int | None) -> Iterator[File]:
    try:
        book = fastexcel.read_excel(file.path.read_bytes())
        for name in _candidates(book.sheet_names, sheet, file):
            text, numbers = (
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
                for dtype in ("string", "float")
            )
            cells = pl.DataFrame([_merged(*pair) for pair in zip(text, numbers, strict=True)])
            content = cells.write_csv(include_header=False).encode() if cells.width else b""
            yield File(file.path, f"sheet {name!r} of {file.name}", content)
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(
            f"{file.name} cannot be read as a workbook: {cause}\n"
            "  It may be cut off, or another kind of archive. Unpack it, or save it again."
        ) from None


def _candidates(names: list[str], sheet: str | int | None, file: File) -> list[str]:
    if isinstance(sheet, str) and sheet not in names and sheet.isdecimal():
        sheet = int(sheet)
    if isinstance(sheet, int):
        found = names[sheet : sheet + 1]
    else:
        found = [name for name in names if sheet is None or name.casefold() == sheet.casefold()]
    if not found:
        listed = ", ".join(map(repr, names))
        raise DataError(f"{file.name} has no sheet {sheet!r}\n  Its sheets are: {listed}.")
    return found


def _merged(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Return a column's cells as text that loses nothing, each on one line."""
    # The library rounds a number that it turns into text, so those digits come from the number.
    rounded = text.cast(pl.Float64, strict=False)
    exact = numbers.cast(pl.String).str.strip_suffix(".0")
    text = exact.zip_with((rounded != numbers).fill_null(False), text)
    moments = text.filter(text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    if moments.str.ends_with(" 00:00:00").all():
        text = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
    return text.str.replace_all(r"[\r\n]+", " ")
