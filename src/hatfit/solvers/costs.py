"""What the exact solvers cost beside conjugate gradients, judged from a problem's shape alone.

The times are nanoseconds on one machine. Only their ratio is used, and no clock is read, so the
same data always gets the same solver.
"""

from hatfit.data.source import Compressed
from hatfit.design.design import X_KEY
from hatfit.engines.problem import Problem
from hatfit.solvers.direct import CELL_BYTES

_DENSE_PRODUCT, _SPARSE_PRODUCT, _CELL = 0.08, 2.2, 25.0  # The parts of an exact solution.
_ENTRY, _ROW, _COLUMN, _STEP = 1.0, 5.0, 10.0, 50_000.0  # The parts of one step in float64.
_ENTRY_BYTES = 12


def is_sparse(problem: Problem) -> bool:
    """Tell whether the columns are those of a sparse matrix."""
    return problem.design.inputs.get(X_KEY) == "sparse"


def row_entries(problem: Problem) -> int:
    """Return about how many numbers a row of [1 Φ Y] is stored in."""
    design = problem.design
    if not is_sparse(problem):
        return design.dense_size + 3 * sum(map(design.is_sparse, design.terms))
    matrix = problem.rows.head.columns[X_KEY]
    assert isinstance(matrix, Compressed)
    return design.dense_size + len(matrix.values) // len(matrix)


def is_cheap_to_copy(problem: Problem) -> bool:
    """Tell whether the rows take less memory than the direct solver would work in."""
    copied = _ENTRY_BYTES * problem.expected_rows * row_entries(problem)
    return copied <= CELL_BYTES * problem.design.size**2


def steps_in_exact_time(problem: Problem) -> int:
    """Return how many steps take as long as the M × M or the N × N form, whichever is smaller."""
    rows, size, entries = problem.expected_rows, problem.design.size, row_entries(problem)
    side = min(rows, size)
    exact = side * side * (_DENSE_PRODUCT * size + _CELL)
    if rows >= size:
        exact += _SPARSE_PRODUCT * rows * entries * entries
    return int(exact / (rows * (_ENTRY * entries + _ROW) + _COLUMN * size + _STEP))
