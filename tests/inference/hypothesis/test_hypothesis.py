import numpy as np
import polars as pl
import pytest
from scipy import stats

import hatfit as hf
from tests.inference.textbook import close, filip, table

DATA = table(120)


def wald(fit, matrix, values):
    gap = np.asarray(matrix) @ fit.coef - values
    return gap @ np.linalg.solve(matrix @ fit.cov @ np.transpose(matrix), gap) / len(gap)


@pytest.mark.parametrize(
    ("options", "df"),
    [
        ({}, 114),
        ({"weights": "w", "cov": "HC3"}, 114),
        ({"cov": hf.Cluster(np.arange(120) % 9)}, 8),
        ({"sigma": "w"}, np.inf),
    ],
)
def test_tests_follow_the_covariance_and_need_no_data(options, df, tmp_path):
    hf.fit("y ~ a + b + g", DATA, **options).save(tmp_path / "model.json")
    fit = hf.load(tmp_path / "model.json")
    test = fit.test("a = -1.5*b, (gL001 + gL002)/2 - 2^-1 = gL003")
    matrix = np.array([[0, 1, 1.5, 0, 0, 0], [0, 0, 0, 0.5, 0.5, -1]])
    f = wald(fit, matrix, [0, 0.5])
    close(test.f, f)
    close(test.p, stats.chi2.sf(2 * f, 2) if df == np.inf else stats.f.sf(f, 2, df))
    close(test.estimate, matrix @ fit.coef - [0, 0.5])
    close(test.se**2, np.diag(matrix @ fit.cov @ matrix.T))
    assert (test.df, test.df_resid) == (2, df)
    last = wald(fit, np.eye(6)[3:], 0)
    close(fit.anova(2)["f"][:3], [*fit.t[1:3] ** 2, last])
    close(fit.anova(1)["f"][2], last)
    close(fit.anova(1)["p"][2], fit.test("gL001 = gL002 = gL003 = 0").p)
    close(fit.vif()["vif"], hf.fit("y ~ a + b + g", DATA, **options).vif()["vif"])


def test_every_printed_name_can_be_tested():
    levels = {"L001": "x - 1", "L002": "it's `b`, \\n", "L003": "x"}
    data = DATA.with_columns(pl.col("g").replace(levels), k=np.arange(120) % 3 * 2.5)
    data = data.rename({"w": "net mass"}).with_columns(e=pl.col("b") ** 3)
    fit = hf.fit("y ~ a * g + factor(k) + poly(b, 2) + I(a^2) + log(`net mass`) + e", data)
    for name, t, coef in zip(fit.names, fit.t, fit.coef, strict=True):
        close(fit.test(f"{name} = 0").f, t * t)
        close(fit.test(f"2e-1*{name}=1e+0").estimate, [0.2 * coef - 1])
    assert fit.test("`poly(b, 2)1`").f == fit.test("poly(b,2)1 == 0").f
    assert fit.test(["a", "e"]).f == fit.test("a, e").f


def test_filip_keeps_its_digits():
    x, y, *_ = filip()
    fit = hf.fit(x, y, basis=hf.Polynomial(10))
    for name, t in zip(fit.names, fit.t, strict=True):
        close(fit.test(name).f, t * t, 1e-13)
    close(fit.test(fit.names[1:]).f, fit.f, 1e-13)
    lower = hf.fit(x, y, basis=hf.Polynomial(6))
    f = (lower.rss - fit.rss) / 4 / fit.residual_sd**2
    close(fit.test("x^7 = x^8 = x^9 = x^10 = 0").f, f, 1e-13)
    close(hf.compare(lower, fit).table()["f"][1], f, 1e-13)
    powers = hf.fit(x[:, None] ** np.arange(1, 11), y)
    close(powers.anova(2)["f"][:10], powers.t[1:] ** 2, 1e-13)


def test_redundant_equations_count_once():
    fit = hf.fit("y ~ a + b", DATA)
    test = fit.test("0.1*a = 0.3, a = 3, b = -2, a + b = 1")
    assert (test.df, test.f) == (2, pytest.approx(fit.test("a = 3, b = -2").f))
    assert "on 2 and 117 degrees of freedom" in repr(test)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("b:a = 0", "no coefficient 'b:a'"),
        ("a * b = 0", "not linear"),
        ("a / b = 2", "not linear"),
        ("log(a) = 0", "not linear"),
        ("a = 1/0", "not linear"),
        ("a = Inf", "not linear"),
        ("a > 0", "not linear"),
        ("a = 9^9^9", "not linear"),
        ("a = 1e200 * 1e200", "out of range"),
        ("a = 1, 2*a = 3", "contradicts"),
        ("a = a", "holds whatever"),
        ("A = 0", "Did you mean 'a'"),
        ("I(a + b) = 0", "aliased"),
        ("a = ", "a ="),
        ("", "is text"),
        (np.eye(3), "3 column"),
    ],
)
def test_bad_hypotheses_are_refused(text, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit("y ~ a + b + I(a + b)", DATA).test(text)


def test_type_two_refits_without_each_term_where_cells_are_empty():
    data = DATA.with_columns(h=pl.Series(np.arange(120) % 3).cast(pl.String))
    data = data.filter((pl.col("g") != "L000") | (pl.col("h") != "1"))
    pairs = [("h + a", "g + h + a"), ("g + a", "g + h + a"), ("g * h", "g * h + a")]
    pairs = [[hf.fit(f"y ~ {side}", data) for side in pair] for pair in pairs]
    pairs.append([pairs[0][1], pairs[2][1]])
    found = hf.fit("y ~ g * h + a", data).anova(type=2)[:4]
    close(found["sum_sq"], [small.rss - big.rss for small, big in pairs])
    assert found["df"].to_list() == [big.rank - small.rank for small, big in pairs] == [3, 2, 1, 5]


def test_only_the_terms_of_an_exact_relation_are_infinitely_inflated():
    found = hf.fit("y ~ a + w + b + I(a - b)", DATA).vif()["vif"]
    np.testing.assert_allclose(
        found, [np.inf, 1 / (1 - hf.fit("w ~ a + b", DATA).r2), *[np.inf] * 2]
    )


def test_a_ridge_fit_shows_no_p_value():
    fit = hf.fit("y ~ a + b", DATA, ridge=1.0)
    for ask in (fit.anova, fit.vif, lambda: fit.test("a")):
        with pytest.raises(hf.HatfitError, match="ridge"):
            ask()
    assert np.isnan(fit.check().table()["p"].to_numpy()).all()


@pytest.mark.parametrize("kind", [1, 2])
def test_tests_need_degrees_of_freedom(kind):
    fit = hf.fit([1, 2], [3, 7])
    assert np.isnan([fit.test("x").p, *fit.anova(kind)["f"], *fit.anova(kind)["p"]]).all()
    assert hf.fit("y ~ 1", DATA).anova(kind)["term"].to_list() == ["Residuals"]
    with pytest.raises(hf.OptionError, match="1, 2 or 3"):
        fit.anova(4)
