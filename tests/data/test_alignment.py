"""No argument is paired by position with rows whose labels say otherwise."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf

RNG = np.random.default_rng(0)
D = pd.DataFrame(RNG.uniform(1, 2, (24, 3)), columns=["x", "y", "w"]).assign(g=np.arange(24) % 4)
FIT = hf.fit("y ~ x", D)


def accumulated(x, y, weights=None):
    total = hf.Accumulator()
    total.update(x, y, weights)
    return total.fit()


def diagonal(values):
    return pd.DataFrame(np.diag(values), values.index, values.index)


def lazy(values):
    return dd.from_pandas(values, npartitions=3, sort=False)


# Each call takes one argument from `other`, whose rows are those of D, perhaps labelled otherwise.
CALLS = {
    "dict": lambda other: hf.fit("y ~ x", {"x": D.x, "y": other.y}),
    "dict and weights": lambda other: hf.fit("y ~ x", dict(D), weights=other.w),
    "dict as X": lambda other: hf.fit({"x": D.x}, other.y),
    "dict as y": lambda other: hf.fit(D.x, {"a": other.y, "b": other.w}),
    "series": lambda other: hf.fit(D.x, other.y),
    "frames": lambda other: hf.fit(D[["x"]], other[["y", "w"]]),
    "basis": lambda other: hf.fit(D.x, other.y, basis=hf.Polynomial(2)),
    "array X": lambda other: hf.fit(D.x.to_numpy(), D.y, sigma=other.w),
    "Polars X": lambda other: hf.fit(pl.DataFrame(D[["x"]]), D.y, weights=other.w),
    "weights": lambda other: hf.fit("y ~ x", D, weights=other.w),
    "clusters": lambda other: hf.fit("y ~ x", D, cov=hf.Cluster(other.g)),
    "by": lambda other: hf.fit_groups("y ~ x", D, by=other.g),
    "folds": lambda other: hf.select(["y ~ x"], D, folds=other.g),
    "groups": lambda other: hf.select(D.x, D.y, [None], groups=other.g, folds=2),
    "time": lambda other: hf.select(["y ~ x"], D, time=other.w, folds=2),
    "through": lambda other: hf.fit(
        "y ~ x", D, constraints=hf.Through(D[:2], other.y[other.index < 2])
    ),
    "covariance": lambda other: hf.fit("y ~ x", D, noise=hf.Covariance(diagonal(other.w))),
    "accumulator": lambda other: accumulated(D[["x"]], D.y, other.w),
    "predict": lambda other: hf.fit("y ~ x + w", D).predict({"x": D.x, "w": other.w}),
    "interval": lambda other: FIT.interval(D, "prediction", weights=other.w),
    "interval of a series": lambda other: FIT.interval(D.x, "prediction", sigma=other.w),
    "interval of a dict": lambda other: FIT.interval({"x": D.x}, "prediction", weights=other.w),
    "interval by position": lambda other: hf.fit(D.x.to_numpy(), D.y).interval(
        D[["g"]], "prediction", weights=other.w
    ),
    "interval of groups": lambda other: hf.fit_groups("y ~ x", D, "g").interval(
        D, "prediction", weights=other.w
    ),
    "Dask y": lambda other: hf.fit(D[["x"]], lazy(other).y),
    "Dask in a dict": lambda other: hf.fit("y ~ x", {"x": D.x, "y": lazy(other).y}),
    "Dask X": lambda other: hf.fit(lazy(D)[["x"]], other.y),
    "Dask array X": lambda other: hf.fit(lazy(D).x.values, lazy(D).y, weights=lazy(other).w),
    "Dask interval": lambda other: FIT.interval(lazy(D), "prediction", weights=other.w),
}


@pytest.mark.parametrize("call", CALLS)
def test_every_argument_is_checked(call):
    CALLS[call](D.copy())
    with pytest.raises(hf.DataError, match="index"):
        CALLS[call](D[::-1])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([0, 1, 2, 3], [1, 2, 3, 4]),
        ([0, 1, 2, 3], [0, 2, 5, 9]),
        ([0, 0, 1, 1], [0, 1, 0, 1]),
        ([0, 1, 2, 0], [0, 0, 1, 2]),
        (list("abcd"), list("abce")),
        (list("abcd"), list("efgh")),
        ([("a", 1), ("a", 2), ("b", 1), ("b", 2)], [(1, "a"), (1, "b"), (2, "a"), (2, "b")]),
    ],
)
def test_labels_that_disagree_are_refused(ours, theirs):
    x, y = pd.Series([1.0, 2, 3, 4], pd.Index(ours)), pd.Series([2.0, 4, 6, 8], pd.Index(theirs))
    with pytest.raises(hf.DataError, match=r"y has .* index .* row \d has the label"):
        hf.fit(x, y)
    assert_allclose(hf.fit(x, y.to_numpy()).coef[1], 2)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([7, 7, 3, 3], [7, 7, 3, 3]),
        ([0, 1, 2, 3], [2001, 2002, 2003, 2004]),
        (pd.date_range("2020", periods=4), [0, 1, 2, 3]),
        ([0, 1, 2, 3], [("a", 1), ("a", 2), ("b", 1), ("b", 2)]),
        ([0, 1, 0, 1], [0, 1, 2, 3]),
        ([0.0, 1.0, 2.0, 3.0], [0, 1, 2, 3]),
    ],
)
def test_labels_that_offer_no_other_pairing_pass(ours, theirs):
    x, y = pd.Series([1.0, 2, 3, 4], pd.Index(ours)), pd.Series([2.0, 4, 6, 8], pd.Index(theirs))
    assert_allclose(hf.fit(x, y).coef[1], 2)


def test_two_arguments_are_compared_even_if_the_data_only_numbers_its_rows():
    named = D.set_axis([f"case {k}" for k in range(24)])
    with pytest.raises(hf.DataError, match="weights has the same index as y"):
        hf.fit(D.x, named.y, weights=named.w[::-1])


def test_a_column_that_the_formula_does_not_read_may_be_in_any_order():
    assert_array_equal(hf.fit("y ~ x", {**D, "w": D.w[::-1]}).coef, FIT.coef)


def test_partitions_that_each_count_from_zero_are_paired_by_position(tmp_path):
    for k in range(3):
        D[8 * k : 8 * k + 8].to_csv(tmp_path / f"{k}.csv", index=False)
    frame = dd.read_csv(tmp_path / "*.csv")
    assert_allclose(hf.fit(frame[["x"]], D.y).coef, FIT.coef)
    assert_allclose(hf.fit(D[["x"]], frame.y).coef, FIT.coef)


def test_a_level_of_the_index_is_a_column_where_it_is_named():
    panel = D.assign(t=np.arange(24) // 4).set_index(["g", "t"])
    formula = "y ~ lag(x, time = t, by = g) | g"
    assert_array_equal(hf.fit(formula, panel).coef, hf.fit(formula, panel.reset_index()).coef)
    assert hf.fit("y ~ .", panel).names == ["(Intercept)", "x", "w"]
