"""Comparisons and logic. A truth is a float, 1, 0 or NaN, until it is labelled FALSE or TRUE."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from hatfit.data.objects import BOOLEANS
from hatfit.data.source import Labels
from hatfit.numerics.types import Array, Floats

COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def is_boolean(labels: Labels) -> bool:
    """Return whether every label is FALSE or TRUE."""
    return all(level in BOOLEANS for level in labels.levels)


def by_level(labels: Labels, numbers: Sequence[float]) -> Floats:
    """Give each row the number of its level, and NaN where it is missing."""
    values: Floats = np.array([*numbers, np.nan])[labels.codes]
    return values


def labelled(truth: Array, missing: Array | bool = False) -> Labels:
    """Return truths as FALSE and TRUE. Any number but zero is true."""
    codes = np.where(missing | np.isnan(truth), np.int8(-1), truth != 0)
    return Labels(codes, BOOLEANS)


def compare(symbol: str, left: Array, right: Array) -> Labels:
    """Compare numbers. The result is missing where either is."""
    return labelled(COMPARISONS[symbol](left, right), np.isnan(left) | np.isnan(right))


def shared_levels(left: Labels, right: Labels) -> tuple[str, ...]:
    """Return the levels of both in one order: that declared, else by character code."""
    levels = sorted({*left.levels, *right.levels})
    declared = next((side.levels for side in (left, right) if side.declared), ())
    return tuple(dict.fromkeys([*declared, *levels]))


def ranks(labels: Labels, levels: Sequence[str]) -> Floats:
    """Return each row's place among `levels`."""
    places = {level: place for place, level in enumerate(levels)}
    return by_level(labels, [places[level] for level in labels.levels])


def logic(symbol: str, left: Floats, right: Floats) -> Labels:
    """Apply ``&`` or ``|``. As in R, one side may settle the result when the other is missing."""
    missing = np.isnan(left) | np.isnan(right)
    if symbol == "&":
        false = (left == 0) | (right == 0)
        return labelled(~false, missing & ~false)
    true = (np.abs(left) > 0) | (np.abs(right) > 0)
    return labelled(true, missing & ~true)
