"""Newton's method within bounds, for the few parameters of a restricted likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hatfit.numerics.types import Mask, Matrix, Vector

_MOST_STEPS, _MOST_HALVINGS = 100, 30
_LEAST_CURVATURE = 1e-12


class Quadratic(NamedTuple):
    """A function's value at a point, with its first and second derivatives."""

    value: float
    gradient: Vector
    hessian: Matrix


def minimise(
    function: Callable[[Vector], Quadratic],
    start: Vector,
    lower: Vector,
    upper: Vector,
    *,
    longest: float = 5.0,
    tolerance: float = 1e-10,
) -> Vector:
    """Return the local minimum that lies downhill of `start`.

    No step moves a parameter by more than `longest`. The last step is the first that promises to
    gain less than `tolerance`, and it is taken untested, as rounding may hide so small a gain.
    """
    point = np.clip(start, lower, upper)
    here = function(point)
    for _ in range(_MOST_STEPS):
        step = _step(here, point <= lower, point >= upper, longest)
        for _ in range(_MOST_HALVINGS):
            trial = np.clip(point + step, lower, upper)
            if -here.gradient @ step <= tolerance:
                return trial if np.abs(step).max(initial=0.0) < 1e-2 * longest else point
            if (there := function(trial)).value < here.value:
                break
            step = step / 2
        else:
            break
        point, here = trial, there
    return point


def _step(here: Quadratic, at_lower: Mask, at_upper: Mask, longest: float) -> Vector:
    """Return Newton's step for the parameters that no bound holds, with all curvatures positive."""
    gradient, step = here.gradient, np.zeros(len(here.gradient))
    free = ~((at_lower & (gradient >= 0)) | (at_upper & (gradient <= 0)))
    curvatures, directions = np.linalg.eigh(here.hessian[free][:, free])
    lengths = -(gradient[free] @ directions) / np.maximum(np.abs(curvatures), _LEAST_CURVATURE)
    step[free] = directions @ np.clip(lengths, -longest, longest)
    return step * (longest / float(np.abs(step).max(initial=longest)))
