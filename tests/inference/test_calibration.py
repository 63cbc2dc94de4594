import pickle
from math import inf

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hatfit as hf

X = np.linspace(1, 10, 19)
NOISE = np.random.default_rng(0).normal(size=19)


@pytest.mark.parametrize("repeats", [1, 5, inf])
@pytest.mark.parametrize("y", [8.0, 40.0])
def test_a_line_gives_fiellers_interval(y, repeats):
    response = 3 + 2 * X + NOISE
    slope, intercept = np.polyfit(X, response, 1)
    variance = np.sum((response - intercept - slope * X) ** 2) / 17
    sxx, gap, k = 19 * X.var(), y - response.mean(), stats.t.ppf(0.95, 17) ** 2 * variance
    quadratic = [slope**2 - k / sxx, -2 * slope * gap, gap**2 - k * (1 / repeats + 1 / 19)]
    se = np.sqrt(variance * (1 / repeats + 1 / 19 + (gap / slope) ** 2 / sxx)) / slope
    row = hf.fit(X, response).invert(y, 0.9, repeats=repeats).row(0, named=True)
    assert_allclose([row["lower"], row["upper"]], X.mean() + np.sort(np.roots(quadratic)), 1e-11)
    assert_allclose([row["x"], row["se"]], [(y - intercept) / slope, se], 1e-11)
    assert (row["roots"], row["extrapolated"]) == (1, y == 40)


@pytest.mark.parametrize("terms", ["log(x)", "I(1/x)", "sqrt(x) + offset(x/99)", "ns(x, df = 3)"])
def test_the_limits_are_where_the_prediction_interval_meets_y(terms):
    fit = hf.fit(f"y ~ {terms}", {"x": X, "y": np.log(X) + NOISE / 99})
    y = fit.predict([2.0, 2.5])
    table = fit.invert(y)
    assert_allclose(table["x"], [2.0, 2.5], rtol=1e-14)
    assert_allclose(fit.interval(table["lower"], "prediction")["upper"], y, rtol=1e-13)
    assert_allclose(fit.interval(table["upper"], "prediction")["lower"], y, rtol=1e-13)
    assert pickle.loads(pickle.dumps(fit)).invert(y).equals(table)


def test_several_roots_and_none_are_explicit():
    fit = hf.fit(X, (X - 5) ** 2, basis=hf.Polynomial(2), sigma=0.1)
    table = fit.invert([4, -1, 20.25, 100, np.nan, 1e-10])
    assert table["row"].to_list() == [0, 0, 1, 2, 3, 3, 4, 5, 5]
    assert table["roots"].to_list() == [2, 2, 0, 1, 2, 2, 0, 2, 2]
    assert_allclose(table["x"], [3, 7, np.nan, 9.5, -5, 15, np.nan, 5 - 1e-5, 5 + 1e-5], 1e-14)
    assert table["extrapolated"].to_list() == [False] * 4 + [True] * 2 + [False] * 3
    assert fit.invert(20.25, within=(-9, 99))["x"].to_list() == [0.5, 9.5]
    assert fit.invert(4, within=(4, 6))["roots"].to_list() == [0]


def test_every_root_of_a_wave_is_found():
    x = np.linspace(0, 40, 400)
    fit = hf.fit(x, np.sin(2 * np.pi * x), basis=hf.Fourier(1, 1.0))
    assert_allclose(fit.invert(0.5)["x"], np.add.outer(range(40), [1 / 12, 5 / 12]).ravel(), 1e-12)


def test_a_root_is_found_beside_the_edge_of_the_domain():
    fit = hf.fit("y ~ log(x - 0.5)", {"x": X, "y": np.log(X - 0.5)})
    assert fit.invert(-20)["x"][0] == pytest.approx(0.5 + np.exp(-20), rel=1e-15)


@pytest.mark.parametrize(("terms", "y"), [("I(1/(x - 5.2))", 0.0), ("I(x > 5.2)", 0.5)])
def test_a_pole_or_a_step_is_not_a_root(terms, y):
    response = 1 / (X - 5.2) if "/" in terms else 1.0 * (X > 5.2)
    fit = hf.fit(f"y ~ {terms}", {"x": X, "y": response})
    assert fit.invert(y, within=(1, 10))["roots"].to_list() == [0]


def test_a_slope_that_could_be_zero_leaves_x_unbounded():
    table = hf.fit(X, NOISE).invert(NOISE.mean())
    assert (table["lower"][0], table["upper"][0]) == (-inf, inf)


def test_no_residual_freedom_gives_a_root_without_limits():
    table = hf.fit([0, 1], [1, 3]).invert(1)
    assert table["x"][0] == 0
    assert np.isnan([table["se"][0], table["lower"][0], table["upper"][0]]).all()


def test_each_measurement_has_its_own_sigma():
    fit = hf.fit(X, 2 * X, sigma=np.full(19, 1e-9))
    assert_allclose(fit.invert([8, 8], sigma=[1, 3], repeats=[1, 9])["se"], [0.5, 0.5])
    with pytest.raises(hf.DataError, match="Pass sigma="):
        fit.invert(8)


def test_dates_come_back_as_dates():
    days = np.arange("2024-01-01", "2024-01-20", dtype="datetime64[D]")
    fit = hf.fit("y ~ day", {"day": days, "y": np.arange(19.0)}, sigma=1)
    for within in None, ("2024-01-02", "2024-02-01"):
        assert str(fit.invert(4.5, within=within)["x"][0]) == "2024-01-05 12:00:00"


def test_many_measurements_keep_their_order_and_index():
    y = pd.Series(np.linspace(2, 20, 3000), index=np.arange(3000)[::-1])
    table = hf.fit(X, 2 * X, sigma=1).invert(y)
    assert table["x"].equals(y / 2)
    assert table["row"].tolist() == list(range(3000))
    assert hf.fit(X, 2 * X).invert([]).shape == (0, 8)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + g", {}, "this has 2: 'x', 'g'"),
        ("y ~ 1", {}, "this has 0"),
        ("y ~ g", {}, "numeric input"),
        ("y ~ x", {"repeats": 0}, "at least 1"),
        ("y ~ x", {"within": (3, 1)}, "least and greatest"),
        ("y ~ x", {"within": ("a", "b")}, "least and greatest"),
        ("y ~ x", {"sigma": [1, 2]}, "sigma has 2"),
        ("y ~ x", {"level": 2}, "between 0 and 1"),
    ],
)
def test_what_cannot_be_inverted_is_explained(formula, options, message):
    fit = hf.fit(formula, {"x": X, "g": X > 4, "y": NOISE})
    with pytest.raises(hf.HatfitError, match=message):
        fit.invert(1.0, **options)


def test_readings_and_weights_in_different_orders_are_refused():
    readings = pd.Series([1.0, 2.0, 3.0])
    with pytest.raises(hf.DataError, match="index"):
        hf.fit(X, X + NOISE).invert(readings, weights=readings[::-1])
