"""The columns' scales, whether a pass measures them or a Gram matrix gives them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hatfit.sklearn.inputs import problem_of
from hatfit.solvers.iterative.preparation import MeasuredPanels


@pytest.mark.parametrize("exact", [None, False, True])
def test_scales_are_the_weighted_moments(exact):
    rng = np.random.default_rng(0)
    z, w = rng.normal(size=(3_000, 7)), rng.uniform(0, 5, 3_000)
    units, offsets = np.array([[1, 1e-150, 1e150, 2.0, 0, 0, 3], [0, 0, 0, 2**30, 0.1, 0, 7]])
    columns = np.round(z * 2**20) / 2**20 * units + offsets
    problem = problem_of(columns[:, :-1], columns[:, -1], w)
    gram = None if exact is None else problem.cross_products(exact=exact).gram
    found = MeasuredPanels.of(problem, problem.design, gram).scales
    means = np.average(columns - offsets, axis=0, weights=w)
    deviations = np.average((columns - offsets - means) ** 2, axis=0, weights=w) ** 0.5
    assert found.weight == pytest.approx(w.mean(), rel=1e-13)
    assert_allclose(found.means, [1, *(means + offsets)], rtol=1e-11)
    assert_allclose(found.deviations, [0, *deviations], rtol=1e-11)
