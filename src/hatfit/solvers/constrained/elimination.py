"""Solving linear equations for some of their unknowns, by Gauss-Jordan in double-double."""

from dataclasses import dataclass

import numpy as np

from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices, Vector

_ROUNDING = 2.0**-49  # An entry that cancels to this share of its terms was rounding in the input.


@dataclass(frozen=True, eq=False)
class Echelon:
    """Equations Aβ = b in reduced row echelon form, with a row for each independent one.

    Attributes
    ----------
    pivots
        The unknown that each row gives. It is the row's first, so it depends on later ones alone.
    rows, limits
        The reduced A and b.
    combinations
        How each row combines the given equations.
    conflict
        If they have no solution, a combination of them that reads 0 = something positive.
    """

    pivots: Indices
    rows: Double
    limits: Double
    combinations: Double
    conflict: Vector | None

    @staticmethod
    def of(rows: Double, limits: Double) -> "Echelon":
        """Reduce some equations."""
        count, width = rows.high.shape
        table = Double.side_by_side([rows, limits, Double(np.eye(count))]).stacked()
        terms, waiting = np.abs(table[HIGH]), np.ones(count, bool)
        pivots, order = list[int](), list[int]()
        for j in np.flatnonzero(rows.high.any(axis=0)).tolist():
            sizes = np.abs(table[HIGH, :, j]) * waiting
            if not sizes.any():
                continue
            # The entry that has cancelled least has the most digits.
            i = int(np.divide(sizes, terms[:, j], out=sizes, where=sizes > 0).argmax())
            pivots.append(j)
            order.append(i)
            waiting[i], pivot = False, Double(*table[:, i, j : j + 1].copy())
            if pivot.high[0] != 1.0 or pivot.low[0]:  # type: ignore[index]
                terms[i] /= abs(pivot.high[0])
                table[:, i] = _parts(Double(*table[:, i]) / pivot)
            others = np.flatnonzero(table[HIGH, :, j])
            if len(others := others[others != i]):
                factors = Double(*table[:, others, j : j + 1])
                terms[others] += np.abs(factors.high) * np.abs(table[HIGH, i])
                reduced = _parts(Double(*table[:, others]) - factors * Double(*table[:, i]))
                table[:, others] = reduced * (np.abs(reduced[HIGH]) > _ROUNDING * terms[others])
        left = table[HIGH, waiting & (table[HIGH, :, width] != 0), width : width + 1 + count]
        found = Double(*table[:, order])
        return Echelon(
            np.array(pivots, np.int64),
            found[:, :width],
            found[:, width],
            found[:, width + 1 : width + 1 + count],
            left[0, 1:] * np.sign(left[0, 0]) if len(left) else None,
        )


def _parts(values: Double) -> Vector:
    return np.array([values.high, values.low])
