"""Writing rows as delimited text that is safe to open in a spreadsheet."""

from collections.abc import Iterable
from typing import BinaryIO

import polars as pl

from hatfit.errors import DataError

# A spreadsheet runs a cell that starts so as a formula, unless it is a signed number or a dash.
_FORMULA = r"^[\t\r]|^\s*[=+\-@]"
_HARMLESS = r"^ *(?:[-+](?:[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?|(?i:inf|infinity))%?|-+) *$"


def write_rows(
    frames: Iterable[pl.DataFrame], file: BinaryIO, separator: str, *, decimal_comma: bool
) -> None:
    """Write frames of the same columns, one after another. NaN is left empty."""
    for number, frame in enumerate(frames):
        names = _as_text(pl.Series(frame.columns))
        columns = (_cells(cells).alias(name) for cells, name in zip(frame, names, strict=True))
        try:
            text = pl.DataFrame(columns).write_csv(
                separator=separator, decimal_comma=decimal_comma, include_header=not number
            )
        except pl.exceptions.PolarsError as error:
            raise DataError(f"the rows cannot be written as text: {error}") from error
        file.write(text.encode())


def _cells(cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum):
        return _as_text(cells.cast(pl.String))
    return cells.fill_nan(None) if cells.dtype.is_float() else cells


def _as_text(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before each cell that would be run."""
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)
    return ("'" + cells).zip_with(risky, cells) if risky.any() else cells
