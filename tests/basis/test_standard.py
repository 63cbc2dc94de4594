import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import zscore

from hatfit.basis.standard import Standardized
from tests.basis.scans import design

X = np.random.default_rng(6).integers(0, 100, (500, 2)).astype(float)


@pytest.mark.parametrize("batch", [1, 33, 1000])
@pytest.mark.parametrize("offset", [0, 1e15])
def test_scores_keep_their_digits_under_any_offset(offset, batch):
    assert_allclose(design(Standardized(), X + offset, batch), zscore(X, ddof=1), 0, 5e-14)


def test_the_scale_is_the_root_mean_square_about_the_chosen_centre():
    for center in False, 20:
        expected = (X - center) / np.sqrt(((X - center) ** 2).sum(axis=0) / (len(X) - 1))
        assert_allclose(design(Standardized(center), X, 99), expected, rtol=1e-14)


def test_centring_and_scaling_can_be_given_or_left_out():
    assert_allclose(design(Standardized(scale=False), X), X - X.mean(axis=0), atol=1e-13)
    assert_allclose(design(Standardized(1, 4), X), (X - 1) / 4)
    assert not design(Standardized(scale=False), np.full(50, 0.1), 7).any()
