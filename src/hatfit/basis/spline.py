"""Regression splines, with the columns of R's ``bs`` and ``ns``."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from hatfit.arguments import flag
from hatfit.basis import checks
from hatfit.basis.base import Basis, Scan
from hatfit.basis.bspline import bsplines, curvature_normals, linear_beyond, reflect
from hatfit.basis.centers import extent
from hatfit.basis.inputs import EachInput, numbered
from hatfit.basis.quantiles import quantiles
from hatfit.errors import OptionError
from hatfit.numerics.types import Matrix, Vector

MAX_DF = 2_000
MAX_DEGREE = 20


@dataclass(frozen=True)
class Spline(Basis):
    """Piecewise polynomials, of each input in turn.

    Parameters
    ----------
    df
        The number of columns. It sets the number of knots, which lie at even quantiles.
    degree
        The degree of the pieces.
    knots
        The interior knots, in place of `df`.
    boundary
        The two boundary knots. By default they are the ends of the data.
    natural
        Whether the spline is a cubic that is linear beyond the boundary, as in R's ``ns``.
        Otherwise the columns are B-splines, as in R's ``bs``.
    intercept
        Whether the columns span the constant too, for a model without its own intercept.

    Examples
    --------
    >>> Spline(6, natural=True)
    Spline(df=6, natural=True)
    >>> Spline(knots=[2, 5], degree=1)
    Spline(degree=1, knots=(2.0, 5.0))
    """

    df: int | None = None
    _: KW_ONLY
    degree: int = 3
    knots: Sequence[float] | Vector | None = None
    boundary: Sequence[float] | Vector | None = None
    natural: bool = False
    intercept: bool = False

    def __post_init__(self) -> None:
        checks.settle(
            self,
            degree=checks.count("Spline's degree", self.degree, 1, MAX_DEGREE),
            knots=_positions("knots", self.knots),
            boundary=_positions("boundary", self.boundary),
            natural=flag("Spline's natural", self.natural),
            intercept=flag("Spline's intercept", self.intercept),
        )
        if self.natural and self.degree != 3:
            raise OptionError("a natural spline is cubic. Leave out degree, or natural.")
        ends = self.boundary
        if ends is not None and (len(ends) != 2 or ends[0] == ends[1]):
            raise OptionError("Spline's boundary must be two different numbers.")
        if self.df is not None:
            checks.settle(self, df=checks.count("Spline's df", self.df, self._least_df, MAX_DF))
        if self.knots is not None and self.df not in (None, self._least_df + len(self.knots)):
            raise OptionError(
                f"Spline's knots give {self._least_df + len(self.knots)} columns, but df is "
                f"{self.df}. Give only one of the two."
            )

    def __repr__(self) -> str:
        changed = (f"{k}={v!r}" for k, v in vars(self).items() if v != getattr(Spline, k))
        return f"Spline({', '.join(changed)})"

    @property
    def _least_df(self) -> int:
        """The number of columns when there is no interior knot."""
        return (1 if self.natural else self.degree) + self.intercept

    @property
    def is_shift_invariant(self) -> bool:
        """Whether all the knots move with the data."""
        return self.knots is None and self.boundary is None

    def learn(self, scan: Scan) -> "Splines":
        """Place the knots, where they are not given."""
        knots = tuple(_without_surplus(row, self.degree) for row in self._place(scan))
        return Splines(knots, self.degree, self.natural, self.intercept)

    def _place(self, scan: Scan) -> Matrix:
        """Return each input's knots, with a boundary knot at either end."""
        if self.knots is None and self.df is not None and self.df > self._least_df:
            return self._at_quantiles(scan, np.linspace(0, 1, self.df - self._least_df + 2))
        interior = np.array(() if self.knots is None else self.knots)
        ends = extent(scan) if self.boundary is None else self.boundary
        knots = np.empty((len(scan.inputs), len(interior) + 2))
        knots[:, 0], knots[:, 1:-1], knots[:, -1] = ends[0], interior, ends[1]
        for name, row in zip(scan.inputs, knots, strict=True):
            if (np.diff(row) < 0).any():
                raise OptionError(
                    f"Spline's knots must lie within the boundary of {name!r}, from {row[0]:g} "
                    f"to {row[-1]:g}. Move them, or give a wider boundary."
                )
        return knots

    def _at_quantiles(self, scan: Scan, probabilities: Vector) -> Matrix:
        if self.boundary is None:
            knots = quantiles(scan, probabilities)
            need = (
                "a spline of it has nowhere to put knots. Give knots and boundary, or leave it out"
            )
            checks.require_spread(scan.inputs, knots[:, -1] - knots[:, 0], need)
            return knots
        start, end = self.boundary
        knots = quantiles(scan, probabilities, (start, end))
        knots[:, 0], knots[:, -1] = start, end
        return knots


@dataclass(frozen=True, eq=False)
class Splines(EachInput):
    """Splines with `knots` for each input: a boundary knot, the interior ones, and the other."""

    knots: tuple[Vector, ...]
    degree: int
    natural: bool
    intercept: bool

    def __post_init__(self) -> None:
        checks.require(isinstance(self.knots, tuple | list) and self.knots, "knots are missing")
        checks.settle(
            self,
            knots=tuple(checks.constants("knots", row, 1) for row in self.knots),
            degree=checks.count("degree", self.degree, 1, MAX_DEGREE),
            natural=flag("natural", self.natural),
            intercept=flag("intercept", self.intercept),
        )
        checks.require(self.degree == 3 or not self.natural, "a natural spline must be cubic")
        for gaps in map(np.diff, self.knots):
            rising = gaps.size and gaps.min() >= 0 and gaps[0] > 0 and gaps[-1] > 0
            checks.require(rising, "knots must rise from one boundary to the other")

    @cached_property
    def _padded(self) -> list[Vector]:
        return [np.pad(row, self.degree, mode="edge") for row in self.knots]

    @cached_property
    def _normals(self) -> list[Matrix]:
        return [curvature_normals(row, int(not self.intercept)) for row in self._padded]

    def _input_count(self) -> int:
        return len(self.knots)

    def _names(self, k: int, name: str) -> list[str]:
        count = len(self.knots[k]) - 2 + (1 if self.natural else self.degree) + self.intercept
        return numbered("ns" if self.natural else "bs", [name], count)

    def _values(self, k: int, high: Vector, low: Vector) -> Matrix:
        kept = slice(0 if self.intercept else 1, None)
        if not self.natural:
            return bsplines(high, low, self._padded[k], self.degree)[kept]
        values = linear_beyond(high, low, self._padded[k])[kept]
        for normal in self._normals[k]:
            reflect(normal, values, np.zeros(len(high)))
        return values[2:]


def _positions(name: str, value: object) -> tuple[float, ...] | None:
    if value is None:
        return None
    positions = np.ravel(checks.numbers(f"Spline's {name}", value, dimensions=1))
    checks.count(f"the length of Spline's {name}", len(positions), 0, MAX_DF)
    return tuple(np.sort(positions).tolist())


def _without_surplus(knots: Vector, degree: int) -> Vector:
    """Drop the tied knots that could only add aliased columns.

    Those are knots on the boundary, and repeats beyond the ``degree + 1`` that allow a jump.
    """
    distinct, repeats = np.unique(knots, return_counts=True)
    repeats[[0, -1]] = 1
    return np.repeat(distinct, np.minimum(repeats, degree + 1))
