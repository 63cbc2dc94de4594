"""Lazy results for the rows of a Dask collection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from hatfit.data.dask.parcels import Parcel
from hatfit.data.dask.partition import counting_within
from hatfit.numerics.types import Array


def mapped(function: Callable[[Any], Array], new: Any, labels: Sequence[Any] | None) -> Any:
    """Return the lazy collection of a function's values for the rows of each partition.

    It gives one number for a row, or one for each of some `labels`. It is tried at once on no rows,
    so that a missing column is not found only later.
    """
    apply, shape = _Packed(Parcel.of(function)), () if labels is None else (len(labels),)
    if hasattr(new, "map_partitions"):
        from dask.dataframe.utils import make_meta

        meta = _labelled(apply, labels, make_meta(new))
        return new.map_partitions(_labelled_part, apply, labels, meta=meta, enforce_metadata=False)
    rows = new.rechunk(dict.fromkeys(range(1, new.ndim), -1))
    apply(np.empty((0, *rows.shape[1:]), rows.dtype))
    return rows.map_blocks(
        partial(_block, apply),
        chunks=(rows.chunks[0], *shape),
        drop_axis=[1] if rows.ndim > 1 and not shape else [],
        new_axis=[1] if rows.ndim == 1 and shape else None,
        meta=np.empty((0,) * (1 + len(shape))),
        name=f"predict-{uuid4().hex}",
    )


@dataclass(frozen=True, slots=True)
class _Packed:
    parcel: Parcel

    def __call__(self, rows: Any, number: int = 0) -> Array:
        with counting_within(number):
            return np.asarray(self.parcel.open()(rows))


def _block(apply: _Packed, rows: Any, block_id: tuple[int, ...] = (0,)) -> Array:
    return apply(rows, block_id[0])


def _labelled(apply: _Packed, labels: Sequence[Any] | None, rows: Any, number: int = 0) -> Any:
    import pandas as pd

    values = apply(rows, number)
    if labels is None:
        return pd.Series(values, rows.index, name="fit")
    return pd.DataFrame(values, rows.index, list(labels))


def _labelled_part(
    rows: Any, apply: _Packed, labels: Sequence[Any] | None, partition_info: Any = None
) -> Any:
    return _labelled(apply, labels, rows, partition_info["number"] if partition_info else 0)
