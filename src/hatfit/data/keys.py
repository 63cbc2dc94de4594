"""The columns that files get from the names of their folders."""

from collections.abc import Container, Sequence

import polars as pl

from hatfit.data.storage import File
from hatfit.errors import DataError


def key_columns(files: Sequence[File], text: Container[str]) -> list[dict[str, pl.Series]]:
    """Return each file's keys as series of one row. A key has one type in all the files."""
    keys = [dict(file.keys) for file in files]
    for file, own in zip(files, keys, strict=True):
        if own.keys() != keys[0].keys():
            raise DataError(
                f"{files[0].name} and {file.name} lie in folders with different keys\n"
                "  Move the stray file, or name the files with a pattern."
            )
    written = [pl.Series(name, [own[name] for own in keys], pl.String) for name in keys[0]]
    columns = [cells if cells.name in text else _typed(cells) for cells in written]
    return [{cells.name: cells[k : k + 1] for cells in columns} for k in range(len(files))]


def _typed(cells: pl.Series) -> pl.Series:
    if cells.str.contains(r"^0\d\d").any():  # Codes such as 007.
        return cells
    readings = (
        cells.cast(pl.Int64, strict=False),
        cells.cast(pl.Float64, strict=False),
        cells.str.to_date("%Y-%m-%d", strict=False),
        cells.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False),
        cells.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None),
    )
    return next((each for each in readings if each.null_count() == cells.null_count()), cells)
