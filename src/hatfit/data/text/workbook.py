"""A sheet of a workbook as delimited text, so that both are read by the same rules."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import fastexcel
import polars as pl

from hatfit.data.names import fold
from hatfit.data.options import ReadOptions
from hatfit.data.storage import File
from hatfit.data.text.chunks import FileText
from hatfit.data.text.layout import find_layout
from hatfit.errors import DataError

_DAY = 86_400_000  # In milliseconds.
_EARLY = 3650 * _DAY  # Beside a time of day, no cell below this is a date.
_STAMP = r"^\d{4}-\d\d-\d\d \d\d:"


def sheet_as_text(file: File, options: ReadOptions, names: Sequence[str]) -> File:
    """Return a sheet as comma-separated text: by default, the first visible with these columns."""
    wanted = set(map(fold, names))
    best, most, hidden = File(file.path, file.name, b"", file.keys), -1, None
    for name, sheet, visible in _sheets(file, options.sheet):
        if options.sheet is not None:
            return sheet
        found = -1
        with suppress(DataError):  # A sheet that is empty, or holds no table.
            header = find_layout(FileText(sheet, options.encoding), options, names)[0].header
            found = len(wanted.intersection(map(fold, header)))
        if not visible:
            hidden = hidden or (name if found == len(wanted) else None)
        elif found == len(wanted):
            return sheet
        elif found > most or not best.content:
            best, most = sheet, found
    if hidden:
        raise DataError(
            f"only a hidden sheet of {file.name} has the columns\n"
            f"  If it is the one to read, give sheet={hidden!r}."
        )
    return best


def _sheets(file: File, sheet: str | int | None) -> Iterator[tuple[str, File, bool]]:
    """Yield each sheet's name, its text, and whether it is visible."""
    try:
        book = fastexcel.read_excel(file.path.read_bytes())
        for name in _candidates(book.sheet_names, sheet, file):
            load = partial(book.load_sheet, name, header_row=None, skip_rows=0)
            loaded = load(dtypes="string")
            pairs = zip(loaded.to_polars(), load(dtypes="float").to_polars(), strict=True)
            cells = pl.DataFrame(_with_durations([_merged(*pair) for pair in pairs], load))
            content = cells.write_csv(include_header=False).encode() if cells.width else b""
            text = File(file.path, f"sheet {name!r} of {file.name}", content, file.keys)
            yield name, text, loaded.visible == "visible"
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
    return text.str.replace_all(r"[\r\n]+", " ")


def _with_durations(columns: list[pl.Series], load: Callable[..., Any]) -> Iterator[pl.Series]:
    """Spell clock times and durations as spans, and dates without their midnight.

    The library spells all three as stamps, and so 20:00 as a time in 1899.
    """
    serials = None
    for place, text in enumerate(columns):
        stamped = text.str.contains(_STAMP).fill_null(False)
        stamps = text.filter(stamped)
        if len(stamps) and (stamps.str.head(4) < "1915").any():
            serials = serials or load(dtypes="duration").to_polars().get_columns()
            spans = serials[place].dt.total_milliseconds()
            known = spans.filter(stamped).drop_nulls()
            clock = (known < _DAY).any() and (known < _EARLY).all()
            if clock or _is_formatted_as_duration(load, stamped.arg_true()[0], place):
                yield _spelt(spans).zip_with(stamped, text).alias(text.name)
                continue
        midnight = len(stamps) and stamps.str.ends_with(" 00:00:00").all()
        yield text.str.strip_suffix(" 00:00:00").zip_with(stamped, text) if midnight else text


def _is_formatted_as_duration(load: Callable[..., Any], row: int, place: int) -> bool:
    cells = load(skip_rows=row, n_rows=1).to_polars()
    return isinstance(cells.dtypes[place], pl.Duration)


def _spelt(milliseconds: pl.Series) -> pl.Series:
    clock = (milliseconds % _DAY * 1_000_000).cast(pl.Time).dt.to_string("%H:%M:%S%.f")
    return (milliseconds // _DAY).cast(pl.String) + " days " + clock
