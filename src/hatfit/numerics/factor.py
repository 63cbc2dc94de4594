"""The Cholesky factor of a Gram matrix and its inverse, with the rank decided on the way.

Cholesky is Gram-Schmidt carried out on inner products. Each column in turn has the earlier kept
columns projected out of it. What remains is kept and normalised, or is no more than rounding, and
the column is aliased. A response is treated alike but never kept: its remainder is its residual.
"""

from dataclasses import dataclass
from functools import partial
from math import inf

import numpy as np

from hatfit.numerics.arithmetic import (
    HIGH,
    LOW,
    Stack,
    add,
    add_product,
    divide,
    entries,
    entry,
    multiply,
    scale_row,
    scaled,
    set_entries,
    set_entry,
    square_root,
    two_sum,
)
from hatfit.numerics.compile import kernel, routine, variable
from hatfit.numerics.gram import PLAIN_ERROR, ROUNDING, Gram
from hatfit.numerics.scaling import NOISE, SCALE
from hatfit.numerics.simd import LANES, SPAN, broadcast, fma, load, sqrt
from hatfit.numerics.types import Mask, Matrix, ParallelMap, Vector

# The rows of `Factor.report`, which has a column for each column of [1 Φ Y].
STATUS = 0
REMAINDER = 1  # The norm of what is left of the column.
BLUR = 2  # The square of the remainder is off by about the square of this, from the Gram matrix.
FLOOR = 3  # The remainder is off by about this, from arithmetic on the uncentred values.
_NORM = 4

# A dropped column has the status 0, or DOUBTFUL if the Gram matrix was too coarse to judge it.
KEPT, DOUBTFUL = 1.0, -1.0

_PANEL = 16  # So many rows are reduced together, while each earlier row is in cache.
_NARROW = 200  # Up to this size the whole factor stays in cache, and one call makes it.


@dataclass(frozen=True, slots=True, eq=False)
class Factor:
    """The triangular factor of the weighted [1 Φ Y], in the columns' own units.

    Attributes
    ----------
    size, predictors
        The number of columns in [1 Φ Y] and in [1 Φ].
    root
        Upper triangular: `root[k, j]` is column j's component along orthonormal vector k. Its
        rows have the same Gram matrix as the data, so they can stand in for the data.
    inverse
        Lower triangular: row j combines the columns into orthonormal vector j. If j is aliased it
        combines them into zero, and if j is a response, into its residual: (-β, 1).
    amplification, perturbation
        The covariance has a relative error of about ``amplification**2 + perturbation``.
    """

    size: int
    predictors: int
    root: Stack
    inverse: Stack
    report: Matrix
    amplification: float
    perturbation: float

    @property
    def kept(self) -> Mask:
        """Which columns of [1 Φ] are in the model."""
        return self.report[STATUS, : self.predictors] == KEPT  # type: ignore[no-any-return]


def factorise(
    gram: Gram,
    predictors: int,
    precision: Vector,
    *,
    intercept: bool,
    exact: bool = True,
    parallel: ParallelMap = map,
) -> Factor:
    """Factor a Gram matrix. `precision` is the relative rounding in each column's values.

    Without `exact`, products are in float64 if the sums have already been rounded as much.
    """
    if not intercept:
        gram = gram.uncentred()
    size, facts = gram.size, gram.facts
    exact = exact or not _hides_rounding(gram)
    root, inverse = gram.matrix.copy(), np.zeros(gram.matrix.shape)
    report = np.zeros(facts.shape)
    step, room = size if size <= _NARROW else 4 * _PANEL, gram.rows - intercept
    for first in range(1, size, step):
        last = min(size, first + step)
        if first > 1:
            catch_up = partial(_catch_up, root, inverse, report, first, size, predictors, exact)
            list(parallel(catch_up, range(first, last, _PANEL)))
        eliminate(
            root, inverse, facts, precision, report, first, last, size, predictors, room, exact
        )
    amplification, perturbation = unscale(root, inverse, facts, report, size)
    if predictors > 32 and 1e-11 < amplification < inf:
        amplification = _amplification(inverse, facts, report[STATUS, :predictors] == KEPT)
    return Factor(size, predictors, root, inverse, report, amplification, perturbation)


def _hides_rounding(gram: Gram) -> bool:
    """Tell whether the sums' noise covers the rounding of a factor in float64.

    That rounding grows with the whole of each sum. The noise leaves out what was added exactly:
    the means without an intercept, the spread between the means of parts, and a penalty.
    """
    squares, noise = gram.matrix[HIGH].diagonal()[1 : gram.size], gram.facts[NOISE, 1 : gram.size]
    return bool((PLAIN_ERROR * squares <= 2 * noise).all())


def _amplification(inverse: Stack, facts: Matrix, kept: Mask) -> float:
    """Return the 2-norm of the inverse factor, in units of each column's noise.

    The Frobenius norm, which comes free, can be √M times larger. Power iteration closes in on it.
    """
    m = len(kept)
    matrix = inverse[HIGH, :m, :m][kept] * (np.sqrt(facts[NOISE, :m]) / facts[SCALE, :m])
    lengths = np.einsum("ij,ij->i", matrix, matrix)
    if not lengths.any():
        return 0.0
    vector = matrix[np.argmax(lengths)]
    for _ in range(4):  # BLAS would be faster, but its bits depend on its number of threads.
        image = np.einsum("ij,j->i", matrix, vector / np.sqrt(np.sum(vector * vector)))
        vector = np.einsum("ij,i->j", matrix, image)
    return float(np.sum(vector * vector) ** 0.25)


@kernel
def eliminate(
    root: Stack,
    inverse: Stack,
    facts: Matrix,
    precision: Vector,
    report: Matrix,
    first: int,
    last: int,
    size: int,
    predictors: int,
    room: int,
    exact: bool,
) -> None:
    """Finish rows `first` to `last`, which have had all rows before `first` projected out.

    No more than `room` columns can be independent.
    """
    for j in range(1, size if first == 1 else 0):
        offset = min(abs(root[HIGH, 0, j]) * facts[SCALE, j], 1e140)
        report[_NORM, j] = sqrt(offset * offset + abs(root[HIGH, j, j]))
    for j in range(first):
        room -= report[STATUS, j] == KEPT
    for j in range(first, last):
        inverse[HIGH, j, j] = 1.0
        _reduce(root, inverse, report, first, j, j, j + 1, size, predictors, exact)
        may_keep = j < predictors and room > 0
        squares = _judge(root, inverse, facts, precision, report, j, may_keep)
        _finish_row(root, inverse, report, j, size, j >= predictors, squares)
        room -= report[STATUS, j] == KEPT


@kernel
def _catch_up(
    root: Stack, inverse: Stack, report: Matrix, done: int, size: int, m: int, exact: bool, j: int
) -> None:
    """Project the finished rows out of the panel of rows that starts at j."""
    _reduce(root, inverse, report, variable(1), done, j, min(size, j + _PANEL), size, m, exact)


@routine
def _reduce(
    root: Stack,
    inverse: Stack,
    report: Matrix,
    first: int,
    last: int,
    start: int,
    stop: int,
    size: int,
    predictors: int,
    exact: bool,
) -> None:
    """Project the kept rows from `first` to `last` out of the rows from `start` to `stop`."""
    for earlier in range(first, min(last, predictors), _PANEL):
        end = min(earlier + _PANEL, last, predictors)
        while end > earlier and report[STATUS, end - 1] != KEPT:
            end -= 1
        for j in range(start, stop if end > earlier else start):
            _project_out(root, root, j, earlier, end, j, size if j < predictors else j + 1, exact)
            _project_out(inverse, root, j, earlier, end, variable(0), end, exact)


@routine
def _project_out(
    matrix: Stack, root: Stack, j: int, first: int, last: int, start: int, stop: int, exact: bool
) -> None:
    """Subtract from row j each of the rows `first` to `last`, times column j's component on it."""
    start, zero = start - start % LANES, broadcast(0.0, SPAN)
    # Several sums at once hide the latency of float64 products. What they leave is done exactly.
    while not exact and start + 3 * SPAN <= stop:
        a = b = c = zero
        for k in range(first, last):
            component = -root[HIGH, k, j]
            a = fma(load(matrix, (HIGH, k, start), SPAN), component, a)
            b = fma(load(matrix, (HIGH, k, start + SPAN), SPAN), component, b)
            c = fma(load(matrix, (HIGH, k, start + 2 * SPAN), SPAN), component, c)
        for total in (a, b, c):
            high, carry = two_sum(load(matrix, (HIGH, j, start), SPAN), total)
            set_entries(matrix, j, start, (high, load(matrix, (LOW, j, start), SPAN) + carry))
            start += SPAN
    for i in range(start, stop, LANES):
        pair = entries(matrix, j, i)
        for k in range(first, last):
            pair = add_product(pair, entries(matrix, k, i), scaled(entry(root, k, j), -1.0))
        set_entries(matrix, j, i, two_sum(pair[0], pair[1]))


@routine
def _judge(
    root: Stack,
    inverse: Stack,
    facts: Matrix,
    precision: Vector,
    report: Matrix,
    j: int,
    may_keep: bool,
) -> tuple[float, float]:
    """Decide whether column j is kept, and return the square of its remainder.

    The remainder is a combination of columns, so it inherits the rounding of each. Independent
    roundings add in quadrature. The second term is the worst case for a sum of many columns.
    """
    blur = bulk = in_quadrature = in_line = 0.0
    for i in range(1, j + 1):
        weight = abs(inverse[HIGH, j, i] + inverse[LOW, j, i])
        blur += weight * weight * facts[NOISE, i]
        share = weight * report[_NORM, i]
        bulk += share
        in_quadrature += (share * precision[i]) * (share * precision[i])
        in_line += share * precision[i]
    rounding = 32.0 * sqrt(in_quadrature) + 2.0 * in_line
    squares = add(entry(root, j, j), (0.0, 0.0))
    if may_keep and squares[0] > rounding * rounding + blur:
        report[STATUS, j] = KEPT
    elif may_keep and blur > 1e4 * rounding * rounding:
        report[STATUS, j] = DOUBTFUL
    report[BLUR, j], report[FLOOR, j] = sqrt(blur), ROUNDING * bulk
    return squares


@routine
def _finish_row(
    root: Stack,
    inverse: Stack,
    report: Matrix,
    j: int,
    size: int,
    is_response: bool,
    squares: tuple[float, float],
) -> None:
    remainder = square_root(squares) if squares[0] > 0.0 else (0.0, 0.0)
    report[REMAINDER, j] = remainder[0]
    kept = report[STATUS, j] == KEPT
    factor = divide((1.0, 0.0), remainder) if kept else (1.0, 0.0)
    scale_row(inverse, j, factor, j + 1)
    scale_row(root, j, factor, size)
    for i in range(j if kept else size):
        set_entry(root, j, i, (0.0, 0.0))
    if is_response:
        set_entry(root, j, j, remainder)


@kernel
def unscale(
    root: Stack, inverse: Stack, facts: Matrix, report: Matrix, size: int
) -> tuple[float, float]:
    """Return to the columns' own units, undo the centring, and total the errors."""
    has_intercept = root[HIGH, 0, 0] > 0.0
    unit = divide((1.0, 0.0), entry(root, 0, 0)) if has_intercept else (0.0, 0.0)
    set_entry(inverse, 0, 0, unit)
    report[STATUS, 0], report[REMAINDER, 0] = KEPT * has_intercept, root[HIGH, 0, 0]
    amplification, perturbation = 0.0, ROUNDING
    for j in range(1, size):
        kept = report[STATUS, j] == KEPT
        if kept:
            ratio = report[BLUR, j] / report[REMAINDER, j]
            amplification += ratio * ratio
            perturbation = max(perturbation, report[FLOOR, j] / report[REMAINDER, j])
        elif report[STATUS, j] == DOUBTFUL:
            amplification = inf
        undo, mean = 1.0 / facts[SCALE, j], (0.0, 0.0)
        for i in range(1, j + 1):
            weight = scaled(scaled(entry(inverse, j, i), facts[SCALE, i]), 1.0 if kept else undo)
            set_entry(inverse, j, i, weight)
            mean = add_product(mean, weight, entry(root, 0, i))
        set_entry(inverse, j, 0, multiply(add(mean, (0.0, 0.0)), scaled(unit, -1.0)))
        for i in range(j, size):
            set_entry(root, j, i, scaled(entry(root, j, i), 1.0 / facts[SCALE, i]))
        for fact in range(REMAINDER, _NORM):
            report[fact, j] *= undo
    return sqrt(amplification), perturbation
