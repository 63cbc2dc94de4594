"""A sparse Cholesky factor of each factor's Laplacian: exact if the graph is thin.

Eliminating a vertex joins all its neighbours to each other. In a chain, a ring or a tree those
cliques stay small. Elsewhere Kyng and Sachdeva's method draws a tree in place of each, with the
same expected weights, so the edges never grow in number. As a preconditioner that takes a few dozen
steps on grids, dense graphs and mixtures alike. The draws are seeded, so the bits never vary.
"""

from dataclasses import dataclass

import numpy as np

from hatfit.absorb.cells import Cells
from hatfit.numerics.compile import inline, kernel, routine, variable
from hatfit.numerics.simd import LANES, fma, load, store
from hatfit.numerics.types import Array, Indices, Matrix, Vector

_THIN = 48  # A graph is thin if no vertex has more neighbours when it is eliminated.

# Edges lie in linked lists, each in that of its earlier vertex. These are the fields of one.
_NEXT, _TARGET = 0, 1
# The rows of the scratch for one vertex's neighbours: their weights, and the sums of later ones.
_WEIGHT, _LATER = 0, 1


@dataclass(frozen=True, slots=True, eq=False)
class LaplacianFactor:
    """L D Lᵀ, with the vertices in the order of their elimination.

    Attributes
    ----------
    order
        The level that each vertex is.
    starts, neighbours, shares
        Minus the columns of L, below the diagonal.
    reciprocals
        One over D. It is zero at the last vertex of each component, whose effect stays zero.
    """

    order: Indices
    starts: Indices
    neighbours: Array
    shares: Vector
    reciprocals: Vector

    @staticmethod
    def of(cells: Cells) -> "LaplacianFactor":
        """Factor the diagonal blocks of the Schur complement, one for each other factor."""
        size, codes = len(cells.diagonal), cells.codes[: cells.starts[-1]]
        if factor := _factor(cells, _banded_order(cells), _THIN * size, exact=True):
            return factor
        # Vertices with few edges go first. Among those that are alike, a random order fills least.
        degrees = np.bincount(codes.ravel(), minlength=size)
        order = np.argsort(degrees * np.random.default_rng(0).uniform(1, 2, size), kind="stable")
        room = 4 * codes.size
        while not (factor := _factor(cells, order, room, exact=False)):
            room *= 2
        return factor

    def __call__(self, sums: Matrix) -> Matrix:
        """Solve for some right-hand sides."""
        vectors, out = sums.take(self.order, axis=0), np.empty_like(sums)
        _solve(
            self.order, self.starts, self.neighbours, self.shares, self.reciprocals, vectors, out
        )
        return out


def _banded_order(cells: Cells) -> Indices:
    """Return the reverse Cuthill-McKee order of the graph that joins each cell to the next."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size, follows = len(cells.diagonal), np.ones(cells.starts[-1] + 1, bool)
    follows[cells.starts] = False
    later = np.flatnonzero(follows)
    ends = cells.codes[later - 1].ravel(), cells.codes[later].ravel()
    graph = csr_array((np.ones(len(ends[0]), bool), ends), (size, size))
    return np.array(reverse_cuthill_mckee(graph), np.int64)


def _factor(cells: Cells, order: Indices, room: int, *, exact: bool) -> LaplacianFactor | None:
    """Return the factor, unless it has more entries than `room`, or is not thin but `exact`."""
    size, edges = len(order), int(cells.starts[-1]) * cells.codes.shape[1]
    edges += exact * (edges + _THIN**3)
    columns = np.zeros(size + 1, np.int64), np.empty(room, np.uint32), np.empty(room)
    factor = LaplacianFactor(order, *columns, np.zeros(size))
    is_whole = _factorise(
        cells.starts, cells.codes, cells.weights, np.argsort(order), exact,
        np.full(size, -1), np.empty((edges, 2), np.int64), np.empty(edges),
        np.empty(size, np.int64), np.empty((2, size + 1)), np.zeros(size),
        *columns, factor.reciprocals,
    )  # fmt: skip
    return factor if is_whole else None


@kernel
def _factorise(
    cell_starts: Indices,
    codes: Array,
    cell_weights: Vector,
    vertices: Indices,
    exact: bool,
    heads: Indices,
    edges: Indices,
    weights: Vector,
    near: Indices,
    scratch: Matrix,
    totals: Vector,
    starts: Indices,
    neighbours: Array,
    shares: Vector,
    reciprocals: Vector,
) -> bool:
    """Eliminate the groups, then the levels. Return False if the factor needs more room."""
    free, seed = variable(0), variable(1)
    for unused in range(len(edges)):
        edges[unused, _NEXT] = unused + 1
    for k in range(codes.shape[1]):
        for group in range(len(cell_starts) - 1):
            count = variable(0)
            for cell in range(cell_starts[group], cell_starts[group + 1]):
                count = _meet(vertices[codes[cell, k]], cell_weights[cell], near, count, totals)
            _sort(near, count, totals, scratch)
            free, seed = _join(near, count, scratch, heads, edges, weights, free, seed, exact)
            if free == len(edges):
                return False
    for vertex in range(len(heads)):
        count = variable(0)
        while heads[vertex] >= 0:
            edge = heads[vertex]
            count = _meet(edges[edge, _TARGET], weights[edge], near, count, totals)
            heads[vertex], edges[edge, _NEXT], free = edges[edge, _NEXT], free, edge
        starts[vertex + 1] = starts[vertex] + count
        if starts[vertex + 1] > len(shares):
            return False
        _sort(near, count, totals, scratch)
        reciprocals[vertex] = 1.0 / scratch[_LATER, 0] if count else 0.0
        for i in range(count):
            neighbours[starts[vertex] + i] = near[i]
            shares[starts[vertex] + i] = scratch[_WEIGHT, i] * reciprocals[vertex]
        free, seed = _join(near, count, scratch, heads, edges, weights, free, seed, exact)
        if free == len(edges):
            return False
    return True


@inline
def _meet(vertex: int, weight: float, near: Indices, count: int, totals: Vector) -> int:
    """Add an edge's weight to a neighbour, which is listed once. Return how many are listed."""
    if weight > 0.0 and totals[vertex] == 0.0:
        near[count] = vertex
        count += 1
    totals[vertex] += weight
    return count


@routine
def _sort(near: Indices, count: int, totals: Vector, scratch: Matrix) -> None:
    """Put the lightest neighbours first, by Shell's method, and move their weights to scratch."""
    gap = count
    while gap > 1:
        gap = (gap + 1) // 3
        for i in range(gap, count):
            vertex, j = near[i], i
            while j >= gap and totals[near[j - gap]] > totals[vertex]:
                near[j] = near[j - gap]
                j -= gap
            near[j] = vertex
    scratch[_LATER, count] = 0.0
    for i in range(count - 1, -1, -1):
        scratch[_WEIGHT, i], totals[near[i]] = totals[near[i]], 0.0
        scratch[_LATER, i] = scratch[_LATER, i + 1] + scratch[_WEIGHT, i]


@routine
def _join(
    near: Indices,
    count: int,
    scratch: Matrix,
    heads: Indices,
    edges: Indices,
    weights: Vector,
    free: int,
    seed: int,
    exact: bool,
) -> tuple[int, int]:
    """Join each neighbour to all the later ones, or to one drawn in proportion to its weight.

    Return the next free edge, which is past the last if that cannot be done, and the next seed.
    """
    if exact and count > _THIN:
        return len(edges), seed
    for i in range(count - 1):
        first, last = i + 1, count
        if not exact:
            seed = seed * 48_271 % 2_147_483_647  # Park and Miller's generator.
            drawn = scratch[_LATER, i + 1] * seed / 2_147_483_647
            while last - first > 1:
                middle = (first + last) // 2
                first, last = (middle, last) if scratch[_LATER, middle] > drawn else (first, middle)
        share = scratch[_WEIGHT, i] / scratch[_LATER, 0]
        for j in range(first, last):
            if free == len(edges):
                return free, seed
            edge, free, earlier = free, edges[free, _NEXT], min(near[i], near[j])
            edges[edge, _NEXT], edges[edge, _TARGET] = heads[earlier], max(near[i], near[j])
            heads[earlier] = edge
            weights[edge] = share * (scratch[_WEIGHT, j] if exact else scratch[_LATER, i + 1])
    return free, seed


@kernel
def _solve(
    order: Indices,
    starts: Indices,
    neighbours: Array,
    shares: Vector,
    reciprocals: Vector,
    vectors: Matrix,
    out: Matrix,
) -> None:
    for j in range(0, vectors.shape[1], LANES):
        for vertex in range(len(vectors)):
            value = load(vectors, (vertex, j))
            for e in range(starts[vertex], starts[vertex + 1]):
                at = variable(neighbours[e]), j
                store(vectors, at, fma(value, shares[e], load(vectors, at)))
        for vertex in range(len(vectors) - 1, -1, -1):
            value = load(vectors, (vertex, j)) * reciprocals[vertex]
            for e in range(starts[vertex], starts[vertex + 1]):
                value = fma(load(vectors, (variable(neighbours[e]), j)), shares[e], value)
            store(vectors, (vertex, j), value)
            store(out, (order[vertex], j), value)
