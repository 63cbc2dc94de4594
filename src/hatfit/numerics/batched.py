"""The Gram matrices of many groups: the steps of a single fit, in loops that stay compiled.

A block's rows are sorted by group, and `bounds` says where each group's run of them begins.
"""

from dataclasses import dataclass

import numpy as np

from hatfit.numerics.accumulate import EXACT, EXACT_WITH_LOW, NOT_FINITE, accumulate
from hatfit.numerics.arithmetic import (
    HIGH,
    Stack,
    add,
    add_product,
    add_row,
    entry,
    multiply,
    padded,
    scaled,
    set_entry,
    stack,
)
from hatfit.numerics.block import Block
from hatfit.numerics.compile import inline, kernel, routine, variable
from hatfit.numerics.double import Double
from hatfit.numerics.error_bounds import appraise_into
from hatfit.numerics.factor import eliminate, unscale
from hatfit.numerics.fetching import lines_for, list_columns
from hatfit.numerics.fingerprint import NO_ROWS
from hatfit.numerics.gram import (
    EXACT_ERROR,
    ROUNDING,
    Gram,
    add_outer,
    centre,
    merge_into,
    reorder,
    uncentre,
)
from hatfit.numerics.packing import scratch_for
from hatfit.numerics.products import combine_block, matmul_into
from hatfit.numerics.scaling import FACTS, HIGHEST, LOWEST, NOISE, SCALE
from hatfit.numerics.simd import BLOCK_ROWS, LANES, SPAN, aligned, broadcast, store
from hatfit.numerics.types import Floats, Indices, Mask, Matrix, Vector

_KEPT = SCALE, NOISE, LOWEST, HIGHEST  # The facts that outlast the summing, with the scale first.


@dataclass(frozen=True, slots=True, eq=False)
class Factors:
    """Parts of each group's `Factor`, for a single response.

    Attributes
    ----------
    bounds
        Its coefficients and their errors, as `appraise` returns them.
    inverse, user_inverse
        Its inverse factor, in the working columns and in the user's, with high parts before low.
    """

    bounds: Floats
    inverse: Floats
    user_inverse: Floats
    amplification: Vector


@dataclass(frozen=True, slots=True, eq=False)
class Grams:
    """A `Gram` for each group, without the padding that would be most of a narrow one.

    A group's sheet has the high parts in its upper triangle, the low parts transposed below
    them, and then its facts. With no rows it is zero.
    """

    sheets: Floats

    @staticmethod
    def zeros(count: int, size: int) -> "Grams":
        """Return the matrices of groups with no rows yet."""
        return Grams(np.zeros((count, size + 1 + len(_KEPT), size)))

    @property
    def size(self) -> int:
        """The number of columns in [1 Φ Y]."""
        return int(self.sheets.shape[2])

    @property
    def unscaled(self) -> Mask:
        """Which groups have only columns whose squares are far within the range of float64."""
        scales, squares = self.sheets[:, self.size + 1], self.sheets.diagonal(0, 1, 2)
        return np.asarray(((scales == 1.0) | (squares == 0.0)).all(axis=1))

    def __len__(self) -> int:
        return len(self.sheets)

    def __getitem__(self, groups: Indices | slice) -> "Grams":
        return Grams(self.sheets[groups])

    def add(self, block: Block, bounds: Indices, fingerprints: Indices) -> int | None:
        """Add a run of rows to each group, and to its fingerprint.

        Return the first run that holds a value which is not finite, if there is one.
        """
        (table, width), sparse = block.table(weighted=True), block.sparse
        precision = EXACT_WITH_LOW if block.has_low or block.weights is not None else EXACT
        places = np.arange(self.size) if block.places is None else block.places
        done = _add_runs(
            table, width, bounds, block.weighting, precision,
            sparse.starts, sparse.columns, sparse.values, places,
            scratch_for(width), np.empty(width + 1, np.int64), *_room(self.size),
            self.sheets, fingerprints,
        )  # fmt: skip
        return done if done < len(bounds) - 1 else None

    def absorb(self, other: "Grams", groups: Indices) -> None:
        """Merge each of the other matrices into that of one of these groups."""
        _absorb(other.sheets, groups, *_room(self.size), self.sheets)

    def augmented(self, rows: Stack, scales: Matrix) -> "Grams":
        """Return the matrices with further rows, which have a zero in place of the 1.

        Each group has its own row of `scales`, with a factor for each of the further rows.
        """
        out = Grams(self.sheets.copy())
        _augment(np.ascontiguousarray(rows), scales, *_room(self.size), out.sheets)
        return out

    def gram(self, group: int, rows: int) -> Gram:
        """Return the matrix of one group, which has so many rows."""
        size, sheet = self.size, self.sheets[group]
        matrix, facts = stack(size + 3, size), np.zeros((FACTS, padded(size)))
        facts[SCALE] = 1.0
        matrix[:, :size, :size] = np.triu([sheet[:size], sheet[1 : size + 1].T])
        facts[_KEPT, :size] = sheet[size + 1 :]
        return Gram(size, rows, matrix, facts)

    def factors(
        self, rows: Indices, precision: Vector, expansion: Stack | None, *, intercept: bool
    ) -> Factors:
        """Factor the matrices, which have so many rows each."""
        count, size = len(rows), self.size
        inverse = np.empty((count, 2, size, size))
        user_inverse = inverse if expansion is None else np.empty_like(inverse)
        out = Factors(np.zeros((count, 2, size + 4)), inverse, user_inverse, np.empty(count))
        _factor_each(
            self.sheets, rows, precision, intercept,
            stack(0, 0) if expansion is None else expansion, np.empty(size, np.int64),
            *_room(size), out.bounds, inverse, user_inverse, out.amplification,
        )  # fmt: skip
        return out

    def products(self, combinations: Floats, *, centred: bool = False) -> tuple[Double, Matrix]:
        """Return A G Aᵀ for each group's `combinations` A, and the error in its diagonal.

        Products that are beyond the range of float64 overflow or underflow.
        """
        count, _, height, _ = combinations.shape
        out, errors = np.empty((2, count, height, height)), np.empty((count, height))
        _products(
            self.sheets, np.ascontiguousarray(combinations), centred, *_room(self.size), out, errors
        )
        return Double(*out), errors


def no_fingerprints(count: int) -> Indices:
    """Return a row for each group, with the fields of the `Fingerprint` of no rows."""
    return np.tile(NO_ROWS, (count, 1))


def combine_each(block: Block, groups: Indices, combinations: Floats) -> Double:
    """Combine each row's columns by its own group's matrix, as `combine` would.

    `combinations` has a matrix for each group, with high parts before low. It is fastest if a
    group's rows are neighbours.
    """
    (table, width), sparse = block.table(weighted=False), block.sparse
    height, size = combinations.shape[2], width + sparse.width
    out = np.empty((2, height, padded(block.rows + SPAN)))
    _combine_each(
        table, block.has_low, sparse.starts, sparse.columns, sparse.values,
        np.arange(size) if block.places is None else block.places,
        scratch_for(width), lines_for(width), np.ascontiguousarray(groups),
        np.ascontiguousarray(combinations), stack(height, size), out,
    )  # fmt: skip
    return Double.columns_of(out, block.rows)


def _room(size: int) -> tuple[Floats, Floats]:
    """Return three padded matrices and three tables of facts for a kernel to work in."""
    return np.zeros((3, 2, size + 3, padded(size))), np.ones((3, FACTS, padded(size)))


@inline
def _clear(matrix: Matrix) -> None:
    for i in range(matrix.shape[0]):
        for j in range(0, matrix.shape[1], LANES):
            store(matrix, (i, j), broadcast(0.0))


@routine
def _clear_stack(matrix: Stack) -> None:
    for part in matrix:
        _clear(part)


@inline
def _is_empty(sheet: Matrix) -> bool:
    return sheet[sheet.shape[1] + 1, 0] == 0.0  # type: ignore[no-any-return]


@routine
def _unpack(sheet: Matrix, matrix: Stack, facts: Matrix) -> None:
    size = sheet.shape[1]
    _clear_stack(matrix)
    for i in range(size):
        for j in range(i, size):
            set_entry(matrix, i, j, (sheet[i, j], sheet[j + 1, i]))
        for k, fact in enumerate(_KEPT):
            facts[fact, i] = sheet[size + 1 + k, i]


@routine
def _pack(matrix: Stack, facts: Matrix, sheet: Matrix) -> None:
    size = sheet.shape[1]
    for i in range(size):
        for j in range(i, size):
            sheet[i, j], sheet[j + 1, i] = entry(matrix, i, j)
        for k, fact in enumerate(_KEPT):
            sheet[size + 1 + k, i] = facts[fact, i]


@routine
def _merge(matrices: Floats, facts: Floats, sheet: Matrix) -> None:
    """Merge the first of the working matrices into a sheet."""
    result = 0 if _is_empty(sheet) else 1
    if result:
        _unpack(sheet, matrices[1], facts[1])
        merge_into(matrices[1], facts[1], matrices[0], facts[0], sheet.shape[1])
    _pack(matrices[result], facts[result], sheet)


@kernel
def _add_runs(
    table: Indices,
    width: int,
    bounds: Indices,
    weighting: int,
    precision: int,
    starts: Indices,
    columns: Indices,
    values: Floats,
    places: Indices,
    scratch: Floats,
    ahead: Indices,
    matrices: Floats,
    facts: Floats,
    sheets: Floats,
    fingerprints: Indices,
) -> int:
    """Return how many runs were added."""
    size = len(places)
    packed = 2 if width < size else 0  # Sparse columns are summed last, and then put in place.
    for run in range(len(bounds) - 1):
        start = bounds[run]
        while start < bounds[run + 1]:
            _clear_stack(matrices[packed])
            _clear(facts[packed])
            start = accumulate(
                table, width, start, bounds[run + 1], weighting, precision,
                starts, columns, values, scratch, ahead, matrices[packed], facts[packed],
                fingerprints[run],
            )  # fmt: skip
            if start == NOT_FINITE:
                return run
            if packed:
                _clear_stack(matrices[0])
                reorder(matrices[packed], width, places, matrices[0])
                for j in range(size):
                    for fact in range(FACTS):
                        facts[0, fact, places[j]] = facts[packed, fact, j]
            centre(matrices[0], facts[0], size, EXACT_ERROR)
            _merge(matrices, facts, sheets[run])
    return len(bounds) - 1


@kernel
def _absorb(others: Floats, groups: Indices, matrices: Floats, facts: Floats, out: Floats) -> None:
    for k in range(len(groups)):
        if not _is_empty(others[k]):
            _unpack(others[k], matrices[0], facts[0])
            _merge(matrices, facts, out[groups[k]])


@kernel
def _augment(rows: Stack, scales: Matrix, matrices: Floats, facts: Floats, sheets: Floats) -> None:
    size, matrix = sheets.shape[2], matrices[0]
    for k in range(len(sheets)):
        _unpack(sheets[k], matrix, facts[0])
        for i in range(rows.shape[1]):
            for j in range(size):
                set_entry(matrix, size, j, multiply(entry(rows, i, j), (scales[k, i], 0.0)))
            add_outer(matrix, facts[0], size, EXACT_ERROR)
        _pack(matrix, facts[0], sheets[k])


@kernel
def _factor_each(
    sheets: Floats,
    rows: Indices,
    precision: Vector,
    intercept: bool,
    expansion: Stack,
    lengths: Indices,
    matrices: Floats,
    tables: Floats,
    bounds: Floats,
    inverses: Floats,
    user_inverses: Floats,
    amplifications: Vector,
) -> None:
    size, m, exact = sheets.shape[2], sheets.shape[2] - 1, bool(variable(1))
    root, inverse, facts, report = matrices[0], matrices[1], tables[0], tables[1]
    user_inverse = matrices[2] if expansion[HIGH].size else inverse
    for k in range(len(sheets)):
        _unpack(sheets[k], root, facts)
        _clear_stack(inverse)
        _clear(report)
        if not intercept:
            uncentre(root, facts, size)
        room = rows[k] - intercept
        eliminate(root, inverse, facts, precision, report, variable(1), size, size, m, room, exact)
        amplification, perturbation = unscale(root, inverse, facts, report, size)
        _copy(inverse, inverses[k])
        if expansion[HIGH].size:
            _clear_stack(user_inverse)
            matmul_into(inverse, expansion, variable(0), size, lengths, user_inverse)
            _copy(user_inverse, user_inverses[k])
        appraise_into(root, user_inverse, report, m, amplification, perturbation, bounds[k])
        amplifications[k] = amplification


@routine
def _copy(matrix: Stack, out: Floats) -> None:
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            set_entry(out, i, j, entry(matrix, i, j))


@kernel
def _products(
    sheets: Floats,
    combinations: Floats,
    centred: bool,
    matrices: Floats,
    tables: Floats,
    out: Floats,
    errors: Matrix,
) -> None:
    size, height = sheets.shape[2], combinations.shape[2]
    gram, weights, images, facts = matrices[0], matrices[1], matrices[2], tables[0]
    for k in range(len(sheets)):
        _unpack(sheets[k], gram, facts)
        _clear_stack(images)
        for i in range(1, size):
            for j in range(i):
                set_entry(gram, i, j, entry(gram, j, i) if j else (0.0, 0.0))
        for a in range(height):
            # Column 0 takes the combination's mean, and the others its centred, scaled part.
            mean, bulk, noise = (0.0, 0.0), 0.0, 0.0
            for j in range(size):
                weight = entry(combinations[k], a, j)
                if weight[HIGH] != 0.0 and not centred:
                    mean = add_product(mean, weight, entry(gram, 0, j))
                    bulk += abs(weight[HIGH] * gram[HIGH, 0, j])
                weight = scaled(weight, 1.0 / facts[SCALE, j])
                set_entry(weights, a, j, weight)
                if j and weight[HIGH] != 0.0:
                    add_row(images, a, weight, gram, j, variable(0), size)
                    noise += weight[HIGH] * facts[NOISE, j] * weight[HIGH]
            mean = add(mean, (0.0, 0.0))
            set_entry(weights, a, 0, mean)
            set_entry(images, a, 0, mean)
            errors[k, a] = noise + 2.0 * ROUNDING * bulk * abs(mean[HIGH])
            for b in range(a + 1):
                total = (0.0, 0.0)
                for j in range(size):
                    image = add(entry(images, a, j), (0.0, 0.0))
                    total = add_product(total, entry(weights, b, j), image)
                out[0, k, a, b], out[1, k, a, b] = out[0, k, b, a], out[1, k, b, a] = add(
                    total, (0.0, 0.0)
                )


@kernel
def _combine_each(
    table: Indices,
    with_low: bool,
    starts: Indices,
    columns: Indices,
    values: Floats,
    places: Indices,
    scratch: Floats,
    lines: Indices,
    groups: Indices,
    combinations: Floats,
    matrix: Stack,
    out: Stack,
) -> None:
    height, start = matrix.shape[1], 0
    block = aligned(scratch, len(lines) if height > 1 else 0)
    list_columns(table, lines)
    while start < len(groups):
        stop, own = start + 1, combinations[groups[start]]
        while stop < min(len(groups), start + BLOCK_ROWS) and groups[stop] == groups[start]:
            stop += 1
        for k in range(height - 1, -1, -1):
            for j in range(len(places)):
                set_entry(matrix, k, j, entry(own, k, places[j]))
            # Each run spills into the places of the next, which then overwrites them.
            combine_block(
                lines, start, stop - start, with_low, starts, columns, values,
                block, matrix, k, out, k, start,
            )  # fmt: skip
        start = stop
