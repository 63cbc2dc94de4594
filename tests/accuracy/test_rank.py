"""Of a dependent set of columns the last is aliased, and the others are fitted without it."""

from itertools import permutations

import numpy as np
import pytest

import hatfit as hf
from tests import exact


def duplicate(rng, rows):
    return [rng.normal(size=rows)] * 2


def other_unit(rng, rows):
    celsius = rng.normal(15, 8, rows)
    return [celsius, celsius * 1.8 + 32]


def dummy_trap(rng, rows):
    level = rng.permutation(rows) % 3
    return [level == 0, level == 1, level == 2]


def constant(rng, rows):
    return [np.full(rows, 0.1)]


def zero(rng, rows):
    return [np.zeros(rows)]


def rounded_sum(rng, rows):
    start, duration = 1.7e9 + rng.uniform(0, 3e7, rows), rng.exponential(600, rows)
    return [start, duration, start + duration]


DEPENDENT = [duplicate, other_unit, dummy_trap, constant, zero, rounded_sum]


def check(X, rng, last):
    y = rng.normal(size=len(X))
    fit = hf.fit(X, y)
    assert list(fit.aliased) == [fit.names[1 + last]]
    assert (fit.rank, fit.df_resid) == (X.shape[1], len(X) - X.shape[1])
    assert np.isnan([fit.coef[1 + last], fit.se[1 + last]]).all()
    truth = exact.solve(np.delete(X, last, axis=1), y)
    assert exact.score(np.delete(fit.coef, 1 + last), truth.coef) >= 12
    assert exact.score(np.delete(fit.se, 1 + last), truth.se) >= 12
    assert exact.score(fit.residual_sd, truth.residual_sd) >= 12


@pytest.mark.parametrize("dependent", DEPENDENT)
def test_every_order_of_a_few_columns(dependent):
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.normal(size=80), *dependent(rng, 80)])
    for order in permutations(range(X.shape[1])):
        check(X[:, order], rng, last=np.flatnonzero(order)[-1])


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        (20_011, 40),
        pytest.param(1000, 300, marks=pytest.mark.slow),
        pytest.param(1_000_003, 2, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("dependent", DEPENDENT)
def test_a_shuffled_large_design(dependent, rows, columns):
    rng = np.random.default_rng(2)
    X = np.column_stack([rng.normal(size=(rows, columns)), *dependent(rng, rows)])
    order = rng.permutation(X.shape[1])
    check(X[:, order], rng, last=np.flatnonzero(order >= columns)[-1])


def test_a_float32_sum_is_judged_at_its_own_precision():
    rng = np.random.default_rng(3)
    a, b = rng.normal(size=(2, 200)).astype(np.float32)
    check(np.column_stack([a, b, a + b]), rng, last=2)


def test_columns_beyond_the_number_of_rows_are_aliased():
    rng = np.random.default_rng(4)
    X, y = rng.normal(size=(10, 25)), rng.normal(size=10)
    fit = hf.fit(X, y)
    assert list(fit.aliased) == list(fit.names[10:])
    assert exact.score(fit.coef[:10], exact.solve(X[:, :9], y).coef) >= 13


def test_powers_of_a_float32_column_are_not_taken_for_its_rounding():
    year = np.arange(1990, 2021)
    a, b = np.random.default_rng(0).normal(size=(2, len(year))).astype(np.float32)
    data = {"y": np.sin(year / 5), "x": year.astype(np.float32), "a": a, "b": b, "total": a + b}
    fit = hf.fit("y ~ x + I(x^2) + I(x^3)", data)
    assert fit.coef == pytest.approx(exact.solve(year, data["y"], degree=3).coef, rel=1e-13)
    assert hf.fit("y ~ a + I(a^2) + b + total", data).aliased == ["total"]
