import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hatfit as hf
from hatfit.noise import lagged
from tests.dense_gls import autoregressive, correlations, gls, likeliest


def panel(seed=0, rho=0.6, times=None):
    """Three series with gaps, in shuffled rows."""
    rng = np.random.default_rng(seed)
    t = np.concatenate([np.sort(rng.choice(30, 20, replace=False)) for _ in range(3)])
    t, series = t if times is None else times(rng), np.repeat(["a", "b", "c"], 20)
    noise = np.linalg.cholesky(correlations(rho, t, series)) @ rng.standard_normal(60)
    x, g, w = rng.normal(size=60), rng.choice(["p", "q", "r"], 60), rng.uniform(0.5, 2, 60)
    data = {"t": t, "id": series, "x": x, "g": g, "w": w, "y": 1 + 2 * x + (g == "q") + noise}
    order = rng.permutation(60)
    return {name: column[order] for name, column in data.items()}


@pytest.mark.parametrize("method", ["REML", "ML"])
@pytest.mark.parametrize("rho", [0.6, -0.6])
@pytest.mark.parametrize("option", [None, "weights", "sigma"])
def test_it_maximises_the_exact_likelihood(method, rho, option):
    d = panel(rho=rho)
    options = {option: "w"} if option else {}
    fit = hf.fit("y ~ x + g", d, noise=hf.AR1("t", "id", method), **options)
    sd = {None: np.ones(60), "weights": d["w"] ** -0.5, "sigma": d["w"]}[option]

    def covariance(at):
        return correlations(np.tanh(at[0]), d["t"], d["id"]) * np.outer(sd, sd)

    (found,), dense = likeliest(fit.design(d), d["y"], covariance, [rho], method, option == "sigma")
    assert fit.noise.rho == pytest.approx(np.tanh(found), abs=1e-6)
    assert_allclose([fit.coef, fit.se], [dense.coef, dense.se], rtol=1e-5)
    assert fit.loglik == pytest.approx(dense.loglik, abs=1e-9)
    assert fit.aic == pytest.approx(2 * (5 + (option != "sigma")) - 2 * dense.loglik)
    assert_allclose(fit.fitted, fit.design(d) @ fit.coef, atol=1e-13)
    assert_allclose(fit.residuals, d["y"] - fit.fitted, atol=1e-13)


def test_times_on_no_grid_and_the_interval_from_the_curvature():
    d = panel(times=lambda rng: rng.uniform(0, 20, 60))
    fit = hf.fit("y ~ x", d, noise=hf.AR1("t", "id"))

    def loglik(log_time):
        V = correlations(np.exp(-np.exp(-log_time)), d["t"], d["id"])
        return gls(fit.design(d), d["y"], V, "REML").loglik

    at, h = -np.log(-np.log(fit.noise.rho)), 1e-3
    assert (loglik(at + h) - loglik(at - h)) / (2 * h) == pytest.approx(0, abs=1e-5)
    error = ((2 * loglik(at) - loglik(at + h) - loglik(at - h)) / h**2) ** -0.5
    expected = np.exp(-np.exp(-at + np.array([1, -1]) * 2.0017175 * error))
    assert_allclose(fit.noise.table().row(0)[2:], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (lambda t: t / 10, 0.1),
        (lambda t: np.datetime64("2024-01-01") + 7 * t, 7),
        (lambda t: (np.datetime64("2024-01-01") + t).astype(str), 1),
        (lambda t: np.datetime64("2024-01-01T06:00", "ns") + t * np.timedelta64(1, "h"), 3600),
    ],
)
def test_the_unit_of_time_changes_only_the_unit_of_rho(times, step):
    d = panel()
    plain = hf.fit("y ~ x", d, noise=hf.AR1("t", "id"))
    fit = hf.fit("y ~ x", d, noise=hf.AR1(times(d["t"]), d["id"]))
    assert_allclose(fit.coef, plain.coef, rtol=1e-9)
    assert fit.noise.rho**step == pytest.approx(plain.noise.rho)


def test_a_dropped_row_leaves_a_gap():
    rng = np.random.default_rng(1)
    x, t, series = rng.normal(size=80), np.arange(80) // 2, np.arange(80) % 2
    y = x + autoregressive(rng, 80, 0.8)
    y[[0, 7, 9, 30]] = np.nan
    by_row = hf.fit(x, y, missing="drop", noise=hf.AR1(by=series))
    by_time = hf.fit(x, y, missing="drop", noise=hf.AR1(t, series))
    assert_allclose(by_row.coef, by_time.coef, rtol=1e-12)


@pytest.mark.parametrize("formula", ["y ~ poly(t, 2, raw = TRUE) + x", "y ~ 0 + x + k"])
def test_the_shortcut_for_long_series_gives_the_same_fit(formula, monkeypatch):
    rng = np.random.default_rng(2)
    t = 1e6 + np.cumsum(rng.choice([1, 2], 9000, p=[0.9, 0.1]))
    x = rng.normal(1e7, 1, 9000)
    d = {"t": t, "x": x, "k": np.full(9000, 3.0), "y": x + autoregressive(rng, 9000, 0.95)}
    noise = hf.AR1("t", np.arange(9000) // 3000)
    quick = hf.fit(formula, d, noise=noise)
    monkeypatch.setattr(lagged, "_ROWS_PER_GAP", 10**9)
    slow = hf.fit(formula, d, noise=noise)
    assert_allclose([quick.coef, quick.se], [slow.coef, slow.se], rtol=1e-8)
    assert quick.loglik == pytest.approx(slow.loglik, abs=1e-6)
    assert_allclose(quick.residuals, slow.residuals, atol=1e-8)


def test_a_column_that_is_aliased_to_rounding_stays_aliased():
    rng = np.random.default_rng(3)
    a, b = 100 + np.sin(np.arange(500) / 90), 50 + np.cos(np.arange(500) / 170)
    y = a + autoregressive(rng, 500, 0.999)
    assert hf.fit(np.c_[a, b, a / 3 + b], y, noise=hf.AR1()).aliased == ["x3"]


def test_a_file_and_threads_give_the_same_fit(tmp_path):
    d = panel()
    pl.DataFrame(d).write_parquet(tmp_path / "rows.parquet")
    fits = [
        hf.fit("y ~ x + g", data, noise=hf.AR1("t", "id"), threads=threads)
        for data, threads in ((d, 1), (tmp_path / "rows.parquet", 2))
    ]
    assert_allclose(fits[0].coef, fits[1].coef, rtol=1e-13)


def test_an_array_has_no_column_of_times():
    with pytest.raises(hf.OptionError, match="X is an array"):
        hf.fit(panel()["x"], panel()["y"], noise=hf.AR1("t"))


def test_a_random_walk_is_at_the_end_of_the_range():
    y = np.cumsum(np.cumsum(np.random.default_rng(4).normal(size=60)))
    fit = hf.fit("y ~ 1", {"y": y}, noise=hf.AR1())
    assert fit.noise.rho > 0.9999
    assert "at the end of its range" in fit.summary()


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (lambda: hf.AR1("t"), "twice in one series: in row 33 and in row 34"),
        (lambda: hf.AR1(by="x"), "each series has a single row"),
        (lambda: hf.AR1("g"), "date"),
        (lambda: hf.AR1("when"), "when"),
        (lambda: hf.AR1(0.5), "ρ is estimated"),
        (lambda: hf.AR1(method="OLS"), "'REML' or 'ML'"),
        (lambda: hf.AR1(np.arange(5)), "60 rows, but time has 5"),
        (lambda: hf.AR1, "noise must be"),
        (lambda: [hf.AR1(), hf.AR1()], "hf.AR1 twice"),
        (lambda: [hf.AR1(), hf.Variance("~ x", "ML")], "same method"),
    ],
)
def test_bad_input_is_named(noise, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit("y ~ x", panel(), noise=noise())
