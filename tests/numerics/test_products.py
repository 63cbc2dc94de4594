import mmap
from fractions import Fraction

import numpy as np
import pytest

from hatfit.numerics.block import WEIGHTS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.packing import address_of
from hatfit.numerics.products import combine, residual_products
from hatfit.numerics.rowwise import lengths

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
}
exact = np.vectorize(Fraction, otypes=[object])


def value(pair):
    return exact(pair.high) + (0 if pair.low is None else exact(pair.low))


def pair(rng, *shape, arrange=np.asarray):
    high = rng.normal(size=shape)
    return Double(arrange(high), arrange(high * rng.normal(size=shape) * 1e-17))


@pytest.mark.parametrize("arrange", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("rows", [1, 7, 8, 9, 515])
@pytest.mark.parametrize("count", [1, 3])
def test_combinations_and_their_products_have_30_digits_in_any_layout(arrange, rows, count):
    rng = np.random.default_rng(rows)
    parts = [Double(arrange(rng.normal(size=(rows, 3)))), pair(rng, rows, 2, arrange=arrange)]
    block, matrix = Block(rows, parts, rng.uniform(size=rows), WEIGHTS), pair(rng, count, 6)
    columns = np.column_stack([np.ones(rows, object), *map(value, parts)])
    combined = columns @ value(matrix).T
    assert np.abs(value(combine(block, matrix.stacked())) - combined).max() < 1e-29
    weighted = combined.T * exact(block.weights)
    expected = np.column_stack([weighted @ columns, (weighted * combined.T).sum(axis=1)])
    found = Double.rows_of(residual_products(block, matrix.stacked()), 7)
    assert np.abs(value(found) - expected).max() < 1e-28 * rows


def test_a_length_takes_in_any_noise_as_hypot_does():
    x = np.array([3e200, 3e-200, 0.0, 0.0, 1.0, np.nan, 1.0])
    noise = np.array([4e200, 4e-200, 0.0, 2.0, np.inf, 1.0, np.nan])
    found = lengths(Block(7, [Double(x)]), Double(np.array([0.0, 0.5])).stacked(), 1, 2.0, noise)
    np.testing.assert_allclose(found, np.hypot(x, noise), rtol=3e-16)


def test_an_address_is_the_one_that_numpy_reports():
    matrix = np.zeros((4, 5))
    mapped = np.frombuffer(mmap.mmap(-1, 64))
    for array in (matrix, matrix.T[1:, ::-1], np.broadcast_to(1.0, 3), mapped, np.ma.array(matrix)):
        assert address_of(array) == array.ctypes.data
