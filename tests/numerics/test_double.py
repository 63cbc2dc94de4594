import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul, times_transposed


def fractions(x):
    low = np.zeros_like(x.high) if x.low is None else x.low
    return np.vectorize(lambda a, b: Fraction(a) + Fraction(b), otypes=[object])(x.high, low)


def random(shape, seed):
    rng = np.random.default_rng(seed)
    high = rng.uniform(1, 2, shape) * 10.0 ** rng.integers(-20, 20, shape)
    return Double(high, high * rng.uniform(-1, 1, shape) * 2.0**-54)


@pytest.mark.parametrize("operation", [operator.add, operator.mul, operator.truediv])
@pytest.mark.parametrize("size", [1, 7, 8, 513])
def test_arithmetic_has_30_digits(operation, size):
    a, b = random(size, 0), random(size, 1)
    assert abs(fractions(operation(a, b)) / operation(fractions(a), fractions(b)) - 1).max() < 1e-30


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1))
def test_integers_convert_exactly(integers):
    assert fractions(Double.of(np.array(integers))).tolist() == integers


def test_nanoseconds_survive_as_seconds():
    time = Double.of(np.array([1_700_000_000_123_456_789], "datetime64[ns]"))
    assert abs(fractions(time)[0] - Fraction(1_700_000_000_123_456_789, 10**9)) < 1e-20


def test_an_infinity_stays_infinite():
    assert (Double(np.array([np.inf, 1.0])) * 2.0).high.tolist() == [np.inf, 2.0]


def test_matrix_products_have_30_digits():
    a, b = random((19, 11), 2), random((11, 23), 3)
    expected, b_transposed = fractions(a) @ fractions(b), b.rearranged(np.transpose).stacked()
    for product in (
        matmul(a.stacked(), b.stacked()),
        times_transposed(a.stacked(), b_transposed, 11),
    ):
        assert abs(fractions(Double.rows_of(product, 23)) / expected - 1).max() < 1e-30
