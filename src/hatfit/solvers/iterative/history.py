"""The record of an iterative solver's progress."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from hatfit.numerics.types import Array, Vector
from hatfit.solvers.iterative.vectors import norm

if TYPE_CHECKING:  # A summary reads histories, and is not to load the solvers.
    from hatfit.solvers.iterative.objective import Point

PATH_PREFIX = "coef_"  # A coefficient's column is its name after this.
_SWITCHED = "orthonormal"  # The column that is 1 once the preconditioner has changed.


def switched_after(history: Mapping[str, Array] | None) -> int | None:
    """Return the iterations after which slow progress led to a stronger preconditioner, if any."""
    if history is None or _SWITCHED not in history:
        return None
    return int(history["iteration"][history[_SWITCHED] == 0][-1])


@dataclass(frozen=True, slots=True)
class Progress:
    """What a callback is told after each iteration.

    Attributes
    ----------
    loss
        J = (Σ w r² + penalty) / 2N.
    gradient_norm
        The length of J's gradient, in the coordinates that the solver moves in.
    coef
        The coefficients, in the user's units.
    """

    iteration: int
    loss: float
    gradient_norm: float
    seconds: float
    coef: Vector


@dataclass(eq=False)
class History:
    """A row for the start, one for each iteration, and any for the updates within one.

    Attributes
    ----------
    unit
        What the points' residuals are measured in.
    switched
        The first row that was reached with a stronger preconditioner, if any was.
    """

    unit: float
    began: float = field(default_factory=perf_counter)
    iterations: int = -1
    switched: int | None = None
    rows: list[tuple[float, float, float, float]] = field(default_factory=list)
    path: list[Vector] = field(default_factory=list)

    def add(
        self, point: "Point", coef: Vector | None = None, share: float = 1.0
    ) -> tuple[float, float, float]:
        """Add the point after a share of the next iteration. Return its loss, gradient and time."""
        unit = self.unit
        row = point.loss * unit * unit, norm(point.gradient) * unit, perf_counter() - self.began
        self.rows.append((self.iterations + share, *row))
        self.iterations += share == 1
        if coef is not None:
            self.path.append(coef)
        return row

    def columns(self, names: Sequence[str]) -> dict[str, Array]:
        """Return the table, with a column for each coefficient if the path was kept."""
        titles = ["iteration", "loss", "gradient_norm", "seconds"]
        titles += [PATH_PREFIX + name for name in names]
        values = np.hstack([self.rows, self.path]) if self.path else np.array(self.rows)
        table: dict[str, Array] = dict(zip(titles, values.T.copy(), strict=True))
        if len(values) == self.iterations + 1:
            table["iteration"] = np.arange(len(values))
        if self.switched is not None:
            table[_SWITCHED] = (np.arange(len(values)) >= self.switched).astype(int)
        return table
