"""Whether fits can be compared, whether one lies within another, and the F test if it does."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import hypot, isclose

import numpy as np

from hatfit.inference import distributions, residuals
from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis import subspace, wald
from hatfit.inference.hypothesis.subspace import length
from hatfit.inference.projection import Projection
from hatfit.inference.residuals import Visit
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine, times_transposed
from hatfit.numerics.types import Matrix, Vector

_WITHIN = 1e-7  # A vector lies in a space if no more than this share of it is outside.
_SAME = 1e-9


@dataclass(frozen=True, slots=True)
class NestedTest:
    """The F test of a model against a wider one."""

    df: int
    f: float
    p: float


@dataclass(frozen=True, eq=False)
class ComparedFit:
    """A fit, with what comparing it reads of its rows."""

    estimate: Estimate

    @cached_property
    def projection(self) -> Projection:
        """The projection onto its columns."""
        return Projection.of(self.estimate)

    @property
    def rank(self) -> int:
        """The number of independent columns, with those that absorbed factors stand for."""
        return self.estimate.rank + (self.estimate.absorbed.df if self.estimate.absorbed else 0)

    @cached_property
    def response(self) -> Vector:
        """The response, with any offset left in."""
        design = self.estimate.design
        pick = Double(np.eye(1, design.size, design.predictors + self.estimate.response)).stacked()

        def on_rows(visit: Visit) -> Vector:
            block = design.block(visit.batch) if design.absorbed else visit.block
            return design.with_offset(combine(block, pick)[:, 0], visit.batch)

        return residuals.each_row(self.estimate, on_rows)

    @cached_property
    def residuals(self) -> Vector:
        """The residuals."""
        return residuals.residuals(self.estimate)

    def probes(self, count: int) -> Matrix:
        """Return vectors in general position in its column space, the same on every call."""
        random = np.random.default_rng(count).standard_normal((count, self.estimate.rank))
        return self.projection.vectors(Double(random).stacked())

    def holds(self, vector: Vector, size: float) -> bool:
        """Tell whether a vector lies in its column space, to within a share of some size."""
        outside = vector - self.projection(vector[:, None])[:, 0]
        return length(outside * self.projection.roots) <= _WITHIN * size


def difference(a: ComparedFit, b: ComparedFit) -> str | None:
    """Name what two fits do not share: their rows, their responses or their weights."""
    first, second = a.estimate, b.estimate
    if (first.sample.rows, first.nobs) != (second.sample.rows, second.nobs):
        return "rows"
    if first.known_noise != second.known_noise:
        return "weights"
    if not _have_rows(a, b):
        return _recorded_difference(first, second)
    # The same rows may stand elsewhere in a table from which others were removed beforehand.
    same_table = _table_rows(first) == _table_rows(second)
    if same_table and not np.array_equal(a.projection.positions, b.projection.positions):
        return "rows"
    if not _alike(a.response, b.response):
        return _other_values(first, second)
    return None if _alike(a.projection.roots, b.projection.roots) else "weights"


def _have_rows(*candidates: ComparedFit) -> bool:
    return all(c.estimate.problem is not None for c in candidates)


def _table_rows(estimate: Estimate) -> int:
    sample, singletons = estimate.sample, estimate.absorbed.singletons if estimate.absorbed else 0
    return sample.rows + sample.left_out + singletons


def _response_name(estimate: Estimate) -> str:
    return estimate.design.response_names[estimate.response]


def _other_values(a: Estimate, b: Estimate) -> str:
    return "rows or responses" if _response_name(a) == _response_name(b) else "responses"


def _alike(a: Vector, b: Vector) -> bool:
    return bool((np.abs(a - b) <= 1e-14 * np.abs(a)).all())


def _recorded_difference(a: Estimate, b: Estimate) -> str | None:
    """Compare what a model remembers of its rows."""
    if not isclose(a.sample.log_weights, b.sample.log_weights, rel_tol=_SAME, abs_tol=_SAME):
        return "weights"
    plain = not any(each.solution.penalty or each.constrained or each.absorbed for each in (a, b))
    if a.design.offsets != b.design.offsets or not plain:
        return None if _response_name(a) == _response_name(b) else "responses"
    totals = [hypot(length(each.effects), each.residual_norm) for each in (a, b)]
    centred = [each.solution.total_norm for each in (a, b)]
    same_spread = a.design.intercept != b.design.intercept or isclose(*centred, rel_tol=_SAME)
    if isclose(*totals, rel_tol=_SAME) and same_spread:
        return None
    return _other_values(a, b)


def is_within(small: ComparedFit, big: ComparedFit) -> bool:
    """Tell whether every fit that one model can make is one that another can make too."""
    inner, outer = small.estimate, big.estimate
    penalized = inner.solution.penalty or outer.solution.penalty
    if penalized or small.rank > big.rank or not big.rank:
        return False
    bindings = [each.solution.binding for each in (inner, outer) if each.solution.binding]
    if any(not binding.equal.all() for binding in bindings):  # Inequalities have no F test.
        return False
    if _absorbed(inner) != _absorbed(outer):  # Their columns are measured in different spaces.
        return not bindings and _within_by_factors(small, big)
    if not _have_rows(small, big):
        return not bindings and _within_by_record(inner, outer)
    if inner.rank:
        probe = small.probes(1)[:, 0]
        if not big.holds(probe, length(probe * small.projection.roots)):
            return False
    # The fitted values differ by a vector of the wider space, unless the offsets leave it.
    return big.holds(small.residuals - big.residuals, inner.residual_norm)


def _absorbed(estimate: Estimate) -> set[frozenset[object]]:
    absorbed = estimate.design.absorbed
    return set(map(frozenset, absorbed.factors)) if absorbed else set()


def _within_by_factors(small: ComparedFit, big: ComparedFit) -> bool:
    """Go by the names, and confirm that what the wider fit gains is orthogonal to its residuals.

    Absorbed effects have no covariance, so only the classical test can be made of them.
    """
    inner, outer = small.estimate, big.estimate
    own = {span.name for span in inner.design.spans}
    named = _absorbed(inner) < _absorbed(outer) and own <= {s.name for s in outer.design.spans}
    if not named or outer.sandwich is not None or not _have_rows(small, big):
        return False
    whole = hypot(outer.residual_norm, _gain(small, big))
    return isclose(whole, inner.residual_norm, rel_tol=_SAME)


def _gain(small: ComparedFit, big: ComparedFit) -> float:
    """Return the weighted length of the difference between two fits."""
    return length((small.residuals - big.residuals) * big.projection.roots)


def _kept_names(estimate: Estimate) -> dict[str, int]:
    kept = estimate.factorization.kept[estimate.design.shown]
    return {name: j for j, name in enumerate(estimate.design.names) if kept[j]}


def _dropped(small: Estimate, big: Estimate) -> list[dict[int, Fraction]]:
    """Return the equations that set to zero the coefficients that only the wider model has."""
    own = _kept_names(small)
    return [{j: Fraction(1)} for name, j in _kept_names(big).items() if name not in own]


def _within_by_record(small: Estimate, big: Estimate) -> bool:
    """Go by the names, and confirm that leaving the others out gives the narrower fit's RSS."""
    if not _kept_names(small).keys() <= _kept_names(big).keys():
        return False
    dropped = _dropped(small, big)
    lost = length(wald.components(big, dropped)[0].high) if dropped else 0.0
    return isclose(hypot(big.residual_norm, lost), small.residual_norm, rel_tol=_SAME)


def step(small: ComparedFit, big: ComparedFit, widest: Estimate) -> NestedTest:
    """Test a model against a wider one. Classically, the noise is that of the `widest` model."""
    outer, df = big.estimate, big.rank - small.rank
    if not _have_rows(small, big):
        components, directions = wald.components(outer, _dropped(small.estimate, outer))
    elif outer.sandwich is None:
        components, directions = (
            Double(np.append(_gain(small, big), np.zeros(df - 1))),
            Double(np.zeros((df, 0))),
        )
    else:
        components, directions = _added(small, big, df)
    judge = widest if outer.sandwich is None and widest.sandwich is None else outer
    f = subspace.f_statistic(judge, components, directions)
    return NestedTest(df, f, float(distributions.f_p(f, df, judge.test_df)))


def _added(small: ComparedFit, big: ComparedFit, df: int) -> tuple[Double, Double]:
    """Return the components and the unit vectors of what the wider model adds, in its basis."""
    rank, probes = big.estimate.rank, big.probes(df)
    if small.estimate.rank:
        probes -= small.projection(probes)
    vectors = subspace.orthonormal(
        Double.columns_of(big.projection.coordinates(probes), rank)
    ).vectors
    gain = big.projection.coordinates((small.residuals - big.residuals)[:, None])
    components = Double.rows_of(times_transposed(gain, vectors, rank), df)[0]
    return components, Double.rows_of(vectors, rank)
