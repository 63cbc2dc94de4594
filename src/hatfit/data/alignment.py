"""Rows are paired by position, so pandas labels that would pair them otherwise are refused."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hatfit.data.containers import index_of
from hatfit.errors import DataError


def require_aligned(arguments: Mapping[str, Any]) -> None:
    """Refuse arguments whose indexes disagree. Each is keyed by its name in messages.

    A dict stands for its values. Anything without an index passes.

    Examples
    --------
    >>> import pandas as pd
    >>> x = pd.Series([1, 2, 3])
    >>> require_aligned({"x": x, "y": [4, 5, 6], "weights": x.set_axis(list("abc"))})
    >>> require_aligned({"x": x, "y": x[::-1]})  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    hatfit.errors.DataError: y has the same index as x, but in another order...
    """
    distinct: dict[str, Any] = {}
    for name, index in _indexes(arguments):
        if not any(map(index.equals, distinct.values())):
            for owner, own in distinct.items():
                # Unequal lengths have an error of their own.
                if len(own) == len(index) and not (_defers(own, index) or _defers(index, own)):
                    raise _misaligned(name, index, owner, own)
            distinct[name] = index


def require_aligned_pieces(pieces: Mapping[str, list[Any]]) -> None:
    """Like `require_aligned` for one Dask partition, given the indexes of each input's pieces.

    Partitions may each count from zero, and their labels may be in other partitions. So a
    numbering defers to another numbering and to labels that are not integers, and to no others.
    """
    joined = {name: first.append(others) for name, (first, *others) in pieces.items()}
    if not any(joined[name].dtype.kind in "iu" for name in pieces if not _are_ranges(pieces[name])):
        joined = {name: joined[name] for name in pieces if not _are_ranges(pieces[name])}
    owner, own = next(iter(joined.items()), ("", ()))
    for name, index in joined.items():
        if len(index) == len(own) > 0 and not index.equals(own):
            raise DataError(
                f"{name} has another index than {owner}, or has it in another order.\n"
                "  Make it a column of the same frame, or pass its .values to pair the rows by "
                "position."
            )


def _indexes(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        if type(value) is np.ndarray or type(value) is list:
            continue
        if (index := index_of(value)) is not None:
            yield name, index
        elif isinstance(value, Mapping) and not hasattr(value, "shape"):
            yield from ((f"column {key!r}", index) for key, index in _indexes(value))


def _are_ranges(indexes: list[Any]) -> bool:
    return all(getattr(index, "step", 0) == 1 for index in indexes)


def _defers(index: Any, other: Any) -> bool:
    """Tell whether an index only numbers the rows from 0, and the other offers no rival pairing.

    It offers none if it has none of those numbers, or restarts from 0 as joined frames do.
    """
    if index.dtype.kind not in "iu" or not np.array_equal(index, np.arange(len(index))):
        return False
    if isinstance(other.dtype, np.dtype) and other.dtype.kind in "iu":
        labels = other.to_numpy()
        if labels[0] == 0 and ((np.diff(labels) == 1) | (labels[1:] == 0)).all():
            return True
    return not _shared(other, index).any()


def _shared(index: Any, other: Any) -> Any:
    """Return which of an index's labels the other has too."""
    return index.to_flat_index().isin(other.to_flat_index())


def _misaligned(name: str, index: Any, owner: str, own: Any) -> DataError:
    if _shared(index, own).all() and _shared(own, index).all():
        cause = f"{name} has the same index as {owner}, but in another order"
    else:
        cause = f"{name} has another index than {owner}"
    pairs = enumerate(zip(index, own, strict=True))
    row, ours, theirs = next(((k, a, b) for k, (a, b) in pairs if repr(a) != repr(b)), (0, "", ""))
    return DataError(
        f"{cause}: row {row} has the label {ours!r:.60} in one and {theirs!r:.60} in the other.\n"
        "  Reindex it to match, or pass its .to_numpy() to pair the rows by position."
    )
