"""The Gram matrices of many groups: the steps of a single fit, in a loop that stays compiled."""

from dataclasses import dataclass

import numpy as np

from hatfit.numerics.accumulate import EXACT, EXACT_WITH_LOW, NOT_FINITE, accumulate
from hatfit.numerics.arithmetic import HIGH, Stack, entry, padded, set_entry, stack
from hatfit.numerics.block import Block
from hatfit.numerics.compile import inline, kernel, routine, variable
from hatfit.numerics.error_bounds import appraise_into
from hatfit.numerics.factor import eliminate, unscale
from hatfit.numerics.fingerprint import NO_ROWS
from hatfit.numerics.gram import EXACT_ERROR, Gram, centre, merge_into, reorder, uncentre
from hatfit.numerics.packing import scratch_for
from hatfit.numerics.products import matmul_into
from hatfit.numerics.scaling import FACTS, SCALE
from hatfit.numerics.types import Floats, Indices, Matrix, Vector


@dataclass(frozen=True, slots=True, eq=False)
class Appraisals:
    """What the Gram matrices alone say of each group, for a single response.

    Attributes
    ----------
    found
        Each group's result of `appraise`.
    negated
        Minus its coefficients of the working columns: high parts above low parts.
    amplification
        See `Factor`.
    """

    found: Floats
    negated: Floats
    amplification: Vector


@dataclass(frozen=True, slots=True, eq=False)
class Grams:
    """A `Gram` for each group, without the padding that would be most of a narrow one.

    A group's sheet holds its high parts, its low parts and its facts. With no rows it is zero.
    """

    sheets: Floats

    @staticmethod
    def zeros(count: int, size: int) -> "Grams":
        """Return the matrices of groups with no rows yet."""
        return Grams(np.zeros((count, 2 * size + FACTS, size)))

    @property
    def size(self) -> int:
        """The number of columns in [1 Φ Y]."""
        return int(self.sheets.shape[2])

    def add(self, block: Block, bounds: Indices, first: int) -> bool:
        """Add the rows between successive `bounds` to the groups from `first` on.

        Return False if a value is not finite.
        """
        (table, width), sparse = block.table(weighted=True), block.sparse
        precision = EXACT_WITH_LOW if block.has_low or block.weights is not None else EXACT
        places = np.arange(self.size) if block.places is None else block.places
        return _add_runs(
            table, width, bounds, block.weighting, precision,
            sparse.starts, sparse.columns, sparse.values, places,
            scratch_for(width), np.empty(width + 1, np.int64), *_room(self.size),
            self.sheets[first:], NO_ROWS.copy(),
        )  # fmt: skip

    def absorb(self, other: "Grams", groups: Indices) -> None:
        """Merge each of the other matrices into that of one of these groups."""
        _absorb(other.sheets, groups, *_room(self.size), self.sheets)

    def gram(self, group: int, rows: int) -> Gram:
        """Return the matrix of one group, which has so many rows."""
        size, sheet = self.size, self.sheets[group]
        matrix, facts = stack(size + 3, size), np.ones((FACTS, padded(size)))
        matrix[:, :size, :size] = sheet[: 2 * size].reshape(2, size, size)
        facts[:, :size] = sheet[2 * size :]
        return Gram(size, rows, matrix, facts)

    def appraised(
        self,
        groups: Indices,
        rows: Indices,
        precision: Vector,
        expansion: Stack | None,
        *,
        intercept: bool,
    ) -> Appraisals:
        """Factor and appraise some groups, which have so many rows each."""
        count, m = len(groups), self.size - 1
        out = Appraisals(np.zeros((count, 2, m + 5)), np.empty((count, 2, m)), np.empty(count))
        _appraise_each(
            self.sheets, groups, rows, precision, intercept,
            stack(0, 0) if expansion is None else expansion, np.empty(m + 1, np.int64),
            *_room(self.size), out.found, out.negated, out.amplification,
        )  # fmt: skip
        return out


def _room(size: int) -> tuple[Floats, Floats]:
    """Return three padded matrices and three tables of facts for a kernel to work in."""
    return np.zeros((3, 2, size + 3, padded(size))), np.ones((3, FACTS, padded(size)))


@inline
def _clear(array: Floats) -> None:
    for k in range(array.size):
        array.flat[k] = 0.0


@routine
def _unfold(sheet: Matrix, matrix: Stack, facts: Matrix) -> None:
    size = sheet.shape[1]
    _clear(matrix)
    for i in range(size):
        for j in range(i, size):
            set_entry(matrix, i, j, (sheet[i, j], sheet[size + i, j]))
        for fact in range(FACTS):
            facts[fact, i] = sheet[2 * size + fact, i]


@routine
def _fold_in(matrices: Floats, facts: Floats, sheet: Matrix) -> None:
    """Merge the first of the working matrices into a sheet."""
    size, result = sheet.shape[1], 0
    if sheet[2 * size + SCALE, 0] != 0.0:
        _unfold(sheet, matrices[1], facts[1])
        merge_into(matrices[1], facts[1], matrices[0], facts[0], size)
        result = 1
    for i in range(size):
        for j in range(i, size):
            sheet[i, j], sheet[size + i, j] = entry(matrices[result], i, j)
        for fact in range(FACTS):
            sheet[2 * size + fact, i] = facts[result, fact, i]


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
    fingerprint: Indices,
) -> bool:
    size = len(places)
    packed = 2 if width < size else 0  # Sparse columns are summed last, and then put in place.
    for group in range(len(bounds) - 1):
        start = bounds[group]
        while start < bounds[group + 1]:
            _clear(matrices[packed])
            _clear(facts[packed])
            start = accumulate(
                table, width, start, bounds[group + 1], weighting, precision,
                starts, columns, values, scratch, ahead, matrices[packed], facts[packed],
                fingerprint,
            )  # fmt: skip
            if start == NOT_FINITE:
                return False
            if packed:
                _clear(matrices[0])
                reorder(matrices[packed], width, places, matrices[0])
                for j in range(size):
                    for fact in range(FACTS):
                        facts[0, fact, places[j]] = facts[packed, fact, j]
            centre(matrices[0], facts[0], size, EXACT_ERROR)
            _fold_in(matrices, facts, sheets[group])
    return True


@kernel
def _absorb(others: Floats, groups: Indices, matrices: Floats, facts: Floats, out: Floats) -> None:
    for k in range(len(groups)):
        if others[k, 2 * others.shape[2] + SCALE, 0] != 0.0:
            _unfold(others[k], matrices[0], facts[0])
            _fold_in(matrices, facts, out[groups[k]])


@kernel
def _appraise_each(
    sheets: Floats,
    groups: Indices,
    rows: Indices,
    precision: Vector,
    intercept: bool,
    expansion: Stack,
    lengths: Indices,
    matrices: Floats,
    tables: Floats,
    found: Floats,
    negated: Floats,
    amplifications: Vector,
) -> None:
    size, m, exact = sheets.shape[2], sheets.shape[2] - 1, bool(variable(1))
    root, inverse, facts, report = matrices[0], matrices[1], tables[0], tables[1]
    user_inverse = matrices[2] if expansion[HIGH].size else inverse
    for k in range(len(groups)):
        _unfold(sheets[groups[k]], root, facts)
        _clear(inverse)
        _clear(report)
        if not intercept:
            uncentre(root, facts, size)
        room = rows[k] - intercept
        eliminate(root, inverse, facts, precision, report, variable(1), size, size, m, room, exact)
        amplification, perturbation = unscale(root, inverse, facts, report, size)
        if expansion[HIGH].size:
            _clear(user_inverse)
            matmul_into(inverse, expansion, variable(0), size, lengths, user_inverse)
        appraise_into(root, user_inverse, report, m, amplification, perturbation, found[k])
        amplifications[k] = amplification
        for j in range(m):
            negated[k, 0, j], negated[k, 1, j] = entry(inverse, m, j)
