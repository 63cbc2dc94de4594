"""Small arrays with no options take a short way, which must end where the long one does."""

import numpy as np
import pytest

import hatfit as hf
from hatfit.api.small import MOST_COLUMNS, MOST_ROWS


def long_way(X, y):
    return hf.fit(X, y, intercept=True)


@pytest.mark.parametrize(
    "shape", [(1,), (80,), (3, 4), (80, 1), (80, 4), (MOST_ROWS, MOST_COLUMNS)]
)
@pytest.mark.parametrize("gap", [1.0, 1e-11, 0.0], ids=["sound", "ill conditioned", "aliased"])
def test_both_ways_save_the_same_model(shape, gap, tmp_path):
    rng = np.random.default_rng(0)
    X, y = 1e3 + rng.normal(size=shape), rng.normal(size=shape[0])
    if X.ndim == 2 and shape[1] > 1:
        X[:, -1] = X[:, 0] + gap * rng.normal(size=shape[0])
    short, long = hf.fit(X, y), long_way(X, y)
    short.save(tmp_path / "short.json")
    long.save(tmp_path / "long.json")
    assert (tmp_path / "short.json").read_text() == (tmp_path / "long.json").read_text()
    assert str(short) == str(long)
    np.testing.assert_array_equal(short.residuals, long.residuals)


def test_rows_that_move_afterwards_are_noticed():
    X, y = np.arange(12.0).reshape(6, 2) ** 2, np.arange(6.0) % 4
    fit = hf.fit(X, y)
    X[:], y[:] = X[::-1].copy(), y[::-1].copy()
    with pytest.raises(hf.DataError, match="order of the rows"):
        _ = fit.residuals


@pytest.mark.parametrize(("value", "fault"), [(np.nan, "missing"), (np.inf, "infinite")])
def test_a_value_that_is_not_finite_is_named(value, fault):
    X = np.arange(12.0).reshape(6, 2)
    X[4, 1] = value
    with pytest.raises(hf.DataError, match=f"{fault} value.* in row 4, column 1"):
        hf.fit(X, np.ones(6))
