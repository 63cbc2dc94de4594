"""The sums behind leave-one-out scores, a block at a time: of (r / (1 − h))² and of its square.

The complement of a leverage h is 1 − h.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.counts import one_copy
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import NO_SPARSE, SIGMAS, WEIGHTS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine, matmul, times_transposed
from hatfit.numerics.types import Indices, Matrix, Vector
from hatfit.solvers.penalized.plain_product import times
from hatfit.solvers.penalized.spectrum import Spectrum

_MOST_GROWTH = 100.0
_SMALL_COMPLEMENT = 1e-2


class HighLeverage(NamedTuple):
    """A row whose 1 − h is too small under some penalties, and which the sums leave out."""

    row: int
    position: int
    penalties: Indices


@dataclass(frozen=True, slots=True, eq=False)
class ErrorSums:
    """Sums over some rows, as penalties by responses, and perhaps each block's residuals."""

    rows: int
    squares: Matrix
    fourths: Matrix
    high_leverage: list[HighLeverage]
    residuals: list[Matrix]

    def merged(self, other: "ErrorSums") -> "ErrorSums":
        """Return the sums of these rows and of some later ones."""
        return ErrorSums(
            self.rows + other.rows,
            self.squares + other.squares,
            self.fourths + other.fourths,
            self.high_leverage
            + [each._replace(row=self.rows + each.row) for each in other.high_leverage],
            self.residuals + other.residuals,
        )


@dataclass(frozen=True, slots=True, eq=False)
class HatMatrix:
    """One fit's hat matrix: the combinations of columns that give its basis and its residuals."""

    basis: Stack
    residuals: Stack
    least_complement: float | Matrix

    def error_sums(
        self, block: Block, batch: Batch, keep: bool, counts: Vector | None = None
    ) -> ErrorSums:
        """Sum up a block. With `keep`, its rows' residuals are kept too.

        If its rows have `counts`, one copy is left out at a time.
        """
        parts = self._complements_and_residuals(one_copy(block, counts))
        complements, high_leverage = next(parts), []
        if complements.min() < np.max(self.least_complement):
            unresolved = complements < self.least_complement
            complements[unresolved] = np.inf
            for row in np.flatnonzero(unresolved.any(axis=0)).tolist():
                high_leverage += [
                    HighLeverage(row, int(batch.positions[row]), np.flatnonzero(unresolved[:, row]))
                ]
        squares, fourths, kept = [], [], []
        with np.errstate(all="ignore"):
            for residuals in parts:
                errors = np.divide(residuals, complements, out=residuals)
                kept += [errors.copy()] if keep else []
                np.square(errors, out=errors)
                repeated = errors if counts is None else errors * counts
                squares.append(repeated.sum(axis=1))
                fourths.append(np.einsum("ij,ij->i", errors, repeated))
        kept = [np.stack(kept, axis=1)] if keep else []
        return ErrorSums(
            block.rows, np.transpose(squares), np.transpose(fourths), high_leverage, kept
        )

    def _complements_and_residuals(self, block: Block) -> Iterator[Matrix]:
        """Yield 1 − h, and then each response's residuals, as penalties by rows."""
        count = self.basis.shape[1]
        columns = _weighted(block, np.concatenate([self.basis, self.residuals], axis=1))
        yield 1.0 - np.einsum("ij,ij->j", columns[:count], columns[:count])[None]
        yield from columns[count:, None]


@dataclass(frozen=True, slots=True, eq=False)
class HatMatrices(HatMatrix):
    """The hat matrices of many penalties. `basis` gives the ones' vector, if any, and then Z.

    Attributes
    ----------
    shrinkage
        As in `Spectrum`, with a zero for the ones.
    centres, plain
        If Z is well conditioned, it is also `plain` times the centred columns, in float64.
    unrotated
        The unpenalised fit's own basis, which is orthonormal to double-double precision.
    """

    shrinkage: Matrix
    effects: Matrix
    saturated: bool
    centres: Vector
    plain: Matrix | None
    unrotated: Stack

    @staticmethod
    def of(
        spectrum: Spectrum,
        strengths: Vector,
        residuals: Stack,
        units: Vector,
        least_complement: float,
    ) -> "HatMatrices":
        """Prepare for some penalties. `residuals` are the unpenalised ones, over their `units`."""
        factorization, m = spectrum.factorization, len(spectrum.factorization.kept)
        ones, root = int(factorization.kept[0]), factorization.root[HIGH, :, :m]
        rotation = np.eye(factorization.rank)
        rotation[ones:, ones:] = spectrum.left.T
        basis = matmul(Double(rotation).stacked(), factorization.inverse[:, factorization.kept])
        centres = np.append(0.0, root[0, 1:] / root[0, 0]) if ones else np.zeros(m)
        plain = basis[HIGH, :, :m].copy()
        if ones:
            at_centres = Double(np.append(1.0, centres[1:])).stacked()
            plain[:, 0] = times_transposed(at_centres, basis, m)[HIGH, 0, : len(plain)]
        lengths = np.hypot.reduce(root[1:], axis=0, initial=0.0)
        growth = np.hypot.reduce(plain * lengths, axis=1).max(initial=1.0)
        is_plain, saturated = growth <= _MOST_GROWTH, factorization.rank == spectrum.rows
        shrinkage = np.hstack([np.zeros((len(strengths), ones)), spectrum.shrinkage(strengths)])
        # Rounding in Z counts only as far as a penalty shrinks, and that in the factor always.
        in_z = (growth if is_plain else 1.0) * shrinkage.max(axis=1, initial=0.0)[:, None]
        offsets = np.hypot.reduce(basis[HIGH, :, :m] * np.hypot.reduce(root, axis=0), axis=1)
        in_factor = 3e-12 * np.clip(offsets.max(initial=0.0), 6e2, 6e5) ** 2
        return HatMatrices(
            basis,
            residuals,
            0.0 if saturated else least_complement * np.maximum(in_z, in_factor),
            shrinkage,
            np.vstack([np.zeros((ones, len(units))), spectrum.effects / units]),
            saturated,
            centres,
            plain if is_plain else None,
            factorization.inverse[:, factorization.kept],
        )

    def _complements_and_residuals(self, block: Block) -> Iterator[Matrix]:
        z, unpenalised = self._basis_of(block), _weighted(block, self.residuals)
        squares = np.square(z)
        complements = times(self.shrinkage, squares)
        # A fit through every row has only rounding in place of its 1 − h and its residuals.
        if not self.saturated:
            rest = 1.0 - squares.sum(axis=0)
            complements += (
                rest
                if rest.min() > _SMALL_COMPLEMENT
                else _exact_complements(block, self.unrotated)
            )
        yield complements
        for effects, least in zip(self.effects.T, unpenalised, strict=True):
            residuals = times(self.shrinkage * effects, z)
            yield residuals if self.saturated else np.add(residuals, least, out=residuals)

    def _basis_of(self, block: Block) -> Matrix:
        if self.plain is None or block.has_low or block.sparse is not NO_SPARSE:
            return _weighted(block, self.basis)
        centred, start = np.empty((len(self.centres), block.rows)), 1
        centred[0] = 1.0
        for part in block.dense:
            rows = np.atleast_2d(part.high.T)[: len(centred) - start]  # The responses come last.
            at, start = slice(start, start + len(rows)), start + len(rows)
            centred[at] = rows
        centred -= self.centres[:, None]
        z = times(self.plain, centred)
        return z if block.weights is None else np.multiply(z, block.roots(), out=z)


def _exact_complements(block: Block, basis: Stack) -> Vector:
    """Return 1 − h, with h summed in double-double."""
    z = combine(block, basis)
    weights = Double(np.ones((1, 1)) if block.weights is None else block.weights[:, None])
    if block.weighting == WEIGHTS:
        terms = z * weights * z
    else:
        terms = (z / weights if block.weighting == SIGMAS else z * weights) ** 2
    one_less = Double(np.r_[1.0, -np.ones(basis.shape[1])]).stacked()
    return np.maximum(combine(Block(block.rows, [terms]), one_less).high[:, 0], 0.0)


def _weighted(block: Block, matrix: Stack) -> Matrix:
    """Return √w times each combination of a block's columns, one to a row."""
    rows = combine(block, matrix).high.T
    return rows if block.weights is None else rows * block.roots()
