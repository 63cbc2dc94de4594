"""A factor of whole numbers finds its levels by a table, and must agree with their spelling."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hatfit.data.source import Batch
from hatfit.design.levels import LevelError
from hatfit.design.variables import MISSING, Factor
from hatfit.formula.syntax import Name


def codes(levels, values):
    batch = Batch({"g": np.asarray(values)}, range(len(values)))
    return Factor("g", Name("g"), tuple(levels)).codes(batch, {})


@pytest.mark.parametrize("kind", [np.int8, np.int64, np.float32, np.float64])
def test_whole_numbers_get_their_places(kind):
    assert_array_equal(codes(["5", "-120", "120"], np.array([120, 5, -120], kind)), [2, 0, 1])


def test_a_gap_among_whole_numbers_is_missing():
    assert_array_equal(codes(["1", "3"], [3.0, np.nan, 1.0]), [1, MISSING, 0])


@pytest.mark.parametrize(
    ("levels", "value"),
    [(["1", "3"], 2), (["1", "3"], 0), (["1", "3"], 4), (["1", "3"], 1.5), (["1", "03"], 3)],
)
def test_any_other_number_is_refused(levels, value):
    with pytest.raises(LevelError, match=f"has the level '{value}' in row 1"):
        codes(levels, [1, value])
