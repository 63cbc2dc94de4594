"""Tables of results, in the library that the user's data came from."""

from collections.abc import Mapping, Sequence
from typing import Any

from hatfit.numerics.types import Array


def make_table(
    columns: Mapping[str, Array | Sequence[Any]],
    *,
    pandas: bool,
    index: Any = None,
    copy: bool = True,
) -> Any:
    """Return a pandas frame with this index if `pandas` is true, and else a Polars frame.

    A pandas frame can be written to, so it takes a `copy` of arrays that are used elsewhere.

    Examples
    --------
    >>> make_table({"term": ["x"], "df": [1]}, pandas=False).rows()
    [('x', 1)]
    """
    if pandas:
        import pandas as pd

        return pd.DataFrame(dict(columns), index=index, copy=copy)
    import polars as pl

    return pl.DataFrame([pl.Series(name, values, strict=False) for name, values in columns.items()])
