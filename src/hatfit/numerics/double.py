"""Arrays of double-double numbers."""

from dataclasses import dataclass

import numpy as np

from hatfit.numerics.types import Array, Floats


@dataclass(frozen=True, slots=True)
class Double:
    """An array of numbers, each the unevaluated sum ``high + low``: about 32 digits.

    `high` is the value rounded to float64. A `low` of None stands for zeros.
    """

    high: Floats
    low: Floats | None = None

    @staticmethod
    def of(values: Array) -> "Double":
        """Convert without loss. Dates count days since 1970, and other times count seconds."""
        return Double(np.asarray(values, dtype=np.float64))
