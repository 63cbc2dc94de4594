"""The parser of plain decimals gives Python's floats, or declines."""

import random
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hatfit.data.files import read
from hatfit.data.text import records
from hatfit.data.text.decimals import parse_decimals
from hatfit.errors import HatfitError
from tests.data.reading import content


def parsed(*cells):
    found = parse_decimals("\n".join(cells).encode(), [0], 1, ",", ".", "NA")
    return None if found is None else found[0]


@pytest.mark.parametrize("form", ["{!r}", "{:.18e}", "{:+.3E}", "{:.6g}", "{:.15g}"])
def test_each_decimal_becomes_the_nearest_float(form):
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-70, 11, 20_000)
    cells = list(map(form.format, values.tolist()))
    assert_array_equal(parsed(*cells), list(map(float, cells)))


def test_decimals_beside_a_tie_are_rounded_the_right_way():
    values = np.random.default_rng(1).lognormal(-20, 8, 5_000)
    ties = ((Decimal(a) + Decimal(np.nextafter(a, 1e9))) / 2 for a in values.tolist())
    cells = [f"{tie:.18e}" for tie in ties]
    assert_array_equal(parsed(*cells), list(map(float, cells)))


def test_every_length_is_read_up_to_the_end_of_the_text():
    for length in range(20):
        cell = "0." + "1234567890123456789"[:length]
        assert parsed(cell) == float(cell)
    assert_array_equal(parsed("5.", ".5", "NA", "007", "-1e2"), [5, 0.5, np.nan, 7, -100])
    assert np.signbit(parsed("-0.0"))


@pytest.mark.parametrize(
    "cell",
    [
        *("", "-", ".", "e5", "1e", "1e+", "1.2.3", "1 ", " 1", "1,2", '"1"', "N", "NAN", "1é"),
        *("inf", "1e400", "1e-400", "0x10", "1\r2", "9007199254740993", "9007199254740993.0"),
        *("1." + "1" * 19, "1" * 30 + ".5", "1e" + "9" * 25),
    ],
)
def test_anything_else_is_declined(cell):
    assert parsed("1.5", cell, "2.5") is None


JUNK = [
    '"',
    ",",
    ";",
    "\t",
    " ",
    "\n",
    "\r\n",
    "#",
    ".",
    "-",
    "e",
    "NA",
    "é",
    "\0",
    "9" * 17,
    ",,,\n",
]


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("seed", range(3))
def test_a_file_reads_the_same_without_it(save, monkeypatch, seed):
    rng = random.Random(seed)

    def outcome(file, least):
        monkeypatch.setattr(records, "_LARGE_BYTES", least)
        try:
            return content(file, ["z", "x", "k"])
        except HatfitError as error:
            return str(error)

    for _ in range(25):
        separator, point = rng.choice([",.", ";,", "\t.", "|."])
        gap, end = rng.choice(["", "NA", "."]), rng.choice(["\n", "\r\n"])
        rows = [["x", "note", "k", "z"]] + [
            [repr(rng.gauss(0, 9)).replace(".", point), rng.choice(["a b", ""]), str(k), z]
            for k, z in enumerate(rng.choices([gap, "-4", f"2{point}5e-3"], k=60))
        ]
        text = end.join(map(separator.join, rows)) + rng.choice([end, ""])
        at = rng.randrange(400, len(text))
        text = text[:at] + rng.choice(JUNK) + text[at + rng.choice([0, 1]) :]
        file = read(save(text), **rng.choice([{}, {}, {"na": [gap, -4]}]))
        assert outcome(file, 0) == outcome(file, 1 << 40)
