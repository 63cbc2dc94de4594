"""Which polynomials are taken about a centre, and which are plain powers."""

from collections.abc import Iterable
from dataclasses import replace

from hatfit.basis.polynomial import Monomials
from hatfit.design.terms import Term
from hatfit.design.variables import Expansion


def lone_powers(term: Term) -> Monomials | None:
    """Return the functions of a term that is a polynomial alone."""
    first, *others = term.variables
    if not others and isinstance(first, Expansion) and isinstance(first.functions, Monomials):
        return first.functions
    return None


def uncentred(variable: Expansion) -> Expansion:
    """Return a polynomial in plain powers, and any other basis as it is."""
    if isinstance(variable.functions, Monomials):
        return replace(variable, functions=variable.functions.about_zero())
    return variable


def about_zero(term: Term) -> Term:
    """Return a term whose polynomials are plain powers."""
    variables = (uncentred(v) if isinstance(v, Expansion) else v for v in term.variables)
    return Term(tuple(variables), term.full)


def centred_where_possible(terms: Iterable[Term], intercept: bool) -> tuple[Term, ...]:
    """Centring a polynomial adds a constant to it, which an intercept or effects take back."""
    return tuple(t if intercept and len(t.variables) == 1 else about_zero(t) for t in terms)
