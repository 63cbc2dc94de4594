"""The oracle and the generator are themselves checked, with no help from hatfit."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from flint import fmpq, fmpq_mat

from tests import exact
from tests.hard_problems import FAMILIES, make


def rationals(values):
    return np.frompyfunc(lambda v: fmpq(*Fraction(v).as_integer_ratio()), 1, 1)(
        values.astype(object)
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_limbs_give_the_coefficients_of_plain_rational_arithmetic(family, monkeypatch):
    monkeypatch.setattr(exact, "ROWS", 16)
    problem = make(family, 50, 4)
    phi, y = rationals(problem.X), rationals(problem.y)
    if problem.degree:
        phi = np.column_stack([phi**power for power in range(1, problem.degree + 1)])
    if problem.intercept:
        phi = np.column_stack([np.ones(len(y), object), phi])
    weights = 1 if problem.weights is None else rationals(problem.weights)
    weighted = phi.T * (weights if problem.sigma is None else rationals(problem.sigma) ** -2)
    coef = fmpq_mat((weighted @ phi).tolist()).solve(fmpq_mat((weighted @ y[:, None]).tolist()))
    assert exact.score(problem.truth.coef, [int(b.p) / int(b.q) for b in coef.entries()]) == 15


@pytest.mark.parametrize("family", FAMILIES)
def test_refinement_agrees_with_rationals(family, monkeypatch):
    problem = make(family, 200, 12)
    rational = problem.truth
    monkeypatch.setattr(exact, "MOST_RATIONAL_COLUMNS", 0)
    refined = replace(problem).truth
    assert refined.coef.tolist() == rational.coef.tolist()
    assert (refined.residual_sd, refined.r2) == (rational.residual_sd, rational.r2)
    assert exact.score(refined.se, rational.se) > 14.7


@pytest.mark.parametrize("columns", [3, 40])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_statistics_mean_what_they_mean_in_statsmodels(columns, intercept):
    problem, weights = make("ordinary", 5000, columns), np.linspace(0.5, 2, 5000)
    phi = sm.add_constant(problem.X) if intercept else problem.X
    model = sm.WLS(problem.y, phi, weights)
    peer = model.fit()
    truth = exact.solve(problem.X, problem.y, intercept=intercept, weights=weights)
    ours = np.r_[truth.coef, truth.se, truth.residual_sd**2, truth.rss, truth.r2]
    assert exact.score(ours, np.r_[peer.params, peer.bse, peer.scale, peer.ssr, peer.rsquared]) > 11
    known = exact.solve(problem.X, problem.y, intercept=intercept, sigma=weights**-0.5)
    assert exact.score(known.se, model.fit(cov_type="fixed scale").bse) > 11


@pytest.mark.parametrize("columns", [3, 40])
def test_a_ridge_spares_the_intercept(columns):
    problem = make("ordinary", 200, columns)
    phi = sm.add_constant(problem.X)
    coef = np.linalg.solve(phi.T @ phi + np.diag([0] + [7.0] * columns), phi.T @ problem.y)
    truth = exact.solve(problem.X, problem.y, ridge=7.0)
    assert exact.score(truth.coef, coef) > 12
    assert exact.score(truth.rss, np.sum((problem.y - phi @ coef) ** 2)) > 12


@pytest.mark.parametrize("kind", ["condition", "hidden_condition"])
@pytest.mark.parametrize("columns", [6, 100])
@pytest.mark.parametrize("power", [4, 13])
def test_the_condition_is_as_named(kind, columns, power):
    X = make(f"{kind}_1e{power}", 300, columns).X
    assert np.log10(np.linalg.cond(X)) == pytest.approx(power, abs=0.6)


def test_the_score_is_that_of_the_worst_entry():
    assert exact.score([1.0, 200.02], [1.0, 200.0]) == pytest.approx(4)
    assert exact.score(1e-9, 0.0) == pytest.approx(9)
    assert exact.score([1.0, np.nan], [1.0, 2.0]) == 0
