"""A penalised problem in coordinates where the penalty is diagonal, and nothing goes unpenalised.

The factor's rows stand in for the data. The unpenalised directions are projected out of them, as
the restricted likelihood integrates over those. What remains is
RSS + ‖z − Pb‖² + Σᵢ dᵢbᵢ², with d = Cλ.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.factor import REMAINDER, Factor
from hatfit.numerics.products import times_transposed
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.direct import Layout
from hatfit.solvers.penalized.augmented import users_columns
from hatfit.solvers.penalty import Penalty, PenaltyBlock

_DEPENDENT = 1e-10  # Vectors of length one are dependent if a singular value is less than this.


class StandardForm(NamedTuple):
    """That problem.

    Attributes
    ----------
    columns, effects
        P; and z, with a column for each response.
    loads
        C, with a column for each block.
    lengths
        The norms that the columns of P had before the projection.
    residual_norms, total_norms
        Each response's √RSS without a penalty, and its norm about its mean.
    df
        The number of rows, less that of the unpenalised directions.
    """

    columns: Matrix
    effects: Matrix
    loads: Matrix
    lengths: Vector
    residual_norms: Vector
    total_norms: Vector
    df: int

    @staticmethod
    def of(layout: Layout, factor: Factor, rows: int, penalty: Penalty) -> "StandardForm":
        """Transform the `factor` of so many rows of data. The penalty's strengths play no part."""
        m, size, blocks = layout.predictors, layout.size, penalty.blocks
        root = factor.root[:, :m][:, factor.kept]
        if layout.expansion is not None and root.size:
            root = times_transposed(root, users_columns(layout), size)
        data, effects = root[HIGH, :, :m], root[HIGH, :, m:size]
        residual_norms = factor.report[REMAINDER, m:size]
        totals = np.hypot(residual_norms, _norms(effects[int(layout.intercept) :]))
        if (mean := blocks[0].mean) is not None and root.size:
            width = len(mean.high)
            expected = times_transposed(root[:, :, blocks[0].at], mean.stacked(), width)[:, :, :1]
            effects = (root[:, :, m:size] - expected).sum(axis=0)
        flat = np.ones(m, bool)
        penalised, unpenalised, loads, first = [], [], [], 0
        for _, same in groupby(blocks, lambda block: block.columns):
            own = list(same)
            flat[own[0].at] = False
            columns, free, shares = _diagonalised(data[:, own[0].at], own)
            loads.append(np.pad(shares, [(0, 0), (first, len(blocks) - first - len(own))]))
            first += len(own)
            penalised.append(columns)
            unpenalised.append(free)
        columns, free = np.hstack(penalised), np.hstack([data[:, flat], *unpenalised])
        rest = _complement(free, centred=layout.intercept and bool(flat[0]))
        df = rows - (rest.shape[0] - rest.shape[1])
        lengths = _norms(columns[int(layout.intercept and flat[0]) :])
        return StandardForm(
            rest.T @ columns, rest.T @ effects, np.vstack(loads), lengths,
            residual_norms, totals, df,
        )  # fmt: skip


def _norms(matrix: Matrix) -> Vector:
    return np.asarray(np.hypot.reduce(matrix, axis=0, initial=0.0))


def triangle(rows: Matrix) -> Matrix:
    """Return the R of a QR decomposition."""
    return np.asarray(np.linalg.qr(rows, "r"))


def _largest_first(rows: Matrix) -> Matrix:
    """Sort rows, so that Householder's method keeps the digits of the small ones."""
    return rows[np.argsort(-_norms(rows.T))]


def _complement(free: Matrix, *, centred: bool) -> Matrix:
    """Return an orthonormal basis, in columns, of what the `free` columns do not span.

    If they are `centred`, the ones are among them, and span the first row exactly.
    """
    rest = free[int(centred) :]
    lengths = _norms(rest)
    basis = np.eye(len(rest))
    if lengths.any():
        basis, values, _ = np.linalg.svd(rest[:, lengths > 0] / lengths[lengths > 0])
        basis = basis[:, np.count_nonzero(values > _DEPENDENT) :]
    return np.pad(basis, [(int(centred), 0), (0, 0)])


def _diagonalised(data: Matrix, blocks: Sequence[PenaltyBlock]) -> tuple[Matrix, Matrix, Matrix]:
    """Return the penalised combinations of some blocks' columns, the unpenalised ones, and C."""
    rows = blocks[0].rows
    if len(blocks) == 1 and (rows is None or rows.ndim == 1):
        scales = np.ones(data.shape[1]) if rows is None else rows
        used = scales != 0
        return data[:, used] / scales[used], data[:, ~used], np.ones((used.sum(), 1))
    sizes = [np.abs(_matrix(block)).max() for block in blocks]
    roots = [_matrix(block) / size for block, size in zip(blocks, sizes, strict=True)]
    stacked = np.vstack(roots)
    span, null = _row_space(stacked, independent=blocks[0].kind == "prior")
    to_columns = span @ np.linalg.inv(triangle(_largest_first(stacked @ span)))
    if len(blocks) > 1:  # A tensor product's penalties commute, so any mixture has their axes.
        images = [root @ to_columns for root in roots]
        mixture = sum(np.sqrt(k) * (image.T @ image) for k, image in enumerate(images))
        to_columns = to_columns @ np.linalg.eigh(mixture)[1]
        shares = np.transpose([np.square(_norms(root @ to_columns)) for root in roots])
        loads = np.maximum(shares, 1e-40) * np.square(np.divide(sizes, sizes[0]))
    else:
        loads = np.ones((span.shape[1], 1))
    free = data @ null
    # Where the data do not vary along a direction, all that shows is its rounding.
    free[1:, _norms(free[1:]) < _DEPENDENT * (_norms(data[1:]) @ np.abs(null))] = 0.0
    return data @ (to_columns / sizes[0]), free, loads


def _matrix(block: PenaltyBlock) -> Matrix:
    rows = np.ones(len(block.columns)) if block.rows is None else block.rows
    return rows if rows.ndim == 2 else np.diag(rows)


def _row_space(rows: Matrix, *, independent: bool) -> tuple[Matrix, Matrix]:
    """Return orthonormal bases, in columns, of the span of some rows and of its complement."""
    touched, identity = rows.any(axis=0), np.eye(rows.shape[1])
    if independent and np.count_nonzero(touched) == len(rows):
        return identity[:, touched], identity[:, ~touched]
    lengths = _norms(rows.T)
    _, values, right = np.linalg.svd(rows[lengths > 0] / lengths[lengths > 0, None])
    rank = len(rows) if independent else np.count_nonzero(values > _DEPENDENT)
    return right[:rank].T, right[rank:].T


def log_pseudo_determinant(penalty: Penalty) -> tuple[float, int]:
    """Return log |S|₊, the sum of the logarithms of S's positive eigenvalues, and their number."""
    total, rank = 0.0, 0
    for _, same in groupby(penalty.blocks, lambda block: block.columns):
        block, *others = blocks = list(same)
        if not others and (block.rows is None or block.rows.ndim == 1):
            pivots = np.ones(len(block.columns)) if block.rows is None else block.rows
            pivots = np.sqrt(block.strength) * pivots[pivots != 0]
        else:
            shapes = np.vstack([_matrix(each) for each in blocks])
            span = _row_space(shapes, independent=block.kind == "prior")[0]
            rows = np.vstack([np.sqrt(each.strength) * _matrix(each) for each in blocks]) @ span
            if np.tril(rows, -1).any():
                rows = triangle(_largest_first(rows))
            pivots = rows.diagonal()
        total, rank = total + 2 * float(np.log(np.abs(pivots)).sum()), rank + len(pivots)
    return total, rank
