"""What is known of a model before any row is read. Both forms of a call become a formula here.

In ``fit(X, y)``, an array is one variable with several columns, as a matrix is in R's formulas.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

from hatfit.design.counts import Counts
from hatfit.design.design import X_KEY, Y_KEY, Design, Kind
from hatfit.design.responses import Numbered
from hatfit.design.screen import Screen, is_transform, walk
from hatfit.design.subset import Subset
from hatfit.design.units import in_common_units, measured
from hatfit.design.weights import Weights
from hatfit.formula.absorbed import parts_of
from hatfit.formula.syntax import FACTORS, Call, Expression, Name, columns_of
from hatfit.formula.terms import Formula, expand, formula_columns, uses_dot

Names: TypeAlias = tuple[str, ...]
Times: TypeAlias = tuple[tuple[str, str], ...]


class Inputs(NamedTuple):
    """The model of ``fit(X, y)``.

    Attributes
    ----------
    array
        The names or the number of X's columns, or None if X is a table.
    responses
        The names or the number of y's columns, or the name of the table's column that is y.
    """

    array: Names | int | None
    responses: Names | int | str
    intercept: bool


class RowRule(NamedTuple):
    """What the options say about rows: see `api.options.RowOptions`."""

    weights: Weights | None = None
    missing: str = "error"
    named: Names = ()
    others: Names = ()
    read: Names = ()
    subset: Subset | None = None
    counts: Counts | None = None

    @property
    def needed(self) -> Names:
        """The columns of a table that the options read."""
        condition = self.subset.columns if self.subset and self.subset.expression else ()
        return (*self.named, *self.read, *condition)

    def in_array(self, names: Sequence[str]) -> "RowRule":
        """Return the rule of a model whose X has these columns."""
        return self._replace(
            weights=self.weights and self.weights.in_array(names),
            subset=self.subset and self.subset.in_array(names),
            counts=self.counts and self.counts.in_array(names),
        )

    @property
    def computes(self) -> bool:
        """Whether any option is an expression of the columns."""
        return any(each and each.expression for each in (self.weights, self.subset, self.counts))


@dataclass(frozen=True, eq=False)
class Outline:
    """A design, but for what it learns from the rows.

    Attributes
    ----------
    arrays
        The names of the columns of each variable that is an array of its own.
    positional
        Whether the model came as X and y, and not as text.
    separate
        As in `Design`. The screen then leaves out only the rows that no response can use.
    designs
        Where nothing is learned, the design for each set of kinds that the inputs have had.
    """

    title: str
    formula: Formula
    screen: Screen
    weights: Weights | None
    separate: bool
    arrays: Mapping[Expression, Sequence[str]]
    positional: bool
    times: Times
    designs: dict[tuple[Kind, ...], Design] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def variables(self) -> dict[Expression, str]:
        """The variables of the terms, and what each is called."""
        name = plain_name if self.positional else str
        return {variable: name(variable) for term in self.formula.terms for variable in term}

    @property
    def response_kinds(self) -> dict[str, Any]:
        """The kinds of the columns of time that the left side reads."""
        read = {name for y in self.formula.responses for name in columns_of(y)}
        return {name: kind for name, kind in self.times if name in read}

    @cached_property
    def labels(self) -> Names:
        """The columns whose values name levels, clusters or series."""
        calls = (part for each in right_side(self.formula) for part in walk(each))
        factors = (c for c in calls if isinstance(c, Call) and c.function in (*FACTORS, "i"))
        parts = [*parts_of(self.formula.absorbed), *(x for c in factors for x in c.arguments[:1])]
        return (*(part.name for part in parts if isinstance(part, Name)), *self.screen.others)

    @cached_property
    def bare_columns(self) -> Names:
        """The columns on the right side, if it has nothing else and the left learns nothing."""
        read, columns = right_side(self.formula), set(self.screen.columns)
        names = tuple(x.name for x in read if isinstance(x, Name) and x.name in columns)
        learns = any(is_transform(part) for y in self.formula.responses for part in walk(y))
        return () if learns or self.formula.absorbed or len(names) < len(read) else names


class ModelPlan(NamedTuple):
    """The columns to read for some models, and their outlines.

    Attributes
    ----------
    with_pi, rest
        The columns if one is called pi, and whether a ``.`` asks for all the others too.
    outlines
        Empty if `with_pi` or `rest` makes them depend on a header that was not given.
    """

    columns: Names
    with_pi: Names
    rest: bool
    outlines: tuple[Outline, ...] = ()


@lru_cache(maxsize=64)
def model_plan(
    model: Names | Inputs, header: Names | None, rule: RowRule, times: Times = ()
) -> ModelPlan:
    """Plan some formulas, or X and y. A loop of small fits does so once, and shares the design.

    `times` lists the columns that hold dates, times or durations, with their kinds.
    """
    if times and rule.subset and rule.subset.expression:
        condition = measured(rule.subset.expression, dict(times))[0]
        rule = rule._replace(subset=replace(rule.subset, expression=condition))
    if isinstance(model, Inputs):
        return ModelPlan((), (), True, (_of_inputs(model, header or (), rule, times),))
    needed = rule.needed
    columns, with_pi = (
        tuple(dict.fromkeys([*(n for t in model for n in formula_columns(t, known)), *needed]))
        for known in ((), ("pi",))
    )
    rest = any(map(uses_dot, model))
    if header is None and (rest or with_pi != columns):
        return ModelPlan(columns, with_pi, rest)
    header = columns if header is None else header
    free = [name for name in header if name not in rule.named]
    formulas = [in_common_units(expand(text, free), dict(times)) for text in model]
    if rest:  # In y ~ . - id, whatever is in id must not matter.
        parts = (part for each in formulas for part in (*each.responses, *right_side(each)))
        read = {name for part in parts for name in columns_of(part, free)}
        header = tuple(name for name in header if name in read or name in needed)
    screen, separate = _screen(formulas, header, rule, max(len(f.responses) for f in formulas))
    outlines = (
        Outline(" ".join(text.split()), formula, screen, rule.weights, separate, {}, False, times)
        for text, formula in zip(model, formulas, strict=True)
    )
    return ModelPlan(header, header, rest, tuple(outlines))


def _of_inputs(model: Inputs, header: Names, rule: RowRule, times: Times) -> Outline:
    array, given, intercept = model
    y = given if isinstance(given, str) else Y_KEY
    responses = Numbered("y", given) if isinstance(given, int) else (y,) if y is given else given
    arrays: dict[Expression, Sequence[str]] = {Name(y): responses}
    if array is None:
        names = keys = tuple(name for name in header if name != y and name not in rule.named)
    else:
        keys, names = (X_KEY,), Numbered("x", array)[:] if isinstance(array, int) else array
        arrays[Name(X_KEY)] = names
    formula = Formula((Name(y),), tuple((Name(key),) for key in keys), intercept)
    screen, separate = _screen([formula], (*keys, y), rule, len(responses))
    title = title_of(responses, names, intercept)
    return Outline(title, formula, screen, rule.weights, separate, arrays, True, times)


def _screen(
    formulas: Sequence[Formula], header: Names, rule: RowRule, responses: int
) -> tuple[Screen, bool]:
    """Return the screen that some formulas share, and whether their responses are separate."""
    weights, each = rule.weights, rule.missing == "each" and responses > 1
    parts = [part for f in formulas for part in (*(() if each else f.responses), *right_side(f))]
    if weights is not None and weights.per_response:
        weights.require_count(responses)
        parts += () if each else map(Name, weights.columns)
        header, weights = (*header, *weights.columns), None
    others, drop = (*rule.others, *rule.read), rule.missing != "error"
    screen = Screen.of(
        parts, header, weights, drop=drop, others=others, subset=rule.subset, counts=rule.counts
    )
    return screen, each or weights is not rule.weights


def right_side(formula: Formula) -> list[Expression]:
    """Return what a formula's right side reads, each variable once."""
    variables = (variable for term in formula.terms for variable in term)
    return list(dict.fromkeys([*variables, *formula.offsets, *parts_of(formula.absorbed)]))


def plain_name(expression: Expression) -> str:
    """Write an expression, leaving a bare column without back-quotes."""
    return expression.name if isinstance(expression, Name) else str(expression)


def title_of(responses: Sequence[str], terms: Sequence[str], intercept: bool) -> str:
    """Write the model of X and y as a formula."""
    shown = [*terms[:2], "…", terms[-1]] if len(terms) > 6 else list(terms)
    left = responses[0] if len(responses) == 1 else "Y"
    return f"{left} ~ {' + '.join(([] if intercept else ['0']) + shown) or '1'}"
