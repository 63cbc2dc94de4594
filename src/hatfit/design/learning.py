"""Learning a design from its data: the constants of bases and the levels of factors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Protocol, TypeVar

import numpy as np

from hatfit.basis.base import Basis
from hatfit.basis.inputs import numbered
from hatfit.data.source import Batch, Labels
from hatfit.design.design import X_KEY, Y_KEY, Design, Kind, about_zero, kind_of
from hatfit.design.evaluate import Value, evaluate
from hatfit.design.levels import MAX_LEVELS, LevelError, Seen
from hatfit.design.screen import Screen, is_transform, walk
from hatfit.design.terms import Term
from hatfit.design.transforms import BasisRequest, FactorRequest, request_of
from hatfit.design.variables import Expansion, Factor, Known, Numeric, Variable, numbers
from hatfit.errors import DataError, FormulaError
from hatfit.formula.coding import full_rank_coding
from hatfit.formula.syntax import Call, Expression, Name, columns_of
from hatfit.formula.terms import Formula, check_powers
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices, Matrix

T = TypeVar("T")

MAX_COLUMNS = MAX_LEVELS


class Reader(Protocol):
    """Passes over some data."""

    @property
    def head(self) -> Batch:
        """The first rows, before any is left out."""

    def scan(
        self,
        screen: Screen,
        function: Callable[[Batch], T],
        merge: Callable[[T, T], T],
        *,
        placeless: bool = False,
    ) -> T:
        """Map a function over the rows that pass a screen, and merge the results.

        It is `placeless` if it makes no use of the rows' positions.
        """


def _known(inner: Mapping[Expression, Expansion], batch: Batch) -> Known:
    """Evaluate the inner transforms that are learned so far."""
    known: dict[Expression, Value] = {}
    for expression, variable in inner.items():
        known[expression] = variable.values(batch, known)[:, 0]
    return known


@dataclass(slots=True)
class Learner:
    """Learns variables from one set of rows.

    Attributes
    ----------
    screen
        The rows of the fit.
    like_r
        Whether a basis also learns from rows that only other variables make incomplete.
    """

    reader: Reader
    screen: Screen
    like_r: bool
    inner: dict[Expression, Expansion] = field(default_factory=dict)
    _expansions: dict[Expression, Expansion] = field(default_factory=dict)

    def kinds(self, expressions: Iterable[Expression]) -> dict[str, Kind]:
        """Return what each column that the expressions read holds."""
        columns = self.reader.head.columns
        names = (name for expression in expressions for name in columns_of(expression, columns))
        return {name: kind_of(columns[name]) for name in names if name in columns}

    def expansion(
        self, inputs: tuple[Expression, ...], basis: Basis, input_names: Sequence[str], label: str
    ) -> Expansion:
        """Learn a basis."""
        screen = self.screen
        if self.like_r or not screen.drop:
            screen = Screen.of(inputs, self.reader.head.columns, screen.weights, drop=screen.drop)
        functions = basis.learn(_Scan(self, screen, inputs, input_names))
        return Expansion(label, inputs, functions, tuple(functions.names(input_names)))

    def transform(self, call: Expression, request: BasisRequest) -> Expansion:
        """Learn a basis that a formula calls for, and name its columns as R does."""
        if call not in self._expansions:
            label, names = str(call), [str(x) for x in request.inputs]
            learned = self.expansion(request.inputs, request.basis, names, label)
            count = len(learned.names)
            numbers = [label] if count == 1 else [f"{label}{j + 1}" for j in range(count)]
            own = isinstance(call, Call) and call.function == "fourier"
            self._expansions[call] = learned if own else replace(learned, names=tuple(numbers))
        return self._expansions[call]

    def learn_inner(self, expression: Expression) -> None:
        """Learn the transforms inside an expression, as in ``I(scale(x)^2)``."""
        for part in walk(expression):
            if isinstance(part, Call) and is_transform(part) and part not in self.inner:
                request = request_of(part)
                learned = (
                    self.transform(part, request) if isinstance(request, BasisRequest) else None
                )
                if learned is None or len(learned.names) != 1:
                    raise FormulaError(f"{part} cannot stand inside {expression}. Make it a term.")
                (self.inner[part],) = about_zero(Term((learned,), (False,))).variables  # type: ignore[assignment]

    def factors(
        self,
        requests: dict[Expression, FactorRequest],
        name: Callable[[Expression], str],
        hasty: bool,
    ) -> list[Factor]:
        """Learn all the factors in one pass, or with `hasty` from the first rows alone."""
        inner = self.inner  # The function may go to a worker, so it holds nothing of the reader.

        def levels(batch: Batch) -> list[Seen]:
            known = _known(inner, batch)
            return [Seen.of(request.expression, batch, known) for request in requests.values()]

        if not requests:
            return []
        if not hasty:
            seen = self.reader.scan(
                self.screen, levels, lambda a, b: list(map(Seen.merge, a, b)), placeless=True
            )
        elif len(head := self.screen.apply(self.reader.head).batch):
            seen = levels(head)
        else:
            raise LevelError("the first rows are all incomplete.")
        return list(map(_factor, map(name, requests), requests.values(), seen))


@dataclass(frozen=True, slots=True)
class _Scan:
    """Hands a basis the values of its inputs."""

    learner: Learner
    screen: Screen
    expressions: tuple[Expression, ...]
    inputs: Sequence[str]

    def __call__(self, function: Callable[[Matrix, Indices], T], merge: Callable[[T, T], T]) -> T:
        inner, expressions = self.learner.inner, self.expressions

        def on_batch(batch: Batch) -> T:
            known = _known(inner, batch)
            parts = [numbers(expression, batch, known) for expression in expressions]
            for expression, part in zip(expressions, parts, strict=True):
                if not isinstance(expression, Name):
                    require_finite(str(expression), part.high, batch)
            return function(Double.side_by_side(parts).high, batch.position_array())

        return self.learner.reader.scan(self.screen, on_batch, merge)


def require_finite(name: str, values: Matrix, batch: Batch) -> None:
    """Refuse a computed value that is not finite, although its inputs are."""
    bad = ~np.isfinite(values)
    if bad.any():
        row = int(np.argwhere(bad)[0, 0])
        raise DataError(
            f"{name} is {values[bad][0]} in {batch.place(row)}.\n"
            "  The row is outside its domain. Correct or remove the row, or change the term."
        )


def _factor(label: str, request: FactorRequest, seen: Seen) -> Factor:
    levels = seen.in_order()
    if request.levels is not None:
        if strays := sorted(seen.levels - set(request.levels)):
            raise LevelError(f"the data has the level {strays[0]!r}, which {label} does not list.")
        levels = [level for level in request.levels if level in seen.levels]
    if request.baseline is not None:
        if request.baseline not in levels:
            raise LevelError(
                f"the baseline of {label} is in none of the rows that are fitted.\n"
                f"  The levels are {', '.join(map(repr, levels[:12]))}."
            )
        levels.sort(key=lambda level: level != request.baseline)
    if len(levels) < 2:
        raise LevelError(
            f"{label} is {levels[0]!r} in every row that is fitted, so it has no effect to "
            "estimate.\n  Leave it out of the model."
        )
    return Factor(label, request.expression, tuple(levels))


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
        read = formula_expressions(self.formula)
        names = tuple(x.name for x in read if isinstance(x, Name) and x.name in self.screen.columns)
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
        _centred_where_possible(terms, formula.intercept),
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
        is_basis = isinstance(request, BasisRequest)
        for part in request.inputs if is_basis else (request.expression,):  # type: ignore[union-attr]
            learner.learn_inner(part)
        return (
            learner.transform(expression, request) if isinstance(request, BasisRequest) else request
        )
    learner.learn_inner(expression)
    row = learner.reader.head if isinstance(expression, Name) else learner.reader.head[:1]
    value = row.columns.get(expression.name) if isinstance(expression, Name) else None
    if value is None:
        value = evaluate(expression, row.columns, _known(learner.inner, row))  # type: ignore[assignment]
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


def _centred_where_possible(terms: Iterable[Term], intercept: bool) -> tuple[Term, ...]:
    """Centring a polynomial adds a constant to it, which only an intercept can take back."""
    return tuple(t if intercept and len(t.variables) == 1 else about_zero(t) for t in terms)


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
        _centred_where_possible(terms, intercept),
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
