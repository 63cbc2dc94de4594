"""Checking the value of an option, in the same words wherever it is given."""

from collections.abc import Collection, Sequence
from math import inf
from numbers import Integral, Real
from os import PathLike
from reprlib import repr as brief

import numpy as np

from hatfit.errors import OptionError
from hatfit.suggestions import option_hint


def invalid(option: str, wanted: str, value: object) -> OptionError:
    """Return the error for an option's value."""
    return OptionError(f"{option} must be {wanted}, not {brief(value)}.")


def unknown_option(owner: str, name: str, known: Sequence[str]) -> OptionError:
    """Return the error for a keyword that a function or a class does not take."""
    return OptionError(
        f"{owner} has no option {name!r}.{option_hint(name, known)}\n"
        f"  Its options are {', '.join(known)}."
    )


def is_real(value: object) -> bool:
    """Tell whether a value is a number. Python counts True as one, but no user means it so."""
    return isinstance(value, Real) and not isinstance(value, bool)


def is_number(value: object, least: float, below: float = inf) -> bool:
    """Tell whether a value is a number in a half-open range."""
    return isinstance(value, Real) and is_real(value) and least <= float(value) < below


def is_count(value: object, least: int = 1, most: float = inf) -> bool:
    """Tell whether a value is a whole number from `least` to `most`."""
    return isinstance(value, Integral) and is_real(value) and least <= int(value) <= most


def whole(option: str, value: object, least: int, most: int) -> int:
    """Return an option that must be a whole number from `least` to `most`."""
    if isinstance(value, Integral) and is_count(value, least, most):
        return int(value)
    raise invalid(option, f"a whole number from {least} to {most:,}", value)


def flag(option: str, value: object) -> bool:
    """Return an option that must be true or false."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise invalid(option, "True or False", value)


def require_path(value: object) -> None:
    """Refuse what is not the path of a file, such as a file that is already open."""
    if not isinstance(value, str | PathLike):
        raise OptionError(f"give the path of a file, not {brief(value)}.")


def one_of(option: str, value: object, choices: Collection[str], *others: str) -> str:
    """Return an option that must be one of some words. `others` describes what else it may be."""
    if isinstance(value, str) and value in choices:
        return value
    *most, last = *map(repr, choices), *others
    raise invalid(option, f"{', '.join(most)} or {last}" if most else last, value)
