"""The rows of [1 X Y] on a device, and what a first look at them finds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hatfit.data.device import Device, DeviceColumn, Tensor, to_host
from hatfit.design.weights import Weights
from hatfit.engines.gpu.device_arithmetic import chunks, in_blocks
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Matrix, Vector

Values: TypeAlias = DeviceColumn | Array

# Within these, no product of slices overflows, and none that matters underflows.
_LARGEST_VALUE, _LARGEST_ROOT = 2.0**80, 2.0**40


@dataclass(frozen=True, slots=True, eq=False)
class ColumnRanges:
    """What the columns of [1 X Y] and their weights span.

    Attributes
    ----------
    extent
        Each column's least value, above its greatest.
    means
        The weighted means, roughly, if the rows have weights of their own.
    largest_root, log_weights
        The greatest √w and Σ log w, of those weights.
    """

    extent: Matrix
    means: Vector | None = None
    largest_root: float = 1.0
    log_weights: float = 0.0

    @property
    def exact_shift(self) -> Vector:
        """The middle of each column that is far from zero, where subtracting it cannot round."""
        middle = self.extent.mean(axis=0)
        middle[0] = 0.0
        return np.where(np.ptp(self.extent, axis=0) < 0.75 * np.abs(middle), middle, 0.0)

    def reach(self, shift: Vector) -> Vector:
        """Return the greatest magnitude in each shifted column."""
        return np.asarray(np.abs(self.extent - shift).max(axis=0))


@dataclass(frozen=True, slots=True, eq=False)
class DeviceRows:
    """X and Y, with any weights. Those that lie elsewhere come to the device a chunk at a time."""

    device: Device
    parts: Sequence[Values]
    size: int
    weights: Weights | None
    row_weights: Values | None

    def __len__(self) -> int:
        return len(self.parts[0])

    @property
    def are_sigmas(self) -> bool:
        """Whether the weights are given as standard deviations."""
        return self.weights is not None and self.weights.known

    @property
    def common_weight(self) -> Double:
        """The weight that was given for all rows at once, or one."""
        if self.weights is None or isinstance(self.weights.source, str):
            return Double(np.array(1.0))
        return Double(np.array(self.weights.source)) ** (-2 if self.are_sigmas else 1)

    def shifted(self, shift: Vector) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Yield a copy of each chunk of the shifted [1 X Y], with a column of any weights."""
        device, xp = self.device, self.device.xp
        offsets = device.put(shift) if shift.any() else None
        for rows in chunks(len(self), self.size):
            ones = xp.ones((rows.stop - rows.start, 1), dtype=xp.float64, device=device.place)
            matrix = xp.concat([ones, *(device.floats(part, rows) for part in self.parts)], axis=1)
            if offsets is not None:
                matrix -= offsets
            yield matrix, self._given(rows)

    def roots(self, given: Tensor) -> Tensor:
        """Return √w, rounded, from weights as they were given."""
        return 1.0 / given if self.are_sigmas else self.device.xp.sqrt(given)

    def survey(self) -> ColumnRanges | None:
        """Look at all the rows. Return None if they need screening or scaling, as the host does."""
        xp = self.device.xp
        with np.errstate(all="ignore"):  # Some libraries compute with NumPy.
            found = [self._look(rows) for rows in chunks(len(self), self.size)]
            lows, highs, *sums = to_host(xp.stack(found, axis=1))
            extent = np.array([lows.min(axis=0), highs.max(axis=0)])
            roots, extent[:, 0] = extent[:, 0].copy(), 1.0
            peaks = np.abs(extent).max(axis=0)
            roots = np.append(roots, np.sqrt(self.common_weight.high))
        in_range = _within(peaks[peaks != 0], _LARGEST_VALUE) and _within(roots, _LARGEST_ROOT)
        if not in_range or not self._convert_exactly(peaks):
            return None
        if not sums:
            return ColumnRanges(extent)
        weighted, logs = sums[0].sum(axis=0), float(sums[1][:, 0].sum())
        return ColumnRanges(extent, np.clip(weighted / weighted[0], *extent), float(roots[1]), logs)

    def _given(self, rows: slice) -> Tensor | None:
        return None if self.row_weights is None else self.device.floats(self.row_weights, rows)

    def _look(self, rows: slice) -> Tensor:
        """Return the least and greatest of [√w X Y], and with weights Σ w [1 X Y] and Σ log w."""
        device, xp, given = self.device, self.device.xp, self._given(rows)
        first = xp.ones((1, 1, 1), dtype=xp.float64, device=device.place)
        if given is not None:
            first = in_blocks(device, self.roots(given), self.size)
        parts = [in_blocks(device, device.floats(part, rows), self.size) for part in self.parts]

        def reduced(reduction: Tensor, stacks: Sequence[Tensor]) -> Tensor:
            # Within blocks first: a long axis with few results would leave most of a GPU idle.
            return xp.concat([reduction(reduction(each, axis=1), axis=0) for each in stacks])

        found = [reduced(xp.min, [first, *parts]), reduced(xp.max, [first, *parts])]
        if given is not None:
            weights = first * first
            sums = (xp.matrix_transpose(weights) @ part for part in parts)
            found.append(reduced(xp.sum, [weights, *sums]))
            logs = xp.sum(xp.log(given)) * (-2.0 if self.are_sigmas else 1.0)
            found.append(xp.broadcast_to(logs, (self.size,)))
        return xp.stack(found)

    def _convert_exactly(self, peaks: Vector) -> bool:
        """Tell whether float64 holds the values, as it may not hold integers beyond 2**53."""
        start = 1
        for part in self.parts:
            stop = start + (part.shape[1] if part.ndim == 2 else 1)
            if part.dtype.kind in "iu" and peaks[start:stop].max() >= 2.0**53:
                return False
            start = stop
        return True


def _within(magnitudes: Vector, limit: float) -> bool:
    return bool(((magnitudes >= 1 / limit) & (magnitudes <= limit)).all())
