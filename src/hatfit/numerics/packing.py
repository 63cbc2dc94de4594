"""Copying rows of the user's arrays, however they lie in memory, into a cache-sized block.

Kernels see the arrays through a table of addresses, so that one compiled signature serves C and
Fortran order, views, read-only and memory-mapped arrays, and the separate columns of a frame.
Row j of a packed block holds column j of the data.
"""

from collections.abc import Iterable
from ctypes import c_size_t
from typing import Protocol, TypeAlias

import numpy as np

from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.compile import inline, routine, variable
from hatfit.numerics.simd import (
    BLOCK_ROWS,
    LANES,
    PITCH,
    broadcast,
    peek_lanes,
    peek_pairs,
    peek_strided,
    store,
)
from hatfit.numerics.types import Floats, Indices

# The fields of a line of the table. The first two are the addresses of the high and low parts.
ROW_STRIDE, COLUMN_STRIDE, WIDTH = 2, 3, 4
STRETCH = 8 * BLOCK_ROWS  # The bytes of one column of a block.
SPARE = max(LANES, 3)  # Tiles overhang the last column, so this many columns of zeros follow it.

Share: TypeAlias = tuple[int, int]  # An address to prefetch from, and the bytes for each row.

_HEADER = object.__basicsize__
_ONE = np.ones(1)
_ONES = (_ONE.ctypes.data, 0, 0, 0, 1)


class Parts(Protocol):
    """A vector or a matrix, with a low part of the same strides or None."""

    @property
    def high(self) -> Floats: ...  # noqa: D102

    @property
    def low(self) -> Floats | None: ...  # noqa: D102


def address_of(array: Floats) -> int:
    """Return ``array.ctypes.data``, five times as fast, which a small fit of a wide frame notices.

    NumPy's binary interface fixes it as the first field after the object's header.
    """
    return c_size_t.from_address(id(array) + _HEADER).value


def address_table(parts: Iterable[Parts | None]) -> tuple[Indices, int]:
    """Describe columns to a kernel, and count them. The caller keeps the arrays alive.

    None stands for a column of ones.
    """
    lines: list[int] = []
    width = 0
    for part in parts:
        if part is None:
            line = _ONES
        else:
            high, low = part.high, part.low
            addresses = address_of(high), 0 if low is None else address_of(low)
            if high.ndim == 1:
                line = (*addresses, high.strides[0], 0, 1)
            else:
                line = (*addresses, high.strides[0], high.strides[1], high.shape[1])
        lines += line
        width += line[WIDTH]
    return np.array(lines, np.int64).reshape(-1, len(_ONES)), width


def scratch_for(width: int) -> Floats:
    """Return memory for a packed block, its spare columns, and one more for its hashes."""
    return np.empty(2 * (width + SPARE + 1) * PITCH + 8)


@inline
def whole_registers(rows: int) -> int:
    """Round a number of rows up to a multiple of the lanes."""
    return (rows + LANES - 1) // LANES * LANES


@routine
def pack(table: Indices, start: int, rows: int, block: Stack, with_low: bool, spared: int) -> None:
    """Copy `rows` rows from `start` on. The last is repeated to fill its register.

    If `spared` is 1, the first column is left as it is.
    """
    first = spared
    for line in range(spared, len(table)):
        down, across, width = (
            table[line, ROW_STRIDE],
            table[line, COLUMN_STRIDE],
            table[line, WIDTH],
        )
        for part in range(1 + with_low):
            if table[line, part] == 0:
                clear(block, variable(part), first, first + width, rows)
            else:
                address = table[line, part] + start * down
                _copy(address, down, across, rows, block, variable(part), first, width)
        first += width


@inline
def clear(block: Stack, part: int, first: int, last: int, rows: int) -> None:
    """Zero the high or the low parts of some packed columns."""
    for j in range(first, last):
        for r in range(0, rows, LANES):
            store(block, (part, j, r), broadcast(0.0))


@inline
def _copy(
    address: int, down: int, across: int, rows: int, block: Stack, part: int, first: int, width: int
) -> None:
    whole = rows - rows % LANES
    if down == 8:  # In C and Fortran order alike, memory is read in the order in which it lies.
        for j in range(width):
            for r in range(0, whole, LANES):
                store(block, (part, first + j, r), peek_lanes(address + j * across + r * 8))
    else:
        paired = width - width % 2 if across == 8 else 0
        for r in range(0, whole, LANES):
            for j in range(0, paired, 2):
                store(block, (part, first + j, r), peek_pairs(address + j * 8 + r * down, down))
        for j in range(paired, width):
            for r in range(0, whole, LANES):
                values = peek_strided(address + j * across + r * down, down)
                store(block, (part, first + j, r), values)
    for j in range(width if whole < rows else 0):
        values = peek_strided(address + j * across + whole * down, down, rows - 1 - whole)
        store(block, (part, first + j, whole), values)


@routine
def list_upcoming(table: Indices, start: int, ahead: Indices) -> None:
    """List where the next block's data lies, in one stretch of `BLOCK_ROWS` floats a column."""
    first = 0
    for line in range(len(table)):
        down, across, width = (
            table[line, ROW_STRIDE],
            table[line, COLUMN_STRIDE],
            table[line, WIDTH],
        )
        step = across if down == 8 else STRETCH
        for j in range(width if down else 0):
            ahead[first] = table[line, 0] + start * down + j * step
            first += 1
    for j in range(first, len(ahead)):
        ahead[j] = ahead[0]


@inline
def pace_for(table: Indices, width: int, loops: int) -> int:
    """Return the bytes for each row that spread the next block over so many loops down this one.

    Memory is then busy throughout, and never so busy that the arithmetic must wait for it.
    """
    stretches = width - (table[0, ROW_STRIDE] == 0)
    return min(4, 8 * stretches // loops + 1)


@inline
def next_share(ahead: Indices, position: int, pace: int) -> tuple[Share, int]:
    """Return one loop's share of the stretches in `ahead`, and the position after it."""
    stretch, done = divmod(position, STRETCH)
    address = ahead[min(stretch, len(ahead) - 1)] + done
    return (address, pace), position + min(pace * BLOCK_ROWS, STRETCH - done)
