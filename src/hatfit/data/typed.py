"""Files whose columns have types, such as Parquet, as a source."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Any, Protocol

import numpy as np
import polars as pl

from hatfit.data.keys import key_columns
from hatfit.data.lazy import columns_of, reading
from hatfit.data.names import choose
from hatfit.data.objects import label_of
from hatfit.data.options import ReadOptions
from hatfit.data.pandas_metadata import PandasMetadata
from hatfit.data.source import Batch, Column, Labels
from hatfit.data.storage import File
from hatfit.errors import DataError
from hatfit.numerics.types import Indices


@dataclass(frozen=True, slots=True)
class FileSchema:
    """What a file holds in the wanted columns.

    Attributes
    ----------
    categories
        The levels of each column that declares them, in order.
    divisible
        Whether some of the rows can be read without those before them.
    """

    rows: int
    types: Mapping[str, pl.DataType]
    categories: Mapping[str, Sequence[Any]]
    divisible: bool = False


class FileReader(Protocol):
    """One file of some format. It can be pickled."""

    header: Sequence[str]
    pandas: PandasMetadata

    def survey(self, columns: Sequence[str]) -> FileSchema:
        """Look at the wanted columns."""

    def frames(self, columns: Sequence[str], rows: range) -> Iterable[pl.DataFrame]:
        """Read some columns, in frames of a bounded size. `rows` are all, unless divisible."""


@dataclass(frozen=True, slots=True)
class _Part:
    """Some `rows` of a file, and the name under which each wanted column is `stored`."""

    file: File
    reader: FileReader
    keys: Mapping[str, pl.Series]
    stored: Mapping[str, str]
    survey: FileSchema
    rows: range

    def frames(self, *, everything: bool) -> Iterator[pl.DataFrame]:
        """Read the wanted columns or all, with the keys."""
        columns = self.reader.header if everything else _own(self.reader, self.stored)
        for frame in self.reader.frames(columns, self.rows):
            keys = [key.new_from_index(0, frame.height) for key in self.keys.values()]
            yield frame.hstack(keys) if keys else frame

    def dtype(self, name: str) -> pl.DataType:
        """Return the type of a wanted column."""
        stored = self.stored[name]
        return self.keys[stored].dtype if stored in self.keys else self.survey.types[stored]

    def categories(self, name: str) -> Sequence[Any] | None:
        """Return the levels of a wanted column, if it declares them."""
        stored = self.stored[name]
        if stored in self.keys and stored in self.reader.pandas.categorical:
            return self.keys[stored].drop_nulls().to_list()
        return self.survey.categories.get(stored)


@dataclass(frozen=True, slots=True)
class TypedSource:
    """Chosen columns of one or more files.

    Attributes
    ----------
    types
        The type to which a column is converted in files where it is all null.
    levels
        The columns that declare their levels, and the place of each level in the order.
    """

    _parts: Sequence[_Part]
    types: Mapping[str, pl.DataType]
    levels: Mapping[str, Mapping[str, int]]
    text: Sequence[str]
    options: ReadOptions
    in_memory: bool = False

    @classmethod
    def open(
        cls,
        files: Sequence[File],
        open_reader: Callable[[File], FileReader],
        options: ReadOptions,
        names: Sequence[str],
        *,
        rest: bool,
        text: Sequence[str],
    ) -> "TypedSource":
        """Find the columns in each file. With `rest`, the first file says which there are."""
        readers, parts = [], []
        for file in files:
            with reading(file.name):
                readers.append(open_reader(file))
        all_keys = key_columns(files, {*options.text, *readers[0].pandas.text})
        for file, reader, keys in zip(files, readers, all_keys, strict=True):
            keys = {name: key for name, key in keys.items() if name not in reader.header}
            header, index = [*reader.header, *keys], reader.pandas.index
            used = choose(header, names, rest=rest, owner=file.name, loosely=True, index=index)
            if named := (*options.text, *options.numbers):
                choose(header, named, rest=False, owner=file.name, loosely=True)
            stored = {name: header[place] for name, place in used.items()}
            with reading(file.name):
                survey = reader.survey(_own(reader, stored))
            parts.append(_Part(file, reader, keys, stored, survey, range(survey.rows)))
            names, rest = tuple(used), False
        types = {name: _common_type(parts, name) for name in names}
        declared = (name for name in names if name not in options.numbers)
        levels = {name: found for name in declared if (found := _common_levels(parts, name))}
        return cls(parts, types, levels, (*text, *options.text), options)

    @property
    def names(self) -> Sequence[str]:
        """The keys of each batch's columns."""
        return tuple(self.types)

    @property
    def rows(self) -> int:
        """The number of rows."""
        return sum(len(part.rows) for part in self._parts)

    @property
    def expected_rows(self) -> int:
        """The number of rows."""
        return self.rows

    def index(self, positions: Indices | None) -> None:
        """Return None: only pandas has an index."""

    def dialect(self) -> tuple[str, bool]:
        """Return that of a plain CSV file, as there is no text to follow."""
        return ",", False

    def parts(self) -> "list[TypedSource]":
        """Return a source for each file."""
        return [replace(self, _parts=[part]) for part in self._parts]

    def windows(self, rows: int) -> "list[TypedSource]":
        """Return sources of about so many rows each, so that workers can share a large file."""
        cuts = []
        for part in self._parts:
            count = max(1, len(part.rows))
            step = rows if part.survey.divisible else count
            cuts += [replace(part, rows=part.rows[k : k + step]) for k in range(0, count, step)]
        return [replace(self, _parts=[cut]) for cut in cuts]

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order, reading only the chosen columns."""
        for batch, _ in self._read(everything=False):
            yield batch

    def batches_with_input(self) -> Iterator[tuple[Batch, pl.DataFrame]]:
        """Yield each batch with all of its rows' values, in the first file's columns."""
        titles = None
        for batch, frame in self._read(everything=True):
            titles = titles or frame.schema
            gaps = {name: pl.lit(None, kind) for name, kind in titles.items() if name not in frame}
            yield batch, frame.with_columns(**gaps)[titles.names()]

    def _read(self, *, everything: bool) -> Iterator[tuple[Batch, pl.DataFrame]]:
        start = 0
        for part in self._parts:
            with reading(part.file.name):
                for frame in part.frames(everything=everything):
                    if positions := range(start, start + frame.height):
                        yield Batch(self._columns(part, frame), positions, self._locate), frame
                    start = positions.stop

    def _columns(self, part: _Part, frame: pl.DataFrame) -> dict[str, Column]:
        for name, stored in part.stored.items():
            if isinstance(part.dtype(name), pl.Null):
                frame = frame.with_columns(frame[stored].cast(self.types[name]))
            elif self.options.na:
                frame = frame.with_columns(_without(frame[stored], self.options))
        columns = columns_of(frame, part.stored)
        for name in columns.keys() & {*self.text, *self.levels}:
            column = columns[name]
            labels = column if isinstance(column, Labels) else _as_labels(frame[part.stored[name]])
            columns[name] = _declared(labels, self.levels[name]) if name in self.levels else labels
        return columns

    def _locate(self, position: int) -> str:
        starts = [0, *accumulate(len(part.rows) for part in self._parts[:-1])]
        which = bisect_right(starts, position) - 1
        part = self._parts[which]
        return f"row {part.rows.start + position - starts[which] + 1} of {part.file.name}"


def _own(reader: FileReader, stored: Mapping[str, str]) -> Sequence[str]:
    """Return the wanted columns that are in the file, or any one by which to count the rows."""
    wanted = set(stored.values())
    return [name for name in reader.header if name in wanted] or reader.header[:1]


def _without(values: pl.Series, options: ReadOptions) -> pl.Series:
    """Make the values that the user named in ``na`` null."""
    if values.dtype.is_numeric():
        kind = values.dtype if values.dtype.is_float() else pl.Float64()
        named = values.cast(kind).is_in(pl.Series(options.missing_numbers, dtype=kind).implode())
    elif _kind(values.dtype) == "text":
        named = values.cast(pl.String).is_in(options.na or ())
    else:
        return values
    return pl.select(pl.when(~named).then(values)).to_series()


def _as_labels(values: pl.Series) -> Labels:
    values = values.fill_nan(None) if values.dtype.is_float() else values
    codes = values.rank("dense").cast(pl.Int32).fill_null(0) - 1
    return Labels(codes.to_numpy(), tuple(map(label_of, values.drop_nulls().unique().sort())))


def _declared(labels: Labels, order: Mapping[str, int]) -> Labels:
    places = dict(order)
    renumber = [places.setdefault(level, len(places)) for level in labels.levels]
    return Labels(np.array([*renumber, -1], np.int32)[labels.codes], tuple(places), declared=True)


def _kind(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return "text"
    return "numbers" if dtype.is_numeric() else f"{dtype.base_type()} values"


def _common_type(parts: Sequence[_Part], name: str) -> pl.DataType:
    if len(parts) == 1:
        return parts[0].dtype(name)
    typed = [(part.dtype(name), part.file.name) for part in parts]
    typed = [(dtype, file) for dtype, file in typed if dtype != pl.Null] or typed
    first, first_file = typed[0]
    for dtype, file in typed:
        if _kind(dtype) != _kind(first):
            raise DataError(
                f"column {name!r} holds {_kind(first)} in {first_file}, but {_kind(dtype)} in "
                f"{file}\n  Save it with one type in all the files."
            )
    return first


def _common_levels(parts: Sequence[_Part], name: str) -> dict[str, int]:
    """Join the files' levels. If each file has them sorted, so has the whole."""
    if not (lists := [list(found) for part in parts if (found := part.categories(name))]):
        return {}
    levels = list(dict.fromkeys(chain.from_iterable(lists)))
    if len(lists) > 1 and all(each == sorted(each) for each in lists):
        levels.sort()
    return {label: k for k, label in enumerate(dict.fromkeys(map(label_of, levels)))}
