"""A draw's answers by the textbook's dense formulas, to 120 digits. It shares no code with hatfit.

Absorbed effects are dummies, correlated noise is an N × N matrix, and inequalities are settled by
trying every set. What hatfit finds by a search is taken as `Tuned`, and `optimum` checks it.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from flint import arb

from tests.differential.columns import dummies
from tests.differential.precise import (
    cholesky,
    dot,
    exact,
    inverse,
    log_determinant,
    positive_part,
    rounded,
    solve,
    zeros,
)


@dataclass
class Tuned:
    """The parameters that a fit chose. `penalties` has the trace of each block, times its λ."""

    penalties: list
    rho: float = 0.0
    weights: np.ndarray | float = 1.0


@dataclass
class Solution:
    coef: np.ndarray
    bread: np.ndarray  # The inverse of XᵀX + S, within the constraints.
    kept: list


def minimiser(gram, moments, relations=()):
    """Minimise βᵀGβ − 2βᵀm subject to some (row, sign, value). Aliased columns get zero."""
    equalities = [each for each in relations if each[1] == "="]
    others = [each for each in relations if each[1] != "="]
    _, kept = cholesky(gram)
    free = zeros(*gram.shape)
    free[np.ix_(kept, kept)] = inverse(gram[np.ix_(kept, kept)])
    best, least = None, np.inf
    for size in range(min(len(others), 2 - len(equalities)) + 1):
        for binding in combinations(others, size):
            coef, bread, excess = dot(free, moments), free, 0.0
            if active := [*equalities, *binding]:
                rows, values = (np.array([each[k] for each in active], object) for k in (0, 2))
                inner, miss = inverse(dot(rows, free, rows.T)), dot(rows, coef) - values
                gain, excess = dot(free, rows.T, inner), float(miss @ dot(inner, miss))
                coef, bread = coef - dot(gain, miss), free - dot(gain, rows, free)
            slacks = [float(row @ coef - b) * (1 - 2 * (sign == "<=")) for row, sign, b in others]
            if min(slacks, default=0) > -1e-60 and excess < least:
                best, least = Solution(coef, bread, kept), excess
    return best


class Oracle:
    """The fit of one response to some `rows`. The columns are any dummies, and then the model's."""

    def __init__(self, draw, terms, response, rows, positions, tuned):
        self.draw, self.rows, self.positions, self.tuned = draw, rows, positions, tuned
        table, self.n = draw.table, len(rows)
        self.unrepaired = None  # The size of each error before a repair: robust, or classical.
        self.effects = [dummies(labels_of(table, name), rows) for name in draw.absorbed]
        ones = [exact(np.ones((len(table["y1"]), 1)))] * draw.intercept
        self.design = np.hstack([*self.effects, *ones, *(term.values for term in terms)])
        self.first = sum(each.shape[1] for each in self.effects)
        self.size, self.terms = self.design.shape[1], terms
        self.offset = exact(table["o"] * draw.offset)
        self.response = exact(table[draw.responses[response]][rows]) - self.offset[rows]
        self.given = exact(np.ones(len(table["y1"])))  # Each row's sd, as the user gave it.
        if draw.weights:
            own = table[draw.weights[response]]
            own = exact(np.where(own > 0, own, 1.0))
            self.given = own if draw.known else 1 / np.sqrt(own)
        self.sd = self.given[rows] / np.sqrt(exact(1.0 if draw.robust else tuned.weights))
        self.ones, self.x, self.y, self.log_volume = self._whitened()
        self.gram = dot(self.x.T, self.x)
        if draw.robust:
            self.y = self._pseudo_observations()
        self.moments = dot(self.x.T, self.y)
        self.solution = self.solved(self.strengths, self.relations)
        self.errors = self.y - dot(self.x, self.solution.coef)
        self.rss = self.errors @ self.errors
        self.edf = (self.solution.bread * self.gram).sum()
        self.df = self.n - self.edf
        self.variance = arb(1) if draw.known else self.rss / self.df

    @cached_property
    def times(self):
        """The time and the series of each row, for AR(1)."""
        (time, by), table = self.draw.series, self.draw.table
        series = np.zeros(len(table["y1"]), int) if by is None else table[by]
        if time is not None:
            return table[time][self.rows], series[self.rows]
        earlier = (self.positions < self.rows[:, None]) & (
            series[self.positions] == series[self.rows, None]
        )
        return earlier.sum(axis=1), series[self.rows]

    def _whitened(self):
        """Return L⁻¹[1 X y] and log|V|, where LLᵀ = V."""
        draw, order = self.draw, np.arange(self.n)
        z = np.column_stack([exact(np.ones(self.n)), self.design[self.rows], self.response])
        z, log_volume, matrix = z / self.sd[:, None], 2 * np.log(self.sd).sum(), None
        if draw.covariance is not None:
            matrix = exact(draw.covariance[np.ix_(self.rows, self.rows)])
        elif draw.series:
            order = np.lexsort(self.times)
            time, series = (each[order] for each in self.times)
            powers = np.array([arb(self.tuned.rho) ** k for k in range(np.ptp(time) + 1)])
            matrix = np.where(series[:, None] == series, powers[abs(time[:, None] - time)], arb(0))
        if matrix is not None:
            root, _ = cholesky(matrix)
            z[order] = solve(root, z[order])
            log_volume += 2 * np.log(root.diagonal()).sum()
        return z[:, 0], z[:, 1:-1], z[:, -1], log_volume

    def _pseudo_observations(self):
        """Return Huber's, whose least-squares fit has the M-estimate's covariance."""
        weighted = self.x * exact(self.tuned.weights)[:, None]
        found = minimiser(dot(weighted.T, self.x), dot(weighted.T, self.y), self.relations)
        fitted = dot(self.x, found.coef)
        residuals = rounded(self.y - fitted)
        self.robust_scale = np.median(abs(residuals)) / 0.6745
        u = abs(residuals) / self.robust_scale
        if self.draw.robust == "Huber":
            self.robust_weights, slopes = 1.345 / np.maximum(u, 1.345), 1.0 * (u <= 1.345)
        else:
            squares = np.minimum(u / 4.685, 1) ** 2
            self.robust_weights, slopes = (1 - squares) ** 2, (1 - squares) * (1 - 5 * squares)
        rank = (found.bread * dot(weighted.T, self.x)).sum()
        kappa = 1 + rank * slopes.var(ddof=1) / (self.n * slopes.mean() ** 2)
        return fitted + (self.y - fitted) * exact(self.tuned.weights) * (kappa / slopes.mean())

    @cached_property
    def relations(self):
        start = self.first + self.draw.intercept
        return [
            (exact(np.r_[np.zeros(start), a, b, np.zeros(self.size - start - 2)]), sign, value)
            for a, b, sign, value in self.draw.constraints
        ]

    @cached_property
    def penalties(self):
        """Each S of a penalty λ(β − m)ᵀS(β − m), and m."""
        draw, start = self.draw, self.first + self.draw.intercept
        blocks, mean, width = [], zeros(self.size), self.size - start
        if "a standardised ridge" in draw.features:
            total, x = self.ones @ self.ones, self.x[:, start:]
            x = x - np.outer(self.ones, self.ones @ x / total) * draw.intercept
            blocks = [(start, np.diag((x * x).sum(axis=0) / total))]
        elif draw.ridge:
            blocks = [(start, exact(np.eye(width)))]
        elif draw.prior:
            centre, spread = draw.prior
            cov = exact(spread) if np.ndim(spread) else exact(np.eye(width)) * arb(spread) ** 2
            blocks, mean[start : start + len(cov)] = [(start, inverse(cov))], exact(centre)
        for term in self.terms:
            blocks += [(start, each) for each in term.penalties]
            start += term.values.shape[1]
        matrices = [zeros(self.size, self.size) for _ in blocks]
        for matrix, (at, block) in zip(matrices, blocks, strict=True):
            matrix[at : at + len(block), at : at + len(block)] = block
        return matrices, mean

    @cached_property
    def strengths(self):
        draw, (matrices, _) = self.draw, self.penalties
        if draw.ridge and not isinstance(draw.ridge, str):
            return [arb(draw.ridge)]
        if draw.prior and draw.known:
            return [arb(1)]
        return [size / s.trace() for size, s in zip(self.tuned.penalties, matrices, strict=True)]

    def penalty(self, strengths):
        pairs = zip(self.penalties[0], strengths, strict=True)
        return sum((matrix * each for matrix, each in pairs), zeros(self.size, self.size))

    def solved(self, strengths, relations=()):
        if not strengths:
            return minimiser(self.gram, self.moments, relations)
        s = self.penalty(strengths)
        return minimiser(self.gram + s, self.moments + dot(s, self.penalties[1]), relations)

    def log_evidence(self, strengths, *, profiled=False):
        """Return log ∫ p(y | β) p(β) dβ without constraints, at the best σ unless it is known."""
        s, kept = self.penalty(strengths), self.solution.kept
        a, mean = (self.gram + s)[np.ix_(kept, kept)], self.penalties[1]
        moments = (self.moments + dot(s, mean))[kept]
        misfit = self.y @ self.y + mean @ dot(s, mean) - moments @ solve(a, moments[:, None])[:, 0]
        root, effects = cholesky(s)[0], [j for j in kept if j < self.first]
        volume = self.log_volume + log_determinant(a) - log_determinant(dot(root.T, root))
        volume -= log_determinant(self.gram[np.ix_(effects, effects)])
        df = self.n - len(kept) + root.shape[1]
        variance = strengths[0] if self.draw.prior else misfit / df
        variance = arb(1) if self.draw.known and not profiled else variance
        return float(-(df * (2 * arb.pi() * variance).log() + misfit / variance + volume) / 2)

    @property
    def loglik(self):
        draw = self.draw
        if draw.robust:
            return np.nan
        is_free = not (self.strengths or draw.constraints)
        if (draw.series or draw.variance) and draw.method == "REML" and is_free:
            return self.log_evidence([])
        variance = arb(1) if draw.known else self.rss / self.n
        misfit = self.n * (2 * arb.pi() * variance).log() + self.rss / variance
        return float(-(misfit + self.log_volume) / 2)

    @property
    def r2(self):
        total = self.y @ self.y
        if self.draw.intercept or self.effects:
            total -= (self.ones @ self.y) ** 2 / (self.ones @ self.ones)
        return 1 - self.rss / total

    def leverage(self, bread):
        return (dot(self.x, bread) * self.x).sum(axis=1)

    @cached_property
    def test_df(self):
        if self.draw.clusters:
            return min(len(set(self.draw.table[way][self.rows])) for way in self.draw.clusters) - 1
        return np.inf if self.draw.known else float(self.df)

    @cached_property
    def cov(self):
        """The coefficients' covariance. A robust one is Iᵀ K I, for each row's influence I."""
        draw, bread, n = self.draw, self.solution.bread, self.n
        if draw.cov == "classical" and not (draw.clusters or draw.newey_west):
            return bread * self.variance
        errors, factor, kernel = self.errors, n / self.df if draw.cov == "HC1" else 1, np.eye(n)
        if draw.cov in ("HC2", "HC3"):
            complement = 1 - self.leverage(bread)
            errors = errors / (complement if draw.cov == "HC3" else np.sqrt(complement))
        if draw.newey_west:
            lag, time = draw.newey_west
            place = draw.table[time][self.rows].argsort().argsort() if time else np.arange(n)
            kernel = np.maximum(lag + 1.0 - abs(place[:, None] - place), 0)
            factor = arb(1) / (lag + 1)
        if draw.clusters:
            ways = [draw.table[way][self.rows] for way in draw.clusters]
            kernel = 1.0 * np.any([way[:, None] == way for way in ways], axis=0)
            count = arb(self.test_df + 1)
            factor = count / (count - 1) * (n - 1) / (self.df + self._nested_df(ways))
        influence = dot(self.x * errors[:, None], bread)
        cov = dot(influence.T, kernel, influence) * factor
        if len(draw.clusters) > 1:
            classical = rounded(bread.diagonal() * self.variance)
            self.unrepaired = np.sqrt(np.maximum(abs(rounded(cov.diagonal())), classical))
            shown = [j for j in self.solution.kept if j >= self.first]
            cov[np.ix_(shown, shown)] = positive_part(cov[np.ix_(shown, shown)])
        return cov

    def _nested_df(self, ways):
        """Return the rank that the factors nested in clusters add to the others and a constant."""
        every = [rounded(each[self.rows]) for each in self.effects]
        free = [d for d in every if not any(_is_nested(d, way) for way in ways)]
        whole, left = (np.hstack([np.ones((self.n, 1)), *each]) for each in (every, free))
        return int(np.linalg.matrix_rank(whole) - np.linalg.matrix_rank(left))

    def combined(self, rows):
        """Return Lβ and its variance, or NaN for a row of L that the data does not determine."""
        values, variances = dot(rows, self.solution.coef), (dot(rows, self.cov) * rows).sum(axis=1)
        if len(kept := self.solution.kept) < self.size:
            a = self.gram + self.penalty(self.strengths)
            implied = dot(rows[:, kept], solve(a[np.ix_(kept, kept)], a[kept]))
            broken = abs(rounded(implied - rows)).max(axis=1) > 1e-40
            values[broken] = variances[broken] = arb("nan")
        return values, variances


def labels_of(table, factor):
    """Return the levels of an absorbed factor, which may join two."""
    return sum(table[name] * 10_000**k for k, name in enumerate(factor.split("^")))


def _is_nested(levels, clusters):
    return all(len(set(clusters[own > 0])) == 1 for own in levels.T)
