"""The value of a formula's expression in each row of a batch."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from hatfit.data.source import Column, Compressed, Labels
from hatfit.design.calendar import PARTS, part_of, quoted_time, times_of
from hatfit.design.comparison import (
    COMPARISONS,
    compare,
    is_boolean,
    labelled,
    logic,
    ranks,
    shared_levels,
)
from hatfit.design.conversion import (
    Value,
    as_numbers,
    comparable,
    exact,
    gaps,
    literal,
    parsed_labels,
)
from hatfit.design.cutting import cut
from hatfit.design.functions import FUNCTIONS, SPELLINGS, WHOLE_COLUMN, Signature, divided
from hatfit.design.membership import membership
from hatfit.errors import DataError, FormulaError, suggestion
from hatfit.formula.constants import constant
from hatfit.formula.syntax import (
    LAGS,
    NAMED_NUMBERS,
    TRANSFORMS,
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
    ungrouped,
)
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Floats

_MAX_EXACT_POWER = 1024
_EXACT: dict[str, Callable[[Double, Double], Double]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


def evaluate(
    expression: Expression,
    columns: Mapping[str, Column],
    known: Mapping[Expression, Value] | None = None,
) -> Value:
    """Return the expression's value in each row. Outside a function's domain it is not finite.

    Parameters
    ----------
    expression
        What to compute.
    columns
        One batch of the data.
    known
        The values of any `TRANSFORMS` inside the expression, which depend on all the data.

    Examples
    --------
    >>> from hatfit.formula.parser import parse_expression
    >>> evaluate(parse_expression("I(x^2 * (x > 1))"), {"x": np.arange(4)}).high
    array([0., 0., 4., 9.])
    """
    if isinstance(expression, Name) and expression.name in columns and not known:
        return _column(columns[expression.name])
    with np.errstate(all="ignore"):
        value = _Evaluator(columns, known or {}).value(expression)
    # A constant is held as a single row.
    rows = len(next(iter(columns.values()), [0]))
    held = len(value) if isinstance(value, Labels) else len(value.high)
    return value if held == rows else value[np.zeros(rows, np.intp)]


def _column(column: Column) -> Value:
    assert not isinstance(column, Compressed)
    return column if isinstance(column, Labels) else Double.of(column)


def _power(base: Double, exponent: Double, is_constant: bool) -> Double:
    if is_constant and abs(exponent.high[0]) <= _MAX_EXACT_POWER and exponent.high[0] % 1 == 0:
        return base ** int(exponent.high[0])
    # A missing value stays missing, although IEEE arithmetic makes NaN^0 and 1^NaN one.
    missing = np.isnan(base.high) | np.isnan(exponent.high)
    return Double(np.where(missing, np.nan, base.high**exponent.high))


@dataclass(slots=True)
class _Evaluator:
    """Walks an expression over one batch."""

    columns: Mapping[str, Column]
    known: Mapping[Expression, Value]

    def value(self, expression: Expression) -> Value:
        if self.known and expression in self.known:
            return self.known[expression]
        match expression:
            case Name(name):
                return self.named(name)
            case Call():
                return self.call(expression)
            case Binary():
                return self.binary(expression)
            case Number() | Text() | Boolean() | Missing():
                return literal(constant(expression))
            case Group(inner) | Implied(_, inner):
                return self.value(inner)
            case Unary("!", operand):
                return compare("==", self.floats(operand), np.zeros(1))
            case Unary(sign, operand):
                return -self.numbers(operand) if sign == "-" else self.numbers(operand)
        raise _misplaced_vector(expression)

    def numbers(self, expression: Expression) -> Double:
        return as_numbers(self.value(expression), expression)

    def floats(self, expression: Expression) -> Floats:
        return self.numbers(expression).high

    def named(self, name: str) -> Value:
        if name in self.columns:
            return _column(self.columns[name])
        if name in NAMED_NUMBERS:
            return literal(NAMED_NUMBERS[name])
        raise DataError(f"the data has no column {name!r}.{suggestion(name, self.columns)}")

    def binary(self, run: Binary) -> Value:
        symbol, second = run.steps[0]
        if symbol in COMPARISONS:
            return self.comparison(symbol, run.first, second)
        if symbol == ":":
            raise _misplaced_vector(run)
        result, source = self.value(run.first), run.first
        for symbol, operand in run.steps:
            if symbol == "%in%":
                result = membership(result, source, operand, finds_missing=True)
            else:
                result = self.operation(symbol, as_numbers(result, source), operand)
            source = run
        return result

    def operation(self, symbol: str, left: Double, operand: Expression) -> Value:
        right = self.numbers(operand)
        if symbol in _EXACT:
            return _EXACT[symbol](left, right)
        if symbol in ("%%", "%/%"):
            return divided(left, right, remainder=symbol == "%%")
        if symbol == "^":
            return _power(left, right, _is_signed_number(operand))
        return logic(symbol, left.high, right.high)

    def comparison(self, symbol: str, first: Expression, second: Expression) -> Labels:
        left, right = self.value(first), self.value(second)
        if symbol in ("==", "!="):
            left, right = comparable(left, right, first), comparable(right, left, second)
        if isinstance(left, Labels) and isinstance(right, Labels):
            levels = shared_levels(left, right)
            return compare(symbol, ranks(left, levels), ranks(right, levels))
        return compare(symbol, exact(as_numbers(left, first)), exact(as_numbers(right, second)))

    def call(self, call: Call) -> Value:
        name = SPELLINGS.get(call.function, call.function)
        if name in FUNCTIONS:
            function = FUNCTIONS[name]
            given = map(self.numbers, function.bind(call))
            values = (exact(each) if function.selects else each.high for each in given)
            return Double.of(function.apply(*values))
        if name in PARTS:
            return self.calendar_part(call, *Signature(("x", "tz"), optional=1).bind(call))
        if name == "cut":
            return cut(call, self.floats)
        if name in _FORMS:
            form, signature = _FORMS[name]
            return form(self, *signature.bind(call))
        raise _unknown_function(call)

    def power(self, base: Expression, exponent: Expression) -> Value:
        return self.operation("^", self.numbers(base), exponent)

    def isin(self, x: Expression, choices: Expression) -> Value:
        return membership(self.value(x), x, choices, finds_missing=False)

    def is_missing(self, x: Expression) -> Value:
        return labelled(gaps(self.value(x)))

    def rounded(self, x: Expression) -> Value:
        value = self.value(x)
        return value if isinstance(value, Labels) else Double(value.high)

    def as_numeric(self, x: Expression) -> Value:
        value = self.value(x)
        if isinstance(value, Double) or is_boolean(value):
            return as_numbers(value, x)
        return parsed_labels(value, x)

    def as_date(self, x: Expression, form: Expression | None = None) -> Value:
        return Double.of(self.times(x, form).astype("datetime64[D]"))

    def as_time(self, x: Expression, form: Expression | None = None) -> Value:
        return Double.of(self.times(x, form) + np.timedelta64(0, "s"))

    def calendar_part(self, call: Call, x: Expression, zone: Expression | None = None) -> Value:
        written = x.written if isinstance(x, Implied) else x
        if isinstance(written, Call) and written.function in ("as.Date", "as.POSIXct"):
            given = _FORMS[written.function][1].bind(written)
            times = self.times(given[0], given[1] if len(given) > 1 else None)
            times = times.astype("datetime64[D]") if written.function == "as.Date" else times
        else:
            times = self.times(x, None)
        return Double(part_of(times, call, None if zone is None else str(constant(zone))))

    def times(self, x: Expression, form: Expression | None) -> Array:
        spelling, x = None if form is None else str(constant(form)), ungrouped(x)
        if isinstance(x, Text):
            return quoted_time(x.value, spelling)
        column = self.columns.get(x.name) if isinstance(x, Name) else None
        if isinstance(column, np.ndarray) and column.dtype.kind == "M":
            return column
        value = self.value(x)
        if isinstance(value, Labels):
            return times_of(value, x, spelling)
        if gaps(value).all():  # A column with no value has no type of its own.
            return np.full(len(value.high), "NaT", "datetime64[D]")
        raise FormulaError(
            f"a date is read from text or from times, but {x} holds numbers. To read digits such "
            f'as 20240331 from a file, give text= to hf.read and write as.Date({x}, "%Y%m%d").'
        )

    def ifelse(self, test: Expression, yes: Expression, no: Expression) -> Value:
        truth = self.floats(test)

        def choose(first: Floats, second: Floats) -> Floats:
            return np.where(np.isnan(truth), np.nan, np.where(truth != 0, first, second))

        first, second = self.value(yes), self.value(no)
        first, second = _missing_like(first, yes, second), _missing_like(second, no, first)
        if isinstance(first, Labels) and isinstance(second, Labels):
            levels = shared_levels(first, second)
            codes = choose(ranks(first, levels), ranks(second, levels))
            return Labels(np.nan_to_num(codes, nan=-1).astype(np.int32), levels)
        a, b = as_numbers(first, yes), as_numbers(second, no)
        if a.low is None and b.low is None:
            return Double(choose(a.high, b.high))
        lows = (np.zeros_like(side.high) if side.low is None else side.low for side in (a, b))
        return Double(choose(a.high, b.high), choose(*lows))


# The functions that take text or times, or keep the low part.
_FORMS: dict[str, tuple[Callable[..., Value], Signature]] = {
    "I": (_Evaluator.value, Signature()),
    "is.na": (_Evaluator.is_missing, Signature()),
    "as.numeric": (_Evaluator.as_numeric, Signature()),
    "float64": (_Evaluator.rounded, Signature()),
    "as.Date": (_Evaluator.as_date, Signature(("x", "format"), optional=1)),
    "as.POSIXct": (_Evaluator.as_time, Signature(("x", "format"), optional=1)),
    "ifelse": (_Evaluator.ifelse, Signature(("test", "yes", "no"))),
    "power": (_Evaluator.power, Signature(("x", "y"))),
    "isin": (_Evaluator.isin, Signature(("x", "values"))),
}


def _is_signed_number(expression: Expression) -> bool:
    expression = ungrouped(expression)
    return isinstance(expression.operand if isinstance(expression, Unary) else expression, Number)


def _missing_like(value: Value, source: Expression, other: Value) -> Value:
    """Let ``NA`` stand for missing text beside text."""
    if isinstance(source, Missing) and isinstance(other, Labels):
        return Labels(np.full(1, -1), ())
    return value


def _misplaced_vector(expression: Expression) -> FormulaError:
    return FormulaError(
        f"{expression} is not one value for each row. A vector or a range belongs after %in% or "
        "in a setting such as knots; inside a function, a product is written with *."
    )


def _unknown_function(call: Call) -> FormulaError:
    name = call.function
    if name in TRANSFORMS:
        return FormulaError(f"{call} cannot stand inside another expression. Make it a term.")
    if name in WHOLE_COLUMN:
        return FormulaError(
            f"{call} depends on the whole column, and a formula works row by row. To centre or "
            "standardise, use scale(x); for the smaller or larger of two values, pmin or pmax. "
            "Otherwise compute it as a column of the data."
        )
    nearest = suggestion(
        name, [*FUNCTIONS, *_FORMS, "cut", *PARTS, *LAGS, *SPELLINGS, *sorted(TRANSFORMS)]
    )
    advice = nearest or " Compute the value as a column of the data."
    return FormulaError(f"formulas have no function {name!r}.{advice}")
