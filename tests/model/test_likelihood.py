import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import hatfit as hf

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(30, 3)), RNG.uniform(1, 4, 30)
Y = X @ [1, -2, 0.5] + RNG.normal(size=30)
exactly = np.vectorize(Fraction, otypes=[object])


def by_fractions(columns, y, coef, weights=1.0, penalty=0.0):
    """Return the RSS and J's gradient, given the diagonal of the penalty."""
    coef, weights = exactly(coef), exactly(weights)
    residuals = exactly(y) - columns @ coef
    gradient = (exactly(penalty) * coef - columns.T @ (weights * residuals)) / len(y)
    return float(weights * residuals @ residuals), gradient.astype(float)


def ones_and(x):
    return exactly(np.column_stack([np.ones(len(x)), x]))


@pytest.mark.parametrize(
    ("options", "weights", "penalty"),
    [
        ({}, 1.0, 0.0),
        ({"weights": W}, W, 0.0),
        ({"sigma": W}, 1 / exactly(W) ** 2, 0.0),
        ({"cov": "HC3"}, 1.0, 0.0),
        ({"ridge": 3.0, "weights": W}, W, [0, 3.0, 3.0, 3.0]),
        ({"ridge": 1e12}, 1.0, [0, 1e12, 1e12, 1e12]),
        ({"constraints": ["nonnegative", "x1 = x3"]}, 1.0, 0.0),
        ({"constraints": "nonnegative", "ridge": 2.0}, 1.0, [0, 2.0, 2.0, 2.0]),
        ({"solver": "cg"}, 1.0, 0.0),
        ({"solver": "gd"}, 1.0, 0.0),
        ({"solver": hf.GD(step=0.1, max_iter=3), "ridge": 2.0}, 1.0, [0, 2.0, 2.0, 2.0]),
        ({"solver": hf.SGD(precondition="full", tol=0.01)}, 1.0, 0.0),
    ],
)
def test_any_coefficients_give_the_rational_answer_with_or_without_the_data(
    options, weights, penalty, tmp_path
):
    fit, coef = hf.fit(X, Y, **options), np.array([0.3, -1.0, 2.0, 5.0])
    rss, gradient = by_fractions(ones_and(X), Y, coef, weights, penalty)
    fit.save(tmp_path / "fit.json")
    for each in fit, hf.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        there, here = each.at(coef), each.at(fit.coef)
        assert_allclose([there.rss, there.mse * 30], rss, rtol=1e-14)
        assert_allclose(there.gradient, gradient, rtol=1e-13)
        assert_allclose([here.rss, here.mse, here.loglik], [fit.rss, fit.mse, fit.loglik], 1e-14)


@pytest.mark.parametrize("offset", [0.0, 2000.0, 1e6])
def test_a_polynomial_far_from_zero_keeps_its_digits(offset):
    x, y = offset + X[:, 0], 1e9 + Y
    fit = hf.fit(x, y, basis=hf.Polynomial(2))
    coef = fit.coef * (1 + 1e-13 * np.array([1, -2, 3])) + [0.5, 0, 0]
    rss, gradient = by_fractions(exactly(x)[:, None] ** np.arange(3), y, coef)
    assert_allclose(fit.at(coef).rss, rss, rtol=1e-14)
    assert_allclose(fit.at(coef).gradient, gradient, rtol=1e-13)


def test_the_likelihood_is_the_product_of_normal_densities():
    coef = np.array([0.3, -1.0, 2.0, 5.0])
    means, weighted = coef[0] + X @ coef[1:], hf.fit(X, Y, weights=W)
    likeliest = np.sqrt(np.mean(W * (Y - means) ** 2))
    for found, sd in [
        (weighted.at(coef), likeliest / np.sqrt(W)),
        (weighted.at(coef, sigma=2), 2 / np.sqrt(W)),
        (hf.fit(X, Y, sigma=W).at(coef), W),
        (hf.fit(X, Y, sigma=0.5).at(coef, sigma=3), 3),
    ]:
        assert_allclose(found.loglik, stats.norm.logpdf(Y, means, sd).sum(), rtol=1e-14)


def test_stacks_and_names_give_what_single_calls_do():
    fit, a, b = hf.fit(X[:, 0], Y), np.linspace(-1, 1, 3), np.linspace(0, 2, 4)
    grid = fit.at({"x": b, "(Intercept)": a[:, None]}, sigma=[1, 2, 3, 4])
    assert (grid.rss.shape, grid.gradient.shape) == ((3, 4), (3, 4, 2))
    for each, single in zip(grid, fit.at([a[2], b[1]], sigma=2), strict=True):
        assert np.array_equal(each[2, 1], single)
    assert_allclose(fit.at(fit.coef, sigma=fit.mse**0.5 * np.ones(2)).loglik, [fit.loglik] * 2)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_an_aliased_column_still_counts(kind, intercept):
    x = np.column_stack([X[:, 0], 2 * X[:, 0], X[:, 1]])
    fit, columns = hf.fit(kind(x), Y, intercept=intercept), ones_and(x)[:, 1 - intercept :]
    coef = np.arange(1.0, 4 + intercept)
    for found, expected in zip(fit.at(coef)[::3], by_fractions(columns, Y, coef), strict=True):
        assert_allclose(found, expected, rtol=1e-14)
    assert_allclose(fit.at(fit.coef).rss, fit.rss, rtol=1e-15)


def test_more_columns_than_rows_and_an_offset():
    x, y, coef = X.T.copy(), Y[:3], np.cos(np.arange(31.0))
    found = hf.fit(x, y, ridge=0.5).at(coef)
    rss, gradient = by_fractions(ones_and(x), y, coef, penalty=[0] + [0.5] * 30)
    assert_allclose([found.rss, *found.gradient], [rss, *gradient], rtol=1e-13)
    fit = hf.fit("y ~ a + offset(b)", {"y": Y, "a": X[:, 0], "b": X[:, 1]})
    assert_allclose(fit.at([1, 2]).rss, np.sum((Y - 1 - 2 * X[:, 0] - X[:, 1]) ** 2), rtol=1e-14)


@pytest.mark.parametrize("unit", [2.0**-600, 2.0**600])
def test_the_likelihood_is_finite_where_the_rss_is_out_of_range(unit):
    coef = np.array([0.3, -1.0, 2.0, 5.0])
    expected = hf.fit(X, Y).at(coef).loglik - 30 * np.log(unit)
    assert_allclose(hf.fit(X, Y * unit).at(coef * unit).loglik, expected, rtol=1e-14)


def test_an_unfinished_iteration_that_lost_its_minimiser_is_refused():
    fits = hf.fit(X, np.c_[Y, W], solver=hf.GD(step=0.1, max_iter=3))
    assert_allclose(fits[1].at(fits[1].coef).rss, fits[1].rss)
    with pytest.raises(hf.HatfitError, match="stopped short of the minimiser"):
        pickle.loads(pickle.dumps(fits))[1].at(fits[1].coef)


def test_a_prior_adds_to_the_gradient_and_not_to_the_rss():
    mean, sd, coef = np.array([1.0, 0, 2, -1]), np.array([1, 2, 0.5, 4]), np.array([0.3, -1, 2, 5])
    found = hf.fit(X, Y, sigma=1.0, prior=hf.Prior(mean, sd)).at(coef)
    rss, gradient = by_fractions(ones_and(X), Y, coef)
    assert_allclose(found.rss, rss, rtol=1e-14)
    assert_allclose(found.gradient, gradient + (coef - mean) / sd**2 / 30, rtol=1e-13)


def test_correlated_noise_gives_the_joint_density_and_an_m_estimate_none():
    covariance, coef = 0.6 ** np.abs(np.subtract.outer(range(30), range(30))), [0.3, -1, 2, 5]
    found = hf.fit(X, Y, noise=hf.Covariance(covariance)).at(coef).loglik
    assert_allclose(found, stats.multivariate_normal.logpdf(Y, 0.3 + X @ coef[1:], covariance))
    assert np.isnan(hf.fit(X, Y, noise=hf.Huber()).at(coef).loglik)


def test_absorbed_effects_are_fitted_again():
    data = {"y": Y, "x": X[:, 0], "g": np.arange(30) % 4}
    rest = hf.fit("y ~ factor(g) + offset(3 * x)", data)
    there = hf.fit("y ~ x | g", data).at([3])
    assert_allclose([there.rss, there.loglik], [rest.rss, rest.loglik], rtol=1e-13)


@pytest.mark.parametrize(
    ("coef", "sigma", "message"),
    [
        ([1, 2, 3], None, "has 2 coefficient"),
        ([1, np.nan], None, "nan for 'x'"),
        (["a", "b"], None, "must be numbers"),
        ([1, 2j], None, "must be numbers"),
        ({"Intercept": 1, "x": 2}, None, r"Did you mean '\(Intercept\)'"),
        ({"x": 2}, None, "no value for"),
        ([1, 2], 0, "positive"),
        ([[1, 2]] * 3, [1, 2], "one for each set"),
        ([1, 2], 1.0, "a sigma for each row"),
    ],
)
def test_bad_arguments_are_named(coef, sigma, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit(X[:, 0], Y, sigma=W).at(coef, sigma)
