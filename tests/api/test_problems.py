"""What X and y may be, and that each form gives the same numbers."""

from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from hatfit.api.options import RowOptions, engine_of
from hatfit.api.problems import array_model
from hatfit.sklearn import LinearRegression

K = np.arange(200)
TICKS = 1_700_000_000 * 10**9 + 1001 * K  # As floats, they are rounded to multiples of 256.
MIXED = {"t": TICKS, "s": np.sin(K)}
TABLES = [dict, pd.DataFrame, pl.DataFrame, pa.table]


def listed(columns):
    return [list(row) for row in zip(*(each.tolist() for each in columns.values()), strict=True)]


def objects(columns):
    return np.array(listed(columns), object)


def nullable(columns):
    return pd.DataFrame(columns).convert_dtypes()


@pytest.mark.parametrize("form", [*TABLES, nullable, pl.LazyFrame, listed, objects])
def test_large_integers_keep_their_digits_beside_floats(form):
    assert_allclose(hf.fit(K, form(MIXED)).coef[0, 1], 1001, rtol=1e-14)
    fit = hf.fit(form(MIXED), 1001 * K)
    assert_allclose(fit.coef[1], 1, rtol=1e-14)
    assert_allclose(fit.predict(form(MIXED)), 1001 * K, atol=1e-6)


@pytest.mark.parametrize("form", TABLES)
def test_a_model_of_an_array_reads_large_integers_from_a_table(form):
    fit = hf.fit(np.column_stack([TICKS, K % 3]), 1001 * K)
    assert_allclose(fit.predict(form({"x1": TICKS, "x2": K % 3 * 1.0})), 1001 * K, atol=1e-6)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, nullable, listed, objects])
def test_estimators_keep_large_integers_too(form):
    model = LinearRegression().fit(form(MIXED), 1001 * K)
    assert_allclose(model.coef_[0], 1, rtol=1e-14)
    assert_allclose(model.predict(form(MIXED)), 1001 * K, atol=1e-6)
    assert_allclose(LinearRegression().fit(K[:, None], form(MIXED)).coef_[0], 1001, rtol=1e-14)


def test_masked_integers_keep_their_digits():
    fit = hf.fit(np.ma.array(TICKS, mask=K == 3), 1001 * K, missing="drop")
    assert (fit.nobs, fit.coef[1]) == (199, pytest.approx(1, rel=1e-14))


@pytest.mark.parametrize("form", TABLES)
def test_booleans_in_x_are_zeros_and_ones(form, tmp_path):
    truths = {name: np.repeat(list("abc"), 2) == name for name in "abc"}
    numbers = {name: column.astype(int) for name, column in truths.items()}
    fit = hf.fit(form(truths), [1, 3, 4, 6, 8, 10], intercept=False)
    assert (fit.names, fit.coef.tolist()) == (["a", "b", "c"], [2, 5, 9])
    fit.save(tmp_path / "model.json")
    for model in fit, hf.load(tmp_path / "model.json"):
        for new in form(truths), form(numbers), np.column_stack(list(truths.values())):
            assert model.predict(new).tolist() == [2, 2, 5, 5, 9, 9]
    assert not fit.interval(form(truths))["extrapolated"].any()
    assert hf.fit(form(numbers), range(6)).predict(form(truths)).round(9).tolist()[1] == 0.5


def test_a_model_saved_with_a_boolean_as_a_factor_keeps_its_meaning():
    fit = hf.load(Path(__file__).with_name("boolean_factor.json"))  # Written by version 0.1.0.
    X = np.column_stack([np.ones(12), K[:12] % 2 == 0, K[:12]])
    assert fit.names == ["(Intercept)", "bTRUE", "x"]
    expected = X @ np.linalg.lstsq(X, np.sin(K[:12]))[0]
    assert_allclose(fit.predict({"b": X[:, 1] > 0, "x": X[:, 2]}), expected)


def test_responses_cannot_mix_times_with_numbers():
    with pytest.raises(hf.DataError, match="cbind"):
        hf.fit(K, {"day": K.astype("datetime64[D]"), "s": np.sin(K)})


def test_a_missing_boolean_drops_its_row_and_a_formula_keeps_rs_names():
    data = {"b": [True, False, None, True, False], "y": [5, 1, 9, 7, 3]}
    fit = hf.fit(data, "y")
    assert (fit.names[1], fit.nobs, fit.coef.tolist()) == ("b", 4, [2, 4])
    assert hf.fit("y ~ b", data).names[1] == "bTRUE"


@pytest.mark.parametrize("spelt", [str, lambda path: path])
def test_a_list_of_paths_is_data(tmp_path, spelt):
    (tmp_path / "a.csv").write_text("x,y\n1,3\n2,5\n")
    (tmp_path / "b.csv").write_text("x,y\n3,7\n")
    paths = [spelt(tmp_path / "a.csv"), spelt(tmp_path / "b.csv")]
    for fit in hf.fit("y ~ x", paths), hf.fit(paths, "y"):
        assert fit.predict(paths).tolist() == [3, 5, 7]
    assert hf.fit("y ~ g", {"g": ["u", "v"], "y": [1, 2]}).predict(["v", "u"]).tolist() == [2, 1]


def test_the_advice_for_complex_numbers_gives_the_least_squares_answer():
    rng = np.random.default_rng(0)
    X, y = (rng.normal(size=s) + 1j * rng.normal(size=s) for s in [(9, 2), 9])
    with pytest.raises(hf.DataError, match="If X is real"):
        hf.fit(X.real, y)
    with pytest.raises(hf.DataError, match=r"np\.block"):
        hf.fit(X, y)
    real = np.block([[X.real, -X.imag], [X.imag, X.real]])
    coef = hf.fit(real, np.r_[y.real, y.imag], intercept=False).coef
    assert_allclose(coef[:2] + 1j * coef[2:], np.linalg.lstsq(X, y)[0])


def test_an_arrow_table_from_pandas_equals_the_frame():
    frame = pd.DataFrame({"y": np.sin(K), "cyl": pd.Categorical([8, 4, 6, 4] * 50, [8, 4, 6])})
    frame = frame.assign(dose=pd.Categorical(np.where(K % 3, "low", "high"), ["low", "high"]))
    frame = frame[frame.y > -0.9]
    fit, expected = hf.fit("y ~ .", pa.table(frame)), hf.fit("y ~ .", frame)
    assert fit.names == expected.names
    assert_array_equal(fit.coef, expected.coef)


def test_a_categorised_dask_frame():
    table = pd.DataFrame({"x": K**0.5, "g": list("abcd") * 50, "id": 1, "y": np.sin(K)})
    frame, expected = dd.from_pandas(table, 4).categorize(["g"]), hf.fit("y ~ g + x", table)
    for fit in hf.fit("y ~ g + x", frame), hf.fit(frame[["g", "x"]], frame.y):
        assert_allclose(fit.coef, expected.coef)
    assert_allclose(hf.fit("y ~ g + x", frame[frame.id > 0]).coef, expected.coef)
    assert_allclose(hf.fit({"g": frame.g, "x": table.x}, frame.y).coef, expected.coef)
    assert_allclose(expected.predict(frame).compute(), expected.fitted)


def test_a_failing_dask_task_is_a_data_error():
    broken = da.from_delayed(dask.delayed(np.load)("no such file.npy"), (200,), float)
    for x, y in (broken, K), (K, broken):
        with pytest.raises(hf.DataError, match=r"Dask could not compute.*no such file"):
            hf.fit(x, y)


def test_a_delayed_value_is_refused():
    for arguments in ("y ~ x", dask.delayed(MIXED)), (dask.delayed(K), K), (K, dask.delayed(K)):
        with pytest.raises(hf.DataError):
            hf.fit(*arguments)


def opened(y, weights=None, missing=None):
    options = RowOptions.of(engine_of(None, None), weights, None, missing, separate=True)
    return array_model(K[:4], y, None, True, options)


def test_an_array_of_responses_costs_nothing_for_each():
    design = opened(np.broadcast_to(1.0, (4, 10**9))).design
    assert (design.size, design.title) == (10**9 + 2, "Y ~ x")
    assert design.of_responses(slice(10**8, 10**8 + 1)).title == "y100000001 ~ x"


@pytest.mark.parametrize("chosen", [slice(1, 2), slice(1, 5, 2), np.array([4, 0])])
def test_the_design_of_some_responses_reads_their_columns_and_weights(chosen):
    Y = np.arange(24.0).reshape(4, 6)
    problem = opened(Y, Y + 1)
    design = problem.design.of_responses(slice(1, None)).of_responses(chosen)
    block, expected = design.block(problem.rows.head), Y[:, 1:][:, chosen]
    assert_array_equal(block.in_full()[:, 2:], expected)
    assert_array_equal(block.weights.reshape(4, -1), expected + 1)
    assert design.response_names[:] == tuple(f"y{k + 1:.0f}" for k in expected[0])
    assert design.separate == (expected.shape[1] > 1)


def test_weights_for_each_response_must_match_the_responses():
    Y = pd.DataFrame({"a": K[:4], "b": K[:4] + 1})
    with pytest.raises(hf.DataError, match="3 columns, but the model has 2"):
        opened(Y, np.ones((4, 3)))
    with pytest.raises(hf.DataError, match="in another order"):
        opened(Y, Y[["b", "a"]])
