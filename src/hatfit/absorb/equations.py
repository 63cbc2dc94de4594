"""Solving DᵀWD α = g in float64, for the indicators D of the absorbed factors."""

from collections.abc import Callable
from itertools import product

import numpy as np

from hatfit.absorb.cells import Cells
from hatfit.absorb.laplacian import LaplacianFactor
from hatfit.absorb.levels import Levels
from hatfit.engines.aligned import in_cache_lines
from hatfit.numerics.compile import kernel
from hatfit.numerics.simd import LANES, broadcast, fma, load, store
from hatfit.numerics.types import Matrix, Vector

TOLERANCE = 1e-9  # Of one solution, relative to the length of Dα.

# The diagonal serves as long as each so many steps shrink the squared residual by so much.
_TRIAL_STEPS, _TRIAL_GAIN = 6, 1e-3
_MOST_STEPS = 2_000


class Equations:
    """Exact elimination of the largest factor, then conjugate gradients for the others.

    The equations are singular but consistent, and any of their solutions gives the same Dα.
    """

    def __init__(self, levels: Levels, weights: Vector | None) -> None:
        largest = int(np.diff(levels.bounds).argmax())
        self._groups, self._cells = levels.span(largest), Cells.of(levels, largest, weights)
        self._others = np.r_[: self._groups.start, self._groups.stop : len(levels.counts)]
        self._movers = self._cells.movers()
        self._cholesky: LaplacianFactor | None = None

    def solve(self, sums: Matrix) -> tuple[Vector, Vector]:
        """Replace each column g by its α. Return |Dα|², and about how much of that is missing."""
        cells, groups, others = self._cells, sums[self._groups], sums[self._others]
        squares = np.einsum("ij,ij,i->j", groups, groups, cells.reciprocals)
        cells.eliminate(groups, others)
        if not len(others):
            return squares, np.zeros_like(squares)
        effects, missing = self._iterate(others.copy(), squares)
        cells.substitute(groups, effects)
        sums[self._others] = effects
        return squares + _dots(effects, others), missing

    def _iterate(self, residuals: Matrix, known: Vector) -> tuple[Matrix, Vector]:
        """Start with the diagonal as preconditioner, and take a factor if progress is slow."""
        effects, diagonal = np.zeros_like(residuals), self._cells.diagonal[:, None]
        if self._cholesky is None:
            scales = np.divide(1.0, diagonal, out=np.zeros_like(residuals), where=diagonal > 0)
            missing = self._descend(scales.__mul__, effects, residuals, known, patient=False)
            if missing is not None:
                return effects, missing
            self._cholesky = LaplacianFactor.of(self._movers)
        missing = self._descend(self._cholesky, effects, residuals, known, patient=True)
        assert missing is not None
        return effects, missing

    def _descend(
        self,
        precondition: Callable[[Matrix], Matrix],
        effects: Matrix,
        residuals: Matrix,
        known: Vector,
        *,
        patient: bool,
    ) -> Vector | None:
        """Run conjugate gradients in place, on each column until it is done."""
        direction = in_cache_lines(residuals.shape)
        direction += precondition(residuals)
        size = earlier = _dots(residuals, direction)
        goal = TOLERANCE**2 * (known + size)
        for step in range(1, _MOST_STEPS):
            if not (active := size > goal).any():
                break
            image = self._movers.times(direction)
            curvature = _dots(direction, image)
            length = _ratios(size, np.where(active, curvature, 0.0))
            _add_multiples(effects, length, direction, effects)
            _add_multiples(residuals, -length, image, residuals)
            scaled = precondition(residuals)
            size, last = _dots(residuals, scaled), size
            _add_multiples(scaled, _ratios(size, np.where(active, last, 0.0)), direction, direction)
            if not patient and step % _TRIAL_STEPS == 0:
                if (size > np.maximum(goal, _TRIAL_GAIN * earlier)).any():
                    return None
                earlier = size
        return np.abs(size)


def effects_of(levels: Levels, weights: Vector | None, columns: Matrix) -> Matrix:
    """Return α for each column, in float64. The second round removes the error of the first."""
    equations, count = Equations(levels, weights), columns.shape[1]
    units = np.ldexp(1.0, np.frexp(np.abs(columns).max(axis=0))[1] - 1)
    found = np.zeros((len(levels.counts), count))
    for _ in range(2):
        left = columns / units - sum(found[own] for own in levels.codes.T)
        left *= 1.0 if weights is None else weights[:, None]
        sums = in_cache_lines((len(levels.counts), count + -count % LANES))
        # Sums that are mostly rounding contradict each other. Those of the leading bits are exact.
        leading = np.rint(left * 2.0**24) / 2.0**24
        for part, j, own in product((leading, left - leading), range(count), levels.codes.T):
            sums[:, j] += np.bincount(own, part[:, j], len(sums))
        equations.solve(sums)
        found += sums[:, :count]
    return np.asarray(found * units)


def _dots(a: Matrix, b: Matrix) -> Vector:
    _column_dots(a, b, out := np.empty(a.shape[1]))
    return out


def _ratios(a: Vector, b: Vector) -> Vector:
    return np.asarray(np.divide(a, b, out=np.zeros_like(a), where=b > 0))


@kernel
def _column_dots(a: Matrix, b: Matrix, out: Vector) -> None:
    for j in range(0, len(out), LANES):
        total = broadcast(0.0)
        for i in range(len(a)):
            total = fma(load(a, (i, j)), load(b, (i, j)), total)
        store(out, (j,), total)


@kernel
def _add_multiples(a: Matrix, factors: Vector, b: Matrix, out: Matrix) -> None:
    """Add to each column of a its own multiple of that of b."""
    for i in range(len(a)):
        for j in range(0, len(factors), LANES):
            store(out, (i, j), fma(load(b, (i, j)), load(factors, (j,)), load(a, (i, j))))
