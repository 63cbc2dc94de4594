import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from hatfit.basis.margin import Margin


def margin_and_oracle(count, cyclic):
    """Return a random spline in our coefficients, and SciPy's through the same points."""
    rng = np.random.default_rng(count)
    knots = 3 + np.cumsum(rng.lognormal(size=count))
    margin = Margin(knots, knots[-1] - knots[0] if cyclic else 0.0)
    coef = rng.normal(size=margin.size)
    heights = np.resize(margin.at_knots() @ coef, count)
    return margin, coef, CubicSpline(knots, heights, bc_type="periodic" if cyclic else "natural")


cases = pytest.mark.parametrize(
    ("count", "cyclic"), [(2, False), *((k, c) for k in (3, 4, 5, 12) for c in (False, True))]
)


@cases
def test_the_functions_are_cubic_splines_that_repeat_or_go_on_straight(count, cyclic):
    margin, coef, spline = margin_and_oracle(count, cyclic)
    x = np.append(np.linspace(-20, 50, 300), margin.knots)
    inside = x if cyclic else x.clip(*margin.knots[[0, -1]])
    values = margin.values(x, np.zeros(len(x)))
    expected = spline(inside) + spline(inside, 1) * (x - inside)
    np.testing.assert_allclose(coef @ values, expected, atol=1e-12)
    np.testing.assert_allclose(values.sum(axis=0), 1, atol=1e-13)
    np.testing.assert_allclose(margin.totals(x), values.sum(axis=1), atol=1e-10)


@cases
def test_the_roughness_is_the_integral_of_the_squared_curvature(count, cyclic):
    margin, coef, spline = margin_and_oracle(count, cyclic)
    knots, root = margin.knots, margin.roughness()
    ends, middles = spline(knots, 2) ** 2, spline((knots[1:] + knots[:-1]) / 2, 2) ** 2
    simpson = np.diff(knots) @ (ends[:-1] + 4 * middles + ends[1:]) / 6
    assert np.sum((root @ coef) ** 2) == pytest.approx(simpson * np.ptp(knots) ** 3, rel=1e-11)
    assert len(root) == count - 2
