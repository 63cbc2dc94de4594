"""What rests on the covariance of absorbed effects, against the fit with dummies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hatfit as hf
from hatfit.absorb import variance
from tests.absorb.test_absorbed_effects import panel

FACTORS = ["worker", "firm + worker", "year + worker + firm"]
COVARIANCES = ["classical", "HC1", "HC3", hf.Cluster("class")]


@pytest.fixture(scope="module")
def data():
    data = panel().astype({"worker": str, "year": str})
    data["class"] = np.random.default_rng(1).integers(0, 25, len(data))
    data.loc[5, "x"] = np.nan
    return data


def both(data, factors, **options):
    return [hf.fit(f"y ~ x + g {sign} {factors}", data, weights="w", **options) for sign in "|+"]


@pytest.mark.parametrize("factors", FACTORS)
@pytest.mark.parametrize("cov", COVARIANCES)
def test_errors_and_intervals_are_those_with_dummies(data, factors, cov):
    fit, expected = both(data, factors, cov=cov)
    assert_allclose(fit.se, expected.se[1:4], rtol=1e-12)
    new = data.assign(x=data["x"] + 1, firm=data["firm"].to_numpy()[::-1])
    new.loc[3, "worker"] = None
    for kind in ("confidence", "prediction"):
        ours, theirs = (
            each.interval(new, kind)[["fit", "se", "upper"]] for each in (fit, expected)
        )
        assert_allclose(ours, theirs, rtol=1e-12, atol=1e-13)


def test_a_level_that_is_nested_in_a_cluster_keeps_its_classical_error(data):
    data = data.dropna()
    fit, dummies = both(data, "worker + year", cov=hf.Cluster("worker"))
    sandwich = dummies.interval(data)["se"] * fit.se[0] / dummies.se[1]
    own = fit.residual_sd / np.sqrt(data.groupby("worker")["w"].transform("sum"))
    assert_allclose(fit.interval(data)["se"], np.hypot(sandwich, own), rtol=1e-12)
    at_centre = {"x": np.average(data["x"], weights=data["w"])}
    lone = hf.fit("y ~ x | worker", data, weights="w", cov=hf.Cluster("worker"))
    assert_allclose(lone.means(None, at=at_centre)["se"], lone.residual_sd / data["w"].sum() ** 0.5)
    with pytest.raises(hf.HatfitError, match="several ways of clustering"):
        hf.fit("y ~ x | worker", data, cov=hf.Cluster("worker", "firm")).interval(data)


@pytest.mark.parametrize("cov", [*COVARIANCES, hf.NeweyWest(3)])
def test_means_average_the_effects_over_the_fitted_rows(data, cov, tmp_path):
    data = data.dropna()
    fit, dummies = both(data, "firm + worker", cov=cov)
    grids = (dummies.design(data.assign(g=g, x=data["x"].mean())) for g in "abc")
    expected = dummies.estimate([np.average(grid, 0, data["w"]) for grid in grids])
    fit.save(tmp_path / "model.json")
    for model in (fit, hf.load(tmp_path / "model.json")):
        assert_allclose(model.means("g").iloc[:, 1:], expected.iloc[:, 1:], rtol=1e-10)


def test_estimands_and_plots_do_not_take_an_absorbed_column_for_an_input():
    fit = hf.fit("y ~ x + I(x^2) | worker + year", panel())
    assert_allclose(fit.slopes("x", [0.0])["estimate"], fit.coef[0])
    assert_allclose(fit.design({"x": [2]}), [[2, 4]])
    assert len(fit.integral(0, 1)) == 1
    for kind in ("fit", "slopes"):
        assert [ax.get_xlabel() for ax in fit.plot(kind).axes] == ["x"]
    assert fit.plot("residuals", x="year").axes[0].get_xlabel() == "year"


def test_an_absorbed_column_leaves_the_other_curves_to_be_drawn():
    x, school = hf.fit("y ~ x + school | worker", panel()).plot().axes
    assert np.isfinite(x.lines[0].get_ydata()).all()
    assert "does not determine" in school.texts[0].get_text()


def test_periods_are_drawn_in_order_and_keep_implies_the_coefficients():
    fit = hf.fit("y ~ i(year, ref = 2002) | worker", panel())
    assert [t.get_text() for t in fit.plot().axes[0].get_xticklabels()][:2] == ["2000", "2001"]
    assert fit.plot(keep="year").axes[0].get_ylabel().startswith("coefficient")


def test_partial_effects_pass_through_the_means(data):
    data = data.dropna()
    fit = hf.fit("y ~ x + offset(z) | worker + firm", data, cov=hf.Cluster("worker"))
    (line,) = fit.plot(x="x").axes[0].lines
    held = np.sort(data["z"])[len(data) // 2]
    centre = (data["y"] - data["z"]).mean() + held
    x, y = line.get_data()
    assert_allclose(y, centre + fit.coef[0] * (x - data["x"].mean()), atol=1e-12)


@pytest.mark.parametrize("factors", FACTORS)
def test_influence_and_the_hat_matrix_are_those_with_dummies(data, factors):
    fit, expected = both(data, factors)
    assert_allclose(fit.influence(), expected.influence(), rtol=1e-11, atol=1e-14)
    assert_allclose(fit.dfbetas(), expected.dfbetas()[fit.names], atol=1e-13)
    v = np.random.default_rng(0).normal(size=(fit.nobs, 2)) * [1, 1e200]
    assert_allclose(fit.project(v) / [1, 1e200], expected.project(v) / [1, 1e200], atol=1e-13)
    ours, theirs = fit.check(), expected.check()
    for name in "Durbin-Watson", "Normality", "Curvature", "Breusch-Godfrey", "Outliers":
        assert_allclose(ours[name].statistic, theirs[name].statistic, rtol=1e-9)
        assert_allclose(ours[name].p, theirs[name].p, atol=0.02 if "Watson" in name else 1e-9)


def test_a_row_that_alone_joins_two_parts_of_the_graph_has_leverage_one():
    rng = np.random.default_rng(0)
    data = {"a": [0] * 6 + [1] * 6, "b": [0, 1] * 3 + [2, 3, 2, 3, 2, 0]}
    data |= {"x": rng.normal(size=12), "y": rng.normal(size=12)}
    assert hf.fit("y ~ x | a + b", data).leverage[-1] == 1
    with pytest.raises(hf.DataError, match="row 11 has leverage 1"):
        hf.fit("y ~ x | a + b", data, cov="HC3")


def test_with_too_many_levels_only_what_needs_leverages_is_left_out(data, monkeypatch):
    expected = both(data, "firm + worker")[0].check()
    monkeypatch.setattr(variance, "MOST_LEVELS", 5)
    fit = both(data, "firm + worker")[0]
    with pytest.raises(hf.HatfitError, match="12 levels, and the limit is 5"):
        fit.influence()
    checks = fit.check()
    for name in "Breusch-Pagan", "Normality", "Curvature":
        assert_allclose(checks[name].p, expected[name].p, rtol=1e-12)
    assert checks["Outliers"].ok is None


def test_advice_offers_no_noise_model(data):
    data = data.sort_values("z").assign(y=lambda d: np.exp(2 * d["z"]))
    failed = [each for each in hf.fit("y ~ x | year", data).check() if each.ok is False]
    assert len(failed) >= 4
    assert not any("noise=" in each.advice for each in failed)


def test_means_do_not_vary_an_absorbed_column_without_its_effects():
    data = panel()
    fit = hf.fit("y ~ g * factor(year) + x | worker + year", data)
    for call in (
        lambda: fit.means("year"),
        lambda: fit.means("worker"),
        lambda: fit.pairs("year", by="g"),
        lambda: fit.means("g", at={"year": 2001}),
        lambda: fit.integral(0, 1, by="year"),
    ):
        with pytest.raises(hf.OptionError, match="is absorbed"):
            call()
    dummies = hf.fit("y ~ g * factor(year) + x + factor(worker)", data)
    ours, theirs = (each.pairs("g", by="year").iloc[:, 2:] for each in (fit, dummies))
    assert_allclose(ours, theirs, rtol=1e-9)


def test_the_rounding_of_a_long_panel_is_not_taken_for_a_weak_connection():
    unit, year = np.divmod(np.arange(500_000), 10)
    y = np.random.default_rng(0).normal(size=len(unit))
    fit = hf.fit("y ~ 1 | unit + year", {"y": y, "unit": unit, "year": year})
    assert_allclose(fit.leverage, fit.rank / fit.nobs, rtol=1e-13)
