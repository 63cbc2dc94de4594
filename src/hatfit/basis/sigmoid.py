"""Logistic steps."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from hatfit.basis import checks
from hatfit.basis.base import Basis, Scan
from hatfit.basis.centers import along_each_input, check_placement, spacing
from hatfit.basis.inputs import EXPONENT_LIMIT, EachInput, numbered
from hatfit.numerics.types import Matrix, Vector

_FLOOR = 1.0 / np.exp(np.array([EXPONENT_LIMIT]))


@dataclass(frozen=True)
class Sigmoid(Basis):
    """The functions 1 / (1 + exp(−(x − μⱼ) / s)), of each input in turn.

    Parameters
    ----------
    centers
        How many centres μⱼ to place over the range, or a list of their positions.
    scale
        The scale s. By default it is half the spacing of the centres.
    placement
        ``"even"`` or ``"quantiles"``, which suits skewed data. The centres then lie at even
        quantiles of the distinct values, and by default each scale follows its own neighbours.
        ``"auto"`` is even, unless no scale is given and that would leave several centres in a gap
        of the data.

    Examples
    --------
    >>> Sigmoid(8)
    Sigmoid(centers=8, scale=None)
    """

    centers: checks.Centers
    scale: float | None = None
    _: KW_ONLY
    placement: str = "auto"

    def __post_init__(self) -> None:
        centers = checks.count_or_centers("Sigmoid's centers", self.centers, dimensions=1)
        scale = None if self.scale is None else checks.positive("Sigmoid's scale", self.scale)
        checks.settle(self, centers=centers, scale=scale)
        check_placement("Sigmoid", self.placement, centers)

    def __repr__(self) -> str:
        return checks.described(self, always=2)

    @property
    def is_shift_invariant(self) -> bool:
        """Whether the centres move with the data."""
        return isinstance(self.centers, int)

    def learn(self, scan: Scan) -> "Sigmoids":
        """Place the centres and choose the scale, where they are not given."""
        is_even = self.scale is not None and self.placement == "auto"
        centers, gaps = along_each_input(scan, self.centers, "even" if is_even else self.placement)
        if self.scale is None:
            return Sigmoids(centers, spacing(scan, centers) / 2, gaps)
        return Sigmoids(centers, np.full(len(centers), self.scale))


@dataclass(frozen=True, eq=False)
class Sigmoids(EachInput):
    """Sigmoids with `centers`, inputs by functions, and one of `scales` for each input.

    `stretches` is a factor on the scale of each function, or of all.
    """

    centers: Matrix
    scales: Vector
    stretches: Vector | float = 1.0

    def __post_init__(self) -> None:
        checks.settle(
            self,
            centers=checks.constants("centers", self.centers, 2),
            scales=checks.constants("scales", self.scales, 1),
            stretches=checks.stretches(self.stretches, np.size(self.centers)),
        )
        complete = self.centers.size and len(self.centers) == len(self.scales)
        checks.require(complete, "each input needs centres and a scale")
        checks.require(checks.is_positive(self.scales), "scales must be positive")

    @cached_property
    def each_scale(self) -> Matrix:
        """The scales, inputs by functions."""
        own = np.full(self.centers.size, self.stretches)
        return np.asarray(self.scales[:, None] * own.reshape(self.centers.shape))

    def _input_count(self) -> int:
        return len(self.scales)

    def _names(self, k: int, name: str) -> list[str]:
        return numbered("sigmoid", [name], self.centers.shape[1])

    def _values(self, k: int, high: Vector, low: Vector) -> Matrix:
        values: Matrix = self.centers[k, :, None] - high
        if low.any():
            values -= low
        values /= self.each_scale[k, :, None]
        values.clip(-EXPONENT_LIMIT, EXPONENT_LIMIT, out=values)
        np.exp(values, out=values)
        values += 1.0
        np.divide(1.0, values, out=values)
        values -= _FLOOR  # What was held at the limit becomes exactly zero.
        return values
