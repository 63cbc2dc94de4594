"""The hypotheses of type III: a term has no effect on means that weigh all levels equally.

They are written as contrasts of those means, so the coding of the factors plays no part.
"""

from functools import reduce

import numpy as np

from hatfit.design.contrasts import Contrasts, factor_in
from hatfit.design.indicators import Indicators
from hatfit.design.terms import Term
from hatfit.design.variables import Factor, Variable
from hatfit.inference.estimands.core import Estimands, working_rows
from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis.subspace import orthonormal
from hatfit.numerics.arithmetic import Stack, stack
from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul
from hatfit.numerics.types import Matrix


def tested_vectors(estimate: Estimate, term: Term) -> Stack:
    """Return unit vectors that span the part of a term's hypothesis that the data can test."""
    design = estimate.design
    rows = np.zeros((term.width, design.predictors + 1))
    for other, columns in design.placed():
        if (entries := _entries(term, other)) is not None:
            rows[:, columns.start : columns.stop] = entries
    found = Estimands.of(estimate, working_rows(design, Double(rows[:, design.shown.start :])))
    loadings, defects = found.loadings.stacked(), found.defects[:, found.defects.any(axis=0)]
    if defects.size:
        from scipy.linalg import null_space

        estimable = null_space((defects / np.abs(defects).max(axis=0)).T, rcond=1e-9).T
        loadings = matmul(Double(estimable).stacked(), loadings)
    if not loadings.shape[1]:
        return stack(0, estimate.rank)
    return orthonormal(Double.columns_of(loadings, estimate.rank)).vectors


def _factor(variable: Variable) -> Factor | None:
    """Count the columns of ``i()`` as numbers, since they are the user's own choice."""
    return None if isinstance(variable, Indicators) else factor_in(variable)


def _entries(term: Term, other: Term) -> Matrix | None:
    """Return the hypothesis's entries in another term's columns, or None if they are zero.

    Numeric variables that the tested term lacks are at zero, as in car.
    """
    ours, theirs = (
        {v.label: (v, f) for v, f in zip(t.variables, t.full, strict=True)} for t in (term, other)
    )
    if any(not _factor((ours | theirs)[label][0]) for label in ours.keys() ^ theirs.keys()):
        return None
    if any(not full for label, (_, full) in ours.items() if label not in theirs):
        return None
    # An array with an axis for each of our variables, and then one for each of theirs.
    parts = []
    for label, (variable, _) in (ours | theirs).items():
        matrix = _matrix(variable, ours.get(label), theirs.get(label))
        shape = [
            n if label == own else 1
            for n, side in zip(matrix.shape, (ours, theirs), strict=True)
            for own in side
        ]
        parts.append(matrix.reshape(shape))
    return np.reshape(reduce(np.multiply, parts), (term.width, other.width), order="F")


def _matrix(
    variable: Variable, ours: tuple[Variable, bool] | None, theirs: tuple[Variable, bool] | None
) -> Matrix:
    """Return what is asked of a variable's levels, times how the other term codes them."""
    if (factor := _factor(variable)) is None:
        return np.eye(len(variable.names))
    levels = np.eye(count := len(factor.levels))
    if ours is None:
        asked = np.full((1, count), 1 / count)
    else:
        asked = levels if ours[1] else levels[1:] - levels[0]
    if theirs is None:
        return np.asarray(asked.sum(axis=1, keepdims=True))
    coded, full = theirs
    coding = coded.matrix if isinstance(coded, Contrasts) else levels[:, int(not full) :]
    return np.asarray(asked @ coding)
