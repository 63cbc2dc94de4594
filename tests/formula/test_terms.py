import json
import re

import pytest

from hatfit.errors import FormulaError
from hatfit.formula.syntax import Name
from hatfit.formula.terms import check_powers, expand, formula_columns, uses_dot
from tests.reference import folder


def labels(text, columns=("y", "a", "b", "c")):
    return [":".join(map(str, term)) for term in expand(text, columns).terms]


@pytest.mark.parametrize(
    ("right", "r_terms"),
    [
        ("a * b * c", "a b c a:b a:c b:c a:b:c"),
        ("b:a + a + b + a", "a b b:a"),
        ("(a + b + c)^2 - a:b", "a b c a:c b:c"),
        ("(a + b)^1e9", "a b a:b"),
        ("a/b/c", "a a:b a:b:c"),
        ("(a + b)/c", "a b a:b:c"),
        ("a + b %in% a", "a a:b"),
        ("(a + b):(c + d)", "a:c a:d b:c b:d"),
        ("a:a", "a"),
        ("- b + a:b + b", "b b:a"),
        ("c + . - a", "c b"),
        ("log(a) * .", "log(a) a b c log(a):a log(a):b log(a):c"),
        ("1", ""),
    ],
)
def test_terms_and_their_order_are_rs(right, r_terms):
    assert labels(f"y ~ {right}") == r_terms.split()


def test_the_reference_formulas_have_rs_terms():
    cases = [json.loads(path.read_text()) for path in folder("r").glob("*.json")]
    assert len(cases) == 10
    for case in cases:
        text, design = case["model"]["r_formula"], case["design"]
        assert ["(Intercept)"] * design["intercept"] + labels(text) == [
            *dict.fromkeys(design["terms"])
        ]
        responses = [response["name"] for response in case["responses"]]
        assert list(map(str, expand(text, []).responses)) == responses
        assert set(formula_columns(text)) <= set(case["columns"])


@pytest.mark.parametrize(
    ("right", "intercept"),
    [("a", 1), ("0 + a", 0), ("a - 1", 0), ("-1 + a", 0), ("0 + a + 1", 1), ("a - 0", 1)],
)
def test_the_last_word_on_the_intercept_counts(right, intercept):
    assert expand(f"y ~ {right}", []).intercept == intercept


def test_the_dot_leaves_out_what_the_responses_read():
    assert labels("cbind(log(y), a/b) ~ .", ["a", "body mass", "y", "b"]) == ["`body mass`"]
    assert uses_dot("y ~ (a + .)^2")
    assert not uses_dot("y.1 ~ Solar.R + I(.5 * x)")


def test_offsets_are_not_terms():
    formula = expand("y ~ offset(log(n)) + a + offset(b)", [])
    assert list(map(str, formula.offsets)) == ["log(n)", "b"]
    assert formula.terms == ((Name("a"),),)


@pytest.mark.parametrize("power", ["x^2", "x^3", "log(x)^2", "(x - 1)^2"])
def test_a_power_of_a_number_suggests_wrapping_it(power):
    formula = expand(f"y ~ z + {power}", [])
    check_powers(formula, lambda variable: True)
    with pytest.raises(FormulaError, match=re.escape(f"I({power})")):
        check_powers(formula, lambda variable: False)


@pytest.mark.parametrize("text", ["y ~ (a + b)^2", "y ~ .^2", "y^2 ~ I(x^2)"])
def test_crossing_is_not_mistaken_for_a_power(text):
    assert expand(text, ["y", "x"]).powers == ()


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("y ~ 2*x", "I(2 * x)"),
        ("y ~ 1/x", "I(1/x)"),
        ("y ~ x^0.5", "I(x^0.5)"),
        ("y ~ x^-1", "I(x^-1)"),
        ("y ~ x + 2020", "`2020`"),
        ("y ~ 'x'", "back-quotes"),
        ("y ~ x | g | z", "more than one |"),
        ("y ~ x | g * z", "join them with ^"),
        ("y ~ x | 1", "cannot be absorbed"),
        ("y ~ x + (1|g)", "| group"),
        ("y ~ x + y", "also a predictor"),
        ("cbind(y, y) ~ x", "twice"),
        (". ~ x", "must name its column"),
        ("y ~ log(.)", "Name the column"),
        ("y ~ x - offset(z)", "offset(-x)"),
        ("y ~ x * offset(z)", "only be added"),
        ("y ~ bs(x, df = 3, df = 4)", "twice"),
    ],
)
def test_mistakes_get_a_remedy(text, advice):
    with pytest.raises(FormulaError, match=re.escape(advice)):
        expand(text, ["y", "x"])


def test_thousands_of_terms():
    names = [f"measurement_{number}" for number in range(5000)]
    assert labels(f"y ~ {' + '.join(names)}") == names
    assert formula_columns(f"y ~ I({' + '.join(names)})") == ("y", *names)
    assert len(expand("y ~ .^2", names[:200]).terms) == 200 * 201 // 2


@pytest.mark.parametrize("right", [".^9", ".:.:.", " * ".join(f"x{n}" for n in range(40))])
def test_an_explosion_of_terms_is_refused(right):
    with pytest.raises(FormulaError, match="limit of 50,000 terms"):
        expand(f"y ~ {right}", [f"x{n}" for n in range(1000)])
