import numpy as np
import pytest

import hatfit as hf
from hatfit.model.description import whole_model
from hatfit.plots.page_tables import sections
from tests.inference.textbook import table

DATA = table(90)


def rows(fit, heading):
    (section,) = (each for each in sections(fit) if each.heading == heading)
    return {row[0]: [float(cell or "nan") for cell in row[1:]] for row in section.table.blocks[0]}


def test_the_anova_is_that_of_leaving_each_term_out():
    fit, without = hf.fit("y ~ a + b", DATA), hf.fit("y ~ a", DATA)
    found = rows(fit, "Analysis of variance")
    expected = [1, without.rss - fit.rss, fit.t[2] ** 2]
    assert found["b"][:3] == pytest.approx(expected, rel=1e-3)
    assert found["Residuals"][:2] == pytest.approx([87, fit.rss], rel=1e-5)


def test_known_errors_give_chi_squares():
    fit, without = (hf.fit(f"y ~ {terms}", DATA, sigma=2.0) for terms in ("a + g", "a"))
    chi2 = np.sum((fit.residuals / 2) ** 2)
    expected = [chi2, fit.df_resid, chi2 / fit.df_resid]
    assert rows(fit, "Goodness of fit")["Residuals"][:3] == pytest.approx(expected, rel=1e-5)
    assert rows(fit, "Analysis of variance")["g"][1] == pytest.approx(without.chi2 - chi2, rel=1e-5)


def test_smooths_and_absorbed_effects_have_a_table():
    smooth, panel = hf.fit("y ~ s(a)", DATA), hf.fit("y ~ a | g", DATA)
    assert rows(smooth, "Smooths")["s(a)"][0] == round(smooth.edf["s(a)"], 2)
    effects = panel.fixed_effects["g"]["effect"]
    expected = [len(effects), effects.min(), effects.median(), effects.max()]
    assert rows(panel, "Absorbed effects")["g"] == pytest.approx(expected, rel=1e-3)


def test_the_title_is_the_whole_model(tmp_path):
    fit = hf.fit("y ~ . - w", DATA["y", "a", "b", "w"], weights="w", cov="HC3")
    fit.report(tmp_path / "fit.html", level=0.9)
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "<title>y ~ a + b (weights w; HC3)</title>" in page
    assert ">5%</th>" in page
    wide = hf.fit(np.random.default_rng(0).normal(size=(90, 9)), DATA["y"].to_numpy(), ridge=2)
    assert whole_model(wide._estimate) == f"y ~ {' + '.join(wide.names[1:])} (ridge 2)"
