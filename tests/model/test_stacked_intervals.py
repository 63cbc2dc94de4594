"""Intervals of groups and of several responses, against a separate fit of each."""

import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import hatfit as hf

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    RNG.uniform(1, 9, (90, 4)), columns=["x", "w", "y", "z"], index=range(90, 0, -1)
)
DATA["g"] = RNG.choice(["01", "02", "03"], 90)
NEW = DATA.assign(x=1.2 * DATA["x"])


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"sigma": "w"}, {"cov": "HC3"}])
def test_each_row_gets_the_interval_of_its_own_group(kind, options):
    found = hf.fit_groups("y ~ x", DATA, by="g", **options).interval(NEW, kind, 0.8)
    assert found.index.equals(NEW.index)
    for _, rows in DATA.groupby("g"):
        expected = hf.fit("y ~ x", rows, **options).interval(NEW.loc[rows.index], kind, 0.8)
        assert_frame_equal(found.loc[rows.index], expected, rtol=1e-12)


def test_an_array_of_weights_follows_its_rows_into_their_groups():
    fits = hf.fit_groups("y ~ x", DATA, by="g", weights="w")
    found = fits.interval(NEW[["x", "g"]], "prediction", weights=NEW["w"].to_numpy())
    assert_frame_equal(found, fits.interval(NEW, "prediction"))
    with pytest.raises(hf.DataError, match="the column 'w'"):
        fits.interval(NEW[["x", "g"]], "prediction")


def test_a_row_that_no_group_determines_has_no_interval():
    data = {"g": [*"aaabb"], "x": [1, 2, 3, 5, 5], "y": [1, 2, 4, 1, 2]}
    fits = hf.fit_groups("y ~ x", data, by="g")
    with pytest.warns(UserWarning, match="first in row 2"):
        found = fits.interval({"g": ["a", None, "b", "b"], "x": [1, 1, 6, 5]})
    assert found["upper"].is_nan().to_list() == [False, True, True, False]
    with pytest.raises(hf.DataError, match="'c' in row 0 has no fit"):
        fits.interval({"g": "c", "x": 1})


def test_the_intervals_of_several_responses_are_stacked():
    found = hf.fit("cbind(y, z) ~ x", DATA).interval(NEW, "prediction", 0.8)
    for name in ("y", "z"):
        expected = hf.fit(f"{name} ~ x", DATA).interval(NEW, "prediction", 0.8)
        own = found[found["response"] == name].drop(columns="response")
        assert_frame_equal(own, expected, rtol=1e-12)


def test_several_responses_read_an_open_file_once():
    fits = hf.fit("cbind(y, z) ~ x", DATA)
    found = fits.interval(io.StringIO("x\n1\n2\n"))
    assert_frame_equal(found, fits.interval({"x": [1, 2]}))
