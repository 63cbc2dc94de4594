"""However the rows reach an Accumulator, it gives the digits that one pass can give."""

from functools import cache

import numpy as np
import pytest

import hatfit as hf
from tests import exact
from tests.hard_problems import FAMILIES, make

ROWS = 600


@cache
def problem_of(family):
    return make(family, ROWS, 5)


def digits_allowed(problem):
    """Return 30 − 2 log₁₀ κ, less a margin, for the centred and scaled columns of [X y]."""
    weights = np.ones(ROWS) if problem.weights is None else problem.weights
    used = weights > 0
    z = np.column_stack([problem.X, problem.y])[used].astype(float)
    z = (z - np.average(z, axis=0, weights=weights[used])) * weights[used, None] ** 0.5
    return 28 - 2 * np.log10(np.linalg.cond(z / np.abs(z).max(axis=0)))


def accumulate(problem, chunks):
    accumulator = hf.Accumulator()
    for rows in chunks:
        weights = None if problem.weights is None else problem.weights[rows]
        accumulator.update(problem.X[rows], problem.y[rows], weights=weights)
    return accumulator


def random_chunks(rng):
    return np.split(rng.permutation(ROWS), np.unique(rng.integers(1, ROWS, 12)))


def all_at_once(problem, rng):
    return accumulate(problem, [slice(None)])


def in_order(problem, rng):
    return accumulate(problem, np.array_split(np.arange(ROWS), 11))


def shuffled(problem, rng):
    return accumulate(problem, random_chunks(rng))


def largest_row_alone_first(problem, rng):
    order = np.argsort(-np.abs(problem.X).max(axis=1))
    return accumulate(problem, np.split(order, [1, 2, 50]))


def merged_in_a_random_tree(problem, rng):
    parts = [hf.Accumulator(), *(accumulate(problem, [rows]) for rows in random_chunks(rng))]
    while len(parts) > 1:
        other = parts.pop(rng.integers(len(parts)))
        parts[rng.integers(len(parts))].merge(other)
    return parts[0]


ROUTES = [all_at_once, in_order, shuffled, largest_row_alone_first, merged_in_a_random_tree]
NEED_OPTIONS = {"calendar_polynomial", "offsets_without_intercept", "spread_sigma", "one_spare_row"}
ALLOWED = {name: digits_allowed(problem_of(name)) for name in FAMILIES if name not in NEED_OPTIONS}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("family", [name for name, digits in ALLOWED.items() if digits >= 7])
def test_any_split_order_or_merge_gives_the_batch_answer(family, route):
    problem = problem_of(family)
    fit = route(problem, np.random.default_rng(0)).fit()
    scores = exact.scores(fit, problem.truth)
    assert min(scores.values()) >= min(ALLOWED[family], 13), scores
    assert min(fit.digits, 15) <= min(scores.values()) + 1
    assert fit.nobs == (ROWS if problem.weights is None else np.count_nonzero(problem.weights))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("family", [name for name, digits in ALLOWED.items() if digits < 7])
def test_beyond_one_pass_it_refuses_or_admits_the_loss(family, route):
    problem = problem_of(family)
    accumulator = route(problem, np.random.default_rng(0))
    try:
        fit = accumulator.fit()
    except hf.HatfitError:
        return
    assert 6 <= min(fit.digits, 15) <= min(exact.scores(fit, problem.truth).values()) + 1
