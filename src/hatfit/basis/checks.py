"""Checks on the options of a basis, and on the constants of a saved one."""

from collections.abc import Sequence
from dataclasses import fields
from reprlib import repr as brief
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from hatfit.arguments import invalid, whole
from hatfit.errors import DataError, OptionError
from hatfit.numerics.types import Floats

MAX_FUNCTIONS = 10_000

Centers: TypeAlias = int | ArrayLike


def count(name: str, value: object, least: int, most: int) -> int:
    """Return an option that must be a whole number from `least` to `most`, such as 3 or 3.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return whole(name, value, least, most)


def numbers(name: str, value: object, *, dimensions: int) -> Floats:
    """Return an option that must be finite numbers, with at most so many dimensions."""
    array = _finite(value)
    if array is None or array.ndim > dimensions:
        wanted = ("one finite number", "a list of finite numbers", "a table of finite numbers")
        # A time cannot be converted here: its unit depends on the data, which may be dates or not.
        timed = any(word in repr(value).lower() for word in ("date", "time"))
        units = " Dates count days since 1970, and other times count seconds." if timed else ""
        raise OptionError(f"{name} must be {wanted[dimensions]}, not {brief(value)}.{units}")
    return array


def positive(name: str, value: object, *, dimensions: int = 0) -> Any:
    """Return an option that must be a positive number, or a tuple of them."""
    array = numbers(name, value, dimensions=dimensions)
    if not array.size or not is_positive(array):
        raise invalid(name, "positive", value)
    return frozen(array)


def count_or_centers(name: str, value: object, *, dimensions: int) -> Any:
    """Return an option that is either a number of centres or their positions."""
    if np.isscalar(value) or value is None:
        return count(f"{name}, unless it is a list of positions,", value, 1, MAX_FUNCTIONS)
    array = np.atleast_1d(numbers(name, value, dimensions=dimensions))
    count(f"the length of {name}", len(array) if array.size else 0, 1, MAX_FUNCTIONS)
    return frozen(array)


def frozen(array: Floats) -> Any:
    """Return an array as nested tuples, which compare, hash and print as plain values."""
    return tuple(map(frozen, array)) if array.ndim > 1 else _flat(array)


def settle(record: object, **values: object) -> None:
    """Replace fields of a frozen dataclass with their checked forms, while it is being built."""
    for name, value in values.items():
        object.__setattr__(record, name, value)


def is_positive(values: Floats | float) -> bool:
    """Tell whether all the values are positive, with finite reciprocals."""
    return bool(np.all(np.asarray(values) >= np.finfo(np.float64).tiny))


def require(holds: object, fact: str) -> None:
    """Refuse the constants of a basis unless a fact holds of them."""
    if not holds:
        raise DataError(f"the constants of a basis are invalid: {fact}.")


def constants(name: str, value: object, dimensions: int) -> Floats:
    """Return a private copy of stored constants, which must be finite and of these dimensions."""
    array = _finite(value)
    valid = array is not None and array.ndim == dimensions
    require(valid, f"{name} must be finite numbers in {dimensions} dimensions")
    return np.array(array, order="C")


def stretches(value: object, functions: int) -> Any:
    """Return stored factors on the widths: one for all the functions, or one for each."""
    array = _finite(value)
    valid = array is not None and array.shape in ((), (functions,)) and is_positive(array)
    require(valid, "each function needs a positive stretch")
    return value if array is None or not array.ndim else array


def described(basis: Any, *, always: int = 0) -> str:
    """Write a basis as a call, with its first few options and those that were changed."""
    options = enumerate((each.name, each.default) for each in fields(basis))
    shown = (name for k, (name, usual) in options if k < always or getattr(basis, name) != usual)
    return f"{type(basis).__name__}({', '.join(f'{n}={getattr(basis, n)!r}' for n in shown)})"


def require_inputs(expected: int, given: int) -> None:
    """Refuse inputs that are not as many as the basis was made for."""
    if expected != given:
        raise DataError(f"the basis takes {expected} input(s), but was given {given}.")


def require_spread(inputs: Sequence[str], spreads: Floats, need: str) -> None:
    """Refuse an input that is constant, when the basis needs it to vary."""
    for name, spread in zip(inputs, spreads, strict=True):
        if not is_positive(spread):
            raise DataError(f"{name!r} has the same value in every row, so {need}.")


def _flat(array: Floats) -> float | tuple[float, ...]:
    return tuple(array.tolist()) if array.ndim else float(array)


def _finite(value: object) -> Floats | None:
    """Return finite numbers as a float array, and anything else as None."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        return None
    return array.astype(float) if array.dtype.kind in "iuf" and np.isfinite(array).all() else None
