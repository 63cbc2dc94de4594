"""Ridge fits against exact answers, scikit-learn and refits."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import hatfit as hf
from hatfit.api.fit import open_model
from hatfit.api.options import RowOptions, engine_of
from hatfit.solvers import choose, routes
from hatfit.solvers.minimum_norm import minimum_norm
from hatfit.solvers.penalized import ridge
from hatfit.solvers.restrictions import Restrictions
from tests import exact
from tests.hard_problems import FAMILIES, make

BEYOND_THE_ORACLE = {"tiny_values", "huge_and_tiny_columns"}


def data(rows=40, columns=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * rng.uniform(0.5, 3, columns) + rng.normal(size=columns)
    return X, 2 + X[:, :3].sum(axis=1) + rng.normal(size=rows), rng.uniform(0.5, 2, rows)


def problem_of(X, y, weights=None, intercept=True, basis=None):
    options = RowOptions.of(engine_of(None, None), weights, None, None)
    return open_model(X, y, basis, intercept, options)


def refitted(X, y, strength, weights=None, **options):
    """Return √w times each row's residual under a fit to the other rows."""
    weights, errors = np.ones(len(y)) if weights is None else weights, []
    for i in range(len(y)):
        rest = np.arange(len(y)) != i
        fit = hf.fit(X[rest], y[rest], weights=weights[rest], ridge=strength, **options)
        errors.append(y[i] - fit.predict(X[i : i + 1])[0])
    return np.sqrt(weights) * errors


@pytest.mark.parametrize("strength", [1e-12, 1e-3, 10.0, 1e9])
@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - BEYOND_THE_ORACLE))
def test_hard_problems_are_as_accurate_as_without_a_penalty(family, strength):
    problem = make(family, 120, 6)
    options = {"degree": problem.degree, **problem._options}
    truth = exact.solve(problem.X, problem.y, ridge=strength, **options)
    fit = problem.fit(ridge=strength)
    assert exact.score(fit.coef, truth.coef) >= 13
    assert exact.score(fit.r2, truth.r2) >= 13
    assert np.isinf(truth.rss) or exact.score(fit.rss, truth.rss) >= 13


@pytest.mark.parametrize("unit", [2.0**-500, 2.0**500])
def test_a_change_of_units_is_a_change_of_penalty(unit):
    X, y, _ = data()
    scaled = hf.fit(X * unit, y, ridge=3 * unit**2)
    assert_allclose(scaled.coef[1:] * unit, hf.fit(X, y, ridge=3).coef[1:], 1e-14)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(40, 5), (12, 30), (20, 400)])
def test_it_is_scikit_learns_ridge(shape, intercept):
    X, y, w = data(*shape)
    fit = hf.fit(X, y, ridge=2.5, weights=w, intercept=intercept)
    peer = Ridge(2.5, fit_intercept=intercept, solver="svd").fit(X, y, w)
    assert_allclose(fit.coef, np.r_[[peer.intercept_] * intercept, peer.coef_], 1e-8)
    assert_allclose(fit.predict(X), peer.predict(X), 1e-9)
    assert_allclose(fit.rss, w @ fit.residuals**2, 1e-12)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(40, 5), (20, 400)])
def test_standardising_divides_by_the_weighted_spread(shape, intercept):
    X, y, w = data(*shape)
    X[:, 1] = 7.0
    spread = np.sqrt(np.average((X - intercept * np.average(X, 0, w)) ** 2, 0, w))
    spread[1] = 1.0 if intercept else 7.0
    options = {"weights": w, "intercept": intercept}
    fit = hf.fit(X, y, ridge=hf.Ridge(4.0, standardize=True), **options)
    by_hand = hf.fit(X / spread, y, ridge=4.0, **options)
    assert_allclose(fit.coef[intercept:] * spread, by_hand.coef[intercept:], 1e-10, 1e-14)


@pytest.mark.parametrize("standardize", [False, True])
def test_a_polynomials_penalty_is_on_the_users_powers(standardize):
    x, y, penalty = np.arange(30.0), data(30)[1], hf.Ridge(0.7, standardize=standardize)
    powers = hf.fit(x[:, None] ** np.arange(1, 6), y, ridge=penalty)
    assert_allclose(hf.fit(x, y, basis=hf.Polynomial(5), ridge=penalty).coef, powers.coef, 1e-12)


def test_degrees_of_freedom_and_bayesian_errors():
    X, y, _ = data()
    fit, design = hf.fit(X, y, ridge=30.0), np.c_[np.ones(40), X]
    inverse = np.linalg.inv(design.T @ design + np.diag([0, *[30.0] * 5]))
    assert_allclose(40 - fit.df_resid, np.trace(design @ inverse @ design.T), 1e-12)
    assert_allclose(fit.cov, fit.rss / fit.df_resid * inverse, 1e-10)
    assert np.isnan(fit.p).all()


def test_equal_columns_share_their_coefficient():
    X, y, _ = data()
    fit = hf.fit(np.c_[X, X[:, 0]].astype(np.float32), y, ridge=1e-14)
    assert not fit.aliased
    assert_allclose(fit.coef[1], fit.coef[-1], 1e-12)


@pytest.mark.parametrize("strength", [1e-10, 1.0, 1e8])
def test_the_wide_form_is_exact_with_offsets_units_and_repeated_rows(strength):
    X, y, w = data(15, 270)
    X[:, 0], X[:, 1] = 1.7e9 + 1000 * X[:, 0], 1e5 * X[:, 1]
    X[3] = X[4]
    truth = exact.solve(X, y, weights=w, ridge=strength)
    fit = hf.fit(X, y, weights=w, ridge=strength)
    assert exact.score(fit.coef, truth.coef) >= 12
    assert exact.score(fit.rss, truth.rss) >= 12


def test_the_wide_form_reads_sparse_matrices_factors_and_incomplete_rows():
    X, y, _ = data(25, 300)
    X[np.abs(X) < 3] = 0
    dense = hf.fit(X, y, ridge=1.0)
    assert_allclose(hf.fit(scipy.sparse.csr_array(X), y, ridge=1.0).coef, dense.coef, 1e-12)
    site = np.array(list("abcde") * 5)
    table = {"site": site, **{f"x{j}": x for j, x in enumerate(X.T)}, "y": np.r_[np.nan, y[1:]]}
    fit = hf.fit("y ~ .", table, ridge=1.0)
    dummies = np.c_[site[:, None] == np.array(list("bcde")), X]
    assert_allclose(fit.coef, hf.fit(dummies[1:], y[1:], ridge=1.0).coef, 1e-12)
    assert (fit.nobs, fit.n_dropped) == (24, 1)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "kind", ["tall", "uneven", "outlier", "aliased", "square", "wide", "twins"]
)
def test_leave_one_out_equals_refits(kind, intercept):
    X, y, w = data(*{"square": (12, 20), "wide": (12, 300), "twins": (12, 300)}.get(kind, (25, 5)))
    X *= np.logspace(-6, 6, 5) if kind == "uneven" else 1
    X[7, 2] *= 1e9 if kind == "outlier" else 1
    X = np.c_[X, X[:, 0] + X[:, 1]] if kind == "aliased" else X
    X[3] = X[4] if kind == "twins" else X[3]
    strengths = [1e-6, 5.0, 1e4, 0.1]
    prepared = ridge.Prepared.of(problem_of(X, np.c_[y, y[::-1]], w, intercept))
    found = prepared.leave_one_out(strengths, keep=True)
    truth = np.array([refitted(X, y, each, w, intercept=intercept) for each in strengths])
    assert_allclose(found.scores[:, 0], np.mean(truth**2, axis=1), 1e-10)
    assert_allclose(found.residuals[:, 0], truth, 1e-8)


@pytest.mark.parametrize("kind", ["tall", "tiny", "precise", "uneven", "wide"])
def test_auto_finds_the_least_leave_one_out_error_at_any_scale(kind):
    X, y, _ = data(30, 300 if kind == "wide" else 12)
    y = X.sum(axis=1) + 1e-5 * y if kind == "precise" else y
    unit = 1e-40 if kind == "tiny" else 1.0
    X = X * (np.logspace(-5, 5, 12) if kind == "uneven" else unit)
    chosen = hf.fit(X, y, ridge="auto").ridge
    grid = [chosen, 1.02 * chosen, chosen / 1.02, *np.logspace(-14, 14, 29) * unit**2]
    scores = ridge.Prepared.of(problem_of(X, y)).leave_one_out(grid).scores[:, 0]
    assert scores[0] <= scores.min() * (1 + 1e-6)


@pytest.mark.parametrize("accumulated", [False, True])
def test_auto_passes_over_a_minimum_that_rests_on_columns_cancelling(accumulated):
    rng = np.random.default_rng(0)
    X, z = rng.normal(size=(400, 30)), rng.normal(size=400)
    y = X.sum(axis=1) + 0.2 * z + rng.normal(size=400)
    X = np.c_[X, X[:, 0] + 1e-7 * z]  # In new rows the two may differ by far more.
    scores = ridge.Prepared.of(problem_of(X, y)).leave_one_out([1e-15, 1.0]).scores
    assert scores[0] < scores[1]
    total = hf.Accumulator()
    total.update(X, y)
    fit = total.fit(ridge="auto") if accumulated else hf.fit(X, y, ridge="auto")
    assert np.abs(fit.coef).max() < 2
    assert hf.fit(X, y + 2 * z, ridge="auto").ridge < 1e-12  # A clear gain is taken.


def test_auto_refits_no_row_for_a_penalty_that_has_lost(monkeypatch):
    X, y, _ = data(60, 5)
    X = np.c_[X, np.eye(60)[:, :3]]
    monkeypatch.setattr(ridge.tuning.LeaveOneOut, "_refitted", lambda *_: pytest.fail("a refit"))
    assert hf.fit(X, y, ridge="auto").ridge > 1e-3


def test_auto_treats_each_response_as_if_alone():
    X, y, w = data()
    both = hf.fit(X, np.c_[y, y + 20 * w], ridge="auto")
    assert_allclose(both.coef[0], hf.fit(X, y, ridge="auto").coef, 1e-8)
    assert_allclose(both.coef[1], hf.fit(X, y + 20 * w, ridge="auto").coef, 1e-8)


@pytest.mark.parametrize("strength", [1.0, "auto"])
@pytest.mark.parametrize("columns", [2, 300])
def test_constant_data_leaves_only_the_intercept(columns, strength):
    X, y, _ = data(10, max(3, columns))
    assert_allclose(hf.fit(0 * X + 3, y, ridge=strength).predict(X), y.mean(), 1e-14)
    assert_allclose(hf.fit(X, 0 * y + 3, ridge=strength).predict(X), 3, 1e-14)


def test_an_accumulator_takes_a_penalty_and_chooses_one_by_gcv():
    X, y, _ = data(30, 12)
    total = hf.Accumulator()
    total.update(X[:11], y[:11])
    total.update(X[11:], y[11:])
    for penalty in (2.0, hf.Ridge(2.0, standardize=True)):
        part, whole = total.fit(ridge=penalty), hf.fit(X, y, ridge=penalty)
        assert_allclose(np.r_[part.coef, part.se], np.r_[whole.coef, whole.se], 1e-13)
    fits = [total.fit(ridge=each) for each in ("auto", *np.logspace(-3, 4, 60))]
    scores = [fit.rss / fit.df_resid**2 for fit in fits]
    assert scores[0] <= min(scores) * (1 + 1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("rows", "rank", "columns"), [(30, 3, 6), (8, 8, 20), (12, 5, 300)])
def test_the_minimum_norm_solution_is_the_pseudoinverses(rows, rank, columns, intercept):
    X, y, _ = data(rows, rank)
    X = X @ np.random.default_rng(1).normal(size=(rank, columns))
    centre = X.mean(axis=0) * intercept
    slopes = np.linalg.pinv(X - centre, 1e-10) @ y
    problem = problem_of(X, y, intercept=intercept)
    found = routes.solve(problem, Restrictions(), "direct", minimum_norm=True).solutions[0]
    coef = minimum_norm(problem.design, found) if found.factorization else found.coef
    assert_allclose(coef[1:], slopes, 1e-8)
    assert_allclose(coef[0], y.mean() - centre @ slopes if intercept else np.nan, 1e-9)


def test_a_plain_fit_does_not_import_the_ridge_solver():
    code = "import sys, hatfit; hatfit.fit([1, 2], [1, 3]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"hatfit.solvers.penalized.ridge", "hatfit.api.select"} & set(modules)


@pytest.mark.parametrize("strength", [1e-9, 1.0, 1e7])
@pytest.mark.parametrize("overlap", [0.0, 1e6])
def test_sums_in_float64_cost_a_wide_design_no_digits(monkeypatch, strength, overlap):
    monkeypatch.setattr(choose, "_FLOAT64_PRODUCTS", 0)
    X, y, w = data(400, 42)
    X += overlap * X[:, :1]
    truth = exact.solve(X, y, weights=w, ridge=strength)
    fit = hf.fit(X, y, weights=w, ridge=strength)
    assert exact.score(fit.coef, truth.coef) >= 14.5
    assert exact.score([fit.rss, fit.r2], [truth.rss, truth.r2]) >= 14


@pytest.mark.parametrize("family", ["offsets_without_intercept", "two_heavy_rows"])
@pytest.mark.parametrize("strength", [30.0, 1e9])
def test_a_penalty_does_not_hide_the_rounding_of_a_float64_factor(monkeypatch, family, strength):
    monkeypatch.setattr(choose, "_FLOAT64_PRODUCTS", 0)
    problem = make(family, 700, 130)
    truth = exact.solve(problem.X, problem.y, ridge=strength, **problem._options)
    assert exact.score(problem.fit(ridge=strength).coef, truth.coef) >= 14.5


def test_auto_leaves_no_column_aliased_however_exact_the_data():
    x, z = np.random.default_rng(0).normal(size=(2, 40))
    X = np.column_stack([x, x + 1e-12 * z, 3 * x, np.full(40, 0.1)])
    fit = hf.fit(X, x, ridge="auto")
    assert np.isfinite(fit.predict([[1.0, 2.0, 3.0, 4.0]])).all()
    assert np.allclose(fit.fitted, x, rtol=0, atol=1e-12)
