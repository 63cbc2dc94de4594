"""Whitening by a dense or banded covariance matrix, to more digits than its factor has.

LAPACK's factor L has a rounding error, so L⁻¹CL⁻ᵀ is I + E and not I. The exact whitener is
(I + E)^(-1/2) L⁻¹. It is applied to a few columns as a binomial series in double-double, which
costs no more than some triangular solves.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hatfit.data.containers import is_sparse
from hatfit.errors import DataError
from hatfit.machine import usable_memory
from hatfit.numerics.arithmetic import (
    HIGH,
    Stack,
    add_multiple,
    divide,
    entries,
    set_entries,
    two_sum,
)
from hatfit.numerics.compile import kernel, routine
from hatfit.numerics.double import Double
from hatfit.numerics.products import added
from hatfit.numerics.simd import LANES, broadcast
from hatfit.numerics.types import Indices, Matrix, Vector

_MOST_TERMS, _LARGEST_ERROR = 30, 0.2
_PANEL = 512  # Rows of a dense matrix that are checked at a time.


def require_memory(needed: float, what: str) -> None:
    """Refuse an allocation of so many bytes, if the machine lacks them."""
    if needed > 1e8 and needed > (memory := usable_memory()):
        raise DataError(
            f"C is too large for memory: {what} {needed / 1e9:,.1f} GB, and this machine has "
            f"{memory / 1e9:,.1f} GB.\n  Give a sparse C with a narrow band, or model the noise "
            "with hf.AR1, or use cov=hf.Cluster(groups)."
        )


@dataclass(frozen=True, slots=True, eq=False)
class Cholesky:
    """The lower triangles of a matrix and of its factor, each stored column by column.

    Attributes
    ----------
    stride, band
        Entry (i, j) is at ``j * stride + i``, and is zero if i exceeds j by more than `band`.
    order
        The rows of the data in the matrix's order, if they were moved to narrow the band.
    """

    matrix: Vector
    factor: Vector
    stride: int
    band: int
    order: Indices | None

    @staticmethod
    def of(given: Any, rows: Indices) -> "Cholesky":
        """Check and factor some rows and columns of an array or of a CSR matrix."""
        from scipy.linalg import lapack

        n, order, sparse = len(rows), None, is_sparse(given)
        if n < given.shape[0]:
            given = given[rows][:, rows] if sparse else given[np.ix_(rows, rows)]
        _require_symmetric(given, rows)
        if sparse := sparse or _is_scattered(given):
            lower, order = _sparse_band(given)
        else:
            lower = _dense_band(given)
        band, dense = len(lower) - 1, len(lower) == n and not sparse
        factor, failed = (lapack.dpotrf if dense else lapack.dpbtrf)(lower, lower=1)
        if failed:
            row = rows[failed - 1 if order is None else order[failed - 1]]
            raise DataError(
                f"C is not positive definite: row {row} has no variance left, given other rows.\n"
                "  Look for repeated rows or correlations that cannot all hold, or add the "
                "independent noise to the diagonal."
            )
        return Cholesky(lower.ravel("F"), factor.ravel("F"), band + dense, band, order)

    @property
    def log_determinant(self) -> float:
        """That of the matrix."""
        return 2.0 * float(np.log(self.factor[:: self.stride + 1]).sum())

    def whitened(self, columns: Double) -> Double:
        """Return some columns with uncorrelated rows of variance one, in the data's order."""
        (n, m), shape = columns.high.shape, (self.stride, self.band)
        ordered = columns if self.order is None else columns[self.order]
        total = np.zeros((2, n, (m + LANES) // LANES * LANES))
        total[:, :, :m] = ordered.high, ordered.low
        _forward(self.factor, *shape, total)
        total[HIGH, :, m] = np.random.default_rng(0).standard_normal(n)  # A probe that measures E.
        power, coefficient, size = total, 1.0, 1.0
        for k in range(1, _MOST_TERMS + 1):
            solved, product = power.copy(), np.zeros_like(power)
            _backward(self.factor, *shape, solved)
            _multiply(self.matrix, *shape, solved, product)
            _forward(self.factor, *shape, product)
            power, coefficient = added(product, -power), coefficient * (0.5 - k) / k
            term = Double(*power) * coefficient
            total = added(total, np.array([term.high, term.low]))
            last, size = size, float(np.sqrt(np.square(power[HIGH, :, m]).sum()))
            if size * size <= 1e-18 * last or (k > 1 and not size < _LARGEST_ERROR * last):
                break
        if not size * size <= 1e-18 * last:
            raise DataError(
                "C is not positive definite to within its rounding: some rows are all but "
                "determined by others.\n  Add the independent noise to the diagonal."
            )
        found = Double.rows_of(total, m)
        return found if self.order is None else found[np.argsort(self.order)]


def _require_symmetric(matrix: Any, rows: Indices) -> None:
    """Refuse a matrix that differs from its transpose by more than rounding."""
    diagonal = matrix.diagonal().astype(np.float64)
    if not (good := np.isfinite(diagonal) & (diagonal > 0)).all():
        k = int(good.argmin())
        raise DataError(
            f"C is not positive definite: C[{rows[k]}, {rows[k]}] is {diagonal[k]:g}.\n"
            "  The diagonal holds the variances, which must be positive and finite."
        )
    narrow = matrix.dtype.kind == "f" and matrix.dtype.itemsize < 8
    units, tolerance = diagonal**-0.5, 1e-5 if narrow else 1e-10
    for start in [0] if is_sparse(matrix) else range(0, len(rows), _PANEL):
        if is_sparse(matrix):
            gaps = (matrix.astype(np.float64) - matrix.T).tocoo()
            i, j, values = gaps.row, gaps.col, gaps.data
        else:
            stop = start + _PANEL
            with np.errstate(invalid="ignore"):
                gaps = np.subtract(
                    matrix[start:stop, :stop], matrix[:stop, start:stop].T, dtype=float
                )
            i, j = np.nonzero(gaps)
            i, values = i + start, gaps[i, j]
        if len(faulty := np.flatnonzero(~(np.abs(values) * units[i] * units[j] <= tolerance))):
            a, b = i[faulty[0]], j[faulty[0]]
            fault = "symmetric" if np.isfinite(values[faulty[0]]) else "finite"
            raise DataError(
                f"C is not {fault}: C[{rows[a]}, {rows[b]}] is {matrix[a, b]:.12g}, and "
                f"C[{rows[b]}, {rows[a]}] is {matrix[b, a]:.12g}.\n  Give the whole covariance "
                "matrix, and not a triangle or a factor of it."
            )


def _dense_band(matrix: Matrix) -> Matrix:
    """Return the lower band as LAPACK stores it, or the whole matrix if that band is wide."""
    from scipy.linalg import bandwidth

    matrix, n = np.asarray(matrix, np.float64), len(matrix)
    if 4 * (band := bandwidth(matrix)[0]) >= n - 1:
        return np.asfortranarray(matrix.T if matrix.flags.c_contiguous else matrix)
    lower = np.zeros((band + 1, n), order="F")
    for k in range(band + 1):
        lower[k, : n - k] = matrix.diagonal(-k)
    return lower


def _is_scattered(matrix: Matrix) -> bool:
    """Tell whether a dense matrix has a far wider band than its rows' entries need.

    The whitened rows depend on their order, so it must be reordered just as a sparse one is.
    """
    from scipy.linalg import bandwidth

    if 2 * np.count_nonzero(matrix[0]) >= len(matrix):
        return False
    width = bandwidth(np.asarray(matrix, np.float64))[0]
    return bool(width > 2 * np.count_nonzero(matrix, axis=1).max())


def _sparse_band(matrix: Any) -> tuple[Matrix, Indices | None]:
    """Return the lower band, after moving the rows if that halves it.

    Gathering the independent blocks leaves their whitened rows as they were, so it comes first.
    Reverse Cuthill-McKee follows only if the band is still far wider than it need be.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

    matrix = csr_array(matrix.astype(np.float64))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    cells, order = matrix.tocoo(), None
    i, j = cells.row, cells.col
    for ordering in (
        lambda: np.argsort(connected_components(matrix, directed=False)[1], kind="stable"),
        lambda: reverse_cuthill_mckee(matrix, symmetric_mode=True).astype(np.int64),
    ):
        if (width := (i - j).max()) > 2 * np.diff(matrix.indptr).max():
            places = np.argsort(moved := ordering())
            if 2 * (places[cells.row] - places[cells.col]).max() < width:
                i, j, order = places[cells.row], places[cells.col], moved
    band, n, below = int((i - j).max()), matrix.shape[0], i >= j
    require_memory(16.0 * (band + 1) * n, f"its band is {band:,} wide, so its factor needs")
    lower = np.zeros((band + 1, n), order="F")
    lower[(i - j)[below], j[below]] = cells.data[below]
    return lower, order


@routine
def _add_row(target: Stack, i: int, factor: float, source: Stack, j: int) -> None:
    for c in range(0, target.shape[2], LANES):
        total = add_multiple(entries(target, i, c), broadcast(factor), entries(source, j, c))
        set_entries(target, i, c, total)


@routine
def _divide_row(rows: Stack, j: int, divisor: float) -> None:
    for c in range(0, rows.shape[2], LANES):
        high, low = entries(rows, j, c)
        set_entries(rows, j, c, divide(two_sum(high, low), (broadcast(divisor), broadcast(0.0))))


@kernel
def _forward(factor: Vector, stride: int, band: int, rows: Stack) -> None:
    """Multiply by L⁻¹, in place."""
    n = rows.shape[1]
    for j in range(n):
        _divide_row(rows, j, factor[j * stride + j])
        for i in range(j + 1, min(n, j + band + 1)):
            _add_row(rows, i, -factor[j * stride + i], rows, j)


@kernel
def _backward(factor: Vector, stride: int, band: int, rows: Stack) -> None:
    """Multiply by L⁻ᵀ, in place."""
    n = rows.shape[1]
    for j in range(n - 1, -1, -1):
        for i in range(j + 1, min(n, j + band + 1)):
            _add_row(rows, j, -factor[j * stride + i], rows, i)
        _divide_row(rows, j, factor[j * stride + j])


@kernel
def _multiply(matrix: Vector, stride: int, band: int, rows: Stack, out: Stack) -> None:
    """Add the symmetric matrix times `rows` to `out`."""
    n = rows.shape[1]
    for j in range(n):
        _add_row(out, j, matrix[j * stride + j], rows, j)
        for i in range(j + 1, min(n, j + band + 1)):
            _add_row(out, i, matrix[j * stride + i], rows, j)
            _add_row(out, j, matrix[j * stride + i], rows, i)
