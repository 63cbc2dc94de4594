"""Sum, Helmert and polynomial contrasts, with R's columns and R's names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.terms import Term
from hatfit.design.variables import MISSING, Factor, Known, Numeric, Variable
from hatfit.formula.syntax import Call, Expression, Name
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix

CODINGS = ("Sum", "Helmert", "Poly")
_SPELLINGS: Mapping[str, str] = {
    spelling: name for name in CODINGS for spelling in (name, name.lower(), f"contr.{name.lower()}")
}


@dataclass(frozen=True)
class Contrasts(Numeric):
    """A factor whose columns are one of the `CODINGS`. They are dense, and so count as numbers."""

    factor: Factor
    coding: str

    @staticmethod
    def of(factor: Factor, coding: str) -> "Contrasts":
        """Code a factor."""
        if coding not in CODINGS:
            raise ValueError(f"there are no contrasts {coding!r}")
        marks = [str(k) for k in range(1, len(factor.levels))]
        if coding == "Poly":
            marks = [{"1": ".L", "2": ".Q", "3": ".C"}.get(k, f"^{k}") for k in marks]
        return Contrasts(factor.expression, tuple(factor.label + k for k in marks), factor, coding)

    @property
    def label(self) -> str:
        """What the factor is called."""
        return self.factor.label

    @cached_property
    def column(self) -> None:
        """It is never one of the data's own columns."""

    @cached_property
    def matrix(self) -> Matrix:
        """The value of each column, for each level."""
        count = len(self.factor.levels)
        if self.coding == "Sum":
            return np.vstack([np.eye(count - 1), -np.ones(count - 1)])
        if self.coding == "Helmert":
            return np.diag(np.arange(count))[:, 1:] - np.triu(np.ones((count, count - 1)))
        # Arnoldi's process stays accurate for any number of levels, as powers would not.
        scores, columns = np.arange(count) - (count - 1) / 2, np.full((count, count), count**-0.5)
        for k in range(1, count):
            column, earlier = scores * columns[:, k - 1], columns[:, :k]
            for _ in range(2):
                column -= earlier @ (column @ earlier)
            column += (-1) ** k * column[::-1]
            columns[:, k] = column / np.linalg.norm(column)
        return columns[:, 1:]

    def values(self, batch: Batch, known: Known) -> Double:
        """Return rows by contrasts."""
        codes = self.factor.codes(batch, known)
        values = self.matrix.T[:, codes]
        values[:, codes == MISSING] = np.nan
        return Double(values.T)


def factor_in(variable: Variable) -> Factor | None:
    """Return the factor that a variable is, or that it codes by contrasts."""
    if isinstance(variable, Contrasts):
        return variable.factor
    return variable if isinstance(variable, Factor) else None


def coding_of(contrast: Expression) -> str | None:
    """Return which of the `CODINGS` an argument of ``C`` names, if any."""
    match contrast:
        case Name(name) | Call(name, (), ()):
            return _SPELLINGS.get(name)
    return None


def with_contrasts(term: Term, written: Sequence[Expression]) -> Term:
    """Code a term's factors as the formula asks, unless they keep a column for every level."""

    def coded(variable: Variable, full: bool, call: Expression) -> Variable:
        if full or not isinstance(variable, Factor) or not isinstance(call, Call):
            return variable
        given = (*call.arguments[1:2], *(v for k, v in call.keywords if k == "contrast"))
        coding = call.function == "C" and given and coding_of(given[0])
        return Contrasts.of(variable, coding) if coding else variable

    return replace(term, variables=tuple(map(coded, term.variables, term.full, written)))
