"""Penalised smooths: how they are asked for, and where their knots go."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import timedelta
from itertools import accumulate, pairwise
from math import prod
from typing import Any, ClassVar

import numpy as np

from hatfit.basis import checks
from hatfit.basis.base import Basis, Scan, with_counts
from hatfit.basis.centers import SAMPLE_ROWS, distinct, even_quantiles
from hatfit.basis.margin import Margin
from hatfit.basis.periods import checked_period, numeric_period, period_in_units
from hatfit.basis.sample import survey
from hatfit.basis.smooths import Smooths
from hatfit.errors import DataError, OptionError
from hatfit.numerics.types import Matrix, Vector

MIN_KNOTS, MAX_KNOTS, MAX_TENSOR = 3, 1_000, 2_000


@dataclass(frozen=True)
class Smooth(Basis):
    """A curve in each input, as smooth as the data supports: ``s(x)`` in a formula.

    Each is a natural cubic spline with a penalty on ∫f″², whose strength is chosen by REML. Among
    several inputs, one with fewer than three distinct values enters as a line.

    Parameters
    ----------
    k
        The number of knots, which limits how much a curve can bend. They lie at even quantiles of
        the distinct values. By default there are 20, or as many as there are distinct values.
    knots
        All the knots, the ends included, in place of `k`.
    period
        The length of a cycle, for a curve that repeats: a number, or one for each input, where
        zero stands for no cycle. For dates and times it may be a span, such as ``"24h"``.

    Examples
    --------
    >>> import hatfit as hf
    >>> import numpy as np
    >>> x = np.linspace(0, 6, 200)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 200)
    >>> hf.fit(x, y, basis=hf.Smooth()).predict([1.5, 4.5]).round(1)
    array([ 1., -1.])
    """

    k: int | Sequence[int] | None = None
    _: KW_ONLY
    knots: Sequence[float] | Vector | None = None
    period: float | Sequence[float] | str | timedelta | np.timedelta64 | None = None

    default_k: ClassVar[int] = 20
    joint: ClassVar[bool] = False
    lenient: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.k is not None:
            given: Any = self.k if np.ndim(self.k) else [self.k]
            each = tuple(checks.count("a smooth's k", k, MIN_KNOTS, MAX_KNOTS) for k in given)
            checks.settle(self, k=each if np.ndim(self.k) else each[0])
        if self.period is not None:
            checks.settle(self, period=checked_period("a smooth's period", self.period, gaps=True))
        if self.knots is not None:
            knots = np.unique(checks.numbers("a smooth's knots", self.knots, dimensions=1))
            checks.count(
                "the number of distinct knots, ends included,", len(knots), MIN_KNOTS, MAX_KNOTS
            )
            if self.k not in (None, len(knots)):
                raise OptionError(
                    f"a smooth has {len(knots)} distinct knots, but k is {self.k}. "
                    "Give only one of the two."
                )
            checks.settle(self, knots=checks.frozen(knots))

    def __repr__(self) -> str:
        return checks.described(self)

    @property
    def is_shift_invariant(self) -> bool:
        """Whether the knots move with the data."""
        return self.knots is None

    def in_units(self, seconds: Sequence[float | None]) -> "Smooth":
        """Turn a period that is a span into a number for each input."""
        return replace(self, period=period_in_units(self.period, seconds))

    def learn(self, scan: Scan) -> Smooths:
        """Place the knots, and centre the functions on the data."""
        return learn_together([(self, len(scan.inputs))], scan)[0]

    def placed(self, names: Sequence[str], samples: Sequence[Vector]) -> Smooths:
        """Return the uncentred functions, given a sample of each input."""
        count = len(names)
        periods = numeric_period(0.0 if self.period is None else self.period, names)
        counts: Any = self.k if isinstance(self.k, tuple) else [self.k] * count
        if len(counts) != count:
            raise OptionError(
                f"k has {len(counts)} numbers for {count} input(s). Give one, or one for each."
            )
        each_input = zip(names, samples, counts, periods, strict=True)
        knots = tuple(self._knots(*own, count) for own in each_input)
        sizes = [Margin(*each).size for each in zip(knots, periods, strict=True)]
        width = prod(sizes) if self.joint else sum(sizes)
        if self.joint and width > MAX_TENSOR:
            raise OptionError(
                f"te({', '.join(names)}) would have {width:,} functions, and the limit is "
                f"{MAX_TENSOR:,}. Give a smaller k, or fewer inputs."
            )
        return Smooths(knots, periods, self.joint, False, np.zeros(width))

    def _knots(self, name: str, x: Vector, k: int | None, period: float, inputs: int) -> Vector:
        values = _phases(x, period) if period else distinct(x)
        cycle = bool(period)  # Its last knot stands for the first.
        if len(values) < MIN_KNOTS and (inputs > 1 or self.lenient) and not (self.joint or cycle):
            return np.array([values[0], values[-1] if len(values) > 1 else abs(values[0]) * 2 + 1])
        if (count := len(values) - cycle) < MIN_KNOTS:
            raise DataError(
                f"{name!r} has only {count} distinct value(s){' in its period' * cycle}, and a "
                f"smooth needs {MIN_KNOTS}.\n  Fit it as an ordinary term, or as a factor."
            )
        if self.knots is not None:
            return _closed(np.array(self.knots), period) if cycle else np.array(self.knots)
        if k is not None and k > len(values) and not self.lenient:
            raise DataError(
                f"{name!r} has only {count} distinct values, too few for k = {k}.\n"
                f"  Give k = {len(values)} or less, or leave it out."
            )
        return even_quantiles(values, min(k or self.default_k, len(values)))


@dataclass(frozen=True, repr=False)
class Tensor(Smooth):
    """A surface in all the inputs, with a strength for each: ``te(x, z)`` in a formula."""

    default_k: ClassVar[int] = 6
    joint: ClassVar[bool] = True


@dataclass(frozen=True, repr=False)
class Lenient(Smooth):
    """A smooth that makes do with fewer than `k` distinct values, as a fold may have."""

    lenient: ClassVar[bool] = True


def learn_together(smooths: Sequence[tuple[Smooth, int]], scan: Scan) -> list[Smooths]:
    """Learn smooths that each read so many of the inputs, in turn.

    One pass places all their knots. A second centres them, unless its sample held every row.
    """
    found, ends = survey(scan, SAMPLE_ROWS), accumulate((n for _, n in smooths), initial=0)
    samples = list(map(found.values, range(len(scan.inputs))))
    places = [slice(*pair) for pair in pairwise(ends)]
    placed = [
        (smooth.placed(scan.inputs[at], samples[at]), at)
        for (smooth, _), at in zip(smooths, places, strict=True)
    ]

    def totals(rows: Matrix, _: object, counts: Vector | None) -> list[Vector]:
        count = np.array(len(rows) if counts is None else counts.sum())
        return [count, *(functions.totals(rows[:, at], counts) for functions, at in placed)]

    if len(found.rows) == found.total:
        count, *sums = totals(found.rows, None, None)
    else:
        count, *sums = with_counts(scan, totals, lambda a, b: list(map(np.add, a, b)))
    return [
        replace(functions, centered=True, means=own / count)
        for (functions, _), own in zip(placed, sums, strict=True)
    ]


def _phases(x: Vector, period: float) -> Vector:
    """Return the distinct values within a period of the least, and the end of that period."""
    start, size = x.min(), np.abs(x).max() + period
    phases = np.append(Margin(np.array([start]), period).wrapped(x), period)
    return np.asarray(start + np.append(distinct(phases, size)[:-1], period))


def _closed(knots: Vector, period: float) -> Vector:
    """End a cycle's knots one period after the first."""
    excess = (knots[-1] - knots[0]) / period - 1.0
    if excess > 1e-9:
        raise OptionError(
            f"the knots span {knots[-1] - knots[0]:g}, more than the period of {period:g}. "
            "Give those of one cycle."
        )
    return np.append(knots[:-1] if excess > -1e-9 else knots, knots[0] + period)
