"""The Gram matrix of [1 Φ Y] in double-double: built from blocks, and merged from parts."""

from dataclasses import dataclass

import numpy as np

from hatfit.numerics.accumulate import EXACT, EXACT_WITH_LOW, NOT_FINITE, PLAIN, accumulate
from hatfit.numerics.arithmetic import (
    HIGH,
    Stack,
    add,
    add_row,
    divide,
    entries,
    entry,
    product,
    scale_row,
    scaled,
    set_entries,
    set_entry,
    square_root,
    stack,
)
from hatfit.numerics.block import Block
from hatfit.numerics.compile import kernel, routine, variable
from hatfit.numerics.fingerprint import Fingerprint, start_of
from hatfit.numerics.packing import scratch_for
from hatfit.numerics.scaling import FACTS, HIGHEST, LOWEST, NOISE, SCALE, SHIFT, SKIPPED, make_room
from hatfit.numerics.simd import BLOCK_ROWS, LANES, load
from hatfit.numerics.types import Indices, Matrix

# The error of a sum of products, relative to the two columns' norms. These allow for repeated
# values, whose roundings all lean one way. On varied data the error is 100 times smaller.
PLAIN_ERROR, EXACT_ERROR = 2.0**-51, 2.0**-93
ROUNDING = 2.0**-102  # The error of a few double-double operations.
_WORK_PER_CALL = 1 << 31  # Ctrl-C is noticed between calls.


@dataclass(slots=True)
class Gram:
    """All that least squares needs of some rows.

    The ones are already eliminated, so that offsets cost no digits and parts merge stably.

    Attributes
    ----------
    matrix
        Row 0 is √Σw times each column's weighted mean. The upper triangle of the rows below it
        holds the products of the centred and scaled columns. Further rows are scratch.
    facts
        Each column's scale, error and range: see `hatfit.numerics.scaling`.
    """

    size: int
    rows: int
    matrix: Stack
    facts: Matrix

    def copy(self) -> "Gram":
        """Return a copy that shares nothing."""
        return Gram(self.size, self.rows, self.matrix.copy(), self.facts.copy())

    def merged(self, other: "Gram") -> "Gram":
        """Return the Gram matrix of both sets of rows."""
        both = self.copy()
        both.rows += other.rows
        merge_into(both.matrix, both.facts, other.matrix, other.facts, self.size)
        return both

    def uncentred(self) -> "Gram":
        """Return the products about zero, as a model without an intercept needs them."""
        about_zero = self.copy()
        uncentre(about_zero.matrix, about_zero.facts, self.size)
        return about_zero

    def moments(self) -> Matrix:
        """Return the columns' weighted means, above their standard deviations."""
        high, scales = self.matrix[HIGH, : self.size, : self.size], self.facts[SCALE, : self.size]
        lengths = np.sqrt(np.maximum(np.r_[0.0, high.diagonal()[1:]], 0.0)) / scales
        return np.array([high[0] / high[0, 0], lengths / high[0, 0]])

    def extent(self) -> Matrix:
        """Return the least value of each dense column, above the greatest."""
        return self.facts[LOWEST : HIGHEST + 1]


class GramBuilder:
    """Sums the products of successive blocks.

    With ``exact=False``, products within a block are summed in float64, which is twice as fast.
    Its fingerprint covers the same columns as `hashing`, or else all.
    """

    def __init__(self, *, exact: bool = True, hashing: Fingerprint | None = None) -> None:
        self._exact, self._rows, self._hashes = exact, 0, start_of(hashing)
        self._earlier: Gram | None = None

    def add(self, block: Block) -> bool:
        """Add rows. Return False, and be of no further use, if a value is not finite."""
        table, width = block.table(weighted=True)
        sparse, start = block.sparse, 0
        if block.has_low or (self._exact and block.weights is not None):
            precision = EXACT_WITH_LOW
        else:
            precision = EXACT if self._exact else PLAIN
        scratch = scratch_for(width)
        step = (_WORK_PER_CALL // (width * width * BLOCK_ROWS) + 1) * BLOCK_ROWS
        while start < block.rows:
            end = min(block.rows, start + step)
            if not self._rows:
                self._dense, self._size, self._places = width, width + sparse.width, block.places
                self._sums = stack(self._size + 3, self._size)
                self._facts = np.zeros((FACTS, self._sums.shape[2]))
            stop = accumulate(
                table, width, start, end, block.weighting, precision,
                sparse.starts, sparse.columns, sparse.values,
                scratch, np.empty(width + 1, np.int64), self._sums, self._facts, self._hashes,
            )  # fmt: skip
            if stop == NOT_FINITE:
                return False
            self._rows, start = self._rows + stop - start, stop
            if stop < end:  # Go on with new shifts.
                self._earlier, self._rows = self.finish(), 0
        return True

    @property
    def fingerprint(self) -> Fingerprint:
        """The fingerprint of the rows so far."""
        return Fingerprint.read(self._hashes)

    def finish(self) -> Gram | None:
        """Return the result, or None if there were no rows."""
        if not self._rows:
            return self._earlier
        sums, facts = self._sums, self._facts
        if self._places is not None or self._dense < self._size:
            places = np.arange(self._size) if self._places is None else self._places
            sums = np.zeros(sums.shape)
            reorder(self._sums, self._dense, places, sums)
            facts[:, places] = facts[:, : self._size].copy()
        centre(sums, facts, self._size, EXACT_ERROR if self._exact else PLAIN_ERROR)
        gram = Gram(self._size, self._rows - int(facts[SKIPPED, 0]), sums, facts)
        return gram if self._earlier is None else self._earlier.merged(gram)


@kernel
def reorder(sums: Stack, dense: int, places: Indices, out: Stack) -> None:
    """Move sums whose sparse columns come last to their `places` in the upper triangle."""
    for i in range(len(places)):
        for j in range(i, len(places)):
            value = entry(sums, j, i) if i < dense <= j else entry(sums, i, j)
            set_entry(out, min(places[i], places[j]), max(places[i], places[j]), value)


@kernel
def centre(sums: Stack, facts: Matrix, size: int, error: float) -> None:
    """Take one step of Cholesky on the ones, then undo the shifts and scales in that row."""
    if sums[HIGH, 0, 0] == 0.0:
        return
    root = square_root(add(entry(sums, 0, 0), (0.0, 0.0)))
    scale_row(sums, 0, divide((1.0, 0.0), root), size)
    root = scaled(root, 1.0 / facts[SCALE, 0])
    for i in range(1, size):
        facts[NOISE, i] = error * sums[HIGH, i, i]
        add_row(sums, i, scaled(entry(sums, 0, i), -1.0), sums, variable(0), i, size)
    for j in range(1, size):
        unscaled = scaled(entry(sums, 0, j), 1.0 / facts[SCALE, j])
        set_entry(sums, 0, j, add(unscaled, product(root, (facts[SHIFT, j], 0.0))))
    set_entry(sums, 0, 0, root)


@kernel
def merge_into(matrix: Stack, facts: Matrix, other: Stack, other_facts: Matrix, size: int) -> None:
    """Rotate the two top rows into one. What is left over is the spread between their means."""
    for j in range(1, size):
        make_room(matrix, variable(1), size, facts, j, 2.0**127 / other_facts[SCALE, j])
        facts[LOWEST, j] = min(facts[LOWEST, j], other_facts[LOWEST, j])
        facts[HIGHEST, j] = max(facts[HIGHEST, j], other_facts[HIGHEST, j])
    for j in range(size):
        set_entry(matrix, size, j, (0.0, 0.0))
    if other[HIGH, 0, 0] > 0.0:
        unit = (max(matrix[HIGH, 0, 0], other[HIGH, 0, 0]), 0.0)
        a, b = divide(entry(matrix, 0, 0), unit), divide(entry(other, 0, 0), unit)
        length = square_root(add(product(a, a), product(b, b)))
        cosine, sine = divide(a, length), divide(b, length)
        for j in range(size):
            u, v = entry(matrix, 0, j), entry(other, 0, j)
            set_entry(matrix, 0, j, add(product(cosine, u), product(sine, v)))
            set_entry(matrix, size, j, add(product(cosine, v), scaled(product(sine, u), -1.0)))
    add_outer(matrix, facts, size, EXACT_ERROR)
    for i in range(1, size):
        ratio = facts[SCALE, i] / other_facts[SCALE, i]
        facts[NOISE, i] += other_facts[NOISE, i] * ratio * ratio
        for j in range(i - i % LANES, size, LANES):
            ratios = ratio * (load(facts, (SCALE, j)) / load(other_facts, (SCALE, j)))
            term = scaled(entries(other, i, j), ratios)
            set_entries(matrix, i, j, add(entries(matrix, i, j), term))


@kernel
def uncentre(matrix: Stack, facts: Matrix, size: int) -> None:
    """Add the products of the means back, and clear their row."""
    for j in range(size):
        set_entry(matrix, size, j, entry(matrix, 0, j))
        set_entry(matrix, 0, j, (0.0, 0.0))
    add_outer(matrix, facts, size, ROUNDING)


@routine
def add_outer(matrix: Stack, facts: Matrix, size: int, error: float) -> None:
    """Add to the products those of the unscaled vector in the first scratch row."""
    for j in range(1, size):
        value = entry(matrix, size, j)
        make_room(matrix, variable(1), size, facts, j, abs(value[0]))
        set_entry(matrix, size, j, scaled(value, facts[SCALE, j]))
        facts[NOISE, j] += error * matrix[HIGH, size, j] * matrix[HIGH, size, j]
    for i in range(1, size):
        add_row(matrix, i, entry(matrix, size, i), matrix, size, i, size)
