from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hatfit as hf
from hatfit.plots.across_fits import plot

NAMES = ["(Intercept)", "a", "b"]


def drawn(coef, labels=None, reach=0.5, **options):
    labels = [f"y{k}" for k in range(len(coef))] if labels is None else labels
    figure = plot(labels, NAMES, coef, coef - reach, coef + reach, **options)
    figure.savefig(BytesIO(), dpi=30)
    return figure.axes


def outline(fill):
    return np.concatenate([path.vertices for path in fill.get_paths()]).T


def test_few_fits_get_a_point_and_an_interval_each():
    coef = np.arange(6.0).reshape(2, 3)
    axes = drawn(coef, ["$up$", "down"])
    assert [ax.get_title("left") for ax in axes] == NAMES
    assert [label.get_text() for label in axes[0].get_yticklabels()] == [r"\$up\$", "down"]
    assert_allclose(
        np.array(axes[1].collections[0].get_segments())[..., 0], [[0.5, 1.5], [3.5, 4.5]]
    )


def test_numeric_labels_are_the_axis():
    wavelengths = np.random.default_rng(0).permutation(np.arange(400, 500))
    (ax,) = drawn(np.outer(wavelengths, [1, 2, 3.0]), list(wavelengths), x="a")
    (x, y), (band_x, band_y) = outline(ax.collections[1]), outline(ax.collections[0])
    assert_allclose(y, 2 * x)
    assert_allclose(abs(band_y - 2 * band_x), 0.5)


@pytest.mark.parametrize("ordered", [True, False])
def test_among_many_an_outlier_shows_and_a_wide_interval_hides_nothing(ordered):
    coef, reach = np.zeros((100_001, 3)), np.full((100_001, 3), 0.5)
    coef[777], reach[5000] = 9, 1e9
    band, line = drawn(coef, reach=reach, ordered=ordered)[0].collections
    assert (outline(line)[1].max(), outline(band)[1].max()) == (9, 9.5)
    assert outline(line).shape[1] < 1000


def test_unordered_fits_show_their_quantiles():
    coef = np.random.default_rng(0).permutation(200)[:, None] * np.ones(3)
    x, y = outline(drawn(coef, ordered=False, noun="group")[0].collections[1])
    assert_allclose(y, 200 * x - 0.5, atol=1e-12)


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("count", [3, 50, 1000])
def test_missing_estimates_and_limits_are_counted_or_left_out(count, ordered):
    coef = np.ones((count, 3))
    coef[0, 1] = coef[:, 2] = np.nan
    titles = [ax.get_title("left") for ax in drawn(coef, reach=np.inf, ordered=ordered)]
    assert titles[1:] == ["a (not estimated in 1)", f"b (not estimated in {count:,})"]


def test_an_unknown_coefficient_is_named():
    with pytest.raises(hf.OptionError, match="no coefficient 'intercept'"):
        drawn(np.ones((2, 3)), x="intercept")
