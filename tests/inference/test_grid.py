import numpy as np
from numpy.testing import assert_array_equal

import hatfit as hf
from hatfit.inference.grid import ReferenceGrid

DATA = {
    "x": [1.0, 2, 3, 4, 5, 6, 70],
    "z": [3.0, 1, 4, 1, 5, 9, 2],
    "g": list("abbcbac"),
    "y": [2.0, 7, 1, 8, 2, 8, 1],
}


def test_the_typical_row_has_medians_and_the_commonest_level():
    grid = ReferenceGrid.of(hf.fit("y ~ x + z + g", DATA)._estimate)
    assert grid.typical == {"x": 4, "z": 3, "g": 1}


def test_without_data_it_has_mid_ranges_and_the_baseline():
    grid = ReferenceGrid.of(hf.fit("y ~ x + z + g", DATA)._estimate.without_data())
    assert grid.typical == {"x": 35.5, "z": 5, "g": 0}


def test_positions_broadcast_to_every_combination():
    grid = ReferenceGrid.of(hf.fit("y ~ x + z + g", DATA)._estimate)
    g, x = np.ix_([0, 2], [10, 20, 30])
    columns = grid.rows({"g": g, "x": x}).columns
    assert [columns["g"].levels[code] for code in columns["g"].codes] == list("aaaccc")
    assert_array_equal([columns["x"], columns["z"]], [[10, 20, 30] * 2, [3] * 6])
