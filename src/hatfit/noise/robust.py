"""M-estimates, for noise with wild values: Huber's, and Tukey's bisquare.

The fit that is returned is least squares on Huber's pseudo-observations, ŷ + κ s ψ(r/s) / mean ψ′.
That has the M-estimate as its coefficients, and Huber's covariance as its classical one.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import exp, hypot, inf, sqrt

import numpy as np

from hatfit.arguments import invalid, is_number
from hatfit.data.source import Batch
from hatfit.design.counts import one_copy, total
from hatfit.design.design import Design
from hatfit.engines.problem import Problem
from hatfit.errors import ConvergenceError, DataError
from hatfit.noise.anderson import Anderson
from hatfit.noise.median import median
from hatfit.noise.model import FittedNoise, Parameter, Part, Pilot, Solver
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import ROOTS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import added, combine, times_transposed
from hatfit.numerics.types import Vector
from hatfit.solvers.solution import Solution, Solved

_QUARTILE = 0.6745  # Of the normal distribution, rounded as is usual.
_SCALE_ERROR = 1.166  # That of the logarithm of the scale, times √N, under normal noise.
_MOST_STEPS = 1000
# The last move of the fitted values, in units of the scale: for an answer, and for a start.
_SETTLED, _NEARLY_SETTLED = 1e-10, 1e-5
_NEAR = 0.02  # Only steps so short are accelerated, lest a leap reach another solution.
_ROWS_PER_COLUMN = 500  # From here the mean of ψ′ gives nearly Newton's step.


@dataclass(frozen=True)
class MEstimator(ABC):
    """A `NoiseModel` that weights each row by its residual u, in units of the scale."""

    k: float

    def __post_init__(self) -> None:
        if not is_number(self.k, 1e-300):
            raise invalid("k", "a positive number", self.k)

    @property
    def features(self) -> list[str]:  # noqa: D102
        return ["an M-estimate"]

    @abstractmethod
    def weight(self, u: Vector) -> Vector:
        """Return ψ(u) / u."""

    @abstractmethod
    def slope(self, u: Vector) -> Vector:
        """Return ψ′(u)."""

    def start(self, pilot: Pilot, solve: Solver) -> Solution:
        """Return the fit to iterate from."""
        return pilot.solution

    def fit(self, pilot: Pilot, solve: Solver) -> tuple[Solved, FittedNoise]:
        """Iterate, and then fit the pseudo-observations."""
        pilot.require_residuals(0)
        solution, state = _iterated(self, pilot, solve)
        n, rank = pilot.nobs, solution.factorization.rank if solution.factorization else 0
        mean, square, lighter = state.moments() / n
        if not mean > 0:
            raise DataError(
                f"k = {self.k:g} treats too many rows as outliers for standard errors to exist.\n"
                "  Use a larger k."
            )
        kappa = 1.0 + rank * (square - mean**2) / ((n - 1) * mean**2)
        solved = solve(state.pseudo_observations(kappa / mean))
        part = RobustScale(self, state.scale, n, round(lighter * n))
        return solved, FittedNoise((part,), likelihood=None)


@dataclass(frozen=True)
class Huber(MEstimator):
    """A fit in which a row's pull stops growing once its residual is `k` standard deviations.

    Parameters
    ----------
    k
        The default loses 5% of the efficiency of least squares under normal noise.

    Examples
    --------
    >>> import hatfit as hf
    >>> fit = hf.fit(range(8), [0.1, 0.9, 2.1, 2.9, 40, 5.1, 5.9, 7.1], noise=hf.Huber())
    >>> fit.coef.round(1), fit.noise.weights.round(2)
    (array([0., 1.]), array([1.  , 1.  , 1.  , 1.  , 0.01, 1.  , 1.  , 1.  ]))
    """

    k: float = 1.345

    def weight(self, u: Vector) -> Vector:  # noqa: D102
        return self.k / np.maximum(np.abs(u), self.k)

    def slope(self, u: Vector) -> Vector:  # noqa: D102
        return (np.abs(u) <= self.k).astype(np.float64)


@dataclass(frozen=True)
class Bisquare(MEstimator):
    """A fit that ignores rows beyond `k` standard deviations. It starts from Huber's.

    Parameters
    ----------
    k
        The default loses 5% of the efficiency of least squares under normal noise.

    Examples
    --------
    >>> import hatfit as hf
    >>> fit = hf.fit(range(8), [0.1, 0.9, 2.1, 2.9, 40, 5.1, 5.9, 7.1], noise=hf.Bisquare())
    >>> float(fit.noise.weights[4])
    0.0
    """

    k: float = 4.685

    def _squares(self, u: Vector) -> Vector:
        return np.square(np.minimum(np.abs(u) / self.k, 1.0))

    def weight(self, u: Vector) -> Vector:  # noqa: D102
        return np.square(1.0 - self._squares(u))

    def slope(self, u: Vector) -> Vector:  # noqa: D102
        return (1.0 - (squares := self._squares(u))) * (1.0 - 5.0 * squares)

    def start(self, pilot: Pilot, solve: Solver) -> Solution:  # noqa: D102
        return _iterated(Huber(), pilot, solve, _NEARLY_SETTLED)[0]


@dataclass(frozen=True, eq=False)
class RobustScale(Part):
    """The median |r| / 0.6745 of so many rows, and how many kept under half their weight."""

    estimator: MEstimator
    scale: float
    rows: int
    halved: int

    @property
    def description(self) -> str:  # noqa: D102
        return f"{type(self.estimator).__name__} with k = {self.estimator.k:g}"

    def parameters(self, unit: float, critical: float) -> list[Parameter]:  # noqa: D102
        ratio = exp(critical * _SCALE_ERROR / sqrt(self.rows))
        return [Parameter("scale", self.scale, self.scale / ratio, self.scale * ratio)]

    def sd(self, unit: Vector | float, batch: Batch, fitted: Vector) -> float:  # noqa: D102
        return self.scale

    def weights(self, batch: Batch, fitted: Vector, residuals: Vector) -> Vector:  # noqa: D102
        return self.estimator.weight(residuals / self.scale)


def _weighted(design: Design, block: Block, batch: Batch, residuals: Double) -> Vector:
    """Return √w r for one copy of each row."""
    if block.weights is None:
        return residuals.high
    return residuals.high * one_copy(block, design.copies(batch)).roots()


@dataclass(frozen=True, slots=True, eq=False)
class _State:
    """Where the iteration stands: the combination that gives the residuals, and their scale."""

    estimator: MEstimator
    problem: Problem
    row: Stack
    scale: float

    def moments(self) -> Vector:
        """Return the sums of ψ′ and of its square, and the count of weights below a half."""
        estimator, design, row, scale = self.estimator, self.problem.design, self.row, self.scale

        def on_block(block: Block, batch: Batch) -> Vector:
            u = _weighted(design, block, batch, combine(block, row)[:, 0]) / scale
            slopes, counts = estimator.slope(u), design.copies(batch)
            terms = slopes, np.square(slopes), estimator.weight(u) < 0.5
            return np.array([total(each, counts) for each in terms])

        return self.problem.reduce(on_block, np.add, width=4, ordered=False)

    def reweighted(self) -> Problem:
        """Return the problem of one step of iteratively reweighted least squares."""
        estimator, design, row, scale = self.estimator, self.problem.design, self.row, self.scale

        def on_block(block: Block, batch: Batch) -> Block:
            u = _weighted(design, block, batch, combine(block, row)[:, 0]) / scale
            # A trace of weight is left, so that a level whose rows are all rejected stays defined.
            roots = np.maximum(np.sqrt(estimator.weight(u)), 2.0**-40 / (1.0 + np.abs(u)))
            return replace(block, weights=roots * block.roots(), weighting=ROOTS)

        return self.problem.mapped(on_block)

    def pseudo_observations(self, factor: float) -> Problem:
        """Return the problem whose response is ŷ + factor s ψ(r / s)."""
        estimator, design, row, scale = self.estimator, self.problem.design, self.row, self.scale

        def on_block(block: Block, batch: Batch) -> Block:
            residuals = combine(block, row)[:, 0]
            pull = (
                factor
                * estimator.weight(_weighted(design, block, batch, residuals) / scale)
                * residuals.high
            )
            fitted = block.dense[-1].rearranged(np.ravel) - residuals
            return replace(block, dense=[*block.dense[:-1], fitted + Double(pull)])

        return self.problem.mapped(on_block)


def _iterated(
    estimator: MEstimator, pilot: Pilot, solve: Solver, tolerance: float = _SETTLED
) -> tuple[Solution, _State]:
    """Find the scale and the coefficients in turn, until they settle.

    Long data takes steps on pseudo-observations while they converge fast. Reweighting is slower,
    but always descends. Either converges linearly, and so gains by acceleration.
    """
    problem, n, m = pilot.problem, pilot.nobs, pilot.problem.design.predictors

    def components(row: Stack) -> Vector:
        """Return coordinates of a combination of the weighted [1 Φ], whose norm is its RMS."""
        return np.asarray(times_transposed(row, pilot.factorization.root, m)[HIGH, 0] / sqrt(n))

    solution, scales, move = estimator.start(pilot, solve), [inf], inf
    fast, factor, anderson = n >= _ROWS_PER_COLUMN * m, 1.0, Anderson()
    row = solution.residual_row(m + 1, 0)
    settled = False
    for count in range(_MOST_STEPS):
        state = _State(estimator, problem, row, _scale(problem, row, scales[-1], move))
        scales.append(state.scale)
        if state.scale <= max(2.0**-49 * hypot(*components(row)), 1e-150 * scales[1]):
            raise _collapsed()
        if settled:
            return solution, state
        if fast and count < 3:  # After that, the mean of ψ′ hardly changes.
            factor = n / max(float(state.moments()[0]), n / 2)
        mapped = state.pseudo_observations(factor) if fast else state.reweighted()
        (solution,) = solve(mapped).solutions
        image = solution.residual_row(m + 1, 0)
        step = components(added(image, -row))
        last, move = move, hypot(*step)
        settled = move <= tolerance * state.scale + 2.0**-53 * solution.explained_norm / sqrt(n)
        is_near = not settled and move <= _NEAR * state.scale
        row = anderson.next(image, step / scales[1]) if is_near else image
        if fast and count >= 2 and move >= last / 2:
            fast = False
            anderson.restart()
    if scales[-1] < scales[_MOST_STEPS // 2] / 2:
        raise _collapsed()
    raise ConvergenceError(
        f"the M-estimate did not converge in {_MOST_STEPS:,} steps.\n"
        "  Use a larger k, or hf.Huber() in place of hf.Bisquare()."
    )


def _scale(problem: Problem, row: Stack, last: float, move: float) -> float:
    """Return the scale, which was `last` before the fitted values moved by so much."""
    design = problem.design

    def sizes(block: Block, batch: Batch) -> Vector:
        return np.abs(_weighted(design, block, batch, combine(block, row)[:, 0]))

    return median(problem, sizes, last * _QUARTILE, 2 * move + 1e-4 * last) / _QUARTILE


def _collapsed() -> DataError:
    return DataError(
        "the variance collapses to zero: more than half of the rows are fitted exactly, so the "
        "others have no scale to be judged by.\n  Leave out noise=, or use fewer terms."
    )
