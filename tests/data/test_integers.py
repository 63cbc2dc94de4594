"""Integers beyond 2^53 keep every digit, whatever holds them and however they are used."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hatfit as hf
from hatfit.data.columns import column_of
from hatfit.data.integers import from_python, in_one_type, python_numbers
from hatfit.design.evaluate import evaluate
from hatfit.formula.parser import parse_expression

SIGNED, UNSIGNED = 1234567890123456789, 2**64 - 10**7


def masked(values):
    filled = np.array([value or 0 for value in values], np.uint64)
    return np.ma.array(filled, mask=[value is None for value in values])


CONTAINERS = {
    "list": list,
    "objects": lambda values: np.array(values, object),
    "decimals": lambda values: [value and Decimal(value) for value in values],
    "masked": masked,
    "pandas": lambda values: pd.Series(values, dtype="UInt64"),
    "polars": lambda values: pl.Series(values, dtype=pl.UInt64),
    "polars 128": lambda values: pl.Series(values, dtype=pl.Int128),
    "arrow": lambda values: pa.chunked_array([values[:7], values[7:]], pa.uint64()),
    "arrow 256": lambda values: pa.array(values, pa.decimal256(50, 0)),
}


@pytest.fixture(params=CONTAINERS)
def held(request):
    return CONTAINERS[request.param]


@pytest.mark.parametrize("start", [SIGNED, UNSIGNED])
def test_as_predictor_response_and_new_rows(held, start):
    steps = [100_001 * i for i in range(40)]
    data = {"t": held([*(start + step for step in steps), None]), "y": [*steps, 5]}
    fit = hf.fit("y ~ t", data)
    assert (fit.nobs, fit.coef[1]) == (40, pytest.approx(1, rel=1e-14))
    np.testing.assert_allclose(fit.predict(data), [*steps, np.nan], atol=1e-6)
    assert hf.fit("t ~ y", data).coef[1] == pytest.approx(1, rel=1e-14)


def test_as_levels_and_groups(held):
    ids = [SIGNED + i % 10 for i in range(60)]
    data = {"id": held([*ids, None]), "y": [*(i % 10 for i in range(60)), 0]}
    fit = hf.fit("y ~ 0 + factor(id)", data)
    assert fit.names == [f"factor(id){each}" for each in ids[:10]]
    assert fit.predict({"id": [SIGNED + 7]}) == pytest.approx([7])
    fits = hf.fit_groups("y ~ 1", data, by="id")
    assert list(fits) == ids[:10]
    assert fits[SIGNED + 3].coef == pytest.approx([3])


def test_as_clusters(held):
    rng, codes = np.random.default_rng(0), [i % 30 for i in range(120)]
    data = {"x": rng.normal(size=121), "y": rng.normal(size=121)}
    long, short = held([*(SIGNED + code for code in codes), None]), [*codes, None]
    fits = [hf.fit("y ~ x", data | {"g": g}, cov=hf.Cluster("g")) for g in (long, short)]
    np.testing.assert_allclose(fits[0].se, fits[1].se, rtol=1e-14)


def test_identifiers_that_pandas_has_rounded_are_refused():
    data = pd.DataFrame({"id": [SIGNED + 100 * (i % 9) for i in range(30)] + [None], "y": 1.0})
    with pytest.raises(hf.DataError, match="Int64"):
        hf.fit("y ~ factor(id)", data)
    assert hf.fit("y ~ factor(n)", {"n": [1e16, 1e17, 1e18] * 2, "y": range(6)}).rank == 3


@pytest.mark.parametrize("term", ["scale(t)", "poly(t, 2)", "ns(t, 3)", "sigmoid(t, 3)"])
def test_a_transform_learns_from_every_digit(term, tmp_path):
    steps = 7 * np.arange(200)
    long, short = ({"t": start + steps, "y": np.sqrt(steps)} for start in (SIGNED, 0))
    fit = hf.fit(f"y ~ {term}", long)
    np.testing.assert_allclose(fit.coef, hf.fit(f"y ~ {term}", short).coef, rtol=1e-11)
    fit.save(tmp_path / "model.json")
    assert (hf.load(tmp_path / "model.json").predict(long) == fit.predict(long)).all()


def computed(text, /, **columns):
    value = evaluate(parse_expression(text), {k: column_of(v, k) for k, v in columns.items()})
    if hasattr(value, "codes"):
        return [None if code < 0 else bool(code) for code in value.codes]
    low = np.zeros_like(value.high) if value.low is None else value.low
    return [int(a) + int(b) for a, b in zip(value.high, low, strict=True)]


integers = st.integers(-(2**64), 2**64) | st.integers(-1000, 1000) | st.integers(-(2**95), 2**95)


@given(st.lists(st.tuples(integers, integers.filter(bool)), min_size=1, max_size=30))
def test_operators_agree_with_pythons_integers(pairs):
    pairs += [(b * 12345 + step, b) for _, b in pairs for step in (-1, 0, 1) if abs(b) < 2**80]
    a, b = map(list, zip(*pairs, strict=True))
    assert computed("a %% b", a=a, b=b) == [x % y for x, y in pairs]
    assert computed("a %/% b", a=a, b=b) == [x // y for x, y in pairs]
    assert computed("pmax(abs(a), b)", a=a, b=b) == [max(abs(x), y) for x, y in pairs]
    assert computed("a + 1 > a & a != a - 1", a=a) == [True] * len(a)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"a == {SIGNED + 1}", [False, True, False, None]),
        (f"a == '{SIGNED}'", [True, False, False, None]),
        (f"a %in% c({SIGNED}, {SIGNED + 2})", [True, False, True, False]),
        (f"a %in% {SIGNED + 1}:{SIGNED + 5}", [False, True, True, False]),
        (f"as.numeric(text) > {SIGNED}", [False, True, True, None]),
        (f"text == {SIGNED + 2}", [False, False, True, None]),
    ],
)
def test_long_literals(text, expected):
    a = [SIGNED, SIGNED + 1, SIGNED + 2, None]
    assert computed(text, a=a, text=[each and str(each) for each in a]) == expected
    assert parse_expression(str(parse_expression(text))) == parse_expression(text)


def test_ordinary_numbers_still_compare_as_floats():
    assert computed("x / 10 == 0.1 & (10 * x * 0.7) %/% 7 == 1", x=[1.0]) == [True]


def test_batches_of_different_types_join_exactly():
    parts = [np.array([SIGNED]), np.array([0.5]), np.array([UNSIGNED]), from_python([-SIGNED, 1.5])]
    joined = python_numbers(np.concatenate(in_one_type(parts)))
    assert joined == [SIGNED, 0.5, UNSIGNED, -SIGNED, 1.5]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([60, None], pa.timestamp("s", "+05:30")), [np.datetime64(60, "s"), "NaT"]),
        (pa.array([60], pa.timestamp("s", "+05:30")).dictionary_encode(), [np.datetime64(60, "s")]),
        (pa.array([Decimal("0.1"), None], pa.decimal256(50, 2)), [0.1, np.nan]),
        (pa.array([Decimal(300)], pa.decimal128(5, -2)), [300]),
        (pa.RunEndEncodedArray.from_arrays([2, 3], [1.5, 4]), [1.5, 1.5, 4]),
    ],
)
def test_arrow_types_that_polars_lacks(values, expected):
    column = column_of(values, "x")
    np.testing.assert_array_equal(column, np.array(expected, column.dtype))


@pytest.mark.parametrize(
    "values",
    [pa.array([(1, 2, 3)], pa.month_day_nano_interval()), pa.array([[1]]), np.ones(1, "m8[M]")],
)
def test_types_that_are_no_numbers_are_refused(values):
    with pytest.raises(hf.DataError, match="column 'x' holds"):
        column_of(values, "x")
