"""Scoring candidate models on the same rows: by folds, leave-one-out, AIC, BIC or evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isnan, sqrt
from typing import TypeAlias

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.counts import one_copy, total
from hatfit.engines.problem import Problem
from hatfit.engines.subset import subset
from hatfit.inference import posterior
from hatfit.inference.estimate import Estimate
from hatfit.numerics.block import Block
from hatfit.numerics.products import combine
from hatfit.numerics.types import Matrix
from hatfit.selection.folds import Folds
from hatfit.selection.shared_columns import FoldSums, shared_sums
from hatfit.solvers.choose import Shape
from hatfit.solvers.direct import NormalEquations, solve
from hatfit.solvers.penalized import augmented, evidence
from hatfit.solvers.penalized.combinations import exact_norms
from hatfit.solvers.penalized.dual import DualForm
from hatfit.solvers.penalized.leave_one_out import LeaveOneOut, LeftOut, lacks_a_column, units_of
from hatfit.solvers.penalized.ridge import Prepared
from hatfit.solvers.penalty import Penalty, Ridge
from hatfit.solvers.prior import Prior
from hatfit.solvers.solution import Solution

_TOLERANCE = 1e-13

Shrinkage: TypeAlias = Ridge | Prior  # A ridge of 0 leaves a design to its own smooths, if any.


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
        The candidate's penalty, with any rule for its strength resolved.
    undetermined
        Whether some training rows left a column without a coefficient, so that it counted as zero.
    """

    value: float
    se: float
    training: float
    df: float
    penalty: Shrinkage
    unit: float = 1.0
    folds: tuple[float, ...] = ()
    undetermined: bool = False


def scores(
    problems: Sequence[Problem],
    penalties: Sequence[Sequence[Shrinkage]],
    criterion: str,
    folds: Folds | None,
) -> list[list[Score]]:
    """Score each problem under each of its penalties."""
    found: list[dict[Shrinkage, Score]] = [{} for _ in problems]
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
    problems: Sequence[Problem], penalties: Sequence[Sequence[Shrinkage]], folds: Folds | None
) -> Iterator[tuple[int, "_Model", list[Shrinkage]]]:
    """Yield each problem's number, its sums, and those of its penalties that are scaled alike."""

    def kinds(k: int) -> Iterator[list[Shrinkage]]:
        for standardize in (False, True):
            if alike := [each for each in penalties[k] if is_standardized(each) == standardize]:
                yield alike

    def takes_dual_form(k: int) -> bool:
        only_ridges = all(isinstance(each, Ridge) for each in penalties[k])
        return only_ridges and not problems[k].design.smooths and Shape.of(problems[k]).is_wide

    wide = list(filter(takes_dual_form, range(len(problems))))
    tall = [k for k in range(len(problems)) if k not in wide]
    for place, sums in shared_sums([problems[k] for k in tall], folds):
        for alike in kinds(k := tall[place]):
            yield k, _Model.of(problems[k], sums, folds, is_standardized(alike[0])), alike
    for k in wide:
        own = folds and _by_number(folds, problems[k])
        for alike in kinds(k):
            narrow = DualForm.of(problems[k], is_standardized(alike[0])).problem
            yield k, _Model.of(narrow, FoldSums.of(narrow, own), own, False), alike


def is_standardized(penalty: Shrinkage) -> bool:
    """Tell whether it is a ridge on standardised columns."""
    return isinstance(penalty, Ridge) and penalty.standardize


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

    def resolved(self, penalty: Shrinkage) -> Shrinkage:
        if not (isinstance(penalty, Ridge) and isinstance(penalty.strength, str)):
            return penalty
        return replace(penalty, strength=self.prepared.best_strengths(penalty.strength)[0])

    def _rows(self, penalty: Shrinkage, equations: NormalEquations) -> Penalty | None:
        """Return the penalty's rows, with the strengths that suit these equations."""
        design = self.prepared.problem.design
        if isinstance(penalty, Prior):
            return evidence.penalties(design, equations, penalty.block(design))[0]
        if design.smooths:
            return evidence.penalties(design, equations)[0]
        strength, standardize = float(penalty.strength), self.prepared.standardize
        return augmented.ridge_penalty(design, equations.gram, strength, standardize)

    def _estimate(self, penalty: Shrinkage) -> Estimate:
        equations = self.prepared.equations
        solution = augmented.solve(equations, self._rows(penalty, equations))[0]
        return Estimate(self.prepared.problem.design, self.sums.sample, solution)

    def by_folds(self, penalties: list[Shrinkage]) -> list[Score]:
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

    def _held_out(self, fold: int, penalties: list[Shrinkage]) -> tuple[Matrix, list[Solution]]:
        """Return the norm of a fold's residuals under each penalty, and the fits that left them."""
        problem, (training, held) = self.prepared.problem, self.sums.splits[fold]
        assert self.folds is not None
        design = problem.design
        rows = NormalEquations(design, training, subset(problem, partial(self.folds.trains, fold)))
        fits = [solve(augmented.augmented(rows, self._rows(each, rows)))[0] for each in penalties]
        residuals = np.hstack([fit.residual_row(design.size, 0) for fit in fits])
        held_rows = subset(problem, partial(self.folds.holds, fold))
        return exact_norms(held, held_rows, residuals, _TOLERANCE), fits

    def by_leave_one_out(self, penalties: list[Shrinkage]) -> list[Score]:
        """Return the mean of w·e² over all rows. Its error is from the rows' spread."""
        estimates, prepared = [self._estimate(each) for each in penalties], self.prepared
        rows = [each.solution.penalty for each in estimates]
        places: list[tuple[LeftOut, int]]
        if all(each is None or each.kind == "ridge" for each in rows):
            together = prepared.leave_one_out([each.solution.ridge for each in estimates])
            places = [(together, k) for k in range(len(rows))]
        else:
            free = solve(prepared.equations)
            scorer = LeaveOneOut(prepared.problem, prepared.equations.gram, False, free)
            places = [(scorer.by_solving(each), 0) for each in rows]
        scores = []
        for estimate, penalty, (found, k) in zip(estimates, penalties, places, strict=True):
            mean, error = found.squares[k, 0] / found.rows, found.standard_errors[k, 0] / found.rows
            score = _score(estimate, penalty, mean, error, float(found.units[0]))
            scores.append(
                replace(score, undetermined=found.undetermined and not estimate.penalized)
            )
        return scores

    def by_information(self, penalties: list[Shrinkage], criterion: str) -> list[Score]:
        """Return AIC, BIC or −2 log evidence. Its error is that of the sum of w·r² / σ²."""
        estimates, problem = [self._estimate(each) for each in penalties], self.prepared.problem
        n, size = self.sums.whole.rows, problem.design.size
        noises = [1.0 if each.known_noise else each.residual_norm / sqrt(n) for each in estimates]
        matrix = np.hstack([each.solution.residual_row(size, 0) for each in estimates])

        design = problem.design

        def powers(block: Block, batch: Batch) -> Matrix:
            roots = one_copy(block, counts := design.copies(batch)).roots()
            with np.errstate(all="ignore"):
                terms = np.square(combine(block, matrix).high / noises * roots[:, None]).T
                return np.array([total(terms, counts), total(np.square(terms), counts)])

        sums = problem.reduce(powers, lambda a, b: a + b, width=len(estimates), ordered=False)
        with np.errstate(all="ignore"):
            errors = np.sqrt(np.maximum(sums[1] - sums[0] ** 2 / n, 0.0) * n / (n - 1))
        return [
            replace(
                _score(estimate, penalty, _information(estimate, criterion), error, 1.0),
                training=-2 * float(estimate.loglik),
            )
            for estimate, penalty, error in zip(estimates, penalties, errors, strict=True)
        ]


def _information(estimate: Estimate, criterion: str) -> float:
    if criterion == "evidence":
        return -2 * posterior.log_evidence(estimate)
    return float(getattr(estimate, criterion))


def _score(estimate: Estimate, penalty: Shrinkage, value: float, se: float, unit: float) -> Score:
    norm = estimate.residual_norm / unit
    training, value = norm * norm / estimate.nobs, inf if isnan(value) else float(value)
    return Score(value, float(se), training, float(estimate.model_df), penalty, unit)
