"""One column from any library's series, list or array."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from hatfit.data.containers import is_foreign, is_scalar, is_tabular, library_of
from hatfit.data.memory import Sliceable
from hatfit.data.objects import from_array, from_objects, unusable
from hatfit.data.source import Column


def sliceable(values: Any, name: str) -> Sliceable:
    """Return values in a form that is cheap to slice, copying as little as possible."""
    if isinstance(values, np.ndarray):
        return from_array(values, name)
    if isinstance(values, list | tuple):
        return from_objects(values, name)
    if is_tabular(values) and not is_scalar(values):  # pd.NA is a scalar.
        return _from_series(values, name)
    if is_scalar(values):
        return from_objects((values,), name)
    if hasattr(type(values), "columns") or isinstance(values, Mapping | Set):
        raise unusable(name, type(values).__name__)
    if is_foreign(values):
        from hatfit.data.device import readable

        values = readable(values, name)
    if hasattr(values, "__array__"):
        return from_array(np.asarray(values), name)
    return from_objects(list(values), name)


def _from_series(values: Any, name: str) -> Sliceable:
    library = library_of(values)
    if hasattr(type(values), "columns"):
        raise unusable(name, type(values).__name__)
    if library == "pandas":
        values = getattr(values, "array", values)
        if not hasattr(values.dtype, "pyarrow_dtype"):
            from hatfit.data.pandas_series import from_pandas

            return from_pandas(values, name)
        values = values.__arrow_array__()
    from hatfit.data.polars_series import from_arrow, from_polars

    return (from_polars if library == "polars" else from_arrow)(values, name)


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
