"""Numbering the distinct values of a column, and bringing equal ones together."""

from dataclasses import dataclass

import numpy as np

from hatfit.numerics.compile import kernel, read_only
from hatfit.numerics.types import Array, Indices

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by 2⁶⁴/φ scatters regular values evenly.


def numbered(values: Indices) -> tuple[Indices, Indices]:
    """Return each row's number, in the order in which values appear, and each number's first row.

    Examples
    --------
    >>> numbered(np.array([70, 5, 70, 9]))
    (array([0, 1, 0, 2]), array([0, 1, 3]))
    """
    values = read_only(values)
    codes, enough = np.empty(len(values), np.int64), (2 * len(values) + 2).bit_length()
    bits = min(16, enough)  # A table that is no larger than it must be stays in cache.
    while True:
        slots, firsts = np.zeros((1 << bits, 2), np.int64), np.empty(1 << (bits - 1), np.int64)
        if (count := _number(values, 64 - bits, slots, codes, firsts)) >= 0:
            return codes, firsts[:count]
        bits = min(bits + 3, enough)


@dataclass(frozen=True, slots=True, eq=False)
class Runs:
    """A stable sort of rows by their codes.

    Attributes
    ----------
    places
        Where each row goes, or None if the rows are already in order.
    bounds
        Code k then has the rows from ``bounds[k]`` to ``bounds[k + 1]``.
    """

    places: Indices | None
    bounds: Indices

    @staticmethod
    def of(codes: Indices, count: int) -> "Runs":
        """Sort codes that are less than `count`."""
        bounds = np.zeros(count + 1, np.int64)
        if _count(codes, bounds):
            return Runs(None, bounds)
        places = np.empty(len(codes), np.int64)
        _place(codes, bounds.copy(), places)
        return Runs(places, bounds)

    def arranged(self, values: Array) -> Array:
        """Return a value for each row in the sorted order."""
        if self.places is None:
            return values
        # Writing to the ends of the runs misses the cache less often than reading at random would.
        out = np.empty_like(values)
        out[self.places] = values
        return out


@kernel
def _number(values: Indices, shift: int, slots: Indices, codes: Indices, firsts: Indices) -> int:
    """Return the count, or -1 if it is too large. A slot holds a value, and its number plus one."""
    count, last = 0, len(slots) - 1
    for r in range(len(values)):
        value = values[r]
        slot = np.int64(np.uint64(value ^ (value >> 32)) * _GOLDEN >> np.uint64(shift))
        while slots[slot, 0] != value and slots[slot, 1]:
            slot = (slot + 1) & last
        if not slots[slot, 1]:
            if count == len(firsts):
                return -1
            firsts[count] = r
            count += 1
            slots[slot, 0], slots[slot, 1] = value, count
        codes[r] = slots[slot, 1] - 1
    return count


@kernel
def _count(codes: Indices, bounds: Indices) -> bool:
    in_order, previous = True, 0
    for r in range(len(codes)):
        bounds[codes[r] + 1] += 1
        in_order, previous = in_order & (previous <= codes[r]), codes[r]
    for code in range(1, len(bounds)):
        bounds[code] += bounds[code - 1]
    return in_order


@kernel
def _place(codes: Indices, free: Indices, places: Indices) -> None:
    for r in range(len(codes)):
        places[r] = free[codes[r]]
        free[codes[r]] += 1
