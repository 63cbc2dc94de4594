"""Files that PyArrow reads: Arrow and Feather, and Parquet with types that Polars lacks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import polars as pl
import pyarrow as pa

from hatfit.data.arrow import plain
from hatfit.data.lazy import batch_rows
from hatfit.data.pandas_metadata import pandas_metadata
from hatfit.data.storage import File
from hatfit.data.typed import FileSchema
from hatfit.errors import DataError


class ArrowReader:
    """One file, read a record batch at a time."""

    def __init__(self, file: File, *, parquet: bool = False) -> None:
        self.file, self.parquet = file, parquet
        with self._opened() as opened:
            schema = opened.schema_arrow if parquet else opened.schema
        self.header: Sequence[str] = schema.names
        self.pandas = pandas_metadata((schema.metadata or {}).get(b"pandas"))
        self._ordered = {each.name for each in schema if getattr(each.type, "ordered", False)}
        self._extended = {each.name for each in schema if _is_unregistered(each)}

    def survey(self, columns: Sequence[str]) -> FileSchema:
        """Count the rows, and find the types and the order of the categories."""
        rows = sum(map(len, self._batches(columns[:1])))
        first = next(self._batches(columns), None)
        types = dict.fromkeys(columns, pl.Null()) if first is None else _frame(first[:1]).schema
        return FileSchema(rows, types, self.categories(columns))

    def categories(self, columns: Sequence[str]) -> dict[str, list[Any]]:
        """Return the levels of those columns that declare them."""
        declared = [c for c in columns if c in self._ordered or c in self.pandas.categorical]
        levels: dict[str, dict[Any, None]] = {name: {} for name in declared}
        unordered = set()  # Parquet keeps a dictionary only of text, and so loses others' order.
        for batch in self._batches(declared) if declared else ():
            for name, array in zip(batch.column_names, batch.columns, strict=True):
                if not (coded := pa.types.is_dictionary(array.type)):
                    unordered.add(name)
                found = plain(array.dictionary if coded else array.unique()).drop_null()
                levels[name] |= dict.fromkeys(found.to_pylist())
        return {name: (sorted if name in unordered else list)(levels[name]) for name in declared}

    def group_ends(self) -> list[int]:
        """Return the row at which each of a Parquet file's row groups ends."""
        with self._opened() as opened:
            groups = map(opened.metadata.row_group, range(opened.num_row_groups))
            return list(accumulate(group.num_rows for group in groups))

    def frames(self, columns: Sequence[str], rows: range) -> Iterator[pl.DataFrame]:
        """Read all the rows of some columns."""
        step = batch_rows(len(columns))
        for batch in self._batches(columns):
            yield from (_frame(batch[k : k + step]) for k in range(0, len(batch), step))

    def _batches(self, columns: Sequence[str]) -> Iterator[Any]:
        wanted = set(columns)
        if extended := wanted & self._extended:
            _register_pandas_types(min(extended), self.file)
        with self._opened([k for k, name in enumerate(self.header) if name in wanted]) as opened:
            if self.parquet:
                batches = opened.iter_batches(batch_rows(len(columns)), columns=columns)
            elif isinstance(opened, pa.ipc.RecordBatchFileReader):
                batches = map(opened.get_batch, range(opened.num_record_batches))
            else:
                batches = opened
            for batch in batches:
                batch.validate(full=True)  # A damaged offset would send Polars out of bounds.
                yield batch

    @contextmanager
    def _opened(self, places: list[int] | None = None) -> Iterator[Any]:
        try:
            with pa.OSFile(str(self.file.path)) as stream:
                if self.parquet:
                    from pyarrow.parquet import ParquetFile

                    yield ParquetFile(stream)
                else:
                    whole = self.file.signature().startswith(b"ARROW1")
                    opener = pa.ipc.open_file if whole else pa.ipc.open_stream
                    yield opener(stream, options=pa.ipc.IpcReadOptions(included_fields=places))
        except (pa.ArrowException, OSError, TypeError, UnicodeError) as error:
            cause = str(error).partition("\n")[0]
            raise DataError(
                f"{self.file.name} cannot be read: {cause}\n  If it is cut off, copy it again."
            ) from None


def _frame(batch: Any) -> pl.DataFrame:
    columns = zip(batch.column_names, batch.columns, strict=True)
    return pl.DataFrame({name: pl.Series(plain(array)) for name, array in columns})


def _is_unregistered(field: Any) -> bool:
    return bool((field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas."))


def _register_pandas_types(name: str, file: File) -> None:
    """Have pandas tell PyArrow of its periods and intervals, which it does on first using them."""
    try:
        import pandas as pd
    except ModuleNotFoundError:
        raise DataError(
            f"column {name!r} of {file.name} holds pandas' periods or intervals\n"
            "  Install pandas, or save the column as dates or text."
        ) from None
    pa.array(pd.period_range("2000", periods=1))
