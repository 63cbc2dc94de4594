"""Predicting each new row with the fit of its own group."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache

import numpy as np

from hatfit.data.source import Batch, Source, Table
from hatfit.design.design import Design
from hatfit.engines.grouping.keys import complete, groups_of, keys_of, labels_of
from hatfit.errors import DataError
from hatfit.inference.groups import Estimates, Stacked
from hatfit.inference.prediction import Predictor
from hatfit.model.new_rows import input_names
from hatfit.model.predicting import for_new_rows
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.numbering import numbered
from hatfit.numerics.products import combine
from hatfit.numerics.types import Array, Floats, Indices, Vector

Find = Callable[[Hashable], int | None]

_INTERVAL_ROWS = 1 << 20  # Each group costs a call in each batch, so batches are long.


def select(
    design: Design, key: Mapping[str, Hashable], table: Table, also: Sequence[str]
) -> Source:
    """Return a model's inputs, the columns of a group's `key` and some others, typed as fitted."""
    text = [name for name, kind in design.inputs.items() if kind == "text"]
    text += [name for name, value in key.items() if isinstance(value, str)]
    names = list(dict.fromkeys([*input_names(design), *key, *also]))
    return table.select(names, text=text, rest=not names)


def predict(
    estimates: Estimates, stacked: Stacked, by: Sequence[str], find: Find, source: Source
) -> Vector:
    """Return a value for each row. `find` gives the number of the group with a label."""
    design, undetermined = estimates[0].design, list[tuple[int, str]]()
    identity = Double(np.eye(design.predictors)).stacked()
    singular = np.append(np.isnan(stacked.coef).any(axis=1), False)
    predictor = cache(lambda group: Predictor.of(estimates[group]))

    def on_block(block: Block, batch: Batch) -> Vector:
        groups = _groups(batch, by, find)
        columns = combine(block, identity)
        negated = _row_by_row(columns, np.arange(len(batch)), stacked.negated, groups)
        values = np.where(groups < 0, np.nan, design.with_offset(-negated, batch))
        lost = _undetermined(columns, np.flatnonzero(singular[groups]), groups, predictor)
        if len(lost):
            values[lost] = np.nan
            undetermined.append((batch.positions[lost[0]], batch.place(int(lost[0]))))
        return values

    values = for_new_rows(design, source, on_block, width=design.predictors)
    if undetermined:
        warnings.warn(
            f"some predictions are NaN, the first in {min(undetermined)[1]}. Their groups are too "
            "small or singular, so the data cannot determine them.",
            stacklevel=3,
        )
    return values


def intervals(
    of_group: Callable[[int, Batch], dict[str, Array]],
    by: Sequence[str],
    find: Find,
    source: Source,
) -> dict[str, Array]:
    """Return the columns of an interval, which `of_group` gives for some rows of one group."""
    parts = [_unknown(0)]
    for batch in source.batches(_INTERVAL_ROWS):
        groups, columns = _groups(batch, by, find), _unknown(len(batch))
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            if (group := int(groups[rows[0]])) >= 0:
                for name, values in of_group(group, batch[rows]).items():
                    columns[name][rows] = values
        parts.append(columns)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _unknown(rows: int) -> dict[str, Array]:
    numbers = {name: np.full(rows, np.nan) for name in ("fit", "se", "lower", "upper")}
    return {**numbers, "extrapolated": np.zeros(rows, bool)}


def _groups(batch: Batch, by: Sequence[str], find: Find) -> Indices:
    """Return the number of each row's group, or -1 where its key is missing."""
    codes, keys = groups_of(keys_of(batch, by))
    named, numbers = np.flatnonzero(complete(keys)), np.full(len(keys[0]), -1)
    labels = labels_of([column[named] for column in keys], by)
    if None in (found := list(map(find, labels))):
        unseen = found.index(None)
        place = batch.place(int(np.argmax(codes == named[unseen])))
        raise DataError(
            f"the group {labels[unseen]!r} in {place} has no fit.\n"
            "  Leave out its rows, or fit again with data that has it."
        )
    numbers[named] = found
    return np.asarray(numbers[codes])


def _row_by_row(columns: Double, rows: Indices, combinations: Floats, chosen: Indices) -> Double:
    """Combine the columns in some rows, each by the combination that is chosen for it."""
    total = Double(np.zeros(len(rows)))
    for j, (high, low) in enumerate(combinations.transpose(2, 1, 0)):
        total = total + columns[:, j][rows] * Double(high[chosen], low[chosen])
    return total


def _undetermined(
    columns: Double, rows: Indices, groups: Indices, predictor: Callable[[int], Predictor]
) -> Indices:
    """Return those of some rows that break a relation among the columns of their group."""
    if not len(rows):
        return rows
    codes, firsts = numbered(groups[rows])
    predictors, m = list(map(predictor, groups[rows[firsts]].tolist())), columns.high.shape[1]
    relations = np.concatenate([each.rows[:, :-1, :m] for each in predictors], axis=1)
    tolerances = np.concatenate([each.tolerances for each in predictors])
    counts = np.array([len(each.tolerances) for each in predictors])
    # Each row is paired with each of its group's relations.
    repeats, ends = counts[codes], np.cumsum(counts)[codes]
    rows, chosen = rows.repeat(repeats), (ends - np.cumsum(repeats)).repeat(repeats)
    chosen += np.arange(len(rows))
    gaps = _row_by_row(columns, rows, relations.transpose(1, 0, 2), chosen).high
    return np.asarray(rows[np.abs(gaps) > tolerances[chosen]])
