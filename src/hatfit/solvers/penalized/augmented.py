"""A penalised fit as least squares with more rows.

So it climbs the steps of the direct solver, and is as accurate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan, nan, sqrt

import numpy as np

from hatfit.engines.problem import Passes
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import added, matmul, times_transposed
from hatfit.numerics.types import ParallelMap, Vector
from hatfit.solvers import direct
from hatfit.solvers.direct import Layout, NormalEquations
from hatfit.solvers.passes import Columns
from hatfit.solvers.penalized.combinations import exact_norms, norms
from hatfit.solvers.penalized.rows import PenaltyRows, users_rows
from hatfit.solvers.penalty import Penalty
from hatfit.solvers.solution import Factorization, Solution, explained_norm


def augmented(equations: NormalEquations, penalty: Penalty | None) -> NormalEquations:
    """Return the equations of the data's rows, and below them the penalty's."""
    if penalty is None:
        return equations
    return _with_rows(equations, PenaltyRows(equations.layout, penalty))


def _with_rows(equations: NormalEquations, rows: PenaltyRows) -> NormalEquations:
    layout, gram, passes, step = equations
    precision = layout.precision.copy()
    for block in rows.penalty.blocks:  # The penalty tells these apart, however they were rounded.
        precision[block.at][block.definite] = 0.0
    columns = Columns(layout.size, layout.predictors, layout.intercept, precision, layout.expansion)
    return NormalEquations(columns, gram.merged(rows.gram()), passes and _Both(passes, rows), step)


def solve(equations: NormalEquations, penalty: Penalty | None) -> list[Solution]:
    """Return the solution for each response, with the sums of squares of the data alone."""
    if penalty is None:
        return direct.solve(equations)
    layout, gram, passes, _ = equations
    rows = PenaltyRows(layout, penalty)
    found = direct.solve(_with_rows(equations, rows))
    if penalty.kind == "ridge":
        penalties = [penalty.norm(each.coef) for each in found]
    else:  # Lβ cancels, so it needs all the digits of β.
        penalties = rows.norms(residual_rows(found, layout.size)).tolist()
    residuals = [_less(each.residual_norm, own) for each, own in zip(found, penalties, strict=True)]
    if passes is None or any(map(isnan, residuals)):
        residuals = data_norms(equations, found)
    if penalty.kind == "prior":
        responses = Double(np.eye(layout.size)[layout.predictors :]).stacked()
        totals = norms(gram, responses, centred=layout.intercept)[0]
        explained = np.array(list(map(explained_norm, totals, np.fmax(residuals, 0.0))))
    else:
        explained = np.hypot([each.explained_norm for each in found], penalties)
    assert found[0].factorization is not None
    trace = effective_rank(found[0].factorization, penalty)
    return [
        each._replace(
            residual_norm=residual, explained_norm=own, penalty=penalty, effective_rank=trace
        )
        for each, residual, own in zip(found, residuals, explained.tolist(), strict=True)
    ]


def data_norms(equations: NormalEquations, solutions: Sequence[Solution]) -> list[float]:
    """Return each response's √RSS without the penalty, or NaN if one pass cannot tell it."""
    layout, gram, passes, _ = equations
    rows = residual_rows(solutions, layout.size)
    if passes is not None:
        return list(exact_norms(gram, passes, rows, 2.0**-52).tolist())
    measured, errors = norms(gram, rows)
    return list(np.where(errors > 1e-6, nan, measured).tolist())


def remeasured(equations: NormalEquations, constrained: Sequence[Solution]) -> list[Solution]:
    """Give constrained solutions the data's own sums of squares, if they have a penalty.

    The factor holds its rows too, and a strong one swamps the data's share of the excess.
    """
    found = list(constrained)
    norms = data_norms(equations, found) if any(each.penalty for each in found) else []
    for k, (own, norm) in enumerate(zip(found, norms, strict=False)):
        if own.penalty and own.binding:
            explained = explained_norm(own.binding.free.total_norm, norm)
            found[k] = own._replace(residual_norm=norm, explained_norm=explained)
    return found


def effective_rank(factorization: Factorization, penalty: Penalty) -> float:
    """Return the trace of the hat matrix: the rank, less the leverage of the penalty's rows."""
    return max(0.0, float(column_edf(factorization, penalty).sum()))


def column_edf(factorization: Factorization, penalty: Penalty) -> Vector:
    """Return the effective degrees of freedom of each of [1 Φ]: the diagonal of I − (G + S)⁻¹S."""
    kept, m = factorization.kept, len(factorization.kept)
    edf = kept.astype(float)
    for block in penalty.blocks:
        if block.rows is None or block.rows.ndim == 1:
            errors = np.where(factorization.estimable, factorization.unscaled_se, 0.0)[block.at]
            errors = errors if block.rows is None else errors * block.rows
            edf[block.at] -= np.square(sqrt(block.strength) * errors)
        else:
            width, rows = len(block.columns), users_rows(block, m, m)[:, :, block.at]
            inverse = factorization.user_inverse[:, kept, block.at]
            image = matmul(times_transposed(inverse, rows, width), Double(*rows).stacked())
            edf[block.at] -= (image[HIGH, :, :width] * inverse[HIGH]).sum(axis=0)
    return edf


def ridge_penalty(layout: Layout, gram: Gram, strength: float, standardize: bool) -> Penalty | None:
    """Return a ridge penalty, perhaps on columns that are standardised as in a Gram matrix."""
    scaled = standardize and strength and layout.predictors > 1
    return Penalty.of_ridge(
        layout.predictors, strength, scales(layout, gram, True) if scaled else None
    )


def residual_rows(solutions: Sequence[Solution], size: int) -> Stack:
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


@dataclass(frozen=True, slots=True)
class _Both:
    """The passes over the data's rows and the penalty's."""

    data: Passes
    penalty: PenaltyRows

    @property
    def parallel(self) -> ParallelMap:
        return self.data.parallel

    def transformed_gram(self, matrix: Stack) -> Gram:
        return self.data.transformed_gram(matrix).merged(self.penalty.transformed_gram(matrix))

    def residual_products(self, matrix: Stack) -> Stack:
        return added(self.data.residual_products(matrix), self.penalty.residual_products(matrix))


def _less(both: float, penalty: float) -> float:
    """Return the norm of the data's own residuals, or NaN if the subtraction would cost a bit."""
    share = penalty / both if both else nan
    return both * sqrt(1.0 - share * share) if share < 0.6 else nan
