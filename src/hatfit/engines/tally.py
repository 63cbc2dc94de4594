"""The first pass over a batch: its Gram matrix, and an account of its rows."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from math import isfinite

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.design import Design
from hatfit.design.learning import require_finite
from hatfit.design.levels import LevelError
from hatfit.design.screen import Screen, is_clean
from hatfit.errors import DataError
from hatfit.numerics.block import COMPLETE, Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram, GramBuilder
from hatfit.numerics.types import Matrix

_FEW_ROWS = 2_048  # Looking for gaps in so few rows costs less than a second attempt would.


@dataclass(slots=True)
class Sample:
    """An account of the rows.

    Attributes
    ----------
    rows, incomplete, weightless
        How many were used, left out for a missing value, and left out for a zero weight.
    log_weights
        Σ log w, which the likelihood needs.
    ranges
        For each numeric input, a row of least values above a row of greatest ones.
    """

    rows: int = 0
    incomplete: int = 0
    weightless: int = 0
    log_weights: float = 0.0
    ranges: Mapping[str, Matrix] = field(default_factory=dict)

    def merged(self, other: "Sample") -> "Sample":
        """Return the account of both sets of rows."""
        ranges = {**self.ranges, **other.ranges}
        for name in self.ranges.keys() & other.ranges.keys():
            a, b = self.ranges[name], other.ranges[name]
            ranges[name] = np.array([np.fmin(a[0], b[0]), np.fmax(a[1], b[1])])
        return Sample(
            self.rows + other.rows,
            self.incomplete + other.incomplete,
            self.weightless + other.weightless,
            self.log_weights + other.log_weights,
            ranges,
        )


@dataclass(frozen=True, slots=True)
class Tally:
    """What one pass learns. Its sample has the ranges that the Gram matrix does not."""

    gram: Gram | None
    sample: Sample

    def merged(self, other: "Tally") -> "Tally":
        """Return the tally of both sets of rows."""
        return Tally(merged_grams(self.gram, other.gram), self.sample.merged(other.sample))

    def full_sample(self, design: Design) -> Sample:
        """Return the sample with the ranges of all inputs."""
        sample, gram = self.sample, self.gram
        if gram is None:
            return sample
        extent = gram.extent()
        ranges = {name: extent[:, at] for name, at in design.direct.items()}
        ranges.update(sample.ranges)
        return Sample(sample.rows, sample.incomplete, sample.weightless, sample.log_weights, ranges)


def merged_grams(a: Gram | None, b: Gram | None) -> Gram | None:
    """Merge the Gram matrices of two sets of rows. An empty set has none."""
    return a.merged(b) if a and b else a or b


def may_trust(design: Design, screen: Screen) -> bool:
    """Tell whether every gap that the screen looks for would show as NaN in the design."""
    return not (screen.expressions or screen.others) and design.reads.issuperset(screen.columns)


def tally(design: Design, screen: Screen, batch: Batch, *, exact: bool, trusting: bool) -> Tally:
    """Sum up a batch.

    With `trusting`, the rows are first taken as they come. The kernel notices any value that is
    not finite at no cost, and only then are they screened. Where the columns are the data's own,
    so that a NaN can only be a missing value, the kernel leaves such rows out itself.
    """
    may_skip = trusting and screen.drop and design.is_raw
    skips_at_once = may_skip and len(batch) < _FEW_ROWS
    try:
        found = _trusted(design, batch, exact, skipping=skips_at_once) if trusting else None
        if found is None and may_skip and not skips_at_once:
            found = _trusted(design, batch, exact, skipping=True)
        if found is not None:
            return found
    except LevelError:  # The level may be in a row that is left out.
        pass
    builder = GramBuilder(exact=exact)

    def add(used: Batch) -> Block | None:
        block = design.block(used)
        return block if builder.add(block) else None

    parts = batch.slices(design.slice_rows(copied=True))
    sample = screened_pass(design, screen, parts, add, design.indirect)
    return Tally(builder.finish(), sample)


def screened_pass(
    design: Design,
    screen: Screen,
    parts: Iterable[Batch],
    add: Callable[[Batch], Block | None],
    inputs: Collection[str],
) -> Sample:
    """Hand the rows that pass the screen to `add`, and return the account of all of them.

    `add` returns the block that it made, or None if a value in it is not finite.
    """
    sample = Sample()
    for part in parts:
        screened = screen.apply(part)
        sample = sample.merged(Sample(0, screened.incomplete, screened.weightless))
        if len(used := screened.batch):
            if (block := add(used)) is None:
                raise not_finite(design, used)
            sample = sample.merged(_account(design, block, used, inputs))
    return sample


def _trusted(design: Design, batch: Batch, exact: bool, *, skipping: bool) -> Tally | None:
    builder, sample = GramBuilder(exact=exact), None
    for part in batch.slices(design.slice_rows(copied=False)):
        if design.indirect and not all(is_clean(part.columns[name]) for name in design.indirect):
            return None
        block = design.block(part)
        block.weighting = COMPLETE if skipping else block.weighting
        own = _account(design, block, part, design.indirect)
        if not (isfinite(own.log_weights) and builder.add(block)):
            return None
        sample = own if sample is None else sample.merged(own)
    if (gram := builder.finish()) is None or sample is None:
        return None
    sample.rows, sample.incomplete = gram.rows, sample.rows - gram.rows
    return Tally(gram, sample)


def _account(design: Design, block: Block, batch: Batch, inputs: Iterable[str]) -> Sample:
    """Count a block's rows, and find the ranges of those `inputs` that are dense and numeric."""
    ranges = {}
    for name in inputs:
        if isinstance(column := batch.columns[name], np.ndarray):
            values = Double.of(column).high.reshape(len(column), -1)
            ranges[name] = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    if design.weights is None or block.weights is None:
        return Sample(block.rows, 0, 0, 0.0, ranges)
    return Sample(block.rows, 0, 0, design.weights.log_total(block.weights), ranges)


def not_finite(design: Design, batch: Batch) -> DataError:
    """Find the computed column that is not finite in screened rows, and say where."""
    names = design.names[design.intercept :] + design.response_names
    for part in batch.slices(256):
        with np.errstate(all="ignore"):
            matrix = design.block(part).in_full()[:, 1:]
        for j in np.flatnonzero(~np.isfinite(matrix).all(axis=0)):
            require_finite(names[j], matrix[:, j], part)
    return DataError(
        f"the weighted values overflow from {batch.place(0)} on. Measure them in larger units."
    )
