import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from flint import fmpq, fmpq_mat
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from hatfit.data.source import Batch
from hatfit.model.streaming import _OneBatch
from tests import reference

R_CASES = [
    "hartnagel_plain", "salaries_interactions", "airquality_missing", "states_weights",
    "whiteside_no_intercept", "anorexia_offset", "npk_aliased", "prestige_splines",
    "mtcars_multi_response", "chickweight_clustered",
]  # fmt: skip


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, z, w = rng.uniform(1, 9, (3, 80))
    g = rng.choice(list("abc"), 80)
    return {"x": x, "z": z, "w": w, "g": g, "y": x - z + rng.normal(size=80) / np.sqrt(w)}


@pytest.mark.parametrize("name", R_CASES)
def test_intervals_agree_with_r(name):
    folder = reference.folder("r")
    case = json.loads((folder / f"{name}.json").read_text())
    model, new = case["model"], case["new_data"]
    fits = hf.fit(model["r_formula"], folder / case["data"], weights=model["weights"])
    each = [fits] if isinstance(fits, hf.Fit) else fits.values()
    for fit, response in zip(each, case["responses"], strict=True):
        mean, single = fit.interval(new), fit.interval(new, kind="prediction")
        ours = {
            "fit": fit.predict(new), "se_fit": mean["se"], "conf_low": mean["lower"],
            "conf_high": mean["upper"], "pred_low": single["lower"], "pred_high": single["upper"],
        }  # fmt: skip
        for key, values in ours.items():
            assert_allclose(values, response["predict"][key], rtol=1e-9, err_msg=key)


def rational(value):
    return fmpq(*Fraction(value).as_integer_ratio())


def exact_interval(x, y, degree, new):
    def powers(values):
        return fmpq_mat([[rational(v) ** k for k in range(degree + 1)] for v in values])

    design, rows, response = powers(x), powers(new), fmpq_mat([[rational(v)] for v in y])
    inverse = (design.transpose() * design).inv()
    coef = inverse * design.transpose() * response
    residuals = response - design * coef
    variance = (residuals.transpose() * residuals)[0, 0] / (len(x) - degree - 1)
    spread = rows * inverse * rows.transpose() * variance
    errors = [float(spread[i, i]) ** 0.5 for i in range(len(new))]
    return [float(value) for value in (rows * coef).entries()], errors


@pytest.mark.parametrize("problem", ["Filip", "years"])
def test_ill_conditioned_fits_keep_their_digits(problem):
    if problem == "Filip":
        y, x = np.loadtxt(reference.folder("nist") / "Filip.csv", delimiter=",", skiprows=1).T
        degree, new = 10, [-8.5, -6.1, -3.3, -2.0]
    else:
        x = np.arange(1950.0, 2025.0)
        y, degree, new = np.random.default_rng(1).normal(size=len(x)), 6, [1950.5, 1999.0, 2040.0]
    means, errors = exact_interval(x, y, degree, new)
    powers = " + ".join(f"I(x^{k})" for k in range(1, degree + 1))
    for fit in hf.fit(x, y, basis=hf.Polynomial(degree)), hf.fit(f"y ~ {powers}", {"x": x, "y": y}):
        table = fit.interval(new)
        assert_allclose(table["fit"], means, rtol=1e-12)
        assert_allclose(table["se"], errors, rtol=1e-12)


def test_a_robust_covariance_reaches_the_intervals(data):
    X, new = np.column_stack([data["x"], data["z"]]), np.array([[2.0, 3.0], [20.0, 1.0]])
    theirs = sm.OLS(data["y"], sm.add_constant(X)).fit(cov_type="HC3", use_t=True)
    expected = theirs.get_prediction(sm.add_constant(new)).summary_frame(alpha=0.1)
    fit = hf.fit(X, data["y"], cov="HC3")
    assert_allclose(fit.interval(new, level=0.9)["lower"], expected["mean_ci_lower"], rtol=1e-11)
    assert_allclose(fit.interval(new, "prediction", 0.9)["upper"], expected["obs_ci_upper"], 1e-11)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_a_row_has_the_same_bits_alone_in_a_batch_and_after_loading(data, cov, tmp_path):
    fit = hf.fit("y ~ bs(x, df = 9) + g * log(z)", data, weights="w", cov=cov)
    fit.save(tmp_path / "model.json")
    frame = pl.DataFrame(data)
    together = fit.interval(frame, "prediction")
    alone = pl.concat([fit.interval(frame[i], "prediction") for i in range(20)])
    assert alone.equals(together[:20])
    for copy in hf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert copy.interval(frame, "prediction").equals(together)
    assert_array_equal(fit.predict(frame), together["fit"])


def test_a_file_and_a_batch_give_what_a_frame_gives(data, tmp_path):
    fit, frame = hf.fit("y ~ x + z", data, weights="w"), pl.DataFrame(data)
    frame.write_csv(tmp_path / "new.csv")
    expected = fit.interval(frame, "prediction")
    assert fit.interval(tmp_path / "new.csv", "prediction").equals(expected)
    batch = Batch({name: data[name] for name in "xzw"}, range(500, 580))
    assert fit.interval(_OneBatch(batch), "prediction").equals(expected)


def test_new_weights_come_from_the_column_or_an_argument(data):
    fit, new = hf.fit("y ~ x", data, weights="w"), {"x": [2, 3], "w": [4, 4], "v": [4, 4]}
    expected = np.hypot(fit.interval(new)["se"].to_numpy(), fit.residual_sd / 2)
    for weights in None, 4, [4, 4], "v":
        assert_allclose(fit.interval(new, "prediction", weights=weights)["se"], expected, 1e-15)


@pytest.mark.parametrize("option", ["weights", "sigma"])
def test_unknown_noise_of_new_rows_is_asked_for(data, option):
    with pytest.raises(hf.DataError, match=f"Pass {option}=.*column 'w'"):
        hf.fit("y ~ x", data, **{option: "w"}).interval({"x": [1]}, "prediction")
    fit = hf.fit(data["x"], data["y"], **{option: data["w"]})
    with pytest.raises(hf.DataError, match=f"Pass {option}="):
        fit.interval([1], "prediction")
    assert fit.interval([1])["se"][0] > 0


def test_one_known_sigma_serves_new_rows_with_normal_quantiles():
    table = hf.fit([-1, 1, -1, 1], [0, 9, 5, 2], sigma=2).interval([0], "prediction")
    assert table["upper"][0] == pytest.approx(4 + 1.959963984540054 * 5**0.5, rel=1e-14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "mean"}, "'confidence' or 'prediction'"),
        ({"level": 95}, "between 0 and 1"),
        ({"weights": [1, -1]}, "weights is -1 in row 1"),
        ({"sigma": 0}, "positive"),
        ({"weights": [1, 2, 3]}, "2 rows, but weights has 3"),
        ({"weights": 1, "sigma": 1}, "not both"),
        ({"weights": "w"}, "not a table"),
    ],
)
def test_bad_options_are_named(data, options, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit(data["x"], data["y"]).interval([1, 2], **{"kind": "prediction", **options})


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ poly(x, 2) + g:log(z)"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_only_rows_outside_the_fitted_range_are_extrapolated(data, formula, weights):
    fit = hf.fit(formula, data, weights=weights)
    assert not fit.interval(data)["extrapolated"].any()
    x = [np.nextafter(data["x"].max(), 99), 5, 5, None]
    table = fit.interval({"x": x, "z": [5, 0.5, 5, 5], "g": "a"})
    assert table["extrapolated"].to_list() == [True, True, False, False]
    assert np.isnan(table.row(3)[:4]).all()


def test_an_undetermined_row_is_nan_and_says_why(data):
    fit = hf.fit("y ~ x + z + total", {**data, "total": data["x"] + data["z"]})
    with pytest.warns(UserWarning, match="row 1.*total followed from"):
        table = fit.interval({"x": [2, 2], "z": [3, 3], "total": [5, 6]})
    assert np.isnan(table.row(1)[:4]).all()
    assert_allclose(
        table.row(0)[:4], hf.fit("y ~ x + z", data).interval({"x": 2, "z": 3}).row(0)[:4]
    )


def test_no_residual_freedom_gives_nan_limits():
    table = hf.fit([0, 1], [1, 3]).interval([2], "prediction")
    assert table["fit"][0] == 5
    assert np.isnan(table.row(0)[1:4]).all()


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_extreme_units_neither_overflow_nor_vanish(data, unit):
    plain = hf.fit(data["x"], data["y"], sigma=1).interval([3], "prediction")
    scaled = hf.fit(data["x"], data["y"] * unit, sigma=unit).interval([3], "prediction")
    assert scaled["se"][0] / unit == pytest.approx(plain["se"][0], rel=1e-14)


def test_pandas_on_either_side_gives_pandas(data):
    new = pd.DataFrame({"x": [1.0, 2.0]}, index=["p", "q"])
    for fit in hf.fit("y ~ x", data), hf.fit(data["x"], data["y"]):
        assert fit.interval(new).index.tolist() == ["p", "q"]
        assert fit.interval(new["x"], "prediction", weights=[1, 2]).index.tolist() == ["p", "q"]
        assert isinstance(fit.interval([1.0]), pl.DataFrame)
    assert isinstance(hf.fit("y ~ x", pd.DataFrame(data)).interval([1.0]), pd.DataFrame)
