"""The smallest case of each kind of fault that the draws have found."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import hatfit as hf
from tests import dense_gls
from tests.differential.precise import dot, exact, inverse, positive_part, precision, rounded


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, z, y, other = rng.normal(size=(4, 48))
    labels = {name: rng.permutation(np.arange(48) % k) for name, k in [("a", 6), ("b", 4)]}
    return {"x": x, "z": z, "y": y, "other": other, "site": np.arange(48) // 24, **labels}


def test_a_repaired_covariance_keeps_its_digits_beside_an_offset(data):
    data["x"] += 1e6
    fit = hf.fit("y ~ x * z + I(x^2) + other", data, cov=hf.Cluster("a", "b"))
    assert "negative eigenvalues" in str(fit)
    with precision():
        x, z, y, other = (exact(data[name]) for name in ("x", "z", "y", "other"))
        X = np.column_stack([x**0, x, z, x * x, other, x * z])
        half = dot(inverse(dot(X.T, X)), X.T)
        half = half * (y - dot(X, half, y))
        shared = np.equal.outer(data["a"], data["a"]) | np.equal.outer(data["b"], data["b"])
        variances = rounded(positive_part(dot(half, 1.0 * shared, half.T)).diagonal())
    assert_allclose(fit.se, np.sqrt(variances * 4 / 3 * 47 / 42), rtol=min(1e-8, 10**-fit.digits))


def test_absorbed_effects_keep_their_evidence_when_saved(data, tmp_path):
    fit = hf.fit("y ~ x | a + b", data)
    fit.save(tmp_path / "model.json")
    assert hf.load(tmp_path / "model.json").log_evidence == pytest.approx(fit.log_evidence, 1e-14)


def test_absorbed_effects_can_leave_r2_negative(data):
    absorbed, dummies = (
        hf.fit(formula, data, constraints="x = 5") for formula in ("y ~ x | a", "y ~ x + factor(a)")
    )
    assert absorbed.r2 == pytest.approx(dummies.r2, 1e-13)


def test_absorbed_effects_keep_the_residuals_of_terms_that_cancel(data):
    data["x"] += 1e8
    absorbed, dummies = (
        hf.fit(f"y ~ x * z {rest}", data, cov="HC1") for rest in ("| a + b", "+ C(a) + C(b)")
    )
    assert_allclose(absorbed.residuals, dummies.residuals, rtol=0, atol=1e-14)
    assert_allclose(absorbed.se, [dummies[name].se for name in absorbed.names], rtol=1e-13)


def test_the_tests_of_groups_do_not_count_singletons(data):
    data["a"][0] = 99
    fits = hf.fit_groups("y ~ x | a", data, by="site")
    assert fits.nobs.tolist() == [fit.nobs for fit in fits.values()]
    assert_allclose(fits.p, [fit.p for fit in fits.values()], rtol=1e-14)


def test_a_group_with_no_robust_covariance_can_be_saved(data, tmp_path):
    data["z"][1:24] = 0.0
    fits = hf.fit_groups("y ~ x + z | b", data, by="site", cov="HC3")
    assert fits.status.tolist() == ["too small", "ok"]
    fits.save(tmp_path / "model.json")


def test_a_strong_ridge_does_not_swamp_the_residuals_of_a_constrained_fit(data):
    X, y = np.c_[data["x"], data["z"]], data["y"]
    accumulator = hf.Accumulator()
    accumulator.update(X, y)
    options = {"ridge": 1e16, "constraints": "x1 = 0.25"}
    for fit in hf.fit(X, y, **options), accumulator.fit(**options):
        rss = np.square(y - fit.predict(X)).sum()
        assert_allclose([fit.rss, fit.r2], [rss, 1 - rss / (48 * y.var())], rtol=1e-12)


@pytest.mark.parametrize("noise", [hf.Huber(), hf.AR1()], ids=["Huber", "AR1"])
def test_a_gap_in_one_response_drops_the_row_under_a_noise_model(data, noise):
    data["other"][3] = np.nan
    fits = hf.fit(data["x"], np.c_[data["y"], data["other"]], noise=noise, missing="drop")
    assert fits.nobs.tolist() == [47, 47]


def test_two_options_keep_their_own_times(data):
    data["t"], data["order"] = np.arange(48), np.argsort(data["z"])
    named, given = (
        hf.fit("y ~ x", data, noise=hf.AR1(t), cov=hf.NeweyWest(2, order))
        for t, order in [("t", "order"), (data["t"], data["order"])]
    )
    assert_allclose([*given.coef, *given.se], [*named.coef, *named.se], rtol=1e-14)


@pytest.mark.parametrize("rho", [-0.3, 0.3])
def test_the_likeliest_of_two_correlations_is_found(rho):
    # Both signs explain why the noise is smaller than its given sigma.
    y = 0.3 * dense_gls.autoregressive(np.random.default_rng(0), 200, rho)
    fit = hf.fit("y ~ 1", {"y": y}, sigma=1.0, noise=hf.AR1(method="ML"))
    for other in np.linspace(-0.98, 0.98, 15):
        V = dense_gls.correlations(other, np.arange(200))
        assert dense_gls.gls(np.ones((200, 1)), y, V, known=True).loglik < fit.loglik


@pytest.mark.parametrize("blocks", [1, 8])
def test_the_storage_of_a_covariance_changes_nothing(data, blocks):
    place = np.argsort(data["other"])
    C = np.eye(48) + 0.4 * (abs(place[:, None] - place) == 1)
    C *= np.equal.outer(place * blocks // 48, place * blocks // 48)
    dense, sparse = (
        hf.fit("y ~ x", data, noise=hf.Covariance(each), cov="HC0").se
        for each in (C, scipy.sparse.csr_array(C))
    )
    assert_allclose(dense, sparse, rtol=1e-13)
    if blocks > 1:
        z = np.linalg.solve(np.linalg.cholesky(C), np.c_[np.ones(48), data["x"], data["y"]])
        assert_allclose(dense, hf.fit(z[:, :2], z[:, 2], intercept=False, cov="HC0").se, 1e-12)


def test_an_iteration_does_not_turn_small_robust_errors_into_zero(data):
    data["x"] += 1e6
    direct, iterated = (
        hf.fit("y ~ x * z", data, ridge=0.05, cov="HC0", solver=solver)
        for solver in ("direct", "cg")
    )
    assert_allclose(iterated.se, direct.se, rtol=1e-6)


def test_a_prior_mean_far_from_the_data_does_not_inflate_the_noise(data):
    data["x"] *= 1e12
    far, centred = (hf.fit("y ~ x", data, prior=hf.Prior(mean, sd=1)) for mean in (1, 0))
    assert_allclose(far.se, centred.se, rtol=1e-9)
    assert far.log_evidence == pytest.approx(centred.log_evidence - 0.5)


def test_a_ridge_is_chosen_on_whitened_rows_of_leverage_one(data):
    X, sd = np.c_[data["x"], np.arange(48) == 0], np.exp(data["z"])
    whitened, weighted = (
        hf.fit(X, data["y"] + data["x"], ridge="auto", **options).ridge
        for options in ({"noise": hf.Covariance(np.diag(sd * sd))}, {"sigma": sd})
    )
    assert whitened == pytest.approx(weighted, 1e-6)


def test_a_group_whose_noise_cannot_be_fitted_is_not_called_singular(data):
    data["y"][:24] = data["x"][:24]
    fits = hf.fit_groups("y ~ x", data, by="site", noise=hf.Huber())
    assert fits.status.tolist() == ["too small", "ok"]


def test_an_interval_keeps_its_digits_under_a_singular_covariance(data):
    data["x"] = np.round(data["x"] * 64) / 64 + 1e6
    fit = hf.fit("y ~ x + I(x^2) + z * other", data, ridge=50, cov=hf.Cluster("b"))
    assert_allclose(fit.interval(data)["se"], fit.estimate(fit.design(data))["se"], rtol=1e-12)


def test_an_aliased_column_has_no_covariance_where_constraints_fix_the_rest(data):
    fit = hf.fit("y ~ x + I(a^2) | a", data, constraints="x = 1")
    assert np.isnan(fit.cov).tolist() == [[False, True], [True, True]]
