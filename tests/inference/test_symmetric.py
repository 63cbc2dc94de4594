import numpy as np
import pytest

from hatfit.inference.symmetric import quadratic_forms
from hatfit.numerics.double import Double
from tests.inference.rational_fit import fractions


@pytest.mark.parametrize("size", [2, 9, 20])
@pytest.mark.parametrize("own_vectors", [False, True])
def test_quadratic_forms_survive_cancellation(size, own_vectors):
    random = np.random.default_rng(size)
    roots = random.normal(size=(3, size, size))
    matrices = 1e12 + (roots + roots.transpose(0, 2, 1))
    vectors = random.normal(size=(3, 4, size))
    vectors -= vectors.mean(axis=2, keepdims=True)
    vectors = vectors if own_vectors else vectors[0]
    expected = (fractions(vectors) @ fractions(matrices) * fractions(vectors)).sum(axis=2)
    found = quadratic_forms(Double(vectors), Double(matrices), 3.0)
    np.testing.assert_allclose(found, expected.astype(float), rtol=1e-15)
