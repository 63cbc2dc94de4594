"""Stata, SPSS and SAS files, read by pyreadstat."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from hatfit.data.lazy import in_batches
from hatfit.data.objects import label_of
from hatfit.data.options import ReadOptions
from hatfit.data.pandas_metadata import PandasMetadata
from hatfit.data.storage import File
from hatfit.data.text.guards import check
from hatfit.data.text.seen import ChunkFacts
from hatfit.data.typed import FileSchema
from hatfit.errors import DataError


class StatisticalReader:
    """One file, of which the wanted columns are loaded whole.

    A column whose values all have labels becomes those labels, in the order of their codes.
    Special and user-defined missing values, such as Stata's ``.a``, are missing.
    """

    pandas = PandasMetadata()

    def __init__(self, file: File, function: str, options: ReadOptions, text: Sequence[str]):
        self.file, self.function, self.options = file, function, options
        self.text = {*text, *options.text}
        metadata = self._read(metadataonly=True)[1]
        self.header: Sequence[str] = metadata.column_names
        self._labels: Mapping[str, Mapping[Any, str]] = metadata.variable_value_labels
        self._frame = pl.DataFrame()

    def survey(self, columns: Sequence[str]) -> FileSchema:
        """Load the columns."""
        self._frame, categories = self._load(columns)
        seen = ChunkFacts(self.options)
        for values in self._frame.select(pl.selectors.numeric()):
            if values.name not in self.text:
                kept = values.cast(pl.Float64).replace(self.options.missing_numbers, None)
                seen.tally(values.name, kept.to_numpy(), self._place)
        check(seen.whole())
        return FileSchema(self._frame.height, self._frame.schema, categories)

    def frames(self, columns: Sequence[str], rows: range) -> Iterable[pl.DataFrame]:
        """Return all the rows of some columns."""
        loaded = len(columns) == self._frame.width
        return in_batches(self._frame if loaded else self._load(columns)[0])

    def _place(self, row: int) -> str:
        return f"row {row + 1} of {self.file.name}"

    def _load(self, columns: Sequence[str]) -> tuple[pl.DataFrame, dict[str, list[str]]]:
        cells, categories = [], {}
        for values in self._read(usecols=list(columns))[0]:
            if values.dtype == pl.String:
                values = values.replace("", None)  # These programs have no other missing text.
            if labels := self._labels_of(values):
                values = values.replace_strict(labels, default=None, return_dtype=pl.String)
                categories[values.name] = list(labels.values())
            cells.append(values)
        return pl.DataFrame(cells), categories

    def _labels_of(self, values: pl.Series) -> dict[Any, str]:
        """Return a distinct label for each code that occurs, unless the codes are the values."""
        known, name = self._labels.get(values.name), values.name
        if not known or name in self.options.numbers:
            return {}
        gaps = {*self.options.missing_numbers, *(self.options.na or ())}
        codes = [code for code in values.drop_nulls().unique().sort() if code not in gaps]
        if name not in self.text and not all(code in known for code in codes):
            return {}
        labels = {code: known.get(code) or label_of(code) for code in codes}
        uses = Counter(labels.values())
        return {c: s if uses[s] == 1 else f"{s} ({label_of(c)})" for c, s in labels.items()}

    def _read(self, **options: Any) -> tuple[pl.DataFrame, Any]:
        try:
            import pyreadstat
        except ModuleNotFoundError:
            raise DataError(
                f"{self.file.name} is a Stata, SPSS or SAS file, which needs pyreadstat\n"
                '  Install it with: pip install "hatfit[formats]".'
            ) from None
        if self.options.encoding != "utf-8" and self.function != "read_por":
            options["encoding"] = self.options.encoding
        read = getattr(pyreadstat, self.function)
        try:
            frame, metadata = read(str(self.file.path), output_format="polars", **options)
        except (
            pyreadstat.ReadstatError,
            pyreadstat.PyreadstatError,
            OverflowError,
            ValueError,
        ) as error:
            raise DataError(
                f"{self.file.name} cannot be read: {error}\n"
                "  If it is cut off, copy it again. If its text is garbled, give its encoding=."
            ) from None
        return frame, metadata
