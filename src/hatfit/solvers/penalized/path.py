"""The ridge path: the coefficients over all the penalties that make a difference."""

from dataclasses import dataclass

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.errors import DataError
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.penalized.ridge import Prepared
from hatfit.solvers.solution import Solution

_POINTS = 85


@dataclass(frozen=True, slots=True, eq=False)
class RidgePath:
    """Coefficients, as penalties by columns, and the degrees of freedom under each penalty."""

    strengths: Vector
    coefficients: Matrix
    dfs: Vector


def ridge_path(problem: Problem, solution: Solution, response: int) -> RidgePath:
    """Return a path that spans the design's eigenvalues and the solution's own penalty."""
    prepared = Prepared.of(problem, solution.standardized)
    spectrum = prepared.spectrum()
    if not len(spectrum.values):
        raise DataError("the model has no column that varies, so there is no ridge path to draw.")
    ends = 2 * np.log10(spectrum.values[[-1, 0]]) + [-2, 2]
    if solution.ridge:
        ends = np.r_[ends, np.log10(solution.ridge) + np.array([-0.5, 0.5])]
    strengths = np.logspace(max(ends.min(), -250), min(ends.max(), 250), _POINTS)
    dfs = spectrum.rows - spectrum.df_resid(strengths)
    return RidgePath(strengths, prepared.path(spectrum, strengths, response), dfs)
