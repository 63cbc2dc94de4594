"""Predictions for a file of any size, a batch at a time and beside the file's own columns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl

from hatfit.data.files import FileSource, FileTable
from hatfit.data.names import choose
from hatfit.data.source import Batch
from hatfit.design.outline import plain_name
from hatfit.errors import DataError, OptionError
from hatfit.inference.estimands.smearing import Inverse
from hatfit.model.fit import Fit
from hatfit.model.fits import Fits
from hatfit.model.group_predicting import select
from hatfit.model.groups import GroupFits
from hatfit.model.observations import interval_rows, noise_labels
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
    model: Fit | Fits, table: FileTable, interval: str | None, **options: Any
) -> tuple[tuple[str, bool], Iterator[pl.DataFrame]]:
    """Return the file's dialect, and its rows with the predictions or the intervals added.

    `options` are those of `Fit.interval`.
    """
    fits = _by_suffix(model)
    kind = "prediction" if options.get("conditional") else interval or "confidence"
    source = _source(next(iter(fits.values())), table, kind, options)
    whole = None
    if source.in_memory:  # Lags are made from all the rows at once.
        whole, source = next(source.batches(source.expected_rows)), table.select([], rest=True)

    def columns(fit: Any, new: _OneBatch) -> dict[str, Array]:
        if interval is None:
            return {"fit": fit.predict(new, **options)}
        found = fit.interval(new, interval, **options)
        return {name: np.asarray(found[name]) for name in found.columns}

    def frames() -> Iterator[pl.DataFrame]:
        frame = None
        for batch, frame in source.batches_with_input():
            batch = batch if whole is None else whole[batch.position_array()]
            for suffix, fit in fits.items():
                for name, values in columns(fit, _OneBatch(batch)).items():
                    frame.insert_column(frame.width, pl.Series(_free(name + suffix, frame), values))
            yield frame
        if frame is None:
            raise DataError(f"{table.files[0].name} has no rows to predict for.")

    return source.dialect(), frames()


def scale_note(model: Fit | Fits, scale: str | None) -> str | None:
    """Say what the predictions are of, if a response is transformed."""
    design = model._estimate.design if isinstance(model, Fit) else model._estimates.design
    fitted, originals = [], []
    for k, response in enumerate(design.responses):
        with suppress(OptionError):
            if not (inverse := Inverse.of(design, k)).is_identity:
                fitted.append(response.label)
                originals.append(plain_name(inverse.original))
    if not fitted:
        return None
    before, after = " and ".join(fitted), " and ".join(originals)
    if scale == "original":
        return f"the predictions are of {after}, by smearing from {before}."
    return f"the predictions are of {before}. For {after}, add --scale original."


def _by_suffix(model: Fit | Fits) -> dict[str, Fit | GroupFits]:
    """Return what gives one result for each row, by what the names of its columns end with."""
    if isinstance(model, Fit | GroupFits):
        return {"": model}
    return {f"_{label}": fit for label, fit in model.items()}


def _source(
    model: Fit | GroupFits, table: FileTable, kind: str, options: dict[str, Any]
) -> FileSource:
    if isinstance(model, Fit):
        estimate = model._estimate
        opened = partial(select, estimate.design, {}, table, text=noise_labels(estimate))
    else:
        estimate, opened = model._first._estimate, partial(model._select, table)
    if options.get("conditional"):
        from hatfit.model.forecasting import correlation_of, with_series

        if not isinstance(model, Fit) or correlation_of(estimate).time is None:
            raise OptionError("--conditional needs a model fitted with --time, and without --by.")
        opened = partial(with_series, estimate, opened)
    _, source = interval_rows(estimate, opened, kind, options.get("weights"), options.get("sigma"))
    return cast(FileSource, source)


def _free(name: str, frame: pl.DataFrame) -> str:
    """Return a name that none of the file's own columns has."""
    while name in frame.columns:
        name += "_new"
    return name
