"""Reading coefficients off a factor, and judging how many of their digits are right."""

import numpy as np

from hatfit.numerics.arithmetic import HIGH, LOW, Stack, add_product, entry, scaled
from hatfit.numerics.compile import kernel, routine, variable
from hatfit.numerics.factor import BLUR, FLOOR, KEPT, REMAINDER, STATUS, Factor
from hatfit.numerics.simd import sqrt
from hatfit.numerics.types import Matrix

# What follows the coefficients in each response's row of the appraisal.
RESIDUAL, EXPLAINED, COEF_ERROR, RESIDUAL_ERROR, IMPROVABLE = range(-5, 0)

_LAST_DIGIT = 2.0**-52


def appraise(factor: Factor, user_inverse: Stack) -> Matrix:
    """Return a row of unit standard errors, then a row for each response.

    A response's row holds its coefficients, the norms of its residual and its explained part, the
    relative errors of those coefficients and of that residual, and whether another pass over the
    data could lessen them. A value that is zero to within a negligible error is made zero.
    """
    out = np.zeros((1 + factor.size - factor.predictors, factor.predictors + 5))
    errors = factor.amplification, factor.perturbation
    appraise_into(factor.root, user_inverse, factor.report, factor.predictors, *errors, out)
    return out


@kernel
def appraise_into(
    root: Stack,
    inverse: Stack,
    report: Matrix,
    predictors: int,
    amplification: float,
    perturbation: float,
    out: Matrix,
) -> None:
    """Write the result of `appraise` to `out`, which holds zeros."""
    for i in range(predictors):
        out[0, i] = _column_norm(inverse, report, i, i, predictors)
    for row in range(1, len(out)):
        y = predictors + row - 1
        residual, blur, floor = report[REMAINDER, y], report[BLUR, y], report[FLOOR, y]
        explained = _column_norm(root, report, y, variable(1), predictors)
        # Every coefficient is off by at most about `slack` times its unit standard error.
        slack = amplification * blur + floor + perturbation * residual
        negligible = slack <= 1e-20 * max(explained, residual, abs(root[HIGH, 0, y]))
        worst, unsure = 0.0, residual <= blur + floor
        for i in range(predictors):
            coefficient, error = -inverse[HIGH, y, i], slack * out[0, i]
            if report[STATUS, i] != KEPT:
                out[0, i] = out[row, i] = np.nan
            elif not (abs(coefficient) < np.inf and out[0, i] < np.inf):
                out[row, i], unsure = np.inf, True  # It or its error overflowed, so it is refused.
            elif abs(coefficient) > error or not negligible:
                out[row, i], worst = coefficient, max(worst, error / abs(coefficient))
            else:
                unsure = True
        if residual > blur + floor:
            out[row, RESIDUAL] = residual
            out[row, RESIDUAL_ERROR] = (
                0.5 * (blur / residual) * (blur / residual) + floor / residual
            )
        out[row, EXPLAINED] = explained if explained > slack else 0.0
        out[row, COEF_ERROR] = worst
        wanting = unsure or max(worst, out[row, RESIDUAL_ERROR]) > _LAST_DIGIT
        out[row, IMPROVABLE] = (
            wanting and blur * max(amplification, blur / (residual + blur)) > floor
        )


@routine
def _column_norm(matrix: Stack, report: Matrix, j: int, first: int, stop: int) -> float:
    """Return the norm of a column over the kept rows, without overflow and to the last digit."""
    largest = 0.0
    for k in range(first, stop):
        largest = max(largest, abs(matrix[HIGH, k, j]) * (report[STATUS, k] == KEPT))
    scale = 2.0**-600 if largest > 1e100 else 2.0**600 if largest < 1e-100 else 1.0
    squares = (0.0, 0.0)
    for k in range(first, stop):
        if report[STATUS, k] == KEPT:
            value = scaled(entry(matrix, k, j), scale)
            squares = add_product(squares, value, value)
    return sqrt(squares[HIGH] + squares[LOW]) / scale  # type: ignore[no-any-return]
