"""Powers of the inputs, and their products."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from hatfit.arguments import flag
from hatfit.basis import checks
from hatfit.basis.base import Basis, Functions, Scan
from hatfit.errors import OptionError
from hatfit.numerics.double import Double
from hatfit.numerics.monomials import monomials
from hatfit.numerics.types import Indices, Matrix, Vector

MAX_DEGREE = 100

_EPSILON = float(np.finfo(np.float64).eps)
_SAMPLE = 64


@dataclass(frozen=True)
class Polynomial(Basis):
    """The powers x, x², … up to a degree, with coefficients in the units of x.

    Parameters
    ----------
    degree
        The highest total degree. Degree 0 leaves only the intercept.
    interactions
        Whether several inputs are also multiplied with one another.

    Examples
    --------
    >>> import hatfit as hf
    >>> hf.fit([0, 1, 2, 3], [1, 2, 5, 10], basis=hf.Polynomial(2)).coef
    array([1., 0., 1.])
    """

    degree: int
    _: KW_ONLY
    interactions: bool = True

    def __post_init__(self) -> None:
        checks.settle(
            self,
            degree=checks.count("Polynomial's degree", self.degree, 0, MAX_DEGREE),
            interactions=flag("Polynomial's interactions", self.interactions),
        )

    def __repr__(self) -> str:
        return f"Polynomial({self.degree}{'' if self.interactions else ', interactions=False'})"

    def learn(self, scan: Scan) -> "Monomials":
        """Find a typical value of each input. Powers about it are far better conditioned."""
        _check_count(len(scan.inputs), self.degree, self.interactions)
        typical = scan(_typical_rows, lambda a, b: _typical_rows(np.concatenate([a, b])))
        # The median stays with the bulk of the rows, where an outlier would drag the mean away.
        centers = np.sort(typical, axis=0)[len(typical) // 2]
        reaches = np.abs(typical - centers).max(axis=0)
        return Monomials(self.degree, self.interactions, centers, reaches)


class RawPolynomial(Polynomial):
    """The same powers in the order of R's ``poly(..., raw = TRUE)``."""

    def learn(self, scan: Scan) -> "Monomials":
        """Find a typical value of each input."""
        return replace(super().learn(scan), by_degree=len(scan.inputs) == 1)


def _typical_rows(rows: Matrix, _: object = None) -> Matrix:
    """Return a bounded sample of rows, with each input's least and greatest value."""
    if len(rows) <= _SAMPLE * _SAMPLE:
        return rows
    return np.vstack([rows[:: len(rows) // _SAMPLE], rows.min(axis=0), rows.max(axis=0)])


def _check_count(inputs: int, degree: int, interactions: bool) -> None:
    count = comb(inputs + degree, degree) - 1 if interactions else inputs * degree
    if count > checks.MAX_FUNCTIONS:
        raise OptionError(
            f"a polynomial of degree {degree} in {inputs} inputs has {count:,} columns, and the "
            f"limit is {checks.MAX_FUNCTIONS:,}. Lower the degree, or set interactions=False."
        )


@dataclass(frozen=True, eq=False)
class Monomials(Functions):
    """Products of powers of ``x - centers``.

    `reaches` says how far each input strays from its centre. The products come `by_degree`, or
    else with the first input's power varying fastest: a, a², b, ab, b².
    """

    degree: int
    interactions: bool
    centers: Vector
    reaches: Vector
    by_degree: bool = True

    def __post_init__(self) -> None:
        centers, reaches = (checks.constants("centers", v, 1) for v in (self.centers, self.reaches))
        degree = checks.count("degree", self.degree, 0, MAX_DEGREE)
        checks.require(0 < len(centers) == len(reaches), "each input needs a centre and a reach")
        _check_count(len(centers), degree, self.interactions)
        checks.settle(self, degree=degree, centers=centers, reaches=reaches)

    @property
    def _shape(self) -> "_Shape":
        return _shape(len(self.centers), self.degree, bool(self.interactions))

    @cached_property
    def _order(self) -> Indices:
        """Where each function stands by degree. In either order, its divisors come before it."""
        factors = list(self._shape.factors)
        places = range(len(factors))
        return np.array(
            places if self.by_degree else sorted(places, key=lambda j: factors[j][::-1]), np.int64
        )

    def names(self, inputs: Sequence[str]) -> list[str]:
        """Return ``x``, ``x^2``, ``a*b`` and so on."""
        checks.require_inputs(len(self.centers), len(inputs))
        return [
            "*".join([inputs[k] if n == 1 else f"{inputs[k]}^{n}" for k, n in powers])
            for powers in map(self._shape.powers.__getitem__, self._order)
        ]

    def __call__(self, x: Double) -> Double:
        """Evaluate rows by inputs into rows by functions."""
        checks.require_inputs(len(self.centers), x.high.shape[1])
        powers = self._powers(x, self.centers)
        return powers if self.by_degree else powers[:, self._order]

    def exponents(self) -> list[tuple[int, ...]]:
        """Return the power of each input in each function."""
        factors, inputs = list(self._shape.factors), range(len(self.centers))
        return [tuple(map(factors[j].count, inputs)) for j in self._order]

    def _powers(self, x: Double, centers: Vector) -> Double:
        return monomials(x, centers, self._shape.recipe) if self.degree else Double(x.high[:, :0])

    def about_zero(self) -> "Monomials":
        """Return the plain powers, which are what the user's coefficients multiply."""
        return replace(self, centers=np.zeros(len(self.centers)))

    def binomial_expansion(self) -> Double:
        """Write each function, one to a row, in terms of 1 and the plain powers."""
        origin = Double(np.zeros((1, len(self.centers))))
        powers = self._powers(origin, self.centers).stacked()[:, 0]
        constants = np.concatenate([[[1.0], [0.0]], powers], axis=1)
        rows, kept, rest, ways = self._shape.splits
        terms = Double(constants[0][rest], constants[1][rest]) * Double(ways)
        matrix = np.zeros((2, len(self._shape.factors), len(self._shape.factors) + 1))
        matrix[:, rows, kept] = terms.high, terms.low
        if not self.by_degree:
            matrix = matrix[:, self._order][:, :, np.append(0, self._order + 1)]
        return Double(*matrix)

    def precision(self, epsilon: float) -> Vector:
        """Return the rounding in each function relative to its size, given that of the inputs.

        Centring hides how large the inputs were when they were rounded. Powers of a single input
        are tied by no hidden relation, so only the first need allow for it.
        """
        hidden = 1.0 + np.abs(self.centers) / np.where(self.reaches > 0, self.reaches, np.inf)
        sizes = hidden.tolist()
        precision = np.array([epsilon * sum(sizes[k] for k in m) for m in self._shape.factors])
        if len(self.centers) == 1:
            precision[1:] = _EPSILON
        return precision[self._order]


@dataclass(frozen=True)
class _Shape:
    """The tables that all polynomials of one shape share.

    `factors` numbers the monomials, each written as the inputs that it multiplies.
    """

    factors: dict[tuple[int, ...], int]

    @cached_property
    def powers(self) -> list[list[tuple[int, int]]]:
        """For each monomial, its inputs with their exponents."""
        return [list(Counter(m).items()) for m in self.factors]

    @cached_property
    def recipe(self) -> Indices:
        """For each product, the monomial and the input that it is made of."""
        steps = [(self.factors[m[:-1]], m[-1]) for m in self.factors if len(m) > 1]
        return np.array(steps, np.int64).reshape(-1, 2)

    @cached_property
    def splits(self) -> tuple[Indices, Indices, Indices, Vector]:
        """For each split, its monomial, its two parts with 1 counted first, and its multiple."""
        column = {(): 0} | {m: number + 1 for m, number in self.factors.items()}
        lines = (
            (row, column[kept], column[rest], ways)
            for whole, row in self.factors.items()
            for kept, rest, ways in _splits(whole)
        )
        table = np.fromiter(lines, (np.float64, 4)).T
        rows, kept, rest = table[:3].astype(np.int64)
        return rows, kept, rest, table[3].copy()


@lru_cache(maxsize=16)
def _shape(inputs: int, highest: int, interactions: bool) -> _Shape:
    factors = list[tuple[int, ...]]()
    for degree in range(1, highest + 1):
        if interactions:
            factors += combinations_with_replacement(range(inputs), degree)
        else:
            factors += [(k,) * degree for k in range(inputs)]
    return _Shape({monomial: number for number, monomial in enumerate(factors)})


def _splits(whole: tuple[int, ...]) -> list[tuple[tuple[int, ...], tuple[int, ...], int]]:
    """List the ways to split a monomial into two, with how often each arises."""
    splits: list[tuple[tuple[int, ...], tuple[int, ...], int]] = [((), (), 1)]
    for k, power in Counter(whole).items():
        splits = [
            (kept + (k,) * n, rest + (k,) * (power - n), ways * comb(power, n))
            for kept, rest, ways in splits
            for n in range(power + 1)
        ]
    return splits
