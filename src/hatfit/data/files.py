"""Files as tables."""

from typing import Any

from hatfit.data.source import Table


def read(path: Any) -> Table:
    """Return a file as a table."""
    import polars as pl

    from hatfit.data.lazy import LazyTable

    return LazyTable(pl.scan_csv(path, infer_schema_length=None))
