"""The same data gives the same bits, whatever the threads and the memory order."""

from dataclasses import replace

import numpy as np
import pytest

from tests.hard_problems import make

CASES = [
    ("ordinary", 300_007, 5),
    ("ordinary", 30_011, 60),
    ("ordinary", 4001, 300),
    ("calendar_polynomial", 200_003, 5),
    ("unix_nanoseconds_int64", 100_003, 4),
    ("single_precision", 100_003, 9),
    ("zero_weights_over_garbage", 100_003, 6),
    ("spread_weights", 20_011, 45),
    ("condition_1e13", 100_003, 7),
    ("hidden_condition_1e10", 20_011, 50),
    pytest.param("ordinary", 10_007, 1000, marks=pytest.mark.slow),
]


def bits(fit):
    values = np.r_[fit.coef, fit.se, fit.rss, fit.r2, fit.condition, fit.digits]
    return [value.hex() for value in values]


@pytest.mark.parametrize(("family", "rows", "columns"), CASES)
def test_threads_do_not_change_a_bit(family, rows, columns):
    problem = make(family, rows, columns)
    alone = bits(problem.fit(threads=1))
    assert bits(problem.fit(threads=2)) == alone
    assert bits(problem.fit(threads=5)) == alone


@pytest.mark.parametrize(("family", "rows", "columns"), CASES)
def test_memory_order_does_not_change_a_bit(family, rows, columns):
    problem = make(family, rows, columns)
    by_rows = replace(problem, X=np.ascontiguousarray(problem.X))
    by_columns = replace(problem, X=np.asfortranarray(problem.X))
    assert bits(by_rows.fit()) == bits(by_columns.fit())
