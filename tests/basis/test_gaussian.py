import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import hatfit as hf
from hatfit.basis.gaussian import Gaussian
from hatfit.errors import DataError, OptionError
from tests.basis.scans import design, evaluate, learn

X = np.random.default_rng(1).uniform(size=(6000, 3))


@pytest.mark.parametrize("inputs", [1, 3])
def test_values_follow_the_formula(inputs):
    x, centers = X[:200, :inputs], X[-9:, :inputs]
    expected = np.exp(-cdist(x, centers, "sqeuclidean") / (2 * 0.3**2))
    assert_allclose(design(Gaussian(centers, 0.3), x), expected, rtol=1e-14)


def test_each_input_may_have_its_own_width():
    widths = np.array([0.2, 1.0, 5.0])
    expected = np.exp(-(cdist(X, X[:4], "seuclidean", V=widths**2) ** 2) / 2)
    assert_allclose(design(Gaussian(X[:4], widths), X), expected, rtol=1e-14)


def test_one_input_gets_even_centres_as_wide_as_their_spacing():
    functions = learn(Gaussian(5), [3.0, 11.0, 4.0], batch=1)
    assert_array_equal(functions.centers.ravel(), [3, 5, 7, 9, 11])
    assert functions.widths == [2]
    assert functions.names(["t"])[:2] == ["gaussian(t)1", "gaussian(t)2"]


def test_a_single_centre_covers_the_range():
    functions = learn(Gaussian(1), [3.0, 11.0, 4.0])
    assert (functions.centers.item(), functions.widths.item()) == (7, 4)


def test_far_values_are_exactly_zero():
    assert not design(Gaussian([0.0], 1.0), [38.0, 1e3, -1e300, np.inf]).any()


def test_centres_do_not_depend_on_the_batches():
    whole, pieces = (learn(Gaussian(20), X, batch) for batch in (10**6, 37))
    assert_array_equal(whole.centers, pieces.centers)
    assert_array_equal(whole.widths, pieces.widths)


def test_defaults_ignore_each_inputs_unit_and_origin():
    moved = X * [1e-9, 1.0, 1e6] + [0.0, -50.0, 1.7e9]
    assert_allclose(design(Gaussian(20), moved), design(Gaussian(20), X), atol=1e-10)


def test_default_centres_fit_a_smooth_surface_from_sorted_rows():
    x = X[np.argsort(X[:, 0]), :2]
    y = np.sin(4 * x[:, 0]) * np.cos(3 * x[:, 1])
    phi = np.column_stack([np.ones(len(x)), design(Gaussian(40), x)])
    assert np.std(y - phi @ np.linalg.lstsq(phi, y)[0]) < 0.02 * np.std(y)
    assert np.linalg.cond(phi) < 1e6


def test_a_constant_input_among_others_changes_nothing():
    padded = np.column_stack([X, np.full(len(X), 0.1)])
    assert_allclose(design(Gaussian(6), padded), design(Gaussian(6), X))


def test_given_centres_are_copied():
    centers = np.array([0.0, 1.0])
    basis = Gaussian(centers, 1.0)
    centers[:] = 9
    assert evaluate(learn(basis, X[:, 0]), [0.0])[0, 0] == 1


def test_centres_and_widths_must_suit_the_inputs():
    with pytest.raises(OptionError, match="a row per centre"):
        learn(Gaussian([0, 1, 2]), X)
    with pytest.raises(OptionError, match="2 widths for 3"):
        learn(Gaussian(4, [1, 2]), X)
    with pytest.raises(DataError, match="among 8 distinct rows"):
        learn(Gaussian(9), X.round())


@pytest.mark.parametrize("family", [Gaussian, hf.Sigmoid])
def test_centres_at_quantiles_predict_all_over_skewed_data(family):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, 300)
    y, new = np.log(x) + rng.normal(0, 0.2, 300), np.linspace(0.1, x.max(), 200)
    with pytest.warns(UserWarning, match='placement="quantiles"'):
        assert np.isnan(hf.fit(x, y, basis=family(20, placement="even")).predict(new)).any()
    for basis in family(20), family(20, placement="quantiles"):
        assert_allclose(learn(basis, x).centers.ravel(), np.quantile(x, np.linspace(0, 1, 20)))
        assert_allclose(hf.fit(x, y, basis=basis).predict(new), np.log(new), atol=0.3)


@pytest.mark.parametrize("family", [Gaussian, hf.Sigmoid])
@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_centres_stay_even_until_a_gap_is_two_spacings_wide(family, batch):
    x, even = np.random.default_rng(0).permutation(np.linspace(0, 10, 201)), np.arange(11.0)
    narrow, wide = x[np.abs(x - 5.3) > 0.99], x[np.abs(x - 5.3) > 1.01]
    assert_allclose(learn(family(11), narrow, batch).centers.ravel(), even)
    assert_allclose(learn(family(11), wide, batch).centers.ravel(), np.quantile(wide, even / 10))
    assert_allclose(learn(family(11, 1.0), wide, batch).centers.ravel(), even)
    assert_allclose(learn(family(11), [0, 1, 2, 10], batch).centers.ravel(), even)


@pytest.mark.parametrize("inputs", [1, 3])
def test_stretch_multiplies_the_default_width(inputs):
    plain, wide = (learn(Gaussian(5, stretch=s), X[:, :inputs]) for s in (1, 2.5))
    assert_allclose(wide.widths, 2.5 * plain.widths)
    with pytest.raises(OptionError, match="Give only one"):
        Gaussian(5, width=1, stretch=2)
