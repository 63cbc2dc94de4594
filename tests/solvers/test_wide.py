"""Problems that are solved with no M × M matrix. Most lower the limits, to stay small."""

import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.sparse.linalg import lsqr

import hatfit as hf
from hatfit.solvers import choose
from hatfit.solvers.iterative import panels

each_solver = pytest.mark.parametrize("solver", ["gd", "sgd", "cg"])


@pytest.fixture
def wide(monkeypatch):
    monkeypatch.setattr(choose, "CHEAP_COLUMNS", 12)


def scattered(rows, columns, entries=5):
    rng = np.random.default_rng(2)
    X = sparse.random_array((rows, columns), density=entries / columns, format="csr", rng=rng)
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows) + 5


@each_solver
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False},
        {"ridge": 2.0, "weights": np.arange(1500) % 4},
        {"ridge": hf.Ridge(50.0, standardize=True), "sigma": 1 + np.arange(1500) % 3},
    ],
)
def test_sparse_columns_in_any_units_match_the_direct_solver(wide, solver, options):
    X, y = scattered(1500, 60)
    stamps = (
        1.7e9 + np.arange(1500.0)[:, None] if options.get("intercept", True) else y[:, None] % 1
    )
    X = sparse.hstack([X * np.geomspace(1e-4, 1e4, 60), stamps, np.zeros((1500, 1))])
    exact, fit = hf.fit(X, y, **options), hf.fit(X, y, solver=solver, **options)
    assert fit.mse == pytest.approx(exact.mse, rel=1e-6)
    assert fit.coef == pytest.approx(exact.coef, rel=10**-fit.digits, nan_ok=True)
    assert fit.fitted == pytest.approx(exact.fitted, abs=1e-4)
    assert "not computed" in str(fit)
    assert fit.se == pytest.approx(exact.se, rel=1e-6, nan_ok=True)
    assert (fit.rank, fit.df_resid) == (exact.rank, pytest.approx(exact.df_resid))


def firms(rows=3000):
    rng = np.random.default_rng(3)
    start, length, firm = (
        1.7e9 + 1e8 * rng.random(rows),
        rng.random(rows),
        rng.integers(40, size=rows),
    )
    y = np.sin(firm) + 0.1 * length + rng.normal(size=rows)
    names = [f"f{k}" for k in firm]
    return pl.DataFrame({"y": y, "start": start, "end": start + length, "firm": names})


@pytest.mark.parametrize("solver", ["gd", "cg"])
@pytest.mark.parametrize("ridge", [0.0, 1.0])
def test_nearly_equal_dense_columns_beside_a_large_factor(wide, solver, ridge):
    formula = "y ~ start + firm + end + I(2 * start)" if not ridge else "y ~ start + firm + end"
    exact, fit = (hf.fit(formula, firms(), ridge=ridge, solver=s) for s in ("direct", solver))
    assert fit.aliased == exact.aliased
    assert fit.mse == pytest.approx(exact.mse, rel=1e-8)
    assert fit.residuals == pytest.approx(exact.residuals, abs=1e-4)


def test_sgd_admits_that_it_cannot_separate_them(wide):
    assert not hf.fit("y ~ start + firm + end", firms(), solver=hf.SGD(max_iter=100)).converged


@each_solver
@pytest.mark.parametrize("cheap", [12, 1024])
def test_a_streamed_file_with_gaps(tmp_path, monkeypatch, solver, cheap):
    monkeypatch.setattr(choose, "CHEAP_COLUMNS", cheap)
    monkeypatch.setattr(panels, "_KEPT_VALUES", 0)
    data = firms(600).sort("firm").with_columns(y=pl.when(pl.col("y") < 2).then("y"))
    data.write_parquet(path := tmp_path / "firms.parquet")
    exact, fit = hf.fit("y ~ start + firm", data), hf.fit("y ~ start + firm", path, solver=solver)
    assert (fit.nobs, fit.n_dropped) == (exact.nobs, exact.n_dropped)
    assert fit.mse == pytest.approx(exact.mse, rel=1e-10)


@each_solver
def test_a_bad_value_is_placed(wide, solver):
    X, y = scattered(300, 20)
    X.data[X.indptr[200]] = np.nan
    with pytest.raises(hf.DataError, match=r"missing value .* in row 20\d, column"):
        hf.fit(X, y, solver=solver)
    assert hf.fit(X, y, solver=solver, missing="drop").n_dropped == 1


def test_dependent_columns_fit_but_have_no_standard_errors(wide):
    X, y = scattered(500, 20)
    fit = hf.fit(sparse.hstack([X, X[:, :1]]), y, solver="cg")
    assert fit.mse == pytest.approx(hf.fit(X, y).mse, rel=1e-10)
    with pytest.raises(hf.HatfitError, match="combinations of others"):
        _ = fit.se


@pytest.mark.parametrize("solver", ["gd", "cg"])
def test_more_columns_than_rows(wide, solver):
    rng = np.random.default_rng(4)
    X, y = rng.normal(size=(30, 300)), rng.normal(size=30)
    assert hf.fit(X, y, solver=solver).predict(X) == pytest.approx(y, abs=1e-9)
    dual = X.T @ np.linalg.solve(X @ X.T + 5 * np.eye(30), y)
    fit = hf.fit(X, y, intercept=False, ridge=5.0, solver=solver)
    assert fit.coef == pytest.approx(dual, abs=1e-7)


def test_auto_turns_to_cg_where_the_matrix_is_too_large(tmp_path):
    X, y = scattered(150_000, 6_000, entries=20)
    assert hf.fit(X[:2000, :100], y[:2000]).solver == "direct"
    fit = hf.fit(X, y)
    tracemalloc.start()
    alone = hf.fit(X, y, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.data.nbytes / 4
    assert np.array_equal(fit.coef, alone.coef)
    with_ones = sparse.hstack([np.ones((len(y), 1)), X], format="csr")
    assert fit.coef == pytest.approx(lsqr(with_ones, y, atol=1e-11, btol=0)[0], abs=1e-5)
    assert "cg solver, converged" in str(fit)
    assert fit.residuals == pytest.approx(y - fit.predict(X), abs=1e-12)
    with pytest.raises(hf.HatfitError, match="6,000 columns are too many"):
        _ = fit.se
    fit.save(tmp_path / "model.json")
    for copy in (hf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit)
        assert np.array_equal(copy.predict(X[:9]), fit.predict(X[:9]))
    with pytest.raises(hf.OptionError, match="as a number"):
        hf.fit(X, y, ridge="auto", solver="cg")


@each_solver
def test_an_interpolating_fit_has_residuals_and_notices_changed_data(wide, solver):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(10, 600)), rng.normal(size=10)
        fit = hf.fit(X, y, solver=solver)
        assert np.allclose(fit.fitted, y, atol=1e-4)
    y[3] += 0.01
    with pytest.raises(hf.DataError, match="has changed"):
        _ = fit.residuals


def test_auto_takes_the_exact_form_for_few_dense_rows():
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(30, 5_100)) + 1e6, rng.normal(size=30)
    fit = hf.fit(X, y, intercept=False)
    assert (fit.solver, fit.df_resid) == ("direct", 0)
    assert fit.predict(X) == pytest.approx(y, abs=1e-13)
    assert fit.coef == pytest.approx(np.linalg.lstsq(X, y)[0], abs=1e-9)


@pytest.mark.parametrize("ridge", [0.0, 1e-12])
def test_auto_turns_to_the_exact_form_where_cg_fails(monkeypatch, ridge):
    monkeypatch.setattr(choose, "CHEAP_COLUMNS", 12)
    monkeypatch.setattr(choose, "MOST_COLUMNS", 100)
    rng = np.random.default_rng(6)
    X = np.geomspace(1, 1e-7, 120)[:, None] * rng.normal(size=(120, 400))
    y = rng.normal(size=120)
    assert not hf.fit(X, y, ridge=ridge, intercept=False, solver=hf.CG(max_iter=300)).converged
    fit = hf.fit(X, y, ridge=ridge, intercept=False)
    assert fit.solver == "direct"
    truth = X.T @ np.linalg.solve(X @ X.T + ridge * np.eye(120), y)
    assert fit.coef == pytest.approx(truth, rel=1e-8)


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_the_exact_form_takes_any_units_and_finds_the_rank(unit):
    rng = np.random.default_rng(7)
    X, y = rng.normal(size=(10, 5_100))[np.arange(30) % 10], rng.normal(size=30)
    fit = hf.fit(X * unit, y)
    assert fit.coef[1:] * unit == pytest.approx(hf.fit(X, y).coef[1:], rel=1e-15, abs=0)
    assert (fit.rank, fit.df_resid) == (10, 20)
