"""Means, pairs and type III tests, against dense formulas on the whole reference grid."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hatfit as hf
from hatfit.inference.estimands.multiplicity import range_p


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    n = 150
    g, h = rng.choice(list("abc"), n, p=[0.5, 0.3, 0.2]), rng.choice(list("uv"), n, p=[0.7, 0.3])
    x, w = rng.uniform(1, 9, n), rng.uniform(0.5, 2, n)
    y = np.exp(0.2 * x + (g == "b") + 0.5 * (h == "v") * (g == "c") + 0.4 * rng.normal(size=n))
    columns = {"y": y, "x": x, "w": w, "g": g, "h": h, "k": rng.integers(1, 5, n)}
    return pl.DataFrame(columns | {"firm": np.arange(n) % 15})


def dense_means(fit, data, x=None):
    """Return L for each level of g, averaged over h."""
    cells = [(g, h) for g in "abc" for h in "uv"]
    grid = {"g": [g for g, _ in cells], "h": [h for _, h in cells]}
    return fit.design(grid | {"x": [x or data["x"].mean()] * 6}).reshape(3, 2, -1).mean(axis=1)


def assert_rows(table, fit, rows, rtol=1e-10):
    assert_allclose(table["estimate"], rows @ fit.coef, rtol)
    assert_allclose(table["se"], np.sqrt(np.diag(rows @ fit.cov @ rows.T)), rtol)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ g * h + x", {}),
        ("y ~ 0 + g * h + log(x)", {"cov": "HC3"}),
        ("y ~ g * x + h + poly(x, 3, raw = TRUE):h", {"weights": "w"}),
        ("y ~ g + h + poly(x, 3, raw = TRUE)", {"cov": hf.Cluster("firm")}),
        ("y ~ C(g, Helmert) * C(h, Sum) + I(scale(x)^2)", {}),
        ("y ~ g + h + s(x)", {}),
        ("y ~ g * h + x", {"ridge": 2.0}),
        ("y ~ g * h + x", {"noise": hf.Variance("~ x")}),
        ("y ~ g * h + x", {"noise": hf.AR1()}),
        ("y ~ g * h + x", {"constraints": "gb + gc = 3"}),
        ("y ~ g * h + x", {"solver": "cg"}),
    ],
)
def test_means_and_pairs_are_rows_of_the_averaged_grid(data, formula, options, tmp_path):
    fit = hf.fit(formula, data, **options)
    rows, used = dense_means(fit, data), ~np.isnan(fit.coef)
    rows, cov = rows[:, used], fit.cov[np.ix_(used, used)]
    fit.save(tmp_path / "model.json")
    for model in (fit, hf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        for table, own in (
            (model.means("g"), rows),
            (model.pairs("g"), rows[[0, 0, 1]] - rows[[1, 2, 2]]),
        ):
            assert_allclose(table["estimate"], own @ fit.coef[used], 1e-9)
            assert_allclose(table["se"], np.sqrt(np.diag(own @ cov @ own.T)), 1e-9)
        assert model.means("g").equals(fit.means("g"))


def test_by_and_at_give_each_combination_with_the_first_varying_fastest(data):
    fit = hf.fit("y ~ g * h + g * x + offset(log(x))", data.to_pandas())
    table = fit.means("g", by="x", at={"x": [2, 5]})
    assert isinstance(table, pd.DataFrame)
    assert list(zip(table["g"], table["x"], strict=True)) == [(g, x) for x in (2, 5) for g in "abc"]
    rows = np.vstack([dense_means(fit, data, x) for x in (2, 5)])
    assert_allclose(table["estimate"], rows @ fit.coef + np.log(table["x"]), 1e-12)
    one = fit.means("g", at={"h": "v", "x": 3})["estimate"]
    assert_allclose(one, fit.predict({"g": list("abc"), "h": ["v"] * 3, "x": [3] * 3}), 1e-13)


def test_factors_that_a_formula_makes_are_weighted_equally(data):
    fit = hf.fit("y ~ factor(k) * cut(x, c(0, 3, 6, Inf))", data)
    cells = fit.predict({"k": np.repeat([1, 2, 3, 4], 3), "x": [2, 5, 8] * 4}).reshape(4, 3)
    assert_allclose(fit.means("factor(k)")["estimate"], cells.mean(axis=1), 1e-12)
    table = fit.means("x")
    assert table[:, 0].to_list() == ["(0,3]", "(3,6]", "(6,Inf]"]
    assert_allclose(table["estimate"], cells.mean(axis=0), 1e-12)
    assert_allclose(fit.means("k", at={"x": 5})["estimate"], cells[:, 1], 1e-12)


def test_many_factors_need_no_whole_grid():
    rng = np.random.default_rng(0)
    columns = {f"f{j}": rng.choice(list("abcdef"), 500) for j in range(20)}
    fit = hf.fit("y ~ .", columns | {"y": rng.normal(size=500)})
    assert_allclose(fit.means(None)["estimate"], fit.coef[0] + fit.coef[1:].sum() / 6, 1e-11)


def test_a_mean_over_an_empty_cell_is_nan_with_the_reason(data):
    fit = hf.fit("y ~ g * h + x", data.filter((pl.col("g") != "c") | (pl.col("h") != "v")))
    with pytest.warns(UserWarning, match="g 'c'.*gc:hv.*cell is empty"):
        assert np.isnan(fit.means("g")["se"].to_numpy()).tolist() == [False, False, True]
    with pytest.warns(UserWarning, match="a - c"):
        assert np.isnan(fit.pairs("g")["p"].to_numpy()).tolist() == [False, True, True]
    assert np.isfinite(fit.means("g", at={"h": "u"})["se"].to_numpy()).all()
    assert fit.anova(type=3)["df"].to_list()[:4] == [1, 0, 1, 1]


def test_adjustments_match_their_definitions(data):
    fit = hf.fit("y ~ factor(k) * h + x", data)
    raw, df = fit.pairs("k", "h", "none"), fit.df_resid
    p, t = raw["p"].to_numpy()[:6], (raw["estimate"] / raw["se"]).to_numpy()[:6]
    assert_allclose(p, 2 * stats.t.sf(abs(t), df))
    tukey = fit.pairs("k", by="h")[:6]
    assert_allclose(tukey["p"], stats.studentized_range.sf(abs(t) * 2**0.5, 4, df), 1e-8)
    reach = (tukey["upper"] - tukey["estimate"]) / tukey["se"]
    assert_allclose(stats.studentized_range.sf(reach[0] * 2**0.5, 4, df), 0.05, 1e-8)
    assert_allclose(fit.pairs("k", "h", "bonferroni")["p"][:6], np.minimum(1, 6 * p))
    holm = [min(1, max(q * (p >= q).sum() for q in p[p <= own])) for own in p]
    assert_allclose(fit.pairs("k", "h", "holm")["p"][:6], holm)
    control = fit.pairs("k", "h", control=1)[:3]
    assert control["contrast"].to_list() == ["2 - 1", "3 - 1", "4 - 1"]
    assert_allclose(control["p"], 1 - (1 - p[:3]) ** 3)


@pytest.mark.filterwarnings("ignore:some estimates are NaN")
@pytest.mark.parametrize("adjust", ["tukey", "holm", "bonferroni", "sidak"])
def test_a_family_counts_only_the_comparisons_that_can_be_estimated(data, adjust):
    fit = hf.fit("y ~ factor(k) * h", data.filter((pl.col("k") != 4) | (pl.col("h") != "v")))
    table = fit.pairs("k", "h", adjust).drop_nans()
    assert table[:6].equals(fit.pairs("k", "h", adjust, at={"h": "u"}))
    assert table[6:].equals(fit.pairs("k", "h", adjust, at={"h": "v", "k": [1, 2, 3]}))


@pytest.mark.parametrize("df", [1, 2, 7, 300, 1e7, np.inf])
def test_the_range_of_two_means_is_a_t_statistic_far_into_the_tail(df):
    for t in (0.01, 1.0, 4.0, 25.0):
        assert_allclose(range_p(t * 2**0.5, 2, df), 2 * stats.t.sf(t, df), 1e-9)


def test_absorbed_effects_give_the_differences_and_slopes_of_dummies(data):
    absorbed, dummies = hf.fit("y ~ g * x | firm", data), hf.fit("y ~ g * x + factor(firm)", data)
    assert_allclose(absorbed.pairs("g")[:, 1:], dummies.pairs("g")[:, 1:], 1e-9)
    assert_allclose(absorbed.slopes("x")[:, 1:], dummies.slopes("x")[:, 1:], 1e-9)


@pytest.mark.parametrize("coding", ["Treatment", "Sum", "Helmert", "Poly"])
@pytest.mark.parametrize("right", ["G * H * x", "G + G:H + x", "0 + G * H"])
def test_type_three_tests_the_sum_coded_columns_under_any_coding(data, coding, right):
    def fitted(name):
        terms = right.replace("H", f"C(h, {name})").replace("G", f"C(g, {name})")
        return hf.fit(f"y ~ {terms}", data, cov="HC1")

    reference, table = fitted("Sum"), fitted(coding).anova(type=3)
    starts = np.cumsum([0, *table["df"][:-1]]) + ("0" not in right)
    for (a, b), f in zip(itertools.pairwise(starts), table["f"], strict=False):
        coef, cov = reference.coef[a:b], reference.cov[a:b, a:b]
        assert_allclose(f, coef @ np.linalg.solve(cov, coef) / (b - a), 1e-9)


def test_contrasts_have_rs_columns_and_names(data):
    def columns(coding):
        fit = hf.fit(f"y ~ C(k, {coding})", data)
        return fit.design({"k": [1, 2, 3, 4]})[:, 1:].T, fit.names[1:]

    assert columns("Sum")[0].tolist() == [[1, 0, 0, -1], [0, 1, 0, -1], [0, 0, 1, -1]]
    assert columns("Helmert")[0].tolist() == [[-1, 1, 0, 0], [-1, -1, 2, 0], [-1, -1, -1, 3]]
    whole = np.array([[-3, -1, 1, 3], [1, -1, -1, 1], [-1, 3, -3, 1]])
    assert_allclose(columns("Poly")[0], whole / np.sqrt([[20], [4], [20]]), 1e-15)
    assert columns("contr.poly")[1] == [f"C(k, contr.poly).{mark}" for mark in "LQC"]


def test_cut_closes_intervals_as_r_does_and_drops_the_rows_outside():
    data = {"x": [0, 1, 1, 2, 3, 4, 9], "y": [1.0, 2, 3, 5, 8, 13, 21]}
    for settings, levels, means in [
        (", right = F", ["[0,2)", "[2,4)"], [2, 6.5]),
        ("", ["(0,2]", "(2,4]"], [10 / 3, 10.5]),
        (", include.lowest = TRUE", ["[0,2]", "(2,4]"], [2.75, 10.5]),
        (', right = FALSE, labels = c("lo", "hi")', ["lo", "hi"], [2, 6.5]),
    ]:
        table = hf.fit(f"y ~ cut(x, c(0, 2, 4){settings})", data).means("x")
        assert table[:, 0].to_list() == levels
        assert_allclose(table["estimate"], means)


@pytest.mark.parametrize("term", ["cut(x, 3)", "C(cut(x, breaks = 3), Poly)"])
def test_cut_divides_the_range_evenly(term, tmp_path):
    fit = hf.fit(f"y ~ {term}", {"x": [0, 1, 4, None, 5, 9], "y": [1.0, 2, 3, 4, 5, 8]})
    fit.save(tmp_path / "model.json")
    for model in (fit, hf.load(tmp_path / "model.json")):
        assert model.means("x")[:, 0].to_list() == ["(-0.009,3]", "(3,6]", "(6,9.01]"]
        assert_allclose(model.predict([2, 6, 7, 12]), [1.5, 4, 8, np.nan])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.means("gg"), "no input 'gg'"),
        (lambda fit: fit.means("x"), "is numeric"),
        (lambda fit: fit.means("g", by="g"), "twice"),
        (lambda fit: fit.means("g", at={"h": "w"}), "no level 'w'"),
        (lambda fit: fit.means("g", at={"x": "high"}), "finite numbers"),
        (lambda fit: fit.means("g", scale="log"), "original"),
        (lambda fit: fit.pairs("g", adjust="tuckey"), "tukey"),
        (lambda fit: fit.pairs("g", control="z"), "control 'z'"),
        (lambda fit: fit.slopes("g"), "no slope"),
        (lambda fit: fit.estimate("gb / gd"), "no coefficient 'gd'"),
        (lambda fit: fit.estimate("x > 2"), "a step"),
        (lambda fit: fit.estimate([1, 2]), "2 column"),
        (lambda fit: fit.test(np.eye(5), [1, 2]), "value"),
    ],
)
def test_mistakes_are_explained(data, call, message):
    with pytest.raises(hf.HatfitError, match=message):
        call(hf.fit("y ~ g + h + x", data))


def test_text_a_matrix_and_a_function_agree_with_the_delta_method(data):
    fit = hf.fit("y ~ x + I(x^2) + g", data, cov="HC3")
    _, a, b, *_ = fit.coef
    gradient = np.array([0, -1 / (2 * b), a / (2 * b * b), 0, 0])
    for what in ("-x / (2 * I(x^2))", lambda c: -c[1] / (2 * c["I(x^2)"])):
        table = fit.estimate(what)
        assert_allclose(table["estimate"], -a / (2 * b), 1e-14)
        assert_allclose(table["se"], np.sqrt(gradient @ fit.cov @ gradient), 1e-10)
    rows = np.array([[0, 0, 0, 1, -1], [1, 2, 4, 0, 0]])
    assert_rows(fit.estimate(rows), fit, rows)
    assert_rows(fit.estimate(["gb - gc", "(Intercept) + 2*x + 4*I(x^2)"]), fit, rows)
    assert fit.estimate(rows)["estimand"][0] == "gb - gc"
    test, text = fit.test(rows[:1], 2, level=0.9), fit.test("gb - gc = 2")
    assert (test.f, test.equations) == (text.f, text.equations)
    assert_allclose(test.upper + 2, fit.estimate(rows[0], level=0.9)["upper"])


def test_a_value_that_constraints_fix_has_no_error_and_no_test(data):
    fit = hf.fit("y ~ x + g", data, constraints="0.1*gb + 0.3*gc = 1")
    row = fit.estimate([0, 0, 0.1, 0.3]).row(0)
    assert_allclose(row[1:], [1, 0, 1, 1, np.nan])


@pytest.mark.parametrize(
    ("left", "back"),
    [
        ("log(y)", np.exp),
        ("log10(y + 1)", lambda u: 10**u - 1),
        ("sqrt(y)", np.square),
        ("I((y^0.25 - 1) / 0.25)", lambda u: (u / 4 + 1) ** 4),
        ("I(-1 / (y + 30))", lambda u: -1 / u - 30),
        ("log(y / (100 - y))", lambda u: 100 / (1 + np.exp(-u))),
        ("y", None),
    ],
)
def test_the_original_scale_is_duans_smearing(data, left, back, tmp_path):
    fit, new = hf.fit(f"{left} ~ g + x", data), data[:5]

    def smeared(u):
        return back(np.asarray(u)[:, None] + fit.residuals).mean(axis=1) if back else u

    fit.save(tmp_path / "model.json")
    for model in (fit, hf.load(tmp_path / "model.json")):
        assert_allclose(model.predict(new, scale="original"), smeared(fit.predict(new)), 1e-12)
        plain, table = fit.means("g"), model.means("g", scale="original")
        for column in ("estimate", "lower", "upper"):
            assert_allclose(table[column], smeared(plain[column]), 1e-12)
        u, step = plain["estimate"].to_numpy(), 1e-4 * plain["se"].to_numpy()
        assert_allclose(table["se"], (smeared(u + step) - smeared(u - step)) / 2e-4, 1e-6)
        upper = fit.interval(new, "prediction")["upper"].to_numpy()
        table = model.interval(new, "prediction", scale="original")
        assert_allclose(table["upper"], back(upper) if back else upper, 1e-12)


def test_an_interval_for_a_root_stops_at_zero():
    fit = hf.fit("sqrt(y) ~ x", {"x": [0, 1, 2, 3, 4], "y": [0.5, 0, 4, 3, 16]})
    assert fit.interval([0], "prediction")["lower"][0] < 0
    assert fit.interval([0], "prediction", scale="original")["lower"][0] == 0


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
def test_groups_and_responses_are_each_smeared_by_their_own_residuals(data, kind, tmp_path):
    new, only = data.filter(h="v")[:4], data.filter(h="v")
    cases = {
        "groups": (hf.fit_groups("log(y) ~ x + g", data, by="h"), slice(None), ...),
        "responses": (hf.fit("cbind(sqrt(w), log(y)) ~ x + g", only), slice(4, None), (..., 1)),
    }
    alone, columns = hf.fit("log(y) ~ x + g", only), ["fit", "se", "lower", "upper"]
    expected = alone.interval(new, kind, scale="original")[columns]
    for name, (fits, rows, place) in cases.items():
        fits.save(tmp_path / name)
        for model in (fits, hf.load(tmp_path / name)):
            assert_allclose(model.predict(new, scale="original")[place], expected["fit"], 1e-12)
            table = model.interval(new, kind, scale="original")
            assert_allclose(table[rows, columns], expected, 1e-12)
