"""Files that parse but mislead are refused with a remedy that works, and their look-alikes pass."""

import io

import numpy as np
import pytest

import hatfit as hf
from hatfit.data.files import read
from hatfit.errors import DataError, OptionError
from tests.data.reading import content


def column(values, name="x"):
    return f"k,{name}\n" + "".join(f"{k},{value}\n" for k, value in enumerate(values))


class TestQuotes:
    @pytest.mark.parametrize("other", ["rod", '"a, b"', '"two\nlines"'])
    @pytest.mark.parametrize("place", [0, 1, 2])
    @pytest.mark.parametrize("names", [["x"], ["x", "part"]])
    def test_inch_marks_lose_no_rows(self, save, other, place, names):
        parts = [{5: '12" pipe', 30: '8"', 35: other}.get(i, "rod") for i in range(40)]
        rows = [["x", "y"], *([str(i), "1"] for i in range(40))]
        for row, part in zip(rows, ["part", *parts], strict=True):
            row.insert(place, part)
        found = content(save("".join(",".join(row) + "\n" for row in rows)), names)
        assert found["x"] == list(range(40))
        assert "part" not in found or found["part"][5::25] == ['12" pipe', '8"']

    @pytest.mark.parametrize(("opening", "closing"), [('"', '"'), ('"big', '8"')])
    def test_quotes_around_whole_rows_are_refused(self, save, opening, closing):
        path = save(column({3: opening, 7: closing}.get(i, "rod") for i in range(12)))
        with pytest.raises(DataError, match=r"line 5 .* encloses 4 further rows"):
            content(path, ["k"])

    def test_a_value_may_have_commas_on_each_of_its_lines(self, save):
        assert content(save('k,x\n1,"Elm St\nFlat 2, York"\n2,b\n'))["k"] == [1, 2]


GAUGE = "".join(f" {1990 + i}  {i + 3:2}  {1990.2 + i:.2f}  {50 + i:.2f}\n" for i in range(8))


class TestHeaders:
    @pytest.mark.parametrize(
        "comment",
        [
            "#          decimal  mean\n#          date     level  (in cm)",
            "#          decimal  mean\n#          date     level  raw  flag",
            "#          date     level   mean",
            "#          date   mean level raw",
            "# level against date, monthly",
            "# date (yr) level (cm)",
            "# date level",
        ],
    )
    def test_a_caption_is_refused(self, save, comment):
        path = save(f"# Gauge\n{comment}\n{GAUGE}")
        with pytest.raises(DataError, match=r"caption.*\n.*names="):
            content(path, ["date", "level"])
        named = read(path, names=["year", "month", "date", "level"])
        assert content(named, ["level"])["level"] == list(range(50, 58))

    @pytest.mark.parametrize(
        "comment",
        [
            "# year month date level",
            "#year month date level",
            "# year mo  date     level",
            "#    year      month      date      level",
            "# level and date below\n#\n# year month date level\n# yr - yr cm",
            "#   Gauge\n# year\tmonth\tdate\tlevel",
        ],
    )
    def test_a_header_may_be_a_comment(self, save, comment):
        found = content(save(f"{comment}\n{GAUGE}"), ["date", "level"])
        assert (found["date"][0], found["level"][0]) == (1990.2, 50)

    @pytest.mark.parametrize("header", ["a b c", "a      b      c", "  a  b c"])
    def test_what_numpy_writes(self, header):
        np.savetxt(file := io.StringIO(), np.arange(6.0).reshape(2, 3), header=header)
        assert content(io.StringIO(file.getvalue())) == {"a": [0, 3], "b": [1, 4], "c": [2, 5]}

    def test_a_comment_mark_may_head_the_numbers_of_the_rows(self, save):
        assert content(save("# x y\n1 5 6\n2 7 8\n"), ["x", "y"]) == {"x": [5, 7], "y": [6, 8]}

    @pytest.mark.parametrize("separator", [",", ";", "\t", "  "])
    @pytest.mark.parametrize("above", ["", "# a note\n\n", "A title\n", "G,X\n"])
    def test_names_stand_in_for_a_header(self, save, separator, above):
        path = save(f"{above}a,NA\nb,2.5\nc,3.5\n".replace(",", separator))
        expected = {"g": ["a", "b", "c"], "x": [None, 2.5, 3.5]}
        assert content(read(path, names=["g", "x"])) == expected
        assert content(read(path, names=["g", "x"], skip=above.count("\n"))) == expected

    @pytest.mark.parametrize("rows", ["2022-03-01,4.5\n2022-03-02,6\n", "a,4.5\nb,6\n"])
    def test_a_file_without_a_header_is_told_of_names(self, save, rows):
        with pytest.raises(DataError, match=r"line 1 .*no header.*\n.*names="):
            content(save(rows), ["y"])
        with pytest.raises(DataError, match=r"3 names, but line 1 .* has 2 fields"):
            content(read(save(rows), names=["a", "b", "y"]))

    def test_aligned_rows_below_a_comment_are_told_of_names(self, save):
        with pytest.raises(DataError, match="names="):
            content(save("# Monthly gauge\n" + GAUGE), ["y"])

    @pytest.mark.parametrize("text", ["k x\n  kg\n1 2\n3 4\n", "k,x\nm,kg\n1,2\n3,4\n"])
    def test_a_row_of_units_is_left_out_on_request(self, save, text):
        with pytest.raises(DataError, match="skip_after_header=1"):
            content(save(text), ["k", "x"])
        assert content(read(save(text), skip_after_header=1), ["x"]) == {"x": [2, 4]}

    def test_options_for_text_are_refused_for_other_formats(self, save):
        with pytest.raises(OptionError, match="names= is for text"):
            content(read(save(b"PAR1"), names=["x"]))


def test_a_row_behind_a_comment_mark_is_not_fitted(save):
    with pytest.raises(DataError, match=r"line 3 .*starts with '#'"):
        content(save("k,x\n1,5\n#2,600\n3,7\n"), ["x"])
    assert content(save("k,x\n#1,5\n#2,6\n"), ["x"]) == {"x": [5, 6]}


class TestCodesForMissing:
    @pytest.mark.parametrize(
        ("code", "low", "high"),
        [
            ("-999", 0, 4),
            ("-99.99", 315, 420),
            ("-99.9", -30, 35),
            ("-999.00", 0, 5000),
            ("-9", 1, 5),
            ("99", 1, 5),
            ("9999.9", 900, 1100),
            ("-999.900024", 0, 1),
            ("9.96921e36", 0, 1),
        ],
    )
    @pytest.mark.usefixtures("small_chunks")
    def test_a_code_far_from_the_rest(self, save, code, low, high):
        values = np.linspace(low, high, 200).tolist()
        values[90], values[190] = code, code
        path = save(column(values))
        with pytest.raises(DataError, match=r"2 rows, first in line 92 .*\n.*numbers=") as error:
            content(path)
        remedy = str(error.value).split("na='")[1].split("'")[0]
        assert content(read(path, na=remedy))["x"].count(None) == 2
        assert content(read(path, numbers="x"))["x"][90] == float(code)
        assert content(read(path, na=[]))["x"][90] == float(code)

    def test_one_code_does_not_hide_another(self, save):
        path = save(column([-999, -888, 1, 2, 3] * 4))
        with pytest.raises(DataError, match="holds -888"):
            content(read(path, na=-999))

    @pytest.mark.parametrize(
        "values",
        [
            list(range(100)) * 2,
            list(range(-99, 50)) * 2,
            [9.99, 19.99, 99.99] * 10,
            [0, 99] * 10,
            [99] * 20,
            [1, 2, 99, 99],
            [-9, -9, -5, -3, 0, 2],
            [*range(20), 1000, 1000],
        ],
    )
    def test_ordinary_numbers_pass(self, save, values):
        assert content(save(column(values)), ["x"])["x"] == values

    @pytest.mark.parametrize("na", ["-999", -999, [-999.0], "-999,0"])
    def test_na_matches_by_value(self, save, na):
        path = save("x;g\n-999.00;a\n1.5;b\n-9.99e2;c\n -999 ;d\n")
        assert content(read(path, na=na))["x"] == [None, 1.5, None, None]

    @pytest.mark.parametrize(("mark", "count"), [("***", 2), ("***", 30), ("ND", 30)])
    def test_marks_among_numbers_never_become_levels(self, save, mark, count):
        path = save(column([*(k + 0.5 for k in range(8)), *[mark] * count]))
        with pytest.raises(DataError, match="na="):
            content(path)
        assert content(read(path, na=mark))["x"].count(None) == count

    @pytest.mark.usefixtures("small_chunks")
    def test_marks_at_the_top_do_not_make_labels_of_the_numbers_below(self, save):
        with pytest.raises(DataError, match="na='ND'"):
            content(save(column(["ND"] * 200 + [k + 0.5 for k in range(30)])))


@pytest.mark.parametrize(
    "twins",
    [("Oak", "Oak."), ("A1", "Ａ１"), ("カ", "ｶ"), ("Red oak", "red\xa0oak."), ("No", "no")],
)
def test_two_spellings_of_a_level(save, twins):
    path = save(column([twins[0], "Elm"] * 3 + [twins[1]]))
    with pytest.raises(DataError, match=r"differ only in .* in line 8"):
        content(path)
    assert content(read(path, text="x"))["x"][-1] == twins[1]


class TestTwoDigitYears:
    @pytest.mark.parametrize("form", ["1/31/{:02}", "31-Jan-{:02}", "31.01.{:02} 10:00"])
    def test_a_series_across_the_pivot(self, save, form):
        path = save(column(form.format(year % 100) for year in range(1962, 2010)))
        with pytest.raises(DataError, match=r"line 2 .*century.*\n.*first_year="):
            content(path)
        found = content(read(path, first_year=1930))["x"]
        assert [day.year for day in found] == list(range(1962, 2010))

    def test_recent_years_need_no_option(self, save):
        found = content(save(column(f"1/31/{year % 100:02}" for year in range(1970, 2050))))["x"]
        assert [day.year for day in found] == list(range(1970, 2050))


DAYS = np.datetime64("2020-12-10") + np.arange(40)


def written(days, form):
    return column((day.strftime(form) for day in days.tolist()), "t")


class TestDates:
    @pytest.mark.parametrize("days", [DAYS, DAYS[::-1]])
    @pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d"])
    def test_a_short_year_in_front_is_not_taken_for_the_day(self, save, days, form):
        path = save(written(days, form))
        with pytest.raises(DataError, match=r"two-digit year(?s:.*)as.Date"):
            content(path)
        fit = hf.fit(f'k ~ as.Date(t, "{form}")', read(path, text="t"))
        assert fit.r2 == pytest.approx(1)

    @pytest.mark.parametrize("form", ["%d/%m/%y", "%m/%d/%y"])
    @pytest.mark.parametrize("step", [1, 31, 365])
    def test_a_short_year_at_the_end_passes(self, save, form, step):
        days = np.datetime64("2001-01-14") + step * np.arange(20)
        assert content(save(written(days, form)))["t"] == days.tolist()

    @pytest.mark.parametrize("zone", ["", "Z", "+00:00"])
    def test_nanoseconds_are_kept(self, save, zone):
        path = save(
            column((f"2024-05-01T09:30:00.{3_700_037 * k:09}{zone}" for k in range(9)), "t")
        )
        assert hf.fit("k ~ t", path).coef[1] == pytest.approx(1e9 / 3_700_037, rel=1e-12)

    @pytest.mark.parametrize("zones", [("", "+02:00"), ("Z", "")])
    def test_times_with_and_without_a_zone_are_refused(self, save, zones):
        path = save(column((f"2024-05-01 0{k}:30{zones[k > 4]}" for k in range(9)), "t"))
        with pytest.raises(DataError, match=r"line 7 .* time zone"):
            content(path)

    def test_the_code_for_no_date_is_refused(self, save):
        path = save(column([*DAYS[:5], "9999-12-31"], "t"))
        with pytest.raises(DataError, match="na='9999-12-31'"):
            content(path)
        assert content(read(path, na="9999-12-31"))["t"][-1] is None


@pytest.mark.parametrize(
    "codes", [(1e20, 1e20), (-6999, -6999), (65535, 65535), (-(2**31), -(2**31)), (-999, -888)]
)
def test_codes_of_loggers_and_integer_types_are_refused(save, codes):
    path = save(column([*range(20), *codes, *range(5)]))
    with pytest.raises(DataError, match="far from its other values"):
        content(path)
    assert content(read(path, na=codes))["x"].count(None) == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda data: len(hf.fit("k ~ factor(x)", data).coef),
        lambda data: len(hf.fit("k ~ 1 | x", data).fixed_effects["x"]),
        lambda data: len(hf.fit_groups("k ~ 1", data, by="x")),
    ],
)
@pytest.mark.parametrize("twins", [["1.1", "1.10"], ["12E3", "120E2"]])
def test_labels_that_are_one_number_are_not_merged_unasked(save, call, twins):
    path = save(column([*twins, "2.5"] * 4))
    with pytest.raises(DataError, match="holds both"):
        call(path)
    assert (call(read(path, text="x")), call(read(path, numbers="x"))) == (3, 2)
    assert hf.fit("k ~ x", path).nobs == 12
    assert call(save(column(["1", "1.0", "2.5"] * 4))) == 2


def test_a_fault_beside_a_lag_is_named_by_its_line(save):
    with pytest.raises(DataError, match=r"line 5 of"):
        hf.fit("x ~ lag(k)", save(column([1, 2, 3, "inf", 5])))
