"""Sparse problems that `auto` solves to the last digit by conjugate gradients."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hatfit as hf
from hatfit.sklearn import LinearRegression, Ridge
from hatfit.solvers import choose
from tests import exact

ROWS, COLUMNS = 600, 40
WEIGHTS = np.arange(ROWS) % 5 / 3


@pytest.fixture(autouse=True)
def slow_factor(monkeypatch):
    """Treat a few columns as a thousand would be, so that the oracle stays quick."""
    monkeypatch.setattr(choose.Shape, "steps", 600)
    monkeypatch.setattr(choose, "CHEAP_COLUMNS", 12)


def scattered():
    rng = np.random.default_rng(0)
    X = sparse.random_array((ROWS, COLUMNS), density=0.15, format="csr", rng=rng)
    return X, 3 + X @ rng.normal(size=COLUMNS) + rng.normal(size=ROWS)


def one_hot():
    rng = np.random.default_rng(1)
    X = np.hstack([np.eye(10)[rng.integers(10, size=ROWS)] for _ in range(4)])
    return sparse.csr_array(X), 3 + X @ rng.normal(size=COLUMNS) + rng.normal(size=ROWS)


def uneven():
    X, y = scattered()
    stamps = 1.7e9 + np.arange(ROWS)[:, None]
    return sparse.hstack([X * np.geomspace(1e-6, 1e6, COLUMNS), stamps], format="csr"), y + 1e9


def beside(column):
    X, y = scattered()
    return sparse.hstack([X, column(X)], format="csr"), y


@pytest.mark.parametrize("options", [{}, {"weights": WEIGHTS}, {"intercept": False}])
@pytest.mark.parametrize(
    ("make", "ridge"),
    [(make, ridge) for make in (scattered, uneven) for ridge in (0.0, 1e-9, 1.0, 1e6)]
    + [(one_hot, 0.01), (one_hot, 1.0)],
)
def test_every_digit_is_right(make, ridge, options):
    X, y = make()
    fit = hf.fit(X, y, ridge=ridge, **options)
    truth = exact.solve(X.toarray(), y, ridge=ridge, **options)
    assert (fit.solver, fit.digits) == ("cg", 15)
    assert exact.score(fit.coef, truth.coef) == 15
    assert exact.score([fit.rss, fit.r2], [truth.rss, truth.r2]) >= 14.5


@pytest.mark.parametrize("ridge", [1e-12, 1e-10, 1e-8])
def test_residuals_far_below_the_penalty_keep_their_digits(ridge):
    X, y = scattered()
    y = 3 + X @ y[:COLUMNS] + 1e-9 * y
    truth = exact.solve(X.toarray(), y, weights=WEIGHTS, ridge=ridge)
    assert exact.score(hf.fit(X, y, weights=WEIGHTS, ridge=ridge).rss, truth.rss) >= 14.5


@pytest.mark.parametrize("ridge", [0.0, 2.0])
def test_the_statistics_are_the_direct_solvers_even_after_saving(ridge, tmp_path):
    X, y = scattered()
    direct = hf.fit(X, y, ridge=ridge, solver="direct")
    hf.fit(X, y, ridge=ridge).save(tmp_path / "model.json")
    pickled = pickle.loads(pickle.dumps(hf.fit(X, y, ridge=ridge)))
    for fit in hf.fit(X, y, ridge=ridge), hf.load(tmp_path / "model.json"), pickled:
        assert_allclose(fit.se, direct.se, rtol=1e-14)
        assert (fit.aliased, fit.df_resid) == ([], direct.df_resid)
    assert "Std. error" in str(hf.fit(X, y, ridge=ridge))


def test_each_response_is_solved_alike_on_any_threads():
    X, y = scattered()
    fits = hf.fit(X, np.c_[y, y[::-1]], ridge=1.0)
    assert_array_equal(fits[1].coef, hf.fit(X, y[::-1], ridge=1.0, threads=1).coef)


@pytest.mark.parametrize(
    "column",
    [
        lambda X: X[:, :1] + X[:, 1:2],
        lambda X: X[:, :1] + 1e-9 * X[:, 1:2].power(2),
        lambda _: np.zeros((ROWS, 1)),
        lambda _: np.full((ROWS, 1), 0.1),
        lambda _: 1e17 + 16.0 * (np.arange(ROWS)[:, None] % 3),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dependent_columns_are_treated_as_the_direct_solver_does(column, dtype):
    X, y = beside(column)
    X = X.astype(dtype)
    for ridge in 0.0, 1e-12, 1.0:
        fit, direct = (hf.fit(X, y, ridge=ridge, solver=each) for each in ("auto", "direct"))
        assert (fit.aliased, fit.rank) == (direct.aliased, direct.rank)
        assert_allclose(*np.nan_to_num([fit.coef, direct.coef]), rtol=1e-14, atol=1e-25)
    model, chunked = LinearRegression().fit(X, y), LinearRegression().partial_fit(X, y)
    assert_allclose(model.coef_, chunked.coef_, rtol=1e-10, atol=1e-13)


def test_a_budget_that_runs_out_leaves_it_to_the_direct_solver(monkeypatch):
    monkeypatch.setattr(choose.Shape, "steps", 50)
    X, y = scattered()
    mixed = X @ sparse.diags_array([1.0, 0.9], offsets=[0, 1], shape=(COLUMNS, COLUMNS))
    assert hf.fit(mixed, y, ridge=0.01).solver == "direct"


@pytest.mark.parametrize("ridge", [0.0, 1.0])
def test_data_that_changes_after_the_fit_costs_only_the_standard_errors(ridge):
    X, y = scattered()
    fit, model, direct = hf.fit(X, y, ridge=ridge), Ridge(ridge).fit(X, y), Ridge(ridge)
    new, wanted = X.copy(), direct.fit(X.toarray(), y).predict(X)
    X.data[:] = X.data[::-1]
    with pytest.raises(hf.DataError, match="has changed"):
        _ = fit.se
    for each in fit, model:
        assert_allclose(pickle.loads(pickle.dumps(each)).predict(new), wanted, rtol=1e-14)


def nanoseconds():
    X, y = scattered()
    stamps = 17 * 10**17 + np.random.default_rng(2).integers(10**6, size=(ROWS, 1))
    return sparse.hstack([(X * 9).astype(np.int64), stamps], format="csr"), y


def in_units(x_unit, y_unit):
    X, y = scattered()
    return X * x_unit, y * y_unit


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (nanoseconds(), {"weights": np.geomspace(1e-6, 1e6, ROWS)}),
        (in_units(1e-200, 1e200), {"ridge": 1.0, "weights": WEIGHTS * 1e200}),
        (in_units(1.0, 1.0), {"ridge": 1e300}),
        (beside(lambda _: np.full((ROWS, 1), 7.0)), {"ridge": 1e-300}),
    ],
)
def test_values_beyond_the_steps_reach_get_the_direct_solvers_answer(data, options):
    fit, direct = (hf.fit(*data, **options, solver=each) for each in ("auto", "direct"))
    for name in "coef", "se", "r2":
        assert_allclose(getattr(fit, name), getattr(direct, name), rtol=1e-15)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("make", [one_hot, uneven])
def test_the_shortest_coefficients_need_no_factor_until_the_rank_is_asked_for(make, intercept):
    X, y = make()
    model = LinearRegression(fit_intercept=intercept).fit(X, y)
    dense = LinearRegression(fit_intercept=intercept).fit(X.toarray(), y)
    assert "fit_" not in vars(model)
    assert_allclose(model.coef_, dense.coef_, rtol=1e-15, atol=1e-14 * (make is one_hot))
    for each in pickle.loads(pickle.dumps(model)), model:
        assert (each.rank_, each.fit_.aliased) == (dense.rank_, dense.fit_.aliased)
        assert_allclose(each.predict(X, return_std=True), dense.predict(X, return_std=True))


@pytest.mark.parametrize("kind", [LinearRegression, Ridge])
def test_more_rows_can_follow_even_after_a_pickle(kind):
    X, y = one_hot()
    model, whole = kind().fit(X[:500], y[:500]), kind().fit(X.toarray(), y)
    for each in pickle.loads(pickle.dumps(model)), model:
        assert_allclose(each.partial_fit(X[500:], y[500:]).coef_, whole.coef_, atol=1e-14)


def test_a_small_r2_keeps_its_digits_beside_a_far_column():
    X, y = scattered()
    far = 2000.0 + np.random.default_rng(2).normal(size=(ROWS, 1))
    far[0] = 0.0
    X, weights = sparse.hstack([X, far], format="csr"), np.geomspace(1e-6, 1e6, ROWS)
    fit = hf.fit(X, y, weights=weights, ridge=1e14)
    truth = exact.solve(X.toarray(), y, weights=weights, ridge=1e14)
    assert fit.solver == "cg"
    assert exact.score(fit.r2, truth.r2) >= 14.5


def test_a_weak_ridge_on_wide_columns_of_uneven_length_takes_few_steps():
    rng = np.random.default_rng(0)
    X = sparse.random_array((60, 1_500), density=0.02, format="csr", rng=rng)
    y = rng.normal(size=60)
    fit = hf.fit(X, y, ridge=1e-3)
    assert (fit.solver, fit.digits) == ("cg", 15)
    assert fit.n_iter < 100
    centred = X.toarray() - X.mean(axis=0)
    dual = np.linalg.solve(centred @ centred.T + 1e-3 * np.eye(60), y - y.mean())
    assert_allclose(fit.coef[1:], centred.T @ dual, rtol=0, atol=1e-13)
