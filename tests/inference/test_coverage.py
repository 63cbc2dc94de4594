"""95% intervals cover 95% of the time. With 8 rows, z in place of t would cover about 89%."""

import numpy as np
import pytest

import hatfit as hf

X, NEW, NEW_SD = np.linspace(0, 4, 8), 3.3, 0.15
COEF = np.array([1.0, 2.0, 0.25])
SD = np.linspace(0.05, 0.2, 8)
NOISE = {
    "equal": (np.full(8, NEW_SD), {}, {}),
    "weights": (SD, {"weights": 9 / SD**2}, {"weights": 9 / NEW_SD**2}),
    "known sigma": (SD, {"sigma": SD}, {"sigma": NEW_SD}),
}


def truth(x):
    return np.polyval(COEF[::-1], x)


def simulated_fits(noise, count, rng):
    sd, options, _ = NOISE[noise]
    responses = truth(X)[:, None] + sd[:, None] * rng.normal(size=(8, count))
    return [hf.fit(X, y, basis=hf.Polynomial(2), **options) for y in responses.T]


def covers(table, value):
    return ((table["lower"].to_numpy() <= value) & (value <= table["upper"].to_numpy())).any()


def assert_nominal(hits):
    tolerance = 3 * np.sqrt(0.95 * 0.05 / len(hits))
    assert np.mean(hits, axis=0) == pytest.approx(0.95, abs=tolerance)


@pytest.mark.parametrize("count", [1200, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("noise", NOISE)
def test_coefficients_means_and_new_observations(noise, count):
    rng, hits = np.random.default_rng(1), []
    for fit in simulated_fits(noise, count, rng):
        lower, upper = fit.conf_int().T
        observed = truth(NEW) + NEW_SD * rng.normal()
        mean = covers(fit.interval(NEW), truth(NEW))
        single = covers(fit.interval(NEW, "prediction", **NOISE[noise][2]), observed)
        hits.append([*((lower <= COEF) & (upper >= COEF)), mean, single])
    assert_nominal(hits)


@pytest.mark.parametrize("count", [200, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("noise", NOISE)
def test_inversion(noise, count):
    rng, hits = np.random.default_rng(2), []
    for fit in simulated_fits(noise, count, rng):
        measured = truth(NEW) + NEW_SD * rng.normal(size=3).mean()
        hits.append(covers(fit.invert(measured, repeats=3, **NOISE[noise][2]), NEW))
    assert_nominal(hits)
