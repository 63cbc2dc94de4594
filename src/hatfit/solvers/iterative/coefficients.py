"""Carrying coefficients between the user's columns and the working ones, in double-double."""

from collections.abc import Mapping
from math import fsum

import numpy as np

from hatfit.design.design import Design
from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul
from hatfit.numerics.types import Vector
from hatfit.solvers.penalized.augmented import users_columns


def exact_dot(a: Double, b: Vector) -> Double:
    """Return a · b, over the length of a."""
    used = np.flatnonzero((b[: len(a.high)] != 0) & (a.high != 0))
    if not len(used):
        return Double(np.array(0.0))
    terms = (a[used] * Double(b[used])).stacked().ravel().tolist()
    high = fsum(terms)
    return Double(np.array(high), np.array(fsum([*terms, -high])))


def with_intercept(coefficients: Double, intercept: Double) -> Double:
    """Return coefficients with the first replaced."""
    parts = coefficients.stacked()
    parts[:, 0, 0] = intercept.high, 0.0 if intercept.low is None else intercept.low
    return Double.rows_of(parts, len(coefficients.high))[0]


def in_user_columns(design: Design, working: Double) -> Double:
    """Return the user's coefficients that give the same fitted values."""
    if design.expansion is None:
        return working
    m = design.predictors
    return Double.rows_of(matmul(working.stacked(), design.expansion[:, :m]), m)[0]


def in_working_columns(design: Design, user: Double) -> Double:
    """Return the working coefficients that give the same fitted values."""
    if design.expansion is None:
        return user
    m = design.predictors
    return Double.rows_of(matmul(user.stacked(), users_columns(design)[:, :m]), m)[0]


def carried(coefficients: Double, source: Design, target: Design) -> Double:
    """Return the coefficients of one form of a design as those of another."""
    if source is target:
        return coefficients
    return in_working_columns(target, in_user_columns(source, coefficients))


def without_aliased(coefficients: Double, nulls: Mapping[int, Double]) -> Double:
    """Move each aliased column's share onto earlier ones, by the combination that vanishes."""
    for j in sorted(nulls, reverse=True):
        if coefficients.high[j]:
            coefficients = coefficients - nulls[j] * (coefficients[j] / nulls[j][j])
    return coefficients
