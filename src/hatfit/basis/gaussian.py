"""Gaussian bumps, in one input or several."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from hatfit.basis import checks
from hatfit.basis.base import Basis, Functions, Scan
from hatfit.basis.centers import along_each_input, among, check_placement, reach, spacing
from hatfit.basis.inputs import EXPONENT_LIMIT, by_input, numbered
from hatfit.basis.sample import sample
from hatfit.errors import OptionError
from hatfit.numerics.compile import kernel
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix, Vector

_SAMPLE_ROWS = 4096
# Scattered centres leave gaps that are wider than the distance between neighbours. This is for
# two inputs. With more, they cover ever less of the space, so it grows as the root of the number.
_OVERLAP = 1.5
_FLOOR = np.exp(np.array([-EXPONENT_LIMIT]))


@dataclass(frozen=True)
class Gaussian(Basis):
    """The functions exp(−‖x − μⱼ‖² / 2s²).

    Parameters
    ----------
    centers
        How many centres μⱼ to place, or their positions: a list for one input, a row per centre
        for several. They are placed along the range of one input, and by k-means in several.
    width
        The width s, or one for each input. By default it follows the spacing of the centres, with
        each input measured in its own standard deviations.
    placement
        ``"even"`` or ``"quantiles"``, which suits skewed data. The centres then lie at even
        quantiles of the distinct values, and by default each width follows its own neighbours.
        It is for one input. ``"auto"`` is even, unless no width is given and that would leave
        several centres in a gap of the data.
    stretch
        A factor on the default width, which `select` can tune.

    Examples
    --------
    >>> Gaussian([0, 1, 2], width=0.5)
    Gaussian(centers=(0.0, 1.0, 2.0), width=0.5)
    """

    centers: checks.Centers
    width: float | Sequence[float] | None = None
    _: KW_ONLY
    placement: str = "auto"
    stretch: float = 1.0

    def __post_init__(self) -> None:
        centers = checks.count_or_centers("Gaussian's centers", self.centers, dimensions=2)
        stretch = checks.positive("Gaussian's stretch", self.stretch)
        checks.settle(self, centers=centers, stretch=stretch)
        check_placement("Gaussian", self.placement, centers)
        if self.width is not None:
            if stretch != 1:
                raise OptionError("Gaussian's stretch is on the default width. Give only one.")
            checks.settle(self, width=checks.positive("Gaussian's width", self.width, dimensions=1))

    def __repr__(self) -> str:
        return checks.described(self, always=2)

    @property
    def is_shift_invariant(self) -> bool:
        """Whether the centres move with the data."""
        return isinstance(self.centers, int)

    def learn(self, scan: Scan) -> "Gaussians":
        """Place the centres and choose the widths, where they are not given."""
        centers, widths = self._given(len(scan.inputs))
        if centers is not None and widths is not None:
            return Gaussians(centers, widths)
        if len(scan.inputs) == 1:
            is_even = widths is not None and self.placement == "auto"
            line, gaps = along_each_input(scan, self.centers, "even" if is_even else self.placement)
            if widths is not None:
                return Gaussians(line.T, widths)
            return Gaussians(line.T, self.stretch * spacing(scan, line), gaps)
        if self.placement == "quantiles":
            raise OptionError(
                "Gaussian's placement is for one input. In several, k-means follows the data."
            )
        count = self.centers if isinstance(self.centers, int) else 0
        rows = sample(scan, max(_SAMPLE_ROWS, 2 * count))
        origin = np.median(rows, axis=0)
        units = _deviations(rows - origin) if widths is None else widths
        points = np.asfortranarray((rows - origin) / units)
        if centers is None:
            centers = origin + units * among(points, count)
        if widths is None:
            varying = int(np.count_nonzero(np.ptp(points, axis=0)))
            overlap = _OVERLAP * np.sqrt(max(2, varying) / 2)
            distance = overlap * reach(points, (centers - origin) / units) or 1.0
            widths = self.stretch * units * distance
        return Gaussians(centers, widths)

    def _given(self, inputs: int) -> tuple[Matrix | None, Vector | None]:
        """Return the centres and widths that the user gave, shaped for so many inputs."""
        centers = widths = None
        if not isinstance(self.centers, int):
            centers = np.array(self.centers, dtype=np.float64)
            centers = centers.reshape(len(centers), -1)
            if centers.shape[1] != inputs:
                raise OptionError(
                    f"Gaussian's centers have {centers.shape[1]} coordinate(s) each, but the data "
                    f"has {inputs} input(s). Give a row per centre and a column per input."
                )
        if self.width is not None:
            if np.size(self.width) not in (1, inputs):
                raise OptionError(
                    f"Gaussian has {np.size(self.width)} widths for {inputs} input(s). "
                    "Give one width, or one per input."
                )
            widths = np.full(inputs, self.width)
        return centers, widths


@dataclass(frozen=True, eq=False)
class Gaussians(Functions):
    """Gaussians with `centers`, functions by inputs, and one of `widths` for each input.

    `stretches` is a factor on the widths of each function, or of all.
    """

    centers: Matrix
    widths: Vector
    stretches: Vector | float = 1.0

    def __post_init__(self) -> None:
        centers = checks.constants("centers", self.centers, 2)
        widths = checks.constants("widths", self.widths, 1)
        checks.require(centers.size and centers.shape[1] == len(widths), "each input needs a width")
        checks.require(checks.is_positive(widths), "widths must be positive")
        stretches = checks.stretches(self.stretches, len(centers))
        checks.settle(self, centers=centers, widths=widths, stretches=stretches)

    @cached_property
    def each_width(self) -> Matrix:
        """The widths, functions by inputs."""
        own = np.full(len(self.centers), self.stretches)
        return np.outer(own, self.widths)

    def names(self, inputs: Sequence[str]) -> list[str]:
        """Return ``gaussian(x)1`` and so on, in the order of the centres."""
        checks.require_inputs(len(self.widths), len(inputs))
        return numbered("gaussian", inputs, len(self.centers))

    def __call__(self, x: Double) -> Double:
        """Evaluate rows by inputs into rows by functions."""
        high, low = by_input(x, len(self.widths))
        values = np.empty((len(self.centers), high.shape[1]))
        _exponents(high, low, self.centers, self.each_width, values)
        np.exp(values, out=values)
        values -= _FLOOR  # What was held at the limit becomes exactly zero.
        return Double(values.T)


def _deviations(offsets: Matrix) -> Vector:
    """Return each input's standard deviation without overflow, or 1 if it is constant."""
    largest = np.abs(offsets).max(axis=0)
    largest[largest == 0] = 1.0
    deviations = largest * (offsets / largest).std(axis=0)
    return np.where(deviations > 0, deviations, 1.0)


@kernel
def _exponents(high: Matrix, low: Matrix, centers: Matrix, widths: Matrix, out: Matrix) -> None:
    """Fill `out`, functions by rows, with −‖(x − μ) / s‖² / 2, held above the limit."""
    for j in range(len(centers)):
        for k in range(len(high)):
            center, inverse = centers[j, k], 1.0 / widths[j, k]
            for i in range(out.shape[1]):
                z = ((high[k, i] - center) + low[k, i]) * inverse
                exponent = (out[j, i] if k else 0.0) - 0.5 * z * z
                out[j, i] = -EXPONENT_LIMIT if exponent < -EXPONENT_LIMIT else exponent
