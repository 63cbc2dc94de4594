"""The reference cases for the calls beyond plain least squares, against R's answers."""

import json

import numpy as np
import polars as pl
import pytest

import hatfit as hf
from tests import reference

TOPICS = ["constraint", "estimate", "noise", "panel", "prior", "smooth"]


@pytest.mark.parametrize("topic", TOPICS)
def test_each_case_gives_the_reference_answers(topic):
    cases = {
        path: json.loads(path.read_text()) for path in reference.folder("models").glob("*.json")
    }
    cases = {path: case for path, case in cases.items() if case["topic"] == topic}
    assert cases
    for path, case in sorted(cases.items()):
        names = {"hf": hf, "np": np, "pl": pl, "data": pl.read_csv(path.with_suffix(".csv"))}
        names["fit"] = eval(case["call"], names)
        for expression, expected in case["expect"].items():
            found, where = np.ravel(eval(expression, names)), f"{path.stem}: {expression}"
            np.testing.assert_allclose(found, np.ravel(expected), case["rtol"], err_msg=where)
