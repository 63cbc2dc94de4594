import numpy as np
import pytest

from hatfit.data.source import Batch, Labels
from hatfit.engines.series import Series
from hatfit.errors import DataError


def batch(**columns):
    return Batch(columns, range(len(next(iter(columns.values())))))


def test_rows_are_sorted_by_time_within_each_series():
    rows = batch(t=np.array([5, 2, 1, 9, 4]), g=Labels(np.array([1, 0, 1, 0, 1]), ("a", "b")))
    series = Series.of(rows, "t", ["g"])
    assert series.order.tolist() == [2, 4, 0, 1, 3]
    assert series.gaps.tolist() == [np.inf, 3, 1, np.inf, 7]


def test_a_row_that_is_left_out_leaves_a_gap_in_its_own_series():
    series = Series.of(batch(g=np.array([7, 8, 7, 8, 7, 9])), None, ["g"]).only(np.r_[0, 1, 3, 4])
    assert series.order.tolist() == [0, 3, 1, 2]
    assert series.gaps.tolist() == [np.inf, 2, np.inf, 1]
    assert series.keys[0].tolist() == [7, 8]


def test_nanoseconds_apart_are_not_a_tie():
    times = np.datetime64("2024-01-01", "ns") + np.array([3, 0, 1])
    np.testing.assert_allclose(Series.of(batch(t=times), "t").gaps[1:], [1e-9, 2e-9], rtol=1e-12)


def test_a_repeated_time_names_both_rows():
    rows = batch(t=np.array([3, 1, 3]))
    with pytest.raises(DataError, match="time 3 twice in one series: in row 0 and in row 2"):
        Series.of(rows, "t")
    assert Series.of(rows, "t", ties=True).gaps.tolist() == [np.inf, 2, 0]
