"""The ridge penalty, as the user asks for it."""

from dataclasses import KW_ONLY, dataclass
from math import inf
from numbers import Real
from reprlib import repr as brief
from typing import Literal

from hatfit.errors import OptionError


@dataclass(frozen=True)
class Ridge:
    """The penalty λ‖β‖² on all coefficients but the intercept.

    Parameters
    ----------
    strength
        λ, or ``"auto"`` to choose it by leave-one-out cross-validation.
    standardize
        Whether to penalise each coefficient times its column's standard deviation, so that the
        columns' units do not matter. Coefficients are reported in the user's units either way.

    Examples
    --------
    >>> Ridge(0.5, standardize=True)
    Ridge(strength=0.5, standardize=True)
    """

    strength: float | Literal["auto"]
    _: KW_ONLY
    standardize: bool = False

    def __post_init__(self) -> None:
        strength = self.strength
        is_number = isinstance(strength, Real) and not isinstance(strength, bool)
        if not (0 <= float(strength) < inf if is_number else str(strength) == "auto"):
            raise OptionError(
                f"ridge must be a number from 0 up, 'auto' or hf.Ridge(...), not {brief(strength)}."
            )
        if not isinstance(self.standardize, bool):
            raise OptionError(f"standardize must be True or False, not {brief(self.standardize)}.")


def penalty_of(ridge: object) -> Ridge | None:
    """Read the `ridge` option. No penalty gives None."""
    if type(ridge) is float and ridge == 0.0:
        return None
    penalty = ridge if isinstance(ridge, Ridge) else Ridge(ridge)  # type: ignore[arg-type]
    return None if penalty.strength == 0 else penalty
