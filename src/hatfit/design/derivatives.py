"""The derivatives of a design's terms in one input, as terms that can be evaluated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hatfit.basis.derivatives import partial_derivatives
from hatfit.data.source import Batch
from hatfit.design.design import Design
from hatfit.design.functions import FUNCTIONS, SPELLINGS, Signature
from hatfit.design.terms import Term
from hatfit.design.variables import Expansion, Known, Numeric, Variable, numbers
from hatfit.formula import calculus
from hatfit.formula.calculus import ONE, Rates
from hatfit.formula.syntax import Call, Expression, Name
from hatfit.numerics.double import Double

_SIGNATURES = {"ifelse": Signature(("test", "yes", "no")), "power": Signature(("x", "y"))}


def bound(call: Call) -> tuple[str, list[Expression]]:
    """Return a call's function under its usual name, and its arguments in order."""
    name = SPELLINGS.get(call.function, call.function)
    if binder := FUNCTIONS.get(name) or _SIGNATURES.get(name):
        return name, binder.bind(call)
    return name, [*call.arguments, *dict(call.keywords).values()]


def derivative(expression: Expression, rates: Rates) -> Expression | None:
    """Differentiate an expression, given the `rates` of its parts that vary. None means zero."""
    return calculus.derivative(expression, rates, bound)


@dataclass(frozen=True)
class _Slopes(Numeric):
    """The derivatives of a basis, or of an array's columns, by the chain rule.

    `rates` are those of the columns of its inputs that vary.
    """

    of: Variable
    rates: Mapping[int, Expression]

    @property
    def inputs(self) -> tuple[Expression, ...]:
        return self.of.inputs if isinstance(self.of, Expansion) else ()

    def values(self, batch: Batch, known: Known) -> Double:
        if not isinstance(self.of, Expansion):
            unit = np.eye(1, len(self.names), min(self.rates))
            return Double(np.broadcast_to(unit, (len(batch), len(self.names))))
        x = Double.side_by_side([numbers(each, batch, known) for each in self.inputs])
        parts = []
        for k, rate in self.rates.items():
            own = partial_derivatives(self.of.functions, x, k)
            parts.append(own if rate == ONE else own * numbers(rate, batch, known)[:, None])
        return sum(parts[1:], parts[0])


@dataclass(frozen=True, eq=False)
class Differentiator:
    """Differentiates in the input `x`, or in one `column` of it if it is an array."""

    design: Design
    x: str
    column: int | None = None

    @property
    def _rates(self) -> Rates:
        """Each inner transform that varies has a placeholder, which `known` fills."""
        rates: dict[Expression, Expression] = {Name(self.x): ONE}
        for call, variable in self.design.inner:
            if any(derivative(each, rates) for each in variable.inputs):
                rates[call] = Call("D", (call,))
        return rates

    def known(self, batch: Batch) -> Known:
        """Evaluate the inner transforms and their derivatives."""
        known, rates = dict(self.design.known(batch)), self._rates
        for call, variable in self.design.inner:
            if call in known and (slopes := self._of_variable(variable)):
                known[rates[call]] = slopes.values(batch, known)[:, 0]
        return known

    def terms(self, term: Term) -> Iterator[Term]:
        """Yield the terms whose sum is a term's derivative, by the product rule."""
        for k, variable in enumerate(term.variables):
            if (slopes := self._of_variable(variable)) is not None:
                variables = (*term.variables[:k], slopes, *term.variables[k + 1 :])
                yield replace(term, variables=variables)

    def _of_variable(self, variable: Variable) -> Numeric | None:
        if type(variable) not in (Numeric, Expansion):
            return None
        found = (derivative(each, self._rates) for each in variable.inputs)
        if not (rates := {k: rate for k, rate in enumerate(found) if rate}):
            return None
        if self.column is not None:
            return _Slopes(ONE, variable.names, variable, {self.column: ONE})
        if isinstance(variable, Expansion):
            return _Slopes(ONE, variable.names, variable, rates)
        return Numeric(rates[0], variable.names)
