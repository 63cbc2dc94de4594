"""Batch gradient descent, with momentum."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf, isfinite

from hatfit.arguments import is_number
from hatfit.solvers.iterative.krylov import largest_curvature
from hatfit.solvers.iterative.method import Method, is_step
from hatfit.solvers.iterative.objective import Objective, Point, curvature_between
from hatfit.solvers.iterative.vectors import dot


@dataclass(frozen=True, kw_only=True)
class GD(Method):
    """Gradient descent on J(β) = (Σ w r² + λ‖β‖²) / 2N.

    Parameters
    ----------
    step
        The step length. Giving one asks for the textbook method, β ← β − step · ∇J from zero in
        the user's units. By default it is one over the largest curvature of J.
    momentum
        The share of the last move that is added to each step, from 0 up to 1. By default it is
        Nesterov's, restarted when it overshoots, or 0 if `step` is given.
    tol
        Stop when the fitted values are within ``tol * ‖residuals‖`` of the minimiser's, so that
        the loss is within a share of tol² of its minimum. With 0, run all of `max_iter`.
    max_iter
        Return after so many iterations, with ``converged=False`` if need be. Without it, running
        out of iterations raises `ConvergenceError`.
    precondition
        ``"diagonal"`` steps on centred and scaled columns, ``"full"`` on orthonormal ones as far as
        they are few enough, and False on the user's own. True is the first, and then the second if
        progress is slow. The default is True, or False if `step` is given.
    start
        The coefficients to start from, or a fit. By default they are zero, but for the intercept
        of a preconditioned solver, which is the mean response.
    callback
        Called after each iteration with a record of its `iteration`, `loss`, `gradient_norm`,
        `seconds` and `coef`. It stops the solver by returning True.
    path
        Whether `history` holds the coefficients too. By default it does if there are two.

    Examples
    --------
    >>> import hatfit as hf
    >>> textbook = hf.GD(step=0.1, max_iter=1)
    >>> hf.fit([1, 2, 3], [3, 5, 7], solver=textbook).coef.round(4)
    array([0.5   , 1.1333])
    """

    name = "gd"

    step: float | None = None
    momentum: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("step", is_step(self.step), "a positive number")
        valid = self.momentum is None or is_number(self.momentum, 0, 1)
        self.require("momentum", valid, "a number from 0 up to but not 1")

    def iterates(self, objective: Objective, start: Point) -> Iterator[Point]:
        """Yield the point after each iteration, without end."""
        step = self.step or 1 / largest_curvature(objective)
        if self.step is None and self.momentum is None:
            return _accelerated(objective, start, step)
        return _heavy_ball(objective, start, step, self.momentum or 0.0)

    def remedy(self) -> str:
        """Say what would help if the budget runs out."""
        if self.step is not None or self.momentum is not None:
            return "Leave step, momentum and precondition at their defaults"
        return super().remedy() + ', or use solver="cg"'


def _heavy_ball(
    objective: Objective, point: Point, step: float, momentum: float
) -> Iterator[Point]:
    previous, limit, instability = point, 2 * (1 + momentum), ""
    while True:
        z = point.z - step * point.gradient + momentum * (point.z - previous.z)
        previous, point = point, objective.at(z)
        curvature = curvature_between(previous, point)
        rose = not point.loss <= previous.loss * (1 + 1e-9)
        if rose and not step * curvature < limit and not instability:
            # That curvature may be rounding, so only the largest eigenvalue settles it.
            stable = limit / largest_curvature(objective, 1e-9)
            if step >= stable or not isfinite(point.loss):
                instability = too_long(step, stable)
        yield replace(point, curvature=curvature, instability=instability)


def _accelerated(objective: Objective, point: Point, step: float) -> Iterator[Point]:
    previous, run = point, 0
    while True:
        # The gradient is linear in z, so the one ahead of the iterate needs no pass of its own.
        momentum = run / (run + 3)
        ahead = point.z + momentum * (point.z - previous.z)
        slope = point.gradient + momentum * (point.gradient - previous.gradient)
        previous, point = point, objective.at(ahead - step * slope)
        run = 0 if dot(slope, point.z - previous.z) > 0 else run + 1
        curvature = curvature_between(previous, point)
        if point.loss > previous.loss * (1 + 1e-9) and 1 / step < curvature < inf:
            step, run = 1 / curvature, 0  # The largest curvature was underestimated.
        yield replace(point, curvature=curvature)


def too_long(step: float, stable: float) -> str:
    """Say that a step is unstable."""
    return (
        f"step={step:g} is too long: the largest stable step is {stable:.4g}.\n"
        "  Use a shorter one, or leave the step out to have it chosen."
    )
