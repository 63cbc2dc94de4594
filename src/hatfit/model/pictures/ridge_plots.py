"""The ridge path of a fit."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hatfit.errors import DataError
from hatfit.inference.estimate import Estimate
from hatfit.report.ridge import Path, draw
from hatfit.solvers.penalized.ridge import Prepared

_POINTS = 85


def ridge_path(estimate: Estimate, ax: Axes | None) -> Figure:
    """Draw each coefficient over the penalties that make a difference. This reads the rows."""
    design, solution = estimate.design, estimate.solution
    prepared = Prepared.of(replace(estimate.rows), solution.standardized)
    spectrum = prepared.spectrum()
    if not len(spectrum.values):
        raise DataError("the model has no column that varies, so there is no ridge path to draw.")
    ends = 2 * np.log10(spectrum.values[[-1, 0]]) + [-2, 2]
    if solution.ridge:
        ends = np.r_[ends, np.log10(solution.ridge) + np.array([-0.5, 0.5])]
    strengths = np.logspace(max(ends.min(), -250), min(ends.max(), 250), _POINTS)
    coefficients = prepared.path(spectrum, strengths, estimate.response)
    names, dfs = design.names[design.intercept :], spectrum.rows - spectrum.df_resid(strengths)
    return draw(
        Path(names, strengths, coefficients, dfs, solution.ridge, solution.standardized), ax
    )
