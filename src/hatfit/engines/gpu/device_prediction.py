"""A combination of the columns of new rows, computed on their device."""

import numpy as np

from hatfit.data.device import DeviceColumn, Tensor, left_in_place
from hatfit.engines.gpu.device_arithmetic import chunks
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Matrix

_MOST_CANCELLATION = 32.0


def cancels(row: Stack, root: Stack, explained_norm: float) -> bool:
    """Tell whether the terms of a prediction dwarf their sum, so that float64 would lose digits."""
    size = root.shape[1]
    spreads = np.hypot.reduce(root[HIGH, 1:size, 1:size], axis=0)
    terms = np.hypot.reduce(spreads * row[HIGH, 0, 1:size], initial=0.0)
    return not terms <= _MOST_CANCELLATION * explained_norm


def combined(new: Tensor, row: Stack, extent: Matrix) -> Tensor | None:
    """Return a combination of [1 X] for each new row, or None if that is for the host to do.

    It is taken about the point of the fitted range that is nearest to zero. That removes an
    offset, and unlike a mean makes no value in the range larger.
    """
    x, origin = left_in_place(new, "the new data"), np.clip(0.0, *extent)
    if not isinstance(x, DeviceColumn) or not x.device.has_float64:
        return None
    rounds = x.dtype.kind in "iu" and np.abs(origin).max() >= 2.0**52
    if rounds or (x.shape[1:] or (1,)) != origin.shape:
        return None
    device, size = x.device, len(origin) + 1
    at_origin = float(combine(Block(1, [Double(origin[None, :])]), row).high[0, 0])
    with device.current():
        slopes, offsets = device.put(row[HIGH, 0, 1:size]), device.put(origin)
        parts = (device.floats(x, rows) for rows in chunks(len(x), size))
        changes = [(part - offsets if origin.any() else part) @ slopes for part in parts]
        return device.xp.concat(changes) + at_origin
