"""Where R and NumPy differ, a formula follows R. The expected values are those of R 4.6."""

import numpy as np
import pytest

import hatfit as hf
from hatfit.data.columns import column_of
from hatfit.design.evaluate import evaluate
from hatfit.design.levels import LevelError
from hatfit.formula.parser import parse_expression

DOSES = {"t": [2, 2, 5, 5, 9, 9], "y": [1, 2, 4, 5, 7, 9]}


def value(text, x):
    return evaluate(parse_expression(text), {"x": column_of(x, "x")})


def test_round():
    x = [0.15, 0.25, 0.35, 0.45, 0.55, 0.65, -0.15]
    assert value("round(x, 1)", x).high.tolist() == [0.1, 0.2, 0.3, 0.4, 0.6, 0.7, -0.1]
    assert value("round(x, 2)", [2.675, 1.115, 0.285]).high.tolist() == [2.67, 1.11, 0.28]
    assert value("around(x, 1)", x).high.tolist() == np.round(x, 1).tolist()


@pytest.mark.parametrize(("x", "member"), [([1, None, 2], "1"), (["a", None, "nan"], "'a'")])
def test_a_missing_value_is_found_among_members(x, member):
    assert value(f"x %in% c({member}, NA)", x).codes.tolist() == [1, 1, 0]
    assert value(f"x %in% c({member})", x).codes.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("term", "baseline"),
    [
        ("relevel(factor(t), ref = 2)", 4.5),
        ("relevel(factor(t), ref = '2')", 1.5),
        ("relevel(factor(t), 9)", 8),
        ("relevel(factor(t, levels = c(9, 5, 2)), 1)", 8),
        ("C(t, contr.treatment(base = 2))", 4.5),
        ("C(t, Treatment(2))", 1.5),
        ("factor(t, ref = 2)", 1.5),
    ],
)
def test_the_baseline(term, baseline):
    assert hf.fit(f"y ~ {term}", DOSES).coef[0] == pytest.approx(baseline)


def test_a_position_counts_the_levels_of_dropped_rows():
    data = {"t": [1, *DOSES["t"]], "y": [None, *DOSES["y"]]}
    assert hf.fit("y ~ relevel(factor(t), ref = 2)", data).coef == pytest.approx([1.5, 3, 6.5])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("relevel(factor(t), 4)", "level number 4, but there are 3"),
        ("factor(t, ref = 3)", "baseline"),
        ("factor(t, levels = c(2, 5))", "does not list"),
        ("factor(t > 0, levels = TRUE)", "level"),
    ],
)
def test_mistakes_with_levels_are_not_the_signal_to_retry(term, message):
    with pytest.raises(hf.DataError, match=message) as caught:
        hf.fit(f"y ~ {term}", DOSES)
    assert not isinstance(caught.value, LevelError)


@pytest.mark.parametrize("intercept", [True, False])
def test_raw_powers_of_several_inputs(intercept, tmp_path):
    order = ["1.0.0", "2.0.0", "0.1.0", "1.1.0", "0.2.0", "0.0.1", "1.0.1", "0.1.1", "0.0.2"]
    X = np.random.default_rng(0).normal(3, 1, (40, 3))
    data = dict(zip("abc", X.T, strict=True), y=np.sin(X).sum(axis=1))
    term = "poly(a, b, c, degree = 2, raw = TRUE)"
    fit = hf.fit(f"y ~ {int(intercept)} + {term}", data)
    columns = np.column_stack([(X ** np.array(p.split("."), int)).prod(axis=1) for p in order])
    expected = hf.fit(columns, data["y"], intercept=intercept)
    assert fit.names[intercept:] == [term + powers for powers in order]
    np.testing.assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-10)
    fit.save(tmp_path / "model.json")
    assert (hf.load(tmp_path / "model.json").predict(data) == fit.predict(data)).all()


def test_package_prefixes_stay_in_the_names():
    data = {"a": np.arange(1.0, 12), "y": np.sin(np.arange(11))}
    fit = hf.fit("y ~ splines::ns(a, 2) + base::log(a)", data)
    assert fit.names[1:] == ["splines::ns(a, 2)1", "splines::ns(a, 2)2", "base::log(a)"]
    assert (fit.coef == hf.fit("y ~ ns(a, 2) + log(a)", data).coef).all()
    with pytest.raises(hf.FormulaError, match="take a prefix"):
        hf.fit("y ~ mgcv::s(a)", data)


def test_a_transformed_response_is_not_needed_to_predict():
    fit = hf.fit("scale(y) ~ I(scale(x)^3)", {"x": [1, 2, 3], "y": [2, 4, 6]})
    assert fit.predict({"x": [3]}) == pytest.approx([1])
    assert fit.interval({"x": [3]})["fit"][0] == pytest.approx(1)
