"""The part of a formula after ``|``, which lists the absorbed factors."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from hatfit.errors import FormulaError
from hatfit.formula.syntax import (
    FACTORS,
    TRANSFORMS,
    Binary,
    Call,
    Expression,
    Group,
    children,
    columns_of,
    ungrouped,
)

# A factor whose levels are the combinations of the values of some expressions.
Joined: TypeAlias = tuple[Expression, ...]


def split(side: Expression) -> tuple[Expression, tuple[Joined, ...]]:
    """Part a right-hand side into its terms and its absorbed factors.

    Examples
    --------
    >>> from hatfit.formula.parser import parse_formula
    >>> terms, factors = split(parse_formula("y ~ x + I(a | b) | firm + sector^year").predictors)
    >>> str(terms), [name_of(factor) for factor in factors]
    ('x + I(a | b)', ['firm', 'sector^year'])
    """
    if not (isinstance(side, Binary) and side.steps[0][0] == "|"):
        return side, ()
    if len(side.steps) > 1:
        raise FormulaError(
            "the formula has more than one |. Join absorbed factors with +, as in "
            "y ~ x | firm + year. There are no instruments, and a logical or goes inside I()."
        )
    factors: dict[frozenset[Expression], Joined] = {}
    for term in _operands(side.steps[0][1], "+"):
        parts = tuple(dict.fromkeys(map(_checked, _operands(term, "^:"))))
        factors.setdefault(frozenset(parts), parts)
    return side.first, tuple(factors.values())


def name_of(factor: Joined) -> str:
    """Write a factor as in a formula."""
    return "^".join(map(str, factor))


def parts_of(factors: Sequence[Joined]) -> list[Expression]:
    """Return all that some factors are made of, each once."""
    return list(dict.fromkeys(part for factor in factors for part in factor))


def _operands(expression: Expression, symbols: str) -> Iterator[Expression]:
    expression = ungrouped(expression)
    if isinstance(expression, Binary) and all(step[0] in symbols for step in expression.steps):
        for child in children(expression):
            yield from _operands(child, symbols)
    else:
        yield expression


def _checked(part: Expression) -> Expression:
    while isinstance(part, Call) and part.function in FACTORS and part.arguments:
        part = ungrouped(part.arguments[0])  # Whatever stands after | is a factor already.
    names = columns_of(part)
    if not names or "." in names or isinstance(part, Binary | Group) or _learns(part):
        raise FormulaError(
            f"{part} cannot be absorbed. After |, name columns: add factors with +, and join them "
            "with ^, as in y ~ x | firm + sector^year. A logical or goes inside I()."
        )
    return part


def _learns(part: Expression) -> bool:
    is_transform = isinstance(part, Call) and part.function in TRANSFORMS
    return is_transform or any(map(_learns, children(part)))
