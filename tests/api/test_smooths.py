"""Smooths from end to end, against the dense formulas on SciPy's natural splines."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar

import hatfit as hf
from hatfit.engines.rows import Rows


def sample(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x, z, w = rng.uniform(size=(3, n))
    g = rng.choice(["a", "b"], n)
    y = np.sin(6 * x) + z + (g == "b") + rng.normal(0, 0.2, n)
    return pl.DataFrame({"y": y, "x": x, "z": z, "w": w + 0.5, "g": g})


DATA = sample()
FORMULAS = [
    "y ~ s(x) + s(z, k = 5) + g",
    "y ~ g + s(x, by = g)",
    "y ~ te(x, z, k = c(6, 4))",
    "y ~ s(x, period = 1) + z",
    "y ~ s(x, knots = c(0, 0.3, 0.5, 0.8, 1)) + s(z, by = w)",
]


def dense_reml(x, y, w, k):
    """Return the fitted values, their errors and the edf, with coefficients as knot values."""
    knots = np.quantile(np.unique(x), np.linspace(0, 1, k))
    spline = CubicSpline(knots, np.eye(k), bc_type="natural")
    X, ends, mids = spline(x), spline(knots, 2), spline((knots[1:] + knots[:-1]) / 2, 2)
    h = np.diff(knots)[:, None] / 6
    S = ends[:-1].T @ (h * ends[:-1]) + 4 * mids.T @ (h * mids) + ends[1:].T @ (h * ends[1:])
    G, b = X.T @ (w[:, None] * X), X.T @ (w * y)

    def criterion(rho):
        A = G + np.exp(rho) * S
        misfit = w @ y**2 - b @ np.linalg.solve(A, b)
        return (len(y) - 2) * np.log(misfit) + np.linalg.slogdet(A)[1] - (k - 2) * rho

    rho = minimize_scalar(criterion, bounds=(-15, 5), options={"xatol": 1e-8}).x
    V = np.linalg.inv(G + np.exp(rho) * S)
    fitted, edf = X @ V @ b, np.trace(V @ G)
    variance = w @ (y - fitted) ** 2 / (len(y) - edf)
    return fitted, np.sqrt(variance * np.einsum("ij,jk,ik->i", X, V, X)), edf - 1


def test_a_weighted_smooth_equals_the_dense_formulas():
    x, y, w = DATA.select("x", "y", "w").to_numpy().T
    fitted, errors, edf = dense_reml(x, y, w, 12)
    for fit, new in [
        (hf.fit("y ~ s(x, k = 12)", DATA, weights="w"), DATA),
        (hf.fit(x, y, basis=hf.Smooth(12), weights=w), x),
    ]:
        assert_allclose(fit.predict(new), fitted, atol=1e-5)
        assert_allclose(fit.interval(new)["se"], errors, rtol=1e-4)
        assert fit.edf["s(x)"] == pytest.approx(edf, rel=1e-4)


@pytest.mark.parametrize("rows", [300, 40_000])
def test_smooths_are_centred_so_the_intercept_is_the_mean(rows):
    data = sample(rows)
    fit = hf.fit("y ~ s(w) + te(x, z, k = 4)", data)
    assert fit.coef[0] == pytest.approx(data["y"].mean(), rel=1e-11)


@pytest.mark.parametrize("formula", FORMULAS[:3])
@pytest.mark.parametrize(("unit", "offset"), [(1e-100, 0.0), (1e100, 0.0), (-3.0, 1e6)])
def test_units_and_offsets_do_not_matter(formula, unit, offset):
    moved = DATA.with_columns(pl.col("x", "y") * unit + offset)
    fit, other = hf.fit(formula, DATA), hf.fit(formula, moved)
    assert_allclose((other.fitted - offset) / unit, fit.fitted, atol=1e-4)
    assert other.df_resid == pytest.approx(fit.df_resid, abs=1e-2)


def test_a_line_has_one_degree_of_freedom_and_exact_data_is_fitted():
    x = DATA["x"].to_numpy()
    for y in (3 * x + 1, 3 * x + 1e-3 * (-1) ** x.argsort().argsort()):
        assert hf.fit(x, y, basis=hf.Smooth()).edf["s(x)"] == pytest.approx(1, abs=0.01)
    assert_allclose(hf.fit(x, np.sin(6 * x), basis=hf.Smooth()).fitted, np.sin(6 * x), atol=5e-3)
    assert_allclose(hf.fit(x, 0 * x + 2, basis=hf.Smooth()).fitted, 2)


def test_beyond_the_data_a_curve_goes_on_straight():
    fit = hf.fit("y ~ s(x)", DATA)
    for new in ([1.0, 2, 3], [-20.0, -10, 0]):
        assert_allclose(np.diff(fit.predict({"x": new}), 2), 0, atol=1e-10)


def test_a_cycle_repeats_and_takes_a_span():
    hours = np.random.default_rng(0).integers(0, 24 * 50, 500)
    y = np.cos(hours * np.pi / 12) + np.random.default_rng(1).normal(0, 0.1, 500)
    times = np.datetime64("2024-01-01T00", "s") + hours * np.timedelta64(1, "h")
    fit = hf.fit("y ~ s(h, period = 24)", {"y": y, "h": hours})
    assert_allclose(fit.predict({"h": [0, 24, -2400, 12]}), [1, 1, 1, -1], atol=0.06)
    for formula, t in [('y ~ s(t, period = "1d")', times), ("y ~ s(t, period = 1)", hours / 24)]:
        assert_allclose(hf.fit(formula, {"y": y, "t": t}).fitted, fit.fitted, atol=1e-6)


def test_each_level_has_its_own_smoothness():
    data = DATA.with_columns(y=pl.col("y") - (pl.col("g") == "b") * (6 * pl.col("x")).sin())
    edf = hf.fit("y ~ z + g + s(x, by = g)", data).edf
    assert edf["s(x):ga"] > 5
    assert edf["s(x):gb"] < 2.5


@pytest.mark.parametrize("formula", ["y ~ s(x, by = w)", "y ~ w + s(x, by = w)"])
def test_a_numeric_by_is_a_coefficient_that_varies(formula):
    truth = DATA["w"] * (2 + (6 * DATA["x"]).sin())
    fit = hf.fit(formula, DATA.with_columns(y=truth + DATA["z"] / 100))
    assert_allclose(fit.fitted, truth, atol=0.03)
    assert not fit.aliased


def test_a_term_that_the_smooth_holds_changes_nothing():
    assert_allclose(hf.fit("y ~ x + s(x)", DATA).fitted, hf.fit("y ~ s(x)", DATA).fitted, atol=1e-5)


def test_knots_come_from_the_complete_rows():
    gaps = DATA.with_columns(y=pl.when(pl.col("x") < 0.8).then("y"))
    fit = hf.fit("y ~ s(x, k = 5)", gaps)
    assert_allclose(fit.basis.knots, np.quantile(gaps.drop_nulls()["x"], np.linspace(0, 1, 5)))


@pytest.mark.parametrize("formula", FORMULAS)
def test_saved_and_pickled_fits_have_the_same_bits(formula, tmp_path):
    fit = hf.fit(formula, DATA)
    fit.save(tmp_path / "fit.json")
    for other in hf.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert_array_equal(other.interval(DATA).to_numpy(), fit.interval(DATA).to_numpy())
        assert other.summary() == fit.summary()


def test_files_and_dask_give_the_fit_of_the_table(tmp_path):
    dd, data = pytest.importorskip("dask.dataframe"), sample(40_000)
    data.write_parquet(tmp_path / "data.parquet", row_group_size=7_000)
    fit = hf.fit(FORMULAS[0], data)
    for source in tmp_path / "data.parquet", dd.from_pandas(data.to_pandas(), npartitions=3):
        assert_allclose(hf.fit(FORMULAS[0], source).coef, fit.coef, atol=1e-7)


def test_any_number_of_smooths_is_learned_in_two_passes(monkeypatch):
    scans, scan = [], Rows.scan
    monkeypatch.setattr(Rows, "scan", lambda *a, **k: scans.append(1) or scan(*a, **k))
    hf.fit("y ~ s(x, k = 4) + s(w, k = 4) + te(x, z, k = 3)", sample(40_000))
    assert len(scans) == 2


def test_each_group_and_each_response_has_its_own_strength():
    fits = hf.fit_groups("y ~ s(x, knots = c(0, 0.2, 0.4, 0.6, 0.8, 1))", DATA, by="g")
    alone = hf.fit("y ~ s(x, knots = c(0, 0.2, 0.4, 0.6, 0.8, 1))", DATA.filter(g="b"))
    assert_allclose(fits["b"].predict(DATA), alone.predict(DATA), atol=1e-6)
    both = hf.fit("cbind(y, z) ~ s(x)", DATA)
    assert_allclose(both["z"].coef, hf.fit("z ~ s(x)", DATA).coef, atol=1e-9)


@pytest.mark.parametrize("criterion", ["cv", "loo", "aic", "bic"])
def test_select_scores_the_penalised_fit(criterion):
    formulas = ["y ~ x + z + g", "y ~ ns(x, 59) + z + g", "y ~ s(x, k = 60) + z + g"]
    choice = hf.select(formulas, DATA, criterion=criterion)
    assert choice.label == formulas[2]
    assert_allclose(choice.best.coef, hf.fit(formulas[2], DATA).coef)
    assert choice.table()["df"][2] == pytest.approx(len(DATA) - choice.best.df_resid)


def test_among_several_inputs_one_with_two_values_is_a_line():
    X = DATA.select("x", "z", b=pl.col("g") == "b")
    fit = hf.fit(X, DATA["y"], basis=hf.Smooth())
    assert_allclose(fit.fitted, hf.fit("y ~ s(x) + s(z) + g", DATA).fitted, atol=1e-5)
    assert fit.anova(2)["term"].to_list() == ["b", "s(x)", "s(z)", "Residuals"]
    assert [ax.get_xlabel() for ax in fit.plot().axes] == ["x", "z", "b"]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("s(round(x))", "only 2 distinct"),
        ("s(round(4 * x), k = 9)", "k = 5 or less"),
        ("s(x, k = 2)", "k must be"),
        ("s(x, z)", r"te\(x, z\)"),
        ("s(x):s(z)", "multiplies two smooths"),
        ("s(x, k = 5) + s(x, k = 6)", "twice"),
        ("s(g)", "must be numbers"),
        ('s(x, bs = "tp")', "cubic splines"),
        ('s(x, period = "1d")', "span of time"),
        ("s(x, period = 1, knots = 0:3)", "more than the period"),
        ("s(x, by = nothing)", "nothing"),
        ("te(x, z, w, k = 20)", "8,000 functions"),
        ("te(x, z, k = c(3, 4, 5))", "3 numbers for 2"),
    ],
)
def test_a_mistake_is_named(right, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit(f"y ~ {right}", DATA)


def test_bands_cover_a_curve_on_average():
    rng, shares = np.random.default_rng(0), []
    for _ in range(100):
        x = rng.uniform(size=150)
        truth = np.sin(6 * x)
        band = hf.fit(x, truth + rng.normal(0, 0.4, 150), basis=hf.Smooth()).interval(x)
        shares.append(((band["lower"] <= truth) & (band["upper"] >= truth)).mean())
    assert 0.93 < np.mean(shares) < 0.985
