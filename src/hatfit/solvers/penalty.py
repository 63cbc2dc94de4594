"""Penalties: as the user asks for them, and as rows to add to the data's."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from math import hypot, sqrt
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from hatfit.arguments import invalid, is_number
from hatfit.numerics.double import Double
from hatfit.numerics.types import Floats, Mask, Vector

if TYPE_CHECKING:
    from hatfit.design.design import Design


@dataclass(frozen=True)
class Ridge:
    """The penalty λ‖β‖² on all coefficients but the intercept.

    Parameters
    ----------
    strength
        λ; or ``"auto"`` to choose it by leave-one-out cross-validation; or ``"evidence"`` for the
        λ of greatest marginal likelihood.
    standardize
        Whether to penalise each coefficient times its column's standard deviation, so that the
        columns' units do not matter. Coefficients are reported in the user's units either way.

    Examples
    --------
    >>> Ridge(0.5, standardize=True)
    Ridge(strength=0.5, standardize=True)
    """

    strength: float | Literal["auto", "evidence"]
    _: KW_ONLY
    standardize: bool = False

    def __post_init__(self) -> None:
        strength = self.strength
        if not (is_number(strength, 0) or str(strength) in ("auto", "evidence")):
            raise invalid(
                "ridge", "a number from 0 up, 'evidence', 'auto' or hf.Ridge(...)", strength
            )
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
    """The term λ ‖L(β − m)‖², where β is some of the user's coefficients.

    Attributes
    ----------
    columns
        Where those coefficients stand in [1 Φ]. Only L's first row may touch the intercept.
    rows
        L: a matrix, a vector for its diagonal, or None for the identity.
    mean
        m, or None for zero.
    low
        What rounding to float64 left out of L.
    """

    name: str
    columns: range
    rows: Floats | None
    strength: float
    kind: Literal["ridge", "prior", "smooth"] = "ridge"
    mean: Double | None = None
    low: Floats | None = None

    @property
    def at(self) -> slice:
        """The columns, as an index."""
        return slice(self.columns.start, self.columns.stop)

    @property
    def definite(self) -> Mask:
        """Which of its columns have no part in a direction that goes unpenalised."""
        rows, width = self.rows, len(self.columns)
        if rows is not None and rows.ndim == 1:
            return np.asarray(rows != 0)
        if rows is None or self.kind == "smooth":
            return np.full(width, rows is None)
        touched = rows.any(axis=0)  # A prior's rows are independent.
        return np.asarray(touched & (np.count_nonzero(touched) == len(rows)))


class PriorRows(Protocol):
    """A Gaussian prior, which becomes rows once the columns are known."""

    def block(self, design: "Design") -> PenaltyBlock | None:
        """Return the block with LᵀL the inverse covariance and λ = 1, or None if all is flat."""


@dataclass(frozen=True, slots=True, eq=False)
class Penalty:
    """What is added to Σ w r²: a ridge, a prior, or the blocks of some smooths."""

    blocks: tuple[PenaltyBlock, ...]

    @staticmethod
    def of_ridge(predictors: int, strength: float, scales: Vector | None) -> "Penalty | None":
        """Return λ ‖β‖² on all of Φ, with each coefficient times its scale. None stands for 0."""
        if not strength or predictors == 1:
            return None
        return Penalty((PenaltyBlock("ridge", range(1, predictors), scales, float(strength)),))

    @property
    def kind(self) -> str:
        """The kind of all its blocks."""
        return self.blocks[0].kind

    @property
    def shrinks(self) -> bool:
        """Whether it biases ordinary coefficients, so that they have no tests."""
        return self.kind != "smooth"

    @property
    def ridge(self) -> float:
        """The strength of its ridge, or zero."""
        return self.blocks[0].strength if self.kind == "ridge" else 0.0

    @property
    def standardized(self) -> bool:
        """Whether it is a ridge on standardised columns."""
        return self.kind == "ridge" and self.blocks[0].rows is not None

    def norm(self, coef: Vector) -> float:
        """Return the root of the penalty on the coefficients of [1 Φ]. Aliased ones count as 0."""
        known, total = np.where(np.isnan(coef), 0.0, coef), 0.0
        for block in self.blocks:
            own = Double(known[block.at]) - block.mean if block.mean else Double(known[block.at])
            rows = own.high if block.rows is None else block.rows * own.high
            terms = rows.sum(axis=1) if rows.ndim == 2 else rows
            total = hypot(total, sqrt(block.strength) * hypot(*terms.tolist()))
        return total

    def with_strengths(self, strengths: Sequence[float]) -> "Penalty":
        """Return the same blocks with other strengths."""
        pairs = zip(self.blocks, strengths, strict=True)
        return Penalty(tuple(replace(block, strength=each) for block, each in pairs))
