"""The pictures of means, interactions and slopes show the numbers of their tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hatfit as hf


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(2)
    data = {
        "g": rng.choice(list("abc"), 90),
        "h": rng.choice(["u", "$v$"], 90),
        "x": rng.random(90),
    }
    return hf.fit("y ~ g * h + h * poly(x, 2)", data | {"y": rng.normal(size=90)})


def test_means_are_drawn_with_their_intervals(fit):
    ax, table = fit.plot("means", x="g", level=0.9).axes[0], fit.means("g", level=0.9)
    assert_allclose(ax.lines[0].get_ydata(), table["estimate"])
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 1], table["lower", "upper"])
    assert len({ax.get_ylim() for ax in fit.plot("means").axes}) == 1


def test_an_interaction_has_a_line_for_each_level(fit):
    ax = fit.plot("interaction", x=["g", "h"]).axes[0]
    assert_allclose(
        np.ravel([line.get_ydata() for line in ax.lines]), fit.means("g", "h")["estimate"]
    )
    assert [text.get_text() for text in ax.get_legend().texts] == [r"\$v\$", "u"]


def test_a_slope_is_drawn_along_its_input(fit):
    x, y = fit.plot("slopes", extent=(0, 2)).axes[0].lines[1].get_data()
    new = {"x": x, "g": ["a"] * len(x), "h": ["u"] * len(x)}
    assert (x[0], x[-1]) == (0, 2)
    assert_allclose(y, fit.slopes("x", new)["estimate"])


@pytest.mark.parametrize("kind", ["means", "interaction"])
def test_a_model_without_factors_says_so(kind):
    with pytest.raises(hf.OptionError, match=r"no factor|two inputs"):
        hf.fit([1, 2, 3], [1, 3, 4]).plot(kind)
