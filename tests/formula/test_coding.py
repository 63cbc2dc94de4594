import itertools
import random

import formulaic
import numpy as np
import pandas as pd
import pytest

from hatfit.formula.coding import full_rank_coding
from hatfit.formula.terms import expand


def coded_columns(text):
    """Yield each column as (variable, level) pairs: a to d are factors with levels 0 and 1."""

    def is_factor(variable):
        return variable.name in "abcd"

    formula = expand(text, [])
    for term, coding in zip(formula.terms, full_rank_coding(formula, is_factor), strict=True):
        choices = [
            [(str(v), level) for level in (("01" if full else "1") if is_factor(v) else [""])]
            for v, full in zip(term, coding, strict=True)
        ]
        yield from (column[::-1] for column in itertools.product(*choices[::-1]))


@pytest.mark.parametrize(
    ("right", "r_names"),
    [
        ("a * b", "a1 b1 a1:b1"),
        ("a:b", "a0:b0 a1:b0 a0:b1 a1:b1"),
        ("a/b", "a1 a0:b1 a1:b1"),
        ("a * x", "a1 x a1:x"),
        ("a + a:x", "a1 a0:x a1:x"),
        ("0 + x + a + b", "x a0 a1 b1"),
        ("0 + a * b", "a0 a1 b1 a1:b1"),
        ("0 + x + x:a", "x x:a0 x:a1"),
        ("0 + x:a + x:b", "x:a0 x:a1 x:b1"),
        ("x:z + x:a", "x:z x:a1"),
    ],
)
def test_columns_are_those_of_rs_model_matrix(right, r_names):
    names = [":".join(map("".join, column)) for column in coded_columns(f"y ~ {right}")]
    assert names == r_names.split()


def test_random_formulas_span_what_formulaics_do():
    rng, numbers = random.Random(0), np.random.default_rng(0)
    data = pd.DataFrame({name: numbers.choice(["0", "1"], 300) for name in "abcd"}, dtype=object)
    data["x"], data["z"] = numbers.normal(size=(2, 300))
    rank = np.linalg.matrix_rank
    for _ in range(40):
        # Each part holds its own margins. Without them, R's rule is not formulaic's.
        shapes = rng.choices(["{}", "{} * {}", "{} * {} * {}", "({} + {} + {})^2"], k=3)
        right = " + ".join(shape.format(*rng.sample("abcdxz", 3)) for shape in shapes)
        right += rng.choice(["", " - 1"])
        columns = [
            np.prod([data[v] == level if level else data[v] for v, level in column], axis=0)
            for column in coded_columns(f"y ~ {right}")
        ]
        ours = np.column_stack(columns + [np.ones(300)] * expand(f"y ~ {right}", []).intercept)
        theirs = formulaic.model_matrix(right, data).to_numpy(float)
        assert ours.shape[1] == rank(ours) == rank(theirs) == rank(np.hstack([ours, theirs])), right
