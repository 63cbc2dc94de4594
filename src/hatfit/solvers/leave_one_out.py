"""Each row's residual under the fit that omits it, for many penalties in one pass.

Omitting a row only divides its residual by 1 − h, where h is its leverage. The few rows whose
1 − h is too small to know well are left out in earnest, and the model is fitted again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hatfit.data.source import Batch
from hatfit.engines.problem import Problem
from hatfit.engines.subset import subset
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.block import Block
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import combine
from hatfit.numerics.types import Indices, Matrix, Vector
from hatfit.solvers import direct, penalised
from hatfit.solvers.passes import Summed
from hatfit.solvers.solution import Solution
from hatfit.solvers.spectrum import Spectrum

_TOLERANCE = 3e-11
_LEAST_GAP = 1e-4  # With 1 − h good to 1e-15, a larger one meets the tolerance.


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


def units_of(solutions: list[Solution]) -> Vector:
    """Return a power of two near the norm of each response. It is the same for every model."""
    totals = [np.hypot(each.explained_norm, each.residual_norm) for each in solutions]
    return np.ldexp(1.0, np.frexp(totals)[1])


def leave_one_out(
    problem: Problem, gram: Gram, strengths: Vector, standardize: bool, *, keep: bool = False
) -> LeftOut:
    """Score each penalty, zero included, to ten digits or more. `keep` keeps the residuals."""
    design, rows = problem.design, Summed(gram, problem)
    scorer = Scorer(problem, gram, standardize, direct.solve(design, rows), keep)
    together, parts = np.zeros(len(strengths), bool), []
    if np.count_nonzero(strengths) > 1 or scorer.saturated:
        spectrum = Spectrum.of(design, gram, scorer.solutions, standardize)
        # What the rank rule drops of a coarsely rounded column is not negligible under a penalty.
        dropped = design.precision[1 : design.predictors][~spectrum.geometry.kept[1:]]
        errors = spectrum.errors(strengths) + 100 * dropped.max(initial=0.0)
        together = (errors <= _TOLERANCE) & (strengths > 0)
        parts = [scorer.by_spectrum(spectrum, strengths[together])] if together.any() else []
    parts += [scorer.by_solving(strength) for strength in strengths[~together].tolist()]
    order = np.argsort(np.argsort(~together, kind="stable"))

    def joined(name: str) -> Matrix:
        return np.concatenate([getattr(part, name) for part in parts])[order]

    residuals = joined("residuals") if keep else None
    undetermined = any(part.undetermined for part in parts)
    units = parts[0].units
    return LeftOut(gram.rows, units, joined("squares"), joined("fourths"), residuals, undetermined)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores penalties on a problem, whose unpenalised fits are `solutions`."""

    problem: Problem
    gram: Gram
    standardize: bool
    solutions: list[Solution]
    keep: bool = False

    @property
    def saturated(self) -> bool:
        """Whether the unpenalised fit passes through every row, whatever the response."""
        geometry = self.solutions[0].geometry
        return geometry is not None and geometry.rank == self.gram.rows

    def by_spectrum(
        self, spectrum: Spectrum, strengths: Vector, least_gap: float = _LEAST_GAP
    ) -> LeftOut:
        """Score many penalties in one pass."""
        smoother = replace(
            self._smoother(self.solutions, 0.0 if self.saturated else least_gap),
            rotation=np.ascontiguousarray(spectrum.left.T),
            shares=spectrum.shares(strengths),
            effects=spectrum.effects / units_of(self.solutions),
            saturated=self.saturated,
        )
        return self._scored(smoother, strengths)

    def by_solving(self, strength: float) -> LeftOut:
        """Score one penalty from its own solution, which is accurate however hard the problem."""
        count, rows, solutions = len(self.solutions), self.gram.rows, self.solutions
        if strength:
            passes = Summed(self.gram, self.problem)
            solutions = penalised.solve(self.problem.design, passes, strength, self.standardize)
        elif self.saturated:  # The other rows say nothing about any row.
            hopeless = np.full((1, count), np.inf)
            residuals = np.full((1, count, rows), np.nan)
            return LeftOut(rows, units_of(solutions), hopeless, hopeless, residuals)
        return self._scored(self._smoother(solutions, _LEAST_GAP), np.array([strength]))

    def _smoother(self, solutions: list[Solution], least_gap: float) -> "_Smoother":
        geometry, size = solutions[0].geometry, self.problem.design.size
        assert geometry is not None
        units = units_of(self.solutions)
        residuals = penalised.residual_rows(solutions, size) / units[:, None]
        basis = geometry.inverse[:, geometry.kept][:, :, : residuals.shape[2]]
        return _Smoother(np.concatenate([basis, residuals], axis=1), geometry.rank, least_gap)

    def _scored(self, smoother: "_Smoother", strengths: Vector) -> LeftOut:
        keep, units = self.keep, units_of(self.solutions)
        width = (smoother.matrix.shape[1] + len(strengths)) * 2
        sums = self.problem.reduce(lambda *p: smoother.sums(*p, keep), _Sums.merged, width=width)
        residuals = np.concatenate(sums.residuals, axis=2) if keep else None
        squares, fourths, undetermined = sums.squares, sums.fourths, False
        for row, position, doubtful in sums.doubts:
            errors, lost = self._refitted(position, strengths[doubtful])
            errors, undetermined = errors / units, undetermined or lost
            with np.errstate(over="ignore"):
                squares[doubtful] += errors**2
                fourths[doubtful] += errors**4
            if residuals is not None:
                residuals[doubtful, :, row] = errors
        residuals = None if residuals is None else residuals * units[:, None]
        return LeftOut(sums.rows, units, squares, fourths, residuals, undetermined)

    def _refitted(self, position: int, strengths: Vector) -> tuple[Matrix, bool]:
        """Return one row's residuals under fits to the others, and whether those lost a column."""
        design = self.problem.design
        others = subset(self.problem, lambda batch: batch.position_array() != position)
        alone = subset(self.problem, lambda batch: batch.position_array() == position)
        rows = Summed(others.gram(), others)
        fits = [
            penalised.solve(design, rows, strength, self.standardize, self.gram)
            for strength in strengths.tolist()
        ]
        matrix = np.hstack([penalised.residual_rows(fit, design.size) for fit in fits])
        errors = alone.collect(lambda block, _: combine(block, matrix).high * block.roots())
        lost = any(lacks_a_column(fit[0], self.solutions[0]) for fit in fits)
        return errors.reshape(len(strengths), -1), lost


def lacks_a_column(part: Solution, whole: Solution) -> bool:
    """Tell whether a fit to some rows leaves more coefficients undetermined than a fit to all."""
    return bool(np.isnan(part.coef).sum() > np.isnan(whole.coef).sum())


@dataclass(frozen=True, slots=True, eq=False)
class _Sums:
    """Sums over some rows. Each doubt is a row's number, its position, and the penalties at fault."""

    rows: int
    squares: Matrix
    fourths: Matrix
    doubts: list[tuple[int, int, Indices]]
    residuals: list[Matrix]

    def merged(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.rows + other.rows,
            self.squares + other.squares,
            self.fourths + other.fourths,
            self.doubts + [(self.rows + row, *rest) for row, *rest in other.doubts],  # type: ignore[misc]
            self.residuals + other.residuals,
        )


@dataclass(frozen=True, slots=True, eq=False)
class _Smoother:
    """A hat matrix, or with a `Spectrum`'s rotation, shares and effects, one for each penalty.

    `matrix` combines the columns into `rank` basis vectors, and then into the residuals.
    """

    matrix: Stack
    rank: int
    least_gap: float
    rotation: Matrix | None = None
    shares: Matrix | None = None
    effects: Matrix | None = None
    saturated: bool = False

    def sums(self, block: Block, batch: Batch, keep: bool) -> _Sums:
        columns = combine(block, self.matrix).high.T
        if block.weights is not None:
            columns *= block.roots()
        parts = self._gaps_and_residuals(columns[: self.rank], columns[self.rank :])
        gaps, doubts = next(parts), []
        if gaps.min() < self.least_gap:
            doubtful = gaps < self.least_gap
            gaps[doubtful], rows = np.inf, np.flatnonzero(doubtful.any(axis=0)).tolist()
            doubts = [(r, int(batch.positions[r]), np.flatnonzero(doubtful[:, r])) for r in rows]
        squares, fourths, kept = [], [], []
        with np.errstate(all="ignore"):
            for residuals in parts:
                residuals /= gaps  # noqa: PLW2901
                kept += [residuals.copy()] if keep else []
                residuals *= residuals  # noqa: PLW2901
                squares.append(residuals.sum(axis=1))
                fourths.append(np.einsum("ij,ij->i", residuals, residuals))
        kept = [np.stack(kept, axis=1)] if keep else []
        return _Sums(block.rows, np.transpose(squares), np.transpose(fourths), doubts, kept)

    def _gaps_and_residuals(self, basis: Matrix, residuals: Matrix) -> Iterator[Matrix]:
        """Yield 1 − h, and then each response's residuals, as penalties by rows."""
        gaps = 1.0 - np.einsum("ij,ij->j", basis, basis)
        if self.rotation is None or self.shares is None or self.effects is None:
            yield gaps[None]
            yield from residuals[:, None]
            return
        if self.saturated:  # Both are zero, and their rounding would swamp a small penalty.
            gaps, residuals = 0.0 * gaps, 0.0 * residuals
        z = self.rotation @ basis[self.rank - len(self.rotation) :]
        yield self.shares @ np.square(z) + gaps
        for effects, unpenalised in zip(self.effects.T, residuals, strict=True):
            yield (self.shares * effects) @ z + unpenalised
