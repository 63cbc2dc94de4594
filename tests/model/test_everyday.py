import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from tests.inference.textbook import table

WHOLE = table(90)
GAPS = WHOLE.with_columns(WHOLE["a"].scatter([0, 89], None), WHOLE["w"].scatter(7, 0.0))


def test_a_coefficient_is_its_row_of_the_table():
    fit = hf.fit("y ~ a + g", WHOLE, cov="HC3")
    for row in fit.table().iter_rows(named=True):
        assert fit[row["term"]] == row
    assert (fit["a"].se, fit["a"]["p"]) == (fit.se[1], fit.p[1])
    assert pickle.loads(pickle.dumps(fit))["a"] == fit["a"]
    assert ("a" in fit, "b" in fit) == (True, False)
    with pytest.raises(KeyError, match=r"Did you mean '\(Intercept\)'"):
        fit["Intercept"]
    with pytest.raises(TypeError, match="not iterable"):
        list(fit)


@pytest.mark.parametrize("kind", ["polars", "lazy", "csv", "parquet"])
def test_augment_has_a_row_for_each_row_of_the_data(kind, tmp_path):
    data = GAPS.lazy() if kind == "lazy" else GAPS
    if kind in ("csv", "parquet"):
        getattr(GAPS, f"write_{kind}")(data := tmp_path / f"data.{kind}")
    fit = hf.fit("y ~ a + offset(b)", data, weights="w")
    both = GAPS.with_columns(fit.augment())
    expected = (fit.coef[0] + fit.coef[1] * GAPS["a"] + GAPS["b"]).scatter(7, None).to_numpy()
    assert_allclose(both["fitted"], expected, rtol=1e-13)
    assert_allclose(both["residual"], GAPS["y"].to_numpy() - expected, rtol=1e-10)


def test_augment_keeps_a_pandas_index_even_with_repeated_labels():
    frame = GAPS.to_pandas().set_axis(np.arange(90)[::-1] // 2)
    frame[["fitted", "residual"]] = hf.fit("y ~ a", frame).augment()
    assert_allclose(frame["fitted"] + frame["residual"], frame["y"].where(frame["a"].notna()))


def test_augment_leaves_singletons_empty_and_follows_the_datas_order():
    data = WHOLE.with_columns(firm=pl.Series([99, *np.arange(89) % 5]), t=np.arange(90)[::-1])
    for fit, empty in [
        (hf.fit("y ~ a | firm", data), [0]),
        (hf.fit("y ~ a", data, noise=hf.AR1(time="t")), []),
        (hf.fit("y ~ lag(a, time = t)", data), [89]),
    ]:
        total = fit.augment().to_numpy().sum(axis=1)
        assert_allclose(total, data["y"].scatter(empty, None), rtol=1e-12)


def test_a_groups_rows_keep_their_labels():
    frame = GAPS.to_pandas()
    label, fit = next(iter(hf.fit_groups("y ~ a", frame, by="g").items()))
    own, found = frame[frame["g"] == label], fit.augment()
    assert_array_equal(found.index, own.index)
    assert_allclose(found["fitted"], fit.coef[0] + fit.coef[1] * own["a"], rtol=1e-12)


def test_maketables_reads_a_fit():
    maketables = pytest.importorskip("maketables")
    fit = hf.fit("y ~ a | g", WHOLE, cov=hf.Cluster("g"))
    statistics = ["N", "r2_within", "se_type", "unheard_of"]
    made = maketables.ETable(
        [hf.fit("b ~ a", WHOLE), fit], model_stats=statistics, coef_fmt="b:.4f [ci95l:.4f]"
    )
    cells = made.df.iloc[:, 1].to_list()
    assert [column[0] for column in made.df.columns] == ["b", "y"]
    assert f"{fit.coef[0]:.4f} [{fit.conf_int()[0, 0]:.4f}]" in cells
    assert cells[-5:-3] == ["x", "90"]
    assert float(cells[-3]) == round(fit.r2_within, 3)
    assert cells[-2:] == ["clustered by g", "-"]
