"""Conversions between the kinds of value in a formula: numbers, truths and text."""

from typing import TypeAlias

import numpy as np

from hatfit.data.integers import from_python, is_large, packed
from hatfit.data.objects import label_of
from hatfit.data.source import Labels
from hatfit.design.comparison import by_level, is_boolean, labelled
from hatfit.errors import FormulaError
from hatfit.formula.constants import Constant
from hatfit.formula.syntax import Expression, Number, Text
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Mask

Value: TypeAlias = Double | Labels


def literal(value: Constant) -> Value:
    """Return a constant as a single row, which broadcasts."""
    if isinstance(value, str):
        return Labels(np.zeros(1, np.int8), (value,))
    number = from_python([value])
    return labelled(number) if isinstance(value, bool) else Double.of(number)


def exact(numbers: Double) -> Array:
    """Return numbers for comparing: rounded to float64 as in R, except for large integers.

    So ``x / 10 == 0.1`` holds for 1, and identifiers of 19 digits stay apart.
    """
    if numbers.low is None or not (large := is_large(numbers.high)).any():
        return numbers.high
    return packed(Double(numbers.high, np.where(large, numbers.low, 0.0)))


def gaps(value: Value) -> Mask:
    """Tell in which rows a value is missing."""
    return value.codes < 0 if isinstance(value, Labels) else np.isnan(value.high)


def as_numbers(value: Value, source: Expression) -> Double:
    """Return the value of `source` for arithmetic, counting FALSE as 0 and TRUE as 1."""
    if isinstance(value, Double):
        return value
    if is_boolean(value):
        return Double(by_level(value, [level == "TRUE" for level in value.levels]))
    example = Text(value.levels[0])
    advice = f"Compare it, as in I({source} == {example}), or use it alone as a factor."
    if isinstance(source, Text):
        advice = "A column's name takes back-quotes or none, and a date takes as.Date()."
    raise FormulaError(f"{source} is text, and a number is needed in its place. {advice}")


def parsed_labels(labels: Labels, source: Expression) -> Double:
    """Return the numbers that the labels spell. Levels that do not occur may be anything."""
    numbers = [np.nan] * (len(labels.levels) + 1)
    for code in np.unique(labels.codes[labels.codes >= 0]):
        numbers[code] = as_number(labels.levels[code], source)
    return Double.of(from_python(numbers)[labels.codes])


def comparable(value: Value, other: Value, source: Expression) -> Value:
    """Convert a literal to the other side's kind, as in ``cyl == "4"`` or ``category == 4``."""
    if isinstance(source, Text) and isinstance(other, Double):
        return literal(as_number(source.value, source))
    if isinstance(source, Number) and isinstance(other, Labels) and not is_boolean(other):
        return literal(label_of(source.value))
    return value


def as_number(text: str, source: Expression) -> float:
    """Return the number that some text in `source` spells."""
    try:
        number = float(text)
        return int(text) if 2**53 <= abs(number) < 2**106 and _is_whole(text) else number
    except ValueError:
        where = "" if source == Text(text) else f" in {source}"
        raise FormulaError(f"{Text(text)}{where} is text, where a number is needed.") from None


def _is_whole(text: str) -> bool:
    return text.strip().lstrip("+-").isdigit()
