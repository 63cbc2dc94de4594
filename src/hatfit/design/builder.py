"""From an outline and its rows to a design."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from hatfit.basis.base import Basis
from hatfit.basis.inputs import numbered
from hatfit.data.source import Column, Labels
from hatfit.design.centring import centred_where_possible
from hatfit.design.comparison import is_boolean
from hatfit.design.contrasts import with_contrasts
from hatfit.design.conversion import Value
from hatfit.design.design import X_KEY, Absorbing, Design, Kind, kind_of
from hatfit.design.evaluate import evaluate
from hatfit.design.indicators import is_indicators, with_indicators
from hatfit.design.learning import Learner, Reader
from hatfit.design.levels import MAX_LEVELS
from hatfit.design.outline import Outline, plain_name, right_side, title_of
from hatfit.design.screen import is_transform
from hatfit.design.smooths import arranged
from hatfit.design.terms import Term
from hatfit.design.transforms import FactorRequest, request_of
from hatfit.design.variables import Expansion, Factor, Numeric, Variable, inner_values
from hatfit.errors import FormulaError
from hatfit.formula.coding import full_rank_coding
from hatfit.formula.syntax import Call, Expression, Name
from hatfit.formula.terms import check_powers

MAX_COLUMNS = MAX_LEVELS


def design_of(
    outline: Outline,
    reader: Reader,
    bases: Sequence[Basis] | None = None,
    *,
    optimistic: bool = False,
) -> Design:
    """Learn a design. Any `bases` of all the inputs take the place of their own terms.

    If `optimistic`, levels come from the first rows, which saves a pass. If they are too few, then
    this or the first pass over the blocks raises `LevelError`.
    """
    if bases is None and outline.bare_columns:
        head = reader.head.columns
        kinds = tuple([_kind(outline, head[name]) for name in outline.bare_columns])
        if "text" not in kinds:
            return design_of_numbers(outline, kinds)
    learner = Learner(reader, outline.screen, like_r=bases is None)
    if bases is None:
        terms = _coded(outline, _learned(outline, learner, optimistic))
    else:
        terms = _expanded(outline, learner, bases)
    read = learner.kinds(right_side(outline.formula))
    inputs = {name: _kind(outline, reader.head.columns[name]) for name in read}
    design = _assembled(outline, terms, inputs, learner.inner)
    if bases is None:
        return design
    title = title_of(design.response_names, [term.name for term in terms], design.intercept)
    return replace(design, title=title)


def design_of_numbers(outline: Outline, kinds: tuple[Kind, ...]) -> Design:
    """Return the design of an outline's bare columns, which learns nothing and so can be kept."""
    if (design := outline.designs.get(kinds)) is None:
        check_powers(outline.formula, lambda _: False)
        variables = {x: _numeric(outline, x, label) for x, label in outline.variables.items()}
        inputs = dict(zip(outline.bare_columns, kinds, strict=True))
        design = outline.designs[kinds] = _assembled(
            outline, _coded(outline, variables), inputs, {}
        )
    return design


def distinct(names: Sequence[str], taken: Iterable[str], number: int) -> tuple[str, ...]:
    """Return the names of a basis's columns, marked with its number if any is taken."""
    return tuple(names if set(names).isdisjoint(taken) else (f"{n}#{number}" for n in names))


def _kind(outline: Outline, column: Column) -> Kind:
    """Say what a column holds. Booleans are a factor in a formula, but zeros and ones in X."""
    if outline.positional and isinstance(column, Labels) and not column.declared:
        return "whole" if is_boolean(column) else "text"
    return kind_of(column)


def _numeric(outline: Outline, expression: Expression, label: str) -> Numeric:
    return Numeric(expression, outline.arrays.get(expression, (label,)))


def _assembled(
    outline: Outline,
    terms: Sequence[Term],
    inputs: Mapping[str, Kind],
    inner: Mapping[Expression, Expansion],
) -> Design:
    formula = outline.formula
    return Design(
        outline.title,
        inputs,
        centred_where_possible(terms, formula.intercept or bool(formula.absorbed)),
        formula.intercept,
        tuple(_numeric(outline, y, plain_name(y)) for y in formula.responses),
        formula.offsets,
        outline.weights,
        tuple(outline.arrays.get(Name(X_KEY), ())),
        outline.positional,
        tuple(inner.items()),
        outline.separate,
        outline.response_kinds,
        absorbed=Absorbing(formula.absorbed) if formula.absorbed else None,
        counts=outline.screen.counts,
        subset=outline.screen.subset,
    )


def _expanded(outline: Outline, learner: Learner, bases: Sequence[Basis]) -> list[Term]:
    """Learn a term for each basis."""
    plain = [_numeric(outline, x, label) for x, label in outline.variables.items()]
    inputs, names = tuple(outline.variables), tuple(name for x in plain for name in x.names)
    terms, taken = [], set[str]()
    for number, basis in enumerate(bases, start=1):
        label = basis.family + (str(number) if len(bases) > 1 else "")
        variable = learner.expansion(inputs, basis, names, numbered(label, names, 1)[0])
        variable = replace(variable, names=distinct(variable.names, taken, number))
        taken.update(variable.names)
        terms.append(Term((variable,), (False,)))
    return terms


def _learned(outline: Outline, learner: Learner, optimistic: bool) -> dict[Expression, Variable]:
    """Learn the variables of a formula."""
    formula = outline.formula
    variables: dict[Expression, Variable] = {}
    requests: dict[Expression, FactorRequest] = {}
    for expression in (*formula.responses, *formula.offsets):
        learner.learn_inner(expression)
    learner.learn_smooths(outline.variables)
    for expression, label in outline.variables.items():
        found = _read(outline, expression, label, learner)
        if isinstance(found, FactorRequest):
            requests[expression] = found
        else:
            variables[expression] = found
    check_powers(formula, requests.__contains__)
    factors = learner.factors(requests, outline.variables.__getitem__, optimistic)
    return variables | dict(zip(requests, factors, strict=True))


def _read(
    outline: Outline, expression: Expression, label: str, learner: Learner
) -> Numeric | Expansion | FactorRequest:
    if isinstance(expression, Call) and is_transform(expression):
        request = request_of(expression)
        if isinstance(request, FactorRequest):
            times = expression.arguments[1:] if is_indicators(expression) else ()
            for part in (request.expression, *times):
                learner.learn_inner(part)
            return replace(request, expression=learner.with_breaks(request.expression))
        for part in request.inputs:
            learner.learn_inner(part)
        return learner.transform(expression, request)
    learner.learn_inner(expression)
    expression = learner.with_breaks(expression)
    head = learner.reader.head
    value: Column | Value
    if isinstance(expression, Name) and expression.name in head.columns:
        value = head.columns[expression.name]
    else:
        row = head[:1]
        value = evaluate(expression, row.columns, inner_values(learner.inner.items(), row))
    if isinstance(value, Labels) and _kind(outline, value) == "text":
        return FactorRequest(expression)
    return _numeric(outline, expression, label)


def _coded(outline: Outline, variables: Mapping[Expression, Variable]) -> list[Term]:
    """Return a formula's terms, with its factors coded by R's rule."""
    coding = full_rank_coding(
        outline.formula, lambda x: isinstance(variables[x], Factor) and not is_indicators(x)
    )
    terms = [
        Term(tuple(variables[expression] for expression in term), full)
        for term, full in zip(outline.formula.terms, coding, strict=True)
    ]
    terms = arranged(terms, outline.formula.terms)
    terms = list(map(with_contrasts, terms, outline.formula.terms))
    terms = list(map(with_indicators, terms, outline.formula.terms))
    count = sum(term.width for term in terms if term.column != X_KEY)
    if count > MAX_COLUMNS:
        widest = max(terms, key=lambda term: term.width)
        raise FormulaError(
            f"the formula expands to {count:,} columns, and the limit is {MAX_COLUMNS:,}.\n"
            f"  The widest term is {widest.name}, with {widest.width:,}. A factor whose own "
            "coefficients are not wanted can be absorbed, as in y ~ x | firm."
        )
    return terms
