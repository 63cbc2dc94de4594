import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import hatfit as hf
from hatfit.sklearn import LinearRegression, Ridge
from tests import exact, hard_problems
from tests.sklearn.samples import assert_alike, sample

BOTH = pytest.mark.parametrize("kind", [LinearRegression, Ridge])
HARD = ["unix_seconds", "uneven_units", "calendar_powers", "offset_response", "spread_weights"]


def peer(kind, **options):
    return getattr(linear_model, kind.__name__)(**options)


def all_coefficients(model):
    return np.r_[model.intercept_, model.coef_]


@BOTH
@pytest.mark.parametrize("shape", [(60, 4), (12, 30), (12, 300)])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_results_are_scikit_learns(kind, shape, targets, intercept, weighted):
    X, y, weights = sample(*shape, targets)
    weights, new = weights if weighted else None, sample(5, shape[1], seed=1)[0]
    ours = kind(fit_intercept=intercept).fit(X, y, weights)
    theirs = peer(kind, fit_intercept=intercept).fit(X, y, weights)
    spectrum = ["rank_", "singular_"] if kind is LinearRegression else []
    assert_alike(ours, theirs, new, *spectrum)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_matrix])
def test_dependent_columns_share_their_effect(form):
    X, y, _ = sample()
    X = np.column_stack([X, 3 * X[:, 0], np.eye(3)[np.arange(60) % 3], np.ones(60)])
    model, new = LinearRegression().fit(form(X), y), sample(5, 9, seed=1)[0]
    assert_alike(model, linear_model.LinearRegression().fit(X, y), new, "rank_", "singular_")
    assert_allclose(model.predict(form(new)), new @ model.coef_ + model.intercept_)


@pytest.mark.parametrize("columns", [4, 300])
def test_each_target_can_have_its_own_penalty(columns):
    X, y, _ = sample(40, columns, (3,))
    alpha = np.array([0.1, 5.0, 100.0])
    assert_alike(Ridge(alpha).fit(X, y), linear_model.Ridge(alpha).fit(X, y), X)
    with pytest.raises(hf.OptionError, match="alpha has 2 values, but y has 3"):
        Ridge([1, 2]).fit(X, y)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_very_wide_sparse_matrix_gets_the_shortest_coefficients(intercept):
    rng = np.random.default_rng(0)
    X = sparse.random_array((40, 6000), density=0.01, rng=rng).tocsr() * rng.uniform(1, 9, 6000)
    y, dense = rng.normal(size=40), X.toarray()
    for kind in LinearRegression, Ridge:
        model = kind(fit_intercept=intercept, tol=1e-10).fit(X, y)
        assert model.fit_.solver == "cg" or kind is Ridge
        assert_alike(
            model, peer(kind, fit_intercept=intercept).fit(dense, y), dense, tolerance=1e-8
        )
    with pytest.warns(ConvergenceWarning):
        assert Ridge(max_iter=2).fit(X, y).n_iter_ == [2]


@pytest.mark.parametrize("family", HARD)
@pytest.mark.parametrize("alpha", [0.0, 0.5])
def test_hard_data_keeps_its_digits_whole_and_in_chunks(family, alpha):
    problem = hard_problems.make(family, 300, 4)
    X, y, weights = problem.X, problem.y, problem.weights
    truth = exact.solve(X, y, weights=weights, ridge=alpha).coef
    assert exact.score(all_coefficients(Ridge(alpha).fit(X, y, weights)), truth) >= 14
    model = Ridge(alpha)
    for rows in np.split(np.arange(300), [1, 2, 100]):
        model.partial_fit(X[rows], y[rows], None if weights is None else weights[rows])
    assert exact.score(all_coefficients(model), truth) >= 12


def test_predictions_do_not_round_away_a_large_offset():
    x = 1.7e12 + 3 * np.arange(9.0)[:, None]
    assert_allclose(LinearRegression().fit(x, np.arange(9)).predict(x), np.arange(9), atol=1e-12)


@BOTH
@pytest.mark.parametrize("targets", [(), (2,)])
def test_partial_fit_is_the_fit_to_all_rows_from_the_first_on(kind, targets):
    X, y, _ = sample(9, 4, targets)
    model = kind()
    for count in range(1, 10):
        model.partial_fit(X[count - 1 : count], y[count - 1 : count])
        assert_alike(model, peer(kind).fit(X[:count], y[:count]), X)


@BOTH
@pytest.mark.parametrize(("rows", "columns"), [(60, 4), (20_000, 60), (20, 300)])
def test_partial_fit_goes_on_from_fit(kind, rows, columns):
    X, y, _ = sample(rows, columns)
    model = kind().fit(X[:-7], y[:-7]).partial_fit(X[-7:], y[-7:])
    assert_alike(model, kind().fit(X, y), X[:9], tolerance=1e-13)
    assert model.fit_.nobs == rows


def test_partial_fit_goes_on_after_a_pickle_or_a_reused_buffer():
    X, y, weights = sample()
    buffer = X[:30].copy()
    model = LinearRegression().fit(buffer, y[:30], weights[:30])
    buffer[:], weights[30:] = X[30:], 1.0
    for each in pickle.loads(pickle.dumps(model)), model:
        each.partial_fit(sparse.csr_array(buffer), y[30:])
        assert_alike(each, LinearRegression().fit(X, y, weights), X, tolerance=1e-14)


@BOTH
def test_a_wide_fit_goes_on_only_from_the_rows_that_it_had(kind):
    X, y, _ = sample(20, 300)
    model = kind().fit(X, y)
    with pytest.raises(hf.HatfitError, match="neither its rows nor their sums"):
        pickle.loads(pickle.dumps(model)).partial_fit(X, y)
    X[3] += 1
    with pytest.raises(hf.DataError, match="changed"):
        model.partial_fit(X, y)


def test_a_refused_chunk_changes_nothing_and_fit_starts_afresh():
    X, y, _ = sample()
    model = Ridge().partial_fit(X, y)
    for bad in (np.where(X > 2, np.nan, X), y), (X, np.c_[y, y]), (X[:, :2], y):
        with pytest.raises(ValueError, match=r"NaN|target|features"):
            model.partial_fit(*bad)
    model.partial_fit(X, y, np.zeros(60))
    assert_alike(model, Ridge().fit(X, y), X)
    assert model.fit(X[:9], y[:9]).partial_fit(X[:1], y[:1]).fit_.nobs == 10


def test_return_std_is_that_of_a_new_observation():
    X, y, _ = sample(targets=(2,))
    new = sample(5, seed=1)[0]
    means, deviations = LinearRegression().fit(X, y).predict(new, return_std=True)
    for k in range(2):
        truth = sm.OLS(y[:, k], sm.add_constant(X)).fit().get_prediction(sm.add_constant(new))
        assert_allclose([means[:, k], deviations[:, k]], [truth.predicted, truth.se_obs])


def test_a_ridges_return_std_is_the_posteriors():
    X, y, _ = sample()
    model, design = Ridge(7.0).fit(X, y), sm.add_constant(X)
    inverse = np.linalg.inv(design.T @ design + np.diag([0, 7, 7, 7, 7]))
    leverage = np.einsum("ij,jk,ik->i", design, inverse, design)
    variance = np.square(y - model.predict(X)).sum() / (60 - leverage.sum())
    assert_allclose(model.predict(X, return_std=True)[1], np.sqrt(variance * (1 + leverage)))


def test_return_std_is_infinite_where_the_rows_say_nothing():
    model = LinearRegression().fit([[0, 0], [1, 1], [2, 2]], [0, 1, 3])
    means, deviations = model.predict([[1, 1], [2, 0]], return_std=True)
    assert_allclose(means, 4 / 3)
    assert np.isinf(deviations).tolist() == [False, True]


def test_coefficients_that_the_user_sets_are_the_ones_that_predict():
    for model in LinearRegression(), LinearRegression().fit(*sample(9, 2)):
        model.coef_, model.intercept_ = np.array([1.0, 2.0]), 3.0
        assert model.predict([[1, 1]]) == [6]
    with pytest.raises(NotFittedError):
        _ = LinearRegression().coef_


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("rows", [60, 20_000])
def test_a_frame_is_its_numbers_with_names(library, rows):
    X, y, _ = sample(rows, 2)
    X[:, 1] = X[:, 1].round()
    frame = library.DataFrame({"dose": X[:, 0], "my count": X[:, 1].astype(int)})
    model, plain = LinearRegression().fit(frame, library.Series(y)), LinearRegression().fit(X, y)
    assert model.fit_.names == ["(Intercept)", "dose", "my count"]
    assert_allclose(model.fit_.predict(frame), plain.predict(X))
    for each in model, plain:
        for new in frame, X, sparse.csr_array(X):
            assert_allclose(each.predict(new, return_std=True), plain.predict(X, return_std=True))
    assert_alike(model.partial_fit(X, y).partial_fit(frame, y), plain, X)


@pytest.mark.parametrize("rows", [60, 20_000])
def test_a_missing_value_is_an_error_with_its_place(rows):
    X, y, _ = sample(rows, 2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = Ridge().fit(frame, y)
    frame.loc[7, "b"] = np.nan
    for call in lambda: model.predict(frame), lambda: model.fit(frame, y):
        with pytest.raises(hf.DataError, match=r"NaN\) in row 7.*\n  Impute it"):
            call()


@pytest.mark.parametrize("dtype", ["category", "Int64", "boolean", object])
def test_a_target_of_any_pandas_type_is_its_numbers(dtype):
    X, y, _ = sample()
    y = (y > 2).astype(int)
    assert_array_equal(Ridge().fit(X, pd.Series(y).astype(dtype)).coef_, Ridge().fit(X, y).coef_)


def test_rows_are_paired_by_position():
    X, y, _ = sample()
    backwards = pd.Series(y, index=np.arange(60)[::-1])
    assert_array_equal(Ridge().fit(pd.DataFrame(X), backwards).coef_, Ridge().fit(X, y).coef_)


@pytest.mark.parametrize("form", [np.asarray, np.float32, pd.DataFrame, pl.DataFrame])
def test_x_is_not_copied(form):
    X, y, _ = sample(300_000, 10)
    given = form(X)
    LinearRegression(n_jobs=1).fit(given, y)
    tracemalloc.start()
    LinearRegression(n_jobs=1).fit(given, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 5


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(n_jobs=0),
        LinearRegression(fit_intercept="no"),
        Ridge(solver="lbfgs"),
        Ridge(-1.0),
        Ridge([np.nan]),
        Ridge("auto"),
    ],
    ids=repr,
)
def test_an_unsupported_value_is_an_error(model):
    with pytest.raises(hf.OptionError, match="must be"):
        model.fit(*sample())


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-6)])
@pytest.mark.parametrize(("noise", "overwritten", "digits"), [(1, 0, 15), (1, 1, 12), (0, 1, 14)])
def test_more_rows_can_follow_a_fit_from_float64_sums(model, noise, overwritten, digits):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 45))
    y = 1 + X @ np.r_[noise + 1e-9, 1:45] + noise * rng.normal(size=len(X))
    whole = hf.fit(X, y, ridge=getattr(model, "alpha", 0.0))
    model.fit(X[:19_000], y[:19_000])
    X[:19_000] *= 1 + overwritten
    assert exact.score(model.partial_fit(X[19_000:], y[19_000:]).coef_, whole.coef[1:]) >= digits
