"""The first pass over a batch: its Gram matrix, and an account of its rows."""

from collections.abc import Callable, Collection, Iterable, Mapping
from math import isfinite
from typing import NamedTuple

import numpy as np

from hatfit.basis.custom import CustomFunctions
from hatfit.data.source import Batch, Labels
from hatfit.design.counts import as_count, total
from hatfit.design.design import Design
from hatfit.design.learning import require_finite
from hatfit.design.levels import LevelError
from hatfit.design.screen import Screen, Screened, is_clean
from hatfit.design.variables import numbers
from hatfit.engines.sparse_ranges import MOST_COLUMNS, sparse_ranges
from hatfit.errors import DataError
from hatfit.formula.syntax import Name
from hatfit.numerics.block import COMPLETE, Block
from hatfit.numerics.double import Double
from hatfit.numerics.fingerprint import Fingerprint, fingerprint_of
from hatfit.numerics.gram import Gram, GramBuilder
from hatfit.numerics.types import Matrix

_FEW_ROWS = 2_048  # Looking for gaps in so few rows costs less than a second attempt would.


class Sample(NamedTuple):
    """An account of the rows.

    Attributes
    ----------
    rows, incomplete, zero_weight
        How many were used, left out for a missing value, and left out for a zero weight.
    log_weights
        Σ log w, which the likelihood needs.
    ranges
        For each numeric input, a row of least values above a row of greatest ones.
    fingerprint
        Of the rows that were used, or None if it was not taken.
    excluded
        How many rows were outside the subset, or had a count of zero.
    copies
        The sum of the used rows' counts, or zero if they have none.
    """

    rows: int = 0
    incomplete: int = 0
    zero_weight: int = 0
    log_weights: float = 0.0
    ranges: Mapping[str, Matrix] = {}
    fingerprint: Fingerprint | None = None
    excluded: int = 0
    copies: float = 0

    @staticmethod
    def left_out_of(screened: Screened) -> "Sample":
        """Return the account of the rows that a screen left out."""
        return Sample(0, screened.incomplete, screened.zero_weight, excluded=screened.excluded)

    @property
    def nobs(self) -> int:
        """The number of observations: the rows that were used, with all their copies.

        It is a fraction only in an accumulator that forgets.
        """
        return self.copies or self.rows  # type: ignore[return-value]

    @property
    def is_counted(self) -> bool:
        """Whether the rows stand for some other number of observations."""
        return self.nobs != self.rows

    @property
    def left_out(self) -> int:
        """The number of rows that were not used, for any reason."""
        return self.incomplete + self.zero_weight + self.excluded

    def merged(self, later: "Sample") -> "Sample":
        """Return the account of these rows and of some later ones."""
        ranges = {**self.ranges, **later.ranges}
        for name in self.ranges.keys() & later.ranges.keys():
            a, b = self.ranges[name], later.ranges[name]
            ranges[name] = np.array([np.fmin(a[0], b[0]), np.fmax(a[1], b[1])])
        ours, theirs = self.fingerprint, later.fingerprint
        return Sample(
            self.rows + later.rows,
            self.incomplete + later.incomplete,
            self.zero_weight + later.zero_weight,
            self.log_weights + later.log_weights,
            ranges,
            ours.followed_by(theirs) if ours and theirs else ours or theirs,
            self.excluded + later.excluded,
            (self.copies or later.copies) and self.nobs + later.nobs,
        )


class CrossProducts(NamedTuple):
    """What the first pass learns: the sufficient statistics of some rows.

    Attributes
    ----------
    gram
        None if no row was used. Its `rows` include the copies that counts stand for.
    sample
        It has only the ranges that the Gram matrix does not. See `full_sample`.
    exact
        False if any products were summed in float64, or on a device.
    """

    gram: Gram | None
    sample: Sample
    exact: bool = True

    def merged(self, later: "CrossProducts") -> "CrossProducts":
        """Return the cross-products of these rows and of some later ones."""
        gram, sample = merged_grams(self.gram, later.gram), self.sample.merged(later.sample)
        return CrossProducts(gram, sample, self.exact and later.exact)

    def full_sample(self, design: Design) -> Sample:
        """Return the sample with the ranges of all inputs."""
        sample, gram = self.sample, self.gram
        if gram is None:
            return sample
        return Sample(*sample[:4], {**direct_ranges(design, gram), **sample.ranges}, *sample[5:])


def direct_ranges(design: Design, gram: Gram) -> dict[str, Matrix]:
    """Return the ranges of the inputs that are columns of the design as they stand."""
    extent = gram.extent()
    return {name: extent[:, at] for name, at in design.direct.items()}


def hashing(design: Design) -> Fingerprint | None:
    """Say which of a design's dense columns its fingerprint covers, unless that is all of them.

    It leaves out several responses, as each reads its rows again without the others, and a user's
    own basis, whose last bits may depend on the size of a batch. A change in those still shows in
    the residual sum of squares.
    """
    responses = design.size - design.predictors
    if responses == 1 and not design.has_basis:
        return None
    variables = (variable for term in design.terms for variable in term.variables)
    custom = any(isinstance(getattr(v, "functions", None), CustomFunctions) for v in variables)
    end = design.dense_size - responses
    return Fingerprint(first=end if custom else 0, stop=end + (responses == 1))


def merged_grams(a: Gram | None, b: Gram | None) -> Gram | None:
    """Merge the Gram matrices of two sets of rows. An empty set has none."""
    return a.merged(b) if a and b else a or b


def _may_trust(design: Design, screen: Screen) -> bool:
    """Tell whether every gap that the screen looks for would show as NaN in the design."""
    if screen.expressions or screen.others or screen.subset or design.counts:
        return False
    return design.reads.issuperset(screen.columns)


def sum_up(
    design: Design, screen: Screen, exact: bool, like: Fingerprint | None, batch: Batch
) -> CrossProducts:
    """Sum up a batch, with a fingerprint of the same columns as `like`.

    Where that is safe, the rows are first taken as they come. The kernel notices any value that is
    not finite at no cost, and only then are they screened. Where the columns are the data's own,
    so that a NaN can only be a missing value, the kernel leaves such rows out itself.
    """
    trusting = _may_trust(design, screen)
    may_skip = trusting and screen.drop and design.is_raw
    skips_at_once = may_skip and len(batch) < _FEW_ROWS
    try:
        found = _trusted(design, batch, exact, like, skips_at_once) if trusting else None
        if found is None and may_skip and not skips_at_once:
            found = _trusted(design, batch, exact, like, skipping=True)
        if found is not None:
            return found
    except LevelError:  # The level may be in a row that is left out.
        pass
    builder = GramBuilder(exact=exact, hashing=like)

    def add(used: Batch) -> Block | None:
        block = design.block(used)
        return block if builder.add(block) else None

    parts = batch.slices(design.slice_rows(copied=True))
    sample = screened_pass(design, screen, parts, add, design.indirect, hashed=False)
    if (gram := builder.finish()) is not None:
        gram.rows = max(sample.rows, int(sample.nobs))
    return CrossProducts(gram, sample._replace(fingerprint=builder.fingerprint), exact)


def screened_pass(
    design: Design,
    screen: Screen,
    parts: Iterable[Batch],
    add: Callable[[Batch], Block | None],
    inputs: Collection[str],
    *,
    hashed: bool = True,
) -> Sample:
    """Hand the rows that pass the screen to `add`, and return the account of all of them.

    `add` returns the block that it made, or None if a value in it is not finite.
    """
    sample, like = Sample(), hashing(design)
    for part in parts:
        screened = screen.apply(part)
        sample = sample.merged(Sample.left_out_of(screened))
        if len(used := screened.batch):
            if (block := add(used)) is None:
                raise not_finite(design, used)
            own = _account(design, block, used, inputs)
            fingerprint = fingerprint_of(block, like) if hashed else None
            sample = sample.merged(own._replace(fingerprint=fingerprint))
    return sample


def _trusted(
    design: Design, batch: Batch, exact: bool, like: Fingerprint | None, skipping: bool
) -> CrossProducts | None:
    builder, sample = GramBuilder(exact=exact, hashing=like), None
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
    counts = gram.rows, sample.rows - gram.rows, 0
    sample = Sample(*counts, sample.log_weights, sample.ranges, builder.fingerprint)
    return CrossProducts(gram, sample, exact)


def _account(design: Design, block: Block, batch: Batch, inputs: Iterable[str]) -> Sample:
    """Count a block's rows, and find the ranges of those `inputs` that are numeric."""
    ranges = {}
    for name in inputs:
        column = batch.columns[name]
        if isinstance(column, Labels) and design.inputs.get(name) == "whole":  # Booleans in X.
            column = numbers(Name(name), batch, {}).high
        if isinstance(column, np.ndarray):
            values = Double.of(column).high.reshape(len(column), -1)
            ranges[name] = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        elif name == design.sparse_input and block.sparse.width <= MOST_COLUMNS:
            ranges[name] = sparse_ranges(block.sparse)
    weights = design.weights
    if (counts := design.copies(batch)) is not None:
        logs = 0.0 if weights is None else float(total(weights.logs(weights.values(batch)), counts))
        return Sample(block.rows, 0, 0, logs, ranges, copies=as_count(counts.sum()))
    if weights is None or block.weights is None:
        return Sample(block.rows, 0, 0, 0.0, ranges)
    return Sample(block.rows, 0, 0, weights.log_total(block.weights), ranges)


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
