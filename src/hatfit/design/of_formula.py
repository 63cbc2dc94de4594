"""The design of a formula."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from hatfit.data.source import Column, Labels
from hatfit.design.centring import centred_where_possible
from hatfit.design.design import Design, Kind, kind_of
from hatfit.design.evaluate import Value, evaluate
from hatfit.design.learning import Learner, Reader
from hatfit.design.levels import MAX_LEVELS
from hatfit.design.screen import Screen, is_transform, walk
from hatfit.design.terms import Term
from hatfit.design.transforms import FactorRequest, request_of
from hatfit.design.variables import Expansion, Factor, Numeric, Variable, inner_values
from hatfit.errors import FormulaError
from hatfit.formula.coding import full_rank_coding
from hatfit.formula.syntax import Call, Expression, Name
from hatfit.formula.terms import Formula, check_powers

MAX_COLUMNS = MAX_LEVELS


def formula_expressions(formula: Formula) -> list[Expression]:
    """Return what a formula's right side reads, each variable once."""
    variables = (variable for term in formula.terms for variable in term)
    return list(dict.fromkeys([*variables, *formula.offsets]))


@dataclass(frozen=True, eq=False)
class Outline:
    """What is known of a design before any row is read. `responses` names a separate y."""

    title: str
    formula: Formula
    screen: Screen
    responses: tuple[str, ...] | None = None

    @cached_property
    def variables(self) -> dict[Expression, str]:
        """The variables of the terms, and what each is called."""
        name = str if self.responses is None else plain_name
        return {variable: name(variable) for term in self.formula.terms for variable in term}

    @cached_property
    def bare_columns(self) -> tuple[str, ...] | None:
        """The columns on the right side, if it has nothing else."""
        read, columns = formula_expressions(self.formula), set(self.screen.columns)
        names = tuple(x.name for x in read if isinstance(x, Name) and x.name in columns)
        learns = any(is_transform(part) for y in self.formula.responses for part in walk(y))
        return None if learns or len(names) < len(read) else names


def design_of_formula(outline: Outline, reader: Reader, *, hasty: bool) -> Design:
    """Learn a formula's design.

    With `hasty`, levels come from the first rows, which saves a pass. If that is not enough, then
    this or the first pass over the blocks raises `LevelError`.
    """
    if names := outline.bare_columns:
        kinds = tuple(map(kind_of, map(reader.head.columns.__getitem__, names)))
        if "text" not in kinds:
            return _design_of_numbers(outline, kinds)
    formula, learner = outline.formula, Learner(reader, outline.screen, like_r=True)
    variables: dict[Expression, Variable] = {}
    requests: dict[Expression, FactorRequest] = {}
    for expression in (*formula.responses, *formula.offsets):
        learner.learn_inner(expression)
    for expression, label in outline.variables.items():
        found = _read(expression, label, learner)
        if isinstance(found, FactorRequest):
            requests[expression] = found
        else:
            variables[expression] = found
    check_powers(formula, requests.__contains__)
    factors = learner.factors(requests, outline.variables.__getitem__, hasty)
    variables |= zip(requests, factors, strict=True)
    inputs = learner.kinds(formula_expressions(formula))
    return _assembled(outline, variables, inputs, learner.inner)


@lru_cache(maxsize=16)
def _design_of_numbers(outline: Outline, kinds: tuple[Kind, ...]) -> Design:
    """Return a design that learns nothing. A loop of small fits shares one."""
    check_powers(outline.formula, lambda _: False)
    variables = {x: Numeric(x, (label,)) for x, label in outline.variables.items()}
    inputs = dict(zip(outline.bare_columns or (), kinds, strict=True))
    return _assembled(outline, variables, inputs, {})


def _assembled(
    outline: Outline,
    variables: Mapping[Expression, Variable],
    inputs: Mapping[str, Kind],
    inner: Mapping[Expression, Expansion],
) -> Design:
    formula = outline.formula
    coding = full_rank_coding(formula, lambda x: isinstance(variables[x], Factor))
    terms = [
        Term(tuple(variables[expression] for expression in term), full)
        for term, full in zip(formula.terms, coding, strict=True)
    ]
    _check_width(terms)
    return Design(
        outline.title,
        inputs,
        centred_where_possible(terms, formula.intercept),
        formula.intercept,
        tuple(Numeric(y, outline.responses or (plain_name(y),)) for y in formula.responses),
        formula.offsets,
        outline.screen.weights,
        positional=outline.responses is not None,
        inner=tuple(inner.items()),
    )


def plain_name(expression: Expression) -> str:
    """Write an expression, leaving a bare column without back-quotes."""
    return expression.name if isinstance(expression, Name) else str(expression)


def _read(
    expression: Expression, label: str, learner: Learner
) -> Numeric | Expansion | FactorRequest:
    if isinstance(expression, Call) and is_transform(expression):
        request = request_of(expression)
        if isinstance(request, FactorRequest):
            learner.learn_inner(request.expression)
            return request
        for part in request.inputs:
            learner.learn_inner(part)
        return learner.transform(expression, request)
    learner.learn_inner(expression)
    head = learner.reader.head
    value: Column | Value
    if isinstance(expression, Name) and expression.name in head.columns:
        value = head.columns[expression.name]
    else:
        row = head[:1]
        value = evaluate(expression, row.columns, inner_values(learner.inner.items(), row))
    if isinstance(value, Labels):
        return FactorRequest(expression)
    return Numeric(expression, (label,))


def _check_width(terms: Sequence[Term]) -> None:
    if (count := sum(term.width for term in terms)) > MAX_COLUMNS:
        widest = max(terms, key=lambda term: term.width)
        raise FormulaError(
            f"the formula expands to {count:,} columns, and the limit is {MAX_COLUMNS:,}.\n"
            f"  The widest term is {widest.name}, with {widest.width:,}."
        )
