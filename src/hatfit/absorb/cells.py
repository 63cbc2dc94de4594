"""Eliminating the largest factor from the equations DᵀWD α = g.

Its levels are called groups here. Its own block of DᵀWD is diagonal, so it is eliminated exactly,
by means within groups. What is left for the other factors is the Schur complement S, which for one
other factor is the Laplacian of the graph in which groups join its levels. S is never formed: a
group with k levels would add k² entries to it, and is applied in k steps.

Vectors have a row for each level, and whole registers of columns.
"""

from dataclasses import dataclass

import numpy as np

from hatfit.absorb.levels import Levels
from hatfit.engines.aligned import in_cache_lines
from hatfit.numerics.compile import inline, kernel, variable
from hatfit.numerics.numbering import Runs
from hatfit.numerics.simd import LANES, Lanes, broadcast, fma, load, prefetch, store
from hatfit.numerics.types import Array, Indices, Matrix, Vector

_SMALL = 6  # Cells to a group, on average.
_CACHED, _AHEAD = 1 << 19, 32  # In vectors of more values, levels are fetched so many cells ahead.


@dataclass(frozen=True, slots=True, eq=False)
class Cells:
    """The rows in the order of their groups, merged where they share all their levels.

    Attributes
    ----------
    starts
        Group g has the cells from ``starts[g]`` to ``starts[g + 1]``.
    codes, weights
        Each cell's levels, numbered without the groups, and its weight.
    reciprocals
        One over each group's weight, or zero if it has no rows.
    diagonal
        That of S.
    """

    starts: Indices
    codes: Array
    weights: Vector
    reciprocals: Vector
    diagonal: Vector

    @staticmethod
    def of(levels: Levels, largest: int, weights: Vector | None) -> "Cells":
        """Gather the rows of each level of one factor."""
        span, rows = levels.span(largest), len(levels.codes)
        groups, others = span.stop - span.start, len(levels.counts) - span.stop + span.start
        codes, own = levels.codes, np.zeros(0) if weights is None else weights
        if not _is_sorted(codes, largest):
            runs = Runs.of(codes[:, largest].astype(np.int64) - span.start, groups)
            whole_rows = codes.view(f"V{codes.strides[0]}")[:, 0]
            codes = runs.arranged(whole_rows).view(np.uint32).reshape(rows, -1)
            own = own if weights is None else runs.arranged(weights)
        diagonal = np.zeros((2, others))
        cells = Cells(
            np.zeros(groups + 1, np.int64),
            np.empty((rows, len(levels) - 1), np.uint32),
            np.empty(rows),
            np.zeros(groups),
            diagonal[0],
        )
        _merge(
            codes, own, largest, span.start, levels.counts[span], np.full(others, -1),
            cells.starts, cells.codes, cells.weights, cells.reciprocals, diagonal,
        )  # fmt: skip
        return cells

    def movers(self) -> "Cells":
        """Return cells with the same S, which a group of one cell adds nothing to.

        Small groups are put in the order of their sizes, so that loops over them are predictable.
        """
        sizes = np.diff(self.starts)
        if self.starts[-1] > _SMALL * len(sizes):
            return self
        order = np.argsort(np.minimum(sizes, 255).astype(np.uint8), kind="stable")
        order = order[np.count_nonzero(sizes < 2) :]
        starts = np.append(0, np.cumsum(sizes[order]))
        cells = np.arange(starts[-1]) + np.repeat(self.starts[order] - starts[:-1], sizes[order])
        codes, weights = self.codes.take(cells, axis=0), self.weights[cells]
        return Cells(starts, codes, weights, self.reciprocals[order], self.diagonal)

    def eliminate(self, groups: Matrix, others: Matrix) -> None:
        """Turn the groups' sums into their means, and take those out of the others' sums."""
        _eliminate(self.starts, self.codes, self.weights, self.reciprocals, groups, others)

    def times(self, vectors: Matrix) -> Matrix:
        """Return S times some vectors."""
        out = in_cache_lines(vectors.shape)
        _times(self.starts, self.codes, self.weights, self.reciprocals, vectors, out)
        return out

    def substitute(self, groups: Matrix, others: Matrix) -> None:
        """Turn the groups' means into their effects, given the effects of the others."""
        _substitute(self.starts, self.codes, self.weights, self.reciprocals, groups, others)


@kernel
def _is_sorted(codes: Array, factor: int) -> bool:
    in_order, column = True, np.uint64(factor)
    for r in range(len(codes) - 1):
        in_order &= codes[r, column] <= codes[r + 1, column]
    return in_order


@kernel
def _merge(
    rows: Array,
    row_weights: Vector,
    largest: int,
    first: int,
    counts: Indices,
    latest: Indices,
    starts: Indices,
    codes: Array,
    weights: Vector,
    reciprocals: Vector,
    diagonal: Matrix,
) -> None:
    """`latest` has the last cell of each level of the first other factor."""
    start = cell = 0
    for group in range(len(counts)):
        total = 0.0
        for r in range(np.uint64(start), np.uint64(start + counts[group])):
            weight = row_weights[r] if len(row_weights) else 1.0
            for k in range(codes.shape[1]):
                level = rows[r, k + (k >= largest)]
                codes[cell, k] = level - len(counts) * (level > first)
            total += weight
            if codes.shape[1]:
                twin = latest[codes[cell, 0]]
                is_new = twin < starts[group]
                for k in range(1, codes.shape[1]):
                    is_new |= codes[max(twin, 0), k] != codes[cell, k]
                weights[cell] = 0.0
                twin = latest[codes[cell, 0]] = cell if is_new else twin
                weights[twin] += weight
                cell += is_new
        start, starts[group + 1] = start + counts[group], cell
        reciprocals[group] = 1.0 / total if total else 0.0
        for k in range(codes.shape[1] if cell - starts[group] > 1 else 0):
            _add_diagonal(codes, weights, starts[group], cell, k, reciprocals[group], diagonal)


@inline
def _add_diagonal(
    codes: Array, weights: Vector, first: int, last: int, k: int, share: float, diagonal: Matrix
) -> None:
    """Add a group's part to the first row. The second is zero, but for summing by level here."""
    moves = False
    for cell in range(first, last):
        diagonal[1, codes[cell, k]] += weights[cell]
        moves |= codes[cell, k] != codes[first, k]
    for cell in range(first, last):
        weight, diagonal[1, codes[cell, k]] = diagonal[1, codes[cell, k]], 0.0
        diagonal[0, codes[cell, k]] += moves * weight * max(1.0 - weight * share, 2.0**-52)


@inline
def _span(starts: Indices, group: int) -> tuple[int, int]:
    """Return a group's first cell and its end. Unsigned indices need no test for their sign."""
    return np.uint64(starts[group]), np.uint64(starts[group + 1])  # type: ignore[return-value]


@inline
def _cell_value(codes: Array, cell: int, vectors: Matrix, j: int) -> Lanes:
    value = load(vectors, (variable(codes[cell, 0]), j))
    for k in range(1, codes.shape[1]):
        value = value + load(vectors, (variable(codes[cell, k]), j))
    return value


@inline
def _group_sum(
    starts: Indices, codes: Array, weights: Vector, group: int, vectors: Matrix, j: int
) -> Lanes:
    total = broadcast(0.0)
    first, end = _span(starts, group)
    for cell in range(first, end):
        total = fma(_cell_value(codes, cell, vectors, j), weights[cell], total)
    return total


@inline
def _add_to_levels(codes: Array, cell: int, value: Lanes, out: Matrix, j: int) -> None:
    for k in range(codes.shape[1]):
        at = variable(codes[cell, k]), j
        store(out, at, load(out, at) + value)


@kernel
def _eliminate(
    starts: Indices, codes: Array, weights: Vector, shares: Vector, groups: Matrix, others: Matrix
) -> None:
    for j in range(0, groups.shape[1], LANES):
        for group in range(len(groups)):
            mean = load(groups, (group, j)) * shares[group]
            store(groups, (group, j), mean)
            first, end = _span(starts, group)
            for cell in range(first, end):
                _add_to_levels(codes, cell, mean * -weights[cell], others, j)


@kernel
def _times(
    starts: Indices, codes: Array, weights: Vector, shares: Vector, vectors: Matrix, out: Matrix
) -> None:
    if codes.shape[1] == 1:  # In this copy, the loops over the factors are compiled away.
        _add_deviations(starts, codes, weights, shares, vectors, out)
    else:
        _add_deviations(starts, codes, weights, shares, vectors, out)


@inline
def _fetch_ahead(codes: Array, cell: int, vectors: Matrix, out: Matrix, j: int) -> None:
    for k in range(codes.shape[1]):
        offset = codes[cell, k] * vectors.strides[0] + 8 * j
        prefetch(variable(vectors.ctypes.data) + offset)
        prefetch(variable(out.ctypes.data) + offset)


@inline
def _add_deviations(
    starts: Indices, codes: Array, weights: Vector, shares: Vector, vectors: Matrix, out: Matrix
) -> None:
    for j in range(0, out.shape[1], LANES):
        for group in range(len(shares)):
            if starts[group + 1] - starts[group] > 1:
                mean = _group_sum(starts, codes, weights, group, vectors, j) * shares[group]
                first, end = _span(starts, group)
                for cell in range(first, end):
                    if vectors.size > _CACHED:
                        ahead = min(variable(cell) + _AHEAD, starts[-1] - 1)
                        _fetch_ahead(codes, ahead, vectors, out, j)
                    deviation = _cell_value(codes, cell, vectors, j) - mean
                    _add_to_levels(codes, cell, deviation * weights[cell], out, j)


@kernel
def _substitute(
    starts: Indices, codes: Array, weights: Vector, shares: Vector, groups: Matrix, others: Matrix
) -> None:
    for j in range(0, groups.shape[1], LANES):
        for group in range(len(groups)):
            mean = _group_sum(starts, codes, weights, group, others, j) * shares[group]
            store(groups, (group, j), load(groups, (group, j)) - mean)
