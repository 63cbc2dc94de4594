"""Recognising a Dask collection, without importing Dask."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from hatfit.data.source import Column


def is_dask(value: object) -> bool:
    """Tell whether this is a Dask array, series or data frame."""
    return type(value).__module__.startswith(("dask.array", "dask.dataframe"))


@dataclass(frozen=True, slots=True, eq=False)
class Deferred:
    """A Dask collection, and the function that makes a column of any of its partitions."""

    collection: Any
    convert: Callable[[Any], Column]


def computed(columns: Mapping[str, Column | Deferred]) -> dict[str, Column]:
    """Bring any deferred columns into this process, to go with data that is already here."""
    return {
        key: each.convert(each.collection.compute()) if isinstance(each, Deferred) else each
        for key, each in columns.items()
    }
