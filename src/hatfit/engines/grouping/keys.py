"""The columns that say which group a row is in, and the labels that users know the groups by."""

from collections.abc import Hashable, Sequence
from datetime import datetime, time
from typing import Any

import numpy as np

from hatfit.data.integers import is_large, is_pairs, python_numbers, rounded_labels
from hatfit.data.objects import BOOLEANS, label_of
from hatfit.data.rebatch import joined_column
from hatfit.data.source import Batch, Column, Labels
from hatfit.design.screen import shown
from hatfit.numerics.numbering import numbered
from hatfit.numerics.types import Array, Indices, Mask

Keys = Sequence[Column]


def keys_of(batch: Batch, by: Sequence[str]) -> Keys:
    """Return a batch's key columns."""
    return [batch.columns[name] for name in by]


def groups_of(keys: Keys) -> tuple[Indices, Keys]:
    """Return each row's group, numbered as they appear, and the keys of those groups."""
    codes, firsts = numbered(_identities(keys[0]))
    for column in keys[1:]:
        own, distinct = numbered(_identities(column))
        codes, firsts = numbered(codes * len(distinct) + own)
    return codes, [column[firsts] for column in keys]


def places_among(known: Keys, keys: Keys) -> Indices:
    """Return where each row's keys stand among some distinct ones, or -1."""
    count = len(known[0])
    codes = groups_of([joined_column(pair) for pair in zip(known, keys, strict=True)])[0][count:]
    return np.where(codes < count, codes, -1)


def _identities(column: Column) -> Indices:
    """Return integers that are equal where the values are."""
    values = _cells(column)
    if is_pairs(values):
        return groups_of([values.real, values.imag])[0]
    if values.dtype.kind == "f":  # Adding zero makes -0.0 into 0.0.
        return np.add(values, 0.0, dtype=np.float64).view(np.int64)
    return values.astype(np.int64, copy=False)


def _cells(column: Column) -> Array:
    return column.codes if isinstance(column, Labels) else np.asarray(column)


def complete(keys: Keys) -> Mask:
    """Tell which rows have no key missing."""
    gaps = [key.codes < 0 if isinstance(key, Labels) else np.isnan(_cells(key)) for key in keys]
    return np.asarray(~np.any(gaps, axis=0))


def sorted_order(keys: Keys) -> Indices:
    """Return the order of complete keys: by value, or as their categories were declared."""
    return np.lexsort([_ranks(column) for column in reversed(keys)])


def _ranks(column: Column) -> Array:
    if not isinstance(column, Labels) or column.declared:
        return _cells(column)
    ranks = np.empty(len(column.levels), np.int64)
    ranks[sorted(range(len(ranks)), key=column.levels.__getitem__)] = np.arange(len(ranks))
    return np.asarray(ranks[column.codes])


def labels_of(keys: Keys, by: Sequence[str]) -> list[Hashable]:
    """Return complete keys as Python values, which are tuples if there are several columns."""
    columns = list(map(_values, keys, by))
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _values(column: Column, name: str) -> list[Any]:
    if isinstance(column, Labels):
        levels: Sequence[Any] = column.levels
        if len(levels) <= 2 and set(levels) <= set(BOOLEANS):
            levels = [level == "TRUE" for level in levels]
        return list(map(levels.__getitem__, column.codes.tolist()))
    values = _cells(column)
    if is_pairs(values):
        return [int(number) if number % 1 == 0 else number for number in python_numbers(values)]
    if values.dtype.kind == "f" and (values == np.rint(values)).all():
        # Whole numbers become floats where one is missing.
        if is_large(values.astype(np.float64)).any():
            raise rounded_labels(shown(name))
        values = values.astype(np.int64)
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] == "ns":
        coarse = values.astype(f"{values.dtype.kind}8[us]")  # Python's times go no finer.
        return list(coarse.tolist() if (coarse == values).all() else values)
    return list(values.tolist())


def spelling(label: Hashable) -> Hashable:
    """Return a label as text, which is the same whichever type a table or a file gave it."""
    if isinstance(label, tuple):
        return tuple(map(spelling, label))
    return label_of(
        label.date() if isinstance(label, datetime) and label.time() == time() else label
    )
