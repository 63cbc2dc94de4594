"""Sines and cosines of a known period."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import factorial

import numpy as np

from hatfit.basis import checks
from hatfit.basis.base import Basis, Scan
from hatfit.basis.inputs import EachInput
from hatfit.basis.periods import checked_period, numeric_period, period_in_units
from hatfit.numerics.compile import inline, kernel
from hatfit.numerics.types import Matrix, Vector

MAX_ORDER = checks.MAX_FUNCTIONS // 2
_EPSILON = 2.0**-52
# In periods. A phase that rounding blurs more than this is taken as it stands.
_MAX_BLUR = 1e-6
# The series of sin θ from θ²³ down to θ³. Within ±π/2, the next term is under 1e-20.
_SERIES = np.array([(-1) ** k / factorial(2 * k + 1) for k in range(11, 0, -1)])


@dataclass(frozen=True)
class Fourier(Basis):
    """The pairs sin(2πkx / period) and cos(2πkx / period), of each input in turn.

    Parameters
    ----------
    order
        The number of pairs: k runs from 1 to `order`.
    period
        The length of one cycle: a number in the units of x, or one for each input. For dates,
        times and durations it may be a span, such as ``"365.25d"``, ``"12h"`` or a timedelta.

    Examples
    --------
    >>> Fourier(2, period=12)
    Fourier(order=2, period=12.0)
    """

    order: int
    period: float | Sequence[float] | str | timedelta | np.timedelta64

    def __post_init__(self) -> None:
        checks.settle(self, order=checks.count("Fourier's order", self.order, 1, MAX_ORDER))
        checks.settle(self, period=checked_period("Fourier's period", self.period))

    def in_units(self, seconds: Sequence[float | None]) -> "Fourier":
        """Turn a period that is a span into a number for each input."""
        return Fourier(self.order, period_in_units(self.period, seconds))

    def learn(self, scan: Scan) -> "Harmonics":
        """Return the functions, which need nothing from the data."""
        return Harmonics(self.order, numeric_period(self.period, scan.inputs))


@dataclass(frozen=True, eq=False)
class Harmonics(EachInput):
    """The first `order` harmonics, with one of `periods` for each input."""

    order: int
    periods: Vector

    def __post_init__(self) -> None:
        periods = checks.constants("periods", self.periods, 1)
        checks.require(periods.size and checks.is_positive(periods), "periods must be positive")
        checks.settle(self, order=checks.count("order", self.order, 1, MAX_ORDER), periods=periods)

    def _input_count(self) -> int:
        return len(self.periods)

    def _names(self, k: int, name: str) -> list[str]:
        period = repr(float(self.periods[k])).removesuffix(".0")
        return [
            f"{wave}({2 * harmonic}pi*{name}/{period})"
            for harmonic in range(1, self.order + 1)
            for wave in ("sin", "cos")
        ]

    def _values(self, k: int, high: Vector, low: Vector) -> Matrix:
        period = float(self.periods[k])
        phase = np.fmod(high, period)  # Exact, however many cycles have passed.
        if low.any():
            phase += np.fmod(low, period)
        values = np.empty((2 * self.order, len(high)))
        _waves(phase, _blur(high, low, phase, period), period, values)
        return values


def _blur(high: Vector, low: Vector, phase: Vector, period: float) -> Vector:
    """Return how far rounding may have moved each phase, as it does in 1958 + 1 / 12."""
    exact = ((high == np.rint(high)) | (low != 0)) & period.is_integer()
    blur = _EPSILON * (np.abs(phase) + np.where(exact, 0.0, np.abs(high)))
    return np.where(blur <= _MAX_BLUR * period, blur, 0.0)


@kernel
def _waves(phase: Vector, blur: Vector, period: float, out: Matrix) -> None:
    """Fill `out` with each harmonic's sine and cosine.

    Each is the sine of the distance to its nearest zero, a distance taken before π comes in. So a
    sample that is on a zero, to within its own rounding, gives exactly zero.
    """
    half, radians = period / 2, 2 * np.pi / period
    for k in range(1, len(out) // 2 + 1):
        for i in range(len(phase)):
            halves = np.rint(k * phase[i] / half)
            sine = k * phase[i] - halves * half
            cosine = half / 2 - abs(sine)
            sign = 1.0 if halves == 2 * np.rint(halves / 2) else -1.0
            out[2 * k - 2, i] = 0.0 if abs(sine) <= k * blur[i] else sign * radians * sine
            out[2 * k - 1, i] = 0.0 if abs(cosine) <= k * blur[i] else sign * radians * cosine
    for j in range(len(out)):
        for i in range(len(phase)):
            out[j, i] = _sin(out[j, i])


@inline
def _sin(angle: float) -> float:
    """Return the sine of an angle within ±π/2. Unlike the library's, this one is vectorised."""
    tail = 0.0
    for k in range(len(_SERIES)):
        tail = (tail + _SERIES[k]) * (angle * angle)
    return angle + angle * tail
