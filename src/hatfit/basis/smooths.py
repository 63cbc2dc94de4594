"""The learned functions of penalised smooths."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from hatfit.arguments import flag
from hatfit.basis import checks
from hatfit.basis.base import Functions
from hatfit.basis.inputs import by_input
from hatfit.basis.margin import Margin
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix, Vector

_SLICE_VALUES = 1 << 16


class SmoothPart(NamedTuple):
    """One smooth: which of the inputs it reads, and which of the functions are its own."""

    inputs: range
    columns: range


@dataclass(frozen=True, eq=False)
class Smooths(Functions):
    """A spline of each input in turn, or if they are `joint` the tensor product of all.

    Attributes
    ----------
    periods
        Zero for an input that is not cyclic.
    centered, means
        Whether each function is centred, and the mean of each, which that takes away. A smooth's
        functions sum to one, so once they are centred it does without its first.
    """

    knots: tuple[Vector, ...]
    periods: Vector
    joint: bool
    centered: bool
    means: Vector

    def __post_init__(self) -> None:
        checks.require(isinstance(self.knots, tuple | list) and self.knots, "knots are missing")
        checks.settle(
            self,
            knots=tuple(checks.constants("knots", row, 1) for row in self.knots),
            periods=checks.constants("periods", self.periods, 1),
            joint=flag("joint", self.joint),
            centered=flag("centered", self.centered),
            means=checks.constants("means", self.means, 1),
        )
        checks.require(len(self.periods) == len(self.knots), "each input needs a period, or zero")
        for knots, period in zip(self.knots, self.periods, strict=True):
            enough = period >= 0 and len(knots) >= (3 if period else 2)
            checks.require(enough and (knots[1:] > knots[:-1]).all(), "knots must rise")
        checks.require(
            len(self.means) == self.width + len(self.parts) * self.centered,
            "each function needs a mean",
        )

    @cached_property
    def margins(self) -> list[Margin]:
        """The splines of each input."""
        return list(map(Margin, self.knots, self.periods.tolist()))

    @cached_property
    def parts(self) -> list[SmoothPart]:
        """The smooths, in order."""
        count, parts, start = len(self.knots), [], 0
        for inputs in [range(count)] if self.joint else (range(k, k + 1) for k in range(count)):
            width = prod(self.margins[k].size for k in inputs) - self._dropped
            parts.append(SmoothPart(inputs, range(start, start + width)))
            start += width
        return parts

    @property
    def width(self) -> int:
        """The number of functions."""
        return self.parts[-1].columns.stop

    @property
    def _dropped(self) -> int:
        return int(self.centered)

    def uncentred(self) -> "Smooths":
        """Return all the functions, which span the constant too."""
        return replace(self, centered=False)

    def roots(self, part: SmoothPart) -> tuple[Matrix, ...]:
        """Return L for each input of a smooth, where ‖Lβ‖² is its roughness along that input.

        In a tensor product that is summed over the knots of the other inputs.
        """
        margins = [self.margins[k] for k in part.inputs]
        factors = (
            [each.roughness() if each is along else each.at_knots() for each in margins]
            for along in margins
        )
        roots = (reduce(_kronecker, each)[:, self._dropped :] for each in factors)
        return tuple(np.ascontiguousarray(root) for root in roots if len(root))

    def names(self, inputs: Sequence[str]) -> list[str]:
        """Return ``s(x)1`` and so on."""
        checks.require_inputs(len(self.knots), len(inputs))
        return [name for part in self.parts for name in self._names(part, inputs)]

    def _names(self, part: SmoothPart, inputs: Sequence[str]) -> Iterator[str]:
        call = f"{'te' if self.joint else 's'}({', '.join(inputs[k] for k in part.inputs)})"
        if not self.joint and len(self.knots[part.inputs[0]]) == 2:
            return iter([inputs[part.inputs[0]]] * len(part.columns))
        return (f"{call}{j + 1}" for j in range(len(part.columns)))

    def __call__(self, x: Double) -> Double:
        """Evaluate rows by inputs into rows by functions."""
        high, low = by_input(x, len(self.knots))
        with np.errstate(all="ignore"):
            each = [self._values(part, high, low)[self._dropped :] for part in self.parts]
        return Double((each[0] if len(each) == 1 else np.concatenate(each)).T)

    def _values(self, part: SmoothPart, high: Matrix, low: Matrix) -> Matrix:
        start = part.columns.start + part.inputs.start  # Each earlier smooth has one more mean.
        means = self.means[start : start + len(part.columns) + 1] if self.centered else None
        if len(part.inputs) == 1:
            (k,) = part.inputs
            return self.margins[k].values(high[k], low[k], means)
        values = reduce(_products, map(Margin.values, self.margins, high, low))
        return values if means is None else np.subtract(values, means[:, None], out=values)

    def totals(self, rows: Matrix, counts: Vector | None = None) -> Vector:
        """Return the sum of each uncentred function over some rows, each perhaps repeated."""
        if len(self.parts) == len(self.knots) and counts is None:
            return np.concatenate(list(map(Margin.totals, self.margins, rows.T)))
        step, functions = max(256, _SLICE_VALUES // self.width), self.uncentred()
        cuts = [slice(i, i + step) for i in range(0, len(rows), step)]
        parts = (
            functions(Double(rows[at])).high * (1.0 if counts is None else counts[at, None])
            for at in cuts
        )
        return np.asarray(sum(part.sum(axis=0) for part in parts))


def _kronecker(left: Matrix, right: Matrix) -> Matrix:
    return np.asarray(np.kron(left, right))


def _products(left: Matrix, right: Matrix) -> Matrix:
    return (left[:, None] * right).reshape(len(left) * len(right), -1)
