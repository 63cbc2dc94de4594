"""How much each row counts."""

from dataclasses import dataclass

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.variables import numbers
from hatfit.errors import DataError
from hatfit.formula.syntax import Name
from hatfit.numerics.block import SIGMAS, WEIGHTS
from hatfit.numerics.types import Mask, Vector

# The keys under which arrays of the user's join the columns of the data.
WEIGHTS_KEY, SIGMA_KEY = "(weights)", "(sigma)"


@dataclass(frozen=True, slots=True)
class Weights:
    """Relative precisions, or with `known` the standard deviations themselves.

    `source` is a column's name, or one number for all rows.
    """

    source: str | float
    known: bool

    @property
    def option(self) -> str:
        """The option that the user gave."""
        return "sigma" if self.known else "weights"

    @property
    def weighting(self) -> int:
        """What kernels call this kind of weight."""
        return SIGMAS if self.known else WEIGHTS

    def values(self, batch: Batch) -> Vector:
        """Return each row's weight or sigma, as the user gave it."""
        if isinstance(self.source, str):
            return numbers(Name(self.source), batch, {}).high
        return np.broadcast_to(self.source, len(batch))

    def log_total(self, values: Vector) -> float:
        """Return Σ log w, which is finite only if all the values are valid and none is zero."""
        with np.errstate(all="ignore"):
            return float(np.log(values).sum()) * (-2.0 if self.known else 1.0)

    def zeros(self, batch: Batch) -> Mask:
        """Return the rows that a zero weight removes, and refuse any invalid value."""
        values = self.values(batch)
        invalid = ((values <= 0) if self.known else (values < 0)) | np.isinf(values)
        if invalid.any():
            row, rule = int(invalid.argmax()), "positive" if self.known else "zero or positive"
            raise DataError(
                f"{self.option} is {values[row]:g} in {batch.place(row)}. "
                f"It must be finite, and {rule}."
            )
        return values == 0  # type: ignore[no-any-return]
