"""Slopes and integrals, against differences and quadrature of the design matrix."""

import datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hatfit as hf
from hatfit.design.functions import FUNCTIONS


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(8)
    x, z, g = rng.uniform(1, 9, 300), rng.uniform(1, 3, 300), rng.choice(list("abc"), 300)
    y = np.sin(x) * z + x * (g == "b") + 0.3 * rng.normal(size=300)
    return pl.DataFrame({"y": y, "x": x, "z": z, "g": g})


def differences(function, step=2.0**-10):
    """Central differences of order six."""
    weights = {1: 45, 2: -9, 3: 1}
    return (
        sum(w * (function(k * step) - function(-k * step)) for k, w in weights.items()) / 60 / step
    )


def assert_slopes(fit, table, moved):
    slopes, rows = (differences(lambda h, f=f: f(moved(h))) for f in (fit.predict, fit.design))
    assert_allclose(table["estimate"], slopes, 1e-10, 1e-10 * abs(slopes).max())
    assert_allclose(table["se"], np.sqrt(np.diag(rows @ fit.cov @ rows.T)), 1e-7)


NEW = pl.DataFrame(
    {"x": [0.6, 2.31, 4.41, 8.13, 9.7], "z": [1.2, 2, 2.5, 1.7, 2.9], "g": list("abcba")}
)


@pytest.mark.parametrize(
    "right",
    [
        "x * g * z + I(x^3) + I(x^-1.5) + I(2^x) + x:log(x, 3) + offset(sqrt(x))",
        "poly(x, 4) * C(g, Sum)",
        "poly(x, z, degree = 3, raw = TRUE)",
        "bs(x, 6) + z",
        "bs(x, 4, degree = 1):g",
        "ns(log(x), 4) * z",
        "gaussian(x, z, centers = 3)",
        "sigmoid(z, x, centers = 4)",
        "fourier(x, 2, 7)",
        "I(scale(x)^2) + scale(x * z)",
        "g + s(x, by = g)",
        "s(x, period = 6.28)",
        "te(z, x)",
        "pmax(x - 3, 0) + ifelse(x > 5, sqrt(x - 5), x %% 2) + cut(x, c(0, 4, 10)):x",
        "i(g, x)",
    ],
)
def test_slopes_are_the_derivatives_of_the_predictions(data, right):
    fit = hf.fit(
        f"y ~ {right}", data, cov="classical" if "s(" in right or "te(" in right else "HC1"
    )
    assert_slopes(fit, fit.slopes("x", NEW), lambda h: NEW.with_columns(pl.col("x") + h))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_of_a_formula_has_its_derivative(data, name):
    inner = "1 + x / 10" if name == "acosh" else "x / 10.5"
    more = {"clip": ", 0.2, 0.8"} | dict.fromkeys(("atan2", "hypot", "pmin", "pmax"), ", z / x")
    fit = hf.fit(f"y ~ I(x + {name}({inner}{more.get(name, '')}))", data)
    assert_slopes(fit, fit.slopes("x", NEW), lambda h: NEW.with_columns(pl.col("x") + h))


@pytest.mark.parametrize(
    "basis",
    [None, hf.Polynomial(3), hf.Spline(5), hf.Smooth(), lambda x: np.exp(-np.square(x - 2))],
)
def test_slopes_of_an_array_fit(data, basis):
    fit, new = hf.fit(data["z", "x"].to_numpy(), data["y"], basis=basis), NEW["z", "x"].to_numpy()
    assert_slopes(fit, fit.slopes("x2", new), lambda h: new + np.array([0, h]))
    means = fit.means("x2", at={"x2": 4})["estimate"]
    assert_allclose(means, fit.predict([data["z"].mean(), 4]), 1e-12)


def test_average_slopes_are_the_means_of_each_groups_rows(data):
    long = pl.concat([data] * 400).sort("g", descending=True)  # Blocks see different groups.
    fit = hf.fit("y ~ g * (x + I(x^2)) + z:log(x)", long)
    each = data.with_columns(slope=fit.slopes("x", data)["estimate"])
    assert_allclose(fit.slopes("x")["estimate"], each["slope"].mean(), 1e-13)
    table, expected = fit.slopes("x", by="g"), each.group_by("g").mean().sort("g")
    assert table["g"].to_list() == ["a", "b", "c"]
    assert_allclose(table["estimate"], expected["slope"], 1e-13)


def test_a_far_origin_costs_no_digits(data):
    near = data.with_columns((pl.col("x") * 1024).round() / 1024)
    fits = [hf.fit("y ~ x + I(x^2)", near.with_columns(pl.col("x") + far)) for far in (0, 2**20)]
    assert_allclose(*(fit.slopes("x")["estimate", "se"] for fit in fits), 1e-12)


def test_a_loaded_model_has_the_slopes_that_need_no_rows(data, tmp_path):
    fit = hf.fit("y ~ z + ns(x, 3)", data)
    fit.save(tmp_path / "model.json")
    loaded = hf.load(tmp_path / "model.json")
    assert loaded.slopes("x", NEW).equals(fit.slopes("x", NEW))
    assert_allclose(loaded.slopes("z")["estimate", "se"].row(0), [fit.coef[1], fit.se[1]], 1e-14)
    with pytest.raises(hf.HatfitError, match="holds no data"):
        loaded.slopes("x")


def test_an_infinite_slope_has_no_average():
    with pytest.raises(hf.DataError, match="infinite"):
        hf.fit("y ~ sqrt(x)", {"x": [0, 1, 2, 3], "y": [1, 2, 4, 3]}).slopes("x")


def test_dates_count_days():
    days = [datetime.date(2024, 3, day) for day in (1, 2, 5, 9)]
    fit = hf.fit("y ~ day", {"day": days, "y": [1.0, 3, 9, 17]})
    assert_allclose(fit.slopes("day", {"day": days})["estimate"], 2)
    assert_allclose(fit.integral("2024-03-01", days[2])["estimate"], 20)


def test_integrals_match_closed_forms(data):
    fit = hf.fit("y ~ log(x) + I(x > 3.3) + pmax(x - 5, 0) + z", data)
    rows = {
        "(Intercept)": 7,
        "log(x)": 7 * np.log(7) - 7,
        "I(x > 3.3)TRUE": 3.7,
        "pmax(x - 5, 0)": 2,
        "z": 7 * data["z"].mean(),
    }
    row, table = np.array([rows[name] for name in fit.names]), fit.integral([0, 7], [7, 0], x="x")
    assert_allclose(table["estimate"], np.array([1, -1]) * (row @ fit.coef), 1e-12)
    assert_allclose(table["se"], np.sqrt(row @ fit.cov @ row), 1e-11)
    with pytest.raises(hf.HatfitError, match="cannot be integrated"):
        fit.integral(-1, 2, x="x")


def test_the_integral_of_a_spline_by_group(data):
    fit = hf.fit("y ~ g * bs(x, knots = c(3, 6))", data)
    nodes, weights = np.polynomial.legendre.leggauss(2)
    x, w = np.ravel([4.5 + 1.5 * nodes, 7 + nodes]), np.ravel([1.5 * weights, weights])
    expected = [w @ fit.predict({"x": x, "g": [g] * 4}) for g in "abc"]
    assert_allclose(fit.integral(3, 8, by="g")["estimate"], expected, 1e-12)
