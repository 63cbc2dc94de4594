"""Fitting a variance function, a correlation in time, or both, by their likelihood."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from hatfit.data.source import Batch
from hatfit.engines.problem import RowMap
from hatfit.errors import ConvergenceError, DataError
from hatfit.noise.autoregressive import Chain
from hatfit.noise.lagged import LaggedGrams, StandIns
from hatfit.noise.likelihood import CollapseError, Deviance, Lagged, Maximum, Sums, sums_of
from hatfit.noise.model import FittedNoise, Part, Pilot, Solver
from hatfit.noise.smoothing import Smoothing
from hatfit.noise.variance import Covariates, Terms, Variance
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import added, combinations, matmul, times_transposed
from hatfit.numerics.types import Indices, Matrix, Vector
from hatfit.solvers.solution import Solved

_MOST_REFITS = 200
_SETTLED, _STALLED = 1e-9, 1e-7  # The last move of the coefficients, in standard errors.
_WITH_SMOOTHS = 1e-6, 1e-2  # Found in turn with the noise, they creep where the likelihood is flat.
_PATIENCE = 40  # After so many refits, the rounding in a chosen penalty is what still moves them.
_ROWS_PER_COLUMN = 50
_SAMPLED_ROWS, _SAMPLED_RUN = 1 << 14, 1 << 11
_UNDETERMINED = 10.0  # The standard error of a row's log σ that the data says nothing about.


@dataclass(frozen=True, slots=True)
class GaussianNoise:
    """A `NoiseModel`. `series` has the keys of AR(1)'s time and of its series."""

    variance: Variance | None
    series: tuple[str | None, tuple[str, ...]] | None
    method: str

    @property
    def features(self) -> list[str]:  # noqa: D102
        return ["hf.Variance"] * bool(self.variance) + ["hf.AR1"] * bool(self.series)

    def fit(self, pilot: Pilot, solve: Solver) -> tuple[Solved, FittedNoise]:
        """Maximise the likelihood. If it depends on ŷ or on smooths, repeat until ŷ settles."""
        problem = pilot.problem
        terms = Terms.of(self.variance, problem) if self.variance else None
        pilot.require_residuals((len(terms.names) - 1 if terms else 0) + bool(self.series))
        chain = Chain.of(problem, *self.series) if self.series else None
        of_mean, smooths = terms is not None and terms.design is None, problem.design.smooths
        covariates = Covariates.of(terms, pilot, None) if terms and not of_mean else None
        if not (of_mean or smooths):
            return _Search(pilot, covariates, chain, self.method).fitted(solve)[:2]
        m, method = problem.design.predictors, "REML" if smooths else self.method
        solved = solve(problem) if smooths else Solved(problem, [pilot.solution])
        mean, start = solved.solutions[0].fitted_row(m + 1), None
        share, last = 1.0, None
        for refits in range(_MOST_REFITS):
            covariates = Covariates.of(terms, pilot, mean) if terms and of_mean else covariates
            smoothing = Smoothing.of(pilot, solved) if smooths else None
            search = _Search(pilot, covariates, chain, method, smoothing)
            solved, noise, start = search.fitted(solve, start)
            step = added(solved.solutions[0].fitted_row(m + 1), -mean)
            move = times_transposed(step, pilot.factorization.root, m)[HIGH, 0, :m]
            move *= sqrt(pilot.nobs) / pilot.solution.residual_norm
            settled, stalled = _WITH_SMOOTHS if smooths else (_SETTLED, _STALLED)
            if sqrt(move @ move) <= (settled if refits < _PATIENCE else stalled):
                return solved, noise
            share, last = _relaxed(share, move, last) if of_mean and last is not None else 1.0, move
            mean = added(mean, share * step)
        remedy = (
            'Fitted values near zero do that. Give Variance a formula, such as "~ x".'
            if of_mean
            else "The data cannot tell the smooths from the noise. Give them a smaller k."
        )
        raise ConvergenceError(
            f"the fitted values and their noise did not converge in {_MOST_REFITS} rounds.\n"
            f"  {remedy}"
        )


def _relaxed(share: float, move: Vector, last: Vector) -> float:
    """Return how much of a move to make: Aitken's relaxation, in the form of Irons and Tuck."""
    change = move - last
    secant = -share * float(last @ change) / max(float(change @ change), 1e-300)
    return min(max(secant, 1 / 64), 8.0) if secant > 0 else min(2 * share, 2.0)


@dataclass(frozen=True, slots=True, eq=False)
class _Search:
    """The parameters are the covariates' coefficients, and then the chain's θ."""

    pilot: Pilot
    covariates: Covariates | None
    chain: Chain | None
    method: str
    smoothing: Smoothing | None = None

    def fitted(
        self, solve: Solver, start: Vector | None = None
    ) -> tuple[Solved, FittedNoise, Vector]:
        """Return the fit at the maximum, the noise, and its parameters."""
        pilot, covariates, chain = self.pilot, self.covariates, self.chain
        grams = LaggedGrams.of(pilot.problem, chain) if chain and not covariates else None
        maximum = self._maximum(grams, start)
        found, parts = maximum.parameters, list[Part]()
        reweighted: RowMap = _unchanged
        if covariates is not None:
            reweighted = covariates.reweighting(found[: len(covariates.start)])
            parts.append(covariates.fitted(maximum))
        if chain is None:
            solved = pilot.solve_whitened(solve, reweighted, 0.0)
        else:
            theta = float(found[-1])
            whitened = chain.whitening(theta, reweighted)
            gram = grams.whitened(chain, theta) if grams else None
            solved = pilot.solve_whitened(solve, whitened, chain.log_determinant(theta), gram)
            parts.append(chain.fitted(maximum, solved.solutions[0], reweighted))
        # The restricted likelihood is that of coefficients which are free.
        free = solved.solutions[0].penalty is None and solved.solutions[0].binding is None
        return solved, FittedNoise(tuple(parts), self.method, self.method if free else "ML"), found

    @property
    def _known(self) -> bool:
        weights = self.pilot.problem.design.weights
        return weights is not None and weights.known

    def _maximum(self, grams: LaggedGrams | None, start: Vector | None) -> Maximum:
        gamma = np.zeros(0) if self.covariates is None else self.covariates.start
        starts, lower, upper = [gamma], np.full(len(gamma), -inf), np.full(len(gamma), inf)
        if self.chain is not None:
            # A short series can have several maxima, and so can one whose given sigma is too large.
            is_short = self.pilot.nobs < _ROWS_PER_COLUMN * self.pilot.factorization.rank
            thetas, least, greatest = self.chain.search(thorough=is_short or self._known)
            starts = [np.append(gamma, theta) for theta in thetas]
            lower, upper = np.append(lower, least), np.append(upper, greatest)
        if start is not None and len(start) == len(lower):
            starts = [start]
        try:
            if grams is None and start is None:
                starts = self._from_sample(starts, lower, upper)
            found = self._likelihood(grams).maximum(starts, lower, upper)
        except CollapseError as collapse:
            at = collapse.parameters[: len(gamma)]
            raise _collapsed(self._greatest(lambda g: -at @ g)[1]) from None
        # No row's covariates are longer than √N, so most fits need no pass to be cleared.
        covariance = found.covariance[: len(gamma), : len(gamma)]
        if covariance.trace() * self.pilot.nobs > _UNDETERMINED**2:
            variance, place = self._greatest(lambda g: (covariance @ g * g).sum(axis=0))
            if variance > _UNDETERMINED**2:
                raise _collapsed(place)
        return found

    def _likelihood(self, grams: LaggedGrams | None, stride: int = 1) -> Deviance:
        """Return the likelihood, or with a `stride` its estimate from a sample of the series."""
        pilot, penalty, rank = self.smoothing or (self.pilot, None, 0)
        basis, restricted = Deviance.basis(pilot), self.method == "REML"
        stand_ins = grams.stand_ins(basis) if grams else None

        def summed(parameters: Vector, turn: Matrix) -> Sums:
            if stand_ins is not None:
                sums = self._over_stand_ins(stand_ins, parameters, turn, restricted)
            else:
                columns = matmul(Double(turn).stacked(), basis)
                sums = self._over_rows(columns, parameters, restricted, stride)
            if penalty is None:
                return sums
            return sums._replace(products=sums.products + (rows := turn @ penalty) @ rows.T)

        return Deviance(pilot, summed, restricted, self._known, rank)

    def _from_sample(self, starts: list[Vector], lower: Vector, upper: Vector) -> list[Vector]:
        """Return a start that saves most passes over a long series, if a sample can find one."""
        stride = self.pilot.nobs // _SAMPLED_ROWS
        if self.chain is not None and stride > 2:
            with suppress(CollapseError, ConvergenceError):  # The sample may lack a level.
                found, covariance = self._likelihood(None, stride).maximum(starts, lower, upper)
                errors = np.sqrt(covariance.diagonal())
                if ((errors > 0) & (errors < 0.3)).all():  # From a plateau there is no climbing.
                    return [found]
        return starts

    def _over_stand_ins(
        self, rows: StandIns, parameters: Vector, turn: Matrix, restricted: bool
    ) -> Sums:
        assert self.chain is not None
        none = np.zeros((0, len(rows.lags)))
        correlations = self.chain.decay.correlations(parameters[-1], rows.lags)
        lagged = Lagged(turn @ rows.before, none, correlations, rows.counts)
        return sums_of(turn @ rows.columns, none, parameters[:0], lagged, restricted)

    def _over_rows(self, basis: Stack, parameters: Vector, restricted: bool, stride: int) -> Sums:
        problem, covariates, chain = self.pilot.problem, self.covariates, self.chain
        gamma = parameters[: len(parameters) - (chain is not None)]
        width = basis.shape[1] + len(parameters)

        def values(block: Block, batch: Batch) -> tuple[Matrix, Matrix]:
            columns = combinations(block, basis)[HIGH, :, : block.rows]
            g = np.zeros((0, block.rows)) if covariates is None else covariates(block, batch)
            return columns if block.weights is None else columns * block.roots(), g

        def on_block(block: Block, batch: Batch) -> Sums:
            with np.errstate(all="ignore"):
                return sums_of(*values(block, batch), gamma, None, restricted)

        if chain is None:
            return problem.reduce(on_block, Sums.merged, width=width, ordered=False)

        def on_run(places: Indices) -> Sums:
            batch = chain.rows_at(np.append(places[0] - 1, places) if places[0] else places)
            both = values(chain.design.block(batch), batch)
            if not places[0]:  # The first row of all stands for the one before it.
                both = np.hstack([both[0][:, :1], both[0]]), np.hstack([both[1][:, :1], both[1]])
            columns, g = both
            with np.errstate(all="ignore"):
                correlations = chain.decay.correlations(parameters[-1], chain.lags[places])
                lagged = Lagged(columns[:, :-1], g[:, :-1], correlations)
                return sums_of(columns[:, 1:], g[:, 1:], gamma, lagged, restricted)

        rows = problem.design.slice_rows(copied=True, width=2 * width)
        if stride == 1:
            return chain.reduce(on_run, Sums.merged, problem.parallel, rows)
        count, rows = len(chain.batch), min(rows, _SAMPLED_RUN)
        sampled = sum(min(rows, count - start) for start in range(0, count, rows * stride))
        return chain.reduce(on_run, Sums.merged, map, rows, stride).times(count / sampled)

    def _greatest(self, function: Callable[[Matrix], Vector]) -> tuple[float, str]:
        """Return the greatest value of a function of a row's covariates, and where it is."""
        covariates = self.covariates

        def on_block(block: Block, batch: Batch) -> tuple[float, str]:
            values = function(covariates(block, batch) if covariates else np.zeros((0, block.rows)))
            return float(values.max()), batch.place(int(values.argmax()))

        return self.pilot.problem.reduce(on_block, lambda a, b: a if a[0] >= b[0] else b)


def _unchanged(block: Block, _: Batch) -> Block:
    return block


def _collapsed(place: str) -> DataError:
    return DataError(
        f"the variance collapses to zero in {place}: the model can fit such rows exactly, so "
        "nothing bounds their noise from below.\n  Merge levels that have few rows or equal "
        "values, or give Variance fewer terms."
    )
