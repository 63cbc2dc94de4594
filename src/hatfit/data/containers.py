"""Recognising what holds the user's data. It goes by the class, and imports no library."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from os import PathLike
from typing import Any

import numpy as np

_PACKAGES = {
    "pandas.": "pandas",
    "polars.": "polars",
    "pyarrow.": "pyarrow",
    "dask.array.": "dask",
    "dask.dataframe.": "dask",
    "dask.delayed.": "delayed",  # It answers to any attribute.
    "scipy.sparse.": "scipy",
    "torch.": "torch",
    "cupy.": "cupy",
}
_TABULAR = frozenset(("pandas", "polars", "pyarrow"))
_SCALARS = (float, int, str, bytes, np.generic)


@lru_cache(maxsize=256)
def _library(cls: type) -> str:
    modules = (f"{base.__module__}." for base in cls.__mro__)
    return next((_PACKAGES[p] for module in modules for p in _PACKAGES if module.startswith(p)), "")


def library_of(value: object) -> str:
    """Name the data library that defines a value's class or a base of it, if any does."""
    return _library(type(value))  # type: ignore[arg-type]


def is_tabular(value: object) -> bool:
    """Tell whether this is a frame or a series of pandas, Polars or Arrow."""
    return library_of(value) in _TABULAR


def is_dask(value: object) -> bool:
    """Tell whether this is a Dask array, series or data frame."""
    return library_of(value) == "dask"


def is_sparse(value: object) -> bool:
    """Tell whether this is a SciPy sparse matrix or array."""
    return library_of(value) == "scipy"


def is_foreign(value: object) -> bool:
    """Tell whether this is an array of a library such as PyTorch or CuPy."""
    is_array = hasattr(type(value), "__dlpack_device__")
    return is_array and not isinstance(value, np.ndarray) and not is_tabular(value)


def is_scalar(value: object) -> bool:
    """Tell whether this is one value, and not a collection of them."""
    if isinstance(value, _SCALARS):
        return True
    return not (isinstance(value, Iterable) or hasattr(value, "__array__"))


def is_series(value: object) -> bool:
    """Tell whether this is one column of pandas, Polars, Arrow or a Dask frame."""
    if is_dask(value):
        return hasattr(type(value), "to_frame")
    return is_tabular(value) and not is_table(value)


def is_table(data: object) -> bool:
    """Tell whether data has named columns, as a frame, a dict or a file has.

    A list of text is not taken for one, since it may be labels as well as paths.

    Examples
    --------
    >>> is_table({"x": [1, 2]}), is_table("data.csv"), is_table([1, 2])
    (True, True, False)
    """
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Mapping | PathLike)
    if isinstance(data, Mapping | str | PathLike):
        return type(data) is dict or not is_sparse(data)  # A DOK matrix is a dict.
    # The class is asked, because a pandas series also answers to the names in its index.
    cls = type(data)
    if is_dask(data):
        return hasattr(cls, "dtypes") and not hasattr(cls, "to_frame")
    if hasattr(cls, "columns") or hasattr(cls, "select") or hasattr(cls, "read_all"):
        return not is_foreign(data)  # A tensor has a `select` too.
    return not library_of(data) and hasattr(data, "read")


def may_be_paths(data: object) -> bool:
    """Tell whether this is a list of paths, or of text that could be."""
    is_listed = isinstance(data, list | tuple) and len(data) > 0
    return is_listed and all(isinstance(each, str | PathLike) for each in data)  # type: ignore[attr-defined]


def index_of(value: Any) -> Any | None:
    """Return the index of a pandas frame or series, and None for anything else."""
    return value.index if hasattr(type(value), "iloc") and not is_dask(value) else None


def header_of(frame: Any) -> list[Any]:
    """Return the names of the columns of a pandas, Polars or Arrow table."""
    match library_of(frame):
        case "pandas":
            return list(frame.columns.tolist())
        case "polars":
            return list(frame.columns if hasattr(frame, "height") else frame.collect_schema())
    return list(frame.schema.names)
