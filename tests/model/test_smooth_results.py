"""What a fit with smooths says of itself: its summary, tests and checks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hatfit as hf
from tests.api.test_smooths import DATA


def test_the_summary_has_a_line_for_each_smooth_in_place_of_its_coefficients():
    fit = hf.fit("y ~ g + z + s(x, by = g)", DATA)
    for text in fit.summary(), fit.summary().html, hf.compare(fit, hf.fit("y ~ x", DATA)).summary():
        assert "s(x):gb" in text
        assert f"{fit.edf['s(x):gb']:.2f}" in text
        assert "s(x)1" not in text


def test_the_test_of_a_smooth_is_the_truncated_wald_test_of_its_values():
    fit = hf.fit("y ~ g + s(x, k = 10) + s(w, k = 8)", DATA)
    X = np.asarray(fit.design(DATA))
    F = fit.cov @ X.T @ X / fit.residual_sd**2
    table = {row[0]: row for row in fit.anova(2).rows()}
    assert table["g"][3] == pytest.approx(fit.t[1] ** 2)
    for name, own in ("s(x)", slice(2, 11)), ("s(w)", slice(11, 18)):
        rank = int(np.diag(2 * F - F @ F)[own].sum() + 0.95)
        variances, axes = np.linalg.eigh(X[:, own] @ fit.cov[own, own] @ X[:, own].T)
        wald = np.sum((X[:, own] @ fit.coef[own] @ axes[:, -rank:]) ** 2 / variances[-rank:])
        assert table[name][1] == rank
        assert table[name][3] == pytest.approx(wald / rank, rel=1e-6)


def test_a_smooth_of_noise_is_seldom_significant_or_short_of_knots():
    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        fit = hf.fit(*rng.normal(size=(2, 100)), basis=hf.Smooth())
        found.append([fit.anova(2)["p"][0] < 0.05, not fit.check()["Knots of s(x)"].ok])
    assert (np.mean(found, axis=0) <= [0.11, 0.02]).all()


@pytest.mark.parametrize(
    ("term", "name", "few", "enough"),
    [
        ("s(x, k = {})", "s(x)", 6, 40),
        ("s(x, k = {}, period = 1)", "s(x, period = 1)", 5, 40),
        ("g + s(x, k = {}, by = g)", "s(x):gb", 4, 40),
        ("te(x, z, k = c({}, 3))", "te(x, z)", 4, 30),
    ],
)
def test_check_says_when_k_is_too_small(term, name, few, enough):
    data = DATA.with_columns(y=(8 * np.pi * DATA["x"]).sin() + (DATA["w"] - 1) / 2)
    short, ample = (hf.fit(f"y ~ {term.format(k)}", data).check() for k in (few, enough))
    assert f"k = {few} is too small" in short[f"Knots of {name}"].advice
    assert ample[f"Knots of {name}"].ok


def test_statistics_that_a_penalty_breaks_are_refused():
    fit = hf.fit("y ~ s(x) + z", DATA)
    for statistic in fit.anova, fit.vif:
        with pytest.raises(hf.HatfitError, match="smooths"):
            statistic()


def test_basis_shows_what_was_learned():
    formula = "y ~ bs(x, 5) + sigmoid(z, 3) + scale(w) + gaussian(x, z, 4) + fourier(w, 1, 2)"
    x, z, w = DATA.select("x", "z", "w").to_numpy().T
    fit = hf.fit(formula, DATA)
    spline, steps, scaled, bumps, waves = fit.basis.values()
    assert_allclose(spline.knots, np.quantile(x, [1 / 3, 2 / 3]))
    assert_allclose(spline.boundary, [x.min(), x.max()])
    assert_allclose(steps.centers, np.linspace(z.min(), z.max(), 3))
    assert_allclose([scaled.center, scaled.scale, waves.period], [w.mean(), w.std(ddof=1), 2])
    distances = (np.column_stack([x, z])[:, None] - bumps.centers) / bumps.widths
    columns = np.asarray(fit.design(DATA))[:, list(map(fit.names.index, bumps.names))]
    assert_allclose(columns, np.exp(-np.square(distances).sum(axis=2) / 2))
    assert hf.fit("y ~ x", DATA).basis == {}


def test_knots_of_long_timestamps_are_shown_as_the_data_has_them(tmp_path):
    t = 1_700_000_000_000_000_001 + 10**9 * np.arange(21)
    fit = hf.fit("y ~ s(t, k = 3)", {"t": t, "y": np.sin(np.arange(21))})
    fit.save(tmp_path / "fit.json")
    for each in fit, hf.load(tmp_path / "fit.json"):
        assert_allclose(each.basis.knots, t[::10], rtol=1e-15)
