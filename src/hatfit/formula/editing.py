"""Writing a formula again with one variable replaced."""

from hatfit.formula.absorbed import name_of
from hatfit.formula.syntax import Expression
from hatfit.formula.terms import Formula


def with_replacement(formula: Formula, old: Expression, new: str | None) -> str:
    """Return the formula's text with `new` for a variable, or with None without its terms.

    Examples
    --------
    >>> from hatfit.formula.terms import expand
    >>> formula = expand("y ~ x * g", [])
    >>> with_replacement(formula, formula.terms[0][0], "bs(x, 4)")
    'y ~ bs(x, 4) + g + bs(x, 4):g'
    """
    terms = [
        ":".join(str(new if variable == old else variable) for variable in term)
        for term in formula.terms
        if new is not None or old not in term
    ]
    absorbed = " + ".join(map(name_of, formula.absorbed))
    zero = ["0"] * (not (formula.intercept or absorbed))
    parts = [*zero, *terms, *(f"offset({x})" for x in formula.offsets)]
    responses = ", ".join(map(str, formula.responses))
    left = responses if len(formula.responses) == 1 else f"cbind({responses})"
    return f"{left} ~ {' + '.join(parts) or '1'}" + f" | {absorbed}" * bool(absorbed)
