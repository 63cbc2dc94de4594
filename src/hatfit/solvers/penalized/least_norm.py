"""Least squares without a penalty, solved so that the shortest of its minimisers can be had."""

from dataclasses import replace

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.types import Vector
from hatfit.solvers import closed_form, direct
from hatfit.solvers.penalized import dual
from hatfit.solvers.solution import Geometry, Solution


def solve(problem: Problem) -> tuple[list[Solution], Geometry | None]:
    """Return each response's solution, and a geometry with the problem's singular values.

    A solution either is the shortest, or has the geometry from which `shortest` finds that.
    """
    if not dual.pays(problem):
        found = closed_form.solve(problem, None)
        return found, found[0].geometry
    narrowed = dual.Narrowed.of(problem, standardize=False, rounded=True)
    found = direct.solve(narrowed.problem.design, narrowed.problem)
    geometry = found[0].geometry
    assert geometry is not None
    ranked = [replace(each, effective_rank=geometry.rank) for each in found]
    return narrowed.widened(ranked), geometry


def singular_values(geometry: Geometry) -> Vector:
    """Return the non-zero singular values of the weighted columns, centred beside an intercept."""
    kept = geometry.kept
    return np.asarray(np.linalg.svdvals(geometry.root[HIGH, 1:, 1 : len(kept)][kept[1:]]), float)
