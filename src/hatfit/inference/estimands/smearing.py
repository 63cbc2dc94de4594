"""Undoing a transform g of the response. Duan's smearing estimate is the mean of g⁻¹(ŷ + rᵢ)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import nan

import numpy as np

from hatfit.basis.standard import Standardization
from hatfit.design.conversion import as_numbers
from hatfit.design.derivatives import bound, derivative
from hatfit.design.design import Design
from hatfit.design.evaluate import evaluate
from hatfit.errors import OptionError
from hatfit.formula.calculus import ONE, filled
from hatfit.formula.syntax import (
    Binary,
    Call,
    Expression,
    Implied,
    Name,
    Number,
    Unary,
    columns_of,
    ungrouped,
)
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Matrix, Vector

_U = Name("u")
# Each function's inverse, in its value a.
_INVERSES = {
    **dict.fromkeys(("I", "as.numeric", "float64"), "a"),
    "log": "exp(a)",
    "log2": "exp2(a)",
    "log10": "10^a",
    "log1p": "expm1(a)",
    "exp": "log(a)",
    "exp2": "log2(a)",
    "expm1": "log1p(a)",
    "sqrt": "a^2",
    "square": "sqrt(pmax(a, 0))",
    "cbrt": "a^3",
    **{f: f"a{f}(a)" for f in ("sinh", "tanh")},
    **{f"a{f}": f"{f}(a)" for f in ("sinh", "cosh", "tanh", "sin", "tan")},
}
# Each operator's, given the constant b: if that is on the right, and if it is on the left.
_OPERATORS = {
    "+": ("a - b", "a - b"),
    "-": ("a + b", "b - a"),
    "*": ("a / b", "a / b"),
    "/": ("a * b", "b / a"),
    "^": ("pmax(a, 0)^(1 / b)", "log(a) / log(b)"),
}
_WITH_AN_EDGE = ("a^2", "b / a")  # These are monotone only on either side of zero.


@dataclass(frozen=True)
class Inverse:
    """The way back from the fitted scale u to the `original` one.

    Attributes
    ----------
    edge
        A value of u that no interval may cross, such as zero for a square root, or NaN.
    """

    original: Expression
    expression: Expression = _U
    edge: float = nan

    @property
    def is_identity(self) -> bool:
        """Whether the response is not transformed."""
        return self.expression == _U

    @staticmethod
    def of(design: Design, response: int) -> "Inverse":
        """Undo a response's functions from the outside in."""
        whole = design.responses[response if len(design.responses) > 1 else 0].expression
        expression: Expression = _U
        rest, edge = ungrouped(whole), nan
        while step := _undone(rest, design):
            inner, template, constants = step
            if template in _WITH_AN_EDGE:
                known = {rest: Double(np.zeros(1))}
                edge = float(as_numbers(evaluate(whole, {}, known), whole).high[0])
            rest, expression = ungrouped(inner), filled(template, expression, *constants)
        # What combines several columns, as a rate does, is a quantity in its own right.
        if len(columns_of(rest)) < 2 and not isinstance(rest, Name | Implied):
            raise OptionError(
                f'scale="original" cannot undo {rest}.\n  It undoes logarithms, roots, powers, '
                "log odds and arithmetic with constants."
            )
        return Inverse(rest, expression, edge)


def _undone(outer: Expression, design: Design) -> tuple[Expression, str, list[Expression]] | None:
    """Return what a function was applied to, with its inverse and that one's constants."""
    scaling = getattr(dict(design.inner).get(outer), "functions", None)
    match outer:
        case Call(_, (inner, *_)) if isinstance(scaling, Standardization):
            centre = float(scaling.origins[0] + scaling.offsets[0])
            return inner, "a * b + c", [Number(float(scaling.scales[0])), Number(centre)]
        case Call():
            name, given = bound(outer)
            if name == "power":
                return Binary(given[0], (("^", given[1]),)), "a", []
            if name == "log" and len(given) == 2 and not columns_of(given[1]):
                return given[0], "b^a", given[1:]
            return (given[0], _INVERSES[name], []) if name in _INVERSES else None
        case Unary("-" | "+" as sign, inner):
            return inner, f"{sign}a", []
        case Binary(first, (*earlier, (symbol, right))) if symbol in _OPERATORS:
            left = Binary(first, tuple(earlier)) if earlier else first
            if not columns_of(right):
                return left, _OPERATORS[symbol][0], [right]
            if not columns_of(left):
                return right, _OPERATORS[symbol][1], [left]
            match symbol, ungrouped(right):
                case "/", Binary(top, (("-", less),)) if less == left and not columns_of(top):
                    return left, "b / (1 + 1 / a)", [top]  # The odds.
    return None


@dataclass(frozen=True, eq=False)
class Smearing:
    """An inverse, and the `residuals` as a row of nodes above a row of their weights."""

    inverse: Inverse
    residuals: Matrix

    def mean(self, fitted: Vector) -> Vector:
        """Return the expected response on its original scale."""
        means = self._smeared(self.inverse.expression, fitted)
        # Across a pole, as of 1 / y, there is no mean.
        nodes, edge = self.residuals[0], self.inverse.edge
        if np.isinf(_values(self.inverse.expression, np.array([edge]))[0]):
            means[(fitted + nodes.min() <= edge) & (edge <= fitted + nodes.max())] = nan
        return means

    def carried(self, columns: Mapping[str, Array], key: str, *, of_mean: bool) -> dict[str, Array]:
        """Carry the estimates under `key` back, with their errors and their intervals.

        The limits of a new observation are quantiles, which need no smearing.
        """
        fitted, expression, edge = columns[key], self.inverse.expression, self.inverse.edge
        back: Callable[[Vector], Vector] = (
            self.mean if of_mean else lambda u: _values(expression, u)
        )
        limits = [columns["lower"], columns["upper"]]
        limits = [
            np.where((u > edge) != (fitted > edge), np.nextafter(edge, fitted), u) for u in limits
        ]
        ends = np.array([back(u) for u in limits])
        slope = self._smeared(derivative(expression, {_U: ONE}) or ONE, fitted)
        lower, upper = np.where(slope < 0, ends[::-1], ends)
        se = np.abs(slope) * columns["se"]
        return {**columns, key: self.mean(fitted), "se": se, "lower": lower, "upper": upper}

    def _smeared(self, expression: Expression, fitted: Vector) -> Vector:
        total = np.zeros(len(fitted))
        for node, weight in self.residuals.T.tolist():
            total += weight * _values(expression, fitted + node)
        return total


def _values(expression: Expression, u: Vector) -> Vector:
    return as_numbers(evaluate(expression, {_U.name: u}), expression).high
