"""Arrays of double-double numbers, with exact conversion and elementwise arithmetic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from hatfit.numerics import arithmetic
from hatfit.numerics.arithmetic import HIGH, LOW, Stack, entries, padded, set_entries, stack
from hatfit.numerics.compile import kernel, variable
from hatfit.numerics.packing import address_table, pack, scratch_for
from hatfit.numerics.simd import BLOCK_ROWS, LANES, aligned
from hatfit.numerics.types import Array, Floats, Indices

Operand: TypeAlias = "Double | float"

_ADD, _MULTIPLY, _DIVIDE = range(3)
_FLOAT64 = np.dtype(np.float64)
_CALENDAR_UNITS = ("Y", "M", "W", "D")


@dataclass(slots=True, eq=False)  # Freezing it would triple the cost of making one.
class Double:
    """An array of numbers, each the unevaluated sum ``high + low``: about 32 digits.

    `high` is the value rounded to float64. `low` has the same layout, or is None for zeros.

    Examples
    --------
    >>> x = Double.of(np.array([1e8 + 1]))
    >>> (x**2 - 1e16).high
    array([2.00000001e+08])
    """

    high: Floats
    low: Floats | None = None

    @staticmethod
    def of(values: Array) -> "Double":
        """Convert without loss. Dates count days since 1970, and other times count seconds."""
        if values.dtype == _FLOAT64:
            return Double(values)
        if values.dtype.kind in "mM":
            return _of_times(values)
        if values.dtype.kind == "c":  # High and low parts side by side: see `data.integers`.
            return Double(values.real.copy("K"), values.imag.copy("K"))
        high = values.astype(np.float64)
        if values.dtype.itemsize > 8:
            return Double(high, (values - high).astype(np.float64))
        wide_integers = values.dtype.kind in "iu" and values.dtype.itemsize == 8 and values.size
        if not wide_integers or max(high.max(), -high.min()) < 2.0**53:
            return Double(high)
        low = np.empty_like(high)
        np.add((values >> 32 << 32).astype(np.float64) - high, values & 0xFFFFFFFF, out=low)
        return Double(high, low)

    @staticmethod
    def side_by_side(parts: Sequence["Double"]) -> "Double":
        """Join vectors and matrices into one matrix."""
        if len(parts) == 1:
            return parts[0] if parts[0].high.ndim == 2 else parts[0][:, None]
        high = np.vstack([part.high.T for part in parts]).T
        if all(part.low is None for part in parts):
            return Double(high)
        low = np.zeros_like(high)
        lows = (np.zeros_like(part.high) if part.low is None else part.low for part in parts)
        np.concatenate([np.atleast_2d(part.T) for part in lows], out=low.T)
        return Double(high, low)

    def stacked(self) -> Stack:
        """Return a matrix, or a vector as one row, in the form that kernels read."""
        rows, columns = np.atleast_2d(self.high).shape
        matrix = stack(rows, columns)
        matrix[HIGH, :, :columns] = self.high
        matrix[LOW, :, :columns] = 0.0 if self.low is None else self.low
        return matrix

    @staticmethod
    def rows_of(matrix: Stack, columns: int) -> "Double":
        """View a stack as a matrix of so many columns."""
        return Double(matrix[HIGH, :, :columns], matrix[LOW, :, :columns])

    @staticmethod
    def columns_of(matrix: Stack, rows: int) -> "Double":
        """View the rows of a stack as the columns of an array."""
        return Double(matrix[HIGH, :, :rows].T, matrix[LOW, :, :rows].T)

    def rearranged(self, move: Callable[[Floats], Floats]) -> "Double":
        """Apply to both parts a function that does not round, such as a slice or a transpose."""
        return Double(move(self.high), None if self.low is None else move(self.low))

    def __getitem__(self, index: Any) -> "Double":
        return self.rearranged(lambda part: part[index])

    def __neg__(self) -> "Double":
        return self.rearranged(np.negative)

    def __add__(self, other: Operand) -> "Double":
        return _elementwise(_ADD, self, other)

    def __sub__(self, other: Operand) -> "Double":
        return _elementwise(_ADD, self, -other)

    def __rsub__(self, other: float) -> "Double":
        return _elementwise(_ADD, -self, other)

    def __mul__(self, other: Operand) -> "Double":
        return _elementwise(_MULTIPLY, self, other)

    def __truediv__(self, other: Operand) -> "Double":
        return _elementwise(_DIVIDE, self, other)

    def __rtruediv__(self, other: float) -> "Double":
        return _elementwise(_DIVIDE, other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __pow__(self, power: int) -> "Double":
        if power < 0:
            return (1.0 / self) ** -power
        if power < 2:
            return self if power else Double(np.where(np.isnan(self.high), np.nan, 1.0))
        half = self ** (power // 2)
        return half * half * self if power % 2 else half * half


def _of_times(values: Array) -> Double:
    unit = np.datetime_data(values.dtype)[0]
    in_days = values.dtype.kind == "M" and unit in _CALENDAR_UNITS
    if in_days or unit in ("W", "D", "h", "m", "generic"):
        unit = "D" if in_days else "s"
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False)
    counts = Double.of(ticks.view(np.int64))
    counts.high[np.isnat(values)] = np.nan
    if unit in ("D", "s"):
        return counts
    return counts / float(np.array(1, "m8[s]") / np.array(1, f"m8[{unit}]"))


def _elementwise(operation: int, *operands: Operand) -> Double:
    pairs = [
        each if isinstance(each, Double) else Double(np.array(each, float)) for each in operands
    ]
    shape = np.broadcast(*(pair.high for pair in pairs)).shape
    flat = [pair.rearranged(lambda part: _flat(part, shape)) for pair in pairs]
    size = len(flat[0].high)
    out = np.empty((2, 1, padded(size)))
    _apply(operation, address_table(flat)[0], size, scratch_for(2), out)
    return Double(*(out[part, 0, :size].reshape(shape, order="F") for part in (HIGH, LOW)))


def _flat(values: Floats, shape: tuple[int, ...]) -> Floats:
    full = values if values.shape == shape else np.broadcast_to(values, shape)
    return full.reshape(-1, order="F")


@kernel
def _apply(operation: int, table: Indices, size: int, scratch: Floats, out: Stack) -> None:
    block = aligned(scratch, 2)
    for start in range(0, size, BLOCK_ROWS):
        rows = min(BLOCK_ROWS, size - start)
        pack(table, start, rows, block, size > 0, variable(0))
        for r in range(0, rows, LANES):
            a, b = entries(block, 0, r), entries(block, 1, r)
            if operation == _ADD:
                result = arithmetic.add(a, b)
            elif operation == _MULTIPLY:
                result = arithmetic.multiply(a, b)
            else:
                result = arithmetic.divide(a, b)
            set_entries(out, 0, start + r, result)
        for r in range(rows):  # An infinity has no error term, and would turn into NaN.
            if out[HIGH, 0, start + r] != out[HIGH, 0, start + r]:
                x, y = block[HIGH, 0, r], block[HIGH, 1, r]
                plain = x + y if operation == _ADD else x * y if operation == _MULTIPLY else x / y
                out[HIGH, 0, start + r], out[LOW, 0, start + r] = plain, 0.0
