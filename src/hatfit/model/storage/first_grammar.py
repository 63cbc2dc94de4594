"""The expressions in the files of hatfit 0.1, rewritten so that they mean what they meant then.

There `round` and ``%in%`` were NumPy's, whatever chose or divided numbers first rounded them to
float64, and days met seconds in one unit only where columns and quoted dates were compared.
"""

from collections.abc import Mapping
from dataclasses import replace

from hatfit.design.comparison import COMPARISONS
from hatfit.design.functions import SPELLINGS
from hatfit.design.units import measured
from hatfit.formula.syntax import (
    Binary,
    Call,
    Expression,
    Group,
    Name,
    Number,
    Text,
    children,
    columns_of,
    rebuilt,
    ungrouped,
)

_ON_FLOATS = frozenset({"abs", "pmin", "pmax", "clip", "isin", "%%", "%/%", "%in%", *COMPARISONS})


def upgraded(expression: Expression, kinds: Mapping[str, str]) -> Expression:
    """Return the expression that has today the meaning which this one had."""
    if isinstance(expression, Number):
        return Number(float(expression.value))
    expression = rebuilt(expression, lambda part: upgraded(part, kinds))
    if isinstance(expression, Binary) and expression.steps[0][0] in _ON_FLOATS:
        result = expression.first
        for symbol, operand in expression.steps:
            left = result if result is expression.first else Group(result)
            step = Binary(left, ((symbol, operand),))
            result = _on_floats(Call("isin", children(step)) if symbol == "%in%" else step, kinds)
        return result
    if not isinstance(expression, Call):
        return expression
    name = SPELLINGS.get(expression.function, expression.function)
    if name == "round":
        return replace(expression, function="around")
    if name == "as.numeric":
        return as_float(expression)
    return _on_floats(expression, kinds) if name in _ON_FLOATS else expression


def as_float(expression: Expression) -> Expression:
    """Round the values of an expression to float64."""
    return Call("float64", (expression,)) if columns_of(expression) else expression


def _on_floats(operation: Expression, kinds: Mapping[str, str]) -> Expression:
    sides = list(map(ungrouped, children(operation)))
    timed = [isinstance(x, Name) and kinds.get(x.name) in ("date", "time") for x in sides]
    match operation:
        case Call("isin"):
            in_one_unit = timed[0]
        case Binary(_, ((symbol, _),)) if symbol in COMPARISONS:
            in_one_unit = all(timed) or (any(timed) and any(map(_is_quoted, sides)))
        case _:
            in_one_unit = False
    return measured(operation, kinds)[0] if in_one_unit else rebuilt(operation, as_float)


def _is_quoted(expression: Expression) -> bool:
    match expression:
        case Text() | Call("as.Date", (Text(),)):
            return True
    return False
