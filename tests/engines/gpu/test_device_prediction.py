"""Predicting for arrays on a device."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from hatfit.data import device as data
from tests import hard_problems
from tests.engines.gpu.arrays import ROWS, on_strict, ordinary


@pytest.mark.parametrize("family", ["ordinary", "unix_seconds", "single_precision"])
def test_predictions_are_made_on_the_device_and_keep_their_digits(put, rows_copied, family):
    problem = hard_problems.make(family, ROWS, 4)
    fit, new = problem.fit(), put(problem.X)
    values = fit.predict(new)
    assert not rows_copied
    assert (type(values), values.device) == (type(new), new.device)
    assert_allclose(data.to_host(values), fit.fitted, rtol=0, atol=1e-15 * abs(fit.fitted).max())


@pytest.mark.parametrize("family", ["large_residual_condition_1e10", "unix_nanoseconds_int64"])
def test_predictions_that_float64_would_spoil_are_made_on_the_host(put, family):
    problem = hard_problems.make(family, 500, 4)
    noisy = problem.y + 1e3 * np.random.default_rng(0).normal(size=500)
    fit = hf.fit(problem.X, noisy)
    assert_array_equal(data.to_host(fit.predict(put(problem.X))), fit.fitted)


def test_predictions_for_one_row_and_for_several_responses(put):
    X, y = ordinary(50)
    fits = hf.fit(X, np.column_stack([y, -y]))
    assert_allclose(data.to_host(fits.predict(put(X))), fits.predict(X), atol=1e-14)
    assert_array_equal(data.to_host(fits[0].predict(put(X[0]))), fits[0].predict(X[0]))


def test_a_device_without_float64_is_fitted_on_the_host():
    X, y = (array.astype(np.float32) for array in ordinary())
    new = on_strict(X, "no_float64")
    fit = hf.fit(new, on_strict(y, "no_float64"))
    assert_array_equal(fit.coef, hf.fit(X, y).coef)
    assert fit.predict(new).device == new.device
    assert_array_equal(data.to_host(fit.predict(new)), fit.fitted.astype(np.float32))


def test_new_rows_of_another_width_are_refused(put):
    X, y = ordinary(10)
    with pytest.raises(hf.DataError, match="3 column"):
        hf.fit(X, y).predict(put(X[:, :3]))
