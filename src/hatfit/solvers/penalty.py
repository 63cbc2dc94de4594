"""Penalties: as the user asks for them, and as rows to add to the data's."""

from dataclasses import KW_ONLY, dataclass
from math import hypot, sqrt
from typing import Any, Literal

import numpy as np

from hatfit.arguments import invalid, is_number
from hatfit.numerics.types import Floats, Vector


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


@dataclass(frozen=True, slots=True, eq=False)
class PenaltyBlock:
    """The term λ ‖Lβ‖², where β is some of the user's coefficients of Φ.

    Attributes
    ----------
    columns
        Where those coefficients stand in [1 Φ].
    rows
        L: a matrix, a vector for its diagonal, or None for the identity.
    """

    name: str
    columns: range
    rows: Floats | None
    strength: float

    def applied(self, coef: Floats) -> Floats:
        """Return √λ Lβ for the coefficients of [1 Φ], which lie along the last axis."""
        own, rows = coef[..., self.columns.start : self.columns.stop], self.rows
        if rows is not None:
            own = own * rows if rows.ndim == 1 else np.einsum("...j,ij->...i", own, rows)
        return np.asarray(sqrt(self.strength) * own)


@dataclass(frozen=True, slots=True, eq=False)
class Penalty:
    """What is added to Σ w r²: blocks of rows, each with a strength of its own."""

    blocks: tuple[PenaltyBlock, ...]

    @staticmethod
    def of_ridge(predictors: int, strength: float, scales: Vector | None) -> "Penalty | None":
        """Return λ ‖β‖² on all of Φ, with each coefficient times its scale. None stands for 0."""
        if not strength or predictors == 1:
            return None
        return Penalty((PenaltyBlock("ridge", range(1, predictors), scales, float(strength)),))

    @property
    def ridge(self) -> float:
        """The strength of its ridge, or zero."""
        return sum((block.strength for block in self.blocks if block.name == "ridge"), 0.0)

    @property
    def standardized(self) -> bool:
        """Whether it has a ridge on standardised columns."""
        return any(block.name == "ridge" and block.rows is not None for block in self.blocks)

    def norm(self, coef: Vector) -> float:
        """Return the root of the penalty on the coefficients of [1 Φ]. Aliased ones count as 0."""
        known = np.where(np.isnan(coef), 0.0, coef)
        return hypot(*(term for block in self.blocks for term in block.applied(known).tolist()))
