"""Arrays of floats as JSON values, with the digits that give back their bits."""

from math import isfinite
from typing import Any

import numpy as np

from hatfit.numerics.types import Floats


def numbers_of(values: Any) -> Any:
    """Return floats as nested lists. JSON has no NaN or infinity, so those become text."""
    array = np.asarray(values, np.float64)
    if np.isfinite(array).all():
        return array.tolist()
    return np.vectorize(lambda x: x if isfinite(x) else str(x), otypes=[object])(array).tolist()


def floats_of(saved: Any, *shape: int) -> Floats:
    """Return such lists as an array, or raise `ValueError` if they are not of this shape."""
    return np.array(saved, np.float64).reshape(shape)
