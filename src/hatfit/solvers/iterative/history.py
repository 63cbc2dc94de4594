"""The record of an iterative solver's progress."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from hatfit.numerics.types import Array, Vector

PATH_PREFIX = "coef_"  # A coefficient's column is its name after this.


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
    """A row for the start, and one for each iteration."""

    began: float
    rows: list[tuple[float, float, float]] = field(default_factory=list)
    path: list[Vector] = field(default_factory=list)

    def add(self, loss: float, gradient_norm: float) -> tuple[float, float, float]:
        """Add a row, and return it with its time."""
        self.rows.append((loss, gradient_norm, perf_counter() - self.began))
        return self.rows[-1]

    def columns(self, names: Sequence[str]) -> dict[str, Array]:
        """Return the table, with a column for each coefficient if the path was kept."""
        titles = ["loss", "gradient_norm", "seconds"]
        values = np.array(self.rows)
        if self.path:
            titles += [PATH_PREFIX + name for name in names]
            values = np.hstack([values, self.path])
        table = zip(titles, values.T.copy(), strict=True)
        return {"iteration": np.arange(len(values)), **dict(table)}
