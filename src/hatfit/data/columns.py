"""One column from any library's series, list or array."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, Protocol

import numpy as np

from hatfit.data.objects import from_array, from_objects, unusable
from hatfit.data.source import Column

_SCALARS = (float, int, str, bytes, np.generic)


class Sliceable(Protocol):
    """A column, or values that become one a slice at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Column: ...


def library_of(value: object) -> str:
    """Name the data library that defines a value's class or a base of it, importing nothing."""
    for cls in type(value).__mro__:
        library = cls.__module__.partition(".")[0]
        if library in ("pandas", "polars", "pyarrow"):
            return library
    return ""


def is_foreign(value: object) -> bool:
    """Tell whether this is an array of a library such as PyTorch or CuPy, importing nothing."""
    is_array = hasattr(type(value), "__dlpack_device__")
    return is_array and not isinstance(value, np.ndarray) and not library_of(value)


def is_scalar(value: object) -> bool:
    """Tell whether this is one value, and not a collection of them."""
    if isinstance(value, _SCALARS):
        return True
    return not (isinstance(value, Iterable) or hasattr(value, "__array__"))


def sliceable(values: Any, name: str) -> Sliceable:
    """Return values in a form that is cheap to slice, copying as little as possible."""
    if isinstance(values, np.ndarray):
        return from_array(values, name)
    if isinstance(values, list | tuple):
        return from_objects(values, name)
    if is_scalar(values):
        return from_objects((values,), name)
    return _from_library(values, name)


def _from_library(values: Any, name: str) -> Sliceable:
    library = library_of(values)
    if hasattr(type(values), "columns") or (not library and isinstance(values, Mapping | Set)):
        raise unusable(name, type(values).__name__)
    if library == "pandas":
        values = getattr(values, "array", values)
        if not hasattr(values.dtype, "pyarrow_dtype"):
            from hatfit.data.pandas_series import from_pandas

            return from_pandas(values, name)
        library, values = "pyarrow", values.__arrow_array__()
    if library:
        from hatfit.data.polars_series import from_arrow, from_polars

        return (from_polars if library == "polars" else from_arrow)(values, name)
    if is_foreign(values):
        from hatfit.data.device import readable

        values = readable(values, name)
    if hasattr(values, "__array__"):
        return from_array(np.asarray(values), name)
    return from_objects(list(values), name)


def column_of(values: Any, name: str) -> Column:
    """Return a series, list or array as a column.

    Parameters
    ----------
    values
        Numbers, text, booleans, categories or dates. None, NA and masked values are missing.
    name
        What error messages call the column.

    Examples
    --------
    >>> column_of([1.5, None, 3], "x")
    array([1.5, nan, 3. ])
    >>> column_of(["b", "a", "b"], "group").levels
    ('b', 'a')
    """
    column = sliceable(values, name)
    return column[0 : len(column)]
