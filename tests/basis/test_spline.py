import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline, CubicSpline

from hatfit.basis.spline import Spline
from hatfit.errors import OptionError
from tests import reference
from tests.basis.scans import design, evaluate, learn

X = np.random.default_rng(4).lognormal(size=500)
NEW = np.concatenate([X, np.linspace(-2, X.max() + 5, 200)])


def scipy_design(x, knots, degree):
    padded = np.pad(knots, degree, mode="edge")
    return BSpline.design_matrix(x, padded, degree, extrapolate=True).toarray()


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
@pytest.mark.parametrize("interior", [0, 1, 2, 7, 40])
def test_b_splines_match_scipy_inside_and_beyond_the_data(degree, interior):
    expected = scipy_design(NEW, np.quantile(X, np.linspace(0, 1, interior + 2)), degree)
    for intercept in False, True:
        functions = learn(
            Spline(degree + interior + intercept, degree=degree, intercept=intercept), X
        )
        assert_allclose(evaluate(functions, NEW), expected[:, 1 - intercept :], 1e-11, 1e-12)


@pytest.mark.parametrize("df", [2, 3, 4, 9])
def test_natural_splines_are_scipys_interpolants_continued_by_their_tangents(df):
    functions = learn(Spline(df, natural=True, intercept=True), X)
    knots = np.quantile(X, np.linspace(0, 1, df))
    assert np.linalg.matrix_rank(evaluate(functions, knots)) == df
    curves = CubicSpline(knots, evaluate(functions, knots), bc_type="natural")
    inside = NEW.clip(X.min(), X.max())
    expected = curves(inside) + (NEW - inside)[:, None] * curves(inside, 1)
    assert_allclose(evaluate(functions, NEW), expected, atol=1e-12)


def test_columns_are_those_of_r():
    folder = reference.folder("r")
    head = np.array(json.loads((folder / "prestige_splines.json").read_text())["design"]["head"])
    data = np.genfromtxt(folder / "prestige_splines.csv", delimiter=",", names=True)
    assert_allclose(design(Spline(5), data["income"])[:5], head[:, 1:6], atol=1e-14)
    assert_allclose(design(Spline(3, natural=True), data["education"])[:5], head[:, 6:9], 1e-13)


def test_knots_are_quantiles_of_the_values_within_the_boundary():
    (knots,) = learn(Spline(4, boundary=[3, 1]), X).knots
    assert_allclose(knots, [1, np.median(X[(X >= 1) & (X <= 3)]), 3])


def test_a_repeated_knot_lowers_the_smoothness():
    expected = scipy_design(X, [X.min(), 1, 1, 2, X.max()], 3)[:, 1:]
    assert_allclose(design(Spline(knots=[2, 1, 1]), X), expected, atol=1e-14)


@pytest.mark.parametrize("natural", [False, True])
@pytest.mark.parametrize("x", [X.clip(1, None), X.clip(None, 1), np.where(abs(X - 1) < 0.8, 1, X)])
def test_tied_knots_add_no_aliased_columns(x, natural):
    phi = np.column_stack([np.ones(len(x)), design(Spline(12, natural=natural), x)])
    assert 4 < np.linalg.matrix_rank(phi) == phi.shape[1] < 13


def test_values_outside_a_functions_support_are_exactly_zero():
    values = design(Spline(knots=[1, 2, 3], degree=1), np.arange(5.0))
    assert_array_equal(values, np.eye(5)[:, 1:])


def test_a_knot_beyond_the_data_needs_a_boundary():
    with pytest.raises(OptionError, match="within the boundary of 'x'"):
        learn(Spline(knots=[1, 100]), X)
