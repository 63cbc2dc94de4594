"""scikit-learn's own checks, and its tools at work on the estimators."""

import gc
import pickle
import subprocess
import sys
import weakref

import joblib
import numpy as np
import pytest
import sklearn
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils import estimator_checks as checks

import hatfit as hf
from hatfit.sklearn import (
    BasisFeatures,
    GDRegressor,
    LinearRegression,
    Ridge,
    RidgeCV,
    SGDRegressor,
)

REGRESSORS = [LinearRegression(), Ridge(), RidgeCV(), GDRegressor(), SGDRegressor(random_state=0)]
TRANSFORMERS = [BasisFeatures(), BasisFeatures(hf.Polynomial(2)), BasisFeatures(hf.Gaussian(3))]


@checks.parametrize_with_checks(REGRESSORS + TRANSFORMERS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", REGRESSORS + TRANSFORMERS, ids=repr)
def test_feature_names_are_recorded_and_checked(estimator):
    checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_set_output_transform_polars,
    ],
)
def test_output_names_and_containers(transformer, check):
    check("BasisFeatures", transformer)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "SGDRegressor"])
def test_the_parameters_are_scikit_learns(name):
    ours, theirs = globals()[name](), getattr(linear_model, name)()
    assert ours.get_params().keys() == theirs.get_params().keys()
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    attributes = [name for name in vars(theirs.fit(X, y)) if name.endswith("_") and name[0] != "_"]
    assert [name for name in attributes if not hasattr(ours.fit(X, y), name)] == []


def test_a_search_in_two_processes_agrees_with_scikit_learns():
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 2, (90, 1))
    y = x[:, 0] ** 3 - x[:, 0] + rng.normal(size=90) / 3
    degrees, alphas = [1, 3, 8], {"ridge__alpha": [0.01, 10.0]}
    ours = make_pipeline(BasisFeatures(hf.Polynomial(1)), Ridge())
    ours = GridSearchCV(ours, {"basisfeatures__basis__degree": degrees, **alphas}, cv=3, n_jobs=2)
    theirs = make_pipeline(PolynomialFeatures(include_bias=False), linear_model.Ridge())
    theirs = GridSearchCV(theirs, {"polynomialfeatures__degree": degrees, **alphas}, cv=3)
    scores = [each.fit(x, y).cv_results_["mean_test_score"] for each in (ours, theirs)]
    get_reusable_executor().shutdown()
    assert_allclose(*scores, rtol=1e-8)
    assert ours.best_params_["basisfeatures__basis__degree"] == 3


@pytest.mark.parametrize("estimator", REGRESSORS, ids=repr)
def test_a_saved_model_predicts_alike_and_holds_no_rows(estimator, tmp_path):
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(5000, 3)), rng.normal(size=5000)
    model = make_pipeline(BasisFeatures(hf.Polynomial(2)), clone(estimator)).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < y.nbytes
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(loaded.predict(X, return_std=True), model.predict(X, return_std=True))
    assert_array_equal(loaded[-1].fit_.se, model[-1].fit_.se)


def test_partial_fit_lets_go_of_each_chunk():
    X = np.random.default_rng(3).normal(size=(20, 2))
    model, chunk = Ridge().partial_fit(X, X[:, 0]), weakref.ref(X)
    del X
    gc.collect()
    assert chunk() is None
    assert pickle.loads(pickle.dumps(model)).fit_.nobs == 20


def test_metadata_is_routed_to_the_folds():
    rng = np.random.default_rng(4)
    X, y, weights = rng.normal(size=(30, 2)), rng.normal(size=30), rng.uniform(1, 2, 30)
    metadata = {"sample_weight": weights, "groups": np.arange(30) % 5}
    plain = RidgeCV(cv=GroupKFold(3)).fit(X, y, **metadata)
    with sklearn.config_context(enable_metadata_routing=True):
        asking = RidgeCV(cv=GroupKFold(3)).set_fit_request(sample_weight=True, groups=True)
        routed = make_pipeline(asking).fit(X, y, **metadata)
    assert routed[-1].best_score_ == plain.best_score_


def test_hatfit_works_without_scikit_learn_and_says_how_to_get_it():
    script = "import sys; sys.modules['sklearn'] = None; import hatfit; hatfit.fit; print('ok')\n"
    run = subprocess.run(
        [sys.executable, "-c", script + "import hatfit.sklearn"], capture_output=True, text=True
    )
    assert run.stdout == "ok\n"
    assert "pip install 'hatfit[sklearn]'" in run.stderr
