import math
import re
from fractions import Fraction

import numpy as np
import pytest

from hatfit.data.source import Labels
from hatfit.design.evaluate import evaluate
from hatfit.errors import DataError, FormulaError
from hatfit.formula.parser import parse_expression
from hatfit.numerics.double import Double

NA, INF = math.nan, math.inf
COLUMNS = {
    "x": np.array([-2.5, 0.0, 4.0, NA]),
    "n": np.array([1, 10, 100, 1000]),
    "g": Labels(np.array([1, 0, -1, 1]), ("b", "a")),
    "h": Labels(np.array([0, 0, 1, 1]), ("a", "c")),
    "size": Labels(np.array([0, 1, 2, 0]), ("low", "mid", "high"), declared=True),
    "cyl": Labels(np.array([0, 1, 1, -1]), ("4", "6", "unused")),
    "flag": Labels(np.array([0, 1, -1, 0]), ("TRUE", "FALSE")),
    "day": np.array(["1970-01-02", "2020-03-01", "NaT", "2020-03-02"], "datetime64[D]"),
}


def value(text, columns=COLUMNS, known=None):
    return evaluate(parse_expression(text), columns, known)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I(-x^2 + n/2)", [-5.75, 5, 34, NA]),
        ("n^-1", [1, 0.1, 0.01, 0.001]),
        ("x^0.5", [NA, 0, 2, NA]),
        ("x^0", [1, 1, 1, NA]),
        ("2^x", [2**-2.5, 1, 16, NA]),
        ("np.power(x, 2)", [6.25, 0, 16, NA]),
        ("x %% 2", [1.5, 0, 0, NA]),
        ("x %/% 2", [-2, 0, 2, NA]),
        ("1/x", [-0.4, INF, 0.25, NA]),
        ("exp(-1/x^2)", [math.exp(-0.16), 0, math.exp(-1 / 16), NA]),
        ("log(x)", [NA, -INF, math.log(4), NA]),
        ("log(n, 10)", [0, 1, 2, 3]),
        ("log(base = 100, n)", [0, 0.5, 1, 1.5]),
        ("round(x)", [-2, 0, 4, NA]),
        ("round(n/3, 1)", [0.3, 3.3, 33.3, 333.3]),
        ("np.round(n + 7, decimals = -1)", [10, 20, 110, 1010]),
        ("pmax(x, 0, n - 98)", [0, 0, 4, NA]),
        ("np.minimum(x, 1)", [-2.5, 0, 1, NA]),
        ("np.clip(x, -1, 1)", [-1, 0, 1, NA]),
        ("ifelse(x > 0, n, -n)", [-1, -10, 100, NA]),
        ("ifelse(x == 0, NA, 1/x)", [-0.4, NA, 0.25, NA]),
        ("(x - 1) * (x > 1)", [0, 0, 3, NA]),
        ("flag + 1", [2, 1, NA, 2]),
        ("as.numeric(cyl)", [4, 6, 6, NA]),
        ("day - as.Date('2020-03-01')", [-18321, 0, NA, 1]),
        ("2 * pi", [math.tau] * 4),
    ],
)
def test_numbers(text, expected):
    np.testing.assert_allclose(value(text).high, expected, rtol=1e-15, strict=False)
    assert value(text).high.shape == (4,)


@pytest.mark.parametrize(
    "name",
    [
        "log2",
        "log10",
        "log1p",
        "exp",
        "expm1",
        "sqrt",
        "fabs",
        "floor",
        "ceil",
        "trunc",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        "asin",
        "acos",
        "atan",
        "asinh",
        "atanh",
    ],
)
def test_functions_agree_with_pythons(name):
    x = np.array([0.125, 0.7])
    expected = [getattr(math, name)(number) for number in x]
    for spelling in (name, f"np.{re.sub('^a', 'arc', name)}"):
        np.testing.assert_allclose(value(f"{spelling}(x)", {"x": x}).high, expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x >= 0", "FALSE TRUE TRUE NA"),
        ("x != 0", "TRUE FALSE TRUE NA"),
        ("!flag", "FALSE TRUE NA FALSE"),
        ("flag == TRUE", "TRUE FALSE NA TRUE"),
        ("flag & x > 0", "FALSE FALSE NA NA"),
        ("is.na(x) | x < 0", "TRUE FALSE FALSE TRUE"),
        ("x > 0 & n < 50", "FALSE FALSE FALSE FALSE"),
        ("is.na(g)", "FALSE FALSE TRUE FALSE"),
        ("g == 'a'", "TRUE FALSE NA TRUE"),
        ("g == h", "TRUE FALSE NA FALSE"),
        ("g < 'b'", "TRUE FALSE NA TRUE"),
        ("size >= 'mid'", "FALSE TRUE TRUE FALSE"),
        ("cyl == 6", "FALSE TRUE TRUE NA"),
        ("n == '10'", "FALSE TRUE FALSE FALSE"),
        ("g %in% c('b', 'z')", "FALSE TRUE FALSE FALSE"),
        ("cyl %in% c(4, 8)", "TRUE FALSE FALSE FALSE"),
        ("n %in% 1:10", "TRUE TRUE FALSE FALSE"),
        ("ifelse(x < 0, 'below', h)", "below a c NA"),
        ("ifelse(n > 1, h, NA)", "NA a c c"),
    ],
)
def test_labels(text, expected):
    labels = value(text)
    assert [(*labels.levels, "NA")[code] for code in labels.codes] == expected.split()


@pytest.mark.parametrize("text", ["I(x^10)", "I(x^4 * x**7 / x)", "ifelse(x > 0, x^10, 0)"])
def test_arithmetic_keeps_thirty_digits(text):
    x = np.array([1.1, 8.7654321])
    result = value(text, {"x": x})
    for number, high, low in zip(x, result.high, result.low, strict=True):
        assert abs((Fraction(high) + Fraction(low)) / Fraction(number) ** 10 - 1) < 1e-29


def test_a_bare_name_is_not_copied():
    assert np.shares_memory(value("x").high, COLUMNS["x"])
    assert value("g") is COLUMNS["g"]


def test_a_column_named_pi_hides_the_number():
    assert value("pi + np.pi", {"pi": np.ones(1)}).high == 1 + math.pi


def test_known_values_stand_for_transforms():
    known = {parse_expression("scale(x)"): Double(np.arange(4.0))}
    assert value("I(scale(x)^2)", known=known).high.tolist() == [0, 1, 4, 9]


def test_a_sum_of_thousands_of_columns():
    assert value(" + ".join(["n"] * 3000)).high.tolist() == (3000 * COLUMNS["n"]).tolist()


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("sqr(x)", "Did you mean 'sqrt'?"),
        ("x - mean(x)", "scale(x)"),
        ("log(g)", "g is text"),
        ("n + g", "g is text"),
        ("g > 1", "g is text"),
        ("as.numeric(g)", "in g is text"),
        ("log(x, bas = 2)", "log(x, base)"),
        ("sqrt(x, n)", "sqrt(x)"),
        ("pmin(x)", "two or more"),
        ("x * c(1, 2)", "one value for each row"),
        ("log(poly(x, 2))", "Make it a term"),
    ],
)
def test_mistakes_get_a_remedy(text, advice):
    with pytest.raises(FormulaError, match=re.escape(advice)):
        value(text)


def test_a_missing_column_suggests_the_nearest():
    with pytest.raises(DataError, match="Did you mean 'flag'"):
        value("log(flags)")
