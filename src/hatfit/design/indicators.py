"""``i(f, x, ref = )``: a column for each level of f but the reference, times x if it is given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from hatfit.data.objects import label_of
from hatfit.design.levels import LevelError
from hatfit.design.terms import Term
from hatfit.design.variables import Factor, Numeric, Variable
from hatfit.errors import FormulaError
from hatfit.formula.constants import constant
from hatfit.formula.syntax import Call, Expression, columns_of


@dataclass(frozen=True)
class Indicators(Factor):
    """A factor whose `levels` start with some references, which never get a column.

    Attributes
    ----------
    order
        All the levels in their own order, such as that of time.
    """

    references: int
    order: tuple[str, ...]

    @staticmethod
    def of(
        label: str, expression: Expression, order: tuple[str, ...], references: tuple[str, ...]
    ) -> "Indicators":
        """Take the levels in their own order."""
        levels = references + tuple(level for level in order if level not in references)
        return Indicators(label, expression, levels, len(references), order)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each column."""
        return tuple(f"{self.expression}::{level}" for level in self.levels[self.references :])


def is_indicators(expression: Expression) -> bool:
    """Tell whether an expression is a call of ``i``."""
    return isinstance(expression, Call) and expression.function == "i"


def arguments_of(call: Call) -> tuple[Expression, Expression | None, tuple[str, ...]]:
    """Return the factor, what its columns are multiplied by, and the references."""
    settings, read = dict(call.keywords), call.arguments
    if not 1 <= len(read) <= 2 or set(settings) - {"ref"} or not all(map(columns_of, read)):
        raise FormulaError(
            f"{call} takes a factor, perhaps a number to multiply by, and a reference by name, as "
            "in i(year, treated, ref = 2010)."
        )
    given = constant(settings["ref"]) if "ref" in settings else ()
    references = map(label_of, given if isinstance(given, tuple) else (given,))
    return read[0], read[1] if len(read) > 1 else None, tuple(dict.fromkeys(references))


def with_indicators(term: Term, written: Sequence[Expression]) -> Term:
    """Return a term in which each ``i`` has become its indicators and their multiplier."""
    if not any(map(is_indicators, written)):
        return term
    variables, full = zip(*_parts(term, written), strict=True)
    return Term(variables, full)


def _parts(term: Term, written: Sequence[Expression]) -> Iterator[tuple[Variable, bool]]:
    for variable, full, call in zip(term.variables, term.full, written, strict=True):
        if not is_indicators(call):
            yield variable, full
            continue
        assert isinstance(call, Call)
        assert isinstance(variable, Factor)
        _, times, references = arguments_of(call)
        order = variable.levels
        if not set(references) <= set(order):
            raise LevelError(
                f"the reference of {call} is in none of the rows that are fitted.\n"
                f"  The levels are {', '.join(order[:12])}{', …' * (len(order) > 12)}."
            )
        factor = variable.expression
        yield Indicators.of(f"i({factor})", factor, order, references), True
        if times is not None:
            yield Numeric(times, (str(times),)), False
