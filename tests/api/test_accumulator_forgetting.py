"""An accumulator with a half-life, against the weighted batch fit, and its other options."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hatfit as hf


@pytest.fixture(scope="module")
def stream():
    rng = np.random.default_rng(17)
    X = rng.normal(size=(400, 2)) + np.array([0, 1e8])
    y = (X - [0, 1e8]) @ [2, -3] + np.linspace(0, 5, 400) + rng.normal(size=400)
    return X, y, rng.uniform(0.5, 2, 400)


def fed(X, y, size, halflife=None, missing=None, **columns):
    total = hf.Accumulator(halflife=halflife, missing=missing)
    for at in (slice(k, k + size) for k in range(0, len(y), size)):
        total.update(X[at], y[at], **{name: values[at] for name, values in columns.items()})
    return total


def shares(rows, halflife):
    return 0.5 ** (np.arange(rows)[::-1] / halflife)


@pytest.mark.parametrize("size", [1, 7, 400])
@pytest.mark.parametrize("halflife", [3, 50.5])
def test_it_equals_the_weighted_fit_however_the_rows_arrive(stream, size, halflife):
    X, y, w = stream
    total, fractions = fed(X, y, size, halflife, weights=w), shares(400, halflife)
    fit, batch = total.fit(), hf.fit(X, y, weights=w * fractions)
    df = fractions.sum() - 3
    assert total.nobs == 400
    assert_allclose([fit.nobs, fit.df_resid], [df + 3, df], 1e-14)
    assert_allclose(fit.coef, batch.coef, 1e-13)
    assert_allclose(fit.se, batch.se * np.sqrt(batch.df_resid / df), 1e-13)
    variance = batch.rss / fractions.sum()
    loglik = -0.5 * fractions @ (1 + np.log(2 * np.pi * variance / w))
    assert_allclose(fit.loglik, loglik, 1e-13)


def test_it_equals_the_last_rolling_window_and_a_gap_ages_the_rows(stream):
    X, y, _ = stream
    y = np.where(np.arange(400) % 9 == 3, np.nan, y)
    rolling = hf.fit_rolling("y ~ a + b", {"a": X[:, 0], "b": X[:, 1], "y": y}, halflife=20)
    for size in 1, 64:
        fit = fed(X, y, size, 20, "drop").fit()
        assert_allclose([fit.coef, fit.se], [rolling.coef[-1], rolling.se[-1]], 1e-12)


@pytest.mark.parametrize("size", [5, 400])
def test_a_spike_is_forgotten(stream, size):
    X, y = stream[0] - [0, 1e8], stream[1].copy()
    X[2], y[3] = 1e15, -1e15
    fit, batch = fed(X, y, size, 2).fit(), hf.fit(X[4:], y[4:], weights=shares(396, 2))
    assert_allclose([*fit.coef, fit.rss], [*batch.coef, batch.rss], 1e-13)


def test_merged_rows_follow(stream):
    X, y, _ = stream
    first, second = fed(X[:150], y[:150], 40, 30), fed(X[150:], y[150:], 99, 30)
    first.merge(pickle.loads(pickle.dumps(second)))
    assert_allclose(first.fit().se, fed(X, y, 400, 30).fit().se, 1e-13)
    with pytest.raises(hf.OptionError, match="half-life"):
        first.merge(fed(X, y, 400))


def test_penalties_see_the_faded_rows(stream, tmp_path):
    X, y, _ = stream
    total, fractions = fed(X, y, 50, 10), shares(400, 10)
    assert_allclose(total.fit(ridge=4).coef, hf.fit(X, y, weights=fractions, ridge=4).coef, 1e-12)
    # MacKay's condition for the greatest evidence: λ‖β‖² = σ² times the slopes' degrees of freedom.
    fit = total.fit(ridge="evidence")
    penalty, used = fit.ridge * np.square(fit.coef[1:]).sum(), fit.nobs - fit.df_resid - 1
    assert_allclose(penalty, used * fit.rss / fit.df_resid, 1e-6)
    fit.save(tmp_path / "model.json")
    assert hf.load(tmp_path / "model.json").df_resid == fit.df_resid
    assert "14.93 observations in 400 rows" in str(fit.summary())


def test_sigma_counts_and_constraints(stream):
    X, y, sigma = stream
    n = np.arange(400) % 4
    fit = fed(X, y, 64, sigma=sigma, counts=n).fit(constraints="x1 <= 1")
    batch = hf.fit(X.repeat(n, 0), y.repeat(n), sigma=sigma.repeat(n), constraints="x1 <= 1")
    for name in "coef", "se", "chi2", "loglik", "nobs":
        assert_allclose(getattr(fit, name), getattr(batch, name), 1e-12)


@pytest.mark.parametrize("period", [None, 6])
def test_a_smooth_with_given_knots_is_the_same_curve(period):
    rng = np.random.default_rng(3)
    X, basis = rng.uniform(0, 6, (300, 2)), hf.Smooth(knots=range(7), period=period)
    y = np.sin(X).sum(axis=1) + rng.normal(0, 0.3, 300)
    total = hf.Accumulator(basis=basis)
    for at in slice(100), slice(100, None):
        total.update(X[at], y[at])
    fit, batch = total.fit(), hf.fit(X, y, basis=basis)
    assert_allclose(fit.df_resid, batch.df_resid, 1e-8)
    assert_allclose(fit.interval(X[:5])[:, :4], batch.interval(X[:5])[:, :4], 1e-6)


def test_a_new_row_has_no_sigma_unless_all_the_chunks_had_the_same():
    total = hf.Accumulator()
    total.update([0, 1, 2], [1, 3, 4], sigma=0.5)
    total.update([3, 4], [7, 9], sigma=0.5)
    total.fit().interval([5], kind="prediction")
    total.update([5, 6], [11, 12], sigma=2)
    with pytest.raises(hf.HatfitError, match="sigma"):
        total.fit().interval([5], kind="prediction")
    with pytest.raises(hf.OptionError, match="for some rows and not for others"):
        total.update([7], [15])
    assert total.nobs == 7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hf.Accumulator(halflife=0), "positive number of rows"),
        (lambda: hf.Accumulator(halflife="7d"), "positive number of rows"),
        (lambda: hf.Accumulator(halflife=5).update([1], [1], counts=[2]), "no order in time"),
        (lambda: hf.Accumulator().fit(cov="HC1"), "only once"),
        (lambda: hf.Accumulator(noise=hf.Huber()), "only once"),
        (lambda: hf.Accumulator(basis=hf.Smooth()).update(range(30), range(30)), "the knots"),
        (lambda: hf.Accumulator(basis=hf.Smooth(), intercept=False), "needs an intercept"),
    ],
)
def test_refusals_give_the_reason(call, message):
    with pytest.raises(hf.OptionError, match=message):
        call()
