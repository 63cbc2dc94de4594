"""Inputs that are centred and scaled, as in R's ``scale``."""

from dataclasses import dataclass

import numpy as np

from hatfit.basis import checks
from hatfit.basis.base import Basis, Scan, with_counts
from hatfit.basis.inputs import EachInput, numbered
from hatfit.basis.moments import Moments
from hatfit.numerics.types import Matrix, Vector


@dataclass(frozen=True)
class Standardized(Basis):
    """The function (x − center) / scale, of each input in turn.

    Parameters
    ----------
    center
        True for the mean, False for zero, or a number.
    scale
        True for the root mean square about the centre, with n − 1 as the divisor: about the
        mean, that is the standard deviation. False for one, or a positive number.

    Examples
    --------
    >>> Standardized(scale=False)
    Standardized(center=True, scale=False)
    """

    center: bool | float = True
    scale: bool | float = True

    def __post_init__(self) -> None:
        if not isinstance(self.center, bool):
            checks.settle(self, center=float(checks.numbers("center", self.center, dimensions=0)))
        if not isinstance(self.scale, bool):
            checks.settle(self, scale=checks.positive("scale", self.scale))

    @property
    def is_shift_invariant(self) -> bool:
        """Whether the centre is the mean."""
        return self.center is True

    def learn(self, scan: Scan) -> "Standardization":
        """Find the means and the scales, in one pass."""
        inputs = len(scan.inputs)
        origins, offsets = np.full(inputs, float(self.center)), np.zeros(inputs)
        scales = np.full(inputs, float(self.scale or 1))
        if self.center is not True and self.scale is not True:
            return Standardization(origins, offsets, scales)
        moments = with_counts(
            scan,
            lambda rows, _, counts: [Moments.of(column, 1, counts) for column in rows.T],
            lambda first, second: list(map(Moments.merge, first, second)),
        )
        for k, found in enumerate(moments):
            if self.center is True:
                origins[k], offsets[k] = found.origin, found.diagonal[0]
            if self.scale is True:
                bias = (found.origin - origins[k]) + (found.diagonal[0] - offsets[k])
                correction = np.sqrt(found.count / max(1, found.count - 1))
                scales[k] = np.hypot(bias, found.beside[0]) * correction
        checks.require_spread(scan.inputs, scales, "it cannot be scaled. Leave it out")
        return Standardization(origins, offsets, scales)


@dataclass(frozen=True, eq=False)
class Standardization(EachInput):
    """Each input's (x − origin − offset) / scale. A centre in two parts keeps a mean's digits."""

    origins: Vector
    offsets: Vector
    scales: Vector

    def __post_init__(self) -> None:
        checks.settle(self, **{k: checks.constants(k, v, 1) for k, v in vars(self).items()})
        complete = 0 < len(self.origins) == len(self.offsets) == len(self.scales)
        checks.require(complete, "each input needs a centre and a scale")
        checks.require(checks.is_positive(self.scales), "a scale must be positive")

    def _input_count(self) -> int:
        return len(self.origins)

    def _names(self, k: int, name: str) -> list[str]:
        return numbered("scale", [name], 1)

    def _values(self, k: int, high: Vector, low: Vector) -> Matrix:
        centered: Vector = (high - self.origins[k]) + (low - self.offsets[k])
        centered /= self.scales[k]
        return centered[None]
