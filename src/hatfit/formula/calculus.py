"""Derivatives of expressions, as expressions. A step function counts as flat."""

from collections.abc import Callable, Mapping
from functools import cache, reduce

from hatfit.errors import FormulaError
from hatfit.formula.parser import parse_expression
from hatfit.formula.syntax import (
    Binary,
    Call,
    Expression,
    Group,
    Implied,
    Name,
    Number,
    Unary,
    rebuilt,
    ungrouped,
)

ONE = Number(1.0)

# For each function, its partial derivatives in its arguments a, b and c.
_PARTIALS: Mapping[str, tuple[str | None, ...]] = {
    **dict.fromkeys(("I", "as.numeric", "float64"), ("1",)),
    "log": ("1 / a",),
    "log2": ("1 / (a * log(2))",),
    "log10": ("1 / (a * log(10))",),
    "log1p": ("1 / (1 + a)",),
    "exp": ("exp(a)",),
    "expm1": ("exp(a)",),
    "exp2": ("exp2(a) * log(2)",),
    "sqrt": ("0.5 / sqrt(a)",),
    "cbrt": ("1 / (3 * cbrt(a)^2)",),
    "square": ("2 * a",),
    "abs": ("sign(a)",),
    "sin": ("cos(a)",),
    "cos": ("-sin(a)",),
    "tan": ("1 / cos(a)^2",),
    "sinh": ("cosh(a)",),
    "cosh": ("sinh(a)",),
    "tanh": ("1 / cosh(a)^2",),
    "asin": ("1 / sqrt(1 - a^2)",),
    "acos": ("-1 / sqrt(1 - a^2)",),
    "atan": ("1 / (1 + a^2)",),
    "asinh": ("1 / hypot(a, 1)",),
    "acosh": ("1 / sqrt(a^2 - 1)",),
    "atanh": ("1 / (1 - a^2)",),
    "radians": ("radians(1)",),
    "degrees": ("degrees(1)",),
    "atan2": ("b / (a^2 + b^2)", "-a / (a^2 + b^2)"),
    "hypot": ("a / hypot(a, b)", "b / hypot(a, b)"),
    # At a kink, these have the slope to its right, as a spline has.
    "pmax": ("1 * (a >= b)", "1 * (b > a)"),
    "pmin": ("1 * (a < b)", "1 * (b <= a)"),
    "clip": ("(a >= b) * (a < c)", "1 * (a < b)", "1 * (a >= c)"),
    "+": ("1", "1"),
    "-": ("1", "-1"),
    "*": ("b", "a"),
    "/": ("1 / b", "-a / b^2"),
    "%%": ("1", "-(a %/% b)"),
    "^": ("b * a^(b - 1)", "a^b * log(a)"),
}
_STEPS = frozenset(
    {"sign", "floor", "ceiling", "trunc", "round", "around", "is.na", "isin", "cut"}
    | {"year", "month", "weekday", "hour"}
)

Rates = Mapping[Expression, Expression]
# Gives a call's function under its usual name, and its arguments in order.
Binder = Callable[[Call], tuple[str, list[Expression]]]


def derivative(expression: Expression, rates: Rates, bind: Binder) -> Expression | None:
    """Differentiate an expression, given the `rates` of its parts that vary. None means zero."""
    if expression in rates:
        return rates[expression]
    match expression:
        case Group(inner) | Implied(_, inner) | Unary("+", inner):
            return derivative(inner, rates, bind)
        case Unary("-", inner):
            return (rate := derivative(inner, rates, bind)) and Unary("-", rate)
        case Binary(first, steps):
            rate = derivative(first, rates, bind)
            for k, (symbol, operand) in enumerate(steps):
                left = Binary(first, steps[:k]) if k else first
                rate = _chained(symbol, [left, operand], [rate, derivative(operand, rates, bind)])
            return rate
        case Call(_, arguments, keywords):
            if any(derivative(x, rates, bind) for x in (*arguments, *dict(keywords).values())):
                return _of_call(expression, rates, bind)
    return None


def _of_call(call: Call, rates: Rates, bind: Binder) -> Expression | None:
    name, given = bind(call)
    if name == "log" and len(given) == 2:
        return derivative(filled("log(a) / log(b)", *given), rates, bind)
    if name in ("pmin", "pmax") and len(given) > 2:
        return derivative(reduce(lambda *two: Call(name, two), given), rates, bind)
    own = [derivative(each, rates, bind) for each in given]
    if name == "ifelse":  # The branch that is not taken may be undefined.
        return Call(name, (given[0], *(rate or Number(0.0) for rate in own[1:])))
    name = "^" if name == "power" else name
    if name not in _PARTIALS and name not in _STEPS:
        raise FormulaError(f"{call} has no derivative. Make it a column of the data.")
    return _chained(name, given, own)


def _chained(
    name: str, given: list[Expression], rates: list[Expression | None]
) -> Expression | None:
    """Apply the chain rule."""
    partials = _PARTIALS.get(name, ())
    if name == "^" and isinstance(power := ungrouped(given[1]), Number):  # Whole ones stay exact.
        lowered = "a" if power.value == 2 else f"a^({power.value - 1!r})"
        partials = (f"b * {lowered}" if power.value else None,)
    parts = [
        _product(filled(partial, *given), rate)
        for partial, rate in zip(partials, rates, strict=False)
        if partial and rate
    ]
    if len(parts) < 2:
        return parts[0] if parts else None
    return Binary(parts[0], tuple(("+", part) for part in parts[1:]))


def _product(a: Expression, b: Expression) -> Expression:
    return a if b == ONE else b if a == ONE else Binary(a, (("*", b),))


def filled(template: str, *arguments: Expression) -> Expression:
    """Return a formula in a, b and c, with these expressions in their places."""

    def fill(part: Expression) -> Expression:
        return arguments["abc".index(part.name)] if isinstance(part, Name) else rebuilt(part, fill)

    return fill(_parsed(template))


_parsed = cache(parse_expression)
