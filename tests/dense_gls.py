"""Generalised least squares and its likelihoods by the textbook's N × N formulas."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize


@dataclass
class Dense:
    coef: np.ndarray
    cov: np.ndarray
    loglik: float
    scale: float

    @property
    def se(self):
        return np.sqrt(self.cov.diagonal())


def gls(X, y, V, method="ML", known=False):
    n, p = X.shape
    L = np.linalg.cholesky(V)
    A, b = np.linalg.solve(L, X), np.linalg.solve(L, y)
    coef = np.linalg.lstsq(A, b, rcond=None)[0]
    rss, df = np.sum((b - A @ coef) ** 2), n - p * (method == "REML")
    deviance = df * np.log(2 * np.pi) + 2 * np.log(L.diagonal()).sum()
    deviance += rss if known else df * (1 + np.log(rss / df))
    deviance += np.linalg.slogdet(A.T @ A)[1] * (method == "REML")
    variance = 1.0 if known else rss / (n - p)
    return Dense(coef, variance * np.linalg.inv(A.T @ A), -deviance / 2, np.sqrt(variance))


def correlations(rho, t, series=0):
    series = np.broadcast_to(series, np.shape(t))
    return np.where(series[:, None] == series, rho ** np.abs(np.subtract.outer(t, t)), 0.0)


def likeliest(X, y, covariance_at, start, method="REML", known=False):
    """Return the parameters of greatest likelihood, found without derivatives, and their fit."""
    found = minimize(
        lambda at: -gls(X, y, covariance_at(at), method, known).loglik,
        start,
        method="Nelder-Mead",
        options={"xatol": 1e-7, "fatol": 1e-11, "maxiter": 4000},
    )
    return found.x, gls(X, y, covariance_at(found.x), method, known)


def autoregressive(rng, n, rho):
    from scipy.signal import lfilter

    shocks = rng.standard_normal(n) * np.sqrt(1 - rho**2)
    shocks[0] /= np.sqrt(1 - rho**2)
    return lfilter([1.0], [1.0, -rho], shocks)
