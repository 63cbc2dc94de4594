"""Polynomials that are orthonormal over the data, as in R's ``poly``."""

from dataclasses import dataclass

import numpy as np

from hatfit.basis import checks
from hatfit.basis.base import Basis, Scan, with_counts
from hatfit.basis.inputs import EachInput, numbered
from hatfit.basis.moments import Moments
from hatfit.errors import DataError, OptionError
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices, Matrix, Vector

MAX_DEGREE = 200


@dataclass(frozen=True)
class Orthogonal(Basis):
    """Polynomials of one input whose columns have length one, and are at right angles.

    They are also at right angles to the constant, and have positive leading coefficients.

    Parameters
    ----------
    degree
        The highest degree, which is also the number of columns.

    Examples
    --------
    >>> Orthogonal(3)
    Orthogonal(degree=3)
    """

    degree: int

    def __post_init__(self) -> None:
        degree = checks.count("the degree of a polynomial", self.degree, 1, MAX_DEGREE)
        checks.settle(self, degree=degree)

    @property
    def is_shift_invariant(self) -> bool:
        """True, since the polynomials are taken about the mean."""
        return True

    def learn(self, scan: Scan) -> "OrthogonalPolynomials":
        """Find the recurrence, in one pass."""
        if len(scan.inputs) != 1:
            raise OptionError(
                f"orthogonal polynomials take one input, not {len(scan.inputs)}. "
                "For several, write raw = TRUE."
            )
        name, needed = scan.inputs[0], self.degree + 1

        def summarize(rows: Matrix, _: Indices, counts: Vector | None) -> tuple[Moments, Vector]:
            return Moments.of(rows[:, 0], self.degree, counts), _some_distinct(rows[:, 0], needed)

        moments, distinct = with_counts(
            scan, summarize, lambda a, b: (a[0].merge(b[0]), np.union1d(a[1], b[1])[:needed])
        )
        if len(distinct) < needed:
            raise DataError(
                f"a polynomial of degree {self.degree} needs {needed} distinct values, but "
                f"{name!r} has {len(distinct)}. Lower the degree."
            )
        return _checked(moments, name)


@dataclass(frozen=True, eq=False)
class OrthogonalPolynomials(EachInput):
    """The polynomials bₖ pₖ₊₁ = (x − origin − aₖ) pₖ − bₖ₋₁ pₖ₋₁, after the `constant` p₀.

    The aₖ are `shifts`, and the bₖ are `norms`.
    """

    origin: float
    constant: float
    shifts: Vector
    norms: Vector

    def __post_init__(self) -> None:
        checks.settle(
            self,
            origin=float(checks.constants("origin", self.origin, 0)),
            constant=float(checks.constants("constant", self.constant, 0)),
            shifts=checks.constants("shifts", self.shifts, 1),
            norms=checks.constants("norms", self.norms, 1),
        )
        checks.require(0 < len(self.shifts) == len(self.norms), "each degree needs two constants")
        checks.require(
            self.constant > 0 and checks.is_positive(self.norms), "norms must be positive"
        )

    def _input_count(self) -> int:
        return 1

    def _names(self, k: int, name: str) -> list[str]:
        return numbered("poly", [name], len(self.norms))

    def _values(self, k: int, high: Vector, low: Vector) -> Matrix:
        x = (high - self.origin) + low
        p = np.empty((len(self.norms) + 1, len(x)))
        p[0] = self.constant
        for j, following in enumerate(p[1:]):
            np.subtract(x, self.shifts[j], out=following)
            following *= p[j]
            if j:
                following -= self.norms[j - 1] * p[j - 1]
            following /= self.norms[j]
        return p[1:]


def _some_distinct(x: Vector, count: int) -> Vector:
    """Return `count` distinct values, or all that there are. The first rows usually suffice."""
    found = np.unique(x[: 4 * count])
    return (found if len(found) >= count else np.unique(x))[:count]


def _checked(moments: Moments, name: str) -> OrthogonalPolynomials:
    """Return the polynomials, unless rounding overwhelms their recurrence."""
    if checks.is_positive(moments.beside):
        polynomials = OrthogonalPolynomials(
            moments.origin, moments.count**-0.5, moments.diagonal[:-1], moments.beside
        )
        # No row of orthonormal columns is longer than 1. Errors grow fastest at the ends.
        ends = polynomials(Double(np.array([[moments.least], [moments.greatest]])))
        if np.hypot.reduce(ends.high, axis=1, initial=polynomials.constant).max() < 1 + 1e-6:
            return polynomials
    raise DataError(
        f"the values of {name!r} are too few or too unevenly spread for orthogonal polynomials of "
        f"degree {len(moments.beside)}. Lower the degree, transform the values, or use a spline."
    )
