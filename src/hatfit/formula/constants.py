"""The values of the arguments in a formula that read no data."""

import math
import operator
from collections.abc import Callable
from typing import TypeAlias

from hatfit.errors import FormulaError
from hatfit.formula.syntax import (
    NAMED_NUMBERS,
    SHORT_BOOLEANS,
    Binary,
    Boolean,
    Call,
    Expression,
    Group,
    Implied,
    Missing,
    Name,
    Number,
    Text,
    Unary,
    Vector,
)

Constant: TypeAlias = "float | str | bool | tuple[Constant, ...]"

MAX_RANGE = 100_000


def constant(expression: Expression) -> Constant:
    """Return the value of an argument that reads no data. Numbers are floats, unless long integers.

    Examples
    --------
    >>> from hatfit.formula.parser import parse_expression
    >>> constant(parse_expression("c(-1/2, 1:3)"))
    (-0.5, 1.0, 2.0, 3.0)
    """
    try:
        return _value(expression)
    except FormulaError:
        raise
    except (ArithmeticError, ValueError) as error:
        raise FormulaError(f"{expression} is not a finite real number.") from error


def _value(expression: Expression) -> Constant:
    match expression:
        case Number(value):
            return value
        case Text() | Boolean():
            return expression.value
        case Missing():
            return math.nan
        case Name(name) if name in NAMED_NUMBERS or name in SHORT_BOOLEANS:
            return (NAMED_NUMBERS | SHORT_BOOLEANS)[name]
        case Group(inner) | Unary("+", inner) | Implied(_, inner):
            return _value(inner)
        case Unary("-", operand):
            return -_number(_value(operand), operand)
        case Vector(items):
            values: list[Constant] = []
            for item in map(_value, items):
                values.extend(item if isinstance(item, tuple) else [item])
                _check_length(len(values))
            return tuple(values)
        case Call("sqrt" | "exp" | "log" | "log2" | "log10" as function, (argument,), ()):
            return float(getattr(math, function)(_number(_value(argument), argument)))
        case Binary(first, steps) if all(symbol in _OPERATIONS for symbol, _ in steps):
            result = _value(first)
            for symbol, operand in steps:
                left, right = _number(result, expression), _number(_value(operand), operand)
                result = _OPERATIONS[symbol](left, right)
            return result
    quoted = f' If it is text, write "{expression.name}".' if isinstance(expression, Name) else ""
    raise FormulaError(
        f"{expression} must be a constant: a number, quoted text, TRUE, FALSE or c(...).{quoted}"
    )


def _number(value: Constant, source: Expression) -> float:
    if isinstance(value, str | tuple):
        raise FormulaError(f"arithmetic on constants takes single numbers, unlike {source}.")
    return float(value) if isinstance(value, bool) else value


def _range(start: float, stop: float) -> Constant:
    count = math.floor(abs(stop - start)) + 1
    _check_length(count)
    return tuple(start + (step if stop > start else -step) for step in range(count))


def _check_length(count: int) -> None:
    if count > MAX_RANGE:
        raise FormulaError(f"a vector in a formula holds at most {MAX_RANGE:,} values.")


_OPERATIONS: dict[str, Callable[[float, float], Constant]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%%": operator.mod,
    "%/%": operator.floordiv,
    "^": math.pow,
    ":": _range,
}
