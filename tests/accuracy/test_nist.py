"""NIST's certified results, to within half a digit of what float64 input allows."""

import json

import numpy as np
import pytest

from tests import exact, reference
from tests.hard_problems import Problem

SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
SETS += [f"Wampler{number}" for number in range(1, 6)]
KEYS = {"coef": "coef", "se": "coef_sd", "residual_sd": "residual_sd"}


def load(name):
    folder = reference.folder("nist")
    certified = json.loads((folder / "certified.json").read_text())[name]
    table = np.loadtxt(folder / certified["file"], delimiter=",", skiprows=1)
    model = certified["model"]
    degree = model["degree"] if model["kind"] == "polynomial" else None
    X = table[:, 1:] if degree is None else table[:, 1]
    return Problem(X, table[:, 0], intercept=model["intercept"], degree=degree), certified


def shortfalls(result, certified):
    return {
        name: certified["float64_ceiling"][key]
        - exact.score(getattr(result, name), np.array(certified[key], float))
        for name, key in KEYS.items()
    }


@pytest.mark.parametrize("name", SETS)
def test_the_oracle_scores_the_float64_ceiling(name):
    problem, certified = load(name)
    assert shortfalls(problem.truth, certified) == pytest.approx(dict.fromkeys(KEYS, 0), abs=0.1)


@pytest.mark.parametrize("name", SETS)
def test_a_default_fit_is_within_half_a_digit_of_the_ceiling(name):
    problem, certified = load(name)
    fit = problem.fit()
    lost = shortfalls(fit, certified)
    assert max(lost.values()) <= 0.5, lost
    assert exact.score(fit.r2, float(certified["r_squared"])) >= 13
    assert min(fit.digits, 15) <= exact.score(fit.coef, problem.truth.coef) + 1
