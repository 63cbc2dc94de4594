"""What absorbed effects add to the classical variance of a prediction.

A prediction is x̃β + dα, where x̃ is the row less its columns' effects, d holds its indicators and α
is the response's own effects. The two parts are uncorrelated, and the second has the variance
σ² dᵀ(DᵀWD)⁺d. With the largest factor eliminated, that is 1 / (its level's weight) + uᵀS⁺u, where u
is the row's other indicators less their mean in that level.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hatfit.absorb.absorption import Absorption, relative_weights
from hatfit.absorb.cells import Cells
from hatfit.absorb.within import CODES
from hatfit.data.source import Batch
from hatfit.errors import HatfitError
from hatfit.numerics.block import Block
from hatfit.numerics.simd import LANES
from hatfit.numerics.types import Array, Matrix, Vector

MOST_LEVELS = 2_000  # Beside those of the largest factor. S⁺ is dense.
# An eigenvalue of the scaled S below the first is rounding, and one above the second has 6 digits.
_NULL, _CLEAR = 1e-13, 1e-9


@dataclass(frozen=True, eq=False)
class EffectsVariance:
    """The factor of (DᵀWD)⁺.

    Attributes
    ----------
    means
        A sparse row for each level of the largest factor, with its mean of the other indicators.
    root
        R, for which RRᵀ acts as S⁺.
    unit
        The root of the greatest weight, which the cells' weights are relative to.
    """

    absorption: Absorption
    largest: int
    reciprocals: Vector
    means: Any
    root: Matrix
    unit: float

    @staticmethod
    def of(absorption: Absorption) -> "EffectsVariance":
        """Form and factor the Schur complement S."""
        levels = absorption.levels
        sizes = np.diff(levels.bounds)
        if (size := int(sizes.sum() - sizes.max())) > MOST_LEVELS:
            raise HatfitError(
                f"an interval needs the covariance of the absorbed effects. Beside the largest "
                f"factor they have {size:,} levels, and the limit is {MOST_LEVELS:,}.\n"
                "  predict gives the means alone."
            )
        weights, unit = relative_weights(absorption.design, absorption.batch)
        cells = Cells.of(levels, largest := int(sizes.argmax()), weights)
        count, width = cells.starts[-1], len(levels) - 1
        shares = cells.weights[:count] * cells.reciprocals.repeat(np.diff(cells.starts))
        entries = shares.repeat(width), cells.codes[:count].ravel(), cells.starts * width
        means = csr_array(entries, (len(cells.reciprocals), size))
        return EffectsVariance(absorption, largest, cells.reciprocals, means, _root(cells), unit)

    def __call__(self, block: Block, batch: Batch) -> tuple[Block, Vector]:
        """Return the rows x̃, and the standard deviation of dα for noise of variance one."""
        absorption, bounds = self.absorption, self.absorption.levels.bounds
        own = np.column_stack([factor.codes(batch).clip(0) for factor in absorption.factors])
        codes, groups = (own + bounds[:-1]).astype(np.uint32), own[:, self.largest]
        others = np.delete(codes, self.largest, axis=1).astype(np.int64)
        others -= len(self.reciprocals) * (others >= bounds[self.largest])
        rows = absorption.learned.within(block, replace(batch, columns={CODES: codes}))
        return rows, np.sqrt(self.reciprocals[groups] + self._squares(groups, others)) / self.unit

    def _squares(self, groups: Array, others: Array) -> Vector:
        step, parts = max(1, (1 << 20) // max(1, len(self.root))), []
        for start in range(0, len(groups), step):
            own = slice(start, start + step)
            coordinates = self.root[others[own]].sum(axis=1) - self.means[groups[own]] @ self.root
            parts.append(np.square(coordinates).sum(axis=1))
        return np.concatenate(parts)


def _root(cells: Cells) -> Matrix:
    if not (size := len(cells.diagonal)):
        return np.zeros((0, 0))
    scales = np.divide(1.0, np.sqrt(cells.diagonal), out=np.zeros(size), where=cells.diagonal > 0)
    scaled = cells.movers().times(np.pad(np.diag(scales), ((0, 0), (0, -size % LANES))))
    values, vectors = np.linalg.eigh(scales[:, None] * scaled[:, :size])
    if ((values > _NULL) & (values < _CLEAR)).any():
        raise HatfitError(
            "the absorbed factors are too weakly connected for the covariance of their effects, "
            "which an interval needs.\n  predict gives the means alone."
        )
    kept = values > _NULL
    return np.ascontiguousarray(scales[:, None] * vectors[:, kept] / np.sqrt(values[kept]))
