"""Arrow types that Polars lacks."""

from typing import Any

import pyarrow as pa


def plain(array: Any) -> Any:
    """Return an Arrow array in a type that Polars can take."""
    kind = array.type
    if pa.types.is_timestamp(kind) and kind.tz:
        return array.cast(pa.timestamp(kind.unit, "UTC"))
    if pa.types.is_decimal256(kind):  # By way of text, which is the one correctly rounded route.
        return array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_dictionary(kind) and isinstance(array, pa.Array):
        values = plain(array.dictionary)
        if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
            return pa.DictionaryArray.from_arrays(array.indices, values, ordered=kind.ordered)
        return values.take(array.indices)
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "pandas.period":
            return pa.array(array.to_pandas().dt.to_timestamp())
        if kind.extension_name == "pandas.interval":
            return pa.array(array.to_pandas().astype("string"))
    return array
