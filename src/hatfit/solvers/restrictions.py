"""All that a call asks of the coefficients, beyond fitting the data."""

from dataclasses import dataclass
from typing import Any

from hatfit.solvers.penalty import PriorRows, Ridge, penalty_of


@dataclass(frozen=True, slots=True, eq=False)
class Restrictions:
    """The options that restrict the coefficients. It is false if there are none.

    A design may bring penalties of its own as well: see `Design.smooths`.
    """

    ridge: Ridge | None = None
    prior: PriorRows | None = None

    @staticmethod
    def of(ridge: Any = 0.0, prior: PriorRows | None = None) -> "Restrictions":
        """Read the `ridge` option."""
        return Restrictions(penalty_of(ridge), prior)

    def __bool__(self) -> bool:
        return self.ridge is not None or self.prior is not None


UNRESTRICTED = Restrictions()
