"""Robust covariances and influence from their definitions, on a fit in rational arithmetic."""

import numpy as np
from flint import arb, ctx, fmpq, fmpq_mat

import hatfit as hf

BITS = 1500  # Sums of fractions with unlike denominators, and roots, are rounded to so many.


def fractions(values):
    exact = np.frompyfunc(lambda value: fmpq(*value.as_integer_ratio()), 1, 1)
    return exact(np.asarray(values).astype(object))


def balls(values):
    return np.frompyfunc(arb, 1, 1)(values)


class RationalFit:
    def __init__(self, X, y, *, intercept=True, weights=None, sigma=None, degree=None):
        self.used = np.ones(len(y), bool) if weights is None else np.asarray(weights) > 0
        X, y = fractions(np.reshape(X, (len(y), -1))[self.used]), fractions(y[self.used])
        if degree is not None:
            X = np.column_stack([X**power for power in range(1, degree + 1)])
        w = ones = fractions(np.ones(len(y)))
        if weights is not None:
            w = fractions(weights[self.used])
        if sigma is not None:
            w = 1 / fractions(sigma) ** 2
        self.X, self.w = np.column_stack([ones, X]) if intercept else X, w
        weighted = fmpq_mat((self.X.T * w).tolist())
        solver = (weighted * fmpq_mat(self.X.tolist())).solve(weighted)
        self.solver = np.array(solver.tolist(), object)  # It takes y to the coefficients.
        self.coef = self.solver @ y
        self.r, self.h = y - self.X @ self.coef, (self.X * self.solver.T).sum(axis=1)

    def covariance(self, cov):
        """Return the matrix, to be used within `ctx.workprec(BITS)`."""
        (n, rank), scores = self.X.shape, balls(self.solver * self.r).T
        if isinstance(cov, hf.Cluster):
            groups = np.asarray(cov.groups)[self.used]
            sums = np.array([scores[groups == g].sum(axis=0) for g in np.unique(groups)])
            return sums.T @ sums * (arb(len(sums) * (n - 1)) / ((len(sums) - 1) * (n - rank)))
        if isinstance(cov, hf.NeweyWest):
            total = scores.T @ scores
            for lag in range(1, cov.lag + 1):
                cross = scores[lag:].T @ scores[:-lag]
                total += (cross + cross.T) * (1 - arb(lag) / (cov.lag + 1))
            return total
        power = {"HC2": 1, "HC3": 2}.get(cov, 0)
        factor = arb(n) / (n - rank) if cov == "HC1" else arb(1)
        return scores.T / balls((1 - self.h) ** power) @ scores * factor

    def se(self, cov, combinations=None):
        with ctx.workprec(BITS):
            matrix = self.covariance(cov)
            rows = balls(fractions(np.eye(len(matrix)) if combinations is None else combinations))
            variances = (rows @ matrix * rows).sum(axis=1)
            return np.array([float(abs(each.mid()).sqrt()) for each in variances])

    def influence(self):
        """Return the columns of `influence()` by name, and the table of `dfbetas()`."""
        n, rank = self.X.shape
        free, squares = 1 - self.h, self.w * self.r**2
        others = (squares.sum() - squares / free) / (n - rank - 1)
        standard, student = squares / free / (squares.sum() / (n - rank)), squares / free / others
        changes = (self.solver * self.r / free).T
        betas = changes**2 / others[:, None] / (self.solver**2 / self.w).sum(axis=1)
        signs = np.sign(self.r.astype(float))
        return {
            "leverage": self.h.astype(float),
            "cooks_distance": (standard * self.h / free / rank).astype(float),
            "rstandard": signs * standard.astype(float) ** 0.5,
            "rstudent": signs * student.astype(float) ** 0.5,
            "dffits": signs * (student * self.h / free).astype(float) ** 0.5,
        }, np.sign(changes.astype(float)) * betas.astype(float) ** 0.5
