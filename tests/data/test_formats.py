"""Each format gives the columns of the frame that was saved in it."""

import bz2
import io
import lzma
import pickle
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pyreadstat
import pytest
import xlsxwriter

import hatfit as hf
from hatfit.data.files import read
from hatfit.data.integers import python_numbers
from hatfit.errors import DataError
from tests.data.reading import content

PLAIN = pd.DataFrame({"y": [1.5, None, 4.0], "g": ["a", "b", "a"]})
EXPECTED = {"y": [1.5, None, 4], "g": ["a", "b", "a"]}
WRITERS = {
    "bz2": lambda path: path.write_bytes(bz2.compress(PLAIN.to_csv(index=False).encode())),
    "xz": lambda path: path.write_bytes(lzma.compress(PLAIN.to_csv(index=False).encode())),
    "parquet": PLAIN.to_parquet,
    "feather": PLAIN.to_feather,
    "polars' arrow": pl.from_pandas(PLAIN).write_ipc,
    "arrow stream": pl.from_pandas(PLAIN).write_ipc_stream,
    "old stata": lambda path: PLAIN.to_stata(path, write_index=False),
    "stata": lambda path: PLAIN.to_stata(path, write_index=False, version=118),
    "spss": lambda path: pyreadstat.write_sav(PLAIN, path),
    "compressed spss": lambda path: pyreadstat.write_sav(PLAIN, path, compress=True),
    "portable spss": lambda path: pyreadstat.write_por(PLAIN, path),
    "sas transport": lambda path: pyreadstat.write_xport(PLAIN, path),
}


def levels(data, name):
    return next(read(data).select([name]).batches(9)).columns[name].levels


@pytest.mark.parametrize("kind", WRITERS)
def test_a_format_is_told_from_the_content(tmp_path, kind):
    WRITERS[kind](path := tmp_path / "da[t]a")
    assert (
        content(path, ["y", "g"]) == content(io.BytesIO(path.read_bytes()), ["y", "g"]) == EXPECTED
    )
    assert content(read(path, na=[4, "b"]), ["y", "g"]) == {
        "y": [1.5, None, None],
        "g": ["a", None, "a"],
    }
    (part,) = pickle.loads(pickle.dumps(read(path).select(["y"]).parts()))
    ((batch, cells),) = part.batches_with_input()
    assert (len(batch), cells.shape) == (3, (3, 2))


@pytest.mark.parametrize("kind", ["bz2", "xz", "feather", "stata", "spss"])
def test_a_file_that_is_cut_off_is_refused(tmp_path, kind):
    WRITERS[kind](path := tmp_path / "data")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(DataError, match="cut off"):
        content(path)


class TestFromPandas:
    frame = pd.DataFrame(
        {
            "y": [1.0, 4, 2, 8, 5, 7, 3, 9, 6, 1, 2, 4],
            "cyl": pd.Categorical([4, 6, 10] * 4),
            "dose": pd.Categorical(["mid", "low"] * 6, ["low", "none", "mid"], ordered=True),
            "site": pd.Categorical(list("aaabbbbbaaab"), ["b", "a"]),
            "month": pd.period_range("2020-01", periods=12, freq="M"),
        },
        index=[7, 3, 9, 1, 0, 4, 2, 8, 6, 5, 20, 11],
    )

    @pytest.mark.parametrize("kind", ["parquet", "feather"])
    @pytest.mark.parametrize("index", [None, "id"])
    @pytest.mark.parametrize("dropped", [[], ["month"]])
    def test_the_file_equals_the_frame(self, tmp_path, kind, index, dropped):
        frame = self.frame.rename_axis(index).drop(columns=dropped)
        getattr(frame, f"to_{kind}")(path := tmp_path / "data")
        fit, expected = hf.fit("y ~ .", path), hf.fit("y ~ .", frame)
        assert fit.names == expected.names
        assert fit.coef == pytest.approx(expected.coef, rel=1e-13)
        assert not index or content(path, [index])[index] == list(frame.index)

    def test_intervals_are_labels(self, tmp_path):
        pd.DataFrame({"band": pd.interval_range(0, 2)}).to_parquet(tmp_path / "data")
        assert content(tmp_path / "data") == {"band": ["(0, 1]", "(1, 2]"]}

    @pytest.mark.parametrize("pattern", ["", "*/*/*.parquet"])
    def test_a_partitioned_folder_equals_the_frame(self, tmp_path, pattern):
        frame = self.frame.drop(columns="month")
        frame = frame.assign(year=[9, 10, 10, 11] * 3, g=list("ab/ab/a/bb/a"))
        frame.to_parquet(tmp_path, partition_cols=["year", "g"])
        (tmp_path / "_SUCCESS").touch()
        fit, expected = hf.fit("y ~ .", tmp_path / pattern), hf.fit("y ~ .", frame)
        assert fit.names == expected.names
        assert fit.coef == pytest.approx(expected.coef, rel=1e-12)


class TestFolders:
    def test_keys_of_text_files_have_types(self, tmp_path):
        for k, day in ((10, "2024-01-02"), (9, "__HIVE_DEFAULT_PARTITION__")):
            (folder := tmp_path / f"k={k}" / f"day={day}" / "code=007").mkdir(parents=True)
            (folder / "part-0.csv").write_text(f"y\n{k}.5\n")
        assert content(tmp_path) == {
            "y": [9.5, 10.5],
            "k": [9, 10],
            "day": [None, date(2024, 1, 2)],
            "code": ["007", "007"],
        }
        assert content(tmp_path, ["k"], text=["k"]) == {"k": ["9", "10"]}

    def test_parts_are_read_in_the_order_of_their_numbers(self, tmp_path):
        for k in range(12):
            pl.DataFrame({"k": [k]}).write_parquet(tmp_path / f"part.{k}.parquet")
        assert content(tmp_path) == {"k": list(range(12))}
        (tmp_path / "_delta_log").mkdir()
        with pytest.raises(DataError, match="deleted rows"):
            read(tmp_path)


@pytest.mark.parametrize("write", [pyarrow.parquet.write_table, pyarrow.feather.write_feather])
class TestTypesThatPolarsLacks:
    def test_they_are_read(self, tmp_path, write, capfd):
        table = pa.table(
            {
                "x": [1],
                "at": pa.array([3600], pa.timestamp("s", "+05:30")),
                "wide": pa.array([Decimal("0.10")], pa.decimal256(50, 2)),
                "nested": [[1]],
            }
        )
        write(table, path := tmp_path / "data")
        assert content(path, ["x"]) == {"x": [1]}
        assert content(path, ["at", "wide"]) == {"at": [datetime(1970, 1, 1, 1)], "wide": [0.1]}
        with pytest.raises(DataError, match="'nested'"):
            content(path)
        assert not capfd.readouterr().err


def test_a_lazy_query_of_such_a_type_gives_a_data_error(tmp_path):
    wide = pa.array([Decimal(1)], pa.decimal256(50, 2))
    pyarrow.parquet.write_table(pa.table({"x": wide}), tmp_path / "data")
    with pytest.raises(DataError, match="the file's path"):
        content(pl.scan_parquet(tmp_path / "data"))


class TestLongIntegers:
    @staticmethod
    def numbers(path):
        batches = read(path).select(["t"]).batches(9)
        return [v if v == v else None for b in batches for v in python_numbers(b.columns["t"])]

    @pytest.mark.usefixtures("small_chunks")
    @pytest.mark.parametrize("early", [[], [1] * 200, [None] * 200])
    @pytest.mark.parametrize("late", [[2**62 + 1, None, 2**62 + 3], [2**64 - 1, None, -1]])
    def test_in_text(self, save, early, late):
        cells = ["NA" if value is None else value for value in early + late]
        assert self.numbers(save("t,k\n" + "".join(f"{c},1\n" for c in cells))) == early + late

    def test_in_parquet(self, tmp_path):
        values = [2**62 + 1, None, 2**62 + 3]
        pl.DataFrame({"t": values}).write_parquet(tmp_path / "data")
        assert self.numbers(tmp_path / "data") == values


class TestStatisticalFiles:
    @pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
    def test_labels_dates_and_missing_values(self, tmp_path, write):
        special = "a" if write is pyreadstat.write_dta else 8
        frame = pd.DataFrame(
            {
                "size": [3, 1, special, 2],
                "score": [1, 2, 5, 5],
                "day": [date(2024, 1, k) for k in (1, 2, 3, 4)],
                "note": ["a", "", "b", "b"],
            }
        )
        labels = {"size": {1: "small", 2: "medium", 3: "large"}, "score": {1: "poor", 5: "good"}}
        option = "missing_user_values" if special == "a" else "missing_ranges"
        write(
            frame,
            path := tmp_path / "data",
            variable_value_labels=labels,
            **{option: {"size": [special]}},
        )
        assert content(path) == {
            "size": ["large", "small", None, "medium"],
            "score": [1, 2, 5, 5],
            "day": list(frame.day),
            "note": ["a", None, "b", "b"],
        }
        assert levels(path, "size") == ("small", "medium", "large")
        assert content(read(path, numbers="size"))["size"] == [3, 1, None, 2]
        assert content(read(path, text="score"))["score"] == ["poor", "2", "good", "good"]

    def test_an_undeclared_code_for_missing(self, tmp_path):
        pyreadstat.write_sav(pd.DataFrame({"x": [1, -99, 2, -99]}), path := tmp_path / "data")
        with pytest.raises(DataError, match=r"first in row 2 .*\n.*na='-99'"):
            content(path)
        assert content(read(path, na="-99")) == {"x": [1, None, 2, None]}

    def test_the_extra_is_named_if_it_is_absent(self, tmp_path, monkeypatch):
        PLAIN.to_stata(tmp_path / "data")
        monkeypatch.setitem(sys.modules, "pyreadstat", None)
        with pytest.raises(DataError, match=r"hatfit\[formats\]"):
            content(tmp_path / "data")


class TestWorkbooks:
    def test_a_hidden_sheet_is_read_only_by_name(self, tmp_path):
        with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
            old, new = book.add_worksheet("old"), book.add_worksheet("new")
            old.write_row(0, 0, ["x", "z"])
            old.write_row(1, 0, [1, 1])
            new.write_column(0, 0, ["x", 2])
            new.activate()
            old.hide()
        assert content(path) == {"x": [2]}
        with pytest.raises(DataError, match="sheet='old'"):
            content(path, ["z"])
        assert content(read(path, sheet="old"), ["x"]) == {"x": [1]}

    @pytest.mark.parametrize("date_1904", [False, True])
    @pytest.mark.parametrize(
        ("form", "hours"),
        [("h:mm", [0, 5.5, 24]), ("[h]:mm", [30, 24 * 60, 2000.25]), ("[h]:mm", [-3, 1])],
    )
    def test_clock_times_and_durations_are_spans(self, tmp_path, form, hours, date_1904):
        with xlsxwriter.Workbook(path := tmp_path / "book.xlsx", {"date_1904": date_1904}) as book:
            sheet = book.add_worksheet()
            sheet.write_row("B3", ["t", "day"])
            sheet.write_column("B4", [h / 24 for h in hours], book.add_format({"num_format": form}))
            days = [date(1905, 1, 1 + k) for k in range(len(hours))]
            sheet.write_column("C4", days, book.add_format({"num_format": "yyyy-mm-dd"}))
        assert content(path) == {"t": [timedelta(hours=h) for h in hours], "day": days}


def test_durations_as_pandas_writes_them():
    spans = [timedelta(hours=-3), timedelta(days=2, seconds=0.5)]
    assert content(io.StringIO(pd.DataFrame({"t": spans}).to_csv())) == {"t": spans}
