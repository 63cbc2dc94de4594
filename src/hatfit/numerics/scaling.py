"""What a Gram matrix records about each column, and how columns are kept in range.

Squaring doubles the exponent, so a column beyond about 1e±40 is multiplied by a power of two
first. That is exact. Ordinary columns have the scale 1 and are never touched.
"""

from hatfit.numerics.arithmetic import HIGH, LOW, Stack, entry, scaled, set_entry
from hatfit.numerics.compile import routine
from hatfit.numerics.types import Matrix

# The rows of `facts`, which has a column for each column of the data.
SCALE = 0  # The power of two that the column was multiplied by.
NOISE = 1  # Entry (i, j) of the scaled matrix is off by at most about √(noise[i] noise[j]).
SHIFT = 2  # What was subtracted from the column while its products were summed.
LOWEST, HIGHEST = 3, 4  # The range of the column's values.
SKIPPED = 5  # In column 0 alone: how many rows were left out for holding a NaN.
FACTS = 6

FIRST_SCALE = 2.0**768  # A column starts here, and its scale only ever falls.
LARGEST = 2.0**128
_STEP = 2.0**-256


@routine
def make_room(matrix: Stack, first: int, stop: int, facts: Matrix, j: int, peak: float) -> None:
    """Lower column j's scale until `peak` fits, and with it the products from `first` to `stop`."""
    while peak * facts[SCALE, j] > LARGEST and facts[SCALE, j] * FIRST_SCALE > 1.0:
        facts[SCALE, j] *= _STEP
        facts[NOISE, j] *= _STEP * _STEP
        for k in range(first, stop if matrix[HIGH, j, j] or matrix[LOW, j, j] else first):
            set_entry(matrix, j, k, scaled(entry(matrix, j, k), _STEP))
            set_entry(matrix, k, j, scaled(entry(matrix, k, j), _STEP))
