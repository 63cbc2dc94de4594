"""Tests and intervals that hold for a whole family of comparisons at once."""

from dataclasses import dataclass
from functools import lru_cache
from math import expm1, inf, isnan, log, log1p, nan, pi, sqrt

import numpy as np

from hatfit.inference.distributions import critical_t, two_sided_p
from hatfit.numerics.types import Vector

ADJUSTMENTS = ("tukey", "holm", "bonferroni", "sidak", "none")

_STEP = 0.125
_OFFSETS = np.arange(-9.0, 9.0, _STEP)


@dataclass(frozen=True, slots=True)
class Family:
    """So many `comparisons`, which are judged together."""

    adjust: str = "none"
    comparisons: int = 1

    @property
    def means(self) -> float:
        """How many means have that many pairs. As in emmeans, it need not be a whole number."""
        return (1 + sqrt(1 + 8 * self.comparisons)) / 2

    def p(self, t: Vector, df: float) -> Vector:
        """Return the adjusted p-value of each t statistic."""
        p, count = two_sided_p(t, df), self.comparisons
        match self.adjust if count > 1 else "none":
            case "tukey":
                return np.array([range_p(sqrt(2) * abs(each), self.means, df) for each in t])
            case "sidak":
                return np.asarray(-np.expm1(count * np.log1p(-p)))
            case "bonferroni":
                p *= count
            case "holm":
                order = np.argsort(p)  # NaN comes last.
                p[order] = np.maximum.accumulate(p[order] * (count - np.arange(len(p))))
        return np.minimum(p, 1.0)

    def critical(self, level: float, df: float) -> float:
        """Return how many errors the intervals reach. Holm's method has Bonferroni's."""
        single, count = critical_t(level, df), self.comparisons
        if count < 2 or self.adjust == "none" or isnan(single):
            return single
        if self.adjust == "sidak":
            return critical_t(1 + expm1(log(level) / count), df)
        if self.adjust != "tukey":
            return critical_t(1 - (1 - level) / count, df)
        return _critical_range(level, self.means, df)


@lru_cache(maxsize=64)
def _critical_range(level: float, means: float, df: float) -> float:
    from scipy.optimize import brentq

    most = critical_t(1 - (1 - level) / means**2, df)
    return float(
        brentq(lambda t: range_p(sqrt(2) * t, means, df) - (1 - level), 0, most, xtol=1e-14)
    )


def range_p(q: float, means: float, df: float) -> float:
    """Return the upper tail area of the studentised range, with its digits however small it is.

    Both integrals are by the trapezoidal rule, which converges geometrically for such bells.
    """
    if isnan(q) or not df > 0:
        return nan
    if q == 0 or q > 1e150:
        return float(q == 0)
    if df == inf:
        return min(1.0, float(_known_range_p(np.array([q]), means)[0]))
    # Over t = log(s / σ), whose density is in proportion to exp(df (t − e²ᵗ / 2)).
    width = 1 / sqrt(2 * df)
    step, below = min(width / 2, 0.05), 40 / df + 9 * width
    peak = -log1p(min(q * q, 1e4 if df > 1e3 else inf) / (2 * df)) / 2
    t = np.arange(peak - below, min(9 * width, 3.0), step)
    density = np.exp(df * (t - np.expm1(2 * t) / 2))
    ranges = q * np.exp(t)
    near = ranges < 60  # Beyond that the area underflows.
    return min(1.0, float(density[near] @ _known_range_p(ranges[near], means) / density.sum()))


def _known_range_p(ranges: Vector, means: float) -> Vector:
    """Return the chance that standard normal values spread further, by way of their largest, z."""
    from scipy.special import ndtr

    z = ranges[:, None] / 2 + _OFFSETS
    below = ndtr(z)
    with np.errstate(divide="ignore"):
        share = np.minimum(ndtr(z - ranges[:, None]) / below, 1.0)
        some_further = -np.expm1((means - 1) * np.log1p(-share))
    density = means * np.exp(-z * z / 2) * below ** (means - 1) / sqrt(2 * pi)
    return np.asarray(_STEP * (density * some_further).sum(axis=1))
