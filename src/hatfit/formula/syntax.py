"""The syntax tree of a formula. ``str`` writes a tree as R does, and that text parses back."""

import math
import operator
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeAlias

from hatfit.errors import FormulaError

# Combining accents and the vowel signs of Indic scripts and Thai are not ``\w``.
NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))[\w.\u0300-\u036f\u0900-\u0eff]*"
FACTORS = frozenset({"factor", "C", "as.factor", "relevel"})
TRANSFORMS = FACTORS | {
    *("scale", "poly", "bs", "ns", "gaussian", "sigmoid", "fourier", "offset", "cbind")
}
NAMED_NUMBERS = {"pi": math.pi, "np.pi": math.pi, "np.e": math.e}
MAX_RANGE = 100_000

_PLAIN_NAME = re.compile(NAME_PATTERN)
_RESERVED = frozenset(
    {"TRUE", "FALSE", "True", "False", "NA", "NaN", "Inf", "NULL", "if", "else", "for", "in"}
    | {"while", "repeat", "next", "break", "function", "np.nan", "np.inf"}
    | {f"{module}.{word}" for module in ("numpy", "math") for word in ("pi", "e", "nan", "inf")}
)
_UNSPACED = frozenset({"^", "/", ":", "%%", "%/%"})
_SHORT_BOOLEANS = {"T": True, "F": False}


@dataclass(frozen=True, slots=True)
class Name:
    """A column, or one of `NAMED_NUMBERS`."""

    name: str

    def __str__(self) -> str:
        return _written_name(self.name)


@dataclass(frozen=True, slots=True)
class Number:
    """A number as it is written, so never negative: a sign is a `Unary`."""

    value: float

    def __str__(self) -> str:
        if math.isinf(self.value):
            return "Inf"
        # R takes the shorter notation. The digits are the fewest that read back exactly.
        digits = Decimal(repr(float(self.value)))
        significant = "".join(map(str, digits.as_tuple().digits)).strip("0") or "0"
        mantissa = f"{significant[0]}.{significant[1:]}".rstrip(".")
        fixed = f"{digits:f}".removesuffix(".0")
        return min(fixed, f"{mantissa}e{digits.adjusted():+03d}", key=len)


@dataclass(frozen=True, slots=True)
class Text:
    """A quoted string."""

    value: str

    def __str__(self) -> str:
        return _quoted(self.value, '"')


@dataclass(frozen=True, slots=True)
class Boolean:
    """``TRUE`` or ``FALSE``."""

    value: bool

    def __str__(self) -> str:
        return "TRUE" if self.value else "FALSE"


@dataclass(frozen=True, slots=True)
class Missing:
    """``NA``."""

    def __str__(self) -> str:
        return "NA"


@dataclass(frozen=True, slots=True)
class Vector:
    """``c(1, 2)`` or ``[1, 2]``."""

    items: tuple["Expression", ...]

    def __str__(self) -> str:
        return f"c({', '.join(map(str, self.items))})"


@dataclass(frozen=True, slots=True)
class Call:
    """A function with its positional arguments and its (name, value) pairs."""

    function: str
    arguments: tuple["Expression", ...] = ()
    keywords: tuple[tuple[str, "Expression"], ...] = ()

    def __str__(self) -> str:
        keywords = (f"{_written_name(name)} = {value}" for name, value in self.keywords)
        inside = ", ".join([*map(str, self.arguments), *keywords])
        return f"{_written_name(self.function)}({inside})"


@dataclass(frozen=True, slots=True)
class Group:
    """Parentheses, which R keeps in the names of coefficients."""

    inner: "Expression"

    def __str__(self) -> str:
        return f"({self.inner})"


@dataclass(frozen=True, slots=True)
class Unary:
    """``-x``, ``+x`` or ``!x``."""

    operator: str
    operand: "Expression"

    def __str__(self) -> str:
        return f"{self.operator}{self.operand}"


@dataclass(frozen=True, slots=True)
class Binary:
    """Binary operations of one precedence, applied from the left.

    ``a - b + c`` is ``Binary(a, (("-", b), ("+", c)))``. A run is kept flat so that a sum of
    thousands of terms is a shallow tree. A power or a comparison has exactly one step.
    """

    first: "Expression"
    steps: tuple[tuple[str, "Expression"], ...]

    def __str__(self) -> str:
        return str(self.first) + "".join(
            f"{symbol}{operand}" if symbol in _UNSPACED else f" {symbol} {operand}"
            for symbol, operand in self.steps
        )


Expression: TypeAlias = (
    Name | Number | Text | Boolean | Missing | Vector | Call | Group | Unary | Binary
)
Constant: TypeAlias = "float | str | bool | tuple[Constant, ...]"


@dataclass(frozen=True, slots=True)
class Sides:
    """What stands on each side of a formula's ``~``."""

    response: Expression
    predictors: Expression

    def __str__(self) -> str:
        return f"{self.response} ~ {self.predictors}"


def _written_name(name: str) -> str:
    plain = _PLAIN_NAME.fullmatch(name) and name[0] != "_" and name not in _RESERVED
    return name if plain else _quoted(name, "`")


def _quoted(text: str, quote: str) -> str:
    escapes = {"\\": "\\\\", quote: f"\\{quote}", "\n": r"\n", "\t": r"\t", "\r": r"\r"}
    inside = (escapes.get(c, c if c.isprintable() else f"\\u{{{ord(c):x}}}") for c in text)
    return f"{quote}{''.join(inside)}{quote}"


def children(expression: Expression) -> tuple[Expression, ...]:
    """Return the expressions directly inside this one."""
    match expression:
        case Call(_, arguments, keywords):
            return (*arguments, *(value for _, value in keywords))
        case Binary(first, steps):
            return (first, *(operand for _, operand in steps))
        case Vector(items):
            return items
        case Group(inner) | Unary(_, inner):
            return (inner,)
    return ()


def ungrouped(expression: Expression) -> Expression:
    """Return the expression without the parentheses around it."""
    while isinstance(expression, Group):
        expression = expression.inner
    return expression


def columns_of(expression: Expression, available: Collection[str] = ()) -> tuple[str, ...]:
    """Return the columns that a variable reads, in order of appearance.

    ``pi`` is a column if it is among the `available` ones, or if the variable would otherwise
    read none, as in ``log(pi)``. Elsewhere it is the number.

    Examples
    --------
    >>> from hatfit.formula.parser import parse_expression
    >>> columns_of(parse_expression("I(amplitude * sin(2 * pi * t))"))
    ('amplitude', 't')
    """
    names = tuple(dict.fromkeys(_names(expression)))
    columns = tuple(name for name in names if name not in NAMED_NUMBERS or name in available)
    return columns or (("pi",) if "pi" in names else ())


def _names(expression: Expression) -> Iterator[str]:
    if isinstance(expression, Name):
        yield expression.name
    else:
        for child in _data_arguments(expression):
            yield from _names(child)


def _data_arguments(expression: Expression) -> tuple[Expression, ...]:
    """Leave out a transform's settings: the ``T`` of ``raw = T`` is not a column."""
    if not isinstance(expression, Call) or expression.function not in TRANSFORMS - {"cbind"}:
        return children(expression)
    named = tuple(value for name, value in expression.keywords if name == "x")
    further = () if expression.function in FACTORS else expression.arguments[1:]
    data = (a for a in further if not (isinstance(a, Name) and a.name in _SHORT_BOOLEANS))
    return (*expression.arguments[:1], *data, *named)


def constant(expression: Expression) -> Constant:
    """Return the value of an argument that reads no data. Numbers are floats.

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
            return float(value)
        case Text() | Boolean():
            return expression.value
        case Missing():
            return math.nan
        case Name(name) if name in NAMED_NUMBERS or name in _SHORT_BOOLEANS:
            return (NAMED_NUMBERS | _SHORT_BOOLEANS)[name]
        case Group(inner) | Unary("+", inner):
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
    return float(value)


def _range(start: float, stop: float) -> Constant:
    count = math.floor(abs(stop - start)) + 1
    _check_length(count)
    return tuple(start + math.copysign(step, stop - start) for step in range(count))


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
