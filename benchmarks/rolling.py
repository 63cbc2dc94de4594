"""The speed of rolling fits. hatfit gives standard errors and forecasts, and the peers do not."""

import numpy as np
import polars as pl

import hatfit as hf
from benchmarks import timing

INPUTS = ("a", "b", "c")


def polars_ols(frame, window, inputs=INPUTS):
    import polars_ols  # noqa: F401 (it registers the namespace)

    options = {"window_size": window, "add_intercept": True, "mode": "coefficients"}
    return lambda: frame.select(pl.col("y").least_squares.rolling_ols(*inputs, **options))


def polars_ds(frame, window, inputs=INPUTS):
    from polars_ds import rolling_lin_reg

    query = rolling_lin_reg(*inputs, target="y", window_size=window, add_bias=True)
    return lambda: frame.select(query)


def race(rows, window):
    X = np.random.default_rng(0).normal(size=(4, rows))
    frame = pl.DataFrame({"y": X.sum(axis=0), **dict(zip(INPUTS, X, strict=False))})
    peers = {
        "polars-ols": lambda: polars_ols(frame, window),
        "polars-ds": lambda: polars_ds(frame, window),
    }
    return timing.Race(lambda: lambda: hf.fit_rolling("y ~ a + b + c", frame, window).se, peers, 2)


def main():
    words = timing.parser(__doc__).parse_args().words
    cases = {"1M x 3, window 250": (1_000_000, 250), "100k x 3, window 20": (100_000, 20)}
    timing.compare((work, race(*at)) for work, at in cases.items() if timing.chosen(work, words))


if __name__ == "__main__":
    main()
