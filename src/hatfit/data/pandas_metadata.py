"""What pandas notes about a frame when it writes Arrow or Parquet."""

import json
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class PandasMetadata:
    """The stored columns that were the frame's index, its categoricals and its text."""

    index: frozenset[str] = frozenset()
    categorical: frozenset[str] = frozenset()
    text: frozenset[str] = frozenset()


def pandas_metadata(note: str | bytes | None) -> PandasMetadata:
    """Read the value of a schema's ``pandas`` key. One that is absent or malformed says nothing.

    Examples
    --------
    >>> pandas_metadata('{"index_columns": ["id"], "columns": []}').index
    frozenset({'id'})
    """
    if not note:
        return PandasMetadata()
    try:
        noted = json.loads(note)
        kinds = {c.get("field_name", c["name"]): c["pandas_type"] for c in noted["columns"]}
        return PandasMetadata(
            # A range index is described by a dict, and has no column.
            frozenset(name for name in noted["index_columns"] if isinstance(name, str)),
            frozenset(name for name, kind in kinds.items() if kind == "categorical"),
            frozenset(name for name, kind in kinds.items() if kind == "unicode"),
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        return PandasMetadata()
