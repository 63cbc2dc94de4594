import gc

import numpy as np
import polars as pl
import pytest

import hatfit as hf
from hatfit.data import remembered
from hatfit.data.remembered import Remembered
from hatfit.data.source import Batch


class Counting:
    """Five batches of ten rows, and a count of how many have been made."""

    names, expected_rows = ("x",), 50

    def __init__(self, fails_at=None):
        self.made, self.fails_at = 0, fails_at

    def batches(self, rows):
        for start in range(0, 50, 10):
            if start == self.fails_at:
                raise hf.DataError("a bad cell")
            self.made += 1
            yield Batch({"x": np.arange(start, start + 10)}, range(start, start + 10))


def rows_of(batches):
    return [x for batch in batches for x in batch.columns["x"]]


@pytest.mark.parametrize(("most", "made"), [(50, 5), (49, 10)])
def test_a_pass_goes_on_from_the_head_and_only_a_small_source_is_kept(monkeypatch, most, made):
    monkeypatch.setattr(remembered, "MOST_CELLS", most)
    source = Remembered(counting := Counting())
    assert next(source.batches(1)).positions == range(10)
    assert rows_of(source.batches(1)) == rows_of(source.batches(1)) == list(range(50))
    assert counting.made == made


def test_a_source_that_is_longer_than_expected_is_let_go(monkeypatch):
    monkeypatch.setattr(remembered, "MOST_CELLS", 25)
    counting = Counting()
    counting.expected_rows = 10
    source = Remembered(counting)
    assert rows_of(source.batches(1)) == rows_of(source.batches(1)) == list(range(50))
    assert counting.made == 10


def test_a_pass_that_is_under_way_survives_forgetting():
    source = Remembered(Counting())
    batches = source.batches(1)
    first = [next(batches), next(batches)]
    source.forget()
    assert rows_of([*first, *batches]) == list(range(50))


def test_a_failure_is_met_again_and_never_taken_for_the_end():
    source = Remembered(Counting(fails_at=30))
    for _ in range(2):
        with pytest.raises(hf.DataError, match="a bad cell"):
            rows_of(source.batches(1))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_finished_fit_reads_its_file_anew(tmp_path, kind):
    def write(seed):
        x, y = np.random.default_rng(seed).integers(1000, size=(2, 1000))
        getattr(pl.DataFrame({"x": x, "y": y, "g": x % 3}), f"write_{kind}")(tmp_path / "data")

    write(0)
    fits = hf.fit("y ~ x", tmp_path / "data", cov="HC1"), hf.select(["y ~ x"], tmp_path / "data")
    groups = hf.fit_groups("y ~ x", tmp_path / "data", by="g")
    write(1)
    for fit in (fits[0], fits[1].best, groups[0]):
        with pytest.raises(hf.DataError, match="has changed"):
            _ = fit.residuals


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_finished_fit_holds_no_batch_of_its_file(tmp_path, kind):
    def batches():
        gc.collect()
        return sum(type(each) is Batch for each in gc.get_objects())

    x, path = np.arange(100), tmp_path / "data"
    getattr(pl.DataFrame({"x": x, "y": x % 7, "g": x % 3}), f"write_{kind}")(path)
    before = batches()
    fits = [
        hf.fit("y ~ poly(x, 2) + factor(g)", path, cov="HC1"),
        hf.select(["y ~ x", "y ~ x + g"], path).best,
        hf.fit_groups("y ~ x", path, by="g")[0],
    ]
    assert [len(fit.residuals) for fit in fits] == [100, 100, 34]
    assert batches() == before
