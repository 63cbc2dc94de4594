"""Later passes find the rows of the first, or refuse."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import hatfit as hf
from hatfit.data import remembered


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def swap(*arrays, rows):
    for array in arrays:
        array[rows] = array[rows[::-1]]


FITS = {
    "plain": {},
    "no_intercept": {"intercept": False},
    "ridge": {"ridge": 1.0},
    "polynomial": {"basis": hf.Polynomial(2)},
    "own_basis": {"basis": np.tanh},
    "descent": {"solver": hf.GD(tol=0, max_iter=5, precondition="diagonal")},
    "robust": {"cov": "HC1"},
}


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("rows", [50, 70_000])
def test_two_neighbouring_rows_swapped_in_place_are_noticed(rng, name, rows):
    X, y = rng.normal(size=(rows, 3)), rng.normal(size=rows)
    fit = hf.fit(X, y, **FITS[name])
    swap(X, y, rows=[rows - 9, rows - 8])
    with pytest.raises(hf.DataError, match="order of the rows has changed"):
        _ = fit.residuals
    swap(X, y, rows=[rows - 9, rows - 8])
    assert_allclose(fit.fitted + fit.residuals, y, atol=1e-14)


def test_rows_with_equal_responses_are_told_apart_and_gaps_do_not_matter(rng):
    X, y = rng.normal(size=(5000, 2)), np.arange(5000) % 2.0
    X[::9, 0] = np.nan
    fit = hf.fit(X, y, missing="drop")
    assert len(fit.fitted) == fit.nobs
    swap(X, y, rows=[1, 3])
    with pytest.raises(hf.DataError, match="order"):
        _ = fit.residuals


def test_each_of_several_responses_notices(rng):
    X, Y = rng.normal(size=(60, 2)), rng.normal(size=(60, 3))
    fits = hf.fit(X, Y)
    swap(X, Y, rows=[0, 1])
    with pytest.raises(hf.DataError, match="order"):
        _ = fits[2].residuals
    swap(X, Y, rows=[0, 1])
    Y[5, 1] += 1
    with pytest.raises(hf.DataError, match="changed"):
        _ = fits[1].residuals


def test_a_level_that_moves_is_noticed():
    levels = pd.Categorical(list("abc") * 20)
    data = {"g": levels, "y": np.repeat(np.arange(20.0), 3)}
    fit = hf.fit("y ~ g", data)
    levels[[0, 1]] = levels[[1, 0]]
    with pytest.raises(hf.DataError, match="changed"):
        _ = fit.fitted


@pytest.mark.parametrize("kind", ["dual", "iterated"])
def test_errors_on_demand_refuse_other_values_but_not_another_order(rng, kind):
    if kind == "dual":
        X, options = rng.normal(size=(40, 400)), {"ridge": 1.0}
    else:
        X, options = (
            rng.normal(size=(400, 4)),
            {"solver": hf.CG(tol=0, max_iter=9, precondition=False)},
        )
    y = rng.normal(size=len(X))
    right, moved, changed = (hf.fit(X, y, **options) for _ in range(3))
    expected = right.se
    swap(X, y, rows=[0, 7])
    assert_allclose(moved.se, expected, rtol=1e-12)
    X[3, 2] *= 1.5
    with pytest.raises(hf.DataError, match="changed"):
        _ = changed.se


def test_a_sparse_matrix_that_was_iterated_on(rng):
    X, y = sparse.random_array((300, 9), density=0.3, format="csr", rng=rng), rng.normal(size=300)
    fit = hf.fit(X, y, solver=hf.CG(tol=0, max_iter=30, precondition=False))
    assert_allclose(fit.fitted + fit.residuals, y, atol=1e-14)
    X.data[0] += 1
    with pytest.raises(hf.DataError, match="changed"):
        _ = fit.se


class TestLazyQueries:
    @pytest.fixture
    def data(self, rng, monkeypatch):
        monkeypatch.setattr(remembered, "MOST_CELLS", 0)
        x = rng.normal(size=200_000)
        return pl.DataFrame({"x": x, "y": x + rng.normal(size=len(x)), "g": np.arange(len(x)) % 9})

    @staticmethod
    def each_time(data, function):
        return data.lazy().map_batches(function, projection_pushdown=False)

    def test_sums_need_no_order_but_rows_do(self, data):
        query = self.each_time(data, lambda rows: rows.sample(fraction=1, shuffle=True))
        for cov in "HC3", hf.Cluster("g"):
            fit = hf.fit("y ~ x", query, cov=cov)
            assert_allclose(fit.se, hf.fit("y ~ x", data, cov=cov).se, rtol=1e-12)
        with pytest.raises(hf.DataError, match="order"):
            _ = fit.fitted
        with pytest.raises(hf.DataError, match="order"):
            hf.fit("y ~ x", query, cov=hf.NeweyWest(3))

    def test_other_rows_each_time_are_refused_within_the_fit(self, data):
        query = self.each_time(data, lambda rows: rows.sample(fraction=0.9))
        with pytest.raises(hf.DataError, match="changed"):
            hf.fit("y ~ x", query, cov="HC1")
