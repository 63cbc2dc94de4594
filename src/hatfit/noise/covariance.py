"""Noise whose covariance matrix is given: generalised least squares."""

from dataclasses import dataclass
from math import isnan, nan, sqrt
from typing import Any

import numpy as np

from hatfit.arguments import flag
from hatfit.data.alignment import require_aligned
from hatfit.data.arrays import as_numbers
from hatfit.data.containers import index_of, is_sparse
from hatfit.data.source import Batch, Source
from hatfit.engines.series import all_rows
from hatfit.errors import DataError, OptionError
from hatfit.noise.cholesky import Cholesky, require_memory
from hatfit.noise.model import FittedNoise, Part, Pilot, Solver
from hatfit.noise.whitening import over_ones
from hatfit.numerics.block import ROOTS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Indices, Vector
from hatfit.solvers.choose import Shape
from hatfit.solvers.solution import Solved

_CELL_BYTES = 16 * 6  # The copies of [1 Φ Y] that whitening holds.


@dataclass(frozen=True, eq=False)
class Covariance:
    """Noise with a given covariance between the rows.

    Parameters
    ----------
    C
        A symmetric, positive definite matrix with a row and a column for each row of the data,
        including any that are dropped. It may be sparse. A banded one takes linear time. Any
        `sigma` or `weights` of the fit scale its rows and columns.
    known
        If true, nothing is rescaled, tests use z, and the fit has a `chi2`. If false, C is known
        only up to a factor, which is estimated.

    Examples
    --------
    >>> import hatfit as hf
    >>> C = [[1.0, 0.5, 0.0], [0.5, 1.0, 0.0], [0.0, 0.0, 1.0]]
    >>> hf.fit("y ~ 1", {"y": [1.0, 1.0, 8.0]}, noise=hf.Covariance(C)).coef
    array([4.])
    """

    C: Any
    known: bool = True

    def __post_init__(self) -> None:
        flag("known", self.known)


@dataclass(eq=False)
class GeneralisedLeastSquares:
    """A `NoiseModel`. Responses that have the same rows share the factor of C.

    For a group, `within` has the source of all the rows, their number, and the group's among them.
    """

    given: Covariance
    within: tuple[Source, int, Indices] | None = None
    _last: tuple[Indices, Cholesky] | None = None

    @property
    def features(self) -> list[str]:  # noqa: D102
        return ["hf.Covariance"]

    def fit(self, pilot: Pilot, solve: Solver) -> tuple[Solved, FittedNoise]:
        """Whiten all the rows at once, and keep them."""
        problem, design = pilot.problem, pilot.problem.design
        if Shape.of(problem).is_wide:
            raise OptionError(
                "hf.Covariance needs fewer columns than rows, as the N × N form does not whiten "
                "them.\n  Use fewer columns."
            )
        require_memory(pilot.nobs * max(design.size, 8) * _CELL_BYTES, "the whitened columns need")
        every = all_rows(problem.rows)
        used = every if pilot.nobs == len(every) else problem.screen.apply(every).batch
        positions = used.position_array()
        source, count, own = self.within or (problem.rows.source, len(every), np.arange(len(every)))
        _require_aligned(self.given.C, source.index(None))
        matrix, rows = self._matrix(count), own[positions]
        if self._last is None or not np.array_equal(self._last[0], rows):
            self._last = rows, Cholesky.of(matrix, rows)
        factor, block = self._last[1], design.block(used)
        columns = combine(block, Double(np.eye(design.size)).stacked())
        if block.weights is not None:
            columns *= Double(block.roots()[:, None])
        roots, whitened = over_ones(factor.whitened(columns))

        def held(block: Block, batch: Batch) -> Block:
            rows = np.searchsorted(positions, batch.position_array())
            own = whitened[rows]
            dense = [own[:, :-1], own[:, -1]] if own.high.shape[1] > 1 else [own[:, -1]]
            return Block(block.rows, dense, roots[rows], ROOTS)

        variances = matrix.diagonal()[rows]
        same = variances.max() <= (1 + 1e-12) * variances.min()
        part = GivenCovariance(bool(self.given.known), sqrt(variances[0]) if same else nan)
        return pilot.solve_whitened(solve, held, factor.log_determinant), FittedNoise((part,))

    def _matrix(self, rows: int) -> Any:
        given = self.given.C
        if getattr(given, "shape", None) == (rows, rows) and not is_sparse(given):
            require_memory(16.0 * rows * rows, "its factor needs")
        matrix: Any = given if is_sparse(given) else as_numbers(given, "C")
        if matrix.shape != (rows, rows):
            remedy = "Give it one for each, including any rows that are dropped."
            if matrix.ndim < 2:
                remedy = "For independent rows, give their standard deviations as sigma=."
            raise DataError(
                f"C has shape {matrix.shape}, but the data has {rows:,} rows, and C needs a row "
                f"and a column for each.\n  {remedy}"
            )
        if matrix.dtype.kind not in "fiub":
            raise DataError(f"C must hold real numbers, not {matrix.dtype}.")
        return matrix.tocsr() if is_sparse(matrix) else matrix


def _require_aligned(given: Any, index: Any) -> None:
    """Refuse a pandas frame whose rows or columns have the data's labels in another order."""
    if (own := index_of(given)) is not None and hasattr(given, "columns"):
        require_aligned({"the data": None if index is None else index.to_series(), "C": given})
        if given.columns.isin(own).all():
            require_aligned({"C": given, "C.T": given.columns.to_series()})


@dataclass(frozen=True, eq=False)
class GivenCovariance(Part):
    """What is kept of C: the root of its diagonal if that is constant, and otherwise NaN."""

    known: bool
    common_sd: float
    mixes_rows = is_given = True

    @property
    def description(self) -> str:  # noqa: D102
        return "known covariance" if self.known else "covariance known up to a scale"

    def sd(self, unit: Vector | float, batch: Batch, fitted: Vector) -> Vector | float:  # noqa: D102
        if isnan(self.common_sd):
            remedy = "sigma=, its standard deviation"
            remedy = remedy if self.known else "weights=, one over its entry on C's diagonal"
            raise OptionError(
                "each fitted row had its own variance in C, so the scatter of a new observation "
                f"depends on its own.\n  Pass {remedy}."
            )
        return unit * self.common_sd
