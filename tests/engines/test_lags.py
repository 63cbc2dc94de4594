"""Lags, differences and calendar functions against Polars' joins and its own calendar."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from hatfit.model.streaming import predicted_rows

LAG = "lag(x, 2, time = t, by = id)"


@pytest.fixture
def panel():
    """A shuffled panel with gaps, and the right answers beside it."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 120))
    data = pl.DataFrame({"id": list("abcd") * 30, "t": np.arange(120) // 4, "x": x, "y": y})
    data = data.with_columns(g=pl.Series(rng.choice(["u", "v"], 120)))
    data = data.sample(100, shuffle=True, seed=0)
    for k in -1, 1, 2:
        moved = data.select("id", pl.col("t") + k, **{f"x{k}": "x", f"g{k}": "g"})
        data = data.join(moved, on=["id", "t"], how="left", maintain_order="left")
    return data


def assert_same(ours, theirs, data, **options):
    a, b = hf.fit(ours, data, **options), hf.fit(theirs, data, **options)
    assert a.nobs == b.nobs
    assert_allclose([a.coef, a.se], [b.coef, b.se], rtol=1e-12)
    assert_allclose(a.predict(data), b.predict(data), rtol=1e-11)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (f"y ~ {LAG}", "y ~ x2"),
        ("y ~ lag(x, -1, t, id)", "y ~ `x-1`"),
        ("y ~ lag(exp(x), time = t, by = c(id)) * g", "y ~ exp(x1) * g"),
        ("y ~ lag(g, time = t, by = id)", "y ~ g1"),
        (f"y ~ poly({LAG}, 2, raw = TRUE)", "y ~ poly(x2, 2, raw = TRUE)"),
        ("diff(x, time = t, by = id) ~ y", "I(x - x1) ~ y"),
        ("y ~ lag(diff(x, 1, t, id), 1, t, id)", "y ~ I(x1 - x2)"),
        ("y ~ lag(x, 0.2, time = 2000 + t / 10, by = id)", "y ~ x2"),
    ],
)
def test_gaps_and_unsorted_rows(panel, ours, theirs):
    assert_same(ours, theirs, panel, cov=hf.Cluster("id"))


def test_by_row_within_series(panel):
    data = panel.with_columns(a=pl.col("x").shift(3), b=pl.col("x").diff().over("id"))
    assert_same("y ~ lag(x, 3) + diff(x, by = id)", "y ~ a + b", data)


@pytest.mark.parametrize(
    ("times", "k"),
    [
        (pd.date_range("2020-01-30", periods=30), "2"),
        (pd.date_range("2020-01-01", periods=30, freq="7D"), '"2w"'),
        (pd.date_range("2020-01-01", periods=30, freq="ME"), '"2mo"'),
        (pd.period_range("2020-01", periods=30, freq="Q").astype(str), '"2q"'),
        (pd.date_range("2020-01-01", periods=30, freq="250ms", tz="UTC"), '"500ms"'),
        (2**60 + np.arange(30), "2"),
    ],
)
def test_each_kind_of_time(panel, times, k):
    data = panel.to_pandas().assign(when=times[panel["t"].to_numpy()])
    assert_same(f"y ~ lag(x, {k}, when, id)", "y ~ x2", data)


def test_files_groups_windows_and_saved_models(panel, tmp_path):
    panel.write_csv(path := tmp_path / "a.csv")
    fit, right = hf.fit(f"y ~ {LAG}", path), hf.fit("y ~ x2", panel)
    assert fit.names[1] == LAG
    assert_allclose(fit.test(f"{LAG} = 1").f, right.test("x2 = 1").f, rtol=1e-12)
    fit.save(tmp_path / "a.json")
    loaded = hf.load(tmp_path / "a.json")
    assert_array_equal(loaded.predict(panel), fit.predict(panel))
    assert_allclose(loaded.predict({LAG: [2.0]}), right.predict({"x2": [2.0]}), rtol=1e-13)
    written = pl.concat(predicted_rows(loaded, hf.read(path), None)[1])
    assert_array_equal(written["fit"], fit.predict(panel))
    groups = [hf.fit_groups(f"y ~ {term}", panel, by="id") for term in (LAG, "x2")]
    assert_array_equal(groups[0].predict(panel), groups[1].predict(panel))
    windows = [hf.fit_rolling(f"y ~ {term}", panel, 9, time="t", by="id") for term in (LAG, "x2")]
    assert_array_equal(windows[0].coef, windows[1].coef)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lag(x, time = t)", "twice in one series"),
        ("lag(x, 1:2)", "one whole number"),
        ("lag(x, 0.5, t, id)", "missing in every row"),
        ('lag(x, "1d", t, id)', "plain numbers"),
        ("lag(x, tim = t)", "do not match"),
        ("lag(z)", "no column 'z'"),
        ("diff(g)", "text"),
    ],
)
def test_mistakes_are_named(panel, term, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit(f"y ~ {term}", panel)


def test_newey_west_in_the_order_of_time():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 3000)).cumsum(axis=1)
    data = pl.DataFrame({"t": np.datetime64("2000-01-01") + np.arange(3000), "x": x, "y": y})
    shuffled = data.sample(fraction=1, shuffle=True, seed=0)
    right = hf.fit("y ~ x", data, cov=hf.NeweyWest(20)).se
    for time in "t", shuffled["t"]:
        assert_allclose(hf.fit("y ~ x", shuffled, cov=hf.NeweyWest(20, time)).se, right, rtol=1e-13)
    with pytest.raises(hf.DataError, match="twice"):
        hf.fit("y ~ x", data, cov=hf.NeweyWest(time=np.arange(3000) // 2))


class TestCalendar:
    @pytest.fixture
    def data(self):
        rng = np.random.default_rng(0)
        times = np.datetime64("1965-01-01", "us") + rng.integers(0, 2 * 10**15, 200)
        data = pl.DataFrame({"t": times, "y": rng.normal(size=200)})
        data[7, "t"] = None
        return data

    @pytest.mark.parametrize("part", ["year", "quarter", "month", "day", "weekday", "hour"])
    def test_each_part(self, data, part):
        data = data.with_columns(right=getattr(pl.col("t").dt, part)())
        assert_same(f"y ~ {part}(t)", "y ~ right", data)

    def test_dates_and_text(self, data):
        t = pl.col("t").dt
        data = data.with_columns(d=t.date(), text=t.strftime("%Y-%m"), right=t.month())
        for term in "month(d)", "month(text)", "month(as.Date(text))":
            assert_same(f"y ~ factor({term})", "y ~ factor(right)", data)

    def test_a_zone_must_be_named(self, data):
        local = pl.col("t").dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris")
        data = data.with_columns(t=local, right=local.dt.hour())
        assert_same('y ~ hour(t, tz = "Europe/Paris")', "y ~ right", data)
        with pytest.raises(hf.FormulaError, match="tz ="):
            hf.fit("y ~ hour(t)", data)
        with pytest.raises(hf.FormulaError, match="zone"):
            hf.fit('y ~ hour(t, tz = "Mars")', data)

    def test_numbers_are_refused(self):
        with pytest.raises(hf.FormulaError, match="holds numbers"):
            hf.fit("y ~ year(t)", {"t": [1, 2], "y": [3, 1]})
