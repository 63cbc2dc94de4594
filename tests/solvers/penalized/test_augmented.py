"""A penalty of several blocks, against the dense textbook formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hatfit as hf
from hatfit.sklearn.inputs import problem_of
from hatfit.solvers import direct
from hatfit.solvers.penalized import augmented
from hatfit.solvers.penalty import Penalty, PenaltyBlock


@pytest.mark.parametrize("again", [True, False])
@pytest.mark.parametrize("powers", [True, False])
def test_blocks_of_rows_with_their_own_strengths(again, powers):
    rng = np.random.default_rng(0)
    X, y = 1 + rng.normal(size=(50, 1 if powers else 5)), rng.normal(size=50)
    differences, scales = np.diff(np.eye(3), axis=0), np.array([2.0, 0.5])
    blocks = (
        PenaltyBlock("rough", range(1, 4), differences, 7.0, "smooth"),
        PenaltyBlock("small", range(4, 6), scales, 0.3, "smooth"),
    )
    equations = direct.summed(problem_of(X, y, basis=hf.Polynomial(5) if powers else None))[2]
    equations = equations if again else equations._replace(passes=None)
    (found,) = augmented.solve(equations, Penalty(blocks))

    Phi = X ** np.arange(6) if powers else np.c_[np.ones(50), X]
    S = np.zeros((6, 6))
    S[1:4, 1:4], S[4:, 4:] = 7.0 * differences.T @ differences, 0.3 * np.diag(scales**2)
    inverse = np.linalg.inv(Phi.T @ Phi + S)
    coef = inverse @ Phi.T @ y
    assert_allclose(found.coef, coef, rtol=1e-9)
    assert_allclose(found.residual_norm, np.linalg.norm(y - Phi @ coef), rtol=1e-11)
    assert_allclose(found.total_norm, np.linalg.norm(y - y.mean()), rtol=1e-13)
    assert_allclose(found.effective_rank, np.trace(Phi @ inverse @ Phi.T), rtol=1e-10)
