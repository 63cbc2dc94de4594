"""The algebra of terms: from a formula's text to its terms, in R's order."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from hatfit.errors import FormulaError
from hatfit.formula.absorbed import Joined, parts_of, split
from hatfit.formula.parser import parse_formula
from hatfit.formula.syntax import (
    SMOOTHS,
    Binary,
    Call,
    Expression,
    Group,
    Name,
    Number,
    Unary,
    children,
    columns_of,
    ungrouped,
)

MAX_TERMS = 50_000
# The variables handled while multiplying out, which bounds the time even if few terms remain.
MAX_WORK = 2_000_000

_DOT = Name(".")
_TERM_OPERATORS = frozenset({"+", "-", "*", "/", ":", "^", "%in%"})

# A term is a set of variables, numbered in order of appearance. The dict is an ordered set.
_Term: TypeAlias = frozenset[int]
_Terms: TypeAlias = dict[_Term, None]


@dataclass(frozen=True, slots=True)
class Formula:
    """A formula multiplied out.

    Attributes
    ----------
    responses
        One expression, or the arguments of ``cbind``.
    terms
        Main effects, then interactions of two variables, and so on.
    offsets
        The argument of each ``offset``.
    powers
        The lone variables that ``^`` raised outside ``I()``.
    written_powers
        For each of `powers`, the whole operation, such as ``x^3``.
    absorbed
        The factors after ``|``. They take the place of the intercept.
    """

    responses: tuple[Expression, ...]
    terms: tuple[tuple[Expression, ...], ...]
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()
    powers: tuple[Expression, ...] = ()
    written_powers: tuple[Expression, ...] = ()
    absorbed: tuple[Joined, ...] = ()


def formula_columns(text: str, available: Collection[str] = ()) -> tuple[str, ...]:
    """Return the columns that a formula names, in order of appearance.

    ``pi`` beside another column counts only if it is among the `available` ones, so
    ``formula_columns(text, ["pi"])`` lists every column that the formula could read.

    Examples
    --------
    >>> formula_columns("log(y) ~ a * poly(b, 2, raw = T) + sin(2 * pi * a) + .")
    ('y', 'a', 'b')
    """
    sides = parse_formula(text)
    predictors, absorbed = split(sides.predictors)
    variables = (*_responses(sides.response), *_variables(predictors), *parts_of(absorbed))
    names = (name for variable in variables for name in columns_of(variable, available))
    return tuple(name for name in dict.fromkeys(names) if name != _DOT.name)


def uses_dot(text: str) -> bool:
    """Return whether the formula has a ``.`` for all other columns."""
    return _DOT in _variables(split(parse_formula(text).predictors)[0])


def expand(text: str, columns: Sequence[str]) -> Formula:
    """Multiply a formula out. A ``.`` stands for the `columns` that only it would read.

    Examples
    --------
    >>> formula = expand("y ~ .^2 - a:c", ["y", "a", "b", "c"])
    >>> [":".join(map(str, term)) for term in formula.terms]
    ['a', 'b', 'c', 'a:b', 'b:c']
    """
    sides = parse_formula(text)
    responses = _responses(sides.response)
    predictors, absorbed = split(sides.predictors)
    taken = {
        name for part in (*responses, *parts_of(absorbed)) for name in columns_of(part, columns)
    }
    algebra = _Algebra([Name(name) for name in columns if name not in taken])
    ordered = sorted(algebra.terms(predictors), key=len)
    variables = list(algebra.numbers)
    terms = [tuple(variables[number] for number in sorted(term)) for term in ordered]
    alone = {term[0] for term in terms if len(term) == 1}
    _check_responses(responses, alone)
    added = alone.difference(variable for term in terms if len(term) > 1 for variable in term)
    return Formula(
        responses=responses,
        terms=tuple(term for term in terms if not any(map(_is_offset, term))),
        intercept=algebra.intercept and not absorbed,
        offsets=tuple(_offset(variable, added) for variable in variables if _is_offset(variable)),
        powers=tuple(variables[number] for number in algebra.powers),
        written_powers=tuple(algebra.powers.values()),
        absorbed=absorbed,
    )


def by_of(variable: Expression) -> Expression | None:
    """Return what a smooth is multiplied by, as in ``s(x, by = g)``."""
    if isinstance(variable, Call) and variable.function in SMOOTHS:
        return dict(variable.keywords).get("by")
    return None


def check_powers(formula: Formula, is_factor: Callable[[Expression], bool]) -> None:
    """Refuse ``x^2`` on a numeric variable, which R silently reads as ``x``."""
    for variable, written in zip(formula.powers, formula.written_powers, strict=True):
        if not is_factor(variable):
            raise FormulaError(
                f"{written} crosses terms, so it would mean just {variable}. "
                f"For the power, write I({written})."
            )


def _variables(expression: Expression) -> Iterator[Expression]:
    """Yield the operands of the term operators."""
    if _combines_terms(expression):
        for child in children(expression):
            yield from _variables(child)
    else:
        yield expression


def _combines_terms(expression: Expression) -> bool:
    match expression:
        case Binary(_, steps):
            return all(symbol in _TERM_OPERATORS for symbol, _ in steps)
        case Group() | Unary("+" | "-"):
            return True
    return False


def _responses(side: Expression) -> tuple[Expression, ...]:
    side = ungrouped(side)
    several = isinstance(side, Call) and side.function == "cbind"
    responses = (children(side) if several else ()) or (side,)
    for response in responses:
        names = columns_of(response)
        if not names or _DOT.name in names:
            raise FormulaError(f"the response {response} must name its column, as in y ~ x.")
    if len(set(responses)) < len(responses):
        raise FormulaError(f"{side} holds the same response twice. Remove one.")
    return responses


def _check_responses(responses: Sequence[Expression], alone: Collection[Expression]) -> None:
    for response in responses:
        if response in alone:
            raise FormulaError(
                f"the response {response} is also a predictor, and would explain itself. "
                "Remove it from the right of the ~."
            )


def _is_offset(variable: Expression) -> bool:
    return isinstance(variable, Call) and variable.function == "offset"


def _offset(call: Expression, added: Collection[Expression]) -> Expression:
    arguments = children(call)
    if len(arguments) != 1:
        raise FormulaError(f"offset() takes one argument, unlike {call}.")
    if call not in added:
        raise FormulaError(
            f"{call} can only be added with +. Put any sign or product inside it, as in offset(-x)."
        )
    return arguments[0]


class _Algebra:
    """Works out the terms of a right-hand side, and notes what it meets on the way."""

    def __init__(self, others: Sequence[Name]) -> None:
        self.others = others
        self.numbers: dict[Expression, int] = {}
        self.powers: dict[int, Expression] = {}
        self.intercept = True
        self.work = 0

    def terms(self, expression: Expression, added: bool = True) -> _Terms:
        """Return the terms of an expression that is being added, or else removed."""
        match expression:
            case Number(0 | 1 as value):
                self.intercept = bool(value) == added
                return {}
            case Name("."):
                self.spend(len(self.others))
                return _counted(self.dot.copy())
            case Group(inner) | Unary("+", inner):
                return self.terms(inner, added)
            case Unary("-", inner):
                self.terms(inner, not added)
                return {}
            case Binary(base, (("^", exponent),)):
                return self.power(self.terms(base, added), exponent, expression)
            case Binary() if _combines_terms(expression):
                return self.combine(expression, added)
        _check_variable(expression)
        term = self.term(expression)
        if (by := by_of(expression)) is not None:
            _check_variable(by)
            term |= self.term(by)
        return {term: None}

    @cached_property
    def dot(self) -> _Terms:
        return {self.term(name): None for name in self.others}

    def term(self, variable: Expression) -> _Term:
        return frozenset([self.numbers.setdefault(variable, len(self.numbers))])

    def combine(self, run: Binary, added: bool) -> _Terms:
        _check_operands(run)
        left = self.terms(run.first, added)
        for symbol, operand in run.steps:
            right = self.terms(operand, added != (symbol == "-"))
            match symbol:
                case "+":
                    left |= right
                case "-":
                    for term in right:
                        left.pop(term, None)
                case ":":
                    left = self.products(left, right)
                case "*":
                    left |= right | self.products(left, right)
                case "/":
                    left |= self.products([self.union(left)], right)
                case "%in%":
                    left = self.products(left, [self.union(right)])
            _counted(left)
        return left

    def power(self, base: _Terms, exponent: Expression, written: Binary) -> _Terms:
        order = exponent.value if isinstance(exponent, Number) else 0
        if order < 1 or order % 1:
            raise FormulaError(
                f"in {written}, ^ crosses terms and takes a whole number, as in (a + b)^2. "
                f"For the power, write I({written})."
            )
        variables = self.union(base)
        if len(variables) == 1 and _DOT not in _variables(written.first):
            self.powers.setdefault(min(variables), written)
        crossed = base
        for _ in range(min(int(order), len(base)) - 1):
            crossed = self.products(base, crossed)
        return crossed

    def products(self, left: Collection[_Term], right: Collection[_Term]) -> _Terms:
        self.spend(len(left) * sum(map(len, right)) + len(right) * sum(map(len, left)))
        products: _Terms = {}
        for first in left:
            _counted(products).update((first | second, None) for second in right)
        return _counted(products)

    def union(self, terms: Iterable[_Term]) -> _Term:
        self.spend(sum(map(len, terms)))
        return frozenset[int]().union(*terms)

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise _too_many_terms()


def _counted(terms: _Terms) -> _Terms:
    if len(terms) > MAX_TERMS:
        raise _too_many_terms()
    return terms


def _too_many_terms() -> FormulaError:
    return FormulaError(
        f"the formula multiplies out past the limit of {MAX_TERMS:,} terms, or of {MAX_WORK:,} "
        "variables in its products. Keep to low-order interactions, as in (a + b + c)^2."
    )


def _check_operands(run: Binary) -> None:
    """Refuse ``2 * x`` and ``1/x``, where arithmetic was meant."""
    if run.steps[0][0] in "+-":
        return
    if not all(columns_of(operand) for operand in children(run)):
        raise FormulaError(
            f"in {run}, {run.steps[0][0]} combines terms. For arithmetic, write I({run})."
        )


def _check_variable(variable: Expression) -> None:
    if isinstance(variable, Binary) and variable.steps[0][0] == "|":
        raise FormulaError(
            f"hatfit has no | between terms, as in {variable}. For an intercept for each group, "
            "end the formula with | group; for a fit for each, use fit_groups; for a logical or, "
            "use I()."
        )
    names = columns_of(variable)
    if _DOT.name in names:
        raise FormulaError(f"a . cannot stand inside {variable}. Name the column.")
    if not names:
        raise FormulaError(
            f"{variable} is not a term: it reads no column. Arithmetic goes inside I(), as in "
            "I(x + 2), and an unusual name in back-quotes, as in `2020` or `body mass`."
        )
