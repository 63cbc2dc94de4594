import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from hatfit.basis.sigmoid import Sigmoid
from tests.basis.scans import design


def test_values_follow_the_formula_far_into_the_tails():
    x, centers = np.linspace(-150, 150, 1001), np.array([-1.0, 0.5, 3.0])
    expected = expit((x[:, None] - centers) / 0.3)
    assert_allclose(design(Sigmoid(centers, 0.3), x), expected, rtol=1e-15)


def test_the_default_scale_is_half_the_spacing():
    x = np.linspace(0, 8, 30)
    assert_array_equal(design(Sigmoid(3), x), design(Sigmoid([0, 4, 8], 2), x))


def test_far_values_are_exactly_zero_and_one():
    values = design(Sigmoid([0.0], 1e-3), [-1e308, -1.0, 0.0, 1.0, np.inf])
    assert_array_equal(values.ravel(), [0, 0, 0.5, 1, 1])
