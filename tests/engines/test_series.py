import numpy as np
import pytest
from scipy.signal import lfilter

import hatfit as hf
from hatfit.data.source import Batch, Labels
from hatfit.engines.series import Series
from hatfit.errors import DataError


def batch(**columns):
    return Batch(columns, range(len(next(iter(columns.values())))))


def test_rows_are_sorted_by_time_within_each_series():
    rows = batch(t=np.array([5, 2, 1, 9, 4]), g=Labels(np.array([1, 0, 1, 0, 1]), ("a", "b")))
    series = Series.of(rows, "t", ["g"])
    assert series.order.tolist() == [2, 4, 0, 1, 3]
    assert series.gaps.tolist() == [np.inf, 3, 1, np.inf, 7]


def test_a_row_that_is_left_out_leaves_a_gap_in_its_own_series():
    series = Series.of(batch(g=np.array([7, 8, 7, 8, 7, 9])), None, ["g"]).only(np.r_[0, 1, 3, 4])
    assert series.order.tolist() == [0, 3, 1, 2]
    assert series.gaps.tolist() == [np.inf, 2, np.inf, 1]
    assert series.keys[0].tolist() == [7, 8]


def test_nanoseconds_apart_are_not_a_tie():
    times = np.datetime64("2024-01-01", "ns") + np.array([3, 0, 1])
    np.testing.assert_allclose(Series.of(batch(t=times), "t").gaps[1:], [1e-9, 2e-9], rtol=1e-12)


def test_a_repeated_time_names_both_rows():
    rows = batch(t=np.array([3, 1, 3]))
    with pytest.raises(DataError, match="time 3 twice in one series: in row 0 and in row 2"):
        Series.of(rows, "t")
    assert Series.of(rows, "t", ties=True).gaps.tolist() == [np.inf, 2, 0]


MONTHS = np.datetime64("1990-01") + np.arange(90)
SPELLINGS = {
    "first days": lambda months: months.astype("M8[D]"),
    "last days": lambda months: (months + 1).astype("M8[D]") - 1,
    "last working days": lambda m: np.busday_offset((m + 1).astype("M8[D]") - 1, 0, "backward"),
    "text": lambda months: list(map(str, months)),
    "yyyymm": lambda months: [int(f"{month:%Y%m}") for month in months.tolist()],
    "yyyymmdd": lambda months: [float(f"{month:%Y%m}15") for month in months.tolist()],
    "counts as labels": lambda months: list(map(str, months.astype(int))),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("step", [1, 3])
def test_months_are_equal_steps_however_they_are_written(spelling, step):
    rng, months = np.random.default_rng(0), MONTHS[0] + step * np.delete(np.arange(91), [7, 30])
    y = lfilter([1], [1, 0.7], rng.normal(size=len(months) - 2))
    counted, spelt = (
        hf.fit("y ~ 1", {"y": y, "t": write(months[:-2])}, noise=hf.AR1("t"))
        for write in (lambda m: m.astype(int), SPELLINGS[spelling])
    )
    assert spelt.noise.rho < 0
    np.testing.assert_allclose([spelt.coef, spelt.se], [counted.coef, counted.se], rtol=1e-9)
    np.testing.assert_allclose(
        spelt.predict({"t": SPELLINGS[spelling](months[-2:])}, conditional=True),
        counted.predict({"t": months[-2:].astype(int)}, conditional=True),
    )


def test_a_lag_crosses_the_end_of_a_year_that_is_written_as_digits():
    data = {"t": SPELLINGS["yyyymm"](MONTHS), "x": np.arange(90.0) ** 2}
    assert hf.fit('x ~ lag(x, "1mo", time = t)', data).nobs == 89


@pytest.mark.parametrize("times", [200001 + np.arange(30), 200001 + 100 * np.arange(30)])
def test_counters_that_begin_like_a_month_stay_numbers(times):
    assert set(Series.of(batch(t=times), "t").gaps[1:]) == {times[1] - times[0]}


def test_a_rolling_table_keeps_the_labels_that_were_fitted():
    data = {"t": np.arange(9), "x": np.sin(np.arange(9)), "y": np.cos(np.arange(9))}
    rolling = hf.fit_rolling("y ~ x", data, window=4, time="t")
    data["t"][:] = 0
    assert rolling.table()["t"].to_list() == list(range(9))


def test_a_year_in_days_is_refused_as_a_period_of_seconds():
    noons = np.datetime64("2020-01-01T12") + 24 * np.arange(400)
    data = {"t": noons, "y": np.sin(2 * np.pi * np.arange(400) / 365.25)}
    with pytest.raises(hf.HatfitError, match=r'"365\.25d"'):
        hf.fit("y ~ fourier(t, 1, 365.25)", data)
    assert hf.fit('y ~ fourier(t, 1, "365.25d")', data).r2 == pytest.approx(1)
    assert hf.fit('y ~ fourier(t, 1, "365.25s")', data).r2 < 0.1


@pytest.mark.parametrize("labels", [["07", "08", "A"], ["1.0", "1.10", "2"], [7, 8, 9]])
def test_a_new_file_names_series_and_variances_as_they_were_fitted(tmp_path, labels):
    y = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=60))
    data = {"y": y, "t": np.arange(60) // 3, "g": labels * 20}
    fit = hf.fit("y ~ 1", data, noise=[hf.AR1("t", "g"), hf.Variance("~ factor(g)")])
    (tmp_path / "new.csv").write_text(f"g,t\n{labels[0]},20\n")
    sources = {"g": labels[:1], "t": [20]}, tmp_path / "new.csv"
    given, read = (fit.interval(new, "prediction", conditional=True) for new in sources)
    assert given.equals(read)
    assert read["fit"][0] != fit.coef[0]


@pytest.mark.parametrize("bound", ["1993-01-01", "1993", "19930101", "1/1/1993"])
def test_a_date_without_quotes_is_not_taken_for_a_count_of_days(bound):
    data = {"t": MONTHS.astype("M8[D]"), "y": np.sin(np.arange(90))}
    for condition in f"t >= {bound}", f"{bound} <= t":
        with pytest.raises(hf.HatfitError, match="in quotes"):
            hf.fit("y ~ 1", data, subset=condition)
    for condition in 't >= "1993-01-01"', "year(t) >= 1993", "t >= 8401":
        assert hf.fit("y ~ 1", data, subset=condition).nobs == 54
