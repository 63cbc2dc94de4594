"""The closed-form solution, computed with as much precision as the data demands and no more.

1. Wide data has its products summed in float64 within each block, and data on a device has them
   summed there. Other data goes to step 2.
2. If that cannot give the standard errors, the products are summed in double-double.
3. If even that cannot, the columns are made nearly orthonormal with the factor so far, and their
   products are summed again.

If the factor is good but a coefficient or the residual is not, a cheap pass corrects them.
"""

from dataclasses import dataclass, replace
from math import inf, log10
from typing import NamedTuple, Protocol

import numpy as np

from hatfit.engines.cross_products import CrossProducts
from hatfit.engines.problem import Passes, Problem
from hatfit.errors import DataError
from hatfit.machine import usable_memory
from hatfit.numerics import error_bounds
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.double import Double
from hatfit.numerics.factor import BLUR, FLOOR, REMAINDER, Factor, factorise
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import added, matmul, times_transposed
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.solution import Factorization, Solution

MOST_DIGITS = 15.0
CELL_BYTES = 8 * 16  # The solver's matrices take so much memory for each pair of columns.

# The largest estimated relative errors in the covariance with which steps 1 and 2 are accepted.
_PLAIN_TOLERANCE, EXACT_TOLERANCE = 2e-13, 2e-15
_MOST_CORRECTIONS = 3
_SMALLEST = 1e-308


@dataclass(frozen=True, slots=True)
class Step:
    """How a Gram matrix is summed and factored, and the error that then needs no correction."""

    exact_sums: bool
    exact_factor: bool
    tolerance: float = 0.0


PLAIN, EXACT = Step(False, False), Step(True, True)
# A device's sums have more digits than a factor in float64 would keep, and a correction there
# costs more than they did.
ON_DEVICE = Step(False, True, 1e-13)


class InconclusiveError(Exception):
    """A quick way to solve cannot vouch for its answer, so the next one must be tried."""


class Layout(Protocol):
    """The columns of [1 Φ Y]. A `Design` is one, and explains each attribute."""

    @property
    def size(self) -> int: ...  # noqa: D102

    @property
    def predictors(self) -> int: ...  # noqa: D102

    @property
    def intercept(self) -> bool: ...  # noqa: D102

    @property
    def precision(self) -> Vector: ...  # noqa: D102

    @property
    def expansion(self) -> Stack | None: ...  # noqa: D102


class NormalEquations(NamedTuple):
    """A Gram matrix, and the way back to its rows unless they were seen only once."""

    layout: Layout
    gram: Gram
    passes: Passes | None
    step: Step = EXACT


def _memory(size: int) -> tuple[int, float]:
    """Return the bytes that the matrices of so many columns need, and those that there are."""
    if size <= 2000:
        return 0, inf
    return CELL_BYTES * size * size, usable_memory()


def fits_in_memory(size: int) -> bool:
    """Tell whether this machine can hold the matrices of so many columns."""
    needed, memory = _memory(size)
    return needed <= memory


def summed(problem: Problem, step: Step = EXACT) -> tuple[Problem, CrossProducts, NormalEquations]:
    """Make the first pass, after which the problem knows its sample."""
    require_memory(problem.design.size)
    if step is not ON_DEVICE:
        sums = problem.cross_products(exact=step.exact_sums)
        problem = problem.after(sums)
        passes: Passes = problem
    elif problem.device is not None and (found := problem.device.summed(problem)):
        sums, passes = found
        problem = replace(problem.after(sums), device=problem.device)
    else:
        raise InconclusiveError
    assert sums.gram is not None
    return problem, sums, NormalEquations(problem.design, sums.gram, passes, step)


def require_memory(size: int) -> None:
    """Refuse a problem whose matrices would not fit, before any is allocated."""
    needed, memory = _memory(size)
    if needed > memory:
        raise DataError(
            f"the design has {size - 2:,} columns, too wide for memory: the direct solver "
            f"needs {needed / 1e9:,.0f} GB, and this machine has {memory / 1e9:,.0f} GB.\n"
            '  Use fewer columns, or solver="cg".'
        )


def solve(equations: NormalEquations) -> list[Solution]:
    """Return the least-squares solution for each response."""
    layout, gram, passes, step = equations
    factor = factorise(
        gram,
        layout.predictors,
        layout.precision,
        intercept=layout.intercept,
        exact=step.exact_factor,
        parallel=map if passes is None else passes.parallel,
    )
    if passes is None:
        return _from_sums_alone(layout, factor, gram.rows)
    if not step.exact_sums and factor.amplification**2 > _PLAIN_TOLERANCE:
        raise InconclusiveError
    if step.exact_sums and factor.amplification**2 > EXACT_TOLERANCE:
        factor = _orthonormalised(layout, factor, passes)
    user_inverse, found = _appraised(layout, factor)
    for _ in range(_MOST_CORRECTIONS):
        if not any(found[1:, error_bounds.IMPROVABLE].tolist()) or _suffices(found, step.tolerance):
            break
        _correct(factor, passes)
        user_inverse, found = _appraised(layout, factor)
    return _solutions(factor, user_inverse, found)


def _suffices(found: Matrix, tolerance: float) -> bool:
    """Tell whether every coefficient and residual norm is known to within a tolerance."""
    errors = found[1:, [error_bounds.COEF_ERROR, error_bounds.RESIDUAL_ERROR]]
    return bool(errors.max() < tolerance and found[1:, error_bounds.RESIDUAL].all())


def _from_sums_alone(layout: Layout, factor: Factor, rows: int) -> list[Solution]:
    """Read what one pass gives. See `Solution.digits` for how far that goes.

    A residual norm with fewer than 6 digits is NaN, and does not count against the others.
    """
    user_inverse, found = _appraised(layout, factor)
    lost = found[:, error_bounds.RESIDUAL_ERROR] > 1e-6
    if rows > np.count_nonzero(factor.kept):  # A residual may be hidden in the sums' rounding.
        blurred = (factor.report[BLUR] > factor.report[FLOOR])[factor.predictors : factor.size]
        lost[1:] |= blurred & (found[1:, error_bounds.RESIDUAL] == 0)
    found[lost, error_bounds.RESIDUAL], found[lost, error_bounds.RESIDUAL_ERROR] = np.nan, 0.0
    return _solutions(factor, user_inverse, found)


def _orthonormalised(layout: Layout, first: Factor, passes: Passes) -> Factor:
    """Factor the columns as the first factor combines them, and compose the two factors."""
    size, m = first.size, first.predictors
    inverse, root = first.inverse[:, :size].copy(), first.root[:, :size].copy()
    # The ones and the residuals are not normalised, so they pass through both matrices unchanged.
    if layout.intercept:
        root[:, :1] = (Double.rows_of(root[:, :1], size) * Double(*inverse[:, 0, :1])).stacked()
    for j in (0, *range(m, size)):
        inverse[:, j, j] = root[:, j, j] = 1.0, 0.0
    used = inverse.copy()
    used[:, :m][:, ~first.kept] = 0.0
    gram = passes.transformed_gram(used[:, 1:])
    second = factorise(gram, m, np.full(size, 2.0**-52), intercept=layout.intercept)
    report = second.report.copy()
    report[FLOOR] += first.report[FLOOR]
    return replace(
        second,
        root=matmul(second.root[:, :size], root),
        inverse=matmul(second.inverse[:, :size], inverse),
        report=report,
        perturbation=first.perturbation,
    )


def _correct(factor: Factor, passes: Passes) -> None:
    """Take a Newton step from exact residuals, which are smaller than the responses were."""
    size, m = factor.size, factor.predictors
    root, inverse, report = factor.root, factor.inverse, factor.report
    sizes = report[REMAINDER, m:size] + report[BLUR, m:size] + report[FLOOR, m:size]
    units = np.ldexp(1.0, np.frexp(sizes)[1])[:, None]  # Products with these stay in range.
    with np.errstate(over="ignore"):  # The coefficients are then refused as out of range.
        residuals = inverse[:, m:size] / units
    products = passes.residual_products(residuals)
    effects = times_transposed(products, inverse[:, :m], m)
    effects[:, :, :m] *= factor.kept
    inverse[:, m:size] = added(inverse[:, m:size], -units * matmul(effects[:, :, :m], inverse))
    root[:, :m, m:size] = added(root[:, :m, m:size], (units * effects)[:, :, :m].transpose(0, 2, 1))
    removed = np.square(effects[HIGH]).sum(axis=1)
    squares = np.maximum(products[:, :, size].sum(axis=0) - removed, 0.0)
    report[REMAINDER, m:size] = units[:, 0] * np.sqrt(squares)
    report[BLUR, m:size] = units[:, 0] * np.sqrt(removed) * max(factor.amplification, 3e-8)
    for y in range(m, size):
        root[:, y, y] = report[REMAINDER, y], 0.0


def _appraised(layout: Layout, factor: Factor) -> tuple[Stack, Matrix]:
    inverse = factor.inverse
    if layout.expansion is not None:
        inverse = _without_aliased(matmul(inverse[:, : factor.size], layout.expansion), factor)
    return inverse, error_bounds.appraise(factor, inverse)


def _without_aliased(inverse: Stack, factor: Factor) -> Stack:
    """Rewrite combinations to avoid aliased columns, which a centred power may expand into."""
    for j in np.flatnonzero(~factor.kept)[::-1]:
        if j and inverse[HIGH, j + 1 :, j].any():
            inverse[:, j + 1 :] = added(
                inverse[:, j + 1 :], matmul(-inverse[:, j + 1 :, j : j + 1], inverse[:, j : j + 1])
            )
    return inverse


def _solutions(factor: Factor, user_inverse: Stack, found: Matrix) -> list[Solution]:
    m = factor.predictors
    inverse = factor.inverse[:, :m]
    user = inverse if user_inverse is factor.inverse else user_inverse[:, :m]
    factorization = Factorization(
        factor.kept, factor.root[:, :m], inverse, user, found[0, :m], factor.amplification
    )
    covariance_error = 0.5 * factor.amplification**2 + factor.perturbation
    solutions = []
    for y in range(m, factor.size):
        row = found[1 + y - m]
        residual, explained, *errors, _ = row[m:].tolist()
        _require_in_range(row[:m], factorization, residual + explained)
        error = max(covariance_error, *errors, 10**-MOST_DIGITS)
        digits = round(max(0.0, -10 * log10(error))) / 10
        negated = factor.inverse[:, y : y + 1]
        solutions.append(Solution(row[:m], negated, residual, explained, digits, factorization))
    return solutions


def _require_in_range(coef: Vector, factorization: Factorization, spread: float) -> None:
    """Refuse coefficients that overflowed or underflowed: the residuals depend on them."""
    sizes = list(map(abs, coef.tolist()))
    if min(sizes) > _SMALLEST and sum(sizes) < inf:  # A NaN spoils the sum.
        return  # The usual case, which a small fit must not pay microseconds for.
    finest = float(np.fmin.reduce(factorization.unscaled_se, initial=inf, where=factorization.kept))
    lost = np.count_nonzero(np.isfinite(coef)) < factorization.rank or finest == inf
    if factorization.rank and (lost or (spread and finest * spread < _SMALLEST)):
        raise DataError(
            "a coefficient is too large or too small for float64, which holds 1e-308 to 1e308.\n"
            "  Change the units of the response or of the inputs."
        )
