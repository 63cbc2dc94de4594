"""Default fits against exact answers, at every size that has a code path of its own."""

import pytest

from tests import exact
from tests.hard_problems import FAMILIES, Problem, make

# The faults that plain float64 products are least likely to notice.
TELLING = [
    "ordinary",
    "unrelated_response",
    "unix_seconds",
    "hidden_condition_1e7",
    "large_residual_condition_1e4",
    "nearly_exact",
    "offset_response",
    "two_heavy_rows",
    "constant_at_first",
    "huge_first_row",
]
# The largest sizes take seconds a case, so they have one family for each kind of fault.
ONE_OF_EACH = [
    "unix_nanoseconds_int64",
    "calendar_powers",
    "uneven_units",
    "condition_1e13",
    "hidden_condition_1e7",
    "large_residual_condition_1e4",
    "nearly_exact",
    "offset_response",
    "offsets_without_intercept",
    "spread_weights",
    "zero_weights_over_garbage",
    "huge_and_tiny_columns",
    "single_precision",
    "constant_at_first",
    "huge_first_row",
    "rare_dummies",
    "one_spare_row",
]
LONG = [*ONE_OF_EACH, "unix_seconds", "calendar_polynomial", "huge_last_row"]


def cases(rows, columns, families, quick=()):
    unsuited = ["one_spare_row"] * (rows > 10_000) + ["calendar_polynomial"] * (columns > 20)
    return [
        pytest.param(family, rows, columns, marks=() if family in quick else pytest.mark.slow)
        for family in families
        if family not in unsuited
    ]


def check(problem, digits):
    fit = problem.fit()
    assert not fit.aliased
    scores = exact.scores(fit, problem.truth)
    assert min(scores.values()) >= digits, scores
    assert min(fit.digits, 15) <= min(scores.values()) + 1, f"{fit.digits=} overstates {scores}"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("rows", "columns"), [(60, 3), (500, 8), (3001, 17)])
@pytest.mark.parametrize("family", FAMILIES)
def test_small_problems_reach_13_digits(family, rows, columns, seed):
    check(make(family, rows, columns, seed), 13)


@pytest.mark.parametrize(
    ("family", "rows", "columns"),
    [
        *cases(20_011, 40, FAMILIES, quick=TELLING),
        *cases(25_000, 100, TELLING),
        *cases(1500, 300, FAMILIES, quick=["condition_1e13", "offset_response"]),
        *cases(2000, 1000, ONE_OF_EACH),
        *cases(2_000_003, 3, LONG, quick=["unix_seconds", "huge_last_row"]),
    ],
)
def test_large_problems_reach_12_digits(family, rows, columns):
    check(make(family, rows, columns), 12)


@pytest.mark.parametrize("offset", [1e3, 1e5])
def test_offsets_that_float64_sums_survive_do_not_spoil_the_factor(offset):
    problem = make("ordinary", 20_011, 40)
    check(Problem(problem.X + offset, problem.y, intercept=False), 13)
