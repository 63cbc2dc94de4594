import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import hatfit as hf
from hatfit.noise import median, robust

NORMS = {hf.Huber: sm.robust.norms.HuberT(), hf.Bisquare: sm.robust.norms.TukeyBiweight()}


def wild(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2))
    return x, 1 + x @ [2, -1] + rng.normal(size=n) + 30 * (rng.random(n) < 0.1)


@pytest.mark.parametrize("model", NORMS)
@pytest.mark.parametrize(("n", "weighted"), [(50, False), (51, True), (6000, False), (6001, True)])
def test_it_solves_the_estimating_equations_with_hubers_covariance(model, n, weighted, monkeypatch):
    monkeypatch.setattr(median, "CAPACITY", 1000)
    (x, y), norm = wild(n), NORMS[model]
    w = np.random.default_rng(1).uniform(0.5, 2, n) if weighted else np.ones(n)
    fit = hf.fit(x, y, weights=w if weighted else None, noise=model())
    X, r = fit.design(x) * np.sqrt(w)[:, None], (y - fit.predict(x)) * np.sqrt(w)
    scale = np.median(np.abs(r)) / 0.6745
    psi, slopes = norm.psi(r / scale), norm.psi_deriv(r / scale)
    assert fit.noise.scale == pytest.approx(scale, rel=1e-8)
    assert_allclose(X.T @ psi / n, 0, atol=1e-9)
    assert_allclose(fit.noise.weights, norm.weights(r / scale), atol=1e-8)
    assert_allclose(fit.residuals, r / np.sqrt(w), atol=1e-12)
    kappa = 1 + 3 * slopes.var(ddof=1) / (n * slopes.mean() ** 2)
    variance = (kappa * scale / slopes.mean()) ** 2 * (psi @ psi) / (n - 3)
    assert_allclose(fit.cov, variance * np.linalg.inv(X.T @ X), rtol=1e-7)


@pytest.mark.parametrize("model", NORMS)
def test_the_size_of_a_wild_value_does_not_matter(model):
    x, y = wild(80)
    fits = [hf.fit(x, np.r_[size, y[1:]], noise=model()) for size in (1e3, 1e20)]
    assert_allclose(fits[0].coef, fits[1].coef, rtol=1e-7)


def test_an_offset_in_the_response_changes_only_the_intercept():
    x, y = wild(80)
    y = (y + 1e9) - 1e9
    near, far = (hf.fit(x, y + offset, noise=hf.Huber()) for offset in (0, 1e9))
    assert_allclose(far.coef[1:], near.coef[1:], rtol=1e-8)


def test_a_constraint_holds_in_every_step():
    x, y = wild(80)
    fit = hf.fit(x, y, noise=hf.Huber(), constraints="x1 = 2")
    reduced = hf.fit(x[:, 1], y - 2 * x[:, 0], noise=hf.Huber())
    assert_allclose([fit.coef[::2], fit.se[::2]], [reduced.coef, reduced.se], rtol=1e-7)


@pytest.mark.parametrize("model", NORMS)
@pytest.mark.parametrize("slope", [0.0, 0.3])
def test_a_scale_that_collapses_is_an_error(model, slope):
    x = np.arange(20.0)
    with pytest.raises(hf.DataError, match="collapses to zero"):
        hf.fit(x, slope * x + 9 * np.isin(x, [4, 11]), noise=model())


def test_running_out_of_steps_is_an_error(monkeypatch):
    monkeypatch.setattr(robust, "_MOST_STEPS", 8)
    with pytest.raises(hf.ConvergenceError, match="did not converge"):
        hf.fit(*wild(50), noise=hf.Huber())


@pytest.mark.parametrize("k", [0, -1, np.nan, "1", np.inf])
def test_k_must_be_a_positive_number(k):
    with pytest.raises(hf.OptionError, match="positive number"):
        hf.Huber(k)


def test_acceleration_reaches_the_same_fit_in_half_the_passes(monkeypatch):
    rng, passes, scale = np.random.default_rng(0), [], robust._scale
    x = rng.lognormal(size=(300, 4))
    y = np.log(x).sum(axis=1) + rng.standard_t(2, 300)
    monkeypatch.setattr(robust, "_scale", lambda *given: passes.append(1) or scale(*given))
    accelerated, few = hf.fit(x, y, noise=hf.Bisquare()), len(passes)
    monkeypatch.setattr(robust, "_NEAR", 0.0)
    assert_allclose(accelerated.coef, hf.fit(x, y, noise=hf.Bisquare()).coef, rtol=1e-8)
    assert few < 0.6 * (len(passes) - few)
