"""A folder as one table, as Spark, Dask, pandas and Polars write it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

from hatfit.errors import DataError

Keys: TypeAlias = tuple[tuple[str, str | None], ...]

_NULL = "__HIVE_DEFAULT_PARTITION__"
_PART = re.compile(r"part[-._]\d.*|.*\.(?:parquet|pq|feather|arrow|ipc)")
_LOGS = ("_delta_log", ".hoodie", "metadata/*.metadata.json")  # Delta Lake, Hudi and Iceberg.


def members(folder: Path) -> list[Path]:
    """Return a folder's files with part 2 before part 10, if together they are a table."""
    if any(any(folder.glob(log)) for log in _LOGS):
        raise DataError(
            f"{str(folder)!r} is a table with a log of changes, so its files may hold deleted rows"
            "\n  Give a query that follows the log, such as polars.scan_delta(path)."
        )
    found = list(_walk(folder))
    if not found or not all(path.parent != folder or _PART.fullmatch(path.name) for path in found):
        raise DataError(
            f"{str(folder)!r} is a folder, but not the parts of one table\n"
            f"  Name a file, or several: '{folder / '*.csv'}'."
        )
    return sorted(found, key=_natural)


def _walk(folder: Path) -> Iterable[Path]:
    for path in folder.iterdir():
        if path.is_dir() and "=" in path.name:
            yield from _walk(path)
        elif not path.name.startswith(("_", ".")):  # Such as _SUCCESS, and checksums.
            yield path


def _natural(path: Path) -> list[str | int]:
    return [int(s) if k % 2 else s for k, s in enumerate(re.split(r"([0-9]+)", str(path)))]


def keys_in(folders: Iterable[str]) -> Keys:
    """Return the columns that folders such as ``year=2024`` stand for: Hive partitioning."""
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return tuple((unquote(k), None if v in (_NULL, "") else unquote(v)) for k, v in pairs)
