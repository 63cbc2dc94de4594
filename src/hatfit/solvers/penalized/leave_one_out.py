"""Each row's residual under the fit that omits it, for many penalties in one pass.

Omitting a row only divides its residual by 1 − h, where h is its leverage. The few rows whose
1 − h is too small to know well are left out in earnest, and the model is fitted again.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hatfit.data.source import Batch
from hatfit.engines.problem import Problem
from hatfit.engines.subset import subset
from hatfit.errors import DataError
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.block import Block
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import combine
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers import direct
from hatfit.solvers.direct import NormalEquations
from hatfit.solvers.penalized import augmented
from hatfit.solvers.penalized.hat_matrices import ErrorSums, HatMatrices, HatMatrix
from hatfit.solvers.penalized.spectrum import Spectrum
from hatfit.solvers.penalty import Penalty
from hatfit.solvers.solution import Solution

_TOLERANCE = 3e-11
_LEAST_COMPLEMENT = 1e-4  # With 1 − h good to 1e-15, a larger one meets the tolerance.
_ROUGH_COMPLEMENT, _ROUGH_REFITS = 1e-10, 8
_MOST_WORK = 3e12  # The products of all refits: some minutes.


@dataclass(frozen=True, slots=True, eq=False)
class LeftOut:
    """The weighted residuals √w·e of rows that were left out: penalties by responses.

    Attributes
    ----------
    units
        What each response's residuals were divided by, so that their powers stay in range.
    squares, fourths
        The sums of those powers.
    residuals
        If they were asked for, all of them: penalties by responses by rows, in the user's units.
    undetermined
        Whether leaving out some row left a column without a coefficient.
    """

    rows: int
    units: Vector
    squares: Matrix
    fourths: Matrix
    residuals: Matrix | None = None
    undetermined: bool = False

    @property
    def scores(self) -> Matrix:
        """The mean of w·e²."""
        return self.squares / self.rows * self.units * self.units

    @property
    def standard_errors(self) -> Matrix:
        """Those of `squares`, from the spread of the rows."""
        with np.errstate(invalid="ignore", over="ignore"):
            spread = np.maximum(self.fourths - self.squares**2 / self.rows, 0.0)
        return np.asarray(np.sqrt(spread * self.rows / max(1, self.rows - 1)))


def units_of(solutions: list[Solution]) -> Vector:
    """Return a power of two near the norm of each response, beyond any intercept."""
    totals = [each.total_norm for each in solutions]
    return np.ldexp(1.0, np.frexp(totals)[1])


def leave_one_out(
    problem: Problem, gram: Gram, strengths: Vector, standardize: bool, *, keep: bool = False
) -> LeftOut:
    """Score each penalty, zero included, to ten digits or more. `keep` keeps the residuals."""
    design, equations = problem.design, NormalEquations(problem.design, gram, problem)
    scorer = LeaveOneOut(problem, gram, standardize, direct.solve(equations), keep)
    together, parts = np.zeros(len(strengths), bool), []
    if np.count_nonzero(strengths) > 1 or scorer.saturated:
        spectrum = Spectrum.of(equations, standardize, scorer.solutions)
        # What the rank rule drops of a coarsely rounded column is not negligible under a penalty.
        dropped = design.precision[1 : design.predictors][~spectrum.factorization.kept[1:]]
        errors = spectrum.errors(strengths) + 100 * dropped.max(initial=0.0)
        together = (errors <= _TOLERANCE) & (strengths > 0)
        parts = [scorer.by_spectrum(spectrum, strengths[together])] if together.any() else []
    parts += [
        scorer.by_solving(scorer.ridge(strength)) for strength in strengths[~together].tolist()
    ]
    order = np.argsort(np.argsort(~together, kind="stable"))

    def joined(name: str) -> Matrix:
        return np.concatenate([getattr(part, name) for part in parts])[order]

    residuals = joined("residuals") if keep else None
    undetermined = any(part.undetermined for part in parts)
    units = parts[0].units
    return LeftOut(gram.rows, units, joined("squares"), joined("fourths"), residuals, undetermined)


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """Scores penalties on a problem, whose unpenalised fits are `solutions`.

    A search needs only `rough` scores: five digits, and infinity for a penalty under which many
    rows need a refit, or which has lost even without those rows.
    """

    problem: Problem
    gram: Gram
    standardize: bool
    solutions: list[Solution]
    keep: bool = False
    rough: bool = False

    @property
    def saturated(self) -> bool:
        """Whether the unpenalised fit passes through every row, whatever the response."""
        factorization = self.solutions[0].factorization
        return factorization is not None and factorization.rank == self.gram.rows

    def by_spectrum(self, spectrum: Spectrum, strengths: Vector) -> LeftOut:
        """Score many penalties in one pass."""
        residuals, units = self._residual_rows(self.solutions), units_of(self.solutions)
        least_complement = _ROUGH_COMPLEMENT if self.rough else _LEAST_COMPLEMENT
        hat = HatMatrices.of(spectrum, strengths, residuals, units, least_complement)
        return self._scored(hat, len(strengths), lambda k: self.ridge(strengths[k]))

    def ridge(self, strength: float) -> Penalty | None:
        """Return a ridge, on columns that are standardised as in all the rows."""
        return augmented.ridge_penalty(self.problem.design, self.gram, strength, self.standardize)

    def by_solving(self, penalty: Penalty | None) -> LeftOut:
        """Score one penalty from its own solution, which is accurate however hard the problem."""
        count, rows, solutions = len(self.solutions), self.gram.rows, self.solutions
        if penalty is not None:
            solutions = _minimisers(self.problem, self.gram, penalty)
        elif self.saturated:  # The other rows say nothing about any row.
            hopeless = np.full((1, count), np.inf)
            residuals = np.full((1, count, rows), np.nan)
            return LeftOut(rows, units_of(solutions), hopeless, hopeless, residuals)
        factorization = solutions[0].factorization
        assert factorization is not None
        basis, residuals = (
            factorization.inverse[:, factorization.kept],
            self._residual_rows(solutions),
        )
        return self._scored(HatMatrix(basis, residuals, _LEAST_COMPLEMENT), 1, lambda _: penalty)

    def _residual_rows(self, solutions: list[Solution]) -> Stack:
        rows = augmented.residual_rows(solutions, self.problem.design.size)
        return rows / units_of(self.solutions)[:, None]

    def _scored(
        self, hat: HatMatrix, count: int, penalty: Callable[[int], Penalty | None]
    ) -> LeftOut:
        keep, units = self.keep, units_of(self.solutions)
        width = 2 * (hat.basis.shape[1] + count)
        design = self.problem.design

        def on_block(block: Block, batch: Batch) -> ErrorSums:
            return hat.error_sums(block, batch, keep, design.copies(batch))

        sums = self.problem.reduce(on_block, ErrorSums.merged, width=width, ordered=keep)
        residuals = np.concatenate(sums.residuals, axis=2) if keep else None
        squares, fourths, undetermined = sums.squares, sums.fourths, False
        counts = np.zeros(count, int)
        for each in sums.high_leverage:
            counts[each.penalties] += 1
        given_up = self.rough & (counts > _ROUGH_REFITS)
        if self.rough:  # The rows that are missing from a sum could only add to it.
            least = squares[counts == 0].min(axis=0, initial=np.inf)
            given_up |= (counts > 0) & (squares > least).all(axis=1)
        squares[given_up] = np.inf
        self._require_few(len(sums.high_leverage), int(counts[~given_up].sum()))
        for row, position, penalties in sums.high_leverage:
            if not len(unresolved := penalties[~given_up[penalties]]):
                continue
            errors, lost = self._refitted(position, list(map(penalty, unresolved)))
            errors, undetermined = errors / units, undetermined or lost
            with np.errstate(over="ignore"):
                squares[unresolved] += errors**2
                fourths[unresolved] += errors**4
            if residuals is not None:
                residuals[unresolved, :, row] = errors
        residuals = None if residuals is None else residuals * units[:, None]
        return LeftOut(self.gram.rows, units, squares, fourths, residuals, undetermined)

    def _require_few(self, rows: int, refits: int) -> None:
        size = self.gram.size
        if (
            not self.rough
            and rows > 20
            and (rows * self.gram.rows + 4 * refits * size) * size**2 > _MOST_WORK
        ):
            raise DataError(
                f"{rows:,} rows have a leverage of nearly 1, as a level with one row does, and "
                'each needs a fit of its own.\n  Use criterion="cv", or merge rare levels.'
            )

    def _refitted(self, position: int, penalties: list[Penalty | None]) -> tuple[Matrix, bool]:
        """Return one row's residuals under fits to the others, and whether those lost a column."""
        design = self.problem.design
        others = subset(self.problem, lambda batch: batch.position_array() != position)
        alone = subset(self.problem, lambda batch: batch.position_array() == position)
        gram = direct.summed(others)[2].gram
        fits = [_minimisers(others, gram, penalty) for penalty in penalties]
        matrix = np.hstack([augmented.residual_rows(fit, design.size) for fit in fits])
        errors = alone.collect(lambda block, _: combine(block, matrix).high * block.roots())
        lost = any(lacks_a_column(fit[0], self.solutions[0]) for fit in fits)
        return errors.reshape(len(penalties), -1), lost


def _minimisers(rows: Problem, gram: Gram, penalty: Penalty | None) -> list[Solution]:
    return direct.solve(augmented.augmented(NormalEquations(rows.design, gram, rows), penalty))


def lacks_a_column(part: Solution, whole: Solution) -> bool:
    """Tell whether a fit to some rows leaves more coefficients undetermined than a fit to all."""
    return bool(np.isnan(part.coef).sum() > np.isnan(whole.coef).sum())
