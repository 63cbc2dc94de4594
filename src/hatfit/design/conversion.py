"""Conversions between the kinds of value in a formula: numbers, truths, text and times."""

import re
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from hatfit.data.objects import label_of
from hatfit.data.source import Labels
from hatfit.design.comparison import by_level, is_boolean, labelled
from hatfit.errors import FormulaError
from hatfit.formula.constants import Constant
from hatfit.formula.syntax import Expression, Number, Text
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array

Value: TypeAlias = Double | Labels

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?")


def literal(value: Constant) -> Value:
    """Return a constant as a single row, which broadcasts."""
    if isinstance(value, str):
        return Labels(np.zeros(1, np.int8), (value,))
    number = np.array([value], np.float64)
    return labelled(number) if isinstance(value, bool) else Double(number)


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
    numbers = np.full(len(labels.levels), np.nan)
    for code in np.unique(labels.codes[labels.codes >= 0]):
        numbers[code] = as_number(labels.levels[code], source)
    return Double(by_level(labels, numbers.tolist()))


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
        return float(text)
    except ValueError:
        where = "" if source == Text(text) else f" in {source}"
        raise FormulaError(f"{Text(text)}{where} is text, where a number is needed.") from None


def as_time(text: str) -> Array:
    """Return an ISO date, with or without a time of day, as a single row."""
    if _ISO_TIME.fullmatch(text):
        with suppress(ValueError):
            return np.array([text], "datetime64")
    raise FormulaError(f'{Text(text)} is not a date. Write "2024-03-31" or "2024-03-31 14:30:00".')
