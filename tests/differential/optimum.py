"""Checks that what a fit found by a search is the optimum of the oracle's criterion."""

from functools import partial

import numpy as np
from scipy.linalg import block_diag

from tests import dense_gls
from tests.differential.precise import cholesky, dot, rounded, solve, zeros

GAIN = 1e-5  # In the logarithm of a criterion. A saturated penalty stops this near its limit.
STEPS = (-0.02, 0.02)


def check(oracle, fit):
    draw = oracle.draw
    if draw.robust:
        assert abs(oracle.robust_weights - oracle.tuned.weights).max() < 1e-7, "robust weights"
        assert abs(oracle.robust_scale / fit.noise.scale - 1) < 1e-7, "robust scale"
    if draw.series or draw.variance:
        _check_noise(oracle, fit)
    if draw.ridge == "auto":
        _check_strengths(oracle, partial(_leave_one_out, oracle), partial(_is_too_small, oracle))
    elif draw.chooses_strengths:
        _check_strengths(oracle, oracle.log_evidence)


def _leave_one_out(oracle, strengths):
    found = oracle.solved(strengths)
    errors = (oracle.y - dot(oracle.x, found.coef)) / (1 - oracle.leverage(found.bread))
    return -float((errors @ errors).log())


def _is_too_small(oracle, strengths):
    """Tell whether a ridge is below the range that is searched: idle, or far from plausible."""
    free, own = ((oracle.solved(each).bread * oracle.gram).sum() for each in ([], strengths))
    evidence = [oracle.log_evidence([strengths[0] * 10**k], profiled=True) for k in range(20)]
    return free - own < 0.01 or max(evidence) - evidence[0] > 10


def _check_strengths(oracle, criterion, is_excluded=lambda _: False):
    best = criterion(oracle.strengths)
    for k in range(len(oracle.strengths)):
        for step in STEPS:
            moved = list(oracle.strengths)
            moved[k] = moved[k] * float(np.exp(5 * step))
            assert criterion(moved) < best + GAIN or is_excluded(moved), f"strength {k} is not best"


def covariate(oracle, rows):
    """Return what log σ is linear in."""
    table = oracle.draw.table
    match oracle.draw.variance:
        case "~ x2":
            return table["x2"][rows]
        case "~ h":
            return 1.0 * (table["h"][rows] == "yes")
        case "~ log(u)":
            return np.log(table["u"][rows])
    return np.log(
        abs(rounded(dot(oracle.design[rows], oracle.solution.coef) + oracle.offset[rows]))
    )


def _check_noise(oracle, fit):
    """The likelihood depends on the columns only by their span, so float64 serves for a basis.

    The penalties of smooths enter the restricted likelihood as further rows, of variance one.
    """
    draw, rows = oracle.draw, oracle.rows
    x, y, method = oracle.design[rows], oracle.response, draw.method
    if "smooths" in draw.features:
        penalty = cholesky(oracle.penalty(oracle.strengths))[0].T
        x, y, method = np.vstack([x, penalty]), np.append(y, zeros(len(penalty))), "REML"
    root, kept = cholesky(dot(x.T, x))
    basis = solve(root[kept], x[:, kept].T)
    residuals = rounded(y - dot(basis.T, basis, y))
    basis, given = rounded(basis.T), rounded(oracle.given[rows])
    g, gamma, rho = np.zeros(len(rows)), 0.0, oracle.tuned.rho
    if draw.variance:
        g, gamma = covariate(oracle, rows), fit.noise.coef[1]
        g = g - g.mean()
        assert abs(np.log(oracle.tuned.weights) / 2 + gamma * g).max() < 1e-6, "variance weights"

    def loglik(gamma, rho):
        sd = given * np.exp(gamma * g)
        v = dense_gls.correlations(rho, *oracle.times) if draw.series else np.eye(len(rows))
        v = block_diag(v * np.outer(sd, sd), np.eye(len(y) - len(rows)))
        return dense_gls.gls(basis, residuals, v, method, draw.known).loglik

    others = [(gamma + step / g.std(), rho) for step in STEPS] if draw.variance else []
    if draw.series:
        rhos = [np.tanh(np.arctanh(rho) + step) for step in STEPS]
        rhos += (
            []
            if draw.variance == "fitted" or "smooths" in draw.features
            else [-0.8, -0.4, 0.0, 0.4, 0.8]
        )
        others += [(gamma, each) for each in rhos]
    best = loglik(gamma, rho)
    for other in others:
        assert loglik(*other) < best + GAIN, f"noise: {other} is likelier than {gamma, rho}"
