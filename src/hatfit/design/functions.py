"""The functions of a formula that take numbers row by row, under R's names and NumPy's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from hatfit.errors import FormulaError
from hatfit.formula.syntax import Call, Expression
from hatfit.numerics.types import Floats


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
    """A function of float64 arrays. Without a signature, it takes any number of them."""

    apply: Callable[..., Floats]
    signature: Signature | None = Signature()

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


def _round(x: Floats, digits: Floats | None = None) -> Floats:
    if digits is None:
        return np.rint(x)
    digits = np.clip(np.rint(digits), -308, 308)
    unit = 10.0 ** np.abs(digits)
    rounded = np.where(digits < 0, np.rint(x / unit) * unit, np.rint(x * unit) / unit)
    return np.where(np.isinf(rounded), x, rounded)


_KEYWORDS = {"decimals": "digits"}
_AS_IN_NUMPY = (
    *("log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square", "abs", "sign"),
    *("floor", "trunc", "sin", "cos", "tan", "sinh", "cosh", "tanh", "radians", "degrees"),
    *("asin", "acos", "atan", "asinh", "acosh", "atanh"),
)

FUNCTIONS = {
    **{name: Function(getattr(np, name)) for name in _AS_IN_NUMPY},
    "log": Function(_log, Signature(("x", "base"), optional=1)),
    "round": Function(_round, Signature(("x", "digits"), optional=1)),
    "ceiling": Function(np.ceil),
    "atan2": Function(np.atan2, Signature(("y", "x"))),
    "hypot": Function(np.hypot, Signature(("x", "y"))),
    "clip": Function(np.clip, Signature(("x", "min", "max"))),
    "pmin": Function(lambda *values: reduce(np.minimum, values), None),
    "pmax": Function(lambda *values: reduce(np.maximum, values), None),
}

SPELLINGS = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **dict.fromkeys(("absolute", "fabs"), "abs"),
    **dict.fromkeys(("around", "rint"), "round"),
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
    | {"quantile", "rank", "length", "len", "center", "standardize", "cumsum", "diff", "lag"}
)
