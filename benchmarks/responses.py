"""The speed of many responses to one design, standard errors included, beside the peers.

The peers give coefficients alone. With HC1 or a ridge, the peer is a loop of single fits.
"""

from functools import partial

import numpy as np

import hatfit as hf
from benchmarks import peers, timing

SHAPES = [(200, 5, 100_000), (20_000, 10, 2_000)]
LOOPED = 400
OPTIONS = {"HC1": {"cov": "HC1"}, "ridge": {"ridge": 1.0}, "ridge auto": {"ridge": "auto"}}


def data(rows, columns, responses):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(rows, columns)), rng.normal(size=(rows, responses))
    Y += 1 + X @ rng.normal(size=(columns, responses))
    return X, Y


def ours(X, Y, **options):
    def call():
        fits = hf.fit(X, Y, **options)
        return fits.coef, fits.se

    return call


def ridge(X, Y):
    from sklearn.linear_model import Ridge

    return partial(Ridge(0.0, solver="cholesky").fit, X, Y)


def intelex(X, Y):
    from sklearnex.linear_model import LinearRegression

    return partial(LinearRegression().fit, X, Y)


PEERS = {"intelex": intelex, "Ridge": ridge, "lstsq": peers.lstsq}


def loop(X, Y, **options):
    calls = [ours(X, np.ascontiguousarray(y), **options) for y in Y.T]
    return lambda: [call() for call in calls]


def weighed(shape):
    ours(*data(50, 2, 100))()  # Loading the kernels takes memory too.
    return ours(*data(*shape))


def races(words):
    for rows, columns, responses in SHAPES:
        if timing.chosen(name := f"{rows} x {columns}, {responses} responses", words):
            X, Y = data(rows, columns, responses)
            others = {peer: partial(setup, X, Y) for peer, setup in PEERS.items()}
            yield name, timing.Race(partial(ours, X, Y), others, 2)
        for label, options in OPTIONS.items():
            if timing.chosen(name := f"{rows} x {columns}, {LOOPED} responses, {label}", words):
                X, Y = data(rows, columns, LOOPED)
                others = {"a loop": partial(loop, X, Y, **options)}
                yield name, timing.Race(partial(ours, X, Y, **options), others, 1)


if __name__ == "__main__":
    words = timing.parser(__doc__).parse_args().words
    timing.compare(races(words))
    if not words:
        timing.header("Work", "Y, MB", "Extra memory, MB")
        for shape in SHAPES:
            extra = timing.extra_megabytes(partial(weighed, shape))
            work = "{} x {}, {} responses".format(*shape)
            timing.row(work, f"{8e-6 * shape[0] * shape[2]:,.0f}", f"{extra:,.0f}")
