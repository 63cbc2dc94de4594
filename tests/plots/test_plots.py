import gc
import pickle
import subprocess
import sys
import tracemalloc
import weakref
from html.parser import HTMLParser
from io import BytesIO

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.dates import num2date
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from scipy.sparse import csr_array

import hatfit as hf
from hatfit.plots import style

mpl.use("agg")

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.uniform(1, 9, (60, 3)), columns=["dose", "age", "s"])
DATA["site"], DATA["cyl"] = RNG.choice(["north", "south"], 60), RNG.choice([4, 10, 6], 60)
DATA["y"] = DATA["dose"] ** 2 + DATA["age"] + RNG.normal(size=60)
DATA.index = [f"case {k}" for k in range(60)]


def points(ax):
    dots = [each.get_offsets() for each in ax.collections if isinstance(each, PathCollection)]
    return np.concatenate(dots).T


def line(ax, label):
    return next(each for each in ax.lines if each.get_label() == label).get_data()


def rendered(figure):
    image = BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg")
    return image.getvalue().decode()


def test_one_input_shows_the_rows_the_curve_and_both_bands():
    fit = hf.fit("log(y) ~ poly(dose, 2)", DATA)
    (ax,) = fit.plot(level=0.9).axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "log(y)")
    assert_allclose(points(ax), [DATA["dose"], np.log(DATA["y"])])
    x, mean = line(ax, "fit")
    assert (x[0], x[-1]) == (DATA["dose"].min(), DATA["dose"].max())
    assert_allclose(mean, fit.predict(x))
    assert_allclose(
        line(ax, "90% for a new observation")[1], fit.interval(x, "prediction", 0.9)["lower"]
    )
    band = next(each for each in ax.collections if each.get_label() == "90% for the mean")
    assert band.get_paths()[0].vertices[:, 1].max() == fit.interval(x, level=0.9)["upper"].max()


def test_sigma_becomes_error_bars():
    (ax,) = hf.fit("y ~ dose", DATA, sigma="s").plot().axes
    bars = np.array(ax.containers[0].lines[2][0].get_segments())
    assert_allclose(bars[:, 1, 1] - bars[:, 0, 1], 2 * DATA["s"])


@pytest.mark.parametrize(
    ("term", "name", "level"), [("site", "site", "south"), ("factor(cyl)", "cyl", 10)]
)
def test_a_factor_gives_a_curve_for_each_level(term, name, level):
    fit = hf.fit(f"y ~ dose * {term}", DATA)
    x, mean = line(fit.plot().axes[0], str(level))
    assert x[-1] == DATA["dose"][DATA[name] == level].max()
    assert_allclose(mean, fit.predict({"dose": x, name: level}))


def test_partial_effects_hold_the_other_inputs_at_typical_values():
    fit = hf.fit('y ~ poly(dose, 2) + age + I(site == "north")', DATA)
    axes = fit.plot().axes
    assert [ax.get_xlabel() for ax in axes] == ["dose", "age", "site"]
    held = {"age": np.sort(DATA["age"])[30], "site": DATA["site"].mode()[0]}
    expected = fit.predict({"dose": DATA["dose"], **held}) + fit.residuals
    assert_allclose(points(axes[0])[1], expected, atol=1e-4)
    assert [ax.get_xlabel() for ax in fit.plot(x="age").axes] == ["age"]


def test_an_interaction_with_a_factor_shows_beside_a_third_input():
    fit = hf.fit("y ~ dose * site + age", DATA)
    dose, _, age = fit.plot().axes
    held = {"age": np.sort(DATA["age"])[30]}
    for level in ("north", "south"):
        x, mean = line(dose, level)
        assert_allclose(mean, fit.predict({"dose": x, "site": level, **held}))
    expected = fit.predict(DATA.assign(**held)) + fit.residuals
    assert_allclose(np.sort(points(dose)[1]), np.sort(expected))
    assert age.get_legend() is None


def test_two_factors_that_interact_show_the_mean_of_each_cell():
    ax = hf.fit("y ~ factor(cyl) * site", DATA).plot().axes[0]
    means = {bars.get_label(): bars.lines[0].get_ydata() for bars in ax.containers}
    for site, rows in DATA.groupby("site"):
        assert_allclose(means[site].astype(float), rows.groupby("cyl")["y"].mean())


@pytest.mark.parametrize(
    "levels",
    [
        2**60 + np.arange(3),
        2**63 + np.arange(3, dtype="u8"),
        np.array([-2, 0.1, 1 / 3]),
        np.array([0.1, 0.2, 0.3], "f4"),
        np.array([0.0, 1.0, 2.0]),
        np.array(["2020-01-01", "2020-02-01", "2021-01-01"], "datetime64[D]"),
        np.array(["2020-01-01T00", "2020-01-01T06", "2020-01-02T00"], "datetime64[ns]"),
    ],
)
def test_a_factor_of_any_type_shows_each_levels_rows_and_mean(levels):
    y = DATA["y"].to_numpy()
    (ax,) = hf.fit("y ~ factor(g)", {"g": np.tile(levels, 20), "y": y}).plot().axes
    assert_allclose(np.round(points(ax)[0]), np.tile([0, 1, 2], 20))
    assert_allclose(ax.containers[0].lines[0].get_ydata().astype(float), y.reshape(20, 3).mean(0))


def test_a_boolean_column_of_x_shows_its_rows():
    flags = np.arange(60) % 2 == 0
    ax = hf.fit({"b": flags, "x": DATA["dose"].to_numpy()}, DATA["y"].to_numpy()).plot().axes[0]
    assert_allclose(np.sort(points(ax)[0]), np.sort(flags))


def test_dates_stay_dates():
    days = np.arange("2020-01-01", "2020-03-01", dtype="datetime64[D]")
    for times in days, days.astype("datetime64[ns]"):
        (ax,) = hf.fit(times, DATA["y"].to_numpy()).plot().axes
        assert str(num2date(points(ax)[0, 0]).date()) == "2020-01-01"
        assert_allclose(ax.lines[0].get_xydata()[[0, -1], 0], points(ax)[0, [0, -1]])


def test_the_diagnostics_show_the_fits_own_numbers():
    fit = hf.fit("y ~ dose + age", DATA, weights="s")
    residuals, qq, scale, leverage = fit.plot("diagnostics").axes
    influence = fit.influence()
    assert_allclose(points(residuals), [fit.fitted, fit.residuals * np.sqrt(DATA["s"])])
    normal = stats.norm.ppf((np.arange(60) + 0.5) / 60)
    assert_allclose(points(qq), [normal, np.sort(influence["rstandard"])])
    assert_allclose(points(scale)[1] ** 2, influence["rstandard"].abs())
    assert_allclose(points(leverage), influence[["leverage", "rstandard"]].T)
    assert leverage.texts[0].get_text() == influence["cooks_distance"].idxmax()


def test_coefficients_basis_and_projection():
    fit = hf.fit("y ~ bs(dose, df = 5) + site", DATA)
    (ax,) = fit.plot("coefficients").axes
    assert [label.get_text() for label in ax.get_yticklabels()] == fit.names[1:]
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], fit.conf_int()[1:])
    x, values = line(fit.plot("basis").axes[0], fit.names[2])
    assert_allclose(values, fit.design({"dose": x, "site": "north"})[:, 2])
    assert f"= {fit.r2:.4f}" in fit.plot("projection").axes[0].get_title("left")


def test_many_rows_become_a_density_in_flat_memory():
    x = RNG.normal(size=3_000_000)
    fit = hf.fit(x, x + RNG.normal(size=len(x)), threads=2)
    hf.fit(x[:9000], x[9000:18000]).plot()
    tracemalloc.start()
    (ax,) = fit.plot().axes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    (mesh,) = (each for each in ax.collections if isinstance(each, QuadMesh))
    assert mesh.get_array().sum() == len(x)
    assert peak < x.nbytes


def test_the_callers_axes_are_used():
    fit, figure = hf.fit("y ~ dose + age", DATA), Figure()
    one, *four = figure.subplots(5)
    assert fit.plot(ax=one) is figure
    assert [ax.get_xlabel() for ax in one.child_axes] == ["dose", "age"]
    assert fit.plot("diagnostics", ax=four) is figure
    assert four[3].get_xlabel() == "leverage"
    with pytest.raises(hf.OptionError, match="4 panels"):
        fit.plot("diagnostics", ax=four[:2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "residual"}, "(?s)Did you mean 'residuals'.*'projection'"),
        ({"x": "does"}, "Did you mean 'dose'"),
        ({"kind": "qq", "x": "dose"}, "x is for"),
        ({"ax": "left"}, "Matplotlib Axes"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit("y ~ dose", DATA).plot(**options)


def test_figures_are_freed_and_settings_untouched():
    fit, before, open_figures = hf.fit("y ~ dose", DATA), dict(mpl.rcParams), plt.get_fignums()
    figure = weakref.ref(fit.plot())
    gc.collect()
    assert figure() is None
    assert (dict(mpl.rcParams), plt.get_fignums()) == (before, open_figures)


def test_pyplot_shows_only_the_latest_figures(monkeypatch):
    monkeypatch.setattr(style.backend_registry, "list_builtin", lambda _: [])
    figures = [style.new_figure() for _ in range(30)]
    assert plt.gcf() is figures[-1]
    assert len(plt.get_fignums()) < 20
    plt.close("all")


def test_names_are_drawn_as_written():
    table = {"$x$": DATA["dose"], "g": DATA["site"].map({"north": "_a", "south": "$\\oops$\x1b"})}
    text = rendered(hf.fit("y ~ `$x$` + g", {**table, "y": DATA["y"]}).plot())
    assert ">$x$<" in text
    assert "_a<" in text
    assert ">$\\oops$\\x1b<" in text


class Page(HTMLParser):
    def __init__(self, fit, folder):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        fit.report(folder / "fit.html")
        self.feed((folder / "fit.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    names = {"dose": "<script>alert(1)</script>", "age": "$x$", "s": "[bold]{{7*7}}"}
    fit = hf.fit(DATA[list(names)].rename(columns=names), DATA["y"])
    page = Page(fit, tmp_path)
    assert "script" not in page.tags
    assert all(name in page.text for name in names.values())
    assert all(check.advice in page.text for check in fit.check())
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 4
    assert not plt.get_fignums()


def test_a_model_without_data_draws_what_needs_no_rows(tmp_path):
    fit = pickle.loads(pickle.dumps(hf.fit("y ~ bs(dose, df = 4) + age", DATA)))
    page = Page(fit, tmp_path)
    assert "holds no data" in page.text
    assert len(page.links) == 4
    with pytest.raises(hf.HatfitError, match="holds no data"):
        fit.plot("residuals")


@pytest.mark.parametrize(
    "fit",
    [
        lambda: hf.fit([0, 1], [1, 3]),
        lambda: hf.fit(np.ones(6000), np.ones(6000)),
        lambda: hf.fit("y ~ 1", DATA),
        lambda: hf.fit("y ~ dose + total", DATA.assign(total=2 * DATA["dose"])),
        lambda: hf.fit(csr_array(DATA[["dose", "age"]].to_numpy()), DATA["y"]),
    ],
    ids=["no freedom", "constant", "no inputs", "aliased", "sparse"],
)
def test_a_degenerate_fit_still_gets_its_report(fit, tmp_path):
    page = Page(fit(), tmp_path)
    assert "Not shown" not in page.text
    assert len(page.links) >= 3


def test_a_report_that_cannot_be_written_says_so(tmp_path):
    with pytest.raises(hf.HatfitError, match="cannot write"):
        hf.fit("y ~ dose", DATA).report(tmp_path / "absent" / "fit.html")


def test_a_plain_fit_imports_nothing_for_drawing():
    script = (
        "import sys, hatfit; print(hatfit.fit([1, 2, 3], [1, 2, 4]));"
        "sys.exit(any(name in sys.modules for name in ('matplotlib', 'jinja2')))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("options", "kinds"),
    [({"ridge": 2.0}, ["ridge"]), ({"solver": "gd"}, ["convergence", "contours"])],
)
def test_penalties_and_solvers_draw_in_the_callers_axes(options, kinds):
    fit = hf.fit("y ~ dose", DATA, **options)
    for kind in kinds:
        ax = Figure().add_subplot()
        assert fit.plot(kind, ax) is ax.figure
        assert ax.lines


def test_a_factor_gets_a_test_of_the_whole_term(tmp_path):
    data = {"y": [1, 3, 2, 6, 4, 9, 7], "x": range(7), "g": list("abcabca")}
    fit = hf.fit("y ~ x + g", data)
    fit.report(tmp_path / "r.html")
    _, df, sum_sq, f, _ = fit.anova(2).row(1)
    row = f"g</th><td>{df}</td><td>{sum_sq:#.6g}</td><td>{f:#.4g}"
    assert row in (tmp_path / "r.html").read_text(encoding="utf-8")
