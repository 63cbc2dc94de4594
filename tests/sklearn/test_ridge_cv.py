import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold

import hatfit as hf
from hatfit.sklearn import RidgeCV
from tests import exact, hard_problems
from tests.sklearn.samples import assert_alike, sample

ALPHAS = [30.0, 0.1, 1.0, 3.0]


@pytest.mark.parametrize("shape", [(40, 6), (12, 300)])
@pytest.mark.parametrize(
    ("targets", "each"), [((), False), ((1,), True), ((3,), False), ((3,), True)]
)
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("weighted", [True, False])
def test_leave_one_out_is_scikit_learns(shape, targets, each, scoring, weighted):
    X, y, weights = sample(*shape, targets)
    weights = weights + 0.5 if weighted else None
    options = {"scoring": scoring, "store_cv_results": True, "alpha_per_target": each}
    ours = RidgeCV(ALPHAS, **options).fit(X, y, weights)
    theirs = linear_model.RidgeCV(ALPHAS, **options).fit(X, y, weights)
    assert_alike(ours, theirs, X, "alpha_", "cv_results_")
    assert_allclose(ours.best_score_, theirs.best_score_)


@pytest.mark.parametrize("intercept", [True, False])
def test_zero_weights_and_sparse_rows_are_as_in_scikit_learn(intercept):
    X, y, weights = sample()
    options = {"fit_intercept": intercept, "store_cv_results": True}
    ours = RidgeCV(ALPHAS, **options).fit(sparse.csr_array(X), y, weights)
    theirs = linear_model.RidgeCV(ALPHAS, **options).fit(X, y, weights)
    assert_alike(ours, theirs, X, "alpha_", "best_score_", "cv_results_")


def test_a_scorer_never_sees_rows_of_weight_zero():
    X, y, weights = sample()
    used, model = weights > 0, RidgeCV(ALPHAS, scoring="r2")
    without = model.fit(X[used], y[used], weights[used]).best_score_
    assert model.fit(X, y, weights).best_score_ == pytest.approx(without, rel=1e-12)


@pytest.mark.parametrize("cv", [3, KFold(4, shuffle=True, random_state=0)])
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_folds_are_scikit_learns(cv, scoring):
    X, y, weights = sample(targets=(2,))
    ours = RidgeCV(ALPHAS, cv=cv, scoring=scoring).fit(X, y, weights)
    theirs = linear_model.RidgeCV(ALPHAS, cv=cv, scoring=scoring).fit(X, y, weights)
    assert_alike(ours, theirs, X, "alpha_", "best_score_")


def test_hard_data_keeps_its_digits():
    problem = hard_problems.make("calendar_powers", 200, 4)
    model = RidgeCV([1e-6, 1e-3, 1.0]).fit(problem.X, problem.y)
    truth = exact.solve(problem.X, problem.y, ridge=model.alpha_).coef
    assert exact.score(np.r_[model.intercept_, model.coef_], truth) >= 14


@pytest.mark.parametrize(
    "options",
    [{"cv": 3, "store_cv_results": True}, {"cv": 3, "alpha_per_target": True}, {"alphas": []}],
)
def test_an_unsupported_value_is_an_error(options):
    with pytest.raises(hf.OptionError):
        RidgeCV(**options).fit(*sample())
