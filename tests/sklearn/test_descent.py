import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import hatfit as hf
from hatfit.sklearn import GDRegressor, SGDRegressor
from tests import exact, hard_problems
from tests.sklearn.samples import assert_alike, sample

pytestmark = pytest.mark.filterwarnings("error")
BOTH = pytest.mark.parametrize("kind", [GDRegressor, SGDRegressor])
IN_ORDER = {"shuffle": False, "alpha": 0.0, "tol": None}


@BOTH
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("targets", [(), (2,)])
def test_alpha_is_the_penalty_for_each_unit_of_weight(kind, form, targets):
    X, y, weights = sample(targets=targets)
    model = kind(alpha=0.3).fit(form(X), y, sample_weight=weights)
    truth = linear_model.Ridge(0.3 * weights.sum()).fit(X, y, weights)
    assert_allclose(model.predict(X), truth.predict(X), atol=1e-7)


def test_scikit_learns_sgd_has_the_same_limit():
    X, y, _ = sample(400)
    theirs = linear_model.SGDRegressor(alpha=0.3, tol=None, max_iter=300, average=True, eta0=1e-2)
    theirs.set_params(random_state=0).fit(X, y)
    assert_alike(SGDRegressor(alpha=0.3).fit(X, y), theirs, X, tolerance=2e-2)


@BOTH
@pytest.mark.parametrize("family", ["unix_seconds", "uneven_units", "calendar_powers"])
def test_the_defaults_need_no_scaling(kind, family):
    problem = hard_problems.make(family, 300, 4)
    model = kind(penalty=None).fit(problem.X, problem.y)
    assert exact.score(np.r_[model.intercept_, model.coef_], problem.truth.coef) >= 6


@BOTH
@pytest.mark.parametrize("shape", [(60, 4), (10, 30)])
def test_dependent_columns_share_their_effect(kind, shape):
    X, y, _ = sample(*shape)
    X = np.c_[X, 2 * X[:, 0]]
    truth = linear_model.LinearRegression().fit(X, y)
    assert_allclose(kind(penalty=None).fit(X, y).coef_, truth.coef_, atol=1e-7)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_constant_rate_takes_scikit_learns_own_steps(average, intercept):
    X, y, weights = sample()
    options = {"learning_rate": "constant", "eta0": 0.02, "max_iter": 3, **IN_ORDER}
    options |= {"average": average, "fit_intercept": intercept}
    start = {"coef_init": np.ones(4), "sample_weight": weights + 0.1}
    ours = SGDRegressor(**options).fit(X, y, **start)
    assert_alike(ours, linear_model.SGDRegressor(**options).fit(X, y, **start), X, "n_iter_", "t_")


@pytest.mark.parametrize("rate", ["invscaling", "adaptive", "constant"])
def test_a_schedule_stops_about_where_scikit_learns_does(rate):
    X, y, _ = sample(1000)
    options = {"learning_rate": rate, "eta0": 0.005, "tol": 1e-3, "random_state": 0}
    ours, theirs = SGDRegressor(**options).fit(X, y), linear_model.SGDRegressor(**options).fit(X, y)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=0.01)
    assert theirs.n_iter_ / 2 <= ours.n_iter_ <= 2 * theirs.n_iter_


def test_partial_fit_of_single_rows_takes_scikit_learns_own_steps():
    X, y, _ = sample(30)
    ours, theirs = SGDRegressor(alpha=0.01), linear_model.SGDRegressor(alpha=0.01)
    for row in range(30):
        for model in ours, theirs:
            model.partial_fit(X[[row]], y[[row]])
    assert_alike(ours, theirs, X, "t_")


@pytest.mark.parametrize("unit", [1.0, 1e3])
def test_partial_fit_learns_from_all_chunks_and_stays_stable(unit):
    X, y, _ = sample(6000)
    X, y, model = X * unit, y - 2, SGDRegressor(random_state=0)
    for rows in np.split(np.arange(6000), 60):
        model.partial_fit(X[rows], y[rows])
    best = linear_model.LinearRegression().fit(X, y).score(X, y)
    assert model.score(X, y) > best - (0.01 if unit == 1 else 0.2)


def test_a_given_step_is_the_textbooks():
    X, y, _ = sample()
    design, coef = np.c_[np.ones(60), X], np.zeros(5)
    model = GDRegressor(eta0=0.1, max_iter=2, tol=None, warm_start=True).fit(X, y).fit(X, y)
    for _ in range(4):
        coef -= 0.1 * design.T @ (design @ coef - y) / 60
    assert_allclose(np.r_[model.intercept_, model.coef_], coef)


def test_the_seed_decides_the_order():
    X, y, _ = sample()
    a, b, c = (SGDRegressor(max_iter=1, tol=None, random_state=k).fit(X, y) for k in (1, 1, 2))
    assert_array_equal(a.coef_, b.coef_)
    assert (a.coef_ != c.coef_).all()


@BOTH
def test_running_out_warns_and_diverging_is_an_error(kind, capsys):
    X, y, _ = sample()
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        kind(eta0=1e-3, max_iter=2, verbose=1).fit(X, y)
    assert "iteration 2: loss" in capsys.readouterr().out
    with pytest.raises(hf.ConvergenceError, match="largest stable step"):
        kind(eta0=0.01).fit(X * 100, y)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "l1"},
        {"penalty": "elasticnet"},
        {"loss": "huber"},
        {"learning_rate": "optimal"},
        {"early_stopping": True},
        {"average": 10},
    ],
    ids=str,
)
def test_an_unsupported_value_is_an_error(options):
    for method in "fit", "partial_fit":
        with pytest.raises(hf.OptionError, match=next(iter(options))):
            getattr(SGDRegressor(**options), method)(*sample()[:2])


@BOTH
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_many_dependent_columns_get_the_least_norm(kind, form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 1_100)) * rng.uniform(0.2, 5, 1_100), rng.normal(size=40)
    shortest = np.linalg.pinv(X - X.mean(axis=0), rcond=1e-10) @ (y - y.mean())
    model = kind(alpha=0.0, max_iter=2_000).fit(form(X), y)
    assert_allclose(model.coef_, shortest, atol=1e-9)
    assert_allclose(model.predict(form(X)), y, atol=1e-7)
