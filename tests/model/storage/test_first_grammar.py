"""A model that hatfit 0.1.0 saved, with each expression whose meaning has changed since."""

import json
from pathlib import Path

import numpy as np

import hatfit as hf

HERE, ROWS = Path(__file__).parent, np.arange(40)
DATA = {
    "y": ROWS * 37 % 11,
    "x": np.where(ROWS == 5, np.nan, (ROWS % 13 * 10 + 5) / 100),
    "z": ROWS * 7 % 9,
    "g": ["a", "b", None, "b"] * 10,
    "id": 1234567890123456789 + 53 * ROWS,
    "day": np.datetime64("2021-03-01") + ROWS % 17,
    "time": np.datetime64("2021-03-01T00", "us") + np.timedelta64(11, "h") * ROWS,
    "midnight": np.datetime64("2021-03-01T00", "us") + np.timedelta64(1, "D") * (ROWS**2 % 19),
}


def test_it_predicts_to_the_bit_what_it_did_also_when_saved_again(tmp_path):
    expected = json.loads((HERE / "first_grammar_predictions.json").read_text())
    fit = hf.load(HERE / "first_grammar.json")
    fit.save(tmp_path / "again.json")
    for model in (fit, hf.load(tmp_path / "again.json")):
        np.testing.assert_array_equal(model.predict(DATA), expected)
