"""Integers beyond 2⁵³ where no integer array can hold them: beside a gap, or beside a float.

Such a column is a *pair* array: double-double numbers stored as complex128, with the high part as
the real part and the low part as the imaginary one. NumPy then slices, sorts and compares them
exactly, and NaN marks a gap as it does among floats. A user's complex numbers are refused where
they enter, so a complex column is always a pair array.
"""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

from hatfit.errors import DataError
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Mask

EXACT_BELOW = 2.0**53  # Every smaller integer is a float64.


def is_pairs(values: Array) -> bool:
    """Tell whether a column is a pair array."""
    return values.dtype.kind == "c"


def packed(numbers: Double) -> Array:
    """Return numbers as pairs, or as float64 if they have no low part."""
    if numbers.low is None:
        return numbers.high
    pairs = numbers.high.astype(np.complex128)
    pairs.imag = numbers.low
    return pairs


def with_gaps(values: Array, missing: Mask) -> Array:
    """Return numbers with NaN in the `missing` places, and with every digit in the others.

    Examples
    --------
    >>> with_gaps(np.array([1, 2]), np.array([False, True]))
    array([ 1., nan])
    >>> python_numbers(with_gaps(np.array([2**60 + 1, 2]), np.array([False, True])))
    [1152921504606846977, nan]
    """
    return np.where(missing, np.nan, _widened(values)) if missing.any() else values


def in_one_type(parts: Sequence[Array]) -> Sequence[Array]:
    """Return arrays that NumPy can join without rounding an integer to a float."""
    if len({part.dtype for part in parts}) < 2 or any(p.dtype.kind in "mM" for p in parts):
        return parts
    return parts if np.result_type(*parts).kind in "iub" else list(map(_widened, parts))


def _widened(values: Array) -> Array:
    return packed(Double.of(values)) if values.dtype.kind in "iu" else values


def from_python(values: Sequence[Any]) -> Array:
    """Return Python numbers as floats, or as pairs if a large integer is among them."""
    high = np.array(values, np.float64)
    large = np.flatnonzero(is_large(high)).tolist()
    exact = [row for row in large if isinstance(values[row], Integral | Decimal)]
    if not exact:
        return high
    low = np.zeros(len(high))
    low[exact] = [int(values[row]) - int(high[row]) for row in exact]
    return packed(Double(high, low))


def is_large(values: Array) -> Mask:
    """Tell which floats are so large that they may be rounded integers."""
    sizes = np.abs(values)
    return np.asarray((sizes >= EXACT_BELOW) & (sizes < np.inf))


def require_unrounded(labels: Array, owner: str) -> None:
    """Refuse labels that look like long identifiers which have been through a float."""
    if labels.dtype.kind != "f":
        return
    for label in np.unique(labels[is_large(labels)]).tolist():
        if float(f"{label:.15g}") != label:  # A round number such as 1e18 is no identifier.
            raise rounded_labels(owner)


def rounded_labels(owner: str) -> DataError:
    """Return the error for identifiers that a float may have made equal."""
    return DataError(
        f"{owner} has numbers of 16 digits or more, which as floats may merge different groups.\n"
        '  Give it as text or as integers. In pandas, the type "Int64" allows missing values.'
    )


def python_numbers(values: Array) -> list[Any]:
    """Return a column as Python values. The large numbers of a pair array become integers."""
    if not is_pairs(values):
        return list(values.tolist())
    return [
        int(pair.real) + int(pair.imag) if EXACT_BELOW <= abs(pair.real) < np.inf else pair.real
        for pair in values.tolist()
    ]
