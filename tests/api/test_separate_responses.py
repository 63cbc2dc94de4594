"""Responses with their own rows or weights, against a single fit of each."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import hatfit as hf
from hatfit.engines.grouping import responses

STATISTICS = "coef se p r2 adj_r2 rss loglik nobs n_dropped residuals fitted leverage"


def spectra(rows=60, count=7, gaps=0.1):
    rng = np.random.default_rng(0)
    X, W = rng.normal(size=(rows, 3)), rng.uniform(0.5, 2, (rows, count))
    Y = 5 + X @ rng.normal(size=(3, count)) + rng.normal(size=(rows, count))
    Y[rng.random(Y.shape) < gaps] = np.nan
    return X, Y, W


def assert_like(fits, singles, used):
    """`used` marks the rows of each response."""
    for k, (ours, alone) in enumerate(zip(fits.values(), singles, strict=True)):
        for name in STATISTICS.split():
            expected = getattr(alone, name)
            assert_allclose(getattr(ours, name), expected, rtol=1e-12, atol=1e-14, err_msg=name)
        for name in ["coef", "se", "r2", "rss", "residual_sd", "nobs"]:
            assert_allclose(getattr(fits, name)[k], getattr(ours, name), rtol=1e-15, err_msg=name)
        for name in ["fitted", "residuals"]:
            column = getattr(fits, name)[:, k]
            assert_array_equal(~np.isnan(column), used[:, k])
            assert_allclose(column[used[:, k]], getattr(alone, name), atol=1e-13)
        for name, extent in alone._estimate.sample.ranges.items():
            assert_array_equal(ours._estimate.sample.ranges[name], extent)


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(responses, "_TASK_ROWS", 25)
    monkeypatch.setattr(responses, "_PIECE_VALUES", 300)


@pytest.mark.parametrize("option", [None, "weights", "sigma"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False, "cov": "HC3"},
        {"cov": "HC1", "ridge": 2.0},
        {"ridge": hf.Ridge(2.0, standardize=True)},
        {"ridge": "auto"},
        {"cov": hf.NeweyWest(2)},
        {"cov": hf.Cluster(np.arange(60) % 9)},
        {"basis": hf.Polynomial(2)},
    ],
)
def test_each_response_is_fitted_as_it_would_be_alone(options, option, small_tasks):
    X, Y, W = spectra()
    X[3, 1], W[5, 2] = np.nan, np.nan
    if option == "weights":
        W[[3, 8, 9], [0, 0, 4]] = 0.0
    own = [{option: column} if option else {} for column in W.T]
    fits = hf.fit(X, Y, missing="each", **({option: W} if option else {}), **options)
    singles = [hf.fit(X, y, missing="drop", **own[k], **options) for k, y in enumerate(Y.T)]
    used = ~np.isnan(Y + X.sum(axis=1)[:, None]) & (W > 0 if option else True)
    assert_like(fits, singles, used)
    new = 2 * X[10:15]
    assert_allclose(fits.predict(new).T, [each.predict(new) for each in singles], rtol=1e-12)


@pytest.mark.parametrize("cov", ["classical", hf.NeweyWest(1)])
def test_with_drop_the_responses_share_their_gaps_but_not_their_weights(cov):
    X, Y, W = spectra(gaps=0.02)
    W[0, 0], whole = 0.0, ~np.isnan(Y).any(axis=1)
    fits = hf.fit(X, Y, weights=W, missing="drop", cov=cov)
    gappy = np.where(whole[:, None], Y, np.nan)
    singles = [
        hf.fit(X, y, weights=w, missing="drop", cov=cov) for y, w in zip(gappy.T, W.T, strict=True)
    ]
    assert_like(fits, singles, whole[:, None] & (W > 0))


@pytest.mark.parametrize("form", ["frame", "csv"])
def test_a_formula_names_a_sigma_for_each_response(form, tmp_path):
    X, Y, W = spectra(count=2)
    columns = {
        "x": X[:, 0],
        "z": X[:, 1],
        "a": Y[:, 0],
        "b": Y[:, 1] ** 2,
        "s": W[:, 0],
        "t": W[:, 1],
    }
    data = frame = pd.DataFrame(columns | {"kind": list("pqr") * 20})
    if form == "csv":
        pl.from_pandas(frame).write_csv(data := tmp_path / "spectra.csv")
    right = "x * kind + offset(z)"
    fits = hf.fit(f"cbind(a, log(b)) ~ {right}", data, sigma=["s", "t"], missing="each")
    singles = [hf.fit(f"{y} ~ {right}", frame, sigma=s) for y, s in [("a", "s"), ("log(b)", "t")]]
    assert_like(fits, singles, ~np.isnan(Y))


def test_frames_sparse_inputs_and_iterative_solvers_give_the_same():
    X, Y, W = spectra()
    X[X < 0] = 0.0
    expected = hf.fit(X, Y, sigma=W, missing="each").coef
    frames = [pd.DataFrame(each).add_prefix("c") for each in (Y, W)]
    labelled = hf.fit(X, frames[0], sigma=frames[1], missing="each")
    assert list(labelled) == list(frames[0])
    assert_array_equal(labelled.coef, expected)
    assert_allclose(hf.fit(sparse.csr_array(X), Y, sigma=W, missing="each").coef, expected, 1e-14)
    assert_allclose(hf.fit(X, Y, sigma=W, missing="each", solver="cg").coef, expected, 1e-6)


def test_a_response_that_fits_exactly_is_solved_from_its_rows():
    X, Y, _ = spectra()
    X, Y[:, 2] = np.round(8 * X), np.where(np.isnan(Y[:, 2]), np.nan, 3 + np.round(8 * X[:, 0]))
    fits = hf.fit(X, Y, missing="each")
    assert fits.coef[2].tolist() == [3, 1, 0, 0]
    assert np.nanmax(np.abs(fits.residuals[:, 2])) == 0


@pytest.mark.parametrize("cov", ["classical", "HC1", hf.NeweyWest(1)])
def test_saved_and_pickled_fits_keep_each_responses_statistics(cov, tmp_path):
    X, Y, W = spectra()
    fits = hf.fit(X, Y, weights=W, missing="each", cov=cov)
    fits.save(tmp_path / "all.json")
    fits[3].save(tmp_path / "one.json")
    for copy in [hf.load(tmp_path / "all.json"), pickle.loads(pickle.dumps(fits))]:
        assert copy.table().equals(fits.table())
        assert copy.interval(X).equals(fits.interval(X))
        assert [str(fit) for fit in copy.values()] == [str(fit) for fit in fits.values()]
        with pytest.raises(hf.HatfitError, match="no data"):
            _ = copy.residuals
    one = hf.load(tmp_path / "one.json")
    assert one.interval(X, "prediction", weights=2).equals(
        fits[3].interval(X, "prediction", weights=2)
    )


def test_the_bits_do_not_depend_on_the_threads():
    X, Y, W = spectra(9000, 300)
    one, many = (hf.fit(X, Y, sigma=W, missing="each", threads=count) for count in (1, 3))
    assert_array_equal([one.coef, one.se], [many.coef, many.se])


def test_changed_data_is_noticed():
    X, Y, _ = spectra()
    fits = hf.fit(X, Y, missing="each")
    Y[np.flatnonzero(~np.isnan(Y[:, 4]))[0], 4] += 1
    for result in [fits, fits[4]]:
        with pytest.raises(hf.DataError, match="changed"):
            _ = result.residuals


@pytest.mark.parametrize(
    ("where", "rows", "value", "message"),
    [
        ("Y", slice(None), np.nan, "y5.*no rows"),
        ("Y", 11, np.inf, "y5.* row 11"),
        ("W", 11, -1.0, "weights is -1 in row 11"),
    ],
)
def test_mistakes_are_named(where, rows, value, message):
    X, Y, W = spectra()
    {"Y": Y, "W": W}[where][rows, 4] = value
    with pytest.raises(hf.DataError, match=message):
        hf.fit(X, Y, weights=W, missing="each")


def test_the_goodness_of_each_fit_is_stacked():
    X, Y, sigma = spectra()
    fits = hf.fit(X, Y, sigma=sigma, missing="each")
    assert_allclose(fits.chi2, np.nansum(np.square(fits.residuals / sigma), axis=0), rtol=1e-12)
    assert_array_equal(fits.df_resid, np.isfinite(Y).sum(axis=0) - 4)
    assert_allclose(fits.chi2_p, stats.chi2.sf(fits.chi2, fits.df_resid), rtol=1e-12)
    assert np.isnan(hf.fit(X, Y, missing="each").chi2_p).all()
