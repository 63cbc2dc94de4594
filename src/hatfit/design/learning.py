"""Learning variables from their data: the constants of bases and the levels of factors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from hatfit.basis.base import Basis
from hatfit.basis.polynomial import Monomials
from hatfit.basis.smooth import learn_together
from hatfit.data.source import Batch
from hatfit.design.centring import uncentred
from hatfit.design.cutting import is_even_cut, with_breaks
from hatfit.design.design import Kind, kind_of
from hatfit.design.levels import LevelError, Seen
from hatfit.design.screen import Screen, is_transform, walk
from hatfit.design.smooths import labelled
from hatfit.design.transforms import BasisRequest, FactorRequest, request_of
from hatfit.design.units import measured, time_kinds
from hatfit.design.variables import Expansion, Factor, inner_values, numbers
from hatfit.errors import DataError, FormulaError
from hatfit.formula.syntax import (
    SMOOTHS,
    Binary,
    Call,
    Expression,
    Group,
    Implied,
    Name,
    Number,
    Text,
    columns_of,
    explicit,
    ungrouped,
)
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices, Matrix, Vector

T = TypeVar("T")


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


@dataclass(slots=True)
class Learner:
    """Learns variables from one set of rows.

    Attributes
    ----------
    screen
        The rows of the fit.
    like_r
        Whether a basis also learns from rows that only other variables make incomplete. A
        smooth never does, as in mgcv.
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
        scan = self._scan(inputs, input_names, self.like_r)
        functions = self._in_units(basis, inputs, len(input_names)).learn(scan)
        return Expansion(label, inputs, functions, tuple(functions.names(input_names)))

    def with_breaks(self, expression: Expression) -> Expression:
        """Return an expression, with the breaks spelt out if it is ``cut(x, n)``."""
        return with_breaks(expression, self._extent) if is_even_cut(expression) else expression

    def _extent(self, x: Expression) -> tuple[float, float]:
        return self._scan((x,), [str(x)], self.like_r)(
            lambda values, _: (float(values.min()), float(values.max())),
            lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
        )

    def _scan(self, inputs: tuple[Expression, ...], names: Sequence[str], like_r: bool) -> "_Scan":
        screen = self.screen
        if like_r or not screen.drop:
            screen = screen.of_inputs(inputs, self.reader.head.columns)
        return _Scan(self, screen, inputs, names)

    def _in_units(self, basis: Basis, inputs: tuple[Expression, ...], columns: int) -> Any:
        kinds = dict(time_kinds(self.reader.head.columns))
        units = [measured(x, kinds)[1] for x in inputs]
        seconds = [unit.length if unit and unit.length > 0 else None for unit in units]
        return basis.in_units(seconds * (columns // max(1, len(inputs))))

    def transform(self, call: Expression, request: BasisRequest) -> Expansion:
        """Learn a basis that a formula calls for, and name its columns as R does."""
        if call not in self._expansions:
            label, names = str(call), [str(x) for x in request.inputs]
            learned = self.expansion(self._inputs(request), request.basis, names, label)
            count = len(learned.names)
            numbers = [label] if count == 1 else [f"{label}{j + 1}" for j in range(count)]
            if isinstance(powers := learned.functions, Monomials) and len(names) > 1:
                numbers = [label + ".".join(map(str, each)) for each in powers.exponents()]
            own = isinstance(call, Call) and call.function == "fourier"
            self._expansions[call] = learned if own else replace(learned, names=tuple(numbers))
        return self._expansions[call]

    def learn_smooths(self, variables: Iterable[Expression]) -> None:
        """Learn all the smooths among a formula's variables, in passes that they share."""
        inputs, smooths = dict[Call, tuple[Expression, ...]](), []
        for call in (x for x in variables if isinstance(x, Call) and x.function in SMOOTHS):
            request = request_of(call)
            assert isinstance(request, BasisRequest)
            for part in request.inputs:
                self.learn_inner(part)
            own = inputs[call] = self._inputs(request)
            smooths.append((self._in_units(request.basis, own, len(own)), len(own)))
        if read := tuple(x for own in inputs.values() for x in own):
            found = learn_together(smooths, self._scan(read, list(map(str, read)), like_r=False))
            for (call, own), functions in zip(inputs.items(), found, strict=True):
                self._expansions[call] = labelled(call, own, functions)

    def _inputs(self, request: BasisRequest) -> tuple[Expression, ...]:
        shifts = request.basis.is_shift_invariant
        return tuple(map(self._about_first_row, request.inputs)) if shifts else request.inputs

    def _about_first_row(self, x: Expression) -> Expression:
        """Measure long timestamps from the first, since a basis learns from float64 values."""
        column = self.reader.head.columns.get(x.name) if isinstance(x, Name) else None
        if not isinstance(column, np.ndarray) or column.dtype.kind == "f":
            return x
        values = Double.of(column)
        present = ~np.isnan(values.high)
        if values.low is None or not values.low[present].any():
            return x
        origin = float(values.high[present][0])
        return Implied(x, Binary(x, (("-" if origin > 0 else "+", Number(abs(origin))),)))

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
                self.inner[part] = uncentred(learned)

    def factors(
        self,
        requests: dict[Expression, FactorRequest],
        name: Callable[[Expression], str],
        optimistic: bool,
    ) -> list[Factor]:
        """Learn all the factors in one pass, or with `optimistic` from the first rows alone."""
        if not requests:
            return []
        chosen = {term: self._with_named_baseline(term, each) for term, each in requests.items()}
        levels = partial(_seen, [each.expression for each in requests.values()], self.inner)

        def made(seen: list[Seen]) -> list[Factor]:
            for (term, request), each in zip(requests.items(), seen, strict=True):
                if term == request.expression and not each.order:
                    each.refuse_a_date_for_each_row()
            return list(map(_factor, map(name, chosen), chosen.values(), seen))

        if not optimistic:
            return made(self.reader.scan(self.screen, levels, _merged, placeless=True))
        if not len(head := self.screen.apply(self.reader.head).batch):
            raise LevelError("the first rows are all incomplete.")
        seen = levels(head)
        try:
            return made(seen)
        except DataError as error:
            raise LevelError("the first rows do not settle the levels.") from error

    def _with_named_baseline(self, term: Expression, request: FactorRequest) -> FactorRequest:
        """Find the level at a position. As in R, levels that no fitted row has are counted."""
        if not isinstance(position := request.baseline, int):
            return request
        read = [request.expression]
        if (levels := request.levels) is None:
            screen = replace(self.screen, weights=None, drop=True)
            screen = screen.of_inputs(read, self.reader.head.columns)
            find = partial(_seen, read, self.inner)
            (seen,) = self.reader.scan(screen, find, _merged, placeless=True)
            levels = seen.order or tuple(seen.in_order())
        if 1 <= position <= len(levels):
            return replace(request, baseline=levels[position - 1])
        if str(position) in levels:  # It can mean nothing else, as in relevel(year, ref = 2020).
            return replace(request, baseline=str(position))
        raise DataError(
            f"{term} asks for level number {position}, but there are {len(levels)}.\n"
            f"  To name the baseline, quote it, as in ref = {Text(levels[-1])}."
        )


def origin_of(x: Expression) -> float:
    """Return the origin that `Learner` measured a basis's input from, or zero."""
    match ungrouped(explicit(x)):
        case Binary(Name(), (("-" | "+" as sign, Number(origin)),)) if isinstance(
            x, Implied | Group
        ):
            return float(origin if sign == "-" else -origin)
    return 0.0


def _seen(
    expressions: Sequence[Expression], inner: Mapping[Expression, Expansion], batch: Batch
) -> list[Seen]:
    known = inner_values(inner.items(), batch)
    return [Seen.of(expression, batch, known) for expression in expressions]


def _merged(first: list[Seen], second: list[Seen]) -> list[Seen]:
    return list(map(Seen.merge, first, second))


@dataclass(frozen=True, slots=True)
class _Scan:
    """Hands a basis the values of its inputs."""

    learner: Learner
    screen: Screen
    expressions: tuple[Expression, ...]
    inputs: Sequence[str]

    def __call__(self, function: Callable[[Matrix, Indices], T], merge: Callable[[T, T], T]) -> T:
        return self.counted(lambda values, positions, _: function(values, positions), merge)

    def counted(
        self, function: Callable[[Matrix, Indices, Vector | None], T], merge: Callable[[T, T], T]
    ) -> T:
        inner, expressions, counts = self.learner.inner, self.expressions, self.screen.counts

        def on_batch(batch: Batch) -> T:
            known = inner_values(inner.items(), batch)
            parts = [numbers(expression, batch, known) for expression in expressions]
            for expression, part in zip(expressions, parts, strict=True):
                if not isinstance(expression, Name):
                    require_finite(str(expression), part.high, batch)
            copies = None if counts is None else counts.values(batch)
            return function(Double.side_by_side(parts).high, batch.position_array(), copies)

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
            raise DataError(f"the data has the level {strays[0]!r}, which {label} does not list.")
        levels = [level for level in request.levels if level in seen.levels]
    if request.baseline is not None:
        if request.baseline not in levels:
            raise DataError(
                f"the baseline of {label} is in none of the rows that are fitted.\n"
                f"  The levels are {', '.join(map(repr, levels[:12]))}."
            )
        levels.sort(key=lambda level: level != request.baseline)
    if len(levels) < 2:
        raise DataError(
            f"{label} is {levels[0]!r} in every row that is fitted, so it has no effect to "
            "estimate.\n  Leave it out of the model."
        )
    return Factor(label, request.expression, tuple(levels))
