"""Some rows of a least-squares problem, in the form that kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hatfit.numerics.arithmetic import (
    HIGH,
    LOW,
    Stack,
    divide,
    set_entries,
    square_root,
)
from hatfit.numerics.compile import routine
from hatfit.numerics.double import Double
from hatfit.numerics.packing import address_table, whole_registers
from hatfit.numerics.simd import LANES, broadcast, lane_max, load
from hatfit.numerics.types import Floats, Indices, Matrix, Vector

# What the numbers in `Block.weights` are: weights w, standard deviations 1/√w, or √w itself.
# A root may be negative, since a whitened row c [1, z] has the root c.
WEIGHTS, SIGMAS, ROOTS = range(3)
COMPLETE = 3  # In place of weights, for a Gram matrix: a row counts unless it holds a NaN.


@dataclass(frozen=True, slots=True, eq=False)
class Sparse:
    """Columns that are mostly zero, such as a factor's, stored row by row.

    Row r has the entries ``starts[r]`` to ``starts[r + 1]`` of `columns` and `values`, in distinct
    columns. An entry whose column is negative is skipped.
    """

    width: int
    starts: Indices
    columns: Indices
    values: Floats  # High parts on top of low parts.


NO_SPARSE = Sparse(0, np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((2, 0)))


@dataclass(slots=True)
class Block:
    """Rows of [1 Φ Y]: a column of ones, the design's columns, then any responses.

    The ones are always there, and always first, whether or not the model has an intercept.

    Attributes
    ----------
    dense
        The other dense columns, as vectors or matrices that are read where they lie.
    places
        Where each column belongs in [1 Φ Y], listing the ones, the dense columns and then the
        sparse ones. None means in that order.
    """

    rows: int
    dense: Sequence[Double]
    weights: Vector | None = None
    weighting: int = ROOTS
    sparse: Sparse = NO_SPARSE
    places: Indices | None = None

    def table(self, *, weighted: bool) -> tuple[Indices, int]:
        """Return the dense columns' addresses and count, with any weights in place of the ones."""
        first = Double(self.weights) if weighted and self.weights is not None else None
        return address_table([first, *self.dense])

    @property
    def has_low(self) -> bool:
        """Whether any dense column carries a low part."""
        return any(part.low is not None for part in self.dense)

    def in_full(self) -> Matrix:
        """Return the columns, the ones included, as an ordinary matrix."""
        sparse = self.sparse
        parts = [np.ones(self.rows), *(part.high for part in self.dense)]
        if sparse is not NO_SPARSE:
            entries, used = np.zeros((self.rows, sparse.width)), sparse.columns >= 0
            rows = np.repeat(np.arange(self.rows), np.diff(sparse.starts))
            entries[rows[used], sparse.columns[used]] = sparse.values[0, used]
            parts.append(entries)
        matrix = np.column_stack(parts)
        return matrix if self.places is None else matrix[:, np.argsort(self.places)]

    def roots(self) -> Vector:
        """Return each row's √w."""
        if self.weights is None:
            return np.ones(self.rows)
        if self.weighting == ROOTS:
            return self.weights
        return np.sqrt(self.weights) if self.weighting == WEIGHTS else 1.0 / self.weights


@routine
def take_roots(block: Stack, rows: int, weighting: int) -> float:
    """Turn the first packed column into √w, zero beyond the last row. Return the largest size."""
    largest = zero = broadcast(0.0)
    for r in range(0, rows, LANES):
        root = load(block, (HIGH, 0, r)), zero
        if weighting == WEIGHTS:
            root = square_root(root)
        elif weighting == SIGMAS:
            root = divide((1.0, 0.0), root)
        set_entries(block, 0, r, root)
        largest = max(largest, max(root[0], -root[0]))
    for r in range(rows, whole_registers(rows)):
        block[HIGH, 0, r] = block[LOW, 0, r] = 0.0
    return lane_max(largest)  # type: ignore[no-any-return]
