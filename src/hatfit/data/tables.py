"""Opening a table, whichever library or file it comes from."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, cast

import numpy as np

from hatfit.data.adapters import ArrowTable, DictTable, PandasTable, PolarsTable
from hatfit.data.containers import is_table, library_of, may_be_paths
from hatfit.data.source import Table
from hatfit.errors import DataError


def open_table(data: Any) -> Table:
    """Return a frame, a dict, records, one or more paths, or an open file as a table.

    Examples
    --------
    >>> source = open_table({"x": [1.0, 2.0], "y": [3, 4]}).select(["y"])
    >>> next(source.batches(10)).columns
    {'y': array([3, 4])}
    """
    if type(data) is dict:
        return DictTable(data)
    if not (is_table(data) or may_be_paths(data)):
        raise DataError(
            f"the data is a {type(data).__name__}, which has no named columns\n"
            "  Give a pandas, Polars or Arrow table, a dict of columns, or the path of a file."
        )
    match library_of(data):
        case "pandas":
            return PandasTable(data)
        case "polars" if hasattr(data, "height"):
            return PolarsTable(data)
        case "polars":
            from hatfit.data.lazy import LazyTable

            return LazyTable(data)
        case "pyarrow" if hasattr(data, "column_names"):
            return ArrowTable(data)
        case "pyarrow" if hasattr(data, "read_all"):
            return ArrowTable(data.read_all())
        case "dask":
            from hatfit.data.dask.collections import DaskTable

            return DaskTable(data)
    return _of_no_library(data)


def _of_no_library(data: Any) -> Table:
    if isinstance(data, Mapping):
        return DictTable(data)
    if isinstance(data, np.ndarray):
        return DictTable({name: data[name] for name in data.dtype.names or ()})
    if isinstance(data, list | tuple) and isinstance(data[0], Mapping):
        return _from_records(data)
    if type(data).__module__.startswith("hatfit."):
        return cast(Table, data)
    if hasattr(data, "__arrow_c_stream__"):
        import polars as pl

        return PolarsTable(pl.DataFrame(data))
    if isinstance(data, str | PathLike | list | tuple) or hasattr(data, "read"):
        from hatfit.data.files import read

        return read(data)
    raise DataError(f"a {type(data).__name__} cannot be read; convert it to pandas or Polars")


def _from_records(records: Any) -> Table:
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise DataError(f"row {row} is a {type(record).__name__}, but row 0 is a dict")
    names = dict.fromkeys(name for record in records for name in record)
    return DictTable({name: [record.get(name) for record in records] for name in names})
