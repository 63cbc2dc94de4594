"""The speed of `hf.fit_groups`, standard errors included, beside polars-ds's coefficients alone."""

from functools import partial

import numpy as np
import polars as pl

import hatfit as hf
from benchmarks import timing

ROWS, GROUPS, INPUTS = 2_000_000, 20_000, ["a", "b", "c"]
SOLVERS = {"polars-ds": "qr", "polars-ds Cholesky": "choleskey"}


def data(order, keys):
    rng = np.random.default_rng(0)
    group, X = rng.integers(GROUPS, size=ROWS), rng.normal(size=(3, ROWS))
    if order == "sorted":
        group.sort()
    y = 1 + (X * rng.normal(size=(3, GROUPS))[:, group]).sum(axis=0) + rng.normal(size=ROWS)
    frame = pl.DataFrame({"g": group, "y": y, **dict(zip(INPUTS, X, strict=True))})
    return frame.with_columns(g=pl.format("store {}", "g")) if keys == "text" else frame


def ours(frame):
    def call():
        fits = hf.fit_groups("y ~ a + b + c", frame, by="g")
        return fits.coef, fits.se

    return call


def polars_ds(frame, solver):
    import polars_ds

    unchecked = {"null_policy": "ignore", "singular_x_tol": 0.0}  # its fastest settings
    query = polars_ds.lin_reg(*INPUTS, target="y", add_bias=True, solver=solver, **unchecked)
    return lambda: frame.group_by("g").agg(query)


def races(words):
    for order in ["shuffled", "sorted"]:
        for keys in ["integer", "text"]:
            if timing.chosen(name := f"20k groups in 2M x 3, {order}, {keys} keys", words):
                frame = data(order, keys)
                peers = {
                    peer: partial(polars_ds, frame, solver) for peer, solver in SOLVERS.items()
                }
                yield name, timing.Race(partial(ours, frame), peers, 2)


if __name__ == "__main__":
    timing.compare(races(timing.parser(__doc__).parse_args().words), repeats=3)
