"""The units of time in a formula. Dates count days, and other times and durations count seconds.

Where the two meet, days become seconds. That is settled once, from the kinds of the fitted columns,
and written into the expressions, so new rows and saved models keep the units of the fit.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hatfit.data.source import Column
from hatfit.design.calendar import quoted_time, read_time
from hatfit.design.comparison import COMPARISONS
from hatfit.design.contrasts import factor_in
from hatfit.design.design import X_KEY, Y_KEY, Design, kind_of
from hatfit.design.functions import SPELLINGS
from hatfit.errors import FormulaError
from hatfit.formula.constants import constant
from hatfit.formula.syntax import (
    FACTORS,
    TRANSFORMS,
    Binary,
    Call,
    Expression,
    Group,
    Implied,
    Name,
    Number,
    Text,
    Unary,
    Vector,
    children,
    columns_of,
    rebuilt,
    ungrouped,
    with_children,
)
from hatfit.formula.terms import Formula
from hatfit.numerics.double import Double
from hatfit.spans import SECONDS_PER_DAY


@dataclass(frozen=True, slots=True)
class Unit:
    """What a value of time counts.

    Attributes
    ----------
    seconds
        The length of the unit: a day or a second.
    instant
        Whether it counts from 1970, or is a duration.
    scale
        The number that it has since been multiplied by, or NaN if that varies.
    """

    seconds: int
    instant: bool
    scale: float = 1.0

    @property
    def length(self) -> float:
        """The seconds that a step of one stands for."""
        return self.seconds / self.scale if self.scale else math.nan

    def __str__(self) -> str:
        return ("seconds" if self.seconds == 1 else "days") + " since 1970" * self.instant


Measured = tuple[Expression, Unit | None]

DATE, TIME = Unit(SECONDS_PER_DAY, instant=True), Unit(1, instant=True)
UNITS = {"date": DATE, "time": TIME, "duration": Unit(1, instant=False)}

_KEEP_UNIT = frozenset({"I", "abs", "floor", "ceiling", "trunc", "round", "around", "float64"})
_CHOOSE = frozenset({"pmin", "pmax", "clip", "ifelse"})
_ARRAYS: dict[Expression, str] = {Name(X_KEY): "x", Name(Y_KEY): "y"}
_BASES = TRANSFORMS - FACTORS - {"offset", "cbind", "i"}


def time_kinds(columns: Mapping[str, Column]) -> tuple[tuple[str, str], ...]:
    """Return the name and the kind of each column of dates, times or durations."""
    return tuple(
        (name, "duration" if column.dtype.kind == "m" else kind_of(column))
        for name, column in columns.items()
        if isinstance(column, np.ndarray) and column.dtype.kind in "mM"
    )


def in_common_units(formula: Formula, kinds: Mapping[str, str]) -> Formula:
    """Return a formula that converts dates wherever they meet times, and still reads the same."""

    def each(expressions: Sequence[Expression]) -> tuple[Expression, ...]:
        return tuple(measured(expression, kinds)[0] for expression in expressions)

    return replace(
        formula,
        responses=each(formula.responses),
        terms=tuple(map(each, formula.terms)),
        offsets=each(formula.offsets),
        powers=each(formula.powers),
    )


def measured(expression: Expression, kinds: Mapping[str, str]) -> Measured:
    """Return an expression with its conversions, and its unit if it is a time or a duration."""
    match expression:
        case Name(name):
            return expression, UNITS.get(kinds.get(name, ""))
        case Binary():
            return _run(expression, kinds)
        case Implied(_, meant):
            return expression, measured(meant, kinds)[1]
    parts = [measured(child, kinds) for child in children(expression)]
    if isinstance(expression, Call) and parts:
        return _call(expression, parts)
    keeps = isinstance(expression, Group) or getattr(expression, "operator", "") in ("+", "-")
    return _with_parts(expression, parts), parts[0][1] if keeps else None


def _with_parts(expression: Expression, parts: Sequence[Measured]) -> Expression:
    return with_children(expression, [part for part, _ in parts])


def _call(call: Call, parts: list[Measured]) -> Measured:
    name, (first, unit) = SPELLINGS.get(call.function, call.function), parts[0]
    if name in _CHOOSE:
        parts = _agreed(parts, call)
        return _with_parts(call, parts), next((unit for _, unit in parts if unit), None)
    if unit and unit.instant and (name == "isin" or name in _BASES):
        parts[1:] = [(_dates_as_numbers(part, unit), None) for part, _ in parts[1:]]
    converted = _with_parts(call, parts)
    if name == "as.POSIXct":
        return (Implied(call, _in_seconds(parts[0])[0]) if unit else converted), TIME
    if name == "as.Date":
        if unit and not (unit == TIME and isinstance(first, Name)):
            per_day = Number(SECONDS_PER_DAY / unit.seconds)
            return Implied(call, Binary(Group(first), (("%/%", per_day),))), DATE
        return converted, DATE
    return converted, unit if name in _KEEP_UNIT else None


def _run(run: Binary, kinds: Mapping[str, str]) -> Measured:
    first, unit = measured(run.first, kinds)
    steps: list[tuple[str, Expression]] = []
    for symbol, written in run.steps:
        operand, other = measured(written, kinds)
        if unit or other:
            left = Binary(first, tuple(steps)) if steps else first
            if symbol in COMPARISONS:
                return _comparison(symbol, _agreed([(left, unit), (operand, other)], run)), None
            if symbol == "%in%" and unit and unit.instant:
                operand = _dates_as_numbers(operand, unit)
            elif symbol in ("+", "-") or (symbol in ("/", "%%", "%/%") and _unscaled(unit, other)):
                (agreed, unit), (operand, other) = _agreed([(left, unit), (operand, other)], run)
                first, steps = (first, steps) if agreed is left else (agreed, [])
            unit = _result(symbol, (left, unit), (operand, other))
        steps.append((symbol, operand))
    return Binary(first, tuple(steps)), unit


def _unscaled(*units: Unit | None) -> bool:
    return all(unit and unit.scale == 1 for unit in units)


def _result(symbol: str, left: Measured, right: Measured) -> Unit | None:
    a, b = left[1], right[1]
    if symbol in ("+", "-") and a and b:
        return replace(a if a.scale == 1 else b, instant=a.instant != b.instant)
    if symbol in ("+", "-"):
        return a or b
    if symbol == "%%":
        return a and replace(a, instant=False)
    if symbol == "*" and b and not a:
        return replace(b, scale=b.scale * _factor(left[0]))
    if symbol in ("*", "/") and a and not b:
        factor = _factor(right[0])
        return replace(a, scale=a.scale * factor if symbol == "*" else a.scale / factor)
    return None


def _factor(expression: Expression) -> float:
    try:
        value = constant(expression)
    except FormulaError:
        return math.nan
    return value if isinstance(value, float | int) and value else math.nan


def _agreed(parts: Sequence[Measured], whole: Expression) -> list[Measured]:
    """Give one unit to the times among some values. Quoted text beside an instant is one too."""
    if any(unit and unit.instant for _, unit in parts):
        parts = [_quoted(part) for part in parts]
    units = [unit for _, unit in parts if unit]
    if len({unit.seconds for unit in units}) < 2:
        return list(parts)
    if _unscaled(*units):
        return list(map(_in_seconds, parts))
    if all(math.isclose(unit.length, units[0].length) for unit in units):
        return list(parts)  # The formula converts them itself, as in t / 86400 - day.
    raise FormulaError(
        f"{whole} combines days with seconds after scaling one of them, so its unit is unclear.\n"
        "  Combine them first, or wrap each in as.numeric() and convert it yourself."
    )


def _quoted(part: Measured) -> Measured:
    if not isinstance(text := ungrouped(part[0]), Text):
        return part
    is_date = quoted_time(text.value).dtype == "datetime64[D]"
    call = Call("as.Date" if is_date else "as.POSIXct", (text,))
    return Implied(part[0], call), DATE if is_date else TIME


def _in_seconds(part: Measured) -> Measured:
    expression, unit = part
    if unit is None or unit.seconds == 1:
        return part
    product = Binary(Group(expression), (("*", Number(float(unit.seconds))),))
    return Implied(expression, product), replace(unit, seconds=1)


def _comparison(symbol: str, sides: Sequence[Measured]) -> Expression:
    (left, a), (right, b) = sides
    written = Binary(left, ((symbol, right),))
    for unit, other, its_unit in (a, right, b), (b, left, a):
        if unit and unit.instant and _unscaled(unit) and not its_unit and _is_a_date(other):
            raise FormulaError(
                f"{written} compares {unit} with a plain number.\n"
                '  Put a date in quotes, as in "2021-01-31", or compare year(t) with a year.'
            )
    if not (a and b and a.seconds == b.seconds == 1 and _unscaled(a, b)):
        return written
    # A float64 of seconds since 1970 cannot tell nanoseconds apart, but their difference can.
    difference = Call("around", (Binary(Group(left), (("-", Group(right)),)), Number(9.0)))
    return Implied(written, Binary(difference, ((symbol, Number(0.0)),)))


def _is_a_date(expression: Expression) -> bool:
    """Tell whether a constant was surely meant for a date, as 2021, 20210131 or 2021-01-31 is."""
    year = "(?:1[89]|2[01])[0-9]{2}"
    forms = rf"{year}(?:[01]\d[0-3]\d|(?:[-/]\d\d?){{0,2}})|\d\d?[-/]\d\d?[-/]{year}"
    return bool(re.fullmatch(forms, str(ungrouped(expression)).replace(" ", "")))


def _dates_as_numbers(constants: Expression, unit: Unit) -> Expression:
    """Convert the quoted dates among constants, such as knots, to the unit of some column."""
    match constants:
        case Text(text) if read_time(text) is not None:
            seconds = Double.of(quoted_time(text) + np.timedelta64(0, "s"))
            count = float((seconds / unit.length).high[0])
            return Implied(constants, Unary("-", Number(-count)) if count < 0 else Number(count))
        case Call("as.Date" | "as.POSIXct", (Text() | Vector() as inner,), ()):
            return Implied(constants, _dates_as_numbers(inner, unit))
        case Vector() | Group():
            return rebuilt(constants, lambda item: _dates_as_numbers(item, unit))
    return constants


def unit_note(design: Design) -> str | None:
    """Say what each time in a model counts, if it has any.

    Examples
    --------
    >>> import datetime, hatfit as hf
    >>> days = [datetime.date(2024, 3, day) for day in (1, 2, 5)]
    >>> print(unit_note(hf.fit("y ~ day", {"day": days, "y": [1, 2, 4]})._estimate.design))
    day counts days since 1970.
    """
    kinds = {**design.inputs, **design.response_kinds}
    numeric = (v for term in design.terms for v in term.variables if not factor_in(v))
    read = [x for variable in (*design.responses, *numeric) for x in variable.inputs]
    named: dict[str, dict[str, None]] = {}
    for expression in (*read, *design.offsets):
        whole = _unscaled(measured(expression, kinds)[1])
        for part in [expression] if whole else map(Name, columns_of(expression)):
            if unit := measured(part, kinds)[1]:
                name = _ARRAYS.get(part, str(part))
                named.setdefault(str(unit), {})[name] = None
    clauses = (
        f"{' and '.join(names)} count{'s' * (len(names) == 1)} {unit}"
        for unit, names in named.items()
    )
    return "; ".join(clauses) + "." if named else None
