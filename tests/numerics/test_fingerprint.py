"""The fingerprint follows the rows' values and order, and not how they are cut or stored."""

from functools import reduce

import numpy as np
import pytest

from hatfit.numerics.block import COMPLETE, WEIGHTS, Block, Sparse
from hatfit.numerics.double import Double
from hatfit.numerics.fingerprint import Fingerprint, fingerprint_of
from hatfit.numerics.gram import GramBuilder


def block(rows, weights=None):
    return Block(len(rows), [Double(rows)], weights, WEIGHTS)


def summed(*blocks, exact=True):
    builder = GramBuilder(exact=exact)
    assert all(map(builder.add, blocks))
    return builder.fingerprint


@pytest.fixture
def rows():
    return np.random.default_rng(0).integers(0, 9, (9000, 4)).astype(float)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_any_cut_and_either_kernel_give_the_same(rows, weighted, exact):
    rows = rows * [1, 1e200, 1e-200, 0.1] + [1e9, 0, 0, 0]
    weights = np.geomspace(1, 1e9, len(rows)) if weighted else np.ones(len(rows))
    cuts = [1, 2, 513, 4000]
    parts = list(map(block, np.split(rows, cuts), np.split(weights, cuts)))
    whole = fingerprint_of(block(np.asfortranarray(rows), weights))
    assert reduce(Fingerprint.followed_by, map(fingerprint_of, parts)) == whole
    assert summed(*parts, exact=exact) == whole


def test_rows_that_the_kernel_skips_do_not_count(rows):
    rows[::7, 2] = np.nan
    skipping = Block(len(rows), [Double(rows)], None, COMPLETE)
    assert summed(skipping) == fingerprint_of(block(rows[~np.isnan(rows[:, 2])]))


@pytest.mark.parametrize("gap", [1, 8, 512, 4096, 8192])
def test_swapping_two_rows_changes_only_the_order(rows, gap):
    before = fingerprint_of(block(rows))
    rows[[3, 3 + gap]] = rows[[3 + gap, 3]]
    after = fingerprint_of(block(rows))
    assert after.content == before.content
    assert after.order != before.order


@pytest.mark.parametrize(
    "change",
    [
        lambda x: -x,
        lambda x: x[:, ::-1],
        lambda x: x * [2, 0.5, 1, 1],
        lambda x: np.c_[x[::-1, 0], x[:, 1:]],
        lambda x: np.r_[np.nextafter(x[:1], 9), x[1:]],
    ],
)
def test_other_values_change_the_content(rows, change):
    assert fingerprint_of(block(change(rows))).content != fingerprint_of(block(rows)).content


def test_sparse_entries_count_by_their_column():
    def factor(levels):
        values = np.array([np.ones(4), np.zeros(4)])
        return Block(4, [], sparse=Sparse(2, np.arange(5), np.array(levels), values))

    assert summed(factor([0, 1, -1, 0])) == fingerprint_of(factor([0, 1, -1, 0]))
    assert summed(factor([0, 1, -1, 0])).order != summed(factor([1, 0, -1, 0])).order
