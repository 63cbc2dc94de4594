"""Linear constraints, and the solutions that hold some of them as equations."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import copysign, hypot, log10, sqrt

import numpy as np

from hatfit.numerics.double import Double
from hatfit.numerics.gram import ROUNDING
from hatfit.numerics.types import Indices, Mask, Vector
from hatfit.solvers.constrained.equalities import Plane, times
from hatfit.solvers.direct import MOST_DIGITS
from hatfit.solvers.penalized.augmented import effective_rank
from hatfit.solvers.solution import Binding, Solution


@dataclass(frozen=True, eq=False)
class Constraints:
    """The conditions Aβ ≥ b on the working coefficients, of which some are `equal`ities.

    Attributes
    ----------
    names
        Each as it is shown.
    columns, values
        For one that is about a single coefficient of the user's: its column, and the value that it
        has where the constraint binds. For others the column is −1.
    """

    names: Sequence[str]
    rows: Double
    limits: Double
    equal: Mask
    columns: Indices
    values: Vector


def on_plane(
    plane: Plane,
    constraints: Constraints,
    active: Mask,
    working: Double,
    excess: Double,
    free: Sequence[Solution],
) -> list[Solution]:
    """Return the solutions with these `working` coefficients, and this `excess` over free ones.

    Their sums of squares hold only without a penalty.
    """
    factorization, expansion, m = (
        plane.factorization,
        plane.design.expansion,
        plane.design.predictors,
    )
    user = working if expansion is None else times(working, Double.rows_of(expansion[:, :m], m))
    coefs, single = np.where(factorization.estimable, user.high, np.nan), constraints.columns >= 0
    coefs[:, constraints.columns[active & single]] = constraints.values[active & single]
    moves = np.hypot.reduce(excess.high, axis=1, initial=0.0)

    # The factor's own error moves the fit by a share of how far it goes, and so each coefficient.
    terms = np.abs(working.high) @ np.hypot.reduce(plane.root.high, initial=0.0)
    slack = np.nan_to_num(factorization.amplification) ** 2 * moves + ROUNDING * terms
    errors = slack[:, None] * factorization.unscaled_se
    coefs[np.abs(coefs) <= errors] = 0.0
    relative = np.divide(errors, np.abs(coefs), out=np.zeros_like(errors), where=coefs != 0)
    worst = np.fmax.reduce(relative, axis=1, initial=10**-MOST_DIGITS)
    moves[moves <= slack] = 0.0

    negated, names, equal = (-working).stacked(), tuple(constraints.names), constraints.equal
    solutions = []
    for k, (each, move) in enumerate(zip(free, moves.tolist(), strict=True)):
        trace = effective_rank(factorization, each.penalty) if each.penalty else None
        solutions.append(
            each._replace(
                coef=coefs[k],
                negated=negated[:, k : k + 1],
                residual_norm=hypot(each.residual_norm, move),
                explained_norm=_root_of_difference(each.explained_norm, move),
                digits=max(0.0, round(min(-log10(worst[k]), max(each.digits, 13.0)), 1)),
                factorization=factorization,
                effective_rank=trace,
                binding=Binding(names, equal, active, each),
            )
        )
    return solutions


def _root_of_difference(a: float, b: float) -> float:
    """Return √(a² − b²), where a negative number stands for the root of minus its square."""
    if (a < 0) != (b < 0):
        return copysign(hypot(a, b), a)
    return copysign(sqrt(abs(a - b)) * sqrt(abs(a + b)), a - b)
