import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from hatfit.sklearn import LinearRegression

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 4)) * (RNG.random((12, 4)) < 0.6)
Y = RNG.normal(size=12)

CALLS = {
    "fit": lambda x: hf.fit(x, Y),
    "as y": lambda x: hf.fit(Y, x),
    "predict": lambda x: hf.fit(X, Y).predict(x),
    "accumulator": lambda x: hf.Accumulator().update(x, Y),
    "estimator": lambda x: LinearRegression().fit(x, Y),
    "estimator's predict": lambda x: LinearRegression().fit(X, Y).predict(x),
}


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csr_matrix])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dok", "lil", "dia"])
def test_every_format_gives_the_dense_fit(kind, form):
    matrix, dense = kind(X).asformat(form), hf.fit(X, Y)
    assert_allclose(hf.fit(matrix, Y).coef, dense.coef, rtol=1e-14)
    assert_array_equal(dense.predict(matrix), dense.predict(X))
    assert_allclose(LinearRegression().fit(matrix, Y).coef_, dense.coef[1:], rtol=1e-14)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("index", [-1, 12, 2**30])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "lil"])
def test_an_index_out_of_range_is_refused(form, index, call):
    matrix = sp.csr_array(X).asformat(form)
    indices = {"coo": lambda: matrix.col, "lil": lambda: matrix.rows[1]}
    indices.get(form, lambda: matrix.indices)()[-1] = index
    with pytest.raises(hf.DataError, match=f"damaged sparse matrix.* index {index},"):
        CALLS[call](matrix)


@pytest.mark.parametrize("form", ["csr", "csc", "bsr"])
@pytest.mark.parametrize(("place", "value"), [(0, 1), (1, -5), (1, 10**6), (-1, 10**6)])
def test_a_bad_indptr_is_refused(form, place, value):
    matrix = sp.csr_array(X).asformat(form)
    matrix.indptr[place] = value
    with pytest.raises(hf.DataError, match="indptr must rise"):
        hf.fit(matrix, Y)


def test_a_vector_is_checked_before_it_is_reshaped():
    vector = sp.csr_array(Y)
    assert_allclose(hf.fit(vector, 2 * Y).coef[1], 2)
    vector.indices[-1] = 99
    with pytest.raises(hf.DataError, match="index 99"):
        hf.fit(vector, Y)
