"""Tail areas and quantiles. Infinite degrees of freedom stand for a known noise scale."""

from math import inf, nan
from numbers import Real
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from hatfit.errors import OptionError
from hatfit.numerics.types import Floats


def two_sided_p(t: Floats, df: ArrayLike) -> Floats:
    """Return the chance of a t statistic at least this far from zero."""
    from scipy import special

    tails = special.ndtr(-np.abs(t)) if np.all(np.isinf(df)) else special.stdtr(df, -np.abs(t))
    return np.asarray(2.0 * tails)


@overload
def critical_t(level: float, df: float) -> float: ...
@overload
def critical_t(level: float, df: Floats) -> Floats: ...
def critical_t(level: float, df: Any) -> Any:
    """Return how many standard errors a two-sided interval reaches to either side."""
    from scipy import special

    if not isinstance(level, Real) or not 0 < level < 1:
        raise OptionError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
    if isinstance(df, np.ndarray):
        distinct, places = np.unique(df, return_inverse=True)
        return np.array([critical_t(level, each) for each in distinct.tolist()])[places]
    tail = (1.0 - level) / 2.0
    return -float(special.ndtri(tail) if df == inf else special.stdtrit(df or nan, tail))


def chi2_p(chi2: ArrayLike, df: ArrayLike) -> Floats:
    """Return the chance of a chi-square statistic at least this large."""
    from scipy import special

    return np.where(np.asarray(df) > 0, special.chdtrc(df, chi2), nan)


def f_p(f: ArrayLike, numerator_df: ArrayLike, df: float) -> Floats:
    """Return the chance of an F statistic at least this large."""
    from scipy import special

    if df == inf:
        return chi2_p(np.multiply(f, numerator_df), numerator_df)
    return np.asarray(special.fdtrc(numerator_df, df or nan, f))


def beta_p(x: float, mean: float, variance: float) -> float:
    """Return twice the smaller tail area of the beta distribution that has these moments."""
    from scipy import special

    total = mean * (1.0 - mean) / variance - 1.0
    a, b = mean * total, (1.0 - mean) * total
    return 2.0 * float(min(special.betainc(a, b, x), special.betainc(b, a, 1.0 - x)))
