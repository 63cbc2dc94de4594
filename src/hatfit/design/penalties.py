"""The penalties that a design brings of its own."""

from dataclasses import dataclass

from hatfit.numerics.types import Matrix


@dataclass(frozen=True, eq=False)
class SmoothPenalty:
    """The roughness of one smooth, Σ λₖ ‖Lₖβ‖², whose strengths λₖ the fit chooses.

    Attributes
    ----------
    columns
        Where its coefficients β stand in [1 Φ].
    roots
        Each Lₖ, at any scale. A tensor product has one for each margin.
    """

    name: str
    columns: range
    roots: tuple[Matrix, ...]
