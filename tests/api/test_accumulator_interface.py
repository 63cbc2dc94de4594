"""What the Accumulator accepts and refuses. Its digits are tested in tests/accuracy."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hatfit as hf


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return rng.uniform(0, 5, (300, 2)), rng.normal(size=300)


def filled(X, y, **options):
    accumulator = hf.Accumulator(**options)
    for rows in np.array_split(np.arange(len(y)), 7):
        accumulator.update(X[rows], y[rows])
    return accumulator


@pytest.mark.parametrize("basis", [hf.Polynomial(3), [np.sin, hf.Gaussian([[1, 1], [3, 4]], 2)]])
def test_a_fixed_basis_gives_the_batch_fit(data, basis):
    fit, expected = filled(*data, basis=basis).fit(), hf.fit(*data, basis=basis)
    assert fit.names == expected.names
    assert_allclose(fit.coef, expected.coef, rtol=1e-14)
    assert_allclose(fit.predict(data[0]), expected.fitted, rtol=1e-13)


def test_a_basis_that_must_learn_is_refused(data):
    with pytest.raises(hf.OptionError, match="Give the centres"):
        filled(*data, basis=hf.Gaussian(5))


def test_a_refused_or_empty_chunk_changes_nothing(data):
    X, y = data
    accumulator = filled(X, y)
    before = str(accumulator.fit())
    for chunk in (X[:, :1], y), (X, y * np.nan), (pd.DataFrame(X), y):
        with pytest.raises(hf.DataError):
            accumulator.update(*chunk)
    accumulator.update(X[:0], y[:0])
    assert str(accumulator.fit()) == before


def test_parts_travel_by_pickle_and_stay_as_they_were(data):
    X, y = data
    first, second = filled(X[:100], y[:100]), pickle.loads(pickle.dumps(filled(X[100:], y[100:])))
    first.merge(second)
    assert (first.nobs, second.nobs) == (300, 200)
    assert_allclose(first.fit().coef, hf.fit(X, y).coef, rtol=1e-15)
    assert_allclose(second.fit().coef, hf.fit(X[100:], y[100:]).coef, rtol=1e-15)


def test_too_few_digits_are_an_error_that_names_the_remedy(data):
    X, y = data
    nearly = np.column_stack([X[:, 0], X[:, 0] + 1e-12 * X[:, 1]])
    with pytest.raises(hf.DataError, match=r"Give all the rows to hf\.fit"):
        filled(nearly, y).fit()


def test_a_residual_too_small_to_measure_spares_the_coefficients(data):
    X, y = data
    fit = filled(X, X @ [1, 2] + 1 + 1e-12 * y).fit()
    assert_allclose(fit.coef, [1, 1, 2])
    with pytest.raises(hf.DataError, match="cannot measure"):
        _ = fit.se


def test_an_empty_accumulator_has_no_fit():
    with pytest.raises(hf.DataError, match="no rows"):
        hf.Accumulator().fit()


def test_a_ragged_response_and_a_formula_are_refused():
    with pytest.raises(hf.DataError, match="equal length"):
        hf.Accumulator().update([1, 2], [[1, 2], [3]])
    with pytest.raises(hf.OptionError, match="no formula"):
        hf.Accumulator().update("y ~ x", {"x": [1], "y": [2]})


def test_responses_must_keep_their_names_and_order():
    x, total = np.arange(20.0), hf.Accumulator()
    total.update(x[:10], {"up": x[:10], "down": -x[:10]})
    with pytest.raises(hf.DataError, match="down, up"):
        total.update(x[10:], {"down": -x[10:], "up": x[10:]})
    assert total.nobs == 10


def test_threads_that_share_one_lose_no_rows():
    rng, total = np.random.default_rng(0), hf.Accumulator()
    X, y, interval = rng.normal(size=(8000, 3)), rng.normal(size=8000), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(total.update, np.split(X, 200), np.split(y, 200)))
    finally:
        sys.setswitchinterval(interval)
    assert total.nobs == 8000
    np.testing.assert_allclose(total.fit().coef, hf.fit(X, y).coef, rtol=1e-14)


def test_residuals_too_small_to_measure_are_not_shown_as_zero():
    x, total = np.linspace(0, 1, 200), hf.Accumulator()
    total.update(x, 0.3 + 0.7 * x)
    fit = total.fit()
    assert hf.fit(x, 0.3 + 0.7 * x).se.all()
    np.testing.assert_allclose([*fit.coef, fit.r2], [0.3, 0.7, 1], rtol=1e-15)
    with pytest.raises(hf.DataError, match="cannot measure"):
        _ = fit.se
    assert "cannot measure" in " ".join(str(fit).split())


def test_whole_numbers_on_a_line_are_an_exact_fit():
    x, total = np.arange(200.0), hf.Accumulator()
    total.update(2 * x, 3 + x)
    assert (total.fit().rss, total.fit().se.tolist(), total.fit().digits) == (0, [0, 0], 15)
