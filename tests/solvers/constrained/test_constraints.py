"""Constrained fits against exact arithmetic, substitution, and SciPy."""

import pickle
from fractions import Fraction
from itertools import product

import numpy as np
import polars as pl
import pytest
from flint import fmpq, fmpq_mat
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, LinearConstraint, lsq_linear, nnls

import hatfit as hf
from hatfit.sklearn import LinearRegression, Ridge
from tests import exact


def rational(matrix):
    rows = np.asarray(matrix, object).reshape(len(matrix), -1)
    return fmpq_mat([[fmpq(*Fraction(x).as_integer_ratio()) for x in row] for row in rows])


def lagrange(Phi, y, A, b):
    """Solve the bordered normal equations exactly. Return coef, se and the RSS."""
    (n, m), k, P, Y = Phi.shape, len(A), rational(Phi), rational(y)
    G, C = (P.transpose() * P).tolist(), rational(A)
    top = [[*row, *column] for row, column in zip(G, C.transpose().tolist(), strict=True)]
    inverse = fmpq_mat(top + [[*row, *[0] * k] for row in C.tolist()]).inv()
    coef = fmpq_mat(
        (inverse * fmpq_mat((P.transpose() * Y).tolist() + rational(b).tolist())).tolist()[:m]
    )
    rss = sum(r * r for r in (Y - P * coef).entries())
    se = [float(inverse[j, j] * rss / (n - m + k)) ** 0.5 for j in range(m)]
    return np.array([float(c) for c in coef.entries()]), np.array(se), float(rss)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data(rng):
    a, b, c = rng.normal(size=(3, 80))
    columns = {"a": a, "b": b, "c": c, "w": rng.uniform(1, 3, 80), "g": np.arange(80) % 8}
    return pl.DataFrame({**columns, "y": 1 + 0.7 * a + 0.5 * b - c + rng.normal(size=80)})


@pytest.mark.parametrize("offset", [0.0, 1e4, 1e9])
@pytest.mark.parametrize("count", [1, 3])
def test_equalities_keep_every_digit(rng, offset, count):
    X = rng.normal(size=(60, 4)) * [1, 1e3, 1e-3, 1] + offset * np.array([1, 2, 0, -1])
    y, A, b = X @ [1, 2, 3, 4] + rng.normal(size=60), rng.normal(size=(count, 5)), np.ones(count)
    fit = hf.fit(X, y, constraints=LinearConstraint(A, b, b))
    coef, se, rss = lagrange(np.c_[np.ones(60), X], y, A, b)
    scores = exact.score(fit.coef, coef), exact.score(fit.se, se), exact.score([fit.rss], [rss])
    assert min(scores) >= max(13.5, fit.digits - 1)
    assert fit.df_resid == 55 + count


def test_a_polynomial_in_years_through_two_points(rng):
    years, y = np.arange(1980, 2020), rng.normal(size=40)
    fit = hf.fit(years, y, basis=hf.Polynomial(5), constraints=hf.Through([1990, 1991], [3, -1]))
    powers = np.array([[int(x) ** k for k in range(6)] for x in years], object)
    coef, se, _ = lagrange(powers, y, powers[10:12], [3, -1])
    assert min(exact.score(fit.coef, coef), exact.score(fit.se, se)) >= 13.5
    assert_allclose(fit.predict([1990, 1991]), [3, -1], rtol=1e-15)


def test_a_bound_on_a_centred_polynomial_is_met_exactly(rng):
    x = np.linspace(5, 6, 50)
    y = -x * x + rng.normal(0, 0.01, 50)
    fit = hf.fit(x, y, basis=hf.Polynomial(2), constraints=Bounds([-np.inf, -np.inf, 0.1], np.inf))
    line = hf.fit(x, y - 0.1 * x * x)
    assert (fit.coef[2], fit.se[2]) == (0.1, 0)
    assert_allclose([*fit.coef[:2], *fit.se[:2]], [*line.coef, *line.se], rtol=1e-12)


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w"}, {"sigma": "w"}, {"cov": "HC3"}, {"cov": hf.Cluster("g")}],
    ids=str,
)
def test_an_equality_is_a_substitution(data, options):
    fit = hf.fit("y ~ a + b + c", data, constraints="a + b = 1", **options)
    other = hf.fit("y ~ I(a - b) + c + offset(b)", data, **options)
    free = [0, 1, 3]
    for name in "coef", "se", "p":
        assert_allclose(getattr(fit, name)[free], getattr(other, name), rtol=1e-12)
    assert_allclose([fit.coef[2], fit.se[2]], [1 - other.coef[1], other.se[1]], rtol=1e-12)
    for name in "fitted", "residuals", "leverage", "loglik", "aic", "df_resid":
        assert_allclose(getattr(fit, name), getattr(other, name), rtol=1e-11, atol=1e-14)
    assert_allclose(fit.influence().to_numpy(), other.influence().to_numpy(), rtol=1e-10)
    assert_allclose(fit.interval(data)["se"], other.interval(data)["se"], rtol=1e-12)
    assert_allclose(fit.test("b = 0.3").f, other.test("I(a - b) = 0.7").f, rtol=1e-11)
    assert_allclose(fit.r2, 1 - fit.rss / hf.fit("y ~ 1", data, **options).rss, rtol=1e-13)


def test_comparing_with_the_free_fit_is_the_wald_test(data):
    free, held = (hf.fit("y ~ a + b + c", data, constraints=c) for c in (None, "a = b = 0.5"))
    table = hf.compare(held, free).table()
    assert_allclose(table["f"][1], free.test("a = b = 0.5").f, rtol=1e-11)


@pytest.mark.parametrize("seed", range(12))
def test_bounds_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(12, 60), rng.integers(1, 11)
    X = rng.normal(size=(rows, columns)) + rng.choice([0, 3]) * rng.normal(size=(rows, 1))
    y, lower = X @ rng.normal(size=columns) + rng.normal(size=rows), -rng.random(columns + 1)
    fit = hf.fit(X, y, constraints=Bounds(lower, 0.5))
    truth = lsq_linear(np.c_[np.ones(rows), X], y, (lower, 0.5), method="bvls", tol=1e-15)
    assert_allclose(fit.coef, truth.x, atol=1e-11)
    assert_array_equal(fit.se == 0, truth.active_mask != 0)
    assert ((lower <= fit.coef) & (fit.coef <= 0.5)).all()


@pytest.mark.parametrize("seed", range(8))
def test_general_inequalities_give_the_best_of_all_active_sets(seed):
    rng = np.random.default_rng(seed)
    X, y, A = rng.normal(size=(20, 3)) + 1e3, rng.normal(size=20), rng.normal(size=(5, 3))
    b, best = A @ rng.normal(size=3) - 0.3 * rng.random(5), (np.inf, None)
    for active in map(np.array, product([False, True], repeat=5)):
        if 0 < active.sum() <= 3:
            coef, _, rss = lagrange(X, y, A[active], b[active])
        else:
            coef, rss = (
                exact.solve(X, y, intercept=False).coef,
                exact.solve(X, y, intercept=False).rss,
            )
        if (A @ coef >= b - 1e-12).all() and rss < best[0]:
            best = rss, coef
    fit = hf.fit(X, y, intercept=False, constraints=LinearConstraint(A, b))
    assert exact.score(fit.coef, best[1]) >= 13.5


@pytest.mark.parametrize(("channels", "members"), [(30, 5), (6, 15)])
@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_unmixing_many_spectra(rng, channels, members, noise):
    X = rng.random((channels, members))
    Y = X @ np.maximum(rng.normal(size=(members, 70)), 0) + noise * rng.normal(size=(channels, 70))
    fits = hf.fit(X, Y, intercept=False, constraints="nonnegative")
    coef = np.nan_to_num(fits.coef)
    assert (coef >= 0).all()
    truth = np.array([nnls(X, y)[0] for y in Y.T])
    assert_allclose(X @ coef.T, X @ truth.T, atol=1e-11)
    assert_allclose(
        [fit.rss for fit in fits.values()], np.square(Y - X @ truth.T).sum(axis=0), atol=1e-11
    )


@pytest.mark.parametrize("ridge", [0, 1e-3])
def test_each_of_many_responses_is_as_if_fitted_alone(rng, ridge, tmp_path):
    x = rng.uniform(1990, 2020, 40)
    X, Y = np.column_stack([x, x**2, x**3, rng.random(40)]), rng.normal(size=(40, 90))
    options = {"constraints": ["x1 >= 0, x4 >= 0, x2 + x3 <= 0"], "ridge": ridge}
    fits = hf.fit(X, Y, **options)
    fits.save(tmp_path / "model.json")
    loaded = hf.load(tmp_path / "model.json")
    for k in range(0, 90, 6):
        alone = hf.fit(X, Y[:, k], **options)
        for many in fits, loaded:
            assert_allclose([many.coef[k], many.se[k]], [alone.coef, alone.se], rtol=1e-12)
            assert_allclose([many.r2[k], many.df_resid[k]], [alone.r2, alone.df_resid], rtol=1e-12)
        assert fits[k].at(alone.coef + 1e-9).rss == pytest.approx(alone.at(alone.coef + 1e-9).rss)


def test_constraints_identify_aliased_columns(rng):
    levels, y = np.arange(30) % 3, rng.normal(size=30)
    fit = hf.fit(np.eye(3)[levels], y, constraints="x1 + x2 + x3 = 0")
    means = np.bincount(levels, y) / 10
    assert_allclose(fit.coef, [means.mean(), *(means - means.mean())], rtol=1e-13)
    assert_allclose(fit.se[1:], fit.residual_sd * (2 / 30) ** 0.5, rtol=1e-13)
    assert (fit.aliased, fit.df_resid) == ([], 27)


def test_an_aliased_column_takes_what_a_bound_denies_its_twin(rng):
    x = rng.normal(size=30)
    fit = hf.fit(np.c_[x, -x], -2 * x, intercept=False, constraints="nonnegative")
    assert fit.coef.tolist() == [0, 2]


def test_a_column_that_is_aliased_only_to_rounding_costs_digits(rng):
    a, b = rng.random((2, 50)) + 1e6
    X, y = np.column_stack([a, b, a + b]), a + 3 * b + rng.normal(0, 0.01, 50)
    fit, truth = hf.fit(X, y, constraints="x1 <= 0"), hf.fit(X[:, 1:], y)
    assert fit.digits < 9
    assert fit.rss == pytest.approx(truth.rss, rel=10**-fit.digits)
    assert_allclose(fit.residuals, truth.residuals, atol=1e-8)


def test_with_a_ridge(rng):
    X, y = rng.normal(size=(30, 6)), rng.normal(size=30)
    fit = hf.fit(X, y, ridge=4.0, intercept=False, constraints="nonnegative")
    coef = nnls(np.r_[X, 2 * np.eye(6)], np.r_[y, np.zeros(6)])[0]
    free = X[:, coef > 0]
    trace = np.trace(free @ np.linalg.solve(free.T @ free + 4 * np.eye(free.shape[1]), free.T))
    assert_allclose(fit.coef, coef, atol=1e-14)
    rss = np.square(y - X @ coef).sum()
    assert_allclose(
        [fit.rss, fit.df_resid, fit.r2], [rss, 30 - trace, 1 - rss / (y @ y)], rtol=1e-12
    )
    assert_allclose(fit.residuals, y - X @ coef, atol=1e-14)


def test_files_groups_and_saving(data, tmp_path):
    data.write_csv(tmp_path / "a.csv")
    rules = ["nonnegative", "a + b <= 1"]
    fit = hf.fit("y ~ a + b + c", tmp_path / "a.csv", constraints=rules)
    assert_allclose(fit.coef, hf.fit("y ~ a + b + c", data, constraints=rules).coef, rtol=1e-14)
    assert "at bound" in str(fit)
    assert np.isnan([fit.p[3], *fit.conf_int()[3]]).all()
    fit.save(tmp_path / "a.json")
    for copy in hf.load(tmp_path / "a.json"), pickle.loads(pickle.dumps(fit)):
        assert str(copy) == str(fit)
        assert copy.interval(data).equals(fit.interval(data))
    fits = hf.fit_groups("y ~ a + b + c", data, by="g", constraints=rules)
    alone = hf.fit("y ~ a + b + c", data.filter(g=5), constraints=rules)
    assert_allclose([fits.coef[5], fits.se[5]], [alone.coef, alone.se], rtol=1e-13)


def test_positive_estimators(rng):
    X, y = rng.normal(size=(40, 6)), rng.normal(size=40)
    Xc, yc = X - X.mean(axis=0), y - y.mean()
    model = LinearRegression(positive=True)
    assert_allclose(model.fit(X, y).coef_, nnls(Xc, yc)[0], atol=1e-14)
    model.fit(X[:9], y[:9]).partial_fit(X[9:], y[9:])
    assert_allclose(model.coef_, nnls(Xc, yc)[0], atol=1e-14)
    coef = nnls(np.r_[Xc, 3 * np.eye(6)], np.r_[yc, np.zeros(6)])[0]
    assert_allclose(Ridge(9.0, positive=True).fit(X, y).coef_, coef, atol=1e-14)


def test_repeating_a_constraint_changes_nothing(data):
    again = LinearConstraint([[0, 0.1, 0.2, 0]], 0.3, 0.3)
    fit = hf.fit("y ~ a + b + c", data, constraints=["a + 2*b = 3", again, "a + 2*b <= 3"])
    assert fit.df_resid == 77


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ("a = 1, c = 2, a = 2", "contradict each other: a = 1; a = 2"),
        ("a >= 1, c <= 0, b >= 1, a + b <= 1", r"other: a >= 1; b >= 1; a \+ b <= 1"),
        (["nonnegative", "b = -1"], "other: b >= 0; b = -1"),
        ("a - a >= 1", "can never hold"),
        ("a > 0", "needs one of"),
        ("a * b = 1", "not linear"),
        ("d = 1", "no coefficient 'd'"),
        (Bounds([0, 0, 0], np.inf), "for 3 coefficients, but the model has 4"),
        (Bounds(np.nan, 1), "NaN"),
        (Bounds(1, 0), "contradict"),
        (hf.Through({"a": [1, 2], "b": 0, "c": 0}, [1, 2, 3]), "2 points, but 3"),
        (hf.Through({"a": [1, None], "b": 0, "c": 0}, 0), "point 2"),
        (3, "constraints"),
    ],
)
def test_bad_constraints_are_named(data, constraints, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit("y ~ a + b + c", data, constraints=constraints)


def test_what_does_not_hold_is_refused(data):
    fit = hf.fit("y ~ a + b + c", data, constraints="a = b")
    for call in fit.anova, fit.vif, lambda: fit.test("a = b"):
        with pytest.raises(hf.HatfitError, match="constraints"):
            call()
    with pytest.raises(hf.OptionError, match="constraints"):
        hf.fit("y ~ a + b + c", data, constraints="a = b", solver="gd")
    assert np.isnan(fit.f)
