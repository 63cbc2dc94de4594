"""The factor of a Laplacian, and fits that need it, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hatfit as hf
from hatfit.absorb.cells import Cells
from hatfit.absorb.laplacian import LaplacianFactor
from hatfit.absorb.levels import Levels
from hatfit.numerics.simd import LANES

FIRMS = 400


def edges(dense):
    """A chain of firms, whose start may also be densely joined."""
    rng, chain = np.random.default_rng(0), np.arange(FIRMS - 2).repeat(2)
    ends = np.c_[chain, chain + np.tile([1, 2], FIRMS - 2)]
    return np.r_[ends, rng.integers(0, 150, (3000 * dense, 2))]


def incidence(ends):
    return np.eye(FIRMS)[ends[:, 0]] - np.eye(FIRMS)[ends[:, 1]]


@pytest.mark.parametrize(("dense", "least", "most"), [(False, 1, 1 + 1e-8), (True, 1.5, 20)])
def test_the_factor_is_exact_if_the_graph_is_thin_and_else_close(dense, least, most):
    ends = edges(dense)
    levels = Levels.of([np.arange(ends.size) // 2, ends.ravel()], [len(ends), FIRMS])
    laplacian = incidence(ends).T @ incidence(ends) / 2
    padded = np.pad(laplacian, ((0, 0), (0, -FIRMS % LANES)))
    solved = LaplacianFactor.of(Cells.of(levels, 0, None))(padded)[:, :FIRMS]
    values = np.sort(np.linalg.eigvals(solved).real)[1:]
    assert least <= values[-1] / values[0] <= most


@pytest.mark.parametrize("dense", [False, True])
def test_two_rows_for_each_worker_give_the_fit_of_their_differences(dense):
    ends = edges(dense)
    x, y = np.random.default_rng(1).normal(size=(2, *ends.shape)) + ends
    data = {"y": y.ravel(), "x": x.ravel(), "worker": np.arange(ends.size) // 2}
    fit = hf.fit("y ~ x | worker + firm", data | {"firm": ends.ravel()})
    X = np.c_[incidence(ends), x[:, 0] - x[:, 1]]
    expected = hf.fit(X, y[:, 0] - y[:, 1], intercept=False)
    assert_allclose([fit.coef[0], fit.se[0]], [expected.coef[-1], expected.se[-1]], rtol=1e-12)
