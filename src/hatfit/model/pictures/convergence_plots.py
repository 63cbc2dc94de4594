"""The plots of an iterative solver's history."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hatfit.errors import OptionError
from hatfit.inference.estimate import Estimate
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.types import Array
from hatfit.report import style
from hatfit.report.convergence import draw_contours, draw_convergence
from hatfit.solvers import closed_form
from hatfit.solvers.iterative.history import PATH_PREFIX


def convergence(estimate: Estimate, ax: Axes | None) -> Figure:
    """Plot the loss and the gradient norm against the iterations."""
    history = _history(estimate)
    figure, ax = style.canvas(ax)
    draw_convergence(ax, history["loss"], history["gradient_norm"], _title(estimate))
    return figure


def contours(estimate: Estimate, ax: Axes | None) -> Figure:
    """Plot the path of two coefficients over the contours of the loss."""
    history, design, best = _history(estimate), estimate.design, estimate.solution
    if len(design.names) != 2:
        raise OptionError(
            f"contours need exactly two coefficients, and this fit has {len(design.names):,}. "
            'Use plot("convergence").'
        )
    if PATH_PREFIX + design.names[0] not in history:
        raise OptionError("the coefficients' path was not kept. Fit again with path=True.")
    if not best.converged or best.geometry is None:
        best = closed_form.completing(best, design, estimate.problem, estimate.response)
    if best.geometry is None or best.geometry.rank < 2:
        raise OptionError("one of the two columns is aliased, so the loss has no closed contours.")
    path = np.column_stack([history[PATH_PREFIX + name] for name in design.names])
    path = path[np.isfinite(path).all(axis=1)]
    axes = best.geometry.user_inverse[HIGH, design.shown, design.shown]
    figure, ax = style.canvas(ax)
    draw_contours(ax, design.names, path, best.coef[design.shown], axes, _title(estimate))
    return figure


def _history(estimate: Estimate) -> Mapping[str, Array]:
    if estimate.solution.history is None:
        raise OptionError('the direct solver has no iterations to plot. Fit with solver="gd".')
    return estimate.solution.history


def _title(estimate: Estimate) -> str:
    solution = estimate.solution
    outcome = "converged" if solution.converged else "not converged"
    return f"{solution.solver.upper()}, {outcome} at iteration {solution.n_iter:,}"
