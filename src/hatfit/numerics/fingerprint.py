"""A hash of some rows, by which a later pass notices that they have changed or moved.

Each row's bits are stirred into one number, hᵢ. The fingerprint is Σ hᵢ, which ignores the order
of the rows, and the polynomial hash Σ hᵢ gⁱ, which does not. Both are modulo 2⁶⁴, so they are the
same however the rows are cut into blocks. The first pass takes them from its packed blocks, while
those are in cache.
"""

from typing import NamedTuple

import numpy as np

from hatfit.numerics.arithmetic import HIGH, LOW, Stack
from hatfit.numerics.block import Block
from hatfit.numerics.compile import inline, kernel, routine, variable
from hatfit.numerics.packing import pack, scratch_for
from hatfit.numerics.simd import (
    BLOCK_ROWS,
    LANES,
    Lanes,
    aligned,
    bits,
    broadcast,
    load,
    stir,
    store,
)
from hatfit.numerics.types import Floats, Indices, Vector

_MODULUS = 1 << 64
_BASE = 0x9E3779B97F4A7C15  # The g above. It is odd, so that its powers never vanish.
_POWERS = np.array([pow(_BASE, k, _MODULUS) for k in range(BLOCK_ROWS + 1)], np.uint64).view(
    np.int64
)
_MIXER = 0x2545F4914F6CDD1D

# A kernel keeps the fields of a `Fingerprint` in an array, and adds each block to them.
CONTENT, ORDER, NEXT_POWER, FIRST, STOP = range(5)


class Fingerprint(NamedTuple):
    """The two hashes of some rows, and g to the power of their number. The default has no rows.

    It covers the sparse columns, and the dense ones from `first` up to `stop`, where the weights
    stand in place of the ones.
    """

    content: int = 0
    order: int = 0
    next_power: int = 1
    first: int = 0
    stop: int = 1 << 62

    def followed_by(self, later: "Fingerprint") -> "Fingerprint":
        """Return the fingerprint of these rows and then the later ones."""
        return Fingerprint(
            (self.content + later.content) % _MODULUS,
            (self.order + self.next_power * later.order) % _MODULUS,
            self.next_power * later.next_power % _MODULUS,
            later.first,
            later.stop,
        )

    @staticmethod
    def read(state: Indices) -> "Fingerprint":
        """Return what a kernel has left in its array."""
        return Fingerprint(*state.view(np.uint64).tolist())


NO_ROWS = np.array(Fingerprint(), np.int64)  # A kernel's array starts as a copy of this.


def start_of(like: Fingerprint | None) -> Indices:
    """Return a kernel's array for no rows yet, of all the columns or of those of another."""
    return NO_ROWS.copy() if like is None else np.array([0, 0, 1, like.first, like.stop])


def fingerprint_of(block: Block, like: Fingerprint | None = None) -> Fingerprint:
    """Hash a block, as `GramBuilder` does on its way."""
    state = start_of(like)
    hash_runs(block, np.array([0, block.rows]), state[None])
    return Fingerprint.read(state)


def hash_runs(block: Block, bounds: Indices, states: Indices) -> None:
    """Add each run of rows, from one of the `bounds` to the next, to its own fingerprint."""
    (table, width), sparse = block.table(weighted=True), block.sparse
    _hash_runs(
        table, width, bounds, sparse.starts, sparse.columns, sparse.values,
        scratch_for(width), states,
    )  # fmt: skip


@kernel
def _hash_runs(
    table: Indices,
    width: int,
    bounds: Indices,
    starts: Indices,
    columns: Indices,
    values: Floats,
    scratch: Floats,
    states: Indices,
) -> None:
    block = aligned(scratch, width)
    hashes = block[LOW, 0]  # Low parts are not hashed, so this column is free.
    for run in range(len(bounds) - 1):
        state = states[run]
        for start in range(bounds[run], bounds[run + 1], BLOCK_ROWS):
            rows = min(BLOCK_ROWS, bounds[run + 1] - start)
            pack(table, start, rows, block, width < 0, variable(0))
            start_hashes(block, rows, state, hashes)
            for j in range(width - 1, 0, -1):
                for r in range(0, rows if covers(state, j) else 0, LANES):
                    stir_into(hashes, r, load(block, (HIGH, j, r)))
            stir_sparse(rows, starts[start:], columns, values, hashes)
            add_hashes(hashes, rows, state)


@inline
def covers(state: Indices, j: int) -> bool:
    """Tell whether a dense column is part of a fingerprint."""
    return state[FIRST] <= j < state[STOP]  # type: ignore[no-any-return]


@inline
def start_hashes(block: Stack, rows: int, state: Indices, hashes: Vector) -> None:
    """Start each row's hash from its weight. The dense columns follow, from the last one back."""
    for r in range(0, rows, LANES):
        store(
            hashes,
            (r,),
            load(block, (HIGH, 0, r)) if covers(state, variable(0)) else broadcast(0.0),
        )


@inline
def stir_into(hashes: Vector, r: int, values: Lanes) -> None:
    """Stir one register of a column into the hashes of its rows."""
    store(hashes, (r,), stir(load(hashes, (r,)), values))


@routine
def stir_sparse(
    rows: int, starts: Indices, columns: Indices, values: Floats, hashes: Vector
) -> None:
    """Stir the sparse entries of each row into its hash."""
    for r in range(rows if len(starts) else 0):
        for k in range(starts[r], starts[r + 1]):
            if columns[k] >= 0:
                hashes[r] = stir(stir(hashes[r], columns[k] + 1.0), values[HIGH, k])


@routine
def drop_skipped(block: Stack, rows: int, hashes: Vector) -> None:
    """Close the gaps that rows of weight zero leave among the hashes."""
    kept = 0
    for r in range(rows):
        hashes[kept] = hashes[r]
        kept += block[HIGH, 0, r] != 0.0


@routine
def add_hashes(hashes: Vector, rows: int, state: Indices) -> None:
    """Add some rows to a fingerprint."""
    content = order = 0
    for r in range(rows):
        mixed = _folded(_folded(bits(hashes[r])) * _MIXER)
        content += mixed
        order += mixed * _POWERS[r]
    state[CONTENT] += content
    state[ORDER] += order * state[NEXT_POWER]
    state[NEXT_POWER] *= _POWERS[rows]


@inline
def _folded(value: int) -> int:
    """Bring the high bits down. Round numbers differ only in those, which products would lose."""
    return value ^ (value >> 32 & 0xFFFFFFFF)
