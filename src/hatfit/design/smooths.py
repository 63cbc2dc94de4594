"""Smooths among the terms of a design: their names, their partners and their penalties."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hatfit.basis.smooths import SmoothPart, Smooths
from hatfit.design.penalties import SmoothPenalty
from hatfit.design.terms import Term
from hatfit.design.variables import Expansion, Factor, Variable
from hatfit.errors import FormulaError
from hatfit.formula.syntax import Call, Expression
from hatfit.formula.terms import by_of


@dataclass(frozen=True, eq=False)
class SmoothTerm(SmoothPenalty):
    """One smooth, with where it comes from.

    Attributes
    ----------
    term
        The term that holds it. Its first variable has the `functions`, of which it is a `part`.
    copy
        Which column of the term's other variables it is multiplied by, such as a level of `by`.
    """

    term: Term
    functions: Smooths
    part: SmoothPart
    copy: int


def functions_of(variable: Variable) -> Smooths | None:
    """Return a variable's functions, if it is a smooth."""
    functions = variable.functions if isinstance(variable, Expansion) else None
    return functions if isinstance(functions, Smooths) else None


def labelled(call: Call, inputs: tuple[Expression, ...], functions: Smooths) -> Expansion:
    """Name a smooth by its inputs and its period, which say what it is a curve of."""
    period = tuple((name, value) for name, value in call.keywords if name == "period")
    return _numbered(Expansion(str(Call(call.function, inputs, period)), inputs, functions, ()))


def arranged(terms: Sequence[Term], written: Sequence[Sequence[Expression]]) -> list[Term]:
    """Put each smooth first in its term, so that its columns lie together, and apply ``by``."""
    plain = {frozenset(v.label for v in term.variables) for term in terms}
    found, names = [], set[str]()
    for term, expressions in zip(terms, written, strict=True):
        if any(map(functions_of, term.variables)):
            term = _arranged(term, expressions, plain)
            if term.name in names:
                raise FormulaError(f"the formula has {term.name} twice. Keep one of them.")
            names.add(term.name)
        found.append(term)
    return found


def _arranged(term: Term, written: Sequence[Expression], plain: set[frozenset[str]]) -> Term:
    order = sorted(range(len(written)), key=lambda k: not functions_of(term.variables[k]))
    smooth, *partners = (term.variables[k] for k in order)
    functions = functions_of(smooth)
    assert isinstance(smooth, Expansion)
    assert functions is not None
    if any(map(functions_of, partners)):
        raise FormulaError(
            f"{term.name} multiplies two smooths. For a surface, write te() of their inputs."
        )
    # A coefficient that varies has no other term to take its mean, unless the formula has one.
    varies = not all(isinstance(v, Factor) for v in partners)
    if varies and frozenset(v.label for v in partners) not in plain:
        smooth = _numbered(replace(smooth, functions=functions.uncentred()))
    is_by = [
        written[k] == by_of(written[order[0]]) and isinstance(term.variables[k], Factor)
        for k in order
    ]
    full = (term.full[k] or own for k, own in zip(order, is_by, strict=True))
    return Term((smooth, *partners), tuple(full))


def _numbered(smooth: Expansion) -> Expansion:
    """Name the columns of a formula's smooth after its label."""
    assert isinstance(smooth.functions, Smooths)
    return replace(
        smooth, names=tuple(f"{smooth.label}{j + 1}" for j in range(smooth.functions.width))
    )


def smooths_of(placed: Sequence[tuple[Term, range]]) -> Iterator[SmoothTerm]:
    """Yield the smooths of some terms: one for each input of a basis, and each level of ``by``."""
    for term, columns in placed:
        if (functions := functions_of(term.variables[0])) is None:
            continue
        own = term.variables[0].names
        partners = Term(term.variables[1:], term.full[1:]).names()
        for part in functions.parts:
            roots = functions.roots(part)
            # The first column is the smooth's name and a 1, before any mark that keeps it distinct.
            label = ")".join(own[part.columns[0]].rsplit(")1", 1))
            for copy, partner in enumerate(partners if roots else ()):
                start = columns.start + copy * len(own) + part.columns.start
                name = f"{label}:{partner}" if partner else label
                at = range(start, start + len(part.columns))
                yield SmoothTerm(name, at, roots, term, functions, part, copy)
