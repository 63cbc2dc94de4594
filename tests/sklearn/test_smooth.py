import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.utils import estimator_checks as checks

import hatfit as hf
from hatfit.sklearn import SmoothRegressor


@checks.parametrize_with_checks([SmoothRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_is_the_fit_of_smooths_whatever_values_its_features_take():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 6, 200), "few": rng.integers(0, 5, 200), "same": 1.0})
    X["two"] = rng.integers(0, 2, 200)
    y = np.sin(X["x"]) + X["few"] ** 2 + X["two"] + rng.normal(0, 0.1, 200)
    model, fit = SmoothRegressor().fit(X, y), hf.fit("y ~ s(x) + s(few) + two", X.assign(y=y))
    means, spreads = model.predict(X, return_std=True)
    assert_allclose(means, fit.fitted, atol=1e-6)
    assert_allclose(spreads, np.hypot(fit.interval(X)["se"], fit.residual_sd), rtol=1e-5)
    assert_allclose(model.edf_, [fit.edf["s(x)"], fit.edf["s(few)"], 0, 1], atol=1e-4)
    assert_allclose(model.predict(X.assign(same=2.0)), means)
