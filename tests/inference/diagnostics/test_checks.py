import pickle

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import signal, stats
from statsmodels.stats.diagnostic import acorr_breusch_godfrey

import hatfit as hf
from tests.inference.textbook import close, filip, pieces, table


def explained(design, y):
    fitted = design @ np.linalg.lstsq(design, y)[0]
    return fitted @ fitted


@pytest.mark.parametrize(("rows", "levels", "weights"), [(40, 3, None), (60_000, 20, "w")])
def test_statistics_are_their_definitions_on_any_threads(rows, levels, weights):
    data = table(rows, levels).with_columns(pl.col("w") if weights else pl.lit(1.0).alias("w"))
    fit = hf.fit("y ~ a + b + g", data, weights=weights, threads=3)
    checks, (design, _, r), root = (
        fit.check(),
        pieces(fit, data, weights),
        data["w"].to_numpy() ** 0.5,
    )
    e = r * root
    squares = e**2 - np.mean(e**2)
    close(checks[0].statistic, rows * explained(design, squares) / (squares @ squares))
    close(checks[1].statistic, np.sum(np.diff(e) ** 2) / (e @ e))
    close([checks[2].statistic, checks[2].p], stats.normaltest(e), 1e-8)
    gain = explained(np.c_[design, fit.fitted**2, fit.fitted**3] * root[:, None], e)
    close(checks[3].statistic, gain / 2 / (e @ e - gain) * (fit.df_resid - 2))
    close(checks[5].statistic, fit.influence()["cooks_distance"].max())
    lagged = np.c_[design * root[:, None], np.r_[0, e[:-1]]]
    close(checks[6].statistic, rows * explained(lagged, e) / (e @ e), 1e-9)
    close(checks[7].statistic, fit.influence()["rstudent"].abs().max())
    alone = hf.fit("y ~ a + b + g", data, weights=weights, threads=1).check()
    assert alone.table().equals(checks.table())


def test_each_fault_fails_its_own_check():
    a, b, noise = np.random.default_rng(4).normal(size=(3, 400))
    skewed = np.random.default_rng(5).exponential(size=400)
    faults = {
        "Breusch-Pagan": (np.c_[a, b], a + noise * np.exp(b / 2)),
        "Durbin-Watson": (np.c_[a, b], a + signal.lfilter([1], [1, -0.5], noise)),
        "Normality": (np.c_[a, b], a + skewed),
        "Curvature": (np.c_[a, b], 3 * a + a * a / 2 + noise),
        "Collinearity": (np.c_[a, a + b / 20], a + noise),
        "Influential rows": (np.c_[np.r_[a[:-1], 30], b], a + noise),
    }
    assert hf.fit(np.c_[a, b], a + noise).check().ok
    for name, (X, y) in faults.items():
        checks = hf.fit(X, y).check()
        assert checks[name].ok is False
        assert not checks.ok
        assert checks[name].advice in str(checks)
    assert "row 399" in checks["influential_rows"].advice


def test_a_sound_model_fails_each_test_as_often_as_its_p_says():
    random = np.random.default_rng(6)
    data = {"x": np.linspace(0, 1, 60), "g": np.arange(60) // 4}
    data |= {f"y{k}": 9 * data["x"] + random.normal(size=60) for k in range(250)}
    responses = ", ".join(list(data)[2:])
    fits = hf.fit(f"cbind({responses}) ~ x + factor(g)", data)
    p = np.array([[check.p for check in fit.check()[1:4]] for fit in fits.values()])
    assert (np.abs((p < 0.1).mean(axis=0) - 0.1) < 0.05).all()


def test_a_sound_model_fails_some_check_about_one_time_in_twenty():
    random = np.random.default_rng(7)
    X = random.normal(size=(100, 2))
    fits = [hf.fit(X, X.sum(axis=1) + random.normal(size=100), sigma=1.0) for _ in range(600)]
    assert 0.02 < np.mean([not fit.check().ok for fit in fits]) < 0.075


@pytest.mark.filterwarnings("ignore:acorr_breusch_godfrey:FutureWarning")
def test_breusch_godfrey_sees_what_a_lagged_response_hides_from_durbin_watson():
    y = signal.lfilter([1], [1, -0.3, -0.2], np.random.default_rng(3).normal(size=401))
    checks = hf.fit(y[:-1], y[1:]).check()
    theirs = acorr_breusch_godfrey(sm.OLS(y[1:], sm.add_constant(y[:-1])).fit(), nlags=1)
    ours = checks["Breusch-Godfrey"]
    np.testing.assert_allclose([ours.statistic, ours.p], theirs[:2], rtol=1e-10)
    assert (checks["Durbin-Watson"].ok, ours.ok) == (True, False)


def test_the_correlation_that_short_runs_of_a_factor_leave_is_no_alarm():
    noise, unit = np.random.default_rng(0).normal(size=600), np.arange(600) // 4
    clean = hf.fit("y ~ factor(unit)", {"y": noise, "unit": unit}).check()["Breusch-Godfrey"]
    assert clean.p < 1e-6
    assert clean.ok
    data = {"y": signal.lfilter([1], [1, 0.6], noise), "unit": unit}
    assert hf.fit("y ~ factor(unit)", data).check()["Breusch-Godfrey"].ok is False


@pytest.mark.parametrize("rows", [200, 150_000])
def test_outliers_are_named_from_the_worst_down(rows):
    x, y = np.random.default_rng(8).normal(size=(2, rows))
    x[0], y[[17, rows - 2, 60]] = np.nan, [9, -14, 11]
    check = hf.fit(x, y, missing="drop").check()["outliers"]
    assert check.ok is False
    assert f": row {rows - 2}, row 60, row 17. " in check.advice


def test_the_outlier_test_is_bonferronis():
    x, y = np.random.default_rng(9).normal(size=(2, 40))
    y[5] = 4
    student, _, p = sm.OLS(y, sm.add_constant(x)).fit().outlier_test()[5]
    check = hf.fit(x, y).check()["outliers"]
    np.testing.assert_allclose([check.statistic, check.p], [student, p], rtol=1e-10)


def test_many_outliers_are_counted():
    x, y = np.random.default_rng(8).normal(size=(2, 5000))
    y[:8] = 20 + np.arange(8)
    assert "row 4, row 3 and 3 more." in hf.fit(x, y, sigma=1.0).check()["outliers"].advice


@pytest.mark.parametrize(
    ("sigma", "words"), [(0.1, "too small"), (0.3, "as large"), (1, "too large")]
)
def test_known_sigma_is_checked_by_chi_square(sigma, words):
    x = np.linspace(0, 10, 100)
    y = 2 * x + np.random.default_rng(0).normal(0, 0.3, 100)
    check = hf.fit(x, y, sigma=sigma).check()["chi-square"]
    chi2 = np.polyfit(x, y, 1, full=True)[1][0] / sigma**2
    close([check.statistic, check.p], [chi2, stats.chi2.sf(chi2, 98)])
    assert check.ok == (sigma == 0.3)
    assert words in check.advice
    assert "Chi-square" not in str(hf.fit(x, y).check())


def test_filip_is_checked_as_its_orthogonal_form_is():
    x, y, *_ = filip()
    ours = hf.fit(x, y, basis=hf.Polynomial(10)).check().table()
    close(
        ours["statistic"], hf.fit("y ~ poly(x, 10)", {"x": x, "y": y}).check().table()["statistic"]
    )


@pytest.mark.parametrize(
    ("formula", "rows", "moot"),
    [
        ("y ~ a", 2, [0, 1, 2, 3, 5, 6, 7]),
        ("y ~ a", 3, [0, 1, 2, 3, 6, 7]),
        ("I(2 * a) ~ a", 20, [0, 1, 2, 3, 5, 6, 7]),
        ("y ~ 1", 20, [0, 3, 4]),
        ("y ~ g", 20, [3]),
        ("y ~ a", 7, [2]),
    ],
)
def test_a_check_that_does_not_apply_is_nan(formula, rows, moot):
    checks = hf.fit(formula, table(rows)).check()
    assert [k for k, check in enumerate(checks) if check.ok is None] == moot
    assert all(np.isnan(checks[k].statistic) for k in moot)


def test_checks_are_a_sequence_and_a_table():
    checks = hf.fit("y ~ a", table(30).to_pandas()).check()
    assert list(checks.table().columns) == ["name", "statistic", "p", "ok", "advice"]
    assert str(pickle.loads(pickle.dumps(checks))) == str(checks)
    with pytest.raises(KeyError, match="Did you mean 'Normality'"):
        checks["normal"]
