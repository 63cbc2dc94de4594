"""The speed of many small fits, standard errors included.

Groups are timed beside polars-ds's coefficients alone, and their options beside the plain fit.
"""

from functools import partial

import numpy as np
import polars as pl

import hatfit as hf
from benchmarks import timing

INPUTS = ["a", "b", "c"]
SHAPES = {
    "20k groups in 2M x 3": (20_000, 2_000_000),
    "200k groups in 3M x 3": (200_000, 3_000_000),
}
SOLVERS = {"polars-ds": "qr", "polars-ds Cholesky": "choleskey"}
OPTIONS = {
    "HC1": {"cov": "HC1"},
    "HC3": {"cov": "HC3"},
    "ridge": {"ridge": 1.0},
    "standardized ridge": {"ridge": hf.Ridge(1.0, standardize=True)},
}
MOST_MEGABYTES = 500


def data(groups, rows, order="shuffled", keys="integer"):
    """The groups are of one size, since polars-ds fails if any is too small."""
    rng = np.random.default_rng(0)
    group, X = rng.permutation(rows) % groups, rng.normal(size=(3, rows))
    if order == "sorted":
        group.sort()
    y = 1 + (X * rng.normal(size=(3, groups))[:, group]).sum(axis=0) + rng.normal(size=rows)
    frame = pl.DataFrame({"g": group, "y": y, **dict(zip(INPUTS, X, strict=True))})
    return frame.with_columns(g=pl.format("store {}", "g")) if keys == "text" else frame


def ours(frame, **options):
    def call():
        fits = hf.fit_groups("y ~ a + b + c", frame, by="g", **options)
        return fits.coef, fits.se

    return call


def polars_ds(frame, solver):
    import polars_ds

    unchecked = {"null_policy": "ignore", "singular_x_tol": 0.0}  # its fastest settings
    query = polars_ds.lin_reg(*INPUTS, target="y", add_bias=True, solver=solver, **unchecked)
    return lambda: frame.group_by("g").agg(query)


def spectra():
    """Return a race on responses that each have their own gaps and error bars."""
    rng = np.random.default_rng(0)
    X, sigma = rng.normal(size=(200, 5)), rng.uniform(0.5, 2, (200, 1000))
    Y = X @ rng.normal(size=(5, 1000)) + sigma * rng.normal(size=sigma.shape)
    Y[rng.random(Y.shape) < 0.003] = np.nan
    design = np.column_stack([np.ones(len(X)), X])

    def loop():
        for y, s in zip(Y.T, sigma.T, strict=True):
            used = ~np.isnan(y)
            np.linalg.lstsq(design[used] / s[used, None], y[used] / s[used])

    def call():
        return hf.fit(X, Y, sigma=sigma, missing="each").se

    return timing.Race(lambda: call, {"a loop of lstsq": lambda: loop}, 2)


def races(words):
    for title, shape in SHAPES.items():
        for order in ["shuffled", "sorted"]:
            for keys in ["integer", "text"]:
                if timing.chosen(name := f"{title}, {order}, {keys} keys", words):
                    frame = data(*shape, order, keys)
                    peers = {peer: partial(polars_ds, frame, way) for peer, way in SOLVERS.items()}
                    yield name, timing.Race(partial(ours, frame), peers, 2)
    title, shape = next(iter(SHAPES.items()))
    for label, options in OPTIONS.items():
        if timing.chosen(name := f"{title}, {label}", words):
            plain = partial(ours, data(*shape))
            yield name, timing.Race(partial(plain, **options), {"the plain fit": plain}, 0.33)
    if timing.chosen(name := "1k responses in 200 x 5, own gaps and sigma", words):
        yield name, spectra()


def warmed_up(shape, keys):
    ours(data(10, 1000, keys=keys))()
    return ours(data(*shape, keys=keys))


def weigh(words):
    title, shape = list(SHAPES.items())[-1]
    timing.header("Work", "Extra memory", "Target", "Result")
    for keys in ["integer", "text"]:
        if timing.chosen(name := f"{title}, shuffled, {keys} keys", words):
            extra = timing.extra_megabytes(partial(warmed_up, shape, keys))
            verdict = timing.verdict(extra < MOST_MEGABYTES)
            timing.row(name, f"{extra:,.0f} MB", f"{MOST_MEGABYTES} MB", verdict)


if __name__ == "__main__":
    chosen = timing.parser(__doc__).parse_args().words
    timing.compare(races(chosen), repeats=3)
    weigh(chosen)
