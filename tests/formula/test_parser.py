import pickle
import random

import numpy as np
import pytest

from hatfit.data.source import Labels
from hatfit.design.evaluate import evaluate
from hatfit.errors import FormulaError, HatfitError
from hatfit.formula.coding import full_rank_coding
from hatfit.formula.parser import MAX_LENGTH, parse_equations, parse_expression, parse_formula
from hatfit.formula.precedence import MAX_DEPTH
from hatfit.formula.syntax import Binary, Name, Unary, columns_of
from hatfit.formula.terms import expand, formula_columns


def bracketed(expression):
    match expression:
        case Unary(symbol, operand):
            return f"({symbol}{bracketed(operand)})"
        case Binary(first, steps):
            rest = "".join(f"{symbol}{bracketed(operand)}" for symbol, operand in steps)
            return f"({bracketed(first)}{rest})"
    return str(expression)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("-x^2", "(-(x^2))"),
        ("a^b^c", "(a^(b^c))"),
        ("a^-b*c", "((a^(-b))*c)"),
        ("a:b^2", "(a:(b^2))"),
        ("-a:b", "((-a):b)"),
        ("a*b%in%c:d", "(a*(b%in%(c:d)))"),
        ("a-b/c%%d+e", "(a-(b/(c%%d))+e)"),
        ("!a==b&c|d&e", "(((!(a==b))&c)|(d&e))"),
        ("a*!b+c", "(a*(!(b+c)))"),
        ("a<-1", "(a<(-1))"),
    ],
)
def test_precedence_is_rs(text, meaning):
    assert bracketed(parse_expression(text)) == meaning


@pytest.mark.parametrize("name", ["Solar.R", ".x", "x_1", "größe", "体重", "आयु", "e\u0301", "in"])
def test_names_need_no_quotes(name):
    assert parse_expression(name) == Name(name)


def test_pythons_spellings_and_line_breaks_change_nothing():
    python = "numpy.log(y)\n ~ math.sqrt(x)**2 +\r\n\tQ('a b') + poly(x, 2, raw=True)"
    r = "log(y) ~ sqrt(x)^2 + `a b` + poly(x, 2, raw = TRUE)"
    assert parse_formula(python) == parse_formula(r)


def test_equations():
    found = parse_equations("a = 2*b, f(c, d = 1), (Intercept) == 1, u:v = w = 0")
    assert [tuple(map(str, pair)) for pair in found] == [
        ("a", "2 * b"),
        ("f(c, d = 1)", "0"),
        ("(Intercept)", "1"),
        ("u:v", "w"),
        ("w", "0"),
    ]


@pytest.mark.parametrize(
    ("before", "after", "hint"),
    [
        ("y ", "= x", "response ~ predictors"),
        ("", "~ x", "response ~ predictors"),
        ("y + x", "", "response ~ predictors"),
        ("", "", "response ~ predictors"),
        ("y ~ x +", "", "operand is missing"),
        ("y ~ x + ", "* z", "operand is missing"),
        ("y ~ log(x", "", "still open"),
        ("y ~ x", ")", "closes no bracket"),
        ("y ~ body ", "mass", "back-quotes"),
        ("y ~ 2", "x", "operator"),
        ("y ~ ", "`x", "never closed"),
        ("y ~ a", ", b", "Join terms with +"),
        ("y ~ d", "$x", "without its table"),
        ("y ~ a ", "~ b", "one ~"),
        ("y ~ I(0 < x ", "< 1)", "Join two comparisons"),
        ("y ~ a ", "− b", "hyphen"),
    ],
)
def test_a_syntax_error_points_at_the_place_and_gives_a_remedy(before, after, hint):
    with pytest.raises(FormulaError) as caught:
        parse_formula(before + after)
    _, shown, caret, advice = str(caught.value).split("\n")
    assert shown.strip() == before + after
    assert caret == "  " + " " * len(before) + "^"
    assert hint in advice


def test_an_error_in_a_long_formula_shows_only_its_surroundings_as_plain_text():
    with pytest.raises(FormulaError) as caught:
        parse_formula("y ~ " + "x +\n" * 2000 + "?\x1b[31m" + " + x" * 2000)
    _, shown, caret, _ = str(caught.value).split("\n")
    assert len(shown) < 120
    assert shown.isprintable()
    assert shown[caret.index("^")] == "?"


@pytest.mark.parametrize(
    ("opening", "closing"), [("(", ")"), ("abs(", ")"), ("-", ""), ("x^", ""), ("abs(x = ", ")")]
)
def test_nesting_works_up_to_the_limit_and_is_refused_past_it(opening, closing):
    def nested(depth):
        return parse_expression(opening * depth + "x" + closing * depth)

    deepest = nested(MAX_DEPTH)
    assert pickle.loads(pickle.dumps(deepest)) == parse_expression(str(deepest))
    assert columns_of(deepest) == ("x",)
    assert evaluate(deepest, {"x": np.ones(1)}).high == 1
    for depth in (MAX_DEPTH + 1, 20_000):
        with pytest.raises(FormulaError, match="100 deep"):
            nested(depth)


def test_length_is_limited():
    with pytest.raises(FormulaError, match="limit is 250,000"):
        parse_formula("y ~ x" + " " * MAX_LENGTH)


ATOMS = ["x", "x", "g", "day", "flag", ".", "0", "1", "2", "1e999", "'a'", "'2020-01-01'", "NA"]
ATOMS += ["TRUE", "pi", "c(1, 'a')", "1:3"]
OPERATORS = ["+", "-", "*", "/", ":", "^", "%in%", "%%", "==", "<", "&", "|", ",", ", base ="]
OPENINGS = ["(", "-(", "!(", "I(", "I(", "log(", "ifelse(flag,", "round(", "pmin(", "as.numeric("]
OPENINGS += ["is.na(", "as.Date(", "offset(", "cbind(", "c(", "Q(", "np.isin("]
NOISE = [*"()[]`'\"\\~=%$ \n\0é.", "\ud800", "\\u{ffffff}", ""]


def random_text(rng, depth):
    if depth == 0 or rng.random() < 0.25:
        return rng.choice(ATOMS)
    if rng.random() < 0.5:
        return f"{rng.choice(OPENINGS)}{random_text(rng, depth - 1)})"
    return f"{random_text(rng, depth - 1)} {rng.choice(OPERATORS)} {random_text(rng, depth - 1)}"


def test_fuzzed_formulas_work_or_raise_hatfits_error():
    columns = {
        "x": np.array([0.0, -1.5, np.nan]),
        "g": Labels(np.array([1, -1, 0]), ("a", "2")),
        "flag": Labels(np.array([1, 0, -1]), ("FALSE", "TRUE")),
        "day": np.array(["2020-01-01", "NaT", "1960-05-05"], "datetime64[D]"),
    }
    rng, rounds, finished = random.Random(0), 6000, 0
    for _ in range(rounds):
        text = f"y ~ {random_text(rng, 4)}"
        if rng.random() < 0.3:
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(NOISE) + text[at + rng.randrange(2) :]
        try:
            sides = parse_formula(text)
            assert parse_formula(str(sides)) == sides
            formula_columns(text)
            formula = expand(text, list(columns))
            full_rank_coding(formula, lambda variable: variable == Name("g"))
            for variable in {variable for term in formula.terms for variable in term}:
                value = evaluate(variable, columns)
                assert len(value.codes if isinstance(value, Labels) else value.high) == 3
            finished += 1
        except HatfitError:
            pass
    assert rounds / 10 < finished < rounds
