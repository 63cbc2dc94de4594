"""One singular value decomposition, from which the fit under every penalty follows.

Let the centred columns, in the penalty's units, be Z diag(s) Vᵀ, and let c = Zᵀy. A penalty λ
moves the part λ / (s² + λ) of each component of c, its shrinkage, from the fitted values to the
residuals. So every quantity is its unpenalised value plus positive terms, and nothing cancels.
"""

from dataclasses import dataclass
from math import ceil, floor, inf, log10

import numpy as np

from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.products import times_transposed
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.direct import NormalEquations, solve
from hatfit.solvers.penalized.augmented import scales, users_columns
from hatfit.solvers.solution import Factorization, Solution

STEPS_PER_DECADE = 4
_MOST_STEPS = 160
_CLEAR_OF_ROUNDING = 1e3


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The decomposition of a problem.

    Attributes
    ----------
    solutions
        The unpenalised fit of each response.
    left, values, right
        The rotation from that fit's basis vectors, without the ones, to Z; then s; then Vᵀ.
    effects
        c, with a column for each response.
    condition
        How much rounding is amplified in all these. It does not depend on the columns' units.
    least
        The least √λ that stands out from the rounding in the aliased columns.
    """

    solutions: list[Solution]
    factorization: Factorization
    rows: int
    left: Matrix
    values: Vector
    right: Matrix
    effects: Matrix
    condition: float
    least: float

    @staticmethod
    def of(
        equations: NormalEquations, standardize: bool, solutions: list[Solution] | None = None
    ) -> "Spectrum":
        """Decompose the factor of the unpenalised fit, whose `solutions` may be at hand."""
        layout, gram, solutions = equations.layout, equations.gram, solutions or solve(equations)
        factorization, m = solutions[0].factorization, layout.predictors
        assert factorization is not None
        root = factorization.root[:, 1:][:, factorization.kept[1:]]
        columns = root[HIGH, :, 1:m]
        if layout.expansion is not None and root.size:
            columns = times_transposed(root, users_columns(layout)[:, 1:m], m)[HIGH, :, : m - 1]
        units = scales(layout, gram, standardize)
        left, values, right, condition = decomposed(columns / units)
        rounding = layout.precision[1:m] * np.hypot.reduce(factorization.root[HIGH, :, 1:m], axis=0)
        aliased = ~factorization.kept[1:] & (layout.expansion is None)
        least = _CLEAR_OF_ROUNDING * float((rounding / units)[aliased].max(initial=0.0))
        effects = left.T @ root[HIGH, :, m : layout.size]
        return Spectrum(
            solutions, factorization, gram.rows, left, values, right, effects, condition, least
        )

    @property
    def residual_norms(self) -> Vector:
        """Each response's √RSS without a penalty, or zero if that is too small to measure."""
        return np.fmax([each.residual_norm for each in self.solutions], 0.0)

    def shrinkage(self, strengths: Vector) -> Matrix:
        """Return λ / (s² + λ), with a row for each penalty."""
        with np.errstate(over="ignore", divide="ignore"):
            return 1.0 / (1.0 + np.square(self.values / np.sqrt(strengths)[:, None]))

    def df_resid(self, strengths: Vector) -> Vector:
        """Return the number of rows less the trace of the hat matrix."""
        return np.asarray(
            self.rows - self.factorization.rank + self.shrinkage(strengths).sum(axis=1)
        )

    def penalized_norms(self, strengths: Vector) -> Matrix:
        """Return √RSS, with a row for each penalty and a column for each response."""
        left_over = self.shrinkage(strengths)[:, :, None] * self.effects
        return np.hypot(self.residual_norms, np.hypot.reduce(left_over, axis=1, initial=0.0))

    def coefficients(self, strengths: Vector, response: int) -> Matrix:
        """Return the coefficients of Φ in the penalty's units, with a row for each penalty."""
        with np.errstate(over="ignore"):
            gains = 1.0 / (self.values + strengths[:, None] / self.values)
        return np.asarray(gains * self.effects[:, response] @ self.right)

    def errors(self, strengths: Vector) -> Vector:
        """Estimate the relative error that the decomposition leaves in each penalty's residuals."""
        moved = self.shrinkage(strengths).max(axis=1, initial=0.0)[:, None]
        moved = moved * np.hypot.reduce(self.effects, axis=0, initial=0.0)
        ratios = moved / np.maximum(self.penalized_norms(strengths), 1e-300)
        return np.asarray(2.0**-52 * self.condition * (1.0 + ratios.max(axis=1)))

    def grid(self) -> Vector:
        """Return penalties from one that changes nothing to one that leaves only the intercept."""
        if not len(self.values):
            return np.ones(1)
        # A penalty matters once its bias nears the noise, which for precise data is very early.
        signal = np.hypot.reduce(self.effects, axis=0)
        noise = self.residual_norms / np.sqrt(max(1, self.rows - self.factorization.rank))
        clarity = np.min(noise[signal > 0] / signal[signal > 0], initial=1.0)
        lowest = 2 * log10(self.values[-1]) + 2 * log10(np.clip(1e-2 * clarity, 1e-8, 1e-3))
        # A weaker penalty would leave those columns aliased, and some predictions undetermined.
        highest = 2 * log10(self.values[0]) + 6
        lowest = min(max(lowest, 2 * log10(self.least or 1e-300)), highest - 6)
        ends = np.clip([lowest, highest], -300, 300) * STEPS_PER_DECADE
        stride = max(1, ceil((ends[1] - ends[0]) / _MOST_STEPS))
        steps = np.arange(floor(ends[0]), ceil(ends[1]) + stride, stride)
        return np.asarray(10.0 ** (steps / STEPS_PER_DECADE))


def decomposed(matrix: Matrix, jacobi_below: float = 1e-2) -> tuple[Matrix, Vector, Matrix, float]:
    """Decompose a matrix with independent rows, whose columns may be of very different sizes.

    Singular values above `jacobi_below` times the greatest are accurate enough as they come.
    """
    if not matrix.size:
        return np.zeros((0, 0)), np.zeros(0), matrix, 1.0
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    if values[-1] > jacobi_below * values[0]:
        return left, values, right, values[0] / values[-1]
    lengths = np.hypot.reduce(matrix, axis=0)
    even = np.linalg.svd(matrix / np.where(lengths > 0, lengths, 1.0), compute_uv=False)
    condition = even[0] / even[-1] if even[-1] else inf
    if values[-1] * min(10 * condition, 1e4) > values[0]:
        return left, values, right, values[0] / values[-1]
    # Jacobi's method is slower, but finds small singular values as accurately as large ones.
    from scipy.linalg.lapack import dgejsv

    values, right, left, work, *_ = dgejsv(matrix.T, joba=2, jobr=0, jobp=1)
    return left, np.maximum(values * (work[0] / work[1]), 1e-300), right.T, condition
