"""Smooths beside a noise model, against the likelihood of the equivalent mixed model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import hatfit as hf
from tests.dense_gls import autoregressive, correlations, gls


def curve(seed, n):
    rng, t = np.random.default_rng(seed), np.arange(1.0, n + 1)
    return {"t": t, "y": np.sin(6 * t / n) + 0.4 * autoregressive(rng, n, 0.5)}


@pytest.mark.parametrize("correlated", [True, False])
def test_the_noise_and_the_smoothness_maximise_one_likelihood(correlated):
    d = curve(0, 60)
    fit = hf.fit("y ~ s(t, k = 10)", d, noise=hf.AR1("t") if correlated else hf.Variance("~ t"))
    t, (root,) = d["t"], fit._estimate.design.smooths[0].roots
    line, bends = np.column_stack([t**0, t]), fit.design(d)[:, 1:] @ np.linalg.pinv(root)

    def loss(at):
        noise = correlations(np.tanh(at[0]), t) if correlated else np.diag(np.exp(at[0] * t / 30))
        return -gls(line, d["y"], noise + np.exp(at[1]) * bends @ bends.T, "REML").loglik

    best = minimize(loss, [0.3, 5.0], method="Nelder-Mead", options={"xatol": 1e-6}).x[0]
    found = np.arctanh(fit.noise.rho) if correlated else 60 * fit.noise.coef[1]
    assert_allclose(found, best, atol=1e-5)


@pytest.mark.slow
def test_the_columns_of_a_smooth_do_not_drive_the_correlation_to_one():
    fits = (hf.fit("y ~ s(t)", curve(seed, 100), noise=hf.AR1("t")) for seed in range(40))
    assert max(fit.noise.rho for fit in fits) < 0.85
