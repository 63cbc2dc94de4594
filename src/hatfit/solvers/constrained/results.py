"""Linear constraints, and the solutions that hold some of them as equations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hatfit.numerics.double import Double
from hatfit.numerics.gram import ROUNDING
from hatfit.numerics.types import Indices, Mask, Vector
from hatfit.solvers.constrained.equalities import Plane, times
from hatfit.solvers.direct import MOST_DIGITS
from hatfit.solvers.penalized.augmented import effective_rank
from hatfit.solvers.solution import Binding
from hatfit.solvers.stacked import StackedSolutions

_NEGLIGIBLE = 2.0**-80  # As a share of its terms, no float64 data can ask for so small a move.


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
    free: StackedSolutions,
    places: Indices,
) -> StackedSolutions:
    """Return some responses' solutions, given their `working` coefficients and their `excess`.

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
    sizes = np.abs(working.high) * np.hypot.reduce(plane.root.high, initial=0.0)
    terms = sizes.sum(axis=1)
    slack = np.nan_to_num(factorization.amplification) ** 2 * moves + ROUNDING * terms
    errors = slack[:, None] * factorization.unscaled_se
    coefs[np.abs(coefs) <= errors] = 0.0
    relative = np.divide(errors, np.abs(coefs), out=np.zeros_like(errors), where=coefs != 0)
    worst = np.fmax.reduce(relative, axis=1, initial=10**-MOST_DIGITS)
    moves[moves <= slack + _NEGLIGIBLE * terms] = 0.0

    record, least = free.record(places[0]), free.residual_norm[places]
    residuals = np.hypot(least, moves)
    # Constraints can bring back an aliased column, of which the factor lacks the rounding.
    lacking = sizes @ (plane.design.precision[:m] * ~plane.free.kept)
    worst = np.fmax(worst, lacking / np.where(residuals > 0, residuals, np.inf))
    trace = effective_rank(factorization, record.penalty) if record.penalty else None
    explained = _root_of_difference(free.explained_norm[places], moves)
    digits = np.minimum(-np.log10(worst), free.digits[places].clip(13.0)).round(1).clip(0.0)
    binding = Binding(tuple(constraints.names), constraints.equal, active, record)
    record = record._replace(factorization=factorization, effective_rank=trace, binding=binding)
    negated, which = (-working).stacked()[:, :, :m], np.zeros(len(places), np.int64)
    return StackedSolutions([record], coefs, negated, residuals, explained, digits, which)


def _root_of_difference(a: Vector, b: Vector) -> Vector:
    """Return √(a² − b²), where a negative number stands for the root of minus its square."""
    alike = np.copysign(np.sqrt(np.abs(a - b)) * np.sqrt(np.abs(a + b)), a - b)
    return np.where((a < 0) == (b < 0), alike, np.copysign(np.hypot(a, b), a))
