"""The speed of the noise models on 1M x 8, and the memory of those that stream."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

import hatfit as hf
from benchmarks import timing

ROWS = 1_000_000
MOST_PLAIN_FITS = 30


def data(kind, rows=ROWS):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(rows, 8)), rng.normal(size=rows)
    X[:, 0] = rng.uniform(1, 20, rows)
    if kind == "correlated":
        noise = lfilter([1.0], [1.0, -0.7], noise)
    elif kind == "wild":
        noise += 30 * (rng.random(rows) < 0.05)
    else:
        noise *= 0.1 * X[:, 0]
    return X, 1 + X @ np.arange(1, 9) + noise


def ours(kind, noise, rows=ROWS):
    X, y = data(kind, rows)
    hf.fit(X[:300_000], y[:300_000], noise=noise)
    return lambda: hf.fit(X, y, noise=noise).se


def glsar():
    import statsmodels.api as sm

    X, y = data("correlated")
    return lambda: sm.GLSAR(y, sm.add_constant(X), rho=1).iterative_fit().bse


def rlm():
    import statsmodels.api as sm

    X, y = data("wild")
    return lambda: sm.RLM(y, sm.add_constant(X)).fit().bse


def huber_regressor():
    from sklearn.linear_model import HuberRegressor

    X, y = data("wild")
    return lambda: HuberRegressor().fit(X, y)


AR1 = partial(ours, "correlated", hf.AR1())
HUBER = partial(ours, "wild", hf.Huber())
VARIANCE = partial(ours, "growing", hf.Variance("~ log(x1)"))
PLAIN = partial(ours, "growing", None)
RACES = {
    "AR1": timing.Race(AR1, {"statsmodels GLSAR": glsar}, 20),
    "Huber, statsmodels": timing.Race(HUBER, {"statsmodels RLM": rlm}, 15),
    "Huber, scikit-learn": timing.Race(HUBER, {"HuberRegressor": huber_regressor}, 3),
    "Variance": timing.Race(VARIANCE, {"a plain fit": PLAIN}, 1 / MOST_PLAIN_FITS),
}


if __name__ == "__main__":
    words = timing.parser(__doc__).parse_args().words
    timing.compare(((k, race) for k, race in RACES.items() if timing.chosen(k, words)), repeats=3)
    if timing.chosen("memory", words):
        timing.header("Extra memory", "1M rows", "4M rows")
        for name, setup in {"Variance": VARIANCE, "Huber": HUBER}.items():
            extra = (timing.extra_megabytes(partial(setup, rows)) for rows in (ROWS, 4 * ROWS))
            timing.row(name, *(f"{each:,.0f} MB" for each in extra))
