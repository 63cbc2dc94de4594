"""Everything that follows a fit, under each noise model."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hatfit as hf
from hatfit.cli.app import run
from hatfit.inference.diagnostics.autocorrelation import autocorrelation
from tests.dense_gls import autoregressive, correlations, gls

N = 80
T = np.arange(N)
MODELS = {
    "AR1": hf.AR1("t", "id"),
    "Variance": hf.Variance("~ log(x) + g"),
    "fitted": hf.Variance("fitted"),
    "both": [hf.Variance("~ log(x)"), hf.AR1("t")],
    "Covariance": hf.Covariance(4 * correlations(0.7, T)),
    "scaled": hf.Covariance(correlations(0.7, T), known=False),
    "Huber": hf.Huber(),
    "Bisquare": hf.Bisquare(),
}
GAUSSIAN = ["AR1", "Variance", "both", "Covariance", "scaled"]
NEW = {"x": [2.0, 15.0, 9.0], "g": ["a", "b", "a"], "t": [80, 83, 81], "id": [1, 1, 7]}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 20, N)
    y = 2 + 3 * x + 0.2 * x * autoregressive(rng, N, 0.7)
    return {"x": x, "g": rng.choice(["a", "b"], N), "t": T, "id": T // 40, "y": y}


def covariance_of(fit, name, t=T, series=T // 40, sd=None):
    """Return the covariance of the noise that a fit says it has."""
    rho = {"Variance": 0.0, "Covariance": 0.7, "scaled": 0.7}.get(name)
    sd, rho = fit.noise.sigma if sd is None else sd, fit.noise.rho if rho is None else rho
    return np.outer(sd, sd) * correlations(rho, t, series * (name == "AR1"))


@pytest.mark.parametrize("name", MODELS)
def test_it_saves_pickles_and_reports(name, data, tmp_path):
    fit = hf.fit("y ~ x", data, noise=MODELS[name])
    fit.save(tmp_path / "model.json")
    for other in (hf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert other.summary() == fit.summary()
        assert other.interval(NEW, "prediction").equals(fit.interval(NEW, "prediction"))
        assert other.noise.table().equals(fit.noise.table())
    assert fit._estimate.noise.description in fit.summary()
    assert len(fit.check()) >= 8


@pytest.mark.parametrize("name", GAUSSIAN)
def test_inference_is_that_of_the_whitened_rows(name, data):
    fit = hf.fit("y ~ x + g", data, noise=MODELS[name])
    root = np.linalg.cholesky(covariance_of(fit, name))
    X, y = np.linalg.solve(root, fit.design(data)), np.linalg.solve(root, data["y"])
    options = {"intercept": False, "sigma": 1.0 if name == "Covariance" else None}
    white = hf.fit(X, y, **options)
    assert_allclose(fit.influence().to_numpy(), white.influence().to_numpy(), rtol=1e-9)
    assert fit.test("gb = 0").p == pytest.approx(white.p[2])
    for check in ("Durbin-Watson", "Normality", "Outliers"):
        assert fit.check()[check].p == pytest.approx(white.check()[check].p)
    robust = hf.fit("y ~ x + g", data, noise=MODELS[name], cov="HC3")
    assert_allclose(robust.se, hf.fit(X, y, cov="HC3", **options).se)


@pytest.mark.parametrize("name", GAUSSIAN)
def test_penalties_and_constraints_act_on_the_whitened_rows(name, data):
    free = hf.fit("y ~ x + g", data, noise=MODELS[name])
    X, V = free.design(data), covariance_of(free, name) / free.noise.scale**2
    weighted = np.linalg.solve(V, X).T
    ridge = np.linalg.solve(weighted @ X + np.diag([0, 5, 5]), weighted @ data["y"])
    assert_allclose(hf.fit("y ~ x + g", data, noise=MODELS[name], ridge=5).coef, ridge)
    held = hf.fit("y ~ x + g", data, noise=MODELS[name], constraints="gb = 1")
    assert_allclose(held.coef[:2], gls(X[:, :2], data["y"] - X[:, 2], V).coef)
    smooth = hf.fit("y ~ s(x)", data, noise=MODELS[name])
    assert_allclose(smooth.fitted, free.fitted, atol=1.5)


@pytest.mark.parametrize("name", ["AR1", "Variance", "Huber"])
def test_each_group_and_each_response_has_its_own_noise(name, data, tmp_path):
    frame = pl.DataFrame(data).with_columns(z=pl.col("y").reverse())
    groups = hf.fit_groups("y ~ x", frame, by="id", noise=MODELS[name])
    alone = hf.fit("y ~ x", frame[40:], noise=MODELS[name])
    assert_allclose([groups.coef[1], groups.se[1]], [alone.coef, alone.se])
    assert_allclose(groups[1].leverage, alone.leverage)
    assert_allclose(
        groups.interval(NEW | {"id": [1] * 3}, "prediction")["se"],
        alone.interval(NEW, "prediction")["se"],
    )
    both = hf.fit("cbind(y, z) ~ x", frame, noise=MODELS[name])
    both.save(tmp_path / "both.json")
    second = hf.fit("z ~ x", frame, noise=MODELS[name])
    assert_array_equal(both.residuals[:, 1], second.residuals)
    assert hf.load(tmp_path / "both.json")["z"].noise.table().equals(second.noise.table())


@pytest.mark.parametrize("name", ["AR1", "Covariance"])
def test_a_response_with_its_own_rows_keeps_their_places(name, data):
    gappy = data | {"z": np.where(T % 9 == 4, np.nan, data["y"])}
    both = hf.fit("cbind(y, z) ~ x", gappy, missing="each", noise=MODELS[name])
    assert_allclose(both["z"].coef, hf.fit("z ~ x", gappy, noise=MODELS[name]).coef)


@pytest.mark.parametrize("name", ["both", "Covariance", "Huber"])
def test_partitions_give_the_same_fit(name, data):
    frame = pytest.importorskip("dask.dataframe").from_dict(data, npartitions=3)
    fits = [hf.fit("y ~ x + g", each, noise=MODELS[name]) for each in (data, frame)]
    assert_allclose(fits[0].coef, fits[1].coef, rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("AR1", {"solver": "cg"}),
        ("Huber", {"ridge": 1.0}),
        ("Huber", {"sigma": 1.0}),
    ],
)
def test_pairs_that_do_not_go_together_are_refused(name, options, data):
    with pytest.raises(hf.OptionError, match="cannot be combined"):
        hf.fit("y ~ x", data, noise=MODELS[name], **options)


def test_weights_and_a_covariance_must_agree_on_the_scale(data):
    with pytest.raises(hf.OptionError, match="disagree on whether the scale is known"):
        hf.fit("y ~ x", data, noise=MODELS["Covariance"], weights="x")


def test_a_new_observation_has_the_modelled_sigma(data):
    fit = hf.fit("y ~ x", data, noise=MODELS["Variance"])
    sigma = np.exp(np.c_[np.ones(3), np.log(NEW["x"]), [0, 1, 0]] @ fit.noise.coef)
    mean = fit.interval(NEW)["se"].to_numpy()
    assert_allclose(fit.interval(NEW, "prediction")["se"], np.hypot(mean, sigma))
    assert_allclose(fit.interval(NEW, "prediction", weights=4)["se"], np.hypot(mean, sigma / 2))
    assert_allclose(fit.interval([2.0], "prediction", sigma=3)["se"], np.hypot(mean[0], 3))
    with pytest.raises(hf.DataError, match="'g'"):
        fit.interval({"x": [1.0]}, "prediction")
    with pytest.raises(hf.OptionError, match="depends on 'g'"):
        fit.invert(20.0)


def test_estimands_read_the_rows_as_the_data_has_them(data):
    fit = hf.fit("log(y) ~ x + g", data, noise=MODELS["AR1"])
    smeared = np.exp(fit.predict(NEW)) * np.exp(fit.residuals).mean()
    assert_allclose(fit.predict(NEW, scale="original"), smeared)
    typical = {"x": [data["x"].mean()] * 2, "g": ["a", "b"]}
    assert_allclose(fit.means("g")["estimate"], fit.predict(typical))
    with pytest.raises(hf.HatfitError, match="smearing"):
        hf.fit("log(y) ~ x", data, noise=MODELS["Variance"]).predict(NEW, scale="original")


def test_a_given_covariance_asks_for_the_new_rows_own(data):
    fit = hf.fit("y ~ x", data, noise=hf.Covariance(np.diag(data["x"]), known=False))
    with pytest.raises(hf.OptionError, match="Pass weights="):
        fit.interval(NEW, "prediction")
    plain = hf.fit("y ~ x", data, weights="1 / x")
    expected = plain.interval(NEW, "prediction")["se"]
    assert_allclose(fit.interval(NEW, "prediction", weights="1 / x")["se"], expected)


@pytest.mark.parametrize(
    "options",
    [
        {"noise": hf.Variance("~ log(x)")},
        {"noise": hf.Variance("fitted")},
        {"weights": "1 / x^2"},
        {"sigma": "0.2 * x"},
    ],
)
@pytest.mark.parametrize("as_arrays", [False, True])
def test_invert_ends_where_the_prediction_interval_does(options, as_arrays, data):
    fit = hf.fit(*((data["x"], data["y"]) if as_arrays else ("y ~ x", data)), **options)
    found = fit.invert([8.0, 55.0])
    assert_allclose(fit.interval(found["lower"].to_numpy(), "prediction")["upper"], [8, 55])
    assert_allclose(fit.interval(found["upper"].to_numpy(), "prediction")["lower"], [8, 55])


def test_weights_may_be_an_expression(data, tmp_path):
    w = data["x"] ** -2.0
    fit, plain = hf.fit("y ~ x", data, weights="1 / x^2"), hf.fit("y ~ x", data, weights=w)
    assert_allclose([fit.coef, fit.se], [plain.coef, plain.se], rtol=1e-14)
    dot = hf.fit("y ~ .", {"x": data["x"], "y": data["y"]}, weights="1 / x^2")
    assert_array_equal(dot.coef, fit.coef)
    for model in (fit, hf.fit(data["x"], data["y"], weights="1 / x^2")):
        model.save(tmp_path / "model.json")
        found = hf.load(tmp_path / "model.json").interval([5.0], "prediction")
        assert_allclose(found["se"], plain.interval([5.0], "prediction", weights=1 / 25)["se"])
    named = hf.fit("y ~ x", data | {"1/t": w}, weights="1/t")
    assert_array_equal(named.coef, plain.coef)
    for text, message in (("1 / t", "inf in row 0"), ("sqrt(t - 1)", "nan in row 0")):
        with pytest.raises(hf.DataError, match=message):
            hf.fit("y ~ x", data, weights=text)


@pytest.mark.parametrize("name", ["AR1", "both"])
def test_a_forecast_is_the_best_linear_unbiased_one(name, data, tmp_path):
    fit = hf.fit("y ~ x", data, noise=MODELS[name])
    sd = np.sqrt(fit.interval(NEW, "prediction")["se"] ** 2 - fit.interval(NEW)["se"] ** 2)
    times, series = np.r_[T, NEW["t"]], np.r_[T // 40, NEW["id"]]
    V = covariance_of(fit, name, times, series, np.r_[fit.noise.sigma, sd])
    kriging = np.linalg.solve(V[:N, :N], V[:N, N:]).T
    rest = fit.design(NEW) - kriging @ fit.design(data)
    variance = (V[N:, N:] - kriging @ V[:N, N:] + rest @ fit.cov @ rest.T).diagonal()
    found = fit.interval(NEW, "prediction", conditional=True)
    assert_allclose(found["fit"], fit.predict(NEW) + kriging @ fit.residuals)
    assert_allclose(found["se"], np.sqrt(variance))
    fit.save(tmp_path / "model.json")
    loaded = hf.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(NEW, conditional=True), found["fit"])
    with pytest.raises(hf.DataError, match="row 1 is not after"):
        fit.predict(NEW | {"t": [80, 79, 81]}, conditional=True)


def test_without_times_new_rows_follow_one_another(data):
    fit = hf.fit(data["x"], data["y"], noise=hf.AR1())
    extra = fit.predict([3.0, 4.0], conditional=True) - fit.predict([3.0, 4.0])
    assert_allclose(extra, fit.residuals[-1] * fit.noise.rho ** np.array([1, 2]))
    with pytest.raises(hf.OptionError, match="needs a fit with noise"):
        hf.fit(data["x"], data["y"]).predict([3.0], conditional=True)


def test_compare_keeps_to_likelihoods_that_can_be_compared(data):
    def fit(formula, method):
        return hf.fit(formula, data, noise=hf.AR1(method=method))

    with pytest.raises(hf.OptionError, match="different terms, so a REML"):
        hf.compare(fit("y ~ x", "REML"), fit("y ~ x + g", "REML"))
    with pytest.raises(hf.OptionError, match="by REML and by ML"):
        hf.compare(fit("y ~ x", "REML"), fit("y ~ x", "ML"))
    small, big = fit("y ~ x", "ML"), fit("y ~ x + g", "ML")
    p = stats.chi2.sf(2 * (big.loglik - small.loglik), 1)
    assert hf.compare(small, big).table()["p"][1] == pytest.approx(p)
    table = hf.compare(hf.fit("y ~ x", data), fit("y ~ x", "REML")).table()
    restricted = gls(small.design(data), data["y"], np.eye(N), "REML").loglik
    assert (table["loglik"][0], table["df"][1]) == (pytest.approx(restricted), 1)
    given = [hf.fit(f, data, noise=MODELS["scaled"]) for f in ("y ~ x", "y ~ x + g")]
    assert hf.compare(*given).table()["p"][1] == pytest.approx(given[1].p[2])


def test_a_failed_check_names_the_option_that_mends_it(data):
    before = hf.fit("y ~ x", data).check()
    after = hf.fit("y ~ x", data, noise=MODELS["both"]).check()
    for name, option in (("Durbin-Watson", "hf.AR1"), ("Breusch-Pagan", "hf.Variance")):
        assert f"noise={option}" in before[name].advice
        assert after[name].ok


def test_the_autocorrelation_follows_the_times_within_each_series(data):
    order = np.random.default_rng(1).permutation(N)
    fit = hf.fit("y ~ x", {k: v[order] for k, v in data.items()}, noise=MODELS["AR1"])
    found, r = autocorrelation(fit._estimate), fit.residuals[np.argsort(order)].reshape(2, 40)
    assert found.raw[1] == pytest.approx(np.mean(r[:, 2:] * r[:, :-2]) / np.mean(r**2))
    assert_allclose(found.modelled[:3], fit.noise.rho ** np.arange(1, 4))
    assert abs(found.whitened[0]) < 0.2


def test_the_plot_marks_the_rows_that_lost_weight(data):
    y = data["y"] + 100.0 * (T == 5)
    fit = hf.fit(data["x"], y, noise=hf.Bisquare())
    (rings,) = (c for c in fit.plot().axes[0].collections if "weight" in c.get_label())
    assert_allclose(rings.get_offsets(), np.c_[data["x"], y][fit.noise.weights < 0.5])


def command(monkeypatch, *arguments):
    monkeypatch.setattr("sys.argv", ["hatfit", *arguments])
    with pytest.raises(SystemExit) as stop:
        run()
    assert stop.value.code == 0


def test_the_command_forecasts(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (fit := hf.fit("y ~ x", data, noise=MODELS["AR1"])).save("model.json")
    pl.DataFrame(NEW).write_csv("new.csv")
    command(monkeypatch, "predict", "model.json", "new.csv", "--conditional", "-o", "out.csv")
    assert_allclose(pl.read_csv("out.csv")["fit"], fit.predict(NEW, conditional=True))


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("AR1", ["--ar1", "--time", "t", "--series", "id"]),
        ("both", ["--ar1", "--time", "t", "--variance", "~ log(x)", "--method", "reml"]),
        ("Bisquare", ["--robust", "bisquare"]),
        ("scaled", ["--noise-covariance", "C.csv", "--up-to-scale"]),
    ],
)
def test_each_model_has_its_flags(name, flags, data, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(data).write_csv("data.csv")
    np.savetxt("C.csv", MODELS["scaled"].C, delimiter=",")
    command(monkeypatch, "fit", "data.csv", "y ~ x", "--json", *flags)
    record, fit = json.loads(capfd.readouterr().out), hf.fit("y ~ x", data, noise=MODELS[name])
    assert_allclose(record["se"], fit.se, rtol=1e-12)
    assert_allclose(record["noise"]["estimate"], fit.noise.table()["estimate"])
