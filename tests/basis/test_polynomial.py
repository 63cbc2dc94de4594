import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from tests import exact


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return rng.integers(3, 40, (90, 2)).astype(float), rng.normal(size=90)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("interactions", "names"),
    [(True, ["x1", "x2", "x1^2", "x1*x2", "x2^2"]), (False, ["x1", "x2", "x1^2", "x2^2"])],
)
def test_coefficients_and_covariance_are_of_the_plain_powers(data, intercept, interactions, names):
    X, y = data
    a, b = X.T
    columns = {"x1": a, "x2": b, "x1^2": a * a, "x1*x2": a * b, "x2^2": b * b}
    powers = np.column_stack([columns[name] for name in names])
    fit = hf.fit(X, y, basis=hf.Polynomial(2, interactions=interactions), intercept=intercept)
    expected = hf.fit(powers, y, intercept=intercept)
    assert fit.names[intercept:] == names
    assert_array_equal(fit.design(X)[:, intercept:], powers)
    assert_allclose(fit.coef, expected.coef, rtol=1e-15)
    assert_allclose(fit.cov, expected.cov, rtol=1e-12)
    assert fit.condition == pytest.approx(expected.condition)


def test_degree_zero_is_the_mean(data):
    fit = hf.fit(data[0][:, 0], data[1], basis=hf.Polynomial(0))
    assert_allclose(fit.coef, [data[1].mean()])
    assert_allclose(fit.predict([1, 2]), [data[1].mean()] * 2)


@pytest.mark.parametrize(("start", "span", "degree"), [(1990, 30, 12), (1.7e9, 86400, 7)])
def test_a_high_degree_far_from_zero_keeps_every_digit(start, span, degree):
    rng = np.random.default_rng(1)
    x, y = start + span * rng.random(200), rng.normal(size=200)
    fit = hf.fit(x, y, basis=hf.Polynomial(degree))
    assert min(exact.scores(fit, exact.solve(x, y, degree=degree)).values()) > 14
    assert_allclose(fit.predict(x), np.polynomial.Chebyshev.fit(x, y, degree)(x), atol=1e-9)


def test_powers_beyond_the_distinct_values_are_aliased(data):
    x = np.resize([2001.1, 2002.7, 2004.3], 90)
    fit = hf.fit(x, data[1], basis=hf.Polynomial(5))
    assert fit.aliased == ["x^3", "x^4", "x^5"]
    assert_allclose(fit.coef[:3], hf.fit(x, data[1], basis=hf.Polynomial(2)).coef, rtol=1e-15)


def test_a_repeated_power_leaves_its_coefficient_to_the_first(data):
    x, y = data[0][:, 0], data[1]
    fit = hf.fit(x, y, basis=[hf.Polynomial(2), hf.Polynomial(3)])
    cubic = hf.fit(x, y, basis=hf.Polynomial(3))
    assert fit.aliased == ["x#2", "x^2#2"]
    assert_allclose(fit.coef[[0, 1, 2, 5]], cubic.coef, rtol=1e-14)
    assert_allclose(fit.se[[0, 1, 2, 5]], cubic.se, rtol=1e-14)


def test_a_rounded_sum_is_aliased_in_every_power():
    rng = np.random.default_rng(2)
    start, duration = 1.7e9 + 1e4 * rng.random(200), 100 * rng.random(200)
    X = np.column_stack([start, duration, start + duration])
    fit = hf.fit(X, rng.normal(size=200), basis=hf.Polynomial(2))
    assert fit.aliased == ["x3", "x1*x3", "x2*x3", "x3^2"]


def test_too_many_columns_are_refused_at_once():
    with pytest.raises(hf.OptionError, match="interactions=False"):
        hf.fit(np.ones((5, 100)), np.ones(5), basis=hf.Polynomial(10))
