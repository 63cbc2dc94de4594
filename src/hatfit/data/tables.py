"""Recognising a table, whichever library or file it comes from."""

import os
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from hatfit.data.columns import is_foreign, library_of
from hatfit.data.deferred import is_dask
from hatfit.data.memory import ColumnarTable, DictTable, PandasTable
from hatfit.data.source import Table
from hatfit.errors import DataError


def is_table(data: object) -> bool:
    """Tell whether data has named columns, as a frame, a dict or a file has.

    Examples
    --------
    >>> is_table({"x": [1, 2]}), is_table("data.csv"), is_table([1, 2])
    (True, True, False)
    """
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Mapping)
    if isinstance(data, Mapping | str | os.PathLike):
        return True
    if is_dask(data):
        return hasattr(type(data), "dtypes") and not hasattr(type(data), "to_frame")
    # The class is asked, because a pandas series also answers to the names in its index.
    framelike = any(hasattr(type(data), name) for name in ("columns", "select", "read_all"))
    if framelike:
        return not is_foreign(data)  # A tensor has a `select` too.
    return not library_of(data) and hasattr(data, "read")


def open_table(data: Any) -> Table:
    """Return a frame, a dict, records, a path or an open file as a table.

    Examples
    --------
    >>> source = open_table({"x": [1.0, 2.0], "y": [3, 4]}).select(["y"])
    >>> next(source.batches(10)).columns
    {'y': array([3, 4])}
    """
    if isinstance(data, dict | Mapping):
        return DictTable(data)
    if not is_table(data):
        raise DataError(
            f"the data is a {type(data).__name__}, which has no named columns\n"
            "  Give a pandas, Polars or Arrow table, a dict of columns, or the path of a file."
        )
    if isinstance(data, np.ndarray):
        return DictTable({name: data[name] for name in data.dtype.names or ()})
    if isinstance(data, list | tuple):
        return _from_records(data)
    if isinstance(data, str | os.PathLike):
        return _from_file(data)
    return _from_object(data)


def _from_records(records: Any) -> Table:
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise DataError(f"row {row} is a {type(record).__name__}, but row 0 is a dict")
    names = dict.fromkeys(name for record in records for name in record)
    return DictTable({name: [record.get(name) for record in records] for name in names})


def _from_file(file: Any) -> Table:
    from hatfit.data.files import read

    return read(file)


def _from_object(data: Any) -> Table:
    match library_of(data):
        case "pandas":
            return PandasTable(data)
        case "polars" if hasattr(data, "height"):
            from hatfit.data.polars_series import from_polars

            return ColumnarTable(data, data.columns, from_polars)
        case "polars":
            from hatfit.data.lazy import LazyTable

            return LazyTable(data)
        case "pyarrow" if hasattr(data, "column_names"):
            return ColumnarTable(data, data.column_names)
    if is_dask(data):
        from hatfit.data.dask.collections import DaskTable

        return DaskTable(data)
    if type(data).__module__.startswith("hatfit."):
        return cast(Table, data)
    if hasattr(data, "__arrow_c_stream__"):
        import polars as pl

        return _from_object(pl.DataFrame(data))
    if hasattr(data, "read"):
        return _from_file(data)
    raise DataError(f"a {type(data).__name__} cannot be read; convert it to pandas or Polars")
