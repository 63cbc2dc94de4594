"""The syntax tree of a formula. ``str`` writes a tree as R does, and that text parses back."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TypeAlias

# Combining accents and the vowel signs of Indic scripts and Thai are not ``\w``.
NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))[\w.\u0300-\u036f\u0900-\u0eff]*"
FACTORS = frozenset({"factor", "C", "as.factor", "relevel"})
SMOOTHS = frozenset({"s", "te"})
TRANSFORMS = (
    FACTORS
    | SMOOTHS
    | {*("scale", "poly", "bs", "ns", "gaussian", "sigmoid", "fourier", "offset", "cbind", "i")}
)
LAGS = ("lag", "diff")  # These read other rows: see `engines.lags`.
NAMED_NUMBERS = {"pi": math.pi, "np.pi": math.pi, "np.e": math.e}
SHORT_BOOLEANS = {"T": True, "F": False}

_WITH_SETTINGS = TRANSFORMS - {"cbind"} | {"cut"}
_PLAIN_NAME = re.compile(NAME_PATTERN)
_RESERVED = frozenset(
    {"TRUE", "FALSE", "True", "False", "NA", "NaN", "Inf", "NULL", "if", "else", "for", "in"}
    | {"while", "repeat", "next", "break", "function", "np.nan", "np.inf"}
    | {f"{module}.{word}" for module in ("numpy", "math") for word in ("pi", "e", "nan", "inf")}
)
_UNSPACED = frozenset({"^", "/", ":", "%%", "%/%"})


@dataclass(frozen=True, slots=True)
class Name:
    """A column, or one of `NAMED_NUMBERS`. A `call` of one of `LAGS` is a column too."""

    name: str
    call: "Call | None" = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.name if self.call else _written_name(self.name)


@dataclass(frozen=True, slots=True)
class Number:
    """A number as it is written, so never negative: a sign is a `Unary`.

    A whole number beyond 2⁵³ is an `int`, so that it keeps its digits.
    """

    value: float

    def __str__(self) -> str:
        if math.isinf(self.value):
            return "Inf"
        # R takes the shorter notation. The digits are the fewest that read back exactly.
        digits = Decimal(repr(float(self.value)))
        significant = "".join(map(str, digits.as_tuple().digits)).strip("0") or "0"
        mantissa = f"{significant[0]}.{significant[1:]}".rstrip(".")
        fixed = f"{digits:f}".removesuffix(".0")
        if isinstance(self.value, int) and not digits == self.value == float(self.value):
            return str(self.value)
        scientific = f"{mantissa}e{digits.adjusted():+03d}"
        return scientific if self.value >= 2**53 else min(fixed, scientific, key=len)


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
    package: str = ""  # A prefix such as "splines::", which R keeps in the names of coefficients.

    def __str__(self) -> str:
        keywords = (f"{_written_name(name)} = {value}" for name, value in self.keywords)
        inside = ", ".join([*map(str, self.arguments), *keywords])
        return f"{self.package}{_written_name(self.function)}({inside})"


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


@dataclass(frozen=True, slots=True)
class Implied:
    """What is `meant` by something `written`, such as a date that must be converted to seconds."""

    written: "Expression"
    meant: "Expression"

    def __str__(self) -> str:
        return str(self.written)


Expression: TypeAlias = (
    Name | Number | Text | Boolean | Missing | Vector | Call | Group | Unary | Binary | Implied
)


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
        case Group(inner) | Unary(_, inner) | Implied(_, inner):
            return (inner,)
    return ()


def with_children(expression: Expression, parts: Sequence[Expression]) -> Expression:
    """Return an expression with others in the places of its `children`."""
    match expression:
        case Call(_, arguments, keywords):
            named = zip(dict(keywords), parts[len(arguments) :], strict=True)
            return replace(
                expression, arguments=tuple(parts[: len(arguments)]), keywords=tuple(named)
            )
        case Binary(_, steps):
            symbols = (symbol for symbol, _ in steps)
            return Binary(parts[0], tuple(zip(symbols, parts[1:], strict=True)))
        case Vector():
            return Vector(tuple(parts))
        case Group():
            return Group(parts[0])
        case Unary(operator, _):
            return Unary(operator, parts[0])
        case Implied(written, _):
            return Implied(written, parts[0])
    return expression


def rebuilt(expression: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """Return an expression with a change made to each of its `children`."""
    return with_children(expression, list(map(change, children(expression))))


def explicit(expression: Expression) -> Expression:
    """Spell out all that is `Implied`, so that the text alone has the same meaning."""
    spelt = rebuilt(expression, explicit)
    return Group(spelt.meant) if isinstance(spelt, Implied) else spelt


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
    if not isinstance(expression, Call) or expression.function not in _WITH_SETTINGS:
        return children(expression)
    named = tuple(value for name, value in expression.keywords if name in ("x", "by"))
    further = () if expression.function in FACTORS else expression.arguments[1:]
    data = (a for a in further if not (isinstance(a, Name) and a.name in SHORT_BOOLEANS))
    return (*expression.arguments[:1], *data, *named)
