"""The least and the greatest value in each column of a sparse matrix."""

import numpy as np

from hatfit.numerics.block import Sparse
from hatfit.numerics.compile import kernel
from hatfit.numerics.types import Indices, Matrix, Vector

# Ranges serve intervals, whose M × M factor would need half a terabyte beyond this.
MOST_COLUMNS = 1 << 16


def sparse_ranges(sparse: Sparse) -> Matrix:
    """Return a row of least values above a row of greatest ones. The zeros count."""
    facts = np.tile([np.inf, -np.inf, 0.0], (sparse.width, 1))
    _note(sparse.columns, sparse.values[0], facts)
    least, greatest, entries = facts.T
    has_zero = entries < len(sparse.starts) - 1
    widened = np.minimum(least, 0.0), np.maximum(greatest, 0.0)
    return np.where(has_zero, widened, (least, greatest))


@kernel
def _note(columns: Indices, values: Vector, facts: Matrix) -> None:
    """Update each column's row of facts: its least entry, its greatest, and their number."""
    for k in range(len(columns)):
        j, value = columns[k], values[k]
        facts[j, 0], facts[j, 1] = min(facts[j, 0], value), max(facts[j, 1], value)
        facts[j, 2] += 1.0
