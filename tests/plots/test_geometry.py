"""The likelihood, the projection onto two columns, surfaces, and curves beyond the data."""

import pickle
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.dates import num2date
from numpy.testing import assert_allclose
from scipy import stats

import hatfit as hf
from hatfit.plots import plane

mpl.use("agg")

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.uniform(1, 3, (50, 4)), columns=["x", "z", "w", "s"])
DATA["y"] = np.sin(3 * DATA["x"]) * DATA["z"] + 0.3 * RNG.normal(size=50)
DATA["day"] = pd.date_range("2020-01-01", periods=50, freq="W")


def line(ax, start):
    return next(each for each in ax.lines if each.get_label().startswith(start)).get_xydata()


@pytest.mark.parametrize("options", [{}, {"sigma": "s"}, {"weights": "s", "cov": "HC1"}])
def test_a_profile_is_the_likelihood_with_the_others_fitted_again(options):
    fit = hf.fit("y ~ x + z", DATA, **options)
    (ax,) = pickle.loads(pickle.dumps(fit)).plot("likelihood", x="z").axes
    for value, fall in ax.lines[0].get_xydata()[::67]:
        held = hf.fit("y ~ x + offset(b)", DATA.assign(b=value * DATA["z"]), **options)
        assert_allclose(fall, held.loglik - fit.loglik, atol=1e-12)


def test_the_joint_region_ends_where_the_f_test_or_chi_square_rejects():
    fit, known = hf.fit("y ~ x", DATA), hf.fit("y ~ x", DATA, sigma="s")
    edge = line(fit.plot("likelihood", level=0.9).axes[0], "50, 80, 90%")
    assert_allclose((fit.at(edge).rss - fit.rss) / 2 / fit.residual_sd**2, stats.f.ppf(0.9, 2, 48))
    edge = line(known.plot("likelihood").axes[0], "50, 80, 95%")
    assert_allclose(known.at(edge).rss - known.rss, stats.chi2.ppf(0.95, 2))


def test_a_posterior_region_follows_the_covariance_and_a_bound_shows_off_the_peak():
    fit = hf.fit([0.3], [1.0], sigma=0.2, prior=hf.Prior(sd=[1, 2]))
    steps = line(fit.plot("likelihood").axes[0], "50") - fit.coef
    assert_allclose((steps @ np.linalg.inv(fit.cov) * steps).sum(axis=1), stats.chi2.ppf(0.95, 2))
    bound = hf.fit("y ~ x", DATA, constraints="x >= 5")
    (ax,) = bound.plot("likelihood").axes
    assert_allclose(line(ax, "peak")[0], hf.fit("y ~ x", DATA).coef)
    assert_allclose(line(ax, "this fit")[0], bound.coef)
    with pytest.raises(hf.HatfitError, match="not a projection"):
        bound.plot("projection")


@pytest.mark.parametrize("formula", ["y ~ 0 + x + z", "y ~ poly(x, 1, raw = TRUE)"])
def test_two_columns_are_drawn_with_their_true_lengths_and_angles(formula):
    data = DATA.assign(y=DATA["y"] + 1.5)
    fit = hf.fit(formula, data, weights="s")
    (ax,) = fit.plot("projection").axes
    tips = [each.get_xydata()[1] for each in ax.lines if each.get_label().startswith("φ")]
    unseen = np.linalg.inv([[1, 0], [plane._AWAY.real, plane._AWAY.imag]])
    drawn = np.column_stack([np.array([*tips, line(ax, "ŷ")[1]]) @ unseen, np.zeros(3)])
    across, up = line(ax, "y,")[1]
    drawn = np.vstack([drawn, [across, 0, up]])
    vectors = np.column_stack([fit.design(data), fit.fitted, data["y"]])
    products = vectors.T @ (data[["s"]].to_numpy() * vectors)
    assert_allclose(drawn @ drawn.T, products / products[-1, -1])


def test_pulls_stand_against_an_input():
    fit = hf.fit("y ~ x + z", DATA, sigma="s")
    (ax,) = fit.plot("residuals", x="z").axes
    assert ax.get_ylabel().startswith("pull")
    assert_allclose(ax.collections[0].get_offsets().T, [DATA["z"], fit.residuals / DATA["s"]])


def test_a_surface_has_the_predictions_as_its_contours():
    fit = hf.fit("y ~ x * z + w", DATA)
    (ax,) = fit.plot("surface", x=["z", "x"]).axes
    contours = next(c for c in ax.collections if isinstance(c, ContourSet) and not c.filled)
    z, x = contours.get_paths()[5].vertices.T
    found = fit.predict({"x": x, "z": z, "w": np.sort(DATA["w"])[25]})
    assert len(x) > 10
    assert_allclose(found, contours.levels[5], atol=1e-9)


def test_a_basis_of_two_inputs_gets_a_surface_and_a_map_of_its_centres():
    centres = [[1.5, 2.0], [2.5, 1.0], [2.0, 3.0]]
    fit = hf.fit(DATA[["x", "z"]], DATA["y"], basis=hf.Gaussian(centres, [0.5, 1.0]))
    (ax,) = fit.plot("basis").axes
    assert_allclose(line(ax, "centres"), centres)
    assert_allclose(np.ptp(line(ax, "one width"), axis=0), [1.0, 2.0])
    assert [(ax.get_xlabel(), ax.get_ylabel()) for ax in fit.plot().axes] == [("x", "z")]
    mixed = hf.fit("y ~ te(x, z, k = 4) + w", DATA)
    assert [ax.get_ylabel() for ax in mixed.plot().axes] == ["y", "z"]
    assert len(line(mixed.plot("basis").axes[0], "knots")) == 16


def test_a_curve_extends_beyond_the_data_with_the_samples_of_the_fit():
    fit = hf.fit("y ~ poly(x, 2, raw = TRUE)", DATA)
    (ax,) = fit.plot(extent=(-1, 5), draws=3).axes
    x, mean = line(ax, "fit").T
    assert ax.get_xlim() == (x[0], x[-1]) == (-1, 5)
    assert_allclose(mean, fit.predict(x))
    assert_allclose(line(ax, "sampled")[:, 1], fit.design(x) @ fit.sample(3)[0])
    dated = hf.fit("y ~ day + x", DATA).plot(extent={"day": ("2019", "2022-03-01")}).axes[0]
    assert [str(num2date(end).date()) for end in dated.get_xlim()] == ["2019-01-01", "2022-03-01"]


def test_one_row_and_a_prior_give_a_band_and_sampled_curves():
    (ax,) = hf.fit([0.3], [1.0], sigma=0.2, prior=hf.Prior(sd=[1, 2])).plot().axes
    assert np.ptp(line(ax, "sampled")[:, 0]) == 2


def test_the_ridge_path_is_scaled_to_the_chosen_penalty():
    x = np.linspace(0, 1, 10)
    fit = hf.fit(x, np.sin(6 * x) + 0.3 * RNG.normal(size=10), basis=hf.Polynomial(9), ridge=1e-3)
    least, greatest = fit.plot("ridge").axes[0].get_ylim()
    assert least < fit.coef[1:].min() < fit.coef[1:].max() < greatest
    assert np.ptp(fit.coef[1:]) > 0.15 * (greatest - least)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extent": (0, 1)}, "2 numeric inputs"),
        ({"x": "x", "extent": (2, 1)}, "the lesser first"),
        ({"x": "x", "extent": 3}, "two numbers"),
        ({"extent": {"y": (0, 1)}}, "no numeric input 'y'"),
        ({"kind": "qq", "draws": 2}, "draws is for"),
        ({"draws": -1}, "whole number"),
        ({"kind": "surface", "x": "x"}, "two numeric inputs"),
        ({"kind": "likelihood", "x": "I(2 * x)"}, "aliased"),
    ],
)
def test_bad_views_are_named(options, message):
    with pytest.raises(hf.OptionError, match=message):
        hf.fit("y ~ x + z + I(2 * x)", DATA).plot(**options)


def boxes(figure):
    """Yield each text that is drawn, with its place."""
    figure.draw_without_rendering()
    texts = list(figure.texts)
    for ax in [*figure.axes, *(child for each in figure.axes for child in each.child_axes)]:
        texts += [*ax.texts, ax._left_title, ax.title, *(ax.legend_.texts if ax.legend_ else [])]
        for axis in (ax.xaxis, ax.yaxis) if ax.axison else ():
            ticks = (text for tick in axis._update_ticks() for text in (tick.label1, tick.label2))
            texts += [axis.label, axis.offsetText, *ticks] if axis.get_visible() else []
    return [
        (t.get_text(), t.get_window_extent()) for t in texts if t.get_visible() and t.get_text()
    ]


LONG = [f"a long name for a column, in metres per second {k}" for k in "ABC"]
AWKWARD = pd.DataFrame(dict(zip(LONG, DATA[["x", "z", "w"]].T.to_numpy(), strict=True)))
AWKWARD = AWKWARD * [1, 1e-4, 123456] + [1e6, 0, 0]
AWKWARD.loc[:2] = AWKWARD.max().to_numpy() + 3 * AWKWARD.std().to_numpy()  # Three rows coincide.
RESPONSE = pd.Series(
    1e5 * np.where(DATA.index < 3, [9, -9, 9.01] + [0] * 47, DATA["y"]), name="y" * 45
)


@pytest.mark.parametrize(
    ("kind", "columns", "options"),
    [
        *((kind, 3, {}) for kind in ("fit", "diagnostics", "likelihood", "surface", "ridge")),
        *((kind, count, {}) for kind in ("likelihood", "projection") for count in (1, 2)),
        ("coefficients", 3, {}),
        ("basis", 3, {}),
        ("residuals", 3, {"x": LONG}),
    ],
)
def test_no_label_overprints_another_or_leaves_the_figure(kind, columns, options):
    basis = hf.Polynomial(2) if kind == "basis" else None
    figure = hf.fit(AWKWARD[LONG[:columns]], RESPONSE, basis=basis).plot(kind, **options)
    found = boxes(figure)
    assert [(a, b) for (a, x), (b, y) in combinations(found, 2) if x.padded(-1).overlaps(y)] == []
    assert [a for a, box in found if figure.bbox.padded(2).count_contains(box.corners()) < 4] == []
