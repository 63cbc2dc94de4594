"""The uncertainty of predictions: of the mean, and of a new observation."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from hatfit.data.source import Batch, Compressed
from hatfit.design.weights import Weights
from hatfit.errors import HatfitError
from hatfit.inference.estimate import Estimate
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul
from hatfit.numerics.rowwise import lengths, outside
from hatfit.numerics.types import Mask, Matrix, Vector

if TYPE_CHECKING:
    from hatfit.absorb.variance import EffectsVariance
    from hatfit.inference.covariance.absorbed import RobustEffects


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Gives the standard error of the fitted mean, a block at a time.

    A row's coordinates in the orthonormal basis are found in double-double, where all the
    cancellation happens. No BLAS follows, so a row's bits do not depend on its neighbours.

    Attributes
    ----------
    rows
        The combinations of columns that give the coordinates, times the root of any robust meat.
    rounding
        If that meat is singular, those that give the error which rounding alone could make.
    effects, robust
        The variance of any absorbed effects, and what takes its place under a robust covariance.
    """

    rows: Stack
    rank: int
    scale: float
    rounding: Stack | None = None
    effects: "EffectsVariance | None" = None
    robust: "RobustEffects | None" = None

    @staticmethod
    def of(estimate: Estimate) -> "Uncertainty":
        """Prepare for a fit."""
        basis, sandwich = estimate.basis, estimate.sandwich
        if estimate.absorbed is not None:
            from hatfit.absorb.absorption import absorption_of
            from hatfit.inference.covariance.absorbed import RobustEffects

            if estimate.problem is None:
                raise HatfitError(
                    "an interval at given absorbed levels needs the fitted rows, which a saved "
                    "model does not hold.\n  Fit it again, or use predict or means."
                )
            robust = None if sandwich is None else RobustEffects.of(estimate)
            effects = absorption_of(estimate.rows).variance
            return Uncertainty(basis, basis.shape[1], estimate.scale, None, effects, robust)
        if sandwich is None:
            return Uncertainty(basis, basis.shape[1], estimate.scale)
        rounding = basis * np.sqrt(2 * sandwich.noise)[:, None] if sandwich.is_singular else None
        return Uncertainty(matmul(sandwich.root, basis), basis.shape[1], estimate.scale, rounding)

    def of_rows(self, block: Block, batch: Batch, noise: Vector | float) -> Vector:
        """Do what a call does for rows of the design, which may have absorbed levels too."""
        if self.effects is None:
            return self(block, noise)
        block, codes = self.effects.within(block, batch)
        if self.robust is not None:
            return np.hypot(self.scale * self.robust(block, codes), noise)
        return self(block, np.hypot(self.scale * self.effects(codes), noise))

    def __call__(self, block: Block, noise: Vector | float = 0.0) -> Vector:
        """Return the standard error in each row, with that of some independent noise."""
        errors = lengths(block, self.rows, self.rank, self.scale if self.rank else 0.0, noise)
        if self.rounding is not None:  # An error that is zero by construction measures nothing.
            own, least = (
                lengths(block, m, self.rank, 1.0, 0.0) for m in (self.rows, self.rounding)
            )
            errors[own < least] = np.nan
        return errors


def noise_sd(noise: Weights, scale: float, batch: Batch) -> Vector | float:
    """Return the standard deviation of an observation in each row: infinite at weight zero."""
    if not isinstance(noise.source, str):
        return noise.source if noise.known else scale / sqrt(noise.source)
    noise.zeros(batch)
    values = noise.values(batch)
    with np.errstate(all="ignore"):
        return values if noise.known else scale / np.sqrt(values)


def extrapolated(ranges: Mapping[str, Matrix], batch: Batch) -> Mask:
    """Return the rows in which some numeric input lies outside its range in the fit."""
    columns, extents = [], []
    for name, extent in ranges.items():
        if isinstance(column := batch.columns.get(name), np.ndarray):
            columns.append(Double.of(column))
            extents.append(extent)
        elif isinstance(column, Compressed):  # It is the only input.
            return _sparse_outside(column, extent)
    if not columns:
        return np.zeros(len(batch), bool)
    return outside(columns, np.ascontiguousarray(np.concatenate(extents, axis=1)))


def _sparse_outside(matrix: Compressed, extent: Matrix) -> Mask:
    """Return the rows with an entry out of range, or with none in a column that was never zero."""
    values, (least, greatest) = Double.of(matrix.values).high, extent[:, matrix.columns]
    never_zero = (extent[0] > 0) | (extent[1] < 0)
    marks = (values < least) | (values > greatest), never_zero[matrix.columns]
    beyond, filled = (np.diff(np.append(0, np.cumsum(each))[matrix.starts]) for each in marks)
    return np.asarray((beyond > 0) | (filled < np.count_nonzero(never_zero)))
