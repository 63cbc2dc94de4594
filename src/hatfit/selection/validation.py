"""Scoring candidate models on the same rows: by folds, by leave-one-out, or by AIC or BIC."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isnan, sqrt

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.engines.subset import subset
from hatfit.inference.estimate import Estimate
from hatfit.numerics.block import Block
from hatfit.numerics.products import combine
from hatfit.numerics.types import Matrix
from hatfit.selection.folds import Folds
from hatfit.selection.shared_columns import FoldSums, shared_sums
from hatfit.solvers.choose import Shape
from hatfit.solvers.direct import NormalEquations, solve
from hatfit.solvers.penalized.augmented import augmented, ridge_penalty
from hatfit.solvers.penalized.combinations import exact_norms
from hatfit.solvers.penalized.dual import DualForm
from hatfit.solvers.penalized.leave_one_out import lacks_a_column, units_of
from hatfit.solvers.penalized.ridge import Prepared
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution

_TOLERANCE = 1e-13


@dataclass(frozen=True, slots=True)
class Score:
    """How a candidate did. Lower is better.

    Attributes
    ----------
    value, se, training, folds
        The score, its standard error, its counterpart on the fitted rows, and each fold's own.
    unit
        They are all to be multiplied by its square, which might overflow.
    penalty
        The candidate's penalty, with ``"auto"`` resolved.
    undetermined
        Whether some training rows left a column without a coefficient, so that it counted as zero.
    """

    value: float
    se: float
    training: float
    df: float
    penalty: Ridge
    unit: float = 1.0
    folds: tuple[float, ...] = ()
    undetermined: bool = False


def scores(
    problems: Sequence[Problem],
    penalties: Sequence[Sequence[Ridge]],
    criterion: str,
    folds: Folds | None,
) -> list[list[Score]]:
    """Score each problem under each of its penalties."""
    found: list[dict[Ridge, Score]] = [{} for _ in problems]
    for k, model, asked in _models(problems, penalties, folds):
        resolved = [model.resolved(penalty) for penalty in asked]
        if criterion == "cv":
            results = model.by_folds(resolved)
        elif criterion == "loo":
            results = model.by_leave_one_out(resolved)
        else:
            results = model.by_information(resolved, criterion)
        found[k].update(zip(asked, results, strict=True))
    return [[own[each] for each in asked] for own, asked in zip(found, penalties, strict=True)]


def choice(found: Sequence[Score], *, one_se: bool = False) -> int:
    """Return the best candidate, or the simplest within a standard error of it."""
    units = np.array([score.unit for score in found])
    ratios = np.square(units / units.min())
    values = ratios * [score.value for score in found]
    best = int(values.argmin())
    margin = np.nan_to_num(found[best].se * ratios[best], posinf=0.0) if one_se else 0.0
    # Scores that differ by rounding alone are equal, as are those of fits that are exact.
    rounding = 1e-12 * abs(np.nan_to_num(values[best])) + 1e-31
    close = np.flatnonzero(values <= values[best] + margin + rounding).tolist()
    return min(close, key=lambda k: (found[k].df, k))


def _models(
    problems: Sequence[Problem], penalties: Sequence[Sequence[Ridge]], folds: Folds | None
) -> Iterator[tuple[int, "_Model", list[Ridge]]]:
    """Yield each problem's number, its sums, and those of its penalties that are scaled alike."""

    def kinds(k: int) -> Iterator[list[Ridge]]:
        for standardize in (False, True):
            if alike := [each for each in penalties[k] if each.standardize == standardize]:
                yield alike

    wide = [k for k, problem in enumerate(problems) if Shape.of(problem).is_wide]
    tall = [k for k in range(len(problems)) if k not in wide]
    for place, sums in shared_sums([problems[k] for k in tall], folds):
        for alike in kinds(k := tall[place]):
            yield k, _Model.of(problems[k], sums, folds, alike[0].standardize), alike
    for k in wide:
        own = folds and _by_number(folds, problems[k])
        for alike in kinds(k):
            narrow = DualForm.of(problems[k], alike[0].standardize).problem
            yield k, _Model.of(narrow, FoldSums.of(narrow, own), own, False), alike


def _by_number(folds: Folds, problem: Problem) -> Folds:
    """Return the same folds for a source that holds only the rows that are used."""
    listed = folds.listed(problem)
    return replace(folds, of=lambda batch: listed[batch.position_array()])


@dataclass(frozen=True, eq=False)
class _Model:
    """One design, whose penalties are scored together."""

    prepared: Prepared
    sums: FoldSums
    folds: Folds | None

    @staticmethod
    def of(problem: Problem, sums: FoldSums, folds: Folds | None, standardize: bool) -> "_Model":
        problem = problem.counted(sums.sample)
        equations = NormalEquations(problem.design, sums.whole, problem)
        return _Model(Prepared(problem, equations, standardize), sums, folds)

    def resolved(self, penalty: Ridge) -> Ridge:
        if penalty.strength != "auto":
            return penalty
        return replace(penalty, strength=self.prepared.best_strengths()[0])

    def _estimate(self, penalty: Ridge) -> Estimate:
        solution = self.prepared.solve([float(penalty.strength)]).solutions[0]
        return Estimate(self.prepared.problem.design, self.sums.sample, solution)

    def by_folds(self, penalties: list[Ridge]) -> list[Score]:
        """Return the mean of w·e² over the held-out rows. Its error is from the folds' spread."""
        estimates = [self._estimate(penalty) for penalty in penalties]
        unit = float(units_of([estimates[0].solution])[0])
        sizes = np.array([held.rows for _, held in self.sums.splits.values()])
        norms, fits = zip(*(self._held_out(k, penalties) for k in self.sums.splits), strict=True)
        with np.errstate(all="ignore"):
            errors = np.square(np.transpose(norms) / unit) / sizes
            means = errors @ sizes / sizes.sum()
            spreads = np.hypot.reduce((errors - means[:, None]) * np.sqrt(sizes), axis=1)
        spreads /= sqrt(sizes.sum() * (len(sizes) - 1))
        return [
            replace(
                _score(estimate, penalties[j], means[j], spreads[j], unit),
                folds=tuple(errors[j].tolist()),
                undetermined=any(lacks_a_column(fit[j], estimate.solution) for fit in fits),
            )
            for j, estimate in enumerate(estimates)
        ]

    def _held_out(self, fold: int, penalties: list[Ridge]) -> tuple[Matrix, list[Solution]]:
        """Return the norm of a fold's residuals under each penalty, and the fits that left them."""
        problem, (training, held) = self.prepared.problem, self.sums.splits[fold]
        assert self.folds is not None
        design, standardize = problem.design, self.prepared.standardize
        rows = NormalEquations(design, training, subset(problem, partial(self.folds.trains, fold)))
        strengths = (float(each.strength) for each in penalties)
        own = (ridge_penalty(design, training, each, standardize) for each in strengths)
        fits = [solve(augmented(rows, penalty))[0] for penalty in own]
        residuals = np.hstack([fit.residual_row(design.size, 0) for fit in fits])
        held_rows = subset(problem, partial(self.folds.holds, fold))
        return exact_norms(held, held_rows, residuals, _TOLERANCE), fits

    def by_leave_one_out(self, penalties: list[Ridge]) -> list[Score]:
        """Return the mean of w·e² over all rows. Its error is from the rows' spread."""
        found = self.prepared.leave_one_out([float(each.strength) for each in penalties])
        n, unit = found.rows, float(found.units[0])
        errors = _error_of_mean(found.squares[:, 0], found.fourths[:, 0], n)
        return [
            replace(
                _score(self._estimate(penalty), penalty, squares / n, error, unit),
                undetermined=found.undetermined and not penalty.strength,
            )
            for penalty, squares, error in zip(penalties, found.squares[:, 0], errors, strict=True)
        ]

    def by_information(self, penalties: list[Ridge], criterion: str) -> list[Score]:
        """Return AIC or BIC. Its error is that of a sum of the rows' terms w·r² / σ²."""
        estimates, problem = [self._estimate(each) for each in penalties], self.prepared.problem
        n, size = self.sums.whole.rows, problem.design.size
        noises = [1.0 if each.known_noise else each.residual_norm / sqrt(n) for each in estimates]
        matrix = np.hstack([each.solution.residual_row(size, 0) for each in estimates])

        def powers(block: Block, _: object) -> Matrix:
            with np.errstate(all="ignore"):
                terms = np.square(combine(block, matrix).high / noises * block.roots()[:, None])
                return np.array([terms.sum(axis=0), np.square(terms).sum(axis=0)])

        sums = problem.reduce(powers, lambda a, b: a + b, width=len(estimates), ordered=False)
        errors = n * _error_of_mean(sums[0], sums[1], n)
        return [
            replace(
                _score(estimate, penalty, getattr(estimate, criterion), error, 1.0),
                training=-2 * float(estimate.loglik),
            )
            for estimate, penalty, error in zip(estimates, penalties, errors, strict=True)
        ]


def _error_of_mean(total: Matrix, squares: Matrix, count: int) -> Matrix:
    with np.errstate(all="ignore"):
        return np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0.0) / (count - 1))


def _score(estimate: Estimate, penalty: Ridge, value: float, se: float, unit: float) -> Score:
    norm = estimate.residual_norm / unit
    training, value = norm * norm / estimate.sample.rows, inf if isnan(value) else float(value)
    return Score(value, float(se), training, float(estimate.model_df), penalty, unit)
