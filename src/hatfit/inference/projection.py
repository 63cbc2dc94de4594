"""The projection onto a model's columns. It takes two passes, and no N × N matrix."""

from dataclasses import dataclass
from functools import cached_property
from math import frexp, ldexp

import numpy as np

from hatfit.errors import HatfitError
from hatfit.inference import residuals
from hatfit.inference.auxiliary import with_responses
from hatfit.inference.estimate import Estimate
from hatfit.inference.leverage import basis_rows
from hatfit.inference.residuals import Visit, each_row, over_rows
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.double import Double
from hatfit.numerics.products import added, combine, matmul, residual_products, times_transposed
from hatfit.numerics.types import Indices, Matrix, Vector


@dataclass(frozen=True, eq=False)
class Projection:
    """H = Φ(ΦᵀWΦ)⁻¹ΦᵀW, on matrices that have a row for each fitted row."""

    estimate: Estimate
    positions: Indices

    @staticmethod
    def of(estimate: Estimate) -> "Projection":
        """Find where the fitted rows stand in the data."""
        if estimate.noise is not None and (estimate.noise.mixes_rows or not estimate.noise.method):
            raise HatfitError(
                f"the hat matrix is not available with this noise ({estimate.noise.description})."
                "\n  fit.leverage and fit.influence() are those of the whitened rows."
            )
        return Projection(estimate, residuals.positions(estimate))

    @cached_property
    def roots(self) -> Vector:
        """Each fitted row's √w."""
        return residuals.roots(self.estimate)

    def __call__(self, vectors: Matrix) -> Matrix:
        """Return H times each column."""
        found = self.vectors(self.coordinates(vectors))
        if self.estimate.absorbed is None:
            return found
        from hatfit.absorb.absorption import absorption_of

        return found + absorption_of(self.estimate.rows).projected(vectors)

    def transposed(self, vectors: Matrix) -> Matrix:
        """Return Hᵀ times each column, which is WHW⁻¹."""
        weights = np.square(self.roots / self.roots.max())[:, None]
        return np.asarray(self(vectors / weights) * weights)

    def coordinates(self, vectors: Matrix) -> Stack:
        """Return a row for each column: its components along the basis vectors."""
        design, positions = self.estimate.design, self.positions
        m, count = design.predictors, vectors.shape[1]
        # In these units √w v is about one, so its products stay in range.
        root = 1.0 if design.weights is None else ldexp(1.0, frexp(self.roots.max())[1])
        units = np.ldexp(1.0, np.frexp(np.abs(vectors).max(axis=0))[1] - 1)
        picks = Double(np.eye(count, m + count, m)).stacked()

        def on_rows(visit: Visit) -> Stack:
            first = int(np.searchsorted(positions, visit.batch.positions[0]))
            own = vectors[first : first + visit.block.rows] / units / root
            block = with_responses(visit.block, design, [*map(Double, own.T)])
            return residual_products(block, picks)

        products = over_rows(self.estimate, on_rows, added, width=count)
        components = times_transposed(products, self.estimate.basis, m)
        return np.asarray(components * root * units[:, None])

    def vectors(self, coordinates: Stack) -> Matrix:
        """Return a column for each row of coordinates: that combination of the basis vectors."""
        rows = matmul(coordinates, basis_rows(self.estimate))
        width = len(rows[HIGH])
        return each_row(self.estimate, lambda visit: combine(visit.block, rows).high, width=width)
