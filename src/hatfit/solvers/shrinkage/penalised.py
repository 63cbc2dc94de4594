"""Ridge regression as least squares with more rows: √λ·eⱼ for each coefficient, and no ones.

So it climbs the steps of the direct solver, and is as accurate.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from math import hypot, nan, sqrt

import numpy as np

from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import added, matmul
from hatfit.numerics.types import Vector
from hatfit.solvers import direct
from hatfit.solvers.direct import Layout, Passes
from hatfit.solvers.passes import Columns, Held, Summed
from hatfit.solvers.shrinkage.combinations import exact_norms, norms
from hatfit.solvers.solution import Solution


def solve(layout: Layout, rows: Summed, strength: float, standardize: bool) -> list[Solution]:
    """Return the solution for each response, under a penalty that may be zero."""
    found = minimisers(layout, rows, strength, standardize)
    if not strength or layout.predictors == 1:
        return found
    roots = sqrt(strength) * scales(layout, rows.first, standardize)
    residuals = exact_norms(rows.first, rows, residual_rows(found, layout.size), 2.0**-52)
    pairs = zip(found, residuals.tolist(), strict=True)
    return [_of_the_data(*pair, roots, strength, standardize) for pair in pairs]


def minimisers(
    layout: Layout, rows: Summed, strength: float, standardize: bool, whole: Gram | None = None
) -> list[Solution]:
    """Return the same coefficients, with sums of squares that still count the penalty's rows.

    Columns are standardised as in these rows, or as in the `whole` that they are part of.
    """
    if not strength or layout.predictors == 1:
        return direct.solve(layout, rows)
    roots = _roots(layout, whole or rows.first, strength, standardize)
    return direct.solve(Columns.taken_as_exact(layout), _Penalised(rows, _rows(layout, roots)))


def solve_gram(layout: Layout, gram: Gram, strength: float, standardize: bool) -> list[Solution]:
    """Solve from a Gram matrix alone, as `direct.solve_gram` does."""
    if not strength or layout.predictors == 1:
        return direct.solve_gram(layout, gram)
    roots = _roots(layout, gram, strength, standardize)
    both = gram.merged(_rows(layout, roots).gram().uncentred())
    found = direct.solve_gram(Columns.taken_as_exact(layout), both)
    residuals, errors = norms(gram, residual_rows(found, layout.size))
    pairs = zip(found, np.where(errors > 1e-6, nan, residuals).tolist(), strict=True)
    return [_of_the_data(*pair, roots.high, strength, standardize) for pair in pairs]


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


def _roots(layout: Layout, gram: Gram, strength: float, standardize: bool) -> Double:
    """Return the root of each coefficient's penalty."""
    high, count = sqrt(strength), layout.predictors - 1
    low = float(Fraction(strength) / Fraction(high) - Fraction(high)) / 2  # Newton's step.
    roots = Double(np.full(count, high), np.full(count, low))
    return roots * Double(scales(layout, gram, standardize)) if standardize else roots


def _rows(layout: Layout, roots: Double) -> Held:
    """Return the penalty's rows. Each takes a user's coefficient from the working ones."""
    size, m = layout.size, layout.predictors
    if layout.expansion is None:
        rows = roots.rearranged(lambda part: np.eye(m - 1, size - 1) * part[:, None])
    else:
        rows = Double.columns_of(layout.expansion[:, 1:size], m)[1:] * roots[:, None]
    return Held(lambda: [Block(m - 1, [rows])])


@dataclass(frozen=True, slots=True)
class _Penalised:
    """The data's rows, and below them the penalty's, whose column of ones is zero."""

    data: Passes
    penalty: Held

    def gram(self, *, exact: bool) -> Gram:
        return self.data.gram(exact=exact).merged(self.penalty.gram().uncentred())

    def transformed_gram(self, matrix: Stack) -> Gram:
        extra = self.penalty.transformed_gram(_without_ones(matrix))
        return self.data.transformed_gram(matrix).merged(extra.uncentred())

    def residual_products(self, matrix: Stack) -> Stack:
        extra = self.penalty.residual_products(_without_ones(matrix))
        return added(self.data.residual_products(matrix), _without_ones(extra))


def _without_ones(matrix: Stack) -> Stack:
    matrix = matrix.copy()
    matrix[:, :, 0] = 0.0
    return matrix


def _of_the_data(
    solution: Solution, residual: float, roots: Vector, strength: float, standardize: bool
) -> Solution:
    """Take the penalty's rows out of the sums of squares and out of the hat matrix's trace."""
    assert solution.geometry is not None
    penalty = hypot(*np.nan_to_num(roots * solution.coef[1:]))
    leverage = np.nansum(np.square(roots * solution.geometry.unit_errors[1:]))
    return replace(
        solution,
        residual_norm=residual,
        explained_norm=hypot(solution.explained_norm, penalty),
        ridge=float(strength),
        standardized=standardize,
        effective_rank=max(0.0, solution.geometry.rank - float(leverage)),
    )
