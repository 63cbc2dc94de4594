"""The design of ``hf.fit(X, y, basis=...)``."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hatfit.basis.base import Basis
from hatfit.basis.inputs import numbered
from hatfit.design.centring import centred_where_possible
from hatfit.design.design import X_KEY, Y_KEY, Design
from hatfit.design.learning import Learner
from hatfit.design.terms import Term
from hatfit.design.variables import Numeric
from hatfit.formula.syntax import Expression, Name


def distinct(names: Sequence[str], taken: Iterable[str], number: int) -> tuple[str, ...]:
    """Return the names of a basis's columns, marked with its number if any is taken."""
    return tuple(names if set(names).isdisjoint(taken) else (f"{n}#{number}" for n in names))


def design_of_bases(
    bases: Sequence[Basis],
    inputs: tuple[Expression, ...],
    names: tuple[str, ...],
    responses: tuple[str, ...],
    learner: Learner,
    *,
    intercept: bool,
) -> Design:
    """Learn the design of ``hf.fit(X, y, basis=...)``."""
    terms, taken = [], set[str]()
    for number, basis in enumerate(bases, start=1):
        label = basis.family + (str(number) if len(bases) > 1 else "")
        variable = learner.expansion(inputs, basis, names, numbered(label, names, 1)[0])
        variable = replace(variable, names=distinct(variable.names, taken, number))
        taken.update(variable.names)
        terms.append(Term((variable,), (False,)))
    return Design(
        title_of(responses, [term.name for term in terms], intercept),
        learner.kinds(inputs),
        centred_where_possible(terms, intercept),
        intercept,
        (Numeric(Name(Y_KEY), responses),),
        weights=learner.screen.weights,
        array_names=names if inputs == (Name(X_KEY),) else (),
    )


def title_of(responses: Sequence[str], terms: Sequence[str], intercept: bool) -> str:
    """Write an array model as a formula."""
    shown = [*terms[:2], "…", terms[-1]] if len(terms) > 6 else list(terms)
    left = responses[0] if len(responses) == 1 else "Y"
    return f"{left} ~ {' + '.join(([] if intercept else ['0']) + shown) or '1'}"
