"""Grouped fits, against exact answers and against a separate fit of each group's rows."""

import pickle
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from hatfit.engines.grouping import members, splits
from tests import exact
from tests.hard_problems import FAMILIES, make


def sample(rows=600, groups=7, seed=0):
    rng = np.random.default_rng(seed)
    g, (x, z) = rng.integers(groups, size=rows), rng.normal(size=(2, rows))
    y = g + (1 + g % 3) * x + rng.normal(size=rows)
    kind, w = rng.choice(list("pqr"), rows), rng.uniform(0.5, 2, rows)
    return pd.DataFrame({"g": g, "x": x, "z": z + 50, "kind": kind, "w": w, "y": y}).set_axis(
        [f"r{k}" for k in range(rows)]
    )


def assert_like_separate_fits(fits, formula, frame, **options):
    assert list(fits) == sorted(set(frame.g))
    for k, (label, rows) in enumerate(frame.groupby("g")):
        ours, alone = fits[label], hf.fit(formula, rows, **options)
        for name in ["coef", "se", "p", "r2", "loglik", "nobs", "n_dropped", "residuals"]:
            assert_allclose(getattr(ours, name), getattr(alone, name), rtol=1e-11, err_msg=name)
        assert_array_equal(fits.coef[k], ours.coef)
        assert_array_equal(fits.se[k], ours.se)
        for name in ["rss", "r2", "residual_sd"]:
            assert getattr(fits, name)[k] == getattr(ours, name)
        own = frame.dropna().g == label
        assert_allclose(fits.residuals[own], ours.residuals, atol=1e-15)
        assert_allclose(fits.fitted[own], ours.fitted, atol=1e-15)
        assert_allclose(fits.predict(rows), alone.predict(rows), rtol=1e-12)
        for name, extent in alone._estimate.sample.ranges.items():
            assert_array_equal(ours._estimate.sample.ranges[name], extent)


@pytest.fixture
def small_tasks(monkeypatch):
    for name, value in [("_LEAST_SPLIT", 0), ("_LEAST_VALUES", 400), ("_MOST_ROWS", 100)]:
        monkeypatch.setattr(splits, name, value)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_group_of_a_hard_problem_reaches_13_digits(family, split, request):
    if split:
        request.getfixturevalue("small_tasks")
    problems = [make(family, rows, 3, seed) for seed, rows in enumerate([60, 700, 90])]
    first, g = problems[0], np.repeat(range(3), [len(each.y) for each in problems])
    X = np.concatenate([each.X.reshape(len(each.y), -1) for each in problems])
    data = {f"x{j}": column for j, column in enumerate(X.T)}
    terms = f"poly(x0, {first.degree}, raw=TRUE)" if first.degree else " + ".join(data)
    options = {name: name for name in ["weights", "sigma"] if getattr(first, name) is not None}
    for name in ["y", *options]:
        data[name] = np.concatenate([getattr(each, name) for each in problems])
    # The groups are interleaved, and each keeps its own order.
    order = np.argsort(np.argsort(np.random.default_rng(0).permutation(g), kind="stable"))
    data = {name: column[order] for name, column in (data | {"g": g}).items()}
    fits = hf.fit_groups(f"y ~ {int(first.intercept)} + {terms}", data, by="g", **options)
    for k, problem in enumerate(problems):
        scores = exact.scores(fits[k], problem.truth)
        assert min(scores.values()) >= 13, scores
        assert_array_equal([fits.coef[k], fits.se[k]], [fits[k].coef, fits[k].se])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ 1", {}),
        ("y ~ 0 + x + log(z)", {"weights": "w"}),
        ("y ~ x * kind + z", {"sigma": "w"}),
        ("y ~ poly(z, 3, raw=TRUE) + offset(x)", {"sigma": 2.0}),
        ("y ~ x + I(x * g^2 * z)", {}),
        ("y ~ x + z", {"ridge": 3.0}),
        ("y ~ x + z", {"cov": hf.Cluster("kind")}),
        ("y ~ x + z", {"cov": hf.NeweyWest(2)}),
        ("y ~ x + z", {"cov": "HC3", "weights": "w"}),
        ("y ~ 0 + x + kind", {"cov": "HC0"}),
        ("y ~ poly(z, 2, raw=TRUE)", {"cov": "HC1", "sigma": "w"}),
        ("y ~ x * kind", {"cov": "HC2", "ridge": 0.5}),
        ("y ~ poly(z, 2, raw=TRUE) + kind", {"ridge": hf.Ridge(3.0, standardize=True)}),
        ("y ~ 0 + x + z", {"ridge": hf.Ridge(3.0, standardize=True), "weights": "w"}),
        ("y ~ 1", {"ridge": 3.0}),
    ],
)
@pytest.mark.parametrize("in_order", [False, True])
def test_a_group_is_fitted_as_its_rows_alone_would_be(formula, options, in_order, small_tasks):
    frame = sample().sort_values("g") if in_order else sample()
    frame.loc[::17, "y"] = np.nan
    fits = hf.fit_groups(formula, frame, by="g", **options)
    assert_like_separate_fits(fits, formula, frame, **options)


def test_the_table_stacks_the_tables_of_the_groups():
    fits = hf.fit_groups("y ~ x", sample(), by=["kind", "g"])
    table = fits.table(0.9)
    assert list(table)[:3] == ["kind", "g", "term"]
    assert list(fits)[:2] == [("p", 0), ("p", 1)]
    for label, rows in table.groupby(["kind", "g"]):
        own = fits[label].table(0.9)
        pd.testing.assert_frame_equal(rows[list(own)].reset_index(drop=True), own, rtol=1e-14)
        assert set(rows.nobs) == {fits[label].nobs}


def test_a_key_named_like_a_column_of_the_table_is_kept():
    table = hf.fit_groups("y ~ x", sample().rename(columns={"kind": "status"}), by="status").table()
    assert (set(table.by_status), set(table.status)) == (set("pqr"), {"ok"})


TROUBLED = {
    "g": [*["fine"] * 4, "one", "two", "two", *["flat"] * 3, "void", None],
    "x": [0, 1, 2, 3, 5, 1, 3, 2, 2, 2, 1, 1],
    "y": [1, 2, 4, 4, 7, 1, 2, 1, 2, 6, None, 1],
}


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}])
def test_small_and_singular_groups_are_marked_and_stop_nothing(options):
    fits = hf.fit_groups("y ~ x", TROUBLED, by="g", **options)
    status = {"fine": "ok", "flat": "singular", "one": "too small", "two": "too small"}
    assert dict(fits.table().select("g", "status").rows()) == status
    assert_allclose(fits.coef, [[1.1, 1.1], [3, np.nan], [7, np.nan], [0.5, 0.5]])
    assert (fits.n_dropped, fits.empty, fits.nobs.tolist()) == (2, ["void"], [4, 3, 1, 2])
    assert "1 singular, 2 too small, 1 more with no usable row" in repr(fits)
    assert "for g = 'one'" in fits.summary()


def test_a_singular_group_predicts_only_what_it_determines():
    fits = hf.fit_groups("y ~ x", TROUBLED, by="g")
    with pytest.warns(UserWarning, match="row 1"):
        values = fits.predict({"g": ["flat", "flat", "two", None, "two"], "x": [2, 3, 5, 1, None]})
    assert_array_equal(values, [3, np.nan, 3, np.nan, np.nan])
    with pytest.raises(hf.DataError, match="'new' in row 1"):
        fits.predict({"g": ["two", "new"], "x": [1, 2]})


def test_levels_and_knots_are_learned_from_all_rows():
    frame = sample(40_000, 3)
    frame.loc[frame.index[frame.g == 2][-5:], "kind"] = "rare"
    formula = "y ~ bs(x, 4) + kind"
    fits = hf.fit_groups(formula, frame, by="g")
    assert [fit.aliased for fit in fits.values()] == [["kindrare"], ["kindrare"], []]
    assert_array_equal(fits[0].design(frame[:9]), hf.fit(formula, frame).design(frame[:9]))


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "labels",
    [
        [-3, 2**62, 2**62 + 1],
        [0.5, 1.5],
        ["B", "a", "b"],
        [False, True],
        [date(1969, 1, 1), date(2024, 2, 29)],
        [datetime(2024, 1, 1), datetime(2024, 1, 1, 12)],
    ],
)
def test_labels_are_the_keys_own_values_in_order(labels, library):
    data = library({"g": labels[::-1] * 2, "y": [*range(len(labels))][::-1] * 2})
    fits = hf.fit_groups("y ~ 1", data, by="g")
    assert [(type(key), key) for key in fits] == [(type(key), key) for key in labels]
    assert fits.coef[:, 0].tolist() == list(range(len(labels)))
    assert fits.predict(data).tolist() == list(data["y"])
    assert len(fits.table()) == len(labels)


def test_categories_keep_their_values_and_their_order():
    frame = sample(groups=3).astype({"g": pd.CategoricalDtype([2, 0, 5, 1])})
    fits = hf.fit_groups("y ~ x", frame, by="g")
    assert list(fits) == [2, 0, 1]
    assert_array_equal(fits.predict(frame), fits.predict(sample(groups=3)))


def test_groups_may_be_given_as_an_array_and_the_dot_leaves_keys_out():
    frame = sample()[["g", "x", "y"]]
    given = hf.fit_groups("y ~ x", frame, by=frame.g.to_numpy())
    assert_array_equal(given.coef, hf.fit_groups("y ~ .", frame, by="g").coef)


def test_a_groups_rows_keep_their_index_and_changes_are_noticed():
    frame = sample()
    frame.loc[::5, "x"] = np.nan
    used = frame[frame.g == 3].dropna()
    table = hf.fit_groups("y ~ x", frame, by="g")[3].influence()
    assert list(table.index) == list(used.index)
    data = {name: frame[name].to_numpy(copy=True) for name in ["g", "x", "y"]}
    fits = hf.fit_groups("y ~ x", data, by="g")
    data["y"] *= 2
    with pytest.raises(hf.DataError, match="changed"):
        _ = fits[3].residuals


def test_many_groups_have_the_same_bits_on_any_number_of_threads():
    frame = pl.from_pandas(sample(200_000, 40_000)).with_columns(g=pl.format("s{}", "g"))
    one, many = (hf.fit_groups("y ~ 1", frame, by="g", threads=count) for count in (1, 3))
    assert_array_equal([one.coef, one.se], [many.coef, many.se])
    means = frame.group_by("g").agg(pl.col("y").mean()).sort("g")
    assert list(one) == means["g"].to_list()
    assert_allclose(one.coef[:, 0], means["y"], rtol=1e-9)


@pytest.mark.parametrize("held", [300, 900, 10**6])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_gives_what_its_frame_does(suffix, held, tmp_path, monkeypatch):
    monkeypatch.setattr(members, "_HELD_VALUES", held)
    frame, path = sample(), tmp_path / f"data.{suffix}"
    getattr(pl.from_pandas(frame), f"write_{suffix}")(path)
    for options in [{}, {"ridge": 1.0}]:
        fits = hf.fit_groups("y ~ x + kind", path, by="g", **options)
        assert_like_separate_fits(fits, "y ~ x + kind", frame, **options)
        assert_array_equal(fits.predict(path), fits.predict(frame))


def test_pickled_and_saved_fits_predict_alike_and_hold_no_rows(tmp_path):
    frame = sample(20_000)
    fits = hf.fit_groups("y ~ x + log(z)", frame, by=["g", "kind"])
    fits.save(tmp_path / "fits.json")
    assert len(fits[0, "p"].residuals) == fits.nobs[0]
    pickled = pickle.dumps(fits)
    assert len(pickled) < 50_000
    for copy in [pickle.loads(pickled), hf.load(tmp_path / "fits.json")]:
        assert copy.table().equals(fits.table())
        assert_array_equal(copy.predict(frame), fits.predict(frame))
        with pytest.raises(hf.HatfitError, match="no data"):
            _ = copy[0, "p"].residuals


def test_labels_are_shown_as_text():
    fits = hf.fit_groups("y ~ 1", {"g": ["<b>\x1b[2J"], "y": [1]}, by="g")
    assert "\x1b" not in repr(fits)
    assert "<b>" not in fits._repr_html_()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {}, "by must name"),
        ("y ~ x", {"by": "gg"}, "'gg'"),
        ("y ~ x", {"by": "g", "weight": "x"}, "weights"),
        ("y ~ x", {"by": "g", "missing": "error"}, "missing value"),
        ("cbind(y, x) ~ 1", {"by": "g"}, "one response"),
        ("y ~ I(1 / (x - 5))", {"by": np.arange(12) % 2}, "row 4"),
        ("y ~ x", {"by": np.full(12, 2.0**60)}, "16 digits"),
        ("y ~ x", {"by": np.full(12, np.nan)}, "no rows"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit_groups(formula, TROUBLED, **options)


def test_groups_with_different_aliased_columns_predict_as_their_own_fits_do():
    frame, new = sample(60, 15), sample(300, 15, seed=1)
    fits = hf.fit_groups("y ~ x + kind", frame, by="g")
    new = new[new.g.isin(fits)]
    with pytest.warns(UserWarning, match="NaN"):
        own = [fits[g].predict(new)[k] for k, g in enumerate(new.g)]
    with pytest.warns(UserWarning, match="NaN"):
        assert_allclose(fits.predict(new), own, rtol=1e-14)


def test_a_group_that_an_option_cannot_serve_is_marked():
    frame = sample(groups=3)
    frame.loc[frame.g == 1, "kind"] = "p"
    fits = hf.fit_groups("y ~ x", frame, by="g", cov=hf.Cluster("kind"))
    assert fits.status.tolist() == ["ok", "too small", "ok"]
    assert_array_equal(fits.coef, hf.fit_groups("y ~ x", frame, by="g").coef)
    assert "NaN" in fits[1].summary()
    with pytest.raises(hf.DataError, match="cluster"):
        hf.fit_groups("y ~ x", frame, by="kind", cov=hf.Cluster("kind"))
    penalised = hf.fit_groups("y ~ x", TROUBLED, by="g", ridge="auto")
    assert (penalised.status[0], penalised.status[2]) == ("ok", "too small")
    assert np.isfinite(penalised.predict({"g": ["fine"], "x": [1]})).all()


def test_a_file_of_many_batches_is_merged_group_by_group(tmp_path, small_tasks):
    frame = pl.from_pandas(sample(3000, 40)).with_columns(g=pl.format("s{}", "g"))
    for k, part in enumerate(frame.iter_slices(100)):
        part.write_parquet(tmp_path / f"{k:02}.parquet")
    ours, whole = (hf.fit_groups("y ~ x", d, by="g") for d in (tmp_path / "*.parquet", frame))
    assert list(ours) == list(whole)
    assert_allclose([ours.coef, ours.se], [whole.coef, whole.se], rtol=1e-14)
    assert_allclose(ours["s7"].residuals, whole["s7"].residuals, atol=1e-14)


def test_a_wrong_label_or_a_single_fits_attribute_says_what_there_is():
    fits = hf.fit_groups("y ~ x", sample(groups=3), by="g")
    with pytest.raises(KeyError, match="They are 0, 1, 2"):
        fits[9]
    with pytest.raises(AttributeError, match=r"fits\[label\]\.leverage"):
        _ = fits.leverage


def test_one_row_of_a_pandas_frame_is_predicted_by_its_group():
    frame = pd.DataFrame({"g": list("aabb"), "x": [0.0, 1, 0, 1], "y": [1.0, 3, 5, 4]})
    assert hf.fit_groups("y ~ x", frame, by="g").predict(frame.iloc[3]).tolist() == [4]


@pytest.mark.parametrize(
    "options",
    [{"cov": "HC1"}, {"cov": "HC3"}, {"ridge": 1.0}, {"ridge": hf.Ridge(1.0, standardize=True)}],
)
def test_options_keep_ordinary_groups_in_the_compiled_loops(options):
    fits = hf.fit_groups("y ~ x + z", sample(6000, 300), by="g", **options)
    assert not fits._estimates.alone


@pytest.mark.parametrize(
    "options", [{"cov": "HC0"}, {"cov": "HC3"}, {"ridge": hf.Ridge(1e-6, standardize=True)}]
)
@pytest.mark.parametrize("family", FAMILIES)
def test_options_lose_no_digits_on_hard_problems(family, options):
    problem = make(family, 80, 3, 0)
    data = {f"x{j}": column for j, column in enumerate(problem.X.reshape(len(problem.y), -1).T)}
    terms = f"poly(x0, {problem.degree}, raw=TRUE)" if problem.degree else " + ".join(data)
    given = {
        n: getattr(problem, n) for n in ["weights", "sigma"] if getattr(problem, n) is not None
    }
    formula, data = f"y ~ {int(problem.intercept)} + {terms}", data | {"y": problem.y}
    fits = hf.fit_groups(formula, data, by=0 * problem.y, **given, **options)
    alone = hf.fit(formula, data, **given, **options)
    for name in ["coef", "se", "residual_sd"]:
        assert_allclose(getattr(fits, name)[0], getattr(alone, name), rtol=1e-14, err_msg=name)


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
def test_far_rows_and_quiet_levels_keep_their_robust_digits(cov):
    frame = sample(groups=4)
    first = frame.index[frame.g.duplicated().to_numpy() == 0]
    frame.loc[first[:2], "x"] = [1e3, 1e7]
    frame["y"] = np.where((frame.g == frame.g[first[2]]) & (frame.kind == "q"), 1e-9, 1) * frame.y
    formula = "y ~ kind * x"
    singles = [hf.fit(formula, rows, cov=cov).se for _, rows in frame.groupby("g")]
    assert_allclose(hf.fit_groups(formula, frame, by="g", cov=cov).se, singles, rtol=1e-14)


def test_rows_that_are_picked_give_the_bits_of_rows_that_are_copied(monkeypatch):
    frame = sample()
    copied = hf.fit_groups("y ~ x + kind", frame, by="g")
    monkeypatch.setattr(splits, "_MOST_COPIED", 0)
    picked = hf.fit_groups("y ~ x + kind", frame, by="g")
    assert_array_equal([picked.coef, picked.se], [copied.coef, copied.se])
    assert_array_equal(picked.residuals, copied.residuals)


def test_zero_weights_are_not_counted_as_dropped():
    frame = sample()
    frame.loc[::4, "w"], frame.loc[::6, "x"] = 0.0, np.nan
    fits = hf.fit_groups("y ~ x", frame, by="g", weights="w")
    singles = [hf.fit("y ~ x", rows, weights="w") for _, rows in frame.groupby("g")]
    assert [(f.nobs, f.n_dropped) for f in fits.values()] == [
        (f.nobs, f.n_dropped) for f in singles
    ]
    assert len(fits.residuals) == fits.nobs.sum()


@pytest.mark.parametrize(
    ("columns", "rows", "message", "own"),
    [
        ("x", [0, 2], "data has changed", True),
        ("g", [0, 1], "data has changed", True),
        ("gxy", [0, 2], "order of the rows", True),
        ("gxy", [0, 1], "order of the rows", False),
    ],
)
def test_swapped_values_are_noticed_by_per_row_results(columns, rows, message, own):
    frame = sample()
    data = {
        "g": np.arange(600) % 2,
        "x": frame.x.to_numpy(copy=True),
        "y": frame.y.to_numpy(copy=True),
    }
    fits = hf.fit_groups("y ~ x", data, by="g")
    for name in columns:
        data[name][rows] = data[name][rows[::-1]]
    for result in [fits, fits[0]][: 1 + own]:
        with pytest.raises(hf.DataError, match=message):
            _ = result.fitted


def test_an_interval_of_no_rows_checks_its_level():
    frame = sample()
    fits = hf.fit_groups("y ~ x", frame, by="g")
    assert not len(fits.interval(frame[:0]))
    with pytest.raises(hf.OptionError, match="level"):
        fits.interval(frame[:0], level=95)


def test_the_coefficients_are_plotted():
    figure = hf.fit_groups("y ~ x", sample(), by=["g", "kind"]).plot()
    assert len(figure.axes) == 2
