"""The maximiser of the restricted likelihood, against the dense formula and a global search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar, rosen, rosen_der, rosen_hess

import hatfit as hf
from hatfit.solvers.newton import Quadratic, minimise


def table(rows=150, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(size=(3, rows))
    y = np.sin(6 * a) + b * a + c**2 + rng.normal(0, 0.3, rows)
    return {"a": a, "b": b, "c": c, "y": y, "w": rng.uniform(0.5, 2, rows)}


def dense(fit):
    """Return the weighted columns and response, and each block's S at a strength of one."""
    problem, penalty = fit._estimate.rows, fit._estimate.solution.penalty
    rows = problem.collect(lambda block, _: block.in_full() * block.roots()[:, None])
    matrices = np.zeros((len(penalty.blocks), *[rows.shape[1] - 1] * 2))
    for S, block in zip(matrices, penalty.blocks, strict=True):
        S[block.at, block.at] = block.rows.T @ block.rows
    return rows[:, :-1], rows[:, -1], matrices, np.log([b.strength for b in penalty.blocks])


def deviance(rho, Phi, y, matrices, known):
    """Return −2 log evidence (Wood 2011, equation 4), but for the weights' own term."""
    S = np.tensordot(np.exp(rho), matrices, 1)
    flat = len(S) - np.linalg.matrix_rank(sum(each / abs(each).max() for each in matrices))
    A, df = Phi.T @ Phi + S, len(y) - flat
    coef = np.linalg.solve(A, Phi.T @ y)
    D = np.sum((y - Phi @ coef) ** 2) + coef @ S @ coef
    volume = np.linalg.slogdet(A)[1] - np.log(np.abs(np.linalg.eigvalsh(S)[flat:])).sum()
    return volume + df * np.log(2 * np.pi) + (D if known else df * (1 + np.log(D / df)))


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize(
    "terms", ["s(a, k = 8) + b", "s(a, k = 8) + s(c, k = 6)", "te(a, b, k = 4)"]
)
def test_smooths_get_the_strengths_of_greatest_evidence(terms, known):
    data = table()
    data["w"] = data["w"] * (0.3 if known else 1)
    fit = hf.fit(f"y ~ {terms}", data, **{"sigma" if known else "weights": "w"})
    Phi, y, matrices, rho = dense(fit)
    problem = Phi, y, matrices, known
    log_weights = np.log(data["w"]).sum() * (-2 if known else 1)
    assert_allclose(-2 * fit.log_evidence + log_weights, deviance(rho, *problem), atol=1e-5)
    for shift in (-4, 0.5):
        other = minimize(deviance, rho + shift, problem, bounds=[(r - 6, r + 2) for r in rho])
        assert other.fun > deviance(rho, *problem) - 1e-4
    hat = np.linalg.solve(Phi.T @ Phi + np.tensordot(np.exp(rho), matrices, 1), Phi.T @ Phi)
    ends = np.cumsum([1] + [len(span.columns) for span in fit._estimate.design.spans])
    expected = np.add.reduceat(hat.diagonal(), [0, *ends[:-1]])
    assert_allclose(list(fit.edf.values()), expected, rtol=1e-6)


@pytest.mark.parametrize("others", ["", " + s(c)"])
def test_a_fine_ripple_on_a_line_is_found_past_the_local_minimum(others):
    data = table(300)
    data["y"] = data["y"] - np.sin(6 * data["a"]) + 0.35 * np.sin(60 * data["a"])
    assert hf.fit("y ~ s(a, k = 50)" + others, data).edf["s(a)"] > 20


@pytest.mark.parametrize(("scale", "offset"), [(1e-120, 0), (1e120, 0), (1, 1e7)])
def test_the_strengths_do_not_depend_on_the_responses_units(scale, offset):
    data = table()
    moved = hf.fit("y ~ s(a) + s(c)", {**data, "y": data["y"] * scale + offset})
    assert_allclose(moved.df_resid, hf.fit("y ~ s(a) + s(c)", data).df_resid, rtol=1e-7)


@pytest.mark.parametrize("terms", ["s(a)", "s(a) + s(b)", "te(a, b)"])
@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_line_stays_a_line(terms, slope):
    data = table()
    fit = hf.fit(f"y ~ {terms}", {**data, "y": 3 + slope * data["a"]})
    assert_allclose(fit.fitted, 3 + slope * data["a"], rtol=1e-12)
    assert sum(fit.edf.values()) < {"s(a)": 2.01, "s(a) + s(b)": 3.01, "te(a, b)": 4.01}[terms]


def test_columns_that_repeat_an_unpenalised_direction_are_aliased():
    data = table()
    plain = hf.fit("y ~ s(a) + b", data)
    for terms, count in (("a + s(a) + b", 1), ("s(a) + a + b + I(b / 3)", 2)):
        fit = hf.fit(f"y ~ {terms}", data)
        assert len(fit.aliased) == count
        assert_allclose(fit.fitted, plain.fitted, atol=1e-9)
        assert_allclose(fit.p[fit.names.index("b")], plain.p[-1], rtol=1e-7)
    assert 0 < plain.p[-1] < 0.01


@pytest.mark.parametrize("shape", [(40, 5), (15, 30), (20, 300), (30_000, 45)])
@pytest.mark.parametrize("sigma", [None, 2.0])
def test_the_ridge_of_greatest_evidence(shape, sigma):
    rng = np.random.default_rng(2)
    X = rng.normal(size=shape) * np.geomspace(1, 0.02, shape[1]) ** (1 + (shape[1] == 300) * 20)
    y = 7 + X @ rng.normal(size=shape[1]) + 2 * rng.normal(size=shape[0])
    fit, df = hf.fit(X, y, sigma=sigma, ridge="evidence"), len(y) - 1
    X, y = (X - X.mean(axis=0)) / (sigma or 1), (y - y.mean()) / (sigma or 1)
    left, values, _ = np.linalg.svd(X, full_matrices=False)
    effects = left.T @ y

    def loss(rho):
        D = y @ y - effects**2 @ (values**2 / (values**2 + np.exp(rho)))
        volume = np.log1p(values**2 / np.exp(rho)).sum() + np.log(len(y))
        return volume + (D + df * np.log(sigma**2) if sigma else df * (1 + np.log(D / df)))

    start = min(np.linspace(-10, 20, 61), key=loss)
    best = minimize_scalar(loss, bounds=(start - 1, start + 1), options={"xatol": 1e-8})
    assert loss(np.log(fit.ridge)) < best.fun + 1e-5
    assert_allclose(-2 * fit.log_evidence, best.fun + df * np.log(2 * np.pi), atol=1e-5)


@pytest.mark.parametrize("columns", [2, 300])
def test_the_evidence_survives_constant_data_and_one_row(columns):
    X, y = np.random.default_rng(0).normal(size=(10, columns)), np.arange(10.0)
    assert_allclose(hf.fit(0 * X + 3, y, ridge="evidence").predict(X), y.mean(), 1e-14)
    assert_allclose(hf.fit(X, 0 * y + 3, ridge="evidence").predict(X), 3, 1e-14)
    assert_allclose(hf.fit(X[:1], y[4:5], ridge="evidence").predict(X), 4, 1e-14)


@pytest.mark.parametrize(("most", "expected"), [(5.0, [1, 1]), (0.5, [0.5, 0.25])])
def test_newton_descends_a_curved_valley_within_bounds(most, expected):
    def function(x):
        return Quadratic(rosen(x), rosen_der(x), rosen_hess(x))

    found = minimise(function, np.array([-1.2, 3.0]), np.full(2, -5.0), np.array([most, 5.0]))
    assert_allclose(found, expected, rtol=1e-8)
