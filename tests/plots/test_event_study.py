"""i() and its picture."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hatfit as hf


@pytest.fixture(scope="module")
def data():
    rng, time = np.random.default_rng(0), np.tile([10, -2, -1, 0, 1, 2], 20)
    unit = np.arange(20).repeat(6)
    y, x = rng.normal(size=(2, 120))
    return pl.DataFrame({"y": y, "x": x, "time": time, "unit": unit, "treated": unit < 8})


def test_each_level_but_the_references_gets_a_column(data):
    fit = hf.fit("y ~ i(time, treated, ref = c(-1, 10))", data)
    assert fit.names[1:] == [f"time::{level}:treated" for level in (-2, 0, 1, 2)]
    X = np.equal.outer(data["time"].to_numpy(), [-2, 0, 1, 2]) * data[["treated"]].to_numpy()
    assert_allclose(fit.coef, np.linalg.lstsq(np.c_[np.ones(120), X], data["y"])[0], rtol=1e-12)
    means = data.group_by("time").mean().sort("time")["y"]
    assert_allclose(hf.fit("y ~ 0 + i(time)", data).coef, means, rtol=1e-12)


def test_the_study_is_in_the_order_of_time_with_the_reference_at_zero(data):
    fit = hf.fit("y ~ x + i(time, treated, ref = -1) | unit + time", data)
    ax = fit.plot("coefficients", keep="time").axes[0]
    assert_allclose(ax.containers[0][0].get_xydata(), np.c_[[-2, 0, 1, 2, 10], fit.coef[1:]])
    (reference,) = (line for line in ax.lines if line.get_label() == "reference")
    assert reference.get_xydata().tolist() == [[-1, 0]]


@pytest.mark.parametrize("keep", [["x", "time::1:treated"], r"^x|::1:"])
def test_keep_takes_names_and_patterns(data, keep):
    fit = hf.fit("y ~ x + i(time, treated, ref = -1) | unit", data)
    labels = fit.plot("coefficients", keep=keep).axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == ["x", "time::1:treated"]
    with pytest.raises(hf.OptionError, match="matches no coefficient"):
        fit.plot("coefficients", keep="year(")


def test_dates_and_text_are_levels_too(data):
    expected = hf.fit("y ~ i(time, treated, ref = 0) | unit", data).coef
    dated = data.with_columns(day=pl.date(pl.col("time") + 2010, 1, 1))
    for table in (dated, dated.cast({"day": pl.String})):
        fit = hf.fit("y ~ i(day, treated, ref = '2010-01-01') | unit", table)
        assert_allclose(fit.coef, expected, rtol=1e-14)
        figure = fit.plot("coefficients")
        figure.draw_without_rendering()
        assert "2010-01-01" in [label.get_text() for label in figure.axes[0].get_xticklabels()]
