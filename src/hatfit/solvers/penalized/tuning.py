"""Choosing the penalty: a search over the whole range in which it makes any difference."""

from collections.abc import Callable

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.errors import DataError
from hatfit.numerics.gram import Gram
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.direct import NormalEquations
from hatfit.solvers.penalized.leave_one_out import Scorer
from hatfit.solvers.penalized.spectrum import Spectrum

_FINE_STEPS = 17


def by_leave_one_out(problem: Problem, gram: Gram, standardize: bool) -> list[float]:
    """Return the penalty with the least leave-one-out error, for each response."""
    spectrum = Spectrum.of(NormalEquations(problem.design, gram, problem), standardize)
    scorer = Scorer(problem, gram, standardize, spectrum.solutions, rough=True)
    return _search(spectrum, lambda grid: scorer.by_spectrum(spectrum, grid).squares)


def by_gcv(equations: NormalEquations, standardize: bool) -> list[float]:
    """Return the penalty that minimises RSS / (N − tr H)², which needs no rows."""
    spectrum = Spectrum.of(equations, standardize)
    return _search(
        spectrum, lambda grid: spectrum.penalised_norms(grid) / spectrum.df_resid(grid)[:, None]
    )


def _search(spectrum: Spectrum, score: Callable[[Vector], Matrix]) -> list[float]:
    """Score a coarse grid, then a fine one about each response's best, then interpolate."""
    if spectrum.rows < 2:
        raise DataError('ridge="auto" needs at least two rows, to leave one out. Give a number.')
    coarse = spectrum.grid()
    if len(coarse) == 1:
        return [float(coarse[0])] * len(spectrum.solutions)
    best = np.nan_to_num(score(coarse), nan=np.inf).argmin(axis=0)
    centres, which = np.unique(best, return_inverse=True)
    fine = np.outer(coarse[centres], (coarse[1] / coarse[0]) ** np.linspace(-1, 1, _FINE_STEPS))
    scores = np.nan_to_num(score(fine.ravel()), nan=np.inf).reshape(*fine.shape, -1)
    return [_vertex(fine[k], scores[k, :, response]) for response, k in enumerate(which)]


def _vertex(strengths: Vector, scores: Vector) -> float:
    """Return the minimum of the parabola, in log λ, through the best score and its neighbours."""
    k = int(scores.argmin())
    if k in (0, len(scores) - 1):
        return float(strengths[k])
    before, after = scores[k - 1] - scores[k], scores[k + 1] - scores[k]
    return float(
        strengths[k] * (strengths[1] / strengths[0]) ** ((before - after) / (before + after) / 2)
    )
