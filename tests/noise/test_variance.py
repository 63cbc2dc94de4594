import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hatfit as hf
from hatfit.noise import gaussian
from tests.dense_gls import autoregressive, correlations, gls, likeliest


def growing(n=60, seed=0, rho=0.0):
    rng = np.random.default_rng(seed)
    x, g = rng.uniform(1, 20, n), rng.choice(["a", "b"], n)
    sd = 0.1 * x * np.where(g == "b", 3, 1)
    return {"x": x, "g": g, "t": np.arange(n), "y": 2 + 3 * x + sd * autoregressive(rng, n, rho)}


@pytest.mark.parametrize("method", ["REML", "ML"])
@pytest.mark.parametrize("correlated", [False, True])
def test_it_maximises_the_likelihood_and_knows_its_curvature(method, correlated):
    d = growing(rho=0.7 * correlated)
    noise = [hf.Variance("~ log(x) + g", method), *[hf.AR1(method=method)] * correlated]
    fit = hf.fit("y ~ x", d, noise=noise)
    X, G = fit.design(d), np.c_[np.log(d["x"]), d["g"] == "b"]

    def covariance(at):
        sd = np.exp(G @ at[:2])
        return np.outer(sd, sd) * correlations(np.tanh(at[2]) if correlated else 0.0, d["t"])

    at, dense = likeliest(X, d["y"], covariance, [1.0, 1.0, 0.8][: 2 + correlated], method)
    assert_allclose(fit.noise.coef, [np.log(dense.scale), *at[:2]], atol=1e-5)
    assert_allclose([fit.coef, fit.se], [dense.coef, dense.se], rtol=1e-5)
    assert_allclose(fit.noise.sigma, dense.scale * np.sqrt(covariance(at).diagonal()), rtol=1e-5)
    assert_allclose(fit.noise.weights, (fit.noise.scale / fit.noise.sigma) ** 2)
    assert fit.loglik == pytest.approx(dense.loglik, abs=1e-8)
    assert fit.aic == pytest.approx(2 * (5 + correlated) - 2 * dense.loglik)

    def second(u, v):
        signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
        values = (
            a * b * gls(X, d["y"], covariance(at + a * u + b * v), method).loglik for a, b in signs
        )
        return sum(values) / 4e-6

    steps = 1e-3 * np.eye(len(at))
    errors = np.sqrt(np.linalg.inv([[-second(u, v) for u in steps] for v in steps]).diagonal())
    table = fit.noise.table()
    widths = (table["upper"] - table["lower"]).to_numpy()
    assert_allclose(widths[1:3] / (2 * 2.0017175), errors[:2], rtol=2e-3)


def test_a_power_of_the_fitted_value_is_a_fixed_point():
    d = growing()
    fit = hf.fit("y ~ x", d, noise=hf.Variance("fitted"))
    again = hf.fit("y ~ x", d | {"m": fit.fitted}, noise=hf.Variance("~ log(m)"))
    assert_allclose([again.coef, again.noise.coef], [fit.coef, fit.noise.coef], rtol=1e-6)


def test_arrays_name_their_columns_and_a_dot_keeps_them():
    d = growing()
    noise = hf.Variance("~ log(x)")
    expected = hf.fit("y ~ x", d, noise=noise).coef
    assert_allclose(hf.fit(d["x"], d["y"], noise=noise).coef, expected)
    assert_allclose(hf.fit({"x": d["x"]}, d["y"], noise=noise).coef, expected)
    assert_allclose(hf.fit("y ~ .", {"x": d["x"], "y": d["y"]}, noise=noise).coef, expected)
    wide = np.c_[d["t"], d["x"]]
    curved = hf.fit(wide, d["y"], noise=hf.Variance("~ poly(x2, 2)"))
    named = hf.fit("y ~ t + x", d, noise=hf.Variance("~ poly(x, 2)"))
    assert_allclose(curved.coef, named.coef)


def test_a_row_that_lacks_a_term_of_the_variance_is_dropped():
    d = pl.DataFrame(growing()).with_columns(g=pl.when(pl.col("t") > 2).then("g"))
    fit = hf.fit("y ~ x", d, noise=hf.Variance("~ g"))
    assert fit.n_dropped == 3
    assert_allclose(fit.coef, hf.fit("y ~ x", d[3:], noise=hf.Variance("~ g")).coef)


def test_noise_over_eight_decades_and_large_offsets():
    rng = np.random.default_rng(1)
    x = np.logspace(-4, 4, 300)
    y = 1e3 + x + 1e-3 * x * rng.standard_normal(300)
    fit = hf.fit(x, y, noise=hf.Variance("~ log(x)"))
    assert fit.noise.coef[1] == pytest.approx(1, abs=0.03)
    assert_allclose(fit.coef, hf.fit(x, y, weights=fit.noise.weights).coef, rtol=1e-13)


def test_a_constant_variance_is_the_ordinary_fit():
    d = growing()
    fit = hf.fit("y ~ x", d, noise=hf.Variance("~ 1", "ML"))
    assert_allclose([fit.aic, *fit.se], [(plain := hf.fit("y ~ x", d)).aic, *plain.se])


@pytest.mark.parametrize("method", ["REML", "ML"])
@pytest.mark.parametrize("level", [[5.0], [5.0, 5.0, 5.0]])
def test_a_variance_that_collapses_is_an_error(method, level):
    y = np.r_[np.random.default_rng(2).normal(size=20), level]
    d = {"y": y, "g": ["a"] * 20 + ["b"] * len(level)}
    with pytest.raises(hf.DataError, match="collapses to zero in row 20"):
        hf.fit("y ~ g", d, noise=hf.Variance("~ g", method))


def test_running_out_of_rounds_is_an_error(monkeypatch):
    monkeypatch.setattr(gaussian, "_MOST_REFITS", 2)
    with pytest.raises(hf.ConvergenceError, match="did not converge"):
        hf.fit("y ~ x", growing(), noise=hf.Variance("fitted"))


@pytest.mark.parametrize(
    ("formula", "variance", "message"),
    [
        ("y ~ x", "log(x)", 'such as "~ log'),
        ("y ~ x", "~ 0 + g", "an intercept"),
        ("y ~ x", "~ log(t)", r"log\(t\) is not finite in row 0"),
        ("y ~ x", "~ size", "size"),
        ("log(y) ~ x", "~ y", "cannot depend on the response 'y'"),
        ("y ~ x", "~ s(x)", r"cannot choose the smoothness of s\(x\)"),
        ("y ~ x", "~ factor(t)", "too few"),
        ("y ~ 0 + t", "fitted", "collapses to zero in row 0"),
        ("I(2 * x) ~ x", "~ x", "fits every row exactly"),
    ],
)
def test_bad_input_is_named(formula, variance, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit(formula, growing(), noise=hf.Variance(variance))


def test_a_reading_has_no_interval_where_the_noise_has_no_size():
    found = hf.fit("y ~ x", growing(), noise=hf.Variance("~ log(x)")).invert([-4.0, 20.0])
    assert_allclose(found["x"], [-2, 6], atol=0.3)
    assert np.isnan(found["lower", "upper"].to_numpy()).tolist() == [[True, True], [False, False]]


def test_select_says_why_it_takes_no_noise():
    with pytest.raises(hf.OptionError, match=r"use hf\.compare"):
        hf.select(["y ~ x", "y ~ g"], growing(), noise=hf.Variance("~ x"))


@pytest.mark.parametrize("late_level", [False, True])
def test_starting_from_a_sample_of_a_long_series_finds_the_same_maximum(monkeypatch, late_level):
    d = growing(8_000, rho=0.7)
    d["t"] = d["t"] + np.random.default_rng(0).uniform(0, 0.9, 8_000)
    d["g"] = np.where(d["t"] > 7_900, "c", d["g"]) if late_level else d["g"]
    noise = [hf.Variance("~ log(x) + g"), hf.AR1("t")]
    whole = hf.fit("y ~ x + g", d, noise=noise)
    monkeypatch.setattr(gaussian, "_SAMPLED_ROWS", 2_000)
    sampled = hf.fit("y ~ x + g", d, noise=noise)
    assert_allclose([sampled.coef, sampled.se], [whole.coef, whole.se], rtol=1e-6)
