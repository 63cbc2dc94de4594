"""Columns from pandas data. Imported only once a pandas object has been seen."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from threading import current_thread, main_thread
from typing import Any

import numpy as np
import pandas as pd

from hatfit.data.dates import zoned
from hatfit.data.integers import with_gaps
from hatfit.data.objects import BOOLEANS, from_array, from_objects, label_of
from hatfit.data.rebatch import joined_column
from hatfit.data.source import Column, Labels
from hatfit.machine import usable_cores
from hatfit.numerics.types import Array

_FEW_ROWS = 50
_ROWS_PER_THREAD = 250_000


@dataclass(frozen=True, slots=True)
class Nullable:
    """Numbers of an extension type, converted a slice at a time."""

    values: Any

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> Array:
        piece = self.values[rows]
        dtype = piece.dtype.numpy_dtype
        if dtype.kind == "f":
            return np.asarray(piece.to_numpy(dtype, na_value=np.nan))
        return with_gaps(piece.to_numpy(dtype, na_value=0), piece.isna())


def from_pandas(values: Any, name: str) -> Column | Nullable:
    """Return the array behind a pandas series as a column."""
    dtype = values.dtype
    if isinstance(dtype, pd.StringDtype):
        return _text(values, name)
    if isinstance(dtype, pd.CategoricalDtype):
        return Labels(values.codes, tuple(map(label_of, dtype.categories)), declared=True)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return zoned(np.asarray(values.tz_convert(None)))
    if isinstance(dtype, pd.PeriodDtype):
        return np.asarray(values.to_timestamp())
    if isinstance(dtype, pd.IntervalDtype):
        return from_pandas(pd.Categorical(values), name)
    if isinstance(values, pd.arrays.BooleanArray):
        return Labels(values.to_numpy(np.int8, na_value=-1), BOOLEANS)
    if isinstance(values, pd.arrays.IntegerArray | pd.arrays.FloatingArray):
        return Nullable(values)
    if isinstance(dtype, pd.SparseDtype) and dtype.subtype.kind in "iu" and values.isna().any():
        return from_objects(list(values), name)  # As an array, its integers would be floats.
    array = np.asarray(values)
    if array.dtype == object and len(array) > _FEW_ROWS and isinstance(array[0], str):
        with suppress(TypeError):  # A list among the text, which is reported below.
            codes, levels = pd.factorize(array)
            if pd.api.types.infer_dtype(levels) == "string":
                return Labels(codes, tuple(levels.tolist()))
    return from_array(array, name)


def _text(values: Any, name: str) -> Column:
    if len(values) <= _FEW_ROWS:
        column = from_objects(list(values), name)
        if isinstance(column, Labels):
            return column
    # Arrow hashes text without the interpreter lock, so parts of a long column go side by side.
    in_arrow = getattr(values.dtype, "storage", None) == "pyarrow"
    threads = min(usable_cores(), len(values) // _ROWS_PER_THREAD) if in_arrow else 1
    if threads < 2 or current_thread() is not main_thread():  # A worker has neighbours at work.
        codes, levels = pd.factorize(values)
        return Labels(codes, tuple(levels.tolist()))
    step = -(-len(values) // threads)
    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(_encode, (values[i : i + step] for i in range(0, len(values), step)))
        return joined_column(list(parts))


def _encode(values: Any) -> Labels:
    coded = values.__arrow_array__().dictionary_encode().combine_chunks()
    codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    return Labels(codes.to_numpy(), tuple(coded.dictionary.to_pylist()))
