"""The minimum-norm solution of a rank-deficient problem: the limit of ridge as λ falls to zero."""

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import added, matmul
from hatfit.numerics.types import Floats, Matrix, Vector
from hatfit.solvers import direct
from hatfit.solvers.direct import Layout
from hatfit.solvers.passes import Blocks, Columns
from hatfit.solvers.penalized.dual import DualForm
from hatfit.solvers.solution import Factorization, Solution, Solved


def by_dual_form(problem: Problem) -> Solved:
    """Solve a wide problem in the span of its rows, where the minimum-norm solution lies."""
    dual = DualForm.of(problem, standardize=False, rounded=True)
    found = direct.solve(direct.summed(dual.problem)[2])
    factorization = found[0].factorization
    assert factorization is not None
    ranked = [each._replace(effective_rank=factorization.rank) for each in found]
    return Solved(dual.wide, dual.widened(ranked), dual_factorization=factorization)


def singular_values(factorization: Factorization) -> Vector:
    """Return the non-zero singular values of the weighted columns, centred beside an intercept."""
    kept = factorization.kept
    return np.asarray(
        np.linalg.svdvals(factorization.root[HIGH, 1:, 1 : len(kept)][kept[1:]]), float
    )


def minimum_norm(layout: Layout, solution: Solution) -> Vector:
    """Return the coefficients of [1 Φ] with the same fit and the least norm beyond the intercept.

    The first is NaN without an intercept. The rows are not read again.
    """
    assert solution.factorization is not None
    if solution.factorization.kept[1:].all():
        return solution.coef
    return np.asarray(minimum_norms(layout, solution.factorization, solution.negated)[0])


def minimum_norms(layout: Layout, factorization: Factorization, negated: Floats) -> Matrix:
    """Do the same for a panel of solutions that share a factorization with aliased columns."""
    m, aliased = layout.predictors, np.flatnonzero(~factorization.kept[1:]) + 1
    # Any combination that vanishes can be added. The best is itself a least-squares solution.
    rows = np.concatenate([factorization.inverse[:, aliased, :m], -negated[:, :, :m]], axis=1)
    rows = rows if layout.expansion is None else matmul(rows, layout.expansion[:, :m])
    block, size = Block(m - 1, [Double.columns_of(rows, m)[1:]]), 1 + rows.shape[1]
    nulls = len(aliased)
    found = Blocks.held(lambda: [block]).solve(Columns(size, 1 + nulls, False, np.zeros(size)))
    amounts = np.concatenate([each.negated[:, :, 1 : 1 + nulls] for each in found], axis=1)
    change = matmul(amounts, Double.rows_of(rows[:, :nulls], m).stacked())
    coef: Matrix = added(rows[:, nulls:, :m], change[:, :, :m])[HIGH]
    coef[:, 0] += 0.0 if layout.intercept else np.nan
    return coef
