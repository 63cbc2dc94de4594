"""Choosing a ridge by cross-validation, over the whole range in which it makes any difference."""

from collections.abc import Callable

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.errors import DataError
from hatfit.numerics.gram import Gram
from hatfit.numerics.types import Mask, Matrix, Vector
from hatfit.solvers.direct import NormalEquations
from hatfit.solvers.penalized.leave_one_out import LeaveOneOut, units_of
from hatfit.solvers.penalized.reml import OneStrength
from hatfit.solvers.penalized.spectrum import Spectrum

_FINE_STEPS = 17
# These were set on the held-out errors of some hundreds of real tables.
_COLLINEAR, _NEARLY_SINGULAR = 1e2, 1e5  # Condition numbers.
_IMPLAUSIBLE = 22.0  # A loss of log evidence.
_CLEAR_GAIN = 4.0  # A ratio of scores.

Scores = Callable[[Vector], tuple[Matrix, Matrix]]  # Penalties by responses, with standard errors.


def by_leave_one_out(problem: Problem, gram: Gram, standardize: bool) -> list[float]:
    """Return the penalty with the least leave-one-out error, for each response."""
    spectrum = Spectrum.of(NormalEquations(problem.design, gram, problem), standardize)
    scorer = LeaveOneOut(problem, gram, standardize, spectrum.solutions, rough=True)

    def score(grid: Vector) -> tuple[Matrix, Matrix]:
        found = scorer.by_spectrum(spectrum, grid)
        return found.squares, found.standard_errors

    return _search(spectrum, score)


def by_gcv(equations: NormalEquations, standardize: bool) -> list[float]:
    """Return the penalty that minimises RSS / (N − tr H)², which needs no rows."""
    spectrum = Spectrum.of(equations, standardize)

    def score(grid: Vector) -> tuple[Matrix, Matrix]:
        norms = spectrum.penalized_norms(grid) / units_of(spectrum.solutions)
        scores = np.square(norms / spectrum.df_resid(grid)[:, None])
        return scores, scores * np.sqrt(2 / spectrum.rows)

    return _search(spectrum, score)


def _search(spectrum: Spectrum, score: Scores) -> list[float]:
    """Score a coarse grid, then a fine one about each response's best, then interpolate."""
    if spectrum.rows < 2:
        raise DataError('ridge="auto" needs at least two rows, to leave one out. Give a number.')
    coarse = spectrum.grid()
    if len(coarse) == 1:
        return [float(coarse[0])] * len(spectrum.solutions)
    scores, errors = score(coarse)
    scores = np.where(np.isnan(scores), np.inf, scores)
    responses, best = np.arange(scores.shape[1]), scores.argmin(axis=0)
    # Nearly dependent columns can have a spurious minimum at a tiny λ, where huge coefficients
    # cancel on the rows at hand and on no others. The evidence is strongly against such a λ, so
    # it has to beat the best plausible one clearly.
    plausible = _plausible(spectrum, coarse)
    safe = np.where(plausible, scores, np.inf).argmin(axis=0)
    least = scores[best, responses]
    margin = np.fmax(errors[best, responses], 2 * errors[safe, responses])
    if spectrum.condition > _NEARLY_SINGULAR:
        margin = np.fmax(margin, (_CLEAR_GAIN - 1) * least)
    guarded = np.isfinite(scores[safe, responses]) & (scores[safe, responses] <= least + margin)
    best = np.where(guarded, safe, best)
    floors = np.where(guarded & ~plausible[np.maximum(best - 1, 0), responses], coarse[best], 0.0)
    centres, which = np.unique(best, return_inverse=True)
    fine = np.outer(coarse[centres], (coarse[1] / coarse[0]) ** np.linspace(-1, 1, _FINE_STEPS))
    scores = score(fine.ravel())[0].reshape(*fine.shape, -1)
    scores = np.where(np.isnan(scores) | (fine[:, :, None] < floors), np.inf, scores)
    return [_vertex(fine[k], scores[k, :, response]) for response, k in enumerate(which)]


def _plausible(spectrum: Spectrum, grid: Vector) -> Mask:
    """Mark for each response the penalties that are not far too small by the evidence."""
    plausible = np.ones((len(grid), len(spectrum.solutions)), bool)
    if spectrum.condition < _COLLINEAR:
        return plausible
    units, logs = units_of(spectrum.solutions), np.log(grid)
    terms = OneStrength(2 * np.log(spectrum.values), np.square(spectrum.effects / units))
    misfits, volumes = terms.along(logs, 0, logs)
    squares = np.square(spectrum.residual_norms / units) + misfits + 1e-300
    losses = (
        (spectrum.rows - spectrum.factorization.kept[0]) * np.log(squares) + volumes[:, None]
    ) / 2
    above = np.arange(len(grid))[:, None] >= losses.argmin(axis=0)
    return np.asarray(above | (losses <= losses.min(axis=0) + _IMPLAUSIBLE))


def _vertex(strengths: Vector, scores: Vector) -> float:
    """Return the minimum of the parabola, in log λ, through the best score and its neighbours."""
    k = int(scores.argmin())
    if k in (0, len(scores) - 1) or np.isinf(scores[k - 1 : k + 2]).any():
        return float(strengths[k])
    before, after = scores[k - 1] - scores[k], scores[k + 1] - scores[k]
    return float(
        strengths[k] * (strengths[1] / strengths[0]) ** ((before - after) / (before + after) / 2)
    )
