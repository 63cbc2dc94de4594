"""In simulation, 95% intervals cover 94 to 96%, at each end of x and between."""

import numpy as np
import pytest

import hatfit as hf
from tests.dense_gls import autoregressive, correlations

N = 300
X = np.random.default_rng(0).permutation(np.linspace(1, 20, N))
AT = np.array([1.0, 10.0, 20.0])
# The noise model, the true correlation, and whether the true sd grows with the mean.
CASES = {
    "AR1": (hf.AR1(), 0.7, False),
    "Variance": (hf.Variance("~ log(x)"), 0.0, True),
    "fitted": (hf.Variance("fitted"), 0.0, True),
    "both": ([hf.Variance("~ log(x)"), hf.AR1()], 0.7, True),
    "Covariance": (hf.Covariance(correlations(0.7, np.arange(N)), known=False), 0.7, False),
}


def coverage(name, repeats):
    """Return that of the mean and of a new observation, at each of three x."""
    from scipy.special import ndtr

    (noise, rho, grows), rng, hits = CASES[name], np.random.default_rng(1), []
    for _ in range(repeats):
        y = 3 * X + (0.2 * X if grows else 1.0) * autoregressive(rng, N, rho)
        fit, sd = hf.fit(X, y, noise=noise), 0.2 * AT if grows else 1.0
        mean, new = (
            fit.interval(AT, kind).select("lower", "upper").to_numpy().T - 3 * AT
            for kind in ("confidence", "prediction")
        )
        hits.append([(mean[0] <= 0) & (mean[1] >= 0), ndtr(new[1] / sd) - ndtr(new[0] / sd)])
    return np.mean(hits, axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_intervals_cover(name):
    repeats = 1000
    mean, new = coverage(name, repeats)
    assert (np.abs(new - 0.95) < 0.01).all()
    assert (np.abs(mean - 0.95) < 0.01 + 2 * np.sqrt(0.95 * 0.05 / repeats)).all()
