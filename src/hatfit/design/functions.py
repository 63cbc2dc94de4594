"""The functions of a formula that take numbers row by row, under R's names and NumPy's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from hatfit.data.integers import is_large, is_pairs
from hatfit.design.conversion import exact
from hatfit.errors import FormulaError
from hatfit.formula.syntax import Call, Expression
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Floats


@dataclass(frozen=True, slots=True)
class Signature:
    """A function's parameters, of which the last `optional` may be left out."""

    parameters: tuple[str, ...] = ("x",)
    optional: int = 0

    def bind(self, call: Call) -> list[Expression]:
        """Return the arguments in the order of the parameters. As in R, names match first."""
        given = {_KEYWORDS.get(name, name): value for name, value in call.keywords}
        unnamed = [name for name in self.parameters if name not in given]
        given.update(zip(unnamed, call.arguments, strict=False))
        count = len(call.arguments) + len(call.keywords)
        expected = self.parameters[:count]
        enough = len(self.parameters) - self.optional <= count <= len(self.parameters)
        if not enough or set(given) != set(expected):
            usage = f"{call.function}({', '.join(self.parameters)})"
            raise FormulaError(f"the arguments of {call} do not match {usage}.")
        return [given[name] for name in expected]


@dataclass(frozen=True, slots=True)
class Function:
    """A function of float64 arrays. Without a signature, it takes any number of them.

    If it `selects` one of its arguments, it is also given large integers, as pairs.
    """

    apply: Callable[..., Array]
    signature: Signature | None = Signature()
    selects: bool = False

    def bind(self, call: Call) -> list[Expression]:
        """Return the arguments in the order that `apply` takes them."""
        if self.signature:
            return self.signature.bind(call)
        if call.keywords or len(call.arguments) < 2:
            raise FormulaError(f"{call.function}() takes two or more values, unlike {call}.")
        return list(call.arguments)


def _log(x: Floats, base: Floats | None = None) -> Floats:
    if base is None:
        return np.log(x)
    # The quotient would miss exact powers: log(1000) / log(10) is not 3.
    return np.select([base == 10, base == 2], [np.log10(x), np.log2(x)], np.log(x) / np.log(base))


def _around(x: Floats, digits: Floats | None = None) -> Floats:
    """Round as NumPy does: scale, round to a whole number, and scale back."""
    if digits is None:
        return np.rint(x)
    digits = np.clip(np.rint(digits), -308, 308)
    rounded = _shifted(np.rint(_shifted(x, digits)), -digits)
    return np.where(np.isinf(rounded), x, rounded)


def _round(x: Floats, digits: Floats | None = None) -> Floats:
    """Round as R does: to the nearer of the two floats with so many decimals, or the even one.

    Scaling alone would make a tie of 0.15, which as a float is nearer to 0.1 than to 0.2.
    """
    if digits is None:
        return np.rint(x)
    digits, size = np.clip(np.floor(digits + 0.5), -308, 308), np.abs(x)
    scaled = _shifted(size, digits)
    down, up = _shifted(np.floor(scaled), -digits), _shifted(np.ceil(scaled), -digits)
    below, above = size - down, up - size
    goes_down = (below < above) | ((below == above) & (np.floor(scaled) % 2 == 0))
    # Beyond the 15 digits that a float is sure to hold, there is nothing to round.
    is_kept = digits + (np.frexp(x)[1] - 0.5) * np.log10(2) > 15
    rounded = np.where(is_kept, x, np.copysign(np.where(goes_down, down, up), x))
    return np.where(digits == 0, np.rint(x), rounded)


def _shifted(x: Floats, digits: Floats) -> Floats:
    """Move the decimal point to the right, using only the powers of ten that can be exact."""
    unit = 10.0 ** np.abs(digits)
    return np.where(digits < 0, x / unit, x * unit)


def _abs(x: Array) -> Array:
    return np.where(x.real < 0, -x, x) if is_pairs(x) else np.abs(x)


def divided(left: Double, right: Double, *, remainder: bool) -> Double:
    """Return the floor of a quotient, or else the remainder, with every digit of large integers."""
    plain = (np.mod if remainder else np.floor_divide)(left.high, right.high)
    large = is_large(left.high) | is_large(right.high)
    if not large.any():
        return Double(plain)
    left, right = Double.of(exact(left)), Double.of(exact(right))
    ratio = left / right
    whole = np.floor(ratio.high)
    quotient = Double(whole) + Double(np.where(whole == ratio.high, np.floor(_low(ratio)), 0.0))
    rest = left - quotient * right
    # The ratio is rounded, so where it is nearly whole its floor may be off by one.
    sign = np.sign(right.high)
    step = Double(1.0 * (sign * (rest - right).high >= 0) - (sign * rest.high < 0))
    result = rest - step * right if remainder else quotient + step
    valid = large & np.isfinite(result.high) & (np.abs(left.high) + np.abs(whole) < 2.0**104)
    return Double(np.where(valid, result.high, plain), np.where(valid, _low(result), 0.0))


def _low(numbers: Double) -> Floats:
    return np.zeros_like(numbers.high) if numbers.low is None else numbers.low


_KEYWORDS = {"decimals": "digits"}
_AS_IN_NUMPY = (
    *("log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square", "sign"),
    *("floor", "trunc", "sin", "cos", "tan", "sinh", "cosh", "tanh", "radians", "degrees"),
    *("asin", "acos", "atan", "asinh", "acosh", "atanh"),
)

FUNCTIONS = {
    **{name: Function(getattr(np, name)) for name in _AS_IN_NUMPY},
    "log": Function(_log, Signature(("x", "base"), optional=1)),
    "round": Function(_round, Signature(("x", "digits"), optional=1)),
    "around": Function(_around, Signature(("x", "digits"), optional=1)),
    "abs": Function(_abs, selects=True),
    "ceiling": Function(np.ceil),
    "atan2": Function(np.atan2, Signature(("y", "x"))),
    "hypot": Function(np.hypot, Signature(("x", "y"))),
    "clip": Function(np.clip, Signature(("x", "min", "max")), selects=True),
    "pmin": Function(lambda *values: reduce(np.minimum, values), None, selects=True),
    "pmax": Function(lambda *values: reduce(np.maximum, values), None, selects=True),
}

SPELLINGS = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **dict.fromkeys(("absolute", "fabs"), "abs"),
    "rint": "around",
    **dict.fromkeys(("as.double", "float"), "as.numeric"),
    "ceil": "ceiling",
    "deg2rad": "radians",
    "rad2deg": "degrees",
    "minimum": "pmin",
    "maximum": "pmax",
    "pow": "power",
    "where": "ifelse",
    "isnan": "is.na",
}

# These need every row at once, which a stream does not give and a new row does not have.
WHOLE_COLUMN = frozenset(
    {"mean", "average", "nanmean", "median", "sd", "std", "var", "sum", "min", "max", "range"}
    | {"quantile", "rank", "length", "len", "center", "standardize", "cumsum"}
)
