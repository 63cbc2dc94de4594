"""Ridge regression as least squares with more rows: √λ·eⱼ for each coefficient, and no ones.

So it climbs the steps of the direct solver, and is as accurate.
"""

from dataclasses import dataclass, replace
from math import hypot, isnan, nan, sqrt

import numpy as np

from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import added, matmul
from hatfit.numerics.types import Spread, Vector
from hatfit.solvers import direct
from hatfit.solvers.direct import Layout, Passes
from hatfit.solvers.passes import Columns, Summed
from hatfit.solvers.penalized.combinations import exact_norms, norms
from hatfit.solvers.penalized.penalty_rows import PenaltyRows
from hatfit.solvers.solution import Solution


def solve(
    layout: Layout, rows: Summed, strength: float, standardize: bool, *, plain: bool = False
) -> list[Solution]:
    """Return the solution for each response, under a penalty that may be zero.

    With `plain`, the first pass was summed in float64, and is made again if that does not suffice.
    """
    if not strength or layout.predictors == 1:
        return direct.solve(layout, rows)
    penalty = _penalty(layout, rows.first, strength, standardize)
    both = _Penalised(rows, penalty, plain)
    found = direct.solve(
        Columns.taken_as_exact(layout), both, direct.PLAIN if plain else direct.EXACT
    )
    residuals = [_less_penalty(each, penalty) for each in found]
    if any(map(isnan, residuals)):
        matrix = residual_rows(found, layout.size)
        residuals = exact_norms(rows.first, rows, matrix, 2.0**-52).tolist()
    return [_of_the_data(*pair, penalty) for pair in zip(found, residuals, strict=True)]


def minimisers(
    layout: Layout, rows: Summed, strength: float, standardize: bool, whole: Gram | None = None
) -> list[Solution]:
    """Return the same coefficients, with sums of squares that still count the penalty's rows.

    Columns are standardised as in these rows, or as in the `whole` that they are part of.
    """
    if not strength or layout.predictors == 1:
        return direct.solve(layout, rows)
    penalty = _penalty(layout, whole or rows.first, strength, standardize)
    return direct.solve(Columns.taken_as_exact(layout), _Penalised(rows, penalty))


def solve_gram(layout: Layout, gram: Gram, strength: float, standardize: bool) -> list[Solution]:
    """Solve from a Gram matrix alone, as `direct.solve_gram` does."""
    if not strength or layout.predictors == 1:
        return direct.solve_gram(layout, gram)
    penalty = _penalty(layout, gram, strength, standardize)
    found = direct.solve_gram(Columns.taken_as_exact(layout), gram.merged(penalty.gram()))
    residuals, errors = norms(gram, residual_rows(found, layout.size))
    pairs = zip(found, np.where(errors > 1e-6, nan, residuals).tolist(), strict=True)
    return [_of_the_data(*pair, penalty) for pair in pairs]


def residual_rows(solutions: list[Solution], size: int) -> Stack:
    """Return the combinations of [1 Φ Y] that give each response's residuals."""
    return np.concatenate([each.residual_row(size, k) for k, each in enumerate(solutions)], axis=1)


def scales(layout: Layout, gram: Gram, standardize: bool) -> Vector:
    """Return what each of the user's coefficients of Φ is multiplied by in the penalty."""
    m = layout.predictors
    if not standardize:
        return np.ones(m - 1)
    columns = users_columns(layout)[:, 1:m]
    spread, size = norms(gram, columns, centred=layout.intercept)[0], norms(gram, columns)[0]
    return unless_constant(spread / gram.matrix[HIGH, 0, 0], size / gram.matrix[HIGH, 0, 0])


def unless_constant(spread: Vector, size: Vector) -> Vector:
    """Give a constant column the scale 1, so that its coefficient is penalised to zero."""
    return np.where(spread > 2.0**-80 * size, spread, 1.0)


def users_columns(layout: Layout) -> Stack:
    """Return each of the user's columns, one to a row, in terms of the working columns."""
    inverse = Double(np.eye(layout.size)).stacked()
    if layout.expansion is None:
        return inverse
    # The expansion is I − N with N strictly triangular, so its inverse is (I + N)(I + N²)(I + N⁴)…
    power = added(inverse, -layout.expansion)
    while power.any():
        inverse, power = added(inverse, matmul(inverse, power)), matmul(power, power)
    return inverse


def _penalty(layout: Layout, gram: Gram, strength: float, standardize: bool) -> PenaltyRows:
    return PenaltyRows(layout, float(strength), scales(layout, gram, True) if standardize else None)


@dataclass(frozen=True, slots=True)
class _Penalised:
    """The data's rows, and below them the penalty's."""

    data: Summed
    penalty: PenaltyRows
    plain: bool = False

    @property
    def spread(self) -> Spread:
        return self.data.spread

    def gram(self, *, exact: bool) -> Gram:
        data: Passes = self.data.passes if exact and self.plain else self.data
        return data.gram(exact=exact).merged(self.penalty.gram())

    def transformed_gram(self, matrix: Stack) -> Gram:
        return self.data.transformed_gram(matrix).merged(self.penalty.transformed_gram(matrix))

    def residual_products(self, matrix: Stack) -> Stack:
        return added(self.data.residual_products(matrix), self.penalty.residual_products(matrix))


def _penalty_norm(solution: Solution, penalty: PenaltyRows) -> float:
    terms = (penalty.roots * solution.coef[1:]).tolist()
    return hypot(*(term for term in terms if not isnan(term)))


def _less_penalty(solution: Solution, penalty: PenaltyRows) -> float:
    """Return the norm of the data's own residuals, or NaN if the subtraction would cost a bit."""
    both = solution.residual_norm
    share = _penalty_norm(solution, penalty) / both if both else nan
    return both * sqrt(1.0 - share * share) if share < 0.6 else nan


def _of_the_data(solution: Solution, residual: float, penalty: PenaltyRows) -> Solution:
    """Take the penalty's rows out of the sums of squares and out of the hat matrix's trace."""
    geometry = solution.geometry
    assert geometry is not None
    leverage = np.square(penalty.roots * geometry.unit_errors[1:]).sum(where=geometry.kept[1:])
    return replace(
        solution,
        residual_norm=residual,
        explained_norm=hypot(solution.explained_norm, _penalty_norm(solution, penalty)),
        ridge=penalty.strength,
        standardized=penalty.scales is not None,
        effective_rank=max(0.0, geometry.rank - float(leverage)),
    )
