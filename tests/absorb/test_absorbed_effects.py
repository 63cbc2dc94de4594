"""Absorbed effects against the fit with dummies, and against dense textbook formulas."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf


def panel(rows=400, workers=40, firms=12, seed=0):
    rng = np.random.default_rng(seed)
    worker = rng.permutation(np.arange(rows) % workers)
    firm, year = rng.integers(0, firms, rows), rng.integers(2000, 2005, rows)
    effect = rng.normal(size=workers)[worker] + rng.normal(size=firms)[firm]
    x, z = rng.normal(size=(2, rows)) + effect
    return pd.DataFrame(
        {
            "y": x - 2 * z + effect + rng.normal(size=rows),
            "v": rng.normal(size=rows) + z,
            "x": x,
            "z": z,
            "w": rng.uniform(0.2, 5, rows),
            "worker": worker,
            "firm": [f"f{k:02}" for k in firm],
            "year": year,
            "sector": firm % 3,
            "school": rng.normal(size=workers)[worker],
            "g": rng.choice(list("abc"), rows),
        }
    )


def dummies(data, *factors):
    keys = (data.groupby(factor.split("^")).ngroup() for factor in factors)
    return np.hstack([np.eye(key.max() + 1)[key] for key in keys])


def with_dummies(data, columns, *factors, **options):
    X = np.c_[dummies(data, *factors), data[columns].to_numpy()]
    return hf.fit(X, data["y"].to_numpy(), intercept=False, **options)


def within(data, factors, weights):
    """Return the weighted x, z and residuals with the dummies projected out, and their rank."""
    roots = np.sqrt(weights)[:, None]
    D, Z = roots * dummies(data, *factors), roots * data[["x", "z", "y"]].to_numpy()
    Z = Z - D @ np.linalg.lstsq(D, Z)[0]
    X, y = Z[:, :2], Z[:, 2]
    return X, y - X @ np.linalg.lstsq(X, y)[0], np.linalg.matrix_rank(D)


def assert_same_fit(fit, expected, rtol=1e-13):
    count = len(fit.coef)
    assert_allclose(fit.coef, expected.coef[-count:], rtol=rtol)
    assert_allclose(fit.se, expected.se[-count:], rtol=rtol)
    assert (fit.rank, fit.df_resid) == (expected.rank, expected.df_resid)


@pytest.mark.parametrize(
    "factors",
    [
        ["worker"],
        ["firm", "worker"],
        ["worker", "sector^year"],
        ["year", "worker", "firm"],
        ["year", "sector", "sector^year", "firm"],
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_fit_is_that_with_dummies(factors, weighted):
    data = panel()
    options = {"weights": data["w"].to_numpy()} if weighted else {}
    fit = hf.fit("y ~ x + z | " + " + ".join(factors), data, **options)
    expected = with_dummies(data, ["x", "z"], *factors, **options)
    assert fit.names == ["x", "z"]
    assert_same_fit(fit, expected)
    assert_allclose(fit.residuals, expected.residuals, atol=1e-14)
    assert_allclose([fit.fitted, fit.predict(data)], [expected.fitted] * 2, atol=1e-14)
    assert_allclose([fit.loglik, fit.aic], [expected.loglik, expected.aic], rtol=1e-13)
    w = data["w"].to_numpy() if weighted else np.ones(len(data))
    total = w @ (data["y"] - np.average(data["y"], weights=w)) ** 2
    assert_allclose(fit.r2, 1 - fit.rss / total, rtol=1e-13)
    assert_allclose(fit.adj_r2, 1 - fit.rss / fit.df_resid / total * 399, rtol=1e-13)
    alone = hf.fit("y ~ 1 | " + " + ".join(factors), data, **options)
    assert_allclose(fit.r2_within, 1 - fit.rss / alone.rss, rtol=1e-13)


@pytest.mark.parametrize("offset", [1e4, 1e9, 1e12])
@pytest.mark.parametrize("unit", [1.0, 1e-150, 1e150])
def test_offsets_and_units_cost_no_digits(offset, unit):
    data = panel()
    data["x"] = (data["x"] + offset * (1 + data["worker"] / 40)) * unit
    data["y"] += offset * (1 + data["sector"])
    fit = hf.fit("y ~ x + z | worker + firm", data)
    assert_same_fit(fit, with_dummies(data, ["x", "z"], "worker", "firm"))


def test_nearly_collinear_columns_keep_their_digits():
    data = panel()
    data["z"] = data["x"] + data["school"] + 1e-8 * data["z"]
    fit = hf.fit("y ~ x + z | worker + firm", data)
    assert_same_fit(fit, with_dummies(data, ["x", "z"], "worker", "firm"), 1e-12)


def movers(kind, firms=300):
    """Two rows for each worker, at the two ends of an edge of some graph."""
    rng, ring = np.random.default_rng(1), np.arange(firms).repeat(2)
    ends = np.c_[ring, (ring + rng.integers(1, 3, len(ring))) % firms]
    if kind == "mixed":
        ends = np.r_[ends[ends.max(axis=1) - ends.min(axis=1) < 3], rng.integers(0, 30, (200, 2))]
    if kind == "apart":
        ends = ends[ends[:, 0] // 100 == ends[:, 1] // 100]
    data = pd.DataFrame({"worker": np.arange(ends.size) // 2, "firm": ends.ravel()})
    data[["x", "z", "y"]] = rng.normal(size=(ends.size, 3)) + data[["firm"]].to_numpy()
    return data.assign(year=rng.integers(0, 4, ends.size))


@pytest.mark.parametrize("kind", ["ring", "mixed", "apart"])
@pytest.mark.parametrize("factors", [["worker", "firm"], ["worker", "firm", "year"]])
def test_a_thin_graph_keeps_its_digits_and_its_rank(kind, factors):
    data = movers(kind)
    data["sum"] = data["x"] + data["z"] + np.sin(data["firm"])
    fit = hf.fit("y ~ x + z + sum | " + " + ".join(factors), data)
    assert fit.aliased == ["sum"]
    data = data.loc[fit._row_index()]
    expected = with_dummies(data, ["x", "z", "sum"], *factors)
    assert_same_fit(fit, expected)
    assert_allclose(fit.residuals, expected.residuals, atol=1e-13)


def test_the_column_that_the_effects_absorb_is_the_one_that_is_aliased():
    data = panel()
    fit = hf.fit("y ~ school + x + I(school / 3 + sector / 7) + z | worker + firm", data)
    assert fit.aliased == ["school", "I(school/3 + sector/7)"]
    expected = hf.fit("y ~ x + z | worker + firm", data)
    assert_allclose(fit.se[[1, 3]], expected.se, rtol=1e-14)
    assert_allclose(fit.predict(data), expected.fitted, atol=1e-13)
    with pytest.warns(UserWarning, match="school"):
        assert np.isnan(fit.predict(data.assign(school=data["school"] + 1))).all()


def test_factors_bases_and_offsets_stand_beside_absorbed_effects():
    data, terms = panel(), "g * x + poly(z, 2) + poly(w, 2, raw = TRUE) + offset(v)"
    fit = hf.fit(f"y ~ {terms} | worker", data)
    expected = hf.fit(f"y ~ factor(worker) + {terms}", data)
    places = [expected.names.index(name) for name in fit.names]
    assert_allclose([fit.coef, fit.se], [expected.coef[places], expected.se[places]], rtol=1e-12)
    assert_allclose([fit.fitted, fit.predict(data)], [expected.fitted] * 2, atol=1e-13)
    assert_allclose(fit.anova(2)["f"].iloc[-2], expected.anova(2)["f"].iloc[-2], rtol=1e-11)
    assert_allclose(fit.test("x = 1, gb = 0").p, expected.test("x = 1, gb = 0").p, rtol=1e-9)


def test_a_dot_leaves_out_the_absorbed_columns_and_or_still_works_inside_i():
    data = panel()
    assert hf.fit("y ~ . | firm", data[["y", "x", "firm", "z"]]).names == ["x", "z"]
    fit = hf.fit("y ~ I(x > 1 | z < 0) | firm", data)
    data["either"] = 1.0 * ((data["x"] > 1) | (data["z"] < 0))
    assert_same_fit(fit, with_dummies(data, ["either"], "firm"))


@pytest.mark.parametrize("cov", ["HC0", "HC1"])
def test_robust_errors_count_the_absorbed_effects(cov):
    data = panel()
    X, r, rank = within(data, ["worker", "firm"], data["w"].to_numpy())
    half = np.linalg.solve(X.T @ X, X.T * r)
    factor = 400 / (400 - rank - 2) if cov == "HC1" else 1
    fit = hf.fit("y ~ x + z | worker + firm", data, weights="w", cov=cov)
    assert_allclose(fit.cov, factor * half @ half.T, rtol=1e-12)


@pytest.mark.parametrize(
    ("ways", "counted"),
    [(["g"], 40 + 12 - 1), (["worker"], 12), (["sector"], 40), (["worker", "firm"], 1)],
)
def test_effects_nested_in_clusters_are_left_out_of_the_correction(ways, counted):
    data = panel()
    X, r, _ = within(data, ["worker", "firm"], data["w"].to_numpy())
    half = np.linalg.solve(X.T @ X, X.T * r)
    shared = np.any([np.equal.outer(*[data[way].to_numpy()] * 2) for way in ways], axis=0)
    clusters = min(data[way].nunique() for way in ways)
    factor = clusters / (clusters - 1) * 399 / (400 - 2 - counted)
    fit = hf.fit("y ~ x + z | worker + firm", data, weights="w", cov=hf.Cluster(*ways))
    assert_allclose(fit.cov, factor * half @ shared @ half.T, rtol=1e-11)


def test_singletons_are_dropped_until_none_is_left():
    data = panel()
    chain = {"worker": [100, 100, 101, 101], "firm": ["f00", "p", "p", "q"]}
    longer = pd.concat([data[:4].assign(**chain), data], ignore_index=True)
    longer.loc[10, "x"], longer.loc[11, "firm"], longer.loc[12, "w"] = np.nan, None, 0.0
    fit = hf.fit("y ~ x + z | worker + firm", longer, weights="w")
    assert (fit.nobs, fit.n_singletons, fit.n_dropped) == (397, 4, 2)
    assert "4 singletons dropped" in str(fit)
    kept = longer.drop([0, 1, 2, 3, 10, 11, 12])
    assert_same_fit(fit, with_dummies(kept, ["x", "z"], "worker", "firm", weights=kept["w"]))
    with pytest.warns(UserWarning, match="singleton"):
        predictions = fit.predict(longer)
    assert np.flatnonzero(np.isnan(predictions)).tolist() == [0, 1, 2, 3, 10, 11]
    assert_allclose(predictions[kept.index], fit.fitted, atol=1e-14)


def test_the_effects_are_the_coefficients_of_the_dummies():
    data = panel()
    tables = hf.fit("y ~ x | firm + worker", data).fixed_effects
    expected = hf.fit("y ~ 0 + firm + factor(worker) + x", data).coef
    assert tables["firm"]["firm"].tolist() == sorted(set(data["firm"]))
    assert_allclose(tables["firm"]["effect"], expected[:12], atol=1e-14)
    assert_allclose(tables["worker"]["effect"], [0, *expected[12:-1]], atol=1e-14)
    assert tables["worker"]["rows"].tolist() == [10] * 40


def test_the_tables_of_effects_add_up_to_the_fitted_values():
    data = panel()
    fit = hf.fit("y ~ x | year + firm + sector^year", data)
    joined = (data.merge(table, how="left")["effect"] for table in fit.fixed_effects.values())
    assert_allclose(sum(joined) + fit.coef[0] * data["x"], fit.fitted, atol=1e-13)


def test_only_known_and_connected_levels_are_predicted():
    fit = hf.fit("y ~ x | worker + firm", movers("apart"))
    with pytest.warns(UserWarning, match="connect"):
        found = fit.predict({"x": [0, 0], "worker": [20, 20], "firm": [50, 250]})
    assert np.isnan(found).tolist() == [False, True]
    with pytest.raises(hf.DataError, match="firm has the level '999' in row 0"):
        fit.predict({"x": 0, "worker": 20, "firm": 999})


def test_several_responses_are_each_their_own_fit():
    data = panel()
    data.loc[3, "v"] = np.nan
    for missing, rows in (("drop", data.dropna()), ("each", data)):
        cov = hf.Cluster("worker")
        fits = hf.fit("cbind(y, v) ~ x | worker + firm", data, cov=cov, missing=missing)
        for k, name in enumerate(fits):
            alone = hf.fit(f"{name} ~ x | worker + firm", rows, cov=cov)
            found = [fits.coef[k, 0], fits.se[k, 0], fits.r2[k], fits[name].r2_within]
            assert_allclose(found, [*alone.coef, *alone.se, alone.r2, alone.r2_within], rtol=1e-13)
            assert_allclose(fits.predict(data)[:, k], alone.predict(data), atol=1e-13)
            assert_allclose(fits.residuals[-5:, k], alone.residuals[-5:], atol=1e-13)


def test_each_group_absorbs_its_own_effects(tmp_path):
    data = panel(workers=10, firms=4)
    fits = hf.fit_groups("y ~ x | worker + firm", data, by="g")
    fits.save(tmp_path / "groups.json")
    for k, (label, rows) in enumerate(data.groupby("g")):
        alone = hf.fit("y ~ x | worker + firm", rows)
        assert_allclose([fits.se[k, 0], fits.r2[k]], [alone.se[0], alone.r2], rtol=1e-13)
        assert_allclose(fits[label].residuals, alone.residuals, atol=1e-14)
        assert_allclose(fits.residuals[rows.index], alone.residuals, atol=1e-14)
        for model in (fits, hf.load(tmp_path / "groups.json"), pickle.loads(pickle.dumps(fits))):
            assert_allclose(model.predict(data)[rows.index], alone.fitted, atol=1e-13)


def test_penalties_and_constraints_leave_the_effects_free():
    data = panel()
    X, r, _ = within(data, ["worker"], np.ones(400))
    y = r + X @ hf.fit("y ~ x + z | worker", data).coef
    ridge = hf.fit("y ~ x + z | worker", data, ridge=30.0)
    assert_allclose(ridge.coef, np.linalg.solve(X.T @ X + 30 * np.eye(2), X.T @ y), rtol=1e-12)
    assert_allclose(ridge.predict(data), data["y"] - ridge.residuals, atol=1e-13)
    bound = hf.fit("y ~ x + z | worker", data, constraints="x = 1")
    expected = hf.fit("y ~ offset(x) + z | worker", data)
    assert_allclose([bound.coef[1], bound.se[1]], [*expected.coef, *expected.se], rtol=1e-12)
    assert_allclose(bound.predict(data), expected.fitted, atol=1e-13)


def test_a_smooth_beside_absorbed_effects_is_that_beside_dummies():
    data = panel()
    data["y"] += np.sin(2 * data["x"])
    fit = hf.fit("y ~ s(x, k = 10) + z | worker", data)
    expected = hf.fit("y ~ s(x, k = 10) + z + factor(worker)", data)
    assert_allclose(fit.fitted, expected.fitted, atol=1e-6)
    assert_allclose([fit.df_resid, fit.se[-1]], [expected.df_resid, expected.se[10]], rtol=1e-6)


def test_files_tables_threads_and_saved_models_give_the_same_bits(tmp_path):
    data = pl.from_dict(panel().to_dict("list")).with_columns(day=pl.date("year", 1, 1))
    data.write_csv(tmp_path / "panel.csv")
    formula = "y ~ x + school + i(year, z, ref = 2002) | worker + firm^day"
    fit = hf.fit(formula, data, cov=hf.Cluster("worker"))
    fit.save(tmp_path / "model.json")
    for other in (
        hf.fit(formula, tmp_path / "panel.csv", cov=hf.Cluster("worker"), threads=1),
        hf.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(fit)),
    ):
        assert str(other) == str(fit)
        assert_array_equal([other.coef, other.se], [fit.coef, fit.se])
        rows = data.filter(pl.len().over("firm", "day") > 1)
        assert_array_equal(other.predict(rows), fit.predict(rows))
        assert other.fixed_effects["firm^day"].equals(fit.fixed_effects["firm^day"])
    assert "worker, 40 levels" in str(fit)


def test_many_blocks_and_many_columns():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(40_000, 11)), columns=["y", *"abcdefghij"])
    data["unit"], data["year"] = np.divmod(rng.permutation(40_000), 8)
    data["kind"] = np.where(data.index < 39_000, "early", rng.choice(["late", "last"], 40_000))
    fit = hf.fit("y ~ . | unit + year", data)
    Z = pd.get_dummies(data, columns=["kind"], drop_first=True, dtype=float)
    for key in ("unit", "year"):  # In a balanced panel, one sweep is exact.
        Z = Z - Z.groupby(data[key]).transform("mean")
    X = Z.drop(columns=["y", "unit", "year"])
    assert_allclose(fit.coef, np.linalg.lstsq(X, Z["y"])[0], rtol=1e-10)
    assert_array_equal(fit.coef, hf.fit("y ~ . | unit + year", data, threads=1).coef)


def test_changed_data_is_noticed():
    data = {name: column.to_numpy(copy=True) for name, column in panel().items()}
    fit = hf.fit("y ~ x | worker", data)
    data["x"][5] += 1
    with pytest.raises(hf.DataError, match="changed"):
        fit.residuals  # noqa: B018


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: hf.fit("y ~ school | worker", d), "every column is absorbed"),
        (lambda d: hf.fit("y ~ x | w", d), "each is alone in a level"),
        (lambda d: hf.fit("y ~ x | frim", d), "firm"),
        (lambda d: hf.fit("y ~ x | firm", d, solver="cg"), "iterative"),
        (lambda d: hf.fit("y ~ x | firm", d, ridge="auto"), "evidence"),
        (lambda d: hf.select(["y ~ x | firm", "y ~ z | firm"], d), "absorb"),
        (lambda d: hf.fit("y ~ i(year, ref = 1999) | firm", d), "The levels are 2000"),
        (lambda d: hf.fit("y ~ i(year, 2001) | firm", d), "ref = 2010"),
        (lambda d: hf.fit("y ~ factor(id)", {"y": range(2000), "id": range(2000)}), r"\| id"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(hf.HatfitError, match=message):
        call(panel())


def test_nested_fits_with_the_same_effects_are_tested_as_with_dummies():
    data, terms = panel(), ("x", "x + g")
    found = hf.compare(*(hf.fit(f"y ~ {each} | worker + firm", data) for each in terms)).table()
    dummied = (hf.fit(f"y ~ {each} + factor(worker) + firm", data) for each in terms)
    columns = ["df", "f", "p", "r2", "aic"]
    assert_allclose(found[columns], hf.compare(*dummied).table()[columns], rtol=1e-11)
    others = [hf.fit(formula, data) for formula in ("y ~ z", "y ~ x | year", "y ~ x + z | firm")]
    assert hf.compare(*others).table()["f"].isna().all()


def test_variance_inflation_is_that_of_the_within_columns():
    X = within(panel(), ["worker"], np.ones(400))[0]
    vif = hf.fit("y ~ x + z | worker", panel()).vif()["vif"]
    assert_allclose(vif, 1 / (1 - np.corrcoef(X.T)[0, 1] ** 2), rtol=1e-12)


def test_residuals_are_drawn_against_the_whole_fitted_values(tmp_path):
    fit = hf.fit("y ~ x | worker", panel())
    ax = fit.plot("diagnostics").axes[0]
    assert_allclose(ax.collections[0].get_offsets(), np.c_[fit.fitted, fit.residuals], atol=1e-14)
    fit.report(tmp_path / "report.html")
    assert "worker, 40 levels" in (tmp_path / "report.html").read_text()


def test_dummies_nested_in_the_clusters_point_to_absorbing(tmp_path):
    data, cov = panel(workers=200), hf.Cluster("worker")
    dummied, fit = (hf.fit(f"y ~ x {f}", data, cov=cov) for f in ("+ factor(worker)", "| worker"))
    assert round(dummied.se[1] / fit.se[0], 2) == 1.41
    assert "errors 41% larger. Absorb them instead: end the formula with | worker." in str(dummied)
    dummied.save(tmp_path / "model.json")
    assert str(hf.load(tmp_path / "model.json")) == str(dummied)
    assert "nested in the clusters" in str(hf.fit("y ~ x + firm", data, cov=hf.Cluster("sector")))
    assert "nested in the clusters" not in str(hf.fit("y ~ x + firm", data, cov=cov))


@pytest.mark.parametrize(
    "options", [{}, {"cov": "HC1"}, {"ridge": 3.0}, {"constraints": "z = -2"}, {"weights": "w"}]
)
def test_powers_of_a_far_input_are_centred_as_with_dummies(options):
    data = panel().assign(x=lambda d: d["x"] + 1e9)
    right = "poly(x, 3, raw = TRUE) + z"
    fit = hf.fit(f"y ~ {right} | worker", data, **options)
    if "ridge" in options:  # It leaves the effects free, as a flat prior does.
        scale = fit.residual_sd / 3**0.5
        prior = hf.Prior(sd=[np.inf, *[scale] * 4, *[np.inf] * 39])
        options = {"prior": prior, "sigma": fit.residual_sd}
    expected = hf.fit(f"y ~ {right} + factor(worker)", data, **options)
    assert_allclose(fit.coef, expected.coef[1:5], rtol=1e-11)
    assert_allclose(fit.se, expected.se[1:5], rtol=1e-11)
    assert_allclose(fit.predict(data), expected.predict(data), atol=1e-11)
    effects = expected.coef[0] + np.append(0, expected.coef[5:])
    assert_allclose(fit.fixed_effects["worker"]["effect"], effects, rtol=1e-11)


def test_a_table_labels_the_clusters():
    fit = hf.fit("y ~ x | worker", panel(), cov=hf.Cluster("worker", "firm"))
    assert "clustered by Person and firm" in str(hf.compare(fit, labels={"worker": "Person"}))


def test_the_repair_of_two_way_clusters_is_the_same_for_centred_powers():
    data, cov = panel().assign(x=lambda d: d["x"] + 50), hf.Cluster("year", "sector")
    rights = "poly(x, 2, raw = TRUE)", "x + I(x^2)"
    a, b = (hf.fit(f"y ~ {right} + z | worker + firm", data, cov=cov) for right in rights)
    assert "negative eigenvalues" in str(a)
    assert_allclose(a.se, b.se, rtol=1e-9)
