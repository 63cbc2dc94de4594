"""Random files: good ones come back as they were written, and bad ones raise only HatfitError."""

import contextlib
import csv
import gzip
import io
import random

import polars as pl
import pytest

from hatfit.data.files import read
from hatfit.errors import HatfitError
from tests.data.reading import content

LABELS = ["a", "b c", "d,e", "f;g", 'h "i"', "j\nk", "l\n\nm", "é", "x^", "n#", None]
JUNK = [
    *(bytes([byte]) for byte in b'",;\t |\n\r#.-\0\xff\xc3e09'),
    *(b"NA", b"Total", b"sep=", b"\xef\xbb\xbf", b"1e999", b"31/02/2024", b"9" * 30, b'""', b"x"),
]


def random_table(rng):
    rows = range(rng.choice([1, 3, 30, 150]))
    return {
        "g": [rng.choice(LABELS) for _ in rows],
        "x": [rng.choice([rng.gauss(0, 1e3), rng.randint(-9, 9), None]) for _ in rows],
        "y": [rng.random() for _ in rows],
        "h": [rng.choice(LABELS) for _ in rows],
    }


def written(table, rng):
    out = io.StringIO()
    end = rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    writer = csv.writer(out, delimiter=rng.choice(",;\t"), lineterminator=end, quoting=quoting)
    out.write(rng.choice(["", "A title\n", "# a comment\n\n"]))
    writer.writerow(table)
    for row in zip(*table.values(), strict=True):
        writer.writerow(row)
        if rng.random() < 0.02:
            writer.writerow(rng.choice([[], [""] * len(row)]))
    return out.getvalue().encode()


def damaged(data, rng):
    for _ in range(rng.choice([1, 2, 10])):
        at = rng.randrange(min(len(data), rng.choice([20, 10**6])) + 1)
        data = data[:at] + rng.choice(JUNK) + data[at + rng.choice([0, 0, 1, 5, 10**6]) :]
    return data


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("seed", range(4))
def test_what_the_csv_module_writes_is_read_back(save, seed):
    rng = random.Random(seed)
    for _ in range(25):
        table = random_table(rng)
        data = written(table, rng)
        names = rng.sample(list(table), rng.randint(1, 4))
        path = save(gzip.compress(data) if rng.random() < 0.3 else data)
        assert content(path, names) == {name: table[name] for name in names}


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("seed", range(4))
def test_damaged_text_raises_nothing_but_hatfit_errors(save, seed):
    rng = random.Random(seed)
    options = [{}, {}, {"separator": " "}, {"skip": 1, "footer": 2}, {"thousands": "."}]
    readable = 0
    for _ in range(100):
        table = random_table(rng)
        table["y"] = rng.choice([table["y"], ["13/01/2024 1:00"] * len(table["y"])])
        file = read(save(damaged(written(table, rng), rng)), **rng.choice(options))
        with contextlib.suppress(HatfitError):
            names = rng.sample(list(table), rng.randint(0, 3))
            content(file, names)
            source = file.select(names)
            for batch, cells in source.batches_with_input():
                assert len(batch) == cells.height
                assert batch.place(len(batch) - 1).startswith("line ")
            readable += source.expected_rows > 0
    assert readable > 5


@pytest.mark.parametrize("kind", ["parquet", "excel", "ipc"])
def test_damaged_binary_files_raise_nothing_but_hatfit_errors(save, kind):
    rng, whole = random.Random(0), io.BytesIO()
    table = random_table(random.Random(5))
    getattr(pl.DataFrame(table, strict=False), f"write_{kind}")(whole)
    refused = 0
    for _ in range(60):
        data = bytearray(whole.getvalue())
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            content(save(data))
        except HatfitError:
            refused += 1
    assert refused > 0
