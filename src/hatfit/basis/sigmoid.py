"""Logistic steps."""

from dataclasses import dataclass

import numpy as np

from hatfit.basis import checks
from hatfit.basis.base import Basis, Scan
from hatfit.basis.centers import along_each_input, spacing
from hatfit.basis.inputs import EXPONENT_LIMIT, EachInput, numbered
from hatfit.numerics.types import Matrix, Vector

_FLOOR = 1.0 / np.exp(np.array([EXPONENT_LIMIT]))


@dataclass(frozen=True)
class Sigmoid(Basis):
    """The functions 1 / (1 + exp(−(x − μⱼ) / s)), of each input in turn.

    Parameters
    ----------
    centers
        How many centres μⱼ to place evenly over the range, or a list of their positions.
    scale
        The scale s. By default it is half the spacing of the centres.

    Examples
    --------
    >>> Sigmoid(8)
    Sigmoid(centers=8, scale=None)
    """

    centers: checks.Centers
    scale: float | None = None

    def __post_init__(self) -> None:
        centers = checks.count_or_centers("Sigmoid's centers", self.centers, dimensions=1)
        scale = None if self.scale is None else checks.positive("Sigmoid's scale", self.scale)
        checks.settle(self, centers=centers, scale=scale)

    @property
    def is_shift_invariant(self) -> bool:
        """Whether the centres move with the data."""
        return isinstance(self.centers, int)

    def learn(self, scan: Scan) -> "Sigmoids":
        """Place the centres and choose the scale, where they are not given."""
        centers = along_each_input(scan, self.centers)
        if self.scale is None:
            return Sigmoids(centers, spacing(scan, centers) / 2)
        return Sigmoids(centers, np.full(len(centers), self.scale))


@dataclass(frozen=True, eq=False)
class Sigmoids(EachInput):
    """Sigmoids with `centers`, inputs by functions, and one of `scales` for each input."""

    centers: Matrix
    scales: Vector

    def __post_init__(self) -> None:
        checks.settle(
            self,
            centers=checks.constants("centers", self.centers, 2),
            scales=checks.constants("scales", self.scales, 1),
        )
        complete = self.centers.size and len(self.centers) == len(self.scales)
        checks.require(complete, "each input needs centres and a scale")
        checks.require(checks.is_positive(self.scales), "scales must be positive")

    def _input_count(self) -> int:
        return len(self.scales)

    def _names(self, k: int, name: str) -> list[str]:
        return numbered("sigmoid", [name], self.centers.shape[1])

    def _values(self, k: int, high: Vector, low: Vector) -> Matrix:
        values: Matrix = self.centers[k, :, None] - high
        if low.any():
            values -= low
        values /= self.scales[k]
        values.clip(-EXPONENT_LIMIT, EXPONENT_LIMIT, out=values)
        np.exp(values, out=values)
        values += 1.0
        np.divide(1.0, values, out=values)
        values -= _FLOOR  # What was held at the limit becomes exactly zero.
        return values
