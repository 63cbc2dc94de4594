"""Beyond the direct solver's usual reach, an answer and a rank are right or are refused."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import RANSACRegressor

import hatfit as hf
from hatfit.sklearn import LinearRegression
from hatfit.solvers import choose

ROWS = 2_000


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    """Treat a hundred columns as many thousands would be."""
    for name in "CHEAP_COLUMNS", "MOST_COLUMNS", "MOST_SPARSE_COLUMNS":
        monkeypatch.setattr(choose, name, 20)
    monkeypatch.setattr(choose, "_FEW_ENTRIES", 0)


@pytest.fixture
def no_factor(monkeypatch):
    monkeypatch.setattr(choose, "_MOST_PRODUCTS", 0)


def twins(gap):
    rng = np.random.default_rng(0)
    X = sparse.random_array((ROWS, 100), density=0.05, format="csc", rng=rng)
    twin = X[:, [0]].copy()
    twin.data += gap * rng.normal(size=twin.nnz)
    X = sparse.hstack([X, twin], format="csr")
    return X, X @ np.ones(101) + rng.normal(size=ROWS)


def panel():
    rng, unit = np.random.default_rng(1), np.arange(ROWS) % 100
    start = 1.7e9 + 1e8 * rng.random(ROWS)
    length = rng.random(ROWS)
    return pl.DataFrame(
        {
            "unit": [f"u{k}" for k in unit],
            "town": [f"t{k}" for k in unit // 10],
            "crossed": [f"c{k}" for k in rng.integers(30, size=ROWS)],
            "island": [f"i{k}" for k in rng.integers(15, size=ROWS) + 15 * (unit < 50)],
            "start": start,
            "end": start + length,
            "ns": 17 * 10**17 + rng.integers(10**15, size=ROWS),
            "year": rng.integers(1990, 2020, ROWS),
            "y": np.sin(unit) + length + rng.normal(size=ROWS),
        }
    )


def assert_right(fit, direct):
    assert (fit.aliased, fit.rank) == (direct.aliased, direct.rank)
    assert fit.digits >= 2
    assert_allclose(fit.coef, direct.coef, rtol=2 * 10 ** -min(fit.digits, direct.digits))
    assert fit.rss == pytest.approx(direct.rss, rel=1e-6)


@pytest.mark.parametrize("ridge", [0.0, 1e-13, 1e-3])
@pytest.mark.parametrize("gap", [0.0, 1e-9, 1e-6, 1e-3])
def test_nearly_equal_columns_get_the_exact_answer(gap, ridge):
    X, y = twins(gap)
    assert_right(hf.fit(X, y, ridge=ridge), hf.fit(X, y, ridge=ridge, solver="direct"))


@pytest.mark.parametrize("few_entries", [0, 1e6])
@pytest.mark.parametrize("ridge", [0.0, hf.Ridge(1.0, standardize=True)])
@pytest.mark.parametrize(
    "terms", ["crossed", "start + end", "start + I(2 * start)", "ns", "poly(year, 3, raw=TRUE)"]
)
def test_a_large_factor_needs_no_matrix(no_factor, monkeypatch, terms, ridge, few_entries):
    monkeypatch.setattr(choose, "_FEW_ENTRIES", few_entries)
    formula = f"y ~ unit + {terms}"
    fit = hf.fit(formula, panel(), ridge=ridge)
    assert fit.solver == "cg"
    assert_right(fit, hf.fit(formula, panel(), ridge=ridge, solver="direct"))


@pytest.mark.parametrize("other", ["town", "island", "year + I(year * (town == 't1')) + town"])
def test_dependent_factors_are_factored_or_refused(monkeypatch, tmp_path, other):
    formula = f"y ~ unit + {other}"
    panel().write_parquet(path := tmp_path / "panel.parquet")
    assert_right(hf.fit(formula, path), hf.fit(formula, panel(), solver="direct"))
    monkeypatch.setattr(choose, "_MOST_PRODUCTS", 0)
    with pytest.raises(hf.DataError, match=r'(?s)combinations.* \| .*ridge=.*solver="cg"'):
        hf.fit(formula, path)
    assert hf.fit(formula, path, ridge=0.1).solver == "cg"


@pytest.mark.parametrize("solver", ["cg", "gd", "sgd"])
def test_a_chosen_solver_claims_only_what_it_knows(monkeypatch, solver):
    sound = hf.fit("y ~ unit + crossed", panel(), solver=solver)
    assert (sound.rank, sound.df_resid, sound.digits > 2) == (129, ROWS - 129, True)
    nested = hf.fit("y ~ unit + town", panel(), solver=solver)
    assert (nested.digits, np.isnan(nested.df_resid)) == (0, True)
    with pytest.raises(hf.HatfitError, match="rank is not known"):
        _ = nested.rank
    monkeypatch.setattr(choose, "MOST_COLUMNS", 200)
    assert (nested.rank, pickle.loads(pickle.dumps(nested)).df_resid) == (100, ROWS - 100)


@pytest.mark.parametrize("gap", [1e-9, 1e-6, 1e-4])
def test_chosen_cg_does_not_overstate_its_digits(gap):
    X, y = twins(gap)
    fit, direct = hf.fit(X, y, solver="cg"), hf.fit(X, y, solver="direct")
    assert not fit.digits or fit.coef == pytest.approx(direct.coef, rel=2 * 10**-fit.digits)


@pytest.mark.parametrize("repeats", [0, 3])
def test_wide_data_gets_the_minimum_norm(no_factor, repeats):
    rng = np.random.default_rng(2)
    X = sparse.random_array((100, 600), density=0.05, format="csr", rng=rng)
    X = X @ sparse.diags_array(np.r_[1e-6, np.ones(599)])
    X, y = X[np.arange(100 + repeats) % 100], rng.normal(size=100 + repeats)
    fit = hf.fit(X, y, intercept=False)
    assert_allclose(fit.coef, np.linalg.lstsq(X.toarray(), y)[0], atol=1e-10)
    if repeats:
        assert np.isnan(fit.df_resid)
    else:
        assert (fit.rank, pickle.loads(pickle.dumps(fit)).df_resid) == (100, 0)


def test_the_response_that_carries_the_probe_is_solved_like_any_other(no_factor):
    X, y = twins(1.0)
    fits = hf.fit(X, np.c_[y, y], weights=1 + np.arange(ROWS) % 3)
    assert np.array_equal(fits[0].coef, fits[1].coef)


def test_the_estimator_shares_the_effect_of_equal_columns(no_factor):
    X, y = twins(0.0)
    wanted = np.linalg.lstsq(X.toarray(), y)[0]
    assert_allclose(LinearRegression(fit_intercept=False).fit(X, y).coef_, wanted, rtol=1e-10)


def test_ransac_knows_how_many_rows_a_fit_needs():
    X = np.random.default_rng(3).normal(size=(50, 2))
    y = X @ [1, 2] + 100 * (np.arange(50) < 5)
    assert_allclose(
        RANSACRegressor(LinearRegression(), random_state=0).fit(X, y).estimator_.coef_, [1, 2]
    )
