import numpy as np
import pytest

import hatfit as hf

DATA = {"y": [2.1, 3.9, 6.2, 7.8, None], "x": [1, 2, 3, 4, 5]}


def test_the_layout():
    assert str(hf.fit("y ~ x", DATA)).splitlines() == [
        "y ~ x",
        "4 rows (1 dropped for missing values), direct solver",
        "",
        "             Estimate  Std. error      t       p       2.5%    97.5%",
        "(Intercept)  0.150000      0.2480   0.60  0.6068  -0.917023  1.21702",
        "x             1.94000     0.09055  21.42  0.0022    1.55038  2.32962",
        "",
        "Residual sd     0.202485 on 2 degrees of freedom",
        "R²              0.995661, adjusted 0.993492",
        "F               458.976 on 1 and 2 degrees of freedom, p 0.0022",
        "Log-likelihood  2.10, AIC 1.80, BIC -0.04",
        "Accuracy        15 digits, condition number 4.69",
    ]


def test_a_precise_coefficient_shows_the_digits_that_its_error_needs():
    fit = hf.fit([0, 1, 2, 3], [1e6 + 0.001, 1e6 + 1, 1e6 + 2.002, 1e6 + 3])
    assert "1000000.0009" in str(fit)


def test_names_stay_text():
    fit = hf.fit({"<b>$x$\x1b[2J": [1, 2, 4]}, [1, 2, 3])
    assert "<b>$x$\\x1b[2J" in str(fit)
    assert "\x1b" not in str(fit)
    assert "&lt;b&gt;<span>$</span>x" in fit._repr_html_()
    assert "<b>" not in fit._repr_html_()


@pytest.mark.parametrize("start", ["", "0 + "])
def test_a_column_that_adds_only_float32_rounding_is_named(start, tmp_path):
    a, b, y, noise = np.random.default_rng(0).normal(size=(4, 50))
    data = {"y": y, "a": a, "b": b, "total": (a + b).astype(np.float32).astype(float)}
    fit = hf.fit(f"y ~ {start}a + b + total", data)
    fit.save(tmp_path / "model.json")
    assert not fit.aliased
    for model in (fit, hf.load(tmp_path / "model.json")):
        assert "earlier columns: total." in " ".join(str(model).split())
    sound = data | {"total": a + b + 1e-4 * noise}
    assert "millionth" not in str(hf.fit(f"y ~ {start}a + b + total", sound))


def test_a_large_offset_is_not_taken_for_rounding():
    x = 1.7e9 + np.arange(20)
    assert "millionth" not in str(hf.fit(x, np.sin(x), basis=hf.Polynomial(3)))


@pytest.mark.parametrize(
    ("terms", "tied"),
    [
        ("a + b + c + I(a - 2 * c)", "a, c."),
        ("a + b + I(a + 3)", "(Intercept), a."),
        ("b + poly(a, 2, raw = TRUE) + I(a^2)", "poly(a, 2, raw = TRUE)2."),
        ("a + I(0 * b)", None),
    ],
)
def test_coefficients_that_depend_on_which_column_was_dropped_are_named(terms, tied):
    data = dict(zip("yabc", np.random.default_rng(0).normal(100, 1, (4, 30)), strict=True))
    text = str(hf.fit(f"y ~ {terms}", data))
    assert "aliased" in text
    assert (text.partition("determine them alone: ")[2] or None) == tied


def test_the_unit_of_a_time_is_named():
    times = np.datetime64("2024-03-01T06") + np.arange(9)
    data = {"t": times, "day": times.astype("M8[D]") + np.arange(9) ** 2, "y": np.sin(range(9))}
    fit = hf.fit("y ~ t + day", data)
    for text in (str(fit), fit._repr_html_()):
        assert "t counts seconds" in text
        assert "day counts days" in text
