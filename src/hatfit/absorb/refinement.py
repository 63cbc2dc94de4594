"""More digits in the effects of columns that nearly cancel, as the terms of a large offset do.

A column's effects are as accurate as its own last digit. That leaves the coefficients exact, but
not the residuals or the scores. So the effects are found once more for an orthonormal basis of the
columns, in which nothing cancels, and carried back.
"""

from dataclasses import replace

import numpy as np

from hatfit.absorb.equations import effects_of
from hatfit.absorb.levels import Levels
from hatfit.absorb.within import Within
from hatfit.engines.problem import Problem
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import combine, matmul
from hatfit.numerics.types import Vector
from hatfit.solvers import direct
from hatfit.solvers.penalized.augmented import residual_rows

_MOST_CANCELLATION = 1e3


def refined(problem: Problem, levels: Levels, weights: Vector | None) -> Problem:
    """Return a problem of within rows with its Gram matrix. Its effects are refined in place."""
    design, within, m = problem.design, problem.row_map, problem.design.predictors
    assert isinstance(within, Within)
    problem = replace(problem, gram=(gram := problem.cross_products().gram))
    assert gram is not None
    if not _may_cancel(gram, m):
        return problem
    solutions = direct.solve(direct.summed(problem)[2])
    factorization = solutions[0].factorization
    assert factorization is not None
    residuals = residual_rows(solutions, design.size)
    basis = np.zeros((2, factorization.rank, residuals.shape[2]))
    basis[:, :, :m] = factorization.inverse[:, factorization.kept, :m]
    rows, root = np.concatenate([basis, residuals], 1), factorization.root[HIGH, factorization.kept]
    lengths = np.hypot.reduce(root[:, : design.size], initial=0.0)
    norms = np.append(np.ones(factorization.rank), [each.residual_norm for each in solutions])
    if not (np.abs(rows[HIGH, :, : design.size]) @ lengths / _MOST_CANCELLATION > norms).any():
        return problem
    columns = problem.collect(lambda block, _: combine(block, rows).high, width=len(norms))
    found = Double(effects_of(levels, weights, columns))
    back = np.zeros((2, len(norms), rows.shape[2]))
    back[:, : factorization.rank] = factorization.root[:, factorization.kept, : rows.shape[2]]
    back[HIGH, factorization.rank :, m : design.size] = np.eye(len(solutions))
    steps = Double.rows_of(matmul(found.stacked(), back), design.size)[:, 1:]
    effects = Double(*within.effects[:, :, : design.size - 1]) + steps
    within.effects[:, :, : design.size - 1] = effects.high, effects.low
    return replace(problem, gram=None)


def _may_cancel(gram: Gram, predictors: int) -> bool:
    """Tell from a float64 Cholesky factor whether a column nearly follows from the predictors."""
    upper = gram.matrix[HIGH, 1 : gram.size, 1 : gram.size]
    squares, m = upper.diagonal(), predictors - 1
    used = np.flatnonzero(squares[:m] > 0)
    if not len(used):
        return False
    try:
        root = np.linalg.cholesky(upper[np.ix_(used, used)].T)
    except np.linalg.LinAlgError:
        return True
    explained = np.square(np.linalg.solve(root, upper[used, m:])).sum(axis=0)
    left = np.append(np.square(root.diagonal()), squares[m:] - explained)
    return bool((left * _MOST_CANCELLATION**2 < np.append(squares[used], squares[m:])).any())
