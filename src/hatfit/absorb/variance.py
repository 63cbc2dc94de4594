"""What absorbed effects add to the classical variance of a prediction, and to the hat matrix.

A prediction is x̃β + dα, where x̃ is the row less its columns' effects, d holds its indicators and α
is the response's own effects. The two parts are uncorrelated, and the second has the variance
σ² dᵀ(DᵀWD)⁺d. With the largest factor eliminated, that is 1 / (its level's weight) + uᵀS⁺u, where u
is the row's other indicators less their mean in that level.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from hatfit.absorb.cells import Cells
from hatfit.absorb.levels import rank_of
from hatfit.absorb.within import CODES
from hatfit.data.source import Batch
from hatfit.errors import HatfitError
from hatfit.numerics.block import Block
from hatfit.numerics.simd import LANES
from hatfit.numerics.types import Array, Matrix, Vector

if TYPE_CHECKING:
    from hatfit.absorb.absorption import Absorption

MOST_LEVELS = 2_000  # Beside those of the largest factor. S⁺ is dense.
# In units of its rounding, an eigenvalue below the first is zero. Above the second it has 6 digits.
_NULL, _CLEAR = 100.0, 1e6
_NEEDED = "intervals, leverages, HC2 and HC3 need the covariance of the absorbed effects"
_REMEDY = '\n  predict, residuals, cov="HC1" and clusters do without it.'


@dataclass(frozen=True, eq=False)
class EffectsVariance:
    """The factor of (DᵀWD)⁺. The levels of the largest factor are called groups.

    Attributes
    ----------
    means
        A sparse row for each group, with its mean of the other indicators.
    root
        R, for which RRᵀ acts as S⁺.
    error
        The most rounding in a leverage.
    """

    absorption: "Absorption"
    largest: int
    reciprocals: Vector
    means: Any
    root: Matrix
    error: float

    @staticmethod
    def of(absorption: "Absorption") -> "EffectsVariance":
        """Form and factor the Schur complement S."""
        levels = absorption.levels
        sizes = np.diff(levels.bounds)
        if (size := int(sizes.sum() - sizes.max())) > MOST_LEVELS:
            raise HatfitError(
                f"{_NEEDED}. Beside the largest factor they have {size:,} levels, and the limit is "
                f"{MOST_LEVELS:,}.{_REMEDY}"
            )
        cells = Cells.of(levels, largest := int(sizes.argmax()), absorption.weights)
        count, width = cells.starts[-1], len(levels) - 1
        shares = cells.weights[:count] * cells.reciprocals.repeat(np.diff(cells.starts))
        entries = shares.repeat(width), cells.codes[:count].ravel(), cells.starts * width
        means = csr_array(entries, (len(cells.reciprocals), size))
        rank = rank_of(levels, range(len(levels)), absorption.links)
        root = _root(cells, size - rank + int(np.count_nonzero(cells.reciprocals)))
        return EffectsVariance(absorption, largest, cells.reciprocals, means, *root)

    def within(self, block: Block, batch: Batch) -> tuple[Block, Array]:
        """Return some new rows less their columns' effects, and their levels."""
        absorption = self.absorption
        own = np.column_stack([factor.codes(batch).clip(0) for factor in absorption.factors])
        codes = (own + absorption.levels.bounds[:-1]).astype(np.uint32)
        return absorption.learned.within(block, replace(batch, columns={CODES: codes})), codes

    def __call__(self, codes: Array) -> Vector:
        """Return the standard deviation of dα at some levels, for noise of variance one."""
        parts = [self.reciprocals[g] + _dots(v, v) for _, g, v in self.coordinates(codes)]
        return np.asarray(np.sqrt(np.concatenate(parts)) / self.absorption.unit)

    def hat(self, batch: Batch) -> Matrix:
        """Return the effects' part of some rows' leverages, above that between neighbours."""
        return self._hat[:, self.absorption.rows_of(batch)]

    @cached_property
    def _hat(self) -> Matrix:
        codes, weights = self.absorption.levels.codes, self.absorption.weights
        hat = np.zeros((2, len(codes)))
        for start, g, v in self.coordinates(codes, overlap=1):
            shared = self.reciprocals[g[1:]] * (g[1:] == g[:-1])
            hat[0, start : start + len(g)] = self.reciprocals[g] + _dots(v, v)
            hat[1, start : start + len(g) - 1] = shared + _dots(v[1:], v[:-1])
        if weights is not None:
            hat[0] *= weights
            hat[1, :-1] *= np.sqrt(weights[1:]) * np.sqrt(weights[:-1])
        return hat

    def split(self, codes: Array) -> tuple[Array, Array]:
        """Return each row's group, and its other levels as S numbers them."""
        first = self.absorption.levels.bounds[self.largest]
        others = np.delete(codes, self.largest, axis=1).astype(np.int64)
        others -= len(self.reciprocals) * (others >= first)
        return codes[:, self.largest].astype(np.int64) - first, others

    def coordinates(self, codes: Array, overlap: int = 0) -> Iterator[tuple[int, Array, Matrix]]:
        """Yield where some of the rows start, their groups, and their Rᵀu."""
        step = max(64, (1 << 17) // max(1, len(self.root)))
        for start in range(0, len(codes), step):
            groups, others = self.split(codes[start : start + step + overlap])
            distinct, places = np.unique(groups, return_inverse=True)
            centres = self.means[distinct] @ self.root
            yield start, groups, self.root[others].sum(axis=1) - centres[places]


def _dots(a: Matrix, b: Matrix) -> Vector:
    return np.asarray(np.einsum("ij,ij->i", a, b))


def _root(cells: Cells, nullity: int) -> tuple[Matrix, float]:
    """At least `nullity` eigenvalues are zero, so they measure the rounding in the sums of S."""
    if not (size := len(cells.diagonal)):
        return np.zeros((0, 0)), 2.0**-52
    scales = np.divide(1.0, np.sqrt(cells.diagonal), out=np.zeros(size), where=cells.diagonal > 0)
    scaled = cells.movers().times(np.pad(np.diag(scales), ((0, 0), (0, -size % LANES))))
    values, vectors = np.linalg.eigh(scales[:, None] * scaled[:, :size])
    rounding = float(np.abs(values[:nullity]).max(initial=2.0**-50))
    kept = values > _NULL * rounding
    if (values[kept] < _CLEAR * rounding).any():
        raise HatfitError(f"{_NEEDED}, and they are too weakly connected for that.{_REMEDY}")
    root = np.ascontiguousarray(scales[:, None] * vectors[:, kept] / np.sqrt(values[kept]))
    return root, rounding / float(values[kept].min(initial=1.0))
