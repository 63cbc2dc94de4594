"""Random combinations of features, against the oracle. HATFIT_DRAWS is a count, or FIRST:STOP."""

import os

import pytest

from tests.differential.comparison import compare
from tests.differential.draws import draw_with, features_of
from tests.differential.table import is_allowed

SEEDS = range(*map(int, os.environ.get("HATFIT_DRAWS", "200").split(":")))
CHUNK = 20


@pytest.mark.parametrize("first", SEEDS[::CHUNK])
def test_a_fit_equals_the_dense_formulas(first, tmp_path):
    seeds = range(first, min(first + CHUNK, SEEDS.stop))
    compared = [compare(draw_with(features_of(s, is_allowed), s), tmp_path) for s in seeds]
    assert compared.count(False) <= 2, "too many draws were refused as degenerate"
