"""Preconditioners: the changes of coordinates that bring the Hessian near the identity."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np

from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul
from hatfit.numerics.types import Indices, Mask, Matrix, Vector
from hatfit.solvers.iterative.coefficients import exact_dot, with_intercept
from hatfit.solvers.iterative.scales import Scales
from hatfit.solvers.iterative.vectors import dot
from hatfit.solvers.solution import Factorization

# Whitening in float64 is allowed to cancel so much. Beyond it, blocks are whitened exactly.
_MOST_CANCELLATION = 1e3


@dataclass(frozen=True, eq=False)
class DenseBlock:
    """The few dense columns of a wide design, made orthonormal among themselves.

    Attributes
    ----------
    columns
        Where they are in [1 Φ], after the ones.
    matrix
        Each of their coordinates, one to a row, as a combination of them.
    nulls
        For each that is aliased, the combination of [1 Φ] that vanishes.
    """

    columns: Indices
    matrix: Matrix
    nulls: Mapping[int, Double]

    @staticmethod
    def of(
        factorization: Factorization, places: Indices, predictors: int, rows: int
    ) -> "DenseBlock":
        """Read the factorization of the ones and the dense columns, which have these places."""
        k, nulls = len(places), {}
        for j in np.flatnonzero(~factorization.kept[1:]) + 1:
            null = np.zeros((2, predictors))
            null[:, places] = factorization.inverse[:, j, :k]
            nulls[int(places[j])] = Double(*null)
        matrix = factorization.inverse[HIGH, 1:k, 1:k] * (factorization.kept[1:, None] * sqrt(rows))
        return DenseBlock(places[1:], matrix, nulls)


@dataclass(frozen=True, eq=False)
class Diagonal:
    """Each coordinate is one column, less its shift and its mean, times its scale.

    Shifts are subtracted from the values, and means through the intercept, which keeps zeros zero.
    The columns of a `block` have its matrix in place of their scales.
    """

    scales: Vector
    shifts: Vector
    means: Vector
    block: DenseBlock | None = None
    is_uniform: bool = False

    @property
    def active(self) -> Mask:
        """Which coordinates move a coefficient: not those of constant or aliased columns."""
        active = self.scales > 0
        if (block := self.block) is not None:
            active[block.columns] = block.matrix.any(axis=1)
        return active

    @staticmethod
    def plain(size: int, predictors: int, intercept: bool) -> "Diagonal":
        """Return the user's own coordinates."""
        scales = np.ones(predictors)
        scales[0] = intercept
        return Diagonal(scales, np.zeros(size), np.zeros(predictors))

    @staticmethod
    def standardising(
        found: Scales, roots: Vector, intercept: bool, *, through_intercept: bool
    ) -> "Diagonal":
        """Return the coordinates in which J has curvature one along every axis."""
        m = len(roots)
        shifts = np.where(found.full & intercept, found.means, 0.0)
        shifts[0] = 0.0
        means, rms = (found.means - shifts)[:m], found.rms(intercept)[:m].copy()
        means[0], rms[0] = 0.0, intercept
        if not (intercept and through_intercept):
            rms, means = np.hypot(rms, means * intercept), np.zeros(m)
        lengths = np.hypot(rms * sqrt(found.weight), roots)
        return Diagonal(np.divide(1.0, lengths, out=np.zeros(m), where=lengths > 0), shifts, means)

    def uniform(self) -> "Diagonal":
        """Return the coordinates in which all columns have the least of these scales.

        Every gradient then lies in the span of the centred rows, as the minimum-norm solution
        does.
        """
        scales, used = self.scales.copy(), np.flatnonzero(self.scales[1:]) + 1
        scales[used] = scales[used].min(initial=np.inf)
        return replace(self, scales=scales, is_uniform=True)

    def combination(self, z: Vector) -> Vector:
        """Return the combination of the shifted columns that z stands for."""
        v = np.zeros(len(self.shifts))
        v[: len(z)] = self.slopes(z)
        v[0] -= dot(self.means, v[: len(z)])
        return v

    def adjoint(self, sums: Vector) -> Vector:
        """Apply the transpose of `combination`."""
        return self.slopes_adjoint(sums[: len(self.scales)] - self.means * sums[0])

    def slopes(self, z: Vector) -> Vector:
        """Return the change in the user's coefficients. The intercept's is not valid."""
        slopes = z * self.scales
        if (block := self.block) is not None:
            slopes[block.columns] = np.einsum("k,kj->j", z[block.columns], block.matrix)
        return slopes

    def slopes_adjoint(self, values: Vector) -> Vector:
        """Apply the transpose of `slopes`."""
        result = values * self.scales
        if (block := self.block) is not None:
            result[block.columns] = np.einsum("kj,j->k", block.matrix, values[block.columns])
        return result

    def change(self, z: Vector) -> Double:
        """Return the change in the coefficients."""
        v = self.combination(z)[: len(z)]
        return with_intercept(Double(v), float(v[0]) - exact_dot(Double(v), self.shifts))

    def sensitivities(self) -> Vector:
        """Return the most that a move of length one can change each coefficient."""
        sensitivities, centres = self.scales.copy(), self.shifts[: len(self.means)] + self.means
        if (block := self.block) is not None:
            sensitivities[block.columns] = np.hypot.reduce(block.matrix, axis=0)
        sensitivities[0] = np.hypot.reduce(self.slopes_adjoint(centres), initial=sensitivities[0])
        return sensitivities

    def trace(self, found: Scales) -> float:
        """Return the mean of w‖x‖² over the rows, in these coordinates."""
        m = len(self.scales)
        offsets = (found.means - self.shifts)[:m] - self.means
        lengths = np.hypot(found.deviations[:m], offsets) * self.scales * sqrt(found.weight)
        return dot(lengths, lengths)


@dataclass(frozen=True, eq=False)
class Whitened:
    """Each coordinate is a vector of an orthonormal basis, so J has curvature one throughout.

    Attributes
    ----------
    basis, user_basis
        Each vector as a combination of the working columns, and of the user's.
    exact
        Whether the panels hold the vectors and the origin's residual, in place of the columns.
    """

    basis: Stack
    user_basis: Matrix
    shifts: Vector
    exact: bool

    @staticmethod
    def of(factorization: Factorization, found: Scales, rows: int, exact: bool) -> "Whitened":
        """Return the coordinates of a factorization. A nearly exact fit needs `exact` ones."""
        m, size = len(factorization.kept), len(found.means)
        kept = np.where(factorization.kept, sqrt(rows), 0.0)[:, None]
        basis = (Double.rows_of(factorization.inverse, m) * Double(kept)).stacked()
        user_basis = factorization.user_inverse[HIGH, :m, :m] * kept
        shares = basis[HIGH, :, :m] * (found.rms(False)[:m] * sqrt(found.weight))
        if exact or np.hypot.reduce(shares, axis=1).max() > _MOST_CANCELLATION:
            return Whitened(basis, user_basis, np.zeros(m + 2), exact=True)
        shifts = np.where(np.arange(size) >= m, found.means * factorization.kept[0], 0.0)
        return Whitened(basis, user_basis, shifts, exact=False)

    @cached_property
    def matrix(self) -> Matrix:
        """Each coordinate, one to a row, as a combination of a panel's columns."""
        m = len(self.user_basis)
        if self.exact:
            return np.eye(m, m + 2, 1)
        return np.hstack([self.basis[HIGH, :, :m], np.zeros((m, len(self.shifts) - m))])

    def combination(self, z: Vector) -> Vector:
        """Return the combination of a panel's columns that z stands for."""
        return np.asarray(np.einsum("k,kj->j", z, self.matrix))

    def adjoint(self, sums: Vector) -> Vector:
        """Apply the transpose of `combination`."""
        return np.asarray(np.einsum("kj,j->k", self.matrix, sums))

    def slopes(self, z: Vector) -> Vector:
        """Return the change in the user's coefficients."""
        return np.asarray(np.einsum("k,kj->j", z, self.user_basis))

    def slopes_adjoint(self, values: Vector) -> Vector:
        """Apply the transpose of `slopes`."""
        return np.asarray(np.einsum("kj,j->k", self.user_basis, values))

    def change(self, z: Vector) -> Double:
        """Return the change in the coefficients."""
        return Double.rows_of(matmul(Double(z).stacked(), self.basis), len(z))[0]

    def sensitivities(self) -> Vector:
        """Return the most that a move of length one can change each of the user's coefficients."""
        return np.asarray(np.hypot.reduce(self.user_basis, axis=0))

    def trace(self, found: Scales) -> float:
        """Return the mean of w‖x‖² over the rows, in these coordinates."""
        return float(np.count_nonzero(self.user_basis.any(axis=1)))
