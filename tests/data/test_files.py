import gc
import gzip
import io
import os
import pickle
import sys
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from hatfit.data import lazy, parquet
from hatfit.data.files import read
from hatfit.data.text.chunks import LINE_LIMIT
from hatfit.errors import DataError, OptionError
from tests.data.reading import content

TEXT = "y,g\n1.5,a\n2.5,b\n"
EXPECTED = {"y": [1.5, 2.5], "g": ["a", "b"]}


def test_gzip_open_files_and_standard_input(save, monkeypatch):
    packed = gzip.compress(TEXT.encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    for where in (save(packed, "data.csv.gz"), io.StringIO(TEXT), io.BytesIO(packed), "-"):
        table = read(where)
        assert content(table) == content(table) == EXPECTED


def test_the_copy_of_a_stream_lasts_as_long_as_its_source():
    table = read(io.StringIO(TEXT))
    (path,), source = table.paths, table.select(["y"])
    del table
    assert len(next(source.batches(9))) == 2
    del source
    gc.collect()
    assert not path.exists()


def test_a_glob_matches_columns_by_name_and_names_each_files_lines(save, tmp_path):
    save(TEXT, "1.csv")
    save("g;y\n", "2.csv")
    save("Title\ng,Y\n\nc,4\n", "3.csv")
    table = pickle.loads(pickle.dumps(read(tmp_path / "*.csv")))
    assert content(table) == {"y": [1.5, 2.5, 4], "g": ["a", "b", "c"]}
    source = table.select(["y"])
    assert list(source.batches(9))[-1].place(0) == f"line 4 of {tmp_path / '3.csv'}"
    parts = pickle.loads(pickle.dumps(source.parts()))
    assert [sum(map(len, part.batches(9))) for part in parts] == [2, 0, 1]


def test_decimal_text_is_correctly_rounded(save):
    random = np.random.default_rng(0)
    cells = [
        f"{m}{m}e{e}"
        for m, e in zip(random.integers(1, 2**62, 3000), range(-300, 2700), strict=True)
        if e < 250
    ]
    cells += ["9007199254740993.000000000000000000001", "2.2250738585072011e-308", "0.1"]
    for end in ("\n", " \n"):  # The space sends the cells by the tolerant route.
        assert content(save("x\n" + end.join(cells)))["x"] == list(map(float, cells))


def test_long_integers_keep_their_bits(save):
    values = [1_700_000_000_000_000_001, 1_700_000_000_000_000_002]
    assert content(save("t\n{}\n{}\n".format(*values)))["t"] == values


def test_the_input_comes_back_as_written(save):
    path = save('Title\n,x,code,note,\n0,1.50,007,"a, ""b""",\n\n1,NA,8,,\n')
    ((batch, cells),) = read(path).select(["x"]).batches_with_input()
    assert cells.columns == ["", "x", "code", "note"]
    assert cells.rows() == [("0", "1.50", "007", 'a, "b"'), ("1", "NA", "8", None)]
    np.testing.assert_array_equal(batch.columns["x"], [1.5, np.nan])


def test_the_number_of_rows_is_estimated(save):
    text = "x,y\n" + "".join(f"{i % 997:03},{i * 7919 % 10007:05}\n" for i in range(200_000))
    for path in (save(text), save(gzip.compress(text.encode(), 1), "data.gz")):
        source = read(path).select(["x"])
        estimate = source.expected_rows
        assert estimate == pytest.approx(sum(map(len, source.batches(9))), rel=0.35)
        assert source.expected_rows == estimate  # Blocks are sized by it, at every pass.


def test_parquet(tmp_path):
    one = pl.DataFrame(
        {"Y": [1, 2], "g": ["a", None], "day": [date(2024, 1, 2)] * 2, "z": [[1]] * 2}
    )
    two = pl.DataFrame({"g": [None], "day": [None], "Y": [2.5]})
    one.write_parquet(tmp_path / "1.parquet")
    two.write_parquet(tmp_path / "2.parquet")
    table = read(tmp_path / "*.parquet")
    assert content(table, ["y", "g"]) == {"y": [1, 2, 2.5], "g": ["a", None, None]}
    assert content(table, ["y"], text=["y"]) == {"y": ["1", "2", "2.5"]}
    source = table.select(["day"])
    (_, first), (batch, second) = source.batches_with_input()
    assert (source.rows, batch.columns["day"].dtype) == (3, "datetime64[D]")
    assert batch.place(0) == f"row 1 of {tmp_path / '2.parquet'}"
    assert first.equals(one)
    assert second.columns == one.columns
    pl.DataFrame({"Y": ["a"]}).write_parquet(tmp_path / "3.parquet")
    with pytest.raises(DataError, match=r"numbers in .*1.parquet, but text in .*3.parquet"):
        content(tmp_path / "*.parquet", ["Y"])


@pytest.mark.parametrize("at_once", [800, 8000, 8008])
@pytest.mark.parametrize("group", [77, 400, 1000])
def test_a_long_parquet_file_is_read_in_order_across_windows(tmp_path, monkeypatch, at_once, group):
    monkeypatch.setattr(lazy, "_BATCH_CELLS", 80)
    monkeypatch.setattr(parquet, "_WINDOW_CELLS", at_once)
    pl.DataFrame({"x": range(1000)}).write_parquet(tmp_path / "data", row_group_size=group)
    assert content(tmp_path / "data") == {"x": list(range(1000))}


def test_a_workbook_keeps_every_digit_and_names_its_rows(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        book.add_worksheet("empty")
        book.add_worksheet("notes").write("A1", "About x")
        sheet = book.add_worksheet("data")
        sheet.write("B2", "Title")
        sheet.write_row("B4", ["x", "day", "at", "ok", "g", "bad"])
        sheet.write_row("B5", [1 / 3, date(2024, 1, 2), datetime(2024, 1, 2), True, "007", 1])
        sheet.write_row("B7", [1e-20, date(2024, 1, 3), datetime(2024, 1, 2, 6), False, "8", "?!"])
    assert content(path, ["x", "day", "at", "ok", "g"]) == {
        "x": [1 / 3, 1e-20],
        "day": [date(2024, 1, 2), date(2024, 1, 3)],
        "at": [datetime(2024, 1, 2), datetime(2024, 1, 2, 6)],
        "ok": ["TRUE", "FALSE"],
        "g": ["007", "8"],
    }
    with pytest.raises(DataError, match="row 7 of sheet 'data'"):
        content(read(path, sheet=2))
    with pytest.raises(DataError, match="Its sheets are: 'empty', 'notes', 'data'"):
        content(read(path, sheet="other"))


@pytest.mark.parametrize("kind", ["gzip", "parquet", "excel"])
def test_half_a_binary_file_is_refused(save, kind):
    whole = io.BytesIO(gzip.compress(TEXT.encode()) if kind == "gzip" else b"")
    if kind != "gzip":
        getattr(pl.DataFrame(EXPECTED), f"write_{kind}")(whole)
    with pytest.raises(DataError, match=r"cut off|cannot be read"):
        content(save(whole.getvalue()[:-15]))


def test_a_line_past_the_limit_is_refused(save):
    assert content(save(f"x,g\n1,{'a' * (LINE_LIMIT - 10)}\n2,b\n"), ["x"]) == {"x": [1, 2]}
    with pytest.raises(DataError, match=r"line 3 of .* longer than the limit of 4 MiB"):
        content(save(f"x,g\n1,a\n2,{'a' * 3 * LINE_LIMIT}"), ["x"])
    with pytest.raises(DataError, match="limit of 100,000 columns"):
        content(save("x," * 200_000), ["x"])


def test_a_quote_that_never_closes_does_not_swallow_a_large_file(save):
    with pytest.raises(DataError, match="quote opens in line 20002"):
        content(save("x,g\n" + f"1,{'a' * 20}\n" * 20_000 + '2,"' + f"3,{'b' * 999}\n" * 20_000))


def test_a_missing_file_suggests_its_neighbour(save, tmp_path):
    save(TEXT, "penguins.csv")
    with pytest.raises(DataError, match=r"Did you mean .*penguins.csv"):
        read(tmp_path / "pinguins.csv")
    with pytest.raises(DataError, match="is a folder"):
        read(tmp_path)


@pytest.mark.parametrize(
    "option",
    [
        {"separator": ";;"},
        {"decimal": ";"},
        {"decimal": ",", "thousands": ","},
        {"encoding": "rot13"},
        {"skip": -1},
        {"text": 3},
        {"sheet": "data"},
    ],
)
def test_invalid_options_are_refused(save, option):
    with pytest.raises(OptionError, match=list(option)[-1]):
        content(read(save(TEXT), **option))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_small_file_is_parsed_again_once_its_bytes_change(tmp_path, kind):
    path = tmp_path / f"data.{kind}"
    getattr(pl.DataFrame({"y": [1.5, 2.5]}), f"write_{kind}")(path)
    source, before = read(path).select(["y"]), path.stat()
    assert next(source.batches(10)).columns["y"].tolist() == [1.5, 2.5]
    getattr(pl.DataFrame({"y": [1.5, 7.5]}), f"write_{kind}")(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert next(source.batches(10)).columns["y"].tolist() == [1.5, 7.5]
