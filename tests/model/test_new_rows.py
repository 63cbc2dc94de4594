from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import hatfit as hf

X = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [2.0, 3.0]])
Y = 1 + X @ [2, 10]
TABLE = {"a": X[:, 0], "b": X[:, 1], "g": list("uvuv"), "y": Y}
DAYS = np.arange("2024-01-01", "2024-01-05", dtype="datetime64[D]")


@pytest.mark.parametrize("stored", [np.asarray, csr_array])
@pytest.mark.parametrize(
    "new",
    [
        [1, 2],
        [[1, 2]],
        {"x2": 2, "x1": 1},
        [{"x2": 2, "x1": 1}],
        csr_array([[1, 2]]),
        pd.DataFrame([[1, 2]]),
        pd.DataFrame({"x2": [2], "note": ["n"], "x1": [1]}),
        pd.Series({"x2": 2, "x1": 1}),
        pd.Series([1, 2]),
        pl.DataFrame({"p": [1], "q": [2.0]}),
        pl.LazyFrame({"x2": [2], "x1": [1]}),
        pa.table({"p": [1], "q": [2.0]}),
    ],
)
def test_an_array_model_takes_a_row_in_any_form(stored, new):
    fit = hf.fit(stored(X), Y)
    assert fit.predict(new).tolist() == fit.interval(new)["fit"].to_list() == [23]


def test_an_array_model_reads_a_file_by_its_names(tmp_path):
    (tmp_path / "new.csv").write_text("x2,x1\n2,1\n,1\n")
    assert_array_equal(hf.fit(X, Y).predict(tmp_path / "new.csv"), [23, np.nan])


def test_a_row_of_a_pandas_frame_is_matched_by_name():
    frame = pd.DataFrame(TABLE)[["g", "b", "y", "a"]]
    for fit in hf.fit("y ~ a + b", frame), hf.fit(frame[["a", "b"]], frame["y"]):
        assert fit.predict(frame.iloc[3]).tolist() == [35]


@pytest.mark.parametrize("new", [3, np.float32(3), [3], [[3]], np.array([[3]]), pl.Series([3])])
def test_one_input_needs_no_table(new):
    line = {"x": [0, 1, 2], "y": [1, 3, 5]}
    fits = [hf.fit(line["x"], line["y"]), hf.fit(pl.DataFrame(line), "y"), hf.fit("y ~ x", line)]
    assert [fit.predict(new).tolist() for fit in fits] == [[7]] * 3


@pytest.mark.parametrize(
    "new", [[], {"a": [], "g": []}, pd.DataFrame(TABLE)[:0], pl.DataFrame(TABLE)[:0]]
)
def test_no_rows_give_no_predictions(new):
    fit = hf.fit("y ~ a + g", TABLE)
    assert fit.predict(new).shape == (0,)
    assert fit.interval(new, "prediction").shape == (0, 5)
    assert fit.design(new).shape == (0, 3)
    assert hf.fit(X, Y).predict([]).shape == (0,)


@pytest.mark.parametrize("formula", ["y ~ log(a + 1) + g", 'y ~ a + I(g == "u")'])
@pytest.mark.parametrize("name", ["a", "g"])
@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Float64])
def test_a_column_with_no_value_gives_nan_whatever_its_type(formula, name, dtype):
    new = pl.DataFrame(TABLE).with_columns(pl.lit(None, dtype).alias(name))
    assert np.isnan(hf.fit(formula, TABLE).predict(new)).sum() == 4


@pytest.mark.parametrize("new", [{"other": [1, 2]}, pd.DataFrame({"list": [[1], [2]]}), [7, 8]])
def test_a_model_with_no_inputs_predicts_for_each_row(new):
    fit = hf.fit("y ~ 1", TABLE)
    assert fit.predict(new).tolist() == [Y.mean()] * 2
    assert_allclose(fit.interval(new)["se"], Y.std(ddof=1) / 2)


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
@pytest.mark.parametrize(
    ("new", "days"),
    [(date(2024, 1, 11), 10), (datetime(2024, 1, 2, 12), 1.5), ("2024-01-03", 2), (None, np.nan)],
)
def test_dates_and_times_stand_for_each_other(unit, new, days):
    times = DAYS.astype(f"datetime64[{unit}]")
    for fit in hf.fit("y ~ x", {"x": times, "y": range(4)}), hf.fit(times, range(4)):
        table = fit.interval({"x": [new]})
        assert_allclose(table["fit"], [days], rtol=1e-14)
        assert table["extrapolated"][0] == (days > 3)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (None, "fit.fitted"),
        ([[1, 2]], "a table or a dict with the columns 'a', 'g'"),
        ({"a": [1]}, "no column 'g'"),
        ({"a": [1], "g": ["w"]}, "level 'w'"),
        ({"a": ["one"], "g": ["u"]}, "holds text"),
        ({"a": DAYS, "g": "u"}, "fitted without"),
    ],
)
def test_unsuitable_rows_are_explained(new, message):
    with pytest.raises(hf.DataError, match=message):
        hf.fit("y ~ a + g", TABLE).predict(new)


def test_the_wrong_number_of_columns_is_refused():
    with pytest.raises(hf.DataError, match=r"3 column.*fitted to 2"):
        hf.fit(X, Y).predict(pd.DataFrame(np.ones((2, 3))))


def test_many_rows_come_back_in_order():
    new = np.random.default_rng(0).integers(-99, 99, (1_200_000, 2))
    assert_array_equal(hf.fit(X, Y).predict(new), 1 + new @ [2, 10])
