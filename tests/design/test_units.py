"""Dates count days and times seconds, the same from every source, and arithmetic agrees on one."""

import datetime as dt

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hatfit as hf
from hatfit.design.units import unit_note

DAY, ROWS = 86_400, np.arange(12)
DATA = {
    "day": np.datetime64("2021-03-01") + ROWS**2 % 7,
    "time": np.datetime64("2021-03-01T00", "ns") + np.timedelta64(11, "h") * ROWS,
    "wait": np.timedelta64(90, "m") * (ROWS % 5),
}
START = (dt.date(2021, 3, 1) - dt.date(1970, 1, 1)).days
DAYS, SECONDS, WAIT = START + ROWS**2 % 7, START * DAY + 11 * 3600 * ROWS, 5400 * (ROWS % 5)


def saved(tmp_path, write, name):
    write(tmp_path / name)
    return tmp_path / name


SOURCES = {
    "pandas": lambda frame, _: frame,
    "polars": lambda frame, _: pl.from_pandas(frame),
    "lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame, _: pa.table(frame),
    "dask": lambda frame, _: dask.dataframe.from_pandas(frame, 3),
    "parquet": lambda frame, folder: saved(folder, frame.to_parquet, "a.parquet"),
    "csv": lambda frame, folder: saved(folder, pl.from_pandas(frame).write_csv, "a.csv"),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("last_hour", "per_day"), [(0, 1), (6, DAY)])
def test_the_whole_column_decides_its_unit(source, last_hour, per_day, tmp_path):
    days = np.arange(70_000.0) // 100
    days[-1] += last_hour / 24
    frame = pd.DataFrame({"t": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), "y": days})
    fit = hf.fit("y ~ t", SOURCES[source](frame, tmp_path))
    assert fit.coef[1] == pytest.approx(1 / per_day, rel=1e-14)
    for new in (dt.date(2020, 1, 3), dt.datetime(2020, 1, 3), "2020-01-03"):
        assert fit.predict({"t": [new]}) == pytest.approx([2])
    assert fit.predict({"t": [dt.datetime(2020, 1, 3, 12)]}) == pytest.approx([2.5])


@pytest.mark.parametrize("source", sorted(set(SOURCES) - {"csv"}))
def test_times_with_a_zone_count_seconds(source, tmp_path):
    frame = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=12, tz="UTC"), "y": ROWS})
    assert hf.fit("y ~ t", SOURCES[source](frame, tmp_path)).coef[1] == pytest.approx(1 / DAY)


@pytest.mark.parametrize("held", [np.asarray, pd.Series, lambda x: dask.array.from_array(x, 5)])
def test_midnights_as_x(held):
    midnights = DATA["day"].astype("datetime64[ns]")
    fit = hf.fit(held(midnights), 3.0 * DAYS)
    assert fit.coef[1] == pytest.approx(3)
    assert fit.predict(midnights) == pytest.approx(3 * DAYS)


def column(term, new=DATA):
    """Return the values of a term, as a fit computes them for new rows."""
    return hf.fit(f"y ~ 0 + I(1 * ({term}))", DATA | {"y": ROWS}).design(new)[:, 0]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("time - day", SECONDS - DAY * DAYS),
        ("day + 1 - time", DAY * (DAYS + 1) - SECONDS),
        ("day + wait", DAY * DAYS + WAIT),
        ("day - as.Date('2021-03-03')", DAYS - START - 2),
        ("pmax(time - as.Date('2021-03-03'), 0)", np.maximum(SECONDS - DAY * (START + 2), 0)),
        ("pmin(day, time)", np.minimum(DAY * DAYS, SECONDS)),
        ("pmax(day, '2021-03-03')", np.maximum(DAYS, START + 2)),
        ("ifelse(wait > 0, day, time)", np.where(WAIT > 0, DAY * DAYS, SECONDS)),
        ("wait / (day - as.Date('2021-02-28'))", WAIT / (DAY * (DAYS - START + 1))),
        ("time - as.Date(time)", SECONDS % DAY),
        ("as.Date(time + wait)", (SECONDS + WAIT) // DAY),
        ("day - as.POSIXct('2021-03-01 06:00')", DAY * (DAYS - START - 0.25)),
        ("time / 86400 - day", SECONDS / DAY - DAYS),
        ("as.numeric(time) - as.numeric(day)", SECONDS - DAYS),
        ("day > time", DAY * DAYS > SECONDS),
        ("day + 1 > time - wait", DAY * (DAYS + 1) > SECONDS - WAIT),
        ("day >= '2021-03-03'", DAYS >= START + 2),
        ("time < '9999-12-31'", ROWS >= 0),
        ("'2021-03-01 11:00' == time", ROWS == 1),
        ("time < '2021-03-01 11:00:00.000000001'", ROWS < 2),
        ("day %in% as.Date(c('2021-03-02', '2021-03-03'))", np.isin(DAYS - START, [1, 2])),
        ("time %in% c('2021-03-01', '2021-03-01 22:00')", np.isin(ROWS, [0, 2])),
    ],
)
def test_arithmetic_agrees_on_a_unit(term, expected):
    np.testing.assert_allclose(column(term), expected, rtol=1e-15, atol=1e-11)


def test_the_units_hold_for_plain_numbers_and_after_saving(tmp_path):
    fit = hf.fit("y ~ I(time - day) + I(day > '2021-03-02')", DATA | {"y": np.sin(ROWS)})
    assert fit.names[1:] == ["I(time - day)", 'I(day > "2021-03-02")TRUE']
    fit.save(tmp_path / "model.json")
    for model in (fit, hf.load(tmp_path / "model.json")):
        assert model.predict({"time": SECONDS, "day": DAYS}) == pytest.approx(fit.fitted)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(2 * wait + day)", "unit is unclear"),
        ("I(day > '01/02/2020')", "not a date"),
        ("I(day > '2020-02-30')", "not a date"),
        ("fourier(y0, 1, '7d')", "needs dates, times or durations"),
        ("fourier(day, 1, '1y')", "365.25d"),
        ("as.Date(y0)", "holds numbers"),
        ("as.Date(text)", "%d/%m/%Y"),
    ],
)
def test_mistakes_get_a_remedy(term, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit(f"y ~ {term}", DATA | {"y": ROWS, "y0": ROWS**2, "text": "01/02/2020"})


@pytest.mark.parametrize(
    ("x", "seconds"), [("day", DAY * DAYS), ("time", SECONDS), ("wait", WAIT), ("time/60", SECONDS)]
)
def test_a_period_as_a_span(x, seconds):
    y = np.sin(2 * np.pi * (seconds % (7 * DAY)) / (7 * DAY))
    fits = [hf.fit(f"y ~ fourier({x}, 1, '1w')", DATA | {"y": y})]
    if x in DATA:
        fits.append(hf.fit(DATA[x], y, basis=hf.Fourier(1, dt.timedelta(7))))
    for fit in fits:
        assert fit.coef == pytest.approx([0, 1, 0], abs=1e-10)


def test_knots_as_dates():
    data = DATA | {"y": np.sin(ROWS)}
    dated = hf.fit("y ~ ns(time, knots = as.Date('2021-03-03'))", data)
    assert (dated.coef == hf.fit(f"y ~ ns(time, knots = {(START + 2) * DAY})", data).coef).all()


@pytest.mark.parametrize(
    "text",
    [
        "2020-07",
        "2020/7",
        "2020M07",
        "07/2020",
        "2020Q3",
        "2020-q3",
        "Q3 2020",
        "Jul 2020",
        "1 July 2020",
        "2020-07-01 23:59",
    ],
)
def test_as_date_reads_text(text):
    fit = hf.fit("y ~ as.Date(t)", {"t": ["2020-06-01", None, "2020-06-11"], "y": [0, 0, 10]})
    assert fit.predict({"t": [text]}) == pytest.approx([30])


def test_as_date_with_a_format():
    data = {"t": ["01/02/2020", "11/02/2020"], "y": [0, 10]}
    assert hf.fit("y ~ as.Date(t, '%d/%m/%Y')", data).coef[1] == pytest.approx(1)


@pytest.mark.parametrize("rows", [8, 1200])
def test_text_dates_with_a_level_for_each_row_are_refused(rows):
    quarters = [f"{1700 + i // 4}Q{i % 4 + 1}" for i in range(rows)]
    with pytest.raises(hf.DataError, match=r"as\.Date\(t\)"):
        hf.fit("y ~ t", {"t": quarters, "y": range(rows)})
    assert hf.fit("y ~ t", {"t": quarters[:4] * 2, "y": range(8)}).rank == 4
    assert hf.fit("y ~ factor(t)", {"t": quarters[:4], "y": range(4)}).rank == 4


@pytest.mark.parametrize(
    ("formula", "note"),
    [
        ("y ~ day + log(time)", "day counts days since 1970; time counts seconds since 1970."),
        ("y ~ I(time - day) + wait", "I(time - day) and wait count seconds."),
        ("day - as.Date('2021-01-01') ~ y", 'day - as.Date("2021-01-01") counts days.'),
        ("y ~ factor(day)", None),
    ],
)
def test_the_units_are_named(formula, note, tmp_path):
    fit = hf.fit(formula, DATA | {"y": np.sin(ROWS)})
    fit.save(tmp_path / "model.json")
    assert unit_note(fit._estimate.design) == note
    assert note is None or note in " ".join(str(fit).split())
    assert (unit_note(hf.load(tmp_path / "model.json")._estimate.design) is None) is (note is None)


@pytest.mark.parametrize("dtype", ["M8[h]", "M8[s]", ">M8[us]", "M8[ns]", "M8[15m]"])
def test_midnights_of_any_resolution_with_gaps(dtype):
    days = np.array(["1969-12-30", "NaT", "1970-01-01", "1970-01-04"], "datetime64[D]")
    fit = hf.fit("y ~ t", {"t": days.astype(dtype), "y": [-2, 7, 0, 3]})
    assert (fit.nobs, fit.coef[1]) == (3, pytest.approx(1))
