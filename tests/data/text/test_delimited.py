"""Files as people save them give the clean file's columns, or a message with cause and line."""

import unicodedata
from datetime import date, datetime

import pytest

from hatfit.data.files import read
from hatfit.errors import DataError
from tests.data.reading import content

CLEAN = "y,x,espèce\n1.5,10,Adélie\n2.25,20,Gentoo\n-3,35,Adélie\n4.5,47,Gentoo\n"
HEADER, BODY = CLEAN.split("\n", 1)
EXPECTED = {"y": [1.5, 2.25, -3, 4.5], "x": [10, 20, 35, 47], "espèce": ["Adélie", "Gentoo"] * 2}
SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "blanks": CLEAN.replace(",", " "),
    "aligned": CLEAN.replace(",", " \t  ").replace("\n", " \n   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas between blanks": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"')
    .replace("2.25", '"2,25"')
    .replace("4.5", '"4,5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRCRLF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n  \n"),
    "separator rows": CLEAN.replace("\n", "\n,,\n"),
    "quoted separator rows": CLEAN + '"","",""\n',
    "title": "y x espèce\n\n" + CLEAN,
    "padded title": "y,,\n,,\n" + CLEAN,
    "details": "Response,y\nExported,2024-01-02\n" + CLEAN,
    "comments": "# y,x,espèce\n" + "# a note, with a comma\n" * 100 + CLEAN + "# end\n",
    "commented header": "# " + CLEAN.replace(",", " "),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", "\xa0\n"),
    "space before quotes": CLEAN.replace("Gentoo", ' "Gentoo" '),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN[:40]) + CLEAN[40:],
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER + ",\n" + BODY,
    "minus sign": CLEAN.replace("-", "−"),
    "pandas index": f",{HEADER}\n" + "".join(f"{i},{r}\n" for i, r in enumerate(BODY.split())),
    "R row names": '"y" "x" "espèce"\n'
    + "".join(f'"{i}" {r.replace(",", " ")}\n' for i, r in enumerate(BODY.split())),
}


@pytest.mark.parametrize("names", [list(EXPECTED), ["y"], []], ids=["all", "one", "none"])
@pytest.mark.parametrize("variant", SAME)
def test_a_saved_file_equals_the_clean_one(save, variant, names):
    assert content(save(SAME[variant]), names, rest=True) == EXPECTED


def test_names_match_in_another_case_but_exactly_by_preference(save):
    assert content(save(HEADER.upper() + "\n" + BODY), list(EXPECTED)) == EXPECTED
    assert content(save("t,T\n1,2\n"), ["T", "t"]) == {"T": [2], "t": [1]}


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "null", "None", ".", "-", "?", "#N/A"])
def test_spellings_of_missing(save, gap):
    path = save(f"x,g,k\n1,a,1\n{gap},b,2\n3,{gap},3\n")
    assert content(path, ["x", "g"]) == {"x": [1, None, 3], "g": ["a", "b", None]}


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "Mild", "Severe"],
        ["+", "-"],
        ["Na", "K"],
        ["007", "120"],
        ["0", "1", "2", "3+"] * 3,
        ["Men", "Total", "Men", "Total"],
        ["5'10\"", "6'1\"", "5'2\""],
    ],
)
def test_labels_that_resemble_something_else(save, cells):
    assert content(save("g,x\n" + "".join(f"{cell},1\n" for cell in cells)))["g"] == cells


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%d%b%Y",
        "%a, %d %B %Y",
    ],
)
@pytest.mark.parametrize("clock", ["", " %H:%M:%S", " %I:%M %p"])
def test_spellings_of_dates(save, form, clock):
    moments = [datetime(2024, 2, 1, 0, 5), datetime(1999, 8, 31, 17, 30)]
    path = save("t\tx\n" + "".join(f"{moment:{form}{clock}}\t1\n" for moment in moments))
    assert content(path)["t"] == (moments if clock else [moment.date() for moment in moments])


def test_a_short_table_may_end_in_an_outlier(save):
    assert content(save("x,y\n1,2\n2,4\n3,6\n4,8\n10,20\n"))["x"] == [1, 2, 3, 4, 10]


def test_one_column_with_decimal_commas(save):
    assert content(save("x\n1,5\n2,5\n")) == {"x": [1.5, 2.5]}


def test_times_with_an_offset_become_utc(save):
    path = save("t\n2024-01-02T03:04:05.25+05:30\n2024-01-02T00:00:00Z\n")
    assert content(path)["t"] == [datetime(2024, 1, 1, 21, 34, 5, 250000), datetime(2024, 1, 2)]


ROWS = "a,1.5,10\nb,2.5,20\nc,4.5,35\nd,3.5,15\n"
FIXED = "g,x\n" + "".join(f"a,{i}.125\n" for i in range(30))


@pytest.mark.parametrize(
    ("text", "message", "remedy", "last"),
    [
        ('x,k\n950,1\n"1,234",2\n', "'1,234' in line 3", {"thousands": ","}, 1234),
        ('x,k\n9.5,1\n"1,234",2\n', "thousands separator in line 3", {"thousands": ","}, 1234),
        ("x;k\n950;1\n1,234;2\n", "'1,234' in line 3", {"thousands": ","}, 1234),
        ("x;k\n950;1\n1.234;2\n", "'1.234' in line 3", {"decimal": "."}, 1.234),
        ("x;k\n9,5;1\n1.234;2\n", "thousands separator in line 3", {"thousands": "."}, 1234),
        ("x\n2024-01-09\n01/02/2024\n", "line 3 .*swapped", {"day_first": True}, date(2024, 2, 1)),
        ("x\n01/02/2024\n", "line 2 .*swapped", {"day_first": True}, date(2024, 2, 1)),
        ("g,k,x\n" + ROWS + "Total,7,7\n", "line 6 .*totals", {"footer": 1}, 15),
        ("g,k,x\n" + ROWS + "Total,7,7\n\n", "line 6 .*totals", {"footer": 0}, 7),
        ("g,k,x\n" + ROWS + ",12,80\n", "line 6 .*totals", {"footer": 1}, 15),
        ("g,k,x\n" + ROWS + "Average,3,20\n", "line 6 .*totals", {"footer": 1}, 15),
        ("g,k,x\n" + ROWS + "e,1", "line 6 .*\n.*cut off", {"footer": 1}, 15),
        ("g,k,x\n" + ROWS + "\nSource: us\n", "line 7 .*\n.*footer=1", {"footer": 1}, 15),
        (FIXED + "a,30.1", "cut off in line 32", {"footer": 0}, 30.1),
        ("x,k\nNo,1\nno,2\n", "only in case.*line 3", {"text": "x"}, "no"),
        ("x,k\nEU,1\nNA,2\n", "'NA' in line 3", {"text": "x"}, "NA"),
        ("x,k\nEU,1\nNA,2\n", "'NA' in line 3", {"na": "NA"}, None),
        ("x,k\n1,1\n2,1\nlost,2\n", "text in line 4 .*'lost'", {"na": "lost"}, None),
        ("x,k\né,1\n".encode("cp1252"), "line 2 .*\n.*encoding=", {"encoding": "cp1252"}, "é"),
        ("x,k\né,1\n".encode("utf-16"), "encoding=", {"encoding": "utf-16"}, "é"),
    ],
)
def test_a_doubtful_file_gets_a_message_whose_remedy_works(save, text, message, remedy, last):
    path = save(text)
    names = ["x", "k"] if "g,k" in str(text) else ["x"]
    with pytest.raises(DataError, match=message):
        content(path, names)
    assert content(read(path, **remedy), names)["x"][-1] == last


def test_indicators_that_sum_to_their_last_value_are_no_totals(save):
    x, k = [1, -1, 0, 1, 0, 0, 0, 0, 1], [0, 0, 1, 0, 0, 0, 0, 0, 1]
    path = save("x,k\n" + "".join(f"{a},{b}\n" for a, b in zip(x, k, strict=True)))
    assert content(path, ["x", "k"]) == {"x": x, "k": k}


@pytest.mark.parametrize("levels", [["SS", "Ss", "ss"], ["AaBb", "AABB", "aabb"], ["A/a", "a/a"]])
def test_genotypes_are_levels_although_they_differ_only_in_case(save, levels):
    path = save("x,k\n" + "".join(f"{level},1\n" for level in levels))
    assert content(path, ["x"])["x"] == levels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g,k,x\n,m,kg\n" + ROWS, "line 2 .*\n.*row of units"),
        ("g,k,x\n,-,-\n" + ROWS + "e,,1\n", "line 2 .*row of units"),
        ("k,x\n1,2.5\n2,(7.25)\n", "minus sign before"),
        ("g,k,x\n" + ROWS + "e,1,3 g\n" + ROWS, "text in line 6"),
        ("g,k,x\n" + ROWS + "e,1,#DIV/0!\n", "text in line 6"),
        ("g,k,x\na,1,5%\nb,2,6%\n", "text in line 2"),
        ("g,k,x,z\na,1,2,3\nb,1,5,2,3\nc,1,2,3\n", "line 3 .* 5 fields, but the header has 4"),
        ("g,k,x,z\na,1,2,3\nb,1,2\nc,1,2,3\n", "line 3 .* 3 fields"),
        ("k,x\n1,2,5\n2,3,5\n", "line 2 .* 3 fields"),
        ("k,x,g\n" + '1,2,"a\nb"\n1,2,"c\n', "quote opens in line 4"),
        ("k,x\n1,13/01/2024\n2,01/13/2024\n", "line 3 .*day first"),
        ("k,x\n1,2024-01-31\n2,2024-02-31\n", "'2024-02-31' in line 3"),
        ("g,k,x\n" + ROWS + "Subtotal,1,1\n" + ROWS, "line 6 .*totals"),
        ("k,x\n1,1.5D+02\n2,2.5D+02\n", "text in line 2"),
        ("k,x\n1,'5\n2,'6\n", "text in line 2"),
        ("k (kg),x (m)\n1,2\n", r"columns are: 'k \(kg\)', 'x \(m\)'"),
        ("k,x,x\n1,2,3\n", "2 columns named 'x'"),
        ("k,xx\n1,2\n", "Did you mean 'xx'"),
        ("1,2\n3,4\n", "no header"),
        ("\n\n", "is empty"),
    ],
)
def test_a_faulty_file_gets_a_message(save, text, message):
    with pytest.raises(DataError, match=message):
        content(save(text), ["k", "x"])


def test_options_and_the_model_overrule_the_look_of_a_column(save):
    path = save("junk,x\n1,2\nx,code\n-999,007\n1,010\n")
    table = read(path, skip=2, na="-999", numbers="code")
    assert content(table) == {"x": [None, 1], "code": [7, 10]}
    assert content(path, ["x", "code"], text=["x"]) == {"x": ["-999", "1"], "code": ["007", "010"]}


@pytest.mark.usefixtures("small_chunks")
class TestFarIntoAFile:
    @pytest.mark.parametrize(
        ("early", "late", "first", "last"),
        [
            ("1", "1.6", 1, 1.6),
            ("1", "1,6", 1, 1.6),
            ("1", "NA", 1, None),
            ("", "a", None, "a"),
            ("", "1,6", None, 1.6),
            ("9007199254740993", "0.5", 9007199254740993, 0.5),
            ("01/02/2024", "13/02/2024", date(2024, 2, 1), date(2024, 2, 13)),
        ],
    )
    def test_a_column_may_show_its_nature_late(self, save, early, late, first, last):
        values = content(save("x;k\n" + f"{early};1\n" * 999 + f"{late};1\n"))["x"]
        assert (len(values), values[0], values[-1]) == (1000, first, last)

    @pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
    @pytest.mark.parametrize(("early", "late"), [("1", "oops"), ("a", "A")])
    def test_an_error_names_the_true_line(self, save, end, early, late):
        text = "Title\nx,note\n" + f'{early},"two\nlines"\n\n' * 300 + f"{late},\n{early},\n"
        with pytest.raises(DataError, match="line 903 of"):
            content(save(text.replace("\n", end)), ["x"])

    def test_numbers_that_begin_with_text_do_not_become_labels(self, save):
        with pytest.raises(DataError, match="mostly numbers, but holds text in line 2 "):
            content(save("x,k\n" + "pending,1\n" * 50 + "1.5,1\n" * 500))

    def test_the_order_of_day_and_month_is_never_guessed(self, save):
        with pytest.raises(DataError, match=r"line 202 .*\n.*day_first="):
            content(save("x,k\n" + "2024-01-09,1\n" * 200 + "01/02/2024,1\n"))

    def test_totals_are_summed_across_chunks(self, save):
        with pytest.raises(DataError, match=r"line 1002 .*totals"):
            content(save("x,k\n" + "1.5,2\n" * 1000 + "1500,2000\n"))


@pytest.mark.parametrize(
    ("later", "options", "expected"),
    [
        ("1.250", {}, 1.25),
        ("-", {}, None),
        ("-9.5", {"na": "-9.5"}, None),
        ('"1,250.5"', {"thousands": ","}, 1250.5),
        ("1.50", {"text": "x"}, "1.50"),
    ],
)
def test_plain_decimals_at_the_top_do_not_hide_what_follows(save, later, options, expected):
    path = save("x,g\n" + "0.25,a\n" * 30 + f"{later},-\n")
    found = content(read(path, footer=0, **options))
    assert (found["x"][-1], found["g"][-1]) == (expected, None if later == "-" else "-")


def test_plain_decimals_outvote_a_column_that_looks_like_decimal_commas(save):
    rows = (f'{k}.5,"{k % 3},4","{k + 1},250"\n' for k in range(10))
    path = save("x,answers,income\n" + "".join(rows))
    with pytest.raises(DataError, match="thousands separator"):
        content(path, ["income"])
    with pytest.raises(DataError, match="column 'answers'"):
        content(path, ["x", "answers"])


def test_a_gap_among_plain_decimals_is_one_among_labels(save):
    assert content(save("x,g\n0.5,a\nNAN,b\n1.5,NAN\n"))["g"] == ["a", "b", None]


def test_a_number_that_stands_for_missing_does_not_hide_the_decimal_mark(save):
    path = save("x;y\n-999.0;1.250\n2.5;3.500\n")
    assert content(read(path, na="-999.0")) == {"x": [None, 2.5], "y": [1.25, 3.5]}


def test_a_quoted_line_break_may_follow_a_stray_quote(save):
    path = save('x,note\n0.5,5\'10"\n1.5,a\n2.5,b\n3.5,"two\nlines"\n4.5,c\n')
    assert content(path)["note"] == ["5'10\"", "a", "b", "two\nlines", "c"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["2.50-", "7.25-", "1.50"], [-2.5, -7.25, 1.5]),
        (["１２．５", "－３", "4"], [12.5, -3, 4]),
        (["1,234", "2,345.5", "950"], [1234, 2345.5, 950]),
        (["1.234", "2.345.678", "950"], [1234, 2345678, 950]),
        (["1\xa0234", "2\xa0345,5", "950"], [1234, 2345.5, 950]),
        (["1'234", "2'345", "950"], [1234, 2345, 950]),
    ],
)
def test_numbers_that_can_be_read_only_one_way(save, cells, values):
    assert content(save("k;x\n" + "".join(f"a;{cell}\n" for cell in cells)))["x"] == values


def test_the_padding_of_a_fixed_width_export_is_not_part_of_a_label(save):
    assert content(save("y,g\n1,sand\0\0\n2,sand\n"))["g"] == ["sand", "sand"]
