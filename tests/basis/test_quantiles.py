import tracemalloc
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hatfit.basis import quantiles as module
from hatfit.basis.quantiles import quantiles
from hatfit.errors import DataError
from tests.basis.scans import ArrayScan

RNG = np.random.default_rng(3)
N = 2**17 + 1
SHAPES = {
    "normal": RNG.normal(size=N),
    "sorted": np.arange(N, dtype=float),
    "descending": -np.arange(N, dtype=float),
    "periodic": np.arange(N) % 64 + RNG.uniform(size=N),
    "wide": RNG.choice([-1, 1], N) * 10 ** RNG.uniform(-300, 300, N),
    "tied": RNG.integers(0, 4, N).astype(float),
    "mostly zero": RNG.exponential(size=N) * (RNG.uniform(size=N) < 0.3),
    "constant": np.ones(N),
}
EIGHTHS = np.linspace(0, 1, 9)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("batch", [333, 50_000])
def test_quantiles_are_exact_however_little_fits_in_memory(shape, batch, monkeypatch):
    monkeypatch.setattr(module, "CAPACITY", 1)
    scan = ArrayScan(SHAPES[shape], batch)
    assert_array_equal(quantiles(scan, EIGHTHS)[0], np.sort(SHAPES[shape])[:: N // 8])
    assert scan.passes <= 6


def test_a_misleading_sample_does_not_change_the_answer(monkeypatch):
    monkeypatch.setattr(module, "CAPACITY", 1)
    monkeypatch.setattr(
        module,
        "_around",
        lambda share, sample, least, greatest: (
            (np.median(sample),) * 2 if len(sample) else (least, greatest)
        ),
    )
    x = SHAPES["normal"]
    assert_array_equal(quantiles(ArrayScan(x, 50_000), EIGHTHS)[0], np.sort(x)[:: N // 8])


@pytest.mark.parametrize("rows", [1, 2, 10, 1001])
def test_small_data_is_interpolated_in_one_pass(rows):
    x, probabilities = RNG.normal(size=(rows, 3)), np.linspace(0, 1, 8)
    scan = ArrayScan(x, 7)
    assert_allclose(quantiles(scan, probabilities), np.quantile(x, probabilities, 0).T, atol=1e-14)
    assert scan.passes == 1


def test_only_values_within_the_range_count(monkeypatch):
    monkeypatch.setattr(module, "CAPACITY", 1)
    x = np.column_stack([SHAPES["normal"], SHAPES["tied"]])
    expected = [np.quantile(c[(c >= 1) & (c <= 2)], EIGHTHS) for c in x.T]
    assert_allclose(quantiles(ArrayScan(x), EIGHTHS, (1, 2)), expected, rtol=1e-15)
    with pytest.raises(DataError, match="no value of 'x2' lies between"):
        quantiles(ArrayScan(x), EIGHTHS, (0.2, 0.4))


def test_millions_of_rows_take_three_passes_and_a_fraction_of_their_memory():
    batches, rows, passes = 200, 2**16, []

    def scan(function, merge):
        passes.append(None)
        i = np.arange(rows)
        parts = (function(i[:, None] * float(batches) + k, k * rows + i) for k in range(batches))
        return reduce(merge, parts)

    scan.inputs = ["x"]
    tracemalloc.start()
    found = quantiles(scan, EIGHTHS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found[0], EIGHTHS * (batches * rows - 1))
    assert len(passes) <= 3
    assert peak < 8 * batches * rows / 3
