"""The ridge penalty, as the user asks for it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from hatfit.arguments import invalid, is_number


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
        if not (is_number(strength, 0) or str(strength) == "auto"):
            raise invalid("ridge", "a number from 0 up, 'auto' or hf.Ridge(...)", strength)
        if not isinstance(self.standardize, bool):
            raise invalid("standardize", "True or False", self.standardize)


def penalty_of(ridge: Any) -> Ridge | None:
    """Read the `ridge` option. No penalty gives None."""
    if type(ridge) is float and ridge == 0.0:
        return None
    penalty = ridge if isinstance(ridge, Ridge) else Ridge(ridge)
    return None if penalty.strength == 0 else penalty
