"""Robust standard errors against rational arithmetic, on problems that are hard for them."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse

import hatfit as hf
from tests import exact, hard_problems
from tests.hard_problems import Problem
from tests.inference.rational_fit import RationalFit

ROWS = 48
KINDS = ["HC1", "HC2", "HC3", "cluster", "lag"]


def option(kind, rows=ROWS):
    return {"cluster": hf.Cluster(np.arange(rows) // 2 % 11), "lag": hf.NeweyWest(2)}.get(
        kind, kind
    )


def far_row(size):
    x, y = np.random.default_rng(0).normal(size=(2, ROWS))
    return Problem(np.r_[x[:-1], size], y)


def quiet_group(noise):
    """The intercept is known far better than the other coefficients."""
    g, y = np.arange(ROWS) % 3, np.random.default_rng(0).normal(size=ROWS)
    return Problem(np.c_[g == 1, g == 2] * 1.0, 1 + y * np.where(g == 0, noise, 1))


SPECIAL = {
    "huge_row": (hard_problems.make("huge_last_row", ROWS, 4), 9),
    "heavy_rows": (hard_problems.make("two_heavy_rows", ROWS, 4), 5),
    "far_1e6": (far_row(1e6), 14.5),
    "far_1e9": (far_row(1e9), 13),
    "far_1e12": (far_row(1e12), 7),
    "quiet_1e-6": (quiet_group(1e-6), 14.5),
    "quiet_1e-9": (quiet_group(1e-9), 9),
    "quiet_1e-12": (quiet_group(1e-12), 3),
}
FAMILIES = [
    "unix_nanoseconds_int64",
    "calendar_polynomial",
    "condition_1e13",
    "large_residual_condition_1e10",
    "nearly_exact",
    "offset_response",
    "offsets_without_intercept",
    "spread_weights",
    "spread_sigma",
    "zero_weights_over_garbage",
    "huge_and_tiny_columns",
    "constant_at_first",
]


@cache
def case(name):
    problem, least = SPECIAL.get(name) or (hard_problems.make(name, ROWS, 4), 14.5)
    truth = RationalFit(problem.X, problem.y, degree=problem.degree, **problem._options)
    return problem, truth, least


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", [*SPECIAL, *FAMILIES])
def test_errors_have_the_digits_that_are_claimed(name, kind):
    (problem, truth, least), cov = case(name), option(kind)
    fit, expected = problem.fit(cov=cov), truth.se(cov)
    assert exact.score(fit.se, expected) + 0.3 >= fit.digits >= least


@pytest.mark.parametrize("kind", ["HC0", "HC3"])
def test_a_fit_that_was_summed_in_float64_is_refined_beside_a_far_row(kind):
    """The rows repeat, so that the exact answer comes from a few of them with weights."""
    random, copies = np.random.default_rng(0), 400
    X, y = random.integers(-999, 999, (61, 40)) / 7, random.normal(size=61)
    X[-1, 0], counts = 1e9, np.r_[np.full(60, copies), 1]
    fit = hf.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts), cov=kind)
    few = RationalFit(X, y, weights=counts * 1.0)
    scores = few.solver * few.r / (1 - few.h / counts.astype(object)) ** int(kind == "HC3")
    expected = np.sqrt((scores.astype(float) ** 2 / counts).sum(axis=1))
    assert exact.score(fit.se, expected) + 0.3 >= fit.digits >= 13


@pytest.mark.parametrize("kind", KINDS)
def test_all_that_follows_from_the_meat_keeps_a_quiet_groups_digits(kind, tmp_path):
    (problem, truth, _), cov = case("quiet_1e-6"), option(kind)
    made, se = problem.fit(cov=cov), truth.se(cov)
    made.save(tmp_path / "model.json")
    for fit in (made, hf.load(tmp_path / "model.json")):
        test = fit.test("(Intercept) = 1")
        found = [fit.cov[0, 0] ** 0.5, fit.interval([[0.0, 0.0]])["se"][0], test.se[0]]
        np.testing.assert_allclose(found, se[0], rtol=1e-14)
        np.testing.assert_allclose(test.f, (float(truth.coef[0] - 1) / se[0]) ** 2, rtol=1e-13)


def test_a_saved_model_keeps_its_lower_digits(tmp_path):
    fit = case("quiet_1e-9")[0].fit(cov="HC1")
    fit.save(tmp_path / "model.json")
    assert hf.load(tmp_path / "model.json").digits == fit.digits < 12


@pytest.mark.parametrize("units", [6, 150])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_dummy_of_a_cluster_in_a_balanced_panel_has_no_test(units, offset):
    unit, x = np.repeat(np.arange(units), 5), np.tile([1.0, 2, 3, 5, 8], units) + offset
    data = {"unit": unit, "x": x, "y": np.random.default_rng(0).normal(size=len(x))}
    fit = hf.fit("y ~ x + factor(unit)", data, cov=hf.Cluster("unit"))
    assert not fit.se[2:].any()
    assert not fit.cov[2:].any()
    figures = np.c_[fit.t, fit.p, fit.conf_int()]
    assert np.isnan(figures[2:]).all()
    assert np.isfinite(figures[:2]).all()
    tests = [fit.test(text).f for text in ("factor(unit)1 = factor(unit)2", "x, factor(unit)1")]
    assert np.isnan([fit.f, *tests, fit.anova(1)["f"][1], fit.anova(2)["f"][1]]).all()
    np.testing.assert_allclose(fit.test("x").f, fit.t[1] ** 2, rtol=1e-13)
    assert "No test for factor(unit)1, " in str(fit)


@pytest.mark.parametrize("cov", ["HC0", "HC1", hf.NeweyWest(1), hf.Cluster(np.arange(12) % 4)])
def test_the_mean_of_a_single_row_or_of_equal_rows_has_no_test(cov):
    y = [0.3, 0.7, 0.7, 0.7, *np.sin(np.arange(8))]
    fit = hf.fit("y ~ 0 + g", {"y": y, "g": list("abbbcccccccc")}, cov=cov)
    assert np.isnan(fit.p).tolist() == [True, True, False]
    assert fit.interval({"g": list("abc")})["lower"].is_nan().to_list() == [True, True, False]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("formula", ["a + b", "g * a", "poly(a, 3)"])
@pytest.mark.parametrize("ridge", [0, 2.0])
def test_each_of_many_responses_has_the_covariance_of_its_own_fit(kind, formula, ridge):
    random, rows = np.random.default_rng(1), 9000
    a, b, w, u, v = random.uniform(1, 2, (5, rows))
    data = {"a": a, "b": b, "w": w, "g": (np.arange(rows) % 20).astype(str)}
    data |= {"u": u, "flat": np.full(rows, 3.0), "v": 1e-30 * v * a**9}
    options = {"cov": option(kind, rows), "weights": "w", "ridge": ridge}
    fits = hf.fit(f"cbind(u, flat, v) ~ {formula}", data, **options)
    for name, fit in fits.items():
        alone = hf.fit(f"{name} ~ {formula}", data, **options)
        np.testing.assert_allclose(fit.se, alone.se, rtol=1e-12, atol=1e-25 * (name == "flat"))


@pytest.mark.parametrize("kind", KINDS)
def test_many_responses_share_one_pass(kind, monkeypatch):
    from hatfit.design.design import Design

    made, block = [], Design.block
    monkeypatch.setattr(Design, "block", lambda *a, **k: made.append(1) or block(*a, **k))
    X, Y = np.split(np.random.default_rng(2).normal(size=(200, 23)), [3], axis=1)
    hf.fit(X, Y)
    classical = len(made)
    hf.fit(X, Y, cov=option(kind, 200))
    assert len(made) == 2 * classical + 1


@pytest.mark.parametrize("kind", KINDS)
def test_too_many_sparse_columns_are_refused_before_memory_is_taken(kind):
    rows = np.arange(200_000)
    X = sparse.csr_array((1.0 + rows % 7, (rows, rows % 100_000)))
    with pytest.raises(hf.HatfitError, match="100,000 columns"):
        hf.fit(X, np.sin(rows), cov=option(kind, len(rows)))


def test_clusters_that_a_float_may_have_merged_are_refused():
    ids = (1234567890123456789 + 1000 * (np.arange(20) % 4)).astype(float)
    with pytest.raises(hf.DataError, match="16 digits"):
        hf.fit(np.arange(20.0), np.sin(np.arange(20)), cov=hf.Cluster(ids))
