"""Curves with more waves than a fixed grid would resolve."""

from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hatfit as hf
from hatfit.inference.resolution import resolving_points


def daily_cycle(days, formula="y ~ fourier(t, 1, 1)"):
    rng = np.random.default_rng(0)
    t, z = np.r_[0, rng.uniform(0, days, 500), days], rng.normal(size=502)
    return hf.fit(formula, {"t": t, "z": z, "y": np.sin(2 * np.pi * t)}), t


@pytest.mark.parametrize(
    "curve", [np.exp, np.floor, np.ones_like, lambda x: 1 / (x - 3), lambda x: np.log(x - 3)]
)
def test_steps_poles_and_gaps_need_no_more_points(curve):
    assert resolving_points(curve, 0.0, 10.0, 1000, 10**6) == 1000


@pytest.mark.parametrize("days", [1072, 3650])  # The first grid has exactly 1,072 cells.
def test_invert_finds_the_roots_in_every_cycle(days):
    roots = daily_cycle(days)[0].invert(0.5)["x"]
    assert_allclose(roots, np.add.outer(np.arange(days), [1 / 12, 5 / 12]).ravel(), atol=1e-9)


def test_invert_refuses_more_cycles_than_it_can_search():
    fit = daily_cycle(10**6)[0]
    with pytest.raises(hf.HatfitError, match="within="):
        fit.invert(0.5)
    assert_allclose(fit.invert(0.5, within=(7, 8))["x"], [7 + 1 / 12, 7 + 5 / 12])


def test_partial_residuals_follow_every_cycle():
    fit, t = daily_cycle(3650, "y ~ fourier(t, 1, 1) + z")
    figure = fit.plot(x="t")
    figure.savefig(BytesIO(), dpi=150)
    heights = figure.axes[0].collections[0].get_offsets()[:, 1]
    assert_allclose(heights, np.sin(2 * np.pi * t), atol=0.005)
