"""All that a call asks of the coefficients, beyond fitting the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from hatfit.design.design import Design
from hatfit.solvers.penalty import PriorRows, Ridge, penalty_of
from hatfit.solvers.solution import Solution

Constrain: TypeAlias = Callable[[Design, Sequence[Solution]], Sequence[Solution]]


@dataclass(frozen=True, slots=True, eq=False)
class Restrictions:
    """The options that restrict the coefficients. It is false if there are none.

    A design may bring penalties of its own as well: see `Design.smooths`. `constraints` turns
    the free solutions into the constrained ones, from their factor alone.
    """

    ridge: Ridge | None = None
    prior: PriorRows | None = None
    constraints: Constrain | None = None

    @staticmethod
    def of(ridge: Any = 0.0, prior: PriorRows | None = None) -> "Restrictions":
        """Read the `ridge` option."""
        return Restrictions(penalty_of(ridge), prior)

    def __bool__(self) -> bool:
        return not (self.ridge is None and self.prior is None and self.constraints is None)
