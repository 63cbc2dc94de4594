import json
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hatfit.basis.orthogonal import Orthogonal
from hatfit.errors import DataError, OptionError
from tests import reference
from tests.basis.scans import ArrayScan, design, learn

RNG = np.random.default_rng(5)


def gram_schmidt(x, degree):
    """Orthogonalise the powers of x in rational arithmetic."""
    x = np.array([Fraction(value) for value in x.tolist()])
    columns = []
    for k in range(degree + 1):
        columns.append(x**k - sum(q * ((q @ x**k) / (q @ q)) for q in columns))
    scaled = np.array([q / abs(q).max() for q in columns[1:]], dtype=float).T
    return scaled / np.linalg.norm(scaled, axis=0)


@pytest.mark.parametrize("batch", [1, 7, 1000])
@pytest.mark.parametrize(
    ("x", "degree"),
    [
        (np.arange(1950, 2020), 20),
        (1_700_000_000 + np.sort(RNG.integers(0, 500, 60)), 8),
        (np.repeat([1, 2, 4, 8], 15), 3),
        (np.append(10**6, RNG.integers(0, 1000, 40)), 2),
    ],
    ids=["years", "timestamps", "just enough values", "outlier"],
)
def test_columns_match_exact_gram_schmidt(x, degree, batch):
    assert_allclose(design(Orthogonal(degree), x, batch), gram_schmidt(x, degree), 0, 1e-12)


@pytest.mark.parametrize(
    ("x", "degree"),
    [(RNG.uniform(size=20_000), 60), (RNG.normal(size=20_000), 20), (RNG.lognormal(size=9999), 8)],
)
def test_columns_are_orthonormal_after_one_pass(x, degree):
    scan = ArrayScan(x)
    Orthogonal(degree).learn(scan)
    q = np.column_stack([np.full(len(x), len(x) ** -0.5), design(Orthogonal(degree), x)])
    assert_allclose(q.T @ q, np.eye(degree + 1), atol=1e-10)
    assert scan.passes == 1


def test_columns_are_those_of_r():
    folder = reference.folder("r")
    head = np.array(json.loads((folder / "airquality_missing.json").read_text())["design"]["head"])
    data = np.genfromtxt(folder / "airquality_missing.csv", delimiter=",", names=True)
    complete = ~np.isnan(data["Ozone"] + data["SolarR"])
    assert_allclose(design(Orthogonal(2), data["Temp"])[complete][:5], head[:, 4:], atol=1e-14)


def test_too_few_distinct_values_are_counted():
    with pytest.raises(DataError, match="needs 4 distinct values, but 'x' has 3"):
        learn(Orthogonal(3), np.repeat([0.1, 0.2, 0.7], 50), 40)


@pytest.mark.parametrize("batch", [1, 64, 1000])
def test_a_degree_that_rounding_would_overwhelm_is_refused(batch):
    with pytest.raises(DataError, match="unevenly spread"):
        learn(Orthogonal(12), np.append(RNG.uniform(size=100), 1e6), batch)


def test_several_inputs_are_refused():
    with pytest.raises(OptionError, match="one input"):
        learn(Orthogonal(2), RNG.normal(size=(9, 2)))
