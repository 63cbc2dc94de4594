"""The absorbed effects of a fit, for its tables and its predictions. They hold no rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hatfit.absorb.levels import Link
from hatfit.data.source import Batch
from hatfit.design.design import Design
from hatfit.design.levels import raw_values
from hatfit.design.outline import plain_name
from hatfit.engines.grouping.keys import (
    Keys,
    complete,
    groups_of,
    labels_of,
    sorted_order,
    spelling,
)
from hatfit.errors import DataError
from hatfit.formula.absorbed import Joined, name_of
from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul
from hatfit.numerics.types import Indices, Mask, Vector
from hatfit.solvers.solution import Solution


def keys_of(factor: Joined, batch: Batch) -> Keys:
    """Return the values that make each row's level."""
    return [raw_values(part, batch, {}) for part in factor]


@dataclass(frozen=True, eq=False)
class AbsorbedFactor:
    """A factor's levels, with the number of fitted rows in each. A singleton has none."""

    parts: Joined
    keys: Keys
    counts: Indices

    @property
    def name(self) -> str:
        """The factor as the formula has it, but without back-quotes around a lone column."""
        return name_of(self.parts) if len(self.parts) > 1 else plain_name(self.parts[0])

    @property
    def size(self) -> int:
        """The number of levels that were fitted."""
        return int(np.count_nonzero(self.counts))

    def _spellings(self, keys: Keys) -> list[Hashable]:
        return list(map(spelling, labels_of(keys, list(map(plain_name, self.parts)))))

    @cached_property
    def _numbering(self) -> dict[Hashable, int]:
        return {level: number for number, level in enumerate(self._spellings(self.keys))}

    def codes(self, batch: Batch) -> Indices:
        """Return each row's level, or -1 where a value is missing."""
        keys, codes = keys_of(self.parts, batch), np.full(len(batch), -1)
        if not len(rows := np.flatnonzero(complete(keys))):
            return codes
        own, distinct = groups_of([key[rows] for key in keys])
        spellings = self._spellings(distinct)
        codes[rows] = found = np.array([self._numbering.get(each, -1) for each in spellings])[own]
        if found[first := int(found.argmin())] < 0:
            raise DataError(
                f"{self.name} has the level {spellings[own[first]]!r:.60} in "
                f"{batch.place(rows[first])}, which is not in the model.\n"
                "  An absorbed effect is known only for the levels that were fitted."
            )
        return codes


@dataclass(frozen=True, eq=False)
class Absorbed:
    """What the absorbed factors add to one response's estimate.

    Attributes
    ----------
    links
        The connected components, within which effects can be compared.
    effects
        A row for each level of all the factors in turn. It is what the level adds to each of a
        `Predictor`'s combinations, so the last column has the effects themselves.
    df, singletons
        The rank of the factors' indicators, and the number of rows that were dropped.
    total_norm
        The root of the response's sum of squares about its mean.
    rounding
        The length of the rounding in each column of [1 Φ], before anything was absorbed.
    means, root_weight
        The weighted mean of each column of [1 Φ y], and √Σw.
    """

    factors: Sequence[AbsorbedFactor]
    links: Sequence[Link]
    effects: Double
    df: int
    singletons: int
    total_norm: float
    rounding: Vector
    means: Double
    root_weight: float

    @cached_property
    def _bounds(self) -> Indices:
        return np.cumsum([0, *(len(factor.counts) for factor in self.factors)])

    def added(self, combinations: Double, batch: Batch) -> tuple[Double, Mask]:
        """Add the effects of each row's levels, and tell where the data does not determine them.

        That is so for a singleton, and for levels from different components.
        """
        codes = [factor.codes(batch) for factor in self.factors]
        undetermined = np.zeros(len(batch), bool)
        for factor, first, own in zip(self.factors, self._bounds, codes, strict=False):
            combinations += self.effects[first + own]
            undetermined |= factor.counts[own] == 0
        for k, parent, components, parent_components in self.links:
            undetermined |= components[codes[k]] != parent_components[codes[parent]]
        missing = np.min(codes, axis=0) < 0
        combinations.high[missing] = np.nan
        return combinations, undetermined & ~missing

    def tables(self, design: Design, solution: Solution) -> dict[str, dict[str, Any]]:
        """Return each factor's fitted levels in order, with their effects and their rows.

        The first factor has the constant. Each other is zero at the first level of each component.
        """
        orders = [sorted_order(factor.keys) for factor in self.factors]
        orders = [o[f.counts[o] > 0] for o, f in zip(orders, self.factors, strict=True)]
        spans = map(slice, self._bounds, self._bounds[1:])
        effects = [self.effects[span, -1] for span in spans]
        if (expansion := design.expansion) is not None:  # Centred powers hold part of the constant.
            plain = matmul(
                solution.fitted_row(design.predictors), expansion[:, : design.predictors]
            )
            effects[0] += Double.rows_of(plain, 1)[0]
        for k, parent, components, parent_components in reversed(self.links):
            anchors = np.zeros(len(components), np.int64)
            present, firsts = np.unique(components[orders[k]], return_index=True)
            anchors[present] = orders[k][firsts]
            effects[parent] += effects[k][anchors[parent_components]]
            effects[k] -= effects[k][anchors[components]]
        tables = {}
        for factor, order, own in zip(self.factors, orders, effects, strict=True):
            columns = {"effect": own.high[order], "rows": factor.counts[order]}
            names = [plain_name(part) for part in factor.parts]
            levels = {
                name + "_" * (name in columns): labels_of([key[order]], [name])
                for name, key in zip(names, factor.keys, strict=True)
            }
            tables[factor.name] = levels | columns
        return tables
