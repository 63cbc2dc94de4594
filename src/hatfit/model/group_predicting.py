"""Predicting each new row with the fit of its own group."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from hatfit.data.source import Batch, Source, Table
from hatfit.design.design import Design
from hatfit.engines.grouping.keys import complete, groups_of, keys_of, labels_of
from hatfit.engines.grouping.splits import picked
from hatfit.engines.lags import Lagging
from hatfit.errors import DataError
from hatfit.inference.estimates import Estimates
from hatfit.inference.prediction import Predictor
from hatfit.model.new_rows import input_names, text_inputs
from hatfit.model.predicting import flag_new_rows
from hatfit.numerics.batched import combine_each
from hatfit.numerics.block import Block
from hatfit.numerics.numbering import Runs, numbered
from hatfit.numerics.types import Array, Indices, Mask, Vector

_INTERVAL_ROWS = 1 << 20  # Each group costs a call in each batch, so batches are long.


def select(
    design: Design,
    key: Mapping[str, Hashable],
    table: Table,
    also: Sequence[str],
    *,
    text: Sequence[str] = (),
) -> Source:
    """Return a model's inputs, the columns of a group's `key` and some others, typed as fitted."""
    text = [*text, *text_inputs(design)]
    text += [name for name, value in key.items() if isinstance(value, str)]
    names = list(dict.fromkeys([*input_names(design), *key, *also]))
    return Lagging(table).select(names, text=text, rest=not names)


@dataclass(frozen=True, eq=False)
class GroupPredictor:
    """Predicts rows by their values in the columns `by`. `find` gives a label's place."""

    estimates: Estimates
    by: Sequence[str]
    find: Callable[[Hashable], int | None]

    def predict(self, source: Source) -> Vector:
        """Return a value for each row."""
        estimates, design = self.estimates, self.estimates.design
        fitted = np.ascontiguousarray(-estimates.negated.transpose(1, 0, 2)[:, :, None])
        singular = np.append(np.isnan(estimates.coef).any(axis=1), False)
        predictor = cache(lambda group: Predictor.of(estimates[group]))

        def on_block(block: Block, batch: Batch) -> tuple[Vector, Mask]:
            groups, undetermined = self._groups(batch), np.zeros(len(batch), bool)
            values = design.with_offset(combine_each(block, groups, fitted)[:, 0], batch)
            if len(rows := np.flatnonzero(singular[groups])):
                own = design.block(picked(batch, rows), responses=False)
                undetermined[rows] = _break_relations(own, groups[rows], predictor)
            return np.where(undetermined | (groups < 0), np.nan, values), undetermined

        values, first = flag_new_rows(design, source, on_block, threads=estimates[0].threads)
        if first is not None:
            warnings.warn(
                f"some predictions are NaN, the first in {first}. Their groups are too small or "
                "singular, so the data cannot determine them.",
                stacklevel=3,
            )
        return values

    def intervals(
        self, of_group: Callable[[int, Batch], dict[str, Array]], source: Source
    ) -> dict[str, Array]:
        """Return the columns of an interval, which `of_group` gives for some rows of one group."""
        parts = [_unknown(0)]
        for batch in source.batches(_INTERVAL_ROWS):
            groups, columns = self._groups(batch), _unknown(len(batch))
            runs = Runs.of(groups + 1, len(self.estimates) + 1)
            order, bounds = runs.arranged(np.arange(len(batch))), runs.bounds[1:]
            for group in np.flatnonzero(np.diff(bounds)).tolist():
                rows = order[bounds[group] : bounds[group + 1]]
                for name, values in of_group(group, picked(batch, rows)).items():
                    columns[name][rows] = values
            parts.append(columns)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _groups(self, batch: Batch) -> Indices:
        """Return the place of each row's group, or -1 where its key is missing."""
        codes, keys = groups_of(keys_of(batch, self.by))
        named, places = np.flatnonzero(complete(keys)), np.full(len(keys[0]), -1)
        labels = labels_of([column[named] for column in keys], self.by)
        if None in (found := list(map(self.find, labels))):
            unseen = found.index(None)
            place = batch.place(int(np.argmax(codes == named[unseen])))
            raise DataError(
                f"the group {labels[unseen]!r} in {place} has no fit.\n"
                "  Leave out its rows, or fit again with data that has it."
            )
        places[named] = found
        return np.asarray(places[codes])


def _unknown(rows: int) -> dict[str, Array]:
    numbers = {name: np.full(rows, np.nan) for name in ("fit", "se", "lower", "upper")}
    return {**numbers, "extrapolated": np.zeros(rows, bool)}


def _break_relations(block: Block, groups: Indices, predictor: Callable[[int], Predictor]) -> Mask:
    """Tell which rows break a relation that held among the columns in their group's fit."""
    codes, firsts = numbered(groups)
    predictors = list(map(predictor, groups[firsts].tolist()))
    most, m = max(len(each.tolerances) for each in predictors), predictors[0].design.predictors
    relations, tolerances = (
        np.zeros((len(firsts), 2, most + 1, m)),
        np.zeros((len(firsts), most + 1)),
    )
    for k, each in enumerate(predictors):
        count = len(each.tolerances)
        relations[k, :, :count], tolerances[k, :count] = each.rows[:, :-1, :m], each.tolerances
    return np.asarray(
        (np.abs(combine_each(block, codes, relations).high) > tolerances[codes]).any(1)
    )
