import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hatfit.errors import FormulaError
from hatfit.formula.constants import constant
from hatfit.formula.parser import parse_expression
from hatfit.formula.syntax import Call, Name, Number, Text, columns_of


@pytest.mark.parametrize(
    ("typed", "r_writes"),
    [
        ("I( Wind ** 2 )", "I(Wind^2)"),
        ("bs(income,df=5)", "bs(income, df = 5)"),
        ("I(a%%b+a%/%b-a/b*c)", "I(a%%b + a%/%b - a/b * c)"),
        ("f(x%in%[1,2],1:3,-x^-2)", "f(x %in% c(1, 2), 1:3, -x^-2)"),
        ("I(!a&b|c>=2)", "I(!a & b | c >= 2)"),
        ("I((a+b)*(c))", "I((a + b) * (c))"),
        (
            "c(100000,10000,120000,.0001,.001,1.50,0)",
            "c(1e+05, 10000, 120000, 1e-04, 0.001, 1.5, 0)",
        ),
        ("f(`a b`,`if`,`_a`,`1a`,`.a`,`é`)", "f(`a b`, `if`, `_a`, `1a`, .a, é)"),
        ("f('x\"y',NA,Inf,raw=True)", 'f("x\\"y", NA, Inf, raw = TRUE)'),
    ],
)
def test_expressions_are_written_as_r_writes_them(typed, r_writes):
    assert str(parse_expression(typed)) == r_writes


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(min_size=1), st.text(), st.floats(min_value=0, allow_nan=False))
def test_any_name_text_and_number_survives_being_written(name, text, number):
    call = Call("f", (Name(name), Text(text), Number(number)), ((name, Name(name)),))
    assert parse_expression(str(call)) == call


@pytest.mark.parametrize("name", ["TRUE", "True", "NA", "Inf", "np.nan", "math.e", "np.log", "\\n"])
def test_a_column_may_be_named_like_a_word_of_the_language(name):
    assert parse_expression(str(Name(name))) == Name(name)
    assert columns_of(Name(name)) == (name,)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("I(b * log(a, base = c) + b)", ("b", "a", "c")),
        ("sin(2 * pi * t)", ("t",)),
        ("log(pi)", ("pi",)),
        ("I(np.pi)", ()),
        ("poly(T, 2, raw = T)", ("T",)),
        ("scale(x, T, F)", ("x",)),
        ("C(g, Treatment)", ("g",)),
        ("fourier(t, 2, period = 2 * pi)", ("t",)),
    ],
)
def test_columns_are_told_from_constants_and_settings(text, columns):
    assert columns_of(parse_expression(text)) == columns


def test_a_column_named_pi_hides_the_number_but_not_numpys():
    assert columns_of(parse_expression("I(rate - pi)"), ["pi"]) == ("rate", "pi")
    assert columns_of(parse_expression("I(rate - np.pi)"), ["pi"]) == ("rate",)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4),
        ("2*pi", math.tau),
        ("sqrt(2)/2", math.sqrt(2) / 2),
        ("3L", 3),
        ("'b'", "b"),
        ("F", False),
        ("c('a', 'b')", ("a", "b")),
        ("np.array([1, -2])", (1, -2)),
        ("c(3:1, 7)", (3, 2, 1, 7)),
    ],
)
def test_constants(text, value):
    assert constant(parse_expression(text)) == value


@pytest.mark.parametrize("text", ["x", "1/0", "(-1)^0.5", "9^9^9", "-'a'", "1:1e9", "1:Inf", "f()"])
def test_what_is_no_constant_is_refused(text):
    with pytest.raises(FormulaError):
        constant(parse_expression(text))
