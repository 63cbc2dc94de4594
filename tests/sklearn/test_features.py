import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import hatfit as hf
from hatfit.sklearn import BasisFeatures, LinearRegression
from tests.sklearn.samples import sample

BASES = [
    hf.Polynomial(3),
    hf.Gaussian(4),
    hf.Sigmoid(3),
    hf.Spline(5),
    hf.Fourier(2, 7.0),
    np.tanh,
    [hf.Gaussian(2), hf.Gaussian(3)],
]


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_a_pipeline_is_the_fit_with_that_basis(basis):
    X, y, _ = sample(80, 2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    features = BasisFeatures(basis).set_output(transform="pandas")
    model, fit = make_pipeline(features, LinearRegression()), hf.fit(frame, y, basis=basis)
    model.fit(frame, y)
    assert model[-1].fit_.names == fit.names
    assert_allclose(model[-1].fit_.coef, fit.coef, rtol=1e-7)
    assert_allclose(features.transform(frame[:5] / 2), fit.design(frame[:5] / 2)[:, 1:])


def test_powers_are_plain_however_far_from_zero():
    x = np.arange(2000.0, 2010)[:, None]
    truth = PolynomialFeatures(3, include_bias=False).fit_transform(x)
    assert_array_equal(BasisFeatures(hf.Polynomial(3)).fit_transform(x), truth)


def test_parameters_reach_into_a_list_and_leave_the_original_alone():
    bases = [hf.Polynomial(1), hf.Gaussian(3)]
    features = BasisFeatures().set_params(basis__1__width=0.5, basis=bases, basis__0__degree=2)
    assert clone(features).basis == [hf.Polynomial(2), hf.Gaussian(3, 0.5)]
    assert bases == [hf.Polynomial(1), hf.Gaussian(3)]
    with pytest.raises(hf.OptionError, match="Did you mean 'basis__0__degree'"):
        features.set_params(basis__0__degre=2)
    with pytest.raises(hf.OptionError, match="degree"):
        features.set_params(basis__0__degree=-1)
