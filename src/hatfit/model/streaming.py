"""Predictions for a file of any size, a batch at a time and beside the file's own columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hatfit.data.files import FileSource, FileTable
from hatfit.data.names import choose
from hatfit.data.source import Batch
from hatfit.errors import DataError, OptionError
from hatfit.model.fit import Fit
from hatfit.model.fits import Fits
from hatfit.model.new_rows import input_names
from hatfit.model.noise import noise_of, unknown_noise
from hatfit.numerics.types import Array, Indices


@dataclass(frozen=True, slots=True)
class _OneBatch:
    """A batch as a table and as its source, so that errors still name the lines of its file."""

    batch: Batch
    names: Sequence[str] = ()
    rows: None = None
    in_memory: bool = False

    @property
    def expected_rows(self) -> int:
        return len(self.batch)

    def select(self, names: Sequence[str], *, rest: bool = False, text: Any = ()) -> "_OneBatch":
        chosen = choose(list(self.batch.columns), names, rest=rest)
        columns = {name: self.batch.columns[name] for name in chosen}
        return _OneBatch(Batch(columns, self.batch.positions, self.batch.locate), tuple(chosen))

    def batches(self, rows: int) -> Iterator[Batch]:
        return self.batch.slices(rows)

    def index(self, positions: Indices | None) -> None:
        return None


def predicted_rows(
    model: Fit | Fits, table: FileTable, interval: str | None, level: float, **noise: Any
) -> tuple[tuple[str, bool], Iterator[pl.DataFrame]]:
    """Return the file's dialect, and its rows with the predictions or the intervals added."""
    by = getattr(model, "by", ())
    if interval is None and noise:
        raise OptionError(f"{next(iter(noise))}= is for prediction intervals only.")
    if interval is not None and by:
        raise OptionError("a grouped model gives no intervals for a whole file.")
    source = _source(model, table, interval == "prediction", noise)

    def columns(fit: Any, new: _OneBatch) -> dict[str, Array]:
        if interval is None:
            return {"fit": fit.predict(new)}
        found = fit.interval(new, interval, level, **noise)
        return {name: np.asarray(found[name]) for name in found.columns}

    def frames() -> Iterator[pl.DataFrame]:
        fits = {"": model} if isinstance(model, Fit) or by else {f"_{k}": model[k] for k in model}
        frame = None
        for batch, frame in source.batches_with_input():
            for suffix, fit in fits.items():
                for name, values in columns(fit, _OneBatch(batch)).items():
                    frame.insert_column(frame.width, pl.Series(_free(name + suffix, frame), values))
            yield frame
        if frame is None:
            raise DataError(f"{table.files[0].name} has no rows to predict for.")

    return source.dialect(), frames()


def _source(model: Fit | Fits, table: FileTable, noisy: bool, noise: dict[str, Any]) -> FileSource:
    label, first = (None, model) if isinstance(model, Fit) else next(iter(model.items()))
    design, by = first._estimate.design, getattr(model, "by", ())
    keys = zip(by, label if isinstance(label, tuple) else [label], strict=False)
    text = [name for name, kind in design.inputs.items() if kind == "text"]
    text += [name for name, key in keys if isinstance(key, str)]
    names = list(dict.fromkeys([*input_names(design), *by]))
    source = table.select(names, text=text, rest=not names)
    own = noise_of(first._estimate, noise.get("weights"), noise.get("sigma"))[0] if noisy else None
    if own is None or not isinstance(own.source, str) or own.source in names:
        return source
    try:
        return table.select([*names, own.source], text=text)
    except DataError:
        if noise:
            raise
        raise unknown_noise(own, in_table=True) from None


def _free(name: str, frame: pl.DataFrame) -> str:
    """Return a name that none of the file's own columns has."""
    while name in frame.columns:
        name += "_new"
    return name
