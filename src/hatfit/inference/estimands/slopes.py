"""Rows L for the derivative of the fitted mean in one input."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.derivatives import Differentiator
from hatfit.design.levels import as_labels
from hatfit.errors import DataError, OptionError
from hatfit.formula.syntax import Expression, Name, columns_of
from hatfit.inference.estimands.margins import factors_of, listed, resolved
from hatfit.inference.estimands.totals import Placed, placed_terms, totals
from hatfit.inference.estimate import Estimate
from hatfit.inference.grid import Input, inputs_of, places_of
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices

Key = tuple[str, ...]
# The groups in some rows. For each, the sum of L, whose first entry counts the rows.
Sums = tuple[list[Key], Double]


@dataclass(frozen=True, eq=False)
class Slope:
    """The derivatives of the terms that vary with `x`. It holds no data."""

    x: Input
    differentiator: Differentiator
    terms: Sequence[Placed]

    @staticmethod
    def of(estimate: Estimate, name: object) -> "Slope":
        """Differentiate a model in the input that the user names."""
        design, inputs = estimate.design, inputs_of(estimate)
        if isinstance(name, list | tuple):
            raise OptionError("a slope is along one input. Ask for each in turn.")
        x = inputs[places_of(name, [each.name for each in inputs], "input")[0]]
        along = Differentiator(design, *(x.place or (x.name, None)))
        terms = [
            Placed(d, start) for term, start in placed_terms(design) for d in along.terms(term)
        ]
        if not terms:
            raise OptionError(
                f"{x.name!r} enters the model only as categories or steps, so it has no slope.\n"
                "  To compare its levels, use fit.pairs."
            )
        return Slope(x, along, terms)

    @property
    def is_constant(self) -> bool:
        """Whether it is the same in every row."""
        variables = (v for term, _ in self.terms for v in term.variables)
        return not any(columns_of(x) for v in variables for x in v.inputs)

    def at(self, batch: Batch) -> Double:
        """Return L for each row."""
        return self._totals(batch, np.arange(len(batch)), len(batch))

    def _totals(
        self, batch: Batch, groups: Indices, count: int, *, counted: bool = False
    ) -> Double:
        design = self.differentiator.design
        known = {} if self.is_constant else self.differentiator.known(batch)
        weights = design.copies(batch) if counted else None
        with np.errstate(all="ignore"):
            found = totals(
                self.terms, batch, known, groups, (count, design.predictors + 1), weights
            )
        if counted:
            plain = count == 1 and weights is None
            found.high[:, 0] = len(batch) if plain else np.bincount(groups, weights, count)
        return found

    def sums(self, by: Sequence[Expression], batch: Batch) -> Sums:
        """Sum L over each group of some fitted rows."""
        known = self.differentiator.design.known(batch) if by else {}
        keys, groups = [Key()], np.zeros(len(batch), np.int64)
        for labels in (as_labels(each, batch, known) for each in by):
            size = len(labels.levels)
            groups = (
                groups * size + labels.codes if len(keys) > 1 else labels.codes.astype(np.int64)
            )
            present = np.bincount(groups) > 0
            keys = [(*keys[k // size], labels.levels[k % size]) for k in np.flatnonzero(present)]
            groups = groups if present.all() else (np.cumsum(present) - 1)[groups]
        return keys, self._totals(batch, groups, len(keys), counted=True)


def average_slopes(
    estimate: Estimate, x: object, by: object
) -> tuple[dict[str, list[str]], Double]:
    """Return the labels and the rows of the mean slope in each group of the fitted rows."""
    slope, groups = Slope.of(estimate, x), _groups(estimate, by)
    expressions = [expression for expression, _ in groups.values()]
    if slope.is_constant and not groups:
        return {"input": [slope.x.name]}, slope.at(Batch({}, range(1)))

    def on_block(_: Block, batch: Batch) -> Sums:
        return slope.sums(expressions, batch)

    keys, sums = estimate.rows.reduce(on_block, _merged, ordered=False)
    if not np.isfinite(sums.high).all():
        raise DataError(
            f"the slope in {x!r} is infinite or undefined in some fitted rows, as that of sqrt is "
            "at zero, so it has no average.\n  Ask for the slopes at new rows."
        )
    ranks = [
        {level: k for k, level in enumerate(levels or _sorted({key[j] for key in keys}))}
        for j, (_, levels) in enumerate(groups.values())
    ]
    order = sorted(range(len(keys)), key=lambda i: list(map(dict.get, ranks, keys[i]))[::-1])
    rows = sums[order] / sums[order, :1]
    rows.high[:, 0] = 0.0
    labels = {name: [keys[i][j] for i in order] for j, name in enumerate(groups)}
    return {"input" + "_" * ("input" in labels): [slope.x.name] * len(order)} | labels, rows


def _groups(estimate: Estimate, by: object) -> dict[str, tuple[Expression, Sequence[str]]]:
    """Return what each name groups the rows by, with its levels if it is a factor."""
    design, factors = estimate.design, factors_of(estimate.design)
    absorbed = (part for f in (design.absorbed.factors if design.absorbed else ()) for part in f)
    columns = [] if design.array_input else list(design.inputs)
    columns += [name for part in absorbed for name in columns_of(part)]
    groups: dict[str, tuple[Expression, Sequence[str]]] = {}
    for name in listed(by):
        key = resolved(name, factors, columns)
        groups[key] = factors[key][:2] if key in factors else (Name(key), ())
    return groups


def _sorted(levels: set[str]) -> list[str]:
    try:
        return sorted(levels, key=Decimal)
    except InvalidOperation:
        return sorted(levels)


def _merged(first: Sums, second: Sums) -> Sums:
    if first[0] == second[0]:
        return first[0], first[1] + second[1]
    keys = list(dict.fromkeys(first[0] + second[0]))

    def spread(own: list[Key], sums: Double) -> Double:
        numbers = {key: k for k, key in enumerate(own)}
        places = [numbers.get(key, -1) for key in keys]
        return sums.rearranged(lambda part: np.pad(part, ((0, 1), (0, 0)))[places])

    return keys, spread(*first) + spread(*second)
