"""SciPy's sparse matrices, checked: neither SciPy's routines nor our kernels test an index."""

from typing import Any

import numpy as np

from hatfit.errors import DataError
from hatfit.numerics.types import Array


def checked_rows(matrix: Any, name: str, *, as_row: bool = False) -> Any:
    """Return a sparse matrix in canonical CSR form, sharing its memory if it is stored so.

    A vector becomes one column, or with `as_row` one row.
    """
    if matrix.ndim > 2:
        raise DataError(f"{name} has shape {matrix.shape}, but it may have only rows and columns.")
    _require_sound(matrix, name)
    if matrix.ndim == 1:
        matrix = matrix.reshape((1, -1) if as_row else (-1, 1))
    rows = matrix.tocsr()
    if matrix.format == "lil":  # Its lists are copied without a look at them.
        _require_sound(rows, name)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _require_sound(matrix: Any, name: str) -> None:
    if fault := _fault(matrix):
        raise DataError(
            f"{name} is a damaged sparse matrix: {fault}.\n"
            f"  Build it again, from indices that suit its shape {matrix.shape}."
        )


def _fault(matrix: Any) -> str:
    match matrix.format:
        case "csr" | "csc" | "bsr":
            return _compressed_fault(matrix)
        case "coo":
            if any(len(indices) != len(matrix.data) for indices in matrix.coords):
                return "it has not as many indices as values"
            axes = ("row", "column")[: matrix.ndim]
            return next(filter(None, map(_out_of_range, matrix.coords, matrix.shape, axes)), "")
        case "lil" if list(map(len, matrix.rows)) != list(map(len, matrix.data)):
            return "it has not as many indices as values"
        case "dia" if len(matrix.offsets) != len(matrix.data):
            return "it has not as many offsets as diagonals"
    return ""


def _compressed_fault(matrix: Any) -> str:
    rows, columns = np.floor_divide((1, *matrix.shape)[-2:], getattr(matrix, "blocksize", 1))
    lines, limit, axis = (
        (columns, rows, "row") if matrix.format == "csc" else (rows, columns, "column")
    )
    starts, stored = matrix.indptr, min(len(matrix.indices), len(matrix.data))
    if len(starts) != lines + 1:
        return f"indptr has {len(starts):,} entries, where {lines + 1:,} are needed"
    if starts[0] != 0 or starts[-1] > stored or (starts[1:] < starts[:-1]).any():
        return f"indptr must rise from 0 to the number of entries, {stored:,}"
    return _out_of_range(matrix.indices[: starts[-1]], limit, axis)


def _out_of_range(indices: Array, limit: int, axis: str) -> str:
    # Read as unsigned, a negative index is a huge one, so one pass finds either kind.
    unsigned = indices.view(f"u{indices.itemsize}")
    if not len(indices) or unsigned.max() < limit:
        return ""
    entry = int(np.argmax(unsigned >= limit))
    return f"entry {entry:,} has the {axis} index {indices[entry]}, outside 0 to {limit - 1}"
