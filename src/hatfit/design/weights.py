"""How much each row counts."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from hatfit.data.source import Batch, Column
from hatfit.design.variables import numbers
from hatfit.errors import DataError, OptionError
from hatfit.formula.syntax import Name
from hatfit.numerics.block import SIGMAS, WEIGHTS
from hatfit.numerics.types import Array, Mask, Vector

# The keys under which arrays of the user's join the columns of the data.
WEIGHTS_KEY, SIGMA_KEY = "(weights)", "(sigma)"
_MANY = 4_096  # Rows.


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
        if len(values) > _MANY and 2.0**-60 < values.min() <= values.max() < 2.0**60:
            # Without AVX-512, a logarithm for each row would be a fifth of a narrow fit.
            products = values[len(values) % 16 :].reshape(16, -1).prod(axis=0)
            values = np.concatenate([values[: len(values) % 16], products])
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
        return np.equal(values, 0)


def chosen(weights: Any, sigma: Any) -> tuple[str, Any] | None:
    """Return the key and the value of whichever option was given."""
    if sigma is None:
        return None if weights is None else (WEIGHTS_KEY, weights)
    if weights is not None:
        raise OptionError(
            "give weights or sigma, not both. Use sigma if the standard deviations are known, "
            "and weights if only their ratios are."
        )
    return SIGMA_KEY, sigma


def weights_of(
    key: str, given: Any, read: Callable[..., Array]
) -> tuple[Weights, dict[str, Column]]:
    """Return the rule for a column's name, a number or an array, and any array under its key.

    `read` is `as_numbers`, or `as_rows` if an array may stay on its device.
    """
    known = key == SIGMA_KEY
    if isinstance(given, str):
        return Weights(given, known), {}
    name = key.strip("()")
    values = read(given, name, allow_masked=True)
    if values.ndim:
        return Weights(key, known), {key: one_each(name, values)}
    if not 0 < float(values) < inf:
        raise DataError(f"{name} is {float(values):g}. It must be finite, and positive.")
    return Weights(float(values), known), {}


def one_each(name: str, values: Array) -> Array:
    """Return a vector or a single column as a vector."""
    if values.ndim == 2 and values.shape[1] != 1:
        raise DataError(f"{name} has shape {values.shape}, but must be one number for each row.")
    return values.reshape(-1)
