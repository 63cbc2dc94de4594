"""How finely a curve must be sampled, so that none of its waves is missed."""

from collections.abc import Callable

import numpy as np

from hatfit.basis.sample import scrambled
from hatfit.numerics.types import Vector

_POINTS_PER_TURN = 16


def resolving_points(
    curve: Callable[[Vector], Vector], least: float, greatest: float, count: int, most: int
) -> int | None:
    """Return how many even points, from `count` up, resolve a curve. None means over `most`.

    The slope is probed once in each cell, at a place that looks random. A wave that is too short
    then shows as frequent changes of sign, where even probes could alias it to a long one.
    """
    while count <= most:
        cells, width = np.arange(count - 1), (greatest - least) / (count - 1)
        at = least + (cells + 0.99 * scrambled(cells) * 2.0**-64) * width
        with np.errstate(all="ignore"):
            before, after = np.split(curve(np.r_[at, at + width / 128]), 2)
            clear = np.abs(after - before) > 1e-13 * np.abs(before)  # The rest is rounding.
        if _POINTS_PER_TURN * np.count_nonzero(np.diff((after > before)[clear])) <= count:
            return count
        count *= 2
    return None
