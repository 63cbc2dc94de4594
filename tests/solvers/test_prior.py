"""Priors, against the closed forms in exact arithmetic."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal

import hatfit as hf


def posterior(Phi, y, sigma, mean, cov):
    """Return the mean, covariance and log evidence by the Kalman filter, in exact arithmetic."""
    exact = np.vectorize(lambda x: Fraction(float(x)), otypes=[object])
    mean, cov, evidence = exact(mean), exact(cov), 0.0
    for row, value, sd in zip(exact(Phi), exact(y), exact(sigma + 0 * y), strict=True):
        gain, error = cov @ row, value - row @ mean
        variance = row @ gain + sd * sd
        mean, cov = mean + gain * error / variance, cov - np.outer(gain, gain) / variance
        evidence -= (float(error * error / variance) + np.log(2 * np.pi * float(variance))) / 2
    return mean.astype(float), cov.astype(float), evidence


def data(rows=20, columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X, root = 2 + rng.normal(size=(rows, columns)), rng.normal(size=(columns + 1, columns + 3))
    return X, X.sum(axis=1) + rng.normal(size=rows), rng.normal(size=columns + 1), root @ root.T


@pytest.mark.parametrize("rows", [1, 2, 12])
@pytest.mark.parametrize("kind", ["sd", "cov", "no intercept", "powers", "far off", "aliased"])
def test_the_posterior_and_evidence_equal_the_closed_forms(rows, kind):
    X, y, mean, cov = data(rows, 4)
    sigma, options = np.linspace(0.3, 0.9, rows), {}
    X = X + 1e6 * (kind == "far off")
    if kind == "aliased":
        X[:, 3] = X[:, 0]
    Phi, spread = np.c_[np.ones(rows), X], {"cov": cov}
    if kind == "sd":
        spread = {"sd": 2.0 ** np.arange(-2, 3) * 3}
        cov = np.diag(spread["sd"] ** 2)
    elif kind == "no intercept":
        Phi, mean, cov, options = X, mean[1:], cov[1:, 1:], {"intercept": False}
        spread = {"cov": cov}
    elif kind == "powers":
        X, options = np.round(8 * X[:, 0]) / 8 + 5, {"basis": hf.Polynomial(4)}
        Phi = X[:, None] ** np.arange(5)
    fit = hf.fit(X, y, sigma=sigma, prior=hf.Prior(mean, **spread), **options)
    coef, covariance, evidence = posterior(Phi, y, sigma, mean, cov)
    assert_allclose(fit.coef, coef, rtol=1e-13)
    scales = np.sqrt(np.outer(*[covariance.diagonal()] * 2))
    assert_allclose(fit.cov / scales, covariance / scales, atol=1e-14)
    assert_allclose(fit.log_evidence, evidence, rtol=1e-13)
    assert_allclose(fit.rss, np.sum((fit.residuals / sigma) ** 2), rtol=1e-12)
    assert np.isnan(fit.p).all()


def test_a_number_leaves_the_intercept_flat_and_names_pick_coefficients():
    X, y, *_ = data()
    scalar = hf.fit(X, y, sigma=0.5, prior=hf.Prior(sd=2))
    ridge = hf.fit(X, y, sigma=0.5, ridge=0.25)
    assert_allclose(np.r_[scalar.coef, scalar.se], np.r_[ridge.coef, ridge.se], rtol=1e-14)
    assert_allclose([scalar.log_evidence, scalar.r2], [ridge.log_evidence, ridge.r2], rtol=1e-14)
    wide = posterior(np.c_[np.ones(20), X], y, 0.5, np.zeros(4), np.diag([1e20, 4, 4, 4]))[2]
    assert_allclose(scalar.log_evidence, wide + np.log(2 * np.pi * 1e20) / 2, rtol=1e-13)

    name = scalar.names[2]
    expected = hf.fit(X, y, prior=hf.Prior([0, 0, 3, 0], [inf, inf, 0.5, inf])).coef
    for prior in (
        hf.Prior({name: 3}, {name: 0.5}),
        hf.Prior(pd.Series({name: 3}), cov=pd.DataFrame([[0.25]], [name], [name])),
        hf.Prior(3, cov=np.diag([inf, inf, 0.25, inf])),
    ):
        assert_allclose(hf.fit(X, y, prior=prior).coef, expected, rtol=1e-12)
    assert_array_equal(hf.fit(X, y, prior=hf.Prior(sd=inf)).coef, hf.fit(X, y).coef)


@pytest.mark.parametrize("unit", [1.0, 1e-60, 1e60])
def test_an_unknown_sigma_is_where_the_evidence_is_greatest(unit):
    X, y, mean, cov = data()
    Phi, weights = np.c_[np.ones(20), X], np.linspace(1, 3, 20)

    def loss(sigma):
        K = Phi @ cov @ Phi.T + np.diag(sigma**2 / weights)
        return -multivariate_normal(Phi @ mean, K).logpdf(y)

    best = minimize_scalar(loss, bounds=(0.1, 10), options={"xatol": 1e-9})
    fit = hf.fit(X, y * unit, weights=weights, prior=hf.Prior(mean * unit, cov=cov * unit**2))
    assert_allclose(fit.residual_sd / unit, best.x, rtol=1e-6)
    assert_allclose(fit.log_evidence + 20 * np.log(unit), -best.fun, rtol=1e-12)
    coef, covariance, _ = posterior(Phi, y, fit.residual_sd / unit / weights**0.5, mean, cov)
    assert_allclose(fit.coef / unit, coef, rtol=1e-9)
    assert_allclose(fit.cov / unit**2, covariance, rtol=1e-8)


def test_a_prior_can_make_the_fit_worse_than_the_mean():
    X, y, *_ = data()
    fit = hf.fit(X, y, sigma=1, prior=hf.Prior(-5, 0.01))
    assert_allclose(fit.r2, 1 - np.sum(fit.residuals**2) / np.sum((y - y.mean()) ** 2), rtol=1e-13)


@pytest.mark.parametrize("start", [hf.Prior(0, [3, 1, 1, 1]), hf.Prior(1, 2), None])
@pytest.mark.parametrize("basis", [None, hf.Polynomial(3)])
def test_a_row_at_a_time_equals_all_at_once(start, basis):
    X, y, *_ = data()
    X, fit, evidence = 1000 + (X[:, 0] if basis else X), start, 0.0
    for k in range(20):
        fit = hf.fit(X[k : k + 1], y[k : k + 1], basis=basis, sigma=0.5, prior=fit)
        evidence += fit.log_evidence
    whole = hf.fit(X, y, basis=basis, sigma=0.5, prior=start)
    assert_allclose(np.r_[fit.coef, fit.se], np.r_[whole.coef, whole.se], rtol=1e-13)
    if start is not None:
        assert_allclose(evidence, whole.log_evidence, rtol=1e-12)


def test_an_earlier_fit_lends_its_centres_and_levels(tmp_path):
    rng = np.random.default_rng(1)
    x = np.r_[0, 1, rng.uniform(size=28)]
    table = pd.DataFrame({"x": x, "g": list("abc") * 10, "y": np.sin(6 * x) + rng.normal(size=30)})
    options = {"sigma": 1.0, "prior": hf.Prior(sd=2)}
    for fit_to in (
        lambda rows, **more: hf.fit("y ~ gaussian(x, 5) + g", rows, **more),
        lambda rows, **more: hf.fit(rows.x.values, rows.y.values, basis=hf.Gaussian(5), **more),
    ):
        fit_to(table[:20], **options).save(tmp_path / "first.json")
        fit = fit_to(table[20:29], sigma=1.0, prior=hf.load(tmp_path / "first.json"))
        fit, whole = fit_to(table[29:], sigma=1.0, prior=fit), fit_to(table, **options)
        assert_allclose(np.r_[fit.coef, fit.se], np.r_[whole.coef, whole.se], rtol=1e-13)


def test_the_same_terms_count_and_not_the_same_text():
    X, y, *_ = data()
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, g=list("uv") * 10)
    first = hf.fit("y~poly(a,2)+g", table[:19], sigma=1)
    fit = hf.fit("y ~ poly(a, 2) + g", table[19:], sigma=1, prior=first)
    assert_allclose(fit.predict(table), hf.fit("y ~ a + I(a^2) + g", table).fitted, rtol=1e-13)
    with pytest.raises(hf.OptionError, match="but this model has"):
        hf.fit("y ~ .", table[["y", "a", "b"]], prior=hf.fit("y ~ .", table[["y", "a"]]))


def test_absorbed_effects_count_as_flat_coefficients():
    X, y, *_ = data()
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, g=list("uvwx") * 5)
    prior = hf.Prior(sd={"a": 0.2, "b": 0.3})
    within, whole = (hf.fit(f, table, prior=prior) for f in ("y ~ a + b | g", "y ~ g + a + b"))
    assert_allclose(np.r_[within.coef, within.se], np.r_[whole.coef[4:], whole.se[4:]], rtol=1e-9)
    assert_allclose(within.log_evidence, whole.log_evidence + 2 * np.log(5), rtol=1e-12)


def test_an_earlier_fit_lends_its_robust_covariance():
    X, y, *_ = data(40)
    first = hf.fit(X[:30], y[:30], cov="HC1")
    expected = posterior(np.c_[np.ones(10), X[30:]], y[30:], 1.0, first.coef, first.cov)[0]
    assert_allclose(hf.fit(X[30:], y[30:], sigma=1, prior=first).coef, expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either sd or cov"),
        ({"sd": 1, "cov": 1}, "either sd or cov"),
        ({"sd": 0}, "above 0"),
        ({"sd": np.nan}, "above 0"),
        ({"sd": "wide"}, "a number, a vector"),
        ({"sd": 1, "mean": inf}, "mean must be finite"),
        ({"sd": [1, 1, 1]}, r"3 values, but the model has 4 coefficients: \(Intercept\)"),
        ({"sd": {"dose": 1}}, "'dose', which is not a coefficient"),
        ({"cov": np.eye(3)}, "3 × 3, but the model has 4"),
        ({"cov": np.ones((4, 3))}, "square"),
        ({"cov": np.tri(4)}, "symmetric"),
        ({"cov": np.ones((4, 4))}, "not positive definite"),
        ({"cov": -np.eye(4)}, "not positive definite"),
        ({"cov": 2 - np.eye(4)}, "not positive definite"),
    ],
)
def test_a_bad_prior_is_explained(arguments, message):
    with pytest.raises(hf.OptionError, match=message):
        hf.fit(*data()[:2], prior=hf.Prior(**arguments))


def test_an_unsuitable_fit_or_option_is_explained():
    X, y, *_ = data()
    bumps = [hf.Gaussian(centers, width=1.0) for centers in ([0, 1, 2], [1, 2, 3])]
    for options, message in [
        ({"prior": hf.fit(X[:, :2], y)}, "but this model has"),
        ({"prior": hf.fit(X[:4], y[:4])}, "nothing to measure the noise"),
        ({"prior": hf.fit(X, y, constraints="nonnegative")}, "not Gaussian"),
        ({"prior": 1.0}, "hf.Prior"),
        ({"prior": hf.Prior(sd=1), "ridge": 1}, "A ridge is a prior too"),
        ({"prior": hf.Prior(sd=1), "solver": "gd"}, "iterative solver"),
    ]:
        with pytest.raises(hf.OptionError, match=message):
            hf.fit(X, y, **options)
    with pytest.raises(hf.OptionError, match="other centres"):
        hf.fit(X[:, 0], y, basis=bumps[1], prior=hf.fit(X[:, 0], y, basis=bumps[0]))


@pytest.mark.parametrize("kind", ["prior", "evidence", "standardised"])
def test_every_way_to_fit_gives_the_same_posterior(kind, tmp_path):
    X, y, mean, cov = data(60)
    options = {
        "prior": {"prior": hf.Prior(mean, cov=cov)},
        "evidence": {"ridge": "evidence"},
        "standardised": {"ridge": hf.Ridge("evidence", standardize=True)},
    }[kind]
    fit, total = hf.fit(X, y, **options), hf.Accumulator()
    total.update(X[:7], y[:7])
    total.update(X[7:], y[7:])
    table = pd.DataFrame(np.r_[X, X], columns=list("abc"))
    table = table.assign(y=np.r_[y, -y], g=np.repeat(["u", "v"], 60))
    for other in (
        total.fit(**options),
        hf.fit(X, np.c_[-y, y], **options)[1],
        hf.fit(X, np.c_[np.tile(-y, (70, 1)).T, y], **options)[70],
        hf.fit_groups("y ~ a + b + c", table, by="g", **options)["u"],
    ):
        assert_allclose(np.r_[other.coef, other.se], np.r_[fit.coef, fit.se], rtol=1e-10)
        assert_allclose(other.log_evidence, fit.log_evidence, rtol=1e-12)
    fit.save(tmp_path / "fit.json")
    for again in (hf.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert (again.log_evidence, again.edf) == (fit.log_evidence, fit.edf)
        assert again.summary() == fit.summary()
        assert_array_equal(again.sample(3), fit.sample(3))


@pytest.mark.parametrize("options", [{"prior": hf.Prior(sd=1)}, {"cov": "HC3"}])
def test_draws_have_the_fits_mean_and_covariance(options):
    fit = hf.fit(*data()[:2], **options)
    white = np.linalg.solve(np.linalg.cholesky(fit.cov), (fit.sample(40_000) - fit.coef).T)
    assert_allclose(white.mean(axis=1), 0, atol=0.02)
    assert_allclose(np.cov(white), np.eye(4), atol=0.03)
    assert not np.array_equal(fit.sample(2), fit.sample(2, seed=1))
