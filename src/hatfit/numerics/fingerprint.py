"""A hash of some rows, by which a later pass notices that they have changed or moved.

Each row's bits are stirred into one number, hᵢ. The fingerprint is Σ hᵢ, which ignores the order
of the rows, and the polynomial hash Σ hᵢ gⁱ, which does not. Both are modulo 2⁶⁴, so they are the
same however the rows are cut into blocks. The first pass takes them from its packed blocks, while
those are in cache.
"""

from typing import NamedTuple

import numpy as np

from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import Block
from hatfit.numerics.compile import inline, kernel, routine, variable
from hatfit.numerics.packing import pack, scratch_for
from hatfit.numerics.simd import BLOCK_ROWS, LANES, aligned, bits, broadcast, load, stir, store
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
    (table, width), sparse, state = block.table(weighted=True), block.sparse, start_of(like)
    _hash(
        table, width, block.rows, sparse.starts, sparse.columns, sparse.values,
        scratch_for(width), state,
    )  # fmt: skip
    return Fingerprint.read(state)


@kernel
def _hash(
    table: Indices,
    width: int,
    count: int,
    starts: Indices,
    columns: Indices,
    values: Floats,
    scratch: Floats,
    state: Indices,
) -> None:
    block, hashes = aligned(scratch, width), scratch[-BLOCK_ROWS:]
    for start in range(0, count, BLOCK_ROWS):
        rows = min(BLOCK_ROWS, count - start)
        pack(table, start, rows, block, count < 0, variable(0))
        hash_rows(block, rows, width, starts[start:], columns, values, state, hashes)
        add_hashes(hashes, rows, state)


@routine
def hash_rows(
    block: Stack,
    rows: int,
    width: int,
    starts: Indices,
    columns: Indices,
    values: Floats,
    state: Indices,
    hashes: Vector,
) -> None:
    """Stir the values in each row of a packed block, and its sparse entries, into `hashes`."""
    for r in range(0, rows, 4 * LANES):  # Four registers at once hide the latency.
        a = b = c = d = broadcast(0.0)
        for j in range(state[FIRST], min(state[STOP], width)):
            a = stir(a, load(block, (HIGH, j, r)))
            b = stir(b, load(block, (HIGH, j, r + LANES)))
            c = stir(c, load(block, (HIGH, j, r + 2 * LANES)))
            d = stir(d, load(block, (HIGH, j, r + 3 * LANES)))
        for k, lanes in enumerate((a, b, c, d)):
            store(hashes, (r + k * LANES,), lanes)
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
