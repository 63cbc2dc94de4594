"""The `constraints` option: each of its forms as rows of Aβ ≥ b."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from hatfit.api.combinations import features_of, require_compatible
from hatfit.arguments import invalid
from hatfit.data.alignment import require_aligned
from hatfit.data.arrays import as_numbers
from hatfit.design.design import Design
from hatfit.errors import DataError, OptionError
from hatfit.inference.equations import CONSTANT, Linear, equations
from hatfit.model.new_rows import conformed, source_of
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.solvers.constrained.active_set import constrained
from hatfit.solvers.constrained.equalities import times, transposed
from hatfit.solvers.constrained.results import Constraints
from hatfit.solvers.solution import Solution

MOST_CONSTRAINTS = 5_000
_FORMS = "text such as 'a + b = 1, a >= 0', 'nonnegative', hf.Through, SciPy's Bounds or "
_FORMS += "LinearConstraint, or a list of these"


@dataclass(frozen=True, eq=False)
class Through:
    """The constraint that the fitted curve passes through some points.

    Parameters
    ----------
    new
        The inputs of the points, in any form that `Fit.predict` takes.
    y
        The value at each point, or one for all, on the scale of the formula's response.

    Examples
    --------
    >>> import hatfit as hf
    >>> hf.fit([1, 2, 3], [3.0, 4.0, 8.0], constraints=hf.Through([1], 2)).coef
    array([-0.8,  2.8])
    """

    new: Any
    y: Any


class _Condition(NamedTuple):
    """A sum of the user's coefficients and a constant, which is zero or else at least zero."""

    name: str
    sum: Linear
    equal: bool


@dataclass(frozen=True, eq=False)
class ConstraintList:
    """The option, before there are coefficients for it to name."""

    parts: Sequence[Any]

    @staticmethod
    def of(given: Any) -> "ConstraintList":
        """Check the form of the option."""
        parts = list(given) if isinstance(given, list | tuple) else [given]
        for part in parts:
            is_limits = hasattr(part, "lb") and hasattr(part, "ub") and not hasattr(part, "fun")
            if not (is_limits or isinstance(part, Through) or (isinstance(part, str) and part)):
                raise invalid("constraints", _FORMS, part)
        return ConstraintList(parts)

    def __call__(self, design: Design, solutions: Sequence[Solution]) -> Sequence[Solution]:
        """Return the solutions under the constraints."""
        found = _constraints(self.parts, design)
        return constrained(design, solutions, found) if found.names else solutions


NONNEGATIVE = ConstraintList(["nonnegative"])


def _constraints(parts: Sequence[Any], design: Design) -> Constraints:
    conditions = [each for part in parts for each in _conditions(part, design)]
    m, first = design.predictors, design.shown.start
    table = np.zeros((2, len(conditions), m + 1))
    columns, values = np.full(len(conditions), -1), np.zeros(len(conditions))
    for i, (_, terms, _) in enumerate(conditions):
        for j, value in terms.items():
            high = float(value)
            table[:, i, m if j == CONSTANT else first + j] = high, float(value - Fraction(high))
        if len(named := terms.keys() - {CONSTANT}) == 1:
            (j,) = named
            columns[i], values[i] = first + j, float(-terms.get(CONSTANT, 0) / terms[j])
    rows = Double(*table[:, :, :m])
    if design.expansion is not None and conditions:
        rows = times(rows, transposed(Double.rows_of(design.expansion[:, :m], m)))
    table[:, :, :m] = rows.high, rows.low
    names, equal = [each.name for each in conditions], [each.equal for each in conditions]
    for part in parts:
        if isinstance(part, Through):
            points = _points(part, design)
            table = np.concatenate([table, np.array([points.high, points.low])], axis=1)
            names += [
                f"through point {len(names) + k + 1 - len(conditions)}"
                for k in range(len(points.high))
            ]
    extra = len(names) - len(conditions)
    return Constraints(
        names,
        Double(*table[:, :, :m]),
        -Double(*table[:, :, m]),
        np.array(equal + [True] * extra, bool),
        np.append(columns, np.full(extra, -1)),
        np.append(values, np.zeros(extra)),
    )


def _conditions(part: Any, design: Design) -> Iterator[_Condition]:
    names = design.names
    if isinstance(part, str) and part.strip().lower().replace("-", "") == "nonnegative":
        _require_few(len(names))
        for j in range(design.intercept, len(names)):
            yield _Condition(f"{names[j]} >= 0", {j: Fraction(1)}, False)
    elif isinstance(part, str):
        for each in equations(part, names, inequalities=True):
            sign = -1 if each.relation == "<=" else 1
            terms = {j: sign * value for j, value in each.difference.items()}
            yield _Condition(each.text, terms, each.relation == "=")
    elif not isinstance(part, Through):
        yield from _between_limits(part, names)


def _between_limits(part: Any, names: Sequence[str]) -> Iterator[_Condition]:
    """Read SciPy's `Bounds` or `LinearConstraint`."""
    kind, given = type(part).__name__, getattr(part, "A", None)
    matrix = np.eye(len(names)) if given is None else np.atleast_2d(as_numbers(given, kind))
    widths = {matrix.shape[1]} | (
        {np.size(part.lb), np.size(part.ub)} - {1} if given is None else set()
    )
    if widths != {len(names)}:
        raise OptionError(
            f"{kind} is for {max(widths - {len(names)}):,} coefficients, but the model has "
            f"{len(names):,}.\n  It covers all of fit.names, which start with {names[0]!r}."
        )
    _require_few(len(matrix))
    lower, upper = (np.broadcast_to(each, len(matrix)).tolist() for each in (part.lb, part.ub))
    if (
        not np.isfinite(matrix).all()
        or not (np.less(lower, np.inf) & np.greater(upper, -np.inf)).all()
    ):
        raise OptionError(f"{kind} holds a NaN, or an infinity that no coefficient can meet.")
    for i, (row, least, most) in enumerate(zip(matrix, lower, upper, strict=True)):
        name = names[i] if given is None else f"row {i} of the {kind}"
        sides = [(1, least, "=")] if least == most else [(1, least, ">="), (-1, most, "<=")]
        for sign, limit, relation in sides:
            if isfinite(limit):
                terms = {j: sign * Fraction(row[j].item()) for j in np.flatnonzero(row).tolist()}
                terms |= {CONSTANT: -sign * Fraction(limit)}
                yield _Condition(f"{name} {relation} {limit:g}", terms, relation == "=")


def _points(through: Through, design: Design) -> Double:
    """Return each point's working columns, and then its offset less its value."""
    require_compatible(["hf.Through", *features_of(design)])
    require_aligned({"Through's points": through.new, "its y": through.y})
    source, m = source_of(design, through.new), design.predictors
    batches = [conformed(design, batch) for batch in source.batches(MOST_CONSTRAINTS + 1)]
    count, y = sum(map(len, batches)), Double.of(as_numbers(through.y, "y"))
    _require_few(count)
    if not count or y.high.size not in (1, count):
        raise DataError(f"Through has {count:,} points, but {y.high.size:,} values of y.")
    identity = Double(np.diag(np.arange(m + 1) >= design.shown.start)[:, :m] * 1.0).stacked()
    parts = []
    for batch in batches:
        columns = combine(design.block(batch, responses=False), identity)
        if (offset := design.offset(batch, design.known(batch))) is not None:
            columns = Double.side_by_side([columns[:, :m], columns[:, m] + offset])
        parts.append(transposed(columns))
    points = transposed(Double.side_by_side(parts))
    points = Double.side_by_side([points[:, :m], points[:, m] - y.rearranged(np.ravel)])
    if not (finite := np.isfinite(points.high).all(axis=1)).all():
        raise DataError(f"Through has a missing or infinite value in point {finite.argmin() + 1}.")
    return points


def _require_few(count: int) -> None:
    if count > MOST_CONSTRAINTS:
        raise OptionError(f"there are {count:,} constraints; the limit is {MOST_CONSTRAINTS:,}.")
