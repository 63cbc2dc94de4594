"""The routes that each shape of problem gets."""

import pytest

from hatfit.solvers import direct
from hatfit.solvers.choose import Shape, choose, shares_factor, sums_all_responses
from hatfit.solvers.penalty import Ridge

FIXED, SCALED, AUTO = Ridge(1.0), Ridge(1.0, standardize=True), Ridge("auto")


def dense(rows, columns, **facts):
    return Shape(rows, columns + 2, columns + 2, columns + 2, **facts)


def sparse(rows, columns, entries=10, **facts):
    return Shape(rows, columns + 2, 2, entries + 2, sparse=True, **facts)


def factor(rows, levels):
    return Shape(rows, levels + 3, 3, 6)


@pytest.fixture(autouse=True)
def memory(monkeypatch):
    monkeypatch.setattr(direct, "usable_memory", lambda: 16e9)


@pytest.mark.parametrize(
    ("shape", "ridge", "options", "routes"),
    [
        (dense(100, 3), None, {}, "DIRECT"),
        (dense(5_000_000, 20), FIXED, {}, "DIRECT"),
        (dense(500_000, 100), None, {}, "FLOAT64 DIRECT"),
        (dense(500_000, 100), FIXED, {}, "FLOAT64 DIRECT"),
        (dense(500_000, 100), SCALED, {}, "DIRECT"),
        (dense(500_000, 100), AUTO, {}, "DIRECT"),
        (dense(500_000, 100, in_memory=False), None, {}, "DIRECT"),
        (dense(500_000, 100, has_basis=True), None, {}, "DIRECT"),
        (dense(300, 100), None, {}, "DIRECT"),
        (dense(500_000, 100, responses=2), None, {}, "FLOAT64 DIRECT"),
        (dense(500_000, 100, responses=30), None, {}, "DIRECT"),
        (dense(500_000, 5, on_device=True), None, {}, "DEVICE DIRECT"),
        (dense(500_000, 5, on_device=True), FIXED, {}, "DIRECT"),
        (dense(100, 2_000), None, {}, "DIRECT"),
        (dense(100, 2_000), None, {"minimum_norm": True}, "DUAL"),
        (dense(100, 2_000), FIXED, {}, "DUAL"),
        (dense(100, 200), FIXED, {}, "DIRECT"),
        (dense(100, 50_000), None, {}, "DUAL"),
        (dense(100, 8_000), None, {"exact": True}, "DIRECT"),
        (dense(5_000, 20_000), FIXED, {}, "CG DUAL"),
        (dense(100_000, 8_000), None, {}, "FLOAT64 DIRECT"),
        (sparse(2_000, 50), None, {}, "DIRECT"),
        (sparse(20_000, 2_000), None, {}, "REFINED DIRECT"),
        (sparse(20_000, 2_000), AUTO, {}, "DIRECT"),
        (sparse(20_000, 2_000), None, {"exact": True}, "DIRECT"),
        (sparse(100_000, 4_000), None, {}, "REFINED CG DIRECT"),
        (sparse(1_000_000, 4_000), None, {}, "CG DIRECT"),
        (sparse(1_000, 3_000), None, {}, "CG DUAL"),
        (sparse(1_000_000, 4_000, mapped=True), None, {}, "DIRECT"),
        (dense(500_000, 100), Ridge("evidence"), {}, "FLOAT64 DIRECT"),
        (sparse(1_000_000, 100_000), FIXED, {}, "CG"),
        (factor(1_000_000, 1_000), None, {}, "DIRECT"),
        (factor(1_000_000, 19_000), None, {}, "CG"),
    ],
)
def test_the_plan_follows_from_the_shape(shape, ridge, options, routes):
    assert [route.name for route in choose(shape, ridge, **options)] == routes.split()


@pytest.mark.parametrize(
    ("responses", "in_memory", "ridge", "shares", "sums_all"),
    [
        (100, True, None, True, False),
        (100, False, FIXED, True, True),
        (5_000, False, None, True, False),
        (5_000, True, AUTO, False, False),
    ],
)
def test_the_plan_for_many_responses(responses, in_memory, ridge, shares, sums_all):
    shape = dense(10_000, 5 + responses, responses=responses, in_memory=in_memory)
    assert (shares_factor(shape, ridge), sums_all_responses(shape)) == (shares, sums_all)
