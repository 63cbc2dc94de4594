"""Arrays that start on a cache line, for kernels that read whole registers."""

from math import prod

import numpy as np

from hatfit.numerics.packing import address_of
from hatfit.numerics.types import Floats


def in_cache_lines(shape: tuple[int, ...], *, cleared: bool = True) -> Floats:
    """Return an array in which no register straddles two cache lines, as NumPy's own would."""
    # Fresh zeros that are read before they are written would fault twice on each page.
    flat = np.full(prod(shape) + 8, 0.0) if cleared else np.empty(prod(shape) + 8)
    return flat[-address_of(flat) % 64 // 8 :][: prod(shape)].reshape(shape)
