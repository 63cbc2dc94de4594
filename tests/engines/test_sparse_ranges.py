import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array

import hatfit as hf

RNG = np.random.default_rng(0)
# The columns are never zero, positive or zero, negative or zero, and of any sign.
X = RNG.uniform([1, 1, -2, -1], [2, 2, -1, 1], (200, 4)) * (
    RNG.random((200, 4)) < [1, 0.3, 0.3, 0.3]
)
Y = RNG.normal(size=200)
NEW = RNG.uniform([0.9, -0.2, -2.2, -1.2], [2.1, 2.2, 0.2, 1.2], (300, 4))
NEW *= RNG.random(NEW.shape) < 0.8


def beyond(fitted):
    return ((fitted.min(axis=0) > NEW) | (fitted.max(axis=0) < NEW)).any(axis=1)


@pytest.mark.parametrize("new", [NEW, csr_array(NEW)], ids=["dense", "sparse"])
@pytest.mark.parametrize("options", [{}, {"solver": "cg"}, {"ridge": 1.0}])
def test_a_sparse_model_knows_which_rows_are_extrapolated(new, options):
    fit = hf.fit(csr_array(X), Y, **options)
    assert 0.2 < beyond(X).mean() < 0.8
    for each in fit, pickle.loads(pickle.dumps(fit)):
        assert np.array_equal(each.interval(new)["extrapolated"], beyond(X))


def test_only_the_rows_that_were_used_count():
    weights = 1.0 * (X[:, 1] < 1.5)
    found = hf.fit(csr_array(X), Y, weights=weights).interval(csr_array(NEW))
    assert np.array_equal(found["extrapolated"], beyond(X[weights > 0]))


def test_the_ranges_of_batches_merge():
    stream = hf.Accumulator()
    for start in range(0, 200, 50):
        stream.update(csr_array(X[start : start + 50]), Y[start : start + 50])
    assert np.array_equal(stream.fit().interval(NEW)["extrapolated"], beyond(X))
