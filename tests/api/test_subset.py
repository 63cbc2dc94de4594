"""`subset=`, against the fit to a table from which the other rows were removed."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import hatfit as hf

CONDITION = "x > 1.5 & g != 'd'"


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(7), 120
    x, z, g = rng.uniform(-1, 4, n), rng.normal(size=n), rng.choice(list("abcd"), n)
    columns = {"x": x, "z": z, "g": g, "y": x + z + rng.normal(size=n), "v": rng.normal(size=n)}
    columns |= {"w": x - 1, "firm": rng.integers(0, 9, n), "n": rng.integers(1, 4, n)}
    data = pd.DataFrame(columns | {"day": pd.date_range("2020-01-01", periods=n)})
    data.loc[[0, 1], ["x", "g", "z", "w"]] = [[2, "a", np.nan, 1], [0, "a", np.nan, 1]]
    data.loc[2, ["x", "y"]] = np.nan, np.inf
    data.loc[4, ["x", "g", "v", "w"]] = 3, "b", np.nan, 1
    return data.set_axis(np.arange(n)[::-1] * 2)


def inside(data):
    return (data.x > 1.5) & (data.g != "d")


def same(fit, oracle):
    assert fit.names == oracle.names
    for name in "coef", "se", "nobs", "r2", "residuals":
        np.testing.assert_allclose(getattr(fit, name), getattr(oracle, name), 1e-7, 1e-12)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ log(x) + z + g", {"weights": "w", "cov": "HC3"}),
        ("y ~ x + z", {"counts": "n"}),
        ("y ~ poly(x, 2) + scale(z) + bs(v, 5)", {}),
        ("y ~ relevel(g, ref = 2) + cut(x, 2)", {}),
        ("y ~ s(x, k = 5) + z", {}),
        ("y ~ x + z | firm", {"cov": hf.Cluster("firm")}),
        ("y ~ x + z", {"noise": hf.AR1("day")}),
        ("y ~ x + z", {"noise": hf.Variance("~ log(x)")}),
        ("y ~ x + z", {"cov": hf.NeweyWest(2)}),
        ("y ~ x + z", {"ridge": "auto"}),
        ("y ~ x + z", {"solver": "gd"}),
        ("cbind(y, v) ~ x + z", {}),
        ("cbind(y, v) ~ x + z", {"missing": "each", "weights": "w"}),
    ],
)
def test_it_is_as_if_the_other_rows_were_not_there(table, formula, options):
    fit = hf.fit(formula, table, subset=CONDITION, **options)
    oracle = hf.fit(formula, table[inside(table)], **options)
    for pair in [(fit[y], oracle[y]) for y in "yv"] if "cbind" in formula else [(fit, oracle)]:
        same(*pair)
        assert pair[0].n_dropped == pair[1].n_dropped


def test_every_kind_of_mask_and_of_data(table, tmp_path):
    mask, formula = inside(table), "y ~ x + z + g"
    oracle = hf.fit(formula, table[mask])
    for subset in mask, mask.to_numpy(), list(mask), pl.Series(list(mask)), mask.astype(int):
        same(hf.fit(formula, table, subset=subset), oracle)
    table.assign(keep=mask).to_csv(path := tmp_path / "rows.csv", index=False)
    lazy = dd.from_pandas(table.reset_index(drop=True), 3)
    for data, subset in (path, "keep"), (path, CONDITION), (lazy, CONDITION), (lazy, inside(lazy)):
        same(hf.fit(formula, data, subset=subset), oracle)


def test_arrays_and_tables_as_x(table):
    data = table.dropna()
    X, kept = data[["x", "z"]], data.x > 1.5
    oracle = hf.fit(X[kept], data.y[kept])
    same(hf.fit(X, data.y, subset="x > 1.5"), oracle)
    same(hf.fit(X.assign(keep=kept), data.y, subset="keep"), oracle)
    for subset in kept.to_numpy(), "x1 > 1.5":
        fit = hf.fit(X.to_numpy(), data.y.to_numpy(), subset=subset)
        np.testing.assert_allclose(fit.se, oracle.se, 1e-14)


def test_many_responses(table):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(40, 2)), rng.normal(size=(40, 70))
    fits, oracle = hf.fit(X, Y, subset=X[:, 0] > 0), hf.fit(X[X[:, 0] > 0], Y[X[:, 0] > 0])
    np.testing.assert_allclose(fits.residuals, oracle.residuals, 1e-12)
    assert fits[69].n_dropped == 0


def test_a_condition_on_dates_or_on_gaps(table):
    same(
        hf.fit("y ~ x", table, subset="day >= as.Date('2020-02-01')"),
        hf.fit("y ~ x", table[table.day >= "2020-02-01"]),
    )
    fit = hf.fit("y ~ x", table, subset="is.na(z) | x > 1")
    assert fit.nobs == (table.z.isna() | (table.x > 1)).sum()


def test_lags_reach_rows_outside_the_subset(table):
    lagged = table.assign(before=table.z.shift())
    fit = hf.fit("y ~ lag(z)", table, subset=CONDITION)
    np.testing.assert_allclose(fit.coef, hf.fit("y ~ before", lagged[inside(table)]).coef, 1e-14)


def test_the_summary_and_the_rows_results_tell_the_rows_apart(table, tmp_path):
    fit, used = hf.fit("y ~ x + z", table, subset=CONDITION), inside(table) & table.z.notna()
    assert fit.n_dropped == 1
    assert fit.augment().fitted.notna().equals(used)
    assert fit.influence().index.equals(table.index[used])
    fit.save(tmp_path / "model.json")
    for each in fit, hf.load(tmp_path / "model.json"):
        assert f"{(~inside(table)).sum()} outside the subset, 1 dropped" in str(each.summary())
        assert CONDITION in str(each.summary())


def test_groups_outside_the_subset_vanish(table):
    fits = hf.fit_groups("y ~ x + z", table, "g", subset=CONDITION, weights="w")
    oracle = hf.fit_groups("y ~ x + z", table[inside(table)], "g", weights="w")
    assert (list(fits), fits.empty, fits.n_dropped) == (list("abc"), oracle.empty, 1)
    same(fits, oracle)
    same(fits["a"], oracle["a"])


def test_windows_are_made_of_the_subset(table):
    rolling = hf.fit_rolling("y ~ x", table, 8, subset=CONDITION)
    oracle = hf.fit_rolling("y ~ x", table[inside(table)], 8)
    np.testing.assert_allclose(rolling.se[inside(table)], oracle.se, 1e-12)
    assert np.isnan(rolling.coef[~inside(table)]).all()


def test_selection(table):
    formulas = ["y ~ x", "y ~ x + z"]
    choice = hf.select(formulas, table, subset=CONDITION, criterion="loo")
    oracle = hf.select(formulas, table[inside(table)], criterion="loo")
    pd.testing.assert_frame_equal(choice.table(), oracle.table())
    same(hf.select(formulas, table, subset=CONDITION).best, oracle.best)


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("x", "must be true or false"),
        ("g", "must be true or false"),
        ("x > 99", "outside the subset"),
        ("height > 1", "height"),
        ("x >", "in subset"),
        ("x > 1 and z < 0", "Write & for and"),
        (True, "a boolean for each row"),
        (slice(3), "a boolean for each row"),
        ([0, 5, 7], "subset has 3"),
    ],
)
def test_a_bad_subset_is_refused(table, subset, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit("y ~ z + g", table, subset=subset)


def test_a_mask_in_another_order_is_refused(table):
    with pytest.raises(hf.DataError, match="subset has the same index"):
        hf.fit("y ~ x", table, subset=inside(table).sort_index())
