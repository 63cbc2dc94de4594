"""Dask's arrays and data frames, and files on a cluster, as partitioned sources."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

import numpy as np
from dask.task_spec import DataNode

from hatfit.data.adapters import PandasTable
from hatfit.data.containers import is_dask, is_series, is_sparse
from hatfit.data.dask.parcels import Parcel
from hatfit.data.dask.partitioned import Partitioned, Strand
from hatfit.data.memory import MemorySource
from hatfit.data.names import choose
from hatfit.data.per_row import JoinedSource, PerRow
from hatfit.data.source import Batch, Column, Source
from hatfit.data.task_graphs import Scheduler, keys_of, lengths_of, optimised
from hatfit.errors import DataError
from hatfit.numerics.types import Indices

Beside = Mapping[str, PerRow]

_PART_VALUES = 1 << 24  # A larger Parquet file is shared among workers.


@dataclass(frozen=True, slots=True)
class DaskTable:
    """A Dask data frame."""

    frame: Any

    def select(
        self, names: Sequence[str], *, rest: bool = False, text: Sequence[str] = ()
    ) -> Source:
        """Return a source of the named columns. Dask is asked for no others."""
        header = list(self.frame.columns)
        chosen = choose([str(name) for name in header], names, rest=rest)
        wanted = [header[place] for place in sorted(chosen.values())]
        return FrameSource(self.frame[wanted], tuple(chosen))


@dataclass(frozen=True, eq=False)
class FrameSource:
    """Chosen columns of a Dask data frame. Read as it stands, it brings its rows here."""

    frame: Any
    names: Sequence[str]
    rows: None = None
    in_memory: bool = False

    @cached_property
    def _partitioned(self) -> Partitioned:
        return of_frame(self, {}, Scheduler())

    @property
    def expected_rows(self) -> int:
        """A guess at the number of rows."""
        return self._partitioned.expected_rows

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order."""
        return self._partitioned.batches(rows)

    def beside(self, arguments: Beside) -> Source:
        """Return the same rows with some further columns."""
        return replace(of_frame(self, arguments, Scheduler()), pandas=False)

    def index(self, positions: Indices | None) -> None:
        """Return None: the index stays with the workers."""


def without_rows(collection: Any, name: str) -> Any:
    """Return an array, series or frame in memory that is like a collection, but has no rows."""
    if not hasattr(type(collection), "chunks"):
        from dask.dataframe.utils import make_meta

        return make_meta(collection)
    from dask.array.utils import meta_from_array

    shape, meta = collection.shape, meta_from_array(collection)
    if len(shape) not in (1, 2):
        raise DataError(f"{name} has shape {shape}, but it needs rows, and at most columns.")
    if np.isnan(shape[1:]).any():
        raise DataError(f"{name} has an unknown width. Call {name}.compute_chunk_sizes() first.")
    return (type(meta) if is_sparse(meta) else np.empty)((0, *shape[1:]), dtype=collection.dtype)


def of_array(key: str, lead: PerRow, beside: Beside, scheduler: Scheduler) -> Partitioned:
    """Return the source of an array and of some other columns, which may be cut differently."""
    convert = partial(_array_source, key, lead.convert)
    return _of_collection(lead.given, convert, [key], key.strip("()"), beside, scheduler)


def of_frame(source: FrameSource, beside: Beside, scheduler: Scheduler) -> Partitioned:
    """Return the source of a data frame and of some other columns."""
    from dask.dataframe.dask_expr._expr import are_co_aligned  # It has no public name.

    # A series from the same frame becomes its column, so that they are read together.
    frame, inside = source.frame, {}
    for key, each in beside.items():
        series = each.given
        if is_dask(series) and is_series(series) and are_co_aligned(frame.expr, series.expr):
            frame, inside[key] = frame.assign(**{key: series}), each.convert
    others = {key: each for key, each in beside.items() if key not in inside}
    convert, names = partial(_frame_source, source.names, inside), [*source.names, *inside]
    found = _of_collection(frame, convert, names, "the data", others, scheduler)
    return replace(found, pandas=True)


def of_files(files: Any, beside: Beside, scheduler: Scheduler) -> Partitioned:
    """Return the source of files that the workers read, and of some other columns."""
    rows, name = max(1, _PART_VALUES // max(8, len(files.names))), f"hatfit-file-{uuid4().hex}"
    parts = files.windows(rows) if hasattr(files, "windows") else files.parts()
    graph, _, strands, held = _strands([], beside)
    keys = [(name, k) for k in range(len(parts))]
    graph |= {key: DataNode(key, Parcel.of(part)) for key, part in zip(keys, parts, strict=True)}
    lead = Strand(keys, _file_source, None if files.rows is None else [part.rows for part in parts])
    return Partitioned(files.names, "the data", graph, lead, strands, scheduler, held, files)


def _of_collection(
    collection: Any,
    convert: Callable[[Any], Source],
    names: Sequence[str],
    owner: str,
    beside: Beside,
    scheduler: Scheduler,
) -> Partitioned:
    graph, (ready,), strands, held = _strands([collection], beside)
    lead = Strand(keys_of(ready), convert, lengths_of(ready))
    return Partitioned(names, owner, graph, lead, strands, scheduler, held)


def _strands(
    leads: list[Any], beside: Beside
) -> tuple[dict[Any, Any], list[Any], dict[str, Strand], list[Any]]:
    """Return one graph, the leads as it has them, the other strands, and all the collections."""
    given = leads + [each.given for each in beside.values() if each.column is None]
    graph, ready = optimised(given)
    rest, strands = iter(ready[len(leads) :]), {}
    for key, each in beside.items():
        if each.column is None:
            collection = next(rest)
            strands[key] = Strand(keys_of(collection), each.convert, lengths_of(collection))
        else:
            strands[key] = Strand.held(each)
    return graph, ready[: len(leads)], strands, given


def _array_source(key: str, convert: Callable[[Any], Column], piece: Any) -> Source:
    column = convert(piece)
    return MemorySource({key: column}, len(column))


def _frame_source(
    names: Sequence[str], inside: Mapping[str, Callable[[Any], Column]], frame: Any
) -> Source:
    source = PandasTable(frame).select(names)
    arrays = {key: convert(frame[key]) for key, convert in inside.items()}
    return JoinedSource(source, arrays) if arrays else source


def _file_source(part: Parcel) -> Source:
    if "polars" not in sys.modules and "distributed" in sys.modules:
        # Polars would start a thread for every core of the machine, in each of its workers.
        with suppress(ValueError):
            threads = sys.modules["distributed"].get_worker().state.nthreads
            os.environ.setdefault("POLARS_MAX_THREADS", str(threads))
    return part.open()  # type: ignore[no-any-return]
