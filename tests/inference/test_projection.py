import pickle

import numpy as np
import polars as pl
import pytest

import hatfit as hf
from tests.inference.rational_fit import RationalFit
from tests.inference.textbook import close, filip, pieces, table


@pytest.mark.parametrize(
    ("formula", "rows", "levels"),
    [("y ~ a + b", 300_000, 2), ("y ~ a * g + I(2 * a)", 3000, 40), ("y ~ 0 + a", 30, 2)],
)
def test_the_hat_matrix_is_an_orthogonal_projection(formula, rows, levels):
    data = table(rows, levels).with_columns(pl.col("w") * (pl.col("b") < 1.5))
    fit, used = hf.fit(formula, data, weights="w"), data.filter(pl.col("w") > 0)
    w, (u, v) = used["w"].to_numpy(), np.random.default_rng(0).normal(size=(2, fit.nobs))
    H = fit.hat
    close(H @ (H @ v), H @ v, 1e-14)
    close(u @ (w * (H @ v)), (H @ u) @ (w * v))
    close(v @ (H.T @ u), u @ (H @ v))
    close(H @ used["y"].to_numpy(), fit.fitted, 1e-15)
    close(fit.leverage.sum(), fit.rank, 1e-13)
    assert np.abs((w * fit.residuals) @ fit.design(used)).max() < 1e-14 * rows
    assert (fit.project(np.c_[u, v])[:, 1] == fit.project(v)).all()


def test_filip_keeps_its_digits():
    x, y, hat, solver, r = filip()
    fit, h = hf.fit(x, y, basis=hf.Polynomial(10)), np.diag(hat)
    close(fit.hat @ np.eye(len(x)), hat, 1e-14)
    close(fit.leverage, h, 1e-14)
    sd = np.sqrt((r @ r - r**2 / (1 - h)) / (len(x) - 12))
    close(fit.dfbetas(), (solver * r / (1 - h) / sd).T / np.linalg.norm(solver, axis=1), 1e-12)


@pytest.mark.parametrize("levels", [3, 25])
def test_influence_is_what_leaving_a_row_out_changes(levels):
    data = table(150, levels)
    fit = hf.fit("y ~ a + g", data, weights="w")
    influence, dfbetas = fit.influence(), fit.dfbetas()
    design, solver, r = pieces(fit, data, "w")
    for i in (0, 77, 149):
        other = hf.fit("y ~ a + g", pl.concat([data[:i], data[i + 1 :]]), weights="w")
        change, h, root = fit.coef - other.coef, design[i] @ solver[:, i], data["w"][i] ** 0.5
        cooks = change @ np.linalg.solve(fit.cov, change) / fit.rank
        standard, student = (root * r[i] / f.residual_sd / np.sqrt(1 - h) for f in (fit, other))
        dffits = root * design[i] @ change / other.residual_sd / np.sqrt(h)
        close(influence.row(i), [h, cooks, standard, student, dffits])
        close(dfbetas.row(i), change / (fit.se * other.residual_sd / fit.residual_sd))


@pytest.mark.parametrize("unit", [1e160, 1e-160])
@pytest.mark.parametrize("columns", [["y"], ["a"], ["w"], ["y", "a", "w"]])
def test_units_do_not_matter(unit, columns):
    data = table(200, 20)
    plain = hf.fit("y ~ a + g", data, weights="w")
    data = data.with_columns(pl.col(columns) * unit)
    fit = hf.fit("y ~ a + g", data, weights="w")
    close(fit.influence(), plain.influence())
    close(fit.dfbetas(), plain.dfbetas())
    close(fit.project(data["y"]), fit.fitted)
    close(fit.vif()["vif"], plain.vif()["vif"])
    close(fit.anova(2)["f"], plain.anova(2)["f"])
    close(fit.test("a = 0, gL001 = gL002").f, plain.test("a = 0, gL001 = gL002").f)
    close(fit.check().table()["statistic"], plain.check().table()["statistic"])


@pytest.mark.parametrize("size", [1e4, 1e7, 1e15])
def test_a_gross_outlier_is_measured_by_the_noise_of_the_others(size):
    data = table(50)
    data = data.with_columns(data["y"].scatter(7, size), own=np.arange(50) == 7)
    expected = hf.fit("y ~ own + a + g", data, weights="w").t[1]
    close(hf.fit("y ~ a + g", data, weights="w").influence()["rstudent"][7], expected, 1e-13)


@pytest.mark.parametrize("far", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("weighted", [False, True])
def test_influence_keeps_its_digits_beside_a_far_row(far, weighted):
    a, b, y, w = np.random.default_rng(1).uniform(0.1, 2, (4, 40))
    X, weights = np.c_[np.r_[a[:-1], far], b], w if weighted else None
    fit = hf.fit(X, y, weights=weights)
    columns, dfbetas = RationalFit(X, y, weights=weights).influence()
    for name, exact in columns.items():
        np.testing.assert_allclose(fit.influence()[name], exact, rtol=1e-13)
    np.testing.assert_allclose(fit.dfbetas(), dfbetas, rtol=1e-12)
    close(fit.check()["influential rows"].statistic, columns["cooks_distance"].max(), 1e-13)


def test_a_vector_in_another_order_is_refused():
    frame = table(20).to_pandas()
    fit = hf.fit("y ~ a", frame)
    close(fit.project(frame["y"]), fit.fitted)
    with pytest.raises(hf.DataError, match="another order"):
        fit.project(frame["y"][::-1])


def test_known_sigma_is_not_rescaled():
    fit = hf.fit("y ~ a", table(30), sigma=2.0)
    expected = fit.residuals / 2 / np.sqrt(1 - fit.leverage)
    close(fit.influence().select("rstandard", "rstudent"), np.c_[expected, expected])


def test_a_ridge_has_the_leverage_of_its_smoother():
    data = table(200, 20)
    fit = hf.fit("y ~ a + g", data, ridge=3.0)
    design = pieces(fit, data)[0]
    penalty = 3.0 * np.diag(np.arange(design.shape[1]) > 0)
    smoother = design @ np.linalg.solve(design.T @ design + penalty, design.T)
    close(fit.leverage, np.diag(smoother))
    close(fit.project(data["b"]), smoother @ data["b"].to_numpy())


@pytest.mark.parametrize("levels", [3, 25])
def test_a_row_of_leverage_one_has_no_other_measure(levels):
    data = table(100, levels)
    fit = hf.fit("y ~ a + g", data.with_columns(data["g"].scatter(7, "rare")))
    values = np.c_[fit.influence(), fit.dfbetas()]
    assert values[7, 0] == 1
    assert np.isnan(values[7, 1:]).all()
    assert np.isfinite(np.delete(values, 7, axis=0)).all()


def test_measures_need_residuals_to_spare():
    assert hf.fit([1, 2, 3, 4], [3, 5, 7, 10]).influence()["rstudent"][3] == np.inf
    assert np.isnan(hf.fit([1, 2, 3, 4], [3, 5, 7, 9]).influence().to_numpy()[:, 1:]).all()
    assert np.isnan(hf.fit([1, 2, 4], [3, 5, 8]).influence()["rstudent"].to_numpy()).all()


def test_tables_keep_the_index_of_the_rows_used():
    frame = table(20).to_pandas().set_axis(list("abcdefghijklmnopqrst"))
    frame.loc["c", "a"] = np.nan
    fit = hf.fit("y ~ a", frame)
    assert fit.influence().index.equals(frame.index.drop("c"))
    assert fit.dfbetas().index.equals(frame.index.drop("c"))


ASKS = [
    lambda fit: fit.leverage,
    lambda fit: fit.project(np.ones(20)),
    lambda fit: fit.hat @ np.ones(20),
    lambda fit: fit.influence(),
    lambda fit: fit.dfbetas(),
    lambda fit: fit.check(),
]


@pytest.mark.parametrize("ask", ASKS)
def test_rows_that_are_gone_or_changed_are_an_error(ask):
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    fit = hf.fit(x, y)
    with pytest.raises(hf.HatfitError, match="holds no data"):
        ask(pickle.loads(pickle.dumps(fit)))
    y[3] += 1
    with pytest.raises(hf.DataError, match="has changed"):
        ask(fit)


@pytest.mark.parametrize("v", [[1, 2], 3.0, [1, np.nan, 2], ["a", "b", "c"]])
def test_a_bad_vector_is_refused(v):
    with pytest.raises(hf.DataError, match="v"):
        hf.fit([1, 2, 3], [1, 3, 2]).project(v)
