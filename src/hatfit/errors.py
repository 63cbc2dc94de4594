"""The errors that hatfit raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class HatfitError(Exception):
    """The base of every error that hatfit raises."""


class DataError(HatfitError, ValueError):
    """The data cannot be read, or cannot be fitted as it stands."""


class FormulaError(HatfitError, ValueError):
    """A formula cannot be understood, or does not suit its data."""


class OptionError(HatfitError, ValueError):
    """An option is unknown, has an invalid value, or conflicts with another."""


class ConvergenceError(HatfitError):
    """An iterative solver did not reach the minimiser.

    Attributes
    ----------
    fit
        The fit as far as it got, with its `history`.
    """

    fit: Any = None


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that proposes the known word nearest to `word`, or nothing."""
    folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
