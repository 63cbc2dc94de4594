import io
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hatfit.data.columns import column_of
from hatfit.data.containers import is_table
from hatfit.data.frames import make_table
from hatfit.data.tables import open_table
from hatfit.errors import DataError
from tests.data.reading import content, values_of

DATA = {
    "x": [1.5, None, -2.0],
    "n": [1, 2, None],
    "g": ["b", None, "a"],
    "ok": [True, False, None],
    "day": [date(2024, 2, 29), None, date(1969, 12, 31)],
}
EXPECTED = DATA | {"ok": ["TRUE", "FALSE", None]}
TABLES = {
    "dict": dict,
    "records": lambda d: [dict(zip(d, row, strict=True)) for row in zip(*d.values(), strict=True)],
    "pandas": pd.DataFrame,
    "nullable pandas": lambda d: pd.DataFrame(d).convert_dtypes(),
    "pandas objects": lambda d: pd.DataFrame(d, dtype=object),
    "pandas on Arrow": lambda d: pa.table(d).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "record batch": pa.record_batch,
    "arrow stream": lambda d: pa.table(d).to_reader(),
}


def first_column(data, name="x"):
    return next(open_table(data).select([name]).batches(1000)).columns[name]


@pytest.mark.parametrize("repeats", [1, 100])
@pytest.mark.parametrize("kind", TABLES)
def test_every_library_gives_the_same_columns(kind, repeats):
    table = TABLES[kind]({name: values * repeats for name, values in DATA.items()})
    assert is_table(table)
    assert content(table, rows=7) == {name: v * repeats for name, v in EXPECTED.items()}


@pytest.mark.parametrize(
    "data", [np.ones((2, 2)), [1, 2], [[1, 2]], [], pl.Series([1]), pd.Series({"read": 1}), 3.0]
)
def test_arrays_and_series_are_not_tables(data):
    assert not is_table(data)
    with pytest.raises(DataError, match="no named columns"):
        open_table(data)


def test_paths_open_files_and_structured_arrays_are_tables():
    records = np.array([(1.0, "a")], [("x", float), ("g", "U1")])
    assert all(map(is_table, ["a.csv", io.BytesIO(), records]))
    assert content(records) == {"x": [1.0], "g": ["a"]}


def test_a_single_value_stands_for_every_row():
    assert content({"x": np.float32(1), "g": "ab"}) == {"x": [1], "g": ["ab"]}
    assert content({"x": range(2), "g": "ab"}) == {"x": [0, 1], "g": ["ab", "ab"]}


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize(
    "make", [dict, lambda d: pd.DataFrame(d, copy=False), pl.DataFrame, pa.table]
)
def test_numbers_keep_their_type_and_their_memory(make, dtype):
    values = np.arange(100, dtype=dtype)
    column = first_column(make({"x": values}))
    assert column.dtype == dtype
    assert np.shares_memory(column, values)


def test_a_column_in_several_chunks_is_not_copied():
    one, two = np.arange(10.0), np.arange(10.0)
    for table in (
        pl.concat([pl.DataFrame({"x": one}), pl.DataFrame({"x": two})], rechunk=False),
        pa.table({"x": pa.chunked_array([one, two])}),
    ):
        _, second = open_table(table).select(["x"]).batches(10)
        assert np.shares_memory(second.columns["x"], two)


@pytest.mark.parametrize(
    "make", [pl.Series, pd.Series, lambda v: pl.Series(v, dtype=pl.Categorical)]
)
def test_a_rare_level_in_a_long_column_is_found(make):
    values = ["a", "b", None] * 200_000 + ["c"]
    values[1234] = "rare"
    labels = column_of(make(values), "g")
    assert np.array([*labels.levels, None])[labels.codes].tolist() == values


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical(["hi", None, "lo"], ["lo", "hi"]),
        pl.Series(["hi", None, "lo"], dtype=pl.Enum(["lo", "hi"])),
        pa.array(pd.Categorical(["hi", None, "lo"], ["lo", "hi"], ordered=True)),
    ],
)
def test_a_declared_order_of_levels_is_kept(values):
    labels = column_of(values, "g")
    assert (labels.levels, labels.declared, labels.codes.tolist()) == (
        ("lo", "hi"),
        True,
        [1, -1, 0],
    )


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([Decimal("0.1"), 2, pd.NA, Decimal("NaN")], [0.1, 2, None, None]),
        (pl.Series([Decimal("0.1234567890123456789")]), [0.1234567890123456789]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (np.ma.array(["a", "b"], mask=[1, 0]), [None, "b"]),
        ([2**53 + 1], [2**53 + 1]),
        ([1e30], [1e30]),
        (pd.Categorical([4.0, 6.5]), ["4", "6.5"]),
        ([timedelta(1), pd.NaT], [timedelta(1), None]),
        (["NA", float("nan")], ["NA", None]),
    ],
)
def test_less_usual_values(values, expected):
    assert values_of(column_of(values, "x")) == expected


@pytest.mark.parametrize(
    "make",
    [list, pd.Series, lambda v: pl.Series(v).dt.convert_time_zone("Asia/Tokyo")],
)
def test_times_in_a_zone_become_utc(make):
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC).astimezone(timezone(timedelta(hours=9)))
    assert column_of(make([noon]), "t")[0] == np.datetime64("2024-01-01T12:00")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 2, "3 g"]}, "mixes numbers with text: row 2 holds '3 g'"),
        (pd.DataFrame({"x": [1.0] * 99 + ["?"]}), "row 99"),
        ({"x": np.array([1j])}, "complex"),
        ({"x": [1j]}, "complex"),
        ({"x": [[1, 2], [3]]}, "list"),
        ({"x": np.ones((2, 2))}, "nested"),
        (pl.DataFrame({"x": [[1]]}), "List"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "2 columns named 'x'"),
        ({"x": [1, 2], "y": [1]}, "differ in length"),
    ],
)
def test_unusable_columns_are_refused(data, message):
    with pytest.raises(DataError, match=message):
        content(data)


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_unused_columns_are_ignored_and_misspelt_ones_suggested(make):
    table = make({"mass": [1.0], "nested": [[1, 2]]})
    assert content(table, ["mass"]) == {"mass": [1.0]}
    with pytest.raises(DataError, match="Did you mean 'mass'"):
        content(table, ["mas"])


def test_results_carry_the_index_of_pandas_rows():
    source = open_table(pd.DataFrame({0: [1, 2, 3]}, index=list("abc"))).select(["0"])
    table = make_table({"fit": np.ones(2)}, pandas=True, index=source.index(np.array([0, 2])))
    assert table["fit"].to_dict() == {"a": 1, "c": 1}


def test_a_dict_imports_no_frame_library():
    code = (
        "import sys; from hatfit.data.tables import open_table;"
        "list(open_table({'x': 1, 'g': ['a']}).select(['x', 'g']).batches(1));"
        "sys.exit('polars' in sys.modules or 'pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
