"""Absorbing a design's factors: from its problem to the one that an ordinary solver takes.

By the Frisch-Waugh-Lovell theorem, the columns less their projections on the factors' indicators
have the same coefficients and residuals as the fit with those indicators.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log10
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hatfit.absorb.effects import Absorbed, AbsorbedFactor, keys_of
from hatfit.absorb.equations import effects_of
from hatfit.absorb.levels import Levels, Link, numbered_by_table, rank_of, spanning_links
from hatfit.absorb.refinement import refined
from hatfit.absorb.within import CODES, LearnedMap, learn
from hatfit.data.integers import require_unrounded
from hatfit.data.rebatch import joined
from hatfit.data.source import Batch, Labels, Source
from hatfit.design.design import Design
from hatfit.design.screen import Screen
from hatfit.engines.cross_products import Sample
from hatfit.engines.grouping.keys import Keys, groups_of
from hatfit.engines.problem import Problem
from hatfit.engines.progress import tracked
from hatfit.engines.rows import Rows, no_rows
from hatfit.engines.threads import local
from hatfit.errors import DataError
from hatfit.formula.absorbed import Joined, name_of
from hatfit.numerics.arithmetic import HIGH, stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Indices, Matrix, Vector
from hatfit.solvers.solution import Solution

if TYPE_CHECKING:
    from hatfit.absorb.variance import EffectsVariance


@dataclass(frozen=True, eq=False)
class Absorption:
    """What was learned in absorbing some factors, from which their effects are recovered.

    Attributes
    ----------
    lengths, spreads
        The length of each column of [Φ Y] before, about zero and about its mean.
    moments
        √Σw times the weighted mean of each column of [1 Φ Y].
    """

    design: Design
    batch: Batch
    levels: Levels
    factors: Sequence[AbsorbedFactor]
    links: Sequence[Link]
    learned: LearnedMap
    singletons: int
    lengths: Vector
    spreads: Vector
    moments: Double

    @cached_property
    def _relative_weights(self) -> tuple[Vector | None, float]:
        return relative_weights(self.design, self.batch)

    @property
    def weights(self) -> Vector | None:
        """Each row's weight, as a share of the greatest."""
        return self._relative_weights[0]

    @property
    def unit(self) -> float:
        """The root of the greatest weight."""
        return self._relative_weights[1]

    @cached_property
    def variance(self) -> "EffectsVariance":
        """The covariance of the effects. It is an error if they have too many levels."""
        from hatfit.absorb.variance import EffectsVariance

        return EffectsVariance.of(self)

    @cached_property
    def _positions(self) -> Indices:
        return self.batch.position_array()

    def rows_of(self, batch: Batch) -> slice:
        """Return where a run of the fitted rows stands among them."""
        first = int(np.searchsorted(self._positions, batch.positions[0]))
        return slice(first, first + len(batch))

    def projected(self, columns: Matrix) -> Matrix:
        """Return the part of some further columns that the effects explain."""
        effects = effects_of(self.levels, self.weights, columns)
        return np.asarray(sum(effects[own] for own in self.levels.codes.T))

    def effects(self, solution: Solution, response: int) -> Absorbed:
        """Return the effects of one response: its own, less the columns' times their slopes."""
        design, factorization = self.design, solution.factorization
        assert factorization is not None
        assert design.absorbed is not None
        m, aliased = design.predictors, np.flatnonzero(~factorization.estimable[1:]) + 1
        rows = stack(len(aliased) + 1, design.size)
        rows[:, :-1, :m] = -factorization.inverse[:, aliased, :m]
        rows[:, -1:] = solution.residual_row(design.size, response)
        columns = Double.rows_of(self.learned.within.effects, design.size - 1)
        effects = combine(Block(len(self.levels.counts), [columns]), rows)
        rounding = np.append(0.0, self.lengths * design.precision[1:] * design.absorbed.left)[:m]
        total = float(self.spreads[m - 1 + response])
        return Absorbed(
            self.factors,
            self.links,
            effects,
            design.absorbed.rank,
            self.singletons,
            total,
            rounding,
            self.moments[np.r_[:m, m + response]] / self.moments[:1],
            float(self.moments.high[0]),
        )

    def appraised(self, solution: Solution) -> Solution:
        """Allow for the effects' error. It is orthogonal to what is left, so it enters squared."""
        assert solution.factorization is not None
        m, inverse = (
            len(solution.coef),
            solution.factorization.inverse[HIGH][solution.factorization.kept],
        )
        errors = (self.learned.errors * self.lengths)[: m - 1]
        error = np.square(np.abs(inverse[:, 1:m]) @ errors).sum() + 1e-300
        return solution._replace(digits=min(solution.digits, round(max(0.0, -log10(error)), 1)))

    def nested_df(self, clusters: Sequence[str]) -> int:
        """Return the degrees of freedom of the factors nested in clusters, but for the constant."""
        levels, every = self.levels, range(len(self.factors))
        groups = [groups_of([self.batch.columns[name]])[0] for name in clusters]
        free = [k for k in every if not any(levels.is_nested(k, own) for own in groups)]
        left = rank_of(levels, free, spanning_links(levels, free)) if free else 1
        return rank_of(levels, every, self.links) - left


@dataclass(frozen=True, slots=True, eq=False)
class Held:
    """Some rows of a source, in memory. They keep their positions in it."""

    batch: Batch
    source: Source
    absorption: Absorption | None = None
    in_memory: ClassVar[bool] = True

    @property
    def names(self) -> Sequence[str]:
        """The keys of each batch's columns."""
        return tuple(self.batch.columns)

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.batch)

    expected_rows = rows

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order."""
        return self.batch.slices(rows)

    def index(self, positions: Indices | None) -> Any | None:
        """Return the pandas index of these rows, if there is one."""
        return self.source.index(positions)


def absorption_of(problem: Problem) -> Absorption:
    """Return what `absorb` learned in making a problem."""
    source = problem.rows.source
    assert isinstance(source, Held)
    assert source.absorption is not None
    return source.absorption


def absorb(problem: Problem) -> Problem:
    """Hold the rows in memory, drop the singletons, and map each column to what is left of it."""
    design, source, threads = problem.design, problem.rows.source, local(problem.rows.engine)
    assert design.absorbed is not None
    step = max(source.expected_rows, 1)
    screened = problem.screen.apply(joined(list(tracked(source, step, threads.progress))))
    if not len(batch := screened.batch):
        raise no_rows(problem.screen.emptiest(problem.rows.head))

    joins = design.absorbed.factors
    codes, keys = zip(*problem.parallel(lambda join: _numbered(join, batch), joins), strict=True)
    levels = Levels.of(codes, [len(own[0]) for own in keys])
    del codes
    levels, kept = levels.without_singletons(repeats := levels.repeats(design.copies(batch)))
    factors = [
        AbsorbedFactor(join, own, levels.counts[levels.span(k)] + repeats[levels.span(k)])
        for k, (join, own) in enumerate(zip(joins, keys, strict=True))
    ]
    if kept is not None:
        _require_rows(kept, factors)
        batch = batch[kept]
    held = Held(replace(batch, columns={**batch.columns, CODES: levels.codes}), source)

    raw = Problem(design, Rows(held, threads), Screen((), weights=problem.screen.weights))
    sums = raw.cross_products()
    assert sums.gram is not None
    sample = sums.full_sample(design).merged(Sample.left_out_of(screened))
    (means, sds), root = sums.gram.moments()[:, 1:], sums.gram.matrix[HIGH, 0, 0]
    sizes = np.hypot(means, sds)
    weights = relative_weights(design, batch)[0]
    learned = learn(design, batch, levels, weights, sizes, problem.parallel)
    _require_a_column(design.names, learned, factors)

    links = spanning_links(levels, range(len(joins)))
    left = np.where(learned.within.absorbed, 1.0, learned.left)
    absorbed = design.absorbed._replace(rank=rank_of(levels, range(len(joins)), links), left=left)
    design, singletons = replace(design, absorbed=absorbed), len(screened.batch) - len(batch)
    measures = sizes * root, sds * root, Double.rows_of(sums.gram.matrix, design.size)[0]
    absorption = Absorption(design, batch, levels, factors, links, learned, singletons, *measures)
    rows = Rows(replace(held, absorption=absorption), threads)
    return refined(Problem(design, rows, raw.screen, sample, learned.within), levels, weights)


def _numbered(join: Joined, batch: Batch) -> tuple[Indices, Keys]:
    first, *others = keys = keys_of(join, batch)
    values = first.codes if isinstance(first, Labels) else np.asarray(first)
    found = None if others else numbered_by_table(values)
    codes, keys = groups_of(keys) if found is None else (found[0], [first[found[1]]])
    for key in keys:
        if isinstance(key, np.ndarray):
            require_unrounded(key, f"the factor {name_of(join)}")
    return codes, keys


def relative_weights(design: Design, batch: Batch) -> tuple[Vector | None, float]:
    """Return each row's weight as a share of the greatest, and the root of that."""
    if (block := design.weighted(Block(len(batch), []), batch)).weights is None:
        return None, 1.0
    roots = block.roots()
    return np.square(roots / roots.max()), float(roots.max())


def _require_rows(kept: Indices, factors: Sequence[AbsorbedFactor]) -> None:
    if not len(kept):
        finest = max(factors, key=lambda factor: len(factor.counts))
        raise DataError(
            "no rows are left to fit: each is alone in a level of an absorbed factor, which fits "
            f"it exactly.\n  {finest.name} has {len(finest.counts):,} levels. Absorb a coarser one."
        )


def _require_a_column(
    names: Sequence[str], learned: LearnedMap, factors: Sequence[AbsorbedFactor]
) -> None:
    if names and learned.within.absorbed[: len(names)].all():
        listed = ", ".join(names[:5]) + ", …" * (len(names) > 5)
        raise DataError(
            f"every column is absorbed: the effects of {' and '.join(f.name for f in factors)} "
            f"determine {listed}.\n  Add a term that varies within the levels, or absorb fewer "
            "factors. For the effects alone, write 1 before the |."
        )
