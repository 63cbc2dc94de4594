"""hf.fit with a formula, against R, formulaic and explicit design matrices."""

import datetime
import json

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from tests import exact, reference

R_CASES = [
    "airquality_missing", "anorexia_offset", "chickweight_clustered", "hartnagel_plain",
    "mtcars_multi_response", "npk_aliased", "prestige_splines", "salaries_interactions",
    "states_weights", "whiteside_no_intercept",
]  # fmt: skip
READERS = {"file": str, "pandas": pd.read_csv, "polars": pl.read_csv}


def close(actual, expected):
    expected = np.array(expected, float)
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-11 * np.nanmax(np.abs(expected)))


@pytest.mark.filterwarnings("ignore:some predictions are NaN")
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("name", R_CASES)
def test_the_r_cases_agree(name, reader):
    case = json.loads((reference.folder("r") / f"{name}.json").read_text())
    data = READERS[reader](reference.folder("r") / f"{name}.csv")
    result = hf.fit(case["model"]["r_formula"], data, weights=case["model"]["weights"])
    fits = list(result.values()) if isinstance(result, hf.Fits) else [result]
    sample, first_rows = case["sample"], pl.read_csv(reference.folder("r") / f"{name}.csv")
    first_rows = first_rows.with_row_index().filter(~pl.col("index").is_in(sample["rows_missing"]))
    for fit, r in zip(fits, case["responses"], strict=True):
        assert fit.names == case["design"]["r_names"]
        assert (fit.nobs, fit.rank) == (sample["nobs"], sample["rank"])
        assert (fit.df_resid, fit.n_dropped) == (sample["df_resid"], len(sample["rows_missing"]))
        close(fit.design(first_rows[:5]), case["design"]["head"])
        for key in ("coef", "se", "t", "p", "rss", "r2", "adj_r2", "loglik", "aic", "bic"):
            close(getattr(fit, key), r[key])
        close(fit.conf_int().T, [r["conf_low"], r["conf_high"]])
        close([fit.residual_sd, fit.f], [r["sigma"], r["f"]["statistic"]])
        close(fit.f_p, r["f"]["p"])
        close(fit.fitted, np.delete(r["fitted"], sample["rows_zero_weight"]))
        close(fit.residuals, np.delete(r["residuals"], sample["rows_zero_weight"]))
        close(fit.predict(case["new_data"]), r["predict"]["fit"])


def table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    numbers = {name: rng.uniform(1, 3, rows) for name in ("x", "z", "y")}
    labels = {"g": rng.choice(list("abc"), rows), "h": rng.choice(["u", "v"], rows)}
    return pd.DataFrame({**numbers, **labels, "k": rng.choice([2, 10, 30], rows)})


VARIABLES = ["x", "np.log(z)", "g", "h", "C(k)", "poly(x, 2)", "I(z**2)", "bs(z, df=4)"]
TERMS = st.lists(st.sampled_from(VARIABLES), min_size=1, max_size=3, unique=True).map("*".join)


@given(st.lists(TERMS, min_size=1, max_size=3), st.booleans())
def test_random_formulas_span_what_formulaic_spans(terms, intercept):
    data, right = table(), " + ".join(["1" if intercept else "0", *terms])
    theirs = np.asarray(formulaic.model_matrix(right, data), float)
    fit = hf.fit(f"y ~ {right}", data)
    ours = fit.design(data)
    for a, b in (ours, theirs), (theirs, ours):
        assert_allclose(a @ np.linalg.lstsq(a, b, rcond=1e-13)[0], b, atol=1e-7 * np.abs(b).max())
    assert_allclose(np.nan_to_num(fit.coef) @ ours.T, fit.fitted, atol=1e-5)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("unit", [1.0, 1e160, 1e-160])
def test_factors_stored_sparsely_give_the_exact_answer(weighted, unit):
    data = table(1500).assign(x=lambda d: (1.7e9 + d.x * 1e3) * unit, y=lambda d: d.y + 1e9)
    w = np.geomspace(1e-6, 1e6, len(data)) if weighted else None
    fit = hf.fit("y ~ g * x + h:z", data, weights=w)
    truth = exact.solve(fit.design(data)[:, 1:], data.y.to_numpy(), weights=w)
    assert min(exact.scores(fit, truth).values()) > 14


def test_powers_in_a_formula_keep_their_digits():
    rng = np.random.default_rng(5)
    data = {"x": rng.uniform(-9, -3, 80), "y": rng.normal(size=80)}
    truth = exact.solve(data["x"], data["y"], degree=10)
    powers = " + ".join(f"I(x^{k})" for k in range(1, 11))
    for right in powers, "poly(x, 10, raw = TRUE)":
        assert min(exact.scores(hf.fit(f"y ~ {right}", data), truth).values()) > 14


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda d: pl.from_pandas(d).lazy(),
        pa.Table.from_pandas,
        lambda d: d.to_dict("list"),
        lambda d: d.astype({"g": "category"}),
        lambda d: d.convert_dtypes(),
    ],
)
def test_every_kind_of_table_gives_the_same_fit(convert):
    data, formula = table(), "y ~ g * x + factor(k) + ns(z, 3)"
    data.loc[3, "x"], data.loc[5, "g"] = np.nan, None
    expected, fit = hf.fit(formula, data), hf.fit(formula, convert(data))
    assert (fit.names, fit.n_dropped) == (expected.names, 2)
    assert_array_equal(fit.coef, expected.coef)
    assert_array_equal(np.flatnonzero(np.isnan(fit.predict(convert(data)))), [3, 5])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_levels_and_knots_come_from_the_whole_file(tmp_path, suffix):
    data = pl.from_pandas(table(150_000).sort_values("z"))
    data = data.with_columns(g=pl.when(pl.col("z") > 2.999).then(pl.lit("Last")).otherwise("g"))
    data = data.with_columns(k=pl.int_range(pl.len()) % 200)
    getattr(data, f"write_{suffix}")(path := tmp_path / f"rows.{suffix}")
    formula = "y ~ g + factor(k) + bs(z, 6) + poly(x, 2) + gaussian(x, 3)"
    streamed, in_memory = hf.fit(formula, path), hf.fit(formula, data)
    assert streamed.names[1:4] == ["ga", "gb", "gc"]
    assert_allclose(streamed.coef, in_memory.coef, rtol=1e-9)
    assert_allclose(streamed.residuals, in_memory.residuals, atol=1e-12)


def test_a_level_in_dropped_rows_only_gets_no_column():
    data = table(100_000)
    data.loc[[0, 99_999], ["g", "y"]] = [["first", np.nan], ["last", np.nan]]
    fit = hf.fit("y ~ g", data)
    assert fit.names == ["(Intercept)", "gb", "gc"]
    with pytest.raises(hf.DataError, match="the level 'last' in row 1"):
        fit.predict({"g": ["a", "last"]})


@pytest.mark.parametrize(
    ("term", "columns"),
    [
        ("factor(k)", ["10", "30"]),
        ("factor(k, ref = 10)", ["2", "30"]),
        ('relevel(factor(g), ref = "c")', ["a", "b"]),
        ('C(g, Treatment("b"))', ["a", "c"]),
        ('factor(g, levels = c("c", "b", "a", "unused"))', ["b", "a"]),
        ("I(x > 2)", ["TRUE"]),
    ],
)
def test_the_baseline_and_the_order_of_levels(term, columns):
    assert hf.fit(f"y ~ {term}", table()).names[1:] == [term + level for level in columns]


def test_a_categoricals_own_order_is_kept():
    data = table().astype({"g": pd.CategoricalDtype(["c", "a", "never", "b"])})
    assert hf.fit("y ~ g", data).names[1:] == ["ga", "gb"]


def test_dates_count_days_and_times_count_seconds():
    days = [datetime.date(1970, 1, 1 + k) for k in range(4)]
    times = [datetime.datetime(1970, 1, 1 + k, tzinfo=datetime.UTC) for k in range(4)]
    by_day, by_time = (hf.fit("y ~ t", {"t": t, "y": [0, 1, 2, 3]}) for t in (days, times))
    assert (by_day.coef.tolist(), by_time.coef.tolist()) == ([0, 1], [0, 1 / 86400])
    for fit in by_day, by_time:
        assert fit.predict({"t": [datetime.datetime(1970, 1, 3, 12)]}) == [2.5]
        assert fit.predict({"t": [datetime.date(1970, 1, 9)]}) == [8]


def test_a_transform_inside_arithmetic_learns_from_all_rows():
    data = table()
    standard = (data.x - data.x.mean()) / data.x.std()
    expected = hf.fit(np.column_stack([standard, standard**2]), data.y)
    fit = hf.fit("y ~ scale(x) + I(scale(x)^2)", data)
    assert_allclose(fit.coef, expected.coef, rtol=1e-12)
    assert_allclose(fit.predict(data[:2]), expected.fitted[:2], rtol=1e-13)


def test_a_term_that_fills_gaps_keeps_its_rows():
    data = {"x": [1, None, 3, 4, None], "y": [1, 5, 3, 4, 7]}
    fit = hf.fit("y ~ ifelse(is.na(x), 0, x) + is.na(x)", data)
    assert (fit.nobs, fit.coef.tolist()) == (5, [0, 1, 6])


def test_the_dot_leaves_out_weights_and_what_is_subtracted():
    data = table()[["y", "x", "z"]].assign(id=[object()] * 400)
    assert hf.fit("y ~ . - id", data, weights="z").names == ["(Intercept)", "x"]


def test_a_column_named_pi_is_not_the_number():
    data = table().rename(columns={"z": "pi"})
    assert_allclose(hf.fit("y ~ I(x - pi)", data).coef, hf.fit(data.x - data.pi, data.y).coef)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x^2", {}, r"I\(x\^2\)"),
        ("y ~ xx", {}, "no column 'xx'. Did you mean 'x'"),
        ("g ~ x", {}, "'g' must be numbers"),
        ("y ~ log(x - 2)", {}, r"log\(x - 2\) is nan in row \d+"),
        ("y ~ poly(log(x - 2), 2)", {}, r"log\(x - 2\) is nan in row \d+"),
        ("y ~ poly(g, 2)", {}, "'g' must be numbers"),
        ("y ~ poly(x, dgree = 2)", {}, "Did you mean 'degree'"),
        ("y ~ fourier(x, 2)", {}, "needs its period"),
        ('y ~ factor(g, ref = "q")', {}, "baseline"),
        ("y ~ factor(x > 0) + factor(k * 0)", {}, "in every row"),
        ("y ~ factor(x)", {}, "1,500 levels in 1,500 rows"),
        ("y ~ factor(round(x * 99)):factor(round(z * 99))", {}, "the limit is 20,000"),
        ("y ~ x", {"basis": hf.Polynomial(2)}, "for arrays"),
        ("y ~ x", {"weights": [1, 2]}, "1,500 rows, but weights has 2"),
        ("y ~ x", {"weights": "w"}, "no column 'w'"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit(formula, table(1500), **options)


def test_missing_values_can_be_an_error(tmp_path):
    (path := tmp_path / "gap.csv").write_text("x,y\n1,2\n,3\n4,5\n")
    with pytest.raises(hf.DataError, match=r"column 'x' has a missing .* line 3 of .*gap\.csv"):
        hf.fit("y ~ x", path, missing="error")


def test_one_formula_follows_the_columns_of_each_table_that_it_meets():
    y, x = [1.0, 3.0, 2.0, 7.0], [0, 1, 0, 1]
    assert hf.fit("y ~ .", {"y": y, "x": x}).names == ["(Intercept)", "x"]
    assert hf.fit("y ~ .", {"y": y, "z": x}).names == ["(Intercept)", "z"]
    assert hf.fit("y ~ .", {"y": y, "x": list("abab")}).names == ["(Intercept)", "xb"]
    assert hf.fit("y ~ .", {"y": y, "x": list("cdcd")}).names == ["(Intercept)", "xd"]
    assert_allclose(hf.fit("y ~ .", {"y": y, "x": [0, 2, 0, 2]}).coef, [1.5, 1.75])
    data = {"y": y, "x": x, "w": [1, 3, 1, 1]}
    assert_allclose(hf.fit("y ~ x", data).coef, [1.5, 3.5])
    assert_allclose(hf.fit("y ~ x", data, weights="w").coef, [1.5, 2.5])


def test_float32_inputs_keep_an_ill_conditioned_interaction():
    data = table().assign(x=lambda d: 8 + d.x / 2, z=lambda d: 12 + d.z / 4)
    narrow, formula = (
        data.astype({"x": "float32", "z": "float32"}),
        "y ~ poly(x, 3, raw = T) * log(z)",
    )
    fit, expected = (
        hf.fit(formula, narrow),
        hf.fit(formula, narrow.astype({"x": float, "z": float})),
    )
    assert fit.aliased == []
    assert_allclose(fit.coef, expected.coef, rtol=1e-14)
