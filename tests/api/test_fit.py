"""hf.fit on arrays, against statsmodels and SciPy."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.integers(-50, 50, (1237, 4)).astype(float)
    return X, X @ [0.01, -0.02, 0.0, 0.005] + 3 + rng.normal(size=len(X))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_every_statistic_agrees_with_statsmodels(data, intercept, weighted):
    X, y = data
    w = np.random.default_rng(1).uniform(0.1, 5, len(y)) if weighted else None
    fit = hf.fit(X, y, intercept=intercept, weights=w)
    design = sm.add_constant(X) if intercept else X
    other = sm.WLS(y, design, weights=1.0 if w is None else w).fit()
    pairs = {
        "coef": other.params, "se": other.bse, "t": other.tvalues, "p": other.pvalues,
        "cov": other.cov_params(), "rss": other.ssr, "mse": other.ssr / len(y),
        "sigma2_ml": other.ssr / len(y), "residual_sd": other.scale**0.5, "r2": other.rsquared,
        "adj_r2": other.rsquared_adj, "f": other.fvalue, "f_p": other.f_pvalue,
        "loglik": other.llf, "aic": other.aic + 2, "bic": other.bic + np.log(len(y)),
        "nobs": len(y), "df_resid": other.df_resid, "rank": design.shape[1],
        "fitted": other.fittedvalues, "residuals": other.resid,
    }  # fmt: skip
    for name, expected in pairs.items():
        assert_allclose(getattr(fit, name), expected, rtol=1e-9, err_msg=name)
    assert_allclose(fit.conf_int(0.9), other.conf_int(0.1), rtol=1e-9)
    assert_array_equal(fit.design(X), design)
    scaled = design * np.sqrt(1.0 if w is None else w[:, None])
    assert fit.condition == pytest.approx(np.linalg.cond(scaled / np.linalg.norm(scaled, axis=0)))


@pytest.mark.parametrize("each", [True, False])
def test_a_known_sigma_is_not_rescaled(data, each):
    X, y = data
    sigma = np.random.default_rng(2).uniform(0.8, 1.3, len(y)) if each else np.full(len(y), 1.02)
    fit = hf.fit(X, y, sigma=sigma if each else 1.02)
    other = sm.WLS(y, sm.add_constant(X), weights=sigma**-2).fit(cov_type="fixed scale")
    assert_allclose(fit.se, other.bse, rtol=1e-11)
    assert_allclose(fit.p, 2 * scipy.stats.norm.sf(np.abs(other.tvalues)), rtol=1e-8)
    assert fit.chi2 == pytest.approx(np.sum((other.resid / sigma) ** 2))
    assert fit.chi2_p == pytest.approx(scipy.stats.chi2.sf(fit.chi2, len(y) - 5))
    assert fit.loglik == pytest.approx(scipy.stats.norm.logpdf(other.resid, scale=sigma).sum())
    assert fit.aic == pytest.approx(2 * 5 - 2 * fit.loglik)


def read_only(X, _):
    X = X.copy()
    X.flags.writeable = False
    return X


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def unaligned(X, _):
    return np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape)


FORMS = {
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "memory-mapped": mapped,
    "unaligned": unaligned,
    "big-endian": lambda X, _: X.astype(">f8"),
    "float32": lambda X, _: X.astype(np.float32),
    "longdouble": lambda X, _: X.astype(np.longdouble),
    "int8": lambda X, _: X.astype(np.int8),
    "lists": lambda X, _: X.tolist(),
    "decimals": lambda X, _: [[Decimal(v) for v in row] for row in X],
    "unmasked": lambda X, _: np.ma.masked_invalid(X),
    "pandas": lambda X, _: pd.DataFrame(X),
    "polars": lambda X, _: pl.DataFrame(X),
    "csr": lambda X, _: scipy.sparse.csr_array(X),
    "coo": lambda X, _: scipy.sparse.coo_matrix(X),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_input_changes_nothing(data, form, tmp_path):
    X, y = data
    expected, given = hf.fit(X, y), FORMS[form](X, tmp_path)
    fit = hf.fit(given, y)
    assert_array_equal(fit.coef, expected.coef)
    assert_allclose(fit.se, expected.se, rtol=1e-15)
    assert_array_equal(fit.predict(given), expected.fitted)
    assert_array_equal(fit.residuals, expected.residuals)


def test_booleans_count_as_zero_and_one():
    fit = hf.fit(np.array([False, True, False, True]), [1, 4, 3, 8])
    assert (fit.names, fit.coef.tolist()) == (["(Intercept)", "x"], [2, 4])


def test_inputs_are_not_modified(data):
    X, y = data
    weights = np.r_[0, np.ones(len(y) - 1)]
    before = [array.copy() for array in (X, y, weights)]
    fit = hf.fit(X, y, weights=weights, basis=hf.Polynomial(2))
    assert len(fit.residuals) == len(y) - 1
    for array, copy in zip((X, y, weights), before, strict=True):
        assert_array_equal(array, copy)


@given(st.integers(-400, 400), st.integers(0, 2))
def test_changing_a_columns_unit_rescales_only_its_coefficient(power, column):
    rng = np.random.default_rng(3)
    X, y, unit = rng.normal(5, 1, (40, 3)), rng.normal(size=40), np.ones(4)
    unit[1 + column] = 2.0**power
    plain, rescaled = hf.fit(X, y), hf.fit(X * unit[1:], y)
    assert_array_equal(rescaled.coef * unit, plain.coef)
    assert_allclose(rescaled.se * unit, plain.se, rtol=1e-15)


def test_several_responses_equal_separate_fits(data):
    X, y = data
    Y = np.column_stack([y, 1e13 + y, X[:, 0] * 2])
    fits = hf.fit(X, Y)
    assert list(fits) == [0, 1, 2]
    for k in fits:
        alone = hf.fit(X, Y[:, k])
        assert_allclose(fits.coef[k], alone.coef, rtol=1e-15)
        assert_allclose(fits.se[k], alone.se, rtol=1e-15)
        assert_allclose(fits[k].residuals, alone.residuals, rtol=1e-13)
        assert_allclose(fits.predict(X[:3])[:, k], alone.predict(X[:3]), rtol=1e-15)


def test_more_columns_than_rows_keeps_the_first_and_interpolates():
    rng = np.random.default_rng(4)
    X, y = rng.normal(size=(6, 40)), rng.normal(size=6)
    fit = hf.fit(X, y)
    assert (fit.rank, fit.df_resid, fit.aliased) == (6, 0, [f"x{j}" for j in range(6, 41)])
    assert_allclose(fit.coef[:6], np.linalg.solve(sm.add_constant(X[:, :5]), y))
    assert_allclose(fit.predict(X), y)
    assert np.isnan([*fit.se, *fit.p, fit.residual_sd, fit.adj_r2, fit.f, fit.loglik]).all()
    assert "no more rows than coefficients" in str(fit)


def test_an_exact_fit_has_exact_zeros():
    x = np.arange(10.0)
    fit = hf.fit(np.column_stack([x, x**2]), 3 * x)
    assert (fit.coef.tolist(), fit.se.tolist(), fit.rss, fit.r2) == ([0, 3, 0], [0, 0, 0], 0, 1)
    assert np.isnan(fit.t[0])
    assert not fit.residuals.any()


def test_a_constant_response_has_no_r2():
    fit = hf.fit([1, 2, 3], [0.1, 0.1, 0.1])
    assert fit.coef.tolist() == [0.1, 0]
    assert np.isnan([fit.r2, fit.f]).all()


def test_no_columns_leave_the_mean():
    assert hf.fit(np.empty((3, 0)), [1, 2, 6]).coef.tolist() == [3]


def test_dropped_rows_take_their_weights_with_them(data):
    X, y = data
    weights = np.linspace(1, 2, len(y))
    X[5, 1], y[7], weights[[9, 11]], X[11] = np.nan, np.nan, (np.nan, 0), np.inf
    used = np.setdiff1d(np.arange(len(y)), [5, 7, 9, 11])
    fit = hf.fit(X, y, weights=weights, missing="drop")
    expected = hf.fit(X[used], y[used], weights=weights[used])
    assert (fit.nobs, fit.n_dropped) == (len(used), 3)
    assert_array_equal(fit.coef, expected.coef)
    assert_array_equal(fit.residuals, expected.residuals)
    assert "3 dropped for missing values, 1 dropped for zero weight" in str(fit)


def test_names_carry_over_from_tables_and_series():
    frame = pd.DataFrame({"a b": [1, 2, 3, 5], "g": list("uvuv"), "y": [2, 1, 4, 4.5]})
    assert hf.fit(frame[["a b", "g"]], frame["y"]).names == ["(Intercept)", "a b", "gv"]
    assert hf.fit(frame, "y").names == ["(Intercept)", "a b", "gv"]
    assert hf.fit(frame["a b"], frame["y"], basis=hf.Polynomial(2)).names[1:] == ["a b", "a b^2"]
    assert list(hf.fit(frame["a b"], frame[["y", "a b"]])) == ["y", "a b"]
    assert isinstance(hf.fit(frame["a b"], frame["y"]).table(), pd.DataFrame)
    assert isinstance(hf.fit([1, 2, 3], [1, 2, 4]).table(), pl.DataFrame)


def test_data_that_changed_after_the_fit_is_noticed(data):
    X, y = data
    fit = hf.fit(X, y)
    y[3] += 1
    with pytest.raises(hf.DataError, match="changed since it was fitted"):
        _ = fit.residuals


def test_a_fit_is_immutable(data):
    fit = hf.fit(*data)
    with pytest.raises(AttributeError, match="immutable"):
        fit.coef = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.coef[0] = 0


def test_a_pickle_holds_no_rows(data):
    fit = hf.fit(*data)
    assert len(fit.residuals) == len(data[1])
    packed = pickle.dumps(fit)
    assert len(packed) < data[1].nbytes
    copy = pickle.loads(packed)
    assert str(copy) == str(fit)
    with pytest.raises(hf.HatfitError, match="holds no data"):
        _ = copy.residuals


def spoiled(value, row=3, column=1):
    X = np.arange(20.0).reshape(10, 2) ** 2
    X[row, column] = value
    return X


GOOD, Y = spoiled(1.0), np.arange(10.0)
REFUSALS = [
    (spoiled(np.nan), Y, {}, r"X has a missing value \(NaN\) in row 3, column 1"),
    (spoiled(-np.inf), Y, {}, "X has an infinite value in row 3, column 1"),
    (spoiled(np.inf), Y, {"missing": "drop"}, "infinite value in row 3"),
    (spoiled(np.inf), Y, {"basis": hf.Gaussian([[0, 0]], 1)}, "infinite value in row 3"),
    (spoiled(np.nan), Y, {"basis": hf.Polynomial(2)}, "row 3, column 1"),
    (scipy.sparse.csr_array(spoiled(np.nan)), Y, {}, "row 3, column 1"),
    (GOOD, spoiled(np.nan)[:, 1], {}, "y has a missing value .* in row 3"),
    (GOOD, Y[1:], {}, "X has 10 rows, but y has 9"),
    (GOOD[:0], Y[:0], {}, "no rows"),
    (GOOD * 1j, Y, {}, "complex"),
    ([[1, 2], [3, "four"]], [1, 2], {}, "text in row 1, column 1: 'four'"),
    ([[1, 2], [3]], [1, 2], {}, "equal length"),
    (np.ma.masked_invalid(spoiled(np.nan)), Y, {}, "masked entry in row 3, column 1"),
    (GOOD[None], Y, {}, "shape"),
    (5, 6, {}, "single value"),
    (GOOD, None, {}, "y is missing"),
    (GOOD, Y, {"weights": Y - 1}, "weights is -1 in row 0"),
    (GOOD, Y, {"weights": Y * 0}, "no rows are left"),
    (GOOD, Y, {"weights": Y[1:]}, "weights has 9"),
    (GOOD, Y, {"weights": "w"}, "names a column"),
    (GOOD, Y, {"sigma": Y}, "sigma is 0 in row 0"),
    (GOOD, Y, {"sigma": -1}, "sigma is -1"),
    (GOOD, Y, {"sigma": 1, "weights": Y}, "not both"),
    (GOOD, Y, {"weigths": Y}, "no option 'weigths'. Did you mean 'weights'"),
    (GOOD, Y, {"solver": "qr"}, "solver must be 'auto'.*'direct'"),
    (GOOD, Y, {"missing": "omit"}, "'error' or 'each'"),
    (GOOD, Y, {"threads": 0}, "threads must be"),
    (GOOD, Y, {"intercept": "no"}, "True or False"),
    (GOOD, Y, {"basis": hf.Polynomial}, "basis must be"),
    (Y, Y, {"basis": np.log}, r"log\(x\) is -inf in row 0"),
    (np.zeros((1, 500_000)), [1], {"solver": "direct"}, "too wide for memory"),
    (pd.Series(Y), pd.Series(Y)[::-1], {}, "another order"),
]


@pytest.mark.parametrize(("X", "y", "options", "message"), REFUSALS, ids=[r[3] for r in REFUSALS])
def test_bad_input_names_its_cause(X, y, options, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit(X, y, **options)


def test_a_bad_value_far_down_is_found():
    X = np.ones((700_000, 3))
    X[654_321, 2] = np.nan
    with pytest.raises(hf.DataError, match="row 654321, column 2"):
        hf.fit(X, np.ones(len(X)))


def test_an_unfinished_fit_that_is_worse_than_the_mean_has_a_negative_r2(data):
    X, y = data
    fit = hf.fit(X, y, solver=hf.GD(step=1e-6, precondition=False, max_iter=1))
    assert fit.r2 == pytest.approx(1 - np.sum(fit.residuals**2) / np.sum((y - y.mean()) ** 2))
    assert fit.r2 < -1


@pytest.mark.parametrize("gaps", [slice(0, None, 7), slice(0, 600), slice(-3, None), [511, 512]])
def test_incomplete_rows_count_for_nothing_wherever_they_are(data, gaps):
    X, y = data
    used = np.delete(np.arange(len(y)), gaps)
    expected = hf.fit(X[used], y[used])
    X[gaps, 0], X[gaps, 2], y[gaps] = 1e300, np.nan, np.inf
    fit = hf.fit(X, y, missing="drop")
    assert (fit.nobs, fit.n_dropped) == (len(used), len(y) - len(used))
    assert_allclose([*fit.coef, *fit.se], [*expected.coef, *expected.se], rtol=1e-15)
    assert fit.interval([[60, 0, 0, 0], [40, 0, 0, 0]])["extrapolated"].to_list() == [True, False]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("formula", "offset", "x_unit", "y_unit"),
    [
        ("y ~ poly(x, 3, raw = TRUE)", 3000, 1, 1e299),  # Only the intercept overflows.
        ("y ~ poly(x, 3, raw = TRUE)", 0, 3e-104, 1e-3),  # Only the error per unit of noise does.
        ("y ~ x", 0, 1e-300, 1e300),
    ],
)
def test_an_overflow_is_refused_and_never_read_as_zero(formula, offset, x_unit, y_unit):
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 40))
    data = {"x": (offset + x) * x_unit, "y": y * y_unit, "g": np.arange(40) % 2}
    with pytest.raises(hf.DataError, match="too large or too small for float64"):
        hf.fit(formula, data)
    with pytest.raises(hf.DataError, match="too large or too small for float64"):
        hf.fit_groups(formula, data, by="g")


@pytest.mark.parametrize("unit", [1e-160, 1e160, 1e200])
@pytest.mark.parametrize("solver", ["direct", "cg"])
def test_a_coefficient_beyond_float64_is_refused(unit, solver):
    x, y = np.array([1.0, 2.0, 4.0, 5.0]), np.array([1.0, 3.0, 2.0, 6.0])
    with pytest.raises(hf.DataError, match="too large or too small for float64"):
        hf.fit(x * unit, y / unit, solver=solver)


def test_an_integer_beyond_float64_is_refused():
    with pytest.raises(hf.DataError, match="beyond 1e308"):
        hf.fit([10**400, 1, 2], [1, 2, 3])


@pytest.mark.parametrize("orders", [0.3, 17, 100])
def test_the_likelihood_of_many_known_errors(orders):
    rng = np.random.default_rng(6)
    x, sigma = rng.normal(size=9_013), 10 ** rng.uniform(-orders, 0, 9_013)
    fit = hf.fit(x, sigma * rng.normal(size=len(x)), sigma=sigma)
    expected = scipy.stats.norm.logpdf(fit.residuals, scale=sigma).sum()
    assert fit.loglik == pytest.approx(expected, rel=1e-13)


def test_two_negative_weights_among_many_do_not_cancel():
    x, weights = np.arange(8_000.0), np.ones(8_000)
    weights[[0, 500]] = -1.0
    with pytest.raises(hf.DataError, match="zero or positive"):
        hf.fit(x, np.sin(x), weights=weights)
