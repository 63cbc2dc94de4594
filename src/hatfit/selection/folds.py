"""Rules that put each row in a fold. They look at one batch at a time, so folds can stream."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from heapq import heapreplace
from typing import TypeVar

import numpy as np

from hatfit.basis.quantiles import quantiles
from hatfit.basis.sample import scrambled
from hatfit.data.source import Batch, Labels
from hatfit.design.levels import as_labels
from hatfit.design.screen import shown
from hatfit.design.variables import numbers
from hatfit.engines.problem import Problem
from hatfit.errors import DataError
from hatfit.formula.syntax import Name
from hatfit.numerics.types import Indices, Mask, Matrix, Vector

T = TypeVar("T")

MOST_FOLDS = 1000


@dataclass(frozen=True, slots=True)
class Folds:
    """A split of the rows into `count` folds.

    If they are `ordered`, each fold is predicted from earlier ones alone, and rows of fold −1,
    which come first, only serve to train.
    """

    count: int
    of: Callable[[Batch], Indices]
    ordered: bool = False

    def holds(self, fold: int, batch: Batch) -> Mask:
        """Mark the rows of a fold."""
        return np.equal(self.of(batch), fold)

    def trains(self, fold: int, batch: Batch) -> Mask:
        """Mark the rows from which a fold is predicted."""
        return self.of(batch) < fold if self.ordered else ~self.holds(fold, batch)

    def listed(self, problem: Problem) -> Indices:
        """Return the fold of each row that is used."""
        of = self.of
        parts = problem.rows.scan(problem.screen, lambda batch: [of(batch)], list.__add__)
        return np.concatenate(parts)


def shuffled(count: int, seed: int) -> Folds:
    """Deal each run of `count` rows to the folds, starting at a random one."""
    offset = np.random.default_rng(seed).integers(1 << 62)

    def of(batch: Batch) -> Indices:
        positions = batch.position_array()
        starts = (scrambled(positions // count + offset) >> np.uint64(33)).astype(np.int64)
        sums: Indices = positions + starts
        return sums - sums // count * count  # Several times faster than NumPy's remainder.

    return Folds(count, of)


def grouped(problem: Problem, key: str, count: int, seed: int) -> Folds:
    """Keep each group whole. The largest go first, each to the fold with the fewest rows."""
    sizes = _sizes(problem, key)
    if len(sizes) < count:
        raise DataError(
            f"{count} folds need as many groups, but {shown(key)} has {len(sizes)}. "
            "Use fewer folds."
        )
    labels = sorted(sizes)
    labels = [labels[k] for k in np.random.default_rng(seed).permutation(len(labels))]
    loads, fold_of = [(0, fold) for fold in range(count)], {}
    for label in sorted(labels, key=sizes.__getitem__, reverse=True):
        load, fold_of[label] = loads[0]
        heapreplace(loads, (load + sizes[label], fold_of[label]))
    return Folds(count, partial(_looked_up, key, fold_of))


def given(problem: Problem, key: str) -> Folds:
    """Make a fold of each label. Whole numbers are numbered in their own order."""
    labels = sorted(_sizes(problem, key), key=lambda label: (len(label), label))
    if not 2 <= len(labels) <= MOST_FOLDS:
        raise DataError(
            f"folds must have from 2 to {MOST_FOLDS:,} distinct labels, not {len(labels):,}.\n"
            "  To keep many groups whole, pass them as groups=."
        )
    return Folds(len(labels), partial(_looked_up, key, {k: n for n, k in enumerate(labels)}))


def _sizes(problem: Problem, key: str) -> Counter[str]:
    design = problem.design

    def count(batch: Batch) -> Counter[str]:
        labels = as_labels(Name(key), batch, {})
        counts = np.bincount(labels.codes, design.copies(batch), len(labels.levels))
        return +Counter(dict(zip(labels.levels, map(int, counts), strict=True)))

    return problem.rows.scan(problem.screen, count, Counter.__add__)


def _looked_up(key: str, fold_of: Mapping[str, int], batch: Batch) -> Indices:
    # A missing or unknown label is in a row that is left out, so any fold will do.
    labels = as_labels(Name(key), batch, {})
    folds = np.array([*(fold_of.get(level, 0) for level in labels.levels), 0])
    return folds.take(labels.codes, mode="wrap")


def in_order(problem: Problem, key: str | None, count: int) -> Folds:
    """Cut the rows into `count` + 1 stretches of time, or of position. Ties stay together."""
    times = _Times(problem, key)
    rows = times.counted(lambda x, _, n: len(x) if n is None else int(n.sum()), int.__add__)
    if rows <= count:
        raise DataError(f"{count} folds in time order need more than {rows} rows. Use fewer folds.")
    firsts = rows - rows // (count + 1) * np.arange(count, 0, -1)
    edges = quantiles(times, (firsts - 0.5) / (rows - 1))[0]
    return Folds(count, lambda batch: edges.searchsorted(_times(key, batch), "right") - 1, True)


def _times(key: str | None, batch: Batch) -> Vector:
    if key is None:
        return batch.position_array().astype(float)
    if isinstance(batch.columns[key], Labels):
        raise DataError(f"{shown(key)} holds text, but the times must be numbers or dates.")
    return numbers(Name(key), batch, {}).high


@dataclass(frozen=True, slots=True)
class _Times:
    """Passes over the rows' times."""

    problem: Problem
    key: str | None
    inputs: tuple[str, ...] = ("time",)

    def __call__(self, function: Callable[[Matrix, Indices], T], merge: Callable[[T, T], T]) -> T:
        return self.counted(lambda times, positions, _: function(times, positions), merge)

    def counted(
        self, function: Callable[[Matrix, Indices, Vector | None], T], merge: Callable[[T, T], T]
    ) -> T:
        key, design = self.key, self.problem.design

        def on_batch(batch: Batch) -> T:
            times = _times(key, batch)[:, None]
            return function(times, batch.position_array(), design.copies(batch))

        return self.problem.rows.scan(self.problem.screen, on_batch, merge)
