"""Every window against an ordinary fit of its own rows, and against exact arithmetic."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from hatfit.cli.app import run
from hatfit.solvers.rolling import windows
from tests import exact

ROWS = 90


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, ROWS))
    days = np.datetime64("2024-01-01") + np.cumsum(rng.integers(1, 4, ROWS))
    columns = {"a": a, "b": b, "y": 1 + a - 2 * b + noise, "w": rng.uniform(0.5, 2, ROWS)}
    return pl.DataFrame({**columns, "day": days, "g": list("pqr") * (ROWS // 3)})


@pytest.fixture
def compiled_only(monkeypatch):
    monkeypatch.delattr(windows, "_directly")


def assert_window(rolling, row, fit, data=None):
    ours = [*rolling.coef[row], *rolling.se[row], rolling.r2[row], rolling.nobs[row]]
    assert_allclose(ours, [*fit.coef, *fit.se, fit.r2, fit.nobs], rtol=1e-12)
    if data is not None and row + 1 < len(data):
        assert_allclose(rolling.forecast[row + 1], fit.predict(data[row + 1])[0], rtol=1e-12)


@pytest.mark.parametrize(
    "formula", ["y ~ a + b", "y ~ 0 + a", "y ~ a * g", "y ~ poly(a, 3, raw = TRUE)"]
)
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"sigma": "w"}], ids=str)
@pytest.mark.parametrize("window", [13, None])
def test_each_window_is_the_fit_of_its_rows(data, formula, options, window, compiled_only):
    rolling = hf.fit_rolling(formula, data, window, **options)
    assert np.isnan(rolling.coef[: window - 1 if window else len(rolling.names) - 1]).all()
    for row in range(12, ROWS, 7):
        own = data[row + 1 - window if window else 0 : row + 1]
        assert_window(rolling, row, hf.fit(formula, own, **options), data)


@pytest.mark.parametrize("step", [1, 10**3, 10**9])
def test_timestamps_keep_their_digits(step, compiled_only):
    t, y = 1_700_000_000 * max(1, step // 10**3) + step * np.arange(400), np.sin(np.arange(400.0))
    rolling = hf.fit_rolling("y ~ t", {"t": t, "y": y}, 20)
    for row in range(19, 400, 19):
        truth = exact.solve(t[row - 19 : row + 1, None], y[row - 19 : row + 1])
        assert exact.score([*rolling.coef[row], *rolling.se[row]], [*truth.coef, *truth.se]) >= 13


@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.parametrize("place", [30, 31, 33])
def test_a_spike_spoils_no_window(data, column, place):
    data[place, column] = 1e15
    rolling = hf.fit_rolling("y ~ a + b", data, 10)
    for row in range(25, 50):
        assert_window(rolling, row, hf.fit("y ~ a + b", data[row - 9 : row + 1]))


def test_many_tasks_agree_with_one(data, monkeypatch):
    whole = hf.fit_rolling("y ~ a + b", data, 5)
    monkeypatch.setattr(windows, "_TASK_ROWS", 23)
    assert_allclose(hf.fit_rolling("y ~ a + b", data, 5).se, whole.se, rtol=1e-14)


def test_a_singular_window_alone_is_nan(data, compiled_only):
    data[list(range(40, 52)), "b"] = 0.1
    singular = np.flatnonzero(np.isnan(hf.fit_rolling("y ~ a + b", data, 10).coef[9:, 0])) + 9
    assert singular.tolist() == [49, 50, 51]


def test_nearly_dependent_columns_go_to_the_direct_solver(data):
    data = data.with_columns(b=pl.col("a") + 1e-11 * pl.col("b"))
    assert_window(hf.fit_rolling("y ~ a + b", data, 10), 50, hf.fit("y ~ a + b", data[41:51]), data)


@pytest.mark.parametrize("slope", [2.0, 0.7])
def test_exact_data_stays_in_the_compiled_loop(slope, monkeypatch):
    alone, directly = [], windows._directly
    monkeypatch.setattr(windows, "_directly", lambda *a: alone.append(directly(*a)))
    x = np.random.default_rng(0).integers(0, 10**6, 1000).astype(float)
    data = pl.DataFrame({"x": x, "y": 3 + slope * x})
    rolling = hf.fit_rolling("y ~ x", data, 30)
    assert_window(rolling, 500, hf.fit("y ~ x", data[471:501]), data)
    assert len(alone) <= 1  # The pilot's own window.


def test_spans_series_gaps_and_any_order(data):
    data[[20, 41], "y"], data[50, "a"], data[60, "day"] = None, None, None
    shuffled = data.sample(fraction=1, shuffle=True, seed=0)
    rolling = hf.fit_rolling("y ~ a", shuffled, "45d", time="day", by="g", min_rows=4)
    for row, (day, g) in enumerate(shuffled.select("day", "g").rows()):
        if day is None:
            assert np.isnan([*rolling.coef[row], rolling.forecast[row]]).all()
            continue
        series = data.filter(pl.col("day") <= day, g=g)
        own = series.filter(pl.col("day") > day - dt.timedelta(45))
        if len(own.drop_nulls()) < 4:
            assert np.isnan(rolling.coef[row]).all()
            continue
        assert_window(rolling, row, fit := hf.fit("y ~ a", own))
        later = shuffled.with_row_index().filter(pl.col("day") > day, g=g).sort("day").head(1)
        assert_allclose(rolling.forecast[later["index"]], fit.predict(later), rtol=1e-12)


def test_a_span_of_even_times_is_a_count_of_rows(data):
    hourly = data.with_columns(t=np.datetime64("2024-01-01T01", "ms") + np.arange(ROWS) * 3_600_000)
    by_span = hf.fit_rolling("y ~ a", hourly, "12h", time="t")
    assert_array_equal(by_span.coef, hf.fit_rolling("y ~ a", hourly, 12).coef)


@pytest.mark.parametrize("halflife", [8, 0.25, "20d"])
def test_a_half_life_is_a_fit_with_decayed_rows(data, halflife):
    rolling, days = (
        hf.fit_rolling("y ~ a", data, halflife=halflife, time="day"),
        data["day"].to_physical(),
    )
    for row in 30, 89:
        ages = (
            (days[row] - days[: row + 1]) / 20
            if halflife == "20d"
            else np.arange(row, -1, -1) / halflife
        )
        weights = 0.5 ** np.asarray(ages)
        fit = hf.fit("y ~ a", data[: row + 1], weights=weights)
        assert_allclose([*rolling.coef[row], rolling.r2[row]], [*fit.coef, fit.r2], rtol=1e-12)
        df = weights.sum() - 2
        errors = fit.se * np.sqrt(fit.df_resid / df) if df > 0 else [np.nan] * 2
        assert_allclose(rolling.se[row], errors, rtol=1e-12)


def test_the_command_writes_the_table(data, tmp_path, monkeypatch, capsys):
    data.write_csv(tmp_path / "a.csv")
    monkeypatch.chdir(tmp_path)
    flags = ["--window", "40d", "--time", "day", "--by", "g", "--weights", "w", "-o", "b.csv"]
    monkeypatch.setattr("sys.argv", ["hatfit", "rolling", "a.csv", "y ~ a", *flags])
    with pytest.raises(SystemExit, match="0"):
        run()
    rolling = hf.fit_rolling("y ~ a", data, "40d", time="day", by="g", weights="w")
    assert capsys.readouterr().out == f"{rolling}\n"
    assert_array_equal(pl.read_csv("b.csv")["coef_a"], rolling.coef[:, 1])


def test_the_forecast_knows_nothing_of_its_own_row_or_later_ones(data):
    before = hf.fit_rolling("y ~ a + b", data, 10).forecast
    data[list(range(50, ROWS)), "y"] = 1e6
    assert_array_equal(hf.fit_rolling("y ~ a + b", data, 10).forecast[:51], before[:51])


def test_files_tables_pickles_and_plots(data, tmp_path):
    data.write_csv(tmp_path / "a.csv")
    options = {"window": 8, "time": "day", "by": "g"}
    rolling = hf.fit_rolling("y ~ a", tmp_path / "a.csv", **options)
    frame = data.to_pandas().set_index(pd.RangeIndex(5, 5 + ROWS))
    table = hf.fit_rolling("y ~ a", frame, **options).table()
    assert table.index.equals(frame.index)
    assert_array_equal(table["se_a"], rolling.table()["se_a"])
    assert rolling.table().select("g", "day").equals(data.select("g", "day"))
    assert str(pickle.loads(pickle.dumps(rolling))) == str(rolling)
    (ax,) = rolling.plot(x="a").axes
    assert_array_equal(ax.lines[1].get_ydata(), rolling.coef[1::3, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window"),
        ({"window": 2.5}, "window"),
        ({"window": "30d"}, "needs time="),
        ({"window": "3mo", "time": "day"}, "span of time"),
        ({"window": "6m", "time": "day"}, "m is minutes"),
        ({"halflife": "6m", "time": "day"}, "m is minutes"),
        ({"window": "3d", "time": "a"}, "plain numbers"),
        ({"halflife": -1}, "halflife"),
        ({"window": 5, "min_rows": 9}, "never has"),
        ({"time": np.arange(ROWS) // 2}, "twice"),
        ({"cov": "HC1"}, "no option"),
    ],
)
def test_bad_options_are_named(data, options, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit_rolling("y ~ a", data, **options)
